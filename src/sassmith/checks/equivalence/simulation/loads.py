"""The two ways in which B may have a load of global memory that A has not: a wider one, and a prefetch."""

from __future__ import annotations

from sassmith.checks.equivalence.simulation.algebra import ExpressionAlgebra
from sassmith.checks.equivalence.simulation.assumptions import Assumptions
from sassmith.checks.equivalence.simulation.expressions import FALSE, Condition, Expression
from sassmith.checks.equivalence.simulation.integers import WORD, combine, residue
from sassmith.checks.equivalence.simulation.traces import Action
from sassmith.checks.equivalence.steps import ResolvedStep
from sassmith.semantics import Space

SPLIT_WIDTHS = (8, 16)
"""A load of this many bytes gives what the loads of its words do, if it is aligned."""

_Place = tuple[Expression, ...]
"""This has a load's address and descriptor, and the history of all that changes what caches may hold."""


def is_plain_global_load(step: ResolvedStep) -> bool:
    """Whether the instruction only reads global memory, into as many registers as its width needs or none."""
    properties, role = step.properties, step.shape.role
    is_plain = properties.is_load and properties.space is Space.GLOBAL and properties.only_reads_memory
    has_words = len(step.writes) in (0, -(-properties.width // 4)) and not step.operation.hidden
    return is_plain and has_words and role.own_lane and len(role.reads) == 1 and not role.writes


def shifted_by(algebra: ExpressionAlgebra, address: Expression, offset: int) -> Expression:
    return algebra.sum(combine([(1, residue(address))], offset), 64)


def is_aligned(given: Assumptions, where: Condition, address: Expression, width: int) -> bool:
    """Whether a test has shown the address to be a multiple of the width, wherever the condition holds."""
    algebra = given.algebra
    low_bits = (
        algebra.sum(combine([(WORD // modulus, residue(address))], -before * WORD // modulus))
        for modulus in SPLIT_WIDTHS
        for before in range(0, modulus, width)
        if modulus >= width
    )
    return any(given.contradicts(algebra.without(where, algebra.is_zero(each))) for each in low_bits)


class Prefetches:
    """B's loads with no result, in one region. One needs no twin in A where B then loads the same place."""

    def __init__(self, algebra: ExpressionAlgebra) -> None:
        self._algebra = algebra
        self._waiting: dict[_Place, list[tuple[int, Action]]] = {}

    def add(self, place: _Place, width: int, action: Action) -> None:
        self._waiting.setdefault(place, []).append((width, action))

    def justify(self, place: _Place, width: int, where: Condition) -> None:
        """Takes note of a load with a result."""
        for number, (own, action) in enumerate(self._waiting.get(place, ())):
            if own <= width:
                left = self._algebra.without(action.condition, where)
                self._waiting[place][number] = own, action._replace(condition=left)

    def unjustified(self) -> list[Action]:
        """The prefetches, each under the condition that no load followed it."""
        return [
            action for some in self._waiting.values() for _, action in some if action.condition is not FALSE
        ]
