"""What ptxas tells the driver about a kernel before Volta, for code that ptxas did not write.

It lists each read of SR_CTAID, and declares the memory into which a warp's stack of branches may spill.
"""

from __future__ import annotations

import zlib
from dataclasses import replace

from sassmith.binary.attributes import RECORDED_CODE, Attribute
from sassmith.cubin.encode import Encoded
from sassmith.isa.operation import Operation
from sassmith.program.instruction import Instruction, Mark, MarkKind
from sassmith.program.kernel import Kernel
from sassmith.semantics import Transfer, is_conditional, properties_of

_STACK_SIZE = "call_stack_size"
_ENTRY_BYTES = 16
_DIVERGENCES = 32  # each leaves an entry, and a loop can part a warp's threads one at a time


def is_as_recorded(code: Encoded) -> bool:
    """Whether the kernel's code is that for which its records were made."""
    return code.kernel.attribute(RECORDED_CODE) == (zlib.crc32(code.data),)


def with_driver_records(kernel: Kernel) -> Kernel:
    """The kernel with records that hold whatever was edited: a new operand can make an old loop diverge."""
    kernel = replace(kernel, instructions=tuple(map(_with_mark, kernel.instructions)))
    operations = [each.operation for each in kernel.instructions if isinstance(each.operation, Operation)]
    if not kernel.entry or not any(map(_may_push, operations)):
        return kernel
    pushes = sum(properties_of(each).pushes is not None for each in operations)
    size = _ENTRY_BYTES * (_DIVERGENCES + pushes + len(kernel.subroutines))
    needed = Attribute.named(_STACK_SIZE, max(size, *map(int, kernel.attribute(_STACK_SIZE) or (0,))))
    others = (each for each in kernel.attributes if each.code != needed.code)
    return replace(kernel, attributes=(*others, needed))


def _may_push(operation: Operation) -> bool:
    properties = properties_of(operation)
    if properties.transfer is Transfer.BRANCH:
        return is_conditional(operation)
    return bool(properties.pushes) or properties.transfer in (Transfer.INDIRECT_BRANCH, Transfer.CALL)


def _with_mark(instruction: Instruction) -> Instruction:
    operation = instruction.operation
    name = properties_of(operation).special_register if isinstance(operation, Operation) else None
    if not name or not name.startswith("SR_CTAID.") or instruction.mark(MarkKind.READS_CTAID):
        return instruction
    return replace(instruction, marks=(*instruction.marks, Mark(MarkKind.READS_CTAID)))
