"""Where one operand of a form lies in the word."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
from typing import NamedTuple

from sassmith.isa.errors import InstructionError
from sassmith.isa.field import Field
from sassmith.isa.memo import Memo
from sassmith.isa.operands import (
    PLAIN,
    Integer,
    Keyword,
    Memory,
    NotANumber,
    Operand,
    Real,
    Register,
    Relative,
)
from sassmith.isa.suggest import nearest


def shape_of(operand: Operand) -> str:
    """The operand without its numbers and style, as the lists of legal forms show it."""
    if isinstance(operand, Register):
        return operand.file.value
    if isinstance(operand, Memory):
        selector = (
            "" if operand.selector is None else "[bank]" if isinstance(operand.selector, int) else "[UR]"
        )
        return f"{operand.space}{selector}[{'R+' * bool(operand.base)}{'UR+' * bool(operand.uniform)}offset]"
    return "label" if isinstance(operand, Relative) else "name" if isinstance(operand, Keyword) else "number"


def parts_of(operand: Operand) -> list[Register | int]:
    """The registers and integers in an operand, each of which has a field. A float is not among them."""
    if isinstance(operand, Register):
        return [operand]
    if isinstance(operand, Memory):
        offset = operand.offset if isinstance(operand.offset, int) else 0
        return [
            part for part in (operand.selector, operand.base, operand.uniform, offset) if part is not None
        ]
    if isinstance(operand, Relative):
        return [operand.offset]
    return [operand.value] if isinstance(operand, Integer) else []


def style_of(operand: Operand) -> Hashable:
    """Everything about an operand other than its shape and numbers."""
    if isinstance(operand, Memory):
        return operand.style, *(part.style for part in parts_of(operand) if isinstance(part, Register))
    if isinstance(operand, Register | Integer | Real | NotANumber):
        return operand.style
    return operand if isinstance(operand, Keyword) else PLAIN


def with_numbers(pattern: Operand, numbers: Sequence[int]) -> Operand:
    """The operand that has the pattern's shape and style, and these numbers for its parts."""
    if isinstance(pattern, Register):
        return Register(pattern.file, numbers[0], pattern.style)
    if isinstance(pattern, Memory):
        rest = iter(numbers)
        selector: Register | int | None = pattern.selector
        if selector is not None:
            selector = next(rest) if isinstance(selector, int) else Register(selector.file, next(rest))
        base, uniform = (
            old and Register(old.file, next(rest), old.style) for old in (pattern.base, pattern.uniform)
        )
        return Memory(pattern.space, selector, base, uniform, next(rest), pattern.style)
    if isinstance(pattern, Relative):
        return Relative(numbers[0])
    return Integer(numbers[0], pattern.style) if isinstance(pattern, Integer) else pattern


@dataclass(frozen=True, eq=False)
class Slot:
    """Some bits choose a pattern, such as `-|R0|.H1_H1` or `SR_TID.X`; fields give its numbers."""

    pattern_mask: int
    patterns: Mapping[int, Operand]
    """Where two codes read the same, the first is the one that is assembled."""
    fields: tuple[Field, ...] = ()
    """With no fields, each pattern is a whole operand."""

    @cached_property
    def mask(self) -> int:
        return self.pattern_mask | sum(field.mask for field in self.fields)

    @cached_property
    def number_mask(self) -> int:
        """The bits that differ among operands of one shape and style."""
        if self.fields:
            return self.mask & ~self.pattern_mask
        return 0 if self.shape == "name" else self.pattern_mask

    def shape_bits(self, operand: Operand) -> int | None:
        """The operand's bits outside `number_mask`, or None if the slot does not take its style."""
        return self._pattern_codes.get(self._key(operand)) if self.fields or self.shape == "name" else 0

    @cached_property
    def shape(self) -> str:
        return shape_of(next(iter(self.patterns.values())))

    @cached_property
    def codes(self) -> Memo[Operand, int]:
        """The result of `encode` for each operand."""
        return Memo(self.encode)

    def decode(self, word: int) -> Operand | None:
        pattern = self.patterns.get(word & self.pattern_mask)
        if pattern is None or not self.fields:
            return pattern
        if isinstance(pattern, Integer):
            return self.fields[0].immediate(self.fields[0].read(word), pattern.style)
        return with_numbers(pattern, [field.read(word) for field in self.fields])

    @cached_property
    def operands(self) -> Memo[int, Operand | None]:
        """The operand that each value of the slot's bits stands for, if encoding it gives those bits back."""
        return Memo(lambda bits: self.decode(bits) if bits & self.pattern_mask in self._preferred else None)

    def encode(self, operand: Operand) -> int:
        word = self._pattern_codes.get(self._key(operand))
        if word is None:
            raise self._unknown_pattern(operand)
        if not self.fields:
            return word
        parts = parts_of(operand)
        if isinstance(operand, Integer | Real | NotANumber):
            parts = [self.fields[0].number_of(operand)]
        for field, part in zip(self.fields, parts, strict=True):
            bits = field.write(part.index if isinstance(part, Register) else part)
            if bits is None:
                raise _does_not_fit(part, field)
            word |= bits
        return word

    def _key(self, operand: Operand) -> Hashable:
        if self.fields:
            return style_of(operand)
        return Integer(operand.value, operand.style) if isinstance(operand, Integer) else operand

    @cached_property
    def _pattern_codes(self) -> dict[Hashable, int]:
        return {self._key(pattern): code for code, pattern in reversed(list(self.patterns.items()))}

    @cached_property
    def _preferred(self) -> frozenset[int]:
        return frozenset(self._pattern_codes.values())

    def _unknown_pattern(self, operand: Operand) -> InstructionError:
        numbers = [part.index if isinstance(part, Register) else part for part in parts_of(operand)]
        legal = [
            str(with_numbers(pattern, numbers) if self.fields and numbers else pattern)
            for pattern in self.patterns.values()
        ]
        return InstructionError(f"this operand cannot be {operand}", help=nearest(str(operand), legal))


def _does_not_fit(part: Register | int, field: Field) -> InstructionError:
    def show(number: int) -> str:
        return Register(part.file, number).name if isinstance(part, Register) else hex(number)

    numbers = field.numbers
    legal = f"{show(numbers[0])} to {show(numbers[-1])}" if field.runs else f"only {show(numbers[0])}"
    if field.shift:
        legal += f", in steps of {numbers.step}"
    return InstructionError(
        f"{part.name if isinstance(part, Register) else hex(part)} does not fit: this operand takes {legal}"
    )


class FieldTie(NamedTuple):
    """Two general registers, by their positions, that one field names: the second is `gap` further."""

    leader: int
    follower: int
    gap: int


def field_ties(slots: Sequence[Slot]) -> Iterator[FieldTie]:
    """Before Volta these are the two values of a CAS, and the addend and the result of an FFMA32I."""
    general = [(at, slot.fields[0]) for at, slot in enumerate(slots) if slot.shape == "R" and slot.fields]
    for (leader, first), (follower, second) in combinations(general, 2):
        if first.runs and first.mask == second.mask:
            yield FieldTie(leader, follower, second.bias - first.bias)
