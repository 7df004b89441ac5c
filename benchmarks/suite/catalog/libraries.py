"""cuda/cub.cu and triton_kernels.py."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from benchmarks.suite.build import Triton
from benchmarks.suite.catalog.shapes import HEAVY, cuda_file
from benchmarks.suite.inputs import Inputs, zeros
from benchmarks.suite.model import Arrays, Tag, Workload

_ROWS = (4096, 4096)
_HEADS = (16, 2048, 64)
_TRITON_SCRATCH = (None, None)
"""Triton appends two pointers to scratch memory, which these kernels do not use."""


def _cub(
    name: str, tags: Tag, dtype: DTypeLike, tiles: int, expected: Callable[..., NDArray[Any]]
) -> Workload:
    shape = (tiles, 2048)
    return Workload(
        name,
        Tag.CUB | Tag.BARRIERS | tags,
        cuda_file("cub.cu"),
        tiles,
        256,
        lambda random: (random.of_type(shape, dtype), zeros(shape, dtype)),
        lambda items, _: {1: expected(items, axis=1)},
    )


def _triton(
    name: str,
    tags: Tag,
    source: Triton,
    grid: int | tuple[int, ...],
    shapes: list[tuple[int, ...]],
    expected: Callable[..., NDArray[Any]],
) -> Workload:
    """The last of `shapes` is the output's. `expected` gets the inputs as floats."""
    *inputs, output = zip(
        shapes, [element.replace("fp", "float") for element in source.pointers], strict=True
    )

    def arguments(random: Inputs) -> tuple[Any, ...]:
        return *(random.reals(*array) for array in inputs), zeros(*output), *_TRITON_SCRATCH

    def reference(*arrays: NDArray[Any]) -> Arrays:
        return {len(inputs): expected(*(array.astype(np.float32) for array in arrays[: len(inputs)]))}

    return Workload(
        name, Tag.TRITON | Tag.BARRIERS | tags, source, grid, 32 * source.warps, arguments, reference
    )


def _softmax(rows: NDArray[Any]) -> NDArray[Any]:
    powers = np.exp(rows - rows.max(axis=-1, keepdims=True))
    return powers / powers.sum(axis=-1, keepdims=True)


def _layer_norm(rows: NDArray[Any], gains: NDArray[Any], biases: NDArray[Any]) -> NDArray[Any]:
    centred = rows - rows.mean(axis=1, keepdims=True)
    return centred / np.sqrt(centred.var(axis=1, keepdims=True) + 1e-5) * gains + biases


def _attention(queries: NDArray[Any], keys: NDArray[Any], values: NDArray[Any]) -> NDArray[Any]:
    return np.stack([_softmax(q @ k.T) @ v for q, k, v in zip(queries, keys, values, strict=True)])


WORKLOADS = [
    _cub("cub_radix_sort", Tag.COMPUTE | Tag.INTEGER | Tag.SHUFFLES, np.uint32, 2048, np.sort),
    _cub("cub_merge_sort", Tag.COMPUTE | Tag.DIVERGENCE, np.float32, 2048, np.sort),
    _cub("cub_scan", Tag.MEMORY | Tag.FP64 | Tag.SHUFFLES, np.float64, 4096, np.cumsum),
    _triton(
        "triton_matmul",
        HEAVY | Tag.WGMMA | Tag.CP_ASYNC | Tag.FP16,
        Triton(("fp16",) * 3, {"WIDTH": 2048, "DEPTH": 4096, "TILE": 128, "STEP": 64}, warps=8),
        (16, 16),
        [(2048, 4096), (4096, 2048), (2048, 2048)],
        np.matmul,
    ),
    _triton(
        "triton_attention",
        HEAVY | Tag.WGMMA | Tag.CP_ASYNC | Tag.FP16 | Tag.MUFU | Tag.SHUFFLES,
        Triton(("fp16",) * 4, {"LENGTH": 2048, "WIDTH": 64, "TILE": 128, "STEP": 64}, warps=4),
        (16, 16),
        [_HEADS] * 4,
        _attention,
    ),
    _triton(
        "triton_softmax",
        Tag.MEMORY | Tag.MUFU | Tag.SHUFFLES,
        Triton(("fp32",) * 2, {"WIDTH": 4096}, warps=8),
        4096,
        [_ROWS] * 2,
        _softmax,
    ),
    _triton(
        "triton_layer_norm",
        Tag.MEMORY | Tag.SHUFFLES,
        Triton(("fp32",) * 4, {"WIDTH": 4096}, warps=4),
        4096,
        [_ROWS, (4096,), (4096,), _ROWS],
        _layer_norm,
    ),
]
