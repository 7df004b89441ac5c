"""Gives compiled kernels named values in place of their registers and control codes, for `dis --named`."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace

from sassmith.api.completion import complete
from sassmith.binary.attributes import Attribute
from sassmith.checks.hazards import find_hazards
from sassmith.codegen.registers.limits import stated_budget
from sassmith.codegen.registers.naming import with_telling_names
from sassmith.diagnostics import Diagnostic, SassmithError, Severity
from sassmith.ir import Function, build_function
from sassmith.ir.dependences import in_collectives
from sassmith.isa.operands import RegisterFile
from sassmith.machine.model import Machine, load_machine
from sassmith.optimizer.launch_bounds import LaunchPlan, plan_launch
from sassmith.optimizer.rebuilding import is_debug_build, prove
from sassmith.optimizer.settings import Bounds
from sassmith.passes.lift_waits import lift_waits
from sassmith.passes.release_registers import release_registers, without_control_codes
from sassmith.program.flow import find_flow
from sassmith.program.instruction import Instruction, Intent
from sassmith.program.kernel import Kernel, Program

_Keeps = Callable[[int], bool]
"""Tells whether a value stays in the register that ptxas gave it."""


def with_names(program: Program) -> tuple[Program, tuple[Diagnostic, ...]]:
    """The program, and a note for each kernel that stays as it is."""
    machine = load_machine(program.target)
    kernels, notes = [], []
    for kernel in program.kernels:
        try:
            kernels.append(_named(kernel, program, machine))
        except SassmithError as error:
            kernels.append(kernel)
            message = f"{kernel.name} keeps its registers and control codes: {error.diagnostics[0].message}"
            notes.append(Diagnostic(message, severity=Severity.NOTE, rule="not-named"))
    return replace(program, kernels=tuple(kernels)), tuple(notes)


def _named(kernel: Kernel, program: Program, machine: Machine) -> Kernel:
    """The kernel with as few pins as the proof accepts, which is made on what `asm` will make of it."""
    for finding in find_hazards(kernel, machine):
        if finding.severity is Severity.ERROR or finding.rule == "unchecked":
            raise SassmithError(f"`check` says at {finding.offset:#x}: {finding.message}")
    function = build_function(without_control_codes(_with_few_tags(lift_waits(kernel, machine))), machine)
    failures = []
    for keeps in _pin_choices(function, program):
        try:
            named = with_telling_names(function, keeps)
            if kernel.entry:
                named = _with_budget(named, plan_launch(kernel, machine, Bounds()), machine)
            (assembled,) = complete(replace(program, kernels=(named,))).kernels
            prove(kernel, assembled, machine)
        except SassmithError as error:
            failures.append(error)
        else:
            return named
    raise failures[-1]


def _pin_choices(function: Function, program: Program) -> Iterator[_Keeps]:
    """A function's callers and a debug build's tables count on every register, so there all are pinned."""
    if function.kernel.entry and not is_debug_build(program):
        # Threads meet from several collectives, which have to stay alike.
        nodes = (function.nodes[position] for position in in_collectives(function))
        alike = {value for node in nodes for value in node.results + node.sources}
        yield alike.__contains__
        # The allocator gives each name a convergence barrier for a whole divergent region, and few exist.
        if barriers := {at for at, home in enumerate(function.homes) if home.file is RegisterFile.BARRIER}:
            yield (alike | barriers).__contains__
        homes = release_registers(function).homes
        yield lambda value: homes[value].pin is not None
    yield lambda value: True


def _with_budget(kernel: Kernel, launch: LaunchPlan, machine: Machine) -> Kernel:
    """The kernel with a limit under which as many blocks fit as before. A callee may need the old count."""
    is_stated = stated_budget(kernel, machine.target) == launch.budget
    limit = () if is_stated else (Attribute.named("max_registers", launch.budget),)
    limited = replace(launch, recorded=limit).recorded_in(kernel)
    return limited if find_flow(kernel).leaves else replace(limited, registers=kernel.registers)


def _with_few_tags(kernel: Kernel) -> Kernel:
    """The kernel with the instructions that others wait for numbered from 1."""
    names = [each.intent.name for each in kernel.instructions if each.intent and each.intent.name is not None]
    tags: dict[int | None, int] = {name: tag for tag, name in enumerate(names, 1)}

    def renumbered(instruction: Instruction) -> Instruction:
        if not (old := instruction.intent):
            return instruction
        awaited = (tuple(tags[name] for name in some) for some in (old.after_results, old.after_operands))
        return replace(instruction, intent=Intent(tags.get(old.name), next(awaited), next(awaited)))

    return replace(kernel, instructions=tuple(map(renumbered, kernel.instructions)))
