"""The choices that make one variant of the FFMA kernel, and the sizes that follow from them."""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from typing import NamedTuple

from sassmith.diagnostics import SassmithError

FLOAT = 4
QUAD = 4
"""Floats in one shared load."""
WARP = 32
LANE_ROWS, LANE_COLUMNS = 8, 4
"""A warp's lanes. Each has quads of sums, between which lie those of the other lanes."""
X_SETS = 2
"""One is multiplied while the next is loaded."""


class TileShape(NamedTuple):
    """How d is cut into tiles."""

    rows: int
    columns: int
    transposed: bool = False
    """Whether d is contiguous along its rows, and not its columns."""
    band: int = 16
    """Tiles run down a band of this many rows before they move right, so that L2 holds what they share."""

    @property
    def stored(self) -> tuple[int, int]:
        """A tile as d holds it: lines, and floats in a line."""
        return (self.columns, self.rows) if self.transposed else (self.rows, self.columns)

    @property
    def bytes(self) -> int:
        return FLOAT * self.rows * self.columns

    @property
    def name(self) -> str:
        return f"{self.rows}x{self.columns}{'t' if self.transposed else 'n'}"


class Speed(NamedTuple):
    """What a design achieves on an H200. Planning goes by it, and chooses only among plans that are right."""

    pace: float = 1.1
    """Cycles an FFMA where the schedulers are busy."""
    lone_pace: float = 1.24
    """Cycles an FFMA for a warp that has its scheduler to itself."""
    overhead: float = 5000
    """The cycles of a warp's tile outside the main loop."""
    resident: int = 2
    """The blocks that share a multiprocessor. While one waits or stores, the others keep it busy."""


@dataclass(frozen=True, slots=True)
class Design:
    rows: int = 8
    columns: int = 16
    """The rows and columns of a thread's sums."""
    warps: tuple[int, int, int] = (2, 2, 1)
    """A block's warps down the tile, across it, and along the depth of each stage."""
    strided: bool = False
    """Whether the threads copy the operands, a float at a time with any strides. If not, TMA does."""
    along_depth: bool = False
    """Whether shared memory holds x contiguous along the summed axis, and not along its rows."""
    transposed: bool = False
    depth: int = 32
    """How far along the summed axis one stage of shared memory reaches."""
    stages: int = 3
    unroll: int = 8
    """How much of that depth one iteration of the inner loop takes."""
    y_quads: int = 4
    lead: int = 64
    """FFMAs from a load to its first use, at least, where there are registers for that."""
    gap: int = 16
    """FFMAs between the places where a load may stand."""
    run: int = 2
    """FFMAs in a row that share their x."""
    paired: bool = False
    """Whether neighbouring lanes load the same quads, which halves a load's time in shared memory."""
    band: int = 16
    flagged: bool = False
    """Whether it computes only the tiles that the tensor cores have flagged."""
    speed: Speed = field(default=Speed(), repr=False, compare=False)

    def __post_init__(self) -> None:
        """An iteration must end with its quads in the registers where the next one expects them."""
        x_groups = self.unroll // QUAD if self.along_depth else self.unroll
        if (
            self.depth % (self.unroll * self.warps[2])
            or self.iterations.bit_count() != 1
            or x_groups % X_SETS
            or self.unroll * self.columns // QUAD % self.y_quads
        ):
            raise SassmithError(
                f"the depth, the iterations and the sets of registers do not divide each other in {self}"
            )
        if (
            self.run not in (2, QUAD)
            or self.y_quads < 2
            or (self.unroll if self.along_depth else self.rows) % QUAD
            or self.stages < 3
        ):
            raise SassmithError(
                f"a run has 2 or 4 FFMAs, loads are whole quads and a ring has at least 3 stages: {self}"
            )

    @property
    def name(self) -> str:
        layout = "flagged" if self.flagged else "any" if self.strided else "k" if self.along_depth else "m"
        return f"sgemm_{self.tiling.name}_{layout}_{self.threads}"

    @property
    def tiling(self) -> TileShape:
        down, across, _ = self.warps
        rows, columns = down * LANE_ROWS * self.rows, across * LANE_COLUMNS * self.columns
        return TileShape(rows, columns, self.transposed, self.band)

    @property
    def is_large(self) -> bool:
        """Whether a thread has so many sums that only two warps share a scheduler."""
        return self.rows * self.columns > 64

    @property
    def threads(self) -> int:
        return WARP * math.prod(self.warps)

    @property
    def slice_depth(self) -> int:
        """One warp's share of a stage's depth."""
        return self.depth // self.warps[2]

    @property
    def iterations(self) -> int:
        return self.slice_depth // self.unroll

    @property
    def x_box(self) -> tuple[int, int]:
        """Lines, and floats in a line. A quad too many puts eight neighbouring lines into different banks."""
        if self.along_depth:
            return self.tiling.rows, self.depth + QUAD
        return self.depth, self.tiling.rows + QUAD * self.strided

    @property
    def y_box(self) -> tuple[int, int]:
        return self.depth, self.tiling.columns + QUAD * self.strided

    @property
    def x_bytes(self) -> int:
        return FLOAT * math.prod(self.x_box)

    @property
    def stage_bytes(self) -> int:
        return self.x_bytes + FLOAT * math.prod(self.y_box)

    @property
    def staged_line(self) -> int:
        """The bytes of a row of sums on its way out through shared memory."""
        return FLOAT * (self.tiling.columns + QUAD)

    @property
    def shared_bytes(self) -> int:
        """The stages, whose memory then holds each slice's sums."""
        return max(self.stages * self.stage_bytes, self.warps[2] * self.tiling.rows * self.staged_line)
