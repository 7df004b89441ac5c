"""Rules that find loops which the passes `unroll`, `pipeline` and `flatten` would speed up."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import pairwise
from math import ceil, floor, log2

from sassmith import rules
from sassmith.analysis.chains import holds_back_loads
from sassmith.analysis.dataflow import PREDICATES
from sassmith.analysis.finding import Waste
from sassmith.analysis.locality import is_global_load
from sassmith.analysis.regions import Region
from sassmith.analysis.rules.launches import StarvedLaunch, starved_launches
from sassmith.analysis.rules.scheduling import serial_chains_in
from sassmith.analysis.rules.words import count
from sassmith.analysis.study import RegionStudy, Study
from sassmith.ir import uniformity, users
from sassmith.isa.operation import Operation
from sassmith.program.graph import reach
from sassmith.semantics import BarrierUse, Properties, Transfer
from sassmith.targets.units import Pipe

_WORTH_OVERLAPPING = 1 / 3
"""Overlapping iterations must save this part of a loop's time."""
_LARGEST_FACTOR = 16
_LONGEST_ARMS = 32
_LEAST_SHARE = 0.05


def latency_bound_loops(study: Study) -> Iterator[Waste]:
    """Finds loops that mostly wait, though their iterations hardly depend on each other."""
    for loop, launch, saving in _overlappable(study, supposed=False):
        prediction, path = loop.prediction, loop.region.path
        if (call := _unrolling(study, loop, launch)) and not serial_chains_in(study, loop):
            scale = saving * prediction.cycles / sum(prediction.lost_alone.values())
            yield Waste(
                "latency-bound-loop",
                f"iterations run one after another while {launch.idle_registers} registers are idle: a warp "
                f"takes {prediction.alone:,.0f} cycles for {len(path):,} instructions",
                f"{_command(study, launch, call)} overlaps them",
                {position: cycles * scale for position, cycles in prediction.lost_alone.items()},
                position=path[-1],
                least_share=_LEAST_SHARE,
            )


def exposed_loads(study: Study) -> Iterator[Waste]:
    """Finds loops that wait for loads which could have been issued an iteration earlier."""
    for loop, launch, saving in _overlappable(study, supposed=False):
        prediction = loop.prediction
        if loads := _early_loads(study, loop):
            waited = prediction.memory_wait
            scale = min(saving / waited, 1 / prediction.alone) * prediction.cycles
            costs = {position: cycles * scale for position, cycles in prediction.memory_waits.items()}
            yield Waste(
                "exposed-load",
                f"a warp waits {waited:,.0f} of an iteration's {prediction.alone:,.0f} cycles for "
                f"{count(len(loads), 'load')} that could start earlier",
                f"{_command(study, launch, _pipelining(study, loop))} loads iterations ahead",
                dict.fromkeys(loads, 0.0) | costs,
                position=loads[0],
                least_share=_LEAST_SHARE,
            )


def small_grid_notes(study: Study) -> Iterator[str]:
    """Names the passes that would help in a small grid. That holds for too many loops to be a finding."""
    for loop, launch, _ in _overlappable(study, supposed=True):
        calls = _unrolling(study, loop, launch), _pipelining(study, loop) if _early_loads(study, loop) else ""
        if any(calls):
            yield (
                f"in a small grid, loop {loop.region.number} waits on latency, and "
                f"{' or '.join(filter(None, calls))} would help; --blocks-per-sm says how much"
            )


def _unrolling(study: Study, loop: RegionStudy, launch: StarvedLaunch) -> str:
    """The call that unrolls the loop far enough to fill its waits, or nothing if two copies do not fit."""
    code, path = study.code, loop.region.path
    cached = code.machine.target.timing.front_end.outer_caches[0][0]
    loaded = sum(code.traits[at].writes.bit_count() for at in path if code.properties[at].is_load)
    fitting = min(cached / len(path), 1 + launch.idle_registers / max(loaded, 1), _LARGEST_FACTOR)
    slack = loop.prediction.alone / launch.warps / loop.prediction.floor
    doublings = min(ceil(log2(slack)) + 1, floor(log2(fitting)))
    if doublings <= 0:
        return ""
    if code.machine.target.is_pre_volta:
        return f"`#pragma unroll {2**doublings}`"
    return f"unroll({2**doublings}, loop={loop.region.number})"


def _pipelining(study: Study, loop: RegionStudy) -> str:
    if study.code.machine.target.is_pre_volta:
        return "a software pipeline in the source"
    return f"pipeline(loop={loop.region.number})"


def _command(study: Study, launch: StarvedLaunch, call: str) -> str:
    """Before Volta `opt` reshapes no loop, so there the remedy is one for the source."""
    if study.code.machine.target.is_pre_volta:
        return call
    bounds = f"--threads {study.footprint.threads} --blocks-per-sm {launch.blocks}"
    return f"`sassmith opt {bounds} --passes '{call}'`"


def _overlappable(study: Study, *, supposed: bool) -> Iterator[tuple[RegionStudy, StarvedLaunch, float]]:
    """Yields the loops that gain if iterations overlap, with the launch and the part of the time saved."""
    for before, loop in pairwise([None, *study.loops]):
        assert loop
        path, prediction = loop.region.path, loop.prediction
        launch = next((each for each in starved_launches(study, loop) if each.is_supposed == supposed), None)
        if not launch or not loop.region.innermost or loop.share < _LEAST_SHARE:
            continue
        if (
            (before and _is_remainder(study, loop, before))
            or not _counts(study, path)
            or _is_ordered(study, path)
        ):
            continue
        # What a second iteration adds to the longest chain is what each has to wait for of the one before.
        recurrence = study.predictor.dependences(path * 2).longest_chain().cycles - prediction.chain.cycles
        now = study.predictor.simulate(path, launch.warps).cycles
        saving = 1 - max(recurrence, prediction.floor * launch.warps) / now
        if saving >= _WORTH_OVERLAPPING:
            yield loop, launch, saving


def _is_remainder(study: Study, loop: RegionStudy, before: RegionStudy) -> bool:
    """Whether the loop looks like what finishes the unrolled one before it. A profile would know better."""

    def work(region: Region) -> set[Properties]:
        properties = (study.code.properties[at] for at in region.path)
        return {each for each in properties if each.space or each.float_bits > 16}

    is_shorter = len(loop.region.path) < len(before.region.path) and loop.region.depth == before.region.depth
    return not study.is_sampled and is_shorter and work(loop.region) == work(before.region)


def _counts(study: Study, path: Sequence[int]) -> bool:
    """Whether the branch that closes the loop tests a counter, so that iterations can be counted ahead."""
    inputs = study.predictor.dependences([*path, *path]).inputs
    steps = reach([list(each) for each in inputs], inputs[-1])
    operations = (study.code.operations[path[step % len(path)]] for step in steps)
    return bool(steps) and all(map(_is_counting, operations))


def _is_counting(operation: Operation) -> bool:
    if total := rules.read_sum(operation) or rules.read_wide_sum(operation):
        return not any(term.shift for term in total.terms)
    logic = rules.read_logic(operation)
    return bool(rules.read_comparison(operation) or (logic and logic.result.file in PREDICATES))


def _is_ordered(study: Study, path: Sequence[int]) -> bool:
    """Whether a barrier, a matrix product or a store that may alias keeps the next iteration's work back."""
    code = study.code
    if any(code.properties[at].orders_memory or code.properties[at].multiplies_matrices for at in path):
        return True
    accesses = [at for at in path if code.traits[at].unit.pipe is Pipe.MEMORY]
    loads = (code.properties[at] for at in accesses if code.properties[at].reads_memory)
    has_store = any(holds_back_loads(code.properties[at]) for at in accesses)
    return has_store and any(not load.is_read_only for load in loads)


def _early_loads(study: Study, loop: RegionStudy) -> list[int]:
    """If the loop waits much for global loads, those whose addresses come from no such load."""
    if loop.prediction.memory_wait < _WORTH_OVERLAPPING * loop.prediction.alone:
        return []
    path, found = loop.region.path, []
    is_loaded: list[bool] = []
    for step, inputs in enumerate(study.predictor.dependences(path * 2).inputs):
        is_load = is_global_load(study.code.properties[path[step % len(path)]])
        depends = any(is_loaded[each] for each in inputs)
        is_loaded.append(is_load or depends)
        if is_load and not depends and step >= len(path):
            found.append(path[step - len(path)])
    return found


def short_branches(study: Study) -> Iterator[Waste]:
    """Finds loops that spend much time on splitting and gathering a warp for a few instructions."""
    code = study.code
    for loop in study.loops if not study.is_unoptimised else ():
        openings = (at for at in loop.region.path if code.properties[at].convergence is BarrierUse.SETS)
        diamonds = list(filter(None, (_steering(study, at) for at in openings)))
        # A lone slow path has no other fast path to share a region with.
        if len(diamonds) > 1 or (diamonds and not _calls(study, diamonds[0])):
            steering = {at for each in diamonds for at in each}
            # The pause after a branch is charged to the instruction that ends it.
            positions = steering.union(*(code.flow.successors[at] for at in steering))
            yield Waste(
                "short-branches",
                f"{count(len(diamonds), 'short divergent branch', 'short divergent branches')} in each "
                "iteration: the arms run one after another, and no instruction can be moved past them",
                f"`sassmith opt --passes 'flatten(loop={loop.region.number})'` runs them as straight code",
                {at: study.cycles[at] - (at not in steering) for at in sorted(positions)},
                position=next(at for at in diamonds[0] if code.properties[at].transfer),
                least_share=_LEAST_SHARE,
            )


def _steering(study: Study, opening: int) -> list[int]:
    """The instructions that steer the diamond which this one opens, if it is short and could be flattened."""
    function, nodes = study.function, study.function.nodes
    closings = [at for value in nodes[opening].results for at in users(function).positions[value]]
    if len(closings) != 1 or nodes[closings[0]].shape.properties.convergence is not BarrierUse.GATHERS:
        return []
    first, last = function.block_at[opening], function.block_at[closings[0]]
    branch = function.starts[first + 1] - 1
    if not 0 < closings[0] - branch <= _LONGEST_ARMS or uniformity(function).varying.isdisjoint(
        nodes[branch].sources
    ):
        return []
    arms = reach(
        function.cfg.successors, function.blocks[first].successors, lambda block: not first < block < last
    )
    if any(
        not first < each <= last or each <= block
        for block in (first, *arms)
        for each in function.blocks[block].successors
    ):
        return []
    inside = range(branch, closings[0])
    transfers = [
        at for at in inside if nodes[at].shape.properties.transfer in (Transfer.BRANCH, Transfer.CALL)
    ]
    is_arithmetic = all(nodes[at].shape.is_speculatable for at in inside if at not in transfers)
    return [opening, *transfers, *closings] if is_arithmetic else []


def _calls(study: Study, positions: list[int]) -> bool:
    return any(study.code.properties[at].transfer is Transfer.CALL for at in positions)
