"""Looks up the registers that an operation reads and writes, by its shape."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache
from operator import getitem, itemgetter
from typing import Any, NamedTuple

from sassmith.isa.effects import FLAGS, PREDICATE_SETS, Access, FormEffects, PlacedEffect, guard_accesses
from sassmith.isa.errors import InstructionError
from sassmith.isa.form import Form
from sassmith.isa.memo import Memo
from sassmith.isa.operands import Operand, Register
from sassmith.isa.operation import Operation
from sassmith.isa.shapes import Shape, ShapeLayout, shape_of_operation
from sassmith.isa.table_file import TableFile

_Accesses = tuple[Access, ...]
_SETS = frozenset({*PREDICATE_SETS, FLAGS})


class _Recipe(NamedTuple):
    """The accesses of one shape are the sum of some look-ups, each by the guard or by one operand."""

    pick: Callable[[tuple[Any, ...]], tuple[Any, ...]]
    """This function takes the key of each look-up from a tuple of the operands and then the guard."""
    lookups: tuple[Memo[Any, _Accesses], ...]
    """Each refuses what does not fit its place, and every operand has one, so all of it is checked."""


class AccessFinder:
    def __init__(
        self,
        file: TableFile,
        layout: Callable[[Operation], ShapeLayout | None],
        locate: Callable[[Operation], tuple[Form, int]],
    ) -> None:
        self._file = file
        self._layout = layout
        self._locate = locate
        self._effects = Memo(self._effects_of)
        self._recipes: dict[Shape, _Recipe | None] = {}

    def find(self, operation: Operation) -> _Accesses:
        shape = shape_of_operation(operation)
        try:
            recipe = self._recipes[shape]
        except KeyError:
            recipe = self._recipes[shape] = self._find_recipe(operation)
        if recipe:
            pick, lookups = recipe
            try:
                return sum(map(getitem, lookups, pick((*operation.operands, operation.guard))), ())
            except InstructionError:
                pass  # another form may take these numbers
        return self.search(operation)

    def search(self, operation: Operation) -> _Accesses:
        """Finds the accesses by encoding the operation. Its numbers may decide its form or its widths."""
        form, word = self._locate(operation)
        return self._effects[form].find(word, operation)

    def _find_recipe(self, operation: Operation) -> _Recipe | None:
        layout = self._layout(operation)
        if not layout or not operation.operands or not _SETS.isdisjoint(operation.operands):
            return None
        form, word, numbers = layout
        effects = self._effects[form]
        if any(effects.mask & slot.number_mask for slot in form.slots):
            return None
        steps: list[tuple[int, Memo[Any, _Accesses]]] = [(-1, _guard_lookup(form))]
        for place in effects.places(word):
            position = place.access.operand
            if position is None:
                steps.append((-1, _implicit_lookup(place.access)))
            else:
                steps.append((position, _operand_lookup(numbers[position].__getitem__, place)))
        checked = {position for position, _ in steps}
        steps += [
            (position, _operand_lookup(each.__getitem__, None))
            for position, each in enumerate(numbers)
            if position not in checked
        ]
        positions, lookups = zip(*steps, strict=True)
        return _Recipe(itemgetter(*positions), lookups)

    def _effects_of(self, form: Form) -> FormEffects:
        return FormEffects(form.effects, form.slots, self._ports(form), form.format)

    def _ports(self, form: Form) -> list[int | None]:
        """An operand is read at its port even in a form with no reuse flag for it, such as one of HADD2's."""
        siblings = self._file.forms_at(form.default)
        alike = [form, *(other for other in siblings if other.shape == form.shape)]
        candidates = [
            [each.ports[position] for each in alike if each.slots[position].fields == slot.fields]
            for position, slot in enumerate(form.slots)
        ]
        return [next((port for port in ports if port is not None), None) for ports in candidates]


@cache
def _guard_lookup(form: Form) -> Memo[Register | None, _Accesses]:
    def find(guard: Register | None) -> _Accesses:
        form.encode_guard(guard)
        return guard_accesses(guard)

    return Memo(find)


def _implicit_lookup(access: Access) -> Memo[Register | None, _Accesses]:
    return Memo(lambda _: (access,))


@cache
def _operand_lookup(
    check: Callable[[Operand], object], place: PlacedEffect | None
) -> Memo[Operand, _Accesses]:
    def find(operand: Operand) -> _Accesses:
        check(operand)
        return place.accesses(operand) if place else ()

    return Memo(find)
