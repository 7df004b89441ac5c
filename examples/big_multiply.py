"""Each thread multiplies two numbers of 2,048 bits, within 72 registers and with no spill.

The factors alone are 128 words. So a pass holds some words of a, and slides a window of as many along b while
it adds up the product's columns. Every word gets a name of its own, and the allocator sees which are dead.
With more words in a pass than fit, `to_cubin` refuses and says what is live.
"""

import numpy as np

import sassmith
from sassmith import gpu
from sassmith.builder import PT, RZ, Builder, Pointer, Value, build

WORDS = 2048 // 32
THREADS = 128  # arrays are (block, word, thread), so that a warp's accesses are coalesced


def add_products(k: Builder, total: Value, overflow: Value, factors: list[tuple[Value, Value | int]]) -> None:
    """Add to a 64-bit total and count its overflows, two of which one IADD3.X can take."""
    carries = k.pred("carries", 2)
    k.MOV(overflow, RZ)
    for start in range(0, len(factors), 2):
        two = factors[start : start + 2]
        for (x, y), carry in zip(two, carries, strict=False):
            k.IMAD.WIDE.U32(total, carry, x, y, total)
        k.IADD3.X(overflow, PT, PT, overflow, RZ, RZ, carries[0], carries[1] if len(two) == 2 else ~PT)


def big_multiply(target: str, words_in_a_pass: int = 28) -> sassmith.Module:
    k = Builder("big_multiply", target, max_registers=72, max_threads=THREADS)
    a, b, product = k.arguments(a="*u32", b="*u32", product="*u32")
    thread, block = k.threadIdx.x, k.blockIdx.x
    a, b = (factor + k.mad(block, WORDS * THREADS, thread) for factor in (a, b))
    product = product + k.mad(block, 2 * WORDS * THREADS, thread)

    def load(name: str, pointer: Pointer, word: int) -> Value:
        value = k.reg(f"{name}_{word}")
        k.load_into(value, pointer + word * THREADS)
        return value

    for first in range(0, WORDS, words_in_a_pass):
        rows = range(first, min(first + words_in_a_pass, WORDS))
        a_words = {row: load("a", a, row) for row in rows}
        b_words = []
        total = k.reg("total", 2)
        k.CS2R(total, "SRZ")
        for column in range(first, rows.stop + WORDS):
            if len(b_words) < WORDS:
                b_words.append(load("b", b, len(b_words)))
            # The word just loaded comes late among the products, and the earlier passes' sum last.
            factors = [(a_words[i], b_words[column - i]) for i in reversed(rows) if 0 <= column - i < WORDS]
            if first and column < first + WORDS:
                factors.append((load("earlier", product, column), 1))
            carried = k.reg("total", 2)
            add_products(k, total, carried[1], factors)
            product[column * THREADS] = total[0]
            k.MOV(carried[0], total[1])
            total = carried
    k.EXIT()
    return build(k)


def as_integers(words: np.ndarray) -> np.ndarray:
    """(block, word, thread) to (block, thread) of Python's integers."""
    weights = np.array([1 << 32 * word for word in range(words.shape[1])], object)
    return (words.astype(object) * weights[:, None]).sum(axis=1)


def main() -> None:
    blocks = 4
    a, b = np.random.default_rng(0).integers(1 << 32, size=(2, blocks, WORDS, THREADS), dtype=np.uint32)
    a[0, :, 0] = b[0, :, 0] = 0xFFFFFFFF  # the most carries
    product = np.full((blocks, 2 * WORDS, THREADS), 0xDEADBEEF, np.uint32)
    kernel = gpu.load(big_multiply(gpu.current_device().target)).kernel("big_multiply")
    kernel.launch(a, b, product, grid=blocks, block=THREADS)
    np.testing.assert_array_equal(as_integers(product), as_integers(a) * as_integers(b))
    print(f"big_multiply: {blocks * THREADS} products of 2,048-bit numbers agree with NumPy")


if __name__ == "__main__":
    main()
