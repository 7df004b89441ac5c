"""`sgemm` against cuBLAS, timed in turn in one process: `python -m benchmarks.sgemm [--plot FILE.svg]`.

It needs PyTorch and nvidia-ml-py, and matplotlib for the plot. All repacking is inside the time. The GPU is
held while the queue fills, so Python's time is counted for neither.
"""

from __future__ import annotations

import argparse
import statistics
import time
from collections.abc import Callable
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import pynvml
import torch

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
_ROUNDS = 11
_HEAD_START_MICROSECONDS = 4000


class Row(NamedTuple):
    shape: tuple[int, int, int]
    layout: str
    cublas: float
    ours: float
    """TFLOP/s."""
    clock_mhz: float

    @property
    def gain(self) -> float:
        return self.ours / self.cublas


def products(shape: tuple[int, int, int], layout: str) -> list[Callable[[], object]]:
    m, n, k = shape
    a, b = (
        torch.randn(sides[::-1], device="cuda").T if letter == "T" else torch.randn(sides, device="cuda")
        for sides, letter in zip(((m, k), (k, n)), layout, strict=True)
    )
    theirs, ours = torch.mm(a, b), kernels.sgemm(a, b)
    torch.testing.assert_close(ours, theirs, rtol=0, atol=1e-6 * k)
    return [lambda: torch.mm(a, b, out=theirs), lambda: kernels.sgemm(a, b, ours)]


def measure(shape: tuple[int, int, int], layout: str, rounds: int = _ROUNDS) -> Row:
    both = products(shape, layout)
    before, after = Wait(0, 0, _HEAD_START_MICROSECONDS), Wait(0, 0, 50)
    events = [torch.cuda.Event(enable_timing=True) for _ in range(2 * rounds + 1)]
    before.enqueue()
    events[0].record()
    for event, product in zip(events[1:], both * rounds, strict=True):
        product()
        event.record()
    after.enqueue()
    clock_mhz = after.clock_mhz()
    times = [start.elapsed_time(end) for start, end in pairwise(events)]
    rates = (2e-9 * shape[0] * shape[1] * shape[2] / statistics.median(times[turn::2]) for turn in range(2))
    return Row(shape, layout, *rates, clock_mhz)


def print_sustained(side: int, seconds: float = 2) -> None:
    """Each alone, for long enough that the card's power limit can act."""
    card = pynvml.nvmlDeviceGetHandleByIndex(0)
    for name, product in zip(("cuBLAS", "sassmith"), products((side,) * 3, "NN"), strict=True):
        count = round(seconds * 55e12 / (2 * side**3))
        start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
        for number in range(count):
            if number == count // 2:
                start.record()
            product()
        end.record()
        while not end.query():
            watts, clock = (
                pynvml.nvmlDeviceGetPowerUsage(card) / 1000,
                pynvml.nvmlDeviceGetClockInfo(card, pynvml.NVML_CLOCK_SM),
            )
            time.sleep(0.05)
        rate = 2e-9 * side**3 * (count - count // 2) / start.elapsed_time(end)
        print(f"{name} alone for {seconds} s at {side} cubed: {rate:.1f} TFLOP/s, {clock} MHz, {watts:.0f} W")


def print_table(rows: list[Row]) -> None:
    print("| M, N, K | layout | cuBLAS | sassmith | ratio | MHz |\n| --- | --- | --- | --- | --- | --- |")
    for row in rows:
        print(
            f"| {', '.join(map(str, row.shape))} | {row.layout} | {row.cublas:.1f} | {row.ours:.1f} "
            f"| {row.gain:.3f} | {row.clock_mhz:.0f} |"
        )
    gains = [row.gain for row in rows]
    print(f"geometric mean {statistics.geometric_mean(gains):.3f}, worst {min(gains):.3f}\n")


def plot(rows: list[Row], path: Path) -> None:
    from matplotlib import rcParams
    from matplotlib.figure import Figure

    rcParams["svg.fonttype"] = "none"
    figure = Figure(figsize=(7, 7), layout="constrained")
    axes = figure.subplots()
    for shift, name, rates, colour in (
        (0.2, "cuBLAS", [row.cublas for row in rows], "#999999"),
        (-0.2, "sassmith", [row.ours for row in rows], "#1f6fb2"),
    ):
        axes.bar_label(
            axes.barh([number + shift for number in range(len(rows))], rates, 0.4, label=name, color=colour),
            fmt="%.1f",
            fontsize=7,
            padding=2,
        )
    axes.set_yticks(range(len(rows)), [" x ".join(map(str, row.shape)) for row in rows])
    axes.invert_yaxis()
    axes.set(xlabel="FP32 TFLOP/s, row-major", title=torch.cuda.get_device_name(), xlim=(0, 67))
    figure.legend(loc="outside lower center", ncols=2, frameon=False)
    figure.savefig(path, metadata={"Date": None, "Creator": None})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--plot", type=Path)
    options = parser.parse_args()
    torch.backends.cuda.matmul.allow_tf32 = False
    pynvml.nvmlInit()
    print(f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}")
    shapes = [measure(shape, "NN") for shape in SHAPES]
    print_table(shapes)
    for side in (4096, 8192):
        print_table(layouts := [measure((side,) * 3, layout) for layout in LAYOUTS])
        shapes.append(layouts[0])
    print_sustained(8192)
    if options.plot:
        plot(shapes, options.plot)


if __name__ == "__main__":
    main()
