"""Arithmetic on FP16 and BF16 numbers, two to a register."""

from __future__ import annotations

import re
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from sassmith.isa.operands import Integer, NotANumber, Real, Style
from sassmith.semantics.arithmetic.formats import BF16, FP16, FP32, Format, Rounding
from sassmith.semantics.arithmetic.predicates import COMPARISONS, combiner
from sassmith.semantics.arithmetic.single import Arithmetic, extremum_finder
from sassmith.semantics.binding import Bound
from sassmith.semantics.entry import Evaluate, define
from sassmith.semantics.values import B32, F32, Convert, Immediate, Lanes, Unmodelled, ValueType, constant

_OUT_OF_BOUNDS = 0x7FF7
_HALVES = {"": (0, 16), ".H0_H0": (0,), ".H1_H1": (16,), ".H0_NH1": (16, 0)}


@dataclass(frozen=True)
class Half(ValueType):
    """One 16-bit number, in the lower half of a register or with `.H1` the upper, read as a float32."""

    format: Format = FP16
    flushes: bool = False

    def bits_of(self, immediate: Immediate) -> int:
        if isinstance(immediate, Real) or (isinstance(immediate, Integer) and immediate.decimal):
            return int(self.format.encode(constant(immediate.value, np.float64)).item())
        return super().bits_of(immediate)

    def decoder(self, style: Style) -> Convert | None:
        super().decoder(Style(suffix=style.suffix.removesuffix(".H1")))
        offset = 16 if style.suffix else 0
        return lambda bits: self.read(bits >> offset, style)

    def read(self, bits: Lanes, style: Style) -> Lanes:
        """The numbers in the lowest 16 bits, with the style's sign."""
        if style.absolute:
            bits = bits & 0x7FFF
        if self.flushes:
            bits = self.format.flush(bits)
        return self.format.decode(bits ^ 0x8000 if style.sign else bits)


@dataclass(frozen=True)
class _Pair(Half):
    """Both numbers of a register, along a new first axis, whose length is 1 if a selector repeats one."""

    def decoder(self, style: Style) -> Convert | None:
        if style.suffix == ".F32":
            return lambda bits: self.read(self.format.encode(FP32.decode(bits), Rounding.ZERO)[None], style)
        if style.suffix not in _HALVES:
            raise Unmodelled(f"{style.around('x')} is not modelled as {self.name}")
        offsets = np.array(_HALVES[style.suffix], np.uint32)[:, None, None]
        if style.suffix == ".H0_NH1":
            return lambda bits: self.read((bits ^ 1 << 31) >> offsets, style)
        return lambda bits: self.read(bits >> offsets, style)

    def encode(self, value: Any) -> Any:
        return value[0] | value[-1] << 16


def bind_pairs(op: Bound) -> Format:
    """Types the operands as pairs, and joins two immediates, the upper first, into one operand."""
    format = BF16 if op.flag("BF16_V2") else FP16
    flushes = any(name in op.operation.modifiers for name in ("FTZ", "FMZ"))
    pair = _Pair("a pair of halves", format=format, flushes=flushes)
    names = [name for name in ("a", "b", "c", "lower") if name in op.operands]
    op.retype(**dict.fromkeys([*names, *(["d"] if op.types["d"].kind is B32.kind else [])], pair))
    for name, following in pairwise(names):
        upper, lower = op.operands[name], op.operands[following]
        if isinstance(upper, Integer | Real | NotANumber) and isinstance(lower, Integer | Real | NotANumber):
            op.operands[name] = Integer(pair.bits_of(upper) << 16 | pair.bits_of(lower))
            if following != "lower":
                op.operands[following], op.positions[following] = op.operands["lower"], op.positions["lower"]
            del op.operands["lower"], op.positions["lower"]
            break
    return format


@define("HADD2")
def add(op: Bound) -> Evaluate:
    """d = a + b, for each half. With .F32, d is the FP32 sum of the lower halves.

    An immediate is written as two numbers, of which `lower` is the second.
    """
    format = bind_pairs(op)
    if op.flag("F32"):
        if not re.search(r"\.H(.)_H\1", str(op.operands["b"])) or "FTZ" in op.operation.modifiers:
            raise Unmodelled(f"{op.operation.name} is not modelled with {op.operands['b']} as its b")
        if op.uses("a") and not op.target.halves_take_fp32:
            raise Unmodelled(f"{op.operation.name} is not modelled with {op.operands['a']} as its a")
        op.retype(d=B32)
        wide = Arithmetic(op)
        return lambda a, b: wide.add(a[0], b[0])
    arithmetic = Arithmetic(op, format)
    return lambda a, b: arithmetic.add(a, b)


@define("HMUL2")
def multiply(op: Bound) -> Evaluate:
    """d = a * b, for each half."""
    arithmetic = Arithmetic(op, bind_pairs(op))
    return lambda a, b: arithmetic.multiply(a, b)


@define("HFMA2")
def multiply_add(op: Bound) -> Evaluate:
    """d = a * b + c, rounded once, for each half.

    .RELU raises a negative result to 0 if `clamps`. .OOB gives 0 if a or b is the NaN with which a tensor
    copy fills what lies out of bounds.
    """
    op.flag("MMA")  # this names the pipe
    format = bind_pairs(op)
    arithmetic, floor, bounded = Arithmetic(op, format), op.flag("RELU"), op.flag("OOB")
    filler = format.decode(constant(_OUT_OF_BOUNDS)).view(np.uint32)

    def evaluate(a: Lanes, b: Lanes, c: Lanes, clamps: Lanes | None) -> Lanes:
        bits = arithmetic.fuse(a, b, c)
        for factor in (a, b) * bounded:
            bits = np.where(np.abs(factor).view(np.uint32) == filler, 0, bits)
        if floor:
            bits = np.where((bits >= format.sign) & (True if clamps is None else clamps), 0, bits)
        return bits

    return evaluate


@define("HMNMX2")
def _minimum_or_maximum(op: Bound) -> Evaluate:
    """d = the lesser of a and b if `least`, or else the greater, for each half, with the rules of FMNMX."""
    op.flag("FTZ")
    find = extremum_finder(op, bind_pairs(op))
    return lambda a, b, least: find(least, a, b)


@define("VHMNMX")
def _minimum_or_maximum_of_three(op: Bound) -> Evaluate:
    """d = the least of a, b and c if `least`, or else the greatest, for each half."""
    op.flag("FTZ")
    find = extremum_finder(op, bind_pairs(op))
    return lambda a, b, c, least: find(least, a, b, c)


@define("HSET2")
def compare_to_number(op: Bound) -> Evaluate:
    """Each half of d is all ones, or 1.0 with .BF, if its comparison of a with b, combined with p, holds."""
    op.flag("FTZ")
    format, compare, combine = bind_pairs(op), op.choice(COMPARISONS), combiner(op)
    true = format.encode(constant(1, np.float32)) if op.flag("BF") else constant(0xFFFF)
    return lambda a, b, p: np.array(combine(compare(a, b), p), ndmin=3) * true


@define("HSETP2")
def compare_halves(op: Bound) -> Evaluate:
    """d and e = the comparisons of the lower and upper halves, each combined with p.

    With .H_AND, d is for both comparisons together, and e for the negation of that.
    """
    op.flag("FTZ")
    bind_pairs(op)
    compare, combine, together = op.choice(COMPARISONS), combiner(op), op.flag("H_AND")

    def evaluate(a: Lanes, b: Lanes, p: Lanes) -> Any:
        first, second = compare(a[0], b[0]), compare(a[-1], b[-1])
        if together:
            first, second = first & second, ~(first & second)
        return combine(first, p), combine(second, p)

    return evaluate


def _mixed(op: Bound) -> Half:
    return Half("a half", format=BF16 if op.flag("BF16") else FP16)


@define("FHADD UFHADD", type=F32)
def _add_to_single(op: Bound) -> Evaluate:
    """d = a + b, where a is a half and the others are FP32."""
    op.retype(a=_mixed(op))
    arithmetic = Arithmetic(op)
    return lambda a, b: arithmetic.add(a, b)


@define("FHFMA UFHFMA", type=F32)
def _multiply_add_to_single(op: Bound) -> Evaluate:
    """d = a * b + c, rounded once, where a and b are halves and the others are FP32."""
    op.retype(**dict.fromkeys("ab", _mixed(op)))
    arithmetic = Arithmetic(op)
    return lambda a, b, c: arithmetic.fuse(a, b, c)
