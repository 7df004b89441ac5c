"""The variants that are shipped."""

from __future__ import annotations

from functools import partial

from sassmith.api.module import Module
from sassmith.diagnostics import SassmithError
from sassmith.kernels.gemm.design import Design, Speed, TileShape
from sassmith.kernels.gemm.finishing import Finish, finish_kernel
from sassmith.kernels.gemm.helpers import clear_kernel, dot_kernel, pack_kernel
from sassmith.kernels.gemm.steps import Recipe
from sassmith.kernels.gemm.tensor.design import TensorDesign
from sassmith.kernels.gemm.tensor.halves import halve_kernel, measure_kernel
from sassmith.kernels.gemm.tensor.product import tensor_kernel
from sassmith.kernels.gemm.tile import tile_kernel
from sassmith.program.kernel import Program

TENSOR_TARGET = "sm_90a"


_large = partial(Design, along_depth=True)
_small = partial(Design, along_depth=True, depth=16, lead=32, gap=8, paired=True)
_any = partial(_small, strided=True, along_depth=False)

DESIGNS = (
    Design(speed=Speed(1.09, 1.22, 6000, 2)),
    Design(12, depth=16, stages=4, speed=Speed(1.075, 1.25, 8000, 2)),
    _large(speed=Speed(1.083, 1.25, 6500, 2)),
    _large(transposed=True, speed=Speed(1.095, 1.25, 8000, 2)),
    _large(10, depth=16, stages=4, y_quads=2, lead=32, speed=Speed(1.09, 1.27, 7000, 2)),
    _large(warps=(1, 2, 1), depth=16, speed=Speed(1.125, 1.23, 4000, 4)),
    # Small tiles, for batches and for where large ones would leave multiprocessors idle.
    _small(8, 8, (1, 2, 1), stages=4, speed=Speed(1.23, 1.62, 1500, 6)),
    _small(6, 8, (1, 2, 1), gap=4, speed=Speed(1.25, 1.75, 1150, 8)),
    _small(4, 8, (1, 1, 1), gap=4, speed=Speed(1.4, 1.97, 1150, 15)),
    # Thin and deep products. Most have warps that share the depth.
    _small(8, 8, (1, 2, 4), depth=64, speed=Speed(1.24, 1.7, 2100, 1)),
    _small(8, 8, (2, 1, 2), depth=32, speed=Speed(1.28, 1.72, 1800, 3)),
    _small(4, 8, (1, 1, 4), depth=64, stages=4, gap=4, speed=Speed(1.37, 1.91, 1150, 3)),
    _small(4, 4, (4, 1, 1), depth=32, stages=4, lead=16, gap=4, speed=Speed(1.87, 2.35, 1400, 2)),
    _small(2, 8, (1, 4, 1), depth=32, stages=4, lead=16, gap=4, speed=Speed(1.59, 2.32, 1000, 3)),
    # These need no repacking, whatever the layout.
    _any(8, 16, (1, 2, 1), lead=64, gap=16, paired=False, speed=Speed(1.36, 1.5, 3900, 4)),
    _any(8, 8, (1, 2, 1), speed=Speed(1.57, 2.03, 1100, 8)),
    _any(4, 8, (2, 2, 1), stages=4, gap=4, speed=Speed(1.65, 2.9, 470, 6)),
    _any(4, 8, (2, 2, 2), depth=32, gap=4, speed=Speed(1.63, 3.04, 700, 3)),
    _any(4, 8, (1, 1, 1), gap=4, speed=Speed(1.97, 2.54, 770, 15)),
    _any(4, 4, (1, 1, 4), depth=64, stages=4, lead=16, gap=4, speed=Speed(3.07, 3.91, 630, 4)),
)
FALLBACK = _any(8, 8, (1, 4, 1), stages=4, band=1, flagged=True)
"""It takes the tiles that the tensor cores have flagged."""
TENSOR_DESIGNS = (TensorDesign(), TensorDesign(cluster=1, band=12, pace=1080))


def finish_of(tiling: TileShape, *, is_deep: bool) -> Finish:
    if not is_deep:
        return Finish(tiling)
    # The parts that a thread loads together lie within the reach of an instruction's offset.
    return Finish(tiling, lines=1, together=min(16, (1 << 20) // tiling.bytes), groups=8)


def recipes(*, tensor_cores: bool) -> list[Recipe]:
    finishes = [finish_of(design.tiling, is_deep=is_deep) for design in DESIGNS for is_deep in (False, True)]
    listed = [
        *(Recipe(tile_kernel, (design,)) for design in DESIGNS),
        *(Recipe(pack_kernel, (transposes,)) for transposes in (False, True)),
        Recipe(dot_kernel),
    ]
    if tensor_cores:
        finishes += (Finish(design.tiling, flagged=True) for design in TENSOR_DESIGNS)
        listed += (Recipe(tensor_kernel, (design,)) for design in TENSOR_DESIGNS)
        listed += (
            *map(Recipe, (clear_kernel, measure_kernel, halve_kernel)),
            Recipe(tile_kernel, (FALLBACK,)),
        )
    return listed + [Recipe(finish_kernel, (finish,)) for finish in dict.fromkeys(finishes)]


def build_sgemm(target: str = "sm_90", *, tensor_cores: bool = False) -> Module:
    """Every kernel that `sgemm` may launch with that choice. It needs no GPU."""
    if tensor_cores and target != TENSOR_TARGET:
        raise SassmithError(
            f"sgemm's tensor cores need the wgmma of {TENSOR_TARGET}, and this is for {target}"
        )
    modules = [recipe.module(target) for recipe in recipes(tensor_cores=tensor_cores)]
    return Module(Program(target, tuple(each.kernels[0] for each in modules)))
