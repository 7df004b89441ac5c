"""Conversions. Each names both of its types, that of the result first."""

from __future__ import annotations

from typing import Any

import numpy as np

from sassmith.isa.operands import Integer
from sassmith.semantics.arithmetic import conversions
from sassmith.semantics.arithmetic.conversions import FORMATS, INTEGERS, bits_type, source_type
from sassmith.semantics.arithmetic.formats import FP32, FP64, INTEGER_ROUNDINGS, ROUNDINGS, saturate
from sassmith.semantics.binding import Bound
from sassmith.semantics.entry import Evaluate
from sassmith.semantics.entry import define_pre_volta as define
from sassmith.semantics.pre_volta.condition_code import with_flags
from sassmith.semantics.values import Convert, Lanes, Unmodelled

_OFFSETS = {"": 0, ".B0": 0, ".B1": 8, ".B2": 16, ".B3": 24, ".H0": 0, ".H1": 16}


@define("F2F")
def _float_to_float(op: Bound) -> Evaluate:
    """d = a, rounded to the first format from the second. .SAT then clamps it to 0 to 1.

    Within one format, .ROUND, .FLOOR, .CEIL and .TRUNC round to an integer.
    """
    result, source = op.choice(FORMATS), op.choice(FORMATS)
    rounding, saturates, flushes = op.choice(ROUNDINGS), op.flag("SAT"), op.flag("FTZ")
    whole = op.choice({**INTEGER_ROUNDINGS, "ROUND": INTEGER_ROUNDINGS[""], "": None, "PASS": None})
    op.retype(a=source_type(op, source))

    def convert(a: Lanes) -> Lanes:
        bits = result.encode(whole.value(a) if whole else a, rounding)
        bits = FP32.flush(bits) if flushes and result is FP32 else bits
        return result.encode(saturate(result.decode(bits))) if saturates else bits

    if not saturates:
        return conversions.float_converter(op, source, result, convert)
    op.retype(d=bits_type(result.width))
    return convert


@define("F2I")
def _float_to_integer(op: Bound) -> Evaluate:
    """d = a, rounded to an integer and clamped to the type's range.

    A NaN gives 0, or if either type has 64 bits the number with only its highest bit set.
    """
    dtype, source = op.choice(INTEGERS), op.choice(FORMATS)
    is_wide = source is FP64 or np.iinfo(dtype).bits == 64
    return conversions.integer_rounder(op, dtype, source, nan_is_zero=not is_wide)


def _integer_source(op: Bound, dtype: Any) -> Convert:
    """The function from a's bits to its selected part, with its sign applied, as 64 bits."""
    style, width = op.style("a"), np.iinfo(dtype).bits
    if style.suffix not in _OFFSETS or style.sign not in ("", "-") or _OFFSETS[style.suffix] % width:
        raise Unmodelled(f"{op.operation.name} is not modelled with {op.operands['a']} as its a")
    if width == 64 and isinstance(op.operands["a"], Integer):
        raise Unmodelled(f"{op.operation.name} is not modelled with an immediate")
    op.retype(a=bits_type(width))
    offset = _OFFSETS[style.suffix]

    def read(bits: Lanes) -> Lanes:
        value = (bits >> offset).astype(dtype)
        value = value if width == 64 else value.astype(np.int64)
        value = np.abs(value) if style.absolute else value
        return -value if style.sign else value

    return read


@define("I2F")
def _integer_to_float(op: Bound) -> Evaluate:
    """d = the integer a, or the byte or half of it that is selected, rounded to the format."""
    format, dtype, rounding = op.choice(FORMATS), op.choice(INTEGERS), op.choice(ROUNDINGS)
    read = _integer_source(op, dtype)
    op.retype(d=bits_type(format.width))
    if np.iinfo(dtype).bits == 64:
        return lambda a: conversions.from_wide_integer(read(a), format, rounding)
    return lambda a: format.encode(read(a).astype(dtype).astype(np.float64), rounding)


@define("I2I")
def _integer_to_integer(op: Bound) -> Evaluate:
    """d = the integer a, or the byte or half of it that is selected, cut or with .SAT clamped to the type."""
    result, read = op.choice(INTEGERS), _integer_source(op, op.choice(INTEGERS))
    if op.types["a"].registers > 1 or np.iinfo(result).bits == 64:
        raise Unmodelled(f"{op.operation.name} is not modelled")
    limits = np.iinfo(result if op.flag("SAT") else np.int64)
    return with_flags(op, lambda a: read(a).clip(limits.min, limits.max).astype(result).astype(np.uint32))
