"""Plans the launches that multiply three matrices in device memory. It needs no GPU."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from sassmith.kernels.gemm.design import WARP, Design
from sassmith.kernels.gemm.ffma_plans import FfmaOption, ffma_options, pack
from sassmith.kernels.gemm.helpers import dot_kernel
from sassmith.kernels.gemm.library import DESIGNS, finish_of
from sassmith.kernels.gemm.matrices import CallSlot, Matrix
from sassmith.kernels.gemm.splitting import Split
from sassmith.kernels.gemm.steps import Recipe, Step, Steps, tiles_of
from sassmith.kernels.gemm.tensor.design import TensorDesign
from sassmith.kernels.gemm.tensor.plans import TensorOption, tensor_options

Option = FfmaOption | TensorOption
LONGEST_SIDE, LONGEST_STRIDE = 1 << 26, 1 << 31
_MOST_MATRICES = 1 << 15
"""What one launch takes of a batch."""
_LITTLE_WORK, _SHALLOW = 1 << 19, 1024
_A_CALL, _A_LAUNCH = 11_000, 12_000
"""The host's time, in the GPU's cycles."""


def quickest(options: Iterator[Option]) -> Option:
    """A call takes as long as the GPU or the host does, whichever is slower. Of equals, the GPU decides."""

    def cost(option: Option) -> tuple[float, float]:
        cycles = option.cycles
        return max(cycles, _A_CALL + _A_LAUNCH * option.launches), cycles

    return min(options, key=cost)


@dataclass(frozen=True, slots=True)
class Planner:
    multiprocessors: int
    designs: tuple[Design, ...] = DESIGNS
    tensor_designs: tuple[TensorDesign, ...] = ()
    choose: Callable[[Iterator[Option]], Option] = quickest
    few_results: int = 128
    """So many results get a warp each, which rounds only once. More do if they are very little work."""

    def plan(self, a: Matrix, b: Matrix, c: Matrix, overlaps: tuple[bool, bool] = (False, False)) -> Steps:
        """The launches for c = alpha * a @ b + beta * c. `overlaps` says which operands share c's memory."""
        steps = Steps()
        if 0 in c.shape:
            return steps
        if a.columns:
            # A result must not land on an operand that another block has yet to read.
            a, b = (
                _copy(steps, each) if copies else each for each, copies in zip((a, b), overlaps, strict=True)
            )
        a, b, c = _stacked(a, b, c)
        most, start = _most_matrices(a, b, c), steps.take(0)
        for first in range(0, c.matrices, most):
            self._multiply(steps, *(each.part(first, most) for each in (a, b, c)))
            steps.give_back(start)
        return steps

    def _multiply(self, steps: Steps, a: Matrix, b: Matrix, c: Matrix) -> None:
        results, depth = c.matrices * c.rows * c.columns, a.columns
        if not depth:
            tiling = self.designs[0].tiling
            split = Split(0, 0, tiles_of(c, tiling))
            steps.finish(finish_of(tiling, is_deep=False), steps.job(tiling, c, 0, split), split)
        elif results <= self.few_results or (
            results <= WARP * self.few_results and results * depth <= _LITTLE_WORK and depth <= _SHALLOW
        ):
            strides = *a.strides, *b.turned.strides, *c.strides
            arguments = a.place, b.place, c.place, *strides, depth, CallSlot.ALPHA, CallSlot.BETA
            steps.add(Step(Recipe(dot_kernel), arguments, (c.rows, c.columns, c.matrices), WARP))
        else:
            self.choose(self._options(a, b, c)).add_to(steps)

    def _options(self, a: Matrix, b: Matrix, c: Matrix) -> Iterator[Option]:
        yield from ffma_options(
            a, b, c, self.designs, self.multiprocessors, is_careful=bool(self.tensor_designs)
        )
        yield from tensor_options(a, b, c, self.tensor_designs, self.multiprocessors)


def _most_matrices(*batches: Matrix) -> int:
    """A kernel's strides have 32 bits, so matrices that lie further apart get launches of their own."""
    is_near = all(
        max(abs(each.matrix_stride), each.bytes // each.distinct) < LONGEST_STRIDE // 2 for each in batches
    )
    return _MOST_MATRICES if is_near else 1


def _copy(steps: Steps, source: Matrix) -> Matrix:
    """A copy in the workspace. Each part's copy ends where the next one's starts."""
    if source.runs_down and source.rows > 1:
        return _copy(steps, source.turned).turned
    most = _most_matrices(source)
    copies = [pack(steps, source.part(first, most)) for first in range(0, source.distinct, most)]
    stride = (
        (copies[1].place.offset - copies[0].place.offset) // most if copies[1:] else copies[0].matrix_stride
    )
    return copies[0]._replace(matrices=source.matrices, matrix_stride=stride)


def _stacked(a: Matrix, b: Matrix, c: Matrix) -> tuple[Matrix, Matrix, Matrix]:
    """The same product with no batch, if all its matrices share b and can stand one below the other."""
    tall_a, tall_c = a.stacked, c.stacked
    if c.matrices == 1 or b.matrix_stride or tall_a is None or tall_c is None:
        return a, b, c
    if tall_c.rows > LONGEST_SIDE or max(abs(tall_a.row_stride), abs(tall_c.row_stride)) >= LONGEST_STRIDE:
        return a, b, c
    return tall_a, b.part(0, 1), tall_c
