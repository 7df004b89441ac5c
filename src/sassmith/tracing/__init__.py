"""Measures regions inside a compiled kernel, by clock reads that are spliced into its code."""

from sassmith.tracing.running import trace
from sassmith.tracing.timeline import KernelTrace, RegionTimes

__all__ = ["KernelTrace", "RegionTimes", "trace"]
