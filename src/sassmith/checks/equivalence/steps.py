"""A kernel's instructions with their registers looked up."""

from __future__ import annotations

from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

from sassmith.checks.equivalence.locations import location_of
from sassmith.checks.equivalence.shapes import Shape, Word, anonymous, find_shape, registers_in
from sassmith.isa.memo import Memo
from sassmith.isa.operands import PLAIN, ZERO, Operand, Register, Style, name_in
from sassmith.isa.operation import HiddenBits, Operation
from sassmith.isa.reference import Reference
from sassmith.isa.table import Table


class Step(NamedTuple):
    operation: Operation
    shape: Shape
    reads: list[int]
    """Locations, in the order of the shape's reads; without the guard."""
    writes: list[int]
    guard: int | None
    """None for no guard, and for `@!PT`, which is `negated`."""
    negated: bool
    names: list[Reference]


class _Operand(NamedTuple):
    anonymous: str
    """As text, which is quick to hash."""
    stand_in: Operand
    locations: tuple[int, ...]
    name: Reference | None


_REUSED = replace(PLAIN, reuse=True)
_MINIMUM, _MAXIMUM = (["R8", "R8", "R8", choice] for choice in ("PT", "!PT"))
"""The operands of their shapes."""
_MOST_SHAPES = 1 << 16
_shapes: dict[tuple[Table, str, tuple[str, ...], HiddenBits | None, tuple[str, ...]], Shape] = {}


def find_step(table: Table, operation: Operation) -> Step:
    mnemonic, modifiers, hidden = operation.mnemonic, operation.modifiers, operation.hidden
    operands = _OPERANDS.of_each(operation.operands)
    key = table, mnemonic, modifiers, hidden, tuple([each.anonymous for each in operands])
    shape = _shapes.get(key)
    if shape is None:
        if len(_shapes) > _MOST_SHAPES:
            _shapes.clear()
        stand_ins = tuple(each.stand_in for each in operands)
        shape = _shapes[key] = find_shape(table, Operation(mnemonic, modifiers, stand_ins, None, hidden))
    guard = operation.guard
    return Step(
        operation,
        shape,
        _locations(shape.reads, operands),
        _locations(shape.writes, operands),
        None if guard is None or guard.index == ZERO else location_of(guard.file, guard.index),
        guard is not None and bool(guard.style.sign),
        [each.name for each in operands if each.name],
    )


def low_word_of(step: Step) -> Step | None:
    """The IMAD that gives the low word of an IMAD.WIDE with no addend and no carry."""
    operation = step.operation
    is_wide = operation.mnemonic == "IMAD" and operation.modifiers in (("WIDE",), ("WIDE", "U32"))
    if not is_wide or operation.hidden or [str(each) for each in operation.operands[3:]] != ["RZ"]:
        return None
    factors = operation.operands[1:3]
    if any(getattr(each, "style", None) not in (PLAIN, _REUSED) for each in factors):
        return None
    return find_step(step.shape.table, replace(operation, modifiers=()))


def is_extremum(step: Step) -> bool:
    """Whether it is the plain minimum, or with `!PT` the maximum, of two 32-bit integers in registers."""
    operation = step.operation
    return (
        operation.mnemonic in ("IMNMX", "VIMNMX")
        and operation.modifiers in ((), ("U32",))
        and not operation.hidden
        and [str(each) for each in step.shape.operation.operands] in (_MINIMUM, _MAXIMUM)
    )


def is_maximum(step: Step) -> bool:
    return is_extremum(step) and str(step.operation.operands[-1]) == "!PT"


def other_extremum(step: Step) -> Step:
    *rest, choice = step.operation.operands
    assert isinstance(choice, Register)
    opposite = replace(choice, style=PLAIN if choice.style.sign else Style("!"))
    return find_step(step.shape.table, replace(step.operation, operands=(*rest, opposite)))


def _locations(words: tuple[Word, ...], operands: list[_Operand]) -> list[int]:
    return [distance + operands[at].locations[part] if at >= 0 else distance for at, part, distance in words]


@lru_cache(maxsize=1 << 16)
def _look_up(operand: Operand) -> _Operand:
    stand_in = anonymous(operand)
    locations = tuple(location_of(register.file, register.index) for register in registers_in(operand))
    return _Operand(repr(stand_in), stand_in, locations, name_in(operand))


_OPERANDS = Memo(_look_up)
