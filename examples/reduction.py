"""Sum an array: each thread over its elements, each warp by shuffles, each block through shared memory."""

import numpy as np

import sassmith
from sassmith import gpu
from sassmith.builder import Builder, build

THREADS = 256


def reduction(target: str) -> sassmith.Module:
    k = Builder("block_sums", target, required_threads=THREADS)
    values, sums, count = k.arguments(values="*f32", sums="*f32", count="u32")
    thread, block = k.threadIdx.x, k.blockIdx.x
    total = k.variable(0.0)
    with k.range(block * THREADS + thread, count, k.gridDim.x * THREADS) as index:
        total += values[index]
    k.store(sums + block, k.block_reduce(total, "sum"), where=thread == 0)
    k.EXIT()
    return build(k)


def main() -> None:
    kernel = gpu.load(reduction(gpu.current_device().target)).kernel("block_sums")
    for count in (1, 1000, 1_000_003):
        # Small whole numbers add up exactly, in any order.
        values = np.random.default_rng(count).integers(-9, 10, count).astype(np.float32)
        sums = np.full(64, np.nan, np.float32)
        kernel.launch(values, sums, np.uint32(count), grid=len(sums), block=THREADS)
        owners = np.arange(count) // THREADS % len(sums)
        np.testing.assert_array_equal(sums, np.bincount(owners, values, len(sums)))
        print(f"reduction: the sums of {count:,} elements agree with NumPy")


if __name__ == "__main__":
    main()
