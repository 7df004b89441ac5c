"""The ways to compute a product on the tensor cores."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from sassmith.kernels.gemm import squares
from sassmith.kernels.gemm.design import FLOAT, WARP
from sassmith.kernels.gemm.ffma_plans import FfmaOption
from sassmith.kernels.gemm.finishing import Finish
from sassmith.kernels.gemm.helpers import CLEARING_THREADS, clear_kernel
from sassmith.kernels.gemm.job import FLAGGED
from sassmith.kernels.gemm.library import FALLBACK
from sassmith.kernels.gemm.matrices import Matrix, count_of
from sassmith.kernels.gemm.splitting import BYTES_A_CYCLE, LAUNCH, Costs, Split, splits
from sassmith.kernels.gemm.steps import Argument, Recipe, Step, Steps, tiles_of
from sassmith.kernels.gemm.tensor.design import DEPTH, PANEL, RECORD, SIDE, THREADS, WARPGROUP, TensorDesign
from sassmith.kernels.gemm.tensor.halves import Halved, halve_kernel, measure_kernel
from sassmith.kernels.gemm.tensor.product import Panels, tensor_kernel

_A_TILE = 6000
"""The cycles of a tile outside the main loop."""
_OTHER_LAUNCHES = 4
_SHORTEST_SPAN, _SPAN_FACTOR = 16, 3
"""A span has this many times the square root of the stages, which alone would make the error least."""
_SHALLOWEST = 128
"""In a shorter sum FP32 rounds so seldom that it is the more accurate."""
_MEETINGS = 16
"""A row is too sparse if it and a column like it would be expected to have fewer products than this."""


class TensorOption(NamedTuple):
    design: TensorDesign
    split: Split
    x: Matrix
    y: Matrix
    d: Matrix
    clusters: int

    @property
    def launches(self) -> int:
        return _OTHER_LAUNCHES + 1 + bool(self.split.tiles)

    @property
    def cycles(self) -> float:
        halving = 3.5 * (self.x.bytes + self.y.bytes) / BYTES_A_CYCLE
        return _OTHER_LAUNCHES * LAUNCH + halving + self.split.cycles

    def add_to(self, steps: Steps) -> None:
        design, split, d, depth = self.design, self.split, self.d, self.x.columns
        stages = count_of(depth, DEPTH)
        deep = count_of((stages + split.padding) * DEPTH, squares.SIDE)
        panels, operands = deep * squares.SIDE // DEPTH, (self.x, self.y.turned)
        heights = [
            count_of(each.rows, side) * side for each, side in zip(operands, design.tiling[:2], strict=True)
        ]
        flags = steps.take(FLOAT * tiles_of(d, FLAGGED))
        records = [
            [steps.take(RECORD * each.distinct * height) for _ in ("ranges", "factors")]
            for each, height in zip(operands, heights, strict=True)
        ]
        words = (steps.take(0).offset - flags.offset) // FLOAT
        steps.add(
            Step(Recipe(clear_kernel), (flags, words), (count_of(words, CLEARING_THREADS),), CLEARING_THREADS)
        )

        halved: list[Argument] = []
        packed: list[Argument] = []
        for operand, height, (ranges, factors) in zip(operands, heights, records, strict=True):
            place, down = (
                steps.take(operand.distinct * height // SIDE * panels * PANEL),
                height // squares.SIDE,
            )
            read = operand.turned if operand.runs_down else operand
            halved += Halved[Argument](
                operand.place,
                place,
                ranges,
                factors,
                *read.shape[1:],
                *read.strides[1:],
                operand.matrix_stride,
                operand.distinct,
                int(not operand.runs_down),
                height,
                down if operand.runs_down else deep,
                down * deep,
            )
            packed += Panels[Argument](place, factors, height * (operand.distinct > 1), panels)
        fewest = int(np.float32(math.sqrt(_MEETINGS * depth)).view(np.int32))
        grid = sum(heights) // squares.SIDE * deep, max(each.distinct for each in operands)
        for kernel in (measure_kernel, halve_kernel):
            steps.add(Step(Recipe(kernel), (*halved, panels, fewest), grid, squares.THREADS))

        span = max(_SPAN_FACTOR * math.isqrt(stages if split.whole else split.chunk), _SHORTEST_SPAN)
        job = steps.job(design.tiling, d, stages, split, span, flags)
        blocks = design.cluster * min(split.pieces, self.clusters)
        steps.add(
            Step(Recipe(tensor_kernel, (design,)), (*packed, *job), (blocks,), THREADS, design.shared_bytes)
        )
        steps.finish(Finish(design.tiling, flagged=True), job, split)
        unsplit = Split(math.inf, tiles_of(d, FLAGGED), 0)
        FfmaOption(FALLBACK, unsplit, self.x, self.y, d, is_careful=True).add_to(steps, flags)


def tensor_options(
    a: Matrix, b: Matrix, c: Matrix, designs: Sequence[TensorDesign], multiprocessors: int
) -> Iterator[TensorOption]:
    x, y, d = (b.turned, a.turned, c.turned) if c.runs_down else (a, b, c)
    for design in designs if x.columns >= _SHALLOWEST else ():
        clusters = max(multiprocessors // design.cluster, 1)
        costs = Costs(
            clusters,
            1,
            WARPGROUP // WARP,
            design.pace,
            design.pace,
            _A_TILE / design.pace,
            design.tiling.bytes,
        )
        for split in splits(costs, tiles_of(d, design.tiling), count_of(x.columns, DEPTH), 0):
            yield TensorOption(design, split, x, y, d, clusters)
