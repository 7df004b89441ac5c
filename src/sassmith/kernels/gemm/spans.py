"""Rounding errors grow with the length of a sum, so a long one is made in spans, which are then added."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from sassmith.builder import PT, RZ, Address, Builder, Constant, Value
from sassmith.kernels.gemm.design import QUAD

_FETCHED_AHEAD = 8


class Shelf(NamedTuple):
    """The memory where a thread puts its sums by."""

    load: Any
    store: Any
    """The builder's instructions for it."""
    start: Value | Address
    step: int
    """The bytes from one quad to the next."""


@contextmanager
def each_span(k: Builder, sums: Value, left: Value, length: Constant, shelf: Shelf) -> Iterator[Value]:
    """A loop whose body adds stages to `sums`, and counts them off `left` down to the value that it is given.

    Afterwards `sums` holds the total of all the spans.
    """
    pairs, quads = (sums.reshape(sums.width // width, width) for width in (2, QUAD))
    stop, span, is_first, more = k.reg("stop"), k.ureg("span"), k.pred("is_first"), k.pred("more")
    k.ULDC(span, length)
    k.ISETP.EQ.AND(is_first, PT, RZ, RZ, PT)
    with k.loop(while_=more):
        k.IADD3(stop, left, -span, RZ)
        k.VIMNMX(stop, stop, RZ, ~PT)
        for pair in pairs:
            k.CS2R(pair, "SRZ")
        yield stop
        k.ISETP.GT.AND(more, PT, left, RZ, PT)
        k.BRA(added := k.label("added"), guard=is_first)
        ahead = min(_FETCHED_AHEAD, len(quads) // 2)
        earlier = k.reg("earlier", ahead, QUAD)
        for number in range(-ahead, len(quads)):
            buffer = earlier[number % ahead]
            for total, part in zip(quads[number], buffer, strict=True) if number >= 0 else ():
                k.FADD(total, total, part)
            if number + ahead < len(quads):
                shelf.load[128](buffer, [shelf.start + shelf.step * (number + ahead)])
        k.place(added)
        k.ISETP.NE.AND(is_first, PT, RZ, RZ, PT)
        for number, quad in enumerate(quads):
            shelf.store[128]([shelf.start + shelf.step * number], quad, guard=more)
