"""Copies, choices, and the arithmetic and logic of integers and predicates."""

from __future__ import annotations

from collections.abc import Iterator
from functools import reduce
from operator import add

from sassmith.isa.operands import Operand, Register
from sassmith.rules.forms import PT, RZ, is_general
from sassmith.rules.linear import Sum, high_word, linear_of
from sassmith.rules.meanings import Comparison, Copy, Extremum, IntegerProduct, Logic, Relation, Select
from sassmith.rules.portable.literals import Immediate, bits_of
from sassmith.rules.portable.notation import (
    ANY32,
    ANY64,
    BEFORE_VOLTA,
    FROM_HOPPER,
    FROM_TURING,
    FROM_VOLTA,
    INTEGER32,
    INTEGER64,
    KEPLER,
    MAXWELL_AND_PASCAL,
)
from sassmith.rules.row import Rule


def is_power_of_two(k: int) -> bool:
    return k.bit_count() == 1


def _log2(k: int) -> int:
    return k.bit_length() - 1


def _sum(result: Register, *terms: tuple[Operand, int], wide: bool = False) -> Sum:
    total = reduce(add, (linear_of(operand, wide=wide) * factor for operand, factor in terms))
    upper = high_word(result)
    assert isinstance(upper, Register)
    return Sum(result, total.terms, total.constant, (upper,) if wide else ())


_COPIES = (
    Rule("copy.pred p, r", lambda p, r: Copy(p, r)),
    Rule("copy.pred p, r", "PSETP.AND.AND p, PT, r, PT, PT"),
    Rule(f"copy.{INTEGER32} d, a", lambda d, a: Copy(d, a)),
    Rule(f"copy.{INTEGER32} d, a", "MOV32I d, a"),
    Rule(f"copy.{INTEGER32} d, a", "LDC d, a"),
    Rule("copy.f32 d, a", lambda a: f"copy.u32 d, {bits_of(a, 32) if isinstance(a, Immediate) else 'a'}"),
    Rule(f"copy.{ANY64} D, A", "ULDC.64 D, A"),
    Rule(f"copy.{ANY64} D, A", "LDCU.64 D, A"),
    Rule(f"copy.{ANY64} D, A", "LDC.64 D, A", targets=FROM_HOPPER),
    Rule(f"copy.{ANY64} D, A", "copy.u32 D.lo, A.lo; copy.u32 D.hi, A.hi"),
    Rule(f"select.{ANY32} d, r, a, b", lambda d, r, a, b: Select(d, a, b, r)),
    Rule(f"select.{ANY64} D, r, A, B", "select.u32 D.lo, r, A.lo, B.lo; select.u32 D.hi, r, A.hi, B.hi"),
)
_SUMS = (
    Rule(f"add.{INTEGER32} d, a, b", "IADD d, a, b", targets=BEFORE_VOLTA),
    Rule(f"add.{INTEGER32} d, a, b", "IADD32I d, a, b", targets=BEFORE_VOLTA),
    Rule(f"add.{INTEGER32} d, a, b", lambda d, a, b: _sum(d, (a, 1), (b, 1)), targets=FROM_VOLTA),
    Rule(f"sub.{INTEGER32} d, a, k", lambda k: f"add.T d, a, {-k % 2**32}"),
    Rule(f"sub.{INTEGER32} d, a, b", "ISUB d, a, b", targets=KEPLER),
    Rule(f"sub.{INTEGER32} d, a, b", "IADD d, -b, a", targets=BEFORE_VOLTA),
    Rule(f"sub.{INTEGER32} d, a, b", lambda d, a, b: _sum(d, (a, 1), (b, -1)), targets=FROM_VOLTA),
    *(
        Rule(
            f"add.{INTEGER64} D, A, B",
            f"{low} D.lo.CC, A.lo, B.lo; IADD.X D.hi, A.hi, B.hi",
            targets=BEFORE_VOLTA,
        )
        for low in ("IADD", "IADD32I")
    ),
    Rule(f"add.{INTEGER64} D, A, B", lambda D, A, B: _sum(D, (A, 1), (B, 1), wide=True), targets=FROM_VOLTA),
    Rule(f"sub.{INTEGER64} D, A, K", lambda K: f"add.T D, A, {-K % 2**64}"),
    Rule(f"sub.{INTEGER64} D, A, B", "ISUB D.lo.CC, A.lo, B.lo; ISUB.X D.hi, A.hi, B.hi", targets=KEPLER),
    Rule(
        f"sub.{INTEGER64} D, A, B",
        "IADD D.lo.CC, A.lo, -B.lo; IADD.X D.hi, A.hi, -B.hi",
        targets=MAXWELL_AND_PASCAL,
    ),
    Rule(f"sub.{INTEGER64} D, A, B", lambda D, A, B: _sum(D, (A, 1), (B, -1), wide=True), targets=FROM_VOLTA),
    Rule(f"neg.{INTEGER32} d, a", "sub.T d, 0, a"),
    Rule(f"neg.{INTEGER64} D, A", "sub.T D, 0, A"),
    Rule("abs.s32 d, a", "IABS d, a"),
    Rule("abs.s32 d, a", "neg.T opposite, a; max.T d, a, opposite"),
    Rule(
        "abs.s64 D, A", "neg.T Opposite, A; lt.s32 is_negative, A.hi, 0; select.T D, is_negative, Opposite, A"
    ),
)
# Maxwell and Pascal multiply halves of words at full rate, and whole words slowly.
_PRODUCTS = (
    Rule(f"mul.{INTEGER32} d, a, k", lambda k: f"shift_left.T d, a, {_log2(k)}", is_power_of_two),
    Rule(f"mul.{INTEGER32} d, a, b", "mad.T d, a, b, 0"),
    Rule(f"mad.{INTEGER32} d, a, k, c", lambda k: f"ISCADD d, a, c, {_log2(k)}", is_power_of_two),
    Rule(
        f"mad.{INTEGER32} d, a, k, c",
        "XMAD low, a, k, c; XMAD.PSL d, a.H1, k, low",
        lambda k: k < 2**16,
        MAXWELL_AND_PASCAL,
    ),
    Rule(
        f"mad.{INTEGER32} d, a, b, c",
        "XMAD low, a, b, c; XMAD.MRG cross, a, b.H1, RZ; XMAD.PSL.CBCC d, a.H1, cross.H1, low",
        targets=MAXWELL_AND_PASCAL,
    ),
    Rule(f"mad.{INTEGER32} d, a, b, c", "IMAD d, a, b, c", targets=KEPLER),
    Rule(
        f"mad.{INTEGER32} d, a, b, c",
        lambda d, a, b, c: IntegerProduct(d, a, b, addend=c),
        targets=FROM_VOLTA,
    ),
    Rule("mul_high.u32 d, a, b", "IMUL.U32.U32.HI d, a, b", targets=KEPLER),
    Rule("mul_high.s32 d, a, b", "IMUL.HI d, a, b", targets=KEPLER),
    Rule(
        "mul_high.u32 d, a, b",
        """XMAD low, a, b, RZ; XMAD cross, a, b.H1, RZ; XMAD high, a.H1, b.H1, RZ;
        XMAD.CHI middle, a.H1, b, low; IADD3.RS d, middle, cross, high""",
        targets=MAXWELL_AND_PASCAL,
    ),
    Rule(
        "mul_high.s32 d, a, b",
        """XMAD low, a, b, RZ; XMAD.U16.S16 cross, a, b.H1, RZ; XMAD.S16.S16.CSFU high, a.H1, b.H1, RZ;
        XMAD.S16.U16.CHI middle, a.H1, b, low; IADD3.RS d, middle, cross, high""",
        targets=MAXWELL_AND_PASCAL,
    ),
    Rule("mul_high.u32 d, a, b", "IMAD.HI.U32 d, a, b, RZ", targets=FROM_TURING),
    Rule("mul_high.s32 d, a, b", "IMAD.HI d, a, b, RZ", targets=FROM_TURING),
    Rule(f"mul_high.{INTEGER32} d, a, b", "mul_wide.T Product, a, b; copy.T d, Product.hi", targets=[70]),
    Rule(f"mul_wide.{INTEGER32} D, a, b", "mul.T D.lo, a, b; mul_high.T D.hi, a, b", targets=BEFORE_VOLTA),
    Rule(f"mul_wide.{INTEGER32} D, a, b", "mad_wide.T D, a, b, 0", targets=FROM_VOLTA),
    Rule(
        f"mad_wide.{INTEGER32} D, a, k, C",
        lambda k, T: (
            f"""shift_right.T high, a, {32 - _log2(k)}; ISCADD D.lo.CC, a, C.lo, {_log2(k)};
        IADD.X D.hi, high, C.hi"""
        ),
        lambda k: is_power_of_two(k) and k < 2**31,
        BEFORE_VOLTA,
    ),
    Rule(
        f"mad_wide.{INTEGER32} D, a, b, C",
        "mul_wide.T Product, a, b; add.u64 D, Product, C",
        targets=BEFORE_VOLTA,
    ),
    Rule(
        f"mad_wide.{INTEGER32} D, a, b, C",
        lambda D, a, b, C, T: IntegerProduct(D, a, b, True, T == "s32", C),
        lambda C: not isinstance(C, Immediate),
        FROM_VOLTA,
    ),
    Rule(f"mul.{INTEGER64} D, A, B", "mad.T D, A, B, 0"),
    Rule(
        f"mad.{INTEGER64} D, A, K, C",
        "mad_wide.u32 D, A.lo, K.lo, C; mad.u32 D.hi, A.hi, K.lo, D.hi",
        lambda K: K < 2**32,
    ),
    Rule(
        f"mad.{INTEGER64} D, A, B, C",
        "mad_wide.u32 D, A.lo, B.lo, C; mad.u32 D.hi, A.lo, B.hi, D.hi; mad.u32 D.hi, A.hi, B.lo, D.hi",
    ),
)
_SHIFTS = (
    Rule(f"shift_left.{INTEGER32} d, a, e", "SHL d, a, e", targets=BEFORE_VOLTA),
    Rule(f"shift_left.{INTEGER32} d, a, e", "SHF.L.U32 d, a, e, RZ", targets=FROM_VOLTA),
    Rule("shift_right.u32 d, a, e", "SHR.U32 d, a, e", targets=BEFORE_VOLTA),
    Rule("shift_right.u32 d, a, e", "SHF.R.U32.HI d, RZ, e, a", targets=FROM_VOLTA),
    Rule("shift_right.s32 d, a, e", "SHR d, a, e", targets=BEFORE_VOLTA),
    Rule("shift_right.s32 d, a, e", "SHF.R.S32.HI d, RZ, e, a", targets=FROM_VOLTA),
    *(
        Rule(
            f"shift_left.{INTEGER64} D, A, e",
            f"{upper} D.hi, A.lo, e, A.hi; shift_left.u32 D.lo, A.lo, e",
            targets=targets,
        )
        for upper, targets in (("SHF.L.U64", BEFORE_VOLTA), ("SHF.L.U64.HI", FROM_VOLTA))
    ),
    Rule("shift_right.u64 D, A, e", "SHF.R.U64 D.lo, A.lo, e, A.hi; shift_right.u32 D.hi, A.hi, e"),
    Rule("shift_right.s64 D, A, e", "SHF.R.S64 D.lo, A.lo, e, A.hi; shift_right.s32 D.hi, A.hi, e"),
)


def _logic(name: str, table: int) -> Iterator[Rule]:
    yield Rule(f"{name}.pred p, r, s", lambda p, r, s: Logic(p, r, s, PT, table))
    yield Rule(f"{name}.pred p, r, s", f"PSETP.{name.upper()}.AND p, PT, r, s, PT")
    yield Rule(f"{name}.{INTEGER32} d, a, b", f"LOP.{name.upper()} d, a, b", targets=BEFORE_VOLTA)
    yield Rule(f"{name}.{INTEGER32} d, a, b", f"LOP32I.{name.upper()} d, a, b", targets=BEFORE_VOLTA)
    yield Rule(f"{name}.{INTEGER32} d, a, b", lambda d, a, b: Logic(d, a, b, RZ, table))
    yield Rule(f"{name}.{INTEGER64} D, A, B", f"{name}.u32 D.lo, A.lo, B.lo; {name}.u32 D.hi, A.hi, B.hi")


def _comparisons(relation: Relation) -> Iterator[Rule]:
    name = relation.lower()
    yield Rule(f"{name}.{INTEGER32} p, a, b", lambda p, a, b, T: Comparison(p, relation, a, b, T == "s32"))
    yield Rule(
        f"{name}.{INTEGER64} p, A, B",
        lambda p, A, B, T: Comparison(p, relation, A, B, T == "s64", is_wide=True),
        lambda A, B: is_general(A) and is_general(B),
    )
    for kind, compare in (("u64", f"ISETP.{relation}.U32"), ("s64", f"ISETP.{relation}")):
        pattern, with_borrow = f"{name}.{kind} p, A, B", f"{compare}.X.AND p, PT, A.hi, B.hi, PT"
        yield Rule(pattern, f"ISUB RZ.CC, A.lo, B.lo; {with_borrow}", targets=KEPLER)
        yield Rule(pattern, f"IADD RZ.CC, A.lo, -B.lo; {with_borrow}", targets=MAXWELL_AND_PASCAL)
        yield Rule(
            pattern,
            f"{name}.u32 is_lower, A.lo, B.lo; {compare}.AND.EX p, PT, A.hi, B.hi, PT, is_lower",
            targets=FROM_VOLTA,
        )


def _extrema(name: str, relation: str) -> Iterator[Rule]:
    yield Rule(f"{name}.{INTEGER32} d, a, b", lambda d, a, b, T: Extremum(d, a, b, name == "max", T == "s32"))
    yield Rule(f"{name}.{INTEGER32} d, a, b", f"{relation}.T is_first, a, b; select.T d, is_first, a, b")
    yield Rule(f"{name}.{INTEGER64} D, A, B", f"{relation}.T is_first, A, B; select.T D, is_first, A, B")


ROWS = (
    *_COPIES,
    *_SUMS,
    *_PRODUCTS,
    *_SHIFTS,
    *_logic("and", 0xC0),
    *_logic("or", 0xFC),
    *_logic("xor", 0x3C),
    Rule("not.pred p, r", "copy.pred p, !r"),
    Rule(f"not.{INTEGER32} d, a", "xor.T d, a, -1"),
    Rule(f"not.{INTEGER64} D, A", "xor.T D, A, -1"),
    *(row for relation in Relation for row in _comparisons(relation)),
    *_extrema("min", "lt"),
    *_extrema("max", "gt"),
)
