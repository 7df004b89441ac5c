"""What a kernel's code needs of the machine: registers, barriers and the like."""

from __future__ import annotations

from collections.abc import Iterable
from operator import attrgetter
from typing import NamedTuple

from sassmith.isa.memo import Memo
from sassmith.isa.operands import Integer, Keyword, Memory, Operand, Register, RegisterFile
from sassmith.isa.operation import Operation
from sassmith.program.instruction import Instruction, Raw
from sassmith.program.kernel import Declared
from sassmith.semantics import Scope, properties_of
from sassmith.targets import Target

MAX_REGISTERS = 255
MAX_BARRIERS = 16
SPARE_REGISTERS = 2  # measured on sm_90: with 56 declared, R53 works and R54 is an illegal instruction
_CTAID_Z = "SR_CTAID.Z"
_ALWAYS = 1 << 30
_WIDEST_VECTOR = 4  # outside the matrix instructions and tensor memory


class Usage(NamedTuple):
    registers: int
    barriers: int
    reads_ctaid_z: bool
    sets_register_limit: bool
    has_raw_words: bool


class UsageMeter:
    def __init__(self, target: Target) -> None:
        self._table = target.table
        self._spare_registers = target.spare_registers

    def measure(self, instructions: Iterable[Instruction]) -> Usage:
        """What the instructions need. Only those whose `_bound` could change the result are looked at."""
        registers, barriers = 2, 0  # R1 is the stack pointer
        reads_ctaid_z = sets_register_limit = has_raw_words = False
        operations: set[Operation | Raw] = set(map(attrgetter("operation"), instructions))
        for operation in sorted(operations, key=_BOUNDS.__getitem__, reverse=True):
            if _BOUNDS[operation] <= registers:
                break
            if isinstance(operation, Raw):
                has_raw_words = True
                continue
            properties = properties_of(operation)
            if properties.barrier is Scope.BLOCK:
                barriers = max(barriers, _barriers(operation))
            reads_ctaid_z |= properties.special_register == _CTAID_Z
            sets_register_limit |= properties.sets_register_limit
            for access in self._table.accesses(operation):
                if access.index + access.width > registers and access.file is RegisterFile.GENERAL:
                    registers = access.index + access.width
        registers = min(registers + self._spare_registers, MAX_REGISTERS)
        return Usage(registers, barriers, reads_ctaid_z, sets_register_limit, has_raw_words)


def declare(count: int, needed: int) -> Declared | None:
    """The least that has to be said for `settle` to give this count."""
    return None if count == needed else Declared(count, exact=count < needed)


def settle(declared: Declared | None, needed: int) -> int:
    if declared is None:
        return needed
    return declared.count if declared.exact else max(declared.count, needed)


def _bound(operation: Operation | Raw) -> int:
    """An upper bound on the registers that the operation needs, or `_ALWAYS` if it needs anything else."""
    if isinstance(operation, Raw) or _IS_UNUSUAL[operation.mnemonic]:
        return _ALWAYS
    return max(map(_operand_bounds, operation.operands)) if operation.operands else 0


def _operand_bound(operand: Operand) -> int:
    register = operand.base if type(operand) is Memory else operand
    if type(register) is Register and register.file is RegisterFile.GENERAL:
        return register.index + _WIDEST_VECTOR
    return _ALWAYS if operand == Keyword(_CTAID_Z) else 0


def _is_unusual(mnemonic: str) -> bool:
    does = properties_of(Operation(mnemonic))
    return (
        does.multiplies_matrices or does.uses_tensor_memory or does.sets_register_limit or bool(does.barrier)
    )


_BOUNDS, _IS_UNUSUAL, _operand_bounds = Memo(_bound), Memo(_is_unusual), Memo(_operand_bound).__getitem__


def _barriers(operation: Operation) -> int:
    if not operation.operands:
        return 0
    number = operation.operands[0]
    return number.value + 1 if isinstance(number, Integer) else MAX_BARRIERS
