"""Finds what the GPU would get wrong without saying so."""

from __future__ import annotations

from sassmith.checks.hazards.description import stale_description
from sassmith.checks.hazards.ending import missing_exit
from sassmith.checks.hazards.finding import Finding, HazardError
from sassmith.checks.hazards.ordering import missing_order, uncounted_copies
from sassmith.checks.hazards.registers import misaligned, never_written, undeclared
from sassmith.checks.hazards.reuse import stale_reuse
from sassmith.checks.hazards.scoreboards import missing_waits, unknown_scoreboards
from sassmith.checks.hazards.shadows import slipping_accesses
from sassmith.checks.hazards.stalls import illegal_stalls, short_stalls
from sassmith.checks.hazards.unchecked import unchecked
from sassmith.checks.hazards.wgmma import wgmma_hazards
from sassmith.machine.code import Code
from sassmith.machine.model import Machine
from sassmith.program.kernel import Kernel

__all__ = ["Finding", "HazardError", "find_hazards"]

_RULES = (
    illegal_stalls,
    unknown_scoreboards,
    short_stalls,
    slipping_accesses,
    missing_waits,
    missing_order,
    uncounted_copies,
    wgmma_hazards,
    stale_reuse,
    misaligned,
    undeclared,
    never_written,
    missing_exit,
    stale_description,
    unchecked,
)


def find_hazards(kernel: Kernel, machine: Machine) -> list[Finding]:
    """In the order of the code. Every instruction must have its control code."""
    code = Code(kernel, machine)
    findings = {(each.offset, each.rule, each.message): each for rule in _RULES for each in rule(code)}
    return sorted(findings.values(), key=lambda each: each.offset)
