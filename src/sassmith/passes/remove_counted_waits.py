"""Before Volta, deletes the instructions with which ptxas counts loads, since they fit only its own order."""

from __future__ import annotations

from dataclasses import replace

from sassmith.isa.operation import Operation
from sassmith.machine.model import Machine
from sassmith.program.instruction import Instruction
from sassmith.program.kernel import Kernel
from sassmith.semantics.counted_waits import only_counts_results


def remove_counted_waits(kernel: Kernel, machine: Machine) -> Kernel:
    """The kernel must have no control codes. Computed ones, or `place_texture_waits`, do the waits' work."""
    if not machine.target.is_pre_volta:
        return kernel
    kept: list[Instruction] = []
    for instruction in reversed(kernel.instructions):
        # Two places that labels tell apart must not become one.
        if not (kept and _is_removable(instruction)) or (instruction.labels and kept[-1].labels):
            kept.append(instruction)
        elif instruction.labels:
            kept[-1] = replace(kept[-1], labels=instruction.labels)
    return replace(kernel, instructions=tuple(reversed(kept)))


def _is_removable(instruction: Instruction) -> bool:
    operation = instruction.operation
    is_plain = not (instruction.marks or instruction.intent)
    return is_plain and isinstance(operation, Operation) and only_counts_results(operation)
