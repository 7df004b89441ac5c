"""Stores sums: four floats a thread where d's alignment allows, and otherwise one, with any strides."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from itertools import chain

from sassmith.builder import PT, RZ, Builder, Constant, Value
from sassmith.kernels.gemm.design import FLOAT, QUAD, TileShape
from sassmith.kernels.gemm.idioms import at, less, load, masked, sized
from sassmith.kernels.gemm.job import Corner, TileJob

_GUARDS_AHEAD = 4
_ANY = 0xFE  # LOP3's table for a | b | c


class Output:
    """A thread's place in a tile of d. It goes down the lines."""

    def __init__(self, k: Builder, job: TileJob[Constant], tiling: TileShape, corner: Corner) -> None:
        self._k = k
        self._job, self._tiling = job, tiling
        line, place = (corner.column, corner.row) if tiling.transposed else (corner.row, corner.column)
        self._corner, self._lines, self._length, self._line_stride, self._stride, self._alpha, self._beta = (
            load(k, each)
            for each in (job.out, job.lines, job.length, job.line_stride, job.stride, job.alpha, job.beta)
        )
        k.IMAD.WIDE(self._corner, corner.matrix, load(k, job.matrix_stride), self._corner)
        k.IMAD.WIDE(self._corner, line, self._line_stride, self._corner)
        k.IMAD.WIDE(self._corner, place, self._stride, self._corner)
        k.IADD3(self._lines, self._lines, -line, RZ)
        k.IADD3(self._length, self._length, -place, RZ)
        self._pointer, self._left = k.reg("pointer", 2), k.reg("left")

    def divert(self, partial: Value) -> None:
        """Sends the output to that tile of the partial results, unless `partial` is negative."""
        k, (lines, length) = self._k, self._tiling.stored
        partials = load(k, self._job.partials)
        with k.guard(~less(k, partial, RZ)):
            k.IMAD.WIDE(self._corner, partial, FLOAT * lines * length, partials)
            k.MOV(self._line_stride, FLOAT * length)
            k.MOV(self._stride, FLOAT)
            k.MOV(self._alpha, 0x3F800000)  # 1.0
            k.MOV(self._beta, RZ)

    def each_width(self) -> Iterator[int]:
        """The floats that a thread stores at once. Of the code that is written for each, one runs."""
        k, bytes_, is_narrow = self._k, self._k.reg("bytes"), self._k.pred("is_narrow")
        k.IMAD(bytes_, self._length, FLOAT, RZ)
        k.LOP3.LUT(bytes_, bytes_, self._corner[0], self._line_stride, _ANY, ~PT)
        k.ISETP.NE.OR(is_narrow, PT, self._stride, FLOAT, less(k, RZ, masked(k, bytes_, FLOAT * QUAD)))
        k.BRA(narrow := k.label("narrow"), guard=is_narrow)
        yield QUAD
        k.BRA(stored := k.label("stored"))
        k.place(narrow)
        yield 1
        k.place(stored)

    def move_to(self, line: Value, place: Value) -> None:
        k = self._k
        k.IMAD.WIDE(self._pointer, line, self._line_stride, self._corner)
        k.IMAD.WIDE(self._pointer, place, self._stride, self._pointer)
        k.IADD3(self._left, self._lines, -line, RZ)
        k.SEL(self._left, self._left, RZ, less(k, place, self._length))

    def inside(self, line: int, also: Value = PT) -> Value:
        """Whether d has this thread's place so many lines further on."""
        holds = self._k.pred("inside")
        self._k.ISETP.GT.AND(holds, PT, self._left, line, also)
        return holds

    def store(self, sums: Sequence[Sequence[Value]]) -> None:
        """A float or a quad for each of the next lines."""
        k = self._k
        pointers = [k.reg("pointer", 2) for _ in sums]
        for line, pointer in enumerate(pointers):
            k.IMAD.WIDE(pointer, self._line_stride, line, self._pointer)
        store_scaled(k, sums, pointers, self.inside, self._alpha, self._beta)
        k.IMAD.WIDE(self._pointer, self._line_stride, len(sums), self._pointer)
        k.IADD3(self._left, self._left, -len(sums), RZ)


def store_scaled(
    k: Builder,
    sums: Sequence[Sequence[Value]],
    pointers: Sequence[Value],
    inside: Callable[[int], Value],
    alpha: Value,
    beta: Value,
) -> None:
    """alpha * sum + beta * old. With a beta of zero the old value is not read, so it may be anything."""
    overwrites = k.pred("overwrites")
    results, olds = (k.reg(name, len(sums), len(sums[0])) for name in ("results", "olds"))
    totals = results.reshape(results.width)
    k.FSETP.EQ.AND(overwrites, PT, beta, RZ, PT)
    for total, unscaled in zip(totals, chain(*sums), strict=True):
        k.FMUL(total, unscaled, alpha)
    k.BRA(scaled := k.label("scaled"), guard=overwrites)
    for old in olds.reshape(olds.width):
        k.MOV(old, RZ)
    for old, pointer, guard in zip(olds, pointers, _guards(inside, len(sums)), strict=True):
        k.LDG.E[sized(old)](old, at(k, pointer), guard=guard)
    for total, old in zip(totals, olds.reshape(olds.width), strict=True):
        k.FFMA(total, old, beta, total)
    k.place(scaled)
    for total, pointer, guard in zip(results, pointers, _guards(inside, len(sums)), strict=True):
        k.STG.E[sized(total)](at(k, pointer), total, guard=guard)


def _guards(inside: Callable[[int], Value], count: int) -> Iterator[Value]:
    """Each line's guard. They are computed a few ahead, since a guard is ready only after 13 cycles."""
    waiting: deque[Value] = deque()
    for line in range(count):
        waiting.append(inside(line))
        if len(waiting) == _GUARDS_AHEAD:
            yield waiting.popleft()
    yield from waiting
