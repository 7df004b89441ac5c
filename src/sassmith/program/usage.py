"""What a kernel's code needs of the machine: registers, barriers and the like."""

from __future__ import annotations

from collections.abc import Iterable
from operator import attrgetter, itemgetter
from typing import NamedTuple

from sassmith.isa.operands import Integer, Keyword, Memory, Register, RegisterFile
from sassmith.isa.operation import Operation
from sassmith.isa.table import Table
from sassmith.program.instruction import Instruction, Raw
from sassmith.program.kernel import Declared

MAX_REGISTERS = 255
MAX_BARRIERS = 16
SPARE_REGISTERS = 2  # measured on sm_90: with 56 declared, R53 works and R54 is an illegal instruction
_WIDEST_VECTOR = 4  # outside the matrix instructions
_NOTABLE = frozenset({"BAR", "S2R", "S2UR", "USETMAXREG"})


class Usage(NamedTuple):
    registers: int
    barriers: int
    reads_ctaid_z: bool
    sets_register_limit: bool
    has_raw_words: bool


class UsageMeter:
    """Remembers operations by identity, since the kernels of a cubin share most of theirs."""

    def __init__(self, table: Table) -> None:
        self._table = table
        self._bounds: dict[int, tuple[int, Operation]] = {}
        self._needs: dict[int, int] = {}

    def measure(self, instructions: Iterable[Instruction]) -> Usage:
        every: list[Operation | Raw] = list(map(attrgetter("operation"), instructions))
        distinct = dict(zip(map(id, every), every, strict=True))
        operations = [operation for operation in distinct.values() if not isinstance(operation, Raw)]
        notable = [operation for operation in operations if operation.mnemonic in _NOTABLE]
        return Usage(
            registers=min(self._registers(operations) + SPARE_REGISTERS, MAX_REGISTERS),
            barriers=max((_barriers(each) for each in notable if each.mnemonic == "BAR"), default=0),
            reads_ctaid_z=any(Keyword("SR_CTAID.Z") in each.operands for each in notable),
            sets_register_limit=any(each.mnemonic == "USETMAXREG" for each in notable),
            has_raw_words=len(operations) < len(distinct),
        )

    def _registers(self, operations: list[Operation]) -> int:
        """Asking the table for widths is slow, so only operations that could raise the count are asked."""
        known = self._bounds
        bounds = [
            known.get(id(each)) or known.setdefault(id(each), (_bound(each), each)) for each in operations
        ]
        count = 2  # R1 is the stack pointer
        for bound, operation in sorted(bounds, key=itemgetter(0), reverse=True):
            if bound <= count:
                break
            if id(operation) not in self._needs:
                accesses = self._table.accesses(operation)
                ends = (each.index + each.width for each in accesses if each.file is RegisterFile.GENERAL)
                self._needs[id(operation)] = max(ends, default=0)
            count = max(count, self._needs[id(operation)])
        return count


def declare(count: int, needed: int) -> Declared | None:
    """The least that has to be said for `settle` to give this count."""
    return None if count == needed else Declared(count, exact=count < needed)


def settle(declared: Declared | None, needed: int) -> int:
    if declared is None:
        return needed
    return declared.count if declared.exact else max(declared.count, needed)


def _bound(operation: Operation) -> int:
    general = RegisterFile.GENERAL
    top = -_WIDEST_VECTOR
    for operand in operation.operands:
        register = operand.base if type(operand) is Memory else operand
        if type(register) is Register and register.index > top and register.file is general:
            top = register.index
    return top + (MAX_REGISTERS if "MMA" in operation.mnemonic else _WIDEST_VECTOR)


def _barriers(operation: Operation) -> int:
    if not operation.operands:
        return 0
    number = operation.operands[0]
    return number.value + 1 if isinstance(number, Integer) else MAX_BARRIERS
