"""Checks the registers that a whole warp shares: uniform registers, uniform predicates and barriers.

The arms of a divergent branch interleave, so a write in one overwrites what the other still needs, though no
single thread sees it. B may put two values in one such register if their blocks never overlap in time, or if
A does the same: A is taken to be right, and its author may know that a branch never diverges.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from itertools import product
from typing import NamedTuple

from sassmith.checks.equivalence.blocks import Block, Ending
from sassmith.checks.equivalence.difference import UnprovedError
from sassmith.checks.equivalence.divergence import find_overlaps
from sassmith.checks.equivalence.execution import Execution
from sassmith.checks.equivalence.locations import belongs_to_warp, name_of
from sassmith.checks.equivalence.matching import Matcher
from sassmith.checks.equivalence.values import Kind, Value


class _Stay(NamedTuple):
    """A value in a register, in one block."""

    block: int
    location: int
    value: Value
    writer: int | None
    """None if it is there, and needed, from the block's start."""


@dataclass
class _Tenants:
    """The stays in one register of B that A spends in the same registers."""

    blocks: int = 0
    writes: list[_Stay] = field(default_factory=list)


def check_sharing(
    before: Execution, after: Execution, matcher: Matcher, originals: Mapping[Value, Sequence[Value]]
) -> None:
    homes: dict[int, dict[Value, set[int]]] = defaultdict(lambda: defaultdict(set))
    for stay in _stays(before):
        homes[stay.block][stay.value].add(stay.location)
    registers: dict[int, dict[tuple[frozenset[int], Value | None], _Tenants]] = defaultdict(
        lambda: defaultdict(_Tenants)
    )
    for stay in _stays(after):
        there = homes[stay.block]
        equal = [value for value in (stay.value, *originals.get(stay.value, ())) if value in there]
        if not equal and stay.value.kind is not Kind.CONSTANT:
            alike = (
                value for value in there if value.kind is stay.value.kind and value.label == stay.value.label
            )
            equal = [value for value in alike if not matcher.compare(value, stay.value).refuted]
        constant = stay.value if stay.value.kind is Kind.CONSTANT else None
        tenants = registers[stay.location][frozenset().union(*(there[value] for value in equal)), constant]
        tenants.blocks |= 1 << stay.block
        if stay.writer is not None:
            tenants.writes.append(stay)
    overlaps = cache(lambda: find_overlaps(after))
    for location, groups in registers.items():
        for ((home, constant), writers), ((other_home, other_constant), others) in product(
            groups.items(), repeat=2
        ):
            if not home.isdisjoint(other_home) or (constant is not None and constant is other_constant):
                continue
            for write in writers.writes:
                if overlaps()[write.block] & others.blocks:
                    message = (
                        f"B writes {name_of(location)} here while other threads of the warp, "
                        "on another arm of a branch, may need what it holds"
                    )
                    original = next(iter(originals.get(write.value, ())), None)
                    raise UnprovedError(
                        "divergence", message, original.position if original else None, write.writer
                    )


def _stays(execution: Execution) -> Iterator[_Stay]:
    live = _live_at_starts(execution)
    for block in execution.graph.blocks:
        for location in live[block]:
            value = execution.value_at_start(block, location)
            if value.kind is not Kind.UNDEFINED:
                yield _Stay(block.number, location, value, None)
        for event in execution.events[block.number]:
            for location, value in zip(event.step.writes, event.results, strict=False):
                if belongs_to_warp(location):
                    yield _Stay(block.number, location, value.same, event.position)


def _live_at_starts(execution: Execution) -> dict[Block, set[int]]:
    graph = execution.graph
    live: dict[Block, set[int]] = {}
    overwritten: dict[Block, set[int]] = {}
    for block in graph.blocks:
        read, written = live.setdefault(block, set()), overwritten.setdefault(block, set())
        for event in execution.events[block.number]:
            step = event.step
            read.update(
                each
                for each in (*step.reads, step.guard or 0)
                if belongs_to_warp(each) and each not in written
            )
            if step.operation.guard is None:
                written.update(step.writes)
    order = [block for blocks in graph.routines.values() for block in blocks][::-1]
    changed = True
    while changed:
        changed = False
        for block in order:
            later = set().union(*(live[each] for each in (*block.successors, *block.callees)))
            if block.ending is Ending.RETURN:
                later.update(*(live[each] & execution.changed_by[block.routine] for each in block.onward))
            later -= overwritten[block]
            if not later <= live[block]:
                live[block] |= later
                changed = True
    return live
