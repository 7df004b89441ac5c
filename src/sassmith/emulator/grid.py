"""Runs a grid, wave after wave, and finds out when it can never end.

Usually one wave is resident. If its threads only poll, they may be waiting for blocks that have not started,
so more waves are started beside it, up to what a card would hold.
"""

from __future__ import annotations

from dataclasses import replace
from typing import NoReturn

import numpy as np

from sassmith.emulator.warps import WaveWarps
from sassmith.emulator.wave import Job, Wave
from sassmith.semantics.state import Fault, Layout
from sassmith.semantics.values import LANES, Lanes

_THREADS_AT_ONCE = 16384
"""More would make a register too large for the processor's cache."""
_SHARED_BYTES_AT_ONCE = 8 << 20
_PATIENCE = 4
"""The rounds of polling in vain after which another wave starts."""


def run_grid(job: Job, whole: Layout, resident_blocks: int) -> None:
    """`whole` counts the warps of the whole grid, and `resident_blocks` is how many a card could hold."""
    together = whole.warps_per_block * whole.blocks_per_cluster
    shared = max(whole.shared_bytes * whole.blocks_per_cluster, 1)
    capacity = max(resident_blocks // whole.blocks_per_cluster, 1)
    at_once = max(min(_THREADS_AT_ONCE // (together * LANES), _SHARED_BYTES_AT_ONCE // shared), 1)
    clusters, started = whole.warps // together, 0
    residents: list[_Resident] = []
    while residents or started < clusters:
        room = capacity - sum(each.wave.layout.warps for each in residents) // together
        if (count := min(at_once, room, clusters - started)) and all(each.is_waiting for each in residents):
            residents.append(_Resident(Wave(job, replace(whole, warps=count * together), started)))
            started += count
        elif all(each.is_stuck for each in residents):
            _give_up(residents.pop(0).wave, started < clusters)
        for resident in list(residents):
            wave = resident.wave
            if resident.run_round():
                for each in residents:
                    each.wake()
            elif resident.is_stuck and not wave.scheduler.later and wave.alive.any():
                _give_up(wave, False)  # it reads no memory, so no other wave can help it
                residents.remove(resident)
                continue
            if not wave.alive.any():
                wave.finish()
                residents.remove(resident)


def _give_up(wave: Wave, has_unstarted_blocks: bool) -> None:
    """Ends a wave that cannot go on, which is a deadlock unless threads have stopped at a label."""
    if not wave.stopped.any():
        _report_deadlock(wave, has_unstarted_blocks)
    wave.finish()


class _Resident:
    """A wave, and what is known of its lack of progress."""

    def __init__(self, wave: Wave) -> None:
        self.wave = wave
        self.wake()

    def wake(self) -> None:
        """Something has changed that the wave's threads may be waiting for."""
        self.is_stuck = False
        """It is in a state that it was in before, and nothing has changed since."""
        self._idle_rounds = self._polling_rounds = 0
        self._remembered: dict[object, Lanes] | None = None

    @property
    def is_waiting(self) -> bool:
        return self.is_stuck or self._polling_rounds >= _PATIENCE

    def run_round(self) -> bool:
        """Returns whether anything changed that a waiting thread could notice."""
        wave = self.wave
        changes = wave.changes
        wave.run_round()
        if wave.changes != changes:
            return True
        self._idle_rounds += 1
        self._polling_rounds += wave.scheduler.has_polled
        state = _state_of(wave)
        self.is_stuck = self.is_stuck or not wave.scheduler.later or _are_alike(self._remembered, state)
        if self._idle_rounds.bit_count() == 1:  # Brent's way of finding a cycle
            self._remembered = state
        if (self.is_stuck or wave.scheduler.has_polled) and wave.finish_work():
            return True
        return self.is_waiting and wave.convergence.give_up()


def _state_of(wave: Wave) -> dict[object, Lanes]:
    state: dict[object, Lanes] = {
        (step, number): warps.masks
        for step, groups in wave.scheduler.later.items()
        for number, warps in enumerate(groups)
    }
    for file, registers in wave.registers.items():
        state.update(((file, index), value) for index, value in registers.items())
    return state | ({"stacks": wave.lockstep.snapshot()} if wave.lockstep else {})


def _are_alike(old: dict[object, Lanes] | None, new: dict[object, Lanes]) -> bool:
    if old is None or old.keys() != new.keys():
        return False
    return all(value is new[key] or _are_equal(value, new[key]) for key, value in old.items())


def _are_equal(old: Lanes, new: Lanes) -> bool:
    """Registers broadcast against each other, but stacks that have grown do not."""
    return (old.ndim < 3 or old.shape == new.shape) and not (old != new).any()


def _report_deadlock(wave: Wave, has_unstarted_blocks: bool) -> NoReturn:
    spinning = [(step.address, groups[0].masks) for step, groups in wave.scheduler.later.items()]
    at_barriers, converging = wave.barriers.waiting, wave.convergence.waiting
    (address, masks), *others = *spinning, *at_barriers, *converging
    if spinning:
        message = "the threads here wait or loop for ever, since nothing that they read will change"
        if has_unstarted_blocks:
            message += " (a card has no room for the blocks that have not started)"
    elif at_barriers:
        message = f"no thread can go on: {wave.barriers.describe(int(np.flatnonzero(masks)[0]))}"
    else:
        message = "no thread can go on: lanes wait here for others of their warp"
    if others:
        message += ", and others wait at {related}"
    step = wave.job.code.step_at(address)
    assert step is not None
    wave.step = step
    WaveWarps(wave, masks).fault(Fault.DEADLOCK, message, None, others[0][0] if others else None)
