"""The kernels of tests/cases. Most ignore their block's index, so all blocks write the same values."""

from __future__ import annotations

import numpy as np
from numpy.typing import DTypeLike

from benchmarks.suite.build import ROOT, Cuda
from benchmarks.suite.catalog.shapes import HEAVY
from benchmarks.suite.inputs import zeros
from benchmarks.suite.model import MULTIPROCESSORS, Tag, Workload

_MANY_BLOCKS = 100_000


def _case(name: str) -> Cuda:
    return Cuda(ROOT / "tests" / "cases" / f"{name}.cu")


def _tiny(file: str, name: str, tags: Tag = Tag.CASE, dtype: DTypeLike = np.float32) -> Workload:
    """`kernel(in, out)` for one warp, in enough blocks to be timed."""
    scale = 3 if np.issubdtype(dtype, np.floating) else 1
    return Workload(
        name,
        Tag.CASE | tags,
        _case(file),
        grid=1 if Tag.SHORT in tags else _MANY_BLOCKS,
        block=32,
        make_arguments=lambda random: (scale * random.of_type(256, dtype), zeros(256, dtype)),
    )


WORKLOADS = [
    _tiny("calls", "divide", Tag.CALLS),
    _tiny("calls", "indirect", Tag.CALLS | Tag.DIVERGENCE),
    _tiny("calls", "jump_table", Tag.DIVERGENCE),
    _tiny("calls", "prints", Tag.CALLS | Tag.SHORT),
    _tiny("calls", "many_exits", Tag.DIVERGENCE | Tag.SHUFFLES),
    _tiny("encodings", "rotate", Tag.INTEGER, np.uint32),
    _tiny("encodings", "wide_add", Tag.INTEGER, np.uint64),
    _tiny("encodings", "nan_payloads"),
    _tiny("encodings", "cache_hints"),
    _tiny("encodings", "barrier_count", Tag.BARRIERS),
    _tiny("waste", "double_literal", Tag.FP64),
    Workload(
        "signed_divide",
        Tag.CASE,
        _case("waste"),
        _MANY_BLOCKS,
        32,
        lambda random: (2000 * random.reals(256), zeros(32)),
    ),
    Workload("round_trip", Tag.CASE, _case("waste"), _MANY_BLOCKS, 32, lambda _: (zeros(32),)),
    Workload(
        "spills",
        Tag.CASE | Tag.LOCAL_MEMORY,
        _case("waste"),
        10_000,
        32,
        # Its values overflow within ten steps.
        lambda random: (random.reals((48, 32)), zeros((48, 32)), np.int32(4)),
    ),
    Workload(
        "table_lookup",
        Tag.CASE | Tag.MEMORY,
        _case("table_lookup"),
        _MANY_BLOCKS,
        128,
        lambda random: (2000 + 2100 * random.reals(128), random.reals(256), zeros(128)),
    ),
    Workload(
        "chains",
        Tag.CASE | HEAVY | Tag.MUFU | Tag.LOW_OCCUPANCY,
        _case("chains"),
        MULTIPROCESSORS,
        # Its rows are 32 apart, so a second warp would write other values to the same places.
        32,
        lambda random: (4 * random.reals((24, 32)), zeros((24, 32)), np.int32(500)),
    ),
    Workload(
        "load_mma",
        Tag.CASE | HEAVY | Tag.MMA | Tag.LOW_OCCUPANCY,
        _case("load_mma"),
        4 * MULTIPROCESSORS,
        32,
        lambda random: (random.reals((1001, 128, 8), np.float16), zeros((16, 32)), np.int32(1000)),
    ),
    Workload(
        "outer_product",
        Tag.CASE | HEAVY,
        _case("outer_product"),
        MULTIPROCESSORS,
        1024,
        lambda random: (random.reals(1024 + 40), zeros((32, 1024)), np.int32(200)),
    ),
    Workload(
        "sgemm",
        Tag.CASE | HEAVY | Tag.CP_ASYNC | Tag.BARRIERS,
        _case("sgemm"),
        (22, 12),
        128,
        lambda random: (
            random.reals((1024, 1536)),
            random.reals((1024, 2816)),
            zeros((1536, 2816)),
            *np.int32([1536, 2816, 1024]),
        ),
        lambda a, b, *_: {2: a.T @ b},
    ),
]
