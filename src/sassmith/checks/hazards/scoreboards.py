"""Finds registers that are used while an instruction of variable latency may still write or read them."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cache

from sassmith.checks.hazards.finding import Finding, finding, first_name, named, place
from sassmith.isa.control import Control
from sassmith.machine.code import OF_A_THREAD, Code
from sassmith.machine.latencies import Hazard
from sassmith.machine.ordering import given_away
from sassmith.machine.outstanding import RISE_CYCLES, OutstandingOperations, OutstandingState, raised_by
from sassmith.machine.walks import Conflict
from sassmith.semantics import Transfer, is_conditional


class _GuardedOperations(OutstandingOperations):
    """An operation did nothing for a thread that takes a path on which its guard is false.

    Kernels written by hand count on that: a loop's last loads have the guard of the branch that repeats it.
    """

    def _successors(self, first: int, last: int, state: OutstandingState) -> Iterable[int]:
        code, (unwritten, unread, *_, guard, _) = self.code, state
        successors, own, other = code.flow.successors[last], code.traits[first], code.traits[last]
        if not guard or guard != other.guard or (unwritten | unread) & ~OF_A_THREAD or code.lent(first):
            return successors
        jump = code.operations[last]
        is_plain = not jump.modifiers and not is_conditional(replace(jump, guard=None))
        if not is_plain or code.properties[last].transfer is not Transfer.BRANCH:
            return successors
        if own.negated != other.negated:
            return [each for each in successors if each == last + 1]
        return successors[-1:]


def missing_waits(code: Code) -> Iterator[Finding]:
    if code.machine.core.is_interlocked:
        return
    outstanding = _GuardedOperations(code)
    for first in code.setters:
        control = code.controls[first]
        if control.write is None and control.read is None and not code.machine.knows(code.traits[first].unit):
            continue  # it may need no scoreboard, and is reported as unchecked
        for conflict in outstanding.conflicts(first):
            yield describe_conflict(code, conflict)


def unknown_scoreboards(code: Code) -> Iterator[Finding]:
    count = code.machine.target.scoreboards
    for position in code.positions_with(lambda each: _highest_scoreboard(each) >= count):
        highest = _highest_scoreboard(code.controls[position])
        message = f"there is no scoreboard {highest}: they are 0 to {count - 1}"
        yield finding(code, "illegal-control", position, message)


@cache
def _highest_scoreboard(control: Control) -> int:
    return (control.wait | raised_by(control)).bit_length() - 1


def describe_conflict(code: Code, conflict: Conflict) -> Finding:
    first, second = conflict.first, conflict.second
    register, name = first_name(conflict.registers), code.operations[second].name
    unfinished = "read" if conflict.hazard is Hazard.WRITE_AFTER_READ else "written"
    if second in code.flow.leaves or second in code.collective_ends:
        goes = "leaves this code" if second in code.flow.leaves else "may lead to another collective's code"
        message = f"{name} {goes} while {named(code, first)} may not have {unfinished} {register} yet"
    else:
        verb = "read" if conflict.hazard is Hazard.READ_AFTER_WRITE else "written"
        if conflict.registers & given_away(code.operations[second]):
            verb = "given away"
        elif second in code.arrivals:
            verb = "handed to a wgmma"
        message = (
            f"{register} is {verb} by {name} while {named(code, first)} may not have {unfinished} it yet"
        )
    scoreboard = (conflict.scoreboards & -conflict.scoreboards).bit_length() - 1
    if not conflict.scoreboards:
        kind = "read" if unfinished == "read" else "write"
        rule, fix = "no-scoreboard", f"set a {kind} scoreboard {place(code, first)} and wait on it here"
    elif code.controls[second].wait & conflict.scoreboards:
        rule = "wait-too-early"
        fix = (
            f"a scoreboard takes {RISE_CYCLES} cycles to rise: "
            f"write S{RISE_CYCLES:02} on the line that sets it"
        )
    else:
        rule, fix = "missing-wait", f"wait on scoreboard {scoreboard} {place(code, second)}"
    help = f"{fix}, or delete the control codes to have them computed"
    return finding(code, rule, second, message, help, registers=conflict.registers, other=first)
