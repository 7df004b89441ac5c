"""Cuts the last tiles along their depth, so that no multiprocessor idles through a partial wave."""

from __future__ import annotations

from functools import lru_cache
from heapq import heapreplace
from typing import NamedTuple

from sassmith.kernels.gemm.design import BLOCKS_PER_SM, COLUMNS, FLOAT, QUAD, THREADS, Design

# In cycles, fitted to an H100. They only choose among plans that give the same quality of result.
_A_LOAD = 3
_A_STAGE = 40
_A_BLOCK = 3000
_ALONE = 1.12
"""How much slower a multiprocessor is with one block than with two."""
_A_FINISH, _A_PART = 8000, 900
_BYTES_A_CYCLE = 1500
_MOST_PARTS = 32


class Split(NamedTuple):
    cycles: float
    whole: int
    tiles: int
    """The tiles after the `whole` ones, each of which is cut into `parts` of at most `chunk` stages."""
    chunk: int
    parts: int


@lru_cache(maxsize=1024)
def choose_split(design: Design, tiles: int, stages: int, multiprocessors: int) -> Split:
    stage = design.depth * (design.rows * COLUMNS + _A_LOAD * (design.rows + COLUMNS) / QUAD) + _A_STAGE
    waves, rest = divmod(tiles, multiprocessors * BLOCKS_PER_SM)
    before = waves * BLOCKS_PER_SM * (stages * stage + _A_BLOCK)

    def last_wave(sizes: list[int]) -> float:
        """Each block goes to the slot that is free first; a multiprocessor takes as long as its slots together."""
        slots = [(0.0, number) for number in range(multiprocessors * BLOCKS_PER_SM)]
        for size in sizes:
            heapreplace(slots, (slots[0][0] + size * stage + _A_BLOCK, slots[0][1]))
        busy = [time for time, _ in sorted(slots, key=lambda slot: slot[1])]
        pairs = zip(busy[:multiprocessors], busy[multiprocessors:], strict=True)
        return max(2 * min(pair) + _ALONE * abs(pair[0] - pair[1]) for pair in pairs)

    options = [Split(before + last_wave([stages] * rest), tiles, 0, stages, 0)]
    fair = -(-rest * stages // (multiprocessors * BLOCKS_PER_SM))
    chunks = {
        fair,
        fair + 1,
        fair + fair // 32,
        fair + fair // 16,
        *(-(-stages // parts) for parts in (2, 3, 4, 6, 8, 16, _MOST_PARTS)),
    }
    for chunk in sorted(chunks) if rest else ():
        parts = -(-stages // chunk)
        if 1 < parts <= _MOST_PARTS and 4 * chunk >= fair:
            sizes = [min(chunk, stages - first) for first in range(0, stages, chunk) for _ in range(rest)]
            moved = (parts + 1) * rest * FLOAT * THREADS * design.rows * COLUMNS
            finish = _A_FINISH + max(parts * _A_PART, moved / _BYTES_A_CYCLE)
            options.append(Split(before + last_wave(sizes) + finish, tiles - rest, rest, chunk, parts))
    return min(options)
