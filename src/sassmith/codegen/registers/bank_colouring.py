"""Chooses banks before Volta, where each two operands that are fetched from one bank cost a cycle.

Neighbouring instructions do not matter there, so this is the colouring of a weighted graph.
"""

from __future__ import annotations

from collections import defaultdict
from functools import cache
from heapq import heappop, heappush
from itertools import combinations
from operator import itemgetter

from sassmith.codegen.registers.banks import BankPlan, hot_lines
from sassmith.codegen.registers.phases import Phases
from sassmith.codegen.registers.tuples import RegisterTuple, Tuples, multiples

_CACHED, _UNCACHED = 1, 8
"""The stakes of a conflict. The reuse cache hides one only until another warp issues."""
_MOST_SWEEPS = 4

_Edges = dict[tuple[int, RegisterTuple, int], int]
"""What is lost if the word at this distance in a tuple shares a bank with that word of another."""


class BankColouring:
    """The counterpart of `BankPlan`, with the same methods."""

    def __init__(self, tuples: Tuples) -> None:
        self._pattern = tuples.function.machine.target.bank_pattern
        self.period = len(self._pattern)
        self._edges = _find_edges(tuples)
        self.phases: Phases = {}
        # Neighbours first suits chains. The busiest first suits an outer product, whose factors must spread.
        outcomes = [(self._colour(follows_edges), self.phases) for follows_edges in (True, False)]
        self.phases = min(outcomes, key=itemgetter(0))[1]

    def stake(self, group: RegisterTuple) -> float:
        return sum(self._edges.get(group, {}).values())

    def wanted(self, group: RegisterTuple) -> list[int]:
        losses = self._losses(group) if group in self._edges else {}
        return [
            sum(multiples(self.period) << phase for phase in losses if losses[phase] == loss)
            for loss in sorted(set(losses.values()))[:-1]
        ]

    def losing_tuples(self) -> set[RegisterTuple]:
        return {
            group
            for group, phase in self.phases.items()
            if len(group.ranges) > 1 and self._losses(group)[phase] >= _UNCACHED
        }

    def refine(self) -> None:
        for _ in range(_MOST_SWEEPS):
            before = self.phases.copy()
            for group, phase in before.items():
                losses = self._losses(group)
                if min(losses.values()) < losses[phase]:
                    self.phases[group] = min(losses, key=losses.__getitem__)
            if self.phases == before:
                break

    def _losses(self, group: RegisterTuple) -> dict[int, int]:
        """What each phase that the tuple can have would lose, beside the tuples that have theirs."""
        pattern, period, phases = self._pattern, self.period, self.phases
        losses = dict.fromkeys(_phases_of(group.residues, period), 0)
        for (distance, other, other_distance), stake in self._edges[group].items():
            if other in phases:
                bank = pattern[(phases[other] + other_distance) % period]
                for phase in losses:
                    if pattern[(phase + distance) % period] == bank:
                        losses[phase] += stake
        return losses

    def _colour(self, follows_edges: bool) -> float:
        """Colours afresh, and returns the loss to expect. Ties between phases go to the emptiest.

        The tuple with the most at stake goes next: beside coloured ones if it `follows_edges`, else in all.
        """
        self.phases = {}
        groups = sorted(self._edges, key=lambda each: (each.residues.bit_count(), -self.stake(each)))
        numbers = {group: number for number, group in enumerate(groups)}
        urgency, filled, lost = [0] * len(groups), [0] * self.period, 0
        waiting = [(0, number) for number in range(len(groups))]
        while waiting:
            group = groups[heappop(waiting)[1]]
            if group in self.phases:
                continue
            loss, _, phase = min((loss, filled[each], each) for each, loss in self._losses(group).items())
            self.phases[group] = phase
            lost += loss
            for distance, each in group.ranges.items():
                filled[(phase + distance) % self.period] += sum(stop - start for start, stop in each.spans)
            for (_, other, _), stake in self._edges[group].items() if follows_edges else ():
                if other not in self.phases:
                    urgency[numbers[other]] += stake
                    heappush(waiting, (-urgency[numbers[other]], numbers[other]))
        # In a tight budget, what a phase has beyond its share lands in another, and may meet its bank there.
        crowded = sum(max(each / (sum(filled) or 1) - 1 / self.period, 0) for each in filled)
        return lost + crowded * sum(map(self.stake, groups)) / self.period


def plan_banks(tuples: Tuples) -> BankPlan | BankColouring:
    """The plan that suits the target's register file."""
    return BankPlan(tuples) if tuples.function.machine.core.buffers_operands else BankColouring(tuples)


@cache
def _phases_of(residues: int, period: int) -> list[int]:
    return [phase for phase in range(period) if residues & multiples(period) << phase]


def _find_edges(tuples: Tuples) -> dict[RegisterTuple, _Edges]:
    edges: dict[RegisterTuple, _Edges] = defaultdict(lambda: defaultdict(int))
    kept: dict[int, int] = {}
    has_cache = tuples.function.machine.core.has_reuse_cache
    for sources, keeps, _, weight, starts_block in hot_lines(tuples):
        if starts_block or not (keeps and has_cache):
            kept.clear()
        for first, second in combinations(sources, 2):
            if first[1] is not second[1]:
                is_cached = any(kept.get(port) == value for port, _, _, value in (first, second))
                stake = weight * (_CACHED if is_cached else _UNCACHED)
                edges[first[1]][first[2], second[1], second[2]] += stake
                edges[second[1]][second[2], first[1], first[2]] += stake
        kept.update((port, value) for port, _, _, value in sources if keeps)
    return dict(edges)
