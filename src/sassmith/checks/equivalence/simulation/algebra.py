"""Choices in a normal form, and the rewriting of expressions under a condition or a substitution.

A branch with its join, a guarded write and a select all give a choice: each value, with the condition under
which it is the result. Each value is simplified by its own condition, so what a register held where a guard
was false leaves no trace in arithmetic that only the same guard uses.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from functools import reduce
from typing import cast

from sassmith.checks.equivalence.simulation.expressions import (
    FALSE,
    TRUE,
    Condition,
    Constructor,
    Expression,
    Operator,
    tests_of,
    walk,
)
from sassmith.checks.equivalence.simulation.integers import ONE, Integers, combine, residue, width_of

Case = tuple[Condition, Expression]

_MOST_CASES = 8
_MOST_CHOICES = 16
"""A chain of guarded writes has a version for each truth of each guard, so a long one is left as it is."""


def cases_of(value: Expression) -> list[Case]:
    if value.constructor is not Constructor.CHOICE:
        return [(TRUE, value)]
    return list(zip(cast(tuple[Condition, ...], value.arguments[::2]), value.arguments[1::2], strict=True))


class ExpressionAlgebra(Integers):
    def __init__(self, budget: int) -> None:
        super().__init__(budget)
        self._restricted: dict[tuple[Condition, bool], dict[Expression, Expression]] = {}
        self._tidied: dict[Condition, Condition] = {}

    def choose(self, cases: Iterable[Case]) -> Expression:
        """The value of the case whose condition holds. Exactly one must."""
        narrowed: list[Case] = []
        for condition, value in self.grouped(cases):
            if isinstance(value, Condition):
                narrowed.append((condition, value))
            else:
                condition = self.tidy(condition)
                narrowed.append((condition, self.restrict(value, condition, may_be_lazy=True)))
        chosen = self._choice(narrowed)
        if chosen.constructor is Constructor.CHOICE and any(
            each.constructor is Constructor.CHOICE for _, each in narrowed
        ):
            # An inner choice's value may hold a choice that only both conditions together make.
            chosen = self._choice(
                (where, self.restrict(value, self.cube_of(where), may_be_lazy=True))
                for where, value in cases_of(chosen)
            )
        return self.tidy(chosen) if isinstance(chosen, Condition) else chosen

    def choose_by(self, condition: Condition, then: Expression, otherwise: Expression) -> Expression:
        if condition.rank < 0 or then is otherwise:
            return otherwise if condition is FALSE else then
        return self.choose(((condition, then), (self.negation(condition), otherwise)))

    def grouped(self, cases: Iterable[Case]) -> list[Case]:
        """The possible cases, with one for each value."""
        found: dict[Expression, Condition] = {}
        for condition, value in cases:
            if condition is not FALSE:
                found[value] = self.either(found[value], condition) if value in found else condition
        return [(condition, value) for value, condition in found.items()]

    def _choice(self, cases: Iterable[Case]) -> Expression:
        grouped = self.grouped(cases)
        if len(grouped) == 1:
            return grouped[0][1]
        if isinstance(grouped[0][1], Condition):
            return reduce(self.either, (self.both(where, cast(Condition, value)) for where, value in grouped))
        if inner := {value for _, value in grouped if value.constructor is Constructor.CHOICE}:
            if len({each for _, value in grouped for _, each in cases_of(value)}) > _MOST_CASES:
                # In a long chain, only what is newer than the value that the chain had so far is opened.
                inner.remove(min(inner, key=lambda each: each.age))
            flat = [
                (self.both(where, within), each)
                for where, value in grouped
                for within, each in (cases_of(value) if value in inner else [(TRUE, value)])
            ]
            grouped = self.grouped(flat) if len(flat) <= 2 * _MOST_CASES else grouped
        if len(grouped) == 1:
            return grouped[0][1]
        grouped.sort(key=lambda case: case[1].age)
        return self.make(Constructor.CHOICE, None, tuple([part for case in grouped for part in case]))

    def tidy(self, condition: Condition) -> Condition:
        """The same condition, with each test simplified by what must hold for it to matter."""
        if not condition.inner & condition.tested:
            return condition
        if condition not in self._tidied:
            tidied = condition
            for test in tests_of(condition):
                if test.support & tidied.tested:
                    holds = self.condition(test)
                    high, low = self.constrain(tidied, holds), self.constrain(tidied, self.negation(holds))
                    if high is not low:
                        simpler = self.restrict(holds, self.cube_of(self.differ(high, low)), may_be_lazy=True)
                        tidied = self.select(cast(Condition, simpler), high, low)
            self._tidied[condition] = tidied
        return self._tidied[condition]

    def restrict(self, root: Expression, care: Condition, *, may_be_lazy: bool = False) -> Expression:
        """An expression that equals this one wherever `care` holds, without the choices that `care` makes."""
        mask = care.tested
        if not root.support & mask:
            return root
        is_deep = not may_be_lazy or _has_few_choices(root, mask)
        cube = self.cube_of(care)
        done = self._restricted.setdefault((care, is_deep), {})
        waiting, cases = [root], list[Case]()
        while waiting:
            expression = waiting[-1]
            if expression in done:
                waiting.pop()
                continue
            parts: Sequence[Expression] = expression.arguments
            if isinstance(expression, Condition) and mask >> expression.rank & 1:
                parts = parts[1:]  # The test is one of `care`'s own, and has to stay recognisable.
            elif expression.constructor is Constructor.CHOICE:
                parts = parts[::2]
                if all(each in done or not each.support & mask for each in parts):
                    cases = self._possible(expression, done, care)
                    parts = [value for _, value in cases]
                    parts = parts if is_deep or len(parts) == 1 else ()
            if missing := [each for each in parts if each.support & mask and each not in done]:
                waiting += missing
                continue
            self.spend()
            arguments = [done.get(each, each) for each in expression.arguments]
            if isinstance(expression, Condition):
                test = expression.test if mask >> expression.rank & 1 else arguments[0]
                rebuilt = self.rebuild(expression, [test, *arguments[1:]])
                # Where a disjunction holds, a condition is simpler only if it no longer mentions that.
                free = self.constrain(cast(Condition, rebuilt), care)
                done[expression] = (
                    self.constrain(cast(Condition, rebuilt), cube) if free.tested & mask else free
                )
            elif expression.constructor is Constructor.CHOICE:
                cases = [(where, done.get(value, value) if parts else value) for where, value in cases]
                done[expression] = self._choice(cases) if cases else expression
            else:
                done[expression] = self.rebuild(expression, arguments)
        return done[root]

    def _possible(
        self, choice: Expression, done: Mapping[Expression, Expression], care: Condition
    ) -> list[Case]:
        """The cases that `care` allows. Unless it rules one out, only its literals change them."""
        cases = [(cast(Condition, done.get(where, where)), value) for where, value in cases_of(choice)]
        possible = [case for case in cases if self.constrain(case[0], care) is not FALSE]
        if len(possible) == len(cases):
            return cases
        return [(self.constrain(where, care), value) for where, value in possible]

    def restrict_condition(self, condition: Condition, care: Condition) -> Condition:
        return cast(Condition, self.restrict(condition, care))

    def with_simpler_tests(self, condition: Condition, care: Condition) -> Condition:
        """The condition with what its tests are about simplified. Those that `care` decides stay."""
        if not condition.inner & care.tested:
            return condition
        test = condition.test
        simpler = (
            self.rebuild(test, [self.restrict(each, care) for each in test.arguments])
            if test.support
            else test
        )
        branches = (self.with_simpler_tests(each, care) for each in (condition.high, condition.low))
        return self.select(self.condition(simpler), *branches)

    def substitute(self, root: Expression, replacements: Substitution) -> Expression:
        """The expression with each of its parts that has a replacement replaced, the outermost first."""
        done, oldest = replacements.done, replacements.oldest
        waiting = [root] if root.age >= oldest else []
        while waiting:
            expression = waiting[-1]
            if expression in done:
                waiting.pop()
            elif missing := [
                each for each in expression.arguments if each.age >= oldest and each not in done
            ]:
                waiting += missing
            else:
                done[expression] = self.rebuild(
                    expression, [done.get(each, each) for each in expression.arguments]
                )
        return done.get(root, root)

    def rebuild(self, old: Expression, arguments: Sequence[Expression]) -> Expression:
        """The expression that is made like `old` from other arguments. A test may come as a condition."""
        if tuple(arguments) == old.arguments:
            return old
        first = arguments[0]
        match old.constructor:
            case Constructor.APPLICATION:
                return cast(Operator, old.label).apply(arguments)
            case Constructor.DECISION:
                return self.select(self.condition(first), *cast(list[Condition], arguments[1:]))
            case Constructor.SUM:
                factors, bits = residue(old), width_of(old)
                read = residue if bits == 32 else self.value
                parts = (
                    (factors[each], read(new)) for each, new in zip(old.arguments, arguments, strict=True)
                )
                return self.sum(combine(parts, factors[ONE]), bits)
            case Constructor.QUOTIENT:
                return self.sum(self.quotient(residue(first)), 0)
            case Constructor.SHIFT:
                return self.sum(self.shifted(first, cast(int, old.label)))
            case Constructor.PRODUCT:
                words = (self.sum(residue(each)) for each in arguments)
                return reduce(lambda left, right: self.sum(self.product(left, right)), words)
            case Constructor.INDICATOR:
                return self.sum(self.indicator(cast(Condition, first)), 0)
            case Constructor.NOT_NEGATIVE:
                return self.not_negative(residue(first))
            case Constructor.ZERO:
                return self.is_zero(first)
            case Constructor.CARRY:
                return self.carry(residue(first), cast(int, old.label))
            case Constructor.CHOICE:
                cases = list(zip(cast(list[Condition], arguments[::2]), arguments[1::2], strict=True))
                return self.choose(cases) if any(where is not FALSE for where, _ in cases) else arguments[1]
        return self.make(old.constructor, old.label, tuple(arguments))


class Substitution:
    """A substitution has replacements for expressions, and remembers what it has made of others."""

    def __init__(self, replacements: Mapping[Expression, Expression]) -> None:
        self.done = dict(replacements)
        self.oldest = min((each.age for each in replacements), default=1 << 62)


def _has_few_choices(root: Expression, mask: int) -> bool:
    count = 0
    for each in walk([root], lambda each: [part for part in each.arguments if part.support & mask]):
        count += each.constructor is Constructor.CHOICE
        if count > _MOST_CHOICES:
            return False
    return True
