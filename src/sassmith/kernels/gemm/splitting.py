"""Decides whether to cut the last tiles along their depth, so that a partial wave leaves nothing idle."""

from __future__ import annotations

from typing import NamedTuple

from sassmith.kernels.gemm.design import BLOCKS_PER_SM, COLUMNS, FLOAT, THREADS, Design

# In cycles, fitted to an H100. They only choose among plans that are all right.
_A_TILE = 5000
_A_FINISH, _A_PART = 7000, 400
_BYTES_A_CYCLE = 1200
_MOST_PARTS = 48


class Split(NamedTuple):
    cycles: float
    whole: int
    tiles: int
    """The tiles after the `whole` ones. Their stages are shared out, a `chunk` to each of `blocks`."""
    chunk: int = 1
    blocks: int = 0
    padding: int = 0
    """Stages of zeros after each tile's own, so that no chunk runs on into another tile."""


def choose_split(design: Design, tiles: int, stages: int, multiprocessors: int) -> Split:
    stage = design.depth * design.rows * COLUMNS * design.pace
    waves, rest = divmod(tiles, multiprocessors * BLOCKS_PER_SM)

    def cycles(blocks: int, chunk: int, length: int) -> float:
        # Slots come free in no set order, so after a full wave some multiprocessor gets two of any number.
        sharing = BLOCKS_PER_SM if waves or blocks > multiprocessors else design.lone_pace / design.pace
        last_wave = bool(blocks) * sharing * (chunk * stage + _A_TILE * (1 + bool(length % chunk)))
        return waves * BLOCKS_PER_SM * (length * stage + _A_TILE) + last_wave

    def cut(chunk: int, length: int) -> Split:
        blocks = -(-rest * length // chunk)
        moved = (blocks + rest * (1 + bool(length % chunk))) * FLOAT * THREADS * design.rows * COLUMNS
        finish = _A_FINISH + _A_PART * length / chunk + moved / _BYTES_A_CYCLE
        return Split(
            cycles(blocks, chunk, length) + finish, tiles - rest, rest, chunk, blocks, length - stages
        )

    options = [Split(cycles(rest, stages, stages), tiles, 0)]
    for slots in (multiprocessors * BLOCKS_PER_SM, multiprocessors) if rest else ():
        shortest = -(-stages // _MOST_PARTS)
        flowing = max(-(-rest * stages // slots), shortest)
        even = max(-(-stages // max(slots // rest, 1)), shortest)
        cuts = (flowing, stages), (even, stages), (even, stages + -stages % even)
        options += (cut(chunk, length) for chunk, length in cuts if chunk < stages)
    return min(options)
