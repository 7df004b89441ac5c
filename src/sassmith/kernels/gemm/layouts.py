"""Checks that the arrays of a call make a product, and reads them as batches of matrices."""

from __future__ import annotations

from sassmith.diagnostics import SassmithError
from sassmith.kernels.frameworks import Framework, Layout
from sassmith.kernels.gemm.design import FLOAT
from sassmith.kernels.gemm.matrices import ArrayPlace, CallSlot, Matrix
from sassmith.kernels.gemm.planning import LONGEST_SIDE, LONGEST_STRIDE


def shape_of_product(a: tuple[int, ...], b: tuple[int, ...]) -> tuple[int, ...]:
    """A matrix, or a batch of one, is shared by all the products of the other operand's batch."""
    for what, shape in (("a", a), ("b", b)):
        if len(shape) not in (2, 3):
            raise SassmithError(
                f"{what} has the shape {shape}; sgemm takes matrices, of two axes, and batches, of three"
            )
    if a[-1] != b[-2]:
        raise SassmithError(f"a of shape {a} needs a b with {a[-1]} rows, not of shape {b}")
    if len(a) == len(b) == 3 and a[0] != b[0] and a[0] != 1 and b[0] != 1:
        raise SassmithError(f"a is a batch of {a[0]} matrices and b of {b[0]}; they must be as many, or one")
    batch = b[:-2] if len(a) == 2 or (len(b) == 3 and a[0] == 1) else a[:-2]
    return (*batch, a[-2], b[-1])


def read_matrices(
    framework: Framework, a: Layout, b: Layout, out: Layout | None
) -> tuple[tuple[int, ...], tuple[Matrix, Matrix, Matrix]]:
    """The product's shape, and the three batches. With no `out`, the result is contiguous."""
    shape = shape_of_product(tuple(a[1]), tuple(b[1]))
    count = shape[0] if len(shape) == 3 else 1

    def read(layout: Layout, what: str, slot: CallSlot) -> Matrix:
        device, own_shape, own_strides, misalignment = layout
        if device != a[0]:
            raise SassmithError(f"a is on GPU {a[0]} and {what} on GPU {device}")
        # The stride of an axis of length one means nothing, and frameworks put anything there.
        sides = (1, *own_shape)[-3:]
        axes = zip(sides, (0, *own_strides)[-3:], (0, FLOAT, FLOAT), strict=True)
        strides = [framework.stride_bytes * each if side > 1 else unit for side, each, unit in axes]
        if max(sides[1:]) > LONGEST_SIDE or max(map(abs, strides[1:])) >= LONGEST_STRIDE:
            raise SassmithError(
                f"{what} has a side above 2**26 or a stride of 2 GiB or more; multiply it in pieces"
            )
        if any(each % FLOAT for each in (misalignment, *strides)):
            raise SassmithError(f"the elements of {what} are not aligned to their four bytes; pass a copy")
        return Matrix(ArrayPlace(slot, misalignment), count, *sides[1:], *strides)

    x, y, (rows, columns) = read(a, "a", CallSlot.A), read(b, "b", CallSlot.B), shape[-2:]
    if out is None:
        return shape, (
            x,
            y,
            Matrix(
                ArrayPlace(CallSlot.C), count, rows, columns, FLOAT * rows * columns, FLOAT * columns, FLOAT
            ),
        )
    if tuple(out[1]) != shape:
        raise SassmithError(f"the product has the shape {shape}, and out {tuple(out[1])}")
    d = read(out, "out", CallSlot.C)
    if min(shape) and _may_repeat_elements(d):
        raise SassmithError("several elements of out share their memory; pass a copy")
    return shape, (x, y, d)


def _may_repeat_elements(matrix: Matrix) -> bool:
    """Whether some stride fails to step over all that the shorter ones reach."""
    reach = FLOAT
    for stride, side in sorted(zip(map(abs, matrix.strides), matrix.shape, strict=True)):
        if side > 1 and stride < reach:
            return True
        reach += (side - 1) * stride
    return False
