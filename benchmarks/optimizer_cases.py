"""The optimiser on the cases, on the GPU: `python -m benchmarks.optimizer_cases`."""

from __future__ import annotations

from pathlib import Path

import numpy as np

import sassmith
from sassmith import gpu

CASES = Path(__file__).parents[1] / "tests" / "cases"


def race(
    name: str, builds: dict[str, sassmith.Module], *arguments: object, **launch: object
) -> dict[str, gpu.Timing]:
    outcomes = gpu.compare([gpu.load(each).kernel(name) for each in builds.values()], *arguments, **launch)
    for what, outcome in zip(builds, outcomes, strict=True):
        if outcome.differences:
            raise RuntimeError(f"{name}, {what}, gives other bits")
        print(
            f"{name:<14}{what:<24}{outcome.timing}  {outcomes[0].timing.median / outcome.timing.median:.3f}"
        )
    return {what: outcome.timing for what, outcome in zip(builds, outcomes, strict=True)}


def main() -> None:
    def compiled(name: str, *options: str, **how: bool) -> sassmith.Module:
        return sassmith.compile(CASES / f"{name}.cu", "sm_90", options, **how)

    def floats(*shape: int) -> np.ndarray:
        return np.random.default_rng(0).standard_normal(shape, np.float32)

    device = gpu.current_device()
    print(device.name)
    plain = compiled("chains")
    builds = {
        "ptxas": plain,
        "-maxrregcount=128": compiled("chains", "-maxrregcount=128"),
        "opt": sassmith.optimize(plain, threads=128, blocks_per_sm=1),
    }
    race("chains", builds, floats(1024), floats(1024), np.int32(2000), grid=device.multiprocessors, block=32)

    plain, steps = compiled("outer_product"), 2000
    builds = {"ptxas": plain, "opt": sassmith.optimize(plain)}
    arguments = floats(2048), floats(32, 1024), np.int32(steps)
    for what, timing in race(
        "outer_product", builds, *arguments, grid=device.multiprocessors, block=1024
    ).items():
        print(
            f"{'':<14}{what:<24}"
            f"{timing.median * timing.clock_mhz * 1e6 / (8 * 256 * steps):.3f} cycles an FFMA"
        )

    plain, side = compiled("sgemm"), 4096
    arguments = *(floats(side, side) for _ in "abc"), *[np.int32(side)] * 3
    race(
        "sgemm",
        {"ptxas": plain, "opt": sassmith.optimize(plain)},
        *arguments,
        grid=(side // 128,) * 2,
        block=128,
    )

    builds = {"ptxas": compiled("load_mma"), "--keep-order": compiled("load_mma", keep_order=True)}
    arguments = floats(8 * 128 * (steps + 2)).astype(np.float16), floats(512), np.int32(steps)
    race("load_mma", builds, *arguments, grid=4 * device.multiprocessors, block=32)


if __name__ == "__main__":
    main()
