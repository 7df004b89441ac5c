"""Matrices in device memory, as a plan knows them: by their places in a call's arrays."""

from __future__ import annotations

from enum import IntEnum
from typing import NamedTuple

from sassmith.kernels.gemm.design import FLOAT

ALIGNMENT = 16
"""What the copy engine asks of an address and of a stride."""


class CallSlot(IntEnum):
    """What may change from one call to the next, while the plan stays."""

    A = 0
    B = 1
    C = 2
    SCRATCH = 3
    ALPHA = 4
    BETA = 5


class ArrayPlace(NamedTuple):
    """An address, as bytes from the aligned start of an array."""

    array: CallSlot
    offset: int = 0

    def moved(self, size: int) -> ArrayPlace:
        return ArrayPlace(self.array, self.offset + size)


class Matrix(NamedTuple):
    """A matrix, or a batch of them."""

    place: ArrayPlace
    matrices: int
    rows: int
    columns: int
    matrix_stride: int
    row_stride: int
    column_stride: int
    """The strides are in bytes."""

    @property
    def shape(self) -> tuple[int, int, int]:
        return self.matrices, self.rows, self.columns

    @property
    def strides(self) -> tuple[int, int, int]:
        return self.matrix_stride, self.row_stride, self.column_stride

    @property
    def distinct(self) -> int:
        """How many matrices the memory holds."""
        return self.matrices if self.matrix_stride else 1

    @property
    def bytes(self) -> int:
        return FLOAT * self.distinct * self.rows * self.columns

    @property
    def turned(self) -> Matrix:
        return self._replace(
            rows=self.columns, columns=self.rows, row_stride=self.column_stride, column_stride=self.row_stride
        )

    @property
    def has_lines(self) -> bool:
        """Whether the copy engine can take its rows."""
        return (
            not (self.place.offset | self.row_stride | self.matrix_stride) % ALIGNMENT
            and self.column_stride == FLOAT
            and self.row_stride >= FLOAT * self.columns
            and self.matrix_stride >= 0
        )

    @property
    def runs_down(self) -> bool:
        """Whether a column's floats lie closer together than a row's."""
        if self.rows == 1 or self.columns == 1:
            return self.columns == 1
        return abs(self.row_stride) < abs(self.column_stride)

    @property
    def extent(self) -> range:
        """The offsets in its array that it lies among."""
        reaches = [(side - 1) * stride for side, stride in zip(self.shape, self.strides, strict=True)]
        return range(
            self.place.offset + sum(min(each, 0) for each in reaches),
            self.place.offset + sum(max(each, 0) for each in reaches) + FLOAT,
        )

    @property
    def stacked(self) -> Matrix | None:
        """The batch as one tall matrix, if its strides allow that."""
        if self.rows > 1 and self.matrix_stride != self.rows * self.row_stride:
            return None
        stride = self.row_stride if self.rows > 1 else self.matrix_stride
        return Matrix(self.place, 1, self.matrices * self.rows, self.columns, 0, stride, self.column_stride)

    def part(self, first: int, most: int) -> Matrix:
        """Some matrices of the batch."""
        count = min(most, self.matrices - first)
        return self._replace(
            place=self.place.moved(first * self.matrix_stride),
            matrices=count,
            matrix_stride=self.matrix_stride if count > 1 else 0,
        )


def count_of(amount: int, step: int) -> int:
    """How many steps cover the amount."""
    return -(-amount // step)
