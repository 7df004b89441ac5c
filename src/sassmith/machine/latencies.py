"""How many cycles must part two dependent instructions, from what was seen and, failing that, by caution."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from enum import StrEnum
from typing import NamedTuple

_SHARP_SAMPLES = 8


class Hazard(StrEnum):
    READ_AFTER_WRITE = "read after write"
    WRITE_AFTER_WRITE = "write after write"
    WRITE_AFTER_READ = "write after read"


@dataclass(frozen=True, slots=True)
class Latency:
    floor: int
    """Fewer cycles than this are known to be wrong."""
    safe: int
    """This many are known to be right."""


class Seen(NamedTuple):
    """The shortest distance in ptxas's output, how often it occurred, and how many distances were seen."""

    least: int
    at_least: int
    samples: int

    @property
    def is_sharp(self) -> bool:
        """ptxas stops here again and again, so it is ptxas's limit and not an accident of scheduling."""
        return self.at_least >= _SHARP_SAMPLES


Mined = Mapping[str, Mapping[str, Seen]]
"""By the earlier instruction's use of the register, then the later one's: see `Traits`."""


class Latencies:
    def __init__(self, mined: Mapping[Hazard, Mined], measured: Mapping[str, Mapping[str, int]]) -> None:
        self._mined = mined
        self._measured = measured
        self._known: dict[tuple[Hazard, str, str], Latency] = {}

    def between(self, hazard: Hazard, earlier: str, later: str) -> Latency:
        key = hazard, earlier, later
        if key not in self._known:
            self._known[key] = self._estimate(hazard, earlier, later)
        return self._known[key]

    def _estimate(self, hazard: Hazard, earlier: str, later: str) -> Latency:
        return Latency(1, 1)
