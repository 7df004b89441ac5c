"""Which plans are worth building for a kernel, and whether the best of them is worth keeping."""

from __future__ import annotations

from collections.abc import Iterator, Sequence, Set
from dataclasses import dataclass, replace
from math import prod
from statistics import geometric_mean
from typing import NamedTuple

from sassmith.analysis.forecast import Forecast, Outline, Reshaping, forecast, outline_of, workload_of
from sassmith.checks.hazards import HazardError
from sassmith.codegen.registers.limits import OverBudgetError
from sassmith.codegen.scheduling.wgmma_order import Overlap
from sassmith.diagnostics import SassmithError
from sassmith.ir import build_function
from sassmith.isa.operation import Operation
from sassmith.machine.costs import Level
from sassmith.machine.model import Machine
from sassmith.machine.simulator import Workload
from sassmith.optimizer.launch_bounds import (
    LaunchPlan,
    block_sizes,
    measured_budgets,
    plan_launch,
    registers_of,
    resident_blocks,
)
from sassmith.optimizer.rebuilding import LeftAloneError, Rebuilder, prove
from sassmith.optimizer.settings import Bounds, Observed
from sassmith.optimizer.shaping import Plan
from sassmith.passes.flattening import longer_arms
from sassmith.passes.intents import Pass
from sassmith.passes.loops.labels import unrolled_loops
from sassmith.passes.merge_slow_paths import rare_labels
from sassmith.program.instruction import Instruction
from sassmith.program.kernel import Kernel
from sassmith.program.loops import Loop
from sassmith.report.kernel_summary import KernelSummary
from sassmith.semantics import Scope, properties_of
from sassmith.targets.occupancy import warps_on_a_scheduler

_USUAL = Plan(balances=True, hiding=1)
_FLATTENED = replace(_USUAL, flattens=True)
_CLEAR_GAIN = 1.15
"""Code with branches seldom gains this much unless it is flattened."""
_UNROLLING = 640
_OVERLAPS = (Overlap(2, defers=True), Overlap(1))
_ROTATIONS = (0.3, 0.5)
_FALLBACKS = (Plan(hiding=1), Plan(), Plan(tidies=False))
"""Each asks less of the registers and of the proof than the one before."""
_LEAST_GAIN_OF_A_STEP = 1.03
"""Unrolling and rotation are kept only if each gains this much."""
_SLACK = 1.12
"""A loop that takes this much longer than its busiest pipe is worth another plan."""
_SLACK_WORTH_UNROLLING, _SLACK_WORTH_TUNING = 1.04, 2
# The simulator is not to be believed about less than these, and it knows nothing of DRAM's bandwidth.
_LEAST_GAIN, _LEAST_GAIN_OF_SOME_LAUNCH = 1.012, 1.04
_LEAST_GAIN_WITH_TRAFFIC, _LEAST_GAIN_OF_A_PIPELINE = 1.1, 1.09
_MOST_LOSS, _MOST_LOSS_OUTSIDE_LOOPS = 1.02, 1.25
_NOTABLE_SHARE = 0.1
_MUCH_SHORTER = 0.8


class Build(NamedTuple):
    kernel: Kernel
    forecasts: Sequence[Forecast]
    """One for each load."""

    @property
    def cycles(self) -> float:
        return geometric_mean(each.total or 1 for each in self.forecasts)


@dataclass(frozen=True, slots=True)
class _Judge:
    """Compares builds of one kernel under each load that it may meet, the lightest first."""

    machine: Machine
    outline: Outline
    loads: Sequence[Workload]
    knows_launch: bool
    labels: Set[str]
    """The original's labels. Those that a build adds say how its control flow differs."""

    def assess(self, kernel: Kernel) -> Build:
        added = kernel.label_positions().keys() - self.labels
        reshaping = Reshaping(list(unrolled_loops(added)), rare_labels(added))
        return Build(kernel, forecast(kernel, self.machine, self.outline, self.loads, reshaping))

    def gains(self, original: Build, build: Build) -> bool:
        """Whether it gains under some load, and loses under none."""
        pairs = list(zip(original.forecasts, build.forecasts, strict=True))
        least = _LEAST_GAIN if self.knows_launch else _LEAST_GAIN_OF_SOME_LAUNCH
        counted = pairs[:1] if self.outline.has_traffic else pairs  # a full grid waits for DRAM in any order
        if self.outline.is_pipelined:  # such kernels are written for full grids
            least, counted = _LEAST_GAIN_OF_A_PIPELINE, counted[-1:]
        elif self.knows_launch and self.outline.has_traffic:
            least = _LEAST_GAIN_WITH_TRAFFIC
        gains = any(after.total * least <= before.total for before, after in counted)
        # Far fewer instructions save issue slots for other kernels, and the instruction cache.
        gains = gains or len(build.kernel.instructions) <= _MUCH_SHORTER * len(original.kernel.instructions)
        return gains and not any(_loses(*each) for each in pairs) and not self._may_waste(original, build)

    def _may_waste(self, original: Build, build: Build) -> bool:
        """Whether converted branches lose if whole warps take their shortest arms, and no profile says."""
        labels = build.kernel.label_positions().keys()
        if self.outline.taken or labels >= self.labels:
            return False
        reshaping = Reshaping(skipped=longer_arms(build_function(original.kernel, self.machine), labels))
        lucky = forecast(original.kernel, self.machine, self.outline, self.loads, reshaping)
        return any(map(_loses, lucky, build.forecasts))


def choose(
    kernel: Kernel, machine: Machine, bounds: Bounds, passes: Sequence[Pass], observed: Observed | None
) -> tuple[Kernel | None, KernelSummary]:
    """The best build, proved equal, or None if the kernel is to stay as it is."""
    outline = outline_of(kernel, machine, observed.executed if observed else ())
    launch, loads = _launch_and_loads(kernel, machine, outline, bounds, observed)
    judge = _Judge(
        machine, outline, loads, bool(observed or bounds.blocks_per_sm), kernel.label_positions().keys()
    )
    # What the user asks for is done whether or not it is predicted to gain.
    required = bool(passes) or launch.budget < launch.registers
    summary = KernelSummary(kernel.name, machine.target.name, (launch.registers, launch.registers))
    # Tiles that stream through barriers are written for full grids. A plain loop may well get a small one.
    fills_the_gpu = judge.knows_launch or outline.has_barrier or not outline.repeats
    if not required and fills_the_gpu and outline.is_memory_bound(loads[-1]):
        return None, replace(summary, reason="no gain is predicted: it is likely bound by memory")
    original = judge.assess(kernel)
    try:
        best = _Search(Rebuilder(kernel, machine, launch, passes), judge, original, bool(passes)).best(
            required
        )
    except LeftAloneError as error:
        best, summary = original, replace(summary, reason=error.reason)
    return None if best is original else best.kernel, replace(
        summary,
        registers=(launch.registers, registers_of(best.kernel, machine)),
        cycles=(original.cycles, best.cycles),
        worth_tuning=not judge.knows_launch and _would_wait_in_a_small_grid(best, launch, machine),
    )


def _launch_and_loads(
    kernel: Kernel, machine: Machine, outline: Outline, bounds: Bounds, observed: Observed | None
) -> tuple[LaunchPlan, list[Workload]]:
    if observed and not bounds.blocks_per_sm:
        if bounds.threads:
            observed = replace(observed, only_sizes=tuple(block_sizes(kernel, bounds.threads)))
        budget = bounds.max_registers or measured_budgets(kernel, machine, observed)[0]
        blocks = resident_blocks(kernel, machine, observed)
        load = workload_of(warps_on_a_scheduler(machine.target, observed.threads, blocks), blocks)
        return plan_launch(kernel, machine, replace(bounds, max_registers=budget)), [load]
    launch = plan_launch(kernel, machine, bounds)
    full = workload_of(launch.warps, launch.blocks)
    if bounds.blocks_per_sm:
        return launch, [full]
    fewest = warps_on_a_scheduler(machine.target, block_sizes(kernel, bounds.threads)[0], 1)
    cached = [] if outline.has_traffic else [Workload(min(max(fewest, 2), full.warps), 1, Level.L1)]
    return launch, list(dict.fromkeys((Workload(fewest, 1, Level.L2), *cached, full)))


class _Search:
    """Each plan costs about three times as much as ptxas takes, so few are tried."""

    def __init__(self, rebuilder: Rebuilder, judge: _Judge, original: Build, has_passes: bool) -> None:
        self._rebuilder, self._judge, self._original = rebuilder, judge, original
        self._refusals = (OverBudgetError, HazardError) if has_passes else (SassmithError,)
        """The errors that rule out a plan. Any other may come from the user's pass, and ends the search."""
        self._refusal: LeftAloneError | None = None
        """Why the latest build that failed did so."""
        self._built: list[Build] = []

    def best(self, required: bool) -> Build:
        """Proved equal, and predicted to gain unless `required`. Raises `LeftAloneError` if there is none."""
        for build in self._builds():
            if required or self._judge.gains(self._original, build):
                try:
                    prove(self._original.kernel, build.kernel, self._judge.machine)
                    return build
                except LeftAloneError as error:
                    self._refusal = error
        if self._refusal:
            raise self._refusal
        gains = any(
            _LEAST_GAIN_OF_SOME_LAUNCH * after.total < before.total
            for each in self._built
            for before, after in zip(self._original.forecasts, each.forecasts, strict=True)
        )
        raise LeftAloneError("no gain is predicted" + " without a loss in some other launch or loop" * gains)

    def _builds(self) -> Iterator[Build]:
        """The most promising first. Plainer ones follow for as long as the last was refused."""
        plan, best = self._first_build()
        shaped = plan
        if self._judge.outline.has_wgmma:
            for overlap in _OVERLAPS:
                self._build(replace(plan, balances=False, overlap=overlap))
            best = None  # such loops have barriers, and are neither unrolled nor rotated
            self._refusal = None if self._built else self._refusal
        if best and (idle := _labels_of_idle_loops(best)):
            unrolled = replace(
                plan,
                unrolling=_UNROLLING,
                pipelines=True,
                loops=idle,
                is_cautious=not self._judge.outline.taken,
            )
            build = self._build(unrolled)
            if build and build.cycles * _LEAST_GAIN > best.cycles:  # not worth its slower proof
                self._built.pop()
            if build and self._improves(best, build):
                best, shaped = build, unrolled
            elif not self._judge.outline.has_traffic:
                for rotation in _ROTATIONS:
                    build = self._build(replace(plan, rotation=rotation)) if _has_slack(best) else None
                    if not (build and self._improves(best, build)):
                        break
                    best = build
        if best and self._judge.knows_launch and _labels_of_idle_loops(best):
            self._build(replace(shaped, prefetches=True))
        if best:
            self._build(replace(shaped, reduces=True))
            is_loss = any(map(_loses, self._original.forecasts, best.forecasts))
            if is_loss and not self._judge.outline.has_traffic:  # the new order may be to blame
                self._build(replace(plan, hiding=0))
            self._refusal = None
        yield from sorted(self._built, key=lambda each: each.cycles)
        for plainer in (_USUAL, *_FALLBACKS):
            if self._refusal and (build := self._build(plainer)):
                self._refusal = None
                yield build

    def _first_build(self) -> tuple[Plan, Build | None]:
        """The usual plan, flattened if that is better, and its build."""
        flat = self._build(_FLATTENED) if self._rebuilder.shaper.can_flatten else None
        if flat and not self._judge.gains(self._original, flat):
            flat = None
        if flat and flat.cycles * _CLEAR_GAIN <= self._original.cycles:
            return _FLATTENED, flat
        plain = self._build(_USUAL)
        return (_FLATTENED, flat) if flat and not (plain and plain.cycles <= flat.cycles) else (_USUAL, plain)

    def _improves(self, best: Build, build: Build) -> bool:
        return build.cycles * _LEAST_GAIN_OF_A_STEP <= best.cycles

    def _build(self, plan: Plan) -> Build | None:
        """None if it cannot be built, or has been already."""
        try:
            kernel = self._rebuilder.build(plan)
        except self._refusals as error:
            self._refusal = LeftAloneError(error.diagnostics[0].message)
            return None
        if any(each.kernel is kernel for each in self._built):
            return None
        self._built.append(self._judge.assess(kernel))
        return self._built[-1]


def _idle_loops(forecasts: Sequence[Forecast], slack: float) -> Iterator[Loop]:
    """The loops that matter under the first load, and take `slack` times as long as their busiest pipe.

    Both times are geometric means over the loads, as a build's gain is.
    """
    first = forecasts[0]
    for at, loop in enumerate(first.loops):
        if loop.depth and first.weights[at] * first.cycles[at] > _NOTABLE_SHARE * first.total:
            cycles = prod(each.cycles[at] for each in forecasts)
            if cycles > prod(slack * each.bounds[at] for each in forecasts):
                yield loop


def _labels_of_idle_loops(build: Build) -> frozenset[str]:
    blocks = (block for loop in _idle_loops(build.forecasts, _SLACK_WORTH_UNROLLING) for block in loop.blocks)
    return frozenset(label for block in blocks for label in build.kernel.instructions[block.start].labels)


def _has_slack(build: Build) -> bool:
    """Whether a loop that could be rotated leaves its busiest pipe idle, under the heaviest load."""
    instructions = build.kernel.instructions
    return any(
        len(loop.blocks) == 1 and not any(_is_barrier_or_fence(instructions[at]) for at in loop.blocks[0])
        for loop in _idle_loops(build.forecasts[-1:], _SLACK)
    )


def _is_barrier_or_fence(instruction: Instruction) -> bool:
    if not isinstance(instruction.operation, Operation):
        return False
    properties = properties_of(instruction.operation)
    return properties.barrier is Scope.BLOCK or bool(properties.fence)


def _would_wait_in_a_small_grid(build: Build, launch: LaunchPlan, machine: Machine) -> bool:
    """Whether one block alone would leave a loop mostly idle, and could have more registers."""
    alone = Observed(block_sizes(build.kernel)[0], blocks=1)
    is_idle = any(_idle_loops(build.forecasts[:1], _SLACK_WORTH_TUNING))
    return is_idle and measured_budgets(build.kernel, machine, alone)[0] > launch.budget


def _loses(before: Forecast, after: Forecast) -> bool:
    """Any loop may be the one that matters, so none of any size may lose."""
    return after.total > _MOST_LOSS * before.total or any(
        new > (_MOST_LOSS if loop.depth else _MOST_LOSS_OUTSIDE_LOOPS) * old
        and weight * new >= _NOTABLE_SHARE * after.total
        for loop, weight, old, new in zip(
            before.loops, before.weights, before.cycles, after.cycles, strict=True
        )
    )
