"""Moves, logic, shifts and the other operations on bits."""

from __future__ import annotations

from collections import Counter
from functools import reduce
from typing import Any

import numpy as np

from sassmith.isa.operands import Integer
from sassmith.semantics.arithmetic.predicates import choose, truth_table
from sassmith.semantics.binding import Bound
from sassmith.semantics.entry import Evaluate, define
from sassmith.semantics.values import B32, B64, Lanes, Unmodelled, constant

_ONES = constant(0xFFFFFFFF)
# For each mode of PRMT, the plain selector that each value of its lowest two bits stands for.
_PERMUTATIONS = {
    "": None,
    "F4E": (0x3210, 0x4321, 0x5432, 0x6543),
    "B4E": (0x5670, 0x6701, 0x7012, 0x0123),
    "RC8": (0x0000, 0x1111, 0x2222, 0x3333),
    "ECL": (0x3210, 0x3211, 0x3222, 0x3333),
    "ECR": (0x0000, 0x1110, 0x2210, 0x3210),
    "RC16": (0x1010, 0x3232, 0x1010, 0x3232),
}


@define("MOV UMOV", type=B32)
def move(op: Bound) -> Evaluate:
    """d = a."""
    if op.number("lanes", 0xF) != 0xF:
        raise Unmodelled("MOV is not modelled with a mask of lanes")
    if op.flag("64"):
        op.retype(d=B64, a=B64)
    return lambda a: a


@define("SEL USEL", type=B32)
def _select(op: Bound) -> Evaluate:
    """d = a if p, or else b."""
    if op.flag("64"):
        op.retype(d=B64, a=B64, b=B64)
    return lambda a, b, p: choose(p, a, b)


@define("LOP3 ULOP3")
def _logic(op: Bound) -> Evaluate:
    """Each bit of d is bit 4a + 2b + c of `table`. nonzero = (d != 0) or p; with .PAND, and p."""
    op.flag("LUT")
    compute, tests = truth_table(op.number("table")), op.uses("nonzero")
    combine = np.logical_and if op.flag("PAND") else np.logical_or

    def evaluate(a: Lanes, b: Lanes, c: Lanes, p: Lanes) -> Any:
        d = compute(a, b, c)
        return combine(d != 0, p) if tests else None, d

    return evaluate


@define("SHF USHF")
def _funnel_shift(op: Bound) -> Evaluate:
    """d = the lower word, or with .HI the upper, of the pair high:low shifted left (.L) or right (.R).

    The shift is clamped to the type's width, or with .W taken modulo that. A signed type shifts its sign in.
    """
    width, dtype = op.choice(
        {"U32": (32, np.uint32), "S32": (32, np.int32), "U64": (64, np.uint32), "S64": (64, np.int32)}
    )
    left = op.choice({"L": True, "R": False})
    return funnel_shifter(width, dtype, wraps=op.flag("W"), left=left, upper=op.flag("HI"))


def funnel_shifter(width: int, dtype: type, *, wraps: bool, left: bool, upper: bool) -> Evaluate:
    """The evaluation that gives one word of a shifted pair. `dtype` says whether its sign is shifted in."""

    # NumPy shifts everything out when the count is 32 or more, as it is when a difference wraps around.
    def evaluate(low: Lanes, shift: Lanes, high: Lanes) -> Any:
        shift = shift & width - 1 if wraps else np.minimum(shift, width)
        if left and not upper:
            return low << shift
        if left:
            funnel = high << shift | low >> 32 - shift
            return funnel if width == 32 else funnel | low << shift - 32
        if upper:
            return high.view(dtype) >> shift.view(dtype)
        funnel = low >> shift | high << 32 - shift
        if width == 32:
            return funnel
        return choose(shift > 32, (high.view(dtype) >> (shift - 32).view(dtype)).view(np.uint32), funnel)

    return evaluate


@define("PRMT UPRMT")
def _permute(op: Bound) -> Evaluate:
    """Each nibble of `selector` picks a byte of the pair b:a for d; 8 added picks that byte's sign.

    The other modes are those of PTX's prmt.
    """
    modes = op.choice(_PERMUTATIONS)
    fixed = op.operands["selector"]
    if isinstance(fixed, Integer) and not modes and not fixed.value & 0x8888:
        return _byte_mover(op.number("selector"))
    selectors = np.array(modes, np.uint32) if modes else None

    def evaluate(a: Lanes, selector: Lanes, b: Lanes) -> Any:
        if selectors is not None:
            selector = selectors[selector & 3]
        d: Any = 0
        for place in range(4):
            nibble = selector >> 4 * place
            byte = choose(nibble & 4 != 0, b, a) >> (nibble & 3) * 8 & 0xFF
            if (nibble & 8).any():
                byte = choose(nibble & 8 != 0, (byte >> 7) * 0xFF, byte)
            d = d | byte << 8 * place
        return d

    return evaluate


def _byte_mover(selector: int) -> Evaluate:
    """PRMT with a constant selector, which moves together the bytes that go the same distance."""
    masks: Counter[tuple[int, int]] = Counter()
    for place in range(4):
        source, byte = divmod(selector >> 4 * place & 7, 4)
        masks[source, 8 * (place - byte)] |= 0xFF << 8 * place

    def evaluate(a: Lanes, b: Lanes) -> Any:
        moved = (
            ((a, b)[source] << distance if distance > 0 else (a, b)[source] >> -distance) & mask
            for (source, distance), mask in masks.items()
        )
        return reduce(np.bitwise_or, moved)

    return evaluate


@define("BMSK UBMSK")
def _mask(op: Bound) -> Evaluate:
    """d = `width` ones from bit `position`. .W takes both modulo 32."""
    kept = 31 if op.flag("W") else 0xFFFFFFFF
    return lambda position, width: ~(_ONES << (width & kept)) << (position & kept)


@define("SGXT USGXT")
def _extend(op: Bound) -> Evaluate:
    """d = the lowest `width` bits of a, extended with their sign, or with zeros. .W takes it modulo 32."""
    dtype, wraps = np.uint32 if op.flag("U32") else np.int32, op.flag("W")

    def evaluate(a: Lanes, width: Lanes) -> Any:
        dropped = 32 - (width & 31 if wraps else np.minimum(width, 32))
        return (a << dropped).view(dtype) >> dropped.view(dtype)

    return evaluate


@define("POPC UPOPC")
def _count_ones(op: Bound) -> Evaluate:
    """d = the number of ones in a."""
    return lambda a: np.bitwise_count(a).astype(np.uint32)


@define("BREV UBREV")
def _reverse(op: Bound) -> Evaluate:
    """d = the bits of a in reverse order."""
    return reversed_bits


def reversed_bits(a: Lanes) -> Lanes:
    for distance, mask in ((1, 0x55555555), (2, 0x33333333), (4, 0x0F0F0F0F)):
        a = (a & mask) << distance | a >> distance & mask
    return a.byteswap()


@define("FLO UFLO")
def _find_leading_one(op: Bound) -> Evaluate:
    """d = the position of a's highest one, or if a is signed of its highest bit that is not its sign.

    It is -1 if there is none. .SH counts from the top.
    """
    signed, from_top = not op.flag("U32"), op.flag("SH")

    def evaluate(a: Lanes) -> Any:
        if signed:
            a = a ^ (a.view(np.int32) >> 31).view(np.uint32)
        position = np.frexp(a.astype(np.float64))[1] - 1
        return np.where(a != 0, 31 - position, position) if from_top else position, a != 0

    return evaluate
