"""One warp scheduler, issue by issue.

It stays with a warp until that one yields or must wait, and then takes the ready warp that yielded longest
ago. A bank conflict halts the scheduler with its stall counters and fixed-latency pipes, but not the units
behind queues. So there are two clocks: `now` stands still in a halt, and `now + halted` does not.

`opt` spends much of its time in `play`, which is therefore one function that keeps its state in locals.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator, MutableMapping, Sequence
from enum import StrEnum
from heapq import heappop, heappush
from typing import Any, NamedTuple

from sassmith.machine.asynchronous import MOST_GROUPS, AsynchronousUnits, GroupKind, Work
from sassmith.machine.ports import IDLE, WINDOW, Demand, fetcher_of
from sassmith.targets.cores import Core
from sassmith.targets.lanes import QUEUE_DEPTHS, Lane

_NEVER = 1 << 60
_LATE_READ, _LATE_READ_SPACING = 4, 2
"""When a queued instruction takes its first word from the banks, counted from its start, and the next."""
_SECOND_MATRIX_PASS = 4
_WIDE_LOAD_LEAD, _WIDE_LOAD_HALT = 4, 2
"""Shortly before it finishes, a 128-bit load takes the banks' write ports from a scheduler that is busy."""
_HEAVY, _LIGHT, _EITHER, _BOTH = map(int, (Lane.HEAVY, Lane.LIGHT, Lane.EITHER, Lane.BOTH))
_TENSOR = int(Lane.TENSOR)

GATHERING, PRODUCTS = len(Lane), len(Lane) + 1
"""The lane that convergence barriers hold, and the queue of wgmmas."""
_QUEUED = (*map(int, QUEUE_DEPTHS), PRODUCTS)
MEETS, HOLDS, WIDE_LOAD, IN_ORDER, STARTS = 1, 2, 4, 8, 16
"""The flags of an `Issue`: it waits for the other warps of its block; the warp's next issue must be the
scheduler's next; it loads 128 bits; it finishes no earlier than the warp's last one with this flag; it has
`work` for an asynchronous unit."""


class Cause(StrEnum):
    STALL = "stall"  # the stall count or the yield of the warp's previous instruction
    BRANCH = "branch"  # the fetch after a taken branch, or the gathering of a warp's threads
    FETCH = "fetch"  # the loop does not fit in the instruction cache
    BARRIER = "barrier"
    SCOREBOARD = "scoreboard"
    PIPE = "pipe"  # or the queue in front of it
    BANK = "bank"  # the register file's read ports
    WGMMA = "wgmma"  # a wait for a group of them, or the halts in which they write their sums
    COPIES = "copies"  # a wait for cp.async or TMA
    RESULT_BUS = "result bus"  # a slower instruction's result has the cycle that this one's would take


_CAUSE_OF_GROUPS = {
    kind + age: Cause.WGMMA if kind is GroupKind.WGMMA else Cause.COPIES
    for kind in GroupKind
    for age in range(MOST_GROUPS)
}


class Issue(NamedTuple):
    """One issue of an instruction. The fields that `Cost` has too mean the same."""

    position: int
    lane: int
    interval: int
    waits: tuple[int, ...]
    """The scoreboards that must have fallen."""
    write: int | None
    write_latency: int
    read: int | None
    read_latency: int
    results: tuple[int, ...]
    demand: Demand
    """What it asks of the banks if the scheduler's last instruction was of the same warp."""
    cold_demand: Demand
    """What it asks of them with an empty reuse cache."""
    late_banks: tuple[int, ...]
    """The banks of the words that it reads from a queue, or in a second pass."""
    pause: int
    """The cycles until the warp may issue again. With 0 it may do so in the same cycle."""
    paused_by: Cause
    """What the pause is blamed on."""
    yields: bool
    flags: int
    work: Work | None = None


class Tally(NamedTuple):
    """The cycles since the start, and those among them for which the scheduler was halted."""

    cycles: int
    halted: int


class _Warp:
    __slots__ = ("at", "block", "earliest", "falls", "lane", "loaded", "ready", "waited")

    def __init__(self, at: int, issue: Issue, block: int, scoreboards: int) -> None:
        self.at, self.lane, self.block = at, issue.lane, block
        self.falls = [0] * scoreboards
        self.ready = self.earliest = 0
        """When its pause ends, and when the scoreboards of its next instruction have fallen as well."""
        self.waited = self.loaded = 0
        """When those scoreboards fall, and when its last load returns, on the clock that never halts."""


Lost = MutableMapping[tuple[int, Cause], float]


def play(
    issues: Sequence[Issue],
    warps: int,
    blocks: int,
    core: Core,
    start: int,
    lost: Lost | None,
    idle: Lost | None = None,
) -> Iterator[Tally]:
    """Runs the issues round and round from number `start`, and yields after each round.

    A round is as many issues as take every warp to the end once, though some warps may be ahead of others.
    The cycles in which nothing issues are added to `lost`, by position and cause. Those in which the tensor
    core has no work are added to `idle` in the same way, with an issue's own cycle as a stall.
    """
    count, fetch, light_cycles = len(issues), fetcher_of(core), core.light_cycles
    scoreboards = 1 + max([max((*each.waits, each.write or 0, each.read or 0)) for each in issues])
    plain: list[tuple[Any, ...]] = list(map(tuple, issues))  # Python unpacks these several times as fast
    units, multiplying = AsynchronousUnits(), 0  # the tensor core is busy with wgmmas until then
    halts = units.halts
    if is_asynchronous := any(each.work for each in issues):
        scoreboards = max(GroupKind) + MOST_GROUPS
    everyone = [_Warp(start, issues[start], number % blocks, scoreboards) for number in range(warps)]
    waiting = everyone.copy()
    if is_asynchronous:  # blocks start at different times, and their waits do not bring them together
        for each in everyone:
            each.ready = each.earliest = each.block * sum(issue.pause for issue in issues) // blocks
    opens = [0] * (PRODUCTS + 1)  # when each lane takes another instruction
    free = [0] * len(Lane)  # when the unit behind each queue can start on another
    queues = {int(lane): deque([0] * depth, depth) for lane, depth in QUEUE_DEPTHS.items()}
    bus: set[int] = set()
    reserved: dict[int, int] = {}  # by cycle, the set of banks that late reads take
    reserved_in = reserved.get
    wide_loads = [(_NEVER, 0)]
    backlog = IDLE
    now = halted = resumed = 0
    bus_until = reserved_until = -1
    next_wide_load = _NEVER
    last = favoured = None
    is_held = False
    left = (count - start) * warps
    while True:
        # The first of the warps that can issue soonest.
        if favoured and favoured.earliest <= now and opens[favoured.lane] <= now and bus_until < now:
            warp, when = favoured, now
        else:
            when = _NEVER
            for each in ([favoured] if is_held else [favoured, *waiting]) if favoured else waiting:
                if (possible := each.earliest) < when:
                    if opens[each.lane] > possible:
                        possible = opens[each.lane]
                    if possible < now:
                        possible = now
                    if possible <= bus_until and (results := issues[each.at].results):
                        while possible + results[0] in bus or possible + results[-1] in bus:
                            possible += 1
                    if possible < when:
                        warp, when = each, possible
                        if when == now:
                            break
        halt = 0
        if halts and halts[0][0] <= when + halted:
            position, halt, cause = issues[warp.at].position, halts.popleft()[1], Cause.WGMMA
        elif next_wide_load <= when:
            position = heappop(wide_loads)[1]
            next_wide_load = wide_loads[0][0]
            if when > now:
                continue
            halt, cause = _WIDE_LOAD_HALT, Cause.RESULT_BUS
        else:
            (
                position, lane, interval, _, write, write_latency, read, read_latency, results,
                demand, cold_demand, late_banks, pause, _, yields, flags, work,
            ) = plain[warp.at]  # fmt: skip
            if lost is not None and when > now:
                _blame(lost, warp, issues, now, when, warp.waited - halted, opens[lane])
            if idle is not None and (since := max(now, multiplying - halted, opens[_TENSOR])) <= when:
                _blame(idle, warp, issues, since, when, warp.waited - halted, opens[lane])
                idle[position, Cause.STALL] += 1
            cycle = when + halted
            if lane in queues:
                if free[lane] > cycle:
                    cycle = free[lane]
                free[lane] = cycle + interval
                queues[lane].append(cycle + read_latency)
                opens[lane] = queues[lane][0] - halted
                late, spacing = cycle + _LATE_READ, _LATE_READ_SPACING
            else:
                if _HEAVY <= lane <= _BOTH:
                    heavy, light = opens[_HEAVY], opens[_LIGHT]
                    if lane == _HEAVY:
                        heavy = opens[_HEAVY] = when + interval
                    elif lane == _BOTH:
                        heavy = light = opens[_HEAVY] = opens[_LIGHT] = when + interval
                    elif light <= when:
                        light = opens[_LIGHT] = when + light_cycles * interval
                    else:
                        heavy = opens[_HEAVY] = when + 2 * interval
                    opens[_EITHER], opens[_BOTH] = (heavy, light) if heavy < light else (light, heavy)
                elif lane:
                    opens[lane] = when + interval
                    if results and results[0]:
                        bus.update([when + offset for offset in results])
                        bus_until = max(bus_until, when + results[-1])
                if demand:
                    if (gap := cycle - resumed) >= WINDOW:
                        backlog, gap = IDLE, WINDOW
                    if warp is not last:
                        demand = cold_demand
                    if cycle > reserved_until:
                        halt, backlog = fetch(backlog, gap, demand)
                    else:
                        halt, backlog = fetch(
                            backlog,
                            gap,
                            demand,
                            reserved_in(cycle),
                            reserved_in(cycle + 1),
                            reserved_in(cycle + 2),
                        )
                    resumed = cycle = cycle + halt
                    cause = Cause.BANK
                late, spacing = cycle + _SECOND_MATRIX_PASS, 0
            for bank in late_banks:
                taken = late
                while reserved_in(taken, 0) >> bank & 1:
                    taken += 1
                reserved[taken] = reserved_in(taken, 0) | 1 << bank
                if taken > reserved_until:
                    reserved_until = taken
                late += spacing

            falls = warp.falls
            written = cycle + write_latency
            warp.ready = ready = when + pause
            if flags:
                if flags & STARTS:
                    written = max(written, units.start(work, cycle, falls))
                    multiplying, opens[PRODUCTS] = units.products[-1], units.products[0] - halted
                if flags & IN_ORDER:
                    warp.loaded = written = max(written, warp.loaded)
                if flags & WIDE_LOAD:
                    heappush(wide_loads, (written - _WIDE_LOAD_LEAD - halted, position))
                    next_wide_load = wide_loads[0][0]
                if flags & MEETS:
                    warp.ready = ready = _meet(everyone, warp, max(written - halted, ready), halted)
            is_held = warps == 1 or flags & HOLDS > 0
            if write is not None and written > falls[write]:
                falls[write] = written
            if read is not None and cycle + read_latency > falls[read]:
                falls[read] = cycle + read_latency

            warp.at = at = (warp.at + 1) % count
            following = plain[at]
            warp.lane = following[1]
            waited = 0
            for scoreboard in following[3]:
                if falls[scoreboard] > waited:
                    waited = falls[scoreboard]
            warp.waited = waited
            warp.earliest = waited - halted if waited - halted > ready else ready
            now, last = when + 1, warp
            if not pause:
                if warp.earliest <= when and opens[warp.lane] <= when:
                    now, is_held = when, True
                elif lost is not None:
                    lost[following[0], Cause.PIPE if warp.earliest <= when else Cause.SCOREBOARD] += 1
            if not yields or warps == 1:
                favoured = warp
            else:
                favoured = None
                if warp is not waiting[-1]:
                    waiting.remove(warp)
                    waiting.append(warp)
            left -= 1
        if halt:
            halted += halt
            for lane in _QUEUED:
                opens[lane] -= halt
            for each in everyone:
                if each.earliest > each.ready:
                    each.earliest = max(each.earliest - halt, each.ready)
            if lost is not None:
                lost[position, cause] += halt
        if not left:
            yield Tally(now + halted, halted)
            left = count * warps


def _meet(everyone: Sequence[_Warp], warp: _Warp, release: int, halted: int) -> int:
    """When the warp goes on from a barrier. If it is the last of its block to arrive, the others do too."""
    others = [each for each in everyone if each.block == warp.block and each is not warp]
    if any(each.ready != _NEVER for each in others):
        return _NEVER
    for each in others:
        each.ready, each.earliest = release, max(release, each.waited - halted)
    return release


def _blame(
    lost: Lost, warp: _Warp, issues: Sequence[Issue], now: int, when: int, waited: int, opens: int
) -> None:
    """Charges idle cycles to the instruction that ends them, and to its obstacles in turn."""
    position, waits = issues[warp.at].position, issues[warp.at].waits
    awaited = max(reversed(waits), key=warp.falls.__getitem__, default=0)
    for cause, until in (
        (issues[warp.at - 1].paused_by, warp.ready),
        (_CAUSE_OF_GROUPS.get(awaited, Cause.SCOREBOARD), waited),
        (Cause.PIPE, opens),
        (Cause.RESULT_BUS, when),
    ):
        if until > now:
            lost[position, cause] += until - now
            if until >= when:
                return
            now = until
