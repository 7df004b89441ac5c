"""A shape is an instruction without its register numbers. All that is known of one is worked out once."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from enum import Enum, auto
from functools import cache
from itertools import count
from typing import Any, NamedTuple

from sassmith.isa.errors import InstructionError
from sassmith.isa.memo import Memo
from sassmith.isa.operands import ZERO, Memory, Operand, Register, RegisterFile
from sassmith.isa.operation import Operation
from sassmith.isa.slot import field_ties
from sassmith.machine.model import Machine
from sassmith.program.uses import Use, UseFinder
from sassmith.program.variables import (
    FIRST_VARIABLE,
    VARIABLE_FILES,
    Variable,
    Variables,
    registers_of,
    rename_operand,
)
from sassmith.semantics import ARITHMETIC, is_speculatable, move_of, properties_of

_SLOT_STEP = 256
"""The distance between a template's registers, which leaves room for the widest operand."""
_MOST_SLOTS = 16
_MOST_REMEMBERED = 1 << 16
_PLACEHOLDERS = Variables(
    Variable(f"operand{slot}", file, FIRST_VARIABLE + slot * _SLOT_STEP, _SLOT_STEP)
    for slot in range(_MOST_SLOTS)
    for file in VARIABLE_FILES
)


class Tie(Enum):
    """Says how the register of a word that no operand names is decided."""

    PINNED = auto()
    """It is the physical register with that number."""
    SHARED = auto()
    """It is the register that the kernel's subroutines use for that word."""


class Implicit(NamedTuple):
    """A word that an instruction reads or writes without naming it."""

    file: RegisterFile
    number: int
    written: bool
    tie: Tie


class RegisterUse(NamedTuple):
    """The words that an instruction reads or writes through one of its registers, or one implicit word."""

    file: RegisterFile
    written: bool
    start: int
    """Where its first value is among the node's results, or among its sources."""
    width: int
    slot: int
    """Which of the instruction's registers names it, or -1 if none does."""
    offset: int
    """Its distance from that register, or else its own number."""
    operand: int | None = None
    alignment: int = 1
    port: int | None = None
    tie: Tie | None = None


class Shape:
    """The `template` has a placeholder for each register, and a *slot* is the number of one of these.

    A node's sources are the `reads` words of its operands, then its guard if it has one, and then the old
    value of each result of a guarded instruction.
    """

    def __init__(
        self, template: Operation, stand_in: Operation, parts: Sequence[RegisterUse], machine: Machine
    ):
        self.template = template
        self.stand_in = stand_in
        """An operation of this shape on physical registers that mean nothing."""
        self.traits = machine.traits(stand_in)
        self.properties = properties_of(template)
        self.effect = self.properties.effect
        self.parts = tuple(parts)
        self.reads = sum(part.width for part in parts if not part.written)
        self.writes = sum(part.width for part in parts if part.written)
        guard = template.guard
        self.is_guarded = guard is not None
        self.negated = bool(guard and guard.style.sign)
        words: dict[int, list[tuple[int, int]]] = {}
        for part in parts:
            first = part.start + (0 if part.written else self.writes)
            words.setdefault(part.slot, []).extend((first + n, part.offset + n) for n in range(part.width))
        words.pop(-1, None)
        if guard and guard.index != ZERO:
            words[_slot_of(guard)] = [(self.writes + self.reads, 0)]
        self.slots = tuple(tuple(sorted(words[slot])) for slot in range(len(words)))
        """Each slot's words, as their places in `results + sources` and their distances from its register."""
        self.tuples = (*(each for each in self.slots if len(each) > 1), *self._tied_words(machine))
        self.implicit = tuple(part for part in parts if part.tie)
        self.is_plain = not self.implicit and all(
            len({place < self.writes for place, _ in each}) == 1 for each in self.tuples
        )
        """Whether each register is either read or written, and no other word is touched."""
        self.is_speculatable = self.is_plain and is_speculatable(template)
        self.move = move_of(template) if self.is_plain else None
        self.is_copy = self._is_copy()
        """Whether its one result is its one source, from the same file."""
        self.stays_in_its_lane = self.effect is ARITHMETIC or self.effect.stays_in_its_lane
        self._registers = [
            (position, _slot_of(each), each.file, each.style)
            for position, each in enumerate(template.operands)
            if type(each) is Register and each.index >= FIRST_VARIABLE
        ]
        self._addresses = [
            (position, each)
            for position, each in enumerate(template.operands)
            if type(each) is Memory and any(part.index >= FIRST_VARIABLE for part in registers_of(each))
        ]

    def __repr__(self) -> str:
        return f"<Shape of {self.stand_in}>"

    def operation(self, numbers: Sequence[int]) -> Operation:
        """The operation that has these register numbers in its slots."""
        template = self.template
        operands = list(template.operands)
        for position, slot, file, style in self._registers:
            operands[position] = Register(file, numbers[slot], style)
        guard = template.guard
        if self._addresses or guard:

            def fill(each: Register) -> Register:
                return (
                    each if each.index == ZERO else Register(each.file, numbers[_slot_of(each)], each.style)
                )

            for position, address in self._addresses:
                operands[position] = rename_operand(address, fill)
            guard = guard and fill(guard)
        return Operation(template.mnemonic, template.modifiers, tuple(operands), guard, template.hidden)

    def _tied_words(self, machine: Machine) -> Iterator[tuple[tuple[int, int], ...]]:
        """The words of each two registers that one field names, unless they are one source read twice."""
        slots = {part.operand: part.slot for part in self.parts if part.slot >= 0}
        for leader, follower, gap in field_ties(machine.table.form_of(self.stand_in).slots):
            if leader in slots and follower in slots:
                later = ((place, distance + gap) for place, distance in self.slots[slots[follower]])
                words = (*self.slots[slots[leader]], *later)
                if gap or min(words)[0] < self.writes:
                    yield words

    def _is_copy(self) -> bool:
        if not self.move or self.move.source is None or (self.reads, self.writes) != (1, 1):
            return False
        result, source = sorted(self.parts, key=lambda part: not part.written)
        return source.operand == self.move.source and source.file is result.file


class Shapes:
    """Finds the shapes of one machine's operations."""

    def __init__(self, machine: Machine) -> None:
        self._machine = machine
        self._finder = UseFinder(machine.table, _PLACEHOLDERS)
        self._known: dict[object, Shape] = {}

    def split(
        self,
        operation: Operation,
        marked: Sequence[Register] = (),
        implicit: tuple[Implicit, ...] = (),
        finder: UseFinder | None = None,
    ) -> tuple[Shape, list[int]]:
        """The operation's shape and the number in each slot. Raises `InstructionError` if it has no form.

        `marked` are the registers that its marks name, which count as read. `finder` knows its variables.
        """
        numbers: list[int] = []
        operands = []
        for operand in (*operation.operands, operation.guard):
            placed, own = _WITH_PLACEHOLDERS[operand, len(numbers)]
            operands.append(placed)
            numbers += own
        guard = operands.pop()
        template = Operation(
            operation.mnemonic, operation.modifiers, tuple(operands), guard, operation.hidden
        )
        key = (template, tuple(each.file for each in marked), implicit) if marked or implicit else template
        shape = self._known.get(key)
        if shape is None:
            if len(self._known) > _MOST_REMEMBERED:
                self._known.clear()
            try:
                (stand_in, uses), asked = self._finder.find(template), template
            except InstructionError:  # two operands may share a field, which only their real numbers fit
                if finder is None:
                    raise
                (stand_in, uses), asked = finder.find(operation), operation
            parts = [
                *_parts(template, asked, uses),
                *(
                    RegisterUse(each.file, False, 0, 1, slot, 0)
                    for slot, each in zip(count(len(numbers)), marked)
                ),
                *(
                    RegisterUse(each.file, each.written, 0, 1, -1, each.number, tie=each.tie)
                    for each in implicit
                ),
            ]
            shape = Shape(template, stand_in, list(_numbered(parts)), self._machine)
            if asked is template:
                self._known[key] = shape
        for register in marked:
            numbers.append(register.index)
        return shape, numbers


@cache
def shapes_of(machine: Machine) -> Shapes:
    return Shapes(machine)


def _with_placeholders(key: tuple[Operand | None, int]) -> tuple[Any, list[int]]:
    """An operand with placeholders from a slot on, and the numbers of the registers that they replace."""
    (operand, slot), numbers = key, []

    def placeholder(register: Register) -> Register:
        if register.index == ZERO or register.file is RegisterFile.SCOREBOARD:
            return register
        numbers.append(register.index)
        return Register(
            register.file, FIRST_VARIABLE + (slot + len(numbers) - 1) * _SLOT_STEP, register.style
        )

    return operand and rename_operand(operand, placeholder), numbers


_WITH_PLACEHOLDERS = Memo(_with_placeholders)


def _slot_of(placeholder: Register) -> int:
    return (placeholder.index - FIRST_VARIABLE) // _SLOT_STEP


def _parts(template: Operation, asked: Operation, uses: Sequence[Use]) -> Iterator[RegisterUse]:
    for file, first, width, written, operand, alignment, port in uses:
        if operand is None:
            yield from (RegisterUse(file, written, 0, 1, -1, first + n, tie=Tie.PINNED) for n in range(width))
            continue
        number, place = max(
            (register.index, place)
            for place, register in enumerate(registers_of(asked.operands[operand]))
            if register.file is file and register.index <= first
        )
        slot = _slot_of(registers_of(template.operands[operand])[place])
        yield RegisterUse(file, written, 0, width, slot, first - number, operand, alignment, port)


def _numbered(parts: Sequence[RegisterUse]) -> Iterator[RegisterUse]:
    starts = [0, 0]
    for part in parts:
        yield part._replace(start=starts[part.written])
        starts[part.written] += part.width
