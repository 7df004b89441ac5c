"""`python -m benchmarks.tensor_cores.loops [PATTERN...]`: the simulator against tensor-core loops.

It compares with the recorded cycles. `--measure` times the loops again, with one probe in each iteration.
"""

from __future__ import annotations

import argparse
import json
import math
from collections.abc import Iterator
from pathlib import Path
from statistics import mean

import sassmith
from benchmarks.suite.model import MULTIPROCESSORS
from benchmarks.tensor_cores.launches import RecordedLaunch, recorded_launches
from sassmith.inspection import inspect
from sassmith.tracing.running import Tracer

RECORD = Path(__file__).with_name("loops.json")
_LEAST_SHARE, _FEWEST_ITERATIONS = 0.1, 6


def product_loops(module: sassmith.Module) -> list[int]:
    """The numbers of the innermost among the loops that multiply matrices."""
    own = {
        number: {each.position for each in loop.instructions}
        for number, loop in enumerate(inspect(module.kernels[0]).loops)
        if any(each.properties.multiplies_matrices for each in loop.instructions)
    }
    return [number for number in own if not any(other < own[number] for other in own.values())]


def steady_loops(figures: dict) -> dict[str, object]:
    """From a trace's JSON, a warp's mean cycles for an iteration of each loop that matters, by its offset."""
    loops = {
        f"{region['offsets'][0][0]:#x}": round(region["mean"])
        for region in figures["regions"]
        if region["share"] >= _LEAST_SHARE and region["spans_per_warp"] >= _FEWEST_ITERATIONS
    }
    return {"device": figures["device"], "loops": loops}


def measure(launch: RecordedLaunch) -> dict[str, object]:
    module = sassmith.load(launch.path)
    tracer = Tracer(module, launch.kernel, launch.geometry, [f"loop:{n}" for n in product_loops(module)])
    return steady_loops(tracer.run(*launch.contest(), rounds=3).to_json())


def errors(launch: RecordedLaunch, measured: dict[str, int]) -> Iterator[float]:
    blocks = -(-math.prod(launch.grid) // MULTIPROCESSORS)
    shape = {"threads": launch.block, "shared_memory": launch.shared_memory, "blocks_per_sm": blocks}
    for loop in sassmith.analyze(sassmith.load(launch.path), **shape).kernels[0].loops:
        if cycles := measured.get(f"{loop.offset:#x}"):
            error = loop.cycles * loop.warps / cycles - 1
            print(f"{launch.name:34}{loop.offset:#7x}{cycles:7,} cycles{error:+7.1%}  {loop.bound}")
            yield abs(error)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("patterns", nargs="*", default=["*"])
    parser.add_argument("--measure", action="store_true", help="time the loops on the GPU first")
    options = parser.parse_args()
    record, launches = json.loads(RECORD.read_text()), recorded_launches(options.patterns)
    for launch in launches if options.measure else ():
        record[launch.name] = measure(launch)
        RECORD.write_text(json.dumps(record).replace("}}, ", "}},\n") + "\n")
    found = [
        error
        for each in launches
        if each.name in record
        for error in errors(each, record[each.name]["loops"])
    ]
    print(f"{len(found)} loops: mean error {mean(found):.1%}, worst {max(found):.1%}")


if __name__ == "__main__":
    main()
