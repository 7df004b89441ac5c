"""An instruction without its control code."""

from __future__ import annotations

from collections.abc import Iterator

from sassmith.isa.interning import interned
from sassmith.isa.operands import Operand, Register
from sassmith.isa.spelling import TEXTS, spell, spell_modifiers


def runs_of(mask: int) -> Iterator[tuple[int, int]]:
    """The position and width of each run of set bits, lowest first."""
    while mask:
        low = mask & -mask
        run = mask & ~(mask + low)
        yield low.bit_length() - 1, run.bit_count()
        mask ^= run


def codes_of(mask: int) -> Iterator[int]:
    """Every value that the masked bits can take, in rising order."""
    code = 0
    while True:
        yield code
        if code == mask:
            return
        code = (code - mask) & mask


@interned(mask=int, value=int)
class HiddenBits:
    """Bits of the word that nvdisasm's text does not determine and that differ from what ptxas writes."""

    mask: int
    value: int

    def __str__(self) -> str:
        runs = (
            f"{low}{f':{low + width - 1}' if width > 1 else ''}={self.value >> low & (1 << width) - 1:#x}"
            for low, width in runs_of(self.mask)
        )
        return f".bits({','.join(runs)})"


@interned(modifiers=tuple, operands=tuple)
class Operation:
    """An instruction without its control code. Equal ones are one object, so they are cheap keys."""

    mnemonic: str
    modifiers: tuple[str, ...] = ()
    operands: tuple[Operand, ...] = ()
    guard: Register | None = None
    hidden: HiddenBits | None = None

    @property
    def name(self) -> str:
        """The mnemonic with its modifiers, as printed."""
        return ".".join((self.mnemonic, *spell_modifiers(self.mnemonic, self.modifiers, self.operands)))

    def __str__(self) -> str:
        text = spell(self.mnemonic, self.modifiers, self.operands)
        if self.guard:
            text = f"@{TEXTS[self.guard]} {text}"
        return f"{text} {self.hidden}" if self.hidden else text


@interned(word=int)
class Raw:
    """A word that the table does not know, without its control code."""

    word: int

    def __str__(self) -> str:
        return f".raw {self.word:#034x}"
