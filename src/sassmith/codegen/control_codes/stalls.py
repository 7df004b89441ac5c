"""Finds the shortest stall counts that cover every fixed latency."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

from sassmith.checks.hazards import Finding
from sassmith.checks.hazards.shadows import describe_slip
from sassmith.checks.hazards.stalls import describe_short_stall
from sassmith.diagnostics import Severity
from sassmith.isa.control import DRAINED, MAX_STALL, MAX_STALL_WITHOUT_YIELD
from sassmith.machine.code import Code
from sassmith.machine.dual_issue import may_pair
from sassmith.machine.model import Machine
from sassmith.machine.outstanding import RISE_CYCLES, raised_by
from sassmith.machine.ports import PASS_CYCLES
from sassmith.machine.shadows import shadow_ends, shadowed_accesses
from sassmith.machine.timing import short_pairs, stall_cycles, successive_steps
from sassmith.machine.traits import Traits
from sassmith.semantics import Scope, Transfer
from sassmith.targets.cores import Core
from sassmith.targets.units import Pipe

_Need = tuple[Sequence[int], int]
"""A path, which is a `range` only if it stays in one block, and the cycles that its stalls must add up to."""


def assign_stalls(code: Code, automatic: Sequence[bool]) -> list[Finding]:
    """Sets the stalls, and returns the hazards that only a longer written stall can remove."""
    controls, core = code.controls, code.machine.core
    stalls = _least_stalls(code, automatic)
    needs: list[_Need] = list(_pair_up(code, automatic, stalls)) if core.dual_issue else []
    pairs = list(short_pairs(code, stalls))
    if not all(automatic):
        pairs = [pair for pair in pairs if automatic[pair.second] or any(automatic[at] for at in pair.path)]
    needs += ((pair.path, pair.safe) for pair in pairs)
    needs += _rises(code)
    needs += _pipe_spacing(code)
    needs += _protocol_gaps(code)
    needs += _collective_results(code)
    needs += ((shadow.path, shadow.cycles) for shadow in shadow_ends(code))
    # In the order of the code, each stall is lengthened only by what the earlier ones leave short.
    needs.sort(key=lambda need: need[0][-1])
    are_all_met = _meet(code, automatic, stalls, needs)
    if core.barrier_spacing:
        _space_barriers(code, automatic, stalls)
    for position, is_automatic in enumerate(automatic):
        if is_automatic:
            must_yield = stalls[position] > MAX_STALL_WITHOUT_YIELD and not core.is_interlocked
            controls[position] = controls[position].with_pause(stalls[position] % DRAINED, must_yield)
    if are_all_met or core.is_interlocked:
        return []
    unmet = (
        describe_short_stall(code, replace(pair, elapsed=elapsed))
        for pair in pairs
        if (elapsed := sum(stalls[position] for position in pair.path)) < pair.safe
    )
    slips = [describe_slip(code, shadow) for shadow in shadowed_accesses(code) if automatic[shadow.access]]
    return [replace(finding, severity=Severity.ERROR) for finding in unmet if finding] + slips


def _least_stalls(code: Code, automatic: Sequence[bool]) -> list[int]:
    """The written stalls, and for the other lines the shortest that they can have whatever they depend on."""
    machine = code.machine
    stalls = [least % DRAINED or DRAINED for least in map(machine.least_stall, code.operations)]
    for position in code.positions_where(lambda each: each.transfer or each.barrier is Scope.BLOCK):
        stalls[position] = max(stalls[position], machine.core.transfer_cycles)
    for position in code.positions_with(raised_by):
        if any(_may_wait_for(code, position, following) for following in code.flow.successors[position]):
            stalls[position] = max(stalls[position], RISE_CYCLES)
    if not all(automatic):
        for position, written in enumerate(stall_cycles(code)):
            if not automatic[position]:
                stalls[position] = written
    return stalls


def _may_wait_for(code: Code, setter: int, waiter: int) -> bool:
    raised = raised_by(code.controls[setter])
    return bool(code.controls[waiter].wait & raised) or code.properties[waiter].waits_for_scoreboards


def _pair_up(code: Code, automatic: Sequence[bool], stalls: list[int]) -> Iterator[_Need]:
    """Gives stall 0 to each instruction that could issue with the next. The needs allow no three at once."""
    for block in code.flow.reachable_blocks:
        for first in block[:-1]:
            if automatic[first] and automatic[first + 1] and stalls[first] == 1 and may_pair(code, first):
                stalls[first] = 0
                if first and not stalls[first - 1]:
                    yield range(first - 1, first + 1), 1


def _rises(code: Code) -> Iterator[_Need]:
    """With dual issue, up to three instructions after a setter may be too early to see its scoreboard."""
    for setter in code.positions_with(raised_by) if code.machine.core.dual_issue else ():
        for waiter in range(setter + 2, min(setter + 2 * RISE_CYCLES, len(code.controls))):
            if _may_wait_for(code, setter, waiter):
                yield range(setter, waiter), RISE_CYCLES


def _space_barriers(code: Code, automatic: Sequence[bool], stalls: list[int]) -> None:
    """Keeps barriers as far apart as ptxas does, as far as the stalls in each one's own block can.

    ptxas spaces exits like them, and so they are in a kernel that has its record of this workaround.
    """
    barriers = set(code.positions_where(lambda each: each.barrier is Scope.BLOCK))
    if code.kernel.attribute("workaround_2393858") is not None:
        barriers.update(code.transfers(Transfer.EXIT))
    blocks, core = code.flow.reachable_blocks, code.machine.core

    def shortfall_after(number: int, shortfall: int) -> int:
        for position in blocks[number]:
            shortfall = core.barrier_spacing if position in barriers else max(shortfall - stalls[position], 0)
        return shortfall

    initial = [core.barrier_spacing] + [0] * (len(blocks) - 1)
    shortfalls = code.graph.solve(initial, shortfall_after, max) if barriers else ()
    for block, shortfall in zip(blocks, shortfalls, strict=False):
        start = block.start
        for barrier in filter(barriers.__contains__, block):
            before = list(filter(automatic.__getitem__, range(start, barrier)))
            _spread(stalls, before, shortfall - sum(stalls[start:barrier]), core.longest_stall)
            start, shortfall = barrier + 1, core.barrier_spacing


def _protocol_gaps(code: Code) -> Iterator[_Need]:
    for first, second, *names in successive_steps(code):
        yield range(first, second), min(code.machine.gap(*names), MAX_STALL)


def _collective_results(code: Code) -> Iterator[_Need]:
    """Threads that came by another collective go on after that one, where anything may use a result."""
    for inside in dict.fromkeys(code.collective_ends.values()):
        for position in inside:
            yield range(position, inside.stop + 1), code.traits[position].longest_write


def _pipe_spacing(code: Code) -> Iterator[_Need]:
    """A busy pipe would hold an instruction back anyway; as a stall, that time counts towards latencies."""
    traits = code.traits
    by_unit = {each.unit.name: each for each in traits}
    spacings = {name: _spacing(code.machine, each) for name, each in by_unit.items()}
    for block in code.flow.reachable_blocks:
        latest: dict[Pipe, int] = {}
        for position in block:
            unit = traits[position].unit
            if (cycles := spacings[unit.name]) is not None:
                earlier = latest.get(unit.pipe)
                if earlier is not None and position - earlier < cycles and traits[earlier].unit is unit:
                    yield range(earlier, position), cycles
                latest[unit.pipe] = position


def _spacing(machine: Machine, traits: Traits) -> int | None:
    """The cycles between two instructions of this one's unit, or None if stalls do not space them."""
    unit = traits.unit
    if (traits.timing.scoreboarded and not machine.core.is_interlocked) or unit.pipe is Pipe.CONTROL:
        return None
    if machine.pairs_seen(unit, unit):
        return 0
    cycles = min(machine.interval(unit), MAX_STALL)
    # Its stall counts from the second time that it issues, which ptxas does not use.
    return cycles - PASS_CYCLES if unit.issues_twice and machine.target.timing.is_measured else cycles


def _meet(code: Code, automatic: Sequence[bool], stalls: list[int], needs: Sequence[_Need]) -> bool:
    """Lengthens the stalls of automatic lines, and returns whether that met every need."""
    are_all_met, core = True, code.machine.core
    for path, cycles in needs:
        if type(path) is range:
            missing, last = cycles - sum(stalls[path.start : path.stop]), path.stop - 1
            if missing > 0 and automatic[last] and stalls[last] + missing <= core.longest_stall:
                stalls[last] += missing
                continue
        else:
            missing = cycles - sum(map(stalls.__getitem__, path))
        if missing > 0:
            # A value from before a loop is waited for there, and not in every iteration.
            positions = sorted(filter(automatic.__getitem__, path), key=lambda at: -code.weights[at])
            are_all_met &= _lengthen(stalls, positions, missing, core)
    return are_all_met


def _lengthen(stalls: list[int], positions: list[int], missing: int, core: Core) -> bool:
    """Returns whether the cycles fitted. Where ordinary stalls are too short, stall 0 is the long wait."""
    room = sum(max(core.longest_stall - stalls[position], 0) for position in positions)
    if positions and missing > room and not core.is_interlocked:
        missing -= DRAINED - stalls[positions[-1]]
        stalls[positions[-1]] = DRAINED
    return _spread(stalls, positions, missing, core.longest_stall)


def _spread(stalls: list[int], positions: list[int], missing: int, longest: int) -> bool:
    """Adds the cycles from the last position back, and returns whether all of them fitted."""
    for position in reversed(positions):
        added = max(min(missing, longest - stalls[position]), 0)
        stalls[position] += added
        missing -= added
    return missing <= 0
