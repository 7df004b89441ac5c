"""cuda/integers.cu."""

from __future__ import annotations

import numpy as np

from benchmarks.suite.catalog.shapes import HEAVY, Family, cuda_file, times_transposed
from benchmarks.suite.model import Tag

_FAMILY = Family(cuda_file("integers.cu"), HEAVY | Tag.INTEGER)
_iterated = _FAMILY.iterated
_WORDS = (np.int32, np.int32)

WORKLOADS = [
    _iterated("sha256_rounds", HEAVY, (16, np.uint32), steps=120, block=128),
    _iterated("chacha", HEAVY, (16, np.uint32), steps=600),
    _iterated("philox", HEAVY, (8, np.uint32), steps=1500, block=128, blocks_per_sm=1),
    _iterated("multiply_shift_hash", HEAVY, (6, np.uint64), steps=500),
    _iterated("sip_rounds", HEAVY, (4, np.uint64), steps=8000, block=128, blocks_per_sm=1),
    _iterated("keccak_rounds", HEAVY, (25, np.uint64), steps=480, block=128),
    _iterated("big_multiply", HEAVY, (8, np.uint64), steps=600, block=128, blocks_per_sm=1),
    _iterated("ntt_butterflies", HEAVY, (16, np.uint32), steps=150),
    _iterated("smith_waterman", HEAVY, (16, np.int32), steps=2000, block=128, blocks_per_sm=1),
    _iterated("sorting_network", HEAVY, (16, np.uint32), steps=300),
    _iterated("bit_permutations", HEAVY, (8, np.uint32), steps=1500, block=128, blocks_per_sm=1),
    _FAMILY.product(
        "dp4a_product",
        Tag.BARRIERS,
        _WORDS,
        side=1024,
        depth=1024,
        reference=lambda a, b, *_: times_transposed(a.view(np.int8), b.view(np.int8)),
    ),
    _FAMILY.product("hamming_distances", Tag.BARRIERS, _WORDS, side=1024, depth=512),
    _FAMILY.product("absolute_differences", Tag.BARRIERS, _WORDS, side=1024, depth=1024),
]
