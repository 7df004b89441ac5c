"""`sassmith.optimize`."""

from __future__ import annotations

import multiprocessing
from collections.abc import Callable, Collection, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, replace

from sassmith.api.launch_bounds import Bounds, Launch, plan_launch, registers_of
from sassmith.api.module import Module, about
from sassmith.api.rebuilding import LeftAloneError, Plan, Rebuilder, prove, refuse_unknown
from sassmith.checks.hazards import HazardError
from sassmith.machine.forecast import Forecast, forecast
from sassmith.machine.model import Machine, load_machine
from sassmith.passes.intents import Pass
from sassmith.passes.registers.limits import OverBudgetError
from sassmith.program.kernel import Kernel, Program
from sassmith.report.optimization import KernelSummary

_PLANS = (Plan(balances=True, hiding=1), Plan(hiding=1), Plan(), Plan(tidies=False))
_GOOD_ENOUGH = 1.03
# The simulator is not to be believed about less than these, and it knows nothing of bandwidth.
_LEAST_GAIN, _LEAST_GAIN_WITH_TRAFFIC = 1.012, 1.1
_HEAVY_TRAFFIC, _MANY_WARPS = 0.03, 8
_MOST_LOSS, _MOST_LOSS_OUTSIDE_LOOPS = 1.02, 1.25
_NOTABLE_SHARE = 0.1


def optimize(
    module: Module,
    *,
    threads: int | None = None,
    blocks_per_sm: int | None = None,
    max_registers: int | None = None,
    shared_memory: int = 0,
    passes: Sequence[Pass] = (),
    kernel: str | Collection[str] | None = None,
    jobs: int = 1,
    report: Callable[[KernelSummary], object] | None = None,
) -> Module:
    """A module whose kernels are predicted to be faster, and proved to compute the same bits.

    `kernel` is a pattern for those that may change, or their names. `report` is called for each, in order,
    as it is finished.
    """
    bounds = Bounds(threads, blocks_per_sm, max_registers, shared_memory)
    module = module.completed()
    if isinstance(kernel, str):
        kernel = [each.name for each in module.select(kernel).kernels]
    chosen = None if kernel is None else set(kernel)
    work = _Work(
        [each for each in module.kernels if chosen is None or each.name in chosen],
        module.program,
        bounds,
        passes,
    )
    results = {}
    with about(module.filename):
        for result, summary in work.results(jobs):
            if result:
                results[summary.name] = result
            if report:
                report(summary)
    kernels = tuple(results.get(each.name, each) for each in module.kernels)
    return replace(module, program=replace(module.program, kernels=kernels)) if results else module


@dataclass(frozen=True, slots=True)
class _Work:
    kernels: Sequence[Kernel]
    program: Program
    bounds: Bounds
    passes: Sequence[Pass]

    def results(self, jobs: int) -> Iterator[tuple[Kernel | None, KernelSummary]]:
        numbers = range(len(self.kernels))
        if min(jobs, len(numbers)) < 2:
            yield from map(self.do, numbers)
            return
        # Forked, so that neither the kernels nor the user's passes have to be pickled.
        context = multiprocessing.get_context("fork")
        with ProcessPoolExecutor(min(jobs, len(numbers)), context, _inherited.append, (self,)) as pool:
            yield from pool.map(_do_inherited, numbers)

    def do(self, number: int) -> tuple[Kernel | None, KernelSummary]:
        kernel, machine = self.kernels[number], load_machine(self.program.target)
        registers = registers_of(kernel, machine)
        summary = KernelSummary(kernel.name, machine.target, (registers, registers))
        try:
            refuse_unknown(kernel, machine, self.program)
            launch = plan_launch(kernel, machine, self.bounds)
            before = forecast(kernel, machine, launch.warps, launch.blocks)
            summary = replace(summary, cycles=(before.total, before.total))
            # What the user asks for is done whether or not it is predicted to gain.
            required = bool(self.passes) or launch.budget < registers
            if (
                not required
                and before.global_share > _HEAVY_TRAFFIC
                and launch.warps >= _MANY_WARPS
                and not kernel.stack
            ):
                raise LeftAloneError("no gain is predicted: it has many warps, and is likely bound by memory")
            result, after = _best(kernel, machine, launch, self.passes, before, required=required)
        except LeftAloneError as error:
            return None, replace(summary, reason=error.reason)
        return result, KernelSummary(
            kernel.name,
            machine.target,
            (registers, registers_of(result, machine)),
            (before.total, after.total),
        )


_inherited: list[_Work] = []


def _do_inherited(number: int) -> tuple[Kernel | None, KernelSummary]:
    with about(""):
        return _inherited[0].do(number)


def _best(
    kernel: Kernel,
    machine: Machine,
    launch: Launch,
    passes: Sequence[Pass],
    before: Forecast,
    *,
    required: bool,
) -> tuple[Kernel, Forecast]:
    """The plans are tried until one is good enough, since each costs about as much time as ptxas takes."""
    rebuilder = Rebuilder(kernel, machine, launch, passes)
    built: dict[int, tuple[Kernel, Forecast]] = {}
    refusal = LeftAloneError("no gain is predicted")
    for plan in _PLANS:
        if not plan.tidies and built:
            break
        try:
            candidate = rebuilder.build(plan)
        except (OverBudgetError, HazardError) as error:
            failure = LeftAloneError(error.diagnostics[0].message)
            continue
        if id(candidate) not in built:
            built[id(candidate)] = (
                candidate,
                forecast(candidate, machine, launch.warps, launch.blocks, before),
            )
        least = min(after.total for _, after in built.values())
        if not plan.balances and (
            least * _GOOD_ENOUGH < before.total or before.global_share > _HEAVY_TRAFFIC
        ):
            break
    if not built:
        raise failure
    for candidate, after in sorted(built.values(), key=lambda each: each[1].total):
        if required or _gains(before, after):
            try:
                prove(kernel, candidate, machine)
                return candidate, after
            except LeftAloneError as error:
                refusal = error
    raise refusal


def _gains(before: Forecast, after: Forecast) -> bool:
    """Any loop may be the one that matters, so none of any size may lose."""
    least = _LEAST_GAIN_WITH_TRAFFIC if before.global_share > _HEAVY_TRAFFIC else _LEAST_GAIN
    return after.total * least <= before.total and all(
        new <= (_MOST_LOSS if loop.depth else _MOST_LOSS_OUTSIDE_LOOPS) * old
        or loop.weight * new < _NOTABLE_SHARE * after.total
        for loop, old, new in zip(before.loops, before.cycles, after.cycles, strict=True)
    )
