"""The wall time of a call of `sgemm` against PyTorch's, Python included: `python -m benchmarks.sgemm_calls`.

Each call allocates its result. A time is the median of several runs of calls, which the two make in turn.
"""

from __future__ import annotations

import statistics
import time
from collections.abc import Callable, Sequence

import torch

from benchmarks.sgemm import operands
from sassmith import kernels

SHAPES = [
    *((side,) * 3 for side in (16, 32, 64, 100, 128, 256, 384, 512, 640, 768, 1000, 1280)),
    *((333, 777, 555), (1025, 1027, 1029), (16, 1024, 1024), (16, 4096, 4096), (4096, 16, 4096)),
    *((32, 4096, 4096), (4096, 48, 4096), (64, 8192, 8192), (128, 4096, 4096), (4096, 4096, 16)),
    *((4096, 4096, 64), (100_000, 16, 16), (100_000, 64, 64), (16, 100_000, 16), (16, 16, 100_000)),
    *((64, 64, 100_000), (128, 128, 4096), (256, 256, 16384)),
]
BATCHES = [
    (count, side, side, side)
    for count, side in ((16384, 32), (4096, 48), (2048, 64), (1024, 96), (1024, 128), (256, 192), (256, 256))
]
_ROUNDS, _SECONDS = 15, 0.003


def microseconds(product: Callable[..., object], a: torch.Tensor, b: torch.Tensor, calls: int) -> float:
    torch.cuda.synchronize()
    start = time.perf_counter()
    for _ in range(calls):
        product(a, b)
    torch.cuda.synchronize()
    return 1e6 * (time.perf_counter() - start) / calls


def print_table(shapes: Sequence[Sequence[int]], theirs: Callable[..., torch.Tensor], layout: str) -> None:
    print(f"| {layout} | `torch.{theirs.__name__}`, µs | `sgemm`, µs | ratio |\n| --- | --- | --- | --- |")
    gains = []
    for shape in shapes:
        a, b = operands(shape, layout)
        assert (kernels.sgemm(a, b) - theirs(a, b)).abs().max() < 1e-6 * shape[-1]
        calls = max(round(1e6 * _SECONDS / microseconds(theirs, a, b, 5)), 10)
        rounds = [
            [microseconds(each, a, b, calls) for each in (theirs, kernels.sgemm)] for _ in range(_ROUNDS)
        ]
        times = [statistics.median(each) for each in zip(*rounds, strict=True)]
        gains.append(times[0] / times[1])
        print(f"| {', '.join(map(str, shape))} | {times[0]:.1f} | {times[1]:.1f} | {gains[-1]:.2f} |")
    print(f"geometric mean {statistics.geometric_mean(gains):.3f}, worst {min(gains):.3f}\n")


def main() -> None:
    torch.backends.cuda.matmul.allow_tf32 = False
    print(f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}")
    for layout in ("NN", "NT"):
        print_table(SHAPES, torch.mm, layout)
        print_table(BATCHES, torch.bmm, layout)


if __name__ == "__main__":
    main()
