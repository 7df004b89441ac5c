"""From a program as it was written to one that is ready to assemble."""

from __future__ import annotations

from dataclasses import replace

from sassmith.checks.hazards import Finding, HazardError
from sassmith.codegen.allocate_registers import allocate_variables
from sassmith.codegen.assign_control_codes import assign_control_codes
from sassmith.codegen.mark_mbarriers import mark_mbarriers
from sassmith.machine.model import Machine, load_machine
from sassmith.program.kernel import Kernel, Program


def complete(program: Program) -> Program:
    machine = load_machine(program.target)
    kernels = []
    refusals: list[Finding] = []
    for kernel in program.kernels:
        try:
            kernels.append(assign_control_codes(placed_kernel(kernel, program, machine), machine))
        except HazardError as error:
            refusals += error.findings
    if refusals:
        raise HazardError(refusals)
    return replace(program, kernels=tuple(kernels))


def placed_kernel(kernel: Kernel, program: Program, machine: Machine) -> Kernel:
    """The kernel with all that it lacks but control codes."""
    placed = allocate_variables(kernel, machine)
    return placed if program.container else mark_mbarriers(placed)
