"""Chooses each tuple's banks so that, with the reuse cache, hot instructions read their operands in time.

Operands that one instruction fetches want different banks, which `phases` solves as a graph. The result is
then played through the machine's read ports, which see what neighbours do to each other, and mended.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import combinations
from typing import NamedTuple

from sassmith.codegen.control_codes.reuse import REACH
from sassmith.codegen.registers.phases import Losses, Phases, best_phase, choose_phases, losses_of, step_of
from sassmith.codegen.registers.tuples import RegisterTuple, Tuples, multiples
from sassmith.ir.shapes import Shape
from sassmith.isa.operands import RegisterFile
from sassmith.machine.ports import Ports, Read
from sassmith.program.spans import merged
from sassmith.targets.units import Pipe

_NEIGHBOURS = 5
_MOST_MENDED_READS = 24
_MENDING_EFFORT = 6
"""How many times over the hot code may be played while mending."""

_Source = tuple[int, RegisterTuple, int, int]
"""A port, the tuple and distance of the word that it reads, and the word's value."""


class _Line(NamedTuple):
    sources: list[_Source]
    keeps: bool
    lane: Pipe | None
    """The pipe that takes no other instruction in the next cycle."""
    weight: int
    starts_block: bool


class BankPlan:
    def __init__(self, tuples: Tuples) -> None:
        self._pattern = tuples.function.machine.target.bank_pattern
        self.period = len(self._pattern)
        self._lines = list(hot_lines(tuples))
        self._mended: set[RegisterTuple] = set()
        self._losses = self._find_losses(reach=1)
        self.phases = choose_phases(self._losses, self._pattern)

    def losing_tuples(self) -> set[RegisterTuple]:
        """Those that cannot change their banks, and share one with an operand that is fetched with them."""
        phases = self.phases
        return {
            group
            for group, neighbours in self._losses.items()
            if self._is_fixed(group)
            for other, table in neighbours.items()
            if table[(phases[group] - phases[other]) % self.period] > min(table)
        }

    def stake(self, group: RegisterTuple) -> float:
        """How much depends on the tuple's phase."""
        return sum([max(table) - min(table) for table in self._losses.get(group, {}).values()])

    def wanted(self, group: RegisterTuple) -> list[int]:
        """The residues that are better than others given the phases as they now stand, the best first."""
        if group in self._mended:
            return [multiples(self.period) << self.phases[group]]
        if group not in self._losses:
            return []
        return [multiples(self.period) << best_phase(group, self._losses, self.phases, self.period)]

    def refine(self) -> None:
        """Counts on the reuse cache over longer distances if that is better, and mends what still halts."""
        everything = range(len(self._lines))
        delays = self._play(self.phases, everything)
        if delays and (losses := self._find_losses(REACH)) != self._losses:
            phases = choose_phases(losses, self._pattern)
            others = self._play(phases, everything)
            if sum(others.values()) < sum(delays.values()):
                self._losses, self.phases, delays = losses, phases, others
        if delays:
            self._mend(delays)

    def _is_fixed(self, group: RegisterTuple) -> bool:
        return step_of(group.residues, self.period) == self.period

    def _find_losses(self, reach: int) -> Losses:
        """A port keeps a word for each bank, so a word can outlast others within `reach` in other banks."""
        clashes: dict[tuple[RegisterTuple, RegisterTuple, int], float] = defaultdict(float)
        history: dict[int, list[_Source | None]] = defaultdict(lambda: [None])
        for sources, keeps, lane, weight, starts_block in self._lines:
            if starts_block:
                history.clear()
            if len(sources) > 1:
                fetched = {each[3]: each for each in sources if each != history[each[0]][-1]}
                stake = weight * (0.5 if lane else 1)
                if len(fetched) > 2 and reach > 1:
                    recent = {each: history[each[0]][-reach:][::-1] for each in fetched.values()}
                    between = {
                        each: seen[: seen.index(each)] for each, seen in recent.items() if each in seen
                    }
                    if between:
                        kept = min(between, key=lambda each: len(between[each]))
                        del fetched[kept[3]]
                        for other in filter(None, between[kept]):
                            clashes[kept[1], other[1], other[2] - kept[2]] += stake / 2
                for first, second in combinations(fetched.values(), 2):
                    clashes[first[1], second[1], second[2] - first[2]] += (
                        stake if len(fetched) == 2 else stake / 3
                    )
            for source in sources:
                history[source[0]].append(source if keeps else None)
        return losses_of(clashes, self._pattern)

    def _play(self, phases: Phases, numbers: Sequence[int]) -> dict[int, int]:
        """The weighted cycles that each of these lines loses, where it loses any."""
        ports, cycle, pattern, period = Ports(), 0, self._pattern, self.period
        free: dict[Pipe | None, int] = {}
        delays = {}
        for number in numbers:
            sources, keeps, lane, weight, starts_block = self._lines[number]
            if starts_block:
                ports.forget()
            cycle = max(cycle + 1, free.get(lane, 0))
            reads = [
                _read(Read, (value, port, keeps, pattern[(phases.get(group, 0) + distance) % period]))
                for port, group, distance, value in sources
            ]
            if reads and (delay := ports.read(reads, cycle)):
                delays[number] = delay * weight
                cycle += delay
            if lane:
                free[lane] = cycle + 2
        return delays

    def _mend(self, delays: dict[int, int]) -> None:
        lines, phases = self._lines, self.phases
        readers: dict[RegisterTuple, list[int]] = defaultdict(list)
        for number, line in enumerate(lines):
            for source in line.sources:
                readers[source[1]].append(number)
        effort = _MENDING_EFFORT * len(lines) + 1000
        suspects = dict.fromkeys(
            source[1]
            for number in sorted(delays, key=lambda number: -delays[number])
            for line in lines[max(number - 2, 0) : number + 1][::-1]
            for source in line.sources
        )
        for group in suspects:
            if effort < 0 or self._is_fixed(group) or len(readers[group]) > _MOST_MENDED_READS:
                continue
            windows = merged(
                [(max(at - _NEIGHBOURS, 0), min(at + _NEIGHBOURS, len(lines))) for at in readers[group]]
            )
            own, totals = phases.get(group, 0), {}
            for turn in range(0, self.period, step_of(group.residues, self.period)):
                phases[group] = (own + turn) % self.period
                totals[phases[group]] = sum(
                    sum(self._play(phases, range(*each)).values()) for each in windows
                )
            effort -= sum(stop - start for start, stop in windows)
            phases[group] = min(totals, key=totals.__getitem__)
            if len(set(totals.values())) > 1:
                self._mended.add(group)


_read = tuple.__new__
"""Makes a named tuple at a third of the cost of calling its class."""


def hot_lines(tuples: Tuples) -> Iterator[_Line]:
    function, ranges = tuples.function, tuples.of
    for block, weight, is_hot in zip(function.blocks, function.cfg.weights, function.cfg.hot, strict=True):
        for number, (shape, _, values, _) in enumerate(block.nodes if is_hot else ()):
            places, lane = _fetches(shape, function.machine.core.has_reuse_cache)
            sources = [
                (port, ranges[value].tuple, ranges[value].distance, value)
                for port, place in places
                if (value := values[place])
            ]
            yield _Line(sources, not shape.is_guarded, lane, weight, not number)


@lru_cache(1 << 14)
def _fetches(shape: Shape, has_ports: bool) -> tuple[list[tuple[int, int]], Pipe | None]:
    """The port and the place among the sources of each word that is fetched at issue, and the lane."""
    traits = shape.traits
    if traits.timing.scoreboarded:
        return [], None
    places = [
        (part.port or 0, part.start + word)
        for part in shape.parts
        if part.file is RegisterFile.GENERAL and not part.written and (part.port is not None or not has_ports)
        for word in range(min(part.width, 2))
    ]
    return places, None if traits.unit.name == "fma" else traits.unit.pipe
