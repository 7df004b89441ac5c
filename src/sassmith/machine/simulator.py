"""Predicts a loop's cycles on one warp scheduler, and says what each lost cycle waited on."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice, pairwise
from typing import NamedTuple

from sassmith.diagnostics import SassmithError
from sassmith.machine.costs import Level
from sassmith.machine.issues import MissRates, PreparedLoop
from sassmith.machine.model import Machine
from sassmith.machine.warp_scheduler import Cause, Issue, Lost, Tally, play
from sassmith.program.flow import find_flow
from sassmith.program.kernel import Kernel
from sassmith.program.loops import find_loops

__all__ = ["MOST_WARPS", "Cause", "Level", "Simulation", "innermost_loops", "simulate"]

MOST_WARPS = 16
_EFFORT = 4000
_STEADY = 0.005
"""Two rounds whose cycles differ by no more than this part show a steady state."""
_MOST_ROUNDS = 4
_PIPELINE_EFFORT, _MOST_PIPELINE_ROUNDS = 3, 12
_SHORTEST_LEAD_IN = 64


@dataclass(frozen=True, slots=True)
class Simulation:
    """The result of playing a loop through the model of a scheduler."""

    cycles: float
    """The cycles for each of the scheduler's warps to run the loop once."""
    issued: int
    """The cycles among them in which an instruction issues, or a pair of them."""
    lost: Mapping[int, Mapping[Cause, float]]
    """The other cycles, by the position of the instruction that they held up."""
    measured: bool
    """False for a target whose model never ran on hardware."""
    unmodelled: tuple[int, ...]
    """The positions of the instructions whose cost is a guess."""
    tensor_cycles: float = 0
    """The cycles in which the tensor core multiplies matrices."""
    tensor_idle: Mapping[int, Mapping[Cause, float]] = field(default_factory=dict)
    """Its other cycles, by what issued next. An instruction's own cycle counts as a stall."""

    def lost_to(self, cause: Cause) -> float:
        return sum(causes.get(cause, 0) for causes in self.lost.values())


class Workload(NamedTuple):
    """How busy a scheduler is, and what serves its global loads."""

    warps: int
    blocks: int
    level: Level


class Pace(NamedTuple):
    """The cycles in which all warps run a loop once, and those among them that issue or that are halts."""

    cycles: float
    issued: int
    halted: float


def innermost_loops(kernel: Kernel) -> list[range]:
    """The loops that hold no other, each from its first instruction to its last branch back there."""
    flow = find_flow(kernel)
    found = []
    for loop in find_loops(kernel, flow):
        if loop.depth and loop.innermost:
            start = loop.blocks[0].start
            closing = [block for block in loop.blocks if start in flow.successors[block[-1]]]
            found.append(range(start, (closing or loop.blocks)[-1].stop))
    return found


def simulate(
    kernel: Kernel,
    machine: Machine,
    loop: Sequence[int],
    warps: int = 1,
    *,
    blocks: int = 1,
    level: Level = Level.L1,
    broadcast: bool = True,
    once: bool = False,
    misses: Mapping[int, MissRates] | None = None,
) -> Simulation:
    """`loop` is the positions of one iteration in the order that they run; a gap in it is a taken branch.

    Each of the four schedulers has `warps` warps, which come from `blocks` blocks. Global loads are served
    by `level`. With `broadcast`, a wide shared load gives several lanes the same data, as a tile's does.
    With `once`, it is code that does not repeat. `misses` says by position which loads do not always miss.
    """
    if not (1 <= blocks <= warps <= MOST_WARPS):
        raise SassmithError(f"a scheduler has 1 to {MOST_WARPS} warps, from no more blocks than that")
    prepared = PreparedLoop(kernel, machine, loop, broadcast=broadcast, repeats=not once, misses=misses)
    return simulate_prepared(prepared, Workload(warps, blocks, level), _EFFORT)


def simulate_prepared(loop: PreparedLoop, workload: Workload, effort: int) -> Simulation:
    """`simulate` for a loop that is already prepared. `effort` is as for `pace_of`."""
    counts: Lost = defaultdict(int)
    idle: Lost = defaultdict(int)
    busy = loop.tensor_cycles * workload.warps
    pace = pace_of(loop, workload, effort, counts, idle if busy else None)
    return Simulation(
        pace.cycles,
        pace.issued,
        _scaled(counts, pace.cycles - pace.issued),
        loop.machine.target.timing.is_measured,
        loop.unmodelled,
        busy,
        _scaled(idle, pace.cycles - busy),
    )


def _scaled(counts: Lost, total: float) -> dict[int, dict[Cause, float]]:
    """The counts by position, in such a unit that they have this total."""
    share = total / (sum(counts.values()) or 1)
    scaled: dict[int, dict[Cause, float]] = {}
    for (position, cause), count in sorted(counts.items()):
        scaled.setdefault(position, {})[cause] = count * share
    return scaled


def pace_of(
    loop: PreparedLoop, workload: Workload, effort: int, lost: Lost | None = None, idle: Lost | None = None
) -> Pace:
    """Plays a lead-in and one round, and then more until they are steady or `effort` issues are spent.

    `lost` and `idle` are as for `play`, and receive the rounds that count.
    """
    issues = loop.issues(workload.level)
    played, issued = len(issues) * workload.warps, (len(issues) - loop.pairs) * workload.warps
    start = _lead_in(issues) if loop.repeats and 2 * played > effort and not loop.is_asynchronous else 0
    rounds = play(issues, workload.warps, workload.blocks, loop.machine.core, start, lost, idle)
    tallies = [Tally(0, 0), next(rounds)]
    count = 1
    if loop.repeats:
        # Pipelines take some rounds to fill, and their warps some more to find a rhythm.
        fewest = (
            min(max(_PIPELINE_EFFORT * effort // played, 2), _MOST_PIPELINE_ROUNDS) * loop.is_asynchronous
        )
        tallies += islice(rounds, fewest)
        for each in filter(None, (lost, idle)):
            each.clear()
        for count in range(1, max(_MOST_ROUNDS, fewest) + 1):
            tallies.append(next(rounds))
            earlier, later = (b.cycles - a.cycles for a, b in pairwise(tallies[-3:]))
            if count >= fewest and (abs(later - earlier) <= _STEADY * later or (count + 2) * played > effort):
                break
    cycles, halted = (
        (last - first) / count for first, last in zip(tallies[-1 - count], tallies[-1], strict=True)
    )
    # Warps that wait for instructions catch each other up, so one fetch of the loop serves them all.
    if lost is not None and loop.fetch_cycles > cycles:
        for position in loop.path:
            lost[position, Cause.FETCH] += (loop.fetch_cycles - cycles) * count / len(loop.path)
    return Pace(
        max(cycles, loop.fetch_cycles, max(loop.tensor_cycles, loop.shared_cycles) * workload.warps),
        issued,
        halted,
    )


def _lead_in(issues: Sequence[Issue]) -> int:
    """The number of an issue so far from the loop's end that all work begun before it is over by then."""
    cycles, start = 0, max(len(issues) - _SHORTEST_LEAD_IN, 0)
    for number in reversed(range(len(issues))):
        issue = issues[number]
        if number < start and issue.write is not None and issue.write_latency > cycles:
            start = number
        cycles += issue.pause
    return start
