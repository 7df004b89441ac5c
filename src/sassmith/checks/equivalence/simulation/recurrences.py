"""Guesses what holds at the header of a loop of B, from one run round it. Nothing here is trusted.

A pipelined loop computes in one iteration what belongs to the next. What it leaves in such a register is then
a function of what it leaves in others, and the same function may hold whenever the header is reached. So may
the condition of the branch back.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import cast

from sassmith.checks.equivalence.locations import holds_truth
from sassmith.checks.equivalence.simulation.algebra import Substitution, cases_of
from sassmith.checks.equivalence.simulation.assumptions import Assumptions
from sassmith.checks.equivalence.simulation.expressions import (
    Condition,
    Constructor,
    Expression,
    unknown_in,
    walk,
)
from sassmith.checks.equivalence.simulation.integers import combine, difference, residue
from sassmith.checks.equivalence.simulation.running import Runner
from sassmith.checks.equivalence.simulation.solver import Solver
from sassmith.checks.equivalence.simulation.traces import Departure

_LONGEST_DELAY = 4
"""A value may be handed on through this many registers, one each iteration."""


class Recurrences:
    """The guesses are *templates*: expressions with an unknown for each location at the header."""

    def __init__(self, runner: Runner, solver: Solver, header: int) -> None:
        self._algebra = algebra = solver.algebra
        self._old, trace = runner.go_round(header)
        self._new = {each: algebra.fresh(each, is_truth=holds_truth(each)) for each in self._old}
        self._locations = {unknown_in(symbol): location for location, symbol in self._new.items()}
        self._stale = {unknown_in(symbol) for symbol in self._old.values()}
        self.definitions: dict[int, list[Expression]] = {}
        """This has the templates that each location may equal. Its own unknown stands for anything."""
        self.facts: list[Condition] = []
        given = Assumptions(solver)
        for departure in trace.departures:
            if departure.cut == header:
                self._learn(departure, given.plus(departure.condition))

    def instantiate(self, template: Expression, value_of: Callable[[int], Expression]) -> Expression:
        unknowns = [each for each in walk([template]) if each in self._locations]
        replacements = {each: value_of(self._locations[each]) for each in unknowns}
        return self._algebra.substitute(template, Substitution(replacements))

    def _learn(self, back: Departure, given: Assumptions) -> None:
        algebra = self._algebra
        left = {location: given.simplify(back.state[location]) for location in self._old}
        changed = {each: value for each, value in left.items() if value is not self._old[each]}
        known = {unknown_in(self._old[each]): self._new[each] for each in left if each not in changed}
        for location, value in changed.items():
            if value.arguments and not isinstance(value, Condition):
                known.setdefault(value, self._new[location])
        undoing = Substitution({each: self._old[location] for each, location in self._locations.items()})
        templates: dict[int, list[Expression]] = {}
        for _ in range(_LONGEST_DELAY):
            count = len(known)
            self._invert_steps(changed, known)
            forward = Substitution(known)
            for location, value in changed.items():
                old = unknown_in(self._old[location])
                if old not in known and (found := self._templates(location, value, forward)):
                    templates[location] = found
                    if self._is_current(
                        earlier := algebra.substitute(algebra.substitute(found[0], undoing), forward)
                    ):
                        known[old] = earlier
            if len(known) == count:
                break
        forward = Substitution(known)
        for location, value in changed.items():
            self.definitions.setdefault(location, []).extend(
                templates.get(location) or self._templates(location, value, forward)
            )
        # A part of a compound fact may hold on entry where the whole does not.
        parts = [part for each in given.facts for part in (each, *algebra.clauses(each))]
        facts = (algebra.substitute(each, forward) for each in dict.fromkeys(parts))
        self.facts += (cast(Condition, each) for each in facts if self._is_current(each))

    def _invert_steps(self, changed: dict[int, Expression], known: dict[Expression, Expression]) -> None:
        """Adds what each location that only has something added to it held before."""
        algebra = self._algebra
        for location, value in sorted(changed.items(), key=lambda each: len(each[1].arguments)):
            old = self._old[location]
            if old not in known and value.constructor is Constructor.SUM and residue(value).get(old) == 1:
                step = algebra.sum(difference(residue(value), {old: 1}))
                step = algebra.substitute(step, Substitution(known))
                if self._is_current(step):
                    known[old] = algebra.sum(combine(((1, {self._new[location]: 1}), (-1, residue(step)))))

    def _templates(self, location: int, value: Expression, forward: Substitution) -> list[Expression]:
        algebra, own = self._algebra, self._new[location]
        if not value.arguments:
            whole = algebra.substitute(value, forward)
        elif value.constructor is Constructor.ACROSS_LANES:
            return []
        else:
            whole = algebra.rebuild(value, [algebra.substitute(each, forward) for each in value.arguments])
        found = [whole]
        if value.constructor is Constructor.CHOICE:
            # A load that is guarded because its iteration may not run leaves something of no account.
            cases = [
                (
                    cast(Condition, algebra.substitute(where, forward)),
                    algebra.substitute(each, forward) if each.constructor is not Constructor.UNKNOWN else own,
                )
                for where, each in cases_of(value)
            ]
            found.append(
                algebra.choose((where, each if self._is_current(each) else own) for where, each in cases)
            )
            found.append(max((each for _, each in cases), key=lambda each: each.age))
        return [each for each in dict.fromkeys(found) if each is not own and self._is_current(each)]

    def _is_current(self, template: Expression) -> bool:
        """Whether the expression is a function of the state at the header alone."""
        return not any(
            each in self._stale or each.constructor is Constructor.ACROSS_LANES for each in walk([template])
        )
