"""The kernel that adds up the parts of split tiles. The order is fixed, and so are the bits."""

from __future__ import annotations

import math
from dataclasses import dataclass

from sassmith.builder import PT, RZ, Builder, Value
from sassmith.kernels.gemm.design import FLOAT, WARP, TileShape
from sassmith.kernels.gemm.idioms import (
    add_exactly,
    at,
    begin,
    divide,
    less,
    load,
    masked,
    restore_lost,
    shifted,
    special,
)
from sassmith.kernels.gemm.job import TYPES, TileJob, find_corner, find_flag
from sassmith.kernels.gemm.output import Output


@dataclass(frozen=True, slots=True)
class Finish:
    tiling: TileShape
    lines: int = 8
    """How many results a thread has, one below the other."""
    together: int = 3
    """How many parts of them it loads at once."""
    groups: int = 1
    """How many threads share the parts of one result."""
    flagged: bool = False
    """Whether it leaves the tiles that the tensor cores have flagged."""

    @property
    def name(self) -> str:
        return f"finish_{self.tiling.name}_{'flagged' if self.flagged else self.groups}"

    @property
    def width(self) -> int:
        """The threads of a group."""
        return WARP if self.groups > 1 else math.gcd(128, self.tiling.bytes // (FLOAT * self.lines))

    @property
    def blocks(self) -> int:
        """The blocks that one tile takes."""
        return self.tiling.bytes // (FLOAT * self.lines * self.width)


def finish_kernel(target: str, finish: Finish) -> Builder:
    """Block (x, y) adds up some results of split tile x."""
    tiling, length = finish.tiling, finish.tiling.stored[1]
    k = begin(finish.name, target, max_threads=finish.width * finish.groups)
    job = TileJob(*k.parameters(**TYPES._asdict()))
    thread, partial, block = (special(k, name) for name in ("TID.X", "CTAID.X", "CTAID.Y"))
    tile, pointer, stages, chunk = (
        load(k, each) for each in (job.whole, job.partials, job.stages, job.chunk)
    )
    group, index = shifted(k, thread, finish.width), masked(k, thread, finish.width)
    k.IMAD(index, block, finish.width, index)
    line, place = shifted(k, index, length), masked(k, index, length)
    k.IMAD(line, line, finish.lines, RZ)
    k.IADD3(tile, tile, partial, RZ)
    corner = find_corner(k, job, tiling, tile)
    output = Output(k, job, tiling, corner)
    output.move_to(line, place)
    if finish.flagged:
        k.IADD3(corner.row, corner.row, line, RZ)
        address, exists = find_flag(k, job, corner)
        k.EXIT(guard=~exists)
        k.LDG.E(flag := k.reg("flag"), at(k, address))
        k.EXIT(guard=less(k, RZ, flag))

    start, left = k.reg("start"), k.reg("left")
    k.IMAD(start, partial, stages, RZ)
    first, skipped = divide(k, start, chunk)
    k.IADD3(partial, partial, first, group)
    k.IADD3(left, stages, skipped, RZ)  # the stages of all the chunks that reach into this tile
    k.IMAD(start, group, chunk, RZ)
    k.IADD3(left, left, -start, RZ)
    k.IMAD(chunk, chunk, finish.groups, RZ)
    k.IMAD.WIDE(pointer, partial, tiling.bytes, pointer)
    k.IMAD(index, line, length, place)
    k.IMAD.WIDE(pointer, index, FLOAT, pointer)
    sums, lost = (k.reg(name, finish.lines) for name in ("sums", "lost"))
    for value in (*sums, *lost):
        k.MOV(value, RZ)
    with k.loop(while_=(more := k.pred("more"))):
        parts, step = k.reg("parts", finish.together, finish.lines), finish.groups * tiling.bytes
        for part, terms in enumerate(parts):
            exists = less(k, RZ, left)
            k.IADD3(left, left, -chunk, RZ)
            for number, term in enumerate(terms):
                k.MOV(term, RZ)
                where = at(k, pointer + part * step + FLOAT * length * number)
                k.LDG.E(term, where, guard=output.inside(number, exists))
        k.ISETP.GT.AND(more, PT, left, RZ, PT)
        k.MOV(start, step)
        k.IMAD.WIDE(pointer, start, finish.together, pointer)
        for terms in parts:
            for values in zip(sums, lost, terms, strict=True):
                add_exactly(k, *values)
    if finish.groups > 1:
        _gather_groups(k, finish, thread, sums, lost)
    for pair in zip(sums, lost, strict=True):
        restore_lost(k, *pair)
    output.store([[total] for total in sums])
    k.EXIT()
    return k


def _gather_groups(k: Builder, finish: Finish, thread: Value, sums: Value, lost: Value) -> None:
    """Adds the other groups' sums to the first group's, and ends the others."""
    values, slot = [*sums, *lost], k.reg("slot")
    pitch = FLOAT * finish.width * finish.groups
    memory = k.shared(pitch * len(values))
    k.IMAD(slot, thread, FLOAT, RZ)
    for number, value in enumerate(values):
        k.STS([slot + memory + number * pitch], value)
    k.BAR.SYNC.DEFER_BLOCKING(0)
    k.EXIT(guard=~less(k, thread, finish.width))
    others = k.reg("others", finish.groups - 1, len(values))
    for group, theirs in enumerate(others, 1):
        for number, value in enumerate(theirs):
            k.LDS(value, [slot + memory + number * pitch + FLOAT * finish.width * group])
    for theirs in others:
        for line in range(finish.lines):
            k.FADD(lost[line], lost[line], theirs[finish.lines + line])
            add_exactly(k, sums[line], lost[line], theirs[line])
