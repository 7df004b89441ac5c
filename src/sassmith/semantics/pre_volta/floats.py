"""Floating-point arithmetic and comparisons, and the special function unit."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from sassmith.isa.operands import Memory, Register
from sassmith.semantics.arithmetic import approximate, half, single
from sassmith.semantics.arithmetic.double import DOUBLE, with_nans
from sassmith.semantics.arithmetic.formats import FP32, Rounding, extremum, saturate
from sassmith.semantics.arithmetic.predicates import COMPARISONS, choose, combiner
from sassmith.semantics.binding import OLD, Bound
from sassmith.semantics.entry import Evaluate, Specialize
from sassmith.semantics.entry import define_pre_volta as define
from sassmith.semantics.pre_volta.condition_code import with_flags
from sassmith.semantics.pre_volta.predicates import truth
from sassmith.semantics.values import B32, F32, F64, Lanes, Unmodelled, constant

_REVOLUTIONS_PER_RADIAN = np.float64(np.float32(0.5 / np.pi))

define("FADD32I", type=F32)(single.add)
define("FMUL32I", type=F32)(single.multiply)
define("FFMA32I", type=F32)(single.multiply_add)


def _compare_to_number(op: Bound) -> Evaluate:
    compare, combine, true = op.choice(COMPARISONS), combiner(op), truth(op)
    return with_flags(op, lambda a, b, p: combine(compare(a, b), p) * true)


@define("FSET", type=F32)
def _compare_singles(op: Bound) -> Evaluate:
    """d = all ones, or 1.0 with .BF, if the comparison of a with b, combined with p, holds, or else 0."""
    single.flush_sources(op)
    return _compare_to_number(op)


@define("DSET", type=F64)
def _compare_doubles(op: Bound) -> Evaluate:
    """d = all ones, or 1.0 with .BF, if the comparison of a with b, combined with p, holds, or else 0."""
    return _compare_to_number(op)


@define("FCMP", type=F32)
def _select(op: Bound) -> Evaluate:
    """d = a if the comparison of c with 0 holds, or else b."""
    op.retype(c=single.FLUSHED if op.flag("FTZ") else F32)
    compare = op.choice(COMPARISONS)
    return lambda a, b, c: choose(compare(c, constant(0, np.float32)), a, b)


@define("DMNMX", type=DOUBLE)
def _minimum_or_maximum(op: Bound) -> Evaluate:
    """d = the lesser of a and b if `least`, or else the greater. A NaN loses to a number."""
    return lambda a, b, least: with_nans(d := extremum(least, a, b, False), d)


@define("RRO", type=F32)
def _reduce_range(op: Bound) -> Evaluate:
    """d = a, prepared for MUFU.EX2 (.EX2), or for MUFU.SIN and MUFU.COS of radians (.SINCOS).

    A card gives a format of its own. Here d is a itself, or a in revolutions, which is what MUFU then takes.
    """
    op.is_approximate = True
    if op.choice({"EX2": True, "SINCOS": False}):
        return lambda a: a
    return lambda a: FP32.encode(a * _REVOLUTIONS_PER_RADIAN, Rounding.ZERO)


@define("MUFU")
def _approximate(op: Bound) -> Evaluate:
    """d = a function of a, approximately. .SIN, .COS and .EX2 take the result of an RRO.

    .RCP64H and .RSQ64H take and give the upper words of FP64 numbers. .SAT clamps to 0 to 1.
    """
    evaluate = approximate.approximate(op)
    if any(each.endswith("64H") for each in op.operation.modifiers) or not op.flag("SAT"):
        return evaluate
    return lambda a: FP32.encode(saturate(FP32.decode(evaluate(a))))


@define("FCHK", type=F32)
def _check_division(op: Bound) -> Evaluate:
    """d says that a / b needs the slow path, since an exponent is too near the end of its range."""
    op.choice({"DIVIDE": None})
    return approximate.check_division(op)


def _with_single_constants(op: Bound) -> Bound:
    """Gives `.F32` to a source in a constant bank, which holds one FP32 number for both halves."""
    for name, operand in op.operands.items():
        if isinstance(operand, Memory) and not operand.style.suffix:
            op.operands[name] = replace(operand, style=replace(operand.style, suffix=".F32"))
    return op


def _merger(op: Bound, specialize: Specialize) -> Callable[..., Lanes]:
    """The function from `old` and the sources to d, of which .MRG_H0 or .MRG_H1 writes only that half."""
    kept = op.choice({"": 0, "MRG_H0": 0xFFFF0000, "MRG_H1": 0xFFFF})
    evaluate = specialize(_with_single_constants(op))
    d, pair = op.operands["d"], op.types["d"]
    if not kept or not isinstance(d, Register):
        return lambda old, *sources: evaluate(*sources)
    op.retype(d=B32)
    op.imply(OLD, d)
    return lambda old, *sources: pair.encode(evaluate(*sources)) & ~np.uint32(kept) | old & kept


@define("HADD2 HADD2_32I")
def _add_halves(op: Bound) -> Evaluate:
    """d = a + b, for each half. .MRG_H0 and .MRG_H1 write only that one, and .F32 widens the lower.

    An immediate is written as two numbers, of which `lower` is the second. A constant, like a register with
    `.F32`, is one FP32 number, which is rounded toward zero. That holds for all arithmetic on halves.
    """
    if "FTZ" not in op.operation.modifiers and op.flag("F32"):
        if any(".F32" in str(each) for each in op.operands.values()):
            raise Unmodelled(f"{op.operation.name} is not modelled with an FP32 source")
        half.bind_pairs(_with_single_constants(op))
        op.retype(d=B32)
        wide = single.Arithmetic(op)
        return lambda a, b: wide.add(a[0], b[0])
    add = _merger(op, half.add)
    return lambda a, b, old: add(old, a, b)


@define("HMUL2 HMUL2_32I")
def _multiply_halves(op: Bound) -> Evaluate:
    """d = a * b, for each half. .MRG_H0 and .MRG_H1 write only that one."""
    multiply = _merger(op, half.multiply)
    return lambda a, b, old: multiply(old, a, b)


@define("HFMA2 HFMA2_32I")
def _multiply_add_halves(op: Bound) -> Evaluate:
    """d = a * b + c, rounded once, for each half. .MRG_H0 and .MRG_H1 write only that one."""
    multiply_add = _merger(op, half.multiply_add)
    return lambda a, b, c, old: multiply_add(old, a, b, c, None)


@define("HSET2")
def _compare_halves_to_number(op: Bound) -> Evaluate:
    """Each half of d is all ones, or 1.0 with .BF, if its comparison of a with b, combined with p, holds."""
    return half.compare_to_number(_with_single_constants(op))


@define("HSETP2")
def _compare_halves(op: Bound) -> Evaluate:
    """d and e = the comparisons of the lower and upper halves, each combined with p. .H_AND joins the two."""
    return half.compare_halves(_with_single_constants(op))
