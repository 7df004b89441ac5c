"""`python -m benchmarks.suite [PATTERN...]`: run and time the compiler's build of each workload."""

from __future__ import annotations

import argparse
import sys
from fnmatch import fnmatchcase

from benchmarks import suite
from benchmarks.suite.soundness import examine
from sassmith import gpu
from sassmith.diagnostics import SassmithError


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.suite", description=__doc__)
    parser.add_argument("patterns", nargs="*", default=["*"], help="names of workloads, with wildcards")
    parser.add_argument("--build", action="store_true", help="only fill build/suite, which needs no GPU")
    options = parser.parse_args()
    chosen = [
        one for one in suite.workloads() if any(fnmatchcase(one.name, name) for name in options.patterns)
    ]
    if not chosen:
        parser.error("no workload matches")

    if options.build:
        for workload in chosen:
            print(f"{workload.name:24}{len(workload.cubin):9,} bytes", flush=True)
        return 0

    print(gpu.current_device().name)
    unsound = 0
    for workload in chosen:
        verdict = examine(workload)
        print(f"{workload.name:24}{verdict.timing}", *verdict.faults, sep="; ", flush=True)
        unsound += bool(verdict.faults)
    print(f"{len(chosen) - unsound} of {len(chosen)} workloads are sound")
    return 1 if unsound else 0


if __name__ == "__main__":
    try:
        sys.exit(main())
    except SassmithError as error:
        print(error, file=sys.stderr)
        sys.exit(2)
