"""The kernel: a block of four warps multiplies its way through one tile of d, or through a part of its depth."""

from __future__ import annotations

from itertools import product

from sassmith.builder import PT, RZ, URZ, Builder, Constant, Struct, Value
from sassmith.kernels.gemm.design import COLUMNS, FLOAT, QUAD, THREADS, TILE_COLUMNS, Design
from sassmith.kernels.gemm.idioms import bits, special
from sassmith.kernels.gemm.job import TYPES, Job, find_corner, find_share
from sassmith.kernels.gemm.main_loop import LANE_COLUMNS, LANE_ROWS, MainLoop
from sassmith.kernels.gemm.output import Output
from sassmith.kernels.gemm.pipeline import Pipeline, step_round

_TENSOR_MAP = Struct(128, align=64)
_STAGED_LINE = FLOAT * (TILE_COLUMNS + QUAD)
_STORED_TOGETHER = 16


def tile_kernel(target: str, design: Design) -> Builder:
    k = Builder(design.name, target, max_threads=THREADS)
    x_map, y_map, *rest = k.parameters(x=_TENSOR_MAP, y=_TENSOR_MAP, **TYPES._asdict())
    job = Job(*rest)
    thread = special(k, "TID.X")
    share = find_share(k, job)
    pipeline = Pipeline(k, design, (x_map, y_map), thread)
    loop = MainLoop(k, design)
    for pair in loop.sums.reshape(design.rows * COLUMNS // 2, 2):
        k.CS2R(pair, "SRZ")
    pipeline.start(*find_corner(k, job, design, share.tile), share.first_stage, share.stages)
    row, column = _first_sum(k, design, thread)
    for operand, place, size, start in (
        (loop.x, row, FLOAT * design.x_box[1] if design.along_depth else FLOAT, pipeline.memory),
        (loop.y, column, FLOAT, pipeline.memory + design.x_bytes),
    ):
        k.IMAD(operand.address, place, size, RZ)
        k.IADD3(operand.address, operand.address, start, RZ)
    _multiply(k, design, loop, pipeline, share.stages)
    _store(k, design, loop, job, pipeline.memory)
    k.EXIT()
    return k


def _first_sum(k: Builder, design: Design, thread: Value) -> tuple[Value, Value]:
    """Lanes take turns at rows and columns: a 128-bit load is twice as fast if neighbours share its address."""
    row, column = bits(k, thread, 1, 1), bits(k, thread, 0, 1)
    k.IMAD(row, bits(k, thread, 3, 2), 2, row)
    k.IMAD(row, row, 1 if design.along_depth else QUAD, RZ)
    k.IMAD(row, bits(k, thread, 6, 1), LANE_ROWS * design.rows, row)
    k.IMAD(column, bits(k, thread, 2, 1), 2, column)
    k.IMAD(column, bits(k, thread, 5, 1), COLUMNS, column)
    k.IMAD(column, column, QUAD, RZ)
    return row, column


def _multiply(k: Builder, design: Design, loop: MainLoop, pipeline: Pipeline, left: Value) -> None:
    turns = design.depth // design.unroll
    stage, wraps, more, is_last = k.ureg("stage"), k.upred("wraps"), k.pred("more"), k.pred("is_last")
    k.UMOV(stage, URZ)
    loop.load_first()
    with k.loop(while_=more):
        step_round(k, stage, design.stages, wraps)
        for operand in (loop.x, loop.y):
            jump = design.stage_bytes - (turns - 1) * operand.step
            k.UMOV(operand.jump, jump - design.stages * design.stage_bytes)
            k.USEL(operand.jump, operand.jump, jump, wraps)
        if turns == 1:
            loop.turn(None)
        else:
            with k.loop(while_=~is_last):
                # The top bits of the count of stages count the turns, and carry after the last.
                k.IADD3(left, is_last, left, (1 << 32) // turns, RZ)
                loop.turn(is_last)
        k.IADD3(left, left, -1, RZ)
        k.ISETP.GT.AND(more, PT, left, RZ, PT)
        pipeline.advance(left)


def _store(k: Builder, design: Design, loop: MainLoop, job: Job[Constant], memory: int) -> None:
    """Through shared memory, so that a warp writes neighbouring floats. What registers held is worked out anew."""
    thread, slot = special(k, "TID.X"), k.reg("slot")
    row, column = _first_sum(k, design, thread)
    k.IMAD(slot, row, _STAGED_LINE // FLOAT, column)
    k.IMAD(slot, slot, FLOAT, RZ)
    for i, j in product(range(design.rows), range(0, COLUMNS, QUAD)):
        line = LANE_ROWS * i if design.along_depth else LANE_ROWS * (i - i % QUAD) + i % QUAD
        k.STS[128](
            [slot + memory + line * _STAGED_LINE + FLOAT * LANE_COLUMNS * j], loop.sums[i, j : j + QUAD]
        )
    share = find_share(k, job)
    output = Output(k, job, design, share.tile)
    output.divert(job, design, share.partial)
    k.BAR.SYNC.DEFER_BLOCKING(0)

    lines, length = design.stored
    for first in range(0, length, THREADS):
        place, left = k.reg("place"), k.reg("left")
        k.IADD3(place, thread, first, RZ)
        output.move_to(RZ, place)
        k.VIMNMX(place, place, length - 1, PT)
        if design.transposed:
            offsets, step = [FLOAT * (line ^ 1) for line in range(_STORED_TOGETHER)], FLOAT
            k.IMAD(slot, place, _STAGED_LINE, RZ)
        else:
            offsets, step = [_STAGED_LINE * line for line in range(_STORED_TOGETHER)], _STAGED_LINE
            k.LOP3.LUT(slot, place, 1, RZ, 0x3C, ~PT)  # see `MainLoop.sum`
            k.IMAD(slot, slot, FLOAT, RZ)
        k.MOV(left, lines)
        more = k.pred("more")
        with k.loop(while_=more):
            sums = [k.reg("sum") for _ in offsets]
            for total, offset in zip(sums, offsets, strict=True):
                k.LDS(total, [slot + memory + offset])
            k.IADD3(slot, slot, _STORED_TOGETHER * step, RZ)
            k.IADD3(left, left, -_STORED_TOGETHER, RZ)
            k.ISETP.GT.AND(more, PT, left, RZ, PT)
            output.store(sums)
