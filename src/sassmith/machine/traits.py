"""One operation as the machine sees it: its unit, and which registers it uses when."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

from sassmith.isa.operands import ZERO, Register, RegisterFile
from sassmith.isa.operation import Operation
from sassmith.isa.table import Access, Table
from sassmith.machine.latencies import Hazard, Latencies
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
    """The register files that it reads at some later time, which only a scoreboard tells. Others: at issue."""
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
    longest_write: int
    """After this many cycles no instruction can meet a timed result too early."""
    longest_read: int
    ports: Mapping[int, int]
    """The registers that each port of the operand collector reads."""
    kept: tuple[tuple[int, int], ...]
    """The ports, with their registers, that have a reuse flag."""


def find_traits(
    operation: Operation, unit: Unit, timing: Timing, table: Table, latencies: Latencies
) -> Traits:
    guard = operation.guard
    never_runs = guard is not None and guard.index == ZERO
    accesses = () if never_runs else table.accesses(operation)
    guard_set = register_set(guard.file, guard.index) if guard and not never_runs else 0
    sources: list[Use] = [(guard_set, f"{unit.name} @{guard.file}")] if guard and guard_set else []
    results: list[Use] = []
    reads, writes = guard_set, 0
    ports, kept = {}, []
    for access in accesses[bool(guard_set) :]:
        registers = accessed_set(access)
        if access.written:
            writes |= registers
        else:
            reads |= registers
            if access.port is not None and access.operand is not None:
                ports[access.port] = registers
                operand = operation.operands[access.operand]
                if isinstance(operand, Register) and operand.style.reuse:
                    kept.append((access.port, registers))
        uses = results if access.written else sources
        if unit.by_word and access.file is RegisterFile.GENERAL:
            name = f"{unit.name} R{'' if access.written else _source_letter(operation, access)}"
            uses += (
                (register_set(access.file, access.index + n), f"{name}.{n}") for n in range(access.width)
            )
        else:
            uses.append((registers, f"{unit.name} {access.file}"))
    negated = bool(guard and guard.style.sign)
    longest_write = longest_read = 0
    for registers, use in results:
        if registers & timing.timed_writes:
            longest_write = max(longest_write, latencies.longest(Hazard.READ_AFTER_WRITE, use))
    for registers, use in sources:
        if not registers & timing.late_reads:
            longest_read = max(longest_read, latencies.longest(Hazard.WRITE_AFTER_READ, use))
    return Traits(
        unit,
        timing,
        accesses,
        reads,
        writes,
        tuple(sources),
        tuple(results),
        guard_set,
        negated,
        longest_write,
        longest_read,
        ports,
        tuple(kept),
    )


def _source_letter(operation: Operation, access: Access) -> str:
    """a, b, c and so on, counting the sources that are not predicates."""
    assert access.operand is not None
    before = operation.operands[1 : access.operand]
    return "abcdefgh"[sum(not (isinstance(each, Register) and each.file.endswith("P")) for each in before)]
