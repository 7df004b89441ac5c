"""Rounding errors grow with the length of a sum, so a long one is made in spans, which are then added."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from sassmith.builder import PT, RZ, Address, Builder, Constant, Value
from sassmith.kernels.gemm.design import QUAD

_FETCHED_AHEAD = 8
_MOST_LOST = 2.0**104
"""The last place of the greatest float."""


class Shelf(NamedTuple):
    """The memory where a thread puts its sums by."""

    load: Any
    store: Any
    """The builder's instructions for it."""
    start: Value | Address
    step: int
    """The bytes from one quad to the next."""


@contextmanager
def each_span(
    k: Builder, sums: Value, left: Value, length: Constant, shelf: Shelf, *, compensates: bool = False
) -> Iterator[Value]:
    """A loop whose body adds stages to `sums`, and counts them off `left` down to the value that it is given.

    Afterwards `sums` holds the total of all the spans. If it `compensates`, as in Kahan's summation, a span
    starts from what rounding took from the total, so that many spans cost no accuracy.
    """
    pairs, quads = (sums.reshape(sums.width // width, width) for width in (2, QUAD))
    stop, span, is_first, more = k.reg("stop"), k.ureg("span"), k.pred("is_first"), k.pred("more")
    carried, added = k.label("carried"), k.label("added")
    k.ULDC(span, length)
    k.ISETP.EQ.AND(is_first, PT, RZ, RZ, PT)
    with k.loop(while_=more):
        for pair in pairs:
            k.CS2R(pair, "SRZ")
        k.place(carried)
        k.IADD3(stop, left, -span, RZ)
        k.VIMNMX(stop, stop, RZ, ~PT)
        yield stop
        k.ISETP.GT.AND(more, PT, left, RZ, PT)
        k.BRA(added, guard=is_first)
        if compensates:
            k.BRA(last := k.label("last"), guard=~more)
            for quad, earlier, address in _fetched(k, quads, shelf):
                shelf.store[128]([address], _carry(k, quad, earlier))
            k.BRA(carried)
            k.place(last)
        for quad, earlier, _ in _fetched(k, quads, shelf):
            for total, part in zip(quad, earlier, strict=True):
                k.FADD(total, total, part)
        k.place(added)
        k.ISETP.NE.AND(is_first, PT, RZ, RZ, PT)
        for number, quad in enumerate(quads):
            shelf.store[128]([shelf.start + shelf.step * number], quad, guard=more)


def _fetched(k: Builder, quads: Value, shelf: Shelf) -> Iterator[tuple[Value, Value, Address]]:
    """Each quad of sums, with what was put by for it and that one's address."""
    ahead = min(_FETCHED_AHEAD, len(quads) // 2)
    earlier = k.reg("earlier", ahead, QUAD)
    for number in range(-ahead, len(quads)):
        if number >= 0:
            yield quads[number], earlier[number % ahead], shelf.start + shelf.step * number
        if number + ahead < len(quads):
            shelf.load[128](earlier[number % ahead], [shelf.start + shelf.step * (number + ahead)])


def _carry(k: Builder, sums: Value, earlier: Value) -> Value:
    """Returns the new totals, and leaves in `sums` what rounding took from them."""
    totals = k.reg("totals", QUAD)
    for total, span, old in zip(totals, sums, earlier, strict=True):
        k.FADD(total, span, old)
    for total, old in zip(totals, earlier, strict=True):
        k.FADD(old, total, -old)
    for span, taken in zip(sums, earlier, strict=True):
        k.FADD(span, span, -taken)
    # Beside an infinite total that is a NaN or the other infinity, and would turn the total into a NaN.
    for limit, is_least in ((_MOST_LOST, PT), (-_MOST_LOST, ~PT)):
        for span in sums:
            k.FMNMX(span, span, limit, is_least)
    return totals
