"""Rows that take a constant factor off the elements of a softmax, with the same bits.

Unlike simplifications they work in chains: what one row leaves is a source of the next. `factor_scales` and
the proof both apply them until none fits.
"""

from __future__ import annotations

import math

from sassmith.isa.operands import PLAIN, Operand, Real
from sassmith.rules.row import Rule, Rules

_LEAST, _GREATEST = 2.0**-20, 2.0**20


def _is_moderate(factor: Operand) -> bool:
    return isinstance(factor, Real) and factor.style == PLAIN and _LEAST <= factor.magnitude <= _GREATEST


def _only_lowers_the_exponent(factor: Real) -> bool:
    return factor.magnitude < 1 and math.frexp(factor.magnitude)[0] == 0.5


SCALES = Rules(
    # Rounding and flushing keep the order of two numbers, and a product is a NaN only if its source is.
    Rule(
        "FMUL.flush t, a, x; FMUL.flush u, b, x; FMNMX.flush d, t, u, r",
        "FMNMX.flush f, a, b, r; FMUL.flush d, f, x",
        lambda x: _is_moderate(x) and not x.negative,
    ),
    # The first product is exact unless it is denormal. Then the sum is `c` in both, or below 2^-74 in both,
    # and of such a number the card's EX2 is 1.
    Rule(
        "FMUL.flush t, a, x; FFMA.flush u, t, y, c; MUFU.EX2 d, u",
        lambda x, y: f"FFMA.flush f, a, {Real.of(x.value * y.value)}, c; MUFU.EX2 d, f",
        lambda x, y: _is_moderate(x) and _is_moderate(y) and _only_lowers_the_exponent(x),
        targets=(90,),
    ),
)
