"""Integer comparisons, logic on predicates, and the condition code's tests and moves."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from sassmith.semantics.arithmetic import predicates
from sassmith.semantics.arithmetic.packed import selected_offset
from sassmith.semantics.arithmetic.predicates import COMPARISONS, choose, combiner, predicate_setter
from sassmith.semantics.binding import FLAGS, Bound
from sassmith.semantics.entry import Evaluate
from sassmith.semantics.entry import define_pre_volta as define
from sassmith.semantics.pre_volta.condition_code import (
    CONDITION_CODE,
    TESTS,
    ZERO_FLAG,
    reads_flags,
    tester,
    with_flags,
)
from sassmith.semantics.values import B32, S32, U32, Lanes, Unmodelled, constant

_LOGIC = {"AND": np.logical_and, "OR": np.logical_or, "XOR": np.logical_xor}
_ALL_FLAGS, _KEPLERS_FLAGS = 0xF, 12


def truth(op: Bound) -> Lanes:
    """What a comparison puts in a register if it holds: all ones, or 1.0 with .BF."""
    op.retype(d=B32)
    return constant(0x3F800000 if op.flag("BF") else 0xFFFFFFFF)


def _comparer(op: Bound, *names: str) -> Callable[[Lanes, Lanes, Lanes], Lanes]:
    op.retype(**dict.fromkeys(names, U32 if op.flag("U32") else S32))
    compare = op.choice(COMPARISONS)
    if not reads_flags(op, "X"):
        return lambda a, b, flags: compare(a, b)

    def compare_upper_words(a: Lanes, b: Lanes, flags: Lanes) -> Lanes:
        difference = a.astype(np.int64) - b - 1 + (flags >> 2 & 1)
        return compare(2 * difference + (~flags & ZERO_FLAG), constant(0, np.int64))

    return compare_upper_words


@define("ISETP")
def _compare(op: Bound) -> Evaluate:
    """d = the comparison of a with b, combined with p. `opposite` is the same for its negation.

    With .X they are upper words, and the flags are those of the difference of the lower words.
    """
    compare, results = _comparer(op, "a", "b"), predicate_setter(op)
    return lambda a, b, p, flags: results(compare(a, b, flags), p)


@define("ISET")
def _compare_to_number(op: Bound) -> Evaluate:
    """d = all ones, or 1.0 with .BF, if the comparison of a with b, combined with p, holds, or else 0.

    With .X they are upper words, and the flags are those of the difference of the lower words.
    """
    compare, combine, true = _comparer(op, "a", "b"), combiner(op), truth(op)
    return with_flags(op, lambda a, b, p, flags: combine(compare(a, b, flags), p) * true)


@define("ICMP")
def _select(op: Bound) -> Evaluate:
    """d = a if the comparison of c with 0 holds, or else b."""
    op.retype(c=U32 if op.flag("U32") else S32)
    compare = op.choice(COMPARISONS)
    return lambda a, b, c: choose(compare(c, np.zeros((1, 1), c.dtype)), a, b)


@define("PSETP")
def _combine(op: Bound) -> Evaluate:
    """d = a combined with b by the first operation, and then with p by the second.

    `opposite` is the same with !a.
    """
    first, second, both = op.choice(_LOGIC), op.choice(_LOGIC), op.uses("opposite")
    return lambda a, b, p: (second(first(a, b), p), second(first(~a, b), p) if both else None)


@define("PSET")
def _combine_to_number(op: Bound) -> Evaluate:
    """d = all ones, or 1.0 with .BF, if a combined with b and then with p holds, or else 0."""
    first, second, true = op.choice(_LOGIC), op.choice(_LOGIC), truth(op)
    return with_flags(op, lambda a, b, p: second(first(a, b), p) * true)


def _named_test(op: Bound) -> Callable[[Lanes], Lanes]:
    op.take("code")
    return tester(op, op.choice({name: name for name in TESTS}))


@define("CSETP")
def _test(op: Bound) -> Evaluate:
    """d = a test of the condition code, combined with p. `opposite` is the same for its negation.

    .LT and its like compare the result that set it with 0. .SFT, .OFT and .HS ask for the sign, overflow and
    carry flags, and .SFF, .OFF and .LO for their absence.
    """
    test, results = _named_test(op), predicate_setter(op)
    return lambda p, flags: results(test(flags), p)


@define("CSET")
def _test_to_number(op: Bound) -> Evaluate:
    """d = all ones, or 1.0 with .BF, if a test of the condition code, combined with p, holds, or else 0."""
    test, combine, true = _named_test(op), combiner(op), truth(op)
    return with_flags(op, lambda p, flags: combine(test(flags), p) * true)


def _moved_flags(op: Bound) -> tuple[int, int] | None:
    """The first bit of the condition code in what is moved, and the mask. None if predicates are moved."""
    mask = op.operands.get("mask")
    if str(op.operands["predicates"]) == "CC":
        first = 0
    elif any(each.file is CONDITION_CODE.file for each in op.target.table.accesses(op.operation)):
        first = _KEPLERS_FLAGS  # a mask that is no immediate may name flags, and is refused below
    else:
        return None
    op.take("predicates")
    moved = op.number("mask", _ALL_FLAGS)
    if moved & ~(_ALL_FLAGS << first):
        raise Unmodelled(f"{op.operation.mnemonic} is not modelled with the mask {mask}")
    return first, moved


@define("P2R")
def _pack(op: Bound) -> Evaluate:
    """d = a, with predicate n in bit n of one byte for each bit n of `mask`.

    The zero, sign, carry and overflow flags are bits 0 to 3 of CC, and on Kepler bits 12 to 15 of PR.
    """
    if "mask" not in op.operands:
        raise Unmodelled("P2R is not modelled without a mask")
    if (moved := _moved_flags(op)) is None:
        return predicates.pack_predicates(op)
    (first, mask), offset = moved, op.choice(predicates.BYTES)
    op.imply(FLAGS, CONDITION_CODE)
    return lambda a, flags: a ^ (a ^ flags << first + offset) & mask << offset & 0xFFFFFFFF


@define("R2P")
def _unpack(op: Bound) -> Evaluate:
    """Predicate n = bit n of one byte of a, for each bit n of `mask`.

    The zero, sign, carry and overflow flags are bits 0 to 3 of CC, and on Kepler bits 12 to 15 of PR.
    """
    if (moved := _moved_flags(op)) is None:
        return predicates.unpack_predicates(op)
    offset, mask = selected_offset(op, "a") + moved[0], moved[1] >> moved[0]
    op.imply("new_flags", CONDITION_CODE, is_result=True)
    if mask != _ALL_FLAGS:
        op.imply(FLAGS, CONDITION_CODE)

    def evaluate(a: Lanes, flags: Lanes | None) -> Any:
        return a >> offset & mask | (0 if flags is None else flags & _ALL_FLAGS - mask)

    return evaluate
