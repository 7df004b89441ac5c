"""Accesses that follow a barrier so closely that they slip past it."""

from __future__ import annotations

from collections.abc import Iterator

from sassmith.checks.hazards.finding import Finding, finding, named, place
from sassmith.machine.code import Code
from sassmith.machine.idioms import accesses_memory
from sassmith.machine.shadows import Shadow, shadowed_accesses


def slipping_accesses(code: Code) -> Iterator[Finding]:
    """ptxas itself puts instructions that touch no memory, such as SHFL and S2R, in a WARPSYNC's shadow."""
    shadows = shadowed_accesses(code)
    return (describe_slip(code, shadow) for shadow in shadows if accesses_memory(code, shadow.access))


def describe_slip(code: Code, shadow: Shadow) -> Finding:
    first, last = shadow.path[0], shadow.path[-1]
    elapsed = sum(code.controls[position].stall for position in shadow.path)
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
