"""What is known about one target's timing, read from its data files."""

from __future__ import annotations

import json
from functools import cache
from pathlib import Path
from typing import Any

from sassmith.isa.operands import RegisterFile
from sassmith.isa.operation import Operation
from sassmith.isa.table import load_table
from sassmith.machine.latencies import Hazard, Latencies, Latency, Seen
from sassmith.machine.ordering import late_reads, reads_before, writes_before
from sassmith.machine.traits import Timing, Traits, find_traits
from sassmith.machine.units import WGMMA, Unit, step_of, unit_of
from sassmith.program.registers import WHOLE_FILE

DATA = Path(__file__).with_name("data")
MODEL_OF = {
    "sm_75": "sm_75",
    "sm_80": "sm_80",
    "sm_86": "sm_86",
    "sm_89": "sm_89",
    "sm_90": "sm_90",
    "sm_90a": "sm_90",
}
_MOST_REMEMBERED = 1 << 18
_EVERYTHING = sum(WHOLE_FILE.values())


class Machine:
    """`mined` is what ptxas's output shows; `measured` is from `sassmith bench --all`, or empty."""

    def __init__(self, target: str, mined: dict[str, Any], measured: dict[str, Any]) -> None:
        self.target = target
        self.table = load_table(target)
        self._mined = mined
        self._latencies = Latencies(mined, measured)
        self._traits: dict[int, tuple[Operation, Traits]] = {}
        self._timings: dict[str, Timing] = {}

    def traits(self, operation: Operation) -> Traits:
        """Remembered by identity: the instructions of a cubin share their operations."""
        known = self._traits.get(id(operation))
        if known is None:
            if len(self._traits) > _MOST_REMEMBERED:
                self._traits.clear()
            unit = unit_of(operation)
            traits = find_traits(operation, unit, self.timing(unit), self.table, self._latencies)
            known = self._traits[id(operation)] = operation, traits
        return known[1]

    def latency(self, hazard: Hazard, earlier: str, later: str) -> Latency:
        """Between a use in one instruction's `Traits` and a use in a later one's."""
        return self._latencies.between(hazard, earlier, later)

    def knows(self, unit: Unit) -> bool:
        """Whether ptxas was ever seen to schedule the unit's instructions."""
        return unit.name in self._mined["units"]

    def interval(self, unit: Unit, following: Unit | None = None) -> int:
        """The fewest cycles that ptxas leaves between two instructions of one pipe in a warp."""
        record = self._mined.get("spacing", {}).get(unit.name, {}).get((following or unit).name)
        return Seen(*record).least if record and Seen(*record).is_sharp else 1

    def least_stall(self, operation: Operation) -> int:
        """The shortest stall that ptxas gives the instruction, whatever follows it."""
        record = self._mined.get("stalls", {}).get(step_of(operation) or operation.mnemonic)
        return Seen(*record).least if record else 1

    def gap(self, earlier: str, later: str) -> int:
        """The fewest cycles that ptxas leaves from one step of a protocol to the next: see `step_of`."""
        record = self._mined.get("gaps", {}).get(earlier, {}).get(later)
        return Seen(*record).least if record and Seen(*record).is_attested else 1

    def timing(self, unit: Unit) -> Timing:
        if unit.name not in self._timings:
            counts = self._mined["units"].get(unit.name)
            scoreboarded = not counts or counts["write scoreboard"] + counts["read scoreboard"] > 0
            if unit is WGMMA:  # its registers are in use until a wait for its group, which has no scoreboard
                late = WHOLE_FILE[RegisterFile.GENERAL]
                self._timings[unit.name] = Timing(False, timed_writes=0, late_reads=late)
                return self._timings[unit.name]
            self._timings[unit.name] = Timing(
                scoreboarded,
                timed_writes=0 if scoreboarded else _EVERYTHING,
                late_reads=late_reads(unit) if scoreboarded else 0,
                reads_before=reads_before(unit),
                writes_before=writes_before(unit),
            )
        return self._timings[unit.name]


@cache
def load_machine(target: str) -> Machine:
    load_table(target)  # refuses an unknown target by name
    mined, measured = (DATA / f"{MODEL_OF[target]}.{kind}.json" for kind in ("mined", "measured"))
    return Machine(
        target,
        json.loads(mined.read_bytes()) if mined.exists() else {"units": {}},
        json.loads(measured.read_bytes()) if measured.exists() else {},
    )
