"""Transformations of a kernel, one a file. Only the ready-made passes for `optimize` are public."""

from sassmith.passes.intents import keep_order, pin_registers, set_yields, spread

__all__ = ["keep_order", "pin_registers", "set_yields", "spread"]
