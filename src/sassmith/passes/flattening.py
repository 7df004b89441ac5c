"""The pass `flatten`, which a user aims at branches, and the questions that decide whether to try it."""

from __future__ import annotations

from collections.abc import Set

from sassmith.codegen.coalesce import coalesce
from sassmith.codegen.registers.limits import stated_budget
from sassmith.codegen.registers.naming import with_variables
from sassmith.diagnostics import SassmithError
from sassmith.ir import Function, build_function
from sassmith.ir.branches import labels_named_by
from sassmith.passes.convert_branches import SHORT, convert_branches, convertible_diamonds
from sassmith.passes.fast_paths import detours
from sassmith.passes.intents import Lines, Pass, aim, machine_to_reshape
from sassmith.passes.merge_slow_paths import merge_slow_paths
from sassmith.program.kernel import Kernel

LONG = 48
"""Arms of this length gain only if a warp mostly runs them anyway, which a user or a measurement can tell."""


def flatten(waste: int = LONG, *, loop: int | None = None, lines: Lines | None = None) -> Pass:
    """Branches become straight code, if no path grows by more than `waste` instructions.

    The slow paths of divisions, roots and sines get one test for all. It is aimed as the other passes are.
    """
    if not isinstance(waste, int) or waste < 0:
        raise SassmithError(f"waste is a count of instructions, not {waste!r}")

    def flatten(kernel: Kernel) -> Kernel:
        machine = machine_to_reshape(kernel)
        given = build_function(kernel, machine)
        # Blocks get new numbers, but a branch that stays keeps its target.
        targets = {label for at in aim(kernel, loop, lines) for label in labels_named_by(given.nodes[at])}
        aimed = {given.block_at[at] for at in aim(kernel, loop, lines)}
        function = convert_branches(given, aimed, waste)
        heads = [
            at
            for at in detours(function)
            if targets.issuperset(labels_named_by(function.blocks[at].nodes[-1]))
        ]
        function = merge_slow_paths(function, stated_budget(kernel, machine.target), heads)
        if function is given:
            raise SassmithError(
                f"{kernel.name} has no branch to flatten where the pass is aimed: an arm may hold only "
                f"arithmetic and plain accesses, and may add at most {waste} instructions to another path"
            )
        return with_variables(coalesce(function))

    return flatten


def has_short_branches(function: Function) -> bool:
    """Whether hot code has a short branch or a slow path."""
    if function.machine.target.is_pre_volta:
        return False
    hot = function.cfg.hot
    return bool(convertible_diamonds(function, None, SHORT)) or any(hot[head] for head in detours(function))


def longer_arms(original: Function, labels: Set[str]) -> list[int]:
    """The starts of the blocks that a warp may skip, in the diamonds that a build with these labels lacks."""
    blocks = original.blocks
    found: list[int] = []
    for head, arms, join in convertible_diamonds(original, None, SHORT):
        if not all(labels >= set(blocks[each].labels) for each in (*arms, join)):
            paths = {head: [head]}
            for number in (*arms, join):
                ways = (paths[each] for each in original.cfg.predecessors[number] if each in paths)
                paths[number] = [*min(ways, key=lambda way: sum(len(blocks[at].nodes) for at in way)), number]
            found += (original.starts[each] for each in arms if each not in paths[join])
    return found


def wastes_worth_trying(function: Function) -> list[int]:
    """The limits on waste that flatten the kernel in different ways."""
    if function.machine.target.is_pre_volta:
        return []
    is_more = convertible_diamonds(function, None, LONG) != convertible_diamonds(function, None, SHORT)
    return [SHORT] * has_short_branches(function) + [LONG] * is_more
