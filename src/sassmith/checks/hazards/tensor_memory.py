"""Finds tensor memory that is handed on, or used again, while a load or store of it is in flight.

The rules are those of ptxas's output. For `tcgen05.wait::ld` it waits on the load's write scoreboard, or on a
later load's. For `tcgen05.wait::st` it waits on that of a FENCE.VIEW.ASYNC.T. It does so before the next
barrier, arrival or other use of tensor memory.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterator
from typing import NamedTuple

from sassmith.checks.hazards.finding import Finding, finding, named, place
from sassmith.diagnostics import Severity
from sassmith.isa.operands import Memory, Register, RegisterFile
from sassmith.machine.code import Code
from sassmith.machine.latencies import Hazard
from sassmith.machine.outstanding import bit_of, emptied_by
from sassmith.machine.walks import Conflict, Outcome, Walker
from sassmith.program.registers import WHOLE_FILE, register_set
from sassmith.semantics import Fence, MbarrierStep, Scope

_GENERAL = WHOLE_FILE[RegisterFile.GENERAL]
_FEWEST_COLUMNS = 8
"""The narrowest product has so many."""


class _InFlight(NamedTuple):
    scoreboards: int
    """A wait on any of these shows that the access is done."""
    base: int
    """The register of its address, until that is written."""


def tensor_memory_hazards(code: Code) -> Iterator[Finding]:
    accesses = [at for at in code.positions_where(lambda each: each.uses_tensor_memory) if _words(code, at)]
    walker, reported = _Accesses(code), set()
    for conflict in (each for position in accesses for each in walker.conflicts(position)):
        if conflict.second not in reported:
            reported.add(conflict.second)
            yield _describe(code, conflict)


def _words(code: Code, position: int) -> int:
    """How many registers a load or store of tensor memory moves. It covers at least as many columns."""
    return (code.touched[position] & _GENERAL).bit_count() if _addresses(code, position) else 0


def _is_load(code: Code, position: int) -> bool:
    return bool(code.traits[position].writes & _GENERAL) and code.properties[position].uses_tensor_memory


def _addresses(code: Code, position: int) -> list[Memory]:
    return [
        each
        for each in code.operations[position].operands
        if isinstance(each, Memory) and each.space == "tmem"
    ]


def _set_of(register: Register | None) -> int:
    return register_set(register.file, register.index) if register and register.index >= 0 else 0


class _Accesses(Walker[_InFlight]):
    def _start(self, first: int, results_only: bool) -> _InFlight | None:
        code = self.code
        own = bit_of(code.controls[first].write) if _is_load(code, first) else 0
        return (
            None if code.finishes_all(first) else _InFlight(own, _set_of(_addresses(code, first)[0].uniform))
        )

    def _follow(self, first: int, start: int, stop: int, state: _InFlight) -> Outcome[_InFlight]:
        code, (scoreboards, base) = self.code, state
        is_load = _is_load(code, first)
        for position in range(start, stop):
            operation, control, does = (
                code.operations[position],
                code.controls[position],
                code.properties[position],
            )
            if emptied_by(operation, control) & scoreboards:
                return position, None, None
            is_fence = does.fence is Fence.PROXY and "T" in operation.modifiers
            if is_fence or (is_load and _is_load(code, position)):
                scoreboards |= bit_of(control.write)
            elif does.uses_tensor_memory and (
                is_load or _is_load(code, position) or not _words(code, position)
            ):
                overlaps = self._overlaps(first, position, base)
                if overlaps or does.multiplies_matrices:
                    return (
                        position,
                        Conflict(Hazard.WRITE_AFTER_READ, first, position, base * overlaps, scoreboards),
                        None,
                    )
            elif does.mbarrier is MbarrierStep.ARRIVES or does.barrier in (Scope.BLOCK, Scope.CLUSTER):
                return position, Conflict(Hazard.WRITE_AFTER_READ, first, position, 0, scoreboards), None
            if code.finishes_all(position):
                return position + 1, None, None
            base &= ~code.traits[position].writes
        return stop, None, _InFlight(scoreboards, base)

    def _overlaps(self, first: int, second: int, base: int) -> bool:
        """Whether the two surely meet in a column that one of them writes."""
        code = self.code
        (own,), others = _addresses(code, first), _addresses(code, second)
        if code.properties[second].multiplies_matrices:
            # A factor in tensor memory comes first and is only read. The sums are the third operand.
            operands = code.operations[second].operands[2 * _is_load(code, first) : 3]
            others = [each for each in others if each in operands]
        width = _words(code, second) or _FEWEST_COLUMNS
        return any(
            base & _set_of(each.uniform) and -width < each.offset - own.offset < _words(code, first)
            for each in others
            if isinstance(each.offset, int) and isinstance(own.offset, int)
        )

    def _split(self, first: int, state: _InFlight) -> tuple[Hashable, int]:
        return (first, state), 1


def _describe(code: Code, conflict: Conflict) -> Finding:
    """It is an error only where the columns are surely the same: a barrier may be about something else."""
    _, first, second, is_certain, scoreboards, _ = conflict
    is_load, name = _is_load(code, first), code.operations[second].name
    if is_certain:
        what = f"{name} uses columns of tensor memory that"
    elif code.properties[second].multiplies_matrices:
        what = f"{name} may use tensor memory that"
    else:
        what = f"{name} lets other warps use tensor memory that"
    if scoreboards:
        help = f"wait on scoreboard {(scoreboards & -scoreboards).bit_length() - 1} here"
    elif is_load:
        help = f"set a write scoreboard {place(code, first)} and wait on it here"
    else:
        help = "put FENCE.VIEW.ASYNC.T between them and wait on its write scoreboard"
    return finding(
        code,
        "tensor-memory-in-flight",
        second,
        f"{what} {named(code, first)} may still be {'reading' if is_load else 'writing'}",
        f"{help}; in PTX, that is tcgen05.wait::{'ld' if is_load else 'st'}",
        severity=Severity.ERROR if is_certain else Severity.WARNING,
        other=first,
    )
