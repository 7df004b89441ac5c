"""What an instruction reads and writes."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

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


def find_accesses(
    effects: Iterable[Effect], slots: Sequence[Slot], word: int, operation: Operation
) -> tuple[Access, ...]:
    accesses = []
    if operation.guard and operation.guard.index != ZERO:
        accesses.append(Access(operation.guard.file, operation.guard.index, 1, False, None))
    for effect in effects:
        span = effect.spans[word & effect.mask]
        first, port = 0, None
        if effect.operand is not None:
            register = parts_of(operation.operands[effect.operand])[effect.part]
            assert isinstance(register, Register)
            first, port = register.index, slots[effect.operand].port
        if span and first != ZERO:
            start, width = span
            # A register that only follows from another operand's field, as LDGSTS's descriptor may, is where it is.
            follows = effect.operand is not None and any(
                f.bias % 2 for f in slots[effect.operand].fields if f.runs
            )
            alignment = 1 if follows else _alignment(width)
            accesses.append(
                Access(effect.file, first + start, width, effect.written, effect.operand, alignment, port)
            )
    return (*accesses, *_predicate_set(operation))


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
                    yield Access(file, index, 1, position == 0, None)
                    if position == 0 and not known:
                        yield Access(
                            file, index, 1, False, None
                        )  # a mask in a register may keep the old value
