"""A `Target` holds all that differs between GPUs. Other code asks it, and never tests its name."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from sassmith.binary.attributes import Attribute
from sassmith.isa.codec import Codec, InlineControlCodec
from sassmith.isa.operands import Register, RegisterFile
from sassmith.isa.table import Table
from sassmith.targets.names import Suffix, TargetName
from sassmith.targets.timing import TimingModel

BLOCK_WIDTH = "blockDim.x"
_DIMENSIONS = (BLOCK_WIDTH, "blockDim.y", "blockDim.z", "gridDim.x", "gridDim.y", "gridDim.z")


class ConstantBank(NamedTuple):
    """The offsets in c[0x0] at which the driver puts a launch's values."""

    parameter_base: int
    large_parameter_base: int
    """Where the parameters start instead if they are large."""
    block_size: int
    """The first of three words, as `grid_size` is."""
    grid_size: int
    stack_top: int
    descriptor: int | None
    """The descriptor of global memory, if accesses take one."""
    others: Mapping[str, int]
    """Rarer values, which the emulator fills in. A name that ends in 64 has two words."""
    lookalikes: Mapping[int, tuple[int, ...]] = {}
    """Offsets of the driver's values where another target has its parameters, with the sizes read there."""

    @property
    def driver_words(self) -> dict[str, int]:
        """The offset of each value that most kernels read, by a name that a message can use."""
        offsets = (first + 4 * axis for first in (self.block_size, self.grid_size) for axis in range(3))
        words = dict(zip(_DIMENSIONS, offsets, strict=True))
        words["the stack pointer"] = self.stack_top
        if self.descriptor is not None:
            words["the descriptor of global memory"] = self.descriptor
        return words


class Multiprocessor(NamedTuple):
    """What one multiprocessor holds, which limits occupancy."""

    warps: int
    blocks: int
    shared_kib: int
    barriers: int | None = None
    """None where barriers never limit."""
    shared_step: int = 128
    reserved_shared: int = 1024
    """The bytes of shared memory that each block takes beyond what it asks for."""
    registers_per_lane: int = 512
    """The depth of each scheduler's own register file, which a warp cannot straddle."""
    register_step: int = 8
    schedulers: int = 4
    registers_per_block: int = 65536


class RelocationTypes(NamedTuple):
    """The numbers of the types that `cuobjdump -elf` names R_CUDA_ABS32_32 and so on, by where they apply."""

    immediate: int = 55
    low: int = 56
    high: int = 57
    call: int = 58
    constant_operand: int = 64
    constant_load: int = 66
    offset: int = 74
    copy_offset: int = 100


class Conventions(NamedTuple):
    """How ptxas writes a target's cubins."""

    dialect: int
    api_version: int
    attributes: tuple[Attribute, ...]
    """The attributes that every kernel gets."""
    compatibility: tuple[Attribute, ...] = ()
    """The records of .nv.compat after the one that says whether the target has the suffix `a`."""
    padding: int = 0
    """The fewest NOPs after the code."""
    reserved_shared: int = 0
    """The bytes that a kernel's shared section holds before the kernel's own."""
    relocations: RelocationTypes = RelocationTypes()
    lists_branch_targets: bool = True
    """Whether an attribute says where each indirect branch may go."""
    explicit_addends: bool = False
    """Whether even a relocation with no addend goes in a RELA section."""
    registers_in_header: bool = True
    flags_ctaid_z: bool = True
    constants_last: bool = False
    """Whether parameter banks follow the code, in a segment of their own."""
    uniform_zero: int = 63
    """The number that stands for URZ in an attribute."""
    second_description: bool = False
    """Whether a cubin describes its code a second time. Changed code loses that, and a driver may need it."""


class TensorCore(NamedTuple):
    """How a tensor core adds up floating-point products."""

    block_bits: int
    """It adds at once as many products as there are factors in this many bits."""
    fraction_bits: int
    """It keeps this many bits below the greatest exponent."""
    fp8_fraction_bits: int = 13


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Target:
    """The description of one GPU. It hashes by identity, so it is a cheap key for a cache."""

    generation: int
    """The number in the name: 90 for sm_90a."""
    suffix: Suffix = Suffix.PLAIN
    table_name: str
    """The instruction table, which targets share where nvdisasm reads every word alike."""
    lacks: frozenset[str] = frozenset()
    """The mnemonics of that table which this GPU does not have."""
    codec_class: type[Codec] = InlineControlCodec
    registers: Mapping[RegisterFile, int]
    """How many registers of each file code may name, without RZ, URZ, PT and UPT."""
    bank_pattern: tuple[int, ...]
    """The banks of R0, R1 and so on, until the pattern repeats."""
    scoreboards: int
    spare_registers: int = 2
    """How many of the declared registers code may not name. With 56 declared on sm_90, R54 is illegal."""
    constants: ConstantBank
    multiprocessor: Multiprocessor
    cubin: Conventions
    timing: TimingModel
    tensor_core: TensorCore
    preset: tuple[Register, ...] = ()
    """The registers that the driver has written when a kernel starts."""
    uniform_load: str = "ULDC"
    """The mnemonic that loads a uniform register from a constant bank."""
    is_pre_volta: bool = False
    """Whether a warp runs in lockstep under a stack of branches, and opcodes have their older meanings."""
    has_clusters: bool = False
    has_mbarrier_unit: bool = False
    """Whether instructions of their own wait at mbarriers. Otherwise threads poll them with plain loads."""
    halves_take_fp32: bool = False
    """Whether `.F32` on a source of half-precision arithmetic is known to read it as one FP32 number."""
    can_drain: bool = True
    """Whether stall 0 with yield waits for everything that the warp has outstanding."""

    def __str__(self) -> str:
        return self.name

    def __repr__(self) -> str:
        return f"<Target {self.name}>"

    @cached_property
    def name(self) -> str:
        return str(TargetName(self.generation, self.suffix))

    @property
    def gpu(self) -> str:
        """The name without its suffix: sm_90 for sm_90a."""
        return str(TargetName(self.generation))

    @cached_property
    def codec(self) -> Codec:
        """Turns bytes into instructions and back, and gives their addresses."""
        return self.codec_class(self.table_name, self.lacks)

    @cached_property
    def table(self) -> Table:
        return self.codec.table

    @cached_property
    def banks(self) -> int:
        """How many banks the general registers are in."""
        return max(self.bank_pattern) + 1

    def bank_of(self, index: int) -> int:
        """The bank, from 0 to `banks - 1`, of the general register with this number."""
        return self.bank_pattern[index % len(self.bank_pattern)]
