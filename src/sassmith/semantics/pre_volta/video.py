"""The video instructions: arithmetic on bytes, halves and words, exact until it is clamped or cut."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from sassmith.isa.operands import Integer
from sassmith.semantics.arithmetic.conversions import INTEGERS
from sassmith.semantics.arithmetic.packed import elements, pack
from sassmith.semantics.arithmetic.predicates import COMPARISONS, Binary, predicate_setter
from sassmith.semantics.binding import Bound
from sassmith.semantics.entry import Evaluate
from sassmith.semantics.entry import define_pre_volta as define
from sassmith.semantics.values import Convert, Lanes, Unmodelled

_OFFSETS = {"": 0, ".B0": 0, ".B1": 8, ".B2": 16, ".B3": 24, ".H0": 0, ".H1": 16}
_MERGES = {"": None, "MRG_16L": (0, 16), "MRG_16H": (16, 16), "MRG_8B0": (0, 8), "MRG_8B2": (16, 8)}
"""The first bit and the width of the part of c that the result replaces."""
_SECOND: dict[str, Any] = {"": None, "PASS": None, "ACC": np.add, "MIN": np.minimum, "MAX": np.maximum}


def _sources(op: Bound, default: Any, *, packed: bool = False) -> list[Convert]:
    """For a and b, the function from the word to its selected part, or to all its elements, as int64."""

    def source(name: str) -> Convert:
        dtype, style = op.choice({**INTEGERS, "": default}), op.style(name)
        offset, sign = _OFFSETS.get(style.suffix), -1 if style.sign else 1
        is_whole = not style.suffix and np.iinfo(dtype).bits == np.iinfo(default).bits
        if offset is None or style.absolute or offset % np.iinfo(dtype).bits or (packed and not is_whole):
            raise Unmodelled(f"{op.operation.name} is not modelled with {op.operands[name]} as its {name}")
        if isinstance(number := op.operands[name], Integer) and number.value < 0:  # its minus is a negation
            op.operands[name], sign = Integer(-number.value), -sign
        if packed:
            return lambda word: sign * elements(word, dtype).astype(np.int64)
        return lambda word: sign * (word >> offset).astype(dtype).astype(np.int64)

    return [source("a"), source("b")]


def _clamper(op: Bound, bits: int, signed: bool) -> Convert:
    low = -signed << bits - 1
    return (lambda value: value.clip(low, low + (1 << bits) - 1)) if op.flag("SAT") else lambda value: value


def _scalar(op: Bound, compute: Binary, *, signed: bool = True, default: Any = np.int32) -> Evaluate:
    """The evaluation of an instruction on one part of each source. `signed` is d's sign if none is given."""
    signed, (first, second) = op.choice({"": signed, "SD": True, "UD": False}), _sources(op, default)
    merge, combine = op.choice(_MERGES), op.choice(_SECOND)
    clamp = _clamper(op, merge[1] if merge else 32, signed)

    def evaluate(a: Lanes, b: Lanes, c: Lanes) -> Any:
        value = clamp(compute(first(a), second(b)))
        if combine:
            value = combine(value, c.view(np.int32) if signed else c)
        d = value.astype(np.uint32)
        return c ^ (c ^ d << merge[0]) & (1 << merge[1]) - 1 << merge[0] if merge else d

    return evaluate


def _packed(op: Bound, compute: Binary, *, signed: bool = True) -> Evaluate:
    """The evaluation of an instruction on each half or byte, as the last digit of its mnemonic says."""
    bits = 32 // int(op.operation.mnemonic[-1])
    signed = op.choice({"": signed, "SD": True, "UD": False})
    first, second = _sources(op, INTEGERS[f"S{bits}"], packed=True)
    accumulates, clamp = op.flag("ACC"), _clamper(op, bits, signed)

    def evaluate(a: Lanes, b: Lanes, c: Lanes) -> Any:
        values = clamp(compute(first(a), second(b)))
        return values.sum(-1).astype(np.uint32) + c if accumulates else pack(values.astype(f"u{bits // 8}"))

    return evaluate


def _sum(op: Bound) -> Binary:
    one = op.flag("PO")
    return lambda a, b: a + b + one


def _distance(a: Lanes, b: Lanes) -> Any:
    return np.abs(a - b)


def _extremum(op: Bound) -> Binary:
    return np.maximum if op.flag("MX") else np.minimum


def _comparison(op: Bound) -> Binary:
    compare = op.choice(COMPARISONS)
    return lambda a, b: compare(a, b) + 0 * a


@define("VADD")
def _add(op: Bound) -> Evaluate:
    """d = a + b, where each is the byte, half or word that its type and selector say.

    .SAT clamps that to d's range, which is signed unless .UD. Then .ACC adds c, .MIN and .MAX take the
    extremum with c, and .MRG_16H and its like put it in that part of c.
    """
    return _scalar(op, _sum(op))


@define("VABSDIFF")
def _absolute_difference(op: Bound) -> Evaluate:
    """d = |a - b|, with the types and options of VADD. d is unsigned unless .SD."""
    return _scalar(op, _distance, signed=False)


@define("VMNMX")
def _minimum_or_maximum(op: Bound) -> Evaluate:
    """d = the lesser of a and b, or with .MX the greater, with the types and options of VADD."""
    return _scalar(op, _extremum(op))


@define("VSET")
def _compare(op: Bound) -> Evaluate:
    """d = 1 if the comparison of a with b holds, or else 0, with the types and options of VADD."""
    return _scalar(op, _comparison(op), signed=False)


@define("VSETP")
def _compare_to_predicate(op: Bound) -> Evaluate:
    """d = the comparison of a with b, as in VSET, combined with p. `opposite` is that for its negation."""
    compare, (first, second), results = op.choice(COMPARISONS), _sources(op, np.int32), predicate_setter(op)
    return lambda a, b, p: results(compare(first(a), second(b)), p)


def _shifter(op: Bound, shift: Callable[[Lanes, Lanes], Lanes]) -> Evaluate:
    wraps = op.flag("W")
    return _scalar(op, lambda a, b: shift(a, b & 31 if wraps else np.minimum(b & 0xFFFFFFFF, 32)))


@define("VSHL")
def _shift_left(op: Bound) -> Evaluate:
    """d = a << b, kept to 34 bits, with the types and options of VADD. b is clamped to 32, or .W wraps it."""
    return _shifter(op, lambda a, b: a << b + 30 >> 30)


@define("VSHR")
def _shift_right(op: Bound) -> Evaluate:
    """d = a >> b, with the types and options of VADD. b is clamped to 32, or .W takes it modulo that."""
    return _shifter(op, np.right_shift)


@define("VMAD")
def _multiply_add(op: Bound) -> Evaluate:
    """d = a * b + c, and one more with .PO, shifted right by .SHR_7 or .SHR_15 and clamped by .SAT.

    a and b are as in VADD. c and d are unsigned if those both are and nothing is negated.
    """
    types = [each for each in op.operation.modifiers if each in INTEGERS]
    negated = [bool(getattr(op.operands[name], "style").sign) for name in "abc"]  # noqa: B009
    signed = not types or any(each[0] == "S" for each in types) or negated[0] != negated[1] or negated[2]
    (first, second), one, sign = _sources(op, np.int32), op.flag("PO"), -1 if op.style("c").sign else 1
    shift, clamp = op.choice({"": 0, "SHR_7": 7, "SHR_15": 15}), _clamper(op, 32, signed)

    def evaluate(a: Lanes, b: Lanes, c: Lanes) -> Any:
        total = first(a) * second(b) + sign * (c.view(np.int32) if signed else c).astype(np.int64) + one
        return clamp((total if signed else total.view(np.uint64)) >> shift).astype(np.uint32)

    return evaluate


@define("VADD2 VADD4")
def _add_packed(op: Bound) -> Evaluate:
    """Each half or byte of d is a + b, or with .AVRG half that, rounded away from 0. .SAT clamps them.

    With .ACC, d is their sum plus c. d is signed unless .UD.
    """
    if not op.flag("AVRG"):
        return _packed(op, _sum(op))
    return _packed(op, lambda a, b: a + b + (a + b >= 0) >> 1)


@define("VABSDIFF2 VABSDIFF4")
def _absolute_differences(op: Bound) -> Evaluate:
    """Each half or byte of d is |a - b|, with the options of VADD4. d is unsigned unless .SD."""
    return _packed(op, _distance, signed=False)


@define("VMNMX2 VMNMX4")
def _minima_or_maxima(op: Bound) -> Evaluate:
    """Each half or byte of d is the lesser of a and b, or with .MX the greater, with the options of VADD4."""
    return _packed(op, _extremum(op))


@define("VSET2 VSET4")
def _compare_packed(op: Bound) -> Evaluate:
    """Each half or byte of d is 1 if the comparison of a with b holds. With .ACC, d is their sum plus c."""
    return _packed(op, _comparison(op), signed=False)
