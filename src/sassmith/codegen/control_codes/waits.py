"""Makes each instruction wait for what it needs, and for nothing that an earlier wait has seen to."""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce
from operator import attrgetter, itemgetter, or_
from typing import Any

from sassmith.checks.hazards import Finding
from sassmith.checks.hazards.ordering import describe_missing_order
from sassmith.checks.hazards.scoreboards import describe_conflict
from sassmith.codegen.control_codes.events import Events, ScoreboardEvent
from sassmith.isa.control import Control
from sassmith.machine.code import Code
from sassmith.machine.outstanding import OutstandingOperations, bit_of, certain_waits
from sassmith.machine.walks import Conflict, Walker

_WAIT = attrgetter("wait")


def assign_waits(code: Code, automatic: Sequence[bool], events: Events) -> list[Finding]:
    """Adds the waits, and returns the hazards that only a change to a written line can remove.

    The waiters near their setters are taken in the order of the code, since a wait may spare later ones. An
    exact walk from every setter then adds whatever is still missing, so safety rests on that alone.
    """
    waits = _Waits(code, automatic, events.outstanding)
    # Read scoreboards come first: one may cover earlier loads, whose results then need not be awaited.
    needs = [
        (waiter, code.controls[event.setter].read is None, event)
        for event in events.awaited
        for waiter in event.waiters
    ]
    for waiter, _, event in sorted(needs, key=itemgetter(0, 1)):
        waits.meet_one(event, waiter)
    stuck = [setter for setter in code.setters if waits.meet_all(events.outstanding, setter)]
    unordered = [(setter, each) for setter, each in events.orderings if waits.meet_all(each, setter)]
    # They are asked again, since a wait for a later setter may have seen to some.
    return [
        describe_conflict(code, each)
        for setter in stuck
        for each in waits.meet_all(events.outstanding, setter)
    ] + [
        describe_missing_order(code, ordering.idiom, each)
        for setter, ordering in unordered
        for each in waits.meet_all(ordering, setter)
        if ordering.idiom.certain
    ]


class _Waits:
    """Adds waits to the control codes of automatic lines."""

    def __init__(self, code: Code, automatic: Sequence[bool], outstanding: OutstandingOperations) -> None:
        self._code = code
        self._automatic = automatic
        self._outstanding = outstanding
        self._has_only_our_waits = all(automatic) and not certain_waits(code)

    def meet_one(self, event: ScoreboardEvent, waiter: int) -> None:
        """Makes the waiter wait for the event, unless earlier waits have seen to it."""
        setter, controls = event.setter, self._code.controls
        own = bit_of(controls[setter].write if event.on_write else controls[setter].read)
        if own and self._has_only_our_waits and event.leads_straight_to(waiter):
            # A walk is needed only to learn whether a wait for a later operation covers this one.
            passed = reduce(or_, map(_WAIT, controls[setter + 1 : waiter + 1]))
            timing = self._code.traits[setter].timing
            if passed & own:
                return
            if not passed or (event.on_write and not timing.writes_before):
                self._add(setter, waiter, own, event.on_write)
                return
        for walker in event.walkers:
            for conflict in walker.nearby(setter, event.on_write).conflicts:
                if conflict.second == waiter:
                    self._add(setter, waiter, conflict.scoreboards, conflict.on_write)

    def meet_all(self, walker: Walker[Any], setter: int) -> list[Conflict]:
        """Adds every wait that the setter lacks, and returns the conflicts of automatic lines that remain."""
        # A wait for operands lets the walk go on to the first use of the result, so it is repeated.
        while found := walker.conflicts(setter):
            ours = [each for each in found if self._automatic[setter] or self._automatic[each.second]]
            if not sum(self._add(setter, each.second, each.scoreboards, each.on_write) for each in ours):
                return ours
        return found

    def _add(self, setter: int, waiter: int, scoreboards: int, on_write: bool) -> bool:
        """Adds a wait on one of the scoreboards, and returns whether it is new.

        The wait is on the setter's own scoreboard if it can be, since that falls first. The others may not
        have been raised yet on a line that waits in a later one's place.
        """
        controls, automatic = self._code.controls, self._automatic
        position = place_for_wait(self._code, automatic, setter, waiter)
        if position is None or not scoreboards or not (automatic[setter] or automatic[waiter]):
            return False
        raising, control = controls[setter], controls[position]
        own = bit_of(raising.write if on_write or raising.read is None else raising.read)
        if control.wait & (own or scoreboards):
            return False
        wait = control.wait | (own or scoreboards & -scoreboards)
        controls[position] = Control(control.stall, control.yields, control.write, control.read, wait)
        self._outstanding.notice((position,))
        return True


def place_for_wait(code: Code, automatic: Sequence[bool], setter: int, waiter: int) -> int | None:
    """The automatic line that waits for the waiter: itself, or the nearest that always runs before it."""
    position = waiter
    while not automatic[position]:
        if setter in (position, position - 1) or code.flow.predecessors[position] != (position - 1,):
            return None
        position -= 1
    return position
