"""Finds the branches that guard a rare slow path, and the straight code that runs when none is taken.

ptxas computes a quotient, a reciprocal or a root with a few multiplications, and calls a subroutine for the
operands that these cannot handle. The maths library does the same for the sine of a huge argument.
"""

from __future__ import annotations

import re
from itertools import pairwise
from typing import NamedTuple

from sassmith.ir import Editor, Function, Node
from sassmith.ir.branches import (
    Diamond,
    Literal,
    convergence_pairs,
    find_diamond,
    is_removable_branch,
    may_gather_early,
    taken_if,
)
from sassmith.ir.editor import with_sources
from sassmith.ir.function import analysis
from sassmith.program.loops import NaturalLoop

_RARE_SUBROUTINE = re.compile(r"\$__(cuda_sm\w+_(slowpath|mediumpath|f64_full)|internal_\w+_slowpath)\w*$")
"""These are the toolkit's names for what only odd operands need. Its other subroutines may run every time."""
_LONGEST_DETOUR = 160
AFTER_GUARDED_DETOUR = ".L_guarded_"
"""This starts the label after a detour whose fast path also runs, on any data, in threads that skipped it."""


class Detour(NamedTuple):
    """A diamond that has one path which nearly all threads take. Only arithmetic is on that path."""

    diamond: Diamond
    fast: tuple[int, ...]
    """The blocks of that path, after the head and before the join."""
    slow_if: dict[int, list[Literal]]
    """For each block of the path that ends with a branch, the literals of which any one leaves the path."""


class FastPath(NamedTuple):
    """One iteration of a loop that takes no slow path, as straight code on the function's own values."""

    nodes: list[Node]
    """The closing branch is the last. No other node steers threads."""
    resolved: dict[int, int]
    """The value that stands for each phi within the body. The header's phis may still name those."""
    slow_if: list[Literal]
    """If any of these holds, the iteration would have taken a slow path, and its results are wrong.

    No address or guard of a load depends on a wrong result, even in later iterations, nor does the exit.
    """


def fast_path(editor: Editor, loop: NaturalLoop) -> FastPath | None:
    """None unless all the loop's branches, but the one that closes it, guard slow paths."""
    function, found = editor.function, detours(editor.function)
    path, covered = [loop.header], {loop.header}
    slow_if: list[Literal] = []
    while loop.header not in (successors := function.blocks[path[-1]].successors):
        if detour := found.get(path[-1]):
            path += (*detour.fast, detour.diamond.join)
            covered.update(detour.diamond.arms)
            slow_if += (literal for some in detour.slow_if.values() for literal in some)
        elif len(successors) == 1 and successors[0] not in covered:
            path += successors
        else:
            return None
        covered.add(path[-1])
    if covered != loop.body:
        return None
    resolved = resolve_phis(function, path)
    positions = [position for number in path for position in function.positions(number)]
    pairs, own = convergence_pairs(function), set(positions)
    nodes = [
        with_sources(function.nodes[at], resolved)
        for at in positions
        if at == positions[-1]
        or not (pairs.get(at) in own or is_removable_branch(function, function.nodes[at]))
    ]
    if path[1:] and any(
        node.shape.effect.is_wall or node.shape.properties.convergence for node in nodes[:-1]
    ):
        return None
    if slow_if and not _may_run_on(function, path, nodes, resolved):
        return None
    return FastPath(
        nodes, resolved, [Literal(resolved.get(value, value), negated) for value, negated in slow_if]
    )


def resolve_phis(function: Function, path: list[int]) -> dict[int, int]:
    """The value that each phi has for a thread that goes along these blocks, from the second on."""
    resolved: dict[int, int] = {}
    for before, number in pairwise(path):
        for result, arguments in function.blocks[number].phis:
            resolved[result] = resolved.get(arguments[before], arguments[before])
    return resolved


@analysis
def detours(function: Function) -> dict[int, Detour]:
    """Each detour outside the subroutines, by its head."""
    found = {}
    for head in function.cfg.executed:
        if head not in function.cfg.in_subroutines and _way_on(function, head):
            diamond = find_diamond(function, head, _LONGEST_DETOUR)
            if diamond and (detour := _as_detour(function, diamond)) and may_gather_early(function, diamond):
                found[head] = detour
    return found


def _as_detour(function: Function, diamond: Diamond) -> Detour | None:
    path, slow_if = [diamond.head], {}
    while path[-1] != diamond.join:
        successors = function.blocks[path[-1]].successors
        onward = successors[0]
        if successors[1:]:
            if not (way := _way_on(function, path[-1])):
                return None
            onward, slow_if[path[-1]] = way
        if onward in path:
            return None
        path.append(onward)
    pairs = convergence_pairs(function)
    own = {position for number in path[1:-1] for position in function.positions(number)}
    nodes = (function.nodes[position] for position in own if pairs.get(position) not in own)
    is_harmless = all(node.is_movable or is_removable_branch(function, node) for node in nodes)
    return Detour(diamond, tuple(path[1:-1]), slow_if) if is_harmless else None


def _way_on(function: Function, number: int) -> tuple[int, list[Literal]] | None:
    """The usual successor of a block whose branch guards a slow path, and the literals that lead there."""
    block = function.blocks[number]
    if len(block.successors) != 2 or not is_removable_branch(function, block.nodes[-1]):
        return None
    (following, target), taken = block.successors, taken_if(function, block.nodes[-1]) or []
    if _is_slow(function, following):
        return target, [each.opposite for each in taken]
    return (following, taken) if len(taken) == 1 and _is_slow(function, target) else None


def _is_slow(function: Function, number: int) -> bool:
    """Whether the block starts the arm for a huge angle, or one that goes straight to a rare subroutine."""
    blocks, cfg = function.blocks, function.cfg
    if number in cfg.rare:
        return cfg.dominators[number] not in cfg.rare
    while len(cfg.predecessors[number]) == len(blocks[number].successors) == 1:
        if blocks[number].callees:
            return any(map(_RARE_SUBROUTINE.search, blocks[blocks[number].callees[0]].labels))
        (number,) = blocks[number].successors
    return False


def _may_run_on(function: Function, path: list[int], nodes: list[Node], resolved: dict[int, int]) -> bool:
    """Whether iterations may go on, up to their stores, after one has computed wrong results."""
    wrong, count = set(resolved.values()), -1
    while count < len(wrong):
        count = len(wrong)
        for node in nodes:
            if not wrong.isdisjoint(node.sources):
                wrong.update(node.results)
        for result, arguments in function.blocks[path[0]].phis:
            if resolved.get(arguments[path[-1]], arguments[path[-1]]) in wrong:
                wrong.add(result)
    return wrong.isdisjoint(nodes[-1].sources) and all(
        node.shape.is_speculatable
        or node.shape.properties.is_store
        or (node.shape.stays_in_its_lane and wrong.isdisjoint(node.sources[: node.shape.reads + 1]))
        for node in nodes[:-1]
    )
