"""A `Walker` follows an instruction along every path, until it is known to have finished or meets another.

A walk can cross the whole kernel, so one for each instruction would take quadratic time. There are two
remedies. An exact walk stops where an earlier one passed in the same state and found nothing. A walk of the
neighbourhood, which only guides choices, is cut short once the walks so far have used up their allowance.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from heapq import heappop, heappush
from typing import Generic, NamedTuple, TypeVar

from sassmith.machine.code import Code
from sassmith.machine.latencies import Hazard

State = TypeVar("State")
"""What is known about the instruction on one path. States must be hashable and ordered."""

Stretch = tuple[int, int, int]
"""A start, a stop, and how many instructions after the walk's first instruction that start is."""

Outcome = tuple[int, "Conflict | None", State | None]
"""The position at which a walk through a segment ended, any conflict there, and the state if it goes on."""

_ALLOWANCE = 6
"""Each walk of a neighbourhood may take this many segments, and a share of what earlier ones left over."""
SAVINGS = 2048
"""So many segments are taken to be left over at first, which is enough for all of an ordinary kernel."""


class Conflict(NamedTuple):
    """The instruction at `second` can issue while it still needs the one at `first` to finish."""

    hazard: Hazard
    first: int
    second: int
    registers: int
    scoreboards: int
    """A wait by `second` on any of these would remove the conflict."""
    on_write: bool = True
    """This is False if it is enough for the first instruction to have read its operands."""


@dataclass(slots=True)
class Walk:
    """What a walk from one instruction has found."""

    conflicts: list[Conflict]
    """The first conflict on each path, nearest first."""
    distances: dict[int, int]
    """How many instructions after the first one each conflict's `second` is."""
    span: list[Stretch]
    """The instructions that can issue, without a conflict, while the first one is outstanding."""
    is_cut: bool
    """Whether some path was not followed to its end."""


class Walker(ABC, Generic[State]):
    """A subclass says what each instruction does to the state. Waits may be added between walks."""

    def __init__(self, code: Code, savings: int = SAVINGS) -> None:
        self.code = code
        self._savings = savings
        self._harmless: dict[Hashable, int] = {}

    def conflicts(self, first: int) -> list[Conflict]:
        """The first conflict on each path from the instruction."""
        return self._walk(first, self._start(first, False), is_exact=True).conflicts

    def nearby(self, first: int, results_only: bool = False) -> Walk:
        """A walk that may be cut short. With `results_only` the operands are taken to be read at once."""
        return self._walk(first, self._start(first, results_only), is_exact=False)

    def forget(self) -> None:
        """Drops what earlier walks have shown, as is needed after any change but an added wait."""
        self._harmless.clear()

    @abstractmethod
    def _start(self, first: int, results_only: bool) -> State | None:
        """The state when the instruction has issued, or None if nothing can conflict with it."""

    @abstractmethod
    def _follow(self, first: int, start: int, stop: int, state: State) -> Outcome[State]:
        """Walks through one segment, which has no branch."""

    @abstractmethod
    def _split(self, first: int, state: State) -> tuple[Hashable, int]:
        """All that decides how the walk goes on: a key, and a set whose members conflict independently."""

    def _covers(self, state: State, other: State) -> bool:
        """Whether a walk in `state` finds a conflict wherever one in the other state would."""
        return state == other

    def _successors(self, first: int, last: int, state: State) -> Iterable[int]:
        """Where the walk goes on after the last instruction of a segment."""
        return self.code.flow.successors[last]

    def _walk(self, first: int, state: State | None, *, is_exact: bool) -> Walk:
        conflicts: list[Conflict] = []
        distances: dict[int, int] = {}
        span: list[Stretch] = []
        if state is None:
            return Walk(conflicts, distances, span, False)
        successors, stops, harmless = self.code.flow.successors, self.code.segment_stops, self._harmless
        waiting: list[tuple[int, int, State]] = []
        for start in successors[first]:
            heappush(waiting, (1, start, state))
        seen: dict[int, list[State]] = {}
        passed: list[tuple[Hashable, int]] = []
        allowance = _ALLOWANCE + self._savings // 4
        while waiting and (is_exact or len(span) < allowance):
            distance, start, state = heappop(waiting)
            if distance > 1:  # most walks end in their first segment, and are spared this
                earlier = seen.setdefault(start, [])
                if earlier and (state in earlier or any(self._covers(each, state) for each in earlier)):
                    continue
                earlier.append(state)
                if is_exact:
                    key, members = self._split(first, state)
                    if not members & ~harmless.get(key := (start, key), 0):
                        continue
                    passed.append((key, members))
            end, conflict, onward = self._follow(first, start, stops[start], state)
            span.append((start, end, distance))
            distance += end - start
            if conflict:
                conflicts.append(conflict)
                distances.setdefault(end, distance)
            elif onward is not None:
                for successor in self._successors(first, end - 1, onward):
                    heappush(waiting, (distance, successor, onward))
        if not is_exact:
            self._savings += _ALLOWANCE - len(span)
        elif not conflicts:
            for key, members in passed:
                harmless[key] = harmless.get(key, 0) | members
        return Walk(conflicts, distances, span, bool(waiting))
