"""Schedules the code around wgmmas, so that arithmetic runs while they do.

The wgmmas of a region keep their order, among themselves and against accesses to memory. Their fences,
commits and waits are taken out. Everything else is ranked by the first wgmma that needs it, so that each
starts as soon as its own operands are there. Then a wait goes before each first use of a result, and a fence
before each wgmma whose registers were just used.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import groupby, pairwise
from typing import NamedTuple

from sassmith.codegen.registers.extents import in_flight
from sassmith.codegen.registers.limits import registers_in_use, usable_registers
from sassmith.codegen.registers.tuples import shared_ranges
from sassmith.codegen.scheduling.list_scheduler import list_schedule
from sassmith.codegen.scheduling.pressure import PressureTracker
from sassmith.codegen.scheduling.timeline import Timeline
from sassmith.ir import Editor, Function, Node, pressure
from sassmith.ir.definitions import users
from sassmith.ir.dependences import find_dependences, find_regions
from sassmith.isa.operands import RegisterFile
from sassmith.machine.asynchronous import WGMMA_LATENCY, wgmma_cycles
from sassmith.program.instruction import Intent
from sassmith.semantics import WgmmaStep
from sassmith.semantics.wgmma_groups import (
    ARRIVAL,
    closes_group,
    closing,
    groups_left_by,
    releases_operands,
    wait_leaving,
)
from sassmith.targets.lanes import Lane

_EARLIER = 0
"""The number of the wgmmas that are in flight when a region starts. Its own count from 1."""
_MOST_LEFT = 6
_QUEUED = 6
"""How many wgmmas a warp is taken to issue ahead of the one that is running."""


class Overlap(NamedTuple):
    """One way to schedule for the tensor cores."""

    batch: int = 1
    """How many wgmmas of a row start together, once the operands of all are there."""
    defers: bool = False
    """Whether arithmetic that no wgmma needs is put off, and not done as soon as its operands are there."""
    sharers: int = 2
    """How many warps are taken to share the tensor cores, which makes a wgmma take so much longer."""


def overlap_products(
    function: Function, budget: int, margin: int, overlap: Overlap, *, frees_uniforms: bool = True
) -> Function:
    """The function must be coalesced. Returns the same one if it has no wgmma in hot code."""
    function = _release(function, uniforms=frees_uniforms)
    # The urgent order may need more registers. A region in which it does falls back on a more sparing one.
    choices = [overlap, overlap._replace(batch=1, defers=not overlap.defers), None]
    failures: Counter[int] = Counter()

    def first_order(number: int, row: _Row) -> list[int] | None:
        if failures[number] >= len(choices):
            return None
        choice = choices[failures[number]]
        return row.by_urgency(choice) if choice else row.as_it_is()

    while True:
        urgent = _reordered(function, first_order)
        crowded = [
            number
            for number, region in enumerate(_regions(urgent))
            if failures[number] < len(choices) and not _fits(urgent, region, budget, margin // 2)
        ]
        if not crowded:
            break
        failures.update(crowded)
    return _reordered(
        urgent,
        lambda number, row: (
            row.by_latency(overlap, budget, margin) if failures[number] < len(choices) else None
        ),
    )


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


def _fits(function: Function, region: range, budget: int, margin: int) -> bool:
    points, predicates = slice(2 * region.start, 2 * region.stop), RegisterFile.PREDICATE
    return (
        max(registers_in_use(function)[points]) + margin <= usable_registers(function, budget)[region.start]
        and max(pressure(function, predicates)[points]) <= function.machine.target.registers[predicates]
    )


def _reordered(function: Function, order_of: Callable[[int, _Row], list[int] | None]) -> Function:
    """Each region in the order that is given for it, by its number, with that order's fences and waits."""
    regions, editor = _regions(function), Editor(function)
    running = {position: in_flight(function, position) for position in _products(function)} if regions else {}
    for number, region in enumerate(regions):
        earlier = [
            function.nodes[at]
            for at, held in running.items()
            if region.start in held and (at not in region or region.stop in held)
        ]
        row = _Row(function, region, earlier)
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


class _Row:
    """The wgmmas of one region, and which of them each other instruction has to wait for."""

    def __init__(self, function: Function, region: range, earlier: Sequence[Node]) -> None:
        self._function, self._region = function, region
        self._nodes = nodes = function.nodes[region.start : region.stop]
        self._ranges = shared_ranges(function)
        self._products = [
            at for at, node in enumerate(nodes) if node.shape.properties.wgmma is WgmmaStep.MULTIPLIES
        ]
        self._numbers = {at: number for number, at in enumerate(self._products, 1)}
        self._needs: dict[int, int] = {}
        """By an instruction's place in the region, the last wgmma that must be done before it."""
        self._done_at_end = -1
        writers: dict[Hashable, int] = {key: _EARLIER for node in earlier for key in self._keys(node.results)}
        users: dict[Hashable, int] = {
            key: _EARLIER for node in earlier for key in self._keys(node.sources)
        } | writers
        sums = {number: {tuple(self._keys(node.results)) for node in earlier} for number in [_EARLIER]}
        closers = [_EARLIER]
        for at, node in enumerate(nodes):
            does, results = node.shape.properties, self._keys(node.results)
            if does.wgmma is WgmmaStep.WAITS:
                self._done_at_end = max(
                    self._done_at_end, closers[-1 - int(groups_left_by(node.shape.template))]
                )
                continue
            # A wgmma may add to the sums of one that is still running.
            chained = {
                key
                for key in results
                if does.wgmma and key in writers and tuple(results) in sums[writers[key]]
            }
            needed = [
                writers[key] for key in self._keys(node.sources) if key in writers and key not in chained
            ]
            needed += (users[key] for key in results if key in users and key not in chained)
            needed += [self._done_at_end] * releases_operands(does)
            if max(needed, default=-1) >= 0:
                self._needs[at] = max(needed)
            if number := self._numbers.get(at):
                sums[number] = {tuple(results)}
                writers |= dict.fromkeys(results, number)
                users |= dict.fromkeys([*results, *self._keys(node.sources)], number)
                closers += [number] * closes_group(node.shape.template)

    def _keys(self, values: Sequence[int]) -> list[Hashable]:
        """What stands for the general register of each value."""
        homes = self._function.homes
        return [
            self._ranges.get(value, value)
            for value in values
            if value and homes[value].file is RegisterFile.GENERAL
        ]

    def as_it_is(self) -> list[int]:
        return list(range(len(self._nodes)))

    def by_urgency(self, overlap: Overlap) -> list[int]:
        """An order in which an instruction is as urgent as the first wgmma or signal that needs it."""
        timeline, nodes, homes = (
            self._timeline(overlap, self._batches(overlap.batch)),
            self._nodes,
            self._function.homes,
        )
        count = len(nodes)
        anchors = [
            at
            for at, node in enumerate(nodes)
            if at in self._numbers or releases_operands(node.shape.properties)
        ]
        ranks = {at: number for number, at in enumerate(anchors)}
        urgency = [ranks.get(at, len(anchors)) for at in range(count)]
        readers: dict[int, list[int]] = {value: [] for node in nodes for value in node.results}
        floors = [0] * count
        """No instruction can go before an anchor that it depends on."""
        for at, node in enumerate(nodes):
            for value in readers.keys() & node.sources:
                readers[value].append(at)
            floors[at] = max(
                (ranks[each] + 1 if each in ranks else floors[each] for each, _ in timeline.earlier[at]),
                default=0,
            )
        # There are few predicates, so all that read one go as early as the first of them.
        groups = [
            each
            for value, each in readers.items()
            if homes[value].file is RegisterFile.PREDICATE and each[1:]
        ]
        settled = None
        while settled != urgency:
            settled = urgency.copy()
            for at in reversed(range(count)):
                urgency[at] = min([urgency[at], *(urgency[other] for other, _ in timeline.later[at])])
            for group in groups:
                first = min(urgency[at] for at in group)
                for at in (each for each in group if each not in ranks):
                    urgency[at] = max(first, floors[at])
        is_spare = [each > ranks[self._products[-1]] for each in urgency]
        for at, node in enumerate(nodes) if not overlap.defers else ():
            files = {homes[value].file for value in node.results}
            frees = any(
                readers[value][-1] == at or not is_spare[readers[value][-1]]
                for value in readers.keys() & node.sources
            )
            if is_spare[at] and at not in ranks and frees and files == {RegisterFile.GENERAL}:
                urgency[at] = max(urgency[other] for other, _ in timeline.earlier[at])
        return sorted(range(count), key=lambda at: (urgency[at], is_spare[at], at))

    def by_latency(self, overlap: Overlap, budget: int, margin: int) -> list[int]:
        """The same order, but later instructions fill the waits for results as far as registers allow."""
        count, tracker = len(self._nodes), PressureTracker(self._function, self._region, budget, margin)
        return list_schedule(
            self._timeline(overlap, self._groups()), tracker, range(count), [0.0] * count, by_rank=True
        )

    def _timeline(self, overlap: Overlap, batches: Iterable[Sequence[int]]) -> Timeline:
        """The region's timeline, in which a wgmma holds the tensor cores and its results come late."""
        function, nodes = self._function, self._nodes
        edges = find_dependences(function, self._region, self._ranges, frees_wgmma=True)
        timeline = Timeline(function, self._region, 1)
        cycles = {at: overlap.sharers * wgmma_cycles(nodes[at].shape.template) for at in self._products}
        for at, node in enumerate(nodes):
            if node.shape.properties.wgmma:
                own = cycles.get(at, 0)
                lane = int(Lane.TENSOR if own else Lane.NONE)
                timeline.tasks[at] = timeline.tasks[at]._replace(
                    lane=lane, interval=own, queue=_QUEUED * own, sources=()
                )
        earlier = [
            {other: latencies.get(other, 0) * (other not in cycles) for other in own}
            for own, latencies in zip(edges, map(dict, timeline.earlier), strict=True)
        ]
        for at, number in self._needs.items():
            product = self._products[max(number - 1, 0)]
            if product < at:  # the first wgmma is queued behind those of earlier regions
                earlier[at][product] = (cycles[product] + WGMMA_LATENCY) * (number != _EARLIER)
        for first, *others in batches:
            for at in others:
                # What needs an earlier wgmma of the batch cannot come before its first.
                feeding = [other for other in earlier[at] if other < first]
                earlier[first] |= {other: earlier[at][other] for other in feeding}
        timeline.earlier = [list(each.items()) for each in earlier]
        timeline.later = [[] for _ in nodes]
        for at, each in enumerate(timeline.earlier):
            for other, latency in each:
                timeline.later[other].append((at, latency))
        return timeline

    def _batches(self, size: int) -> Iterator[list[int]]:
        """The wgmmas that add to the same sums one after another, so many at a time."""
        for _, row in groupby(self._products, key=lambda at: self._keys(self._nodes[at].results[:1])):
            products = list(row)
            yield from (products[start : start + size] for start in range(0, len(products), size))

    def _groups(self) -> Iterator[list[int]]:
        ends = [
            number for at, number in self._numbers.items() if closes_group(self._nodes[at].shape.template)
        ]
        return (self._products[start:stop] for start, stop in pairwise([0, *ends]))

    def synchronised(self, order: Sequence[int], editor: Editor) -> list[Node]:
        """The nodes in this order, with the fences, commits and waits that it needs."""
        nodes = self._nodes
        # What is still running at the end keeps its groups, since later waits count them.
        order = [at for at in order if at in self._numbers or not nodes[at].shape.properties.wgmma]
        closers = {
            _EARLIER,
            *(
                number
                for at, number in self._numbers.items()
                if closes_group(nodes[at].shape.template)
                if number >= self._done_at_end or not nodes[at].results  # which is only a commit
            ),
        }
        waits, fences = dict[int, int](), set[int]()
        started, done, read, written = 0, -1, set[Hashable](), set[Hashable]()
        for step, at in enumerate([*order, -1]):
            if (needed := self._needs.get(at, -1) if at >= 0 else self._done_at_end) > done:
                waits[step] = done = needed
                closers |= {needed, started}
            results, sources = ({*self._keys(each)} for each in (nodes[at].results, nodes[at].sources))
            if not (number := self._numbers.get(at)):
                read |= sources
                written |= results
            elif step in waits or number - 1 in closers or written & (results | sources) or read & results:
                fences.add(step)
                closers.add(number - 1)  # as ptxas does before every fence
                read, written = set(), set()
            started = number or started
        result, started = [], 0
        for step, at in enumerate([*order, -1]):
            like = nodes[at]
            if step in waits:
                left = sum(waits[step] < each <= started for each in closers)
                result.append(editor.node(wait_leaving(min(left, _MOST_LEFT)), like))
            if step in fences or self._numbers.get(at, 0) - 1 in closers:
                result.append(editor.node(ARRIVAL, like))
            if number := self._numbers.get(at):
                started = number
                like = _closing(like, number in closers, editor)
            result += [like] * (at >= 0)
        return result


def _closing(node: Node, closes: bool, editor: Editor) -> Node:
    if closes == closes_group(node.shape.template):
        return node
    return node._replace(shape=editor.respelled(node, closing(editor.operation(node), closes)).shape)


def _release(function: Function, *, uniforms: bool) -> Function:
    """Frees registers whose reuse would tie a region to ptxas's order.

    Those are the factors of wgmmas, and the uniform values that arithmetic reads within one region.
    """
    homes, nodes, readers = list(function.homes), function.nodes, users(function)
    for region in _regions(function):
        for node in nodes[region.start : region.stop]:
            for value in node.results if not (node.shape.properties.wgmma or node.shape.is_guarded) else ():
                uses = [nodes[at].shape for at in readers.positions[value] if at in region]
                if len(uses) < len(readers.positions[value]) or value in readers.phis:
                    continue
                if homes[value].file is RegisterFile.GENERAL:
                    is_freed = any(_is_factor(nodes[at], value) for at in readers.positions[value])
                else:
                    is_freed = (
                        uniforms and homes[value].file is RegisterFile.UNIFORM and len(node.results) == 1
                    )
                    is_freed &= not any(each.tuples or each.is_guarded for each in uses)
                if is_freed:
                    homes[value] = homes[value]._replace(pin=None)
    return function if homes == list(function.homes) else function.with_homes(homes)


def _is_factor(node: Node, value: int) -> bool:
    parts = node.shape.parts if node.shape.properties.wgmma else ()
    return any(part.operand == 1 and value in node.values_of(part) for part in parts)
