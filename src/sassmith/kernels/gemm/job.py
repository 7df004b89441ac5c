"""What a launch is told about its product, and how a block finds its share of it."""

from __future__ import annotations

from typing import Generic, NamedTuple, TypeVar

from sassmith.builder import PT, RZ, Builder, Constant, Value
from sassmith.kernels.gemm.design import TILE_COLUMNS, Design
from sassmith.kernels.gemm.idioms import divide, less, load, special

T = TypeVar("T")


class Job(NamedTuple, Generic[T]):
    """The first `whole` tiles get a block each. The rest are `split` into parts of `chunk` stages each.

    Blocks take the first part of every split tile, then the second and so on, so the shortest come last.
    """

    out: T
    partials: T
    """The parts' sums, a tile for each block, until `finish` adds them up."""
    lines: T
    length: T
    """Of d as it is stored."""
    line_stride: T
    stride: T
    """In bytes."""
    alpha: T
    beta: T
    tile_rows: T
    tile_columns: T
    stages: T
    whole: T
    split: T
    chunk: T


TYPES = Job("u64", "u64", *["s32"] * 4, "f32", "f32", *["s32"] * 6)


class Share(NamedTuple):
    tile: Value
    partial: Value
    """The number of its tile among the partials; negative if it has a whole tile."""
    first_stage: Value
    stages: Value


def find_share(k: Builder, job: Job[Constant]) -> Share:
    share = Share(special(k, "CTAID.X"), k.reg("partial"), k.reg("first_stage"), load(k, job.stages))
    whole, split, chunk = (load(k, each) for each in (job.whole, job.split, job.chunk))
    k.IADD3(share.partial, share.tile, -whole, RZ)
    k.MOV(share.first_stage, RZ)
    part, place = divide(k, share.partial, split)
    with k.guard(~less(k, share.partial, RZ)):
        k.IADD3(share.tile, whole, place, RZ)
        k.IMAD(share.first_stage, part, chunk, RZ)
        k.IADD3(share.stages, share.stages, -share.first_stage, RZ)
        k.VIMNMX(share.stages, share.stages, chunk, PT)
    return share


def find_corner(k: Builder, job: Job[Constant], design: Design, tile: Value) -> tuple[Value, Value]:
    """A tile's first row and column."""
    size, height = load(k, job.tile_columns), load(k, job.tile_rows)
    k.IMAD(size, size, design.band, RZ)
    band, within = divide(k, tile, size)
    k.IMAD(height, band, -design.band, height)
    k.VIMNMX(height, height, design.band, PT)
    column, row = divide(k, within, height)
    k.IMAD(row, band, design.band, row)
    k.IMAD(row, row, design.tile_rows, RZ)
    k.IMAD(column, column, TILE_COLUMNS, RZ)
    return row, column
