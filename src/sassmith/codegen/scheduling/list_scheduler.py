"""Builds an order cycle by cycle, from the instructions whose operands are ready and whose pipe is free."""

from __future__ import annotations

from bisect import insort
from collections import defaultdict
from collections.abc import Sequence
from heapq import heappop, heappush

from sassmith.codegen.scheduling.pressure import PressureTracker
from sassmith.codegen.scheduling.timeline import Timeline, Warp

_LOOKED_AT = 12
_COMPARED = 3
_FARTHEST = 2048
"""No instruction passes more than this many, which keeps the time linear in a region's length."""


def list_schedule(
    timeline: Timeline,
    pressure: PressureTracker,
    ranks: Sequence[int],
    waits: Sequence[float],
    *,
    by_rank: bool,
) -> list[int]:
    """What feeds the busiest pipe goes first, then what the banks can deliver in time, then the lowest rank.

    With dual issue, what makes a pair goes before all that. Where a chain of dependences is the limit,
    `by_rank` lets nothing come before the rank.
    """
    tasks, warp, key = timeline.tasks, Warp(timeline.core), ranks.__getitem__
    blockers = [len(each) for each in timeline.earlier]
    ready = list(waits)
    pending = sorted((ready[number], number) for number, count in enumerate(blockers) if not count)
    available: dict[int, list[int]] = defaultdict(list)
    by_source: dict[int, list[int]] = defaultdict(list)
    shared = [{word for _, word in task.sources} if len(task.sources) > 2 else () for task in tasks]
    """The words by which each instruction is found that would gain from the reuse cache."""
    is_available = [False] * len(tasks)
    order: list[int] = []

    def drawbacks(number: int) -> tuple[bool, bool, float, bool, int]:
        task = tasks[number]
        wastes_a_slot = not task.follows if warp.can_pair else task.follows and not task.leads
        if len(task.sources) <= 2:
            return wastes_a_slot, task.lane != timeline.busiest, 0, False, ranks[number]
        fetches = warp.fetches(task)
        return (
            wastes_a_slot,
            task.lane != timeline.busiest,
            warp.halt(task, fetches),
            fetches > 2,
            ranks[number],
        )

    while len(order) < len(tasks):
        while pending and pending[0][0] <= warp.now:
            number = heappop(pending)[1]
            is_available[number] = True
            insort(available[tasks[number].lane], number, key=key)
            for word in shared[number]:
                insort(by_source[word], number, key=key)
        choices: list[int] = []
        horizon = pressure.head + _FARTHEST
        soonest = [pending[0][0]] if pending else []
        for lane, some in available.items():
            if not some:
                continue
            if (opens := warp.opens(lane, tasks[some[0]].queue)) > warp.now:
                soonest.append(opens)
                continue
            for number in some[:_LOOKED_AT]:
                if number < horizon and pressure.allows(number):
                    choices.append(number)
                    break
            else:
                if is_available[pressure.head] and tasks[pressure.head].lane == lane:
                    choices.append(pressure.head)
        if not choices:
            warp.now = min(soonest)
            continue
        if by_rank:
            choices = [min(choices, key=key)]
        elif any(map(shared.__getitem__, choices)):
            lanes = {tasks[number].lane for number in choices}
            for word in warp.cache.values():
                for number in by_source[word][:_COMPARED]:
                    is_candidate = number < horizon and number not in choices and tasks[number].lane in lanes
                    if is_candidate and pressure.allows(number):
                        choices.append(number)
        chosen = min(choices, key=drawbacks) if len(choices) > 1 else choices[0]
        task = tasks[chosen]
        start = warp.issue(task, ready[chosen])
        order.append(chosen)
        pressure.take(chosen)
        available[task.lane].remove(chosen)
        for word in shared[chosen]:
            by_source[word].remove(chosen)
        for other, latency in timeline.later[chosen]:
            if start + latency > ready[other]:
                ready[other] = start + latency
            blockers[other] -= 1
            if not blockers[other]:
                heappush(pending, (ready[other], other))
    return order
