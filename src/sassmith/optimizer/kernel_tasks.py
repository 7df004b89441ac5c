"""The optimiser's work on one kernel, as a task that any process can run."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import NamedTuple

from sassmith.diagnostics import SassmithError
from sassmith.machine.model import Machine, load_machine
from sassmith.optimizer.cache import key_of
from sassmith.optimizer.choosing import choose
from sassmith.optimizer.launch_bounds import registers_of
from sassmith.optimizer.rebuilding import FailsCheckError, LeftAloneError, refuse_unknown_code
from sassmith.optimizer.settings import Guide, Settings
from sassmith.optimizer.time_limit import OutOfTime, time_limit
from sassmith.optimizer.variants import build_variant
from sassmith.optimizer.winners import Variant
from sassmith.program.garbage import collect_if_much, paused_collector
from sassmith.program.kernel import Kernel
from sassmith.report.kernel_summary import KernelSummary


class KernelOutcome(NamedTuple):
    kernel: Kernel | None
    """None if it is left alone."""
    summary: KernelSummary

    def of(self, original: Kernel) -> KernelOutcome:
        """The same under another kernel's name. Equal kernels share a task."""
        kernel = self.kernel and replace(
            self.kernel, name=original.name, listing=original.listing, line=original.line
        )
        return KernelOutcome(kernel, replace(self.summary, name=original.name))


@dataclass(frozen=True, slots=True)
class KernelTask:
    """Calling it optimises the kernel."""

    kernel: Kernel
    target: str
    settings: Settings
    guide: Guide = None
    is_checked: bool = False
    """Whether the kernel is known to have no hazard, which saves time and changes no result."""

    @property
    def key(self) -> str | None:
        if self.settings.passes:  # what a function does cannot be told from outside
            return None
        # Code that names its own kernel, as a return does, keeps the name in its digest.
        return key_of(replace(self.kernel, name="", line=0), self.target, self.settings, self.guide)

    def __call__(self) -> KernelOutcome:
        collect_if_much()
        machine, seconds = load_machine(self.target), self.settings.time_limit
        try:
            with paused_collector(), time_limit(seconds):
                refuse_unknown_code(self.kernel, machine, is_checked=self.is_checked)
                return self._rebuild(machine)
        except LeftAloneError as error:
            return left_alone(self.kernel, machine, error)
        except OutOfTime:
            reason = f"it was not done in {seconds:g} s; --time-limit allows more"
            return left_alone(self.kernel, machine, LeftAloneError(reason))

    def _rebuild(self, machine: Machine) -> KernelOutcome:
        kernel, settings = self.kernel, self.settings
        if not isinstance(self.guide, Variant):
            return KernelOutcome(*choose(kernel, machine, settings.bounds, settings.passes, self.guide))
        try:
            result = build_variant(kernel, machine, self.guide, settings.passes)
        except SassmithError as error:
            raise LeftAloneError(error.diagnostics[0].message) from error
        registers = registers_of(kernel, machine), registers_of(result, machine)
        return KernelOutcome(
            result, KernelSummary(kernel.name, self.target, registers, variant=str(self.guide))
        )


def left_alone(kernel: Kernel, machine: Machine, error: LeftAloneError) -> KernelOutcome:
    registers = registers_of(kernel, machine)
    summary = KernelSummary(kernel.name, machine.target.name, (registers, registers), reason=error.reason)
    return KernelOutcome(None, replace(summary, fails_check=isinstance(error, FailsCheckError)))
