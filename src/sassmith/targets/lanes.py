"""The lanes of a scheduler, which instructions hold for some cycles, and the lane of each unit."""

from __future__ import annotations

from enum import IntEnum

from sassmith.targets.timing import TimingModel
from sassmith.targets.units import Pipe, Unit


class Lane(IntEnum):
    """A lane is what instructions wait for each other on. The survey's `beside` shows who shares one."""

    NONE = 0
    ALU = 1
    HEAVY = 2  # the half of the FMA pipe that also multiplies integers
    LIGHT = 3
    EITHER = 4  # FP32 takes the light half if it is free, and else the heavy one
    BOTH = 5  # packed halves
    TENSOR = 6  # FP64 too
    UNIFORM = 7
    SPECIAL = 8
    MEMORY = 9  # one for all four schedulers, so its intervals are four times its own
    OTHER = 10  # constants and warp-wide reductions
    BARRIER = 11


QUEUE_DEPTHS = {Lane.SPECIAL: 2, Lane.MEMORY: 14, Lane.OTHER: 8, Lane.BARRIER: 16}
"""How many instructions may be waiting to have their operands read. The last two are guesses."""


_LANES = {
    Pipe.ALU: Lane.ALU,
    Pipe.FMA: Lane.HEAVY,
    Pipe.HALF: Lane.HEAVY,
    Pipe.DOUBLE: Lane.TENSOR,
    Pipe.TENSOR: Lane.TENSOR,
    Pipe.UNIFORM: Lane.UNIFORM,
    Pipe.SPECIAL: Lane.SPECIAL,
    Pipe.MEMORY: Lane.MEMORY,
    Pipe.CONTROL: Lane.NONE,
}
_MEASURED_LANES = {
    "fma": Lane.EITHER,
    "half": Lane.BOTH,
    "R2UR": Lane.ALU,
    **dict.fromkeys(("uniform_move", "VOTEU"), Lane.NONE),
    **dict.fromkeys(("LDC", "MATCH", "REDUX", "S2UR"), Lane.OTHER),
}


def lane_of(unit: Unit, model: TimingModel) -> Lane:
    """The lane that a unit's instructions hold. Without measurements, a pipe is taken to be one lane."""
    if model.core.units and unit.pipe in (Pipe.ALU, Pipe.FMA):  # before Volta the same cores do both
        return Lane.ALU if unit.name in model.core.intervals else Lane.EITHER
    return _MEASURED_LANES.get(unit.name, _LANES[unit.pipe]) if model.is_measured else _LANES[unit.pipe]
