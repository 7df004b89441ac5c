"""A form: one mnemonic with one list of operand shapes, and the bits that spell each variation of it."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property, reduce
from operator import or_

from sassmith.isa.effects import RegisterEffect
from sassmith.isa.errors import InstructionError, TiedOperandError
from sassmith.isa.memo import Memo
from sassmith.isa.operands import ZERO, Operand, Register, RegisterFile, Style
from sassmith.isa.operation import Operation
from sassmith.isa.slot import Slot, parts_of, with_numbers
from sassmith.isa.word import WordFormat

_GUARDS = {
    file: [
        None if code == 7 else Register(file, ZERO if code == 15 else code & 7, Style("!" * (code >> 3)))
        for code in range(16)
    ]
    for file in (RegisterFile.PREDICATE, RegisterFile.UNIFORM_PREDICATE)
}
_GUARD_CODES = {file: {guard: code for code, guard in enumerate(guards)} for file, guards in _GUARDS.items()}


@dataclass(frozen=True, eq=False)
class Choice:
    """Bits that together select some of the modifiers. No two choices of a form share a modifier."""

    mask: int
    spellings: Mapping[int, tuple[str, ...]]
    """Where two codes read the same, the first is the one that is assembled."""

    @cached_property
    def codes(self) -> dict[tuple[str, ...], int]:
        return {spelling: code for code, spelling in reversed(list(self.spellings.items()))}

    @cached_property
    def names(self) -> frozenset[str]:
        return frozenset(name for spelling in self.spellings.values() for name in spelling)


@dataclass(frozen=True, eq=False)
class Exclusion:
    """Combinations of bits that are illegal, or that belong to another form (a PT that is not printed)."""

    mask: int
    codes: frozenset[int]


@dataclass(frozen=True, eq=False)
class Form:
    """One encoding of a mnemonic, with the fields of its modifiers and operands."""

    format: WordFormat
    mnemonic: str
    fixed_mask: int
    default: int
    """The fixed bits, and ptxas's value for the bits that the text does not show."""
    guard: RegisterFile | None
    choices: tuple[Choice, ...]
    ranks: Mapping[str, int]
    """The order in which modifiers are printed."""
    slots: tuple[Slot, ...]
    exclusions: tuple[Exclusion, ...] = ()
    effects: tuple[RegisterEffect, ...] = ()

    @cached_property
    def shape(self) -> tuple[str, ...]:
        return tuple(slot.shape for slot in self.slots)

    @cached_property
    def modifier_mask(self) -> int:
        return sum(choice.mask for choice in self.choices)

    @cached_property
    def operand_mask(self) -> int:
        return reduce(or_, (slot.mask for slot in self.slots), 0)

    @cached_property
    def hidden_mask(self) -> int:
        shown = self.fixed_mask | self.modifier_mask | self.operand_mask | self.guard_mask
        return self.format.operation_mask & ~shown

    @cached_property
    def guard_mask(self) -> int:
        return self.format.guard_mask if self.guard else 0

    @cached_property
    def ports(self) -> tuple[int | None, ...]:
        """Which reuse flag is each operand's."""
        flags = (next(filter(None, map(self.format.reuse_flags, slot.patterns)), 0) for slot in self.slots)
        return tuple(each.bit_length() - 1 if each else None for each in flags)

    def excludes(self, word: int) -> bool:
        for exclusion in self.exclusions:  # noqa: SIM110 (a generator costs a tenth of decoding's time)
            if word & exclusion.mask in exclusion.codes:
                return True
        return False

    def decode(self, word: int) -> Operation | None:
        """What nvdisasm prints for the word, or None if the word is not of this form."""
        if (word ^ self.default) & self.fixed_mask or self.excludes(word):
            return None
        modifiers = self.decode_modifiers(word)
        if modifiers is None:
            return None
        operands: list[Operand] = []
        for slot in self.slots:
            operand = slot.decode(word)
            if operand is None:
                return None
            operands.append(operand)
        return Operation(self.mnemonic, modifiers, tuple(operands), self.decode_guard(word))

    def decode_guard(self, word: int) -> Register | None:
        return _GUARDS[self.guard][word >> self.format.guard_shift & 15] if self.guard else None

    def decode_modifiers(self, word: int) -> tuple[str, ...] | None:
        names: list[str] = []
        for choice in self.choices:
            spelling = choice.spellings.get(word & choice.mask)
            if spelling is None:
                return None
            names += spelling
        return tuple(sorted(names, key=self.ranks.__getitem__))

    def encode_modifiers(self, modifiers: tuple[str, ...]) -> int | None:
        """The default word with these modifiers, or None if the form does not take them."""
        word = self.default
        for choice in self.choices:
            spelling = tuple(name for name in modifiers if name in choice.names)
            if spelling not in choice.codes:
                return None
            word |= choice.codes[spelling]
        # Order has meaning: F2F.F16.F32 and F2F.F32.F16 are opposites.
        return word if self.decode_modifiers(word) == modifiers else None

    def encode_operands(self, operands: tuple[Operand, ...]) -> int:
        word = filled = 0
        for position, slot in enumerate(self.slots):
            try:
                bits = slot.codes[operands[position]]
                if (bits ^ word) & filled & slot.mask:  # BAR's two registers, for one, are a single field
                    raise TiedOperandError(
                        f"this operand follows from an earlier one: it is {slot.decode(word)}"
                    )
            except InstructionError as error:
                raise type(error)(error.message, help=error.help, operand=position) from None
            word |= bits
            filled |= slot.mask
        return word

    def with_followers(self, operands: tuple[Operand, ...]) -> tuple[Operand, ...]:
        """The operands, with each register that shares an earlier one's field at the number that gives it."""
        result = list(operands)
        bits: dict[int, int | None] = {}
        for position, slot in enumerate(self.slots):
            parts = parts_of(operands[position])
            numbers = [part.index if isinstance(part, Register) else part for part in parts]
            for place, (field, part) in enumerate(zip(slot.fields, parts, strict=False)):
                if isinstance(part, Register) and part.index != ZERO and field.runs:
                    written = bits.setdefault(field.mask, field.write(part.index))
                    if written is not None and field.read(written) != part.index:
                        numbers[place] = field.read(written)
                        result[position] = with_numbers(operands[position], numbers)
        return tuple(result)

    @cached_property
    def guard_codes(self) -> Memo[Register | None, int]:
        """The result of `encode_guard` for each guard."""
        return Memo(self.encode_guard)

    def encode_guard(self, guard: Register | None) -> int:
        if guard is None:
            return self.format.unguarded if self.guard else 0
        if self.guard is None:
            raise InstructionError(f"{self.mnemonic} takes no guard")
        code = _GUARD_CODES[self.guard].get(guard)
        if code is None:
            raise InstructionError(
                f"this {self.mnemonic} is guarded by {self.guard}0 to {self.guard}6, not by {guard}"
            )
        return code << self.format.guard_shift
