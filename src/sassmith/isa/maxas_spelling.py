"""Turns maxas's spellings of an instruction into the tables' own."""

from __future__ import annotations

import ctypes
import re
from collections.abc import Iterator
from dataclasses import replace

from sassmith.isa.errors import InstructionError
from sassmith.isa.operands import Integer, Operand, Real, Register, Style
from sassmith.isa.operation import Operation

_LONG_MULTIPLY = re.compile(r"((?:@\S+\s+)?XMAD)((?:\.[SU]16){2})?\.(LO|LO2|LO2C)\s+(.*)")
_DEFAULTS = ("32", "RN")
_SAME_BITS = {("LDG", "CS"): "CI", ("STG", "CI"): "CS"}
"""maxas takes the names of a store's cache policies on a load, and the reverse."""
_IGNORED = {"LDS": ("CI",), "STS": ("U",), "LD": ("CI",), "LDG": ("CI",)}
"""maxas or KeplerAs reads these, and has no bit to set for them."""


def long_multiply(instruction: str) -> list[str]:
    """The XMADs that one of maxas's macros for a product of 32 bits stands for, or else the instruction."""
    macro = _LONG_MULTIPLY.fullmatch(instruction)
    if not macro:
        return [instruction]
    head, kind, operands = (
        macro[1] + (macro[2] or ""),
        macro[3],
        [each.strip() for each in macro[4].split(",")],
    )
    if len(operands) != 4 + (kind == "LO"):
        usage = "d, a, b, c, scratch" if kind == "LO" else "d, a, b, c"
        raise InstructionError(f"XMAD.{kind} takes the operands {usage}")
    result, a, b, c = operands[:4]
    if result == a:
        raise InstructionError(
            f"XMAD.{kind} writes {result} before it has read all of it", help="use another"
        )
    low = f"{head} {result}, {a}, {b}, {c}"
    if kind == "LO":
        scratch = operands[4]
        return [
            f"{head}.MRG {scratch}, {a}, {b}.H1, RZ",
            low,
            f"{head}.PSL.CBCC {result}, {a}.H1, {scratch}.H1, {result}",
        ]
    halves = f"{a}.H1, {b}" if kind == "LO2" else f"{a}, {b}.H1"
    return [low, f"{head}.PSL {result}, {halves}, {result}"]


def maxas_readings(operation: Operation) -> Iterator[Operation]:
    """What maxas may mean by this text, in which defaults may be written or left out, likeliest first."""
    yield operation
    operation = _with_plain_operands(operation)
    mnemonic, written = operation.mnemonic, operation.modifiers
    if mnemonic == "XMAD" and written[:2] == ("U16", "U16"):
        written = written[2:]
    renamed = tuple(_SAME_BITS.get((mnemonic, name), name) for name in written)
    ignored = tuple(name for name in written if name not in _IGNORED.get(mnemonic, ()))
    for names in (written, renamed, ignored):
        plain = tuple(name for name in names if name not in _DEFAULTS)
        yield from (replace(operation, modifiers=each) for each in (names, plain, (*names, "32")))
    match operation.operands:
        # Kepler's subtraction from an immediate has a name of its own.
        case (result, Register(style=Style(sign="-")) as a, Integer() as b) if mnemonic == "IADD":
            yield replace(operation, mnemonic="ISUB", operands=(result, b, replace(a, style=Style())))


def _with_plain_operands(operation: Operation) -> Operation:
    """A register's low half needs no suffix, and MOV32I takes a float for its bits."""

    def plain(operand: Operand) -> Operand:
        if isinstance(operand, Register) and operand.style.suffix in (".H0", ".B0"):
            return replace(operand, style=replace(operand.style, suffix=""))
        if isinstance(operand, Real) and operation.mnemonic == "MOV32I":
            return Integer(ctypes.c_uint32.from_buffer(ctypes.c_float(operand.value)).value)
        return operand

    return replace(operation, operands=tuple(map(plain, operation.operands)))
