"""Assemble saxpy.sass, a kernel written as text, and check it against NumPy."""

from pathlib import Path

import numpy as np

import sassmith
from sassmith import gpu

SOURCE = Path(__file__).with_suffix(".sass")


def saxpy(target: str) -> sassmith.Module:
    return sassmith.parse(SOURCE.read_text().replace(".target sm_90", f".target {target}"), str(SOURCE))


def main() -> None:
    count = 100_003
    x, y = np.random.default_rng(0).standard_normal((2, count), np.float32)
    expected = 2.5 * x.astype(np.float64) + y
    kernel = gpu.load(saxpy(gpu.current_device().target)).kernel("saxpy")
    kernel.launch(np.uint32(count), np.float32(2.5), x, y, grid=-(-count // 256), block=256)
    np.testing.assert_allclose(y, expected, rtol=1e-7)
    print(f"saxpy: {count:,} elements agree with NumPy")


if __name__ == "__main__":
    main()
