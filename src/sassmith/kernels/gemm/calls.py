"""Launches the plan for a framework's arrays. What depends only on their layouts is worked out once."""

from __future__ import annotations

import math
from functools import lru_cache
from typing import Any

from sassmith import gpu
from sassmith.gpu import driver
from sassmith.gpu.context import keeping_context, primary_context, using_context
from sassmith.kernels.frameworks import Framework, Layout, framework_of
from sassmith.kernels.gemm.launching import BoundPlan
from sassmith.kernels.gemm.layouts import read_matrices
from sassmith.kernels.gemm.library import TENSOR_DESIGNS
from sassmith.kernels.gemm.planning import Planner


def multiply(a: Any, b: Any, out: Any, alpha: float, beta: float, tensor_cores: bool) -> Any:
    """`sgemm`, unseen by autograd and by compilers."""
    framework = framework_of(a)
    (a_at, a_layout), (b_at, b_layout) = framework.describe(a, "a"), framework.describe(b, "b")
    c_at, c_layout = (0, None) if out is None else framework.describe(out, "out")
    call = _prepare(framework, a_layout, b_layout, c_layout, not alpha, tensor_cores)
    if call.current_context()[1] == call.context:
        return call.run(out, a_at, b_at, c_at, alpha, beta)
    # The frameworks' memory and streams are the primary context's, and CuPy does not restore any other.
    with keeping_context(), framework.using(call.device), using_context(call.context):
        return call.run(out, a_at, b_at, c_at, alpha, beta)


class _Call:
    """All that the calls with the same layouts have in common."""

    def __init__(
        self, framework: Framework, a: Layout, b: Layout, c: Layout | None, is_zero: bool, tensor_cores: bool
    ) -> None:
        self._framework, self._tensor_designs = framework, TENSOR_DESIGNS if tensor_cores else ()
        self._shape, self._matrices = read_matrices(framework, a, b, c)
        self._strides = tuple(math.prod(self._shape[axis + 1 :]) for axis in range(len(self._shape)))
        if is_zero:
            x, y, d = self._matrices
            self._matrices = x._replace(columns=0), y._replace(rows=0), d
        self.device = a[0]
        self.context, self.current_context = primary_context(self.device), driver.bindings().cuCtxGetCurrent
        *extents, result = (each.extent for each in self._matrices)
        self._a_overlaps, self._b_overlaps = (
            range(result.start - each.stop + 1, result.stop - each.start) for each in extents
        )
        """The distances from out's array to an operand's at which they may share memory."""
        self._plans: list[BoundPlan | None] = [None] * 4
        """One for each set of operands that overlap out."""

    def run(self, out: Any, a_at: int, b_at: int, c_at: int, alpha: float, beta: float) -> Any:
        framework, overlaps = self._framework, 0
        if out is None:
            out, c_at = framework.empty(self._shape, self._strides)
        else:
            framework.mark_written(out)
            overlaps = (a_at - c_at in self._a_overlaps) + 2 * (b_at - c_at in self._b_overlaps)
        plan = self._plans[overlaps] or self._plan(overlaps)
        stream = framework.stream(self.device)
        if not plan.scratch_bytes:
            plan.run((a_at, b_at, c_at, 0, alpha, beta), stream)
            return out
        # The framework's allocator knows the stream, so this memory is not reused until the kernels end.
        scratch = framework.take(plan.scratch_bytes, stream)
        try:
            plan.run((a_at, b_at, c_at, int(scratch), alpha, beta), stream)
        finally:
            framework.give_back(scratch)
        return out

    def _plan(self, overlaps: int) -> BoundPlan:
        planner = Planner(gpu.current_device().multiprocessors, tensor_designs=self._tensor_designs)
        steps = planner.plan(*self._matrices, (bool(overlaps & 1), bool(overlaps & 2)))
        plan = self._plans[overlaps] = BoundPlan(steps)
        return plan


_prepare = lru_cache(maxsize=1024)(_Call)
