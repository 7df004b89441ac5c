"""Predicts the cycles of a path through a kernel, and names what bounds them."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum
from itertools import pairwise
from math import ceil

from sassmith.analysis.addresses import AccessCounts
from sassmith.analysis.chains import Chain, Dependences, pipe_cycles
from sassmith.analysis.locality import miss_rates
from sassmith.analysis.regions import Region
from sassmith.machine.asynchronous_issues import KnownTraffic
from sassmith.machine.code import Code
from sassmith.machine.costs import Cost, cost_of
from sassmith.machine.issues import PreparedLoop
from sassmith.machine.simulator import MOST_WARPS, Cause, Level, Simulation, Workload, simulate_prepared
from sassmith.semantics import Properties, Space
from sassmith.targets.units import Pipe

_SATURATED = 0.8
"""A resource that is busy for this part of the time is the bound, whatever else waits."""
_NOTABLE_BANKS = 0.05
_SHORT_PATH = 200
_EFFORT = 2400
"""The issues that are spent on waiting for a path to settle."""
_FEWEST_WARPS = 4


class Bottleneck(StrEnum):
    ISSUE = "issue"
    PIPE = "pipe"
    BANKS = "banks"
    CHAIN = "dependency chain"
    MEMORY_LATENCY = "memory latency"
    BARRIER = "barrier"
    FETCH = "instruction fetch"
    WGMMA_WAITS = "wgmma waits"
    COPIES = "copies"
    UNKNOWN = "unknown"  # the time goes to products in tensor memory, which the simulator does not model


@dataclass(frozen=True, slots=True)
class Prediction:
    """A scheduler's cycles for one warp to run a path. At best they are as many as its instructions."""

    cycles: float
    alone: float
    """The cycles of a warp that has no other to hide its waits."""
    floor: float
    """The fewest cycles that issue and the busiest pipe allow."""
    best_order: float
    """The fewest that `alone` could be in any order of the instructions."""
    pipes: Mapping[Pipe, float]
    bound: Bottleneck
    chain: Chain
    lost: Mapping[int, Mapping[Cause, float]]
    lost_alone: Mapping[int, float]
    memory_waits: Mapping[int, float]
    """By position, the cycles of `alone` that are spent waiting for global memory."""
    unmodelled: tuple[int, ...]
    dual_issue: float | None
    """The share of the instructions that issue in pairs, on a target that has dual issue."""
    warps: int
    """How many of a scheduler's warps run the path."""
    tensor_cycles: float
    tensor_waits: Mapping[str, float]
    """The tensor core's idle cycles, by what the warps wait for or do meanwhile."""

    @property
    def memory_wait(self) -> float:
        return sum(self.memory_waits.values())

    @property
    def busiest_pipe(self) -> Pipe | None:
        return max(self.pipes, key=self.pipes.__getitem__, default=None)

    def lost_to(self, cause: Cause) -> float:
        return sum(causes.get(cause, 0) for causes in self.lost.values())


class Predictor:
    """Predicts the paths of one kernel in one launch."""

    def __init__(self, code: Code, warps: int, blocks: int, level: Level, accesses: AccessCounts) -> None:
        self.warps = min(max(warps, 1), MOST_WARPS)
        self._code, self._blocks, self._level = code, max(blocks, 1), level
        self._accesses = accesses
        self._loops: dict[tuple[int, ...], PreparedLoop] = {}
        self._simulations: dict[tuple[tuple[int, ...], int], Simulation] = {}
        self._dependences: dict[tuple[int, ...], Dependences] = {}

    def cost(self, position: int) -> Cost:
        """What the instruction costs if it misses L1, which an access to the stack is taken never to do."""
        level = Level.L1 if self._code.properties[position].space is Space.LOCAL else self._level
        return cost_of(self._code.operations[position], self._code.machine, level, broadcast=True)

    def dependences(self, path: Sequence[int]) -> Dependences:
        if (key := tuple(path)) not in self._dependences:
            self._dependences[key] = Dependences(self._code, path, list(map(self.cost, path)))
        return self._dependences[key]

    def predict(self, region: Region) -> Prediction:
        """The prediction for a region's usual path."""
        path = region.path
        alone = self.simulate(path, 1, repeats=region.depth > 0)
        pipes = pipe_cycles(self._code, path, self._loops[path].costs)
        if shared := self._loops[path].shared_cycles:
            pipes[Pipe.MEMORY] = max(pipes.get(Pipe.MEMORY, 0), shared)
        floor = max([alone.issued, *pipes.values()])
        warps = present = self._warps_in(path)
        if len(path) > _SHORT_PATH:
            # Warps beyond twice as many as hide the waits change little, and each takes time to simulate.
            warps = min(warps, max(ceil(2 * alone.cycles / floor), _FEWEST_WARPS))
        is_minor = not (region.depth or region.innermost)  # the code around loops
        together = self.simulate(path, warps, effort=0 if is_minor else _EFFORT)
        dependences = self.dependences(path)
        prediction = Prediction(
            cycles=max(together.cycles / warps, floor),
            alone=alone.cycles,
            floor=floor,
            best_order=dependences.best_order_cycles() + alone.lost_to(Cause.BRANCH),
            pipes=pipes,
            bound=Bottleneck.UNKNOWN,
            chain=dependences.longest_chain(),
            lost=_per_warp(together, warps),
            lost_alone={position: sum(causes.values()) for position, causes in alone.lost.items()},
            memory_waits=self._memory_waits(path, alone),
            unmodelled=together.unmodelled,
            dual_issue=2 * self._loops[path].pairs / len(path)
            if self._code.machine.core.dual_issue
            else None,
            warps=present,
            tensor_cycles=together.tensor_cycles / warps,
            tensor_waits=self._tensor_waits(path, together, warps),
        )
        if any(does.uses_tensor_memory and does.multiplies_matrices for does in self._properties(path)):
            return prediction
        return replace(prediction, bound=_bound(prediction, alone.issued, warps))

    def _properties(self, path: Sequence[int]) -> Iterator[Properties]:
        return map(self._code.properties.__getitem__, path)

    def _warps_in(self, path: Sequence[int]) -> int:
        """Where warpgroups have roles, only some of them multiply."""
        shares = [self._accesses.warps.get(at, 1) for at in path if self._code.properties[at].wgmma]
        return max(round(self.warps * max(shares, default=1)), 1)

    def _tensor_waits(self, path: tuple[int, ...], simulation: Simulation, warps: int) -> dict[str, float]:
        waits: dict[str, float] = defaultdict(float)
        setters: dict[int | None, Properties] = {}
        issues = self._loops[path].issues(Level.L1) if simulation.tensor_idle else ()
        awaited = {}
        for issue in (*issues, *issues):
            awaited[issue.position] = [setters[each] for each in issue.waits if each in setters]
            setters |= dict.fromkeys((issue.read, issue.write), self._code.properties[issue.position])
        for position, causes in simulation.tensor_idle.items():
            for cause, cycles in causes.items():
                waits[_reason(cause, self._code.properties[position], awaited[position])] += cycles / warps
        return waits

    def lost_aside(self, region: Region) -> Mapping[int, Mapping[Cause, float]]:
        """The cycles that are lost at the instructions beside a region's usual path."""
        warps = min(self.warps, _FEWEST_WARPS)
        lost = _per_warp(self.simulate(region.aside, warps, repeats=False, effort=0), warps)
        # Further warps fill the waits, but no halt of the scheduler.
        part = warps / self.warps
        return {
            position: {
                cause: cycles * (1 if cause is Cause.BANK else part) for cause, cycles in causes.items()
            }
            for position, causes in lost.items()
        }

    def simulate(
        self, path: tuple[int, ...], warps: int, *, repeats: bool = True, effort: int = _EFFORT
    ) -> Simulation:
        """Simulates a path. The first call for it says whether its loads find the data of its last run."""
        if path not in self._loops:
            kernel, machine = self._code.kernel, self._code.machine
            misses = miss_rates(kernel, machine, path, repeats=repeats)
            self._loops[path] = PreparedLoop(
                kernel, machine, path, misses=misses, traffic=self._traffic(path)
            )
        if (path, warps) not in self._simulations:
            workload = Workload(warps, min(self._blocks, warps), self._level)
            self._simulations[path, warps] = simulate_prepared(self._loops[path], workload, effort)
        return self._simulations[path, warps]

    def _traffic(self, path: Sequence[int]) -> KnownTraffic:
        counts = self._accesses
        passes, sectors = (
            {at: each[at].needed for at in path if at in each} for each in (counts.passes, counts.sectors)
        )
        announced = {at: counts.announced[at] for at in path if at in counts.announced}
        # A wait in a loop of its own is not on the path, and holds up what comes after that loop.
        lags = {
            after: lag
            for wait, lag in (counts.lags.items() if announced else ())
            for before, after in pairwise((path[0] - 1, *path))
            if wait == after or (before < wait < after and wait not in path)
        }
        return KnownTraffic(passes, sectors, announced, lags)

    def _memory_waits(self, path: tuple[int, ...], alone: Simulation) -> dict[int, float]:
        """Where a lone warp waits for memory. It goes round twice, for the last iteration's loads."""
        issues, outstanding, waiting = self._loops[path].issues(Level.L1), set[int](), []
        for issue in (*issues, *issues):
            if issue.waits and not outstanding.isdisjoint(issue.waits):
                waiting.append(issue.position)
                outstanding.difference_update(issue.waits)
            if issue.write is not None and _reaches_far(self._code.properties[issue.position]):
                outstanding.add(issue.write)
        return {at: cycles for at in waiting if (cycles := alone.lost.get(at, {}).get(Cause.SCOREBOARD))}


def _reaches_far(properties: Properties) -> bool:
    return properties.space in (Space.GLOBAL, Space.GENERIC) or properties.uses_textures


def _reason(cause: Cause, does: Properties, awaited: Sequence[Properties]) -> str:
    """Why the tensor core idles while an instruction is held up, given those whose scoreboards it awaits."""
    if cause is Cause.SCOREBOARD:
        if any(each.commits for each in awaited):
            return Cause.COPIES.value
        if any(each.mbarrier or each.fence for each in awaited):
            return "barriers"
        if any(map(_reaches_far, awaited)):
            return "global loads"
        if any(each.space is Space.SHARED for each in awaited):
            return "shared memory"
    if cause is Cause.PIPE and does.space:
        return "shared memory" if does.space is Space.SHARED else "copies" if does.copies else "global loads"
    names = {Cause.WGMMA: "their own results", Cause.COPIES: "copies", Cause.BARRIER: "barriers"}
    return names.get(cause, "other instructions")


def _per_warp(simulation: Simulation, warps: int) -> dict[int, Mapping[Cause, float]]:
    return {
        position: {cause: cycles / warps for cause, cycles in causes.items()}
        for position, causes in simulation.lost.items()
    }


def _bound(prediction: Prediction, issued: int, warps: int) -> Bottleneck:
    banks, pipe = prediction.lost_to(Cause.BANK), max(prediction.pipes.values(), default=0)
    busiest = max(issued + banks, pipe)
    if prediction.lost_to(Cause.FETCH) > (1 - _SATURATED) * prediction.cycles:
        return Bottleneck.FETCH
    is_filled = _SATURATED * busiest * warps >= prediction.alone and not prediction.lost_to(Cause.WGMMA)
    if busiest >= _SATURATED * prediction.cycles or (is_filled and not prediction.lost_to(Cause.COPIES)):
        if pipe > issued + banks:
            return Bottleneck.PIPE
        return Bottleneck.BANKS if banks >= _NOTABLE_BANKS * prediction.cycles else Bottleneck.ISSUE
    if prediction.lost_to(Cause.COPIES) > (prediction.cycles - busiest) / 3:
        return Bottleneck.COPIES
    if prediction.lost_to(Cause.WGMMA) > (prediction.cycles - issued) / 3:
        return Bottleneck.WGMMA_WAITS
    if prediction.lost_to(Cause.BARRIER) > (prediction.cycles - issued) / 2:
        return Bottleneck.BARRIER
    return (
        Bottleneck.MEMORY_LATENCY
        if prediction.memory_wait > (prediction.alone - issued) / 2
        else Bottleneck.CHAIN
    )
