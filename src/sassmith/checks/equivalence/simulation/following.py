"""Finds how far A has to go to do what B does on one path from a cut point to the next.

A is run on region by region, while it does work that B has done too. It stops where the two states agree
best, among the places where both have had the same effects. That is only a guess: what is proved is that the
effects are the same there, and then what `invariants` and `actions` check.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from functools import cached_property
from typing import NamedTuple

from sassmith.checks.equivalence.simulation.algebra import cases_of
from sassmith.checks.equivalence.simulation.assumptions import Assumptions
from sassmith.checks.equivalence.simulation.expressions import TRUE, Constructor, Expression, walk
from sassmith.checks.equivalence.simulation.regions import END, Regions
from sassmith.checks.equivalence.simulation.running import Runner
from sassmith.checks.equivalence.simulation.summaries import IterationSummary
from sassmith.checks.equivalence.simulation.traces import (
    HISTORIES,
    SIGNAL_HISTORY,
    Activity,
    Departure,
    State,
    Trace,
)
from sassmith.isa.memo import Memo

_WORK = (Constructor.APPLICATION, Constructor.ACROSS_LANES)
_MOST_REGIONS = 200
_MOST_RUNS = 300
_MOST_IDLE_REGIONS = 66
_UNTAKEN_BRANCH, _MOST_UNTAKEN = 3, 8
"""Each test on B's path that A has not made costs this. A dropped round has many, and A makes none."""
_FOREIGN_REGION = 20
"""Each region of A in whose work B has had no part costs this."""
_UNFINISHED_ITERATION = 100
"""Each value that a loop of A carries and B has not computed costs this. B may be ahead, not behind."""


class Progress(NamedTuple):
    """Under these assumptions, A has run these regions and come to this cut point."""

    cut: int
    state: State
    given: Assumptions
    traces: tuple[Trace, ...] = ()


class Follower:
    """The follower runs A on from one pair of cut points. The paths of B from there share what it has run."""

    def __init__(
        self,
        runner: Runner,
        start: Progress,
        visit: Expression,
        summaries: Memo[int, IterationSummary],
        *,
        is_general: bool,
    ) -> None:
        self.start = start
        self.summaries = summaries
        """These are by the headers of A's innermost loops."""
        self.runner, self._visit = runner, visit
        self._is_general = is_general
        """A's values must then be right for all of B's paths, since other lanes that take those read them."""
        self._traces: dict[tuple[object, ...], list[Trace]] = {}

    def advance(self, progress: Progress) -> list[Progress]:
        """The ways in which A may go through its next region."""
        return self._ways(progress, self.trace_from(progress))

    def skim(self, progress: Progress) -> list[Progress] | None:
        """The same for an innermost loop, with only its loads and what steers it. Otherwise None."""
        is_loop = progress.cut in self.runner.regions.innermost and progress.state
        trace = self.summaries[progress.cut].skim(progress.state) if is_loop else None
        return self._ways(progress, trace, is_whole=False) if trace else None

    def _ways(self, progress: Progress, trace: Trace, *, is_whole: bool = True) -> list[Progress]:
        given, found = progress.given, []
        possible = [each for each in trace.departures if not given.contradicts(each.condition)]
        for departure in possible[:]:
            if len(possible) > 1 and given.excludes(departure.condition):
                possible.remove(departure)
        for cut, condition, state in possible:
            narrower = given.plus(condition) if len(possible) > 1 else given
            locations = (*HISTORIES, *self.runner.regions.live_at(cut)) if is_whole else state
            live = {each: state[each] for each in locations}
            if not self._is_general:
                live = simplified(live, progress.state, narrower)
            found.append(Progress(cut, live, narrower, (*progress.traces, trace)))
        return found

    def trace_from(self, progress: Progress) -> Trace:
        given = self.start.given if self._is_general else progress.given
        earlier = progress.traces[-1] if progress.traces else None
        key = progress.cut, earlier if earlier and earlier.instances else None, *progress.state.values()
        traces = self._traces.setdefault(key, [])
        for trace in traces:
            if all(question(given) is answer for question, answer in trace.questions):
                return trace
        traces.append(self.runner.run(progress.cut, progress.state, given, self._visit, earlier))
        return traces[-1]


def simplified(state: State, earlier: State, given: Assumptions) -> State:
    """The state with its new values simplified. An old one stays as it is, to be recognised after a join."""
    return {
        location: given.simplify(value) if value.support and value is not earlier.get(location) else value
        for location, value in state.items()
    }


class _View(NamedTuple):
    """This is B's path under some assumptions."""

    results: set[Expression]
    """These are the new values that B holds at the end, other than those that are only loaded."""
    computed: set[Expression]


class _Option(NamedTuple):
    cost: float
    stops: list[Progress]


class _Search(NamedTuple):
    """This is what the search has found on its way to a place."""

    shared: frozenset[Expression] = frozenset()
    """Both kernels have computed these."""
    idle: int = 0
    """This many regions have gone by since that set grew."""
    best: float = math.inf
    wasted: int = 0
    """This is the cost of the regions whose work B has had no part in."""
    has_split: bool = False
    """A has just branched by a condition that B's path does not decide, and could have stopped before."""


class Alignment:
    """An alignment looks for the places where A stops, for one path of B."""

    def __init__(
        self,
        follower: Follower,
        trace: Trace,
        departure: Departure,
        start: Iterable[Expression],
        cost_at: Callable[[Progress], float | None],
        regions: Regions,
    ) -> None:
        """`departure` has only live values. `cost_at` gives None for a place that does not go with B's."""
        self._follower, self._trace, self._departure = follower, trace, departure
        self._start, self._cost_at, self._regions = set(start), cost_at, regions
        self._views: dict[tuple[Expression, ...] | Assumptions, _View] = {}
        self._runs = 0
        self.furthest = follower.start
        """A came this far while it did B's work, which tells where the two part."""

    def stops(self, given: Assumptions) -> list[Progress] | None:
        """Where A stops in each case, or None if in some case it never has had B's effects."""
        start = self._follower.start._replace(given=given)
        self.furthest = start
        option = self._explore(start, _Search())
        return option and option.stops

    def _explore(self, progress: Progress, search: _Search) -> _Option | None:
        """The best places to stop from here on."""
        view, depth = self._view(progress.given), len(progress.traces)
        foreign, met = self._compare(progress, view)
        is_new = not met <= search.shared
        is_foreign = bool(depth) and (
            self._has_only_other_loads(progress, view)
            or (foreign > 0 and not is_new and progress.traces[-1].cut in self._regions.innermost)
        )
        wasted = search.wasted + _FOREIGN_REGION * is_foreign
        foreign += wasted
        cost = self._cost(progress, view)
        here = None if cost is None else _Option(cost + foreign, [progress])
        best, idle = min(search.best, here.cost if here else math.inf), search.idle + (depth > 0)
        if is_new:
            idle, self.furthest = 0, max(progress, self.furthest, key=lambda each: len(each.traces))
        elif depth and (search.has_split or idle > (2 if foreign else _MOST_IDLE_REGIONS)):
            return here
        # A region that only branches goes with B's if B's own branch has decided it.
        goes_with_b = (
            self._departure.condition is not TRUE
            and progress.cut not in self._regions.innermost
            and (not depth or progress.cut in self._regions.dispatching)
        )
        if (
            foreign >= best + goes_with_b
            or progress.cut == END
            or depth >= _MOST_REGIONS
            or self._runs >= _MOST_RUNS
        ):
            return here
        self._runs += 1
        ways = self._follower.advance(progress)
        further = _Search(
            search.shared | met, idle, best, wasted, has_split=len(ways) > 1 and here is not None
        )
        onward = _Option(0, [])
        for way in ways:
            if (option := self._explore(way, further)) is None:
                return here
            onward = _Option(max(onward.cost, option.cost), onward.stops + option.stops)
        return onward if here is None or onward.cost < here.cost + (goes_with_b and len(ways) == 1) else here

    def _has_only_other_loads(self, progress: Progress, view: _View) -> bool:
        """Whether A's latest region has loads, and B has made none of them."""
        given, actions = progress.given, progress.traces[-1].actions
        loads = {
            given.simplify(each.expression)
            for each in actions
            if each.activity is Activity.LOAD and not given.contradicts(each.condition)
        }
        return bool(loads) and loads.isdisjoint(view.computed) and loads.isdisjoint(self._held_before)

    @cached_property
    def _held_before(self) -> set[Expression]:
        return set(walk(self._start))

    def _view(self, given: Assumptions) -> _View:
        if given not in self._views:
            self._views[given] = self._find_view(given)
        return self._views[given]

    def _find_view(self, given: Assumptions) -> _View:
        held = tuple(map(given.simplify, self._departure.state.values()))
        actions = [each for each in self._trace.actions if not given.contradicts(each.condition)]
        roots = *held, *(given.simplify(each.expression) for each in actions)
        if roots not in self._views:
            start = self._start
            computed = set(walk([*roots, *given.facts], lambda each: () if each in start else each.arguments))
            loads = {given.simplify(each.expression) for each in actions if each.activity in _LOADS}
            results = {
                each
                for each in held
                if each not in start
                and each not in loads
                and not (len(each.arguments) == 1 and each.arguments[0] in loads)
            }
            self._views[roots] = _View(results, computed)
        return self._views[roots]

    def _compare(self, progress: Progress, view: _View) -> tuple[int, frozenset[Expression]]:
        """The cost of A's values that need work which B has not done, and the new values that both have."""
        if not progress.traces:
            return 0, frozenset()
        start, computed, simplify = self._start, view.computed, progress.given.simplify
        roots = {at: simplify(value) for at, value in progress.state.items() if value not in start}

        def below(each: Expression) -> Iterable[Expression]:
            return () if each in computed or each in start else each.arguments

        def is_foreign(each: Expression) -> bool:
            return each.constructor in _WORK and each not in computed and each not in start

        cone = [*walk(roots.values(), below)]
        cost = 0
        if any(map(is_foreign, cone)):
            foreign = {
                at for at, value in roots.items() if at >= 0 and any(map(is_foreign, walk([value], below)))
            }
            cost = len(foreign)
            if foreign and progress.cut in self._regions.innermost:
                cost = _UNFINISHED_ITERATION * len(foreign & self._follower.summaries[progress.cut].used)
            cost += any(at < 0 and is_foreign(value) for at, value in roots.items())
        cone += (simplify(each.expression) for each in progress.traces[-1].actions)
        return cost, frozenset(
            each for each in cone if each in computed and each not in start and each.arguments
        )

    def _cost(self, progress: Progress, view: _View) -> float | None:
        cost = self._cost_at(progress)
        if cost is None or not self._has_same_effects(progress, view):
            return None
        missing, untested = view.results, self._departure.condition.tested
        for trace in progress.traces:
            missing = {each for each in missing if each not in trace.computed}
            untested &= ~trace.tested
        simplify = progress.given.simplify
        live = {at: simplify(value) for at, value in progress.state.items() if value not in self._start}
        cost += _UNTAKEN_BRANCH * min(untested.bit_count(), _MOST_UNTAKEN) + len(
            missing.difference(live.values())
        )
        # What only looks live would hide the difference that one more iteration makes to sums.
        ahead = {at for at, value in live.items() if value not in view.computed}
        if ahead and progress.cut in self._regions.innermost:
            summary = self._follower.summaries.get(progress.cut)
            cost += len(ahead & summary.used if summary else ahead)
        return cost

    def _has_same_effects(self, progress: Progress, view: _View) -> bool:
        given = progress.given
        for location in HISTORIES:
            old, new = (
                given.simplify(progress.state[location]),
                given.simplify(self._departure.state[location]),
            )
            if old is new or (location == SIGNAL_HISTORY and _only_loads_since(self._trace, old, new)):
                continue
            # A history that is a part of B's is not worth comparing.
            if progress.traces and (old in view.computed or not given.solver.may_be_equal(old, new)):
                return False
            if not given.are_equal(old, new):
                return False
        return True


_LOADS = (Activity.LOAD, Activity.SHARED_LOAD)


def _only_loads_since(trace: Trace, earlier: Expression, later: Expression) -> bool:
    """Whether nothing but plain loads of shared memory come between two histories of signals."""
    operators = {each.expression.label for each in trace.actions if each.activity is Activity.SHARED_LOAD}

    def before(history: Expression) -> Iterable[Expression]:
        if history.constructor is Constructor.CHOICE:
            return (value for _, value in cases_of(history))
        return history.arguments[-1:] if history is not earlier and history.label in operators else ()

    return bool(operators) and all(
        each is earlier or each.constructor is Constructor.CHOICE or each.label in operators
        for each in walk([later], lambda each: () if each is earlier else before(each))
    )
