"""All that an entry may ask of the machine that runs it. The emulator implements it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import Enum, StrEnum, auto
from typing import NoReturn, Protocol, TypeVar

from sassmith.isa.control import Control
from sassmith.isa.operands import RegisterFile
from sassmith.semantics.properties import Space, StackEntry
from sassmith.semantics.values import Lanes

Triple = tuple[int, int, int]
SHARED_WINDOW, LOCAL_WINDOW = 0xF0, 0xF1
"""What generic addresses of shared and local memory have above their window's bits. A driver picks these."""
WINDOW_BITS, PRE_VOLTA_WINDOW_BITS = 32, 24


class Order(Enum):
    """How an access to shared memory takes part in the search for races."""

    PLAIN = auto()
    ATOMIC = auto()
    """Such an access does not race with other atomic ones."""
    SIGNAL = auto()
    """A flag or a lock races with nothing, and whoever reads it is ordered after earlier fences."""
    UNCHECKED = auto()
    """The asynchronous units make it, and answer for its order. Only its bounds are checked."""


TEXTURE_SCOREBOARD = 6
"""No control code names this one. It stands for the count of Kepler's fetches, which TEXDEPBAR waits for."""


class Fault(StrEnum):
    """The ways in which a kernel can be wrong when it runs."""

    OUT_OF_BOUNDS = "out-of-bounds"
    MISALIGNED = "misaligned"
    UNWRITTEN = "unwritten-shared"
    RACE = "shared-race"
    NOT_LANDED = "copy-not-landed"
    NOT_WAITED = "not-waited"
    DEADLOCK = "deadlock"
    STEP_LIMIT = "step-limit"
    TRAP = "trap"
    ILLEGAL = "illegal-instruction"
    UNMODELLED = "unmodelled"


@dataclass(frozen=True, slots=True)
class Layout:
    """The warps that run at once. They are numbered by cluster, then by the rank of their block."""

    target: str
    grid: Triple
    block: Triple
    cluster: Triple
    """(1, 1, 1) in a launch without clusters."""
    warps_per_block: int
    blocks_per_cluster: int
    warps: int
    shared_bytes: int
    """Where a block's shared memory ends, counting what the target reserves at its start."""
    registers: int
    """The number of registers that each thread has at the launch."""


class UnitState:
    """State that some opcodes keep between instructions, such as the copies in flight: see `Warps.unit`."""

    def __init__(self, layout: Layout) -> None:
        self.layout = layout

    def on_wait(self, warps: Warps, scoreboard: int, leaving: int) -> None:
        """The warps wait until the scoreboard counts at most `leaving`: 0 for a control code's wait."""

    def on_idle(self) -> bool:
        """No thread can go on, or all have ended. Returns whether that made the unit finish any work."""
        return False


_U = TypeVar("_U", bound=UnitState)


class Warps(Protocol):
    """The warps that run one instruction together. Row n of every value belongs to the warp `ids[n]`.

    It never changes, so a unit may keep it, to finish its work later. A `where` is a mask that broadcasts
    against the values beside it, and stands in for `active`.
    """

    @property
    def layout(self) -> Layout: ...

    @property
    def ids(self) -> Lanes:
        """The number of each warp in the layout, ascending, with the shape (warps,)."""

    @property
    def active(self) -> Lanes:
        """The lanes that run the instruction and whose guard is true: (warps, 32), with no empty row."""

    @property
    def present(self) -> Lanes:
        """The lanes that are at the instruction, whatever their guard."""

    @property
    def alive(self) -> Lanes:
        """The lanes that exist and have not exited."""

    @property
    def ended(self) -> Lanes:
        """Which of the layout's warps have no thread left, with the shape (layout.warps,)."""

    @property
    def address(self) -> int:
        """The address of the instruction that is running now, which also names it in a fault."""

    @property
    def control(self) -> Control:
        """The control code of the instruction that is running now."""

    def only(self, rows: Lanes) -> Warps:
        """Some of these warps, chosen by a mask with the shape (warps,)."""

    def kept(self) -> Warps:
        """These warps, for work that ends later and whose accesses are still those of this instruction."""

    def checks(self, kind: Fault) -> bool:
        """Whether the run is to end at a fault of this kind, which a card might not notice."""

    def spread(self, value: Lanes) -> Lanes:
        """The value as a contiguous array with the shape (warps, 32)."""

    def first(self, value: Lanes) -> Lanes:
        """The value in each warp's first active lane, with the shape (warps, 1)."""

    def read(self, file: RegisterFile, index: int) -> Lanes:
        """One register, as uint32 or bool. Lanes that are not active have their values too."""

    def write(self, file: RegisterFile, index: int, value: Lanes) -> None:
        """Writes one register in the active lanes. A uniform register takes the first active lane's value."""

    def withhold(self, file: RegisterFile, indices: range) -> None:
        """Makes it a fault for these warps to use the registers, whose values are on their way."""

    def deliver(self, file: RegisterFile, indices: range) -> None:
        """Ends `withhold`."""

    def special(self, name: str) -> Lanes:
        """A special register such as SR_TID.X, as uint32."""

    def constant(self, bank: int, offset: Lanes | int, size: int) -> Sequence[Lanes]:
        """The words of a constant of `size` bytes. One of under four bytes is extended with zeros."""

    def load(
        self, space: Space, address: Lanes, size: int, where: Lanes | None = None, order: Order = Order.PLAIN
    ) -> Sequence[Lanes]:
        """The words at each address, which is aligned to `size` bytes: 1, 2, 4, 8, 16 or 32.

        Given a `where`, a row may have any number of addresses. Those that it leaves out read as zero.
        """

    def store(
        self,
        space: Space,
        address: Lanes,
        size: int,
        words: Sequence[Lanes],
        where: Lanes | None = None,
        order: Order = Order.PLAIN,
    ) -> None:
        """The reverse of `load`."""

    def update(
        self,
        space: Space,
        address: Lanes,
        size: int,
        change: Callable[..., Lanes],
        operands: Sequence[Lanes],
        where: Lanes | None = None,
        order: Order = Order.ATOMIC,
    ) -> Lanes:
        """Replaces each value in memory with `change(old, *operands)`, one lane after another.

        It returns the old values. They are unsigned integers of `size` bytes: 2, 4 or 8; or of dtype V16.
        """

    def reserve(self, address: Lanes, size: int, where: Lanes | None = None) -> None:
        """Marks shared memory as the destination of a copy. Using it is a fault until an unchecked store."""

    def release(self) -> Lanes:
        """What each warp has done and seen so far, as a vector clock: (warps, warps in a cluster).

        `np.maximum` joins clocks, and zeros are the clock of nothing.
        """

    def acquire(self, clocks: Lanes) -> None:
        """Orders all that each warp does from now on after its row of `clocks`."""

    def unit(self, kind: type[_U]) -> _U:
        """The one unit of this class that all warps of the layout share. It is made when first asked for."""

    def retry(self, where: Lanes) -> None:
        """Blocks these lanes: they get no results, and run this instruction again after others have run.

        If every thread is blocked and no unit has work to finish, that is a deadlock.
        """

    def pause(self) -> None:
        """Lets other threads run after this instruction, as a poll that has failed should."""

    def progress(self) -> None:
        """Tells the search for deadlocks that a unit's state has changed, so a poll may now succeed."""

    def fault(
        self, kind: Fault, message: str, where: Lanes | None = None, related: int | None = None
    ) -> NoReturn:
        """Ends the run, naming the first thread in `where`. `related` is another instruction's address."""

    def is_in(self, space: Space, address: Lanes) -> Lanes:
        """Whether each generic address lies in the space."""

    def fence(self) -> None:
        """Publishes all that each warp has done, and makes its next store to shared memory a signal."""

    def wait(self, scoreboard: int, leaving: int) -> None:
        """Waits until the scoreboard counts at most `leaving` operations."""

    def jump(self, target: Lanes | int, where: Lanes | None = None) -> None:
        """Sends lanes to an address."""

    def exit(self, where: Lanes | None = None) -> None:
        """Ends lanes."""

    def push(self, kind: StackEntry, target: int | None) -> None:
        """Before Volta, pushes the active lanes and an address; None is that of the next instruction."""

    def pop(self, kind: StackEntry, where: Lanes | None = None) -> None:
        """Makes lanes wait for the newest entry of this kind, which is popped once no newer one has lanes."""

    def meet(self, members: Lanes, barrier: int | None = None, where: Lanes | None = None) -> None:
        """Blocks lanes until all living `members`, a mask of 32 bits, wait with that mask on that barrier.

        Those that wait at one instruction then run together again. None is the barrier of WARPSYNC.
        """

    def meet_alone(self, members: Lanes) -> None:
        """Gathers lanes as `meet` does for WARPSYNC, but those that name different members then run apart."""

    def leave(self, barrier: int, where: Lanes | None = None) -> None:
        """Takes lanes out of a convergence barrier, so that the others do not wait for them."""

    def step_aside(self) -> None:
        """Lets others leave a convergence barrier without these lanes, should they be unable to go on."""

    def begin_collective(self, members: Lanes, resume: int) -> None:
        """Gathers lanes as `meet` does. They then run the code after one of their instructions together."""

    def end_collective(self) -> None:
        """Sends each lane to the address that it gave to `begin_collective`."""

    def arrive(
        self, barrier: Lanes, threads: Lanes | None, *, waits: bool, votes: Lanes | None = None
    ) -> None:
        """Counts the warps in at one of their block's barriers, which expects `threads`, or else all."""

    def votes(self) -> tuple[Lanes, Lanes]:
        """How many threads voted true at the barrier that each warp last waited at, and how many voted."""
