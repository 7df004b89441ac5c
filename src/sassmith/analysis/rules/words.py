"""Phrases and groupings that several rules share."""

from __future__ import annotations

from collections.abc import Iterable

from sassmith.analysis.regions import Region
from sassmith.analysis.study import Study


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def place(region: Region) -> str:
    if not region.depth:
        return "outside loops"
    return "in this loop" if region.depth == 1 else f"in this loop, at depth {region.depth}"


def slot_cycles(study: Study, positions: Iterable[int]) -> dict[int, float]:
    """What instructions cost by being there: their issue, or their pipe if it is slower."""
    return {position: max(study.predictor.cost(position).interval, 1) for position in positions}


def by_line(study: Study, groups: Iterable[list[int]]) -> list[tuple[int, list[int]]]:
    """Merges the groups that start on one source line in one loop: how many they were, and their union."""
    merged: dict[object, list[list[int]]] = {}
    for group in groups:
        merged.setdefault((study.line_key(group[0]), id(study.regions[group[0]])), []).append(group)
    return [(len(some), list(dict.fromkeys(n for group in some for n in group))) for some in merged.values()]


def times(number: int) -> str:
    return "" if number == 1 else f" ({number:,} times)"
