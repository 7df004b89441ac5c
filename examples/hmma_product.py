"""c = a @ b.T on the tensor cores, with each global load between two MMAs, where it was written.

ptxas would gather the loads. Here each MMA of one step is followed by one load for the next step.
"""

import itertools

import numpy as np

import sassmith
from sassmith import gpu
from sassmith.builder import Builder, build

TILE = 32  # a block is one warp, with 32 by 32 sums: 2 by 4 MMAs of 16 by 8
STEP = 8  # of the depth, in each HMMA.1688


def hmma_product(target: str, columns: int = 96, depth: int = 80) -> sassmith.Module:
    """For a of (rows, depth) and b of (columns, depth) halves. Sides are multiples of 32, the depth of 16."""
    k = Builder("hmma_product", target, max_threads=32)
    a, b, c = k.arguments(a="*f16", b="*f16", c="*f32")
    sums = k.reg("sums", 2, 4, 4)
    a_parts = k.reg("a_parts", 2, 2, 2)  # two buffers of two fragments
    b_parts = k.reg("b_parts", 2, 4)

    # A lane holds two neighbouring elements of the rows `group`, `group + 8` and so on.
    lane = k.threadIdx.x
    group, pair = lane // 4, lane % 4 * 2
    row, column = k.blockIdx.y * TILE + group, k.blockIdx.x * TILE
    a = k.variable(a + k.mad(row, depth, pair))
    b = k.variable(b + k.mad(column + group, depth, pair))
    c = c + k.mad(row, columns, column + pair)

    def loads(step: int):
        """The register and the address of each of a step's eight loads."""
        for pointer, parts in ((a, a_parts[step % 2].reshape(4)), (b, b_parts[step % 2])):
            for i, part in enumerate(parts):
                yield part, pointer + 8 * i * depth + step * STEP

    for part, address in loads(0):
        k.load_into(part, address)
    for two in sums.reshape(16, 2):
        k.CS2R(two, "SRZ")

    with k.range(0, depth, 2 * STEP) as position:
        for step, wanted in ((0, True), (1, position < depth - 2 * STEP)):
            places = itertools.product(range(2), range(4))
            for (i, j), (part, address) in zip(places, loads(step + 1), strict=True):
                k.HMMA[1688].F32(sums[i, j], a_parts[step, i], b_parts[step, j], sums[i, j])
                k.load_into(part, address, where=wanted)
        a += 2 * STEP
        b += 2 * STEP

    for i, j, lower in itertools.product(range(2), range(4), range(2)):
        k.store(c + (16 * i + 8 * lower) * columns + 8 * j, sums[i, j].reshape(2, 2)[lower])
    k.EXIT()
    return build(k)


def main() -> None:
    rows, columns, depth = 160, 96, 80
    random = np.random.default_rng(0)
    a, b = (random.standard_normal((side, depth)).astype(np.float16) for side in (rows, columns))
    c = np.full((rows, columns), np.nan, np.float32)
    kernel = gpu.load(hmma_product(gpu.current_device().target, columns, depth)).kernel("hmma_product")
    kernel.launch(a, b, c, grid=(columns // TILE, rows // TILE), block=32)
    np.testing.assert_allclose(c, a.astype(np.float64) @ b.astype(np.float64).T, atol=1e-4)
    print(f"hmma_product: {rows} by {columns} by {depth} agrees with NumPy")


if __name__ == "__main__":
    main()
