"""The error with `tensor_cores=True` against cuBLAS FP32's: `python -m benchmarks.sgemm_tensor_accuracy`.

Both are measured against float64, by the norm and by the worst element relative to |a| |b|. Every matrix lies
amid NaNs in a random layout. Infinities and NaNs must come out where cuBLAS has them. A small product takes
FFMAs even so, and the table counts the cases that were planned for the tensor cores.
"""

from __future__ import annotations

import argparse
import math
from random import Random

import torch

from benchmarks.sgemm_accuracy import amid_poison
from sassmith import gpu, kernels
from sassmith.kernels.frameworks import framework_of
from sassmith.kernels.gemm.layouts import read_matrices
from sassmith.kernels.gemm.library import TENSOR_DESIGNS
from sassmith.kernels.gemm.planning import Planner
from sassmith.kernels.gemm.tensor.product import tensor_kernel

_LIMIT = 1.5
_SHALLOWEST, _MOST_WORK = 64, 1 << 36


def normal(rows: int, depth: int) -> torch.Tensor:
    return torch.randn(rows, depth, device="cuda")


def positive(rows: int, depth: int) -> torch.Tensor:
    return torch.rand(rows, depth, device="cuda")


def powers(rows: int, depth: int) -> torch.Tensor:
    return 2 ** (60 * positive(rows, depth) - 30)


def cancelling(rows: int, depth: int, is_b: bool) -> torch.Tensor:
    """The second half of each sum takes nearly all of the first half back."""
    half = positive(rows, (depth + 1) // 2)
    return torch.cat([half, -half if is_b else half * (1 + 1e-4 * normal(*half.shape))], 1)[:, :depth]


def sprinkled(matrix: torch.Tensor, values: list[float]) -> torch.Tensor:
    for value in values:
        matrix[tuple(torch.randint(side, ()) for side in matrix.shape)] = value
    return matrix


KINDS = {
    "normal": lambda rows, depth, _: normal(rows, depth),
    "all positive": lambda rows, depth, _: positive(rows, depth),
    "cancelling": cancelling,
    "2^±30 within rows": lambda rows, depth, _: normal(rows, depth) * powers(rows, depth),
    "2^±30 across rows": lambda rows, depth, _: normal(rows, depth) * powers(rows, 1),
    "2^±30 along the depth, opposed": lambda rows, depth, is_b: (
        normal(rows, depth) * 2 ** (torch.linspace(-30, 30, depth, device="cuda") * (-1) ** is_b)
    ),
    "log-normal": lambda rows, depth, _: 2 ** (3 * normal(rows, depth)),
    "0.2% outliers of 1,000": lambda rows, depth, _: (
        normal(rows, depth) * (1 + 999 * (positive(rows, depth) < 0.002))
    ),
    "2% not zero": lambda rows, depth, _: normal(rows, depth) * (positive(rows, depth) < 0.02),
    "denormals": lambda rows, depth, is_b: normal(rows, depth) * (2.0**40 if is_b else 2.0**-130),
    "infinities and NaNs": lambda rows, depth, _: sprinkled(
        normal(rows, depth), [math.inf, -math.inf, math.nan, 0.0]
    ),
    "2^±30 within rows, all positive": lambda rows, depth, _: powers(rows, depth),
}


def is_for_tensor_cores(*arrays: torch.Tensor) -> bool:
    framework = framework_of(arrays[0])
    _, matrices = read_matrices(framework, *(framework.describe(each, "an array")[1] for each in arrays))
    steps = Planner(gpu.current_device().multiprocessors, tensor_designs=TENSOR_DESIGNS).plan(*matrices)
    return any(step.recipe.write is tensor_kernel for step in steps.launches)


def run_case(kind: str, m: int, n: int, k: int, random: Random) -> tuple[float, float, bool]:
    """The two errors over cuBLAS's, and whether the plan was for the tensor cores."""
    (a, _), (b, _), (out, _) = (amid_poison(*shape, random) for shape in ((m, k), (k, n), (m, n)))
    a.copy_(KINDS[kind](m, k, False))
    b.copy_(KINDS[kind](n, k, True).T)
    theirs, exact, scale = a @ b, a.double() @ b.double(), a.double().abs() @ b.double().abs()
    kernels.sgemm(a, b, out, tensor_cores=True)
    for test in (torch.isnan, torch.isposinf, torch.isneginf):
        if not torch.equal(test(out), test(theirs)):
            raise AssertionError(f"{kind}, {m} by {n} by {k}: {test.__name__} differs")

    def errors(result: torch.Tensor) -> list[float]:
        difference = torch.where(theirs.isfinite(), result - exact, 0)
        return [difference.norm().item(), (difference / scale).nan_to_num(0).abs().max().item()]

    pairs = zip(errors(out), errors(theirs), strict=True)
    by_norm, by_element = (ours / cublas if cublas else math.inf if ours else 1 for ours, cublas in pairs)
    return by_norm, by_element, is_for_tensor_cores(a, b, out)


def main(arguments: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", type=int, default=50, help="of each kind")
    parser.add_argument("--sides", type=int, nargs=2, default=(64, 4096))
    parser.add_argument("--deepest", type=int, default=65536)
    options = parser.parse_args(arguments)
    random = Random(0)
    torch.manual_seed(0)
    torch.backends.cuda.matmul.allow_tf32 = False

    def between(low: int, high: int) -> int:
        length = low * (high / low) ** random.random() ** 0.6
        return round(length) if random.random() < 0.5 else 2 ** round(math.log2(length))

    def shape() -> tuple[int, int, int]:
        while True:
            sides = between(*options.sides), between(*options.sides), between(_SHALLOWEST, options.deepest)
            if math.prod(sides) <= _MOST_WORK:
                return sides

    print(f"{torch.cuda.get_device_name()}: the greatest error over cuBLAS's, in {options.cases} cases each")
    print("| data | for tensor cores | by norm | by the worst element |\n| --- | --- | --- | --- |")
    worst = 0.0
    for kind in KINDS:
        shapes = [shape() for _ in range(options.cases)]
        *ratios, planned = zip(*(run_case(kind, *each, random) for each in shapes), strict=True)
        highest = [max(zip(column, shapes, strict=True)) for column in ratios]
        print(f"| {kind} | {sum(planned)} |", *(f"{ratio:.2f} at {where} |" for ratio, where in highest))
        worst = max(worst, *(ratio for ratio, _ in highest))
    return int(worst > _LIMIT)


if __name__ == "__main__":
    raise SystemExit(main())
