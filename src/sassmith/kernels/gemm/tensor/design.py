"""The choices that make one variant of the tensor-core kernel, and the layout of its operands."""

from __future__ import annotations

from dataclasses import dataclass, field

from sassmith.kernels.gemm.design import TileShape

SIDE, DEPTH = 128, 32
LINE = 128
"""A panel has `SIDE` lines of so many bytes: `DEPTH` high halves, then their low halves.

It lies in global memory just as wgmma wants it in shared memory, with the 128-byte swizzle. The panels of the
same rows follow each other along the depth.
"""
PANEL = SIDE * LINE
RECORD = 8
"""The bytes of a row's range, and of its factors."""
WARPGROUP = 128
CONSUMERS = 2
THREADS = WARPGROUP * (1 + CONSUMERS)
STAGED_ROWS, STAGED_LINE = 8, 4 * (SIDE + 8)
"""What a warp passes through shared memory at once on its way out."""
SHELF = 4 * SIDE * SIDE // (CONSUMERS * 4)
"""The bytes in which a warp puts its sums by between spans, and later stages them."""


@dataclass(frozen=True, slots=True)
class TensorDesign:
    cluster: int = 2
    """The blocks, one below the other, that share each panel of y."""
    stages: int = 5
    band: int = 8
    pace: float = field(default=1000, repr=False, compare=False)
    """What a panel takes, in cycles of the FFMA kernels' clock. The tensor cores' power lowers their own."""

    @property
    def name(self) -> str:
        return f"sgemm_{self.tiling.name}_tensor"

    @property
    def tiling(self) -> TileShape:
        """A tile is a cluster's."""
        return TileShape(self.cluster * SIDE, SIDE, band=self.band)

    @property
    def shared_bytes(self) -> int:
        return self.stages * 2 * PANEL + CONSUMERS * 4 * SHELF
