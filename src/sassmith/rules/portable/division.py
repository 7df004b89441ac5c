"""Quotients and remainders. No instruction gives them, so they start from an estimate of 1 / b."""

from __future__ import annotations

from collections.abc import Iterator

from sassmith.rules.portable.integers import is_power_of_two
from sassmith.rules.portable.notation import BEFORE_VOLTA, FROM_VOLTA
from sassmith.rules.row import Rule


def _by_constant(k: int) -> str:
    """A product with the reciprocal rounded up, as Granlund and Montgomery describe."""
    shift = k.bit_length() - 1
    factor, shortfall = divmod(1 << 32 + shift, k)
    if k - shortfall <= 1 << shift:
        return f"mul_high.u32 high, a, {factor + 1}; shift_right.u32 d, high, {shift}"
    # The factor needs 33 bits. Its top one adds a, which is halved so that the sum fits.
    return f"""mul_high.u32 high, a, {(1 << 33 + shift) // k + 1 - 2**32}; sub.u32 rest, a, high;
        shift_right.u32 rest, rest, 1; add.u32 high, high, rest; shift_right.u32 d, high, {shift}"""


def _reciprocal(divisor: str) -> str:
    """Lines that leave 20 bits of a double's reciprocal in `Estimate`, and 52 in `Inverse`."""
    return f"""copy.u32 Estimate.lo, 0; MUFU.RCP64H Estimate.hi, {divisor}.hi;
        fma.f64 Error, -{divisor}, Estimate, 1.0; fma.f64 Inverse, Estimate, Error, Estimate;
        fma.f64 Error, -{divisor}, Inverse, 1.0; fma.f64 Inverse, Inverse, Error, Inverse"""


# Each estimate is made a little too small, so that the remainder is never negative.
_UNSIGNED = (
    Rule("div.u32 d, a, k", lambda k: f"shift_right.u32 d, a, {k.bit_length() - 1}", is_power_of_two),
    Rule("div.u32 d, a, k", _by_constant, lambda k: k),
    Rule(
        "div.u32 d, a, b",
        f"""convert.f32.u32 estimate, b; MUFU.RCP estimate, estimate;
        mul.f32 estimate, estimate, {2**32 - 2**11}; convert.u32.f32 inverse, estimate;
        neg.u32 opposite, b; mul.u32 error, opposite, inverse;
        mul_high.u32 error, inverse, error; add.u32 inverse, inverse, error;
        mul_high.u32 d, a, inverse; mad.u32 rest, d, opposite, a;
        ge.u32 is_short, rest, b; @is_short add.u32 rest, rest, opposite; @is_short add.u32 d, d, 1;
        ge.u32 is_short, rest, b; @is_short add.u32 d, d, 1""",
    ),
    Rule(
        "div.u64 D, A, K",
        lambda K: f"shift_right.u64 D, A, {K.bit_length() - 1}",
        lambda K: is_power_of_two(K),
    ),
    Rule(
        "div.u64 D, A, B",
        f"""convert.f64.u64 Divisor, B; {_reciprocal("Divisor")};
        fma.f64 Inverse, Inverse, {-(2.0**-48)}, Inverse; neg.u64 Opposite, B;
        convert.f64.u64 Part, A; mul.f64 Part, Part, Inverse; convert.u64.f64 First, Part;
        mad.u64 Rest, First, Opposite, A; convert.f64.u64 Part, Rest; mul.f64 Part, Part, Inverse;
        convert.u64.f64 Second, Part; mad.u64 Last, Second, Opposite, Rest; ge.u64 is_short, Last, B;
        @is_short add.u32 Second.lo, Second.lo, 1; add.u64 D, First, Second""",
    ),
    Rule("rem.u32 d, a, k", lambda k: f"and.u32 d, a, {k - 1}", is_power_of_two),
    Rule("rem.u64 D, A, K", lambda K: f"and.u64 D, A, {K - 1}", lambda K: is_power_of_two(K)),
    Rule(
        "floor_div.s32 d, a, k",
        lambda k: f"shift_right.s32 d, a, {k.bit_length() - 1}",
        lambda k: is_power_of_two(k) and k < 2**31,
    ),
    Rule("mod.s32 d, a, k", lambda k: f"and.s32 d, a, {k - 1}", lambda k: is_power_of_two(k) and k < 2**31),
    Rule(
        "div.s32 d, a, k",
        "abs.s32 size, a; div.u32 d, size, k; lt.s32 is_negative, a, 0; @is_negative neg.s32 d, d",
        lambda k: k < 2**31,
    ),
)


def _from_unsigned(bits: int) -> Iterator[Rule]:
    """`div` and `rem` round the quotient towards zero, as in C, and `floor_div` and `mod` down."""
    unsigned, signed, top = f"u{bits}", f"s{bits}", ".hi" * (bits == 64)
    d, a, b, x, y = (each.title() if bits == 64 else each for each in ("d", "a", "b", "first", "second"))
    operands, signs = f"{d}, {a}, {b}", f"xor.s32 signs, {a}{top}, {b}{top}; lt.s32 is_negative, signs, 0"
    yield Rule(
        f"div.{signed} {operands}",
        f"abs.T {x}, {a}; abs.T {y}, {b}; div.{unsigned} {d}, {x}, {y}; {signs}; @is_negative neg.T {d}, {d}",
    )
    yield Rule(
        f"rem.{unsigned}|{signed} {operands}",
        f"div.T {x}, {a}, {b}; mul.T {y}, {x}, {b}; sub.T {d}, {a}, {y}",
    )
    yield Rule(f"floor_div.{unsigned} {operands}", f"div.T {operands}")
    yield Rule(f"mod.{unsigned} {operands}", f"rem.T {operands}")
    is_above = f"{signs}; and.pred is_above, is_inexact, is_negative"
    yield Rule(
        f"floor_div.{signed} {operands}",
        f"""div.T {operands}; mul.T {x}, {d}, {b}; ne.T is_inexact, {x}, {a}; {is_above};
        @is_above sub.T {d}, {d}, 1""",
    )
    yield Rule(
        f"mod.{signed} {operands}",
        f"rem.T {operands}; ne.T is_inexact, {d}, 0; {is_above}; @is_above add.T {d}, {d}, {b}",
    )


_QUOTIENT = "fma.f64 Rest, -Divisor, Quotient, Dividend; fma.f64 Quotient, Rest, Inverse, Quotient"


def _single(check: str) -> str:
    """FCHK tells where steps in FP32 may not round correctly. All the lanes then divide in FP64.

    That is right for any operands, so the branch never diverges. With a zero, an infinity or a NaN among
    them, the first estimate is the answer.
    """
    return f"""MUFU.RCP inverse, b; {check} is_hard, a, b;
        fma.f32 error, -b, inverse, 1.0; fma.f32 inverse, inverse, error, inverse; fma.f32 d, a, inverse, 0;
        fma.f32 rest, -b, d, a; fma.f32 d, rest, inverse, d; any.pred is_any_hard, is_hard;
        @!is_any_hard BRA divided;
        convert.f64.f32 Dividend, a; convert.f64.f32 Divisor, b; {_reciprocal("Divisor")};
        mul.f64 Quotient, Dividend, Inverse; {_QUOTIENT}; gt.f64 is_ordinary, |Quotient|, 0;
        @!is_ordinary mul.f64 Quotient, Dividend, Estimate; convert.f32.f64 d, Quotient;
        divided:"""


def _split(source: str, name: str) -> str:
    """Lines that leave a double's exponent in `name_power`, and in `Name` the double with the exponent 0."""
    pair = name.title()
    return f"""lt.f64 is_tiny, |{source}|, {2.0**-1022}; select.f64 Scale, is_tiny, {2.0**54}, 1.0;
        mul.f64 {pair}, {source}, Scale; shift_right.u32 {name}_power, {pair}.hi, 20;
        and.u32 {name}_power, {name}_power, 0x7ff; sub.u32 below, {name}_power, 1;
        lt.u32 is_{name}, below, 0x7fe; @is_tiny sub.u32 {name}_power, {name}_power, 54;
        @is_{name} and.u32 {pair}.hi, {pair}.hi, 0x800fffff;
        @is_{name} or.u32 {pair}.hi, {pair}.hi, 0x3ff00000"""


def _scaled(result: str, source: str, sign: str) -> str:
    """Lines that multiply by a power of two in two steps, of which only the second can round."""
    return f"""mad.s32 Scale.hi, first_half, {sign}0x100000, 0x3ff00000; mul.f64 {result}, {source}, Scale;
        mad.s32 Scale.hi, second_half, {sign}0x100000, 0x3ff00000; mul.f64 {result}, {result}, Scale"""


# The scaled quotient is within one unit in the last place, also where it is denormal. Of it and its
# neighbour, the one that leaves the smaller remainder is nearest.
_DOUBLE = f"""{_split("A", "dividend")}; {_split("B", "divisor")}; {_reciprocal("Divisor")};
    mul.f64 Quotient, Dividend, Inverse; {_QUOTIENT};
    sub.s32 power, dividend_power, divisor_power; min.s32 power, power, 1100; max.s32 power, power, -1100;
    shift_right.s32 first_half, power, 1; sub.s32 second_half, power, first_half;
    {_scaled("D", "Quotient", "")}; {_scaled("Quotient", "D", "-")};
    fma.f64 Rest, -Divisor, Quotient, Dividend;
    xor.s32 signs, Rest.hi, Dividend.hi; shift_right.s32 Step.hi, signs, 31; or.s32 Step.lo, Step.hi, 1;
    add.u64 Neighbour, D, Step; {_scaled("Quotient", "Neighbour", "-")};
    fma.f64 Other, -Divisor, Quotient, Dividend; lt.f64 is_nearer, |Other|, |Rest|;
    lt.f64 is_finite, |D|, +INF; and.pred is_nearer, is_nearer, is_finite; @is_nearer copy.f64 D, Neighbour;
    and.pred is_ordinary, is_dividend, is_divisor; @!is_ordinary mul.f64 D, Dividend, Estimate"""

ROWS = (
    *_UNSIGNED,
    *_from_unsigned(32),
    *_from_unsigned(64),
    Rule("div.f32 d, a, b", _single("FCHK.DIVIDE"), targets=BEFORE_VOLTA),
    Rule("div.f32 d, a, b", _single("FCHK"), targets=FROM_VOLTA),
    Rule("div.f64 D, A, B", _DOUBLE),
)
