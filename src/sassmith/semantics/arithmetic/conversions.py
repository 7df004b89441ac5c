"""Conversions among integers and floating-point formats."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from sassmith.isa.operands import Integer
from sassmith.semantics.arithmetic.double import KeepsNaN
from sassmith.semantics.arithmetic.formats import (
    BF16,
    E2M1,
    E2M3,
    E3M2,
    E4M3,
    E5M2,
    E8,
    FP16,
    FP32,
    FP64,
    INTEGER_ROUNDINGS,
    ROUNDINGS,
    TF32,
    Format,
    Rounding,
)
from sassmith.semantics.arithmetic.half import Half
from sassmith.semantics.arithmetic.packed import selected_offset
from sassmith.semantics.arithmetic.single import FLUSHED
from sassmith.semantics.binding import Bound
from sassmith.semantics.entry import Evaluate, define
from sassmith.semantics.values import B32, B64, F32, F64, S32, Immediate, Lanes, Unmodelled, ValueType

FORMATS = {"": FP32, "F32": FP32, "F64": FP64, "F16": FP16, "BF16": BF16}
INTEGERS = {"": np.int32} | {
    f"{letter}{width}": np.dtype(f"{kind}{width}").type
    for letter, kind in (("U", "uint"), ("S", "int"))
    for width in (8, 16, 32, 64)
}
_CLAMPS = {
    f"{letter}{width}": (width, low, low + (1 << width) - 1)
    for width in (2, 4, 8, 16)
    for letter, low in (("U", 0), ("S", -1 << width - 1))
}
"""The width and the range of each narrow integer type."""


def source_type(op: Bound, format: Format, *, may_flush: bool = True) -> ValueType:
    """The type of a source that holds one number of the format. .FTZ is for FP32 alone."""
    if format.width == 16:
        return Half("a half", format=format)
    return F64 if format is FP64 else FLUSHED if may_flush and op.flag("FTZ") else F32


def bits_type(width: int) -> ValueType:
    return B64 if width == 64 else B32


def float_converter(op: Bound, source: Format, result: Format, convert: Callable[[Lanes], Lanes]) -> Evaluate:
    """Types the operands. Where either format is FP64, a NaN keeps its sign and the top of its payload."""
    op.retype(d=bits_type(result.width))
    if FP64 not in (source, result):
        return lambda a: convert(a)
    op.retype(a=KeepsNaN("a", op.types["a"].registers, inner=op.types["a"]))

    def evaluate(a: Lanes) -> Lanes:
        bits, nans = convert(a), np.isnan(a)
        if not nans.any():
            return bits
        held = FP64 if source is FP64 else FP32
        payload = a.view(held.dtype).astype(np.uint64) << 64 - held.fraction_bits >> 64 - result.fraction_bits
        quiet = result.largest + 1 | 1 << result.fraction_bits - 1
        return np.where(
            nans, payload.astype(result.dtype) | quiet | np.signbit(a) * result.dtype(result.sign), bits
        )

    return evaluate


@define("F2F UF2F")
def _float_to_float(op: Bound) -> Evaluate:
    """d = a, rounded to the first format from the second."""
    result, source, rounding = op.choice(FORMATS), op.choice(FORMATS), op.choice(ROUNDINGS)
    op.retype(a=source_type(op, source, may_flush=False))
    return float_converter(op, source, result, lambda a: result.encode(a, rounding))


@define("FRND UFRND")
def _round_to_integer(op: Bound) -> Evaluate:
    """d = a, rounded to an integer in its own format."""
    format, rounding = op.choice(FORMATS), op.choice(INTEGER_ROUNDINGS)
    op.retype(a=source_type(op, format))
    return float_converter(op, format, format, lambda a: format.encode(rounding.value(a)))


@define("F2I UF2I")
def _float_to_integer(op: Bound) -> Evaluate:
    """d = a, rounded to an integer and clamped to the type's range."""
    return integer_rounder(op, op.choice(INTEGERS), op.choice(FORMATS), nan_is_zero=op.flag("NTZ"))


def integer_rounder(op: Bound, dtype: Any, source: Format, *, nan_is_zero: bool) -> Evaluate:
    """Types the operands of a conversion to an integer, and returns its evaluation."""
    limits, rounding = np.iinfo(dtype), op.choice(INTEGER_ROUNDINGS)
    op.retype(d=bits_type(limits.bits), a=source_type(op, source))
    register = np.uint64 if limits.bits == 64 else np.uint32
    nan = register(0 if nan_is_zero else 1 << limits.bits - 1)

    def evaluate(a: Lanes) -> Lanes:
        whole = np.maximum(rounding.value(a), limits.min)
        clamped = np.where(whole >= float(limits.max), dtype(limits.max), whole.astype(dtype))
        return np.where(np.isnan(a), nan, clamped.astype(register))

    return evaluate


@define("I2F UI2F I2FP UI2FP")
def _integer_to_float(op: Bound) -> Evaluate:
    """d = the integer a, or the byte or half of it that is selected, rounded to the format."""
    format, dtype, rounding = op.choice(FORMATS), op.choice(INTEGERS), op.choice(ROUNDINGS)
    width, offset = np.iinfo(dtype).bits, selected_offset(op, "a")
    op.retype(d=bits_type(format.width), a=bits_type(width))
    if width < 64:
        return lambda a: format.encode((a >> offset).astype(dtype).astype(np.float64), rounding)

    if isinstance(immediate := op.operands["a"], Integer):  # it holds the upper word
        op.operands["a"] = Integer(immediate.value << 32)
    return lambda a: from_wide_integer(a.view(dtype), format, rounding)


def from_wide_integer(a: Lanes, format: Format, rounding: Rounding) -> Lanes:
    """The bits of an integer of 64 bits, rounded once to the format."""
    high, low = (a >> 32) * 2.0**32, (a & 0xFFFFFFFF).astype(np.float64)
    total = high + low
    return format.encode(total, rounding, low - (total - high))


@define("I2I UI2I", type=S32)
def _clamp(op: Bound) -> Evaluate:
    """d = a, clamped to the range of the first type."""
    _, low, high = op.choice(_CLAMPS)
    op.choice({"S32": None}), op.choice({"SAT": None})
    return lambda a: a.clip(low, high)


class _PackedWord(ValueType):
    """A word of narrow numbers. As an immediate it is written as the FP32 number with those bits."""

    def bits_of(self, immediate: Immediate) -> int:
        return F32.bits_of(immediate)


_PACKED_WORD = _PackedWord("packed numbers")


def _merge(a: Lanes, b: Lanes, c: Lanes, width: int) -> Lanes:
    """The lowest bits of b, then those of a, then c."""
    mask = (1 << width) - 1
    merged: Lanes = b.view(np.uint32) & mask | (a.view(np.uint32) & mask) << width | c << 2 * width
    return merged


@define("I2IP UI2IP")
def _clamp_and_pack(op: Bound) -> Evaluate:
    """d holds b in its lowest bits, then a, each clamped to the first type, and then the lowest bits of c."""
    width, low, high = op.choice(_CLAMPS)
    op.choice({"S32": None}), op.choice({"SAT": None})
    offset = selected_offset(op, "c")
    return lambda a, b, c: _merge(a.clip(low, high), b.clip(low, high), c >> offset, width)


@define("F2IP UF2IP", type=F32)
def _round_and_pack(op: Bound) -> Evaluate:
    """d holds b in its lowest byte, then a, each rounded and clamped to a byte, and then a half of c."""
    width, low, high = op.choice(_CLAMPS)
    op.choice({"F32": None})
    rounding, offset = op.choice(INTEGER_ROUNDINGS), selected_offset(op, "c")
    op.retype(d=B32, c=_PACKED_WORD)
    nan = 0 if op.flag("NTZ") else 0x80

    def convert(value: Lanes) -> Lanes:
        return np.where(np.isnan(value), nan, rounding.value(value).clip(low, high)).astype(np.int32)

    return lambda a, b, c: _merge(convert(a), convert(b), c >> offset, width)


_PACKED = {"F16": FP16, "BF16": BF16, "TF32": TF32, "E5M2": E5M2, "E4M3": E4M3}
_PACKED |= {"E3M2": E3M2, "E2M3": E2M3, "E2M1": E2M1, "E8": E8}
_LAYOUTS = {
    "PACK_AB": [(32, 16)],
    "PACK_B": [(32, TF32.width)],
    "MERGE_C": [(32, 16)],
    "PACK_AB_MERGE_C": [(32, 8), (32, 4)],
    "UNPACK_B": [(8, 16), (4, 16)],
    "UNPACK_B_MERGE_C": [(16, 8), (16, 4)],
}
"""The bits that a source and a result may take up."""


@define("F2FP UF2FP", type=F32)
def _convert_and_pack(op: Bound) -> Evaluate:
    """Converts to the first format from the second, and packs the results, with the last one lowest.

    .PACK_AB converts two sources, and .UNPACK_B both numbers in one. .MERGE_C fills the upper half from the
    last source. .RELU raises negative numbers to 0, and .SATFINITE lowers the largest to a finite number.
    """
    result, source = op.choice({"": FP16} | _PACKED), op.choice({"": FP32, "F32": FP32} | _PACKED)
    layout, convert = op.choice({name: name for name in _LAYOUTS}), _packed_converter(op, result)
    narrow, wide = (8 if each.width == 6 else each.width for each in (source, result))
    last = "c" if "c" in op.operands else "b"
    # Compilers never merge anything with 4-bit numbers, so nothing shows where it would go.
    if (narrow, wide) not in _LAYOUTS[layout] or (wide == 4 and op.uses(last)):
        raise Unmodelled(f"{op.operation.name} is not modelled with these operands")
    # Nor do they widen to BF16 anything but a scale.
    if layout == "UNPACK_B" and (result is BF16) != (source is E8):
        raise Unmodelled(f"{op.operation.name} is not modelled")
    offset = selected_offset(op, last)
    packed = [last] * layout.endswith("MERGE_C") + (["a", "b"] if layout.startswith("UNPACK") else [])
    op.retype(d=B32, **dict.fromkeys(packed, _PACKED_WORD))

    def unpack(word: Lanes) -> Any:
        return convert(source.decode(word)) | convert(source.decode(word >> narrow)) << wide

    evaluations: dict[str, Evaluate] = {
        "PACK_AB": lambda a, b: convert(b) | convert(a) << wide,
        "PACK_B": lambda b: convert(b) << 32 - wide,
        "MERGE_C": lambda a, b: convert(a) | b >> offset << 16,
        "PACK_AB_MERGE_C": lambda a, b, c: _merge(convert(a), convert(b), c >> offset, wide),
        "UNPACK_B": lambda b: unpack(b >> offset),
        "UNPACK_B_MERGE_C": lambda a, b: unpack(a) | b >> offset << 16,
    }
    return evaluations[layout]


def _packed_converter(op: Bound, format: Format) -> Callable[[Lanes], Lanes]:
    """The function from numbers to their bits in the format, as F2FP's modifiers want them."""
    rounding, floor, finite = op.choice(ROUNDINGS), op.flag("RELU"), op.flag("SATFINITE")
    if (format.specials == 0 and not finite) or (format is E8 and (floor or rounding is Rounding.NEAREST)):
        raise Unmodelled(f"{op.operation.name} is not modelled")
    largest = format.largest_value

    def convert(value: Lanes) -> Lanes:
        bits = format.encode(value.clip(-largest, largest) if finite else value, rounding)
        if floor:
            return np.where(bits >= format.sign, 0, bits)
        # With no infinity, what overflows in either direction is the one NaN.
        return np.where(bits & format.nan == format.nan, format.nan, bits) if format.specials else bits

    return convert
