"""`sgemm`'s error against cuBLAS's on random shapes and layouts: `python -m benchmarks.sgemm_accuracy`.

The error is the root mean square of the difference from float64. Every matrix lies amid NaNs, which must not
reach a result or be overwritten.
"""

from __future__ import annotations

import argparse
import math
import statistics
from random import Random

import torch

from sassmith import kernels

_GUARD = 1024


def amid_poison(rows: int, columns: int, random: Random) -> tuple[torch.Tensor, torch.Tensor]:
    """A matrix in either layout, perhaps padded and unaligned, and the buffer that it is part of."""
    transposed = random.random() < 0.5
    lines, length = (columns, rows) if transposed else (rows, columns)
    pitch, start = random.choice(
        [(length, 0), (-(-length // 4) * 4, 0), (length + random.randrange(9), random.randrange(4))]
    )
    buffer = torch.full((lines * pitch + 2 * _GUARD,), math.nan, device="cuda")
    matrix = buffer.as_strided((lines, length), (pitch, 1), _GUARD + start)
    return matrix.T if transposed else matrix, buffer


def error_ratio(m: int, n: int, k: int, random: Random) -> float:
    (a, _), (b, _), (out, buffer) = (amid_poison(*shape, random) for shape in ((m, k), (k, n), (m, n)))
    alpha, beta = random.choice([(1, 0), (1, 0), (-0.5, 0), (2, 1.5)])
    old = torch.randn(m, n, device="cuda")
    for matrix in (a, b):
        matrix.normal_()
    if beta:
        out.copy_(old)
    exact = alpha * (a.double() @ b.double()) + beta * old.double()
    theirs = torch.addmm(old, a, b, alpha=alpha, beta=beta)
    kernels.sgemm(a, b, out, alpha, beta)
    if out.isnan().any() or buffer.isnan().sum() != len(buffer) - m * n:
        raise AssertionError(f"{m} by {n} by {k}: poison was read, left or overwritten")
    ours, cublas = ((each - exact).square().mean().sqrt().item() for each in (out, theirs))
    return ours / cublas if cublas else math.inf if ours else 1


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--shapes", type=int, default=400)
    parser.add_argument("--longest", type=int, default=5000, help="side")
    options = parser.parse_args()
    random = Random(0)
    torch.manual_seed(0)
    torch.backends.cuda.matmul.allow_tf32 = False

    def side(uniform: bool) -> int:
        return random.randint(1, options.longest) if uniform else round(options.longest ** random.random())

    shapes = [
        (1, 1, 1),
        *(tuple(side(number % 4 == 0) for _ in "mnk") for number in range(options.shapes - 1)),
    ]
    ratios = sorted(((error_ratio(*shape, random), shape) for shape in shapes), reverse=True)
    print(f"{torch.cuda.get_device_name()}: {len(shapes)} shapes, error over cuBLAS's:")
    print(
        f"median {statistics.median(ratio for ratio, _ in ratios):.2f}; worst",
        *(f"{ratio:.2f} at {shape};" for ratio, shape in ratios[:8]),
    )
    return int(ratios[0][0] > 2)


if __name__ == "__main__":
    raise SystemExit(main())
