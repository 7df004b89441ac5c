"""Computes again the control codes that an edit has made unsafe, for `asm --recompute`."""

from __future__ import annotations

from collections.abc import Iterator, Set
from dataclasses import replace

from sassmith.api.completion import placed_kernel
from sassmith.checks.hazards import Finding, HazardError, find_hazards
from sassmith.codegen.assign_control_codes import assign_control_codes
from sassmith.diagnostics import Diagnostic, Location, Severity
from sassmith.isa.control import Control
from sassmith.isa.operation import Operation
from sassmith.machine.model import Machine, load_machine
from sassmith.passes.lift_waits import lift_waits
from sassmith.passes.release_registers import without_control_codes
from sassmith.program.instruction import Instruction, Intent
from sassmith.program.kernel import Kernel, Program

_ABOUT_STALLS = ("dual-issue", "stall-too-short", "stall-uncertain", "wait-too-early")
_ABOUT_CODES = (
    *_ABOUT_STALLS,
    "illegal-control",
    "missing-order",
    "missing-wait",
    "no-scoreboard",
    "stale-reuse",
    "uncounted-copy",
)
_MOST_ROUNDS = 16


def recompute(program: Program) -> tuple[Program, tuple[Diagnostic, ...]]:
    """The completed program, and a note for each written code that has changed."""
    machine = load_machine(program.target)
    kernels: list[Kernel] = []
    notes: list[Diagnostic] = []
    for kernel in program.kernels:
        placed = placed_kernel(kernel, program, machine)
        kernels.append(_made_safe(placed, machine))
        notes += _changes(placed, kernels[-1], machine)
    return replace(program, kernels=tuple(kernels)), tuple(notes)


def _made_safe(kernel: Kernel, machine: Machine) -> Kernel:
    """Frees the lines at which hazards are found, then those that cause them, and at last all."""
    result, hazards = _attempt(kernel, kernel, frozenset(), machine)
    if not hazards:
        return result
    ordered, codec = _with_ordering_waits(kernel, machine), machine.target.codec
    every = {at for at, each in enumerate(kernel.instructions) if isinstance(each.operation, Operation)}
    freed = {at for at in every if not kernel.instructions[at].control}
    for _ in range(_MOST_ROUNDS):
        more: set[int] = set()
        for hazard in hazards:
            at = codec.position_at(hazard.offset) or 0
            other = at if hazard.other is None else codec.position_at(hazard.other) or 0
            nearest = (
                at - 1 if hazard.rule in _ABOUT_STALLS else other if hazard.rule == "stale-reuse" else at
            )
            more.update([each for each in (nearest, at, other) if each in every and each not in freed][:1])
        if not more:
            break
        freed |= more
        result, hazards = _attempt(kernel, ordered, freed, machine)
        if not hazards:
            return result
    return assign_control_codes(_without_codes(ordered, every), machine)


def _attempt(
    written: Kernel, ordered: Kernel, freed: Set[int], machine: Machine
) -> tuple[Kernel, list[Finding]]:
    """The kernel with these lines' codes computed, and the hazards that control codes could still remove."""
    try:
        computed = assign_control_codes(_without_codes(ordered, freed), machine)
    except HazardError as error:
        return written, list(error.findings)
    # A written wait may have a purpose that nothing shows, as before a read of the clock.
    instructions = tuple(
        replace(new, control=replace(new.control, wait=new.control.wait | old.control.wait))
        if old.control and new.control and old.control.wait & ~new.control.wait
        else new
        for old, new in zip(written.instructions, computed.instructions, strict=True)
    )
    result = replace(computed, instructions=instructions)
    return result, [each for each in find_hazards(result, machine) if each.rule in _ABOUT_CODES]


def _without_codes(kernel: Kernel, positions: Set[int]) -> Kernel:
    instructions = list(kernel.instructions)
    bare = without_control_codes(replace(kernel, instructions=tuple(instructions[at] for at in positions)))
    for at, instruction in zip(positions, bare.instructions, strict=True):
        instructions[at] = instruction
    return replace(kernel, instructions=tuple(instructions))


def _with_ordering_waits(kernel: Kernel, machine: Machine) -> Kernel:
    """The kernel with an intent for each written wait that orders memory, beside those of its marks."""
    coded = (
        replace(each, control=each.control or Control(stall=1), intent=None) for each in kernel.instructions
    )
    lifted = lift_waits(replace(kernel, instructions=tuple(coded)), machine).instructions
    # The tags that marks give are never negative.
    tags = [
        ~at if (own := _intent(each).name) is None else own for at, each in enumerate(kernel.instructions)
    ]

    def joined(at: int, instruction: Instruction) -> Instruction:
        if not (found := lifted[at].intent):
            return instruction
        own = _intent(instruction)
        results = own.after_results + tuple(tags[each] for each in found.after_results)
        operands = own.after_operands + tuple(tags[each] for each in found.after_operands)
        return replace(
            instruction, intent=replace(own, name=tags[at], after_results=results, after_operands=operands)
        )

    return replace(kernel, instructions=tuple(joined(*each) for each in enumerate(kernel.instructions)))


def _intent(instruction: Instruction) -> Intent:
    return instruction.intent or Intent()


def _changes(written: Kernel, safe: Kernel, machine: Machine) -> Iterator[Diagnostic]:
    for at, (old, new) in enumerate(zip(written.instructions, safe.instructions, strict=True)):
        if old.control and (old.control, old.operation) != (new.control, new.operation):
            place = written.locate(old) or Location(
                f"{written.name}+{machine.target.codec.address_of(at):#x}"
            )
            message = f"recomputed: {old.control} {old.operation} is now {new.control}"
            message += f" {new.operation}" * (new.operation != old.operation)
            yield Diagnostic(message, place, severity=Severity.NOTE, rule="recomputed")
