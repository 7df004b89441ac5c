"""Runs modular_product_sass.cu and modular_product_ptx.cu, and compares both with Python's integers."""

import random
from pathlib import Path

import numpy as np

import sassmith
from sassmith import gpu

PRIME = 2**256 - 2**224 + 2**192 + 2**96 - 1
THREADS = 128
PAIRS_A_THREAD = {"sass": 2, "ptx": 1}


def build(version: str, target: str) -> sassmith.Module:
    return sassmith.compile(Path(__file__).with_name(f"modular_product_{version}.cu"), target)


def numbers(count: int) -> list[int]:
    """The ends of the range, words that make long carries, and random numbers."""
    draw = random.Random(0)

    def number() -> int:
        words = (draw.choice((0, 1, 2**32 - 2, 2**32 - 1)) << 32 * place for place in range(8))
        return draw.choice((draw.randrange(-2, 2), sum(words), draw.getrandbits(256))) % PRIME

    return [number() for _ in range(count)]


def as_words(values: list[int]) -> np.ndarray:
    return np.frombuffer(bytearray().join(each.to_bytes(32, "little") for each in values), np.uint32)


def stepped(x: int, y: int, steps: int) -> tuple[int, int]:
    inverse = pow(2, -256, PRIME)
    for _ in range(steps):
        x = x * y * inverse % PRIME
        y = y * x * inverse % PRIME
    return x, y


def main(count: int = 8 * THREADS, steps: int = 2) -> None:
    given = numbers(2 * count)
    pairs = zip(given[::2], given[1::2], strict=True)
    expected = as_words([each for x, y in pairs for each in stepped(x, y, steps)])
    for version, each in PAIRS_A_THREAD.items():
        words, kernel = as_words(given), gpu.load(build(version, gpu.current_device().target)).kernel()
        kernel.launch(words, np.uint32(steps), grid=count // each // THREADS, block=THREADS)
        np.testing.assert_array_equal(words, expected)
        print(f"modular_product: {len(given) * steps} products in {version} agree with Python's integers")


if __name__ == "__main__":
    main()
