"""cuda/floats.cu."""

from __future__ import annotations

import numpy as np

from benchmarks.suite.catalog.shapes import HEAVY, Family, cuda_file, times_transposed
from benchmarks.suite.inputs import Inputs, zeros
from benchmarks.suite.model import MULTIPROCESSORS, Tag, Workload

_FAMILY = Family(cuda_file("floats.cu"), HEAVY)
_iterated = _FAMILY.iterated
_PAIRS = (32, 2 * MULTIPROCESSORS * 256)


def _coefficients(random: Inputs) -> tuple[bytes]:
    return (random.reals(32).tobytes(),)


def _bfloat_arguments(random: Inputs) -> tuple[object, ...]:
    # NumPy has no bfloat16, which is the upper half of a float.
    values = (random.reals(_PAIRS).view(np.uint32) >> 16).astype(np.uint16)
    return values, zeros(_PAIRS, np.uint16), np.int32(300)


WORKLOADS = [
    _iterated("nbody", Tag.MUFU | Tag.BARRIERS, (4, np.float32), steps=4096, block=128, blocks_per_sm=4),
    _iterated("black_scholes", Tag.MUFU, (4, np.float32), steps=1000),
    _iterated("chebyshev", HEAVY, (4, np.float32), steps=800, block=128, blocks_per_sm=1, more=_coefficients),
    _iterated("fir_filter", HEAVY, (32, np.float32), steps=150, more=_coefficients),
    _iterated("fft16", HEAVY, (32, np.float32), steps=600, block=128),
    _iterated("hadamard_shuffle", Tag.SHUFFLES, (8, np.float32), steps=300),
    _iterated("lorenz_rk4", HEAVY, (6, np.float32), steps=2000, block=128, blocks_per_sm=1),
    _iterated("quaternion_chain", Tag.MUFU, (24, np.float32), steps=1000, block=128, blocks_per_sm=1),
    _iterated("tanh_network", Tag.MUFU, (16, np.float32), steps=150),
    _iterated("pendulums", Tag.MUFU, (16, np.float32), steps=1500, block=128, blocks_per_sm=1),
    _iterated("nearest_centre", HEAVY, (8, np.float32), steps=2048),
    _iterated("requantize", Tag.FP16, (8, np.float32), steps=400),
    _iterated("half2_lattice", Tag.FP16, (32, np.float16), steps=1000, block=128, blocks_per_sm=1),
    Workload(
        "bfloat2_lattice", HEAVY | Tag.FP16, _FAMILY.source, 2 * MULTIPROCESSORS, 256, _bfloat_arguments
    ),
    _iterated("double_double", Tag.FP64, (4, np.float64), steps=2000, block=128),
    _FAMILY.product(
        "dgemm",
        Tag.FP64 | Tag.BARRIERS,
        (np.float64, np.float64),
        side=1024,
        depth=1024,
        reference=times_transposed,
    ),
    _FAMILY.product("min_plus", Tag.BARRIERS, (np.float32, np.float32), side=1024, depth=1024),
]
