"""A barrier or fence takes some cycles to hold its warp. What issues in that shadow runs before it."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from sassmith.isa.control import DRAINED
from sassmith.isa.operation import Operation
from sassmith.machine.code import Code
from sassmith.machine.units import WGMMA, Pipe

_SOONER = {"BAR": 0, "MEMBAR": 0, "WARPSYNC": 2}
"""By how much each holds the warp sooner than BAR.ARV, in ptxas's output for every target."""
_ARRIVE = Operation("BAR", ("ARV",))


class Shadow(NamedTuple):
    path: tuple[int, ...]
    """From the barrier to the instruction before the access: those whose stalls count."""
    access: int
    cycles: int
    """What those stalls must add up to."""


def shadowed_accesses(code: Code, *, any_stalls: bool = False) -> Iterator[Shadow]:
    """The first access to memory on each path from a barrier, if too close, or with `any_stalls` able to be.

    ptxas fills the shadow of BAR.SYNC with arithmetic, and never does so for BAR.ARV, whose own
    stall thus shows the length. On sm_90 a shared load in the shadow was measured to read stale data.
    """
    for first in code.positions_of(*_SOONER):
        cycles = code.machine.least_stall(_ARRIVE) - _SOONER[code.operations[first].mnemonic]
        waiting = [((first,), 0)]
        while waiting:
            path, elapsed = waiting.pop()
            elapsed += 1 if any_stalls else code.controls[path[-1]].stall or DRAINED
            for position in code.flow.successors[path[-1]] if elapsed < cycles else ():
                unit = code.traits[position].unit
                if (unit.pipe is Pipe.MEMORY and unit.name != "ELECT") or unit is WGMMA:
                    yield Shadow(path, position, cycles)
                else:
                    waiting.append(((*path, position), elapsed))
