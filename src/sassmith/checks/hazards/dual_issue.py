"""Finds instructions that stall 0 pairs with the next, though the two cannot issue together."""

from __future__ import annotations

from collections.abc import Iterator

from sassmith.checks.hazards.finding import Finding, finding, named, place
from sassmith.diagnostics import Severity
from sassmith.machine.code import Code
from sassmith.machine.dual_issue import first_of_pairs

_RULE = "dual-issue"


def bad_pairs(code: Code) -> Iterator[Finding]:
    """A result that the second needs too soon is a short stall, and is reported as one."""
    firsts = set(first_of_pairs(code))
    for first in firsts:
        second, help = first + 1, f"write S01 {place(code, first)}"
        if second == len(code.operations) or not {first, second}.isdisjoint(code.raw_words):
            continue
        if second in firsts:
            message = (
                f"{named(code, first)} issues with this instruction, which then cannot issue with a third"
            )
            yield finding(code, _RULE, second, message, help, other=first)
        elif not _may_be_legal(code, first):
            message = (
                f"{code.operations[second].name} is to issue together with {named(code, first)}, "
                "but ptxas pairs no instructions of their pipes"
            )
            yield finding(code, _RULE, second, message, help, severity=Severity.WARNING, other=first)


def _may_be_legal(code: Code, first: int) -> bool:
    return code.machine.pairs_pipes(code.traits[first].unit.pipe, code.traits[first + 1].unit.pipe)
