"""Code that a thread can run off the end of."""

from __future__ import annotations

from collections.abc import Iterator

from sassmith.checks.hazards.finding import Finding, finding
from sassmith.diagnostics import Severity
from sassmith.machine.code import Code
from sassmith.machine.units import Pipe


def missing_exit(code: Code) -> Iterator[Finding]:
    """ptxas ends some code with a trap or a call that does not return."""
    last = len(code.operations) - 1
    if last not in code.reachable[-1:] or code.kernel.pinned:
        return
    if code.traits[last].unit.pipe is not Pipe.CONTROL or code.operations[last].guard:
        ending = "EXIT" if code.kernel.entry else "RET"
        message = "a thread that gets past this last instruction never ends"
        yield finding(code, "no-exit", last, message, f"add {ending}", severity=Severity.WARNING)
