"""`python -m benchmarks.tensor_cores.probes [PATTERN...]`: what `trace` adds, and whether its regions add up.

The phases of each kernel's main loop are compared with that loop in a run that has only one probe in it.
"""

from __future__ import annotations

import sys

import sassmith
from benchmarks.tensor_cores.launches import RecordedLaunch, recorded_launches
from benchmarks.tensor_cores.loops import product_loops
from sassmith.tracing.running import Tracer

_ROUNDS = 25


def report(launch: RecordedLaunch) -> None:
    module, (original, contest) = sassmith.load(launch.path), launch.contest()
    number = product_loops(module)[-1]
    whole, parts = (
        Tracer(module, launch.kernel, launch.geometry, [f"{kind}:{number}"]).run(original, contest, _ROUNDS)
        for kind in ("loop", "phases")
    )
    loop, phases = whole.regions[0], parts.regions[1:]
    total = sum(each.mean for each in phases)
    print(
        f"{launch.name} on {parts.device}: {parts.probes} probes add {parts.overhead:+.1%}; "
        f"{len(phases)} phases sum to {total:,.0f} cycles, {total / loop.mean - 1:+.1%} against the loop's"
    )


if __name__ == "__main__":
    for each in recorded_launches(sys.argv[1:] or ["*attention*", "flex_plain_*"]):
        report(each)
