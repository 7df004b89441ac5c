"""How many passes of shared memory, or sectors of global memory, the addresses of a warp's lanes take.

A *pattern* has a row of 32 byte addresses for each warp, with -1 for a lane that takes no part.
"""

from __future__ import annotations

import numpy as np

from sassmith.analysis.locality import SECTOR_BYTES
from sassmith.isa.operation import Operation
from sassmith.semantics import Space, properties_of
from sassmith.semantics.values import LANES, Lanes

_BANKS, _BANK_BYTES, _LINE_BYTES = 32, 4, 128
_ROW_BYTES, _MATRIX_ROWS = 16, 8
_LANE = np.arange(LANES)


def _matrices_of(operation: Operation) -> int:
    """How many matrices an ldmatrix or stmatrix moves, or 0 for any other access."""
    if not properties_of(operation).is_cross_lane:
        return 0
    return next((count for count in (4, 2) if str(count) in operation.modifiers[-1:]), 1)


def _width_of(operation: Operation) -> int:
    return _ROW_BYTES if _matrices_of(operation) else properties_of(operation).width or _BANK_BYTES


def normalised(operation: Operation, space: Space, addresses: Lanes, active: Lanes) -> Lanes:
    """The pattern, moved as near to address 0 as leaves its counts the same."""
    if matrices := _matrices_of(operation):
        active = active & (_MATRIX_ROWS * matrices > _LANE)
    step = max(_width_of(operation), _BANK_BYTES) if space is Space.SHARED else SECTOR_BYTES
    if bypasses_l1(operation):
        step = _LINE_BYTES
    elif space is Space.SHARED:
        addresses = addresses.astype(np.uint32)
    signed = addresses.astype(np.int64)
    lowest = np.where(active, signed, np.iinfo(np.int64).max).min(1, keepdims=True)
    return np.where(active, signed - lowest // step * step, -1)


def bypasses_l1(operation: Operation) -> bool:
    """Whether the instruction is a `cp.async.cg`, whose pattern in both spaces is that of `requests`."""
    return "BYPASS" in operation.modifiers


def requests(sources: Lanes, destinations: Lanes) -> Lanes:
    """The addresses of a copy that bypasses L1, moved so that each request to L2 has a line of its own.

    A request takes one line to one line, and may swizzle it by one XOR. Each takes a pass.
    """
    source, destination = sources.astype(np.int64), destinations.astype(np.uint32).astype(np.int64)
    swizzle, line = (source ^ destination) % _LINE_BYTES, destination // _LINE_BYTES % (1 << 11)
    moved: Lanes = source % (1 << 36) | line << 36 | swizzle << 47
    return moved


def count_sectors(operation: Operation, pattern: Lanes) -> tuple[Lanes, Lanes]:
    """For each warp, the sectors that it touches, and the fewest that its data would fill."""
    needed = _firsts(np.sort(pattern // SECTOR_BYTES)).sum(1)
    return needed, np.minimum(-(-(pattern >= 0).sum(1) * _width_of(operation) // SECTOR_BYTES), needed)


def count_passes(operation: Operation, pattern: Lanes) -> tuple[Lanes, Lanes]:
    """For each warp, the passes that it takes, and those that it would take with no conflict.

    A pass serves 128 bytes, so wide accesses go by halves or quarters of a warp. A load takes twice as many
    lanes at once if they share their addresses in pairs. Lanes share a word except in an atomic or a copy.
    """
    if bypasses_l1(operation):
        # Rows of half a line are what a tile may well have, so they are no fault.
        needed = _firsts(np.sort(pattern // _LINE_BYTES)).sum(1)
        return needed, np.minimum(-(-(pattern >= 0).sum(1) // 4), needed)
    does, width = properties_of(operation), max(_width_of(operation), _BANK_BYTES)
    lanes = _BANKS * _BANK_BYTES // width
    elements = pattern // width

    def passes(size: int) -> tuple[Lanes, Lanes]:
        groups = np.sort(elements.reshape(-1, size))
        counted = groups >= 0 if does.is_atomic or does.copies else _firsts(groups)
        in_bank = (groups % lanes)[:, :, None] == np.arange(lanes)
        worst = (in_bank & counted[:, :, None]).sum(1).max(1).reshape(len(pattern), -1)
        return worst.sum(1), (worst > 0).sum(1)

    needed, ideal = passes(lanes)
    if does.is_load and lanes < LANES:
        partners = (elements[:, _LANE ^ distance] for distance in (1, 2))
        paired = np.any([((each == elements) | (each < 0) | (elements < 0)).all(1) for each in partners], 0)
        needed, ideal = np.where(paired, passes(2 * lanes), (needed, ideal))
    return needed, ideal


def _firsts(rows: Lanes) -> Lanes:
    """Marks the first of each run of equal numbers in sorted rows, but for those of idle lanes."""
    firsts: Lanes = np.diff(rows, axis=1, prepend=-1) != 0
    return firsts
