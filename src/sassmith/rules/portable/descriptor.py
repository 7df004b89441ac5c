"""The load of the descriptor of global memory, which a kernel's portable accesses share."""

from __future__ import annotations

from dataclasses import replace

from sassmith.isa.operands import Memory, Register
from sassmith.isa.operation import Operation
from sassmith.program.instruction import Instruction
from sassmith.program.kernel import Kernel
from sassmith.program.launch_values import find_launch_value
from sassmith.rules.portable.expansion import expand
from sassmith.rules.portable.templates import Scratch
from sassmith.targets import Target


def with_descriptor_load(kernel: Kernel, descriptor: Register, target: Target, scratch: Scratch) -> Kernel:
    """The kernel with the load first, where no threads have diverged. A label at the start stays there."""
    if not kernel.instructions:
        return kernel
    place = Memory("c", 0, offset=find_launch_value("descriptor", target).offset)
    (load,) = expand(Operation("copy", ("u64",), (descriptor, place)), target, scratch)
    assert isinstance(load, Operation)
    first, *others = kernel.instructions
    loading = Instruction(load, labels=first.labels, source=first.source, line=first.line)
    return replace(kernel, instructions=(loading, replace(first, labels=()), *others))
