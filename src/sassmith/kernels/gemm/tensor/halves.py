"""The kernels that split each float of both operands into two FP16 numbers.

A row here is a row of x or a column of y. `measure` finds its greatest magnitude, and `halve` scales it by
the power of two that brings that to between 2 ** 14 and 2 ** 15. A scaled float s is high + low / 2 ** 11,
to within 2 ** -23 of s if s is at least 2 ** -12, and to within 2 ** -36 if it is less.

Each row also gets a threshold. A result is kept only if its scaled magnitude reaches the sum of its row's and
its column's, since |x| |y| is no less than that magnitude:

- A float below 2 ** -12 changes a result by less than 2 ** -18, so each adds 2 ** 24 times that.
- A row that holds an infinity, a NaN or a float whose products might overflow has an infinite threshold. So
  has a row of mostly zeros, for which FP32 would round so seldom that it would be the more accurate.
- A row of zeros has exact results unless it meets an infinity, so its threshold is very negative.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Generic, NamedTuple, TypeVar

from sassmith.builder import PT, RZ, Builder, Constant, Value
from sassmith.kernels.gemm import squares
from sassmith.kernels.gemm.design import FLOAT, WARP
from sassmith.kernels.gemm.idioms import at, begin, divide, flip, less, load, masked, shifted, special
from sassmith.kernels.gemm.tensor.design import DEPTH, LINE, PANEL, RECORD, SIDE

T = TypeVar("T")
LOW_SCALE = 2.0**11
_BIAS, _FRACTION_BITS = 127, 23
_TOP = 14
_LEAST_EXPONENT, _GREATEST_EXPONENT = -76, 48
"""Between these, undoing a row's scale is exact, and no sum overflows here or in FP32."""
_SMALL, _COST_OF_SMALL = 2.0**-12, 2.0**6
_INFINITY, _VERY_NEGATIVE = 0x7F800000, 0xDD800000  # the second is -2 ** 60
_SHARERS, _RUN = 4, 8
"""Four threads share a row of a square, and each has runs of eight floats: 16 bytes of halves."""


class Halved(NamedTuple, Generic[T]):
    """An operand, along its slow and its fast axis. The strides are in bytes."""

    source: T
    panels: T
    ranges: T
    """For each row, the bits of its greatest magnitude, and how many of its floats are not zero."""
    factors: T
    """For each row, the float that undoes its scale, and its threshold."""
    slow: T
    fast: T
    slow_stride: T
    fast_stride: T
    matrix_stride: T
    matrices: T
    runs_deep: T
    """Whether the fast axis is the depth."""
    rows: T
    """The rows of a matrix, with those of zeros that fill its last tile."""
    across: T
    """The squares along the fast axis."""
    squares: T


_TYPES: Halved[str] = Halved._make([*["u64"] * 4, *["s32"] * 10])


class _Rows:
    """A block's square of x or of y, of which each thread has loaded a quarter of one row."""

    def __init__(self, k: Builder, *, backwards: bool) -> None:
        names = {f"{operand}_{name}": kind for operand in "xy" for name, kind in _TYPES._asdict().items()}
        *fields, self.depth_panels, self.fewest = k.parameters(**names, depth_panels="s32", fewest="s32")
        x, y = Halved(*fields[: len(_TYPES)]), Halved(*fields[len(_TYPES) :])
        block, matrix, first = special(k, "CTAID.X"), special(k, "CTAID.Y"), load(k, x.squares)
        if backwards:
            k.IADD3(block, first, load(k, y.squares), -block)
            k.IADD3(block, block, -1, RZ)
        is_x, offset = less(k, block, first), k.reg("offset")
        k.SEL(offset, RZ, y.source.offset - x.source.offset, is_x)
        k.IADD3(block, block, -first, RZ, guard=~is_x)
        self._k, self._x, self._offset = k, x, offset
        source, across, matrix_stride, *pairs = self.fields(
            x.source, x.across, x.matrix_stride, x.slow, x.fast, x.slow_stride, x.fast_stride
        )
        matrices, runs_deep, rows = self.fields(x.matrices, x.runs_deep, x.rows)
        k.EXIT(guard=~less(k, matrix, matrices))
        square, numbers = squares.Square(k), divide(k, block, across)
        k.IMAD.WIDE(source, matrix, matrix_stride, source)
        self._loaded = square.load(square.places(source, numbers, pairs[:2], pairs[2:]))
        self._square, self.operand = square, x

        self._is_deep = less(k, RZ, runs_deep)
        self._line, self.sharer = shifted(k, square.thread, _SHARERS), masked(k, square.thread, _SHARERS)
        self.row, self.place = k.reg("row"), k.reg("place")
        """The thread's row among those of all matrices, and the square's number along the depth."""
        k.SEL(self.row, *numbers, self._is_deep)
        k.SEL(self.place, *numbers[::-1], self._is_deep)
        k.IMAD(self.row, self.row, squares.SIDE, self._line)
        k.IMAD(self.row, matrix, rows, self.row)

    def fields(self, *parameters: Constant) -> list[Value]:
        """The values that the block's own operand has for these parameters of x."""
        return [load(self._k, each + self._offset) for each in parameters]

    def record(self, parameter: Constant) -> Value:
        (pointer,) = self.fields(parameter)
        self._k.IMAD.WIDE(pointer, self.row, RECORD, pointer)
        return pointer

    def runs(self) -> Value:
        """The thread's run of floats in each of the square's panels."""
        k, shared = self._k, self._square.share(self._loaded)
        slot, line_step, step = map(k.reg, ["slot", "line_step", "step"])
        for register, is_short in ((step, self._is_deep), (line_step, ~self._is_deep)):
            k.MOV(register, FLOAT)
            k.SEL(register, register, FLOAT * squares.PITCH, is_short)
        k.IMAD(slot, self.sharer, _RUN, RZ)
        k.IMAD(slot, slot, step, RZ)
        k.IMAD(slot, self._line, line_step, slot)
        runs = k.reg("runs", squares.SIDE // DEPTH, _RUN)
        for panel, run in enumerate(runs):
            for number, value in enumerate(run):
                k.IMAD(value, step, panel * DEPTH + number, slot)
            for value in run:
                k.LDS(value, [value + shared])
        return runs


def measure_kernel(target: str) -> Builder:
    """Gathers the rows' ranges, which start as zeros."""
    k = begin("measure", target, max_threads=squares.THREADS)
    rows = _Rows(k, backwards=False)
    greatest, count, one = map(k.reg, ["greatest", "count", "one"])
    k.MOV(greatest, RZ)
    k.MOV(count, RZ)
    for value in rows.runs().reshape(squares.SIDE // _SHARERS):
        k.FSET.BF.NEU.AND(one, value, RZ, PT)
        k.FMNMX.NAN(greatest, greatest, abs(value), ~PT)
        k.FADD(count, count, one)
    for distance in (1, 2):
        others = k.reg("others", 2)
        for other, value in zip(others, (greatest, count), strict=True):
            k.SHFL.BFLY(PT, other, value, distance, WARP - 1)
        k.VIMNMX.U32(greatest, greatest, others[0], ~PT)
        k.FADD(count, count, others[1])
    pointer = rows.record(rows.operand.ranges)
    k.EXIT(guard=less(k, RZ, rows.sharer))
    k.REDG.E.MAX.STRONG.GPU(at(k, pointer), greatest)
    k.REDG.E.ADD.F32.FTZ.RN.STRONG.GPU(at(k, pointer + FLOAT), count)
    k.EXIT()
    return k


def halve_kernel(target: str) -> Builder:
    """Writes the panels and the rows' factors. It starts where `measure` ended, which L2 still holds."""
    k = begin("halve", target, max_threads=squares.THREADS)
    rows = _Rows(k, backwards=True)
    greatest, count = found = k.reg("range", 2)
    k.LDG.E[64](found, at(k, rows.record(rows.operand.ranges)))
    runs, exponent = rows.runs(), shifted(k, greatest, 1 << _FRACTION_BITS)
    scale, threshold = k.reg("scale"), k.reg("threshold")
    k.VIMNMX(exponent, exponent, _BIAS + _LEAST_EXPONENT, ~PT)
    k.IADD3(scale, -exponent, 2 * _BIAS + _TOP, RZ)
    k.IMAD(scale, scale, 1 << _FRACTION_BITS, RZ)
    k.MOV(threshold, RZ)
    pointers = _places_in_panels(k, rows)
    for panel, run in enumerate(runs):
        for pointer, halves in zip(pointers, _halve(k, run, scale, threshold), strict=True):
            k.STG.E[128](at(k, pointer + panel * PANEL), halves)

    # The row's first thread adds what is true of the whole row. These sums are exact, in any order.
    factors, is_first, is_unfit, adds = (
        rows.record(rows.operand.factors),
        *map(k.pred, ["is_first", "is_unfit", "adds"]),
    )
    k.ISETP.EQ.AND(is_first, PT, rows.place, RZ, less(k, rows.sharer, 1))
    k.ISETP.GT.OR(is_unfit, PT, exponent, _BIAS + _GREATEST_EXPONENT, less(k, count, load(k, rows.fewest)))
    verdict = k.reg("verdict")
    k.SEL(verdict, RZ, _INFINITY, ~is_unfit)
    k.SEL(verdict, verdict, _VERY_NEGATIVE, less(k, RZ, count))
    k.FADD(threshold, threshold, verdict, guard=is_first)
    k.IADD3(exponent, exponent, -_TOP, RZ)
    k.IMAD(exponent, exponent, 1 << _FRACTION_BITS, RZ)
    k.STG.E(at(k, factors), exponent, guard=is_first)
    k.FSETP.NE.AND(adds, PT, threshold, RZ, PT)
    k.REDG.E.ADD.F32.FTZ.RN.STRONG.GPU(at(k, factors + FLOAT), threshold, guard=adds)
    k.EXIT()
    return k


def _places_in_panels(k: Builder, rows: _Rows) -> Sequence[Value]:
    """Where the high and the low halves of the thread's first run go."""
    (start,), panel, piece = rows.fields(rows.operand.panels), shifted(k, rows.row, SIDE), k.reg("piece")
    k.IMAD(panel, panel, load(k, rows.depth_panels), RZ)
    k.IMAD(panel, rows.place, squares.SIDE // DEPTH, panel)
    k.IMAD.WIDE(start, panel, PANEL, start)
    k.IMAD.WIDE(start, masked(k, rows.row, SIDE), LINE, start)
    pointers = k.reg("pointers", 2, 2)
    flip(k, piece, masked(k, rows.row, 8), rows.sharer)
    k.IMAD.WIDE(pointers[0], piece, 16, start)
    flip(k, piece, piece, _SHARERS)
    k.IMAD.WIDE(pointers[1], piece, 16, start)
    return list(pointers)


def _halve(k: Builder, run: Value, scale: Value, threshold: Value) -> tuple[Value, Value]:
    """The high and the low halves of a run, two to a register."""
    highs, lows, scaled = k.reg("highs", _RUN // 2), k.reg("lows", _RUN // 2), k.reg("scaled", _RUN)
    for value, result in zip(run, scaled, strict=True):
        is_small = k.pred("is_small")
        k.FMUL(result, value, scale)
        k.FSETP.NE.AND(is_small, PT, value, RZ, PT)
        k.FSETP.LT.AND(is_small, PT, abs(result), _SMALL, is_small)
        k.FADD(threshold, threshold, _COST_OF_SMALL, guard=is_small)
    for high, low, pair in zip(highs, lows, scaled.reshape(_RUN // 2, 2), strict=True):
        k.F2FP.F16.F32.PACK_AB(high, pair[1], pair[0])
        for value, half in zip(pair, (high.H0_H0, high.H1_H1), strict=True):
            k.HADD2.F32(rounded := k.reg("rounded"), -RZ, half)
            k.FADD(value, value, -rounded)
            k.FMUL(value, value, LOW_SCALE)
        k.F2FP.F16.F32.PACK_AB(low, pair[1], pair[0])
    return highs, lows
