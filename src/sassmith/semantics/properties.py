"""The properties of an instruction, which other code asks for in place of comparing mnemonics."""

from __future__ import annotations

from dataclasses import dataclass, fields
from enum import Enum, StrEnum, auto

from sassmith.semantics.ordering import ARITHMETIC, Effect


class Transfer(Enum):
    """Where an instruction may send a thread. One whose guard is false always falls through."""

    BRANCH = auto()
    INDIRECT_BRANCH = auto()
    CALL = auto()
    RETURN = auto()
    EXIT = auto()
    TRAP = auto()
    """The kernel ends with an error."""
    BREAKPOINT = auto()
    """A debugger takes over, and then the thread goes on with the next instruction."""
    POP = auto()
    """The thread goes to the label of the newest entry of its stack that is of the kind in `pops`."""


class StackEntry(Enum):
    """The kinds of entry on the stack with which a warp reconverges before Volta.

    An entry holds a label and the lanes that were active when it was pushed. They go on there together.
    """

    SYNC = auto()
    BREAK = auto()
    CONTINUE = auto()
    RETURN = auto()


class Space(StrEnum):
    """The address spaces that a kernel can write."""

    GLOBAL = "global"
    SHARED = "shared"
    """From sm_90, bits 24 and up of an address are the rank in the cluster of the block that it lies in."""
    LOCAL = "local"
    GENERIC = "generic"


class Scope(Enum):
    """The threads that meet at a barrier."""

    WARP = auto()
    BLOCK = auto()
    CLUSTER = auto()


class Fence(Enum):
    """The ways in which an instruction orders its own thread's accesses."""

    VISIBILITY = auto()
    """Other threads see the earlier accesses before the later ones."""
    PROXY = auto()
    """Ordinary accesses are ordered against those of the asynchronous units."""
    COMPLETION = auto()
    """The thread waits until its earlier fences and accesses can no longer fail."""
    CACHE = auto()
    """Cache lines are fetched, written back or invalidated."""


class Copying(Enum):
    """The two mechanisms of asynchronous copies."""

    PER_THREAD = auto()
    """This is PTX's cp.async. A group of these is counted on the write scoreboard of its commit."""
    BULK = auto()
    """This is PTX's cp.async.bulk. A group of these is counted on the read scoreboard of its commit."""


class BarrierUse(Enum):
    """What an instruction does with a convergence barrier."""

    SETS = auto()
    GATHERS = auto()
    LEAVES = auto()
    MOVES = auto()
    """The barrier is saved in a register, or restored from one."""
    CLEARS = auto()
    """The barrier is saved in a register and then emptied."""


class Quorum(Enum):
    """The lanes in which a vote's source must hold for its result to."""

    ALL = auto()
    ANY = auto()
    ALL_OR_NONE = auto()


class WgmmaStep(Enum):
    """The steps of a warpgroup's asynchronous matrix product."""

    ARRIVES = auto()
    """The products that follow see the registers that were written before."""
    MULTIPLIES = auto()
    WAITS = auto()
    """The warp waits until at most as many groups are running as the last operand says."""


class MbarrierStep(Enum):
    """What an instruction does with an mbarrier."""

    ACCESSES = auto()
    """The mbarrier's word is read or replaced as a whole, which is how it is initialised."""
    ARRIVES = auto()
    TESTS = auto()
    MAINTAINS = auto()
    """The cache of mbarriers is written back or invalidated."""


@dataclass(frozen=True, slots=True, eq=False, repr=False)
class Properties:
    """What follows from an instruction's mnemonic and modifiers. The defaults describe arithmetic."""

    effect: Effect = ARITHMETIC
    """This says what the instruction may be moved past."""
    is_known: bool = True
    """If this is False, the instruction is taken to do anything but transfer control."""
    is_volatile: bool = False
    """The instruction uses state of the machine that no other property describes."""
    is_idle: bool = False
    """The instruction changes nothing. Accesses still keep their side of it: it may be a `__syncwarp`."""
    may_overwrite_sources: bool = False
    """Any result may have the register of any source."""

    # Arithmetic
    float_bits: int = 0
    """This is the width of the floating-point numbers that are added, multiplied or compared, or else 0."""
    adds_integers: bool = False
    """The result is the sum of the integer sources."""
    multiplies: bool = False
    compares: bool = False
    converts: bool = False
    """A number is converted to another format, or rounded to an integer."""
    converts_from_integer: bool = False
    """The number that is converted is an integer."""
    takes_magnitude: bool = False
    """The result is the absolute value of an integer."""
    multiplies_matrices: bool = False
    commutes: tuple[str, ...] = ()
    """These sources may trade places. `commuting_sources` also looks at the operands."""

    # Control flow
    transfer: Transfer | None = None
    is_absolute: bool = False
    """The target of the transfer is an absolute address, and not a distance."""
    pushes: StackEntry | None = None
    """The entry's label is the instruction's operand, or for a call the next instruction."""
    pops: StackEntry | None = None
    """Newer entries are dropped with it. The instruction does any other work that it has first."""
    tests_divergence: bool = False
    """The branch is taken or not according to whether the warp has diverged."""
    reads_program_counter: bool = False
    yields: bool = False
    """The thread lets others run, as a loop that waits for them must."""
    is_retried: bool = False
    """A predicate tells whether the instruction succeeded, so a short loop around it is a spin loop."""

    # Memory
    space: Space | None = None
    """The operand named `address` points into this space."""
    reads_memory: bool = False
    writes_memory: bool = False
    is_load: bool = False
    """Each thread reads `width` bytes at its own address into registers, and nothing else happens."""
    is_store: bool = False
    """Each thread writes `width` bytes from registers to its own address, and nothing else happens."""
    is_atomic: bool = False
    is_reduction: bool = False
    """The atomic has no form that returns the old value, so nothing can wait for it to finish."""
    is_strong: bool = False
    """The access is volatile, or an acquire or a release. Such accesses to shared memory look plain."""
    is_read_only: bool = False
    """The program has promised that no store of the kernel changes what the load reads."""
    is_last_use: bool = False
    """The load lets the cache drop the line, so it orders later loads as a store would."""
    width: int = 0
    """This is the number of bytes that one thread loads, stores or copies, or else 0."""
    loads_constant: bool = False
    uses_textures: bool = False
    """The instruction goes through a texture or a surface."""
    uses_tensor_memory: bool = False
    reaches_any_frame: bool = False
    """The instruction can read or change local memory that no address of its own names."""

    # Fences, barriers and waits
    orders_memory: bool = False
    """The instruction is a barrier, a fence or a wait."""
    fence: Fence | None = None
    invalidates_cache: bool = False
    """All lines are invalidated, which is the second half of an acquire."""
    barrier: Scope | None = None
    only_arrives: bool = False
    """The thread is counted in at the barrier, and does not wait there."""
    defers_blocking: bool = False
    """The warp may issue further instructions before it blocks at the barrier."""
    waits_for_scoreboards: bool = False
    """The operands name scoreboards to wait for."""
    waits_for_textures: bool = False
    """The warp waits until the texture unit owes it at most as many results as the operand says."""

    # Asynchronous work
    is_asynchronous: bool = False
    """The work goes on after the instruction has issued, and no register's scoreboard ends it."""
    copies: Copying | None = None
    commits: Copying | None = None
    """The instruction closes a group of such copies."""
    mbarrier: MbarrierStep | None = None
    wgmma: WgmmaStep | None = None
    sets_register_limit: bool = False
    releases_registers: bool = False
    """The registers above the new limit go to other warps, which may write them at once."""

    # Lanes
    is_cross_lane: bool = False
    """The instruction depends on which lanes run it together, or changes that."""
    reads_inactive_lanes: bool = False
    """Source registers may be read in lanes whose guard is false."""
    is_warp_uniform: bool = False
    """All lanes that run the instruction get the same results, whatever their sources."""
    quorum: Quorum | None = None
    """The instruction is a vote among the lanes that run it."""
    broadcasts: bool = False
    """The result is one lane's source, bit for bit."""
    shuffles: bool = False
    """Each lane's result is the source of a lane that its operands choose."""
    convergence: BarrierUse | None = None
    opens_collective: bool = False
    """Threads from several places in the code meet here, and run together until the stretch is closed."""
    closes_collective: bool = False

    # Special registers
    special_register: str = ""
    """This is the name of the special register that is read. It is steady if `effect` is `ARITHMETIC`."""
    reads_clock: bool = False

    @property
    def only_reads_memory(self) -> bool:
        """Whether the instruction reads memory at once, writes none, and is no signal from another thread."""
        return self.reads_memory and not (self.writes_memory or self.is_strong or self.is_asynchronous)

    @property
    def uses_call_stack(self) -> bool:
        """Whether the instruction pushes or pops a return address, which is then in no register."""
        return StackEntry.RETURN in (self.pushes, self.pops)

    @property
    def synchronizes(self) -> bool:
        """Whether the instruction is a step of a protocol among threads or units, and no mere access."""
        if not self.is_known or self.is_idle or self.mbarrier or self.reaches_any_frame:
            return False
        elects = self.is_retried and self.is_cross_lane
        traps = self.transfer in (Transfer.TRAP, Transfer.BREAKPOINT)
        return self.orders_memory or self.closes_collective or elects or traps

    def __repr__(self) -> str:
        values = ((each.name, getattr(self, each.name), each.default) for each in fields(self))
        return (
            f"Properties({', '.join(f'{name}={value}' for name, value, usual in values if value != usual)})"
        )
