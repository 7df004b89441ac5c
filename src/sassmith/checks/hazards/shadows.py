"""Finds accesses that follow a barrier so closely that they slip past it."""

from __future__ import annotations

from collections.abc import Iterator

from sassmith.checks.hazards.finding import Finding, finding, named, place
from sassmith.machine.code import Code
from sassmith.machine.shadows import Shadow, shadowed_accesses
from sassmith.semantics import Scope


def slipping_accesses(code: Code) -> Iterator[Finding]:
    for shadow in shadowed_accesses(code):
        # Computed codes keep a WARPSYNC's shadow clear too, but ptxas issues loads one cycle after some.
        if code.properties[shadow.path[0]].barrier is not Scope.WARP:
            yield describe_slip(code, shadow)


def describe_slip(code: Code, shadow: Shadow) -> Finding:
    first, last = shadow.path[0], shadow.path[-1]
    elapsed = sum(code.machine.cycles(code.controls[position]) for position in shadow.path)
    return finding(
        code,
        "stall-too-short",
        shadow.access,
        f"{code.operations[shadow.access].name} issues {elapsed} cycle{'s' * (elapsed != 1)} after "
        f"{named(code, first)}, which takes {shadow.cycles} to hold the warp, so it may run first",
        f"write S{code.controls[last].stall + shadow.cycles - elapsed:02} {place(code, last)}, "
        "or delete its control code to have one computed",
        other=first,
    )
