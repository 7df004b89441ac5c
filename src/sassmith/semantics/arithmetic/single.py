"""FP32 arithmetic. .FTZ flushes subnormal sources and results to zero, and .SAT clamps to 0 to 1."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np

from sassmith.isa.operands import Style
from sassmith.semantics.arithmetic.formats import FP32, ROUNDINGS, Format, Rounding, extremum, saturate
from sassmith.semantics.arithmetic.fused import add_exactly, fused_single
from sassmith.semantics.arithmetic.predicates import COMPARISONS, choose, combiner, predicate_setter
from sassmith.semantics.binding import Bound
from sassmith.semantics.entry import Evaluate, define
from sassmith.semantics.operands import join, split
from sassmith.semantics.values import B64, F32, Convert, Float, Immediate, Lanes, Unmodelled, ValueType

_SCALES = {"": 0, "D8": -3, "D4": -2, "D2": -1, "M2": 1, "M4": 2, "M8": 3}


@dataclass(frozen=True)
class Flushed(Float):
    """An FP32 source under .FTZ."""

    def decoder(self, style: Style) -> Convert | None:
        decode = super().decoder(style)
        assert decode
        return lambda bits: decode(FP32.flush(bits))


FLUSHED = Flushed("f32")


class Arithmetic:
    """Sums and products in one format, as an instruction's modifiers want them. Results are bits."""

    def __init__(self, op: Bound, format: Format = FP32) -> None:
        self.format = format
        self.rounding = op.choice(ROUNDINGS)
        self.zero_wins = op.flag("FMZ")
        """A product with zero is +0, even with infinity or a NaN."""
        self.flushes = op.flag("FTZ") or self.zero_wins
        self.saturates = op.flag("SAT")
        self._is_native = format is FP32 and self.rounding is Rounding.NEAREST

    def add(self, a: Lanes, b: Lanes) -> Lanes:
        if self._is_native:
            total = a + b
            return self._finish(FP32.with_nans(total.view(np.uint32), total))
        return self._finish(add_exactly(self.format, a.astype(np.float64), b, self.rounding))

    def multiply(self, a: Lanes, b: Lanes, scale: int = 0) -> Lanes:
        a, b = self._factors(a, b)

        def rounded(scale: int) -> Lanes:
            product = a.astype(np.float64) * b
            return self.format.encode(product * 2.0**scale if scale else product, self.rounding)

        if self._is_native and not scale:
            product = a * b
            return self._finish(FP32.with_nans(product.view(np.uint32), product), lambda: rounded(1))
        return self._finish(rounded(scale), lambda: rounded(scale + 1))

    def fuse(self, a: Lanes, b: Lanes, c: Lanes) -> Lanes:
        a, b = self._factors(a, b)

        def rounded(a: Lanes, c: Lanes) -> Lanes:
            return add_exactly(self.format, a.astype(np.float64) * b, c, self.rounding)

        bits = fused_single(a, b, c) if self._is_native else rounded(a, c)
        return self._finish(bits, lambda: rounded(a * np.float64(2), c * np.float64(2)))

    def _factors(self, a: Lanes, b: Lanes) -> tuple[Lanes, Lanes]:
        if not self.zero_wins:
            return a, b
        zero = (a == 0) | (b == 0)
        return np.where(zero, 0, a), np.where(zero, 0, b)

    def _finish(self, bits: Lanes, doubled: Callable[[], Lanes] | None = None) -> Lanes:
        """Flushes and saturates a result.

        One that became normal only because subnormal numbers are rounded more coarsely is flushed too, which
        the bits of twice the result show.
        """
        format = self.format
        if self.flushes:
            least = 1 << format.fraction_bits
            if doubled and (bits & format.nan == least).any():
                bits = np.where(doubled() & format.nan < 2 * least, bits & format.sign, bits)
            bits = format.flush(bits)
        return format.encode(saturate(format.decode(bits))) if self.saturates else bits


def flush_sources(op: Bound) -> None:
    """Has the FP32 sources flushed if the instruction says so."""
    if op.flag("FTZ", "FMZ"):
        op.retype(a=FLUSHED, b=FLUSHED, c=FLUSHED)


@dataclass(frozen=True)
class _WithWrittenSign(ValueType):
    """A number, together with its sign as it is before the operand's style changes it."""

    inner: ValueType = F32

    def bits_of(self, immediate: Immediate) -> int:
        return self.inner.bits_of(immediate)

    def decoder(self, style: Style) -> Convert | None:
        styled, plain = self.inner.decoder(style), self.inner.decoder(Style(suffix=style.suffix))
        assert styled
        assert plain
        return lambda bits: (styled(bits), np.signbit(plain(bits)))


def extremum_finder(op: Bound, format: Format) -> Callable[..., Lanes]:
    """The function from `least` and the sources, which have their types, to the bits of their extremum."""
    keeps_nan = op.flag("NAN")

    def find(least: Lanes, *values: Lanes) -> Lanes:
        return reduce(lambda a, b: extremum(least, a, b, keeps_nan), values)

    if not op.flag("XORSIGN"):
        return lambda least, *values: format.encode(find(least, *values))
    op.retype(**{name: _WithWrittenSign(name, inner=op.types[name]) for name in "abc" if name in op.operands})

    def find_with_sign(least: Lanes, *sources: tuple[Lanes, Lanes]) -> Lanes:
        (found, negative), *others = sources
        for value, sign in others:
            size = np.abs(find(least, found, value))
            negative = (negative ^ sign) & ~np.isnan(size)
            found = np.where(negative, -size, size)
        return format.encode(found)

    return find_with_sign


@define("FADD UFADD", type=F32)
def add(op: Bound) -> Evaluate:
    """d = a + b."""
    arithmetic = Arithmetic(op)
    flush_sources(op)
    return lambda a, b: arithmetic.add(a, b)


@define("FMUL UFMUL", type=F32)
def multiply(op: Bound) -> Evaluate:
    """d = a * b. .M2 to .M8 multiply it, and .D2 to .D8 divide it, before it is rounded."""
    arithmetic, scale = Arithmetic(op), op.choice(_SCALES)
    flush_sources(op)
    return lambda a, b: arithmetic.multiply(a, b, scale)


@define("FFMA UFFMA", type=F32)
def multiply_add(op: Bound) -> Evaluate:
    """d = a * b + c, rounded once."""
    arithmetic = Arithmetic(op)
    flush_sources(op)
    return lambda a, b, c: arithmetic.fuse(a, b, c)


@define("FMNMX UFMNMX", type=F32)
def _minimum_or_maximum(op: Bound) -> Evaluate:
    """d = the lesser of a and b if `least`, or else the greater.

    A NaN loses to a number, except with .NAN. With .XORSIGN, d has the xor of the registers' own sign bits.
    """
    flush_sources(op)
    find = extremum_finder(op, FP32)
    return lambda a, b, least: find(least, a, b)


@define("FMNMX3", type=F32)
def _minimum_or_maximum_of_three(op: Bound) -> Evaluate:
    """d = the least of a, b and c if `least`, or else the greatest. A NaN loses, except with .NAN."""
    flush_sources(op)
    find = extremum_finder(op, FP32)
    return lambda a, b, c, least: find(least, a, b, c)


@define("FSEL UFSEL", type=F32)
def _select(op: Bound) -> Evaluate:
    """d = a if p, or else b."""
    flush_sources(op)
    return lambda a, b, p: choose(p, a, b)


@define("FSETP UFSETP", type=F32)
def _compare(op: Bound) -> Evaluate:
    """d = the comparison of a with b, combined with p. `opposite` is the same for its negation."""
    compare, results = op.choice(COMPARISONS), predicate_setter(op)
    flush_sources(op)
    return lambda a, b, p: results(compare(a, b), p)


@define("FSET UFSET", type=F32)
def _compare_to_number(op: Bound) -> Evaluate:
    """d = 1.0 if the comparison of a with b, combined with p, holds, or else 0."""
    compare, combine = op.choice(COMPARISONS), combiner(op)
    op.choice({"BF": None})
    flush_sources(op)
    return lambda a, b, p: combine(compare(a, b), p).astype(np.float32)


def _pairs(op: Bound, *names: str) -> Callable[..., Any]:
    """Types the sources of a packed instruction, and returns the function that applies an operation to them.

    `.F32x2` names a pair of registers, in either order, and anything else one number for both places.
    """
    element = FLUSHED if op.flag("FTZ", "FMZ") else F32
    op.retype(d=B64)
    decoders = []
    for name in names:
        style = op.style(name)
        if style.suffix not in _PAIR_ORDERS:
            raise Unmodelled(f"{op.operation.mnemonic} is not modelled with {op.operands[name]}")
        order = _PAIR_ORDERS[style.suffix]
        op.retype(**{name: B64 if order else F32})
        decoders.append((element.decoder(Style(style.sign, style.absolute)), order))

    def apply(operation: Callable[..., Lanes], *sources: Lanes) -> Lanes:
        pairs = [
            [decode(each) for each in (split(bits)[::order] if order else [bits.view(np.uint32)] * 2)]
            for bits, (decode, order) in zip(sources, decoders, strict=True)
            if decode
        ]
        return join(*(operation(*values) for values in zip(*pairs, strict=True)))

    return apply


_PAIR_ORDERS = {"": 0, ".F32": 0, ".F32x2.HI_LO": 1, ".F32x2.LO_HI": -1}


@define("FADD2")
def _add_pairs(op: Bound) -> Evaluate:
    """d = a + b, for each of a pair of FP32 numbers."""
    arithmetic, apply = Arithmetic(op), _pairs(op, "a", "b")
    return lambda a, b: apply(arithmetic.add, a, b)


@define("FMUL2")
def _multiply_pairs(op: Bound) -> Evaluate:
    """d = a * b, for each of a pair of FP32 numbers."""
    arithmetic, apply = Arithmetic(op), _pairs(op, "a", "b")
    return lambda a, b: apply(arithmetic.multiply, a, b)


@define("FFMA2")
def _multiply_add_pairs(op: Bound) -> Evaluate:
    """d = a * b + c, rounded once, for each of a pair of FP32 numbers."""
    arithmetic, apply = Arithmetic(op), _pairs(op, "a", "b", "c")
    return lambda a, b, c: apply(arithmetic.fuse, a, b, c)
