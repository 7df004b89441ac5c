"""Kernels that sassmith ships, written with `sassmith.builder`."""

from sassmith.kernels.gemm.library import build_sgemm
from sassmith.kernels.gemm.running import sgemm

__all__ = ["build_sgemm", "sgemm"]
