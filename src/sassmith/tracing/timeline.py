"""A `KernelTrace`: the probes' records, read as each warp's spans of time in each region."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sassmith.tracing.probes import HEADER_WORDS, Probe, tag_bits
from sassmith.tracing.regions import TracedRegion

Integers = NDArray[np.int64]


@dataclass(frozen=True, eq=False)
class RegionTimes:
    """Every span that a traced warp spent in one region. A loop has a span for each iteration."""

    name: str
    instructions: int
    offsets: tuple[tuple[int, int], ...]
    """The start and the end, in bytes, of each stretch of its code."""
    purity: float | None
    """For source lines, the part of its instructions that come from them."""
    warps: Integers = field(repr=False)
    """The warp of each span, as an index into the trace's arrays."""
    starts: Integers = field(repr=False)
    cycles: Integers = field(repr=False)

    @property
    def mean(self) -> float:
        """The cycles of a span, or 0 if no traced warp came here."""
        return float(self.cycles.mean()) if len(self.cycles) else 0.0


@dataclass(frozen=True, eq=False, repr=False)
class KernelTrace:
    """What `trace` measured. Times are cycles since the first traced warp of a multiprocessor started."""

    kernel: str
    device: str
    clock_mhz: float
    seconds: float
    """The kernel's time without the probes."""
    traced_seconds: float
    probes: int
    records: int
    warps_per_block: int
    grid_blocks: int
    multiprocessors: Integers
    """The multiprocessor of each traced warp. They are in the grid's order, from its first block."""
    starts: Integers
    ends: Integers
    regions: tuple[RegionTimes, ...]
    notes: tuple[str, ...] = ()

    @property
    def overhead(self) -> float:
        """The part by which the probes lengthen the kernel's time."""
        return self.traced_seconds / self.seconds - 1

    @property
    def blocks(self) -> int:
        return len(self.starts) // self.warps_per_block

    def region(self, name: str) -> RegionTimes:
        return {each.name: each for each in self.regions}[name]

    def share(self, region: RegionTimes) -> float:
        """The region's part of all the traced warps' time."""
        return float(region.cycles.sum() / max((self.ends - self.starts).sum(), 1))

    def by_warp(self, region: RegionTimes) -> list[float | None]:
        """The mean cycles of a span for each warp of a block, or None for one that never came there."""
        own, size = region.warps % self.warps_per_block, self.warps_per_block
        counts, sums = np.bincount(own, minlength=size), np.bincount(own, region.cycles, minlength=size)
        return [float(total / count) if count else None for total, count in zip(sums, counts, strict=True)]

    def to_text(self) -> str:
        from sassmith.tracing.output import trace_table

        return trace_table(self)

    def to_json(self) -> dict[str, Any]:
        from sassmith.tracing.output import trace_document

        return trace_document(self)

    def to_html(self) -> str:
        from sassmith.tracing.output import trace_page

        return trace_page(self)

    def to_perfetto(self) -> dict[str, Any]:
        """The Trace Event format's JSON, which Perfetto and chrome://tracing open."""
        from sassmith.tracing.output import trace_events

        return trace_events(self)

    def __repr__(self) -> str:
        return f"<KernelTrace of {self.kernel} with {len(self.regions)} regions>"


class Records:
    """The records of all traced warps, one warp after another."""

    def __init__(self, rings: NDArray[np.uint32], probes: Sequence[Probe]) -> None:
        bits, self._probes = tag_bits(probes), probes
        self.multiprocessors = rings[:, 1].astype(np.int64)
        self.warps, columns = np.nonzero(rings[:, HEADER_WORDS:])
        words = rings[self.warps, columns + HEADER_WORDS].astype(np.int64)
        self._numbers, clocks, entered = (words & (1 << bits) - 1) - 1, words >> bits, rings[:, 2]
        # Each multiprocessor has a clock of its own, which wraps round.
        self.starts = np.zeros(len(rings), np.int64)
        for each in np.unique(self.multiprocessors):
            own = self.multiprocessors == each
            since = (entered[own] - entered[own][0]).astype(np.int32)
            self.starts[own] = since - since.min()
        firsts = np.diff(self.warps, prepend=-1) != 0
        steps = (clocks - np.where(firsts, entered[self.warps], np.roll(clocks, 1))) % (1 << 32 - bits)
        elapsed = np.cumsum(steps)
        self._times = self.starts[self.warps] + elapsed - np.maximum.accumulate((elapsed - steps) * firsts)
        self._lasts = np.roll(firsts, -1)
        self.ends = self.starts.copy()
        self.ends[self.warps[self._lasts]] = self._times[self._lasts]

    def spans(self, number: int, region: TracedRegion) -> tuple[Integers, Integers, Integers]:
        """The warps, starts and cycles of the spans in the region that has this number."""
        inside = np.array([number in each.regions for each in self._probes])[self._numbers] & ~self._lasts
        restarts = np.array([each.position == region.header for each in self._probes])[self._numbers]
        was_inside = np.roll(inside, 1)
        opens, closes = inside & (restarts | ~was_inside), was_inside & (restarts | ~inside)
        return self.warps[opens], self._times[opens], self._times[closes] - self._times[opens]
