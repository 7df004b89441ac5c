"""Expressions over unknowns, of which equal ones are one object, and conditions as decision diagrams."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from enum import IntEnum, auto


class Constructor(IntEnum):
    """The ways in which an expression is made from its label and arguments."""

    UNKNOWN = auto()
    """This is a constant of a bank, a special register, or what a location holds at a cut point."""
    UNDEFINED = auto()
    APPLICATION = auto()
    """The label is an `Operator`, about which nothing is known but the orders of arguments that it allows."""
    ACROSS_LANES = auto()
    """Other threads' arguments count too, so what one thread knows must not simplify them."""
    SUM = auto()
    """The label has the width in bits (0 for an exact integer), a constant, and each argument's factor."""
    QUOTIENT = auto()
    """This is the exact integer that an exact sum gives when it is divided by 2**32, rounding down."""
    SHIFT = auto()
    """This is a word, shifted to the right by the label."""
    PRODUCT = auto()
    """This is the low word of the arguments' product."""
    INDICATOR = auto()
    """This is the exact integer 1 where a condition holds, and 0 elsewhere."""
    CHOICE = auto()
    """Conditions and values alternate in the arguments. Exactly one of the conditions holds."""
    NOT_NEGATIVE = auto()
    """This is the truth of an exact sum's being at least 0."""
    ZERO = auto()
    """This is the truth of a word's being 0."""
    CARRY = auto()
    """This is the truth of an exact sum's being at least 1. The sum lies between 0 and the label."""
    DECISION = auto()


class Expression:
    __slots__ = ("age", "arguments", "constructor", "label", "support")

    def __init__(
        self, constructor: Constructor, label: Hashable, arguments: tuple[Expression, ...], age: int
    ) -> None:
        self.constructor = constructor
        self.label = label
        self.arguments = arguments
        self.age = age
        """Expressions are numbered as they are made, so each has a greater number than its arguments."""
        self.support = 0
        """This has the bit of each test on which a choice or a condition inside the expression depends."""


class Condition(Expression):
    """A node of an ordered binary decision diagram: a test, and the conditions where it holds and fails.

    A test is any expression that stands for a truth. The newest is at the top.
    """

    __slots__ = ("high", "inner", "low", "rank", "test", "tested")
    test: Expression
    high: Condition
    low: Condition

    def __init__(self, arguments: tuple[Expression, ...], age: int, rank: int) -> None:
        super().__init__(Constructor.DECISION, None, arguments, age)
        self.rank = rank
        """This is the number of the top test's bit, or -1 for true and false."""
        self.tested = 0
        """This has the bits of the diagram's own tests."""
        self.inner = 0
        """This is the support of those tests."""

    def cofactors(self, rank: int) -> tuple[Condition, Condition]:
        return (self.high, self.low) if self.rank == rank else (self, self)


class Operator:
    """An operator makes an expression from arguments. It may reorder or simplify them."""

    __slots__ = ("apply", "name")

    def __init__(self, name: Hashable, apply: Callable[[Sequence[Expression]], Expression]) -> None:
        self.name = name
        self.apply = apply


class TooComplexError(Exception):
    """The proof has used up the work that it is allowed."""


TRUE, FALSE = Condition((), -1, -1), Condition((), -2, -1)


class Expressions:
    """The expressions of one proof, which both kernels share."""

    def __init__(self, budget: int) -> None:
        self._budget = budget
        self._age = 0
        self._made: dict[Hashable, Expression] = {}
        self._decisions: dict[tuple[Expression, Condition, Condition], Condition] = {}
        self._cubes: dict[Condition, Condition] = {}
        self._ranks: dict[Expression, int] = {}
        self._selected: dict[tuple[Condition, Condition, Condition], Condition] = {}
        self._constrained: dict[tuple[Condition, Condition], Condition] = {}
        self._literals: dict[Condition, frozenset[Condition]] = {TRUE: frozenset(), FALSE: frozenset()}

    def make(
        self, constructor: Constructor, label: Hashable, arguments: tuple[Expression, ...] = ()
    ) -> Expression:
        key = constructor, label, arguments
        made = self._made.get(key)
        if made is None:
            made = self._made[key] = Expression(constructor, label, arguments, self._next_age())
            if constructor is not Constructor.ACROSS_LANES:
                for argument in arguments:
                    if argument.support:
                        made.support = made.support | argument.support if made.support else argument.support
        return made

    def fresh(self, label: Hashable, *, is_truth: bool = False, is_undefined: bool = False) -> Expression:
        """An unknown that no expression mentions yet. One that `is_truth` comes as a condition."""
        constructor = Constructor.UNDEFINED if is_undefined else Constructor.UNKNOWN
        unknown = Expression(constructor, label, (), self._next_age())
        return self.condition(unknown) if is_truth else unknown

    def spend(self, steps: int = 1) -> None:
        """Counts steps of work, and raises `TooComplexError` if they are too many."""
        self._budget -= steps
        if self._budget < 0:
            raise TooComplexError

    def _next_age(self) -> int:
        self.spend()
        self._age += 1
        return self._age

    def condition(self, test: Expression) -> Condition:
        """The condition that a test holds."""
        return test if isinstance(test, Condition) else self._decision(test, TRUE, FALSE)

    def _decision(self, test: Expression, high: Condition, low: Condition) -> Condition:
        if high is low:
            return high
        key = test, high, low
        made = self._decisions.get(key)
        if made is None:
            rank = self._ranks.setdefault(test, len(self._ranks))
            made = self._decisions[key] = Condition(key, self._next_age(), rank)
            made.test, made.high, made.low = key
            made.tested = 1 << rank | high.tested | low.tested
            made.inner = test.support | high.inner | low.inner
            made.support = made.tested | made.inner
        return made

    def select(self, where: Condition, then: Condition, otherwise: Condition) -> Condition:
        if where is TRUE or then is otherwise:
            return then
        if where is FALSE:
            return otherwise
        if then is TRUE and otherwise is FALSE:
            return where
        key = where, then, otherwise
        found = self._selected.get(key)
        if found is None:
            self.spend()
            top = where if where.rank >= then.rank else then
            top = top if top.rank >= otherwise.rank else otherwise
            (a, b), (c, d), (e, f) = (
                where.cofactors(top.rank),
                then.cofactors(top.rank),
                otherwise.cofactors(top.rank),
            )
            found = self._selected[key] = self._decision(top.test, self.select(a, c, e), self.select(b, d, f))
        return found

    def negation(self, condition: Condition) -> Condition:
        return self.select(condition, FALSE, TRUE)

    def both(self, first: Condition, second: Condition) -> Condition:
        return first if first is second else self.select(first, second, FALSE)

    def either(self, first: Condition, second: Condition) -> Condition:
        return first if first is second else self.select(first, TRUE, second)

    def differ(self, first: Condition, second: Condition) -> Condition:
        return self.select(first, self.negation(second), second)

    def without(self, condition: Condition, excluded: Condition) -> Condition:
        return self.select(excluded, FALSE, condition)

    def all_of(self, conditions: Iterable[Condition]) -> Condition:
        found = TRUE
        for condition in sorted(conditions, key=lambda each: each.rank):
            found = self.both(condition, found)
        return found

    def constrain(self, condition: Condition, care: Condition) -> Condition:
        """A condition that agrees with this one wherever `care` holds: Coudert and Madre's cofactor."""
        while care.rank > condition.rank >= 0 and (care.high is FALSE or care.low is FALSE):
            care = care.low if care.high is FALSE else care.high
        if not condition.tested & care.tested:
            return condition
        found = self._constrained.get((condition, care))
        if found is None:
            top = condition if condition.rank >= care.rank else care
            (high, low), (where_high, where_low) = condition.cofactors(top.rank), care.cofactors(top.rank)
            if where_low is FALSE:
                found = self.constrain(high, where_high)
            elif where_high is FALSE:
                found = self.constrain(low, where_low)
            else:
                found = self._decision(
                    top.test, self.constrain(high, where_high), self.constrain(low, where_low)
                )
            self._constrained[condition, care] = found
        return found

    def literals(self, condition: Condition) -> frozenset[Condition]:
        """The tests and negated tests that the condition implies."""
        found = self._literals.get(condition)
        if found is None:
            test, high, low = condition.test, condition.high, condition.low
            if low is FALSE:
                found = self.literals(high) | {self._decision(test, TRUE, FALSE)}
            elif high is FALSE:
                found = self.literals(low) | {self._decision(test, FALSE, TRUE)}
            else:
                found = self.literals(high) & self.literals(low)
            self._literals[condition] = found
        return found

    def cube_of(self, condition: Condition) -> Condition:
        """The conjunction of the condition's literals."""
        if condition not in self._cubes:
            self._cubes[condition] = self.all_of(self.literals(condition))
        return self._cubes[condition]

    def conjuncts(self, condition: Condition) -> list[Condition]:
        """The condition's literals, oldest first, and then what is left of it."""
        literals = sorted(self.literals(condition), key=lambda each: each.rank)
        rest = self.constrain(condition, self.cube_of(condition))
        return literals if rest is TRUE else [*literals, rest]

    def clauses(self, condition: Condition) -> list[Condition]:
        """The disjunctions of two literals that the condition implies, such as that a pair is not zero."""
        tests = map(self.condition, tests_of(condition))
        found = (
            self.select(premise, literal, TRUE)
            for test in tests
            for premise in (test, self.negation(test))
            for literal in sorted(
                self.literals(self.constrain(condition, premise)), key=lambda each: each.rank
            )
        )
        return list(dict.fromkeys(found))


def tests_of(condition: Condition) -> list[Expression]:
    """The tests of a decision diagram, oldest first."""
    nodes = walk([condition], lambda each: each.arguments[1:])
    ranked = {each.rank: each.test for each in nodes if isinstance(each, Condition) and each.rank >= 0}
    return [ranked[rank] for rank in sorted(ranked)]


def walk(
    roots: Iterable[Expression],
    below: Callable[[Expression], Iterable[Expression]] = lambda each: each.arguments,
) -> Iterator[Expression]:
    """Each of the roots and each expression below them, once."""
    waiting, seen = list(roots), set()
    while waiting:
        expression = waiting.pop()
        if expression not in seen:
            seen.add(expression)
            yield expression
            waiting += below(expression)


def unknown_in(symbol: Expression) -> Expression:
    """The unknown itself, of one that may have come as a condition."""
    return symbol.test if isinstance(symbol, Condition) and symbol.rank >= 0 else symbol


def is_undefined(value: Expression) -> bool:
    if isinstance(value, Condition):
        return value.rank >= 0 and value.high is TRUE and value.low is FALSE and is_undefined(value.test)
    return value.constructor is Constructor.UNDEFINED
