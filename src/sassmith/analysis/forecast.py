"""Predicts a whole kernel's cycles, loop by loop, so that two builds of it can be compared."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import compress
from operator import mul
from typing import NamedTuple

from sassmith.analysis.locality import miss_rates
from sassmith.analysis.traffic import dram_words, words_moved
from sassmith.diagnostics import SassmithError
from sassmith.ir import Function, build_function
from sassmith.ir.huge_angles import RESULT_IF_HUGE
from sassmith.isa.memo import Memo
from sassmith.isa.operation import Operation
from sassmith.machine.issues import PreparedLoop
from sassmith.machine.model import Machine
from sassmith.machine.simulator import Level, Pace, Workload, pace_of
from sassmith.program.flow import Flow, find_flow
from sassmith.program.graph import reach
from sassmith.program.kernel import Kernel
from sassmith.program.loops import Loop, find_loops, within_routine
from sassmith.semantics import Scope, Transfer, WgmmaStep, properties_of
from sassmith.targets.lanes import Lane

_HEAVY_TRAFFIC, _MANY_WARPS = 0.03, 8
"""Traffic is heavy from this many words a thread for each instruction, and this many warps hide latency."""
_MOST_WARPS = 4
"""The simulation takes longer with each warp. More are made up for by a nearer cache and by less waiting."""
_EFFORT = 1000
"""The issues that are spent on waiting for a short loop to settle."""
_SATURATED = 1.04
_RARELY = 0.25
_MINOR_SHARE = 0.1
"""Code that is less of the work than this is simulated with one warp. Outside loops, all its loads miss."""
_LONG_TRIP = 128
"""The trip count from which the remainder of an unrolled loop is reckoned, if no profile gives one."""
_BUSY_LANES = (Lane.ALU, Lane.HEAVY, Lane.TENSOR, Lane.SPECIAL, Lane.MEMORY)


def workload_of(warps: int, blocks: int) -> Workload:
    """The workload that stands for a launch. Many warps are given a nearer cache, since few are simulated."""
    return Workload(warps, blocks, Level.L2 if warps <= 2 * _MOST_WARPS else Level.L1)


@dataclass(frozen=True, slots=True)
class Outline:
    """What holds for every build of a kernel, by loop. The code outside loops comes first."""

    weights: tuple[float, ...]
    """How often each loop's body runs. With no profile, each loop is taken to run 32 times."""
    trips: tuple[float, ...]
    """How many iterations each loop does once it is entered."""
    taken: tuple[tuple[bool, ...], ...]
    """With a profile, whether each block of each loop runs in most iterations. Without one it is empty."""
    minor: tuple[bool, ...]
    has_traffic: bool
    """Whether the kernel moves much to or from DRAM for each instruction. Bandwidth is not modelled."""
    has_wgmma: bool
    is_pipelined: bool
    """Whether it multiplies matrices, and they or their copies are asynchronous."""
    has_barrier: bool
    spills: bool
    rare: tuple[bool, ...]
    """Whether each loop is in a slow path. A build may have such loops out of line, and so out of order."""

    @property
    def repeats(self) -> bool:
        """Whether a loop does much of the work."""
        return not all(self.minor[1:])

    def is_memory_bound(self, workload: Workload) -> bool:
        return self.has_traffic and workload.warps >= _MANY_WARPS and not self.spills


class Unrolled(NamedTuple):
    """A loop of a build that does `factor` of the original's iterations at once. A label names each loop."""

    main: str
    remainder: str | None
    """The loop that does the iterations that are left, or None if the main loop does them all."""
    factor: int
    ahead: int = 0
    """How many iterations the main loop loads ahead, and so leaves to the remainder."""


class Reshaping(NamedTuple):
    """How a build's control flow differs from the original's. Branches that are gone need no mention."""

    unrolled: Collection[Unrolled] = ()
    rare: Collection[str] = ()
    """The labels of blocks that seldom run. So does all that only they lead to."""
    skipped: Collection[int] = ()
    """The first positions of blocks that are taken not to run."""


@dataclass(frozen=True, slots=True)
class Forecast:
    """A build's cycles under one workload, with an entry for each loop of the original."""

    loops: tuple[Loop, ...]
    """The loop of the build that does most of each one's work."""
    weights: tuple[float, ...]
    cycles: tuple[float, ...]
    """A scheduler's cycles for one warp to do one of the original's iterations, without inner loops."""
    bounds: tuple[float, ...]
    """The cycles that issue or the busiest pipe would take for that in any order."""

    @property
    def total(self) -> float:
        return sum(weight * cycles for weight, cycles in zip(self.weights, self.cycles, strict=True))


def outline_of(
    kernel: Kernel, machine: Machine, executed: Sequence[int] = (), function: Function | None = None
) -> Outline:
    """`executed` is how many warps ran each instruction. Without it both arms of a branch count.

    `function` is the kernel's SSA form, if the caller has it already.
    """
    flow = find_flow(kernel)
    loops = find_loops(kernel, flow)
    rare = _rare_blocks(kernel, machine, flow, ())
    taken: list[tuple[bool, ...]] = []
    if executed and executed[0]:
        counts = [[executed[block.start] for block in loop.blocks] for loop in loops]
        weights = [max(each, default=0) / executed[0] for each in counts]
        trips = [_trip_count(loop, flow, executed) for loop in loops]
        taken = [tuple(count > _RARELY * max(each) for count in each) for each in counts]
        paths = [_positions(compress(loop.blocks, each)) for loop, each in zip(loops, taken, strict=True)]
    else:
        weights, trips = [loop.weight for loop in loops], [_LONG_TRIP] * len(loops)
        paths = [_usual_path(loop, rare) for loop in loops]
    work = list(map(mul, weights, map(len, paths)))
    runs = [(at, weight) for weight, path in zip(weights, paths, strict=True) for at in path]
    moved = Memo(words_moved).of_each(each.operation for each in kernel.instructions)
    # Most loops are cleared by counting every access, and then the SSA form is not needed.
    if has_traffic := sum(weight * moved[at] for at, weight in runs) > _HEAVY_TRAFFIC * sum(work):
        words = dram_words(function or build_function(kernel, machine, flow))
        has_traffic = sum(weight * words.get(at, 0) for at, weight in runs) > _HEAVY_TRAFFIC * sum(work)
    properties = set(map(properties_of, _operations(kernel, _positions(flow.reachable_blocks))))
    has_wgmma = any(each.wgmma is WgmmaStep.MULTIPLIES for each in properties)
    return Outline(
        tuple(weights),
        tuple(trips),
        tuple(taken),
        tuple(each < _MINOR_SHARE * sum(work) for each in work),
        has_traffic,
        has_wgmma,
        any(each.multiplies_matrices for each in properties)
        and any(each.is_asynchronous for each in properties),
        any(each.barrier is Scope.BLOCK for each in properties),
        bool(kernel.stack),
        tuple(_is_rare(loop, rare) for loop in loops),
    )


def forecast(
    kernel: Kernel,
    machine: Machine,
    outline: Outline,
    workloads: Sequence[Workload],
    reshaping: Reshaping | None = None,
) -> list[Forecast]:
    """The forecast for a build of the outline's kernel under each workload."""
    unrolled, rare_labels, skipped = reshaping or Reshaping()
    flow = find_flow(kernel)
    rare = _rare_blocks(kernel, machine, flow, rare_labels).union(skipped)
    busiest, rows = [], []
    for number, shares in enumerate(_shares(kernel, find_loops(kernel, flow), outline, unrolled, rare)):
        taken = outline.taken[number] if outline.taken else ()
        row = [0.0] * (1 + len(workloads))
        for order, (loop, share) in enumerate(shares):
            is_as_profiled = len(taken) == len(loop.blocks) and not rare_labels
            path = _positions(compress(loop.blocks, taken)) if is_as_profiled else _usual_path(loop, rare)
            if not path:
                times = [0.0] * len(row)
            else:
                is_minor = outline.minor[number] or (order > 0 and share < _MINOR_SHARE)
                times = _times(kernel, machine, path, workloads, bool(loop.depth), is_minor)
            row = [total + share * each for total, each in zip(row, times, strict=True)]
        busiest.append(shares[0][0])
        rows.append(row)
    bounds, *columns = zip(*rows, strict=True)
    return [Forecast(tuple(busiest), outline.weights, cycles, bounds) for cycles in columns]


def _shares(
    kernel: Kernel, loops: Sequence[Loop], outline: Outline, unrolled: Collection[Unrolled], rare: set[int]
) -> Iterator[list[tuple[Loop, float]]]:
    """For each loop of the original, the build's loops that do its work, with their runs for each of its."""
    labels = kernel.label_positions() if unrolled else {}

    def number_of(label: str) -> int:
        position = labels.get(label, -1)
        for number, loop in enumerate(loops):
            if loop.depth and any(position in block for block in loop.blocks):
                return number
        raise SassmithError(f"the label {label} is in no loop of {kernel.name}")

    mains = {number_of(each.remainder or each.main): (number_of(each.main), each) for each in unrolled}
    added = {main for main, each in mains.values() if each.remainder}
    kept = [number for number in range(len(loops)) if number not in added]
    if len(kept) != len(outline.trips):
        raise SassmithError(f"this build of {kernel.name} does not have the loops of the original")
    if sum(_is_rare(loops[number], rare) for number in kept) == sum(outline.rare):
        kinds = [
            iter([each for each in kept if _is_rare(loops[each], rare) is kind]) for kind in (False, True)
        ]
        kept = [next(kinds[is_rare]) for is_rare in outline.rare]
    for number, trips in zip(kept, outline.trips, strict=True):
        if number not in mains:
            yield [(loops[number], 1)]
            continue
        main, (_, remainder, factor, ahead) = mains[number]
        left = 0.0
        if remainder:
            left = 1 if trips < factor + ahead else ((factor - 1) / 2 + ahead) / trips
        yield [(loops[main], (1 - left) / factor)] + [(loops[number], left)] * bool(left)


def _times(
    kernel: Kernel,
    machine: Machine,
    path: Sequence[int],
    workloads: Sequence[Workload],
    repeats: bool,
    is_minor: bool,
) -> list[float]:
    """The cycles of one warp's iteration: the fewest in any order, and then those under each workload."""
    is_near = all(each.level is Level.L1 for each in workloads)
    misses = (
        None if is_near or (is_minor and not repeats) else miss_rates(kernel, machine, path, repeats=repeats)
    )
    loop = PreparedLoop(kernel, machine, path, repeats=repeats, misses=misses)
    times = [_bound(loop)]
    paces: dict[Workload, Pace] = {}
    for warps, blocks, level in workloads:
        few = 1 if is_minor else min(warps, _MOST_WARPS)
        played = Workload(few, min(blocks, few), level if loop.reaches_memory else Level.L1)
        fewer = next((each for each in paces if _saturates(each, paces[each], played, times[0])), None)
        if played not in paces and not fewer:
            paces[played] = pace_of(loop, played, _EFFORT if few > 1 else 0)
        played = fewer or played
        times.append(_with_more_warps(paces[played], played.warps, warps, times[0]))
    return times


def _saturates(played: Workload, pace: Pace, wanted: Workload, bound: float) -> bool:
    """Whether fewer warps than are wanted, with loads no nearer, already leave the scheduler no slack."""
    is_harder = 1 < played.warps <= wanted.warps and wanted.level in (Level.L1, played.level)
    return is_harder and pace.cycles <= _SATURATED * max(bound * played.warps, pace.issued + pace.halted)


def _with_more_warps(pace: Pace, simulated: int, warps: int, bound: float) -> float:
    """A warp's cycles where other warps fill the waits. Nothing fills a halt of the scheduler."""
    floor = max(bound, (pace.issued + pace.halted) / simulated)
    return floor + max(pace.cycles / simulated - floor, 0) * (simulated / warps) ** 2


def _bound(loop: PreparedLoop) -> float:
    """The cycles that issue or the busiest pipe takes."""
    busy = [0] * len(Lane)
    for cost in loop.costs:
        if cost.known:
            busy[cost.lane] += cost.interval
    busy[Lane.HEAVY] += busy[Lane.BOTH]
    cores = busy[Lane.EITHER] / loop.machine.core.arithmetic_rate
    return max(len(loop.costs) - loop.pairs, cores, *(busy[lane] for lane in _BUSY_LANES))


def _trip_count(loop: Loop, flow: Flow, executed: Sequence[int]) -> float:
    """A loop's iterations for each entry. The instruction that leads into it runs at least once for each."""
    if not loop.depth:
        return 1
    start = loop.blocks[0].start
    entries = sum(executed[at] for at in flow.predecessors[start] if at < start)
    return max(executed[start] / entries, 1) if entries else _LONG_TRIP


def _is_rare(loop: Loop, rare: Collection[int]) -> bool:
    return bool(loop.depth) and all(block.start in rare for block in loop.blocks)


def _rare_blocks(kernel: Kernel, machine: Machine, flow: Flow, labels: Collection[str]) -> set[int]:
    """The starts of the slow paths, and of the blocks that only the given labels lead to."""
    blocks = {block.start: block for block in flow.reachable_blocks}
    rare = set()
    for start, block in blocks.items():
        if start and _is_slow_path(kernel, block):
            rare.add(start)
            # The block to which the call returns is as rare, if the usual path jumps over both.
            if block.stop in blocks and blocks[block.stop].stop in flow.successors[start - 1]:
                rare.add(block.stop)
    if any(RESULT_IF_HUGE[each] is not None for each in _operations(kernel, range(len(kernel.instructions)))):
        function = build_function(kernel, machine, flow)
        rare.update(function.starts[number] for number in function.cfg.rare)
    if labels:
        positions = kernel.label_positions()
        named = {positions[label] for label in labels if label in positions}
        # Calls are stepped over, since a return would also lead to the rare callers of its subroutine.
        onward = [within_routine(kernel, flow, position) for position in range(len(kernel.instructions))]
        rare.update(blocks.keys() & (reach(onward, named) - reach(onward, [0], named.__contains__)))
    return rare


def _is_slow_path(kernel: Kernel, block: range) -> bool:
    """Whether the block ends in a call, as for a division, or takes a diverged warp through a shuffle."""
    operations = _operations(kernel, block)
    properties = set(map(properties_of, operations))
    calls = any(properties_of(each).transfer is Transfer.CALL and not each.guard for each in operations[-1:])
    return calls or any(each.opens_collective or each.closes_collective for each in properties)


def _usual_path(loop: Loop, rare: Collection[int]) -> list[int]:
    return _positions(block for block in loop.blocks if block.start not in rare)


def _positions(blocks: Iterable[range]) -> list[int]:
    return [position for block in blocks for position in block]


def _operations(kernel: Kernel, positions: Iterable[int]) -> list[Operation]:
    return [each for at in positions if isinstance(each := kernel.instructions[at].operation, Operation)]
