# mypy: ignore-errors
# (Triton reads annotations as its own types, and is not installed where mypy runs.)
"""Kernels for the `triton` part. `triton_kernels.py CAPABILITY JOBS.json` writes their cubins here."""

import json
import sys
from pathlib import Path

import triton
import triton.language as tl
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource


@triton.jit
def softmax(source, result, width):
    columns = tl.arange(0, 2048)
    at = tl.program_id(0) * width + columns
    row = tl.load(source + at, mask=columns < width, other=-float("inf"))
    powers = tl.exp(row - tl.max(row))
    tl.store(result + at, powers / tl.sum(powers), mask=columns < width)


@triton.jit
def layer_norm(source, gains, result, total, width, epsilon):
    columns = tl.arange(0, 1024)
    inside = columns < width
    at = tl.program_id(0) * width + columns
    row = tl.load(source + at, mask=inside, other=0).to(tl.float32)
    centred = tl.where(inside, row - tl.sum(row) / width, 0)
    normal = centred * tl.rsqrt(tl.sum(centred * centred) / width + epsilon)
    tl.store(result + at, normal * tl.load(gains + columns, mask=inside), mask=inside)
    tl.atomic_add(total + columns, normal, mask=inside)


@triton.jit
def dropout_scan(source, result, best, seed):
    at = tl.program_id(0) * 512 + tl.arange(0, 512)
    kept = tl.where(tl.rand(seed, at) > 0.1, tl.load(source + at), 0)
    tl.store(result + at, tl.cumsum(tl.sort(kept), 0))
    tl.store(best + tl.program_id(0), tl.argmax(kept, 0))


@triton.jit
def attention(queries, keys, values, result, scale):
    lanes = tl.arange(0, 64)
    rows = tl.program_id(0) * 64 + lanes
    query = tl.load(queries + rows[:, None] * 64 + lanes[None, :])
    peak = tl.full([64], -float("inf"), tl.float32)
    weight = tl.zeros([64], tl.float32)
    mixed = tl.zeros([64, 64], tl.float32)
    for start in range(0, (tl.program_id(0) + 1) * 64, 64):
        tile = (start + lanes)[:, None] * 64 + lanes[None, :]
        scores = tl.dot(query, tl.load(keys + tile).T) * scale
        scores = tl.where(rows[:, None] >= start + lanes[None, :], scores, -1e9)
        new_peak = tl.maximum(peak, tl.max(scores, 1))
        shares, fade = tl.exp2(scores - new_peak[:, None]), tl.exp2(peak - new_peak)
        weight = weight * fade + tl.sum(shares, 1)
        mixed = tl.dot(shares.to(tl.float16), tl.load(values + tile), mixed * fade[:, None])
        peak = new_peak
    tl.store(result + rows[:, None] * 64 + lanes[None, :], mixed / weight[:, None])


@triton.jit
def matmul(a, b, c, width, depth):
    rows = tl.program_id(0) * 128 + tl.arange(0, 128)
    columns = tl.program_id(1) * 64 + tl.arange(0, 64)
    total = tl.zeros([128, 64], tl.int32 if a.dtype.element_ty == tl.int8 else tl.float32)
    for start in range(0, depth, 32):
        steps = start + tl.arange(0, 32)
        left = tl.load(a + rows[:, None] * depth + steps[None, :])
        right = tl.load(b + columns[None, :] * depth + steps[:, None])
        total = tl.dot(left, right, total, out_dtype=total.dtype)
    tl.store(c + rows[:, None] * width + columns[None, :], total, mask=columns[None, :] < width)


@triton.jit
def matmul_tma(left, right, result, depth, SPECIALIZE: tl.constexpr):
    a = tl.make_tensor_descriptor(left, [depth, depth], [depth, 1], [128, 64])
    b = tl.make_tensor_descriptor(right, [depth, depth], [depth, 1], [128, 64])
    c = tl.make_tensor_descriptor(result, [depth, depth], [depth, 1], [128, 128])
    for tile in tl.range(tl.program_id(0), 1024, 132, warp_specialize=SPECIALIZE == 1):
        row, column = tile // 32 * 128, tile % 32 * 128
        total = tl.zeros([128, 128], tl.float32)
        for start in range(0, depth, 64):
            total = tl.dot(a.load([row, start]), b.load([column, start]).T, total)
        c.store([row, column], total.to(tl.float16))


@triton.jit
def device_descriptor(source, result, size):
    reader = tl.make_tensor_descriptor(source, [size, size], [size, 1], [64, 64])
    writer = tl.make_tensor_descriptor(result, [size, size], [size, 1], [64, 64])
    row, column = tl.program_id(0) * 64, tl.program_id(1) * 64
    writer.atomic_add([column, row], reader.load([row, column]).T)


def compile_job(job, capability):
    function = globals()[job["function"]]
    types = job["types"].split() + ["constexpr"] * len(job["constants"])
    # Aligned pointers and sizes let Triton use wide and asynchronous copies.
    aligned = {(i,): [["tt.divisibility", 16]] for i, type in enumerate(types) if type[0] in "*i"}
    source = ASTSource(function, dict(zip(function.arg_names, types, strict=True)), job["constants"], aligned)
    kernel = triton.compile(source, target=GPUTarget("cuda", capability, 32))
    Path(f"{job['name']}.cubin").write_bytes(kernel.asm["cubin"])


if __name__ == "__main__":
    for job in json.loads(Path(sys.argv[2]).read_text()):
        compile_job(job, int(sys.argv[1]))
