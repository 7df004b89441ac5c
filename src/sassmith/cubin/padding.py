"""What follows a kernel's last instruction, for the instruction prefetcher to run into."""

from __future__ import annotations

from collections.abc import Sequence

from sassmith.isa.codec import Codec
from sassmith.isa.operands import Relative
from sassmith.isa.operation import Operation
from sassmith.isa.shared_control import KeplerCodec
from sassmith.program.instruction import Instruction, Raw
from sassmith.semantics import Transfer, properties_of
from sassmith.targets import Target

NOP = Instruction(Operation("NOP"), Codec.idle)
_IDLE = (Codec.idle, KeplerCodec.idle)


def is_padding(instruction: Instruction) -> bool:
    return instruction.operation == NOP.operation and instruction.control in _IDLE


def padding_after(instructions: Sequence[Instruction], target: Target) -> list[Instruction]:
    """A branch to itself unless the code ends in a branch, then NOPs."""
    end = len(instructions)
    while end and is_padding(instructions[end - 1]):
        end -= 1
    last = instructions[end - 1].operation if end else NOP.operation
    closed = isinstance(last, Raw) or _always_branches(last)
    codec, count = target.codec, len(instructions)
    itself = Relative(codec.size_of(count) - codec.address_of(count))
    nop = Instruction(NOP.operation, codec.idle)
    padding = [] if closed else [Instruction(Operation("BRA", operands=(itself,)), codec.trap)]
    padding += [nop] * (target.cubin.padding - (count - end if closed else 0))
    return padding + [nop] * codec.padding_after(count + len(padding))


def _always_branches(operation: Operation) -> bool:
    properties = properties_of(operation)
    return properties.transfer is Transfer.BRANCH and not properties.is_absolute and operation.guard is None
