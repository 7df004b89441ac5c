"""Launches that many workloads have in common."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from benchmarks.suite.build import HERE, Cuda
from benchmarks.suite.inputs import Inputs, zeros
from benchmarks.suite.model import MULTIPROCESSORS, Arrays, Tag, Workload

HEAVY = Tag.COMPUTE | Tag.FIXED_FLOW


def cuda_file(name: str, target: str = "sm_90") -> Cuda:
    return Cuda(HERE / "cuda" / name, target)


@dataclass(frozen=True, slots=True)
class Family:
    """Makes the workloads of one source file."""

    source: Cuda
    tags: Tag

    def iterated(
        self,
        name: str,
        tags: Tag,
        state: tuple[int, DTypeLike],
        *,
        steps: int,
        block: int = 256,
        blocks_per_sm: int = 2,
        more: Callable[[Inputs], tuple[Any, ...]] = lambda _: (),
    ) -> Workload:
        """`kernel(in, out, steps, *more)`, where `state` is how many values of which type a thread has."""
        count, dtype = state
        grid = blocks_per_sm * MULTIPROCESSORS
        shape = (count, grid * block)
        if blocks_per_sm * block <= 128:
            tags |= Tag.LOW_OCCUPANCY

        def arguments(random: Inputs) -> tuple[Any, ...]:
            return random.of_type(shape, dtype), zeros(shape, dtype), np.int32(steps), *more(random)

        return Workload(name, self.tags | tags, self.source, grid, block, arguments)

    def product(
        self,
        name: str,
        tags: Tag,
        types: tuple[DTypeLike, DTypeLike],
        *,
        side: int,
        depth: int,
        block: int = 256,
        reference: Callable[..., Arrays] | None = None,
    ) -> Workload:
        """`kernel(a, b, c, depth)` with a block for each 64 by 64 tile; `types` are the factors' and c's."""
        factor, result = types

        def arguments(random: Inputs) -> tuple[Any, ...]:
            a, b = (random.of_type((side, depth), factor) for _ in range(2))
            return a, b, zeros((side, side), result), np.int32(depth)

        grid = (side // 64, side // 64)
        return Workload(name, self.tags | tags, self.source, grid, block, arguments, reference)


def times_transposed(a: NDArray[Any], b: NDArray[Any], *_: object) -> Arrays:
    return {2: a.astype(np.float64) @ b.astype(np.float64).T}
