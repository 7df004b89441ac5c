"""The spellings of a copy: instructions whose result is an operand or a constant, bit for bit."""

from __future__ import annotations

import struct
from collections.abc import Sequence
from typing import NamedTuple

from sassmith.isa.operands import (
    PLAIN,
    ZERO,
    Integer,
    Keyword,
    Memory,
    Operand,
    Real,
    Register,
    RegisterFile,
    with_reuse,
)
from sassmith.isa.operation import Operation
from sassmith.isa.reference import Reference
from sassmith.semantics.operations import is_indexed, is_misaligned_load, sets_condition_code

TRUTH_TABLES = (0xF0, 0xCC, 0xAA)
"""These are the truth tables of the three inputs of LOP3 and PLOP3."""
_ALL_LANES = 0xF
_ALL_BITS = 0xFFFFFFFF
_PREDICATES = (RegisterFile.PREDICATE, RegisterFile.UNIFORM_PREDICATE)


class Move(NamedTuple):
    """What an instruction puts in its first operand. Exactly one of the two fields is set."""

    source: int | None = None
    """This is the position of the register, constant of a bank or symbol that is copied."""
    constant: int | None = None
    """This is what each register of the result gets, or 0 or 1 for a predicate."""


def move_of(operation: Operation) -> Move | None:
    """What the first operand receives, if copying it is all that the instruction does under its guard."""
    found = _move(operation.mnemonic, operation.modifiers, operation.operands)
    if found is None or operation.hidden or is_misaligned_load(operation) or sets_condition_code(operation):
        return None
    if found.source is None or isinstance(operand := operation.operands[found.source], Reference):
        return found
    if isinstance(operand, Register):
        operand = with_reuse(operand, False)
    if not isinstance(operand, Register | Integer | Memory) or operand.style != PLAIN:
        return None
    if isinstance(operand, Integer):
        return Move(constant=operand.value & _ALL_BITS)
    if isinstance(operand, Memory):
        is_fixed = operand.space == "c" and isinstance(operand.selector, int) and not is_indexed(operand)
        return found if is_fixed else None
    return Move(constant=0) if operand.index == ZERO else found


def is_masked_move(operation: Operation) -> bool:
    """Whether this is a move such as `MOV R0, R1, 0x3`, which writes only some lanes of each four."""
    operands = operation.operands
    is_move = operation.mnemonic in ("MOV", "MOV32I")
    return is_move and len(operands) == 3 and not _is_number(operands[2], _ALL_LANES)


def compose_tables(table: int, inputs: Sequence[int]) -> int:
    """The truth table of a function of three inputs, given the truth tables of those."""
    a, b, c = inputs
    return sum((table >> ((a >> n & 1) << 2 | (b >> n & 1) << 1 | c >> n & 1) & 1) << n for n in range(8))


def _move(mnemonic: str, modifiers: tuple[str, ...], operands: tuple[Operand, ...]) -> Move | None:
    count = len(operands)
    match mnemonic, modifiers:
        case ("MOV" | "UMOV" | "MOV32I", ()) | ("LDC" | "ULDC", () | ("64",)) if count == 2:
            return Move(1)
        case ("IMAD" | "UIMAD", () | ("U32",)) if count == 4:
            if _is_zero(operands[1]) or _is_zero(operands[2]):
                return Move(3)
            return Move(1) if _is_number(operands[2], 1) and _is_zero(operands[3]) else None
        case ("IADD3" | "UIADD3" | "VIADD", ()) if count == (3 if mnemonic == "VIADD" else 4):
            terms = [position for position in range(1, count) if not _is_zero(operands[position])]
            return Move(constant=0) if not terms else Move(terms[0]) if len(terms) == 1 else None
        case ("LOP3" | "ULOP3", ("LUT",)) if count == 6 and _is_zero_register(operands[5]):
            return _logic(operands, (1, 2, 3), operands[4], zero_means=0, true=_ALL_BITS)
        case ("PLOP3" | "UPLOP3", ("LUT",)) if count == 7 and _is_zero_register(operands[1]):
            if all(isinstance(each, Register) and each.file in _PREDICATES for each in operands[2:5]):
                return _logic(operands, (2, 3, 4), operands[5], zero_means=0xFF, true=1)
        case ("SEL" | "USEL", ()) if count == 4 and _is_zero_register(operands[3]):
            return Move(2 if isinstance(operands[3], Register) and operands[3].style.sign else 1)
        case ("PRMT" | "UPRMT", ()) if count == 4:
            if _is_number(operands[2], 0x3210):
                return Move(1)
            return Move(3) if _is_number(operands[2], 0x7654) else None
        case ("CS2R", () | ("32",)) if operands[1:] == (Keyword("SRZ"),):
            return Move(constant=0)
        case ("HFMA2", () | ("MMA",)) if count == 5 and [str(each) for each in operands[1:3]] == [
            "-RZ",
            "RZ",
        ]:
            return _halves(operands[3:])  # -0 * 0 + x is x, even for a zero of either sign
    return None


def _logic(
    operands: tuple[Operand, ...], positions: tuple[int, ...], table: Operand, zero_means: int, true: int
) -> Move | None:
    """The one input, or the constant, that a function of three inputs comes to."""
    if not isinstance(table, Integer):
        return None
    inputs = []
    for position, variable in zip(positions, TRUTH_TABLES, strict=True):
        operand = operands[position]
        if isinstance(operand, Register) and operand.index == ZERO:
            variable = zero_means ^ (0xFF if operand.style.sign in ("~", "!") else 0)
        inputs.append(variable)
    result = compose_tables(table.value, inputs)
    if result in (0, 0xFF):
        return Move(constant=true if result else 0)
    return Move(positions[TRUTH_TABLES.index(result)]) if result in TRUTH_TABLES else None


def _halves(operands: tuple[Operand, ...]) -> Move | None:
    numbers = [
        each.value
        for each in operands
        if (isinstance(each, Real) or (isinstance(each, Integer) and each.decimal)) and each.style == PLAIN
    ]
    return Move(constant=int.from_bytes(struct.pack(">2e", *numbers), "big")) if len(numbers) == 2 else None


def _is_zero_register(operand: Operand) -> bool:
    return isinstance(operand, Register) and operand.index == ZERO


def _is_zero(operand: Operand) -> bool:
    return _is_number(operand, 0) or (
        isinstance(operand, Register) and operand.index == ZERO and operand.style == PLAIN
    )


def _is_number(operand: Operand, value: int) -> bool:
    return isinstance(operand, Integer) and operand.value == value and operand.style == PLAIN
