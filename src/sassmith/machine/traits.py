"""One operation as the machine sees it: its unit, and which registers it uses when."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial

from sassmith.isa.memo import Memo
from sassmith.isa.operands import ZERO, Register, RegisterFile
from sassmith.isa.operation import Operation
from sassmith.isa.table import Access, Table
from sassmith.machine.latencies import Hazard, Latencies
from sassmith.program.registers import accessed_set, register_set
from sassmith.targets.classes import Classes
from sassmith.targets.units import WGMMA, Unit

_GUARD = "@"
_PREDICATES = (RegisterFile.PREDICATE, RegisterFile.UNIFORM_PREDICATE)

Use = tuple[int, str]
"""A set of registers, and the name that the latency tables have for that use of them."""


@dataclass(frozen=True, slots=True)
class UnitTiming:
    """How one unit behaves on one target."""

    scoreboarded: bool
    timed_writes: int
    """The register files whose results need a fixed time, which stalls must cover."""
    late_writes: int
    """The register files whose results come at a time that only a scoreboard tells. A file can be in both."""
    timed_reads: int
    late_reads: int
    """These two say the same of operands, which the unit reads at issue or at some later time."""
    reads_before: frozenset[str] = frozenset()
    """The units whose later instructions read their operands, and write, after this one has read."""
    writes_before: frozenset[str] = frozenset()
    """The units whose later instructions finish after this one."""
    queue: str = ""
    narrow_queue: str = ""
    """Both hold only among instructions that agree in these: see `Classes`."""


@dataclass(slots=True, eq=False)
class Traits:
    """The facts about one operation. Equal operations share them, so they must not be changed."""

    operation: Operation
    unit: Unit
    timing: UnitTiming
    accesses: tuple[Access, ...]
    reads: int
    """The registers read, with the guard, as a set of `sassmith.program.registers`."""
    writes: int
    sources: tuple[Use, ...]
    results: tuple[Use, ...]
    guard: int
    """The guard's register as a set, or 0 for an instruction that always runs."""
    negated: bool
    longest_write: int
    """The cycles after which no instruction can meet a timed result too early."""
    longest_read: int
    _ports: Mapping[int, int] | None = None
    _kept: tuple[tuple[int, int], ...] | None = None

    def reads_before(self, later: Traits, *, narrowly: bool = False) -> bool:
        """Whether a later instruction stays behind this one in its queue."""
        own, other = self.timing, later.timing
        return later.unit.name in own.reads_before and (
            own.narrow_queue == other.narrow_queue if narrowly else own.queue == other.queue
        )

    @property
    def ports(self) -> Mapping[int, int]:
        """The registers that each port of the operand collector reads."""
        if self._ports is None:
            self._ports = {
                each.port: accessed_set(each)
                for each in self.accesses
                if each.port is not None and not each.written
            }
        return self._ports

    @property
    def kept(self) -> tuple[tuple[int, int], ...]:
        """The ports that have a reuse flag, with their registers."""
        if self._kept is None:
            self._kept = ()
            for each in self.accesses:
                if each.port is not None and each.operand is not None and not each.written:
                    operand = self.operation.operands[each.operand]
                    if type(operand) is Register and operand.style.reuse:
                        self._kept += ((each.port, accessed_set(each)),)
        return self._kept


_Share = tuple[int, tuple[Use, ...], int]
"""What one access adds to an operation's traits: its registers, their uses, and their longest latency."""


class TraitFinder:
    """Finds the traits of the operations of one unit and class."""

    def __init__(
        self, unit: Unit, classes: Classes, timing: UnitTiming, table: Table, latencies: Latencies
    ) -> None:
        self._unit = unit
        self._classes = classes
        self._timing = timing
        self._accesses = table.accesses
        self._latencies = latencies
        self._by_role = Memo[str, Memo[Access, _Share]](lambda role: Memo(partial(self._share, role)))
        self._plain = self._by_role[""]

    def find(self, operation: Operation) -> Traits:
        """This is the busiest function of the model, so all that it can is looked up and little is called."""
        guard, unit, shares = operation.guard, self._unit, self._plain
        sources: tuple[Use, ...] = ()
        results: tuple[Use, ...] = ()
        reads = writes = longest_write = longest_read = 0
        accesses = operands = () if guard and guard.index == ZERO else self._accesses(operation)
        if unit is WGMMA:
            accesses = operands = _without_unused_descriptor(operation, accesses)
        if guard and accesses:
            reads, sources, longest_read = self._by_role[_GUARD][accesses[0]]
            operands = accesses[1:]
        guard_set, by_word = reads, unit.by_word
        for access in operands:
            if by_word:
                shares = self._by_role[_source_letter(operation, access)]
            registers, uses, longest = shares[access]
            if access.written:
                writes |= registers
                results += uses
                if longest > longest_write:
                    longest_write = longest
            elif access.kept:
                accesses = tuple([each for each in accesses if not each.kept])
            else:
                reads |= registers
                sources += uses
                if longest > longest_read:
                    longest_read = longest
        negated = guard is not None and bool(guard.style.sign)
        return Traits(
            operation,
            unit,
            self._timing,
            accesses,
            reads,
            writes,
            sources,
            results,
            guard_set,
            negated,
            longest_write,
            longest_read,
        )

    def _share(self, role: str, access: Access) -> _Share:
        """`role` is the guard's sign, a source's letter in a unit that works by words, or empty."""
        unit, registers = self._unit, accessed_set(access)
        name = (
            unit.name if role == _GUARD else self._classes.writer if access.written else self._classes.reader
        )
        if unit.by_word and access.file is RegisterFile.GENERAL:
            uses = tuple(
                (register_set(access.file, access.index + n), f"{name} R{role}.{n}")
                for n in range(access.width)
            )
        else:
            uses = ((registers, f"{name} {role}{access.file}"),)
        if access.written:
            hazard, timed = Hazard.READ_AFTER_WRITE, registers & self._timing.timed_writes
        else:
            hazard, timed = Hazard.WRITE_AFTER_READ, registers & self._timing.timed_reads
        return registers, uses, max(self._latencies.longest(hazard, use) for _, use in uses) if timed else 0


def _without_unused_descriptor(wgmma: Operation, accesses: tuple[Access, ...]) -> tuple[Access, ...]:
    """The accesses without A's half of `gdesc[URn]` if A is in registers, since ptxas then fills only B's."""
    if not isinstance(wgmma.operands[1], Register):
        return accesses
    return tuple(
        replace(each, index=each.index + 2, width=2, alignment=2)
        if each.file is RegisterFile.UNIFORM and each.width == 4 and not each.index % each.alignment
        else each
        for each in accesses
    )


def _source_letter(operation: Operation, access: Access) -> str:
    """The letter of a general source: a, b, c and so on, counting the sources that are not predicates."""
    if access.written or access.file is not RegisterFile.GENERAL:
        return ""
    count = 0
    for each in operation.operands[1 : access.operand]:
        count += not (type(each) is Register and each.file in _PREDICATES)
    return "abcdefgh"[count]
