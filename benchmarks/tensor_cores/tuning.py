"""`python -m benchmarks.tensor_cores.tuning [PATTERN...]`: what `opt` and `tune` gain on recorded launches.

The builds are kept beside the launches, so `--build` can make them on a machine with no GPU.
"""

from __future__ import annotations

import argparse
import pickle
from concurrent.futures import ProcessPoolExecutor
from statistics import geometric_mean

import sassmith
from benchmarks.suite.model import MULTIPROCESSORS
from benchmarks.tensor_cores.launches import RecordedLaunch, recorded_launches
from sassmith import gpu
from sassmith.optimizer.cache import key_of
from sassmith.optimizer.settings import BUDGET
from sassmith.optimizer.workers import Workers
from sassmith.tuning.kernel import Entrants, build_entrants, race
from sassmith.tuning.search import Deadline

_ROUNDS = 9
_BUILD_SECONDS = 3600
"""One core builds all of a kernel's variants here, so `tune`'s own budget would cut them short."""
_TIMEOUT = 600
_BY_OTHERS = ["flex_*", "inductor_*", "cutlass_*"]


def builds(launch: RecordedLaunch) -> tuple[bytes, Entrants]:
    """What `opt` gives with no settings, and the variants that `tune` times."""
    key = key_of(launch.path.read_bytes(), launch.geometry)
    if not (path := launch.path.with_suffix(f".{key[:12]}.builds")).exists():
        for stale in path.parent.glob(f"{launch.name}.*.builds"):
            stale.unlink()
        module, deadline = sassmith.load(launch.path), Deadline.after(_BUILD_SECONDS)
        with Workers(1) as workers:
            entrants = build_entrants(
                module, launch.kernel, launch.geometry, MULTIPROCESSORS, workers, deadline
            )
        path.write_bytes(pickle.dumps((sassmith.optimize(module, jobs=1).to_cubin(), entrants)))
    return pickle.loads(path.read_bytes())


def gains(launch: RecordedLaunch) -> tuple[float, float]:
    (optimised, entrants), (original, contest) = builds(launch), launch.contest()
    kernel = gpu.load(optimised).kernel(launch.kernel)
    before, after = contest.time([original, kernel], 2 * _ROUNDS)
    tuning = race(sassmith.load(launch.path), contest, original, entrants, _ROUNDS, Deadline.after(BUDGET))
    assert contest.agrees(kernel), f"opt changes the results of {launch.name}"
    assert all(each.speedup for each in tuning.trials), f"a variant changes the results of {launch.name}"
    gain = before.median / after.median
    print(
        f"| {launch.name} | {1e6 * before.median:,.0f} | {gain:.3f} | {tuning.speedup:.3f} | {tuning.winner}"
    )
    return gain, tuning.speedup


def gains_apart(launches: list[RecordedLaunch]) -> list[tuple[float, float]]:
    """A kernel that crashes spoils its process, so each gets its own. Such a one has no result."""
    results = []
    for launch in launches:
        try:
            results.append(gpu.run_isolated(gains, launch, timeout=_TIMEOUT))
        except (gpu.KernelFault, AssertionError) as error:
            print(f"{launch.name} FAILS: {error}", flush=True)
    return results


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("patterns", nargs="*", default=_BY_OTHERS)
    parser.add_argument("--build", action="store_true", help="only build, which needs no GPU")
    options = parser.parse_args()
    launches = recorded_launches(options.patterns)
    with ProcessPoolExecutor() as pool:
        list(pool.map(builds, launches))
    if options.build:
        return
    print(gpu.current_device().name, flush=True)
    rows = gains_apart(launches)
    if len(rows) < len(launches):
        raise SystemExit(f"{len(launches) - len(rows)} of {len(launches)} kernels failed")
    for verb, column in zip(("opt", "tune"), zip(*rows, strict=True), strict=True):
        print(f"{verb}: {geometric_mean(column):.3f} by geometric mean, at worst {min(column):.3f}")


if __name__ == "__main__":
    main()
