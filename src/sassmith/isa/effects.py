"""What an instruction reads and writes."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, reduce
from operator import or_
from typing import NamedTuple

from sassmith.isa.operands import ZERO, Integer, Keyword, Register, RegisterFile
from sassmith.isa.operation import Operation
from sassmith.isa.slot import Slot, parts_of

_PREDICATE_SETS = {Keyword("PR"): RegisterFile.PREDICATE, Keyword("UPR"): RegisterFile.UNIFORM_PREDICATE}
_PREDICATES = 7


@dataclass(frozen=True, slots=True)
class Access:
    """A run of registers that an instruction reads or writes. RZ and PT are never among them."""

    file: RegisterFile
    index: int
    width: int
    written: bool
    operand: int | None
    """The position of the operand that names it; None for the guard and for implicit operands."""
    alignment: int = 1
    """What `index` must be a multiple of."""
    port: int | None = None
    """For an operand that can take `.reuse`, which of the operand collector's ports reads it."""
    kept: bool = False
    """A result's old value, of which some lanes stay. It counts as read, but nothing has to wait for it."""


@dataclass(frozen=True, eq=False)
class Effect:
    """A form's use of one register operand, or of registers that it does not name."""

    written: bool
    file: RegisterFile
    operand: int | None
    part: int
    """Which part of the operand, for an address that holds several registers."""
    mask: int
    spans: Mapping[int, tuple[int, ...]]
    """By the word's bits under `mask`: the start, counted from the register named, and the width; or ()."""


class _Place(NamedTuple):
    """One effect of one variation of a form."""

    operand: int | None
    part: int
    accesses: Callable[[int], Access]
    """By the register that the operand names."""


_access = cache(Access)


class AccessFinder:
    """What one form's instructions read and write. Every `Access` that it returns lives for good."""

    def __init__(self, effects: Sequence[Effect], slots: Sequence[Slot], ports: Sequence[int | None]) -> None:
        self._effects = effects
        self._ports = ports
        self._slots = slots
        self._mask = reduce(or_, (effect.mask for effect in effects), 0)
        self._places: dict[int, list[_Place]] = {}
        self._has_names = any(slot.shape == "name" for slot in slots)

    def find(self, word: int, operation: Operation) -> tuple[Access, ...]:
        places = self._places.get(word & self._mask)
        if places is None:
            places = self._places[word & self._mask] = list(self._find_places(word))
        guard, operands = operation.guard, operation.operands
        found = [_access(guard.file, guard.index, 1, False, None)] if guard and guard.index != ZERO else []
        for position, part, accesses in places:
            if position is None:
                found.append(accesses(0))
                continue
            operand = operands[position]
            register = operand if type(operand) is Register else parts_of(operand)[part]
            assert type(register) is Register
            if register.index != ZERO:
                found.append(accesses(register.index))
        if self._has_names:
            found += _predicate_set(operation)
        return tuple(found)

    def _find_places(self, word: int) -> Iterator[_Place]:
        for effect in self._effects:
            if span := effect.spans[word & effect.mask]:
                start, width = span
                alignment, port = _alignment(width), None
                if effect.operand is not None:
                    port = self._ports[effect.operand]
                    # A register that follows from another's field, as LDGSTS's descriptor may, can be odd.
                    if any(field.bias % 2 for field in self._slots[effect.operand].fields if field.runs):
                        alignment = 1
                like = Access(
                    effect.file,
                    start,
                    width,
                    effect.written,
                    effect.operand,
                    alignment,
                    port,
                    self._keeps(effect),
                )
                yield _Place(effect.operand, effect.part, _accesses_like(like))

    def _keeps(self, effect: Effect) -> bool:
        reads_first = effect.operand == 0 and not effect.written and effect.file is not RegisterFile.BARRIER
        return reads_first and any(each.written and each.operand == 0 for each in self._effects)


@cache
def _accesses_like(access: Access) -> Callable[[int], Access]:
    return cache(lambda named: replace(access, index=access.index + named))


def _alignment(width: int) -> int:
    return width if width <= 2 else 4


def _predicate_set(operation: Operation) -> Iterator[Access]:
    """R2P and P2R move the predicates that their last operand, a mask, selects."""
    for position, operand in enumerate(operation.operands):
        if isinstance(operand, Keyword) and (file := _PREDICATE_SETS.get(operand)):
            mask = operation.operands[-1]
            known = isinstance(mask, Integer) or len(operation.operands) == 2
            for index in range(_PREDICATES):
                if not isinstance(mask, Integer) or mask.value >> index & 1:
                    yield _access(file, index, 1, position == 0, None)
                    if position == 0 and not known:  # a mask in a register may keep the old value
                        yield _access(file, index, 1, False, None)
