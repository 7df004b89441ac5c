"""Orders a region so that each wgmma starts early, and other work fills the waits for it."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import groupby, pairwise
from typing import NamedTuple

from sassmith.codegen.scheduling.list_scheduler import list_schedule
from sassmith.codegen.scheduling.pressure import PressureTracker
from sassmith.codegen.scheduling.timeline import Timeline
from sassmith.codegen.scheduling.wgmma_row import EARLIER, WgmmaRow
from sassmith.ir.dependences import find_dependences
from sassmith.isa.operands import RegisterFile
from sassmith.machine.asynchronous import WGMMA_LATENCY, wgmma_cycles
from sassmith.semantics.wgmma_groups import (
    closes_group,
    releases_operands,
)
from sassmith.targets.lanes import Lane

_SHARERS = 2
"""How many warps are taken to share the tensor cores, which makes a wgmma take so much longer."""
_QUEUED = 6
"""How many wgmmas a warp is taken to issue ahead of the one that is running."""


class Overlap(NamedTuple):
    """One way to schedule for the tensor cores."""

    batch: int = 1
    """How many wgmmas of a row start together, once the operands of all are there."""
    defers: bool = False
    """Whether arithmetic that no wgmma needs is put off, and not done as soon as its operands are there."""


def by_urgency(row: WgmmaRow, overlap: Overlap) -> list[int]:
    """An order in which an instruction is as urgent as the first anchor that needs it.

    The anchors are the wgmmas and whatever may release their operands. Work that no wgmma needs is *spare*.
    """
    timeline, nodes, homes = _timeline(row, _batches(row, overlap.batch)), row.nodes, row.function.homes
    anchors = (
        at for at, node in enumerate(nodes) if at in row.numbers or releases_operands(node.shape.properties)
    )
    ranks = {at: number for number, at in enumerate(anchors)}
    readers: dict[int, list[int]] = {value: [] for node in nodes for value in node.results}
    for at, node in enumerate(nodes):
        for value in readers.keys() & node.sources:
            readers[value].append(at)
    # There are few predicates, so all that read one go as early as the first of them.
    together = [
        each for value, each in readers.items() if homes[value].file is RegisterFile.PREDICATE and each[1:]
    ]
    urgency = _urgencies(timeline, ranks, together)
    is_spare = [each > ranks[row.products[-1]] for each in urgency]
    for at, node in enumerate(nodes) if not overlap.defers else ():
        own = (readers[value][-1] for value in readers.keys() & node.sources)
        frees = any(last == at or not is_spare[last] for last in own)
        files = {homes[value].file for value in node.results}
        if is_spare[at] and at not in ranks and frees and files == {RegisterFile.GENERAL}:
            urgency[at] = max(urgency[other] for other, _ in timeline.earlier[at])
    return sorted(range(len(nodes)), key=lambda at: (urgency[at], is_spare[at], at))


def _urgencies(timeline: Timeline, ranks: Mapping[int, int], together: Sequence[Sequence[int]]) -> list[int]:
    """The rank of the anchor that each instruction goes before. It stays behind those that it depends on."""
    floors: list[int] = []
    for earlier in timeline.earlier:
        floors.append(
            max((ranks[each] + 1 if each in ranks else floors[each] for each, _ in earlier), default=0)
        )
    urgency, settled = [ranks.get(at, len(ranks)) for at in range(len(floors))], None
    while settled != urgency:
        settled = urgency.copy()
        for at in reversed(range(len(urgency))):
            urgency[at] = min([urgency[at], *(urgency[other] for other, _ in timeline.later[at])])
        for group in together:
            first = min(urgency[at] for at in group)
            for at in (each for each in group if each not in ranks):
                urgency[at] = max(first, floors[at])
    return urgency


def by_latency(row: WgmmaRow, budget: int, margin: int) -> list[int]:
    """The same order, but later instructions fill the waits for results as far as registers allow."""
    count, tracker = len(row.nodes), PressureTracker(row.function, row.region, budget, margin)
    return list_schedule(_timeline(row, _groups(row)), tracker, range(count), [0.0] * count, by_rank=True)


def _timeline(row: WgmmaRow, batches: Iterable[Sequence[int]]) -> Timeline:
    """The region's timeline, in which a wgmma holds the tensor cores and its results come late."""
    function, nodes = row.function, row.nodes
    edges = find_dependences(function, row.region, row.ranges, frees_wgmma=True)
    timeline = Timeline(function, row.region, 1)
    cycles = {at: _SHARERS * wgmma_cycles(nodes[at].shape.template) for at in row.products}
    for at, node in enumerate(nodes):
        if node.shape.properties.wgmma:
            own = cycles.get(at, 0)
            lane = int(Lane.TENSOR if own else Lane.NONE)
            timeline.tasks[at] = timeline.tasks[at]._replace(
                lane=lane, interval=own, queue=_QUEUED * own, sources=()
            )
    # A latency counts from a wgmma's start, and what only has to follow it may do so while it is queued.
    earlier = [
        {other: -_QUEUED * cycles[other] if other in cycles else latencies.get(other, 0) for other in own}
        for own, latencies in zip(edges, map(dict, timeline.earlier), strict=True)
    ]
    for at, number in row.needs.items():
        product = row.products[max(number - 1, 0)]
        if product < at:  # the first wgmma is queued behind those of earlier regions
            earlier[at][product] = (cycles[product] + WGMMA_LATENCY) * (number != EARLIER)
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


def _batches(row: WgmmaRow, size: int) -> Iterator[list[int]]:
    """The wgmmas that add to the same sums one after another, so many at a time."""
    for _, chain in groupby(row.products, key=lambda at: row.keys(row.nodes[at].results[:1])):
        products = list(chain)
        yield from (products[start : start + size] for start in range(0, len(products), size))


def _groups(row: WgmmaRow) -> Iterator[list[int]]:
    ends = [number for at, number in row.numbers.items() if closes_group(row.nodes[at].shape.template)]
    return (row.products[start:stop] for start, stop in pairwise([0, *ends]))
