"""The tensor-core kernel: one warp copies panels into a ring, and two warpgroups multiply them.

A warpgroup has three sets of 64 by 128 sums. The products of high halves go to `part`, which FADDs move to
`total` after every wgmma, since the tensor cores truncate their sums. Meanwhile the products of a high and a
low half go to `fine`, whose truncation is 2 ** 11 times too small to matter. Each cluster stays on its
multiprocessors and takes one piece of the job after another.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain
from typing import Generic, NamedTuple, TypeVar

from sassmith.builder import PT, RZ, UPT, URZ, Builder, Value, gdesc
from sassmith.kernels.gemm.design import FLOAT, QUAD, WARP
from sassmith.kernels.gemm.idioms import at, begin, bits, flip, less, load, masked, shifted, sized, special
from sassmith.kernels.gemm.job import TYPES, Corner, Share, TileJob, find_corner, find_flag, find_share
from sassmith.kernels.gemm.mbarriers import MBARRIER, PHASE, start_mbarriers, wait_for_phase
from sassmith.kernels.gemm.output import Output
from sassmith.kernels.gemm.spans import Shelf, each_span
from sassmith.kernels.gemm.tensor.design import (
    CONSUMERS,
    LINE,
    PANEL,
    RECORD,
    SHELF,
    SIDE,
    STAGED_LINE,
    STAGED_ROWS,
    THREADS,
    WARPGROUP,
    TensorDesign,
)
from sassmith.kernels.gemm.tensor.halves import LOW_SCALE

T = TypeVar("T")
_REGISTERS, _PRODUCER_REGISTERS, _CONSUMER_REGISTERS = 168, 40, 232
_ROWS = SIDE // CONSUMERS
_SUMS = _ROWS * SIDE // WARPGROUP
_STEP, _LOW = 32, 64
"""The bytes along a line from one wgmma's halves to the next one's, and from the high halves to the low."""
_PRODUCTS = (0, 0), (0, _LOW), (_LOW, 0)
"""Which halves of x and of y are multiplied."""
_UNIT = 16
"""Bulk copies and wgmma's descriptors count in so many bytes."""
_LEADING, _SWIZZLED = 1 << 16, 8 * LINE // _UNIT | 1 << 30
_RANK_SHIFT = 24


class Panels(NamedTuple, Generic[T]):
    """An operand as `halve` has left it."""

    panels: T
    factors: T
    rows: T
    """The rows from one matrix of a batch to the next."""
    depth_panels: T


_TYPES: Panels[str] = Panels("u64", "u64", "s32", "s32")


def tensor_kernel(target: str, design: TensorDesign) -> Builder:
    k = begin(
        design.name,
        target,
        registers=_REGISTERS,
        max_threads=THREADS,
        cluster=design.cluster if design.cluster > 1 else None,
    )
    block = _Block(k, design)
    k.BRA(consumer := k.label("consumer"), guard=block.is_warp_from(WARPGROUP // WARP))
    k.WARPSYNC.ALL()
    k.USETMAXREG.DEALLOC.CTAPOOL(_PRODUCER_REGISTERS)
    k.EXIT(guard=block.is_warp_from(1))
    _produce(block)
    block.leave()

    k.place(consumer)
    granted, has_registers = k.upred("granted"), k.pred("has_registers")
    with k.loop(while_=~has_registers):
        k.WARPSYNC.ALL()
        k.USETMAXREG.TRY_ALLOC.CTAPOOL(granted, _CONSUMER_REGISTERS)
        k.PLOP3.LUT(has_registers, PT, PT, PT, granted, 0x80, 0)
    _Consumer(block).run()
    block.leave()
    return k


class _Block:
    """What the producer and the consumers share: the job, and the ring with two mbarriers for each stage."""

    def __init__(self, k: Builder, design: TensorDesign) -> None:
        self.k, self.design = k, design
        names = {f"{operand}_{name}": kind for operand in "xy" for name, kind in _TYPES._asdict().items()}
        parameters, count = k.parameters(**names, **TYPES._asdict()), len(_TYPES)
        self.operands = Panels(*parameters[:count]), Panels(*parameters[count : 2 * count])
        self.job = TileJob(*parameters[2 * count :])
        self.full = k.shared(2 * MBARRIER * design.stages)
        self.empty = self.full + MBARRIER * design.stages
        self.ring = k.shared(None, align=8 * LINE)
        self.thread, self.rank, self.window = special(k, "TID.X"), k.ureg("rank"), k.ureg("window")
        """The window is where this block's shared memory starts in the cluster's."""
        self.stage, self.phase = k.ureg("stage"), k.reg("phase")
        self._warp = k.ureg("warp")
        k.R2UR(self._warp, shifted(k, self.thread, WARP))
        k.S2UR(self.rank, "SR_CgaCtaId")
        k.UMOV(self.stage, URZ)
        k.USHF.L.U32(self.window, self.rank, _RANK_SHIFT, URZ)
        k.BRA(started := k.label("started"), guard=self.is_warp_from(1))
        k.UIADD3(first := k.ureg("first"), self.window, self.full, URZ)
        start_mbarriers(k, first, [1] * design.stages + [CONSUMERS * design.cluster] * design.stages)
        k.MEMBAR.ALL.CTA()
        k.FENCE.VIEW.ASYNC.S()
        k.place(started)
        if design.cluster > 1:
            k.UCGABAR_ARV()
            k.UCGABAR_WAIT()
        else:
            k.BAR.SYNC.DEFER_BLOCKING(0)

    def is_warp_from(self, first: int) -> Value:
        """Whether the warp's number is at least that. The allocator can tell that its lanes agree."""
        self.k.MOV(warp := self.k.reg("warp"), self._warp)
        return ~less(self.k, warp, first)

    def leave(self) -> None:
        """A block must stay while another may still signal its mbarriers."""
        if self.design.cluster > 1:
            self.k.UCGABAR_ARV()
            self.k.UCGABAR_WAIT()
        self.k.EXIT()

    @contextmanager
    def each_share(self) -> Iterator[Share]:
        """A loop over the cluster's shares of the job, of which it has at least one."""
        k, shift = self.k, self.design.cluster.bit_length() - 1
        piece, done, more = special(k, "CTAID.X"), k.reg("done"), k.pred("more")
        k.SHF.R.U32.HI(piece, RZ, shift, piece)
        k.MOV(done, RZ)
        with k.loop(while_=more):
            share = find_share(k, self.job, piece, done)
            runs_on = less(k, RZ, share.rest)
            k.SEL(done, share.stages, RZ, runs_on)
            k.LDC(blocks := k.reg("blocks"), k.launch("gridDim.x"))
            k.IADD3(piece, piece, shifted(k, blocks, self.design.cluster), RZ, guard=~runs_on)
            yield share
            k.ISETP.LT.AND(more, PT, piece, load(k, self.job.pieces), PT)

    def find_corner(self, share: Share) -> Corner:
        """The corner of this block's part of the cluster's tile."""
        k, corner = self.k, find_corner(self.k, self.job, self.design.tiling, share.tile)
        k.MOV(rank := k.reg("rank"), self.rank)
        k.IMAD(corner.row, rank, SIDE, corner.row)
        return corner

    def first_rows(self, corner: Corner) -> list[Value]:
        """The corner's row and column among the rows of all matrices of x and of y."""
        rows = [load(self.k, operand.rows) for operand in self.operands]
        for row, first in zip(rows, corner[1:], strict=True):
            self.k.IMAD(row, row, corner.matrix, first)
        return rows

    def wait(self, mbarriers: int) -> Value:
        """Waits at this stage's mbarrier in that row, and returns the address to add to either row's."""
        self.k.ULEA(address := self.k.ureg("mbarrier"), self.stage, self.window, MBARRIER.bit_length() - 1)
        wait_for_phase(self.k, address + mbarriers, self.phase)
        return address

    def step(self) -> None:
        k, wraps, flipped = self.k, self.k.upred("wraps"), self.k.ureg("flipped")
        k.UISETP.NE.AND(wraps, UPT, self.stage, self.design.stages - 1, UPT)
        k.UIADD3(self.stage, self.stage, 1, URZ)
        k.USEL(flipped, URZ, PHASE, wraps)
        k.USEL(self.stage, self.stage, URZ, wraps)
        flip(k, self.phase, self.phase, flipped)


def _produce(block: _Block) -> None:
    """Each block copies its own panel of x, and a part of y's to every block of the cluster."""
    k, design, part = block.k, block.design, PANEL // block.design.cluster
    is_leader, size, skipped = less(k, block.thread, 1), k.reg("size"), k.ureg("skipped")
    sources, lengths, more = k.ureg("sources", 2, 2), k.ureg("lengths", 2), k.pred("more")
    everyone = (1 << design.cluster) - 1 << 16 if design.cluster > 1 else 0
    k.MOV(block.phase, PHASE)  # the phase before the first, so that the ring starts empty
    k.MOV(size, 2 * PANEL)
    k.UMOV(lengths[0], PANEL // _UNIT)
    k.UMOV(lengths[1], part // _UNIT | everyone)
    k.UIMAD(skipped, block.rank, part, URZ)
    with block.each_share() as share:
        rows, left = block.first_rows(block.find_corner(share)), share.stages
        for operand, row, source in zip(block.operands, rows, sources, strict=True):
            pointer, panel = load(k, operand.panels), shifted(k, row, SIDE)
            k.IMAD(panel, panel, load(k, operand.depth_panels), share.first_stage)
            k.IMAD.WIDE(pointer, panel, PANEL, pointer)
            for word in range(2):
                k.R2UR(source[word], pointer[word])
        _add(k, sources[1], skipped)
        with k.loop(while_=more):
            mbarrier, (x, y) = block.wait(block.empty), k.ureg("destinations", 2, 2)
            k.ULEA(x[0], block.stage, block.window, (2 * PANEL).bit_length() - 1)
            k.UIADD3(y[0], x[0], block.ring + PANEL, skipped)
            k.UIADD3(x[0], x[0], block.ring, URZ)
            k.UIADD3(x[1], mbarrier, block.full, URZ)
            k.UIADD3(y[1], mbarrier, block.full, URZ)
            k.SYNCS.ARRIVE.TRANS64(RZ, [x[1]], size, guard=is_leader)
            k.UBLKCP.S.G([x], [sources[0]], lengths[0])
            k.UBLKCP.S.G["MULTICAST" if everyone else ""]([y], [sources[1]], lengths[1])
            k.IADD3(left, left, -1, RZ)
            k.ISETP.GT.AND(more, PT, left, RZ, PT)
            block.step()
            for source in sources:
                _add(k, source, PANEL)


def _add(k: Builder, address: Value, offset: Value | int) -> None:
    k.UIADD3(address[0], carry := k.upred("carry"), address[0], offset, URZ)
    k.UIADD3.X(address[1], URZ, address[1], URZ, carry, ~UPT)


class _Consumer:
    def __init__(self, block: _Block) -> None:
        self._block, k = block, block.k
        self._k, self._design = k, block.design
        self._total, self._part, self._fine = (k.reg(name, _SUMS) for name in ("total", "part", "fine"))
        self._group, self._x_start = shifted(k, block.thread, WARPGROUP), k.ureg("x_start")
        k.IADD3(self._group, self._group, -1, RZ)
        k.R2UR(self._x_start, self._group)
        k.UIMAD(self._x_start, self._x_start, _ROWS * LINE // _UNIT, URZ)
        self._shelf = shifted(k, block.thread, WARP)
        k.IADD3(self._shelf, self._shelf, -WARPGROUP // WARP, RZ)
        k.IMAD(self._shelf, self._shelf, SHELF, RZ)
        k.IADD3(self._shelf, self._shelf, block.window, RZ)
        k.IADD3(self._shelf, self._shelf, block.ring + self._design.stages * 2 * PANEL, RZ)
        k.MOV(block.phase, RZ)
        # A warpgroup's first threads each tell one block of the cluster that a stage is free.
        self._signal, self._used = masked(k, block.thread, WARPGROUP), k.ureg("used")
        self._signals, self._releases = less(k, self._signal, self._design.cluster), k.pred("releases")
        k.LEA(self._signal, self._signal, block.empty, _RANK_SHIFT)
        k.UMOV(self._used, URZ)
        self._descriptors = k.ureg("descriptors", _LOW // _STEP, len(_PRODUCTS), 4)
        for descriptors in chain(*self._descriptors):
            k.UMOV(descriptors[1], _SWIZZLED)
            k.UMOV(descriptors[3], _SWIZZLED)

    def run(self) -> None:
        k, more = self._k, self._k.pred("more")
        k.IMAD(slot := k.reg("slot"), masked(k, self._block.thread, WARP), FLOAT * QUAD, self._shelf)
        shelf = Shelf(k.LDS, k.STS, slot, FLOAT * QUAD * WARP)
        with self._block.each_share() as share:
            for pair in self._fine.reshape(_SUMS // 2, 2):
                k.CS2R(pair, "SRZ")
            k.ISETP.NE.AND(self._releases, PT, RZ, RZ, PT)
            with (
                each_span(k, self._total, share.stages, self._block.job.span, shelf) as stop,
                k.loop(while_=more),
            ):
                k.IADD3(share.stages, share.stages, -1, RZ)
                k.ISETP.GT.AND(more, PT, share.stages, stop, PT)
                self._multiply()
            self._end_tile(share)

    def _multiply(self) -> None:
        """Starts the six wgmmas of one stage, and frees the stage before it."""
        k, block = self._k, self._block
        x, y = k.ureg("x"), k.ureg("y")
        k.UIMAD(y, block.stage, 2 * PANEL // _UNIT, URZ)
        k.UIADD3(x, y, _LEADING + block.ring // _UNIT, self._x_start)
        k.UIADD3(y, y, _LEADING + (block.ring + PANEL) // _UNIT, URZ)
        for step, three in enumerate(self._descriptors):
            for descriptors, halves in zip(three, _PRODUCTS, strict=True):
                for word, start, half in zip((descriptors[0], descriptors[2]), (x, y), halves, strict=True):
                    k.UIADD3(word, start, (_STEP * step + half) // _UNIT, URZ)
        block.wait(block.full)
        wgmma = k.HGMMA[f"{_ROWS}x{SIDE}x16"].F32
        for step, (highs, high_low, low_high) in enumerate(self._descriptors):
            k.WARPGROUP.ARRIVE()
            wgmma(self._part, gdesc[highs], RZ, ~UPT, "gsb0")
            wgmma(self._fine, gdesc[high_low], self._fine)
            wgmma(self._fine, gdesc[low_high], self._fine, "gsb0")
            k.WARPGROUP.DEPBAR.LE("gsb0", 1)
            if step == 0:
                self._release()
            for total, part in zip(self._total, self._part, strict=True):
                k.FADD(total, total, part)
        k.UIMAD(self._used, block.stage, MBARRIER, URZ)
        k.PLOP3.LUT(self._releases, PT, self._signals, PT, PT, 0x80, 0)
        block.step()

    def _release(self) -> None:
        arrive = self._k.SYNCS.ARRIVE.TRANS64["RED" if self._design.cluster > 1 else ""].A1T0
        arrive(RZ, [self._signal + self._used], RZ, guard=self._releases)

    def _end_tile(self, share: Share) -> None:
        """Undoes the scales, and stores the sums if all reach their thresholds. If not, it raises a flag.

        Lane 4g + t has columns 2t and 2t + 1 of every eight, in its warp's rows g and g + 8.
        """
        k, block = self._k, self._block
        corner, warp = block.find_corner(share), shifted(k, block.thread, WARP)
        row, pair = bits(k, block.thread, 2, 3), masked(k, block.thread, 4)
        k.IADD3(warp, warp, -WARPGROUP // WARP, RZ)
        first_row, first_column = block.first_rows(corner)
        k.IMAD(first_row, warp, 2 * STAGED_ROWS, first_row)
        k.IADD3(first_row, first_row, row, RZ)
        k.IMAD(first_column, pair, 2, first_column)
        x_at, y_at = (load(k, operand.factors) for operand in block.operands)
        k.IMAD.WIDE(x_at, first_row, RECORD, x_at)
        k.IMAD.WIDE(y_at, first_column, RECORD, y_at)
        rows, columns = k.reg("rows", 2, 2), [k.reg("columns", 2, 2) for _ in range(SIDE // 8)]
        for lower, factors in enumerate(rows):
            k.LDG.E[64](factors, at(k, x_at + RECORD * STAGED_ROWS * lower))
        for number, factors in enumerate(columns):
            k.LDG.E[128](factors, at(k, y_at + RECORD * 8 * number))
        k.WARPGROUP.DEPBAR.LE("gsb0", 0)
        self._release()
        for total, fine in zip(self._total, self._fine, strict=True):
            k.FFMA(total, fine, 1 / LOW_SCALE, total)

        sums, fails = self._total.reshape(SIDE // 8, 2, 2), k.pred("fails", 2)
        for each in fails:
            k.ISETP.NE.AND(each, PT, RZ, RZ, PT)
        for quad, factors in zip(sums, columns, strict=True):
            four = [(quad[i, j], rows[i], factors[j], k.reg("threshold")) for i in range(2) for j in range(2)]
            for _, x, y, threshold in four:
                k.FADD(threshold, x[1], y[1])
            for number, (total, x, _, threshold) in enumerate(four):
                k.FSETP.LTU.OR(fails[number % 2], PT, abs(total), threshold, fails[number % 2])
                k.FMUL(total, total, x[0])
            for total, _, y, _ in four:
                k.FMUL(total, total, y[0])
        k.PLOP3.LUT(fails[0], PT, fails[0], fails[1], PT, 0xFC, 0)
        k.IADD3(barrier := k.reg("barrier"), self._group, 1, RZ)
        k.BAR.RED.OR.DEFER_BLOCKING(barrier, WARPGROUP, fails[0])
        k.B2R.RESULT(RZ, fails[0])
        k.BRA(failed := k.label("failed"), guard=fails[0])
        self._store(share, corner, warp, row, pair)
        k.BRA(ended := k.label("ended"))
        k.place(failed)
        k.IMAD(corner.row, self._group, _ROWS, corner.row)
        address, exists = find_flag(k, block.job, corner)
        k.MOV(one := k.reg("one"), 1)
        k.STG.E(at(k, address), one, guard=exists)
        k.place(ended)

    def _store(self, share: Share, corner: Corner, warp: Value, row: Value, pair: Value) -> None:
        """A warp passes its sums through shared memory, so that its lanes store neighbouring floats."""
        k, block, design = self._k, self._block, self._design
        first_line, lane = k.reg("first_line"), masked(k, block.thread, WARP)
        k.MOV(first_line, block.rank)
        k.IMAD(corner.row, first_line, -SIDE, corner.row)
        k.IMAD(first_line, first_line, SIDE, RZ)
        k.IMAD(first_line, warp, 2 * STAGED_ROWS, first_line)
        output = Output(k, block.job, design.tiling, corner)
        output.divert(share.partial)
        k.IMAD(written := k.reg("written"), row, STAGED_LINE, self._shelf)
        k.IMAD(written, pair, 2 * FLOAT, written)
        place, read, more = k.reg("place"), k.reg("read"), k.pred("more")
        for width in output.each_width():
            for lower in range(2):
                for number, quad in enumerate(self._total.reshape(SIDE // 8, 2, 2)):
                    k.STS[64]([written + FLOAT * 8 * number], quad[lower])
                k.WARPSYNC.ALL()
                k.IMAD(place, lane, width, RZ)
                with k.loop(while_=more):
                    k.IMAD(read, place, FLOAT, self._shelf)
                    for line, sums in enumerate(turned := k.reg("turned", STAGED_ROWS, width)):
                        k.LDS[sized(sums)](sums, [read + line * STAGED_LINE])
                    output.move_to(first_line, place)
                    k.IADD3(place, place, WARP * width, RZ)
                    k.ISETP.LT.AND(more, PT, place, SIDE, PT)
                    output.store([list(sums) for sums in turned])
                k.IADD3(first_line, first_line, STAGED_ROWS, RZ)
                k.WARPSYNC.ALL()
