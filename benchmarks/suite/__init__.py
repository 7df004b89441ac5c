"""Kernels with seeded inputs and launches, for comparing a changed cubin with the compiler's on sm_90.

for workload in suite.workloads(Tag.FIXED_FLOW):
    original, changed = workload.compare(transform(workload.cubin))
    assert not changed.differences
    print(workload.name, changed.timing.median / original.timing.median)
"""

from benchmarks.suite.catalog import workload, workloads
from benchmarks.suite.model import Tag, Workload

__all__ = ["Tag", "Workload", "workload", "workloads"]
