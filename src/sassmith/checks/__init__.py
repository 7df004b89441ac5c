"""Finds hazards in a kernel, and proves two kernels equal."""
