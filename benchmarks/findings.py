"""Counts what `analyze` finds in the suite's kernels that were not written to show a fault."""

import time
from collections import Counter

import numpy as np

import sassmith
from benchmarks import suite
from sassmith.api.analysis import analyze


def main():
    workloads = suite.workloads(without=suite.Tag.CASE)
    rules, clean, instructions, seconds = Counter(), 0, 0, 0.0
    for workload in workloads:
        module = sassmith.load(workload.cubin)
        start = time.process_time()
        analysis = analyze(module, threads=int(np.prod(workload.block)))
        seconds += time.process_time() - start
        instructions += sum(len(kernel.instructions) for kernel in module.kernels)
        rules.update(finding.rule for finding in analysis.findings)
        clean += not analysis.findings
        for finding in analysis.findings:
            print(f"{workload.name}: {finding.severity}: {finding.rule}, {finding.share:.0%}")
    print(f"{clean} of {len(workloads)} kernels have no finding; the rest have {dict(rules)}")
    print(f"{instructions:,} instructions in {seconds:.1f} s of CPU time")


if __name__ == "__main__":
    main()
