"""The immediates of portable operations, and their bits."""

from __future__ import annotations

import math
import struct

from sassmith.isa.errors import InstructionError
from sassmith.isa.operands import Integer, NotANumber, Operand, Real

Immediate = Integer | Real | NotANumber


def integer(value: int, bits: int) -> Integer:
    """The immediate with these low bits, as the number nearest to zero, which fits the most fields."""
    half = 1 << bits - 1
    return Integer((value + half) % (2 * half) - half)


def bits_of(immediate: Immediate, bits: int) -> int:
    """The unsigned number that a register, or a pair, holds for the immediate."""
    if isinstance(immediate, Real):
        return int.from_bytes(struct.pack("<f" if bits == 32 else "<d", immediate.value), "little")
    return (immediate.bits if isinstance(immediate, NotANumber) else immediate.value) % (1 << bits)


def as_literal(operand: Operand, bits: int, is_float: bool) -> Operand:
    """An immediate in the one form that rows see for its type. Other operands stay as they are."""
    if not isinstance(operand, Immediate):
        return operand
    if not is_float:
        if not isinstance(operand, Integer) or not -(1 << bits - 1) <= operand.value < 1 << bits:
            raise InstructionError(f"{operand} is not an integer of {bits} bits")
        return integer(operand.value, bits)
    if isinstance(operand, NotANumber):
        infinity = bits_of(Real(math.inf), bits)
        if not infinity < operand.bits % (1 << bits - 1) or operand.bits >> bits:
            raise InstructionError(f"{operand.bits:#x} is not a NaN in f{bits}")
        return operand
    if isinstance(operand, Integer) and not operand.decimal:
        raise InstructionError(f"{operand} is not a floating-point number", help="write its value in decimal")
    code = "f" if bits == 32 else "d"
    try:
        return Real.of(struct.unpack(f"<{code}", struct.pack(f"<{code}", operand.value))[0])
    except OverflowError:
        raise InstructionError(f"{operand} is too large for f{bits}") from None
