"""A wgmma has its general registers from the WARPGROUP.ARRIVE before it, wherever it stands itself.

The four warps of a group start it together, so one that has arrived can have its accumulators written while
it still waits for something else. ptxas finishes every other use of them before the arrival.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace

from sassmith.isa.operands import RegisterFile
from sassmith.machine.traits import Traits, UnitTiming
from sassmith.program.graph import Edges, reach
from sassmith.program.registers import WHOLE_FILE
from sassmith.semantics.wgmma_groups import surely_arrives
from sassmith.targets.classes import AT_ARRIVAL

_HOLDS_NOTHING = UnitTiming(False, 0, 0, 0, 0)
_GENERAL = WHOLE_FILE[RegisterFile.GENERAL]


def find_arrivals(traits: Sequence[Traits], predecessors: Edges, wgmmas: Iterable[int]) -> dict[int, Traits]:
    """By position, each arrival as an instruction that reads and writes what its wgmmas do."""

    def arrives(position: int) -> bool:
        return surely_arrives(traits[position].operation)

    found: dict[int, Traits] = {}
    for wgmma in wgmmas:
        since = reach(predecessors, [wgmma], arrives)
        for position in {each for at in since for each in predecessors[at]} - since:
            arrival = found.get(position) or replace(traits[position], timing=_HOLDS_NOTHING)
            reads = arrival.reads | traits[wgmma].reads & _GENERAL
            writes = arrival.writes | traits[wgmma].writes & _GENERAL
            found[position] = replace(arrival, reads=reads, writes=writes, sources=((reads, AT_ARRIVAL),))
    return found
