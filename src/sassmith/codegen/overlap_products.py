"""Schedules the code around wgmmas, so that arithmetic runs while they do.

The wgmmas of a region keep their order, among themselves and against accesses to memory. Their fences,
commits and waits are taken out. Everything else is ranked by the first wgmma that needs it, so that each
starts as soon as its own operands are there. Then a wait goes before each first use of a result, and a fence
before each wgmma whose registers were just used.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from itertools import compress
from typing import NamedTuple

from sassmith.codegen.registers.extents import in_flight
from sassmith.codegen.registers.limits import registers_in_use, usable_registers
from sassmith.codegen.scheduling.wgmma_order import Overlap, by_latency, by_urgency
from sassmith.codegen.scheduling.wgmma_row import WgmmaRow
from sassmith.ir import Editor, Function, Node, pressure
from sassmith.ir.definitions import users
from sassmith.ir.dependences import find_regions
from sassmith.ir.uniformity import uniformity
from sassmith.isa.operands import RegisterFile
from sassmith.program.instruction import Intent
from sassmith.semantics import ARITHMETIC, WgmmaStep
from sassmith.semantics.wgmma_groups import (
    closes_group,
    groups_left_by,
)


class Allowance(NamedTuple):
    """How much a schedule may ask of the registers."""

    margin: int
    """The general registers that it leaves free."""
    frees_uniforms: bool = False
    """Whether uniform registers are numbered anew."""
    is_sparing: bool = False
    """Whether a region that needs every predicate stays in its order."""


ALLOWANCES = (Allowance(1, frees_uniforms=True), Allowance(6), Allowance(8, is_sparing=True))
"""Each is for where the allocator has failed with the one before."""
_URGENT, _OTHERWISE_URGENT, _IN_ORDER, _IN_PLACE, _UNTOUCHED = range(5)
"""A region that does not fit in one of these ways is given the next. In place, only its waits move."""


def overlap_products(function: Function, budget: int, overlap: Overlap, allowance: Allowance) -> Function:
    """The function must be coalesced. Returns the same one if it has no wgmma in hot code."""
    function = _pass_on_waits(function)
    ways = [_URGENT] * len(_regions(function))

    def first_order(number: int, row: WgmmaRow) -> list[int] | None:
        if ways[number] == _UNTOUCHED:
            return None
        if ways[number] >= _IN_ORDER:
            return list(range(len(row.nodes)))
        return by_urgency(row, overlap if ways[number] == _URGENT else Overlap(1, not overlap.defers))

    def second_order(number: int, row: WgmmaRow) -> list[int] | None:
        return by_latency(row, budget, allowance.margin) if ways[number] < _IN_PLACE else None

    while True:
        free = compress(_regions(function), (way < _IN_PLACE for way in ways))
        urgent = _reordered(_release(function, free, uniforms=allowance.frees_uniforms), first_order)
        following = [
            way
            + (
                way < _UNTOUCHED
                and not _fits(urgent, region, budget, allowance if way < _IN_PLACE else Allowance(0))
            )
            for way, region in zip(ways, _regions(urgent), strict=True)
        ]
        if following == ways:
            return _reordered(urgent, second_order)
        ways[:] = following


def has_hot_wgmma(function: Function) -> bool:
    return any(function.cfg.hot[function.block_at[at]] for at in _products(function))


def _pass_on_waits(function: Function) -> Function:
    """A wait for a scoreboard that stands on a fence or a wait goes to the next effect, which stays."""
    editor, nodes = Editor(function), function.nodes
    for block in {function.block_at[at] for at in _products(function)}:
        carried = Intent()
        for position in function.positions(block):
            node, intent = nodes[position], nodes[position].instruction.intent or Intent()
            both = replace(
                intent,
                after_results=(*carried.after_results, *intent.after_results),
                after_operands=(*carried.after_operands, *intent.after_operands),
            )
            if node.shape.properties.wgmma in (WgmmaStep.ARRIVES, WgmmaStep.WAITS):
                if not any(at > position for at in function.positions(block) if _stays(nodes[at])):
                    break
                carried, both = both, replace(intent, after_results=(), after_operands=())
            elif _stays(node):
                carried = Intent()
            else:
                continue
            if both != intent:
                editor.replace(position, [node._replace(instruction=replace(node.instruction, intent=both))])
    return editor.finish()


def _stays(node: Node) -> bool:
    return node.shape.effect is not ARITHMETIC and node.shape.properties.wgmma in (None, WgmmaStep.MULTIPLIES)


def _products(function: Function) -> list[int]:
    return [
        at for at, node in enumerate(function.nodes) if node.shape.properties.wgmma is WgmmaStep.MULTIPLIES
    ]


def _regions(function: Function) -> list[range]:
    blocks = sorted(
        block for block in {function.block_at[at] for at in _products(function)} if function.cfg.hot[block]
    )
    regions = find_regions(function, blocks, across_barriers=True)
    return [each for each in regions if _is_simple(function.nodes[each.start : each.stop])]


def _fits(function: Function, region: range, budget: int, allowance: Allowance) -> bool:
    points, predicates = slice(2 * region.start, 2 * region.stop), RegisterFile.PREDICATE
    return (
        max(registers_in_use(function)[points]) + allowance.margin // 2
        <= usable_registers(function, budget)[region.start]
        and max(pressure(function, predicates)[points]) + allowance.is_sparing
        <= function.machine.target.registers[predicates]
    )


def _reordered(function: Function, order_of: Callable[[int, WgmmaRow], list[int] | None]) -> Function:
    """Each region in the order that is given for it, by its number, with that order's fences and waits."""
    regions, editor = _regions(function), Editor(function)
    running = {position: in_flight(function, position) for position in _products(function)} if regions else {}
    for number, region in enumerate(regions):
        earlier = [
            function.nodes[at]
            for at, held in running.items()
            if region.start in held and (at not in region or region.stop in held)
        ]
        row = WgmmaRow(function, region, earlier)
        if order := order_of(number, row):
            editor.replace(region.start, row.synchronised(order, editor))
            for position in region[1:]:
                editor.replace(position, [])
    return editor.finish()


def _is_simple(nodes: Sequence[Node]) -> bool:
    """Whether the region has whole groups of unguarded wgmmas, and each wait ends all earlier regions'."""
    steps = [node for node in nodes if node.shape.properties.wgmma]
    products = [node for node in steps if node.shape.properties.wgmma is WgmmaStep.MULTIPLIES]
    if not products or any(node.shape.is_guarded for node in steps):
        return False
    closed = 0
    for node in steps:
        closed += closes_group(node.shape.template)
        if node.shape.properties.wgmma is WgmmaStep.WAITS and groups_left_by(node.shape.template) > closed:
            return False
        intent = node.instruction.intent or Intent()
        if node not in products and (node.instruction.marks or replace(intent, yields=None) != Intent()):
            return False
    return closes_group(products[-1].shape.template)


def _release(function: Function, regions: Iterable[range], *, uniforms: bool) -> Function:
    """Frees registers whose reuse would tie a region to ptxas's order.

    Those are the factors of wgmmas, and the uniform values that arithmetic reads within one region.
    """
    homes, nodes, readers = list(function.homes), function.nodes, users(function)
    for region in regions:
        # Where a warp may have diverged, its other arm may hold any uniform register.
        renumbers = uniforms and region.start not in uniformity(function).diverged
        for node in nodes[region.start : region.stop]:
            for value in node.results if not (node.shape.properties.wgmma or node.shape.is_guarded) else ():
                uses = [nodes[at].shape for at in readers.positions[value] if at in region]
                if len(uses) < len(readers.positions[value]) or value in readers.phis:
                    continue
                if homes[value].file is RegisterFile.GENERAL:
                    is_freed = any(_is_factor(nodes[at], value) for at in readers.positions[value])
                else:
                    is_freed = (
                        renumbers and homes[value].file is RegisterFile.UNIFORM and len(node.results) == 1
                    )
                    is_freed &= not any(each.tuples or each.is_guarded for each in uses)
                if is_freed:
                    homes[value] = homes[value]._replace(pin=None)
    return function if homes == list(function.homes) else function.with_homes(homes)


def _is_factor(node: Node, value: int) -> bool:
    parts = node.shape.parts if node.shape.properties.wgmma else ()
    return any(part.operand == 1 and value in node.values_of(part) for part in parts)
