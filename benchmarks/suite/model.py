"""What a workload is."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from enum import Flag, auto
from typing import Any

from numpy.typing import NDArray

from benchmarks.suite.build import Build, Cuda, Triton
from benchmarks.suite.inputs import Inputs
from sassmith import gpu
from sassmith.targets import load_target

MULTIPROCESSORS = 132
"""Of an H100 or H200."""
_FEW_BLOCKS, _HALF_FULL = 4, 1024
Arrays = Mapping[int, NDArray[Any]]
"""By position among a kernel's arguments."""


class Tag(Flag):
    COMPUTE = auto()
    """Most of the time goes to arithmetic."""
    MEMORY = auto()
    FIXED_FLOW = auto()
    """Compute-heavy, and no address or branch depends on the data, so a wrong value cannot crash or hang it.
    Its loop counters and pointers are still registers, which a mutation has to leave alone."""
    LOW_OCCUPANCY = auto()
    """One warp for each scheduler of 132 multiprocessors, or fewer."""
    CASE = auto()
    """From tests/cases, which the tools are tuned on. The others are held apart."""
    SHORT = auto()
    """Too short to time."""
    DIVERGENCE = auto()
    CALLS = auto()
    ATOMICS = auto()
    BARRIERS = auto()
    MESSAGES = auto()
    """Passes data between threads with acquire and release, or fences."""
    SHUFFLES = auto()
    LOCAL_MEMORY = auto()
    CP_ASYNC = auto()
    MMA = auto()
    WGMMA = auto()
    TMA = auto()
    CLUSTERS = auto()
    INTEGER = auto()
    FP16 = auto()
    FP64 = auto()
    MUFU = auto()
    CUB = auto()
    TRITON = auto()


@dataclass(frozen=True, eq=False)
class Workload:
    name: str
    """Also the name of the only kernel in its cubin."""
    tags: Tag
    source: Cuda | Triton
    grid: int | tuple[int, ...]
    block: int
    make_arguments: Callable[[Inputs], tuple[Any, ...]]
    reference: Callable[..., Arrays] | None = None
    """From the arguments to what NumPy says some of them hold afterwards."""
    cluster: int | None = None
    shared_memory: int = 0

    @property
    def cubin(self) -> bytes:
        """The compiler's build. It needs no GPU."""
        return self._build.cubin

    @property
    def blocks_per_sm(self) -> int | None:
        """Where the grid is too small to fill the card. The compiler is told, as by launch bounds."""
        blocks = -(-math.prod(self.grid if isinstance(self.grid, tuple) else [self.grid]) // MULTIPROCESSORS)
        is_bounded = (
            not self.tags & (Tag.CASE | Tag.TRITON) and not load_target(self.source.target).is_pre_volta
        )
        return blocks if is_bounded and blocks <= _FEW_BLOCKS and blocks * self.block <= _HALF_FULL else None

    @property
    def _build(self) -> Build:
        return self.source.build(self.name, self.blocks_per_sm)

    @property
    def dynamic_shared_memory(self) -> int:
        return self.shared_memory + self._build.shared_memory

    def for_target(self, target: str) -> Workload:
        """The workload of CUDA C++, compiled for another target."""
        source = replace(self.source, target=target)
        if isinstance(source, Cuda) and load_target(target).is_pre_volta:  # CUDA 11 lacks the attribute
            source = replace(source, options=(*source.options, "-D__maxnreg__(count)="))
        return replace(self, source=source)

    def new_arguments(self) -> tuple[Any, ...]:
        return self.make_arguments(Inputs(self.name))

    @property
    def arguments(self) -> tuple[Any, ...]:
        return _arguments_of(self)

    def compare(self, *cubins: bytes, rounds: int = 25) -> list[gpu.Outcome]:
        """The compiler's build, then each of `cubins`: results, differences and, given rounds, times."""
        return gpu.compare(
            [gpu.load(cubin).kernel(self.name) for cubin in (self.cubin, *cubins)],
            *self.arguments,
            grid=self.grid,
            block=self.block,
            cluster=self.cluster,
            shared_memory=self.dynamic_shared_memory,
            rounds=rounds,
        )


@functools.lru_cache(maxsize=2)
def _arguments_of(workload: Workload) -> tuple[Any, ...]:
    return workload.new_arguments()
