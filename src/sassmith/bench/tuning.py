"""`sassmith.bench.tune`."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from sassmith import gpu
from sassmith.api.module import Module, about, load
from sassmith.bench.variants import Variant, VariantBuilder, variants_for
from sassmith.diagnostics import SassmithError
from sassmith.gpu.contest import Contest
from sassmith.gpu.geometry import Extent, Geometry, make_geometry
from sassmith.passes.intents import Pass

Entrants = dict[Variant, bytes]
_LEAST_GAIN = 0.005
"""Two copies of one kernel can differ by nearly this much, from where their code lies."""


@dataclass(frozen=True, slots=True)
class Trial:
    variant: Variant
    speedup: float
    """Over the original; 0 if its results were others."""


class Race(NamedTuple):
    winner: Variant | None
    speedup: float
    original: gpu.Timing
    trials: tuple[Trial, ...]


@dataclass(frozen=True, slots=True)
class Tuning:
    module: Module
    """With the winner, or as it was."""
    winner: Variant | None
    speedup: float
    """Of the winner, when it was timed again; else 1."""
    original: gpu.Timing
    trials: tuple[Trial, ...]


def tune(
    module: Module,
    *arguments: object,
    grid: Extent,
    block: Extent,
    cluster: Extent | None = None,
    shared_memory: int = 0,
    kernel: str = "*",
    cold: bool = False,
    tolerance: float | None = None,
    rounds: int = 15,
    passes: Sequence[Pass] = (),
    progress: Callable[[int, int], object] | None = None,
) -> Tuning:
    """Time proved variants of a kernel in turn with it, on this launch. The arrays are left as they were.

    With `cold`, the L2 cache is emptied before each run. Results must have the same bits, unless a relative
    `tolerance` for floating-point arrays is given, as it must be where atomics add in any order.
    """
    module = module.completed()
    geometry = make_geometry(grid, block, cluster, shared_memory)
    original = gpu.load(module.to_cubin(check=False)).kernel(kernel)
    contest = Contest(original, arguments, geometry, cold=cold, tolerance=tolerance)
    entrants = build_entrants(
        module, original.name, geometry, original.device.multiprocessors, passes, progress
    )
    outcome = race(contest, original, entrants, rounds)
    return Tuning(load(entrants[outcome.winner]) if outcome.winner else module, *outcome)


def build_entrants(
    module: Module,
    name: str,
    geometry: Geometry,
    multiprocessors: int,
    passes: Sequence[Pass] = (),
    progress: Callable[[int, int], object] | None = None,
) -> Entrants:
    """The variants that fit the kernel and differ from each other. It needs no GPU."""
    kernel = next(each for each in module.kernels if each.name == name)
    blocks = -(-math.prod(geometry.grid) // multiprocessors)
    variants = list(variants_for(kernel, module.target, geometry.threads, blocks, geometry.shared_memory))
    builder = VariantBuilder(module, name, passes)
    built: dict[object, tuple[Variant, Module]] = {}
    for number, variant in enumerate(variants):
        if progress:
            progress(number, len(variants))
        try:
            with about(""):
                changed = builder.build(variant)
        except SassmithError as error:
            refusal = error
        else:
            built.setdefault(changed.kernels[module.kernels.index(kernel)].instructions, (variant, changed))
    if not built:
        raise refusal
    return {variant: changed.to_cubin(check=False) for variant, changed in built.values()}


def race(contest: Contest, original: gpu.Kernel, entrants: Entrants, rounds: int) -> Race:
    loaded = {variant: gpu.load(cubin).kernel(original.name) for variant, cubin in entrants.items()}
    right = [variant for variant, kernel in loaded.items() if contest.agrees(kernel)]
    before, *timings = contest.time([original, *map(loaded.__getitem__, right)], rounds)
    speedups = {
        variant: before.median / timing.median for variant, timing in zip(right, timings, strict=True)
    }
    trials = tuple(Trial(variant, speedups.get(variant, 0)) for variant in entrants)
    if speedups and speedups[best := max(speedups, key=speedups.__getitem__)] > 1:
        # The best of many is partly the luckiest, so it has to win again.
        before, after = contest.time([original, loaded[best]], 2 * rounds)
        if before.median - after.median > max(before.spread, after.spread, _LEAST_GAIN * before.median):
            return Race(best, before.median / after.median, before, trials)
    return Race(None, 1, before, trials)
