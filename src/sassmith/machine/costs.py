"""What an instruction occupies and for how long: measured on sm_90, and mined or borrowed elsewhere."""

from __future__ import annotations

from dataclasses import dataclass
from enum import StrEnum
from functools import cache

from sassmith.isa.operands import RegisterFile
from sassmith.isa.operation import Operation
from sassmith.machine.model import Machine
from sassmith.program.registers import WHOLE_FILE
from sassmith.semantics import Scope, properties_of
from sassmith.targets.lanes import QUEUE_DEPTHS, Lane, lane_of
from sassmith.targets.measurements import cycles_in, figures_like, measurements, stand_in_figures
from sassmith.targets.units import Pipe, unit_of

_GENERAL = WHOLE_FILE[RegisterFile.GENERAL]
SECTORS_A_CYCLE = 2
"""What a multiprocessor can take from L2: 64 bytes. It is served one pass of shared memory a cycle."""
_DEEPER = 2
"""How much later than the other pipes the tensor lane delivers; a matrix product adds its interval."""


class Level(StrEnum):
    """The level of the memory hierarchy that serves global loads."""

    L1 = "L1"
    L2 = "L2"
    DRAM = "DRAM"


@dataclass(frozen=True, slots=True)
class Cost:
    """What one instruction takes of its lane, and how long its results take."""

    lane: Lane
    interval: int
    """The cycles for which the instruction holds its lane."""
    write_latency: int
    """The cycles until its write scoreboard falls, if the lane was free."""
    read_latency: int
    results: tuple[int, ...] = ()
    """The cycle or two in which it needs the bus that fixed-latency results share, from an FFMA's."""
    wide_load: bool = False
    known: bool = True
    """False where no instruction of its unit was measured, and a shared load stands in."""


def issue_cycles(experiment: str, warps: int = 1) -> int:
    """The cycles of one experiment in the survey's `issue` section."""
    return cycles_in(measurements()["issue"][experiment], str(warps))


def cost_of(operation: Operation, machine: Machine, level: Level, broadcast: bool) -> Cost:
    """What the instruction occupies, if global loads are served from `level`."""
    traits = machine.traits(operation)
    words, reads_general = (traits.writes & _GENERAL).bit_count(), bool(traits.reads & _GENERAL)
    return _cost(machine, operation.mnemonic, operation.modifiers, words, reads_general, level, broadcast)


def beyond_l1(level: Level) -> int:
    """How much longer a load takes from this level than from L1."""
    return cycles_in(measurements()["memory"], level) - cycles_in(measurements()["memory"], Level.L1)


@cache
def _cost(
    machine: Machine,
    mnemonic: str,
    modifiers: tuple[str, ...],
    words: int,
    reads_general: bool,
    level: Level,
    broadcast: bool,
) -> Cost:
    """The cost of a spelling whose result fills `words` general registers."""
    operation = Operation(mnemonic, modifiers)
    unit, properties, model = machine.core.unit_of(operation), properties_of(operation), machine.target.timing
    if properties.barrier is Scope.BLOCK:
        alone, in_pairs = issue_cycles("barrier"), 2 * issue_cycles("barrier", warps=2)
        return Cost(Lane.BARRIER, in_pairs - alone, alone, 0)
    own, load = figures_like(operation, broadcast=broadcast), stand_in_figures()
    lane = lane_of(unit, model)
    queued = lane in QUEUE_DEPTHS
    interval = (
        machine.core.intervals.get(unit.name)
        or (own.interval if own and (queued or model.is_measured) else 0)
        or machine.interval(unit)
    )
    write_latency = (own and own.write_latency) or load.write_latency
    # Lanes that index a constant differently are served one after another, and a table may miss the cache.
    is_far = unit_of(operation).name in ("global", "texture") or properties.uses_textures
    if is_far or (properties.loads_constant and reads_general):
        write_latency += beyond_l1(level)
    results: tuple[int, ...] = ()
    if words and not queued and model.is_measured:
        first = _DEEPER + interval * unit.by_word if lane is Lane.TENSOR else 0
        results = (first, first + 1) if words > 2 else (first,)
    return Cost(
        lane,
        interval,
        write_latency,
        (own and own.read_latency) or load.read_latency,
        results,
        wide_load=queued and words > 2,
        known=own is not None or not (queued or unit.pipe is Pipe.TENSOR),
    )
