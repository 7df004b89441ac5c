"""Gives a loop's issues the wgmmas and copies that they start, and the groups of them that they wait for."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from sassmith.isa.operation import Operation
from sassmith.machine.asynchronous import (
    BULK_LATENCY,
    COPY_LATENCY,
    L2_BYTES_A_CYCLE,
    GroupKind,
    Work,
    wgmma_work,
)
from sassmith.machine.model import Machine
from sassmith.machine.outstanding import counted_wait
from sassmith.machine.warp_scheduler import STARTS, Issue
from sassmith.semantics import Copying, WgmmaStep, properties_of
from sassmith.semantics.wgmma_groups import groups_left_by
from sassmith.targets.occupancy import SCHEDULERS, WARP

_SECTOR_BYTES = 32


class KnownTraffic(NamedTuple):
    """What the addresses say of a loop's accesses. By default each is taken to be without fault."""

    passes: Mapping[int, float] = {}
    """By position, the passes of shared memory that a warp's access takes."""
    sectors: Mapping[int, float] = {}
    announced: Mapping[int, float] = {}
    """The bytes that TMA loads after an arrival at an mbarrier, for each warp."""
    lags: Mapping[int, int] = {}
    """Where the loop waits for such bytes, how many later arrivals' may still be on their way."""


def with_asynchronous_work(
    issues: Sequence[Issue], operations: Mapping[int, Operation], machine: Machine, traffic: KnownTraffic
) -> list[Issue]:
    """`operations` go by position."""
    commits = (
        each for each in issues if properties_of(operations[each.position]).commits is Copying.PER_THREAD
    )
    committed = {each.write for each in commits} - {None}

    def awaited(position: int) -> Iterator[int]:
        operation, does = operations[position], properties_of(operations[position])
        if does.wgmma is WgmmaStep.WAITS:
            yield GroupKind.WGMMA.leaving(groups_left_by(operation))
        elif does.waits_for_scoreboards and (wait := counted_wait(operation)).scoreboard in committed:
            yield GroupKind.COPIES.leaving(wait.most)
        if position in traffic.lags:
            yield GroupKind.BULK.leaving(traffic.lags[position])

    works = (_work_of(each.position, operations[each.position], machine, traffic) for each in issues)
    return [
        each._replace(
            waits=(*each.waits, *awaited(each.position)), work=work, flags=each.flags | STARTS * bool(work)
        )
        for each, work in zip(issues, works, strict=True)
    ]


def _work_of(position: int, operation: Operation, machine: Machine, traffic: KnownTraffic) -> Work | None:
    does = properties_of(operation)
    if does.wgmma is WgmmaStep.MULTIPLIES:
        return wgmma_work(operation, machine.traits(operation).writes.bit_count())
    if does.commits is Copying.PER_THREAD:
        return Work(GroupKind.COPIES, closes=True)
    if does.copies is Copying.PER_THREAD:
        size = _SECTOR_BYTES * traffic.sectors.get(position, 0) or WARP * does.width
        return Work(GroupKind.COPIES, SCHEDULERS * size / L2_BYTES_A_CYCLE, COPY_LATENCY)
    if size := traffic.announced.get(position, 0):
        return Work(GroupKind.BULK, SCHEDULERS * size / L2_BYTES_A_CYCLE, BULK_LATENCY, closes=True)
    return None
