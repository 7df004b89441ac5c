"""Comparisons, logic on predicates, and moves between predicates and registers."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

from sassmith.isa.operands import Integer, RegisterFile, Style
from sassmith.semantics.arithmetic.packed import selected_offset
from sassmith.semantics.binding import Bound
from sassmith.semantics.entry import Evaluate, define
from sassmith.semantics.state import Warps
from sassmith.semantics.values import S32, S64, U32, U64, Convert, Lanes, ValueType, constant

Binary = Callable[[Lanes, Lanes], Lanes]

COMPARISONS: dict[str, Binary] = {
    "F": lambda a, b: constant(False, np.bool_),
    "T": lambda a, b: constant(True, np.bool_),
    "LT": np.less,
    "EQ": np.equal,
    "LE": np.less_equal,
    "GT": np.greater,
    "GE": np.greater_equal,
    "NE": lambda a, b: (a < b) | (a > b),
    "NUM": lambda a, b: (a == a) & (b == b),
    "NAN": lambda a, b: (a != a) | (b != b),
    "LTU": lambda a, b: ~(a >= b),
    "EQU": lambda a, b: ~((a < b) | (a > b)),
    "LEU": lambda a, b: ~(a > b),
    "GTU": lambda a, b: ~(a <= b),
    "GEU": lambda a, b: ~(a < b),
    "NEU": np.not_equal,
}
"""The comparisons that end in U also hold if either number is a NaN."""
BYTES = {"": 0, "B1": 8, "B2": 16, "B3": 24}
_PREDICATES = 7


def choose(where: Lanes, a: Lanes, b: Lanes) -> Lanes:
    """a in the lanes where the predicate holds, and b in the others."""
    return (a if where.item() else b) if where.size == 1 else np.where(where, a, b)


def combiner(op: Bound) -> Binary:
    """The function that combines a comparison with the predicate p: .AND, .OR or .XOR."""
    combine: Binary = op.choice({"AND": np.logical_and, "OR": np.logical_or, "XOR": np.logical_xor})
    if combine is np.logical_and and str(op.operands["p"]) in ("PT", "UPT"):
        return lambda holds, p: holds
    return combine


def predicate_setter(op: Bound) -> Callable[[Lanes, Lanes], Any]:
    """The function from a comparison and p to the two results, d and its opposite."""
    combine, both = combiner(op), op.uses("opposite")
    return lambda holds, p: (combine(holds, p), combine(~holds, p) if both else None)


@cache
def truth_table(table: int, inputs: int = 3) -> Callable[..., Lanes]:
    """The bitwise function with this truth table, whose first input is the index's highest bit."""
    half = 1 << inputs >> 1
    full = (1 << half) - 1
    if table in (0, full << half | full):
        return lambda a, *rest: ~np.zeros((1, 1), a.dtype) if table else np.zeros((1, 1), a.dtype)
    off, on = table & full, table >> half
    if (off, on) in ((0, full), (full, 0)):
        return lambda a, *rest: a if on else ~a
    if_off, if_on, change = (truth_table(each, inputs - 1) for each in (off, on, off ^ on))
    if off == on:
        return lambda a, *rest: if_off(*rest)
    if off == 0:
        return lambda a, *rest: a & if_on(*rest)
    if on == full:
        return lambda a, *rest: a | if_off(*rest)
    if off ^ on == full:
        return lambda a, *rest: a ^ if_off(*rest)
    return lambda a, *rest: if_off(*rest) ^ a & change(*rest)


@define("ISETP UISETP")
def _compare(op: Bound) -> Evaluate:
    """d = the comparison of a with b, combined with p. `opposite` is the same for its negation.

    With .EX they are upper words, and if they are equal the comparison is `lower`, that of the lower words.
    """
    type = op.choice({"": S32, "U32": U32, "S64": S64, "U64": U64})
    op.retype(a=type, b=type)
    compare, results = op.choice(COMPARISONS | {"NE": np.not_equal}), predicate_setter(op)
    if not op.flag("EX"):
        return lambda a, b, p: results(compare(a, b), p)
    if compare in (COMPARISONS["F"], COMPARISONS["T"]):
        return lambda a, b, p, lower: results(compare(a, b), p)
    return lambda a, b, p, lower: results(np.where(a == b, lower, compare(a, b)), p)


@dataclass(frozen=True)
class _Sign(ValueType):
    """The sign bit of a register, as a predicate."""

    def decoder(self, style: Style) -> Convert | None:
        super().decoder(Style(style.sign, style.absolute, style.suffix.removesuffix(".SIGN")))
        return lambda bits: bits >= 1 << 31


@define("PLOP3 UPLOP3", type=_Sign("sign"))
def _predicate_logic(op: Bound) -> Evaluate:
    """d = bit 4a + 2b + c of `table`, and e that of `table2`. A register stands for its sign."""
    op.flag("LUT")
    first, second = truth_table(op.number("table")), truth_table(op.number("table2"))
    return lambda a, b, c: (first(a, b, c), second(a, b, c))


def _moved_predicates(op: Bound) -> tuple[RegisterFile, list[int]]:
    """The file that PR or UPR names, and the predicates that the mask may select."""
    file = RegisterFile(str(op.take("predicates")).removesuffix("R"))
    mask = op.operands.get("mask")
    return file, [n for n in range(_PREDICATES) if not isinstance(mask, Integer) or mask.value >> n & 1]


@define("P2R UP2UR")
def pack_predicates(op: Bound) -> Evaluate:
    """d = a, with predicate n in bit n of one byte for each bit n of `mask`."""
    offset = op.choice(BYTES)
    file, indices = _moved_predicates(op)

    def evaluate(warps: Warps, a: Lanes, mask: Lanes) -> Any:
        bits = sum((warps.read(file, n).astype(np.uint32) << n for n in indices), constant(0))
        mask = (mask & 0xFF) << offset
        return a & ~mask | bits << offset & mask

    return evaluate


@define("R2P UR2UP")
def unpack_predicates(op: Bound) -> Evaluate:
    """Predicate n = bit n of one byte of a, for each bit n of `mask`."""
    offset = selected_offset(op, "a")
    file, indices = _moved_predicates(op)
    varies = not isinstance(op.operands.get("mask"), Integer)

    def evaluate(warps: Warps, a: Lanes, mask: Lanes | None) -> None:
        for n in indices:
            bit = a & 1 << offset + n != 0
            if varies and mask is not None:
                bit = choose(mask & 1 << n != 0, bit, warps.read(file, n))
            warps.write(file, n, bit)

    return evaluate
