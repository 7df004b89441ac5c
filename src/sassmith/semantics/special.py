"""Reads of special registers."""

from __future__ import annotations

from sassmith.semantics.binding import Bound
from sassmith.semantics.entry import Evaluate, define
from sassmith.semantics.operands import join
from sassmith.semantics.values import B32, B64, Unmodelled, constant


@define("S2R S2UR", type=B32)
def read_special(op: Bound) -> Evaluate:
    """d = a special register, such as the thread's index."""
    name = str(op.take("register"))
    return (lambda: constant(0)) if name == "SRZ" else lambda warps: warps.special(name)


@define("CS2R CS2UR", type=B32)
def _read_counter(op: Bound) -> Evaluate:
    """d = 64 bits of a clock or of zero, or with .32 one special register. It takes a fixed time."""
    if op.flag("32"):
        return read_special(op)
    op.retype(d=B64)
    name = str(op.take("register"))
    if name == "SRZ":
        zero = constant(0, "u8")
        return lambda: zero
    if not name.endswith("LO"):
        raise Unmodelled(f"64 bits from {name} are not modelled")
    return lambda warps: join(warps.special(name), warps.special(f"{name[:-2]}HI"))
