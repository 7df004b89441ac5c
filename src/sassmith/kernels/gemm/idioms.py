"""Short sequences that the kernels share."""

from __future__ import annotations

from typing import Any

from sassmith.builder import PT, RZ, Address, Builder, Constant, Value, desc
from sassmith.builder.memory import Bracketed

_AND, _XOR = 0xC0, 0x3C  # LOP3's tables for a & b and a ^ b


def begin(name: str, target: str, **attributes: Any) -> Builder:
    """A kernel that waits for the stream's earlier work itself, so that its launch can overlap that work."""
    k = Builder(name, target, **attributes)
    k.ACQBULK()
    return k


def special(k: Builder, name: str) -> Value:
    value = k.reg(name.lower().replace(".", "_"))
    k.S2R(value, f"SR_{name}")
    return value


def load(k: Builder, parameter: Constant) -> Value:
    value = k.reg(parameter.name, *([2] if parameter.size == 8 else []))
    k.LDC[sized(value)](value, parameter)
    return value


def sized(value: Value) -> int | str:
    """The modifier of an access that moves the value."""
    return 32 * value.width if value.width > 1 else ""


def bits(k: Builder, value: Value, lowest: int, count: int) -> Value:
    return masked(k, shifted(k, value, 1 << lowest) if lowest else value, 1 << count)


def less(k: Builder, value: Value, limit: Value | int) -> Value:
    holds = k.pred("less")
    k.ISETP.LT.AND(holds, PT, value, limit, PT)
    return holds


def divide(k: Builder, dividend: Value, divisor: Value) -> tuple[Value, Value]:
    """The quotient and remainder, for a quotient below 2 ** 21, which a float estimates to within one."""
    quotient, remainder, estimate, scale = map(k.reg, ["quotient", "remainder", "estimate", "scale"])
    k.I2FP.F32.U32(scale, divisor)
    k.I2FP.F32.U32(estimate, dividend)
    k.MUFU.RCP(scale, scale)
    k.FMUL(estimate, estimate, scale)
    k.F2I.U32.TRUNC.NTZ(quotient, estimate)
    k.IMAD(remainder, quotient, divisor, RZ)
    k.IADD3(remainder, dividend, -remainder, RZ)
    with k.guard(less(k, remainder, RZ)):
        k.IADD3(quotient, quotient, -1, RZ)
        k.IADD3(remainder, remainder, divisor, RZ)
    with k.guard(~less(k, remainder, divisor)):
        k.IADD3(quotient, quotient, 1, RZ)
        k.IADD3(remainder, remainder, -divisor, RZ)
    return quotient, remainder


def shifted(k: Builder, value: Value, count: int) -> Value:
    """The value divided by `count`, which is a power of two."""
    quotient = k.reg("quotient")
    k.SHF.R.U32.HI(quotient, RZ, count.bit_length() - 1, value)
    return quotient


def masked(k: Builder, value: Value, count: int) -> Value:
    """The value modulo `count`, which is a power of two."""
    remainder = k.reg("remainder")
    k.LOP3.LUT(remainder, value, count - 1, RZ, _AND, ~PT)
    return remainder


def flip(k: Builder, result: Value, value: Value, mask: Value | int) -> None:
    k.LOP3.LUT(result, value, mask, RZ, _XOR, ~PT)


def add_exactly(k: Builder, total: Value, lost: Value, term: Value) -> None:
    """Knuth's two-sum: what rounding takes from the total is added to `lost`."""
    new, part, rest = map(k.reg, ["new", "part", "rest"])
    k.FADD(new, total, term)
    k.FADD(part, new, -total)
    k.FADD(rest, new, -part)
    k.FADD(rest, total, -rest)
    k.FADD(part, term, -part)
    k.FADD(part, part, rest)
    k.FADD(lost, lost, part)
    k.MOV(total, new)


def restore_lost(k: Builder, total: Value, lost: Value) -> None:
    """Adds `lost` back to the total. After an overflow it is a NaN, which must not replace an infinity."""
    is_number = k.pred("is_number")
    k.FSETP.NUM.AND(is_number, PT, lost, lost, PT)
    k.FADD(total, total, lost, guard=is_number)


def at(k: Builder, address: Value | Address) -> Bracketed:
    """The operand for that address of global memory."""
    return desc[k.descriptor][address]
