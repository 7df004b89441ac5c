"""Which SSY, PBK or PCNT each SYNC, BRK or CONT belongs to.

A thread's stack is known by its top entry, and each push by the entries that may lie beneath it. That follows
every path exactly, even round a loop that pushes more than it pops.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from sassmith.semantics import StackEntry

_EMPTY = -1
"""This stands for the top of the stack at the start of a routine, whose caller's entries are out of reach."""


class Push(NamedTuple):
    kind: StackEntry
    target: int | None
    """The position of its label, or None if it names none."""
    is_guarded: bool


class _Place(NamedTuple):
    position: int
    is_unwinding: bool = False
    """The pop at this position has begun, and looks for its entry beneath those of other kinds."""


class Balance(NamedTuple):
    popped: dict[int, set[int | None]]
    """The positions that each reachable pop may go to, with None if on some path it finds no entry."""
    unpopped: dict[int, bool]
    """The pushes whose entry may outlast its use, and whether a loop then pushes it again and again."""


def follow_stack(
    successors: Sequence[tuple[int, ...]],
    starts: Iterable[int],
    pushes: Mapping[int, Push],
    pops: Mapping[int, StackEntry],
) -> Balance:
    """`successors` step over calls and lack the edges that are sought. `starts` are those of the routines."""
    found: dict[int, set[int | None]] = {}
    beneath: dict[int, set[int]] = {position: set() for position in pushes}
    uncovering: dict[int, set[_Place]] = {position: set() for position in pushes}
    seen: set[tuple[_Place, int]] = set()
    waiting = [(_Place(start), _EMPTY) for start in starts]
    while waiting:
        place, top = state = waiting.pop()
        position = place.position
        if state in seen or position >= len(successors):
            continue
        seen.add(state)
        if position in pushes:
            beneath[position].add(top)
            waiting += ((each, top) for each in uncovering[position])
            waiting.append((_Place(position + 1), position))
            if not pushes[position].is_guarded:
                continue
        if not place.is_unwinding:
            waiting += ((_Place(each), top) for each in successors[position])
        if kind := pops.get(position):
            targets, entry = found.setdefault(position, set()), pushes.get(top)
            if entry and entry.kind is not kind and kind is not StackEntry.SYNC:
                onward = _Place(position, is_unwinding=True)
            elif entry and entry.kind is kind and entry.target is not None:
                targets.add(entry.target)
                onward = _Place(entry.target)
            else:
                targets.add(None)
                continue
            uncovering[top].add(onward)
            waiting += ((onward, each) for each in beneath[top])
    unpopped = {}
    for position, push in pushes.items():
        grows = position in _deeper(beneath, position)
        if grows or (push.target is not None and (_Place(push.target), position) in seen):
            unpopped[position] = grows
    return Balance(found, unpopped)


def _deeper(beneath: Mapping[int, set[int]], push: int) -> set[int]:
    """The entries that may lie anywhere beneath this one."""
    found, waiting = set[int](), [push]
    while waiting:
        more = beneath.get(waiting.pop(), set()) - found
        found |= more
        waiting += more
    return found
