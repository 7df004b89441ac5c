"""A plan's launches, and the workspace that they use."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from typing import NamedTuple

import numpy as np

from sassmith.api.module import Module
from sassmith.builder import Builder, build
from sassmith.diagnostics import SassmithError
from sassmith.kernels.gemm.design import TileShape
from sassmith.kernels.gemm.finishing import Finish, finish_kernel
from sassmith.kernels.gemm.job import Stagger, TileJob
from sassmith.kernels.gemm.matrices import ArrayPlace, CallSlot, Matrix, count_of
from sassmith.kernels.gemm.splitting import Split

TARGETS = ("sm_90", "sm_90a")
_WORKSPACE_ALIGNMENT = 256
_TOGETHER = Stagger()


class Recipe(NamedTuple):
    """One kernel: the function that writes it, and what that is given after the target."""

    write: Callable[..., Builder]
    choices: tuple[Hashable, ...] = ()

    def module(self, target: str) -> Module:
        if target not in TARGETS:
            raise SassmithError(
                f"sgemm needs the copy engine of sm_90 (an H100 or H200), and this is for {target}"
            )
        return build(self.write(target, *self.choices)).completed()


class Boxes(NamedTuple):
    """A tensor map to be made."""

    matrix: Matrix
    box: tuple[int, int]

    def encode(self, address: int, encode_boxes: Callable[..., bytes]) -> bytes:
        matrix = self.matrix
        shape, strides = (matrix.distinct, *matrix.shape[1:]), matrix.strides
        return encode_boxes(
            address, "FLOAT32", shape, (strides[0] or strides[1], strides[1]), (1, *self.box), 0, "an operand"
        )


Argument = int | ArrayPlace | Boxes | CallSlot


class Step(NamedTuple):
    """A launch. A plain integer among its arguments has 32 bits, and a `CallSlot` is alpha or beta."""

    recipe: Recipe
    arguments: Sequence[Argument]
    grid: tuple[int, ...]
    threads: int
    shared_bytes: int = 0

    def values(self, slots: Sequence[float], encode_boxes: Callable[..., bytes]) -> list[np.generic | bytes]:
        """The arguments, for a call with these aligned addresses and scales."""

        def value(argument: Argument) -> np.generic | bytes:
            if isinstance(argument, Boxes):
                place = argument.matrix.place
                return argument.encode(int(slots[place.array]) + place.offset, encode_boxes)
            if isinstance(argument, ArrayPlace):
                return np.uint64(slots[argument.array] + argument.offset)
            return np.float32(slots[argument]) if isinstance(argument, CallSlot) else np.int32(argument)

        return list(map(value, self.arguments))


class Steps:
    """Launches that run in order on one stream, with `scratch_bytes` of workspace."""

    def __init__(self) -> None:
        self.launches: list[Step] = []
        self.scratch_bytes = 0
        self._taken = 0

    def add(self, step: Step) -> None:
        self.launches.append(step)

    def take(self, size: int) -> ArrayPlace:
        place = ArrayPlace(CallSlot.SCRATCH, self._taken)
        self._taken += count_of(size, _WORKSPACE_ALIGNMENT) * _WORKSPACE_ALIGNMENT
        self.scratch_bytes = max(self.scratch_bytes, self._taken)
        return place

    def give_back(self, first: ArrayPlace) -> None:
        """Lets later launches use the workspace from that place on."""
        self._taken = first.offset

    def job(
        self,
        tiling: TileShape,
        d: Matrix,
        stages: int,
        split: Split,
        span: int = 0,
        flags: ArrayPlace | None = None,
        stagger: Stagger = _TOGETHER,
    ) -> TileJob[Argument]:
        stored, partials = d.turned if tiling.transposed else d, (split.blocks + split.tiles) * tiling.bytes
        return TileJob(
            d.place,
            self.take(partials * bool(stages)),
            flags or self.take(0),
            *stored.shape[1:],
            *stored.strides[1:],
            d.matrix_stride,
            CallSlot.ALPHA,
            CallSlot.BETA,
            count_of(d.rows, tiling.rows),
            count_of(d.columns, tiling.columns),
            stages + split.padding,
            split.whole,
            split.tiles,
            split.chunk,
            split.pieces,
            span,
            *stagger,
        )

    def finish(self, finish: Finish, job: TileJob[Argument], split: Split) -> None:
        if split.tiles:
            grid, threads = (split.tiles, finish.blocks), finish.width * finish.groups
            self.add(Step(Recipe(finish_kernel, (finish,)), job, grid, threads))


def tiles_of(d: Matrix, tiling: TileShape) -> int:
    return d.matrices * count_of(d.rows, tiling.rows) * count_of(d.columns, tiling.columns)
