"""cuda/control.cu."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from benchmarks.suite.catalog.shapes import Family, cuda_file
from benchmarks.suite.inputs import zeros
from benchmarks.suite.model import Tag, Workload

_FAMILY = Family(cuda_file("control.cu"), Tag.DIVERGENCE)
_iterated = _FAMILY.iterated
_POINTS = 2**20

WORKLOADS = [
    Workload(
        "mandelbrot",
        Tag.DIVERGENCE | Tag.COMPUTE,
        _FAMILY.source,
        _POINTS // 256,
        256,
        lambda random: (random.reals((_POINTS, 2)), zeros(_POINTS, np.int32), np.int32(500)),
    ),
    Workload(
        "collatz",
        Tag.DIVERGENCE | Tag.COMPUTE | Tag.INTEGER,
        _FAMILY.source,
        _POINTS // 256,
        256,
        lambda random: (random.bits(_POINTS), zeros(_POINTS, np.uint64), np.int32(1000)),
    ),
    _iterated("euclid", Tag.COMPUTE | Tag.CALLS | Tag.INTEGER, (2, np.uint64), steps=100, blocks_per_sm=32),
    _iterated(
        "interpreter", Tag.COMPUTE | Tag.INTEGER, (3, np.uint32), steps=400, block=128, blocks_per_sm=4
    ),
    _iterated(
        "recursion", Tag.CALLS | Tag.LOCAL_MEMORY, (1, np.uint32), steps=20, block=128, blocks_per_sm=4
    ),
    _iterated(
        "function_pointers", Tag.CALLS | Tag.MUFU, (1, np.float32), steps=400, block=128, blocks_per_sm=4
    ),
    _iterated("math_library", Tag.COMPUTE | Tag.CALLS | Tag.MUFU, (1, np.float32), steps=150),
    _iterated(
        "kepler", Tag.COMPUTE | Tag.CALLS | Tag.FP64, (1, np.float64), steps=60, block=128, blocks_per_sm=4
    ),
    _iterated("ray_spheres", Tag.COMPUTE | Tag.CALLS, (4, np.float32), steps=2000),
    replace(
        _iterated("insertion_sort", Tag.LOCAL_MEMORY, (48, np.uint32), steps=48, block=128, blocks_per_sm=4),
        reference=lambda keys, *_: {1: np.sort(keys, axis=0)},
    ),
    _iterated("warp_collectives", Tag.SHUFFLES | Tag.INTEGER, (1, np.uint32), steps=500),
]
