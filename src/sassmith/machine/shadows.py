"""A barrier or fence takes some cycles to hold its warp. What issues in that shadow runs before it."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from sassmith.isa.operation import Operation
from sassmith.machine.code import Code
from sassmith.machine.idioms import accesses_memory
from sassmith.machine.timing import stall_cycles
from sassmith.semantics import Fence, Properties, Scope

_SOONER_IN_A_WARP = 2
"""A warp's barrier holds it this much sooner than the others do, in ptxas's output for every target."""
_ORDINARY = ("alu", "fma", "imad", "imad_wide", "uniform")
_ARRIVE = Operation("BAR", ("ARV",))


class Shadow(NamedTuple):
    """An access follows a barrier or fence closely."""

    path: tuple[int, ...]
    """These positions' stalls count: from the barrier to the instruction before the access."""
    access: int
    cycles: int
    """Those stalls must add up to this."""


def shadowed_accesses(code: Code) -> Iterator[Shadow]:
    """The first access to memory on each path from a barrier, if it is too close.

    On sm_90 a shared load in the shadow was measured to read stale data.
    """
    return _shadowed(code, stall_cycles, accesses_memory)


def shadow_ends(code: Code) -> Iterator[Shadow]:
    """The first instruction on each path that ptxas would keep out of the shadow, whatever the stalls."""
    return _shadowed(
        code,
        lambda code: [1] * len(code.controls),
        lambda code, at: code.traits[at].unit.name not in _ORDINARY,
    )


def _casts_shadow(properties: Properties) -> bool:
    return properties.barrier in (Scope.WARP, Scope.BLOCK) or properties.fence is Fence.VISIBILITY


def _shadowed(
    code: Code, stalls_of: Callable[[Code], Sequence[int]], matters: Callable[[Code, int], bool]
) -> Iterator[Shadow]:
    barriers = () if code.machine.core.is_interlocked else code.positions_where(_casts_shadow)
    stalls = stalls_of(code) if barriers else ()
    for first in barriers:
        # ptxas fills the shadow of BAR.SYNC, and never that of BAR.ARV, whose stall thus shows the length.
        cycles = code.machine.core.transfer_cycles or code.machine.least_stall(_ARRIVE)
        if code.properties[first].barrier is Scope.WARP:
            cycles -= _SOONER_IN_A_WARP
        waiting: list[tuple[int, ...]] = [(first,)]
        while waiting:
            path = waiting.pop()
            for position in code.flow.successors[path[-1]] if sum(stalls[at] for at in path) < cycles else ():
                if matters(code, position):
                    yield Shadow(path, position, cycles)
                else:
                    waiting.append((*path, position))
