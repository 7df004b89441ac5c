"""Floating-point arithmetic. Each sum and product is rounded to nearest by itself, and keeps denormals."""

from __future__ import annotations

import math
from collections.abc import Iterator

from sassmith.rules.meanings import Relation
from sassmith.rules.portable.notation import BEFORE_VOLTA, FROM_VOLTA
from sassmith.rules.row import Rule

_LOG2_E, _LOG2_E_REST = 1.4426950216293335, 1.92596298909109e-08
"""The nearest FP32 number, and what it lacks."""
_LOG_SERIES = (0.12761575, -0.131602, 0.1420176, -0.16623355, 0.20001227, -0.25000823, 0.3333333, -0.5)
"""After -0.07634446, the minimax coefficients of (log(1 + f) - f) / f**2 where 1 + f is within √2 of 1."""
_WHOLE = 1.5 * 2**23
"""A sum with this is rounded to an integer, which its low bits then hold."""


def _comparisons(relation: Relation) -> Iterator[Rule]:
    """As in Python, only `!=` holds for a NaN."""
    unordered = "U" * (relation is Relation.NE)
    for kind, compare, a, b in (("f32", "FSETP", "a", "b"), ("f64", "DSETP", "A", "B")):
        pattern = f"{relation.lower()}.{kind} p, {a}, {b}"
        yield Rule(pattern, f"{compare}.{relation}{unordered}.AND p, PT, {a}, {b}, PT")
        yield Rule(pattern, f"{compare}.{relation.mirrored}{unordered}.AND p, PT, {b}, {a}, PT")


def _extrema(name: str, relation: str, is_minimum: str) -> Iterator[Rule]:
    """A NaN is passed over, as by C's fmin."""
    yield Rule(f"{name}.f32 d, a, b", f"FMNMX d, a, b, {is_minimum}")
    yield Rule(f"{name}.f64 D, A, B", f"DMNMX D, A, B, {is_minimum}", targets=BEFORE_VOLTA)
    yield Rule(
        f"{name}.f64 D, A, B",
        f"{relation}.T is_first, A, B; DSETP.NAN.OR is_first, PT, B, B, is_first; select.T D, is_first, A, B",
    )


# e**a is 2**rest * 2**half * 2**half, with `half` an integer from -126 to 126. Only the last product can
# overflow or be denormal, and `rest` is within 1 of zero wherever the result is neither 0 nor infinite.
_EXP = f"""copy.f32 factor, {_LOG2_E / 504}; copy.f32 middle, 0.5; FFMA.SAT share, a, factor, middle;
    fma.f32 half, share, 252.0, {_WHOLE + 1}; fma.f32 whole, half, -2.0, {2 * (_WHOLE + 127)};
    fma.f32 rest, a, {_LOG2_E}, whole; fma.f32 rest, a, {_LOG2_E_REST}, rest; fast_exp2.f32 power, rest;
    shift_left.u32 scale, half, 23; mul.f32 power, power, scale; mul.f32 d, power, scale"""

# a is 2**exponent * (1 + f). Where it is not positive and finite, MUFU gives the answer.
_LOG = f"""lt.f32 is_tiny, |a|, {2.0**-126}; select.f32 scale, is_tiny, {2.0**23}, 1.0;
    mul.f32 normal, a, scale;
    sub.s32 exponent, normal, 0x3f3504f3; and.s32 exponent, exponent, 0xff800000; sub.s32 f, normal, exponent;
    add.f32 f, f, -1.0; convert.f32.s32 power, exponent; @is_tiny add.f32 power, power, {-23.0 * 2**23};
    copy.f32 series, -0.07634446; {"; ".join(f"fma.f32 series, series, f, {each}" for each in _LOG_SERIES)};
    mul.f32 series, series, f; fma.f32 series, series, f, f; fma.f32 d, power, {math.log(2) / 2**23}, series;
    sub.u32 below, normal, 1; lt.u32 is_ordinary, below, 0x7f7fffff; @!is_ordinary MUFU.LG2 d, normal"""

ROWS = (
    Rule("add.f32 d, a, b", "FADD d, a, b"),
    Rule("add.f32 d, a, b", "FADD32I d, a, b"),
    Rule("add.f64 D, A, B", "DADD D, A, B"),
    Rule("sub.f32 d, a, b", "add.T d, a, -b"),
    Rule("sub.f64 D, A, B", "add.T D, A, -B"),
    Rule("neg.f32 d, a", "FADD d, -a, -RZ"),
    Rule("neg.f64 D, A", "DADD D, -RZ, -A"),
    Rule("abs.f32 d, a", "FADD d, |a|, -RZ"),
    Rule("abs.f64 D, A", "DADD D, -RZ, |A|"),
    Rule("mul.f32 d, a, b", "FMUL d, a, b"),
    Rule("mul.f32 d, a, b", "FMUL32I d, a, b"),
    Rule("mul.f64 D, A, B", "DMUL D, A, B"),
    Rule("fma.f32 d, a, b, c", "FFMA d, a, b, c"),
    Rule("fma.f64 D, A, B, C", "DFMA D, A, B, C"),
    *(row for relation in Relation for row in _comparisons(relation)),
    *_extrema("min", "lt", "PT"),
    *_extrema("max", "gt", "!PT"),
    Rule("exp.f32 d, a", _EXP),
    Rule("log.f32 d, a", _LOG),
    Rule("fast_exp2.f32 d, a", "RRO.EX2 reduced, a; MUFU.EX2 d, reduced", targets=BEFORE_VOLTA),
    Rule("fast_exp2.f32 d, a", "MUFU.EX2 d, a", targets=FROM_VOLTA),
    Rule("fast_exp.f32 d, a", f"mul.T power, a, {_LOG2_E}; fast_exp2.T d, power"),
    Rule("fast_log2.f32 d, a", "MUFU.LG2 d, a"),
    Rule("fast_log.f32 d, a", f"fast_log2.T power, a; mul.T d, power, {math.log(2)}"),
    Rule("fast_rcp.f32 d, a", "MUFU.RCP d, a"),
    Rule("fast_rsqrt.f32 d, a", "MUFU.RSQ d, a"),
    Rule("fast_sqrt.f32 d, a", "MUFU.SQRT d, a", targets=range(52, 1000)),
    Rule("fast_sqrt.f32 d, a", "fast_rsqrt.T inverse, a; fast_rcp.T d, inverse"),
)
