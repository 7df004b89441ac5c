"""`sgemm` against cuBLAS, timed in turn in one process: `python -m benchmarks.sgemm [--plot FILE.svg]`.

It needs PyTorch, Triton and nvidia-ml-py, and matplotlib for the plot. All repacking and splitting is inside
the time. The GPU is held while the queue fills, so Python's time is counted for none.
"""

from __future__ import annotations

import argparse
import math
import statistics
import time
from collections.abc import Callable, Sequence
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import pynvml
import torch

from benchmarks import sgemm_triton
from sassmith import kernels
from sassmith.gpu.clock import Wait

LAYOUTS = ("NN", "NT", "TN", "TT")
SHAPES = [
    *((side,) * 3 for side in (1024, 1536, 2048, 3072, 6144)),
    *((1025, 1027, 1029), (2049, 2047, 2051), (3001, 3001, 3001), (4097, 4095, 4099), (5000, 7000, 3000)),
    *(
        (1024, 16384, 1024),
        (16384, 1024, 1024),
        (1024, 1024, 16384),
        (8192, 8192, 1024),
        (1100, 9999, 4000),
        (2304, 11008, 4096),
    ),
]
NAMES = ("cuBLAS", "FFMA", "Triton `tf32x3`", "tensor cores")
_ROUNDS = 9
_HEAD_START_MICROSECONDS = 4000

Product = Callable[[], object]


class Row(NamedTuple):
    shape: tuple[int, int, int]
    layout: str
    rates: list[float]
    """TFLOP/s, in the order of `NAMES`."""
    clock_mhz: float


def operands(shape: Sequence[int], layout: str = "NN") -> list[torch.Tensor]:
    """Random a and b for M, N and K, perhaps after the length of a batch."""
    *batch, m, n, k = shape
    return [
        torch.randn(*batch, *sides[::-1], device="cuda").mT
        if letter == "T"
        else torch.randn(*batch, *sides, device="cuda")
        for sides, letter in zip(((m, k), (k, n)), layout, strict=True)
    ]


def products(shape: tuple[int, int, int], layout: str) -> list[Product]:
    a, b = operands(shape, layout)
    expected = a @ b
    out = torch.empty_like(expected)
    all_four = [
        lambda: torch.mm(a, b, out=out),
        lambda: kernels.sgemm(a, b, out),
        sgemm_triton.tuned(a, b, out),
        lambda: kernels.sgemm(a, b, out, tensor_cores=True),
    ]
    for product in all_four:
        out.zero_()
        product()
        assert (out - expected).abs().max() < 1e-6 * shape[2]
    return all_four


def in_turn(each: Sequence[Product]) -> tuple[list[float], float]:
    """Each product's median time in milliseconds, and the clock just afterwards."""
    before, after = Wait(0, 0, _HEAD_START_MICROSECONDS), Wait(0, 0, 50)
    events = [torch.cuda.Event(enable_timing=True) for _ in range(len(each) * _ROUNDS + 1)]
    before.enqueue()
    events[0].record()
    for event, product in zip(events[1:], [*each] * _ROUNDS, strict=True):
        product()
        event.record()
    after.enqueue()
    clock_mhz = after.clock_mhz()
    times = [start.elapsed_time(end) for start, end in pairwise(events)]
    return [statistics.median(times[turn :: len(each)]) for turn in range(len(each))], clock_mhz


def measure(shape: tuple[int, int, int], layout: str) -> Row:
    times, clock_mhz = in_turn(products(shape, layout))
    return Row(shape, layout, [2e-9 * math.prod(shape) / each for each in times], clock_mhz)


def print_sustained(row: Row, seconds: float = 1.5) -> None:
    """Each alone, for long enough that the card's power limit can act."""
    card, work = pynvml.nvmlDeviceGetHandleByIndex(0), 2e-9 * math.prod(row.shape)
    for name, product, rate in zip(NAMES, products(row.shape, row.layout), row.rates, strict=True):
        count = round(1000 * seconds * rate / work)
        start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
        for number in range(count):
            if number == count // 2:
                start.record()
            product()
        end.record()
        while True:
            watts = pynvml.nvmlDeviceGetPowerUsage(card) / 1000
            clock = pynvml.nvmlDeviceGetClockInfo(card, pynvml.NVML_CLOCK_SM)
            time.sleep(0.05)
            if end.query():
                break
        rate = work * (count - count // 2) / start.elapsed_time(end)
        print(f"{name} alone for {seconds} s at {row.shape}: {rate:.1f} TFLOP/s, {clock} MHz, {watts:.0f} W")


def print_fallback(side: int = 4096) -> None:
    """The worst case for the tensor cores: with an infinity in every row, all their work is done again."""
    a, b = operands((side,) * 3)
    a[:, 0] = math.inf
    out = kernels.sgemm(a, b, tensor_cores=True)
    (milliseconds,), _ = in_turn([lambda: kernels.sgemm(a, b, out, tensor_cores=True)])
    print(f"tensor cores at {side} cubed, with no tile fit: {2e-9 * side**3 / milliseconds:.1f} TFLOP/s")


def print_table(rows: list[Row]) -> None:
    print(f"| M, N, K | layout | {' | '.join(NAMES)} | MHz |\n{'| --- ' * (len(NAMES) + 3)}|")
    for row in rows:
        rates = " | ".join(f"{rate:.1f}" for rate in row.rates)
        print(f"| {', '.join(map(str, row.shape))} | {row.layout} | {rates} | {row.clock_mhz:.0f} |")
    for column, name in enumerate(NAMES[1:], 1):
        gains = [row.rates[column] / row.rates[0] for row in rows]
        mean = statistics.geometric_mean(gains)
        print(f"{name} over cuBLAS: geometric mean {mean:.3f}, worst {min(gains):.3f}")
    print()


def plot(rows: list[Row], path: Path) -> None:
    from matplotlib import rcParams
    from matplotlib.figure import Figure

    rcParams["svg.fonttype"] = "none"
    figure = Figure(figsize=(7, 9), layout="constrained")
    axes = figure.subplots()
    for column, (name, colour) in enumerate(
        zip(NAMES, ("#999999", "#7fb2dd", "#d9a441", "#1f6fb2"), strict=True)
    ):
        places = [number + 0.21 * (column - 1.5) for number in range(len(rows))]
        rates = [row.rates[column] for row in rows]
        bars = axes.barh(places, rates, 0.21, label=name.replace("`", ""), color=colour)
        axes.bar_label(bars, fmt="%.0f", fontsize=6, padding=2)
    axes.set_yticks(range(len(rows)), [" x ".join(map(str, row.shape)) for row in rows])
    axes.invert_yaxis()
    axes.set(xlabel="TFLOP/s, row-major", title=torch.cuda.get_device_name())
    figure.legend(loc="outside lower center", ncols=len(NAMES), frameon=False)
    figure.savefig(path, metadata={"Date": None, "Creator": None})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--plot", type=Path)
    options = parser.parse_args()
    torch.backends.cuda.matmul.allow_tf32 = False
    pynvml.nvmlInit()
    print(f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}")
    cubes = [measure((side,) * 3, layout) for side in (4096, 8192) for layout in LAYOUTS]
    print_table(cubes)
    print_table(shapes := [measure(shape, "NN") for shape in SHAPES])
    print_fallback()
    print_sustained(cubes[len(LAYOUTS)])
    if options.plot:
        plot([*shapes, *cubes[:: len(LAYOUTS)]], options.plot)


if __name__ == "__main__":
    main()
