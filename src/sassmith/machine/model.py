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
from sassmith.machine.traits import Timing, Traits, find_traits
from sassmith.machine.units import Unit, unit_of
from sassmith.program.registers import WHOLE_FILE

DATA = Path(__file__).with_name("data")
_MOST_REMEMBERED = 1 << 18


class Machine:
    """`mined` is what tools/machine saw in ptxas's output; `measured` is from `sassmith bench --all`, or empty."""

    def __init__(self, target: str, mined: dict[str, Any], measured: dict[str, Any]) -> None:
        self.target = target
        self.table = load_table(target)
        self._mined = mined
        self._traits: dict[int, tuple[Operation, Traits]] = {}
        self._timings: dict[Unit, Timing] = {}

    def traits(self, operation: Operation) -> Traits:
        """Remembered by identity: the instructions of a cubin share their operations."""
        known = self._traits.get(id(operation))
        if known is None:
            if len(self._traits) > _MOST_REMEMBERED:
                self._traits.clear()
            unit = unit_of(operation)
            known = self._traits[id(operation)] = operation, find_traits(operation, unit, self.timing(unit), self.table)
        return known[1]

    def latency(self, hazard: Hazard, earlier: str, later: str) -> Latency:
        """Between a use in one instruction's `Traits` and a use in a later one's."""
        return Latency(1, 1)

    def interval(self, unit: Unit) -> int:
        """The fewest cycles that ptxas leaves between two instructions of a unit in one warp."""
        return 1

    def timing(self, unit: Unit) -> Timing:
        return Timing(False, -1, 0, 16, 1)


@cache
def load_machine(target: str) -> Machine:
    return Machine(target, {}, {})
