"""cuda/synchronization.cu."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from benchmarks.suite.catalog.shapes import Family, cuda_file
from benchmarks.suite.inputs import zeros
from benchmarks.suite.model import MULTIPROCESSORS, Arrays, Tag, Workload

_SOURCE = cuda_file("synchronization.cu")
_iterated = Family(_SOURCE, Tag.BARRIERS).iterated
_FULL_GRID = 8 * MULTIPROCESSORS
_WORD = (1, np.uint32)


def _grouped(values: NDArray[Any], sums: NDArray[Any], maxima: NDArray[Any], _: object) -> Arrays:
    sums, maxima = sums.copy(), maxima.copy()
    np.add.at(sums, values % len(sums), values.astype(np.uint64))
    np.maximum.at(maxima, values % len(maxima), values)
    return {1: sums, 2: maxima}


def _multiplied(values: NDArray[Any], products: NDArray[Any]) -> Arrays:
    products = products.copy()
    np.multiply.at(products, values % len(products), values >> 8 | 1)
    return {1: products}


WORKLOADS = [
    Workload(
        "histogram",
        Tag.ATOMICS | Tag.BARRIERS | Tag.MEMORY,
        _SOURCE,
        _FULL_GRID,
        256,
        lambda random: (random.bits(2**27, np.uint8), zeros(256, np.uint32), np.int32(2**25)),
        lambda values, *_: {1: sum(np.bincount(part, minlength=256) for part in np.split(values, 64))},
    ),
    Workload(
        "group_by",
        Tag.ATOMICS | Tag.MEMORY,
        _SOURCE,
        2**14,
        256,
        lambda random: (random.bits(2**22), *(zeros(2**14, dtype) for dtype in ("u8", "u4", "u4"))),
        _grouped,
    ),
    Workload(
        "compare_and_swap",
        Tag.ATOMICS | Tag.DIVERGENCE,
        _SOURCE,
        2**12,
        256,
        lambda random: (random.bits(2**20), np.ones(2**16, np.uint32)),
        _multiplied,
    ),
    Workload(
        "last_block_sum",
        Tag.ATOMICS | Tag.MESSAGES | Tag.BARRIERS | Tag.SHUFFLES | Tag.MEMORY,
        _SOURCE,
        _FULL_GRID,
        256,
        lambda random: (
            random.reals(2**25),
            zeros(_FULL_GRID),
            zeros(1, np.uint32),
            zeros(1),
            np.int32(2**25),
        ),
        lambda values, *_: {3: values.sum(dtype=np.float64, keepdims=True)},
    ),
    Workload(
        "chained_scan",
        Tag.ATOMICS | Tag.MESSAGES | Tag.BARRIERS,
        _SOURCE,
        128,
        256,
        lambda random: (
            random.bits((128, 256)),
            *(zeros(shape, np.uint32) for shape in ((128, 256), 128, 1)),
        ),
        lambda rows, *_: {1: rows.cumsum(axis=0, dtype=np.uint32)},
    ),
    _iterated("mailbox", Tag.MESSAGES | Tag.DIVERGENCE, _WORD, steps=2000, block=64),
    _iterated("named_barriers", Tag.BARRIERS, (1, np.float32), steps=3000),
    _iterated("warp_exchange", Tag.INTEGER, _WORD, steps=8000, block=128),
    replace(_iterated("cluster_ring", Tag.CLUSTERS, _WORD, steps=300), cluster=4),
    Workload(
        "cluster_histogram",
        Tag.CLUSTERS | Tag.ATOMICS | Tag.BARRIERS,
        _SOURCE,
        4 * MULTIPROCESSORS,
        256,
        lambda random: (random.bits(2**23), zeros(8192, np.uint32), np.int32(2**23)),
        lambda values, *_: {1: np.bincount(values % 8192)},
    ),
]
