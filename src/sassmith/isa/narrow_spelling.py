"""The ways in which nvdisasm spells the instructions of Kepler, Maxwell and Pascal unlike later ones."""

from __future__ import annotations

from dataclasses import replace

from sassmith.isa.memo import Memo
from sassmith.isa.operands import Integer, Operand, Register
from sassmith.isa.operation import Operation
from sassmith.isa.word import KEPLER_WORDS, WordFormat

_SIGN = 1 << 19
# These write `c[0x0] [0x140]` for a constant of which they can read a part.
_SPACED = frozenset({"F2I", "I2F", "I2I", "XMAD"})


def _spell_operand(operand: Operand) -> str:
    """A register's suffix comes inside its bars and before `.reuse`."""
    if type(operand) is not Register or not operand.style.suffix:
        return str(operand)
    return replace(operand.style, suffix="").around(operand.name + operand.style.suffix)


_TEXTS = Memo(_spell_operand)


def spell(operation: Operation, format: WordFormat) -> str:
    shown = _with_addend(operation, range(-_SIGN, 0), 2 * _SIGN)
    mnemonic, texts = shown.mnemonic, _TEXTS.of_each(shown.operands)
    if mnemonic in _SPACED or (
        mnemonic == "F2F" and (format is KEPLER_WORDS or _source_type(shown) == "F16")
    ):
        spaced = texts[:3] if mnemonic == "XMAD" else texts
        texts[: len(spaced)] = [text.replace("][", "] [") for text in spaced]
    elif mnemonic in ("BRX", "JMX") and len(texts) > 1 and type(shown.operands[-2]) is Register:
        texts[-2:] = [" ".join(texts[-2:])]
    name = ".".join((mnemonic, *shown.modifiers))
    space = "" if "QRY1" in shown.modifiers else " "
    text = f"{name}{space}{', '.join(texts)}" if texts else name
    if shown.guard:
        text = f"@{_TEXTS[shown.guard]} {text}"
    return f"{text} {shown.hidden}" if shown.hidden else text


def _source_type(conversion: Operation) -> str:
    return [name for name in ("", *conversion.modifiers) if name in ("", "F16", "F32", "F64")][-1]


def as_meant(written: Operation) -> Operation:
    return _with_addend(written, range(_SIGN, 2 * _SIGN), -2 * _SIGN)


def _with_addend(operation: Operation, changed: range, change: int) -> Operation:
    """IADD3's immediate has a sign, but nvdisasm prints its 20 bits as if it had none: -5 is 0xffffb."""
    if operation.mnemonic != "IADD3" or len(operation.operands) != 4:
        return operation
    result, a, b, c = operation.operands
    if type(b) is not Integer or b.decimal or b.value not in changed:
        return operation
    return replace(operation, operands=(result, a, Integer(b.value + change, b.style), c))
