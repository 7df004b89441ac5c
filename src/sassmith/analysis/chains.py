"""Finds the longest chain along a path, and how fast one warp could run the path in the best order."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from sassmith.machine.code import Code
from sassmith.machine.costs import Cost
from sassmith.machine.latencies import Hazard
from sassmith.program.registers import members
from sassmith.semantics import Properties
from sassmith.semantics.counted_waits import only_counts_results
from sassmith.targets.lanes import Lane
from sassmith.targets.units import Pipe


@dataclass(frozen=True, slots=True)
class Chain:
    positions: tuple[int, ...]
    cycles: int
    """The cycles from the first instruction's issue to the last one's."""


class Dependences:
    """The dependences within one pass along `path`. `costs` has an entry for each of its steps."""

    def __init__(self, code: Code, path: Sequence[int], costs: Sequence[Cost]) -> None:
        self._code, self._path, self._costs = code, path, costs
        self.inputs: list[dict[int, int]] = []
        """For each step, the earlier steps whose results it reads, with their latencies."""
        writers: dict[int, tuple[int, str]] = {}
        for step, position in enumerate(path):
            traits = code.traits[position]
            inputs: dict[int, int] = {}
            for registers, use in traits.sources:
                for writer, result in {writers[word] for word in members(registers) if word in writers}:
                    inputs[writer] = max(inputs.get(writer, 0), self._latency(writer, result, use))
            for registers, use in traits.results:
                writers.update(dict.fromkeys(members(registers), (step, use)))
            self.inputs.append(inputs)

    def _latency(self, writer: int, result: str, use: str) -> int:
        position, code = self._path[writer], self._code
        if code.traits[position].timing.scoreboarded:
            return self._costs[writer].write_latency
        return code.machine.latency(Hazard.READ_AFTER_WRITE, result, use).safe

    def longest_chain(self) -> Chain:
        starts: list[tuple[int, int]] = []
        for inputs in self.inputs:
            starts.append(max(((starts[n][0] + wait, n) for n, wait in inputs.items()), default=(0, -1)))
        step = max(range(len(starts)), key=lambda step: starts[step][0])
        cycles, positions = starts[step][0], []
        while step >= 0:
            positions.append(self._path[step])
            step = starts[step][1]
        return Chain(tuple(reversed(positions)), cycles)

    def best_order_cycles(self) -> float:
        """The fewest cycles with spare registers. Nothing passes a branch or barrier, and no load a store."""
        code, path, target = self._code, self._path, self._code.machine.target
        starts: list[float] = []
        first, opened, stored = 0, 0.0, 0.0
        for step, (position, inputs) in enumerate(zip(path, self.inputs, strict=True)):
            start = max([opened, *(starts[n] + wait for n, wait in inputs.items())])
            properties, pipe = code.properties[position], code.traits[position].unit.pipe
            if pipe is Pipe.MEMORY and not properties.is_read_only:
                start = max(start, stored)
                stored = start + 1 if holds_back_loads(properties) else stored
            starts.append(start)
            is_needless = target.is_pre_volta and only_counts_results(code.operations[position])
            if (pipe is Pipe.CONTROL and not is_needless) or step == len(path) - 1:
                busy = pipe_cycles(code, path[first : step + 1], self._costs[first : step + 1])
                opened = max(max(starts[first:]) + 1, opened + max([step + 1 - first, *busy.values()]))
                opened += max(code.controls[position].stall - 1, 0) if pipe is Pipe.CONTROL else 0
                first = step + 1
        return opened


def holds_back_loads(properties: Properties) -> bool:
    """Whether later loads must stay behind this instruction of the memory pipe."""
    only_asks = properties.loads_constant or properties.special_register or properties.shuffles
    return not (properties.only_reads_memory or only_asks)


def pipe_cycles(code: Code, path: Iterable[int], costs: Iterable[Cost]) -> dict[Pipe, float]:
    """The cycles for which one warp holds each pipe. Pipes that share a lane count under the busiest."""
    lanes: dict[Lane, Counter[Pipe]] = defaultdict(Counter)
    for position, cost in zip(path, costs, strict=True):
        lanes[cost.lane][code.traits[position].unit.pipe] += cost.interval
    heavy, either, both = (lanes.pop(lane, Counter()) for lane in (Lane.HEAVY, Lane.EITHER, Lane.BOTH))
    busy: dict[Pipe, float] = {}
    if users := heavy + either + both:
        # FP32 work spreads over both halves of the FMA pipe, and the rest needs the heavy one.
        rate = code.machine.core.arithmetic_rate
        busy[users.most_common(1)[0][0]] = both.total() + max(
            heavy.total(), (heavy.total() / 2 + either.total()) / rate
        )
    for lane, users in lanes.items():
        if lane not in (Lane.NONE, Lane.BARRIER):
            pipe = users.most_common(1)[0][0]
            busy[pipe] = max(busy.get(pipe, 0), users.total())
    return busy
