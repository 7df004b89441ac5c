"""Builds the product of the two kernels: pairs of cut points, with invariants, and paths between them."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial
from heapq import heappop, heappush
from typing import NamedTuple, cast

from sassmith.checks.equivalence.difference import UnprovedError
from sassmith.checks.equivalence.simulation.actions import ActionMatcher
from sassmith.checks.equivalence.simulation.algebra import ExpressionAlgebra, cases_of
from sassmith.checks.equivalence.simulation.assumptions import Assumptions
from sassmith.checks.equivalence.simulation.explaining import explain, explain_drift
from sassmith.checks.equivalence.simulation.expressions import (
    Condition,
    TooComplexError,
    is_undefined,
)
from sassmith.checks.equivalence.simulation.following import Alignment, Follower, Progress, simplified
from sassmith.checks.equivalence.simulation.invariants import Arrival, Guesser, Invariant, joint, state_in
from sassmith.checks.equivalence.simulation.meanings import Meanings
from sassmith.checks.equivalence.simulation.recurrences import Recurrences
from sassmith.checks.equivalence.simulation.regions import END, Regions
from sassmith.checks.equivalence.simulation.running import CommonGround, Runner
from sassmith.checks.equivalence.simulation.solver import Solver
from sassmith.checks.equivalence.simulation.summaries import IterationSummary
from sassmith.checks.equivalence.simulation.traces import HISTORIES, SIGNAL_HISTORY, Departure, State, Trace
from sassmith.checks.equivalence.simulation.undefined import undefined_at_the_start
from sassmith.isa.memo import Memo
from sassmith.program.graph import Graph

_STEPS_AN_INSTRUCTION = 150
_MOST_VISITS = 60
_MOST_PARTNERS = 12
_MOST_UNIFICATIONS = 100
_OTHER_WORK = 16
"""Half of this is the cost of pairing cut points whose regions have no opcode in common."""
_OTHER_DEPTH = 5
"""It costs this to pair cut points of which one lies in one more loop."""
_NO_HEADER = 50
"""It costs this to pair the header of a loop of B with another kind of place."""
_NO_PROGRESS = 1000
"""It costs this to let B go round a loop while A stands still."""


class JointMove(NamedTuple):
    """B goes through one region, and A through those of `stop`, to a meeting or to the end."""

    trace: Trace
    stop: Progress
    target: Meeting | None
    arrival: Arrival
    pairs: list[tuple[int, int]]


@dataclass(eq=False)
class Meeting:
    """A meeting is a cut point of A and one of B at which the two may be together."""

    before: int
    after: int
    guesser: Guesser
    entries: dict[Meeting | None, list[Arrival]] = field(default_factory=dict)
    """These are the ways in, by where they come from, without those that close a loop."""
    invariant: Invariant | None = None
    moves: list[JointMove] = field(default_factory=list)
    checked: dict[int, Invariant] = field(default_factory=dict)
    """By a move's number, this has the invariant of its target that it was last shown to keep."""
    is_split: bool = False
    """Each way in is followed by itself, so no move may lead here that is not among `entries`."""
    visits: int = 0


class ProductGraph:
    def __init__(self, before: Regions, after: Regions, *, any_for_undefined: bool) -> None:
        size = sum(len(site.block.positions) for each in (before, after) for site in each.sites)
        self.algebra = ExpressionAlgebra(_STEPS_AN_INSTRUCTION * (size + 200))
        self._solver = Solver(self.algebra, any_for_undefined=any_for_undefined)
        meanings, common = Meanings(self.algebra), CommonGround()
        self._old = Runner(before, meanings, common, Assumptions(self._solver), is_after=False)
        self._new = Runner(after, meanings, common, Assumptions(self._solver), is_after=True)
        self._meetings: dict[int, dict[int, Meeting]] = {cut: {} for cut in after.members}
        """These are by B's cut point, and then by A's."""
        self._recurrences = Memo[int, Recurrences](
            lambda header: Recurrences(self._new, self._solver, header)
        )
        self._summaries = Memo[int, IterationSummary](lambda header: IterationSummary(self._old, header))
        self._waiting: list[tuple[tuple[int, ...], int, int]] = []

    @property
    def meetings(self) -> list[Meeting]:
        """The meetings that can be reached."""
        return [each for partners in self._meetings.values() for each in partners.values() if each.invariant]

    def build(self) -> None:
        """Raises `UnprovedError` unless every move from every meeting keeps the invariant where it leads."""
        histories = {location: self.algebra.fresh(location) for location in HISTORIES}
        before, after = (histories | each for each in undefined_at_the_start(self._old, self._new))
        start, first = self._meeting(0, 0), Arrival(joint(before, after), Assumptions(self._solver))
        start.entries[None] = [first]
        self._queue(start)
        while self._waiting:
            while self._waiting:
                waiting = heappop(self._waiting)
                if not self._waiting or self._waiting[0] != waiting:
                    meeting = self._meetings[waiting[1]][waiting[2]]
                    try:
                        self._visit(meeting)
                    except UnprovedError as unproved:
                        raise (
                            explain_drift(meeting.guesser.drifts, self._new.regions, meeting.after)
                            or unproved
                        ) from None
            for meeting in self.meetings:
                self._check_moves(meeting, only_back=False)
        self._check_progress()

    def _meeting(self, before: int, after: int) -> Meeting:
        partners = self._meetings[after]
        if before not in partners:
            if len(partners) == _MOST_PARTNERS:
                raise TooComplexError
            is_innermost = after in self._new.regions.innermost
            guesser = Guesser(self.algebra, lambda: self._recurrences[after] if is_innermost else None)
            partners[before] = Meeting(before, after, guesser)
        return partners[before]

    def _queue(self, meeting: Meeting) -> None:
        heappush(self._waiting, (self._new.regions.order[meeting.after], meeting.after, meeting.before))

    def _leads_back(self, source: int, target: int) -> bool:
        order = self._new.regions.order
        return target != END and order[target] <= order[source]

    def _visit(self, meeting: Meeting) -> None:
        meeting.visits += 1
        if meeting.visits > _MOST_VISITS:
            raise TooComplexError
        self._forget_moves(meeting)
        entries = [arrival for arrivals in meeting.entries.values() for arrival in arrivals]
        meeting.invariant, meeting.is_split = meeting.guesser.propose(entries) if entries else None, False
        try:
            if meeting.invariant:
                self._add_moves(meeting, meeting.invariant, entries)
        except UnprovedError:
            if meeting.guesser.try_harder():
                return self._visit(meeting)
            if not 1 < len(entries) <= _MOST_PARTNERS or meeting.after in self._new.regions.flow.loops:
                raise
            # One kernel may be further on than the other, in a way that no invariant here relates.
            self._forget_moves(meeting)
            meeting.invariant, meeting.is_split = Invariant({}, []), True
            for entry in entries:
                self._add_moves(meeting, Invariant(entry.values, list(entry.given.facts)), [entry])
        return None

    def _forget_moves(self, meeting: Meeting) -> None:
        for move in meeting.moves:
            if move.target and move.target.entries.pop(meeting, None):
                self._queue(move.target)
        meeting.moves, meeting.checked = [], {}

    def _add_moves(self, meeting: Meeting, invariant: Invariant, entries: list[Arrival]) -> None:
        for move in self._moves(meeting, invariant, entries):
            meeting.moves.append(move)
            if move.target and self._leads_back(meeting.after, move.target.after):
                if not self._check_moves(meeting, only_back=True) and move.target is meeting:
                    return
            elif move.target:
                move.target.entries.setdefault(meeting, []).append(move.arrival)
                self._queue(move.target)

    def _check_moves(self, meeting: Meeting, *, only_back: bool) -> bool:
        """Whether the moves keep their targets' invariants. If not, those targets are to be visited again."""
        are_kept = True
        for number, (trace, stop, target, arrival, _) in enumerate(meeting.moves):
            if target is None or (target.invariant and meeting.checked.get(number) is target.invariant):
                continue
            if only_back and not self._leads_back(meeting.after, target.after):
                continue
            if target.invariant is None or (
                target.is_split and self._leads_back(meeting.after, target.after)
            ):
                raise self._unrelated(trace, stop)
            meeting.checked[number] = target.invariant
            if failures := target.invariant.failures(arrival):
                target.guesser.learn(target.invariant, arrival, failures, is_in_step=len(stop.traces) == 1)
                self._queue(target)
                are_kept = False
        return are_kept

    def _moves(self, meeting: Meeting, invariant: Invariant, entries: list[Arrival]) -> Iterator[JointMove]:
        """The moves from a meeting, those that close a loop first."""
        before, after = (state_in(invariant.values, is_after=each) for each in (False, True))
        given, visit = Assumptions(self._solver, invariant.facts), self.algebra.fresh("lanes")
        self._new.note_addresses(value for key, value in invariant.values.items() if key in invariant.guesses)
        trace = self._new.run(
            meeting.after, after, given, visit, adds_votes=not self._old.regions.has_votes(meeting.before)
        )
        if (
            invariant.unknowns
            and len(self._meetings[meeting.after]) > 1
            and meeting.after not in self._new.regions.flow.loops
        ):
            # What tells this meeting from the others at B's cut point is which way B goes from here.
            invariant.facts += self._shunned(invariant, entries, trace)
            given = Assumptions(self._solver, invariant.facts)
        follower = Follower(
            self._old,
            Progress(meeting.before, before, given),
            visit,
            self._summaries,
            is_general=trace.crosses_lanes,
        )
        start = [*invariant.values.values(), *map(given.simplify, invariant.values.values())]
        for cut, condition, live in self._paths(trace, given):
            alignment = Alignment(
                follower,
                trace,
                Departure(cut, condition, live),
                start,
                partial(self._cost_at, meeting.after, cut),
                self._old.regions,
            )
            stops = alignment.stops(given.plus(condition))
            if stops is None:
                raise explain(follower, trace, alignment.furthest) or self._unrelated(
                    trace, alignment.furthest
                )
            for stop in stops:
                yield self._move(meeting, follower, trace, stop, cut, simplified(live, after, stop.given))

    def _paths(self, trace: Trace, given: Assumptions) -> Iterator[Departure]:
        """B's possible ways out of a region, with only live values. Those that close a loop come first."""
        regions = self._new.regions
        for cut, condition, state in sorted(
            trace.departures, key=lambda each: not self._leads_back(trace.cut, each.cut)
        ):
            live = {location: state[location] for location in (*HISTORIES, *regions.live_at(cut))}
            cases = [condition]
            if trace.cut in regions.innermost and not self._leads_back(trace.cut, cut):
                leaving = given.plus(condition)
                # A loop that is left for either of two reasons may have done its iterations in just one case.
                choices = (
                    leaving.simplify(each) for each in live.values() if each.support & condition.tested
                )
                tests = (cases_of(each)[0][0] for each in choices)
                if reason := next(
                    (each for each in tests if each.tested and not each.tested & ~condition.tested), None
                ):
                    cases = [self.algebra.both(condition, reason), self.algebra.without(condition, reason)]
            yield from (Departure(cut, each, live) for each in cases if not given.excludes(each))

    def _shunned(self, invariant: Invariant, entries: list[Arrival], trace: Trace) -> Iterator[Condition]:
        bindings = [invariant.binding(each) for each in entries]
        for departure in trace.departures:
            bound = (cast(Condition, self.algebra.substitute(departure.condition, each)) for each in bindings)
            if all(entry.given.excludes(each) for entry, each in zip(entries, bound, strict=True)):
                yield from self.algebra.conjuncts(self.algebra.negation(departure.condition))

    def _cost_at(self, source: int, target: int, progress: Progress) -> float | None:
        """How badly A's cut point goes with the one that B goes to, or None if it does not at all."""
        if END in (target, progress.cut):
            return 0 if target == progress.cut else None
        if self._leads_back(source, target):
            meeting = (
                self._meetings[target].get(progress.cut) if progress.traces or target != source else None
            )
            return (
                None if meeting is None or meeting.invariant is None else _NO_PROGRESS * (not progress.traces)
            )
        old, new = self._old.regions, self._new.regions
        is_lost = target in new.flow.loops and progress.cut not in old.flow.loops
        depths = abs(len(old.order[progress.cut]) - len(new.order[target]))
        before, after = old.opcodes_in(progress.cut), new.opcodes_in(target)
        unlike = len(before ^ after) / len(before | after) if before and after else 0.5
        return _NO_HEADER * is_lost + _OTHER_DEPTH * depths + _OTHER_WORK * max(unlike - 0.5, 0)

    def _move(
        self, meeting: Meeting, follower: Follower, trace: Trace, stop: Progress, cut: int, after: State
    ) -> JointMove:
        given = stop.given
        before = simplified(stop.state, follower.start.state, given)
        is_ahead = not given.are_equal(before[SIGNAL_HISTORY], after[SIGNAL_HISTORY])
        matcher = ActionMatcher(
            follower, trace, stop, [pair for each in meeting.moves for pair in each.pairs]
        )
        matcher.match(is_ahead=is_ahead)
        if is_ahead:  # B has read shared memory in vain. When it reads again, it may find anything.
            after[SIGNAL_HISTORY] = self.algebra.fresh(SIGNAL_HISTORY)
        before.update({location: after[location] for location in HISTORIES})
        _unify(before, after, follower.start.state, given)
        target = None if cut == END else self._meeting(stop.cut, cut)
        return JointMove(trace, stop, target, Arrival(joint(before, after), given), matcher.pairs)

    def _unrelated(self, trace: Trace, stop: Progress) -> UnprovedError:
        message = "from here on, the paths through the two kernels are not shown to correspond"
        return UnprovedError(
            "control-flow",
            message,
            self._old.regions.place_of(stop.cut),
            self._new.regions.place_of(trace.cut),
        )

    def _check_progress(self) -> None:
        """Raises `UnprovedError` if B could go round for ever while A stands still."""
        numbers = {meeting: number for number, meeting in enumerate(self.meetings)}
        idle = [
            [move for move in meeting.moves if move.target and not move.stop.traces] for meeting in numbers
        ]
        for header in Graph(
            [[numbers[cast(Meeting, move.target)] for move in moves] for moves in idle]
        ).loops:
            raise self._unrelated(idle[header][0].trace, idle[header][0].stop)


def _unify(before: State, after: State, earlier: State, given: Assumptions) -> None:
    """Gives A the expression that B has, for each new value that is equal and spelled in another way."""
    old, new = ({given.simplify(value): value for value in state.values()} for state in (before, after))
    spare = [value for simple, value in new.items() if simple not in old]
    lonely = [
        each
        for each, value in before.items()
        if value is not earlier.get(each) and given.simplify(value) not in new
    ]
    if len(lonely) * len(spare) <= _MOST_UNIFICATIONS:
        for location in lonely:
            value = before[location]
            are_equal = given.are_equal if isinstance(value, Condition) else given.are_plainly_equal
            if not is_undefined(value):
                before[location] = next((each for each in spare if are_equal(value, each)), value)
