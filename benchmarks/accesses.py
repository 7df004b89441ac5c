"""`python -m benchmarks.accesses`: predicted shared passes and global sectors against Nsight Compute's.

It profiles the suite into build/accesses unless that has a report already. `--patterns` instead records the
counts of benchmarks/access_patterns.py, to which the rules are fitted.
"""

from __future__ import annotations

import argparse
import json
import subprocess
import sys
from collections import Counter
from collections.abc import Iterator

import numpy as np

import sassmith
from benchmarks import access_patterns, suite
from benchmarks.suite.build import ROOT
from sassmith import gpu, toolkit
from sassmith.analysis.addresses import AccessCount, count_accesses
from sassmith.analysis.profile import Report
from sassmith.ir import build_function
from sassmith.machine.code import Code
from sassmith.machine.model import load_machine

FOLDER = ROOT / "build" / "accesses"
_COUNTERS = ("memory_l1_wavefronts_shared", "memory_l2_theoretical_sectors_global")
_EQUAL = 0.01
"""Both figures are means over warps and iterations, and count as equal within this part."""


def _patterns() -> bytes:
    return toolkit.compile_source(access_patterns.SOURCE, "sm_90")


def launch(part: str) -> None:
    if part == "patterns":
        module = gpu.load(_patterns())
        for name, width in access_patterns.WIDTHS.items():
            table, memory = access_patterns.addresses(width), np.zeros(1 << 16, np.uint8)
            module.kernel(name).launch(table, memory, grid=1, block=32)
    for each in suite.workloads() if part == "suite" else ():
        shape = {"grid": each.grid, "block": each.block, "cluster": each.cluster}
        kernel = gpu.load(each.cubin).kernel(each.name)
        kernel.launch(*each.arguments, **shape, shared_memory=each.dynamic_shared_memory)


def profiled(part: str) -> Report:
    if not (path := FOLDER / f"{part}.ncu-rep").exists():
        FOLDER.mkdir(parents=True, exist_ok=True)
        metrics = ",".join(["inst_executed", *(name + end for name in _COUNTERS for end in ("", "_ideal"))])
        program = [sys.executable, "-m", "benchmarks.accesses", "--launch", part]
        subprocess.run(["ncu", "--metrics", metrics, "-o", path, *program], check=True)
    return Report(path)


def record_patterns() -> None:
    report, codec, record = profiled("patterns"), load_machine("sm_90").target.codec, {}
    for kernel in sorted(sassmith.load(_patterns()).kernels, key=lambda each: each.name):
        profile = report.profile_of(kernel, codec)
        is_global = kernel.name.startswith(("ldg", "red", "copy_from"))
        counts = profile.sectors if is_global else profile.wavefronts
        operations = {at: kernel.instructions[at].operation for at in sorted(counts) if counts[at].needed}
        own = [at for at, each in operations.items() if each.guard or not is_global or "RED" in each.mnemonic]
        if "_cg" in kernel.name:  # Nsight Compute gives half of these no count at all
            continue
        record[kernel.name] = {
            "operation": str(operations[own[0]]),
            "sectors" if is_global else "passes": [counts[at].needed for at in own],
        }
    access_patterns.RECORD.write_text(json.dumps(record).replace("}, ", "},\n") + "\n")


def comparisons(workload: suite.Workload, report: Report) -> Iterator[tuple[str, AccessCount | None, float]]:
    """Each access that ran, with the prediction for a warp and Nsight Compute's mean."""
    module = sassmith.load(workload.cubin)
    (kernel,), machine = [each for each in module.kernels if each.entry], load_machine(module.target)
    profile, code = report.profile_of(kernel, machine.target.codec), Code(kernel, machine)
    counts = count_accesses(build_function(kernel, machine, code.flow), code, profile.block)
    for predicted, measured in ((counts.passes, profile.wavefronts), (counts.sectors, profile.sectors)):
        for at, (needed, _) in measured.items():
            if needed:
                place = f"{workload.name}+{machine.target.codec.address_of(at):#x} {code.operations[at]}"
                yield place, predicted.get(at), needed / profile.executed[at]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--patterns", action="store_true")
    parser.add_argument("--launch", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.launch:
        return launch(options.launch)
    if options.patterns:
        return record_patterns()
    report, tally, unknown = profiled("suite"), Counter(), Counter()
    for workload in suite.workloads():
        for place, predicted, measured in comparisons(workload, report):
            is_equal = bool(predicted) and abs(predicted.needed - measured) <= _EQUAL * measured
            tally[predicted and predicted.is_assumed, is_equal] += 1
            unknown[workload.name] += not predicted
            if predicted and not is_equal:
                print(f"{place}: {predicted.needed:.2f}{'?' * predicted.is_assumed}, not {measured:.2f}")
    for is_assumed, title in ((False, "known"), (True, "under assumptions")):
        print(f"{title}: {tally[is_assumed, True]} equal, {tally[is_assumed, False]} not")
    print(f"depending on data: {unknown.total()}, in {dict(+unknown)}")


if __name__ == "__main__":
    main()
