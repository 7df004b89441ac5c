"""Pairs off the loads, cross-lane instructions and effects of a path of B with those of A.

The histories already show that the effects are the same. Here it is checked that B makes no access that A
would not surely make, now or a little later, and that both have the same cross-lane instructions.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence

from sassmith.checks.equivalence.difference import EarlyLoadError, UnprovedError
from sassmith.checks.equivalence.pairing import Pairing
from sassmith.checks.equivalence.simulation.assumptions import Assumptions
from sassmith.checks.equivalence.simulation.bottlenecks import bottlenecks
from sassmith.checks.equivalence.simulation.expressions import FALSE, TRUE, Condition, Expression
from sassmith.checks.equivalence.simulation.following import Follower, Progress
from sassmith.checks.equivalence.simulation.regions import END
from sassmith.checks.equivalence.simulation.traces import Action, Activity, Trace

_ACROSS_LANES = (Activity.EXCHANGE, Activity.VOTE)
_MOST_IDLE_BRANCHES, _MOST_IDLE_ITERATIONS, _MOST_GUARDS = 4, 64, 4
_MOST_RUNS = 300


class ActionMatcher:
    def __init__(
        self, follower: Follower, trace: Trace, stop: Progress, earlier: list[tuple[int, int]]
    ) -> None:
        """`earlier` has the pairs on other paths from the same place."""
        self._earlier = earlier
        self.pairs: list[tuple[int, int]] = []
        """These are the positions in A and in B of the instructions that correspond."""
        self._follower, self._trace, self._stop = follower, trace, stop
        self._runs = 0

    def match(self, *, is_ahead: bool) -> None:
        """Raises `UnprovedError` for a new access. B `is_ahead` by shared loads that A has not made."""
        given = self._stop.given
        old = possible_actions(self._stop.traces, given)
        new = possible_actions([self._trace], given)
        early = []
        for action in self._uncovered(new, old, given):
            if action.activity is Activity.LOAD or (is_ahead and action.activity is Activity.SHARED_LOAD):
                early.append(action)
            elif action.activity is Activity.EXCHANGE:
                raise _unmatched(None, action.position)
            elif action.activity is not Activity.VOTE:
                # The histories were shown equal in a way that does not tell which effect is which.
                alike = (each for each in old if each.expression.label == action.expression.label)
                self.pairs += ((each.position, action.position) for each in alike)
        exchanges = [each for each in old if each.activity in _ACROSS_LANES]
        count = len(self.pairs)
        for action in self._uncovered(exchanges, new, given):
            raise _unmatched(action.position, None)
        del self.pairs[count:]
        # Most early loads are of a loop's next iterations, and it is quicker to work out only those.
        if self._look_ahead(self._follower.skim, self._stop, early, 0) and not self._are_made_past_loops(
            early
        ):
            self._runs = 0
            if missing := self._look_ahead(self._follower.advance, self._stop, early, 0):
                paired = (new for _, new in (*self._earlier, *self.pairs))
                raise _unmade(missing.position, is_as_in_a=missing.position in paired)

    def _uncovered(
        self, actions: Iterable[Action], others: Sequence[Action], given: Assumptions
    ) -> list[Action]:
        """The actions, each under the condition that none of the others does the same."""
        algebra, found = given.algebra, []
        by_label: dict[object, list[Action]] = {}
        by_expression: dict[Expression, list[Action]] = {}
        for other in others:
            by_label.setdefault(other.expression.label, []).append(other)
            by_expression.setdefault(other.expression, []).append(other)
        for action in actions:
            left = action.condition
            for other in by_expression.get(action.expression, ()):
                if not given.contradicts(algebra.both(action.condition, other.condition)):
                    self.pairs.append((other.position, action.position))
                    left = algebra.without(left, other.condition)
            if left is not FALSE and action.activity not in _ACROSS_LANES:
                left = self._not_done_by(
                    by_label.get(action.expression.label, []), action._replace(condition=left), given
                )
            if left is TRUE or (left is not FALSE and not given.excludes(algebra.tidy(left))):
                found.append(action._replace(condition=left))
        return found

    def _not_done_by(self, others: list[Action], action: Action, given: Assumptions) -> Condition:
        """The condition that the action runs and equals none of the others, which are other expressions."""
        algebra, left = given.algebra, action.condition
        for other in sorted(others, key=lambda each: each.condition is not action.condition):
            where = algebra.both(left, other.condition)
            if where is FALSE:
                continue
            old, new = (
                algebra.restrict(each.expression, algebra.cube_of(where), may_be_lazy=True)
                for each in (other, action)
            )
            same = algebra.both(given.solver.equalities[True].where_equal(old, new), where)
            if same is not FALSE and not given.contradicts(same):
                self.pairs.append((other.position, action.position))
                left = algebra.without(left, same)
                if given.excludes(left):
                    return FALSE
        return left

    def _are_made_past_loops(self, early: list[Action]) -> bool:
        """Whether A surely makes these loads in the next iterations of a loop that has loops inside."""
        conditions = dict.fromkeys(each.condition for each in early)
        return len(conditions) <= _MOST_GUARDS and all(
            self._are_made_where(where, [each for each in early if each.condition is where])
            for where in conditions
        )

    def _are_made_where(self, condition: Condition, early: list[Action]) -> bool:
        given, latest = self._stop.given.plus(condition), 0
        early = [_under(each, given) for each in early]
        for iteration, trace in bottlenecks(self._follower, self._stop._replace(given=given)):
            left = self._uncovered(early, possible_actions([trace], given), given)
            early, latest = left, latest if left == early else iteration
            if not early or iteration > latest + _MOST_IDLE_ITERATIONS:
                break
        return not early

    def _look_ahead(
        self,
        advance: Callable[[Progress], list[Progress] | None],
        progress: Progress,
        early: list[Action],
        idle: int,
    ) -> Action | None:
        """One of the loads that B has made already, if A is not shown to make them all on every way on."""
        early = [
            each for each in early if each.condition is TRUE or not progress.given.excludes(each.condition)
        ]
        if not early:
            return None
        self._runs += 1
        is_lost = progress.cut == END or idle > _MOST_IDLE_BRANCHES or self._runs > _MOST_RUNS
        ways = None if is_lost else advance(progress)
        if ways is None:
            return early[0]
        for way in ways:
            here = early if way.given is progress.given else [_under(each, way.given) for each in early]
            left = self._uncovered(here, possible_actions(way.traces[-1:], way.given), way.given)
            if missing := self._look_ahead(advance, way, left, idle + (len(ways) > 1) if left == here else 0):
                return missing
        return None


def check_loads_are_kept(stop: Progress, pairing: Pairing) -> None:
    """Raises `UnprovedError` for a load of A that no path of B makes. A dead one may be a prefetch."""
    for trace in stop.traces:
        for action in trace.actions:
            is_missing = action.activity is Activity.LOAD and action.position not in pairing.partners
            if is_missing and not stop.given.excludes(action.condition):
                raise UnprovedError("order", "this load has no counterpart in B", action.position)


def possible_actions(traces: Iterable[Trace], given: Assumptions) -> list[Action]:
    actions = (_under(action, given) for trace in traces for action in trace.actions)
    return [each for each in actions if not given.contradicts(each.condition)]


def _under(action: Action, given: Assumptions) -> Action:
    if not (action.condition.support or action.expression.support):
        return action
    condition = given.algebra.tidy(given.simplify_condition(action.condition))
    return action._replace(condition=condition, expression=given.simplify(action.expression))


def _unmade(position: int, *, is_as_in_a: bool) -> UnprovedError:
    if is_as_in_a:
        message = "B makes this load also where A is not shown to get to it, so it may be past the end"
        return EarlyLoadError("access", message, None, position)
    return UnprovedError(
        "access", "A is not shown to make this load, with this address and here", None, position
    )


def _unmatched(before: int | None, after: int | None) -> UnprovedError:
    message = "this cross-lane instruction has no counterpart with the same operands and lanes"
    return UnprovedError("order", message, before, after)
