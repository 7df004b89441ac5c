"""cuda/mma.cu and cuda/hopper.cu."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from benchmarks.suite.catalog.shapes import HEAVY, Family, cuda_file, times_transposed
from benchmarks.suite.inputs import Inputs, zeros
from benchmarks.suite.model import Arrays, Tag, Workload
from sassmith.gpu import TensorMap

_MMA = Family(cuda_file("mma.cu"), HEAVY | Tag.MMA)
_HOPPER = Family(cuda_file("hopper.cu", "sm_90a"), HEAVY | Tag.WGMMA)
_STAGED = Tag.CP_ASYNC | Tag.BARRIERS
_SPECIALIZED = Tag.COMPUTE | Tag.WGMMA | Tag.TMA | Tag.BARRIERS
_SIDE, _DEPTH = 2048, 4096
_TILES = (_SIDE // 128, _SIDE // 128)
_RING_BYTES = 4 * 2 * 128 * 128 + 64


def _product(family: Family, name: str, tags: Tag, types: tuple[str, str], depth: int) -> Workload:
    return family.product(name, tags, types, side=_SIDE, depth=depth, block=128, reference=times_transposed)


def _half_arguments(random: Inputs) -> tuple[object, ...]:
    factors = (TensorMap(random.reals((_SIDE, _DEPTH), np.float16), (128, 64), 128) for _ in range(2))
    return *factors, zeros((_SIDE, _SIDE)), np.int32(_DEPTH)


def _fp8_arguments(random: Inputs) -> tuple[object, ...]:
    # With the exponent's top bit clear, an E4M3 number is under 2 and never a NaN.
    factors = (
        TensorMap(random.bits((_SIDE, 2 * _DEPTH), np.uint8) & 0xBF, (128, 128), 128) for _ in range(2)
    )
    return *factors, zeros((_SIDE, _SIDE)), np.int32(2 * _DEPTH), random.reals(2 * _DEPTH // 128)


def _widen_e4m3(codes: NDArray[Any]) -> NDArray[Any]:
    """Moved into a half's fields, the number is too small by the difference of the two biases."""
    wide = codes.astype(np.uint16)
    return ((wide & 0x80) << 8 | (wide & 0x7F) << 7).view(np.float16).astype(np.float32) * 2**8


def _fp8_product(a: TensorMap, b: TensorMap, _: object, __: object, scales: NDArray[Any]) -> Arrays:
    return times_transposed(_widen_e4m3(a.array) * scales.repeat(128), _widen_e4m3(b.array))


WORKLOADS = [
    _product(_MMA, "hmma_half", _STAGED | Tag.FP16, ("f2", "f4"), depth=2048),
    _product(_MMA, "hmma_tf32", _STAGED, ("f4", "f4"), depth=1024),
    _product(_MMA, "imma", _STAGED | Tag.INTEGER, ("i1", "i4"), depth=4096),
    _product(_MMA, "dmma", Tag.FP64, ("f8", "f8"), depth=512),
    _product(_HOPPER, "wgmma_registers", Tag.BARRIERS | Tag.FP16, ("f2", "f4"), depth=2048),
    Workload(
        "wgmma_specialized",
        _SPECIALIZED | Tag.FP16,
        _HOPPER.source,
        _TILES,
        384,
        _half_arguments,
        lambda a, b, *_: times_transposed(a.array, b.array),
        shared_memory=_RING_BYTES,
    ),
    Workload(
        "wgmma_fp8_scaled",
        _SPECIALIZED,
        _HOPPER.source,
        _TILES,
        384,
        _fp8_arguments,
        _fp8_product,
        shared_memory=_RING_BYTES,
    ),
    Workload(
        "tma_transpose",
        Tag.MEMORY | Tag.TMA | Tag.BARRIERS,
        _HOPPER.source,
        (64, 64),
        256,
        lambda random: (
            TensorMap(random.reals((4096, 4096)), (64, 64)),
            TensorMap(zeros((4096, 4096)), (64, 64)),
        ),
        lambda matrix, _: {1: matrix.array.T},
    ),
    Workload(
        "bulk_copy_norms",
        Tag.MEMORY | Tag.TMA | Tag.BARRIERS | Tag.SHUFFLES,
        _HOPPER.source,
        1024,
        256,
        lambda random: (random.reals((1024, 32 * 1024)), zeros(1024), np.int32(32)),
        lambda rows, *_: {1: np.square(rows).sum(axis=1)},
    ),
]
