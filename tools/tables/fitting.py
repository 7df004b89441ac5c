"""Turns the effect of single bit flips on a number into a field."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import replace

from sassmith.isa.field import Field, FloatFormat
from sassmith.isa.operands import PLAIN, ZERO, NotANumber, Operand, Real, Register, RegisterFile
from sassmith.isa.slot import parts_of
from tools.tables.probing import bits_of

_ZERO_CODES = {
    RegisterFile.GENERAL: 255,
    RegisterFile.UNIFORM: 255,
    RegisterFile.PREDICATE: 7,
    RegisterFile.UNIFORM_PREDICATE: 7,
}
_NARROW_UNIFORM_BITS = 6
"""Before sm_100, where URZ is 63."""
_FORMAT_BITS = {FloatFormat.F16: 16, FloatFormat.BF16: 16, FloatFormat.F32: 32, FloatFormat.F64: 32}

Number = int | Real | NotANumber


def numbers_of(operand: Operand) -> list[Number]:
    """The operand's numbers, with RZ and its kin as the codes that they have."""
    if isinstance(operand, Real | NotANumber):
        return [replace(operand, style=PLAIN)]
    return [
        part if isinstance(part, int) else _ZERO_CODES[part.file] if part.index == ZERO else part.index
        for part in parts_of(operand)
    ]


def fit_field(base: int, operand: Operand, part: int, flipped: Mapping[int, Number]) -> Field | None:
    """The field that explains the number read after flipping each bit, or None if it is not binary."""
    number = numbers_of(operand)[part]
    if not isinstance(number, int):
        return _fit_float(base, number, flipped)
    holder = parts_of(operand)[part]
    if not flipped:
        return Field(bias=holder.index if isinstance(holder, Register) else number)
    if not all(isinstance(other, int) for other in flipped.values()):
        return None
    zero = _ZERO_CODES.get(holder.file) if isinstance(holder, Register) else None
    if (
        isinstance(holder, Register)
        and holder.file is RegisterFile.UNIFORM
        and len(flipped) <= _NARROW_UNIFORM_BITS
    ):
        wide, zero = zero, (1 << _NARROW_UNIFORM_BITS) - 1
        number = zero if number == wide else number
        flipped = {bit: zero if other == wide else other for bit, other in flipped.items()}
    # What setting each bit adds: a power of two, negative for a sign bit or an inverted bit.
    weights = {
        bit: (other - number) * (-1 if base & bit else 1)
        for bit, other in flipped.items()
        if isinstance(other, int)
    }
    bits = sorted(weights, key=lambda bit: abs(weights[bit]))
    shift = abs(weights[bits[0]]).bit_length() - 1
    if any(abs(weights[bit]) != 1 << shift + place for place, bit in enumerate(bits)):
        return None
    if isinstance(holder, Register) and holder.file is RegisterFile.PREDICATE and len(bits) < 3:
        return None  # some of a predicate's bits: listing their codes finds PT among them
    negative = sum(1 << place for place, bit in enumerate(bits) if weights[bit] < 0)
    signed = len(bits) > 1 and negative == 1 << len(bits) - 1 and not isinstance(holder, Register)
    invert = 0 if signed else negative
    bias = number - Field(_runs(bits), shift, signed, invert).read(base)
    has_zero = zero == (1 << len(bits)) - 1
    return Field(_runs(bits), shift, signed, invert, bias, has_zero and not shift)


def _fit_float(base: int, number: Real | NotANumber, flipped: Mapping[int, Number]) -> Field | None:
    if not isinstance(number, Real) or not math.isfinite(number.value):
        return None
    bits = list(bits_of(sum(flipped)))
    for format, width in _FORMAT_BITS.items():
        if not bits or len(bits) > width:
            continue
        field = Field(_runs(bits), width - len(bits), format=format)  # a short one lacks the lowest bits
        if all(
            field.immediate(field.read(base ^ bit)) == other for bit, other in [(0, number), *flipped.items()]
        ):
            return field
    return None


def _runs(bits: list[int]) -> tuple[tuple[int, int], ...]:
    runs: list[tuple[int, int]] = []
    for position in (bit.bit_length() - 1 for bit in bits):
        if runs and sum(runs[-1]) == position:
            runs[-1] = (runs[-1][0], runs[-1][1] + 1)
        else:
            runs.append((position, 1))
    return tuple(runs)
