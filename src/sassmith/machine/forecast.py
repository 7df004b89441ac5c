"""A whole kernel's cycles, loop by loop, for comparing two builds of it."""

from __future__ import annotations

from dataclasses import dataclass

from sassmith.isa.operation import Operation
from sassmith.machine.model import Machine
from sassmith.machine.simulator import Level, simulate
from sassmith.machine.units import unit_of
from sassmith.program.flow import find_flow
from sassmith.program.instruction import Raw
from sassmith.program.kernel import Kernel
from sassmith.program.loops import Loop, find_loops

_FAR_UNITS = ("global", "texture", "tensor_copy")
_MOST_WARPS = 4
"""More change little but the time that the simulation takes. They are made up for by a nearer cache."""
_MINOR_SHARE = 0.1
"""Code that is less of the work than this is simulated with one warp."""


@dataclass(frozen=True, slots=True)
class Forecast:
    loops: tuple[Loop, ...]
    cycles: tuple[float, ...]
    """Of a scheduler, for one turn of one warp through each loop's own blocks."""
    global_share: float
    """Of the instructions that run, those that access global memory, whose bandwidth is not modelled."""
    minor: tuple[bool, ...]

    @property
    def total(self) -> float:
        """Trip counts are not known, so each loop is taken to run 32 times."""
        return sum(loop.weight * cycles for loop, cycles in zip(self.loops, self.cycles, strict=True))


def forecast(
    kernel: Kernel, machine: Machine, warps: int, blocks: int, like: Forecast | None = None
) -> Forecast:
    """`warps` is a scheduler's, from `blocks` blocks. `like` is the forecast that this will be compared with.

    Both arms of a branch count, but not a block that calls: most calls are slow paths, as of a division.
    """
    loops = find_loops(kernel, find_flow(kernel))
    paths = [[at for block in loop.blocks if not _calls(kernel, block) for at in block] for loop in loops]
    work = [loop.weight * len(path) for loop, path in zip(loops, paths, strict=True)]
    minor = like.minor if like else tuple(each < _MINOR_SHARE * sum(work) for each in work)
    level = Level.L2 if warps <= 2 * _MOST_WARPS else Level.L1
    warps = min(warps, _MOST_WARPS)
    cycles, far = [], 0
    for loop, path, is_minor in zip(loops, paths, minor, strict=True):
        count = 1 if is_minor else warps
        found = path and simulate(kernel, machine, path, count, blocks=min(blocks, count), level=level).cycles
        cycles.append(max(found / warps, len(path)) if found else 0)
        far += loop.weight * sum(_is_global(kernel.instructions[at].operation) for at in path)
    return Forecast(tuple(loops), tuple(cycles), far / (sum(work) or 1), minor)


def _is_global(operation: Operation | Raw) -> bool:
    return (
        isinstance(operation, Operation)
        and unit_of(operation).name in _FAR_UNITS
        and operation.mnemonic not in ("LDL", "STL")
    )


def _calls(kernel: Kernel, block: range) -> bool:
    last = kernel.instructions[block[-1]].operation
    return isinstance(last, Operation) and last.mnemonic == "CALL" and not last.guard
