"""Transformations of a kernel, one a file. Only the ready-made passes for `optimize` are public."""

from sassmith.passes.flattening import flatten
from sassmith.passes.intents import keep_order, pin_registers, set_yields, spread
from sassmith.passes.prefetch_loads import prefetch
from sassmith.passes.reshape_loops import pipeline, unroll

__all__ = ["flatten", "keep_order", "pin_registers", "pipeline", "prefetch", "set_yields", "spread", "unroll"]
