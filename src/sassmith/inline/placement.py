"""Gives a spliced kernel registers and control codes, checks it, and proves it equal to the splice."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

from sassmith.checks.equivalence import find_difference
from sassmith.checks.hazards import Context, Finding, HazardError, find_hazards
from sassmith.codegen.allocate_registers import allocate_registers
from sassmith.codegen.assign_control_codes import assign_control_codes
from sassmith.codegen.coalesce import Copies, coalesce
from sassmith.codegen.inline_blocks import divided_block, gather_blocks
from sassmith.codegen.registers.limits import OverBudgetError, registers_in_use, stated_budget
from sassmith.codegen.split_ranges import split_ranges
from sassmith.diagnostics import Diagnostic, SassmithError, Severity
from sassmith.inline.splice import SCAFFOLD
from sassmith.ir import Function, build_function
from sassmith.isa.operands import RegisterFile
from sassmith.isa.operation import Operation
from sassmith.isa.syntax import parse_operation
from sassmith.machine.model import Machine
from sassmith.optimizer.launch_bounds import registers_of
from sassmith.passes.release_registers import release_registers, without_control_codes
from sassmith.program.flow import find_flow
from sassmith.program.instruction import Instruction
from sassmith.program.kernel import Declared, Kernel
from sassmith.program.usage import SPARE_REGISTERS
from sassmith.semantics import Transfer, properties_of

_STEP = 8
"""Registers are handed out to a warp in eights."""
_CALLEES_UNIFORMS = 36
"""A function has to keep the uniform registers from this one on for its caller."""


class NotPlacedError(SassmithError):
    """The kernel could not be proved right."""


def place(
    compiled: Kernel, spliced: Kernel, machine: Machine, context: Context, *, keeps_registers: bool
) -> tuple[Kernel, list[Finding]]:
    """The finished kernel, and the warnings about its blocks.

    With `keeps_registers`, and in a function, ptxas's values stay in their registers.
    """
    count = registers_of(compiled, machine)
    reference = spliced if spliced.entry else _with_callers_registers(spliced, count, machine)
    bare = without_control_codes(reference)
    function = build_function(bare, machine)
    # A call writes all of its subroutine's names at once, so there no two could share a register.
    if any(
        function.nodes[at].instruction.line
        for block in function.cfg.in_subroutines
        for at in function.positions(block)
    ):
        function = build_function(bare, machine, enters_calls=True)
    failures: list[SassmithError] = []
    for attempt in _attempts(function, keeps_registers or not spliced.entry):
        for budget in _budgets(compiled, attempt, count):
            try:
                placed = allocate_registers(attempt, budget)
                # Only a callee's needs make ptxas's count matter: the rest of it was for ballast.
                is_needed = find_flow(compiled).leaves or compiled.subroutines or _sets_limit(function)
                declared = compiled.registers and Declared(count) if is_needed else None
                return _finish(reference, replace(placed, registers=declared), machine, context)
            except OverBudgetError as error:
                failures.append(error)
            except NotPlacedError as error:
                failures.append(error)
                break
    raise next((each for each in failures if isinstance(each, NotPlacedError)), failures[-1])


def _attempts(function: Function, keeps_registers: bool) -> Iterator[Function]:
    """Each has more of the copies at the blocks' ends than the one before, and changes less else."""
    if not keeps_registers:
        released = release_registers(function)
        joined = coalesce(released, Copies.ALL)
        yield from map(gather_blocks, dict.fromkeys([split_ranges(joined), joined]))
        yield gather_blocks(coalesce(released))
    yield gather_blocks(coalesce(function, Copies.NAMED))
    yield gather_blocks(coalesce(function))


def _budgets(compiled: Kernel, function: Function, count: int) -> Iterator[int]:
    """The tightest first. A function's limit is not known, so it keeps its count."""
    pins = (home.pin for home in function.homes if home.file is RegisterFile.GENERAL)
    pinned = max(filter(None, pins), default=0) + 1 + SPARE_REGISTERS
    if not compiled.entry or _sets_limit(function):
        yield count if compiled.entry else max(count, pinned)
        return
    limit = stated_budget(compiled, function.machine.target)
    if pinned > max(limit, count):
        message = f"a block's pins need {pinned} registers, and {compiled.name} may have {limit}"
        raise SassmithError(Diagnostic(message, help="pin it to a lower register"))
    needed = max(max(registers_in_use(function)) + SPARE_REGISTERS + _STEP // 4, pinned, 4 * _STEP)
    least = -(-needed // _STEP) * _STEP
    yield from dict.fromkeys(
        min(each, max(limit, count)) for each in (least, least + _STEP, least + 4 * _STEP)
    )


def _sets_limit(function: Function) -> bool:
    return any(node.shape.properties.sets_register_limit for node in function.nodes)


def _finish(
    reference: Kernel, placed: Kernel, machine: Machine, context: Context
) -> tuple[Kernel, list[Finding]]:
    if (position := divided_block(placed)) is not None:
        problem = "the free registers are too scattered to keep it in one piece"
        raise OverBudgetError(Diagnostic(problem, placed.locate(placed.instructions[position])))
    result = assign_control_codes(
        replace(placed, instructions=_without_scaffolding(placed.instructions)), machine
    )
    findings = find_hazards(result, machine, context)
    if errors := [each for each in findings if each.severity is Severity.ERROR or each.rule == "unchecked"]:
        raise HazardError(replace(each, severity=Severity.ERROR) for each in errors)
    if not placed.entry:
        _refuse_callers_registers(reference, placed, machine)
    finished = iter(result.instructions)
    scaffolded = tuple(
        each if each.intent == SCAFFOLD else replace(next(finished), labels=each.labels)
        for each in placed.instructions
    )
    # A block's written scoreboards have nothing to do with those of ptxas, whose ordering waits are compared.
    unwritten = tuple(replace(each, control=None) if each.line else each for each in reference.instructions)
    before, after = _ending_at_returns(reference, unwritten), _ending_at_returns(result, scaffolded)
    if difference := find_difference(before, after, machine.target.name, any_for_undefined=True):
        reason = difference.diagnose(before, after).message
        raise NotPlacedError(f"with its inline SASS in place, {placed.name} is not proved right: {reason}")
    # What a block reads has been checked, and a register that is saved round it may well hold nothing.
    return result, [each for each in findings if each.location and each.rule != "never-written"]


def _with_callers_registers(function: Kernel, count: int, machine: Machine) -> Kernel:
    """The function with a store of every general register before each return.

    Which of them its callers keep is not recorded. So a block gets only those that are written later anyway.
    """
    homes = build_function(function, machine).homes
    pins = (home.pin for home in homes if home.file is RegisterFile.GENERAL)
    numbers = range(max(count - SPARE_REGISTERS, max(filter(None, pins), default=0) + 1))
    first, *stores = (Instruction(parse_operation(f"STS [RZ], R{n}"), intent=SCAFFOLD) for n in numbers)
    returns, instructions = _returns(function), []
    for position, each in enumerate(function.instructions):
        if position in returns:
            instructions += [replace(first, labels=each.labels), *stores, replace(each, labels=())]
        else:
            instructions.append(each)
    return replace(function, instructions=tuple(instructions))


def _ending_at_returns(kernel: Kernel, instructions: tuple[Instruction, ...]) -> Kernel:
    """The proof compares all registers at a return, where a block may have changed the caller-saved ones."""
    kernel = replace(kernel, instructions=instructions)
    ended = list(instructions)
    for position in _returns(kernel):
        operation = ended[position].operation
        assert isinstance(operation, Operation)
        ended[position] = replace(ended[position], operation=Operation("EXIT", guard=operation.guard))
    return replace(kernel, instructions=tuple(ended))


def _returns(kernel: Kernel) -> set[int]:
    operations = {position: kernel.instructions[position].operation for position in find_flow(kernel).leaves}
    return {
        position
        for position, each in operations.items()
        if isinstance(each, Operation) and properties_of(each).transfer is Transfer.RETURN
    }


def _refuse_callers_registers(reference: Kernel, placed: Kernel, machine: Machine) -> None:
    def uniforms(kernel: Kernel) -> set[int]:
        return {
            each.pin or 0
            for each in build_function(kernel, machine).homes
            if each.file is RegisterFile.UNIFORM
        }

    if (highest := max(uniforms(placed) - uniforms(reference), default=0)) >= _CALLEES_UNIFORMS:
        raise NotPlacedError(
            f"the inline SASS in {placed.name} would need UR{highest}, which its callers keep"
        )


def _without_scaffolding(instructions: Sequence[Instruction]) -> tuple[Instruction, ...]:
    kept = []
    labels: tuple[str, ...] = ()
    for each in instructions:
        labels += each.labels
        if each.intent != SCAFFOLD:
            kept.append(replace(each, labels=labels))
            labels = ()
    return tuple(kept)
