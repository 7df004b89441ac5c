"""The ways to compute a product with the FFMA kernels."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from sassmith.kernels.gemm import squares
from sassmith.kernels.gemm.design import FLOAT, WARP, Design
from sassmith.kernels.gemm.helpers import pack_kernel
from sassmith.kernels.gemm.job import Stagger
from sassmith.kernels.gemm.library import finish_of
from sassmith.kernels.gemm.matrices import ArrayPlace, Matrix, count_of
from sassmith.kernels.gemm.splitting import BYTES_A_CYCLE, LAUNCH, Costs, Split, splits
from sassmith.kernels.gemm.steps import Argument, Boxes, Recipe, Step, Steps, tiles_of
from sassmith.kernels.gemm.strided_ring import StridedOperand
from sassmith.kernels.gemm.tile import tile_kernel

_LINE_ALIGNMENT = 128
_SPANS = 3
_SPAN, _CAREFUL_SPAN, _FREE_SPAN = 256, 64, 16
_HIDDEN = 24_000
"""Work of so few cycles ends before the host can launch more."""
_STARTING_GROUPS, _PAUSE = 16, 500
_BRIEF = 40_000
"""In fewer cycles, a staggered start does not pay for itself."""
_STREAMING = 1.2
"""How much slower than a plain copy the tiles read and write."""
_SCATTERING = 12
"""How much slower a store across the lines is."""


class FfmaOption(NamedTuple):
    """One way to compute d = x @ y, which is either c or c turned."""

    design: Design
    split: Split
    x: Matrix
    y: Matrix
    d: Matrix
    packed: tuple[Matrix, ...] = ()
    """The operands that must be repacked first."""
    multiprocessors: int = 1
    is_careful: bool = False
    """Whether some speed is given for accuracy."""

    @property
    def launches(self) -> int:
        return len(self.packed) + 1 + bool(self.split.tiles)

    @property
    def cycles(self) -> float:
        moved = sum(2 * each.bytes for each in self.packed)
        moved += _SCATTERING * self.d.bytes if self.design.transposed != self.d.runs_down else 0
        return LAUNCH * len(self.packed) + moved / BYTES_A_CYCLE + self.split.cycles

    def add_to(self, steps: Steps, flags: ArrayPlace | None = None) -> None:
        design, split, depth = self.design, self.split, self.x.columns
        operands: list[Argument]
        if design.strided:
            operands = [*_strided(self.x), *_strided(self.y.turned), depth]
        else:
            x, y = (each if each.has_lines else pack(steps, each) for each in _lines(design, self.x, self.y))
            operands = [
                Boxes(x, design.x_box),
                Boxes(y, design.y_box),
                int(x.distinct > 1),
                int(y.distinct > 1),
            ]
        stages = count_of(depth, design.depth)
        job = steps.job(design.tiling, self.d, stages, split, self._span(stages), flags, self._stagger())
        recipe = Recipe(tile_kernel, (design,))
        steps.add(Step(recipe, (*operands, *job), (split.pieces,), design.threads, design.shared_bytes))
        steps.finish(finish_of(design.tiling, is_deep=split.is_deep), job, split)

    def _stagger(self) -> Stagger:
        resident = self.design.speed.resident
        is_brief = self.cycles < _BRIEF or self.split.pieces <= resident * self.multiprocessors
        if is_brief or self.design.flagged:
            return Stagger()
        # The fewer blocks share a multiprocessor, the more groups they start in.
        groups = max(_STARTING_GROUPS // resident, 1)
        return Stagger(resident * self.multiprocessors, count_of(self.multiprocessors, groups), _PAUSE)

    def _span(self, stages: int) -> int:
        """Shorter spans round less, but putting the sums by takes time."""
        design, cycles = self.design, self.cycles
        is_careful = self.is_careful or cycles < _HIDDEN
        span = _FREE_SPAN if cycles < _HIDDEN / 2 else _CAREFUL_SPAN if is_careful else _SPAN
        if design.is_large:
            # Its spans are not compensated, so the error is least with as many as each has terms.
            terms = design.slice_depth * (stages if self.split.whole else self.split.chunk)
            span = max(span, math.isqrt(terms) if is_careful else count_of(terms, _SPANS))
        return count_of(span, design.slice_depth)


def ffma_options(
    a: Matrix, b: Matrix, c: Matrix, designs: Sequence[Design], multiprocessors: int, *, is_careful: bool
) -> Iterator[FfmaOption]:
    streaming = _STREAMING * (a.bytes + b.bytes + c.bytes) / BYTES_A_CYCLE
    orientations = (a, b, c), (b.turned, a.turned, c.turned)
    for design in designs:
        speed, tiling, ffmas = design.speed, design.tiling, design.slice_depth * design.rows * design.columns
        costs = Costs(
            multiprocessors,
            speed.resident,
            design.threads // WARP,
            ffmas * speed.pace,
            ffmas * speed.lone_pace,
            speed.overhead / (ffmas * speed.pace),
            tiling.bytes,
        )
        for x, y, d in orientations:
            packed = tuple(each for each in _lines(design, x, y) if not (design.strided or each.has_lines))
            for split in splits(costs, tiles_of(d, tiling), count_of(x.columns, design.depth), streaming):
                yield FfmaOption(design, split, x, y, d, packed, multiprocessors, is_careful)


def _lines(design: Design, x: Matrix, y: Matrix) -> tuple[Matrix, Matrix]:
    """The operands, with the rows that shared memory holds as lines."""
    return x if design.along_depth else x.turned, y


def _strided(operand: Matrix) -> StridedOperand[Argument]:
    return StridedOperand(
        operand.place, operand.rows, *operand.strides[1:], operand.matrix_stride, int(not operand.runs_down)
    )


def pack(steps: Steps, source: Matrix) -> Matrix:
    """Copies a matrix to the workspace, as lines that the copy engine can take."""
    _, rows, columns = source.shape
    pitch = count_of(FLOAT * columns, _LINE_ALIGNMENT) * _LINE_ALIGNMENT
    place, across = steps.take(source.distinct * rows * pitch), count_of(columns, squares.SIDE)
    arguments = source.place, place, rows, columns, *source.strides, pitch, across
    grid = across * count_of(rows, squares.SIDE), source.distinct
    steps.add(Step(Recipe(pack_kernel, (source.runs_down,)), arguments, grid, squares.THREADS))
    return Matrix(place, *source.shape, rows * pitch * (source.distinct > 1), pitch, FLOAT)
