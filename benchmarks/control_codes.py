"""Computed control codes against ptxas's, on the GPU: `python -m benchmarks.control_codes`."""

from __future__ import annotations

import statistics
from concurrent.futures import ProcessPoolExecutor

from benchmarks import suite
from benchmarks.edits import with_computed_codes
from sassmith import gpu

_TIMEOUT = 240


def time_all(cubins: dict[str, bytes]) -> None:
    ratios, different = {}, []
    print("| kernel | ptxas, µs | computed, µs | ratio | MHz |\n| --- | --- | --- | --- | --- |")
    for workload in suite.workloads():
        old, new = workload.compare(cubins[workload.name])
        if new.differences:
            different.append(workload.name)
        if suite.Tag.SHORT not in workload.tags:
            ratios[workload.name] = ratio = new.timing.median / old.timing.median
            times = f"{old.timing.median * 1e6:.1f} | {new.timing.median * 1e6:.1f}"
            print(f"| {workload.name} | {times} | {ratio:.3f} | {new.timing.clock_mhz:.0f} |", flush=True)
    worst = max(ratios, key=ratios.__getitem__)
    print(f"{gpu.current_device().name}: {len(cubins)} kernels, other bits in {different or 'none'}")
    print(
        f"time against ptxas's, over {len(ratios)}: "
        f"geometric mean {statistics.geometric_mean(ratios.values()):.3f}"
    )
    print(f"worst {ratios[worst]:.3f} ({worst}), best {min(ratios.values()):.3f}")
    if different:
        raise RuntimeError(f"computed control codes changed the results of {different}")


def main() -> None:
    workloads = suite.workloads()
    with ProcessPoolExecutor() as pool:
        cubins = pool.map(with_computed_codes, [workload.cubin for workload in workloads])
        by_name = {workload.name: cubin for workload, cubin in zip(workloads, cubins, strict=True)}
    gpu.run_isolated(time_all, by_name, timeout=_TIMEOUT)


if __name__ == "__main__":
    main()
