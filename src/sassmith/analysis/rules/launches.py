"""Finds the launches in which a loop has too few warps to hide its waits, and registers to spare."""

from __future__ import annotations

from collections.abc import Iterator
from math import ceil
from typing import NamedTuple

from sassmith.analysis.study import RegionStudy, Study
from sassmith.targets.occupancy import register_limit, warps_on_a_scheduler

_IDLE_REGISTERS = 8


class StarvedLaunch(NamedTuple):
    blocks: int
    """The blocks on a multiprocessor."""
    warps: int
    """The warps on each scheduler."""
    idle_registers: int
    condition: str
    """For a launch that is only supposed, the words that say when it matters. Otherwise it is empty."""

    @property
    def is_supposed(self) -> bool:
        return bool(self.condition)


def starved_launches(study: Study, loop: RegionStudy) -> Iterator[StarvedLaunch]:
    """Yields the study's launch and then, if the grid is not known, a lone block, if they starve the loop."""
    footprint, prediction = study.footprint, loop.prediction
    # No order or unrolling hides the waits of asynchronous products.
    does = map(study.code.properties.__getitem__, loop.region.path)
    is_asynchronous = any(each.multiplies_matrices and each.is_asynchronous for each in does)
    if not footprint.blocks or study.is_unoptimised or is_asynchronous:
        return
    launches = [(footprint.blocks, study.predictor.warps, "")]
    if not footprint.grid_known:
        target = study.code.machine.target
        warps = 1 if footprint.threads_assumed else warps_on_a_scheduler(target, footprint.threads, 1)
        enough = ceil(prediction.alone / prediction.floor) * target.multiprocessor.schedulers
        launches.append(
            (1, warps, f"; this costs time if the grid gives a multiprocessor fewer than {enough} warps")
        )
    for blocks, warps, condition in launches:
        limit = register_limit(study.code.machine.target, threads=footprint.threads, blocks=blocks)
        if prediction.alone / warps > prediction.floor and limit - footprint.registers >= _IDLE_REGISTERS:
            yield StarvedLaunch(blocks, warps, limit - footprint.registers, condition)
