"""Warps before Volta, which run one path at a time and keep the others on a stack."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from sassmith.emulator.warps import WaveWarps
from sassmith.semantics.properties import StackEntry
from sassmith.semantics.state import Fault
from sassmith.semantics.values import Lanes, Unmodelled

if TYPE_CHECKING:
    from sassmith.emulator.wave import Wave

_PATH = 0
"""The kind of an entry for lanes that a branch has left behind. The others are the values of `StackEntry`."""
_DEEPEST = 4096
_PUSHED_BY = {
    StackEntry.SYNC: "SSY",
    StackEntry.BREAK: "PBK",
    StackEntry.CONTINUE: "PCNT",
    StackEntry.RETURN: "call",
}


class Lockstep:
    """The stacks of a wave's warps. Each array has a row for each depth, and a column for each warp.

    The running instruction only says where its lanes go. `choose` then picks one path for each warp.
    """

    def __init__(self, wave: Wave) -> None:
        self._wave = wave
        self.depths = np.zeros(wave.layout.warps, np.int64)
        self._kinds: Lanes = np.zeros((4, wave.layout.warps), np.uint8)
        self._addresses: Lanes = np.zeros(self._kinds.shape, np.int64)
        self._masks: Lanes = np.zeros(self._kinds.shape, np.uint32)
        self._paths: list[tuple[WaveWarps, int]] = []
        self._vacated: Lanes | None = None

    def snapshot(self) -> Lanes:
        """The entries, as an array that is equal for equal stacks."""
        return np.where(self._in_use(), np.stack([self._addresses, self._masks]), 0)

    def push(self, masks: Lanes, kind: StackEntry | None, address: int) -> None:
        ids = masks.nonzero()[0]
        depths = self.depths[ids]
        if (deepest := int(depths.max())) == len(self._kinds):
            if deepest >= _DEEPEST:
                message = f"the warp's stack has {_DEEPEST:,} entries, since it pushes more than it pops"
                WaveWarps(self._wave, masks).fault(Fault.OUT_OF_BOUNDS, message, depths == deepest)
            self._kinds, self._addresses, self._masks = (
                np.vstack([each, each]) for each in (self._kinds, self._addresses, self._masks)
            )
        self._kinds[depths, ids] = kind.value if kind else _PATH
        self._addresses[depths, ids] = address
        self._masks[depths, ids] = masks[ids]
        self.depths[ids] += 1

    def pop(self, warps: WaveWarps, kind: StackEntry) -> None:
        """Takes the lanes out of the entries above the newest of this kind, so that only it wakes them."""
        ids, levels = warps.ids, np.arange(len(self._kinds))[:, None]
        kinds = (self._kinds * self._in_use())[:, ids]
        wanted = np.where(kinds == kind.value, levels, -1).max(0)
        if (wanted < 0).any():
            warps.fault(Fault.ILLEGAL, f"no {_PUSHED_BY[kind]} has said where this leads", wanted < 0)
        above = levels > wanted
        if kind is StackEntry.SYNC and (kinds * above).any():
            raise Unmodelled("a SYNC is not modelled while a PBK, a PCNT or a call is newer than its SSY")
        self._masks[:, ids] &= ~(above * warps.masks[ids])
        self._wave.divert(warps.masks)
        self.vacate(warps.masks)

    def send(self, warps: WaveWarps, address: int) -> None:
        self._paths.append((warps, address))

    def vacate(self, masks: Lanes) -> None:
        """Says that lanes go nowhere, so that a warp that has no others takes a path from its stack."""
        self._vacated = masks if self._vacated is None else self._vacated | masks

    def choose(self, onward: WaveWarps | None, following: int) -> None:
        """Lets each warp go on along the first of its paths. The lanes that fall through come last."""
        wave, paths, self._paths = self._wave, self._paths, []
        paths += [(onward, following)] if onward else []
        is_busy = np.zeros(len(self.depths), bool)
        left = []
        for warps, address in paths:
            first = np.where(is_busy, 0, warps.masks)
            if (later := warps.masks ^ first).any():
                left.append((later, address))
            if first.any():
                wave.go_on(WaveWarps(wave, first) if later.any() else warps, address)
            is_busy |= first != 0
        for masks, address in reversed(left):
            self.push(masks, None, address)
        vacated, self._vacated = self._vacated, None
        if vacated is not None:
            self._unwind(np.flatnonzero((vacated != 0) & ~is_busy))

    def _unwind(self, ids: Lanes) -> None:
        """Pops the entries of these warps until one has lanes, and goes on with those."""
        wave = self._wave
        masks, addresses = np.zeros_like(wave.alive), np.zeros_like(self.depths)
        living = wave.alive & ~wave.stopped
        while len(ids := ids[self.depths[ids] > 0]):
            self.depths[ids] -= 1
            masks[ids] = self._masks[self.depths[ids], ids] & living[ids]
            addresses[ids] = self._addresses[self.depths[ids], ids]
            ids = ids[masks[ids] == 0]
        for address in np.unique(addresses[masks != 0]):
            wave.go_on(WaveWarps(wave, masks * (addresses == address)), int(address))

    def _in_use(self) -> Lanes:
        in_use: Lanes = np.arange(len(self._kinds))[:, None] < self.depths
        return in_use
