"""The part of a target's description that concerns timing, and the data files that it names."""

from __future__ import annotations

import json
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from sassmith.targets.cores import VOLTA, Core

DATA = Path(__file__).with_name("data")


class Queues(NamedTuple):
    """Sets of units whose instructions keep their order. A matrix unit is named without its shape and types.

    They are the weakest facts under which ptxas's output is free of hazards: it gives a scoreboard to only
    the last of several instructions of one queue.
    """

    reads: tuple[frozenset[str], ...]
    writes: tuple[frozenset[str], ...]


def _groups(*names: str) -> tuple[frozenset[str], ...]:
    return tuple(frozenset(each.split()) for each in names)


_THROUGH_L1 = "global_load generic_load ATOM texture surface"  # Maxwell's L1 is its texture cache
MAXWELL_QUEUES = Queues(
    reads=_groups("shared SHFL BAR", f"{_THROUGH_L1} global_store CCTL CCTLL", "special", "imad", "double"),
    writes=_groups("shared SHFL", _THROUGH_L1, "special", "imad", "double"),
)


class FrontEnd(NamedTuple):
    """What instruction fetch and reconvergence cost, as `python -m benchmarks.simulator_waits` shows.

    The figures were measured on sm_90, and other targets borrow them. A cache's size is in instructions.
    """

    l0_size: int = 320
    """The size of each scheduler's own instruction cache. A prefetcher hides its misses in straight code."""
    l0_miss: int = 17
    """The most cycles that a taken branch adds in a loop that L0 cannot hold."""
    outer_caches: tuple[tuple[int, float], ...] = ((2048, 2.75), (8192, 5.9))
    """The size of each further cache, and the cycles in which an instruction arrives from beyond it."""
    prefetched: int = 16
    """How many instructions after a taken branch are fetched all the same."""
    gather: int = 13
    """The cycles for which a warp pauses at a convergence barrier."""
    gather_interval: int = 8
    """The cycles between two such instructions on one scheduler."""
    divergence: int = 18
    """The cycles that a warp loses by splitting, besides those of its two arms."""


class TimingModel(NamedTuple):
    """Targets share a model where ptxas gives the same source the same code, control codes included."""

    name: str
    """The stem of its files in `data`."""
    queues: Queues
    is_measured: bool = False
    """Whether `sassmith bench --all` has run on such a GPU. Otherwise all comes from ptxas's output."""
    untimed: tuple[str, ...] = ()
    """The families of units whose scoreboard is what counts: the distances ptxas leaves are accidents."""
    uneven_alu: bool = False
    """Whether the ALU's instructions differ in latency, so that `classes_of` must tell them apart."""
    front_end: FrontEnd = FrontEnd()
    core: Core = VOLTA

    @property
    def mined(self) -> dict[str, Any]:
        """What ptxas's output shows, as `python -m tools.machine` writes it."""
        return _read(f"{self.name}.mined.json")

    @property
    def measured(self) -> dict[str, Any]:
        """What `sassmith bench --all` wrote, or nothing."""
        return _read(f"{self.name}.measured.json") if self.is_measured else {}


@cache
def _read(filename: str) -> dict[str, Any]:
    found: dict[str, Any] = json.loads((DATA / filename).read_bytes())
    return found
