"""`sassmith.compile`."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import TextIO

from sassmith.api.compiling_sources import compile_to_cubin
from sassmith.api.loading import load
from sassmith.api.module import Module, about
from sassmith.api.ptx_lines import lines_out_of_order, lines_out_of_their_loops, lines_without_code, ptx_loops
from sassmith.codegen.allocate_registers import allocate_registers
from sassmith.codegen.arrange import arrange
from sassmith.codegen.assign_control_codes import assign_control_codes
from sassmith.codegen.coalesce import Copies, coalesce
from sassmith.codegen.registers.limits import stated_budget
from sassmith.codegen.registers.naming import with_variables
from sassmith.diagnostics import Diagnostic, Location, SassmithError, Severity
from sassmith.ir import Function, build_function
from sassmith.isa.operation import Operation
from sassmith.machine.model import load_machine
from sassmith.optimizer.launch_bounds import plan_launch
from sassmith.optimizer.rebuilding import lift, prove, refuse_unknown
from sassmith.optimizer.settings import Bounds
from sassmith.passes.fold_constants import fold_constants
from sassmith.passes.intents import in_sequence
from sassmith.passes.sink_into_loops import sink_into_loops
from sassmith.program.kernel import Kernel, Program
from sassmith.targets.units import WGMMA, unit_of

_ANY_BLOCK = 64
"""With this many registers a block of any size can be launched."""
_Change = Callable[[Function, int], Function]
_MISPLACED = {
    "could not be put back in its place": lines_out_of_order,
    "could not be put back into its loop": lines_out_of_their_loops,
}


def compile(
    source: str | os.PathLike[str],
    target: str,
    options: Sequence[str] = (),
    *,
    literal: bool = False,
    keep_order: bool = False,
    log: TextIO | None = None,
) -> Module:
    """A `.cu` or `.ptx` file through nvcc, which is given the `options`. Warnings and notes go to `log`.

    `literal` keeps the PTX's order and its unused arithmetic. `keep_order` optimises fully, and then restores
    that order as far as dependences allow. Either result is proved equal to what ptxas made.
    """
    if literal and keep_order:
        raise SassmithError("literal code is in the order of its PTX already; ask for only one of the two")
    extra = ["-lineinfo"] * (literal or keep_order) + ["-Xptxas", "-O0"] * literal
    module = replace(
        load(compile_to_cubin(source, target, [*options, *extra], log)), filename=os.fspath(source)
    )
    if not extra:
        return module

    def tell(message: str, severity: Severity = Severity.WARNING) -> None:
        if log:
            print(Diagnostic(message, Location(module.filename), severity=severity), file=log)

    with about(module.filename):
        if literal and any(map(_has_wgmma, module.kernels)):
            raise SassmithError(
                "unoptimised code waits for every wgmma, so it would measure nothing; use --keep-order"
            )
        with_loops = partial(_in_ptx_loops_and_order, ptx_loops(module.program))
        changes = (_without_filler, _without_copies) if literal else (with_loops, _in_ptx_order)
        kernels = tuple(_rebuilt(kernel, module.program, changes, tell) for kernel in module.kernels)
    program = replace(module.program, kernels=kernels)
    fates = {"gave no code": lines_without_code} if literal else _MISPLACED
    notes = {line: f"{fate}: {text}" for fate, find in fates.items() for line, text in find(program).items()}
    for line in sorted(notes):
        tell(f"PTX line {line} {notes[line]}", Severity.NOTE)
    return replace(module, program=program)


def _rebuilt(
    kernel: Kernel, program: Program, changes: Sequence[_Change], warn: Callable[[str], None]
) -> Kernel:
    """By the first of the changes that can be proved."""
    machine = load_machine(program.target)
    for change in changes:
        try:
            refuse_unknown(kernel, machine, program)
            launch = plan_launch(kernel, machine, Bounds())
            budget = max(launch.budget, min(_ANY_BLOCK, stated_budget(kernel, machine.target)))
            placed = allocate_registers(change(lift(kernel, machine), budget), budget)
            result = launch.recorded_in(assign_control_codes(placed, machine))
            prove(kernel, result, machine)
            return result
        except SassmithError as error:
            reason = error.diagnostics[0].message
    warn(f"{kernel.name} is left as ptxas made it: {reason}")
    return kernel


def _without_copies(function: Function, budget: int) -> Function:
    return coalesce(function, Copies.ALL)


def _without_filler(function: Function, budget: int) -> Function:
    return _without_copies(fold_constants(function), budget)


def _in_ptx_loops_and_order(loops: Sequence[range], function: Function, budget: int) -> Function:
    return _in_ptx_order(sink_into_loops(function, loops), budget)


def _in_ptx_order(function: Function, budget: int) -> Function:
    kernel = with_variables(function)
    turns = {at: each.ptx_line for at, each in enumerate(kernel.instructions) if each.ptx_line}
    return arrange(build_function(in_sequence(kernel, turns), function.machine), budget)


def _has_wgmma(kernel: Kernel) -> bool:
    return any(
        isinstance(each.operation, Operation) and unit_of(each.operation) is WGMMA
        for each in kernel.instructions
    )
