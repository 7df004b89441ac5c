"""The bits that mean the same in every form of a family of GPUs. Outside `isa`, ask a `Codec`."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property


@dataclass(frozen=True, eq=False)
class WordFormat:
    """The parts of an encoding. Where a control word is shared, an instruction's share follows its word."""

    word_bytes: int
    encoding_bytes: int
    opcode_mask: int
    """The bits by which forms are looked up. A form with a short opcode uses some of them for operands."""
    guard_shift: int
    control_shift: int
    control_width: int
    reuse_shift: int | None
    """The position of the four reuse flags, which count as part of the operation."""

    @cached_property
    def guard_mask(self) -> int:
        return 0xF << self.guard_shift

    @cached_property
    def unguarded(self) -> int:
        """The guard's bits for PT."""
        return 7 << self.guard_shift

    @cached_property
    def control_mask(self) -> int:
        return (1 << self.control_width) - 1 << self.control_shift

    @cached_property
    def reuse_mask(self) -> int:
        return 0 if self.reuse_shift is None else 0xF << self.reuse_shift

    @cached_property
    def operation_mask(self) -> int:
        return (1 << 8 * self.word_bytes) - 1 & ~self.control_mask | self.reuse_mask

    def hexadecimal(self, word: int) -> str:
        return f"{word:#0{2 + 2 * self.word_bytes}x}"

    def reuse_flags(self, word: int) -> int:
        return (word & self.reuse_mask) >> (self.reuse_shift or 0)


KEPLER_WORDS = WordFormat(
    word_bytes=8,
    encoding_bytes=9,
    opcode_mask=0x3FF << 54 | 3,
    guard_shift=18,
    control_shift=64,
    control_width=8,
    reuse_shift=None,
)
MAXWELL_WORDS = WordFormat(
    word_bytes=8,
    encoding_bytes=11,
    opcode_mask=0xFEF8 << 48,  # bit 56 is the sign of an immediate
    guard_shift=16,
    control_shift=64,
    control_width=17,
    reuse_shift=81,
)
VOLTA_WORDS = WordFormat(
    word_bytes=16,
    encoding_bytes=16,
    opcode_mask=0xFFF | 1 << 91,
    guard_shift=12,
    control_shift=105,
    control_width=17,
    reuse_shift=122,
)
OPCODE_MASK, GUARD_MASK = VOLTA_WORDS.opcode_mask, VOLTA_WORDS.guard_mask
