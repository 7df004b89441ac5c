"""An operation's shape is all of it but its numbers. What is found out about one shape serves thousands."""

from __future__ import annotations

from collections.abc import Iterable
from functools import cache
from typing import NamedTuple

from sassmith.isa.errors import InstructionError
from sassmith.isa.form import Exclusion, Form
from sassmith.isa.memo import Memo
from sassmith.isa.operands import Integer, NotANumber, Operand, Real, name_in
from sassmith.isa.operation import Operation
from sassmith.isa.slot import Slot, parts_of, with_numbers

Shape = tuple[object, ...]


def _without_numbers(operand: Operand) -> Operand:
    if isinstance(operand, Integer | Real | NotANumber):
        return Integer(0, operand.style)
    return operand if name_in(operand) else with_numbers(operand, [0] * len(parts_of(operand)))


_PATTERNS = Memo(_without_numbers).__getitem__


def shape_of_operation(operation: Operation) -> Shape:
    return operation.mnemonic, operation.modifiers, operation.hidden, *map(_PATTERNS, operation.operands)


class ShapeLayout(NamedTuple):
    """The form that takes a shape, where each operand can be judged and placed with no look at the others."""

    form: Form
    word: int
    """The bits that the shape decides."""
    numbers: tuple[Memo[Operand, int], ...]
    """The other bits of each operand. A look-up raises InstructionError if the form refuses that number."""


def find_layout(operation: Operation, forms: Iterable[tuple[Form, int]]) -> ShapeLayout | None:
    """The layout in the first of the forms that takes the operation's styles, or None if numbers interact."""
    if operation.hidden or any(map(name_in, operation.operands)):
        return None
    for form, word in forms:
        patterns = list(map(Slot.shape_bits, form.slots, operation.operands))
        if None in patterns:
            continue
        if sum(slot.mask for slot in form.slots) != form.operand_mask:
            return None
        word |= sum(filter(None, patterns))
        varying = form.guard_mask | sum(slot.number_mask for slot in form.slots)
        forbidden: list[list[tuple[int, frozenset[int]]]] = [[] for _ in form.slots]
        for exclusion in form.exclusions:
            mask = exclusion.mask & varying
            codes = _remaining_codes(exclusion, mask, word & exclusion.mask & ~mask)
            if not codes:
                continue
            if not mask:
                return None
            owner = next((n for n, slot in enumerate(form.slots) if not mask & ~slot.number_mask), None)
            if owner is None:
                return None
            forbidden[owner].append((mask, codes))
        return ShapeLayout(form, word, tuple(map(_numbers, form.slots, map(tuple, forbidden))))
    return None


@cache
def _remaining_codes(exclusion: Exclusion, varying: int, settled: int) -> frozenset[int]:
    return frozenset(code & varying for code in exclusion.codes if code & ~varying == settled)


@cache
def _numbers(slot: Slot, forbidden: tuple[tuple[int, frozenset[int]], ...]) -> Memo[Operand, int]:
    def place(operand: Operand) -> int:
        bits = slot.codes[operand] & slot.number_mask
        for mask, codes in forbidden:
            if bits & mask in codes:
                raise InstructionError(f"this operand cannot be {operand}")
        return bits

    return Memo(place)
