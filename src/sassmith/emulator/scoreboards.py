"""Finds a register that is used while an instruction of variable latency may still write or read it.

The model of the machine knows which operations finish in order, so it names the pairs of instructions that
can meet on some path. Here each pair is followed through the run, which costs nothing in code that has none.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np

from sassmith.machine.code import Code
from sassmith.machine.latencies import Hazard
from sassmith.machine.model import load_machine
from sassmith.machine.outstanding import OutstandingOperations
from sassmith.machine.textures import RunningFetches
from sassmith.machine.walks import Conflict
from sassmith.program.kernel import Kernel
from sassmith.program.registers import registers_in
from sassmith.semantics.state import TEXTURE_SCOREBOARD, Fault
from sassmith.semantics.values import Lanes

if TYPE_CHECKING:
    from sassmith.emulator.warps import WaveWarps

_MESSAGES = {
    Hazard.READ_AFTER_WRITE: "{} is read before {{related}} was waited for",
    Hazard.WRITE_AFTER_WRITE: "{} is written before {{related}}, which writes it too, was waited for",
    Hazard.WRITE_AFTER_READ: "{} is written before {{related}}, which reads it, was waited for",
}


@dataclass
class MissingWaits:
    """The conflicts that one instruction takes part in."""

    begun: list[Conflict] = field(default_factory=list)
    met: list[Conflict] = field(default_factory=list)


def find_missing_waits(function: Kernel, target: str) -> dict[int, MissingWaits]:
    """By position."""
    code = Code(function, load_machine(target))
    found: dict[int, MissingWaits] = {}
    for conflict in _conflicts(code):
        found.setdefault(conflict.first, MissingWaits()).begun.append(conflict)
        found.setdefault(conflict.second, MissingWaits()).met.append(conflict)
    return found


def _conflicts(code: Code) -> Iterator[Conflict]:
    outstanding = OutstandingOperations(code)
    for first in code.setters:
        if code.controls[first].write is not None or code.machine.knows(code.traits[first].unit):
            yield from outstanding.conflicts(first)
    if code.machine.core.is_interlocked:
        running = RunningFetches(code)
        for first in running.fetches:
            yield from (
                each._replace(scoreboards=1 << TEXTURE_SCOREBOARD) for each in running.conflicts(first)
            )


class Scoreboards:
    """The lanes of a wave in which the first instruction of each conflict is outstanding."""

    def __init__(self, address_after: Callable[[int, int], int]) -> None:
        self._address_after = address_after
        self.outstanding: dict[tuple[int, Conflict], Lanes] = {}
        """By the address of that instruction."""

    def wait(self, warps: WaveWarps, scoreboard: int) -> None:
        for key, lanes in self.outstanding.items():
            if key[1].scoreboards >> scoreboard & 1:
                self.outstanding[key] = np.where(warps.masks, 0, lanes)

    def issue(self, warps: WaveWarps, conflicts: MissingWaits) -> None:
        for conflict in conflicts.met:
            first = self._address_after(warps.address, conflict.first - conflict.second)
            lanes = self.outstanding.get((first, conflict))
            if lanes is not None and (rows := lanes[warps.ids, None] != 0).any():
                message = _MESSAGES[conflict.hazard].format(next(registers_in(conflict.registers)).name)
                warps.fault(Fault.NOT_WAITED, message, rows, first)
        for conflict in conflicts.begun:
            key = warps.address, conflict
            self.outstanding[key] = self.outstanding.get(key, 0) | warps.masks
