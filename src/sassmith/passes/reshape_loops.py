"""Unrolls and pipelines loops: for the optimiser, and as the passes that a user aims at them."""

from __future__ import annotations

from collections.abc import Sequence

from sassmith.codegen.coalesce import Copies, coalesce
from sassmith.codegen.registers.limits import limits_of, stated_budget
from sassmith.codegen.registers.naming import with_variables
from sassmith.diagnostics import SassmithError
from sassmith.ir import Function, build_function, pressure
from sassmith.isa.operands import RegisterFile
from sassmith.passes.convert_branches import convert_branches
from sassmith.passes.intents import Lines, Pass, aim, machine_to_reshape
from sassmith.passes.loops.selection import main_loops
from sassmith.passes.pipeline_loops import pipeline_loops
from sassmith.passes.unroll_loops import MOST_COPIES, Unrolling, unroll_loops
from sassmith.program.kernel import Kernel
from sassmith.program.loops import NaturalLoop


def unroll(
    factor: int = 4,
    *,
    pipelined: bool = False,
    widened: bool = False,
    loop: int | None = None,
    lines: Lines | None = None,
) -> Pass:
    """A new loop does `factor` iterations at once while that many are left, and the original does the rest.

    With `pipelined`, its loads issue a round ahead. With `widened`, loads of adjacent words become wide ones,
    and the new loop runs only where they are aligned. Unless it is aimed, it takes the loops that it can.
    """
    if not isinstance(factor, int) or not 1 <= factor <= MOST_COPIES:
        raise SassmithError(f"a loop can be unrolled 1 to {MOST_COPIES} times, not {factor!r}")

    def unroll(kernel: Kernel) -> Kernel:
        return _reshaped(kernel, Unrolling(factor=factor, pipelines=pipelined, widens=widened), loop, lines)

    return unroll


def pipeline(*, loop: int | None = None, lines: Lines | None = None) -> Pass:
    """A loop's global loads issue an iteration ahead, as far as there are registers for them."""

    def pipeline(kernel: Kernel) -> Kernel:
        return _reshaped(kernel, Unrolling(factor=1, pipelines=True), loop, lines)

    return pipeline


def reshape_loops(
    function: Function,
    loops: Sequence[NaturalLoop],
    budget: int,
    unrolling: Unrolling,
    refusals: list[str] | None = None,
) -> Function:
    """The result is coalesced. `refusals` gets the reason for each loop that is not unrolled."""
    refusals = [] if refusals is None else refusals
    result, sure = unroll_loops(function, loops, budget, unrolling, refusals)
    labels = {loop.header: function.blocks[loop.header].labels for loop in loops}
    if unrolling.pipelines:
        # Where a loop was unrolled, its old labels are no longer on a header.
        # An inner loop may be short, and would pay for its first loads in each round of the outer one.
        long = [loop for loop in loops if loop.depth == 1 or not unrolling.is_cautious]
        tests = dict.fromkeys(label for loop in long for label in labels[loop.header]) | sure
        headers = {
            at: tests[label]
            for at, block in enumerate(result.blocks)
            for label in block.labels
            if label in tests
        }
        result = pipeline_loops(result, headers, budget)
    if result is function:
        return function
    result = coalesce(result, Copies.HOT)
    fitting = [loop for loop in loops if _fits(result, labels[loop.header][0], budget)]
    if len(fitting) == len(loops):
        return result
    refusals.append("there are too few registers or predicates for the copies")
    return reshape_loops(function, fitting, budget, unrolling, refusals)


def _fits(function: Function, label: str, budget: int) -> bool:
    """Whether there are enough registers from the block with this label to the end of the next loop."""
    first = next(at for at, block in enumerate(function.blocks) if label in block.labels)
    last = next(max(loop.body) for loop in function.cfg.nest[1:] if loop.header >= first)
    start, stop = function.starts[max(first - 1, 0)], function.starts[last + 1]
    return all(
        max(pressure(function, file)[2 * start : 2 * stop]) <= limits_of(function, file, budget)[start]
        for file in (RegisterFile.GENERAL, RegisterFile.PREDICATE, RegisterFile.UNIFORM_PREDICATE)
    )


def _reshaped(kernel: Kernel, unrolling: Unrolling, loop: int | None, lines: Lines | None) -> Kernel:
    machine = machine_to_reshape(kernel)
    function = build_function(kernel, machine)
    aimed = {function.block_at[at] for at in aim(kernel, loop, lines)}
    chosen = [
        each
        for each in (main_loops(function) if loop is None else function.cfg.nest[1:])
        if aimed.intersection(each.blocks)
    ]
    labels = {label for each in chosen for label in function.blocks[each.header].labels}
    function = convert_branches(function, {block for each in chosen for block in each.body})
    loops = [
        each for each in function.cfg.nest[1:] if labels.intersection(function.blocks[each.header].labels)
    ]
    refusals: list[str] = []
    result = reshape_loops(function, loops, stated_budget(kernel, machine.target), unrolling, refusals)
    if result is function:
        reason = refusals[0] if refusals else "there is none"
        if unrolling.factor == 1 and loops:
            reason = "it needs a global load, its next address and exit test known early, and registers"
        verb = "pipeline" if unrolling.factor == 1 else "unroll"
        raise SassmithError(f"{kernel.name} has no loop to {verb} where the pass is aimed: {reason}")
    return with_variables(result)
