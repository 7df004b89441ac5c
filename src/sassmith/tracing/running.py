"""Runs a kernel with probes and without, and compares their results and their times."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from itertools import groupby

import numpy as np
from numpy.typing import NDArray

from sassmith import gpu
from sassmith.api.module import Module
from sassmith.diagnostics import SassmithError
from sassmith.gpu.arrays import Mirror
from sassmith.gpu.contest import Contest
from sassmith.gpu.geometry import Extent, Geometry, make_geometry
from sassmith.isa.codec import Codec
from sassmith.machine.model import load_machine
from sassmith.optimizer.launch_bounds import registers_of
from sassmith.program.kernel import Kernel
from sassmith.targets.occupancy import WARP, occupancy
from sassmith.tracing.probes import SHARED_RINGS, UNTOUCHED, Rings, place_probes, refuse_untraceable, splice
from sassmith.tracing.regions import TracedRegion, find_regions
from sassmith.tracing.timeline import KernelTrace, Records, RegionTimes

_RING_WORDS = (1 << 9, 1 << 12, 1 << 15, 1 << 18, 1 << 20)
"""The sizes of a warp's ring that are tried in turn, until none wraps round."""
_ALL_WORDS = 1 << 22
"""As many blocks are traced as have rings of this size together."""


def trace(
    module: Module,
    *arguments: object,
    grid: Extent,
    block: Extent,
    cluster: Extent | None = None,
    shared_memory: int = 0,
    kernel: str = "*",
    regions: Sequence[str] = (),
    tolerance: float | None = None,
    rounds: int = 15,
) -> KernelTrace:
    """Measure the cycles that each warp spends in regions of a kernel. The arrays are left as they were.

    A region is `loop:N`, `phases:N`, `lines:FIRST-LAST`, `FILE:FIRST-LAST` or `FROM..TO`, after `NAME=` if it
    is to have a name. By default they are the loops. `tolerance` and `rounds` are as for `bench.tune`.
    """
    module, geometry = module.completed(), make_geometry(grid, block, cluster, shared_memory)
    original = gpu.load(module.to_cubin(check=False)).kernel(kernel)
    tracer = Tracer(module, original.name, geometry, regions)
    return tracer.run(
        original, Contest(original, arguments, geometry, cold=False, tolerance=tolerance), rounds
    )


class Tracer:
    """One kernel's regions and probes, for one shape of launch."""

    def __init__(self, module: Module, name: str, geometry: Geometry, words: Sequence[str]) -> None:
        self._module, self._geometry, self._machine = module, geometry, load_machine(module.target)
        self._kernel = next(each for each in module.kernels if each.name == name)
        self._code = refuse_untraceable(self._kernel, self._machine)
        self.regions = find_regions(self._kernel, self._machine.target.codec, words)
        self.probes = place_probes(self._code, self.regions)
        self.warps_per_block = -(-geometry.threads // WARP)

    def traced_module(self, rings: Rings) -> Module:
        return self._module.with_kernels([splice(self._code, self.probes, rings, self._geometry)])

    def run(self, original: gpu.Kernel, contest: Contest, rounds: int) -> KernelTrace:
        name, grid_blocks = self._kernel.name, math.prod(self._geometry.grid)
        for words in _RING_WORDS:
            blocks = min(max(_ALL_WORDS // (words * self.warps_per_block), 1), grid_blocks)
            count = (blocks + SHARED_RINGS * (blocks < grid_blocks)) * self.warps_per_block
            memory = Mirror(np.zeros((count + 1) * words, np.uint32), "the probes' records")
            skipped = -memory.address // 4 % words
            module = self.traced_module(Rings(memory.address + 4 * skipped, words, blocks))
            traced = gpu.load(module.to_cubin(check=False)).kernel(name)
            plain, probed = contest.time([original, traced], rounds)
            memory.upload(0)
            if not contest.agrees(traced):
                raise SassmithError(f"{name} gives other results with the probes; they depend on its timing")
            rings = memory.read(0)[skipped:][: blocks * self.warps_per_block * words].reshape(-1, words)
            if (rings[:, 0] == UNTOUCHED).all():
                notes = tuple(self._notes(module))
                return self.read(rings, original.device.name, plain, probed, notes)
        raise SassmithError(
            f"a warp of {name} passes over {words:,} probes; name outer regions, or less work"
        )

    def read(
        self,
        rings: NDArray[np.uint32],
        device: str,
        plain: gpu.Timing,
        probed: gpu.Timing,
        notes: tuple[str, ...],
    ) -> KernelTrace:
        """The trace that the rings hold, one to a row."""
        records, codec = Records(rings, self.probes), self._machine.target.codec
        return KernelTrace(
            kernel=self._kernel.name,
            device=device,
            clock_mhz=probed.clock_mhz,
            seconds=plain.median,
            traced_seconds=probed.median,
            probes=len(self.probes),
            records=len(records.warps),
            warps_per_block=self.warps_per_block,
            grid_blocks=math.prod(self._geometry.grid),
            multiprocessors=records.multiprocessors,
            starts=records.starts,
            ends=records.ends,
            regions=tuple(
                RegionTimes(
                    each.name,
                    len(each.positions),
                    _offsets(each, codec),
                    each.purity,
                    *records.spans(n, each),
                )
                for n, each in enumerate(self.regions)
            ),
            notes=notes,
        )

    def _notes(self, traced: Module) -> Iterator[str]:
        def fitting(kernel: Kernel) -> int:
            shared = kernel.shared + self._geometry.shared_memory
            registers, target = registers_of(kernel, self._machine), self._machine.target
            return occupancy(
                target, registers=registers, threads=self._geometry.threads, shared=shared
            ).blocks

        before, after = (
            fitting(self._kernel),
            fitting(next(k for k in traced.kernels if k.name == self._kernel.name)),
        )
        if after < before:
            yield f"with the probes' registers, {after} blocks fit on a multiprocessor and not {before}"


def _offsets(region: TracedRegion, codec: Codec) -> tuple[tuple[int, int], ...]:
    runs = groupby(enumerate(sorted(region.positions)), key=lambda each: each[1] - each[0])
    stretches = ([position for _, position in run] for _, run in runs)
    return tuple((codec.address_of(each[0]), codec.address_of(each[-1] + 1)) for each in stretches)
