"""The suite's Triton kernels. Only the build imports this file."""

import triton
import triton.language as tl


@triton.jit
def triton_matmul(a, b, c, WIDTH: tl.constexpr, DEPTH: tl.constexpr, TILE: tl.constexpr, STEP: tl.constexpr):
    rows = tl.program_id(1) * TILE + tl.arange(0, TILE)[:, None]
    columns = tl.program_id(0) * TILE + tl.arange(0, TILE)[None, :]
    sums = tl.zeros((TILE, TILE), tl.float32)
    for base in range(0, DEPTH, STEP):
        inner = base + tl.arange(0, STEP)
        left = tl.load(a + rows * DEPTH + inner[None, :])
        right = tl.load(b + inner[:, None] * WIDTH + columns)
        sums = tl.dot(left, right, sums)
    tl.store(c + rows * WIDTH + columns, sums.to(tl.float16))


@triton.jit
def triton_attention(
    queries,
    keys,
    values,
    out,
    LENGTH: tl.constexpr,
    WIDTH: tl.constexpr,
    TILE: tl.constexpr,
    STEP: tl.constexpr,
):
    features = tl.program_id(1) * LENGTH * WIDTH + tl.arange(0, WIDTH)[None, :]
    own = (tl.program_id(0) * TILE + tl.arange(0, TILE))[:, None] * WIDTH + features
    query = tl.load(queries + own)
    peak = tl.full((TILE,), -1e30, tl.float32)
    total = tl.zeros((TILE,), tl.float32)
    mixed = tl.zeros((TILE, WIDTH), tl.float32)
    for base in range(0, LENGTH, STEP):
        others = (base + tl.arange(0, STEP))[:, None] * WIDTH + features
        scores = tl.dot(query, tl.trans(tl.load(keys + others)))
        new_peak = tl.maximum(peak, tl.max(scores, 1))
        weights = tl.exp(scores - new_peak[:, None])
        fading = tl.exp(peak - new_peak)
        total = total * fading + tl.sum(weights, 1)
        mixed = tl.dot(weights.to(tl.float16), tl.load(values + others), mixed * fading[:, None])
        peak = new_peak
    tl.store(out + own, (mixed / total[:, None]).to(tl.float16))


@triton.jit
def triton_softmax(rows, out, WIDTH: tl.constexpr):
    at = tl.program_id(0) * WIDTH + tl.arange(0, WIDTH)
    row = tl.load(rows + at)
    powers = tl.exp(row - tl.max(row, 0))
    tl.store(out + at, powers / tl.sum(powers, 0))


@triton.jit
def triton_layer_norm(rows, gains, biases, out, WIDTH: tl.constexpr):
    columns = tl.arange(0, WIDTH)
    row = tl.load(rows + tl.program_id(0) * WIDTH + columns)
    centred = row - tl.sum(row, 0) / WIDTH
    scale = tl.rsqrt(tl.sum(centred * centred, 0) / WIDTH + 1e-5)
    result = centred * scale * tl.load(gains + columns) + tl.load(biases + columns)
    tl.store(out + tl.program_id(0) * WIDTH + columns, result)
