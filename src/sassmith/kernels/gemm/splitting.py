"""Decides whether to cut the last tiles along their depth, so that a partial wave leaves nothing idle."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import NamedTuple

from sassmith.kernels.gemm.matrices import count_of

# In cycles, fitted to an H200. They only choose among plans that are all right.
LAUNCH = 2400
BYTES_A_CYCLE = 2000
_A_PART = 540
_SCHEDULERS = 4
_UNEVEN = 1.1
"""Slots come free in no set order, so after a full wave some unit gets more than its share."""
_MOST_STAGES = 1 << 30
"""The stages of all split tiles are counted in 32 bits."""
DEEP_PARTS = 128
"""The parts that the finishing kernel for many parts loads at once."""
FEW_PARTS = 12
"""With more parts than this, that kernel is used."""


class Costs(NamedTuple):
    """What a design's work takes. A unit is a multiprocessor, or the cluster of them that shares a tile."""

    units: int
    resident: int
    """The pieces of work that a unit runs at once."""
    warps: int
    """The warps of a piece that multiply."""
    stage: float
    """The cycles of a busy scheduler that a warp's stage takes."""
    lone_stage: float
    """The cycles that it takes with the scheduler to itself."""
    overhead: float
    """What a tile costs besides, in stages."""
    tile_bytes: int


class Split(NamedTuple):
    cycles: float
    whole: int
    tiles: int
    """The tiles after the `whole` ones. Their stages are shared out, a `chunk` to each of `blocks`."""
    chunk: int = 1
    blocks: int = 0
    padding: int = 0
    """Stages of zeros after each tile's own, so that no chunk runs on into another tile."""

    @property
    def pieces(self) -> int:
        return self.whole + self.blocks

    @property
    def is_deep(self) -> bool:
        return self.blocks > FEW_PARTS * self.tiles


def splits(costs: Costs, tiles: int, stages: int, streaming: float) -> Iterator[Split]:
    """The ways to do the work that are worth weighing. Its memory alone would take `streaming` cycles."""
    waves, rest = divmod(tiles, costs.units * costs.resident)

    def stage(sharing: int) -> float:
        warps = count_of(sharing * costs.warps, _SCHEDULERS)
        return warps * costs.stage + (costs.lone_stage - costs.stage) / warps

    busiest = costs.resident * costs.warps / _SCHEDULERS
    full_stage = stage(costs.resident) * busiest / math.ceil(busiest)

    def cycles(blocks: int, chunk: int, length: int) -> float:
        sharing = min(count_of(blocks, costs.units), costs.resident)
        last_wave = blocks and stage(sharing) * (chunk + costs.overhead * (1 + bool(length % chunk)))
        running = waves * full_stage * (length + costs.overhead)
        running += last_wave * (_UNEVEN if waves and sharing < costs.resident else 1)
        return math.cbrt(running**3 + streaming**3)  # the two overlap, but not wholly

    def cut(chunk: int, length: int) -> Split:
        blocks = count_of(rest * length, chunk)
        moved = (blocks + rest * (1 + bool(length % chunk))) * costs.tile_bytes
        parts = length / chunk
        finish = LAUNCH + _A_PART * (min(parts, FEW_PARTS / 2) + parts / DEEP_PARTS) + moved / BYTES_A_CYCLE
        return Split(
            cycles(blocks, chunk, length) + finish, tiles - rest, rest, chunk, blocks, length - stages
        )

    yield Split(cycles(rest, stages, stages), tiles, 0)
    step = min(count_of(_SCHEDULERS, costs.warps), costs.resident)  # so many give each scheduler a warp
    for sharing in range(step, costs.resident + 1, step) if 0 < rest * stages < _MOST_STAGES else ():
        slots = costs.units * sharing
        flowing, even = count_of(rest * stages, slots), count_of(stages, max(slots // rest, 1))
        cuts = dict.fromkeys([(flowing, stages), (even, stages), (even, stages + -stages % even)])
        yield from (cut(chunk, length) for chunk, length in cuts if chunk < stages)
