"""The suite in the emulator: `python -m benchmarks.emulator COMMAND [NAME...]`.

card      compares each kernel with what an H200 computed; `record`, on a GPU, makes that recording
targets   compares builds for other targets with sm_90's, before and after `opt`
older     the same for sm_35, sm_52 and sm_61, also with a NOP before every instruction and in a random order
speed     thread-instructions a second at 16,384 threads, by processor time
start-up  the time of `sassmith run --cpu` on 32 threads
"""

from __future__ import annotations

import argparse
import contextlib
import hashlib
import io
import json
import resource
import statistics
import subprocess
import sys
import time
import tracemalloc
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import sassmith
from benchmarks.edits import shuffled, with_nops
from benchmarks.suite.build import ROOT, Cuda
from benchmarks.suite.catalog import workload, workloads
from benchmarks.suite.model import Arrays, Tag, Workload
from benchmarks.suite.small import Small, small
from sassmith import emulator, gpu
from sassmith.diagnostics import SassmithError
from sassmith.emulator.comparison import EmulatedOutcome
from sassmith.gpu.comparison import are_close
from sassmith.targets import load_target

RECORDING = Path(__file__).with_name("suite") / "small_on_h200.json"
TARGETS = ("sm_75", "sm_80", "sm_86", "sm_90", "sm_120")
_RECORDED_THREADS, _TIMED_THREADS = 1024, 16384
BEFORE_VOLTA = ("sm_35", "sm_52", "sm_61")
_FIRST_GENERATIONS = {
    **dict.fromkeys(("half2_lattice", "rms_norm"), 53),
    "dp4a_product": 61,
    **dict.fromkeys(("chained_scan", "mailbox"), 70),
    "tanh_network": 75,
    **dict.fromkeys(("bfloat2_lattice", "warp_collectives", "sgemm", "imma", "dmma"), 80),
}
_FOR_TURING = "encodings"
"""One kernel of this source needs sm_75, so ptxas refuses them all for an older target."""
_SAMPLES = 24
_TOLERANCE = 2e-3
"""For a kernel with MUFU, relative to its largest result. Some feed MUFU's results back many times."""


def emulate(launch: Small, *cubins: bytes) -> list[EmulatedOutcome]:
    kernels = [emulator.load(cubin).kernel(launch.workload.name) for cubin in cubins]
    with contextlib.redirect_stdout(io.StringIO()):
        return emulator.compare(kernels, *launch.arguments, **launch.shape)


def summarize(launch: Small, arrays: Arrays) -> dict[str, str]:
    """A digest of all arrays, and a sample of the floating-point results, from the part that was written."""
    sample = b""
    for position, array in arrays.items():
        before = getattr(launch.arguments[position], "array", launch.arguments[position])
        if array.dtype.kind == "f" and not before.any():
            written = np.trim_zeros(array.ravel(), "b")
            sample += written[:: max(len(written) // _SAMPLES, 1)][:_SAMPLES].astype(np.float32).tobytes()
    digest = hashlib.sha256(b"".join(array.tobytes() for array in arrays.values())).hexdigest()[:16]
    return {"digest": digest, "sample": sample.hex()}


def against_card(entry: Workload) -> str:
    """`same bits`, `close` for a kernel with MUFU, or `DIFFERS`."""
    launch = small(entry, _RECORDED_THREADS)
    (outcome,) = emulate(launch, entry.cubin)
    found, recorded = summarize(launch, outcome.arrays), json.loads(RECORDING.read_text())[entry.name]
    if found["digest"] == recorded["digest"]:
        return "same bits"
    expected, sample = (
        np.frombuffer(bytes.fromhex(each["sample"]), np.float32) for each in (recorded, found)
    )
    is_close = 0 < len(sample) == len(expected) and are_close(expected, sample, _TOLERANCE)
    return "close" if outcome.run.is_approximate and is_close else "DIFFERS"


def build_for(entry: Workload, target: str) -> bytes | None:
    """None for a kernel that the target cannot have, or whose sums on tensor cores depend on the target."""
    if not isinstance(entry.source, Cuda) or entry.source.target != "sm_90" or Tag.CLUSTERS in entry.tags:
        return None
    if Tag.MMA in entry.tags and not entry.tags & (Tag.INTEGER | Tag.FP64):
        return None
    described = load_target(target)
    if described.generation < _FIRST_GENERATIONS.get(entry.name, 0):
        return None
    if described.is_pre_volta and entry.source.path.stem == _FOR_TURING:
        return None
    return entry.for_target(target).cubin


def across_targets(entry: Workload, targets: Sequence[str] = TARGETS) -> dict[str, bool]:
    """Whether each build gives sm_90's bits. `opt`'s is among them where it differs from the compiler's."""
    builds = {}
    for target in targets:
        if cubin := build_for(entry, target):
            builds[target] = cubin
            if load_target(target).is_pre_volta:  # no card has run their moved code
                builds[f"{target} with NOPs"] = with_nops(cubin)
                with contextlib.suppress(SassmithError):  # a kernel that `opt` would not rebuild
                    builds[f"{target} in a random order"] = shuffled(cubin)
            module = sassmith.load(cubin)
            optimized = sassmith.optimize(module, threads=entry.block, blocks_per_sm=1, untested=True)
            if optimized != module:
                builds[f"{target} after opt"] = optimized.to_cubin()
    if not builds:
        return {}
    _, *outcomes = emulate(small(entry, _RECORDED_THREADS), entry.cubin, *builds.values())
    return {name: not outcome.differences for name, outcome in zip(builds, outcomes, strict=True)}


def _card(entries: Sequence[Workload]) -> None:
    verdicts = {entry.name: against_card(entry) for entry in entries}
    for verdict in sorted(set(verdicts.values())):
        names = [name for name, own in verdicts.items() if own == verdict]
        print(f"{verdict}: {len(names)}", *(names if verdict != "same bits" else ()))


def without_contraction(entry: Workload) -> Workload:
    """The workload with each sum and product rounded as written, so that nvcc fuses none."""
    if not isinstance(entry.source, Cuda):
        return entry
    return replace(entry, source=replace(entry.source, options=("-fmad=false",)))


def _targets(entries: Sequence[Workload], targets: Sequence[str] = TARGETS) -> None:
    counts: dict[str, list[bool]] = {}
    for entry in entries:
        for build, is_same in across_targets(entry, targets).items():
            counts.setdefault(build, []).append(is_same)
            if not is_same:
                print(f"{entry.name} differs for {build}", flush=True)
    for build, results in sorted(counts.items()):
        print(f"{build}: {sum(results)} of {len(results)} give sm_90's bits")


def _speed(entries: Sequence[Workload]) -> None:
    print("millions a second      from the cubin   launched again")
    rows = []
    for entry in entries:
        launch, cubin, times = small(entry, _TIMED_THREADS), entry.cubin, [time.process_time()]
        bound = emulator.load(cubin).kernel(entry.name).bind(*launch.arguments, **launch.shape)
        for _ in range(2):
            with contextlib.redirect_stdout(io.StringIO()):
                run = bound.run_on_copies()
            times.append(time.process_time())
        rows.append(run.thread_instructions / np.diff(times) / 1e6)
        print(f"{entry.name:24}{rows[-1][0]:13.0f}{rows[-1][1]:17.0f}", flush=True)
    first, again = map(statistics.geometric_mean, np.transpose(rows))
    print(f"{'geometric mean':24}{first:13.0f}{again:17.0f}")
    kernel = emulator.load(workload("wide_add").cubin).kernel()
    for blocks in (512, 32768):
        tracemalloc.start()
        kernel.launch(*workload("wide_add").arguments, grid=blocks, block=32)
        _, peak = tracemalloc.get_traced_memory()
        print(f"wide_add with {32 * blocks:,} threads: at most {peak / 1e6:.1f} MB")
        tracemalloc.stop()


def _start_up(_: object) -> None:
    words = [
        "run",
        "--cpu",
        ROOT / "examples/saxpy.sass",
        "u32:32",
        "f32:2",
        "f32[32]",
        "f32[32]",
        "--block",
        "32",
    ]
    walls, processor = [], []
    for _ in range(7):
        began, before = time.perf_counter(), resource.getrusage(resource.RUSAGE_CHILDREN)
        subprocess.run([sys.executable, "-m", "sassmith", *map(str, words)], check=True, capture_output=True)
        walls.append(time.perf_counter() - began)
        processor.append(sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - sum(before[:2]))
    print(f"median of 7: {statistics.median(walls):.2f} s, processor {statistics.median(processor):.2f} s")


def write_recording(summaries: Mapping[str, Any]) -> None:
    lines = (f"{json.dumps(name)}: {json.dumps(summary)}" for name, summary in summaries.items())
    RECORDING.write_text("{\n" + ",\n".join(lines) + "\n}\n")


def _record(entries: Sequence[Workload]) -> None:
    summaries = json.loads(RECORDING.read_text())
    for entry in entries:
        launch, kernel = small(entry, _RECORDED_THREADS), gpu.load(entry.cubin).kernel(entry.name)
        (outcome,) = gpu.compare([kernel], *launch.arguments, **launch.shape, rounds=0)
        summaries[entry.name] = summarize(launch, outcome.arrays)
    write_recording(summaries)


def main() -> None:
    commands: dict[str, Callable[[Sequence[Workload]], None]] = {
        "card": _card,
        "targets": _targets,
        "older": partial(_targets, targets=BEFORE_VOLTA),
        "speed": _speed,
        "start-up": _start_up,
        "record": _record,
    }
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("command", choices=commands)
    parser.add_argument("names", nargs="*", help="of workloads; by default all")
    parser.add_argument("--no-fmad", action="store_true", help="compile with -fmad=false, for `targets`")
    options = parser.parse_args()
    if options.no_fmad and options.command not in ("targets", "older"):
        parser.error("--no-fmad goes with `targets` and `older` only")
    entries = [workload(name) for name in options.names] or workloads()
    commands[options.command](list(map(without_contraction, entries)) if options.no_fmad else entries)


if __name__ == "__main__":
    main()
