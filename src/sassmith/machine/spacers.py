"""The spacers that ptxas keeps between an access to shared memory, or a barrier, and what could overtake it.

It leaves three before a `cp.async`, and four before some fences and arrivals. Shuffles that happen to stand
there count, and `@!PT LDS RZ, [RZ]` makes up the rest. What the card does without them is not documented.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from enum import Enum, auto
from typing import NamedTuple

from sassmith.isa.memo import Memo
from sassmith.isa.operands import ZERO
from sassmith.isa.operation import Operation
from sassmith.semantics import Copying, Fence, MbarrierStep, Scope, Space, properties_of

BEFORE_A_COPY, _BEFORE_A_FENCE = 3, 4


class _Role(Enum):
    PADDING = auto()
    SHUFFLE = auto()
    ACCESS = auto()
    """A barrier counts as one, since it stands for the accesses of other warps."""
    COPY = auto()
    FENCE = auto()


class SpacerRow(NamedTuple):
    """The last spacers on one path to an instruction. All are positions."""

    follower: int
    spacers: tuple[int, ...]
    access: int | None
    """The access before them, if they are too few to hide it."""


class Spacing:
    """The spacers of code whose blocks are ranges of positions."""

    def __init__(
        self, operations: Sequence[Operation], blocks: Sequence[range], predecessors: Sequence[Sequence[int]]
    ) -> None:
        self._roles = _ROLES.of_each(operations)
        self._blocks, self._predecessors = blocks, predecessors

    def crowded_copies(self) -> list[SpacerRow]:
        return [row for row in self._rows(_Role.COPY, BEFORE_A_COPY) if row.access is not None]

    def counted_shuffles(self) -> set[int]:
        """The shuffles that may stand in for padding, and so must stay between the same accesses."""
        rows = [*self._rows(_Role.COPY, BEFORE_A_COPY)]
        if _Role.PADDING in self._roles:
            rows += self._rows(_Role.FENCE, _BEFORE_A_FENCE)
        return {at for row in rows for at in row.spacers if self._roles[at] is _Role.SHUFFLE}

    def _rows(self, role: _Role, wanted: int) -> Iterator[SpacerRow]:
        for number, block in enumerate(self._blocks) if role in self._roles else ():
            for follower in block:
                if self._roles[follower] is role:
                    yield from self._rows_before(follower, number, wanted)

    def _rows_before(self, follower: int, block: int, wanted: int) -> Iterator[SpacerRow]:
        """A path on which another such follower comes first gives no row, since that one has its own."""
        roles = self._roles
        paths: list[tuple[int, int, tuple[int, ...]]] = [(block, follower, ())]
        seen = set(paths)
        while paths:
            block, stop, spacers = paths.pop()
            for at in reversed(range(self._blocks[block].start, stop)):
                if (role := roles[at]) in (_Role.PADDING, _Role.SHUFFLE):
                    spacers += (at,)
                if role is _Role.ACCESS or len(spacers) == wanted:
                    yield SpacerRow(follower, spacers, at if role is _Role.ACCESS else None)
                    break
                if role is roles[follower]:
                    break
            else:
                earlier = {(each, self._blocks[each].stop, spacers) for each in self._predecessors[block]}
                paths += sorted(earlier - seen)
                seen |= earlier


def _role_of(operation: Operation) -> _Role | None:
    does = properties_of(operation)
    if does.shuffles:
        return _Role.SHUFFLE
    if (guard := operation.guard) and guard.index == ZERO and guard.style.sign:
        return _Role.PADDING if does.is_load and does.space is Space.SHARED else None
    if does.copies is Copying.PER_THREAD:
        return _Role.COPY
    if does.fence is Fence.VISIBILITY or does.mbarrier is MbarrierStep.ARRIVES:
        return _Role.FENCE
    is_access = does.space in (Space.SHARED, Space.GENERIC) and (does.reads_memory or does.writes_memory)
    is_plain = is_access and not (does.is_asynchronous or does.mbarrier)
    return _Role.ACCESS if is_plain or does.barrier is Scope.BLOCK else None


_ROLES = Memo[Operation, "_Role | None"](_role_of)
