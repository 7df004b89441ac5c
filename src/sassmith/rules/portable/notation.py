"""How the row of a portable operation is written.

Its pattern is the operation, in small letters, and `u32|s32` stands for either type. Its replacement is a
meaning, which the optimiser's rows then spell, or lines with `;` between them: SASS, other operations, in
which `.T` is the pattern's type, and labels. The first row whose instructions the target has is taken.

| names | stand for |
| --- | --- |
| `d`, `D`, `p` | the result: a word, a pair or a predicate |
| `a b c`, `A B C` | sources of the operation's type. A pair has the words `.lo` and `.hi` |
| `e` | a source that is a 32-bit integer, whatever the type |
| `k n`, `K` | a source that is an integer immediate; a function of the row gets its unsigned value |
| `r s`, `m`, `l`, `z` | a predicate, an address, a label and a convergence barrier |
| `Z` | registers that are taken as they are |
| `desc[m]` | the address with the descriptor of global memory |
| `rest`, `Rest`, `is_short` | any other name is a new word, pair or predicate |
"""

from __future__ import annotations

import re
from functools import lru_cache
from typing import NamedTuple

from sassmith.isa.operands import PLAIN, Operand, Style
from sassmith.isa.syntax import parse_operand

KEPLER, MAXWELL_AND_PASCAL = range(35, 50), range(50, 70)
BEFORE_VOLTA, VOLTA_AND_TURING = range(70), range(70, 80)
FROM_VOLTA, FROM_TURING, FROM_AMPERE, FROM_HOPPER = (range(first, 1000) for first in (70, 75, 80, 90))

INTEGER32, INTEGER64 = "u32|s32", "u64|s64"
ANY32, ANY64 = "u32|s32|f32", "u64|s64|f64"

_NAME = re.compile(r"([-!]?)(\|?)(desc\[m]|[a-z]\w*|[A-Z](?:[a-z]\w*)?)(?:\.(lo|hi))?\|?((?:\.[A-Z]\w*)?)")


class Mention(NamedTuple):
    """A name in a row, with the word of it that is meant and the style that is written on it."""

    name: str
    word: str | None
    style: Style


class RowLine(NamedTuple):
    """An instruction or an operation of a replacement."""

    name: tuple[str, ...]
    operands: tuple[Mention | Operand, ...]
    guard: Mention | Operand | None


@lru_cache(1 << 12)
def read_replacement(text: str) -> tuple[RowLine | str, ...]:
    """The lines of a replacement. A string among them is a label."""
    return tuple(_read_line(each.strip()) for each in text.split(";") if each.strip())


def _read_line(text: str) -> RowLine | str:
    if text.endswith(":"):
        return text[:-1]
    guard = None
    if text.startswith("@"):
        word, text = text[1:].split(" ", 1)
        guard = _read_operand(word)
    name, _, rest = text.partition(" ")
    return RowLine(tuple(name.split(".")), tuple(map(_read_operand, filter(None, rest.split(", ")))), guard)


def _read_operand(word: str) -> Mention | Operand:
    if found := _NAME.fullmatch(word):
        sign, bar, name, half, suffix = found.groups()
        return Mention(name, half, Style(sign, bool(bar), suffix) if sign or bar or suffix else PLAIN)
    return parse_operand(word)
