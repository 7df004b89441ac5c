"""The rows of all portable operations by their names, and what each takes as operands."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from itertools import product
from typing import NamedTuple

from sassmith.isa.errors import InstructionError
from sassmith.isa.operands import (
    PLAIN,
    ZERO,
    Integer,
    Memory,
    Operand,
    Register,
)
from sassmith.isa.operation import Operation
from sassmith.isa.reference import Reference
from sassmith.rules.forms import is_predicate
from sassmith.rules.portable import conversions, division, floats, integers, threads
from sassmith.rules.portable.literals import Immediate, as_literal
from sassmith.rules.row import Rule

RESULTS, TYPED, IMMEDIATES = "dDp", "abcABC", "knK"
SOURCES = TYPED + IMMEDIATES + "e"
_FLOATS = ("f16", "bf16", "f32", "f64")


class OperationRow(NamedTuple):
    rule: Rule
    letters: tuple[str, ...]


def _index(*tables: Sequence[Rule]) -> dict[tuple[str, ...], list[OperationRow]]:
    rows = defaultdict(list)
    for rule in (rule for table in tables for rule in table):
        name, _, letters = rule.pattern.partition(" ")
        for parts in product(*(part.split("|") for part in name.split("."))):
            rows[parts].append(OperationRow(rule, tuple(filter(None, letters.split(", ")))))
    return dict(rows)


ROWS = _index(integers.ROWS, division.ROWS, floats.ROWS, conversions.ROWS, threads.ROWS)
_MNEMONICS = frozenset(name[0] for name in ROWS)


def is_portable(mnemonic: str) -> bool:
    return mnemonic in _MNEMONICS


def operand_letters(name: tuple[str, ...]) -> tuple[str, ...]:
    """The letter of each operand of the operation with this mnemonic and these types."""
    if name not in ROWS:
        others = ", ".join(".".join(each) for each in ROWS if each[0] == name[0])
        raise InstructionError(
            f"there is no operation {'.'.join(name)}", help=others and f"there are {others}"
        )
    return ROWS[name][-1].letters


def check_operands(operation: Operation) -> None:
    """Raises `InstructionError` unless the operands are of the kinds that the operation takes."""
    letters = operand_letters((operation.mnemonic, *operation.modifiers))
    if len(letters) != len(operation.operands):
        usage = f"{operation.name} {', '.join(letters)}"
        raise InstructionError(
            f"{operation.name} takes {len(letters)} operands", help=f"write it as `{usage}`"
        )
    for position, (letter, operand) in enumerate(zip(letters, operation.operands, strict=True)):
        if wanted := _unless_it_fits(letter, operand):
            raise InstructionError(f"this operand of {operation.name} is {wanted}", operand=position)


def _unless_it_fits(letter: str, operand: Operand) -> str:
    """What the letter stands for, if the operand is something else."""
    if (
        letter in RESULTS
        and isinstance(operand, Register)
        and (operand.index == ZERO or operand.style != PLAIN)
    ):
        return "its result, which needs a register of its own, with no sign"
    if letter in "prs":
        return "" if is_predicate(operand) else "a predicate"
    if letter == "m":
        return "" if isinstance(operand, Memory) and not operand.space else "an address in brackets"
    if letter == "l":
        return "" if isinstance(operand, Reference) else "a label"
    if letter in IMMEDIATES:
        return "" if isinstance(operand, Integer) else "a number"
    is_register = isinstance(operand, Register) and not is_predicate(operand) and operand.style == PLAIN
    if letter not in SOURCES:
        return "" if is_register else "a register"
    is_constant = isinstance(operand, Memory) and operand.space == "c" and operand.style == PLAIN
    fits = is_register or is_constant or (isinstance(operand, Immediate) and operand.style == PLAIN)
    return "" if fits else "a register, number or constant, with no sign or selector"


def with_literals(name: Sequence[str], letters: Sequence[str], operands: Sequence[Operand]) -> list[Operand]:
    literals = []
    for position, (letter, operand) in enumerate(zip(letters, operands, strict=True)):
        try:
            literals.append(as_literal(operand, bits_in(letter), letter in TYPED and name[-1] in _FLOATS))
        except InstructionError as error:
            raise InstructionError(error.message, help=error.help, operand=position) from None
    return literals


def bits_in(letter: str) -> int:
    """The width of what a letter or a temporary's name stands for."""
    return 64 if letter[0].isupper() else 32
