"""What a launch is told about its product, and how a block finds its share of it."""

from __future__ import annotations

from typing import Generic, NamedTuple, TypeVar

from sassmith.builder import PT, RZ, Builder, Constant, Value
from sassmith.kernels.gemm.design import FLOAT, TileShape
from sassmith.kernels.gemm.idioms import divide, less, load

T = TypeVar("T")
FLAGGED = TileShape(64, 128, band=1)
"""Each of these tiles has a flag, which the tensor cores raise to leave it to the FFMA kernel."""


class TileJob(NamedTuple, Generic[T]):
    """The first `whole` tiles are a piece of work each. The `split` others are laid end to end and cut up.

    This is stream-K. A `chunk` counts stages and is no longer than a tile, so it reaches into at most two.
    The tiles are numbered through all the matrices of a batch.
    """

    out: T
    partials: T
    """The sums of chunk c in split tile t are tile c + t here, until `finish` adds them up."""
    flags: T
    lines: T
    length: T
    """The length of a line of d as it is stored."""
    line_stride: T
    stride: T
    matrix_stride: T
    """The strides are in bytes."""
    alpha: T
    beta: T
    tile_rows: T
    tile_columns: T
    stages: T
    whole: T
    split: T
    chunk: T
    pieces: T
    """The whole tiles and the chunks together."""
    span: T
    """The most stages that are added up in one go."""
    wave: T
    units: T
    pause: T
    """A `Stagger`."""


TYPES: TileJob[str] = TileJob._make([*["u64"] * 3, *["s32"] * 5, "f32", "f32", *["s32"] * 11])


class Stagger(NamedTuple):
    """Of the first `wave` blocks, each group of `units` starts a `pause` of nanoseconds after the one before.

    Blocks that start together all load, multiply and store at the same times, wave after wave.
    """

    wave: int = 0
    units: int = 1
    pause: int = 0


class Share(NamedTuple):
    tile: Value
    partial: Value
    """The number of its tile among the partials; negative if it has a whole tile."""
    first_stage: Value
    stages: Value
    rest: Value
    """The piece's stages in the next tile."""


class Corner(NamedTuple):
    """Where a tile starts."""

    matrix: Value
    row: Value
    column: Value


def find_share(k: Builder, job: TileJob[Constant], piece: Value, done: Value) -> Share:
    """The part of a piece of work that lies in one tile, after the stages that are `done`."""
    share = Share(k.reg("tile"), k.reg("partial"), k.reg("first_stage"), load(k, job.stages), k.reg("rest"))
    whole = load(k, job.whole)
    k.MOV(share.tile, piece)
    k.MOV(share.first_stage, RZ)
    k.MOV(share.rest, RZ)
    k.IADD3(share.partial, share.tile, -whole, RZ)
    k.BRA(found := k.label("found"), guard=less(k, share.tile, whole))
    split, chunk = load(k, job.split), load(k, job.chunk)
    start, stop = k.reg("start"), k.reg("stop")
    k.IMAD(start, share.partial, chunk, RZ)
    k.IADD3(stop, start, chunk, RZ)
    k.IMAD(split, split, share.stages, RZ)
    k.VIMNMX(stop, stop, split, PT)
    k.IADD3(start, start, done, RZ)
    tile, first_stage = divide(k, start, share.stages)
    k.IADD3(share.tile, whole, tile, RZ)
    k.IADD3(share.partial, share.partial, tile, RZ)
    k.MOV(share.first_stage, first_stage)
    k.IADD3(share.rest, stop, -start, RZ)
    k.IADD3(share.stages, share.stages, -first_stage, RZ)
    k.VIMNMX(share.stages, share.stages, share.rest, PT)
    k.IADD3(share.rest, share.rest, -share.stages, RZ)
    k.place(found)
    return share


def find_corner(k: Builder, job: TileJob[Constant], tiling: TileShape, tile: Value) -> Corner:
    corner, size = Corner(*map(k.reg, Corner._fields)), k.reg("size")
    width, height = load(k, job.tile_columns), load(k, job.tile_rows)
    k.MOV(corner.matrix, tile)
    k.MOV(corner.row, RZ)
    k.MOV(corner.column, RZ)
    k.IMAD(size, width, height, RZ)
    # Where each matrix is one tile, the divisions would be a good part of the block's time.
    k.BRA(found := k.label("found"), guard=less(k, size, 2))
    matrix, within = divide(k, tile, size)
    k.IMAD(size, width, tiling.band, RZ)
    band, within = divide(k, within, size)
    k.IMAD(height, band, -tiling.band, height)
    k.VIMNMX(height, height, tiling.band, PT)
    column, row = divide(k, within, height)
    k.IMAD(row, band, tiling.band, row)
    k.MOV(corner.matrix, matrix)
    k.IMAD(corner.row, row, tiling.rows, RZ)
    k.IMAD(corner.column, column, tiling.columns, RZ)
    k.place(found)
    return corner


def find_flag(k: Builder, job: TileJob[Constant], corner: Corner) -> tuple[Value, Value]:
    """The address of the flag that covers a place in d, and whether d has that place's row."""
    address, lines, across = (load(k, each) for each in (job.flags, job.lines, job.tile_columns))
    index, part = k.reg("index"), k.reg("part")
    k.IADD3(index, lines, FLAGGED.rows - 1, RZ)
    k.SHF.R.U32.HI(index, RZ, FLAGGED.rows.bit_length() - 1, index)
    k.SHF.R.U32.HI(part, RZ, FLAGGED.rows.bit_length() - 1, corner.row)
    k.IMAD(index, corner.matrix, index, part)
    k.SHF.R.U32.HI(part, RZ, FLAGGED.columns.bit_length() - 1, corner.column)
    k.IMAD(index, index, across, part)
    k.IMAD.WIDE(address, index, FLOAT, address)
    return address, less(k, corner.row, lines)
