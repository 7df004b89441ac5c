"""Logic, shifts and bit fields. Under `.CC` these set the zero and sign flags by their result."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from sassmith.semantics.arithmetic import bits
from sassmith.semantics.arithmetic.predicates import Binary, truth_table
from sassmith.semantics.binding import Bound
from sassmith.semantics.entry import Evaluate
from sassmith.semantics.entry import define_pre_volta as define
from sassmith.semantics.pre_volta.condition_code import with_flags
from sassmith.semantics.values import B32, Lanes, constant

_ONES = constant(0xFFFFFFFF)
_LOGIC: dict[str, Binary] = {
    "AND": np.bitwise_and,
    "OR": np.bitwise_or,
    "XOR": np.bitwise_xor,
    "PASS_B": lambda a, b: b,
}

define("MOV32I", type=B32)(bits.move)


def _test(op: Bound) -> Callable[[Lanes], Lanes]:
    tests: dict[str, Callable[[Lanes], Lanes]] = {
        "": lambda d: constant(False, np.bool_),
        "T": lambda d: constant(True, np.bool_),
        "Z": lambda d: d == 0,
        "NZ": lambda d: d != 0,
    }
    return op.choice(tests)


@define("LOP LOP32I")
def _logic(op: Bound) -> Evaluate:
    """d = the and, or or xor of a and b, or b with .PASS_B. `test` says that d is 0 (.Z) or not (.NZ)."""
    compute, test = op.choice(_LOGIC), _test(op)
    return with_flags(op, lambda a, b: (test(d := compute(a, b)), d))


@define("LOP3")
def _logic_of_three(op: Bound) -> Evaluate:
    """Each bit of d is bit 4a + 2b + c of `table`. `test` says that d is 0 (.Z) or not (.NZ)."""
    op.choice({"LUT": None})
    compute, test = truth_table(op.number("table")), _test(op)
    return with_flags(op, lambda a, b, c: (test(d := compute(a, b, c)), d))


@define("SHL")
def _shift_left(op: Bound) -> Evaluate:
    """d = a << shift, which is 0 from 32 up. .W takes the shift modulo 32."""
    kept = 31 if op.flag("W") else 0xFFFFFFFF
    return lambda a, shift: a << (shift & kept)


@define("SHR")
def _shift_right(op: Bound) -> Evaluate:
    """d = a >> shift, which shifts the sign in, or zeros with .U32. .W takes the shift modulo 32."""
    dtype, wraps = np.uint32 if op.flag("U32") else np.int32, op.flag("W")
    return lambda a, shift: a.view(dtype) >> (shift & 31 if wraps else np.minimum(shift, 32)).view(dtype)


@define("SHF")
def _funnel_shift(op: Bound) -> Evaluate:
    """d = the upper word of the pair high:low shifted left (.L), or the lower word of it shifted right (.R).

    The shift is clamped to 32, or to 64 with a type, or with .W taken modulo that. .S64 shifts the sign in,
    and .R.HI gives the upper word.
    """
    width, dtype = op.choice({"": (32, np.uint32), "U64": (64, np.uint32), "S64": (64, np.int32)})
    left = op.choice({"L": True, "R": False})
    return bits.funnel_shifter(width, dtype, wraps=op.flag("W"), left=left, upper=left or op.flag("HI"))


def _field(field: Lanes) -> tuple[Lanes, Lanes]:
    return field & 0xFF, field >> 8 & 0xFF


@define("BFE")
def _extract(op: Bound) -> Evaluate:
    """d = some bits of a, extended with the last of them, or with zeros for .U32. .BREV reverses a first.

    The lowest byte of `field` is their position, and the next their number.
    """
    signed, reverses = not op.flag("U32"), op.flag("BREV")

    def evaluate(a: Lanes, field: Lanes) -> Any:
        position, width = _field(field)
        a = bits.reversed_bits(a) if reverses else a
        if not signed:
            return a >> position & ~(_ONES << width)
        dropped = (32 - np.minimum(width, 32)).view(np.int32)
        return a.view(np.int32) >> position.view(np.int32) << dropped >> dropped

    return with_flags(op, evaluate)


@define("BFI")
def _insert(op: Bound) -> Evaluate:
    """d = base, with the lowest bits of a at the position in the lowest byte of `field`.

    The next byte of `field` is their number.
    """

    def evaluate(a: Lanes, field: Lanes, base: Lanes) -> Any:
        position, width = _field(field)
        return base ^ (base ^ a << position) & ~(_ONES << width) << position

    return with_flags(op, evaluate)


@define("POPC")
def _count_ones(op: Bound) -> Evaluate:
    """d = the number of ones in a, or on Kepler in a & b."""
    return lambda a, b: np.bitwise_count(a if b is None else a & b).astype(np.uint32)
