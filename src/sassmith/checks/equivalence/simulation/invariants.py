"""What holds whenever A and B are at a pair of cut points: how it is guessed, and how it is checked.

The locations of both kernels that hold the same value on every way in are one class. A class keeps its value
if that is the same on every way, and otherwise gets an unknown. A guess counts only once `failures` has found
nothing wrong with it on any way in, so the rest of this file cannot make a proof unsound.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, cast

from sassmith.checks.equivalence.simulation.algebra import ExpressionAlgebra, Substitution
from sassmith.checks.equivalence.simulation.assumptions import Assumptions
from sassmith.checks.equivalence.simulation.expressions import (
    TRUE,
    Condition,
    Constructor,
    Expression,
    is_undefined,
    unknown_in,
)
from sassmith.checks.equivalence.simulation.inductions import Inductions
from sassmith.checks.equivalence.simulation.integers import difference, number_in, residue
from sassmith.checks.equivalence.simulation.recurrences import Recurrences
from sassmith.checks.equivalence.simulation.traces import State

Joint = dict[int, Expression]
"""This has the states of both kernels. A's locations are doubled to make its keys, and B's are one more."""

_MOST_FACTS = 40
_DEEPEST_RECOMPUTATION = 12


def joint(before: State, after: State) -> Joint:
    return {2 * each: value for each, value in before.items()} | {
        2 * each + 1: value for each, value in after.items()
    }


def state_in(values: Joint, *, is_after: bool) -> State:
    return {key >> 1: value for key, value in values.items() if key & 1 == is_after}


class Arrival(NamedTuple):
    """Under these assumptions the two kernels come to a pair of cut points with these live values."""

    values: Joint
    given: Assumptions


@dataclass(eq=False)
class Invariant:
    """The invariant says that for some values of its unknowns, the locations and facts are as stated."""

    values: Joint
    facts: list[Condition]
    unknowns: dict[Expression, int] = field(default_factory=dict)
    """Each unknown is whatever the location with this key holds."""
    guesses: dict[int | Condition, Hashable] = field(default_factory=dict)
    """This names the guess behind a key's value or a fact, where there is one."""

    def binding(self, arrival: Arrival) -> Substitution:
        return Substitution(
            {each: arrival.given.simplify(arrival.values[key]) for each, key in self.unknowns.items()}
        )

    def failures(self, arrival: Arrival) -> list[int | Condition]:
        """The keys and facts that are not shown to be as the invariant states, on this way in."""
        given, binding = arrival.given, self.binding(arrival)
        found: list[int | Condition] = [
            fact
            for fact in self.facts
            if (bound := cast(Condition, given.algebra.substitute(fact, binding))) not in given.facts
            and not given.implies(bound)
        ]
        for key, value in self.values.items():
            stated, held = given.algebra.substitute(value, binding), arrival.values[key]
            if stated is held:
                continue
            # An exact value that the first iteration changes is not worth comparing.
            is_hopeless = stated is value and not given.solver.may_be_equal(
                given.simplify(stated), given.simplify(held)
            )
            if is_hopeless or not _stands_for(given, key, stated, held):
                found.append(key)
        return found


def _stands_for(given: Assumptions, key: int, stated: Expression, held: Expression) -> bool:
    """Whether a location may be said to hold a value. What A leaves undefined may be anything."""
    return given.are_equal(held, stated, may_define=not key & 1)


class Drift(NamedTuple):
    """A register of B starts as one of A does, and a round of the loop adds another number to it."""

    location: int
    before: int
    after: int


def _drifts(algebra: ExpressionAlgebra, start: Joint, end: Joint) -> list[Drift]:
    """The induction variables that part, if another shows that both kernels have done the same iterations."""
    steps: dict[Expression, dict[int, int]] = {}
    for key, value in start.items():
        is_word = key >= 0 and not isinstance(value, Condition) and number_in(value) is None
        if is_word and (step := number_in(algebra.sum(difference(residue(end[key]), residue(value))))):
            steps.setdefault(value, {})[key] = step
    found, is_aligned = [], False
    for alike in steps.values():
        old = {step for key, step in alike.items() if not key & 1}
        new = {key >> 1: step for key, step in alike.items() if key & 1}
        if not old.isdisjoint(new.values()):
            is_aligned = True
        elif len(old) == len(set(new.values())) == 1:
            found.append(Drift(min(new), old.pop(), min(new.values())))
    return found if is_aligned else []


class Guesser:
    """The guesser proposes invariants for one pair of cut points, and learns from those that fail."""

    def __init__(self, algebra: ExpressionAlgebra, recurrences: Callable[[], Recurrences | None]) -> None:
        self._algebra = algebra
        self._recurrences = recurrences
        self._samples: list[Joint] = []
        """The ways back have brought these values."""
        self._is_in_step = True
        self._varying: set[int] = set()
        self._rejected: set[Hashable] = set()
        self._inductions: Inductions | None = None
        self.drifts: list[Drift] = []

    def learn(
        self, invariant: Invariant, arrival: Arrival, failures: list[int | Condition], *, is_in_step: bool
    ) -> None:
        """Takes note of an invariant that failed on a way back, so that the next is weaker.

        The kernels are in step if A has gone through one region on that way.
        """
        self._is_in_step &= is_in_step
        keys = {each for each in failures if isinstance(each, int) and each not in invariant.guesses}
        has_unknown = {key for key in keys if unknown_in(invariant.values[key]) in invariant.unknowns}
        wrong = [invariant.guesses.get(each, each) for each in failures if each not in keys]
        if wrong and keys == has_unknown:  # A wrong guess may have made the others fail.
            self._rejected.update(wrong)
            return
        given, binding = arrival.given, invariant.binding(arrival)
        sample = {
            key: given.simplify(
                arrival.values[key] if key in failures else self._algebra.substitute(value, binding)
            )
            for key, value in invariant.values.items()
        }
        self.drifts += _drifts(self._algebra, invariant.values, sample)
        self._samples.append(sample)
        self._varying |= keys
        self._inductions = Inductions(
            self._algebra, {key: given.simplify(each) for key, each in invariant.values.items()}, sample
        )

    def try_harder(self) -> bool:
        """Makes later invariants draw on the recurrences of B's loop. False if that would add nothing."""
        helps = self._is_in_step and bool(self._samples) and self._recurrences() is not None
        self._is_in_step &= not helps
        return helps

    def propose(self, entries: Sequence[Arrival]) -> Invariant:
        """The strongest invariant that the ways in from outside any loop, and past failures, allow."""
        first, *others = entries
        facts = [each for each in first.given.facts if all(each in other.given.facts for other in others)]
        invariant = Invariant({}, [each for each in facts[-_MOST_FACTS:] if each not in self._rejected])
        if not others and not self._samples:
            invariant.values = first.values
            return invariant
        columns = [
            {key: each.given.simplify(value) for key, value in each.values.items()} for each in entries
        ]
        classes = _classes([*columns, *self._samples])
        for members in classes:
            kept = _kept(members, entries, columns) if self._varying.isdisjoint(members) else None
            if kept is None:
                is_truth = isinstance(first.values[members[0]], Condition)
                kept = self._algebra.fresh(members[0] >> 1, is_truth=is_truth)
                invariant.unknowns[unknown_in(kept)] = members[0]
            invariant.values.update(dict.fromkeys(members, kept))
        _Definer(self, invariant, entries, columns, classes).define()
        return invariant


def _classes(columns: list[Joint]) -> list[list[int]]:
    """The keys that agree in every column, with one of B's first. An undefined value of A fits any."""
    by_row: dict[tuple[Expression, ...], list[int]] = {}
    for key in sorted(columns[0], key=lambda key: not key & 1):
        by_row.setdefault(tuple([column[key] for column in columns]), []).append(key)
    for row, members in list(by_row.items()):
        if not members[0] & 1 and any(map(is_undefined, row)) and not all(map(is_undefined, row)):
            fitting = [
                others
                for other, others in by_row.items()
                if others[0] & 1 and all(a is b or is_undefined(a) for a, b in zip(row, other, strict=True))
            ]
            if fitting:
                min(fitting, key=lambda others: not others[-1] & 1).extend(by_row.pop(row))
    return list(by_row.values())


def _kept(members: list[int], entries: Sequence[Arrival], columns: list[Joint]) -> Expression | None:
    """The value that a class has on every way in, if any. One that is not simplified is preferred."""
    first = columns[0][members[0]]
    for key in members:
        value = entries[0].values[key]
        if (
            value is not first
            and columns[0][key] is first
            and all(each.values[key] is value for each in entries)
        ):
            return value
    return first if all(column[members[0]] is first for column in columns) else None


class _Definer:
    """This states the classes that only one kernel has, where it can, in terms of the others."""

    def __init__(
        self,
        guesser: Guesser,
        invariant: Invariant,
        entries: Sequence[Arrival],
        columns: list[Joint],
        classes: list[list[int]],
    ) -> None:
        self._columns = columns
        self._algebra, self._inductions, self._rejected = (
            guesser._algebra,
            guesser._inductions,
            guesser._rejected,
        )
        self._invariant, self._entries = invariant, entries
        self._bindings = [invariant.binding(each) for each in entries]
        self._class_of = {key: members for members in classes for key in members}
        self._open = {key for key in invariant.unknowns.values() if not self._is_shared(key)}
        # A loop that does just what A's does needs no more than its classes.
        self._recurrences = guesser._recurrences() if self._open or not guesser._is_in_step else None
        self._by_row: dict[tuple[Expression, ...], int] = {}

    def define(self) -> None:
        invariant = self._invariant
        if self._open and len(self._entries) > 1:
            self._by_row = {self._row(key): key for key in invariant.unknowns.values()}
        for key in sorted(self._open):
            self._value_of(key)
        for template in self._recurrences.facts if self._recurrences and invariant.unknowns else ():
            assert self._recurrences is not None
            self._add_fact(
                cast(Condition, self._recurrences.instantiate(template, self._value_in_b)), template
            )

    def _add_fact(self, fact: Condition, name: Hashable) -> None:
        invariant = self._invariant
        if name in self._rejected or fact in invariant.facts or fact is TRUE:
            return
        bound = (cast(Condition, self._algebra.substitute(fact, each)) for each in self._bindings)
        if all(entry.given.implies(each) for entry, each in zip(self._entries, bound, strict=True)):
            invariant.facts.append(fact)
            invariant.guesses[fact] = name

    def _is_shared(self, key: int) -> bool:
        members = self._class_of[key]
        return members[0] & 1 != members[-1] & 1

    def _row(self, key: int) -> tuple[Expression, ...]:
        return tuple(each[key] for each in self._columns)

    def _value_in_b(self, location: int) -> Expression:
        return self._value_of(2 * location + 1)

    def _value_of(self, key: int) -> Expression:
        """The key's value, defined if it can be. A class that is being defined stands for its unknown."""
        invariant, members = self._invariant, self._class_of[key]
        if members[0] in self._open:
            self._open.remove(members[0])
            for name, value in self._candidates(members):
                if name not in self._rejected and self._holds_on_entry(members[0], value):
                    invariant.values.update(dict.fromkeys(members, value))
                    invariant.guesses.update(dict.fromkeys(members, name))
                    break
        return invariant.values[key]

    def _holds_on_entry(self, key: int, value: Expression) -> bool:
        return all(
            _stands_for(entry.given, key, self._algebra.substitute(value, binding), entry.values[key])
            for entry, binding in zip(self._entries, self._bindings, strict=True)
        )

    def _candidates(self, members: list[int]) -> Iterator[tuple[Hashable, Expression]]:
        algebra, key = self._algebra, members[0]
        if self._recurrences and key & 1:
            for member in members:
                for template in self._recurrences.definitions.get(member >> 1, ()):
                    yield (member, template), self._recurrences.instantiate(template, self._value_in_b)
        for proportion in self._inductions.proportions(key, self._is_shared) if self._inductions else ():
            distances = [proportion.distance(algebra, each.__getitem__) for each in self._columns]
            distance = min(distances, key=lambda each: len(each.arguments))
            if len(proportion.leader) < len(proportion.follower):
                # With this fact it does not matter how the other kernel extends the leader.
                leader = algebra.signed(self._value_of(proportion.leader[0]))
                self._add_fact(algebra.not_negative(leader), ("not negative", proportion.leader))
            yield proportion, proportion.word(algebra, key, distance, self._value_of)
        if self._by_row and (value := self._recomputed(self._row(key), key, _DEEPEST_RECOMPUTATION)):
            yield key, value

    def _recomputed(self, row: tuple[Expression, ...], own: int, depth: int) -> Expression | None:
        """An expression in the other classes that has these values on the ways in."""
        first = row[0]
        if all(each is first for each in row):
            return first
        if self._by_row.get(row, own) != own:
            return self._value_of(self._by_row[row])
        is_alike = all(
            (each.constructor, each.label, len(each.arguments))
            == (first.constructor, first.label, len(first.arguments))
            for each in row
        )
        if not (depth and is_alike and first.arguments) or first.constructor is Constructor.ACROSS_LANES:
            return None
        parts = []
        for column in zip(*(each.arguments for each in row), strict=True):
            if (part := self._recomputed(column, own, depth - 1)) is None:
                return None
            parts.append(part)
        return self._algebra.rebuild(first, parts)
