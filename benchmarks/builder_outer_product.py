"""Cycles an FFMA of an 8 by 8 outer-product loop with named registers and no control codes. Needs a GPU.

python -m benchmarks.builder_outer_product
"""

import itertools

import numpy as np

import sassmith
from sassmith import gpu
from sassmith.builder import PT, RZ, Builder, build

THREADS = 512
SCHEDULERS = 4
SIDE = 8
TURNS = 500
ORDERS = {
    "row by row": list(itertools.product(range(SIDE), repeat=2)),
    "back and forth": [(i, j if i % 2 else SIDE - 1 - j) for i in range(SIDE) for j in range(SIDE)],
}


def outer_product(target: str, order: list[tuple[int, int]], products: int) -> sassmith.Module:
    """One block, whose loop holds `products` outer products. The clock is read between barriers."""
    k = Builder("outer_product", target, max_threads=THREADS, max_registers=128)
    factors, results, cycles = k.parameters(factors="u64", results="u64", cycles="u64")
    a, b, sums = k.reg("a", SIDE), k.reg("b", SIDE), k.reg("sums", SIDE, SIDE)
    thread, left, start, stop = map(k.reg, ["thread", "left", "start", "stop"])
    address, more = k.reg("address", 2), k.pred("more")

    def rows_of(parameter):
        k.LDC[64](address, parameter)
        k.IMAD.WIDE.U32(address, thread, 4, address)
        return ([address + 4 * THREADS * row] for row in itertools.count())

    k.S2R(thread, "SR_TID.X")
    for value, row in zip([*a, *b], rows_of(factors), strict=False):
        k.LDG.E.STRONG.GPU(value, row)
    for i, j in order:
        k.FMUL(sums[i, j], a[i], b[j])
    k.MOV(left, TURNS)
    k.BAR.SYNC.DEFER_BLOCKING(0)
    k.CS2R[32](start, "SR_CLOCKLO")
    k.BAR.SYNC.DEFER_BLOCKING(0)
    with k.loop(while_=more):
        k.IADD3(left, PT, PT, left, -1, RZ)
        k.ISETP.NE.AND(more, PT, left, RZ, PT)
        for i, j in order * products:
            k.FFMA(sums[i, j], a[i], b[j], sums[i, j])
    k.BAR.SYNC.DEFER_BLOCKING(0)
    k.CS2R[32](stop, "SR_CLOCKLO")
    k.IADD3(stop, PT, PT, stop, -start, RZ)
    k.STG.E.STRONG.GPU(next(rows_of(cycles)), stop)
    for value, row in zip(sums.reshape(SIDE * SIDE), rows_of(results), strict=False):
        k.STG.E.STRONG.GPU(row, value)
    k.EXIT()
    return build(k)


def cycles_an_ffma(order: list[tuple[int, int]], products: int) -> float:
    """Of a warp scheduler, the loop's own three instructions included. The sums are checked too."""
    kernel = gpu.load(outer_product(gpu.current_device().target, order, products)).kernel()
    factors = np.random.default_rng(0).integers(-9, 10, (2, SIDE, THREADS)).astype(np.float32)
    results, cycles = np.zeros((SIDE, SIDE, THREADS), np.float32), np.zeros(THREADS, np.uint32)
    for _ in range(2):  # the first run fills the instruction cache
        kernel.launch(factors, results, cycles, grid=1, block=THREADS)
    np.testing.assert_array_equal(results, factors[0][:, None] * factors[1] * (TURNS * products + 1))
    return int(cycles.max()) / (TURNS * products * len(order) * THREADS / 32 / SCHEDULERS)


def main() -> None:
    print(gpu.current_device().name)
    for (name, order), products in itertools.product(ORDERS.items(), (1, 4, 8)):
        cycles = cycles_an_ffma(order, products)
        print(f"{name:<15} {products * len(order):>4} FFMAs a turn: {cycles:.3f} cycles each")


if __name__ == "__main__":
    main()
