"""Integer sums and products. `.CC` keeps a sum's carry in the condition code, and `.X` adds that."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from sassmith.semantics.arithmetic.predicates import choose
from sassmith.semantics.binding import Bound
from sassmith.semantics.entry import Evaluate
from sassmith.semantics.entry import define_pre_volta as define
from sassmith.semantics.pre_volta.condition_code import (
    CARRY,
    OVERFLOW,
    SIGN,
    ZERO_FLAG,
    flags_of,
    reads_flags,
    sets_flags,
)
from sassmith.semantics.state import PRE_VOLTA_WINDOW_BITS, SHARED_WINDOW
from sassmith.semantics.values import B32, S32, U32, Lanes, Unmodelled, constant

_HALVES = {"": 0, ".H0": 0, ".H1": 16}
_INT32 = np.iinfo(np.int32)


def _adder(op: Bound, *signs: str) -> Callable[..., Any]:
    """The function from `flags` and the terms, which have these signs, to d and any new flags.

    -x is ~x + 1, except under .X, where the carry stands for the 1. Three terms can carry twice.
    """
    extends, sets, saturates = reads_flags(op, "X"), sets_flags(op), op.flag("SAT")
    if set(signs) - {"", "-"} or (saturates and (extends or sets)):
        raise Unmodelled(f"{op.operation} is not modelled")
    ones = constant(op.flag("PO") + (0 if extends else signs.count("-")))

    def add(flags: Lanes, *terms: Lanes) -> Any:
        inputs = [~term if sign else term for term, sign in zip(terms, signs, strict=True)]
        extra = ones + (flags >> 2 & 1) if extends else ones
        if extends and len(inputs) == 3:
            extra = extra + (flags >> 3 & 1)
        if saturates:
            exact = sum((each.view(np.int32) for each in inputs), extra.astype(np.int64))
            return exact.clip(_INT32.min, _INT32.max).astype(np.int32)
        total = sum(inputs, extra.astype(np.uint64) if sets else extra)
        if not sets:
            return total
        d, carries = total.astype(np.uint32), (total >> 32).astype(np.uint32)
        overflows = carries >> 1 if len(inputs) == 3 else ((inputs[0] ^ d) & (inputs[1] ^ d)) >> 31
        new = flags_of(d) | np.minimum(carries, 1) * CARRY | overflows * OVERFLOW
        return d, new & (flags | ~np.uint32(ZERO_FLAG)) if extends else new

    return add


def _sign(op: Bound, name: str) -> str:
    style = op.style(name)
    if style.absolute or style.suffix:
        raise Unmodelled(f"{op.operation.mnemonic} is not modelled with {op.operands[name]} as its {name}")
    return style.sign


def _half(op: Bound, name: str) -> tuple[str, int | None]:
    """An operand's sign, and the first bit of the half that it selects, if it selects one."""
    style = op.style(name)
    if style.absolute or style.suffix not in _HALVES:
        raise Unmodelled(f"{op.operation.mnemonic} is not modelled with {op.operands[name]} as its {name}")
    return style.sign, _HALVES[style.suffix] if style.suffix else None


@define("IADD IADD32I")
def _add(op: Bound) -> Evaluate:
    """d = a + b, and with .X the carry flag. .PO adds one more, and .SAT clamps a signed sum.

    `d.CC` sets the flags. Under .X, -b is ~b, and the zero flag stays set only if it was set.
    """
    add = _adder(op, _sign(op, "a"), _sign(op, "b"))
    return lambda a, b, flags: add(flags, a, b)


@define("ISUB")
def _subtract(op: Bound) -> Evaluate:
    """d = a - b. It is how Kepler's IADD with -b is written."""
    add = _adder(op, "", "-")
    return lambda a, b, flags: add(flags, a, b)


@define("IADD3")
def _add_three(op: Bound) -> Evaluate:
    """d = a + b + c, and with .X the carries. `.H0` and `.H1` take a half, extended with zeros.

    .RS shifts the 33 bits of a + b right by 16 before c is added, and .LS shifts them left. An immediate has
    20 bits and a sign, which nvdisasm does not show: its 0xffffb is -5.
    """
    signs, offsets = zip(*(_half(op, name) for name in "abc"), strict=True)
    shift = op.choice({"": "", "RS": "RS", "LS": "LS"})

    def selected(*words: Lanes) -> list[Lanes]:
        return [each if at is None else each >> at & 0xFFFF for each, at in zip(words, offsets, strict=True)]

    if not shift:
        add = _adder(op, *signs)
        return lambda a, b, c, flags: add(flags, *selected(a, b, c))
    if signs[0] or signs[1]:
        raise Unmodelled(f"{op.operation.name} is not modelled with a negated a or b")

    def evaluate(a: Lanes, b: Lanes, c: Lanes) -> Any:
        a, b, c = selected(a, b, c)
        shifted = (a.astype(np.uint64) + b >> 16).astype(np.uint32) if shift == "RS" else a + b << 16
        return shifted - c if signs[2] else shifted + c

    return evaluate


@define("ISCADD ISCADD32I")
def _add_scaled(op: Bound) -> Evaluate:
    """d = (a << shift) + b. A sign on a applies after the shift."""
    shift, add = op.number("shift"), _adder(op, _sign(op, "a"), _sign(op, "b"))
    return lambda a, b, flags: add(flags, a << shift, b)


@define("LEA")
def _address(op: Bound) -> Evaluate:
    """d = (a << shift) + b, and with .X the carry flag. .HI takes the upper word of the shifted pair high:a.

    `outside` says that the address is not in the window of shared memory. For the upper word to know that,
    the lower one sets the overflow flag if it is in the window.
    """
    shift, upper, asks = op.number("shift"), op.flag("HI"), op.uses("outside")
    if asks and upper != ("X" in op.operation.modifiers):
        raise Unmodelled(f"{op.operation.name} is not modelled with a predicate")
    add = _adder(op, _sign(op, "a"), _sign(op, "b"))

    def evaluate(a: Lanes, b: Lanes, high: Lanes | None, flags: Lanes) -> Any:
        shifted = a >> 32 - shift if upper else a << shift
        found = add(flags, shifted if high is None or not upper else shifted | high << shift, b)
        d, *new = found if isinstance(found, tuple) else (found,)
        if upper:
            return (d != 0) | (flags & OVERFLOW == 0) if asks else None, d, *new
        inside = d >> PRE_VOLTA_WINDOW_BITS == SHARED_WINDOW
        return ~inside, d, *(each & ~np.uint32(OVERFLOW) | inside * np.uint32(OVERFLOW) for each in new)

    return evaluate


def _multiplier(op: Bound) -> Callable[[Lanes, Lanes], Lanes]:
    first, second = (op.choice({"": np.int32, "S32": np.int32, "U32": np.uint32}) for _ in "ab")
    if not op.flag("HI"):
        return np.multiply
    return lambda a, b: (a.view(first).astype(np.int64) * b.view(second) >> 32).astype(np.uint32)


@define("IMUL IMUL32I")
def _multiply(op: Bound) -> Evaluate:
    """d = the lower word of a * b, or with .HI the upper. The two types are those of a and b."""
    multiply = _multiplier(op)
    return lambda a, b: multiply(a, b)


@define("IMAD IMAD32I")
def _multiply_add(op: Bound) -> Evaluate:
    """d = c plus the lower word of a * b, or with .HI the upper, and with .X the carry flag.

    The two types are those of a and b. A sign on either applies to that word of the product.
    """
    multiply = _multiplier(op)
    add = _adder(op, "-" * (_sign(op, "a") != _sign(op, "b")), _sign(op, "c"))
    return lambda a, b, c, flags: add(flags, multiply(a, b), c)


@define("XMAD")
def _multiply_add_halves(op: Bound) -> Evaluate:
    """d = a half of a times a half of b, plus c. The two types are those of the halves.

    .PSL shifts the product left by 16. .CLO and .CHI add only that half of c, and .CBCC adds b << 16 too.
    .CSFU takes 1 << 16 off for each factor that is negative while the other's lower half is not 0, which
    makes up for a signed partial product that IADD3.RS takes for unsigned. .MRG replaces the upper half of d
    with the lower half of b.
    """
    types = [op.choice({"": np.uint16, "U16": np.uint16, "S16": np.int16}) for _ in "ab"]
    signs, offsets = zip(*(_half(op, name) for name in "ab"), strict=True)
    shifts, merges = op.flag("PSL"), op.flag("MRG")
    mode = op.choice({name: name for name in ("", "CLO", "CHI", "CBCC", "CSFU")})
    if any(signs) or (mode == "CSFU" and (types, offsets) != ([np.int16] * 2, (16, 16))):
        raise Unmodelled(f"{op.operation} is not modelled")
    add = None if merges else _adder(op, "", "")

    def half(word: Lanes, number: int) -> Lanes:
        moved = word >> 16 if offsets[number] else word
        return moved.astype(types[number]).astype(np.uint32)

    def evaluate(a: Lanes, b: Lanes, c: Lanes, flags: Lanes) -> Any:
        product = half(a, 0) * half(b, 1)
        if shifts:
            product = product << 16
        if mode == "CSFU":
            c = c - ((a >> 31) * (b << 16 != 0) + (b >> 31) * (a << 16 != 0) << 16)
        elif mode:
            c = c & 0xFFFF if mode == "CLO" else c >> 16 if mode == "CHI" else c + (b << 16)
        return add(flags, product, c) if add else (product + c) & 0xFFFF | b << 16

    return evaluate


@define("ISAD")
def _absolute_difference(op: Bound) -> Evaluate:
    """d = |a - b| + c."""
    op.retype(**dict.fromkeys("ab", U32 if op.flag("U32") else S32))
    return lambda a, b, c: (np.maximum(a, b) - np.minimum(a, b)).view(np.uint32) + c


@define("IMNMX")
def _minimum_or_maximum(op: Bound) -> Evaluate:
    """d = the lesser of a and b if `least`, or else the greater.

    For longer numbers, .XHI takes the upper words and notes in the flags how they compare. .XMED and .XLO
    take the others, which decide only if all above them were equal.
    """
    op.retype(d=B32, **dict.fromkeys("ab", U32 if op.flag("U32") else S32))
    follows = reads_flags(op, "XLO", "XMED")
    notes = (follows or op.flag("XHI")) and sets_flags(op)

    def evaluate(a: Lanes, b: Lanes, least: Lanes, flags: Lanes) -> Any:
        order = (a == b) * np.uint32(ZERO_FLAG) | (a < b) * np.uint32(SIGN)
        if follows:
            order = choose(flags & ZERO_FLAG != 0, order, flags)
        d = choose((order & SIGN != 0) == least, a, b)
        return (d, order) if notes else d

    return evaluate
