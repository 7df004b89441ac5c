"""A whole kernel's cycles, loop by loop, for comparing two builds of it."""

from __future__ import annotations

from dataclasses import dataclass

from sassmith.isa.operation import Operation
from sassmith.machine.model import Machine
from sassmith.machine.simulator import Level, simulate
from sassmith.program.flow import find_flow
from sassmith.program.kernel import Kernel
from sassmith.program.loops import Loop, find_loops

_MOST_WARPS = 4
"""More change little but the time that the simulation takes. They are made up for by a nearer cache."""


@dataclass(frozen=True, slots=True)
class Forecast:
    loops: tuple[Loop, ...]
    cycles: tuple[float, ...]
    """Of a scheduler, for one turn of one warp through each loop's own blocks."""

    @property
    def total(self) -> float:
        """Trip counts are not known, so each loop is taken to run 16 times."""
        return sum(loop.weight * cycles for loop, cycles in zip(self.loops, self.cycles, strict=True))


def forecast(kernel: Kernel, machine: Machine, warps: int, blocks: int) -> Forecast:
    """`warps` is a scheduler's, from `blocks` blocks. Both arms of a branch count, but not a call's block."""
    loops = find_loops(kernel, find_flow(kernel))
    level = Level.L2 if warps <= 2 * _MOST_WARPS else Level.L1
    warps = min(warps, _MOST_WARPS)
    cycles = []
    for loop in loops:
        path = [at for block in loop.blocks if not _calls(kernel, block) for at in block]
        found = (
            simulate(kernel, machine, path, warps, blocks=min(blocks, warps), level=level) if path else None
        )
        cycles.append(found.cycles / warps if found else 0)
    return Forecast(tuple(loops), tuple(cycles))


def _calls(kernel: Kernel, block: range) -> bool:
    """Most calls are the slow paths of divisions and the like."""
    last = kernel.instructions[block[-1]].operation
    return isinstance(last, Operation) and last.mnemonic == "CALL" and not last.guard
