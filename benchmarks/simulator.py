"""The simulator's error on loops that it was not fitted to.

python -m benchmarks.simulator                  against the cycles recorded in simulator_cycles.json
python -m benchmarks.simulator --measure SEED   draw new loops, time them on an sm_90 GPU, and record them
"""

from __future__ import annotations

import argparse
import hashlib
import json
import statistics
import sys
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import numpy as np

import sassmith
from benchmarks.simulator_families import FAMILIES, FITTED
from benchmarks.simulator_loops import DATA_BYTES, HEADER, Loop, draw
from sassmith import gpu, toolkit
from sassmith.machine.model import load_machine
from sassmith.machine.simulator import innermost_loops, simulate
from sassmith.program.kernel import Kernel

RECORD = Path(__file__).with_name("simulator_cycles.json")
TARGET = "sm_90"
FITTED_SEED = 1
LIMIT = 0.05
_FEWER, _MORE = 500, 1000


def held_out(seed: int) -> list[Loop]:
    """New draws from the families that were fitted, and more from those that never were."""
    return draw(seed, FITTED, 3) + draw(seed, [name for name in FAMILIES if name not in FITTED], 6)


def compile_loops(loops: Sequence[Loop]) -> bytes:
    return toolkit.compile_source(HEADER + "".join(loop.source for loop in loops), TARGET)


def timed_loop(kernel: Kernel) -> range:
    """The kernel's last. An earlier one fills shared memory."""
    return innermost_loops(kernel)[-1]


def fingerprint(kernel: Kernel) -> str:
    """Tells whether this ptxas made the loop that was timed. The branch is left out, for its label."""
    lines = [
        f"{kernel.instructions[at].control} {kernel.instructions[at].operation}" for at in timed_loop(kernel)
    ]
    return hashlib.sha256("\n".join(lines[:-1]).encode()).hexdigest()[:12]


def cycles_on_gpu(kernel: gpu.Kernel, warps: int) -> float:
    """An iteration of all warps, as the difference between a long run and a short one."""
    data = np.full(DATA_BYTES // 4, 0.5, np.float32)
    spans = []
    for steps in (_FEWER, _FEWER, _MORE):  # the first run fills the instruction cache
        clocks = np.zeros((128 * warps, 2), np.uint32)
        kernel.launch(clocks, data, np.int32(steps), grid=1, block=128 * warps)
        elapsed = (clocks - clocks[0, 0]).astype(np.int32)
        spans.append(int(elapsed.max()) - int(elapsed.min()))
    return (spans[2] - spans[1]) / (_MORE - _FEWER)


def measure(seed: int) -> dict:
    loops = held_out(seed)
    cubin = compile_loops(loops)
    kernels, loaded = {kernel.name: kernel for kernel in sassmith.load(cubin).kernels}, gpu.load(cubin)
    return {
        "card": loaded.device.name,
        "highest clock in MHz": loaded.device.clock_mhz,
        "seed": seed,
        "cycles": {loop.name: cycles_on_gpu(loaded.kernel(loop.name), loop.warps) for loop in loops},
        "fingerprints": {loop.name: fingerprint(kernels[loop.name]) for loop in loops},
    }


def errors(record: dict, loops: Sequence[Loop]) -> dict[Loop, float]:
    """Predicted over measured cycles, less one."""
    kernels = {kernel.name: kernel for kernel in sassmith.load(compile_loops(loops)).kernels}
    found = {}
    for loop in loops:
        kernel = kernels[loop.name]
        if fingerprint(kernel) != record["fingerprints"][loop.name]:
            raise SystemExit(f"this ptxas compiles {loop.name} differently; use CUDA 13.0's, or --measure")
        predicted = simulate(kernel, load_machine(TARGET), timed_loop(kernel), loop.warps).cycles
        found[loop] = predicted / record["cycles"][loop.name] - 1
    return found


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--measure", type=int, metavar="SEED")
    seed = parser.parse_args().measure
    if seed == FITTED_SEED:
        parser.error(f"the simulator was fitted to the loops of seed {FITTED_SEED}")
    if seed is not None:
        RECORD.write_text(json.dumps(measure(seed), indent=1) + "\n")
    record = json.loads(RECORD.read_text())
    groups = defaultdict(list)
    found = errors(record, held_out(record["seed"]))
    for loop, error in sorted(found.items(), key=lambda item: item[0].warps):
        kind = "new draws of fitted families" if loop.family in FITTED else "families never fitted"
        for group in ((0, "all"), (1, kind), (2, f"{loop.warps} warps a scheduler"), (3, loop.family)):
            groups[group].append(abs(error))
    print(f"{record['card']}, at most {record['highest clock in MHz']:.0f} MHz, seed {record['seed']}\n")
    print("| loops | count | mean error | worst |\n| --- | --- | --- | --- |")
    for (_, name), sizes in sorted(groups.items()):
        print(f"| {name} | {len(sizes)} | {statistics.mean(sizes):.1%} | {max(sizes):.1%} |")
    return int(statistics.mean(groups[0, "all"]) > LIMIT)


if __name__ == "__main__":
    sys.exit(main())
