"""FP64 arithmetic, which never flushes, and passes a NaN's payload on."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from sassmith.isa.operands import Style
from sassmith.semantics.arithmetic.formats import ROUNDINGS, Rounding
from sassmith.semantics.arithmetic.fused import fused_double
from sassmith.semantics.arithmetic.predicates import COMPARISONS, combiner, predicate_setter
from sassmith.semantics.binding import Bound
from sassmith.semantics.entry import Evaluate, define
from sassmith.semantics.values import F64, Convert, Immediate, Lanes, ValueType, constant

_QUIET = 1 << 51
_INVALID = 0xFFF8 << 48
"""The NaN that comes of an invalid operation on numbers."""
_ONE = constant(1, np.float64)


@dataclass(frozen=True)
class KeepsNaN(ValueType):
    """A source of the FP64 unit, where `-` and `|x|` leave a NaN as it is."""

    inner: ValueType = F64

    def bits_of(self, immediate: Immediate) -> int:
        return self.inner.bits_of(immediate)

    def decoder(self, style: Style) -> Convert | None:
        styled, plain = self.inner.decoder(style), self.inner.decoder(Style(suffix=style.suffix))
        if not (styled and plain and (style.sign or style.absolute)):
            return plain

        def decode(bits: Lanes) -> Any:
            value = styled(bits)
            nans = np.isnan(value)
            return np.where(nans, plain(bits), value) if nans.any() else value

        return decode


DOUBLE = KeepsNaN("f64", 2)


def with_nans(result: Lanes, *sources: Lanes) -> Lanes:
    """The result's bits. A NaN is the first of the sources that is one, made quiet."""
    nans = np.isnan(result)
    if not nans.any():
        return result
    bits = np.where(nans, np.uint64(_INVALID), result.view(np.uint64))
    for source in reversed(sources):
        bits = np.where(np.isnan(source), source.view(np.uint64) | _QUIET, bits)
    return bits


@define("DADD", type=DOUBLE)
def _add(op: Bound) -> Evaluate:
    """d = a + b."""
    rounding = op.choice(ROUNDINGS)
    if rounding is Rounding.NEAREST:
        return lambda a, b: with_nans(a + b, b, a)
    return lambda a, b: with_nans(fused_double(a, _ONE, b, rounding), b, a)


@define("DMUL", type=DOUBLE)
def _multiply(op: Bound) -> Evaluate:
    """d = a * b."""
    rounding = op.choice(ROUNDINGS)
    if rounding is Rounding.NEAREST:
        return lambda a, b: with_nans(a * b, b, a)
    return lambda a, b: with_nans(fused_double(a, b, np.copysign(0, a * b), rounding), b, a)


@define("DFMA", type=DOUBLE)
def _multiply_add(op: Bound) -> Evaluate:
    """d = a * b + c, rounded once."""
    rounding = op.choice(ROUNDINGS)
    return lambda a, b, c: with_nans(fused_double(a, b, c, rounding), b, c, a)


@define("DSETP", type=F64)
def _compare(op: Bound) -> Evaluate:
    """d = the comparison of a with b, combined with p. `opposite` is the same for its negation.

    With .MIN or .MAX, d says that a is the one to take, and `opposite` that both are NaNs.
    """
    if not any(name in op.operation.modifiers for name in ("MIN", "MAX")):
        compare, results = op.choice(COMPARISONS), predicate_setter(op)
        return lambda a, b, p: results(compare(a, b), p)
    least, combine = op.choice({"MIN": True, "MAX": False}), combiner(op)

    def evaluate(a: Lanes, b: Lanes, p: Lanes) -> Any:
        at_most = (a < b) | (a == b) & (np.signbit(a) >= np.signbit(b))
        takes_a = ~np.isnan(a) & (np.isnan(b) | (at_most == least))
        return combine(takes_a, p), np.isnan(a) & np.isnan(b)

    return evaluate
