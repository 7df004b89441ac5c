"""What is known about one target's timing, read from its data files."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import cache, cached_property
from typing import Any

from sassmith.isa.control import Control
from sassmith.isa.memo import Memo
from sassmith.isa.operands import RegisterFile
from sassmith.isa.operation import Operation
from sassmith.machine.latencies import Hazard, Latencies, Latency, Seen
from sassmith.machine.ordering import step_of
from sassmith.machine.traits import TraitFinder, Traits, UnitTiming
from sassmith.program.registers import WHOLE_FILE
from sassmith.targets import Target, load_target
from sassmith.targets.classes import AT_ARRIVAL, Classes, classes_of
from sassmith.targets.units import WGMMA, Pipe, Unit, family_of, late_files

_SOMETIMES_SHARED = (Pipe.DOUBLE, Pipe.HALF, Pipe.TENSOR)
_EVERYTHING = sum(WHOLE_FILE.values())


class Machine:
    """The timing model of one target. `load_machine` gives the one that the target's data files describe."""

    def __init__(self, target: Target, mined: dict[str, Any], measured: dict[str, Any]) -> None:
        """`mined` is what ptxas's output shows; `measured` is from `sassmith bench --all`, or empty."""
        self.target = target
        self.table = target.table
        self.core = target.timing.core
        self._mined = mined
        self._is_measured = bool(measured)
        self._queues = target.timing.queues
        self._latencies = Latencies(mined, measured, self.core)
        self._finders: dict[tuple[str, tuple[str, ...]], TraitFinder] = {}
        self._finder_of_class = cache(self._new_finder)
        self.timing: Callable[[Unit], UnitTiming] = cache(self._find_timing)
        """How a unit behaves on this target."""
        self.traits: Callable[[Operation], Traits] = Memo(self._find_traits).__getitem__
        """The facts about an operation. Raises InstructionError for one that cannot be encoded."""
        self.least_stall: Callable[[Operation], int] = Memo(self._find_least_stall).__getitem__
        """The shortest stall that ptxas gives an instruction, whatever follows it, unless it is paired."""
        self.cycles: Callable[[Control], int] = Memo(self.core.cycles).__getitem__
        """The fewest cycles from the issue of an instruction with this code to that of the next."""

    def latency(self, hazard: Hazard, earlier: str, later: str) -> Latency:
        """The latency between a use in one instruction's `Traits` and a use in a later one's."""
        latency = self._latencies.between(hazard, earlier, later)
        untimed = self.target.timing.untimed
        if hazard is not Hazard.READ_AFTER_WRITE and self.core.dual_issue and later.startswith(untimed):
            return Latency(0, latency.safe)  # its result comes late, even if it issues with the earlier one
        if earlier.startswith(untimed) or later == AT_ARRIVAL:
            return Latency(1, latency.safe)
        return latency

    def knows(self, unit: Unit) -> bool:
        """Whether ptxas was ever seen to schedule the unit's instructions."""
        return unit.name in self._mined["units"]

    def interval(self, unit: Unit, following: Unit | None = None) -> int:
        """The fewest cycles that ptxas leaves between two instructions of one pipe in a warp."""
        record = self._mined.get("spacing", {}).get(unit.name, {}).get((following or unit).name)
        return max(Seen(*record).least, 1) if record and Seen(*record).is_sharp else 1

    def pairs_seen(self, first: Unit, second: Unit) -> int:
        """In how many distinct cases ptxas issued instructions of these two units together."""
        record = self._mined.get("pairs", {}).get(first.name, {}).get(second.name)
        return Seen(*record).cases if record else 0

    def pairs_pipes(self, first: Pipe, second: Pipe) -> bool:
        """Whether ptxas was ever seen to issue instructions of these two pipes together."""
        return (first, second) in self._paired_pipes

    @cached_property
    def _paired_pipes(self) -> set[tuple[Pipe, Pipe]]:
        pipes = {unit.name: unit.pipe for unit in (self.core.units or {}).values()}
        return {
            (pipes.get(first, Pipe.MEMORY), pipes.get(second, Pipe.MEMORY))
            for first, row in self._mined.get("pairs", {}).items()
            for second in row
        }

    def gap(self, earlier: str, later: str) -> int:
        """The fewest cycles that ptxas leaves from one step of a protocol to the next: see `step_of`."""
        record = self._mined.get("gaps", {}).get(earlier, {}).get(later)
        return Seen(*record).least if record and Seen(*record).is_attested else 1

    def _find_traits(self, operation: Operation) -> Traits:
        spelling = operation.mnemonic, operation.modifiers
        finder = self._finders.get(spelling)
        if finder is None:
            unit = self.core.unit_of(operation)
            classes = classes_of(unit, operation, self.target.timing)
            finder = self._finders[spelling] = self._finder_of_class(unit, classes)
        return finder.find(operation)

    def _new_finder(self, unit: Unit, classes: Classes) -> TraitFinder:
        timing = replace(self.timing(unit), queue=classes.queue, narrow_queue=classes.narrow_queue)
        return TraitFinder(unit, classes, timing, self.table, self._latencies)

    def _find_least_stall(self, operation: Operation) -> int:
        record = self._mined.get("stalls", {}).get(step_of(operation) or operation.mnemonic)
        return Seen(*record).least if record else 1

    def _find_timing(self, unit: Unit) -> UnitTiming:
        if unit is WGMMA:  # its registers are in use until a wait for its group, which has no scoreboard
            general = WHOLE_FILE[RegisterFile.GENERAL]
            return UnitTiming(False, 0, _EVERYTHING, _EVERYTHING & ~general, general)
        if not self._is_scoreboarded(unit):
            return UnitTiming(False, _EVERYTHING, 0, _EVERYTHING, 0)
        if self.core.is_interlocked:  # ptxas's stalls are kept all the same, since they spare replays
            return UnitTiming(True, _EVERYTHING, 0, _EVERYTHING, 0)
        late = sum(WHOLE_FILE[file] for file in late_files(unit))
        # Of the chips that run one target's code, some have the pipe in each scheduler and ignore its
        # scoreboards, while others share it and need them: FP64 on an A100 and a GeForce. Both are given.
        also_timed = _EVERYTHING if unit.pipe in _SOMETIMES_SHARED and not self._is_measured else 0
        if unit.name in self.core.always_shared:
            also_timed = 0
        return UnitTiming(
            True,
            timed_writes=also_timed,
            late_writes=_EVERYTHING,
            timed_reads=also_timed | _EVERYTHING & ~late,
            late_reads=late,
            reads_before=self._queue(unit, self._queues.reads),
            writes_before=self._queue(unit, self._queues.writes),
        )

    def _is_scoreboarded(self, unit: Unit) -> bool:
        counts = self._mined["units"].get(unit.name)
        if not counts:
            return True
        if self.core.is_interlocked:
            return unit.pipe in (Pipe.MEMORY, Pipe.SPECIAL)
        if unit.pipe in _SOMETIMES_SHARED:
            # ptxas 11.8 gives a few HMMAs a needless scoreboard. On sm_70 every fourth step has one.
            return bool(4 * counts["write scoreboard"] > counts["seen"])
        return bool(counts["write scoreboard"] or counts["read scoreboard"])

    def _queue(self, unit: Unit, queues: Iterable[frozenset[str]]) -> frozenset[str]:
        queue = next((queue for queue in queues if family_of(unit.name) in queue), ())
        return frozenset(name for name in self._mined["units"] if family_of(name) in queue)


def load_machine(target: str) -> Machine:
    """The timing model of the target with this name."""
    return machine_of(load_target(target))


@cache
def machine_of(target: Target) -> Machine:
    return Machine(target, target.timing.mined, target.timing.measured)
