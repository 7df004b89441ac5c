"""IMAD.MOV, IMAD.IADD and IMAD.SHL: spellings that nvdisasm picks by operand values, not by a bit."""

from __future__ import annotations

from sassmith.isa.errors import InstructionError
from sassmith.isa.operands import ZERO, Integer, Memory, Operand, Register, RegisterFile

_CONDITIONS = {
    "MOV": "the product is zero, or a copy with nothing added",
    "IADD": "the multiplier is 1",
    "SHL": "the multiplier is a power of two and nothing is added",
}
_NOT_PRINTED_AS_SHIFTS = (1 << 16, 1 << 31)


def spell_modifiers(
    mnemonic: str, modifiers: tuple[str, ...], operands: tuple[Operand, ...]
) -> tuple[str, ...]:
    """The modifiers as nvdisasm prints them."""
    if mnemonic != "IMAD" or modifiers not in ((), ("U32",)) or len(operands) != 4:
        return modifiers
    for operand in operands:
        register = operand.selector if isinstance(operand, Memory) else operand
        if isinstance(register, Register) and register.file is RegisterFile.UNIFORM:
            return modifiers
    fitting = _fitting(operands)
    multiplier = operands[2]
    if not fitting or (fitting == ["SHL"] and getattr(multiplier, "value", 0) in _NOT_PRINTED_AS_SHIFTS):
        return modifiers
    return (fitting[0], *modifiers)


def strip_alias(mnemonic: str, modifiers: tuple[str, ...], operands: tuple[Operand, ...]) -> tuple[str, ...]:
    """The modifiers that are encoded. An alias that misdescribes its operands is refused."""
    if mnemonic != "IMAD" or not modifiers or modifiers[0] not in _CONDITIONS:
        return modifiers
    alias = modifiers[0]
    if len(operands) == 4 and alias not in _fitting(operands):
        raise InstructionError(
            f"IMAD.{alias} is the spelling of an IMAD where {_CONDITIONS[alias]}",
            help=f"delete .{alias} to multiply and add these operands",
            modifier=alias,
        )
    return modifiers[1:]


def _fitting(operands: tuple[Operand, ...]) -> list[str]:
    _, a, b, c = operands
    multiplier = b.value if isinstance(b, Integer) else None
    fitting = []
    if _is_zero(a) or _is_zero(b) or multiplier == 0 or (multiplier == 1 and _is_zero(c)):
        fitting.append("MOV")
    if multiplier == 1:
        fitting.append("IADD")
    if multiplier is not None and multiplier > 0 and multiplier.bit_count() == 1 and _is_zero(c):
        fitting.append("SHL")
    return fitting


def _is_zero(operand: Operand) -> bool:
    return isinstance(operand, Register) and operand.index == ZERO
