"""Finds registers that are misaligned, that the kernel does not have, or that nothing has written."""

from __future__ import annotations

from collections.abc import Iterator
from functools import reduce
from operator import or_

from sassmith.checks.hazards.finding import Finding, finding, first_name, named
from sassmith.checks.hazards.launching import limit_changes
from sassmith.checks.hazards.paths import set_on_some_path
from sassmith.diagnostics import Severity
from sassmith.isa.operands import Integer, RegisterFile
from sassmith.machine.code import Code
from sassmith.program.registers import WHOLE_FILE, accessed_set, register_set

_GENERAL = RegisterFile.GENERAL
_TRACKED = sum(WHOLE_FILE.values()) & ~WHOLE_FILE[RegisterFile.BARRIER]


def misaligned(code: Code) -> Iterator[Finding]:
    wrong = {
        traits for traits in code.first_positions for each in traits.accesses if each.index % each.alignment
    }
    for position in [at for at in code.reachable if code.traits[at] in wrong] if wrong else ():
        for access in code.traits[position].accesses:
            if access.index % access.alignment:
                name = f"{access.file}{access.index}"
                aligned = access.index - access.index % access.alignment
                yield finding(
                    code,
                    "misaligned-register",
                    position,
                    f"{name} starts a tuple of {access.width} registers, "
                    f"which must start at a multiple of {access.alignment}",
                    f"use {access.file}{aligned} or the next such register",
                    registers=accessed_set(access),
                )


def undeclared(code: Code) -> Iterator[Finding]:
    """Finds registers past a fixed count. Each region between USETMAXREGs has a count of its own."""
    declared = code.kernel.registers
    changes = {at: _new_limit(code, at) for at in limit_changes(code)}
    fixed = declared is not None and (declared.exact or bool(changes)) and code.kernel.entry
    files = code.machine.target.registers
    most, spare = files[_GENERAL], code.machine.target.spare_registers
    start = declared.count if declared and fixed else most
    beyond_uniform = WHOLE_FILE[RegisterFile.UNIFORM] & ~register_set(
        RegisterFile.UNIFORM, 0, files[RegisterFile.UNIFORM]
    )

    def beyond(limit: int) -> int:
        usable = most if limit >= most else max(limit - spare, 0)
        return WHOLE_FILE[_GENERAL] & ~register_set(_GENERAL, 0, usable) | beyond_uniform

    if not reduce(or_, code.touched, 0) & beyond(min([start, *changes.values()])):
        return
    known, outside = start, beyond(start)
    for position, limit, setter in _limits(code, start, changes):
        if limit != known:
            known, outside = limit, beyond(limit)
        if excess := code.touched[position] & outside:
            if excess & beyond_uniform or limit >= most:
                why, help = "is past the end of its register file", "start the operand at a lower register"
            else:
                source = "declared" if setter is None else f"that {named(code, setter)} leaves"
                why = f"is not among the {limit} registers {source}"
                why += f", whose top {spare} are reserved" * bool(spare)
                help = "use a lower register, or raise the count"
            message = f"{first_name(excess)} {why}"
            yield finding(
                code, "undeclared-register", position, message, help, registers=excess, other=setter
            )


def _new_limit(code: Code, position: int) -> int:
    count = code.operations[position].operands[-1]
    most = code.machine.target.registers[_GENERAL]
    return min(count.value, most) if isinstance(count, Integer) else most


def _limits(code: Code, start: int, changes: dict[int, int]) -> Iterator[tuple[int, int, int | None]]:
    """Each position, the highest limit with which it is reached, and the instruction that set that limit."""
    blocks = code.flow.reachable_blocks
    lasts = {code.block_of(at): (limit, at) for at, limit in changes.items()}
    initial = [(start, -1), *[(0, -1)] * (len(blocks) - 1)]
    for block, (limit, setter) in zip(blocks, code.graph.solve(initial, lasts.get, max), strict=True):
        for position in block:
            yield position, limit, None if setter < 0 else setter
            if position in changes:
                limit, setter = changes[position], position


def never_written(code: Code) -> Iterator[Finding]:
    """Finds reads of a register that no path has written. A device function's arguments are not known."""
    if not code.kernel.entry or not code.operations:
        return
    writes = [each.writes for each in code.traits]
    for position in code.flow.leaves:
        writes[position] = _TRACKED
    preset = sum(register_set(each.file, each.index) for each in code.machine.target.preset)
    read, reported = reduce(or_, [each.reads for each in code.first_positions]) & _TRACKED, 0
    for block, known in set_on_some_path(code, writes, preset):
        unknown = read & ~(known | reported)
        for position in block if unknown else ():
            if code.touched[position] & unknown or position in code.flow.leaves:
                if unset := code.traits[position].reads & unknown:
                    reported |= unset
                    message = f"{first_name(unset)} is read, but nothing has written it"
                    yield finding(
                        code, "never-written", position, message, severity=Severity.WARNING, registers=unset
                    )
                unknown &= ~(writes[position] | unset)
