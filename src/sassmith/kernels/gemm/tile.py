"""The FFMA kernel: a block multiplies its way through one tile of d, or a part of its depth."""

from __future__ import annotations

import math
from itertools import product

from sassmith.builder import PT, RZ, URZ, Builder, Constant, R, Value
from sassmith.kernels.gemm.box_ring import BoxRing
from sassmith.kernels.gemm.design import FLOAT, LANE_COLUMNS, LANE_ROWS, QUAD, WARP, Design
from sassmith.kernels.gemm.idioms import at, begin, bits, flip, less, load, masked, shifted, sized, special
from sassmith.kernels.gemm.job import TYPES, Share, TileJob, find_corner, find_share
from sassmith.kernels.gemm.main_loop import MainLoop
from sassmith.kernels.gemm.output import Output
from sassmith.kernels.gemm.ring import Ring
from sassmith.kernels.gemm.spans import Shelf, each_span
from sassmith.kernels.gemm.strided_ring import StridedRing

_STORED_TOGETHER = 32
"""The most floats of a slice that a thread has on their way out."""
_STACK = R[1]


def tile_kernel(target: str, design: Design) -> Builder:
    frame, kind = FLOAT * design.rows * design.columns, StridedRing if design.strided else BoxRing
    k = begin(design.name, target, max_threads=design.threads, stack=frame)
    k.LDC(_STACK, k.launch("stack"))
    k.IADD3(_STACK, _STACK, -frame, RZ)
    parameters = k.parameters(**dict(kind.TYPES), **TYPES._asdict())
    job = TileJob(*parameters[len(kind.TYPES) :])
    if design.flagged:
        _exit_unless_flagged(k, job)
    _stagger(k, job)
    ring = kind(k, design, parameters[: len(kind.TYPES)])
    loop = MainLoop(k, design)
    piece, done, more = k.ureg("piece"), k.ureg("done"), k.pred("more")
    k.S2UR(piece, "SR_CTAID.X")
    k.UMOV(done, URZ)
    with k.loop(while_=more):  # a second time if the block's share runs on into another tile
        share = find_share(k, job, piece, done)
        ring.start(find_corner(k, job, design.tiling, share.tile), share)
        _point_at_operands(k, design, loop, ring)
        _multiply(k, design, job, loop, ring, share.stages)
        # There are no registers to keep anything through the main loop, so the share is worked out again.
        _stage_sums(k, design, loop, ring.memory)
        share = find_share(k, job, piece, done)
        _store(k, design, job, share, ring.memory)
        k.R2UR(done, share.stages)
        k.ISETP.GT.AND(more, PT, share.rest, RZ, PT)
    k.EXIT()
    return k


def _exit_unless_flagged(k: Builder, job: TileJob[Constant]) -> None:
    pointer, flag = load(k, job.flags), special(k, "CTAID.X")
    k.IMAD.WIDE(pointer, flag, FLOAT, pointer)
    k.LDG.E(flag, at(k, pointer))
    k.EXIT(guard=less(k, flag, 1))


def _stagger(k: Builder, job: TileJob[Constant]) -> None:
    """Sleeps as the job's `Stagger` says."""
    earlier, wave, units, pause = (
        special(k, "CTAID.X"),
        *(load(k, each) for each in (job.wave, job.units, job.pause)),
    )
    k.IADD3(wave, wave, -earlier, RZ)
    k.ISETP.GE.AND(more := k.pred("more"), PT, earlier, units, less(k, RZ, wave))
    k.BRA(started := k.label("started"), guard=~more)
    with k.loop(while_=more):
        k.IADD3(earlier, earlier, -units, RZ)
        k.ISETP.GE.AND(more, PT, earlier, units, PT)
        k.NANOSLEEP(pause)
    k.place(started)


def _first_sum(k: Builder, design: Design) -> tuple[Value, Value, Value]:
    """The row and column in the tile of this thread's first sum, and its slice of each stage's depth.

    A shared load that gives neighbouring lanes the same quad costs the FFMAs about 2.4 cycles, and one that
    does not about 1.2. So they differ in both, unless shared memory itself would be the limit.
    """
    thread, (down, across, _) = special(k, "TID.X"), design.warps
    if design.paired:
        row, column = bits(k, thread, 1, 3), masked(k, thread, 2)
        k.IMAD(column, bits(k, thread, 4, 1), 2, column)
    else:
        row, column = masked(k, thread, LANE_ROWS), shifted(k, thread, LANE_ROWS)
        k.IADD3(column, column, thread, RZ)
        column = masked(k, column, LANE_COLUMNS)
    k.IMAD(row, row, 1 if design.along_depth else QUAD, RZ)
    if down > 1:
        k.IMAD(row, masked(k, shifted(k, thread, WARP * across), down), LANE_ROWS * design.rows, row)
    if across > 1:
        k.IMAD(column, masked(k, shifted(k, thread, WARP), across), design.columns, column)
    k.IMAD(column, column, QUAD, RZ)
    return row, column, shifted(k, thread, WARP * across * down)


def _point_at_operands(k: Builder, design: Design, loop: MainLoop, ring: Ring) -> None:
    row, column, slice_ = _first_sum(k, design)
    x_steps = (design.x_box[1], 1) if design.along_depth else (1, design.x_box[1])
    for operand, place, (side_step, depth_step), start in (
        (loop.x, row, x_steps, ring.memory),
        (loop.y, column, (1, design.y_box[1]), ring.memory + design.x_bytes),
    ):
        k.MOV(operand.address, design.stage_bytes)
        k.IMAD(operand.address, operand.address, ring.current, RZ)
        k.IMAD(operand.address, place, FLOAT * side_step, operand.address)
        k.IMAD(operand.address, slice_, FLOAT * depth_step * design.slice_depth, operand.address)
        k.IADD3(operand.address, operand.address, start, RZ)


def _multiply(
    k: Builder, design: Design, job: TileJob[Constant], loop: MainLoop, ring: Ring, left: Value
) -> None:
    shelf = Shelf(k.LDL, k.STL, _STACK, FLOAT * QUAD)
    with each_span(k, loop.sums, left, job.span, shelf, compensates=not design.is_large) as stop:
        loop.load_first()
        with k.loop(while_=(more := k.pred("more"))):
            _multiply_a_stage(k, design, loop, ring, left)
            k.ISETP.GT.AND(more, PT, left, stop, PT)
            ring.advance(left)


def _multiply_a_stage(k: Builder, design: Design, loop: MainLoop, ring: Ring, left: Value) -> None:
    iterations = design.iterations
    wraps = ring.step(ring.current)
    for operand in (loop.x, loop.y):
        jump = design.stage_bytes - (iterations - 1) * operand.step
        k.UMOV(operand.jump, jump - design.stages * design.stage_bytes)
        k.USEL(operand.jump, operand.jump, jump, wraps)
    if iterations == 1:
        loop.iteration(None)
    else:
        is_last = k.pred("is_last")
        with k.loop(while_=~is_last):
            # The top bits of the count of stages count the iterations, and carry after the last.
            k.IADD3(left, is_last, left, (1 << 32) // iterations, RZ)
            loop.iteration(is_last)
    k.IADD3(left, left, -1, RZ)


def _stage_sums(k: Builder, design: Design, loop: MainLoop, memory: int) -> None:
    """Writes the sums to shared memory, from which a warp can then store neighbouring floats."""
    slot, pitch = k.reg("slot"), design.staged_line
    row, column, slice_ = _first_sum(k, design)
    k.IMAD(row, slice_, design.tiling.rows, row)
    k.IMAD(slot, row, pitch // FLOAT, column)
    k.IMAD(slot, slot, FLOAT, RZ)
    for i, j in product(range(design.rows), range(0, design.columns, QUAD)):
        line = LANE_ROWS * i if design.along_depth else LANE_ROWS * (i - i % QUAD) + i % QUAD
        k.STS[128]([slot + memory + line * pitch + FLOAT * LANE_COLUMNS * j], loop.sums[i, j : j + QUAD])


def _store(k: Builder, design: Design, job: TileJob[Constant], share: Share, memory: int) -> None:
    output = Output(k, job, design.tiling, find_corner(k, job, design.tiling, share.tile))
    output.divert(share.partial)
    k.BAR.SYNC.DEFER_BLOCKING(0)
    for width in [1] if design.transposed else output.each_width():
        _store_lines(k, design, output, memory, width)


def _store_lines(k: Builder, design: Design, output: Output, memory: int, width: int) -> None:
    """Adds the slices' sums and stores them. The threads that a line has no room for take other lines."""
    thread, tiling, pitch = special(k, "TID.X"), design.tiling, design.staged_line
    lines, length = tiling.stored
    abreast = math.gcd(length // width, design.threads)
    lines, rest = divmod(lines, design.threads // abreast)
    assert not rest
    most = _STORED_TOGETHER // max(width, 2) // (1 if design.is_large else 2)
    together = max(count for count in range(1, most + 1) if not lines % count)
    first_line, place = shifted(k, thread, abreast), masked(k, thread, abreast)
    k.IMAD(first_line, first_line, lines, RZ)
    k.IMAD(place, place, width, RZ)
    slot, left, more = k.reg("slot"), k.reg("left"), k.pred("more")
    with k.loop(while_=more):
        output.move_to(first_line, place)
        # Neighbouring columns have changed places: see `MainLoop.sum`.
        if design.transposed:
            offsets, step = [FLOAT * (line ^ 1) for line in range(together)], FLOAT
            k.IMAD(slot, place, pitch, RZ)
        else:
            offsets, step = [pitch * line for line in range(together)], pitch
            flip(k, slot, place, int(width == 1))
            k.IMAD(slot, slot, FLOAT, RZ)
        k.IMAD(slot, first_line, step, slot)
        k.MOV(left, lines)
        with k.loop(while_=more):
            slices = k.reg("slices", design.warps[2], together, width)
            for number, sums in enumerate(slices):
                for total, offset in zip(sums, offsets, strict=True):
                    k.LDS[sized(total)](total, [slot + memory + number * tiling.rows * pitch + offset])
            words = slices.reshape(len(slices), together * width)
            for number in reversed(range(1, len(slices))):  # pairwise
                for total, part in zip(words[number & number - 1], words[number], strict=True):
                    k.FADD(total, total, part)
            k.IADD3(slot, slot, together * step, RZ)
            k.IADD3(left, left, -together, RZ)
            k.ISETP.GT.AND(more, PT, left, RZ, PT)
            output.store([[total[word ^ (width > 1)] for word in range(width)] for total in slices[0]])
        k.IADD3(place, place, abreast * width, RZ)
        k.ISETP.LT.AND(more, PT, place, length, PT)
