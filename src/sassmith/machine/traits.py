"""One operation as the machine sees it: its unit, and which registers it uses when."""

from __future__ import annotations

from dataclasses import dataclass

from sassmith.isa.operands import ZERO, Register, RegisterFile
from sassmith.isa.operation import Operation
from sassmith.isa.table import Access, Table
from sassmith.machine.units import Unit
from sassmith.program.registers import accessed_set, register_set

Use = tuple[int, str]
"""A set of registers, and the name that the latency tables have for that use of them."""


@dataclass(frozen=True, slots=True)
class Timing:
    """How one unit behaves on one target."""

    scoreboarded: bool
    timed_writes: int
    """The register files whose results are ready after a fixed time; the rest need a scoreboard."""
    late_reads: int
    """The register files that it reads at some later time, which only a scoreboard tells."""
    longest_write: int
    """After this many cycles no instruction can meet a timed result too early."""
    longest_read: int
    reads_before: frozenset[str] = frozenset()
    """The units whose later instructions read their operands, and write, after this one has read."""
    writes_before: frozenset[str] = frozenset()
    """The units whose later instructions finish after this one."""


@dataclass(frozen=True, slots=True)
class Traits:
    unit: Unit
    timing: Timing
    accesses: tuple[Access, ...]
    reads: int
    """A set of registers, as in `sassmith.program.registers`. The guard is among them."""
    writes: int
    sources: tuple[Use, ...]
    results: tuple[Use, ...]
    guard: int
    """The guard's register as a set; 0 for an instruction that always runs."""
    negated: bool


def find_traits(operation: Operation, unit: Unit, timing: Timing, table: Table) -> Traits:
    guard = operation.guard
    never_runs = guard is not None and guard.index == ZERO
    accesses = () if never_runs else table.accesses(operation)
    guard_set = register_set(guard.file, guard.index) if guard and not never_runs else 0
    sources: list[Use] = [(guard_set, f"{unit.name} @{guard.file}")] if guard and guard_set else []
    results: list[Use] = []
    reads, writes = guard_set, 0
    for access in accesses[bool(guard_set) :]:
        registers = accessed_set(access)
        if access.written:
            writes |= registers
        else:
            reads |= registers
        uses = results if access.written else sources
        if unit.by_word and access.file is RegisterFile.GENERAL:
            name = f"{unit.name} R{'' if access.written else _source_letter(operation, access)}"
            uses += ((register_set(access.file, access.index + n), f"{name}.{n}") for n in range(access.width))
        else:
            uses.append((registers, f"{unit.name} {access.file}"))
    negated = bool(guard and guard.style.sign)
    return Traits(unit, timing, accesses, reads, writes, tuple(sources), tuple(results), guard_set, negated)


def _source_letter(operation: Operation, access: Access) -> str:
    """a, b, c and so on, counting the sources that are not predicates."""
    assert access.operand is not None
    before = operation.operands[1 : access.operand]
    return "abcdefgh"[sum(not (isinstance(each, Register) and each.file.endswith("P")) for each in before)]
