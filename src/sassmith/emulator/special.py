"""The special registers of a wave's threads."""

from __future__ import annotations

from typing import Any

import numpy as np

from sassmith.emulator.constants import MULTIPROCESSORS
from sassmith.emulator.memory import STACK_TOP
from sassmith.semantics.state import SHARED_WINDOW, Layout
from sassmith.semantics.values import LANES, Lanes, Unmodelled
from sassmith.targets import load_target

_CLOCKS = ("SR_CLOCK", "SR_GLOBALTIMER")
_TICKS_PER_STEP = 4


class SpecialRegisters:
    def __init__(self, layout: Layout, first_cluster: int, stack: int) -> None:
        block, warp = np.divmod(np.arange(layout.warps)[:, None], layout.warps_per_block)
        cluster, rank = np.divmod(block, layout.blocks_per_cluster)
        lane = np.arange(LANES)[None]
        self.threads = warp * LANES + lane if layout.warps_per_block > 1 else lane
        """The number of each thread in its block."""
        values: dict[str, Any] = {
            "SR_LANEID": lane,
            "SR_EQMASK": 1 << lane,
            "SR_LTMASK": (1 << lane) - 1,
            "SR_LEMASK": (2 << lane) - 1,
            "SR_GTMASK": -(2 << lane),
            "SR_GEMASK": -(1 << lane),
            "SR_CgaCtaId": rank if layout.blocks_per_cluster > 1 else 0,
            "SR_CgaSize": 0,  # which of the driver's descriptions of the cluster holds
            "SR_SWINHI": SHARED_WINDOW,
            "SR_SMEMSZ": layout.shared_bytes,
            "SR_LMEMHIOFF": STACK_TOP - stack,
            "SR_VIRTID": warp << 8 | lane,
            "SR_VIRTCFG": load_target(layout.target).multiprocessor.warps << 8 | LANES,
            "SR_VIRTUALSMID": (block + first_cluster * layout.blocks_per_cluster) % MULTIPROCESSORS,
        }
        if load_target(layout.target).is_pre_volta:
            values["SR_VIRTID"] = values["SR_VIRTID"] | values.pop("SR_VIRTUALSMID") << 20
            values["SR_VIRTCFG"] |= MULTIPROCESSORS << 20
            del values["SR_SWINHI"]
        thread, cluster = self.threads, cluster + first_cluster
        self.blocks = np.zeros_like(block)
        """The number of each warp's block in the grid."""
        blocks_before = 1
        for axis, threads, blocks, side in zip("XYZ", layout.block, layout.grid, layout.cluster, strict=True):
            thread, values[f"SR_TID.{axis}"] = np.divmod(thread, threads) if threads > 1 else (thread, 0)
            cluster, which = np.divmod(cluster, blocks // side)
            rank, within = np.divmod(rank, side)
            values[f"SR_CTAID.{axis}"] = which * side + within if blocks > 1 else 0
            self.blocks += (which * side + within) * blocks_before
            blocks_before *= blocks
        self._values = {name: np.atleast_2d(value).astype(np.uint32) for name, value in values.items()}

    def read(self, name: str, steps: int) -> Lanes:
        """Clocks count the instructions that the wave has run."""
        if name in self._values:
            return self._values[name]
        if name[:-2] in _CLOCKS:
            return np.array([[steps * _TICKS_PER_STEP >> 32 * name.endswith("HI") & 0xFFFFFFFF]], np.uint32)
        raise Unmodelled(f"{name} is not modelled")

    def describe(self, warp: int, lane: int) -> str:
        """`thread (5, 0, 0) of block (1, 0, 0)`, without the axes that are always 0."""

        def index(kind: str) -> str:
            values = [self._values[f"SR_{kind}.{axis}"] for axis in "XYZ"]
            while len(values) > 1 and values[-1].size == 1:
                values.pop()
            sides = [str(each[warp % each.shape[0], lane % each.shape[1]]) for each in values]
            return sides[0] if len(sides) == 1 else f"({', '.join(sides)})"

        return f"thread {index('TID')} of block {index('CTAID')}"
