"""Turns maxas's spellings of an instruction into the tables' own."""

from __future__ import annotations

import re
from dataclasses import replace

from sassmith.isa.errors import InstructionError
from sassmith.isa.operation import Operation
from sassmith.isa.table import Table

_LONG_MULTIPLY = re.compile(r"((?:@\S+\s+)?XMAD)((?:\.[SU]16){2})?\.(LO|LO2|LO2C)\s+(.*)")
_DEFAULTS = ("32", "RN")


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


def from_maxas(operation: Operation, table: Table) -> Operation:
    """The operation that maxas encodes for this text, in which defaults may be written."""
    if table.takes(operation):
        return operation
    plain = replace(operation, modifiers=tuple(each for each in operation.modifiers if each not in _DEFAULTS))
    return plain if table.takes(plain) else operation
