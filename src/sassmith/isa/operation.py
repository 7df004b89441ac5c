"""An instruction without its control code."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from sassmith.isa.aliases import spell_modifiers
from sassmith.isa.memo import Memo
from sassmith.isa.operands import Operand, Register, RegisterFile

# These write a register and the offset added to it with no comma between: `BRX R4 -0xc0`.
_REGISTER_PLUS_OFFSET = frozenset({"BRX", "BRXU", "CALL", "JMX", "JMXU", "RET"})
_TEXTS = Memo[Operand, str](str)


def runs_of(mask: int) -> Iterator[tuple[int, int]]:
    """The position and width of each run of set bits, lowest first."""
    while mask:
        low = mask & -mask
        run = mask & ~(mask + low)
        yield low.bit_length() - 1, run.bit_count()
        mask ^= run


@dataclass(frozen=True, slots=True)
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


@dataclass(frozen=True, slots=True)
class Operation:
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
        text = f"@{self.guard} {self.name}" if self.guard else self.name
        operands = _TEXTS.of_each(self.operands)
        if self.mnemonic in _REGISTER_PLUS_OFFSET and len(operands) > 1:
            base = self.operands[-2]
            if isinstance(base, Register) and base.file in (RegisterFile.GENERAL, RegisterFile.UNIFORM):
                operands[-2:] = [" ".join(operands[-2:])]
        if operands:
            text = f"{text} {', '.join(operands)}"
        return f"{text} {self.hidden}" if self.hidden else text
