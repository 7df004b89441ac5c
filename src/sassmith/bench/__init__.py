"""Microbenchmarks: the latency and throughput of exactly the instructions given, and of a whole target."""

from sassmith.bench.benchmark import Benchmark, Measurement, measure, prepare
from sassmith.bench.journal import measure_target
from sassmith.bench.stopwatch import Cycles
from sassmith.bench.sweep import prepare_sweep

__all__ = ["Benchmark", "Cycles", "Measurement", "measure", "measure_target", "prepare", "prepare_sweep"]
