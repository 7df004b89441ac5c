"""What the learner has to be told about each family of words before it can ask nvdisasm anything."""

from __future__ import annotations

from dataclasses import dataclass

from sassmith.isa.operation import codes_of
from sassmith.isa.word import KEPLER_WORDS, MAXWELL_WORDS, VOLTA_WORDS, WordFormat


@dataclass(frozen=True, eq=False)
class WordFamily:
    format: WordFormat
    held: int
    """The bits that are opcode in every form. Where opcodes differ in length, flips find the rest."""
    swept: int
    """The bits of which a sweep tries every code."""
    filled_bits: int
    """A sweep fills this many of the low bits at random."""
    register_fields: tuple[int, ...]
    true_predicates: int
    """The bits that put PT in the usual predicate fields."""
    modifier_bits: int
    kind_mask: int
    """Words that agree in these bits, and in which registers are RZ, are taken for the same kind."""
    examples_of_a_kind: int
    nop: int
    exit: int
    definitions: tuple[int, ...] = ()
    """Words that write R0 to R127, each predicate and the carry. nvdisasm 11.8 shows no read of others."""

    @property
    def is_narrow(self) -> bool:
        """Whether this is a family of 64-bit words."""
        return self.format is not VOLTA_WORDS

    def opcodes(self) -> list[int]:
        return list(codes_of(self.swept))

    def unguarded(self, word: int) -> int:
        return word & ~self.format.guard_mask | self.format.unguarded


FAMILIES = {
    family.format: family
    for family in (
        WordFamily(
            KEPLER_WORDS,
            held=3,
            swept=0xFFF << 52 | 3,
            filled_bits=52,
            register_fields=(2, 10, 23, 42),
            true_predicates=0,
            modifier_bits=0x3FFF << 42,
            # BAR has the kinds of its sources in bits 46 and 47, and ARV in bit 35.
            kind_mask=0x3FFF << 50 | 3 << 46 | 1 << 35 | 1 << 22 | 3,
            examples_of_a_kind=16,
            nop=0x8580_0000_001C_3C02,
            exit=0x1800_0000_001C_003C,
            definitions=(
                *(0xE084_0000_7F9F_FC02 | index << 2 for index in range(128)),  # IADD Rn.CC, RZ, RZ
                *(0xDB68_1C00_7F9F_FC1E | index << 5 for index in range(7)),  # ISETP
            ),
        ),
        WordFamily(
            MAXWELL_WORDS,
            held=0,
            swept=0x1FFF << 51,
            filled_bits=51,
            register_fields=(0, 8, 20, 39),
            true_predicates=0,
            modifier_bits=0x1FFF << 39,
            kind_mask=0x1FFFF << 47 | MAXWELL_WORDS.reuse_mask,
            examples_of_a_kind=16,
            nop=0x50B0_0000_0007_0F00,
            exit=0xE300_0000_0007_000F,
            definitions=(
                *(0x5C10_8000_0FF7_FF00 | index for index in range(128)),
                *(0x5B6D_0380_0FF7_FF07 | index << 3 for index in range(7)),
            ),
        ),
        WordFamily(
            VOLTA_WORDS,
            held=VOLTA_WORDS.opcode_mask,
            swept=VOLTA_WORDS.opcode_mask,
            filled_bits=102,
            register_fields=(16, 24, 32, 64),
            true_predicates=0x1FF << 81,
            modifier_bits=(1 << 105) - (1 << 72) & ~VOLTA_WORDS.opcode_mask,
            kind_mask=VOLTA_WORDS.operation_mask & (VOLTA_WORDS.opcode_mask | 0x1F << 59 | -1 << 72),
            examples_of_a_kind=1,
            nop=0x7918,
            exit=0x0380_0000_0000_0000_0000_794D,
        ),
    )
}
