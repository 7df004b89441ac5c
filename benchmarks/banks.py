"""The cost of register bank conflicts and FFMA's latency, through `sassmith.bench`. Needs an sm_90 GPU.

python -m benchmarks.banks
"""

from __future__ import annotations

import sys

from sassmith import bench, gpu
from sassmith.bench.experiments import BANKS

# As first measured on an H100 and an H200, with whole kernels and without this package.
EXPECTED = dict(zip(BANKS, (3.00, 2.00, 1.50, 2.00, 1.02, 1.01), strict=True))
FFMA_LATENCY = 4
TOLERANCE = 0.03


def cycles_each(sources: str) -> float:
    lines = [f"[B------:R-:W-:-:S01] {line}" for line in BANKS[sources].split(";")]
    return bench.measure("\n".join(lines)).throughput.median / len(lines)


def main() -> int:
    device = gpu.current_device()
    print(f"{device.name}, at most {device.clock_mhz:.0f} MHz\n")
    print("| FFMA sources | expected | measured | difference |\n| --- | --- | --- | --- |")
    rows = [(sources, expected, cycles_each(sources)) for sources, expected in EXPECTED.items()]
    rows.append(
        (
            "latency of `FFMA R0, R0, R1, R2`",
            FFMA_LATENCY,
            bench.measure("FFMA R0, R0, R1, R2").latency.median,
        )
    )
    for name, expected, measured in rows:
        print(f"| {name} | {expected:.2f} | {measured:.2f} | {measured / expected - 1:+.1%} |")
    return int(any(abs(measured / expected - 1) > TOLERANCE for _, expected, measured in rows))


if __name__ == "__main__":
    sys.exit(main())
