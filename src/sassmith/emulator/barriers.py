"""The 16 barriers of each block."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from sassmith.emulator.warps import WaveWarps
from sassmith.semantics.state import Fault
from sassmith.semantics.values import LANES, Lanes

if TYPE_CHECKING:
    from sassmith.emulator.wave import Wave

_BARRIERS = 16
_ALL = 0
"""The expected number of warps that stands for all that live."""


class Barriers:
    """A barrier is named by its slot: 16 times its block's number in the wave, plus its own."""

    def __init__(self, wave: Wave) -> None:
        self._wave = wave
        layout = wave.layout
        slots = layout.warps // layout.warps_per_block * _BARRIERS
        self._blocks = np.arange(layout.warps) // layout.warps_per_block
        self._arrived = np.zeros(slots, np.int64)
        self._expected = np.zeros(slots, np.int64)
        self._clocks = np.zeros((slots, layout.warps_per_block * layout.blocks_per_cluster), np.int64)
        self._votes = np.zeros((2, slots), np.uint32)
        self._slots = np.full(layout.warps, -1)
        """The barrier that each warp waits at, or -1."""
        self._addresses = np.zeros(layout.warps, np.int64)
        self._lanes = np.zeros(layout.warps, np.uint32)
        """The lanes of each waiting warp that go on after its barrier."""
        self.results = np.zeros((2, layout.warps), np.uint32)
        """The true votes and all votes at the last barrier that each warp waited at."""

    @property
    def waiting(self) -> list[tuple[int, Lanes]]:
        """The addresses at which warps wait, with their masks."""
        addresses = np.where(self._slots >= 0, self._addresses, 0)
        return [
            (int(each), np.where(addresses == each, self._lanes, 0)) for each in np.unique(addresses) if each
        ]

    def describe(self, warp: int) -> str:
        """The state of the barrier that a warp waits at."""
        slot = int(self._slots[warp])
        arrived, needed = self._arrived[slot], self._needed()[slot]
        return f"barrier {slot % _BARRIERS} has {arrived} of the {needed} warps that it waits for"

    def arrive(
        self, warps: WaveWarps, barriers: Lanes, threads: Lanes | None, waits: bool, votes: Lanes | None
    ) -> None:
        wave = self._wave
        # In lockstep the lanes that are here stand for their whole warp, since the others cannot run.
        lanes = warps.present_masks if wave.lockstep else warps.masks
        if not wave.lockstep and not (is_whole := (lanes == wave.alive)[warps.ids]).all():
            wave.convergence.gather(warps.only(~is_whole))
            wave.convergence.settle()
            if is_whole.any():
                counts = None if threads is None else threads[is_whole]
                own = None if votes is None else warps.spread(votes)[is_whole]
                self.arrive(warps.only(is_whole), barriers[is_whole], counts, waits, own)
            return
        if threads is not None and (wrong := threads % LANES != 0).any():
            message = f"a barrier counts whole warps, not {threads[wrong][0]} threads"
            warps.fault(Fault.ILLEGAL, message, wrong[:, None])
        ids, shared = warps.ids, wave.spaces.shared
        slots = self._blocks[ids] * _BARRIERS + barriers
        is_plain = (
            threads is None and waits and wave.layout.blocks_per_cluster == 1 and not self._arrived.any()
        )
        if is_plain and (barriers == barriers[0]).all() and (warps.masks == wave.alive).all():
            shared.order_all()
            if votes is None:
                return
        wave.changes += 1
        if waits:
            wave.divert(lanes)
            self._lanes[ids] = lanes[ids]
        expected = np.full(len(ids), _ALL) if threads is None else threads // LANES
        clocks = shared.release(ids)
        ballots = np.zeros((2, len(ids)), np.uint32)
        if votes is not None:
            ballots[:] = (votes & warps.active).sum(1), warps.active.sum(1)
        left = np.argsort(slots, kind="stable")
        while len(left):  # more warps may come at once than a barrier expects
            own_slots = slots[left]
            self._expected[own_slots] = expected[left]
            ahead = np.arange(len(left)) - np.searchsorted(own_slots, own_slots)
            fits = ahead < np.maximum(self._needed() - self._arrived, 1)[own_slots]
            rows, own_slots, left = left[fits], own_slots[fits], left[~fits]
            starts = np.flatnonzero(ahead[fits] == 0)
            distinct = own_slots[starts]
            self._arrived[distinct] += np.diff(starts, append=len(rows))
            self._clocks[distinct] = np.maximum(
                self._clocks[distinct], np.maximum.reduceat(clocks[rows], starts)
            )
            self._votes[:, distinct] += np.add.reduceat(ballots[:, rows], starts, 1, np.uint32)
            if waits:
                self._slots[ids[rows]], self._addresses[ids[rows]] = own_slots, warps.address
            self.settle()

    def settle(self) -> None:
        """Lets go of the warps at the barriers that are complete."""
        if not self._arrived.any():
            return
        wave = self._wave
        is_complete = (self._arrived >= self._needed()) & (self._arrived > 0)
        freed = np.flatnonzero((self._slots >= 0) & is_complete[self._slots])
        slots = self._slots[freed]
        wave.spaces.shared.acquire(freed, self._clocks[slots])
        self.results[:, freed] = self._votes[:, slots]
        self._slots[freed] = -1
        self._arrived[is_complete] = self._clocks[is_complete] = self._votes[:, is_complete] = 0
        for address in np.unique(self._addresses[freed]):
            ids = freed[self._addresses[freed] == address]
            masks = np.zeros_like(wave.alive)
            masks[ids] = self._lanes[ids]
            wave.resume(WaveWarps(wave, masks), wave.address_after(int(address)))

    def _needed(self) -> Lanes:
        living = np.count_nonzero(self._wave.alive.reshape(-1, self._wave.layout.warps_per_block), axis=1)
        return np.where(self._expected == _ALL, living.repeat(_BARRIERS), self._expected)
