"""A wgmma uses its registers from the WARPGROUP.ARRIVE before it until a wait for its group."""

from __future__ import annotations

from collections.abc import Hashable, Iterator
from math import inf

from sassmith.checks.hazards.finding import Finding, finding, first_name, named
from sassmith.isa.operands import RegisterFile
from sassmith.machine.code import Code
from sassmith.machine.latencies import Hazard
from sassmith.machine.ordering import given_away
from sassmith.machine.walks import Conflict, Outcome, Walker
from sassmith.program.registers import WHOLE_FILE
from sassmith.semantics import WgmmaStep
from sassmith.semantics.wgmma_groups import closes_group, groups_left_by, surely_arrives

_GENERAL = WHOLE_FILE[RegisterFile.GENERAL]


def wgmma_hazards(code: Code) -> Iterator[Finding]:
    products = code.positions_where(lambda each: each.wgmma is WgmmaStep.MULTIPLIES)
    if products:
        running, arrived = _RunningProducts(code), dict[int, int]()
        for position in products:
            yield from (_describe_use(code, conflict) for conflict in running.conflicts(position))
            yield from _uses_without_arrival(code, position, arrived)


class _RunningProducts(Walker[int]):
    """The state is a count of commits: a wait for all but n groups covers a wgmma if more were closed."""

    def __init__(self, code: Code) -> None:
        super().__init__(code)
        self._steps = set(code.positions_where(lambda each: each.wgmma or each.releases_registers))
        counts = {groups_left_by(code.operations[at]) for at in self._steps} - {inf}
        self._most_commits = int(max(counts, default=0)) + 1

    def _start(self, first: int, results_only: bool) -> int:
        return int(closes_group(self.code.operations[first]))

    def _follow(self, first: int, start: int, stop: int, state: int) -> Outcome[int]:
        code = self.code
        accumulators, held = code.traits[first].writes & _GENERAL, code.touched[first] & _GENERAL
        for position in range(start, stop):
            if code.touched[position] & held or position in self._steps:
                operation, other = code.operations[position], code.traits[position]
                if groups_left_by(operation) < state:
                    return position, None, None
                chained = other.writes & accumulators if code.properties[position].wgmma else 0
                if written := (other.writes | given_away(operation)) & held & ~chained:
                    hazard = Hazard.WRITE_AFTER_WRITE if written & accumulators else Hazard.WRITE_AFTER_READ
                    return position, Conflict(hazard, first, position, written, 0), None
                if read := other.reads & accumulators & ~chained:
                    return position, Conflict(Hazard.READ_AFTER_WRITE, first, position, read, 0), None
                state = min(state + (closes_group(operation) and not operation.guard), self._most_commits)
        return stop, None, state

    def _split(self, first: int, state: int) -> tuple[Hashable, int]:
        own = self.code.traits[first]
        inputs = own.reads & ~own.writes & _GENERAL
        return state, (own.writes & _GENERAL) << _GENERAL.bit_length() | inputs

    def _covers(self, state: int, other: int) -> bool:
        return state <= other


def _describe_use(code: Code, conflict: Conflict) -> Finding:
    hazard, first, second, registers, *_ = conflict
    use = "read" if hazard is Hazard.READ_AFTER_WRITE else "written"
    work = "reading" if hazard is Hazard.WRITE_AFTER_READ else "writing"
    return finding(
        code,
        "wgmma-in-flight",
        second,
        f"{first_name(registers)} is {use} by {code.operations[second].name} while "
        f"{named(code, first)} may still be {work} it",
        "close the group with gsb0 and wait for it first: WARPGROUP.DEPBAR.LE gsb0, 0x0",
        registers=registers,
        other=first,
    )


def _uses_without_arrival(code: Code, wgmma: int, arrived: dict[int, int]) -> list[Finding]:
    """`arrived` has, by position, what is known to be unwritten since an arrival, and above that unread."""
    own = code.traits[wgmma]
    unwritten, unread = code.touched[wgmma] & _GENERAL, own.writes & _GENERAL
    needed = unread << _GENERAL.bit_length() | unwritten
    found, seen = [], set()
    waiting = list(code.flow.predecessors[wgmma])
    while waiting:
        position = waiting.pop()
        if (
            position in seen
            or not needed & ~arrived.get(position, 0)
            or surely_arrives(code.operations[position])
        ):
            continue
        seen.add(position)
        other = code.traits[position]
        if (used := other.writes & unwritten or other.reads & unread) and not code.properties[position].wgmma:
            is_written = other.writes & used
            message = (
                f"{first_name(used)} is {'written' if is_written else 'read'} by {named(code, position)} "
                f"with no WARPGROUP.ARRIVE before this {code.operations[wgmma].mnemonic} "
                f"{'reads' if is_written and own.reads & used else 'writes'} it"
            )
            help = "put WARPGROUP.ARRIVE between them"
            found.append(
                finding(code, "wgmma-not-arrived", wgmma, message, help, registers=used, other=position)
            )
        else:
            waiting += code.flow.predecessors[position]
    if not found:
        arrived.update({position: arrived.get(position, 0) | needed for position in seen})
    return found
