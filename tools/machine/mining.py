"""Tallies the distances that ptxas leaves between dependent instructions."""

from __future__ import annotations

import copy
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Mapping
from functools import partial
from typing import Any

from sassmith.isa.operation import Operation
from sassmith.machine.code import Code
from sassmith.machine.latencies import Hazard, Seen
from sassmith.machine.model import Machine
from sassmith.machine.ordering import step_of
from sassmith.machine.timing import (
    Dependence,
    close_pairs,
    is_within_block,
    short_pairs,
    stall_cycles,
    successive_steps,
    uses_in,
)
from sassmith.program.kernel import Kernel
from sassmith.targets import load_target
from sassmith.targets.cores import Core
from sassmith.targets.units import Pipe

_HORIZON = 40
_SPACING_HORIZON = 34
_USUAL_SHARE = 0.03


class Tally:
    """The least value seen, and in how many ways: templates repeat the same two instructions many times."""

    def __init__(self) -> None:
        self.least = 1 << 30
        self.samples = 0
        self._ways: set[Hashable] = set()

    def add(self, value: int, way: Hashable) -> None:
        self.samples += 1
        if value < self.least:
            self.least, self._ways = value, set()
        if value == self.least:
            self._ways.add(way)

    @property
    def is_sharp(self) -> bool:
        return Seen(*self.record()).is_sharp

    def record(self) -> list[int]:
        return [self.least, len(self._ways), self.samples]


class UsualTally(Tally):
    """For hardware that waits by itself: the least value that ptxas keeps to, whatever it does at times."""

    def __init__(self) -> None:
        super().__init__()
        self._by_value: dict[int, set[int]] = defaultdict(set)

    def add(self, value: int, way: Hashable) -> None:
        self.samples += 1
        self._by_value[value].add(hash(way))

    def record(self) -> list[int]:
        cases = {value: len(ways) for value, ways in self._by_value.items()}
        least = min(value for value, count in cases.items() if count >= _USUAL_SHARE * max(cases.values()))
        return [least, cases[least], self.samples]


def _row_of_one_tally() -> dict[str, Tally]:
    """Kepler has no bypasses: a result takes the same time whatever reads it."""
    tally = UsualTally()
    return defaultdict(lambda: tally)


def mine(by_target: Mapping[str, list[Kernel]]) -> dict[str, Any]:
    """One model from the kernels of targets that differ only in which instructions they allow."""
    (core,) = {load_target(target).timing.core for target in by_target}
    units = _units((kernel for kernels in by_target.values() for kernel in kernels), core)
    machines = {target: Machine(load_target(target), {"units": units}, {}) for target in by_target}
    distances: dict[Hazard, dict[str, dict[str, Tally]]] = {
        hazard: defaultdict(lambda: defaultdict(Tally)) for hazard in Hazard
    }
    if core.is_interlocked:
        distances[Hazard.READ_AFTER_WRITE] = defaultdict(_row_of_one_tally)
    stalls: dict[str, Tally] = {}
    spacing: dict[str, dict[str, Tally]] = defaultdict(lambda: defaultdict(Tally))
    gaps: dict[str, dict[str, Tally]] = defaultdict(lambda: defaultdict(Tally))
    pairs: dict[str, dict[str, Tally]] = defaultdict(lambda: defaultdict(Tally))
    codes = (Code(kernel, machines[target]) for target in by_target for kernel in by_target[target])
    for number, code in enumerate(codes):
        _tally_stalls(code, stalls, spacing, pairs)
        for first, second, earlier, later in successive_steps(code):
            cycles = sum(map(core.cycles, code.controls[first:second]))
            gaps[earlier][later].add(cycles, number)
        for pair in filter(partial(shows_latency, code), close_pairs(code, _HORIZON)):
            first, second = pair.path[0], pair.second
            way = (code.operations[first], code.operations[second])
            for _, earlier, later in uses_in(code, pair):
                distances[pair.hazard][earlier][later].add(pair.elapsed, way)
    return {
        "units": units,
        "stalls": _records(stalls),
        "gaps": {step: _records(row) for step, row in sorted(gaps.items())},
        "spacing": {unit: _records(row) for unit, row in sorted(spacing.items())},
        **({"pairs": {unit: _records(row) for unit, row in sorted(pairs.items())}} if pairs else {}),
        **{
            hazard: {use: _records(row) for use, row in sorted(rows.items())}
            for hazard, rows in distances.items()
        },
    }


def add_rare_pairs(mined: dict[str, Any], target: str, kernels: Iterable[Kernel]) -> int:
    """Search much more code for just the pairs that stand closer than the model so far holds to be safe.

    A stray sighting does not lower a latency that ptxas keeps to again and again: `check` will report it.
    Returns the number of instructions searched.
    """
    machine = Machine(load_target(target), copy.deepcopy(mined), {})
    closer: dict[tuple[Hazard, str, str], Tally] = defaultdict(Tally)
    searched = 0
    for code in (Code(kernel, machine) for kernel in kernels):
        searched += len(code.operations)
        for pair in filter(partial(shows_latency, code), short_pairs(code)):
            first, second = code.operations[pair.path[0]], code.operations[pair.second]
            for _, earlier, later in uses_in(code, pair):
                if pair.elapsed < machine.latency(pair.hazard, earlier, later).safe:
                    closer[pair.hazard, earlier, later].add(pair.elapsed, hash((first, second)))
    for (hazard, earlier, later), tally in closer.items():
        row = mined[hazard].setdefault(earlier, {})
        before = Seen(*row.get(later, (0, 0, 0)))
        if hazard is not Hazard.READ_AFTER_WRITE or not before.is_sharp or tally.is_sharp:
            tally.samples += before.samples
            row[later] = tally.record()
    for hazard in Hazard:
        mined[hazard] = {use: dict(sorted(row.items())) for use, row in sorted(mined[hazard].items())}
    return searched


def shows_latency(code: Code, pair: Dependence) -> bool:
    """Whether the two surely meet in some thread. ptxas may know that guards or branches keep them apart."""
    origin, *between = pair.path
    first, second = code.operations[origin].guard, code.operations[pair.second].guard
    sets_the_guard = code.traits[origin].writes & code.traits[pair.second].guard
    may_exclude = first and second and first != second and not sets_the_guard
    if may_exclude or any(code.traits[at].writes & pair.registers for at in between):
        return False
    # On Kepler ptxas counts the cycles of a taken branch, which are in no stall.
    return is_within_block(code, pair) or not (first or code.machine.core.is_interlocked)


def _records(tallies: dict[str, Tally]) -> dict[str, list[int]]:
    return {name: tally.record() for name, tally in sorted(tallies.items())}


def _units(kernels: Iterable[Kernel], core: Core) -> dict[str, dict[str, int]]:
    seen: Counter[str] = Counter()
    writing: Counter[str] = Counter()
    reading: Counter[str] = Counter()
    for kernel in kernels:
        for instruction in kernel.instructions:
            if isinstance(instruction.operation, Operation) and instruction.control:
                name = core.unit_of(instruction.operation).name
                seen[name] += 1
                writing[name] += instruction.control.write is not None
                reading[name] += instruction.control.read is not None
    return {
        name: {"seen": count, "write scoreboard": writing[name], "read scoreboard": reading[name]}
        for name, count in sorted(seen.items())
    }


def _tally_stalls(
    code: Code,
    stalls: dict[str, Tally],
    spacing: dict[str, dict[str, Tally]],
    pairs: dict[str, dict[str, Tally]],
) -> None:
    """Each mnemonic's own stall, the distance to the next instruction of its pipe, and the dual issues."""
    cycles = stall_cycles(code)
    for block in code.flow.reachable_blocks:
        now = 0
        latest: dict[Pipe, tuple[int, str]] = {}
        for position in block:
            operation, unit, stall = code.operations[position], code.traits[position].unit, cycles[position]
            then, earlier = latest.get(unit.pipe, (-_SPACING_HORIZON, ""))
            if now - then < _SPACING_HORIZON:
                spacing[earlier][unit.name].add(now - then, operation)
            latest[unit.pipe] = now, unit.name
            if stall:
                name = step_of(operation) or operation.mnemonic
                if name not in stalls:
                    is_a_hint = code.machine.core.is_interlocked and code.properties[position].transfer
                    stalls[name] = UsualTally() if is_a_hint else Tally()
                stalls[name].add(stall, operation)
            else:
                second = code.traits[position + 1]
                pairs[unit.name][second.unit.name].add(0, (operation, second.operation))
            now += stall
