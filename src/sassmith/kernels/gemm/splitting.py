"""Decides whether to cut the last tiles along their depth, so that no multiprocessor idles in a partial wave."""

from __future__ import annotations

from typing import NamedTuple

from sassmith.kernels.gemm.design import BLOCKS_PER_SM, COLUMNS, FLOAT, THREADS, Design

# In cycles, fitted to an H100. They only choose among plans that are all right.
_A_TILE = 5000
_ALONE = 1.12
"""How much slower a multiprocessor is with one block than with two."""
_A_FINISH, _A_PART = 7000, 400
_BYTES_A_CYCLE = 2000
_MOST_PARTS = 48


class Split(NamedTuple):
    cycles: float
    whole: int
    tiles: int
    """The tiles after the `whole` ones. Their stages are shared out, a `chunk` to each of `blocks`."""
    chunk: int = 1
    blocks: int = 0


def choose_split(design: Design, tiles: int, stages: int, multiprocessors: int) -> Split:
    stage = design.depth * design.rows * COLUMNS * design.pace
    waves, rest = divmod(tiles, multiprocessors * BLOCKS_PER_SM)
    before = waves * BLOCKS_PER_SM * (stages * stage + _A_TILE)

    def with_last_wave(blocks: int, chunk: int) -> float:
        # Slots come free in no set order, so after a full wave some multiprocessor gets two of any number.
        sharing = BLOCKS_PER_SM if waves or blocks > multiprocessors else _ALONE
        return before + bool(blocks) * sharing * (chunk * stage + _A_TILE * (1 + bool(stages % chunk)))

    options = [Split(with_last_wave(rest, stages), tiles, 0)]
    for slots in (multiprocessors * BLOCKS_PER_SM, multiprocessors) if rest else ():
        for chunk in (-(-rest * stages // slots), -(-stages // max(slots // rest, 1))):
            chunk = max(chunk, -(-stages // _MOST_PARTS))
            if chunk < stages:
                blocks = -(-rest * stages // chunk)
                moved = (blocks + rest * (1 + bool(stages % chunk))) * FLOAT * THREADS * design.rows * COLUMNS
                finish = _A_FINISH + _A_PART * stages / chunk + moved / _BYTES_A_CYCLE
                options.append(
                    Split(with_last_wave(blocks, chunk) + finish, tiles - rest, rest, chunk, blocks)
                )
    return min(options)
