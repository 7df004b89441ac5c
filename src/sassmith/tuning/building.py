"""Builds the variants of several kernels in parallel, the most promising first, within part of the budget."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from sassmith.machine.model import load_machine
from sassmith.optimizer.kernel_tasks import KernelTask
from sassmith.optimizer.settings import Observed, Settings
from sassmith.optimizer.variants import variants_for
from sassmith.optimizer.winners import Variant
from sassmith.optimizer.workers import Workers
from sassmith.passes.intents import Pass
from sassmith.program.kernel import Kernel
from sassmith.tuning.search import Deadline, Progress

_SHARE_OF_BUDGET = 0.4


@dataclass(slots=True)
class Subject:
    """A kernel to tune."""

    kernels: Sequence[Kernel]
    """Usually one. A program may hold several builds that a profiler cannot tell apart."""
    target: str
    launch: Observed
    share: float = 1
    builds: dict[Variant, list[Kernel]] = field(default_factory=dict)
    """The variants that were proved, and that differ from each other."""
    refusal: str = "no variant was built in time"
    """Why the latest variant that failed did so."""


def build_variants(
    subjects: Sequence[Subject],
    workers: Workers,
    deadline: Deadline,
    progress: Progress,
    passes: Sequence[Pass] = (),
) -> None:
    """Fills in each subject's builds. Leaving `workers` then ends the tasks that were too late."""
    settings = Settings(passes=tuple(passes), time_limit=_SHARE_OF_BUDGET * deadline.seconds)
    ranked = [
        (subject.share / rank, subject, variant)
        for subject in subjects
        for rank, variant in enumerate(_shared_variants(subject), 1)
    ]
    ranked.sort(key=lambda each: -each[0])
    tasks = [
        KernelTask(replace(kernel, listing=None), subject.target, settings, variant)
        for _, subject, variant in ranked
        for kernel in subject.kernels
    ]
    outcomes = workers.results_within(settings.time_limit, tasks, len(tasks))
    for done, (_, subject, variant) in enumerate(ranked):
        progress("building variants", done, len(ranked))
        found = [each.of(kernel) for kernel in subject.kernels if (each := next(outcomes, None))]
        if len(found) < len(subject.kernels):
            continue
        kernels = [each.kernel for each in found if each.kernel]
        if len(kernels) < len(found):
            subject.refusal = next(each.summary.reason for each in found if not each.kernel)
        elif _code(kernels) not in map(_code, subject.builds.values()):
            subject.builds[variant] = kernels


def _shared_variants(subject: Subject) -> list[Variant]:
    """The variants that are safe for each of the subject's kernels."""
    machine = load_machine(subject.target)
    lists = [variants_for(kernel, machine, subject.launch) for kernel in subject.kernels]
    return min(lists, key=lambda variants: max(each.max_registers for each in variants))


def _code(kernels: Sequence[Kernel]) -> list[object]:
    return [each.instructions for each in kernels]
