"""Finds the shortest stall counts that cover every fixed latency."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

from sassmith.checks.hazards import Finding
from sassmith.checks.hazards.shadows import describe_slip
from sassmith.checks.hazards.stalls import describe_short_stall
from sassmith.diagnostics import Severity
from sassmith.isa.control import DRAINED, MAX_STALL
from sassmith.machine.code import Code
from sassmith.machine.model import Machine
from sassmith.machine.outstanding import RISE_CYCLES, raised_by
from sassmith.machine.ports import PASS_CYCLES
from sassmith.machine.shadows import shadow_ends, shadowed_accesses
from sassmith.machine.timing import short_pairs, successive_steps
from sassmith.machine.traits import Traits
from sassmith.targets.units import Pipe

_Need = tuple[Sequence[int], int]
"""A path, which is a `range` only if it stays in one block, and the cycles that its stalls must add up to."""


def assign_stalls(code: Code, automatic: Sequence[bool]) -> list[Finding]:
    """Sets the stalls, and returns the hazards that only a longer written stall can remove."""
    controls = code.controls
    stalls = _least_stalls(code, automatic)
    pairs = list(short_pairs(code, stalls))
    if not all(automatic):
        pairs = [pair for pair in pairs if automatic[pair.second] or any(automatic[at] for at in pair.path)]
    needs: list[_Need] = [(pair.path, pair.safe) for pair in pairs]
    needs += _pipe_spacing(code)
    needs += _protocol_gaps(code)
    needs += ((shadow.path, shadow.cycles) for shadow in shadow_ends(code))
    # In the order of the code, each stall is lengthened only by what the earlier ones leave short.
    needs.sort(key=lambda need: need[0][-1])
    are_all_met = _meet(code, automatic, stalls, needs)
    for position, is_automatic in enumerate(automatic):
        if is_automatic:
            controls[position] = controls[position].with_pause(stalls[position] % DRAINED, False)
    if are_all_met:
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
    controls, properties = code.controls, code.properties
    stalls = [least % DRAINED or DRAINED for least in map(code.machine.least_stall, code.operations)]
    for position in code.positions_with(raised_by):
        raised = raised_by(controls[position])
        for following in code.flow.successors[position]:
            if controls[following].wait & raised or properties[following].waits_for_scoreboards:
                stalls[position] = max(stalls[position], RISE_CYCLES)
    for position, is_automatic in enumerate(automatic):
        if not is_automatic:
            stalls[position] = controls[position].stall or DRAINED
    return stalls


def _protocol_gaps(code: Code) -> Iterator[_Need]:
    for first, second, *names in successive_steps(code):
        yield range(first, second), min(code.machine.gap(*names), MAX_STALL)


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
    if traits.timing.scoreboarded or unit.pipe is Pipe.CONTROL:
        return None
    cycles = min(machine.interval(unit), MAX_STALL)
    # Its stall counts from the second time that it issues, which ptxas does not use.
    return cycles - PASS_CYCLES if unit.issues_twice and machine.target.timing.is_measured else cycles


def _meet(code: Code, automatic: Sequence[bool], stalls: list[int], needs: Sequence[_Need]) -> bool:
    """Lengthens the stalls of automatic lines, and returns whether that met every need."""
    are_all_met = True
    for path, cycles in needs:
        if type(path) is range:
            missing, last = cycles - sum(stalls[path.start : path.stop]), path.stop - 1
            if missing > 0 and automatic[last] and stalls[last] + missing <= MAX_STALL:
                stalls[last] += missing
                continue
        else:
            missing = cycles - sum(map(stalls.__getitem__, path))
        if missing > 0:
            # A value from before a loop is waited for there, and not in every iteration.
            positions = sorted(filter(automatic.__getitem__, path), key=lambda at: -code.weights[at])
            are_all_met &= _lengthen(stalls, positions, missing)
    return are_all_met


def _lengthen(stalls: list[int], positions: list[int], missing: int) -> bool:
    """Adds the cycles from the last position back, and returns whether all of them fitted.

    Where ordinary stalls are too short, stall 0 is the long wait.
    """
    if positions and missing > sum(max(MAX_STALL - stalls[position], 0) for position in positions):
        missing -= DRAINED - stalls[positions[-1]]
        stalls[positions[-1]] = DRAINED
    for position in reversed(positions):
        added = max(min(missing, MAX_STALL - stalls[position]), 0)
        stalls[position] += added
        missing -= added
    return missing <= 0
