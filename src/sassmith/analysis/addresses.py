"""Finds the passes and sectors of a kernel's accesses with no profile and no inputs.

One block's warps go through the code with what `partial_values` knows. A branch on data is taken both ways,
code that no lane reaches is run all the same, and a loop ends once its accesses repeat their patterns.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from math import prod
from typing import NamedTuple

import numpy as np

from sassmith.analysis.access_rules import bypasses_l1, count_passes, count_sectors, normalised, requests
from sassmith.analysis.partial_values import DRAWS, WINDOWS, PartialValue, PartialWarps, Registers, merge
from sassmith.analysis.profile import Profile
from sassmith.ir import Function
from sassmith.ir.definitions import definitions
from sassmith.isa.operands import Operand
from sassmith.isa.operation import Operation
from sassmith.machine.asynchronous import wgmma_passes
from sassmith.machine.code import Code
from sassmith.semantics import (
    Copying,
    MbarrierStep,
    Properties,
    Space,
    Transfer,
    WgmmaStep,
    address_of,
    is_conditional,
    operand_named,
    properties_of,
)
from sassmith.semantics.asynchronous.mbarrier import expected_bytes
from sassmith.semantics.values import LANES, Lanes
from sassmith.targets.occupancy import SCHEDULERS

_MOST_ITERATIONS = 16
_EFFORT = 2500
"""After this many instructions, each loop is left at the end of its iteration."""


@dataclass(frozen=True, slots=True)
class AccessCount:
    """What one warp's access takes on average, and would take at best: passes, or sectors."""

    needed: float
    ideal: float
    is_assumed: bool
    """Whether parameters, or branches on data, were taken to be such that it is so."""


class AccessCounts(NamedTuple):
    """By position. An access whose addresses depend on data is left out."""

    passes: dict[int, AccessCount]
    sectors: dict[int, AccessCount]
    buffers: dict[int, int]
    """How many places an asynchronous copy, or a wait at an mbarrier, goes round in its loop."""
    announced: dict[int, float]
    """The bytes that an arrival tells an mbarrier to expect, divided among the block's warps."""
    lags: dict[int, int]
    """For a wait at an mbarrier, how many such arrivals have come since the last one at that mbarrier."""
    warps: dict[int, float]
    """The part of a block's warps that come to a wgmma."""

    def as_measured(self, profile: Profile) -> AccessCounts:
        passes, sectors = (
            {
                at: AccessCount(needed / runs, ideal / runs, False)
                for at, (needed, ideal) in each.items()
                if needed and (runs := profile.executed[at])
            }
            for each in (profile.wavefronts, profile.sectors)
        )
        return self._replace(passes=passes, sectors=sectors)


@dataclass(frozen=True, slots=True)
class _Arrival:
    """Some lanes at the start of a block, with their registers."""

    lanes: Lanes
    registers: Registers
    guesses: frozenset[tuple[int, int]] = frozenset()
    """The edges of branches on data that were taken to get here, until their other edges join them."""
    is_real: bool = True
    """This is False where no lane would come with the stand-ins, and all are sent to see the code."""


def is_counted(does: Properties) -> bool:
    """Whether each lane gives the instruction an address in shared or global memory."""
    moves_data = does.reads_memory or does.writes_memory or does.copies is Copying.PER_THREAD
    is_special = does.mbarrier or does.wgmma or does.copies is Copying.BULK or does.uses_textures
    return bool(moves_data and not is_special and does.space not in (None, Space.LOCAL))


def block_of(
    code: Code, threads: int, given: Sequence[int], profile: Profile | None
) -> tuple[tuple[int, ...], bool]:
    """A block's three sides, and whether they are a guess: rows of one warp, as most kernels have."""
    required = map(int, code.kernel.attribute("required_threads") or ())
    for sides in (tuple(given), profile.block if profile else (), tuple(required)):
        if len(sides) > 1 and prod(sides) == threads:
            return (*sides, 1)[:3], False
    has_rows = code.positions_where(lambda each: each.special_register in ("SR_TID.Y", "SR_TID.Z"))
    if has_rows and not threads % LANES:
        return (LANES, threads // LANES, 1), True
    return (threads, 1, 1), bool(has_rows)


def count_accesses(function: Function, code: Code, block: Sequence[int]) -> AccessCounts:
    """The counts for a launch whose blocks have these three sides. Before Volta there are none."""
    if code.machine.target.is_pre_volta:
        return AccessCounts({}, {}, {}, {}, {}, {})
    walk = _Walk(function, code, block)
    passes, sectors = (
        {at: count for at, tally in each.items() if (count := tally.count())} for each in walk.run()
    )
    for position in code.positions_where(lambda each: each.wgmma is WgmmaStep.MULTIPLIES):
        share = wgmma_passes(code.operations[position]) / SCHEDULERS
        passes[position] = AccessCount(share, share, False)
    return AccessCounts(passes, sectors, walk.buffers, walk.announced, walk.lags, walk.reached)


class _Tally:
    """One access's executions by the warps of each draw."""

    def __init__(self) -> None:
        self._sums = np.zeros((DRAWS, 3))
        self.is_unknown = self.is_assumed = False

    def add(self, active: Lanes, traffic: tuple[Lanes, Lanes]) -> None:
        self._sums += np.stack([active.any(1), *traffic], 1).reshape(DRAWS, -1, 3).sum(1)

    def count(self) -> AccessCount | None:
        means = [(needed / runs, ideal / runs) for runs, needed, ideal in self._sums.tolist() if needed]
        if self.is_unknown or not means or (self.is_assumed and not np.allclose(means[0], means[-1])):
            return None
        runs, needed, ideal = self._sums[self._sums[:, 1] > 0].sum(0).tolist()
        return AccessCount(needed / runs, ideal / runs, self.is_assumed)


class _Walk:
    def __init__(self, function: Function, code: Code, block: Sequence[int]) -> None:
        self._function, self._code = function, code
        self._warps = PartialWarps(code.machine, block)
        self._accesses = {at for at in code.positions_where(is_counted) if address_of(code.operations[at])}
        self._staged = set(
            code.positions_where(lambda each: each.copies or each.mbarrier is MbarrierStep.TESTS)
        )
        self._announcing = {
            at
            for at in code.positions_where(lambda each: each.mbarrier)
            if expected_bytes(code.operations[at])
        }
        self._needed = _slice(function, code, self._accesses | self._staged, self._announcing)
        self._places: list[tuple[int, int]] = []
        """Each execution of a copy or a wait: its position, and its first lane's address in shared memory."""
        self.buffers: dict[int, int] = {}
        self.announced: dict[int, float] = {}
        self.lags: dict[int, int] = {}
        self._expecting: list[int] = []
        """The mbarriers that have been told to expect bytes, the latest first."""
        self.reached: dict[int, float] = {}
        self._order = [each for each in function.cfg.order if each]
        self._arrivals: dict[int, list[_Arrival]] = defaultdict(list)
        self._tallies: dict[Space, dict[int, _Tally]] = {
            each: defaultdict(_Tally) for each in (Space.SHARED, Space.GLOBAL)
        }
        self._seen: list[tuple[int, Space, bytes, Lanes]] = []
        """Each execution of an access: its position, its space, its pattern and the lanes that run it."""
        self._traffic: dict[tuple[object, ...], tuple[Lanes, Lanes]] = {}
        self._patterns: dict[bytes, Lanes] = {}
        self._effort = 0

    def run(self) -> Iterator[dict[int, _Tally]]:
        if self._accesses or self._staged:
            self._arrivals[self._function.blocks[0].successors[0]].append(_Arrival(self._warps.active, {}))
            self._run_blocks(self._order, None)
        for position, space, pattern, active in self._seen:
            operation = self._code.operations[position]
            if (key := (operation.mnemonic, operation.modifiers, space, pattern)) not in self._traffic:
                count = count_passes if space is Space.SHARED else count_sectors
                self._traffic[key] = count(operation, self._patterns[pattern])
            self._tallies[space][position].add(active, self._traffic[key])
        yield from self._tallies.values()

    def _run_blocks(self, order: Sequence[int], header: int | None) -> None:
        loops = self._function.cfg.loops
        for number in order:
            if number in loops and number != header and self._arrivals[number]:
                self._run_loop([each for each in order if each in loops[number]], number)
            elif arrivals := self._arrivals.pop(number, None):
                self._run_block(number, _join(arrivals))

    def _run_loop(self, body: Sequence[int], header: int) -> None:
        earlier, inside, entered = set(), set(body), len(self._places)
        for _ in range(_MOST_ITERATIONS):
            start, first_place = len(self._seen), len(self._places)
            self._run_blocks(body, header)
            again = [each for each in self._arrivals.pop(header, ()) if each.is_real]
            patterns = (*(each[:3] for each in self._seen[start:]), *self._places[first_place:])
            is_repeated = patterns in earlier
            if is_repeated:
                del self._seen[start:]
                for position, count in Counter(at for at, _ in set(self._places[entered:])).items():
                    self.buffers[position] = max(self.buffers.get(position, 0), count)
            if is_repeated or not again or self._effort > _EFFORT:
                break
            earlier.add(patterns)
            self._arrivals[header] = again
        for number in body:
            self._arrivals.pop(number, None)
        # The lanes that are still in the loop leave by its first exit.
        exits = sorted({each for number in body for each in self._function.cfg.successors[number]} - inside)
        for count, number in enumerate(each for each in exits if self._arrivals[each]):
            arrivals = self._arrivals[number]
            arrivals += [replace(each, is_real=not count) for each in again]
            self._arrivals[number] = [
                replace(each, guesses=frozenset(edge for edge in each.guesses if edge[0] not in inside))
                for each in arrivals
            ]

    def _run_block(self, number: int, arrival: _Arrival) -> None:
        function, code, warps = self._function, self._code, self._warps
        warps.active, warps.registers = arrival.lanes, arrival.registers.copy()
        positions = function.positions(number)
        for position in positions:
            if position in self._accesses:
                self._effort += 1
                self._note(position, bool(arrival.guesses) or not arrival.is_real)
            if (position in self._staged or position in self._announcing) and arrival.is_real:
                self._note_place(position)
            if position in self._announcing:
                self._note_bytes(position)
            if code.properties[position].wgmma:
                share = arrival.lanes.any(1).reshape(DRAWS, -1).mean(1).max()
                self.reached.setdefault(position, float(share))
            if position in self._needed and not code.properties[position].transfer:
                self._effort += 1
                warps.run(code.operations[position])
        block = function.blocks[number]
        if block.callees or (positions and positions[-1] in code.flow.leaves):
            for home in (function.homes[value] for value in block.nodes[-1].results):
                warps.registers.pop((home.file, home.word), None)
        taken = self._taken(code.operations[positions[-1]]) if positions else None
        is_guess = taken is not None and bool((taken.unknown & arrival.lanes).any())
        for count, successor in enumerate(block.successors):
            lanes = arrival.lanes
            if taken is not None:
                falls = count == 0 and function.starts[successor] == positions.stop
                lanes = lanes & (taken.unknown | (~taken.bits if falls else taken.bits))
            guesses = arrival.guesses | {(number, count)} if is_guess else arrival.guesses
            is_real = arrival.is_real and bool(lanes.any())
            self._arrivals[successor].append(
                _Arrival(lanes if lanes.any() else arrival.lanes, warps.registers, guesses, is_real)
            )

    def _taken(self, operation: Operation) -> PartialValue | None:
        """The lanes that do not fall through the instruction, or None if all go the same way."""
        does, warps = properties_of(operation), self._warps
        if does.transfer in (None, Transfer.CALL, Transfer.BREAKPOINT) or (
            not is_conditional(operation) and does.transfer is not Transfer.INDIRECT_BRANCH
        ):
            return None
        guard, condition = (
            warps.value_of(operation.guard),
            warps.value_of(operand_named(operation, "condition")),
        )
        unknown = guard.unknown | condition.unknown | (does.transfer is Transfer.INDIRECT_BRANCH)
        return PartialValue(guard.bits & condition.bits & (not does.tests_divergence), unknown)

    def _note_bytes(self, position: int) -> None:
        """A size that rests on a stand-in differs between the draws, and is left out."""
        operation, warps = self._code.operations[position], self._warps
        guard, (size, unknown) = warps.value_of(operation.guard), warps.number_in(expected_bytes(operation))
        lanes = warps.active & (guard.bits | guard.unknown)
        sizes = np.unique(warps.spread(size)[lanes])
        if len(sizes) == 1 and not (unknown & lanes).any():
            self.announced[position] = int(sizes[0]) * DRAWS / len(warps.ids)

    def _note_place(self, position: int) -> None:
        operation = self._code.operations[position]
        names = ("destination", "box") if properties_of(operation).copies else ("address",)
        operand = next(filter(None, (operand_named(operation, name) for name in names)), None)
        address, unknown = self._warps.value_of(operand)
        if operand and not unknown.any():
            self._places.append((position, place := int(self._warps.spread(address)[self._warps.active][0])))
            if position in self._announcing:
                self._expecting.insert(0, place)
            elif properties_of(operation).mbarrier and place in self._expecting:
                self.lags[position] = self._expecting.index(place)

    def _note(self, position: int, is_assumed: bool) -> None:
        operation, does, warps = self._code.operations[position], self._code.properties[position], self._warps
        guard = warps.value_of(operation.guard)
        reads = warps.value_of(operand_named(operation, "condition") or operand_named(operation, "reads"))
        lanes = warps.active & (guard.bits | guard.unknown)
        sides: list[tuple[Space | None, Operand | None, Lanes]] = [
            (
                Space.GLOBAL if does.copies else does.space,
                address_of(operation),
                lanes & (reads.bits | reads.unknown),
            )
        ]
        sides += [(Space.SHARED, operand_named(operation, "destination"), lanes)] if does.copies else []
        for space, operand, active in sides:
            address, unknown = warps.value_of(operand, is_wide=space is not Space.SHARED)
            if bypasses_l1(operation):
                source, destination = warps.value_of(sides[0][1], is_wide=True), warps.value_of(sides[1][1])
                address, unknown = (
                    requests(source.bits, destination.bits),
                    source.unknown | destination.unknown,
                )
            if space is Space.GENERIC:
                space = WINDOWS.get(int(warps.first(address)[0, 0]) >> 32, Space.GLOBAL)
            if space not in self._tallies or not active.any():
                continue
            tally = self._tallies[space][position]
            tally.is_unknown |= bool((unknown & active).any())
            if not tally.is_unknown:
                pattern = normalised(operation, space, warps.spread(address), active)
                first, second = pattern.reshape(DRAWS, -1, pattern.shape[1])
                varies = ((first != second) & (first >= 0) & (second >= 0)).any()
                tally.is_assumed |= is_assumed or bool(
                    varies or ((guard.unknown | reads.unknown) & active).any()
                )
                self._patterns.setdefault(key := pattern.tobytes(), pattern)
                self._seen.append((position, space, key, warps.active))


def _join(arrivals: Sequence[_Arrival]) -> _Arrival:
    real = [each for each in arrivals if each.is_real]
    joined = reduce(_join_two, real) if real else arrivals[0]
    branches = [branch for branch, _ in joined.guesses]
    return replace(joined, guesses=frozenset(each for each in joined.guesses if branches.count(each[0]) == 1))


def _join_two(a: _Arrival, b: _Arrival) -> _Arrival:
    keys = a.registers.keys() | b.registers.keys()
    merged = ((key, merge(a.registers.get(key), a.lanes, b.registers.get(key), b.lanes)) for key in keys)
    return _Arrival(a.lanes | b.lanes, {key: value for key, value in merged if value}, a.guesses | b.guesses)


def _slice(function: Function, code: Code, accesses: set[int], announcing: set[int]) -> set[int]:
    """The instructions that addresses and branches depend on. Spills are among them if any reload is."""
    defined, nodes = definitions(function), function.nodes
    stack = code.positions_where(lambda each: each.space is Space.LOCAL and each.is_store)

    def steering(position: int) -> Iterator[int]:
        node, operands = nodes[position], code.operations[position].operands
        data = {operand_named(code.operations[position], name) for name in ("value", "a", "b", "compare")}
        for part in node.shape.parts:
            if not part.written and (part.operand is None or operands[part.operand] not in data):
                yield from node.values_of(part)
        yield node.guard or 0

    branches = code.positions_where(lambda each: each.transfer and each.transfer is not Transfer.CALL)
    waiting = [value for position in (*accesses, *branches) for value in steering(position)]
    waiting += (value for position in announcing for value in nodes[position].sources)
    seen, needed = set[int](), set[int]()
    while waiting:
        if (value := waiting.pop()) in seen:
            continue
        seen.add(value)
        if phi := defined.phis.get(value):
            waiting += phi.arguments.values()
        elif (position := defined.positions[value]) >= 0:
            does = code.properties[position]
            spills, stack = (stack, []) if does.space is Space.LOCAL else ([], stack)
            needed.update((position, *spills))
            waiting += (
                each
                for at in (position, *spills)
                if not does.multiplies_matrices
                for each in nodes[at].sources
            )
    return needed
