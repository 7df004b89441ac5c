"""What maxas replaces in an instruction: constants, scaled sums such as `4x<16*64>`, and long multiplies."""

from __future__ import annotations

import ast
import operator
import re
from collections.abc import Callable
from fractions import Fraction
from typing import Any

from sassmith.isa.errors import InstructionError
from sassmith.isa.maxas_spelling import long_multiply
from sassmith.text.sources import SourceDeclarations

_WORD = re.compile(r"\w+(?:\[\d+\])?")
_SCALED = re.compile(r"\b(\d{1,9})[xX]<((?:[^>]|>>){1,200})>")
_LEADING_ZEROS = re.compile(r"(?<![\w])0+(?=\d)")
_OF_FRACTIONS: dict[type, Callable[[Any, Any], Fraction]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
}
_OF_INTEGERS: dict[type, Callable[[int, int], int]] = {
    ast.Mod: operator.mod,
    ast.BitAnd: operator.and_,
    ast.BitOr: operator.or_,
    ast.LShift: lambda value, count: value << min(count, 64),
    ast.RShift: operator.rshift,
}


def expand(declarations: SourceDeclarations, instruction: str) -> list[str]:
    text = _WORD.sub(lambda word: declarations.substitutions.get(word[0], word[0]), instruction)
    # A sum may be negative, as in `[a + 4x<1 - 2>]` or `-4x<1 - 2>`.
    text = _SCALED.sub(_scaled, text).replace("--", "")
    return long_multiply(text)


def _scaled(found: re.Match[str]) -> str:
    """maxas has Perl work the sum out. Only arithmetic on numbers is read here."""
    try:
        value = int(found[1]) * _value(ast.parse(_LEADING_ZEROS.sub("", found[2].strip()), mode="eval").body)
    except (SyntaxError, ValueError, ZeroDivisionError):
        advice = "it may have numbers, constants of the map, brackets and + - * / % & | << >>"
        raise InstructionError(f"cannot work out {found[0]}", help=advice) from None
    if value.denominator != 1:
        raise InstructionError(f"{found[0]} is not a whole number")
    return hex(value.numerator)


def _value(node: ast.expr) -> Fraction:
    match node:
        case ast.Constant(int(number)):
            return Fraction(number)
        case ast.UnaryOp(ast.USub(), operand):
            return -_value(operand)
        case ast.BinOp(left, kind, right) if type(kind) in _OF_FRACTIONS:
            return _OF_FRACTIONS[type(kind)](_value(left), _value(right))
        case ast.BinOp(left, kind, right) if type(kind) in _OF_INTEGERS:
            return Fraction(_OF_INTEGERS[type(kind)](int(_value(left)), int(_value(right))))
    raise ValueError(node)
