"""A Triton product with `tf32x3`, the other way to FP32's accuracy on tensor cores, tuned for each shape."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import torch
import triton
import triton.language as tl

TILES = [
    (128, 128, 32, 8, 3),
    (128, 128, 32, 8, 4),
    (128, 128, 64, 8, 2),
    (128, 64, 32, 4, 3),
    (128, 64, 64, 8, 3),
    (256, 64, 32, 8, 3),
    (64, 128, 32, 4, 3),
    (64, 64, 32, 4, 3),
]
"""A block's rows, columns and depth, its warps, and its stages."""


@triton.jit
def _product(
    a,
    b,
    c,
    m,
    n,
    k,
    a_row,
    a_depth,
    b_depth,
    b_column,
    height: tl.constexpr,
    width: tl.constexpr,
    depth: tl.constexpr,
):
    band, within = tl.program_id(0) // (8 * tl.cdiv(n, width)), tl.program_id(0) % (8 * tl.cdiv(n, width))
    tall = tl.minimum(tl.cdiv(m, height) - 8 * band, 8)
    rows = (8 * band + within % tall) * height + tl.arange(0, height)
    columns, steps = within // tall * width + tl.arange(0, width), tl.arange(0, depth)
    a += rows[:, None] * a_row + steps[None, :] * a_depth
    b += steps[:, None] * b_depth + columns[None, :] * b_column
    sums = tl.zeros((height, width), tl.float32)
    for done in range(0, k, depth):
        x = tl.load(a, (rows[:, None] < m) & (steps[None, :] < k - done), 0.0)
        y = tl.load(b, (steps[:, None] < k - done) & (columns[None, :] < n), 0.0)
        sums = tl.dot(x, y, sums, input_precision="tf32x3")
        a += depth * a_depth
        b += depth * b_depth
    tl.store(c + rows[:, None] * n + columns[None, :], sums, (rows[:, None] < m) & (columns[None, :] < n))


def launch(a: torch.Tensor, b: torch.Tensor, out: torch.Tensor, tile: tuple[int, ...]) -> None:
    (m, n), (*sides, warps, stages) = out.shape, tile
    grid = (triton.cdiv(m, sides[0]) * triton.cdiv(n, sides[1]),)
    _product[grid](
        a, b, out, m, n, len(b), *a.stride(), *b.stride(), *sides, num_warps=warps, num_stages=stages
    )


def tuned(a: torch.Tensor, b: torch.Tensor, out: torch.Tensor) -> Callable[[], None]:
    """The launch with the quickest of the tiles, for a contiguous `out`."""

    def milliseconds(product: Callable[[], None]) -> float:
        start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
        product()
        start.record()
        product()
        product()
        end.record()
        end.synchronize()
        return start.elapsed_time(end)

    return min((partial(launch, a, b, out, tile) for tile in TILES), key=milliseconds)
