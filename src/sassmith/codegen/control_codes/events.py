"""Finds the events that a scoreboard could show, and the instructions that must wait for each."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from operator import attrgetter
from typing import Any

from sassmith.machine.code import Code
from sassmith.machine.idioms import Idiom, Ordering, find_idioms
from sassmith.machine.outstanding import OutstandingOperations
from sassmith.machine.walks import Stretch, Walk, Walker
from sassmith.semantics import Transfer

_NEAREST = 8
_ON_WRITE = attrgetter("on_write")
_SAVINGS_OF_ONE = 64
_RECORDED = {on_write: Idiom("wait", on_write, lambda code, at: False) for on_write in (False, True)}


@dataclass(slots=True)
class ScoreboardEvent:
    """An instruction's results are written, or its operands are read."""

    setter: int
    on_write: bool
    waiters: dict[int, int] = field(default_factory=dict)
    """The positions nearby that must wait for it, each with its distance from the setter."""
    span: list[Stretch] = field(default_factory=list)
    """The instructions nearby that can issue while it is outstanding."""
    walkers: list[Walker[Any]] = field(default_factory=list)
    """These found waiters, or were cut short and so might have."""
    choices: Sequence[int] = ()
    """The scoreboards that it may take."""

    def add(self, walker: Walker[Any], walk: Walk) -> None:
        if walk.distances or walk.is_cut:
            self.waiters = walk.distances | self.waiters if self.waiters else walk.distances
            self.span += walk.span
            self.walkers.append(walker)

    def leads_straight_to(self, waiter: int) -> bool:
        """Whether the event is outstanding on just one path, which runs to the waiter without a jump."""
        position = self.setter + 1
        for start, stop, _ in self.span:
            if start != position:
                return False
            position = stop
        return position == waiter and len(self.walkers) == len(self.waiters) == 1

    def spans(self, position: int) -> bool:
        return any(start <= position < stop for start, stop, _ in self.span)


class Events:
    """The events of a kernel that something waits for, as seen before any scoreboard or wait is computed."""

    def __init__(self, code: Code, automatic: Sequence[bool]) -> None:
        self.outstanding = _outstanding(code, automatic)
        self.orderings = [*find_idioms(code), *_recorded_orderings(code)]
        found: dict[tuple[int, bool], ScoreboardEvent] = {}
        # The automatic lines come first, so that written ones do not use up the allowance of their walks.
        for setter in sorted(code.setters, key=automatic.__getitem__, reverse=True):
            self._add_register_events(setter, found)
        _leave_reads_to_the_last(code, automatic, found)
        for setter, ordering in self.orderings:
            key = setter, ordering.idiom.on_write
            found.setdefault(key, ScoreboardEvent(*key)).add(ordering, ordering.nearby(setter))
        self.awaited = [event for event in found.values() if event.walkers]
        self.awaited.sort(key=lambda event: (event.setter, not event.on_write))

    def _add_register_events(self, setter: int, found: dict[tuple[int, bool], ScoreboardEvent]) -> None:
        outstanding = self.outstanding
        whole = results = outstanding.nearby(setter)
        if whole.is_cut or not all(map(_ON_WRITE, whole.conflicts)):
            results = outstanding.nearby(setter, results_only=True)
            waiters = {
                at: distance for at, distance in whole.distances.items() if at not in results.distances
            }
            if waiters or whole.is_cut:
                found[setter, False] = ScoreboardEvent(setter, False, waiters, whole.span, [outstanding])
        if results.distances or results.is_cut:
            found[setter, True] = ScoreboardEvent(
                setter, True, results.distances, results.span, [outstanding]
            )


def _outstanding(code: Code, automatic: Sequence[bool]) -> OutstandingOperations:
    """If no code is written, a subroutine with several callers returns with nothing outstanding.

    An operation would otherwise be followed back to every caller, and cost a walk and an idle wait at each.
    """
    if not all(automatic):
        return OutstandingOperations(code, narrow=automatic)
    returns = [at for at in code.transfers(Transfer.RETURN) if code.flow.successors[at][1:]]
    return OutstandingOperations(code, returns, as_ptxas=True, narrow=automatic)


def _recorded_orderings(code: Code) -> Iterator[tuple[int, Ordering]]:
    """The waits that a pass has recorded in the instructions' intents."""
    intents = {at: each.intent for at, each in enumerate(code.kernel.instructions) if each.intent}
    positions: dict[int | None, list[int]] = defaultdict(list)  # the copies of an instruction share its name
    for at, intent in intents.items():
        positions[intent.name].append(at)
    waiters: dict[tuple[int, bool], set[int]] = defaultdict(set)
    for at, intent in intents.items():
        for names, on_write in ((intent.after_results, True), (intent.after_operands, False)):
            for setter in (setter for name in names for setter in positions.get(name, ())):
                waiters[setter, on_write].add(at)
    for (setter, on_write), some in waiters.items():
        yield setter, Ordering(code, _RECORDED[on_write], some, frozenset(), _SAVINGS_OF_ONE)


def _leave_reads_to_the_last(
    code: Code, automatic: Sequence[bool], events: dict[tuple[int, bool], ScoreboardEvent]
) -> None:
    """Of several reads in one queue that the same write waits for, only the last needs a scoreboard."""
    later: list[ScoreboardEvent] = []
    block = None
    for setter in sorted((at for at, on_write in events if not on_write and automatic[at]), reverse=True):
        if block != (block := code.block_stops[setter]):
            later = []
        event = events[setter, False]
        if all(automatic[at] for at in event.waiters) and any(
            code.traits[setter].reads_before(code.traits[other.setter], narrowly=True)
            and event.waiters.keys() <= other.waiters.keys()
            and event.spans(other.setter)
            for other in reversed(later[-_NEAREST:])
        ):
            del events[setter, False]
        else:
            later.append(event)
