"""The small kernels: repacking an operand, clearing memory, and products with very few results."""

from __future__ import annotations

from sassmith.builder import PT, RZ, Builder
from sassmith.kernels.gemm import squares
from sassmith.kernels.gemm.design import FLOAT, WARP
from sassmith.kernels.gemm.idioms import (
    add_exactly,
    at,
    begin,
    divide,
    less,
    load,
    restore_lost,
    special,
)
from sassmith.kernels.gemm.output import store_scaled

CLEARING_THREADS = 256


def pack_kernel(target: str, transposes: bool) -> Builder:
    """Copies matrices of any strides to contiguous lines. One that `transposes` reads across those lines."""
    k = begin("transpose" if transposes else "pack", target, max_threads=squares.THREADS)
    numbers = dict.fromkeys(
        ["lines", "length", "matrix_stride", "line_stride", "stride", "pitch", "across"], "s32"
    )
    parameters = k.parameters(source="u64", packed="u64", **numbers)
    source, packed, lines, length, matrix_stride, line_stride, stride, pitch, across = (
        load(k, each) for each in parameters
    )
    square, matrix = squares.Square(k), special(k, "CTAID.Y")
    corner = divide(k, special(k, "CTAID.X"), across)
    k.IMAD.WIDE(source, matrix, matrix_stride, source)
    k.IMAD(matrix, matrix, lines, RZ)
    k.IMAD.WIDE(packed, matrix, pitch, packed)
    pairs = corner, (lines, length), (line_stride, stride)
    values = square.load(square.places(source, *(pair[:: -1 if transposes else 1] for pair in pairs)))
    if transposes:
        shared, slot = square.share(values), k.reg("slot")
        k.IMAD(slot, square.fast, squares.PITCH, square.slow)
        k.IMAD(slot, slot, FLOAT, RZ)
        for number, value in enumerate(values):
            k.LDS(value, [slot + shared + FLOAT * squares.STEP * number])
    k.MOV(stride, FLOAT)
    places = square.places(packed, corner, (lines, length), (pitch, stride))
    for value, (pointer, inside) in zip(values, places, strict=True):
        k.STG.E(at(k, pointer), value, guard=inside)
    k.EXIT()
    return k


def clear_kernel(target: str) -> Builder:
    """Sets words to zero, one a thread."""
    k = begin("clear", target, max_threads=CLEARING_THREADS)
    pointer, count = (load(k, each) for each in k.parameters(words="u64", count="s32"))
    index = special(k, "TID.X")
    k.IMAD(index, special(k, "CTAID.X"), CLEARING_THREADS, index)
    k.IMAD.WIDE(pointer, index, FLOAT, pointer)
    k.STG.E(at(k, pointer), RZ, guard=less(k, index, count))
    k.EXIT()
    return k


def dot_kernel(target: str) -> Builder:
    """A warp for each result, with any strides. It keeps what rounding loses, which is free at this size."""
    k = begin("dot", target, max_threads=WARP)
    names = [
        "a_matrix",
        "a_row",
        "a_depth",
        "b_matrix",
        "b_column",
        "b_depth",
        "c_matrix",
        "c_row",
        "c_column",
    ]
    strides = dict.fromkeys(names, "s32")
    parameters = k.parameters(a="u64", b="u64", c="u64", **strides, depth="s32", alpha="f32", beta="f32")
    a, b, c, *steps, left, alpha, beta = (load(k, each) for each in parameters)
    lane, row, column, matrix = (special(k, name) for name in ("TID.X", "CTAID.X", "CTAID.Y", "CTAID.Z"))
    a_depth, b_depth = steps[2], steps[5]
    indices = matrix, row, lane, matrix, column, lane, matrix, row, column
    for pointer, index, stride in zip([a] * 3 + [b] * 3 + [c] * 3, indices, steps, strict=True):
        k.IMAD.WIDE(pointer, index, stride, pointer)
    total, lost, term = map(k.reg, ["total", "lost", "term"])
    factors = k.reg("factors", 4, 2)
    k.MOV(total, RZ)
    k.MOV(lost, RZ)
    with k.loop(while_=(more := k.pred("more"))):
        for pair in factors:
            inside = less(k, lane, left)
            k.IADD3(left, left, -WARP, RZ)
            for factor, pointer, stride in zip(pair, (a, b), (a_depth, b_depth), strict=True):
                k.MOV(factor, RZ)
                k.LDG.E(factor, at(k, pointer), guard=inside)
                k.IMAD.WIDE(pointer, stride, WARP, pointer)
        k.ISETP.GT.AND(more, PT, left, RZ, PT)
        for x, y in factors:
            k.FMUL(term, x, y)
            k.FFMA(x, x, y, -term)
            k.FADD(lost, lost, x)
            add_exactly(k, total, lost, term)
    for distance in (16, 8, 4, 2, 1):
        k.SHFL.BFLY(PT, term, lost, distance, WARP - 1)
        k.FADD(lost, lost, term)
        k.SHFL.BFLY(PT, term, total, distance, WARP - 1)
        add_exactly(k, total, lost, term)
    restore_lost(k, total, lost)
    store_scaled(k, [[total]], [c], lambda _: less(k, lane, 1), alpha, beta)
    k.EXIT()
    return k
