"""Finds what ptxas made only for the placeholders: their operands, and moves of the ballast."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from sassmith.inline.placeholders import SpliceSite, data_of, tag_of
from sassmith.ir import UNDEFINED, Function, Node, definitions, users
from sassmith.ir.calls import STACK_POINTER
from sassmith.isa.operands import RegisterFile
from sassmith.program.instruction import MarkKind
from sassmith.semantics import Space


class Remains(NamedTuple):
    positions: set[int]
    """The placeholders, and all that only serves them."""
    needed: set[int]
    """The values that the program itself reads."""


def find_remains(function: Function, sites: Sequence[SpliceSite]) -> Remains:
    nodes, defined = function.nodes, definitions(function)
    own = {position for site in sites for position in (*site.positions, *site.stores)}
    own |= _moves_of_ballast(function, sites)

    def behind(values: Iterable[int], through: set[int] | None) -> set[int]:
        """The values, and those that they are computed from at these positions, or else by spare nodes."""
        found, waiting = {UNDEFINED}, list(values)
        while waiting:
            if (value := waiting.pop()) not in found:
                found.add(value)
                if not (node := defined.nodes[value]):
                    waiting += defined.phis[value].arguments.values()
                elif _is_spare(function, node) if through is None else defined.positions[value] in through:
                    waiting += node.sources
        return found

    serving = behind((value for position in own for value in nodes[position].sources), None)
    suspects = {
        defined.positions[value]
        for value in serving
        if (node := defined.nodes[value]) and _is_spare(function, node)
    } - own
    # A call or a return is taken to read every register that could be an argument, but a tag is none.
    tags = {(None, tag_of(site.placeholder)) for site in sites}
    only_tags = {value for at in suspects if nodes[at].shape.move in tags for value in nodes[at].results}
    used = [
        value
        for position, node in enumerate(nodes)
        if position not in own and position not in suspects
        for value in node.sources
        if not (node.shape.implicit and value in only_tags)
    ]
    for site in sites:
        used += (data_of(nodes[position]) for position in site.inputs)
    needed = behind(used, suspects)
    return Remains(own | {at for at in suspects if needed.isdisjoint(nodes[at].results)}, needed)


def _moves_of_ballast(function: Function, sites: Sequence[SpliceSite]) -> set[int]:
    """The copies of ballast, and the spills that hold nothing else."""
    nodes, read_at = function.nodes, users(function).positions
    waiting = [
        value
        for site in sites
        for at in site.positions[: site.placeholder.before]
        for value in nodes[at].results
    ]
    ballast, found = set(waiting), set()
    for value in waiting:
        for position in read_at[value]:
            node = nodes[position]
            if node.shape.move and ballast.issuperset(node.operands) and position not in found:
                found.add(position)
                ballast.update(node.results)
                waiting += node.results
            elif _is_spill(node) and node.shape.properties.is_store and ballast.issuperset(node.operands[1:]):
                found.add(position)
    return found


def _is_spill(node: Node) -> bool:
    return node.shape.properties.space is Space.LOCAL and bool(node.instruction.mark(MarkKind.SPILL))


def _is_spare(function: Function, node: Node) -> bool:
    """Whether the node does nothing but give its results."""
    properties = node.shape.properties
    if any(function.homes[each][:2] == (RegisterFile.GENERAL, STACK_POINTER) for each in node.results):
        return False
    is_plain = all(mark.kind in (MarkKind.DEBUG, MarkKind.SPILL) for mark in node.instruction.marks)
    is_reload = properties.is_load and _is_spill(node)
    return is_plain and (node.shape.is_speculatable or properties.broadcasts or is_reload)
