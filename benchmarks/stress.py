"""`python -m benchmarks.stress [PATTERN...]`: looks for a fault that needs an unlucky timing.

Every build that `opt` and `tune` make of the suite's kernels and of the recorded tensor-core launches runs
many times, and the results of each run are compared on the card. Several kernels run at once. It needs CuPy.
"""

from __future__ import annotations

import argparse
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from fnmatch import fnmatchcase
from functools import partial
from typing import Any

from benchmarks import optimizer, suite
from benchmarks.tensor_cores import tuning
from benchmarks.tensor_cores.launches import RecordedLaunch, recorded_launches
from sassmith import gpu
from sassmith.diagnostics import SassmithError
from sassmith.gpu.contest import Contest

_AT_ONCE = 6
_TIMEOUT = 600

Subject = RecordedLaunch | str
"""A launch, or the name of a kernel of the suite."""


def builds_of(subject: Subject) -> dict[bytes, str]:
    """Each distinct cubin, with what made it."""
    if isinstance(subject, str):
        built = optimizer.build(subject, tunes=True)
        optimized, entrants = built.optimized, built.entrants
    else:
        optimized, entrants = tuning.builds(subject)
    return {cubin: str(variant) for variant, cubin in entrants.items()} | {optimized: "opt"}


def contest_of(subject: Subject) -> tuple[gpu.Kernel, Contest]:
    if not isinstance(subject, str):
        return subject.contest()
    workload = suite.workload(subject)
    original, geometry = gpu.load(workload.cubin).kernel(subject), optimizer.geometry_of(workload)
    return original, Contest(original, workload.new_arguments(), geometry, cold=False, tolerance=None)


def wrong_runs(subject: Subject, builds: dict[bytes, str], runs: int) -> dict[str, int]:
    """For each build that ever gives other bits than the original, how often it does."""
    import cupy

    def view(address: int, size: int) -> Any:
        return cupy.ndarray(
            size, "u1", cupy.cuda.MemoryPointer(cupy.cuda.UnownedMemory(address, size, None), 0)
        )

    original, contest = contest_of(subject)
    arrays = [view(address, saved.host.nbytes) for address, saved in contest._saved.items()]
    contest._launch(original)._enqueue()
    expected = [each.copy() for each in arrays]
    mark = cupy.ElementwiseKernel("T a, T b, int64 run", "raw bool wrong", "if (a != b) wrong[run] = true")
    pairs = [
        (a, b) if a.size % 8 else (a.view("u8"), b.view("u8")) for a, b in zip(arrays, expected, strict=True)
    ]
    counts = {}
    for cubin, name in builds.items():
        launch, wrong = contest._launch(gpu.load(cubin).kernel(original.name)), cupy.zeros(runs, bool)
        for run in range(runs):
            contest._restore()
            launch._enqueue()
            for pair in pairs:
                mark(*pair, run, wrong)
        counts[name] = int(wrong.sum())
    return {name: count for name, count in counts.items() if count}


def passes(subject: Subject, builds: dict[bytes, str], runs: int) -> bool:
    faults: object
    try:
        faults = gpu.run_isolated(wrong_runs, subject, builds, runs, timeout=_TIMEOUT)
    except SassmithError as error:
        faults = error
    print(f"{getattr(subject, 'name', subject)}: {len(builds)} builds, {faults or 'right'}", flush=True)
    return not faults


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("patterns", nargs="*", default=["*"])
    parser.add_argument("--runs", type=int, default=500)
    options = parser.parse_args()
    names = [each.name for each in suite.workloads(without=suite.Tag.CASE)]
    subjects: list[Subject] = [
        *recorded_launches(options.patterns),
        *(name for name in names if any(fnmatchcase(name, each) for each in options.patterns)),
    ]
    with ProcessPoolExecutor() as builders, ThreadPoolExecutor(_AT_ONCE) as runners:
        verdicts = list(
            runners.map(partial(passes, runs=options.runs), subjects, builders.map(builds_of, subjects))
        )
    print(f"{sum(verdicts)} of {len(subjects)} kernels pass")
    raise SystemExit(not all(verdicts))


if __name__ == "__main__":
    main()
