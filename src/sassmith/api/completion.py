"""From a program as it was written to one that is ready to assemble."""

from __future__ import annotations

from dataclasses import replace

from sassmith.checks.hazards import Finding, HazardError, find_hazards
from sassmith.diagnostics import Severity
from sassmith.machine.model import load_machine
from sassmith.passes.allocate_registers import allocate_registers
from sassmith.passes.assign_control_codes import assign_control_codes
from sassmith.passes.mark_mbarriers import mark_mbarriers
from sassmith.program.kernel import Program


def complete(program: Program) -> Program:
    machine = load_machine(program.target)
    kernels = []
    refusals: list[Finding] = []
    for kernel in program.kernels:
        try:
            placed = allocate_registers(kernel, machine)
            kernels.append(
                assign_control_codes(placed if program.container else mark_mbarriers(placed), machine)
            )
        except HazardError as error:
            refusals += error.findings
    if refusals:
        raise HazardError(refusals)
    return replace(program, kernels=tuple(kernels))


def hazards_of(program: Program) -> list[Finding]:
    machine = load_machine(program.target)
    return [finding for kernel in program.kernels for finding in find_hazards(kernel, machine)]


def refuse_hazards(program: Program) -> None:
    if errors := [finding for finding in hazards_of(program) if finding.severity is Severity.ERROR]:
        raise HazardError(errors)
