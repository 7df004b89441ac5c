"""The special function unit: approximate functions, and the test that guards a quick division."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from sassmith.isa.operands import Style
from sassmith.semantics.arithmetic.conversions import FORMATS, source_type
from sassmith.semantics.arithmetic.formats import FP16, FP64, Format
from sassmith.semantics.binding import Bound
from sassmith.semantics.entry import Evaluate, define
from sassmith.semantics.values import F32, F64, Convert, Immediate, Lanes, ValueType


def _sine(revolutions: Lanes) -> Lanes:
    reduced = revolutions - np.rint(revolutions)
    nearest = np.where(np.abs(reduced) > 0.25, np.copysign(0.5, reduced) - reduced, reduced)
    sine: Lanes = np.sin(2 * np.pi * np.where(revolutions == 0, revolutions, nearest))
    return sine


_FUNCTIONS: dict[str, Callable[[Lanes], Lanes]] = {
    "RCP": np.reciprocal,
    "RSQ": lambda x: 1 / np.sqrt(x),
    "SQRT": np.sqrt,
    "EX2": np.exp2,
    "LG2": np.log2,
    "SIN": _sine,
    "COS": lambda x: _sine(0.25 - np.abs(x - np.rint(x))),
    "TANH": np.tanh,
}


@dataclass(frozen=True)
class _UpperWord(ValueType):
    """The upper word of an FP64 number whose lower word is zero."""

    def bits_of(self, immediate: Immediate) -> int:
        return F64.bits_of(immediate) >> 32

    def decoder(self, style: Style) -> Convert | None:
        decode = F64.decoder(style)
        assert decode
        return lambda bits: decode(bits.astype(np.uint64) << 32)


@define("MUFU")
def approximate(op: Bound) -> Evaluate:
    """d = a function of a, approximately. .SIN and .COS take revolutions.

    .RCP64H and .RSQ64H take and give the upper words of FP64 numbers.
    """
    op.is_approximate = True
    if upper := op.choice({"": None, "RCP64H": _FUNCTIONS["RCP"], "RSQ64H": _FUNCTIONS["RSQ"]}):
        op.retype(a=_UpperWord("f64"))
        return lambda a: (_flushing(FP64, upper, a) >> 32).astype(np.uint32)
    function, format = op.choice(_FUNCTIONS), op.choice(FORMATS)
    op.retype(a=source_type(op, format))
    if function is np.tanh or format is FP16:
        return lambda a: format.encode(function(a.astype(np.float64)))
    return lambda a: _flushing(format, function, a)


def _flushing(format: Format, function: Callable[[Lanes], Lanes], a: Lanes) -> Lanes:
    """The bits of the function's value, with subnormal sources and results taken for zeros."""
    normal = np.abs(a) >= 2.0**format.least_exponent
    return format.flush(format.encode(function(a.astype(np.float64) * normal)))


@define("FCHK", type=F32)
def check_division(op: Bound) -> Evaluate:
    """d says that a / b needs the slow path, since an exponent is too near the end of its range."""

    def evaluate(a: Lanes, b: Lanes) -> Lanes:
        x, y = (((each.view(np.uint32) >> 23) & 0xFF).view(np.int32) - 127 for each in (a, b))
        slow: Lanes = (x <= -103) | (x >= 128) | (y <= -126) | (y >= 125) | (x - y <= -125) | (x - y >= 127)
        return slow

    return evaluate
