"""Translates a path through a kernel into the issues that the warp scheduler plays."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache, cached_property, partial
from itertools import pairwise
from typing import NamedTuple

from sassmith.diagnostics import Diagnostic, SassmithError
from sassmith.isa.memo import Memo
from sassmith.isa.operands import name_in
from sassmith.isa.operation import Operation
from sassmith.machine.asynchronous import (
    GroupKind,
    wgmma_cycles,
    wgmma_issue_cycles,
    wgmma_passes,
)
from sassmith.machine.asynchronous_issues import KnownTraffic, with_asynchronous_work
from sassmith.machine.costs import Cost, Level, beyond_l1, cost_of, issue_cycles
from sassmith.machine.implied_waits import with_implied_waits
from sassmith.machine.model import Machine
from sassmith.machine.outstanding import emptied_by
from sassmith.machine.ports import PASS_CYCLES, Demand, Read, banks_in, demand_of, passes_of
from sassmith.machine.warp_scheduler import (
    GATHERING,
    HOLDS,
    IN_ORDER,
    MEETS,
    PRODUCTS,
    WIDE_LOAD,
    Cause,
    Issue,
)
from sassmith.program.instruction import Raw
from sassmith.program.kernel import Kernel
from sassmith.program.registers import members
from sassmith.semantics import (
    BarrierUse,
    Properties,
    Scope,
    Transfer,
    WgmmaStep,
    is_conditional,
    properties_of,
)
from sassmith.targets.lanes import QUEUE_DEPTHS, Lane
from sassmith.targets.occupancy import SCHEDULERS
from sassmith.targets.timing import FrontEnd

_ALIGNMENT_CYCLES = 1
"""A taken branch costs up to two cycles more than the least, depending on where its target lies."""
_STAND_IN = Operation("NOP")


class MissRates(NamedTuple):
    """The parts of a load's runs in which it asks L2, and in which L2 may have to ask DRAM."""

    l1: float = 1
    l2: float = 1


class PreparedLoop:
    """One iteration of a loop, prepared once for any number of simulations.

    `path` is the positions in the order that they run, and a gap in it is a taken branch. Where it runs on
    past a branch that is always taken, the warp has diverged and runs both arms. With `broadcast`, a wide
    shared load gives several lanes the same data, as a tile's does. Without `repeats`, the code runs only
    once. A load whose position is not in `misses` always misses.
    """

    def __init__(
        self,
        kernel: Kernel,
        machine: Machine,
        path: Sequence[int],
        *,
        broadcast: bool = True,
        repeats: bool = True,
        misses: Mapping[int, MissRates] | None = None,
        traffic: KnownTraffic | None = None,
    ) -> None:
        count = len(kernel.instructions)
        if not path or min(path) < 0 or max(path) >= count:
            raise SassmithError(f"the loop must be some of {kernel.name}'s {count} positions")
        self.machine, self.path, self.repeats = machine, path, repeats
        self._kernel, self._broadcast, self._misses = kernel, broadcast, misses or {}
        written = [kernel.instructions[position].operation for position in path]
        self._decoded = _decoder(machine, broadcast).of_each(written)
        self.costs = [each.cost for each in self._decoded]
        """The cost of each instruction on the path if its data is in L1."""
        self.tensor_cycles = sum(each.tensor_cycles for each in self._decoded)
        """The cycles for which one warp's iteration holds the tensor core."""
        self.unmodelled = tuple(
            sorted({at for at, cost in zip(path, self.costs, strict=True) if not cost.known})
        )
        """The positions of the instructions whose cost is a guess."""
        front_end = machine.target.timing.front_end
        size = 1 + sum(min(abs(after - before), front_end.prefetched) for before, after in pairwise(path))
        self.fetch_cycles = size * _fetch_interval(front_end, size)
        """The fewest cycles in which the instruction caches deliver an iteration."""
        self._l0_missing = _missing_share(size, front_end.l0_size)
        self._far: dict[int, Operation] = {}
        """By the number of its issue, each instruction that may wait for memory beyond L1."""
        issues = self._translate()
        if traffic:
            self._add_conflicts(issues, traffic)
        self.is_asynchronous = any(each.properties.is_asynchronous for each in self._decoded)
        self.is_asynchronous |= bool(traffic and traffic.announced)
        if self.is_asynchronous:
            issues = with_asynchronous_work(
                issues,
                {at: each.operation for at, each in zip(path, self._decoded, strict=True)},
                machine,
                traffic or KnownTraffic(),
            )
            self._far |= {
                n: _STAND_IN
                for n, each in enumerate(issues)
                if each.work and each.work.groups is GroupKind.BULK
            }
        passes = [wgmma_passes(each.operation) for each in self._decoded if each.issue.lane == PRODUCTS]
        pairs = zip(self.costs, self._decoded, strict=True) if passes else ()
        self.shared_cycles = sum(passes) + sum(
            cost.interval for cost, each in pairs if cost.lane is Lane.MEMORY and not each.properties.copies
        )
        """Where wgmmas read shared memory, the cycles for which they and the other accesses hold it."""
        self._issues = {Level.L1: issues}
        self.pairs = sum(not each.pause for each in issues) if machine.core.dual_issue else 0
        """How many of the instructions are meant to issue together with the next."""

    def issues(self, level: Level) -> Sequence[Issue]:
        """The issues of one iteration, with the loads that miss L1 served by `level`."""
        if level not in self._issues:
            issues = self._issues[level] = self._issues[Level.L1].copy()
            for number, operation in self._far.items():
                issue = issues[number]
                if issue.work:
                    further = beyond_l1(level) - beyond_l1(Level.L2)
                    issues[number] = issue._replace(
                        work=issue.work._replace(latency=issue.work.latency + further)
                    )
                    continue
                rates = self._misses.get(issue.position, MissRates())
                l2, last = (
                    cost_of(operation, self.machine, each, self._broadcast).write_latency
                    for each in (Level.L2, level)
                )
                expected = (
                    issue.write_latency + rates.l1 * (l2 - issue.write_latency) + rates.l2 * (last - l2)
                )
                issues[number] = issue._replace(write_latency=round(expected))
        return self._issues[level]

    @property
    def reaches_memory(self) -> bool:
        """Whether the level that serves loads makes any difference."""
        return bool(self._far)

    def _add_conflicts(self, issues: list[Issue], traffic: KnownTraffic) -> None:
        """Shared memory serves the four schedulers a pass a cycle, and L1 four sectors."""
        steps = {position: step for step, position in enumerate(self.path)}
        for number, issue in enumerate(issues):
            at = issue.position
            cycles = round(max(SCHEDULERS * traffic.passes.get(at, 0), traffic.sectors.get(at, 0)))
            if (more := cycles - issue.interval) > 0 and issue.lane == Lane.MEMORY:
                issues[number] = issue._replace(interval=cycles, write_latency=issue.write_latency + more)
                self.costs[steps[at]] = replace(self.costs[steps[at]], interval=cycles)

    def _translate(self) -> list[Issue]:
        path, instructions, scoreboards = (
            self.path,
            self._kernel.instructions,
            self.machine.target.scoreboards,
        )
        cycles, dual_issue = self.machine.cycles, self.machine.core.dual_issue
        issues: list[Issue] = []
        cached: dict[int, int] = {}
        stalled = 0
        for position, following, decoded in zip(path, [*path[1:], path[0]], self._decoded, strict=True):
            issue, _, operation, properties, passes, keeps, is_far, _ = decoded
            _, lane, interval, _, _, written, _, read, results, _, cold, late, pause, cause, _, flags, _ = (
                issue
            )
            control = instructions[position].control
            if control is None or scoreboards in (control.write, control.read):
                raise _untimed(self._kernel, position, scoreboards)
            # A wait that leaves some operations outstanding is taken to find the older ones finished.
            waits = _members(
                emptied_by(operation, control) if properties.waits_for_scoreboards else control.wait
            )
            if flags & HOLDS:
                # A wide multiply issues twice in a row, and its stall counts from the second time.
                first = issue._replace(
                    position=position, waits=waits, pause=PASS_CYCLES, paused_by=Cause.PIPE
                )
                issues.append(first._replace(demand=demand_of(passes[0], cached)))
                waits, passes, cold, flags = (), passes[-1:], demand_of(passes[-1], {}), 0
            if is_far:
                self._far[len(issues)] = operation
            demand = cold
            if passes and (cached or keeps):
                demand = demand_of(passes[0], cached)
                late = banks_in(demand_of(passes[1], cached)) if len(passes) > 1 else ()
            yields = control.yields
            stall = cycles(control) + (yields and control.stall == 1 and not dual_issue)
            if following != position + 1:
                pause, cause, stalled = self._taken_branch(following - position, stalled), Cause.BRANCH, 0
            elif properties.transfer in (Transfer.BRANCH, Transfer.POP) and not is_conditional(operation):
                pause = self._taken_branch(1, stalled) + self._divergence(operation)
                cause, stalled = Cause.BRANCH, 0
            else:
                stalled += (stall if stall > pause else pause) - 1
            if yields or pause:
                cached.clear()
            issues.append(
                Issue(
                    position, lane, interval, waits, control.write, written, control.read, read, results,
                    demand, cold, late, stall if stall > pause else pause, cause, yields, flags,
                )
            )  # fmt: skip
        if dual_issue:
            return with_implied_waits(issues, [each.operation for each in self._decoded], self.machine)
        return issues

    def _taken_branch(self, distance: int, stalled: int) -> int:
        """The cycles of a branch by `distance` instructions.

        The prefetcher got ahead in the cycles that the warp has `stalled` since the last one, which hides as
        much of a miss in L0 if the target is near.
        """
        front_end = self.machine.target.timing.front_end
        miss = max(front_end.l0_miss - (stalled if 0 < distance <= front_end.prefetched else 0), 0)
        return issue_cycles("branch taken, stall 5") + _ALIGNMENT_CYCLES + round(miss * self._l0_missing)

    def _divergence(self, branch: Operation) -> int:
        """What it costs that the path goes on with the other arm after this branch has ended the first."""
        label = name_in(branch.operands[-1]) if branch.operands else None
        instructions, position = self._kernel.instructions, self._labels.get(label.name if label else "", 0)
        target = instructions[position].operation if position < len(instructions) else None
        gathers = isinstance(target, Operation) and properties_of(target).convergence is BarrierUse.GATHERS
        return self.machine.target.timing.front_end.divergence if gathers else 0

    @cached_property
    def _labels(self) -> dict[str, int]:
        return self._kernel.label_positions()


class _Decoded(NamedTuple):
    """What an operation's issue is like wherever it stands, and whatever its control code."""

    issue: Issue
    cost: Cost
    operation: Operation
    properties: Properties
    passes: tuple[tuple[Read, ...], ...]
    """The reads that go through the reuse cache."""
    keeps: bool
    """Whether one of them stays there."""
    is_far: bool
    """Whether the instruction may wait for memory beyond L1."""
    tensor_cycles: int


@cache
def _decoder(machine: Machine, broadcast: bool) -> Memo[Operation | Raw, _Decoded]:
    return Memo(partial(_decode, machine, broadcast))


def _decode(machine: Machine, broadcast: bool, operation: Operation | Raw) -> _Decoded:
    if isinstance(operation, Raw):
        idle = _decode(machine, broadcast, _STAND_IN)
        return idle._replace(cost=replace(idle.cost, known=False))
    cost, properties = cost_of(operation, machine, Level.L1, broadcast), properties_of(operation)
    traits, passes, timing = machine.traits(operation), passes_of(operation, machine), machine.target.timing
    lane, interval, pause, cause, flags, is_far = int(cost.lane), cost.interval, 0, Cause.STALL, 0, False
    cold: Demand = ()
    late: tuple[int, ...] = ()
    if properties.wgmma is WgmmaStep.MULTIPLIES:
        lane, interval, pause, cause, passes = PRODUCTS, 0, wgmma_issue_cycles(operation), Cause.WGMMA, ()
        cost = replace(cost, interval=wgmma_cycles(operation), results=(), known=True)
    elif lane in QUEUE_DEPTHS:
        if properties.mbarrier or properties.commits or properties.copies:
            cost = replace(cost, known=True)
        late, passes = tuple([read.bank for reads in passes for read in reads]), ()
        if traits.writes or properties.copies:
            is_far = cost_of(operation, machine, Level.L2, broadcast).write_latency > cost.write_latency
        halts = cost.wide_load and not machine.target.is_pre_volta  # maxas's SGEMM runs at nearly full rate
        flags = WIDE_LOAD * halts | IN_ORDER * (is_far and properties.is_load)
        if properties.barrier is Scope.BLOCK and not properties.only_arrives:
            flags, cause = MEETS, Cause.BARRIER
    elif properties.convergence is BarrierUse.GATHERS:
        lane, interval, pause, cause = (
            GATHERING,
            timing.front_end.gather_interval,
            timing.front_end.gather,
            Cause.BRANCH,
        )
    else:
        cold = demand_of(passes[0], {})
        if interval == 2 * PASS_CYCLES and lane == Lane.HEAVY and timing.is_measured:
            interval, flags = PASS_CYCLES, HOLDS
        elif len(passes) > 1:
            late = banks_in(demand_of(passes[1], {}))
    issue = Issue(
        0, lane, interval, (), None, cost.write_latency, None, cost.read_latency, cost.results,
        cold, cold, late, pause, cause, False, flags,
    )  # fmt: skip
    tensor_cycles = cost.interval * (properties.multiplies_matrices and cost.known)
    return _Decoded(issue, cost, operation, properties, passes, bool(traits.kept), is_far, tensor_cycles)


def _fetch_interval(front_end: FrontEnd, size: int) -> float:
    """The cycles that the caches take for each instruction of a loop of this size, or 0 if they keep up."""
    interval = 0.0
    for capacity, beyond in front_end.outer_caches:
        interval += (beyond - interval) * _missing_share(size, capacity)
    return interval


def _missing_share(size: int, capacity: int) -> float:
    """The part of a loop that misses a cache. All of it does once it is a quarter too large."""
    return min(max(4 * (size - capacity) / capacity, 0), 1)


@cache
def _members(scoreboards: int) -> tuple[int, ...]:
    return tuple(members(scoreboards))


def _untimed(kernel: Kernel, position: int, scoreboards: int) -> SassmithError:
    instruction = kernel.instructions[position]
    if instruction.control is None:
        problem = "this instruction has no control code, so its timing is open"
        return SassmithError(Diagnostic(problem, kernel.locate(instruction), "complete the module first"))
    problem = f"there is no scoreboard {scoreboards}: they are 0 to {scoreboards - 1}"
    return SassmithError(Diagnostic(problem, kernel.locate(instruction)))
