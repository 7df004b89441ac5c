"""The softmax of each row of a matrix of halves. One block keeps a row in its registers."""

import math

import numpy as np

import sassmith
from sassmith import gpu
from sassmith.builder import Builder, build


def softmax(target: str, longest: int, multiple: int = 1) -> tuple[sassmith.Module, int]:
    """The kernel for rows of up to `longest` halves, in multiples of `multiple`, and its block's threads."""
    width = math.gcd(multiple, 8)  # of one access
    threads = min(32 << (longest // 1024).bit_length(), 1024)
    k = Builder("softmax", target, required_threads=threads)
    x, y, columns = k.arguments(x="*f16", y="*f16", columns="u32")
    first = k.threadIdx.x * width
    start = k.mad_wide(k.blockIdx.x, columns, first.to("u64"))
    x, y, left = x + start, y + start, (columns - first).view("s32")
    steps = range(0, longest, threads * width)
    loaded = [k.load(x + step, width, where=step < left, otherwise=-math.inf) for step in steps]
    row = [half.to("f32") for halves in loaded for half in halves]
    greatest = k.block_reduce(k.max(*row), "max")
    row = [k.fast_exp(value - greatest) for value in row]
    scale = k.fast_rcp(k.block_reduce(k.sum(*row), "sum"))
    for number, step in enumerate(steps):
        k.store(y + step, [value * scale for value in row[number * width :][:width]], where=step < left)
    k.EXIT()
    return build(k), threads


def main() -> None:
    for rows, columns in ((7, 1), (5, 781), (3, 4000)):
        x = (4 * np.random.default_rng(columns).standard_normal((rows, columns))).astype(np.float16)
        y = np.full_like(x, np.nan)
        module, threads = softmax(gpu.current_device().target, columns, columns)
        gpu.load(module).kernel("softmax").launch(x, y, np.uint32(columns), grid=rows, block=threads)
        powers = np.exp(x.astype(np.float64) - x.max(axis=1, keepdims=True))
        np.testing.assert_allclose(y, powers / powers.sum(axis=1, keepdims=True), rtol=1e-3, atol=6e-8)
        print(f"softmax: {rows} rows of {columns} agree with NumPy")


if __name__ == "__main__":
    main()
