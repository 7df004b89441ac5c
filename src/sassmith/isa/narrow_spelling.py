"""The ways in which nvdisasm spells the instructions of Kepler, Maxwell and Pascal unlike later ones."""

from __future__ import annotations

from dataclasses import replace

from sassmith.isa.operands import Integer
from sassmith.isa.operation import Operation

_SIGN = 1 << 19


def spell(operation: Operation) -> str:
    return str(_with_addend(operation, range(-_SIGN, 0), 2 * _SIGN))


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
