"""`sassmith.optimize`."""

from __future__ import annotations

import multiprocessing
from collections.abc import Callable, Collection, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, replace
from typing import NamedTuple

from sassmith.api.choosing import best_build
from sassmith.api.launch_bounds import Bounds, plan_launch, registers_of
from sassmith.api.module import Module, about
from sassmith.api.rebuilding import LeftAloneError, refuse_unknown
from sassmith.machine.forecast import forecast
from sassmith.machine.model import load_machine
from sassmith.passes.intents import Pass
from sassmith.program.kernel import Kernel, Program
from sassmith.report.optimization import KernelSummary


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


class _Outcome(NamedTuple):
    kernel: Kernel | None
    """None if it is left alone."""
    summary: KernelSummary


@dataclass(frozen=True, slots=True)
class _Work:
    kernels: Sequence[Kernel]
    program: Program
    bounds: Bounds
    passes: Sequence[Pass]

    def results(self, jobs: int) -> Iterator[_Outcome]:
        numbers = range(len(self.kernels))
        if min(jobs, len(numbers)) < 2:
            yield from map(self.do, numbers)
            return
        # Forked, so that neither the kernels nor the user's passes have to be pickled.
        context = multiprocessing.get_context("fork")
        with ProcessPoolExecutor(min(jobs, len(numbers)), context, _inherited.append, (self,)) as pool:
            yield from pool.map(_do_inherited, numbers)

    def do(self, number: int) -> _Outcome:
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
            result, after = best_build(kernel, machine, launch, self.passes, before, required=required)
        except LeftAloneError as error:
            return _Outcome(None, replace(summary, reason=error.reason))
        counts = registers, registers_of(result, machine)
        return _Outcome(result, replace(summary, registers=counts, cycles=(before.total, after.total)))


_inherited: list[_Work] = []


def _do_inherited(number: int) -> _Outcome:
    with about(""):
        return _inherited[0].do(number)
