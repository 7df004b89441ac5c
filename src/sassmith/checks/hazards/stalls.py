"""Finds stall counts that are too short for a result of fixed latency, or not legal at all."""

from __future__ import annotations

from collections.abc import Iterator

from sassmith.checks.hazards.finding import Finding, finding, first_name, named, place
from sassmith.diagnostics import Severity
from sassmith.isa.control import MAX_STALL, MAX_STALL_WITHOUT_YIELD, Control
from sassmith.isa.operands import RegisterFile
from sassmith.machine.code import Code
from sassmith.machine.latencies import Hazard
from sassmith.machine.timing import Dependence, latencies_of, short_pairs
from sassmith.program.registers import WHOLE_FILE

_COUNTED_WAIT_STALL = 4  # ptxas never gives DEPBAR less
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
    for position in code.positions_with(_lacks_yield):
        stall = code.controls[position].stall
        message = f"stall {stall} needs the yield flag: without it only 1 to 11 are legal"
        yield finding(code, "illegal-control", position, message, "write Y before the stall")
    for position in code.positions_where(lambda each: each.waits_for_scoreboards):
        if 0 < code.controls[position].stall < _COUNTED_WAIT_STALL:
            message = (
                f"DEPBAR takes {_COUNTED_WAIT_STALL} cycles to hold the warp, "
                "so the next instruction slips by"
            )
            yield finding(code, "stall-too-short", position, message, f"write S{_COUNTED_WAIT_STALL:02}")


def _lacks_yield(control: Control) -> bool:
    return not control.yields and not 1 <= control.stall <= MAX_STALL_WITHOUT_YIELD


def describe_short_stall(code: Code, pair: Dependence) -> Finding | None:
    short = [each for each in latencies_of(code, pair) if pair.elapsed < each[1].safe]
    if not short:
        return None
    registers, latency = max(short, key=lambda each: (each[1].floor, each[1].safe))
    first, last = pair.path[0], pair.path[-1]
    later, earlier = _VERBS[pair.hazard]
    certain = pair.elapsed < latency.floor
    need = f"needs {latency.safe}" if certain else f"may need {latency.safe}"
    message = (
        f"{first_name(registers)} is {later} by {code.operations[pair.second].name} {pair.elapsed} "
        f"cycle{'s' * (pair.elapsed != 1)} after {named(code, first)} {earlier} it; "
        f"{code.machine.target} {need}"
    )
    stall = code.controls[last].stall + latency.safe - pair.elapsed
    fix = f"{'Y:' * (stall > MAX_STALL_WITHOUT_YIELD)}S{stall if stall <= MAX_STALL else 0:02}"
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
