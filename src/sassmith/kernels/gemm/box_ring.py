"""The ring of stages as the copy engine (TMA) fills it."""

from __future__ import annotations

from collections.abc import Sequence

from sassmith.builder import PT, RZ, UPT, URZ, Builder, Constant, Struct, Value
from sassmith.kernels.gemm.design import WARP, Design
from sassmith.kernels.gemm.idioms import less, load, special
from sassmith.kernels.gemm.job import Corner, Share
from sassmith.kernels.gemm.mbarriers import MBARRIER, PHASE, start_mbarriers, wait_for_phase
from sassmith.kernels.gemm.ring import Ring

MAP_BYTES = 128
_TENSOR_MAP = Struct(MAP_BYTES, align=64)


class BoxRing(Ring):
    """The first warp asks for the copies. Each stage has an mbarrier that counts their bytes as they land."""

    TYPES = (("x", _TENSOR_MAP), ("y", _TENSOR_MAP), ("x_step", "s32"), ("y_step", "s32"))
    """An operand's step is 1, or 0 if all the products of a batch share one matrix."""

    def __init__(self, k: Builder, design: Design, parameters: Sequence[Constant]) -> None:
        mbarriers = self._mbarriers = k.shared(MBARRIER * design.stages)
        super().__init__(k, design)
        maps, self._steps = parameters[:2], parameters[2:]
        thread = special(k, "TID.X")
        self._is_producer, self._is_leader = less(k, thread, WARP), less(k, thread, 1)
        self._maps = k.ureg("maps", 2, 2)

        # Each copy's destination, its mbarrier, its place along and across the lines, and its matrix.
        self._copies = k.ureg("copy", 5), k.ureg("copy", 5)
        self._depths = self._copies[0][2 if design.along_depth else 3], self._copies[1][3]
        self._awaited, self._phase, self._mbarrier, self._flipped = map(
            k.ureg, ["awaited", "phase", "mbarrier", "flipped"]
        )
        k.UMOV(self._awaited, URZ)
        k.UMOV(self._phase, URZ)
        for parameter, address in zip(maps, self._maps, strict=True):
            k.ULDC[64](address, k.launch("parameters"))
            k.UIADD3(address[0], self._wraps, address[0], parameter.offset, URZ)
            k.UIADD3.X(address[1], URZ, address[1], URZ, self._wraps, ~UPT)
        # An instruction whose operands are all uniform runs once for its warp, so it needs no guard.
        k.BRA(started := k.label("started"), guard=~self._is_producer)
        k.UMOV(self._mbarrier, mbarriers)
        start_mbarriers(k, self._mbarrier, [1] * design.stages)
        k.place(started)

    def start(self, corner: Corner, share: Share) -> None:
        k, design, first = self._k, self._design, self._k.reg("first")
        k.R2UR(self._copies[0][3 if design.along_depth else 2], corner.row)
        k.R2UR(self._copies[1][2], corner.column)
        k.IMAD(first, share.first_stage, design.depth, RZ)
        for copy, depth, step in zip(self._copies, self._depths, self._steps, strict=True):
            matrix = load(k, step)
            k.IMAD(matrix, matrix, corner.matrix, RZ)
            k.R2UR(depth, first)
            k.R2UR(copy[4], matrix)
        # The copy engine must see the mbarriers, and must not overtake the last tile's sums in its memory.
        k.MEMBAR.ALL.CTA()
        k.FENCE.VIEW.ASYNC.S()
        k.BAR.SYNC.DEFER_BLOCKING(0)
        for stage in range(design.stages):
            self._fill(share.stages, stage)
        for stage in range(2):
            self._wait(share.stages, stage)

    def advance(self, left: Value) -> None:
        self._k.BAR.SYNC.DEFER_BLOCKING(0)
        self._fill(left, self._design.stages - 1)
        self._wait(left, 1)

    def _fill(self, left: Value, ahead: int) -> None:
        k, design, wanted, size = self._k, self._design, self._k.pred("wanted"), self._k.reg("size")
        k.ISETP.GT.AND(wanted, PT, left, ahead, self._is_producer)
        k.BRA(done := k.label("filled"), guard=~wanted)
        x, y = self._copies
        k.MOV(size, design.stage_bytes)
        k.ULEA(x[1], self._filled, self._mbarriers, 3)
        k.ULEA(y[1], self._filled, self._mbarriers, 3)
        k.UIMAD(x[0], self._filled, design.stage_bytes, URZ)
        self.step(self._filled)
        k.UIADD3(y[0], x[0], self.memory + design.x_bytes, URZ)
        k.UIADD3(x[0], x[0], self.memory, URZ)
        k.SYNCS.ARRIVE.TRANS64(RZ, [x[1]], size, guard=self._is_leader)
        for copy, address in zip(self._copies, self._maps, strict=True):
            k.UTMALDG["3D"]([copy], [address])
        for depth in self._depths:
            k.UIADD3(depth, depth, design.depth, URZ)
        k.place(done)

    def _wait(self, left: Value, ahead: int) -> None:
        k, phase = self._k, self._k.reg("phase")
        k.BRA(landed := k.label("landed"), guard=less(k, left, ahead + 1))
        k.ULEA(self._mbarrier, self._awaited, self._mbarriers, 3)
        k.MOV(phase, self._phase)
        k.UIADD3(self._flipped, self._phase, PHASE, URZ)
        k.USEL(self._phase, self._flipped, self._phase, self.step(self._awaited))
        wait_for_phase(k, self._mbarrier, phase)
        k.place(landed)
