"""How many cycles must part two dependent instructions, from what was seen and, failing that, by caution."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from enum import StrEnum
from typing import Any, NamedTuple

from sassmith.isa.control import DRAINED
from sassmith.targets.classes import (
    IN_TWO_PASSES,
    MATRIX_WORD,
    ORDINARY_PRODUCERS,
    file_of,
    first_word_of,
    is_matrix,
    stem_of,
)
from sassmith.targets.cores import VOLTA, Core

_FIRM = 24
_SHARP = 8
_ATTESTED = 3
_BYPASS = 2
"""A result reaches its own pipe up to this much sooner than another, which an estimate cannot know."""
_ANCHORS = 5
_PASS = 2
"""An instruction that issues twice does so this far apart, and its latencies count from the second time."""
_SLOWEST_MATRIX_READ = 18
_ON_SOME_CHIPS = ("double", "half")
"""These have a fixed latency on some chips, though they may be given a scoreboard."""
_NEVER_SEEN = ""
_MOST_WORDS = 8


class Hazard(StrEnum):
    READ_AFTER_WRITE = "read after write"
    WRITE_AFTER_WRITE = "write after write"
    WRITE_AFTER_READ = "write after read"


@dataclass(frozen=True, slots=True)
class Latency:
    """The cycles between two instructions that depend on each other."""

    floor: int
    """A distance of fewer cycles is known to be wrong."""
    safe: int
    """A distance of this many is known to be right."""


class Seen(NamedTuple):
    """The shortest distance in ptxas's output, in how many distinct cases, and among how many samples."""

    least: int
    cases: int
    samples: int

    @property
    def is_sharp(self) -> bool:
        """Whether ptxas stops here so often that it is its limit, and no accident of scheduling."""
        return self.cases >= _SHARP

    @property
    def is_attested(self) -> bool:
        return self.cases >= _ATTESTED


class Latencies:
    """The latencies of one timing model, between uses that are named as `targets.classes` says."""

    def __init__(self, mined: Mapping[str, Any], measured: Mapping[str, Any], core: Core = VOLTA) -> None:
        self._mined = mined
        self._core = core
        self._measured = measured.get(Hazard.READ_AFTER_WRITE, {})
        self._rows: dict[tuple[Hazard, str], dict[str, Seen]] = {}
        self._known: dict[tuple[Hazard, str, str], Latency] = {}
        self._longest: dict[tuple[Hazard, str], int] = {}

    def between(self, hazard: Hazard, earlier: str, later: str) -> Latency:
        key = hazard, earlier, later
        if key not in self._known:
            if hazard is Hazard.READ_AFTER_WRITE:
                latency = self._read_after_write(earlier, later)
            elif hazard is Hazard.WRITE_AFTER_WRITE:
                latency = self._write_after_write(earlier, later)
            else:
                latency = self._write_after_read(earlier, later)
            least = min([latency.safe, *self._sightings_alike(hazard, earlier, later)])
            self._known[key] = Latency(min(latency.floor, least), least)
        return self._known[key]

    def longest(self, hazard: Hazard, earlier: str) -> int:
        """No safe latency after this use is longer; for a result, that covers both of its hazards."""
        if (hazard, earlier) not in self._longest:
            self._longest[hazard, earlier] = self.between(hazard, earlier, _NEVER_SEEN).safe
        return self._longest[hazard, earlier]

    def _row(self, hazard: Hazard, earlier: str) -> dict[str, Seen]:
        if (hazard, earlier) not in self._rows:
            records = self._mined.get(hazard, {}).get(earlier, {})
            self._rows[hazard, earlier] = {later: Seen(*record) for later, record in records.items()}
        return self._rows[hazard, earlier]

    def _sightings_alike(self, hazard: Hazard, earlier: str, later: str) -> Iterator[int]:
        """The distances seen for other words of a matrix that are safe for this word too.

        A matrix's words are mostly used one after another, so most are never seen at their limit. Between a
        matrix instruction and an ordinary one, ptxas leaves the same distance for every word and operand.
        """
        first, second = MATRIX_WORD.fullmatch(earlier), MATRIX_WORD.fullmatch(later)
        if second and not first and hazard is Hazard.READ_AFTER_WRITE:
            row = self._row(hazard, earlier)
            yield from (seen.least for use, seen in row.items() if use.startswith(second["family"]))
        elif first and not second and hazard is not Hazard.WRITE_AFTER_WRITE:
            # Of the words that it reads, only the later ones are known to be read no sooner.
            start = int(first["word"]) if hazard is Hazard.WRITE_AFTER_READ else 0
            rows = (self._row(hazard, f"{first['operand']}.{word}") for word in range(start, _MOST_WORDS))
            yield from (row[later].least for row in rows if later in row)

    def _read_after_write(self, earlier: str, later: str) -> Latency:
        """An estimate may put the floor below what ptxas leaves, but it never shortens a stall."""
        row = self._row(Hazard.READ_AFTER_WRITE, earlier)
        seen = row.get(later)
        estimates = self._estimates(earlier, later)
        safe = min(self._slowest_consumer(earlier), seen.least if seen else DRAINED)
        if estimates and not (seen and seen.is_attested):
            safe = min(safe, estimates[-1] + _BYPASS * self._core.has_bypasses)
        guards = [each.least for use, each in row.items() if each.is_sharp and "@" in use]
        if "@" in later and len(guards) >= _ATTESTED:  # a guard is read before the unit has any say
            safe = min(safe, max(guards))
        if measured := self._measured.get(earlier, {}).get(later):
            cycles = min(measured["cycles"], seen.least if seen else DRAINED)
            return Latency(cycles, max(safe, cycles))
        if not estimates or row.keys() == {later}:  # a lone sighting has only itself to agree with
            return Latency(1, safe)
        if seen and seen.least <= estimates[len(estimates) // 2] + _BYPASS * seen.is_sharp:
            floor = safe if seen.is_attested else safe - 1
        else:
            floor = min(estimates[0], safe) - _BYPASS
        if not self._measured and not (seen and seen.cases >= _FIRM):
            # Some sightings can agree by accident, and on this target no measurement would tell.
            # A matrix's later words are mostly seen after its first, and so may only seem to come later.
            first = self._row(Hazard.READ_AFTER_WRITE, first_word_of(earlier))
            sightings = (*row.items(), *first.items())
            alike = (each.least for use, each in sightings if ("@" in use) == ("@" in later))
            bypassed = stem_of(earlier) == stem_of(later) and not (seen and seen.is_sharp)
            floor = min([floor, *(least - _BYPASS * bypassed for least in alike)])
        if not self._measured and file_of(later) == "R" and self._writes_late(later):
            # On sm_90 an instruction that waits in a queue was measured to need less than ptxas leaves.
            floor = min(floor, *(each.least for each in row.values()))
        if not self._measured and later.startswith(IN_TWO_PASSES) and later.endswith(".1"):
            # A high word is mostly written just after the low one, which hides how late it is read.
            floor = min(floor, self.between(Hazard.READ_AFTER_WRITE, earlier, f"{later[:-1]}0").safe - _PASS)
        return Latency(max(floor, 1), safe)

    def _estimates(self, earlier: str, later: str) -> list[int]:
        """Estimates by way of ordinary producers: a latency is nearly a time to produce less one to need."""
        row = self._row(Hazard.READ_AFTER_WRITE, earlier)
        anchors = sorted(row, key=lambda use: (-min(row[use].cases, _SHARP), row[use].least))[:_ANCHORS]
        anchors = [use for use in anchors if row[use].is_attested] or anchors[:1]
        return sorted(
            max(row[anchor].least + other[later].least - other[anchor].least, 1)
            for other in self._ordinary_rows(earlier)
            if later in other and other[later].is_attested
            for anchor in anchors
            if anchor in other and other[anchor].is_sharp
        )

    def _ordinary_rows(self, earlier: str) -> list[dict[str, Seen]]:
        return [
            self._row(Hazard.READ_AFTER_WRITE, f"{unit} {file_of(earlier)}") for unit in ORDINARY_PRODUCERS
        ]

    def _slowest_consumer(self, earlier: str) -> int:
        """What a consumer that was never seen is taken to need: the fastest's time and the usual spread."""
        row = self._row(Hazard.READ_AFTER_WRITE, earlier)
        if not row:
            return DRAINED
        spread = {"R": 7, "B": 7}.get(file_of(earlier), 13)
        fastest = min(seen.least for seen in row.values())
        return min(fastest + spread, max(DRAINED, fastest))

    def _ready(self, result: str) -> Latency:
        """The latency from the result to an ordinary instruction."""
        file = file_of(result)
        return self.between(Hazard.READ_AFTER_WRITE, result, f"{'uniform' if 'U' in file else 'alu'} {file}")

    def _write_after_write(self, earlier: str, later: str) -> Latency:
        """The later result must not land first. Most distances that ptxas leaves here have another reason."""
        seen = self._row(Hazard.WRITE_AFTER_WRITE, earlier).get(later)
        first = self._ready(earlier)
        safe = min(first.safe, seen.least) if seen else first.safe
        overtaking = first.floor - self._ready(later).safe - _PASS * later.startswith(IN_TWO_PASSES)
        return Latency(max(min(overtaking, safe), 1) * (not self._may_share_cycle(earlier, later)), safe)

    def _write_after_read(self, earlier: str, later: str) -> Latency:
        """No floor is known. A matrix instruction reads while it holds its pipe; others read at once."""
        unit = earlier.partition(" ")[0]
        row = self._row(Hazard.WRITE_AFTER_READ, earlier)
        if self._may_share_cycle(earlier, later):
            return Latency(0, 0)
        if is_matrix(unit) and self._writes_late(later):
            safe = 1  # as ptxas leaves it: no result of variable latency comes before the operands are read
        elif is_matrix(unit):
            interval = self._mined.get("spacing", {}).get(unit, {}).get(unit)
            safe = min(Seen(*interval).least + 1 if interval else DRAINED, _SLOWEST_MATRIX_READ)
        elif "@" in earlier:
            safe = 1
        else:
            writes_sooner = file_of(earlier) == "UR" and later in (_NEVER_SEEN, "uniform_move UR")
            safe = min([self._core.slowest_read, *(seen.least for seen in row.values())])
            safe += _BYPASS * writes_sooner
        return Latency(1, min(safe, row[later].least) if later in row else safe)

    def _may_share_cycle(self, earlier: str, result: str) -> bool:
        """Whether the result surely lands after arithmetic that it issues together with has finished."""
        return self._core.dual_issue and self._writes_late(result) and not earlier.startswith(_ON_SOME_CHIPS)

    def _writes_late(self, result: str) -> bool:
        unit = result.partition(" ")[0]
        counts = self._mined.get("units", {}).get(unit)
        on_fixed_pipe = is_matrix(unit) or unit.startswith(_ON_SOME_CHIPS)
        return bool(counts and counts["write scoreboard"] and not on_fixed_pipe)
