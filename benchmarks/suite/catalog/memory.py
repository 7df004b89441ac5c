"""cuda/memory.cu."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from benchmarks.suite.catalog.shapes import HEAVY, Family, cuda_file
from benchmarks.suite.inputs import Inputs, zeros
from benchmarks.suite.model import MULTIPROCESSORS, Arrays, Tag, Workload

_SOURCE = cuda_file("memory.cu")
_FAMILY = Family(_SOURCE, Tag.BARRIERS)
_REDUCES = Tag.MEMORY | Tag.SHUFFLES | Tag.BARRIERS
_SQUARE = (4096, 4096)
_TALL = (4096, 8192)
_SPARSE_ROWS = 65536


def _sparse_arguments(random: Inputs) -> tuple[object, ...]:
    starts = np.cumsum([0, *(1 + random.below(200, _SPARSE_ROWS))], dtype=np.int32)
    entries = int(starts[-1])
    columns = random.below(_SPARSE_ROWS, entries)
    return starts, columns, random.reals(entries), random.reals(_SPARSE_ROWS), zeros(_SPARSE_ROWS)


def _rms_norm(rows: NDArray[Any], gains: NDArray[Any], _: object) -> Arrays:
    wide = rows.astype(np.float32)
    return {2: wide / np.sqrt(np.square(wide).mean(axis=1, keepdims=True) + 1e-5) * gains}


WORKLOADS = [
    Workload(
        "triad",
        Tag.MEMORY,
        _SOURCE,
        8 * MULTIPROCESSORS,
        256,
        lambda random: (random.reals(_SQUARE), random.reals(_SQUARE), zeros(_SQUARE), np.int32(2**22)),
        lambda a, b, *_: {2: a + 3 * b},
    ),
    Workload(
        "transpose",
        Tag.MEMORY | Tag.BARRIERS,
        _SOURCE,
        (128, 128),
        256,
        lambda random: (random.reals(_SQUARE), zeros(_SQUARE), np.int32(4096)),
        lambda matrix, *_: {1: matrix.T},
    ),
    Workload(
        "convolution",
        Tag.COMPUTE | Tag.BARRIERS,
        _SOURCE,
        (128, 128),
        256,
        lambda random: (random.reals(_SQUARE), random.reals(49), zeros(_SQUARE), np.int32(4096)),
    ),
    Workload(
        "stencil3d",
        Tag.MEMORY | Tag.FP64,
        _SOURCE,
        1024,
        256,
        lambda random: (
            random.reals((40, 512, 512), np.float64),
            zeros((40, 512, 512), np.float64),
            *np.int32([512, 40]),
        ),
    ),
    _FAMILY.iterated("wave_ring", HEAVY, (4, np.float32), steps=1500),
    Workload(
        "row_sums",
        _REDUCES,
        _SOURCE,
        4096,
        256,
        lambda random: (random.reals(_TALL), zeros(4096), np.int32(8192)),
        lambda rows, *_: {1: rows.sum(axis=1)},
    ),
    Workload(
        "row_scans",
        _REDUCES | Tag.INTEGER,
        _SOURCE,
        4096,
        256,
        lambda random: (random.bits(_SQUARE), zeros(_SQUARE, np.uint32), np.int32(4096)),
        lambda rows, *_: {1: rows.cumsum(axis=1, dtype=np.uint32)},
    ),
    Workload(
        "rms_norm",
        _REDUCES | Tag.FP16,
        _SOURCE,
        8192,
        256,
        lambda random: (
            random.reals((8192, 4096), np.float16),
            random.reals(4096, np.float16),
            zeros((8192, 4096), np.float16),
        ),
        _rms_norm,
    ),
    Workload(
        "async_matrix_vector",
        _REDUCES | Tag.CP_ASYNC,
        _SOURCE,
        4096,
        256,
        lambda random: (random.reals(_TALL), random.reals(8192), zeros(4096), np.int32(8)),
        lambda matrix, vector, *_: {2: matrix @ vector},
    ),
    Workload(
        "sparse_matrix_vector",
        Tag.MEMORY | Tag.SHUFFLES | Tag.DIVERGENCE,
        _SOURCE,
        _SPARSE_ROWS // 8,
        256,
        _sparse_arguments,
        lambda starts, columns, values, x, _: {4: np.add.reduceat(values * x[columns], starts[:-1])},
    ),
    Workload(
        "binary_search",
        Tag.MEMORY | Tag.DIVERGENCE,
        _SOURCE,
        8192,
        256,
        lambda random: (
            np.sort(random.bits(10**6)),
            np.int32(10**6),
            random.bits(2**21),
            zeros(2**21, np.int32),
        ),
        lambda table, _, keys, __: {3: np.searchsorted(table, keys)},
    ),
    _FAMILY.iterated("crc32_table", Tag.INTEGER, (4, np.uint32), steps=1500),
    Workload(
        "bitonic_sort",
        Tag.BARRIERS | Tag.INTEGER,
        _SOURCE,
        8192,
        256,
        lambda random: (random.bits((8192, 512)), zeros((8192, 512), np.uint32)),
        lambda keys, _: {1: np.sort(keys)},
    ),
]
