"""c = a @ b.T on the tensor cores, with each global load between two MMAs, where it was written.

ptxas would gather the loads. Here each MMA of one step is followed by one load for the next step.
"""

import itertools

import numpy as np
from global_memory import GlobalMemory

import sassmith
from sassmith import gpu
from sassmith.builder import PT, RZ, Builder, Value, build

TILE = 32  # a block is one warp, with 32 by 32 sums: 2 by 4 MMAs of 16 by 8
STEP = 8  # of the depth, in each HMMA.1688
HALF, FLOAT = 2, 4


def advance(k: Builder, pointer: Value, size: int) -> None:
    carry = k.pred("carry")
    k.IADD3(pointer[0], carry, PT, pointer[0], size, RZ)
    k.IADD3.X(pointer[1], PT, PT, RZ, pointer[1], RZ, carry, ~PT)


def hmma_product(target: str, columns: int = 96, depth: int = 80) -> sassmith.Module:
    """For a of (rows, depth) and b of (columns, depth) halves. Sides are multiples of 32, the depth of 16."""
    k = Builder("hmma_product", target, max_threads=32)
    a, b, c = k.parameters(a="u64", b="u64", c="u64")
    lane, group, pair, row, column, index, left = map(
        k.reg, ["lane", "group", "pair", "row", "column", "index", "left"]
    )
    a_at, b_at, c_at = (k.reg(name, 2) for name in ("a_at", "b_at", "c_at"))
    sums = k.reg("sums", 2, 4, 4)
    a_parts = k.reg("a_parts", 2, 2, 2)  # two buffers of two fragments
    b_parts = k.reg("b_parts", 2, 4)
    more = k.pred("more")

    # A lane holds two neighbouring elements of the rows `group`, `group + 8` and so on.
    memory = GlobalMemory(k)
    k.S2R(lane, "SR_TID.X")
    k.S2R(row, "SR_CTAID.Y")
    k.S2R(column, "SR_CTAID.X")
    k.SHF.R.U32.HI(group, RZ, 2, lane)
    k.LOP3.LUT(pair, lane, 3, RZ, 0xC0, ~PT)
    k.IMAD(row, row, TILE, group)

    k.IMAD(index, column, TILE // 2, pair)
    k.IMAD(index, row, columns // 2, index)
    k.LDC[64](c_at, c)
    k.IMAD.WIDE.U32(c_at, index, 2 * FLOAT, c_at)

    k.IMAD(column, column, TILE, group)
    for pointer, matrix, line in ((a_at, a, row), (b_at, b, column)):
        k.IMAD(index, line, depth // 2, pair)
        k.LDC[64](pointer, matrix)
        k.IMAD.WIDE.U32(pointer, index, 2 * HALF, pointer)

    def loads(step: int):
        """The register and the address of each of a step's eight loads."""
        for pointer, parts in ((a_at, a_parts[step % 2].reshape(4)), (b_at, b_parts[step % 2])):
            for i, part in enumerate(parts):
                yield part, memory[pointer + (8 * i * depth + step * STEP) * HALF]

    for part, address in loads(0):
        k.LDG.E[memory.scope](part, address)
    for two in sums.reshape(16, 2):
        k.CS2R(two, "SRZ")
    k.MOV(left, depth)

    with k.loop(while_=more):
        k.IADD3(left, PT, PT, left, -2 * STEP, RZ)
        k.ISETP.GT.AND(more, PT, left, RZ, PT)
        for step, wanted in ((0, PT), (1, more)):
            places = itertools.product(range(2), range(4))
            for (i, j), (part, address) in zip(places, loads(step + 1), strict=True):
                k.HMMA[1688].F32(sums[i, j], a_parts[step, i], b_parts[step, j], sums[i, j])
                k.LDG.E[memory.scope](part, address, guard=wanted)
        advance(k, a_at, 2 * STEP * HALF)
        advance(k, b_at, 2 * STEP * HALF)

    for i, j, lower in itertools.product(range(2), range(4), range(2)):
        offset = ((16 * i + 8 * lower) * columns + 8 * j) * FLOAT
        k.STG.E[64][memory.scope](memory[c_at + offset], sums[i, j].reshape(2, 2)[lower])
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
