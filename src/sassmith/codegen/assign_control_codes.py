"""Gives a control code to every instruction that has none, and moves nothing."""

from __future__ import annotations

from dataclasses import replace

from sassmith.checks.hazards import HazardError
from sassmith.codegen.control_codes.events import Events
from sassmith.codegen.control_codes.reuse import assign_reuse
from sassmith.codegen.control_codes.scoreboards import assign_scoreboards, count_copy_groups
from sassmith.codegen.control_codes.stalls import assign_stalls
from sassmith.codegen.control_codes.waits import assign_waits
from sassmith.codegen.control_codes.yields import assign_yields, use_special_pauses, wished_yields
from sassmith.isa.control import Control
from sassmith.machine.code import Code
from sassmith.machine.model import Machine
from sassmith.machine.outstanding import RISE_CYCLES
from sassmith.program.kernel import Kernel


def assign_control_codes(kernel: Kernel, machine: Machine) -> Kernel:
    """The kernel with the cheapest safe codes. Raises `HazardError` if a written one would have to change."""
    automatic = [instruction.control is None for instruction in kernel.instructions]
    if not any(automatic):
        return kernel
    code = Code(kernel, machine)
    # Until the stalls are known, every scoreboard is taken to have risen when the next instruction issues.
    provisional = Control(stall=RISE_CYCLES)
    code.controls = [each.control or provisional for each in kernel.instructions]
    count_copy_groups(code, automatic)
    events = Events(code, automatic)
    assign_scoreboards(code, automatic, events)
    unmet = assign_waits(code, automatic, events) + assign_stalls(code, automatic)
    if unmet:
        raise HazardError(unmet)
    wishes = wished_yields(code)
    operations = assign_reuse(code, automatic, wishes)
    assign_yields(code, automatic, operations, wishes)
    use_special_pauses(code, automatic)
    instructions = (
        instruction.with_code(operation, control, instruction.marks, None) if is_automatic else instruction
        for instruction, operation, control, is_automatic in zip(
            kernel.instructions, operations, code.controls, automatic, strict=True
        )
    )
    return replace(kernel, instructions=tuple(instructions))
