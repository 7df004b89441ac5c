"""What an instruction reads and writes."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from operator import or_
from typing import NamedTuple

from sassmith.isa.interning import interned
from sassmith.isa.memo import Memo
from sassmith.isa.operands import ZERO, Integer, Keyword, Operand, Register, RegisterFile
from sassmith.isa.operation import Operation
from sassmith.isa.slot import Slot, field_ties, parts_of
from sassmith.isa.word import KEPLER_WORDS, WordFormat

PREDICATE_SETS = {Keyword("PR"): RegisterFile.PREDICATE, Keyword("UPR"): RegisterFile.UNIFORM_PREDICATE}
FLAGS = Keyword("CC")
_PREDICATES = 7
_FLAGS_IN_PR, _ALL_FLAGS = 12, 0xF


@interned(index=int, width=int, written=bool, kept=bool)
class Access:
    """A register or register tuple that an instruction reads or writes. RZ and PT are never among them."""

    file: RegisterFile
    index: int
    width: int
    written: bool
    operand: int | None
    """The position of the operand that names it; None for the guard and for implicit operands."""
    alignment: int = 1
    """What `index` must be a multiple of."""
    port: int | None = None
    """The operand collector's port that reads the operand, if it can take `.reuse`."""
    kept: bool = False
    """A result's old value, of which some lanes stay. It counts as read, but nothing has to wait for it."""


@dataclass(frozen=True, eq=False)
class RegisterEffect:
    """A form's use of one register operand, or of registers that it does not name."""

    written: bool
    file: RegisterFile
    operand: int | None
    part: int
    """Which part of the operand, for an address that holds several registers."""
    mask: int
    spans: Mapping[int, tuple[int, ...]]
    """The start, counted from the register named, and the width, or (), by the word's bits under `mask`."""


class PlacedEffect(NamedTuple):
    """One effect of one variation of a form."""

    part: int
    access: Access
    """The access as it is where the operand names register 0."""

    def accesses(self, operand: Operand) -> tuple[Access, ...]:
        register = operand if type(operand) is Register else parts_of(operand)[self.part]
        assert type(register) is Register
        if register.index == ZERO:
            return ()
        like = self.access
        index = like.index + register.index
        return (
            Access(
                like.file, index, like.width, like.written, like.operand, like.alignment, like.port, like.kept
            ),
        )


def guard_accesses(guard: Register | None) -> tuple[Access, ...]:
    return (Access(guard.file, guard.index, 1, False, None),) if guard and guard.index != ZERO else ()


class FormEffects:
    """What one form's instructions read and write."""

    def __init__(
        self,
        effects: Sequence[RegisterEffect],
        slots: Sequence[Slot],
        ports: Sequence[int | None],
        format: WordFormat,
    ) -> None:
        self._has_flags = format is KEPLER_WORDS
        self._ties = list(field_ties(slots))
        # nvdisasm shows that a register is read and written, but not by which of two operands that name it.
        addends = {tie.follower for tie in self._ties if not tie.gap and _is_written(effects, tie.leader)}
        misplaced = {place for addend in addends for place in ((0, False), (addend, True))}
        self._effects = [each for each in effects if (each.operand, each.written) not in misplaced]
        self._ports = ports
        self._slots = slots
        self.mask = reduce(or_, (effect.mask for effect in effects), 0)
        """The bits of the word that decide the places."""
        self._places = Memo[int, list[PlacedEffect]](lambda word: list(self._find_places(word)))

    def places(self, word: int) -> list[PlacedEffect]:
        return self._places[word & self.mask]

    def find(self, word: int, operation: Operation) -> tuple[Access, ...]:
        found = list(guard_accesses(operation.guard))
        for place in self.places(word):
            position = place.access.operand
            found += (place.access,) if position is None else place.accesses(operation.operands[position])
        return (*found, *_predicate_set(operation, self._has_flags))

    def _find_places(self, word: int) -> Iterator[PlacedEffect]:
        for effect in self._effects:
            if span := effect.spans[word & effect.mask]:
                start, width = span
                alignment, port = _alignment(width, effect.file), None
                if effect.operand is not None:
                    port = self._ports[effect.operand]
                    # A register that follows from another's field, as LDGSTS's descriptor may, can be odd.
                    if any(field.bias % 2 for field in self._slots[effect.operand].fields if field.runs):
                        alignment = 1
                    if any(tie.gap and tie.leader == effect.operand for tie in self._ties):
                        alignment = _alignment(2 * width, effect.file)  # the two are read as one vector
                kept = self._keeps(effect)
                like = Access(
                    effect.file, start, width, effect.written, effect.operand, alignment, port, kept
                )
                yield PlacedEffect(effect.part, like)

    def _keeps(self, effect: RegisterEffect) -> bool:
        reads_first = effect.operand == 0 and not effect.written and effect.file is not RegisterFile.BARRIER
        return reads_first and _is_written(self._effects, 0)


def _is_written(effects: Sequence[RegisterEffect], operand: int) -> bool:
    return any(each.written and each.operand == operand for each in effects)


def _alignment(width: int, file: RegisterFile) -> int:
    if file is RegisterFile.UNIFORM and width > 4:
        return 8  # an H100 takes `UTMALDG.3D [UR4]` for an illegal instruction
    return width if width <= 2 else 4


def _predicate_set(operation: Operation, has_flags: bool) -> Iterator[Access]:
    """The accesses of R2P and P2R, which move the predicates that their last operand, a mask, selects.

    Where `has_flags`, as on Kepler, four higher bits of PR are the condition code.
    """
    for position, operand in enumerate(operation.operands):
        mask, written = operation.operands[-1], position == 0
        selected = mask.value if isinstance(mask, Integer) else -1
        known = isinstance(mask, Integer) or len(operation.operands) == 2
        if isinstance(operand, Keyword) and (file := PREDICATE_SETS.get(operand)):
            for index in range(_PREDICATES):
                if selected >> index & 1:
                    yield Access(file, index, 1, written, None)
                    if written and not known:  # a mask in a register may keep the old value
                        yield Access(file, index, 1, False, None)
            flags = selected >> _FLAGS_IN_PR & _ALL_FLAGS if has_flags else 0
        else:
            flags = selected & _ALL_FLAGS if operand is FLAGS and operation.mnemonic in ("P2R", "R2P") else 0
        if flags:
            yield Access(RegisterFile.CONDITION, 0, 1, written, None)
            if written and (not known or flags != _ALL_FLAGS):
                yield Access(RegisterFile.CONDITION, 0, 1, False, None)
