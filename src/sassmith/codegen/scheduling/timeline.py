"""A region with its latencies, and a quick estimate of how one warp gets through it."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from functools import cache, lru_cache
from typing import NamedTuple

from sassmith.codegen.commute_operands import ported_parts
from sassmith.codegen.registers.tuples import shared_ranges
from sassmith.ir import Function, Node
from sassmith.ir.dependences import find_dependences
from sassmith.ir.shapes import Shape
from sassmith.isa.operands import RegisterFile
from sassmith.machine.costs import Level, cost_of
from sassmith.machine.dual_issue import is_usual_first, is_usual_second
from sassmith.machine.latencies import Hazard
from sassmith.machine.model import Machine
from sassmith.machine.ports import PASS_CYCLES
from sassmith.machine.traits import Traits
from sassmith.targets.cores import Core
from sassmith.targets.lanes import Lane
from sassmith.targets.units import Pipe

_QUEUE_CYCLES = {Lane.MEMORY: 16, Lane.OTHER: 32}
"""How far ahead of its unit an instruction can issue."""
_SLOW_RESULT = 4
"""A scoreboard's wait ends this much later than the survey's dependent chain suggests, or is shared."""
_HEAVY, _LIGHT, _EITHER, _BOTH = map(int, (Lane.HEAVY, Lane.LIGHT, Lane.EITHER, Lane.BOTH))
_READS_A_CYCLE = 2


class ScheduleUnit(NamedTuple):
    """What the scheduler knows of one instruction."""

    lane: int
    interval: int
    slots: int
    """Cycles of issue."""
    queue: int
    latency: int
    """Until an ordinary instruction can use its result."""
    fetch_cycles: float
    """For each source that is not cached."""
    commutes: bool
    leads: bool
    follows: bool
    """Whether it can be the first, and the second, of two instructions that issue together."""
    sources: tuple[tuple[int, int], ...]
    """The port and value of each general register that it fetches at issue."""


class Timeline:
    """`hiding` warps take turns, so to each of them a scoreboard's latency looks that much shorter."""

    def __init__(self, function: Function, region: range, hiding: int) -> None:
        machine, homes, ranges = function.machine, function.homes, shared_ranges(function)
        nodes = function.nodes[region.start : region.stop]
        self.core = machine.core
        self.tasks = []
        for shape, _, values, _ in nodes:
            fixed, places = _task(shape, machine, hiding)
            self.tasks.append(ScheduleUnit(*fixed, tuple([(port, values[place]) for port, place in places])))

        def latency(first: int, reader: Node, value: int) -> int:
            task, producer = self.tasks[first], nodes[first].shape.traits
            if producer.timing.scoreboarded:
                return task.latency
            is_guard = reader.shape.is_guarded and value == reader.guard
            return (
                _between(machine, producer, reader.shape.traits, homes[value].file, is_guard) + task.slots - 1
            )

        self.earlier: list[list[tuple[int, int]]] = []
        self.later: list[list[tuple[int, int]]] = [[] for _ in region]
        for number, own in enumerate(find_dependences(function, region, ranges)):
            self.earlier.append(
                [(other, value and latency(other, nodes[number], value)) for other, value in own.items()]
            )
            for other, cycles in self.earlier[-1]:
                self.later[other].append((number, cycles))
        writers = {value: number for number, node in enumerate(nodes) for value in node.results}
        self.awaited: dict[int, int] = {}
        """What the instruction after the region waits for, as a branch for its condition, and how long."""
        for node in function.nodes[region.stop : region.stop + 1]:
            for value in writers.keys() & node.sources:
                self.awaited[writers[value]] = latency(writers[value], node, value)
        self.carried: list[tuple[int, int, int]] = []
        """In a loop: a writer, its reader in the next iteration, and the latency."""
        if function.cfg.weights[function.block_at[region.start]] > 1:
            last = {ranges[value]: number for value, number in writers.items() if value in ranges}
            for number, node in enumerate(nodes):
                for value in node.operands:
                    if value in ranges and value not in writers and ranges[value] in last:
                        self.carried.append(
                            (last[ranges[value]], number, self.tasks[last[ranges[value]]].latency)
                        )
        self._tails = [
            task.latency * bool(node.results) for task, node in zip(self.tasks, nodes, strict=True)
        ]
        loads: Counter[int] = Counter()
        for (lane, interval), count in Counter([task[:2] for task in self.tasks]).items():
            loads[lane] += count * interval * (lane not in (Lane.NONE, Lane.EITHER))
        self.busiest, load = loads.most_common(1)[0]
        slots = sum(task.slots for task in self.tasks)
        if machine.core.dual_issue:
            leaders, followers = (
                sum(task.leads for task in self.tasks),
                sum(task.follows for task in self.tasks),
            )
            slots -= min(leaders, followers, slots // 2)
        self.bound = max(load, slots)
        """No order takes fewer cycles."""
        if 2 * load < slots:
            self.busiest = -1

    def heights(self) -> list[int]:
        """The longest chain from each instruction to the end, and on into the next iteration of the loop."""
        tails = [self.awaited.get(number, tail) for number, tail in enumerate(self._tails)]
        for _ in range(1 + bool(self.carried)):
            heights = list(tails)
            for number in reversed(range(len(heights))):
                for other, latency in self.later[number]:
                    if latency + heights[other] > heights[number]:
                        heights[number] = latency + heights[other]
            length = max(*heights, self.bound)
            for writer, reader, latency in self.carried:
                tails[writer] = max(tails[writer], latency + heights[reader] - length)
        return heights

    def play(self, order: Sequence[int]) -> tuple[float, list[float]]:
        """The cycles of one iteration, and how long into it each instruction waits for the one before."""
        waits = [0.0] * len(order)
        for iteration in range(1 + bool(self.carried)):
            warp, done = Warp(self.core), [0.0] * len(order)
            for number in order:
                ready = waits[number]
                for other, latency in self.earlier[number]:
                    if done[other] + latency > ready:
                        ready = done[other] + latency
                done[number] = warp.issue(self.tasks[number], ready)
            warp.now = max([warp.now, *(done[number] + latency for number, latency in self.awaited.items())])
            if not iteration:
                for writer, reader, latency in self.carried:
                    waits[reader] = max(waits[reader], done[writer] + latency - warp.now)
                if all(
                    waits[reader] <= done[reader] - self.tasks[reader].queue or not waits[reader]
                    for _, reader, _ in self.carried
                ):
                    break  # nothing would be held up
        return warp.now, waits


class Warp:
    __slots__ = ("_fetched", "_light_cycles", "cache", "can_pair", "free", "now")

    def __init__(self, core: Core) -> None:
        self._light_cycles = core.light_cycles
        self.can_pair = False
        """Whether the last instruction can take another along, in the cycle before `now`."""
        self.now = 0.0
        self.free = [0.0] * len(Lane)
        self.cache: dict[int, int] = {}
        self._fetched = 0.0
        """Until when the banks are busy, if every pair of reads is in different ones."""

    def opens(self, lane: int, queue: int = 0) -> float:
        free = self.free
        if lane == _EITHER:
            return min(free[_HEAVY], free[_LIGHT])
        return max(free[_HEAVY], free[_LIGHT]) if lane == _BOTH else free[lane] - queue

    def fetches(self, task: ScheduleUnit) -> int:
        """How many words it would read from the banks, with its factors in the better order."""
        cache, sources = self.cache, task.sources
        missed = {word for port, word in sources if cache.get(port) != word}
        if len(missed) > 1 and self._would_commute(task):
            return min(
                len(missed), len({word for port, word in _commuted(sources) if cache.get(port) != word})
            )
        return len(missed)

    def _would_commute(self, task: ScheduleUnit) -> bool:
        cache, sources = self.cache, task.sources
        return task.commutes and (
            cache.get(sources[0][0]) == sources[1][1] or cache.get(sources[1][0]) == sources[0][1]
        )

    def halt(self, task: ScheduleUnit, fetches: int) -> float:
        """The cycles that the banks would add if it issued now."""
        return max(max(self._fetched - self.now, 0) + (fetches - 3) * task.fetch_cycles, 0)

    def issue(self, task: ScheduleUnit, ready: float) -> float:
        """Returns the cycle from which its latency counts."""
        lane, interval, slots, queue, _, fetch_cycles, _, leads, follows, sources = task
        free, when = self.free, self.opens(lane, queue)
        if when < ready:
            when = ready
        is_second = follows and self.can_pair and when <= self.now - 1
        self.can_pair = leads and not is_second
        if when < self.now:
            when = self.now - is_second
        start = free[lane] if queue and free[lane] > when else when
        if lane == _EITHER:
            if free[_LIGHT] <= when:
                free[_LIGHT] = when + self._light_cycles
            else:
                free[_HEAVY] = when + 2
        elif lane == _BOTH:
            free[_HEAVY] = free[_LIGHT] = when + interval
        elif lane:
            free[lane] = start + interval
        self.now = when + slots
        if sources:
            fetched = self._fetched if self._fetched > when else when
            self._fetched = fetched = fetched + self.fetches(task) * fetch_cycles
            if fetched > self.now:
                self.now = max(self.now, fetched - max(fetch_cycles, interval - 1))
            self.cache.update(_commuted(sources) if self._would_commute(task) else sources)
        return start


def _commuted(sources: tuple[tuple[int, int], ...]) -> tuple[tuple[int, int], ...]:
    return (sources[0][0], sources[1][1]), (sources[1][0], sources[0][1]), *sources[2:]


@lru_cache(1 << 14)
def _task(
    shape: Shape, machine: Machine, hiding: int
) -> tuple[tuple[int, int, int, int, int, float, bool, bool, bool], list[tuple[int, int]]]:
    """A task's fields but its sources, and the port and place among a node's values of each of those."""
    traits, cost = shape.traits, cost_of(shape.stand_in, machine, Level.L2, True)
    ported, commutes = ported_parts(shape, machine.target)
    if traits.timing.scoreboarded:
        latency, ported = max((cost.write_latency + _SLOW_RESULT) // hiding, 2 * _SLOW_RESULT), []
    else:
        latency = _fixed_latency(machine, traits.results, ((0, "alu R"),), RegisterFile.GENERAL, False)
    slots = 1 + PASS_CYCLES * traits.unit.issues_twice
    fetch_cycles = (1 + (traits.unit.pipe is Pipe.DOUBLE)) / _READS_A_CYCLE
    if not machine.core.buffers_operands:  # the allocator can give each operand a bank of its own
        fetch_cycles, ported = 0, ported if machine.core.has_reuse_cache else []
    pairing = is_usual_first(machine, traits), is_usual_second(machine, traits)
    queue = _QUEUE_CYCLES.get(cost.lane, 0)
    fixed = int(cost.lane), cost.interval, slots, queue, latency, fetch_cycles, commutes and bool(ported)
    return (*fixed, *pairing), [(part.port or 0, part.start) for part in ported]


@lru_cache(1 << 16)
def _between(machine: Machine, producer: Traits, consumer: Traits, file: RegisterFile, is_guard: bool) -> int:
    return _fixed_latency(machine, producer.results, consumer.sources, file, is_guard)


@cache
def _fixed_latency(
    machine: Machine,
    results: tuple[tuple[int, str], ...],
    sources: tuple[tuple[int, str], ...],
    file: RegisterFile,
    is_guard: bool,
) -> int:
    """Which operand takes which word is unknown, so this is the least that any waits for the slowest."""
    produced = [name for _, name in results if name.partition(" ")[2].startswith(file)]
    needed = [name for _, name in sources if name.partition(" ")[2].startswith("@" * is_guard + file)]
    hazard = Hazard.READ_AFTER_WRITE
    return min(
        (max(machine.latency(hazard, one, other).safe for one in produced) for other in needed if produced),
        default=1,
    )
