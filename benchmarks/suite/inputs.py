"""Seeded inputs."""

from __future__ import annotations

import zlib
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

Shape = int | tuple[int, ...]


class Inputs:
    """Random arrays that depend on nothing but a name."""

    def __init__(self, name: str) -> None:
        self._random = np.random.default_rng(zlib.crc32(name.encode()))

    def reals(self, shape: Shape, dtype: DTypeLike = np.float32) -> NDArray[Any]:
        """Uniform between -1 and 1."""
        return (2 * self._random.random(shape, np.float32) - 1).astype(dtype, copy=False)

    def bits(self, shape: Shape, dtype: DTypeLike = np.uint32) -> NDArray[Any]:
        """Every value of an integer type."""
        limits = np.iinfo(dtype)
        return self._random.integers(limits.min, limits.max, shape, dtype, endpoint=True)

    def below(self, limit: int, shape: Shape) -> NDArray[np.int32]:
        return self._random.integers(0, limit, shape, np.int32)

    def of_type(self, shape: Shape, dtype: DTypeLike) -> NDArray[Any]:
        return self.reals(shape, dtype) if np.issubdtype(dtype, np.floating) else self.bits(shape, dtype)


def zeros(shape: Shape, dtype: DTypeLike = np.float32) -> NDArray[Any]:
    return np.zeros(shape, dtype)
