"""Decides whether a value of A and a value of B are equal.

A pair is equal if, for one of the ways to line up their arguments, all those pairs are equal. Each pair is
believed until an argument refutes it, and what is still believed at the end is true: every argument was
computed earlier than its user, so this is induction on the length of a run.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Iterator, Sequence
from itertools import permutations, product

from sassmith.checks.equivalence.blocks import Block
from sassmith.checks.equivalence.difference import UnprovedError
from sassmith.checks.equivalence.values import Kind, Value

_Way = Iterable[tuple[Value, Value]]
_MERGING = (Kind.CHOICE, Kind.MERGE, Kind.LINK)


class Pair:
    __slots__ = ("after", "before", "cause", "free", "needs", "refuted", "users", "ways")

    def __init__(self, before: Value, after: Value) -> None:
        self.before = before
        self.after = after
        self.refuted = False
        self.cause: Pair | None = None
        """The argument that refuted the likeliest way; None if the two are not even made alike."""
        self.free = False
        """Whether B is taken to hold what A leaves undefined."""
        self.needs: list[Pair] = []
        self.users: list[Pair] = []
        self.ways: Iterator[_Way] | None = None


class Matcher:
    def __init__(self, blocks: Sequence[Block], budget: int, *, any_for_undefined: bool) -> None:
        self.pairs: dict[tuple[Value, Value], Pair] = {}
        self._blocks = blocks
        self._budget = budget
        self._any_for_undefined = any_for_undefined
        self._waiting: list[Pair] = []

    def compare(self, before: Value, after: Value) -> Pair:
        pair = self._pair(before, after)
        while self._waiting:
            self._advance(self._waiting.pop())
        return pair

    def _pair(self, before: Value, after: Value) -> Pair:
        pair = self.pairs.get((before, after))
        if pair is None:
            if len(self.pairs) > self._budget:
                raise UnprovedError("value", "too many values may or may not be equal", before.position)
            pair = self.pairs[before, after] = Pair(before, after)
            self._waiting.append(pair)
        return pair

    def _advance(self, pair: Pair) -> None:
        """Move on to a way that is not yet refuted, unless the present one still stands."""
        if pair.ways is None:
            pair.ways = self._ways(pair.before, pair.after)
        elif pair.refuted or not self._is_blocked(pair):
            return
        merges = pair.before.kind in _MERGING
        for way in pair.ways:
            pair.free = pair.before.kind is Kind.UNDEFINED
            pair.needs = []
            for before, after in way:
                if merges and before.kind is Kind.UNDEFINED:
                    pair.free = True
                elif before is not after:
                    pair.needs.append(self._pair(before, after))
            if not self._is_blocked(pair):
                for need in pair.needs:
                    need.users.append(pair)
                return
        pair.refuted = True
        self._waiting += pair.users

    def _is_blocked(self, pair: Pair) -> bool:
        for need in pair.needs:
            if need.refuted:
                pair.cause = pair.cause or need
                return True
        return False

    def _ways(self, before: Value, after: Value) -> Iterator[_Way]:
        left, right = before.arguments, after.arguments
        if before.kind is Kind.UNDEFINED:
            if after.kind is Kind.UNDEFINED or self._any_for_undefined:
                yield ()
            return
        if before is after:
            yield ()
        elif before.kind is after.kind and before.place == after.place and len(left) == len(right):
            if before.step is not None:
                yield from _ways_of_instructions(before, after)
            elif before.label == after.label and before.kind is not Kind.CONSTANT:
                yield zip(left, right, strict=True)
        if before.step and after.step and before.place == after.place:
            yield from _ways_of_sums(before, after)
        # A merge also equals a value that each of its arms equals, if that value is not made anew in between.
        if self._may_open(before, after):
            yield ((arm, after) for arm in left[before.kind is Kind.CHOICE :])
        if self._may_open(after, before):
            yield ((before, arm) for arm in right[after.kind is Kind.CHOICE :])
        of_subroutine = before.kind is Kind.LINK and before.position is None
        if of_subroutine and left and all(arm.kind is Kind.UNDEFINED for arm in left):
            yield zip(left, left, strict=True)

    def _may_open(self, merge: Value, other: Value) -> bool:
        if merge.kind is Kind.MERGE:
            return other.block < 0 or bool(self._blocks[merge.block].dominators >> other.block & 1)
        return merge.kind is Kind.CHOICE


def _ways_of_instructions(before: Value, after: Value) -> Iterator[_Way]:
    assert before.step is not None
    left, right = before.arguments, after.arguments
    plain = before.label == after.label
    if plain and _agreement(left, right) == len(left):
        yield zip(left, right, strict=True)
        plain = False
    orders = before.step.shape.exchanges.get(after.label, ()) if before.step.shape.role.pure else ()
    ways = [left] * plain + [[*(left[n] for n in order), *left[len(order) :]] for order in orders]
    for way in sorted(ways, key=lambda way: -_agreement(way, right)):
        yield zip(way, right, strict=True)


_Terms = list[tuple[tuple[int, int], Value]]
"""Each with its factor and shift."""


def _ways_of_sums(before: Value, after: Value) -> Iterator[_Way]:
    """Term by term. One side may have added two of them up first."""
    left, right = list(_as_sums(before)), list(_as_sums(after))
    if not left or not right:
        return
    ways = [
        ([value for _, value in terms], [value for _, value in order])
        for (terms, constants), (others, other_constants) in (
            *product(left[:1], right),
            *product(left[1:], right[:1]),
        )
        if constants == other_constants and len(terms) == len(others)
        for order in permutations(others)
        if all(one[0] == other[0] for one, other in zip(terms, order, strict=True))
    ]
    for way in sorted(ways, key=lambda way: -_agreement(*way)):
        yield zip(*way, strict=True)


def _as_sums(value: Value) -> Iterator[tuple[_Terms, frozenset[tuple[Hashable, int]]]]:
    """As it stands, and then with each plain term opened that is itself a sum from the same block."""
    own = _terms_of(value)
    if own is None:
        return
    yield own
    terms, constants = own
    for number, (scale, term) in enumerate(terms):
        inner = _terms_of(term) if scale == (1, 0) and term.block == value.block else None
        if inner and not (constants and inner[1]):
            yield [*terms[:number], *inner[0], *terms[number + 1 :]], constants | inner[1]


def _terms_of(value: Value) -> tuple[_Terms, frozenset[tuple[Hashable, int]]] | None:
    step = value.step
    linear = step.shape.linear if step and step.shape.role.pure else None
    if step is None or linear is None or len(value.arguments) != len(step.reads):  # or it has a relocation
        return None
    return [
        ((each.factor, each.shift), value.arguments[each.read]) for each in linear.addends
    ], linear.constants


def _agreement(left: list[Value], right: list[Value]) -> int:
    return sum([before.outline == after.outline for before, after in zip(left, right, strict=True)])


def needed_by(roots: Iterable[Pair], seen: set[Pair]) -> Iterator[Pair]:
    """The pairs, not yet `seen`, that the proofs of these rest on."""
    waiting = list(roots)
    while waiting:
        pair = waiting.pop()
        if pair not in seen:
            seen.add(pair)
            waiting += pair.needs
            yield pair
