"""Does for a maxas source what maxas does as it assembles: it chooses registers, stalls and reuse flags."""

from __future__ import annotations

from dataclasses import replace

from sassmith.codegen.allocate_registers import allocate_variables
from sassmith.codegen.control_codes.reuse import assign_reuse
from sassmith.codegen.control_codes.stalls import assign_stalls
from sassmith.machine.code import Code
from sassmith.machine.model import load_machine
from sassmith.program.kernel import Program
from sassmith.text.sources import AssemblerSource


def with_codes_of_maxas(source: AssemblerSource) -> Program:
    """Scoreboards stay as written, and so do the reuse flags of a source that has any."""
    machine = load_machine(source.program.target)
    kernel = allocate_variables(source.program.kernels[0], machine)
    code, count = Code(kernel, machine), len(kernel.instructions)
    if source.unscheduled:
        # What no stall of these lines can mend is for `check` to report.
        assign_stalls(code, [position in source.unscheduled for position in range(count)])
    has_flags = any(traits.kept for traits in code.traits)
    operations = assign_reuse(code, [not has_flags] * count, dict.fromkeys(range(count), False))
    instructions = (
        replace(instruction, operation=operation, control=control)
        for instruction, operation, control in zip(
            kernel.instructions, operations, code.controls, strict=True
        )
    )
    return replace(source.program, kernels=(replace(kernel, instructions=tuple(instructions)),))
