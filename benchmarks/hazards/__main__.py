"""Run hazard mutants on the GPU: `python -m benchmarks.hazards [--each-kind N] [--json FILE]`."""

from __future__ import annotations

import argparse
import json
import os
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict
from pathlib import Path

from benchmarks import suite
from benchmarks.hazards.mutate import Kind
from benchmarks.hazards.trial import Result, try_mutants
from sassmith import gpu
from sassmith.isa.word import VOLTA_WORDS

_TIMEOUT = 150


def print_table(results: list[Result]) -> None:
    print("| mutation | run | changed the output | of those, errors | errors that ran correctly |")
    print("| --- | --- | --- | --- | --- |")
    for kind in (*Kind, "all"):
        some = [each for each in results if kind in (each.kind, "all")]
        changed = [each for each in some if each.changed]
        caught = sum(bool(each.errors) for each in changed)
        lucky = sum(bool(each.errors) and not each.changed for each in some)
        print(f"| {kind} | {len(some)} | {len(changed)} | {caught} | {lucky} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--each-kind", type=int, default=16, help="mutants of each kind for each kernel")
    parser.add_argument("--json", type=Path, help="write every mutant's result here")
    arguments = parser.parse_args()

    def isolated(workload: suite.Workload) -> list[Result]:
        return gpu.run_isolated(try_mutants, workload.name, arguments.each_kind, timeout=_TIMEOUT)

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        results = [
            each for some in pool.map(isolated, suite.workloads(suite.Tag.FIXED_FLOW)) for each in some
        ]
    if arguments.json:
        arguments.json.write_text(json.dumps(list(map(asdict, results)), indent=1))
    print(f"{gpu.current_device().name}, {len({each.kernel for each in results})} kernels")
    print_table(results)
    missed = [each for each in results if each.changed and not each.errors]
    for each in missed:
        print(f"MISSED {each.kernel}+{each.position * VOLTA_WORDS.word_bytes:#x}, {each.kind}: {each.line}")
    raise SystemExit(bool(missed))


if __name__ == "__main__":
    main()
