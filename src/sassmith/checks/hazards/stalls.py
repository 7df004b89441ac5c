"""Finds stall counts that are too short for a result of fixed latency, or not legal at all."""

from __future__ import annotations

from collections.abc import Iterator

from sassmith.checks.hazards.finding import Finding, finding, first_name, named, place
from sassmith.diagnostics import Severity
from sassmith.isa.control import MAX_STALL_WITHOUT_YIELD, Control
from sassmith.isa.operands import RegisterFile
from sassmith.machine.code import Code
from sassmith.machine.latencies import Hazard
from sassmith.machine.outstanding import bit_of
from sassmith.machine.textures import is_texture_fetch
from sassmith.machine.timing import Dependence, is_within_block, latencies_of, short_pairs
from sassmith.program.registers import WHOLE_FILE
from sassmith.semantics import Scope
from sassmith.targets.cores import Core

_COUNTED_WAIT_STALL = 4  # from Volta on, ptxas never gives DEPBAR less
_VERBS = {
    Hazard.READ_AFTER_WRITE: ("read", "writes"),
    Hazard.WRITE_AFTER_WRITE: ("written", "writes"),
    Hazard.WRITE_AFTER_READ: ("written", "reads"),
}


def short_stalls(code: Code) -> Iterator[Finding]:
    for pair in short_pairs(code):
        found = describe_short_stall(code, pair)
        # Convergence barriers are rarely close enough for the estimate of a safe distance to mean much.
        if found and (found.severity is Severity.ERROR or pair.registers & ~WHOLE_FILE[RegisterFile.BARRIER]):
            yield found


def illegal_stalls(code: Code) -> Iterator[Finding]:
    machine, core = code.machine, code.machine.core
    for position in code.positions_with(lambda each: _lacks_yield(each, core)):
        message = f"stall {code.controls[position].stall} needs the yield flag"
        message += "" if core.dual_issue else ": without it only 1 to 11 are legal"
        yield finding(code, "illegal-control", position, message, "write Y before the stall")
    for position in code.positions_where(lambda each: each.waits_for_scoreboards):
        yield from _slips(
            code, position, min(machine.least_stall(code.operations[position]), _COUNTED_WAIT_STALL)
        )
    if core.transfer_cycles:
        for position in code.positions_where(lambda each: each.transfer or each.barrier is Scope.BLOCK):
            yield from _slips(code, position, core.transfer_cycles)


def _slips(code: Code, position: int, cycles: int) -> Iterator[Finding]:
    if code.machine.cycles(code.controls[position]) < cycles:
        name = code.operations[position].mnemonic
        message = f"{name} takes {cycles} cycles to hold the warp, so the next instruction slips by"
        yield finding(code, "stall-too-short", position, message, f"write S{cycles:02}")


def _lacks_yield(control: Control, core: Core) -> bool:
    if control.yields or core.is_interlocked or control.stall in core.long_pauses:
        return False
    return not (0 if core.dual_issue else 1) <= control.stall <= MAX_STALL_WITHOUT_YIELD


def describe_short_stall(code: Code, pair: Dependence) -> Finding | None:
    short = [each for each in latencies_of(code, pair) if pair.elapsed < each[1].safe]
    core = code.machine.core
    if core.is_interlocked:
        short = [each for each in short if pair.elapsed < each[1].floor and _ptxas_keeps_to(code, pair)]
    if not short:
        return None
    registers, latency = max(short, key=lambda each: (each[1].floor, each[1].safe))
    first, last = pair.path[0], pair.path[-1]
    later, earlier = _VERBS[pair.hazard]
    certain = pair.elapsed < latency.floor and not core.is_interlocked and not _has_hidden_wait(code, pair)
    need = f"needs {latency.safe}" if certain else f"may need {latency.safe}"
    message = (
        f"{first_name(registers)} is {later} by {code.operations[pair.second].name} {pair.elapsed} "
        f"cycle{'s' * (pair.elapsed != 1)} after {named(code, first)} {earlier} it; "
        f"{code.machine.target} {need}"
    )
    stall = code.machine.cycles(code.controls[last]) + latency.safe - pair.elapsed
    if core.is_interlocked:
        message += ", though its hardware is reported to wait by itself"
        fix = f"S{min(stall, core.longest_stall):02}"
    else:
        fix = f"{'Y:' * (stall > MAX_STALL_WITHOUT_YIELD)}S{stall if stall <= core.longest_stall else 0:02}"
    return finding(
        code,
        "stall-too-short" if certain else "stall-uncertain",
        pair.second,
        message,
        f"write {fix} {place(code, last)}, or delete its control code to have one computed",
        severity=Severity.ERROR if certain else Severity.WARNING,
        registers=registers,
        other=first,
    )


def _ptxas_keeps_to(code: Code, pair: Dependence) -> bool:
    """Whether, on Kepler, ptxas covers such a dependence with stalls alone."""
    return (
        pair.hazard is Hazard.READ_AFTER_WRITE
        and is_within_block(code, pair)
        and all(code.controls[at].byte is None for at in pair.path)  # the other bytes' cycles are a guess
        and not (code.traits[pair.path[0]].timing.scoreboarded or is_texture_fetch(code.traits[pair.second]))
    )


def _has_hidden_wait(code: Code, pair: Dependence) -> bool:
    """Whether a scoreboard rises and falls between the two. Before Volta, ptxas 11.0 counts on that time."""
    raised = 0
    for position in (*pair.path[1:], pair.second) if code.machine.target.is_pre_volta else ():
        if code.controls[position].wait & raised:
            return True
        raised |= bit_of(code.controls[position].write)
    return False
