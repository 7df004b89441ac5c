"""Finds what the GPU would get wrong without saying so."""

from __future__ import annotations

from sassmith.checks.hazards.barriers import bad_barriers, missing_bssy
from sassmith.checks.hazards.constants import bad_constants
from sassmith.checks.hazards.context import Context, contexts_of
from sassmith.checks.hazards.description import stale_description
from sassmith.checks.hazards.dual_issue import bad_pairs
from sassmith.checks.hazards.ending import missing_exit, return_from_kernel
from sassmith.checks.hazards.finding import Finding, HazardError
from sassmith.checks.hazards.illegal import illegal_instructions
from sassmith.checks.hazards.launching import bad_register_limits, cannot_launch
from sassmith.checks.hazards.ordering import crowded_copies, missing_order, uncounted_copies
from sassmith.checks.hazards.registers import misaligned, never_written, undeclared
from sassmith.checks.hazards.reuse import stale_reuse
from sassmith.checks.hazards.scoreboards import missing_waits, unknown_scoreboards
from sassmith.checks.hazards.shadows import slipping_accesses
from sassmith.checks.hazards.stack import outside_stack
from sassmith.checks.hazards.stalls import illegal_stalls, short_stalls
from sassmith.checks.hazards.tensor_memory import tensor_memory_hazards
from sassmith.checks.hazards.textures import missing_texture_waits
from sassmith.checks.hazards.unchecked import unchecked
from sassmith.checks.hazards.warp_stack import unbalanced_stack
from sassmith.checks.hazards.wgmma import wgmma_hazards
from sassmith.machine.code import Code
from sassmith.machine.model import Machine
from sassmith.program.kernel import Kernel

__all__ = ["Context", "Finding", "HazardError", "contexts_of", "find_hazards", "find_unchecked"]

_RULES = (
    illegal_instructions,
    illegal_stalls,
    bad_pairs,
    unknown_scoreboards,
    short_stalls,
    slipping_accesses,
    missing_waits,
    missing_texture_waits,
    missing_order,
    uncounted_copies,
    crowded_copies,
    wgmma_hazards,
    tensor_memory_hazards,
    stale_reuse,
    misaligned,
    undeclared,
    never_written,
    return_from_kernel,
    cannot_launch,
    stale_description,
    unchecked,
)
_RULES_IN_CONTEXT = (
    bad_constants,
    outside_stack,
    bad_barriers,
    missing_bssy,
    unbalanced_stack,
    bad_register_limits,
    missing_exit,
)


def find_hazards(kernel: Kernel, machine: Machine, context: Context | None = None) -> list[Finding]:
    """The findings, in the order of the code. Every instruction must have its control code.

    With no context, the kernel is taken for a compiler's, and what its constant banks hold is not checked.
    """
    code = Code(kernel, machine)
    found = [each for rule in _RULES for each in rule(code)]
    found += [each for rule in _RULES_IN_CONTEXT for each in rule(code, context or Context())]
    findings = {(each.offset, each.rule, each.message): each for each in found}
    return sorted(findings.values(), key=lambda each: each.offset)


def find_unchecked(kernel: Kernel, machine: Machine) -> list[Finding]:
    """Those of the kernel's findings that name what the checker cannot judge."""
    return sorted(unchecked(Code(kernel, machine)), key=lambda each: each.offset)
