"""The ring of stages as the threads fill it, with `cp.async`: any strides will do, and no tensor map."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Generic, NamedTuple, TypeVar

from sassmith.builder import PT, RZ, SB, URZ, Builder, Constant, Value
from sassmith.kernels.gemm.design import FLOAT, Design
from sassmith.kernels.gemm.idioms import at, less, load, masked, shifted, special
from sassmith.kernels.gemm.job import Corner, Share
from sassmith.kernels.gemm.ring import Ring
from sassmith.machine.spacers import BEFORE_A_COPY

T = TypeVar("T")
_DEPTH_LANES = 16
"""So many lanes copy neighbours along the depth. More would meet in the banks of shared memory."""
_CLOSES_GROUP = "[B------:R-:W0:-:S02]"


class StridedOperand(NamedTuple, Generic[T]):
    """x, or y turned over: its side is the axis that d keeps. The strides are in bytes."""

    address: T
    side: T
    side_stride: T
    depth_stride: T
    matrix_stride: T
    runs_deep: T
    """Whether floats lie closer together along the depth than along the side."""


_TYPES: StridedOperand[str] = StridedOperand._make(["u64", *["s32"] * 5])


class _Copier:
    """One thread's part in copying an operand. Neighbouring lanes take neighbouring floats."""

    def __init__(
        self, k: Builder, design: Design, operand: StridedOperand[Constant], side: int, pitch: int
    ) -> None:
        self._k, self._design, self._operand, self._side, self._pitch = k, design, operand, side, pitch
        self._pointer, self._slot, self._rooms = k.reg("pointer", 2), k.reg("slot"), k.reg("rooms", 2)
        self._strides = k.reg("strides", 2)
        """The strides, and the rooms left to the matrix's edges, are along the side and the depth."""

    def start(self, matrix: Value, first: tuple[Value, Value], depth: Constant, memory: int) -> None:
        k, operand, thread = self._k, self._operand, special(self._k, "TID.X")
        runs_deep = self._runs_deep()
        k.LDC[64](self._pointer, operand.address)
        k.IMAD.WIDE(self._pointer, matrix, load(k, operand.matrix_stride), self._pointer)
        places, lanes = k.reg("places", 2), self._lanes(0)
        k.SEL(places[0], shifted(k, thread, self._lanes(1)), masked(k, thread, lanes), runs_deep)
        k.SEL(places[1], masked(k, thread, self._lanes(1)), shifted(k, thread, lanes), runs_deep)
        k.IMAD(self._slot, places[1], self._pitch, places[0])
        k.LEA(self._slot, self._slot, memory, 2)
        for axis, (size, stride) in enumerate(
            ((operand.side, operand.side_stride), (depth, operand.depth_stride))
        ):
            k.LDC(self._strides[axis], stride)
            k.IADD3(places[axis], places[axis], first[axis], RZ)
            k.IMAD.WIDE(self._pointer, places[axis], self._strides[axis], self._pointer)
            k.IADD3(self._rooms[axis], load(k, size), -places[axis], RZ)

    def copy(self, stage: Value) -> None:
        """Starts the copies of a stage, which lies `stage` bytes into the ring."""
        k, slot = self._k, self._k.reg("slot")
        k.IADD3(slot, self._slot, stage, RZ)
        k.BRA(deep := k.label("deep"), guard=self._runs_deep())
        self._copy_along(0, slot)
        k.BRA(copied := k.label("copied"))
        k.place(deep)
        self._copy_along(1, slot)
        k.place(copied)
        k.IMAD.WIDE(self._pointer, self._strides[1], self._design.depth, self._pointer)
        k.IADD3(self._rooms[1], self._rooms[1], -self._design.depth, RZ)

    def _runs_deep(self) -> Value:
        self._k.ULDC(flag := self._k.ureg("flag"), self._operand.runs_deep)
        return less(self._k, RZ, flag)

    def _lanes(self, axis: int) -> int:
        """How many threads stand side by side along the axis that is contiguous."""
        return _DEPTH_LANES if axis else math.gcd(self._side, self._design.threads)

    def _copy_along(self, fast: int, slot: Value) -> None:
        k, slow, lanes = self._k, 1 - fast, self._lanes(fast)
        sizes, steps = (self._side, self._design.depth), (FLOAT, FLOAT * self._pitch)
        for along in range(0, sizes[fast], lanes):
            start, reaches = self._moved(self._pointer, fast, along), k.pred("reaches")
            k.ISETP.GT.AND(reaches, PT, self._rooms[fast], along, PT)
            offsets = range(0, sizes[slow], self._design.threads // lanes)
            # Addresses and guards come some copies ahead, so that no copy waits for its own.
            for first in range(0, len(offsets), 4):
                group = [
                    (each, self._moved(start, slow, each), k.pred("inside")) for each in offsets[first:][:4]
                ]
                for across, _, inside in group:
                    k.ISETP.GT.AND(inside, PT, self._rooms[slow], across, reaches)
                for across, pointer, inside in group:
                    place = slot + along * steps[fast] + across * steps[slow]
                    k.LDGSTS.E.LTC128B([place], at(k, pointer), inside)

    def _moved(self, pointer: Value, axis: int, count: int) -> Value:
        if not count:
            return pointer
        moved = self._k.reg("pointer", 2)
        self._k.IMAD.WIDE(moved, self._strides[axis], count, pointer)
        return moved


class StridedRing(Ring):
    """Each stage is one group of copies. What lies outside a matrix is filled with zeros."""

    TYPES = (
        *((f"{operand}_{name}", kind) for operand in "xy" for name, kind in _TYPES._asdict().items()),
        ("depth", "s32"),
    )

    def __init__(self, k: Builder, design: Design, parameters: Sequence[Constant]) -> None:
        super().__init__(k, design)
        *fields, self._depth = parameters
        x, y = StridedOperand(*fields[: len(_TYPES)]), StridedOperand(*fields[len(_TYPES) :])
        self._copiers = (
            _Copier(k, design, x, design.tiling.rows, design.x_box[1]),
            _Copier(k, design, y, design.tiling.columns, design.y_box[1]),
        )

    def start(self, corner: Corner, share: Share) -> None:
        k, design = self._k, self._design
        first, count, more = k.reg("first"), k.reg("count"), k.pred("more")
        k.IMAD(first, share.first_stage, design.depth, RZ)
        for copier, side, offset in zip(self._copiers, corner[1:], (0, design.x_bytes), strict=True):
            copier.start(corner.matrix, (side, first), self._depth, self.memory + offset)
        k.BAR.SYNC.DEFER_BLOCKING(0)  # the last tile's sums have left
        k.MOV(count, RZ)
        with k.loop(while_=more):
            self._fill(less(k, count, share.stages))
            k.IADD3(count, count, 1, RZ)
            k.ISETP.LT.AND(more, PT, count, design.stages, PT)
        self._wait(design.stages - 2)

    def advance(self, left: Value) -> None:
        wanted = ~less(self._k, left, self._design.stages)
        self._wait(self._design.stages - 3)
        self._fill(wanted)

    def _fill(self, wanted: Value) -> None:
        k, stage = self._k, self._k.ureg("stage")
        k.BRA(done := k.label("filled"), guard=~wanted)
        k.UIMAD(stage, self._filled, self._design.stage_bytes, URZ)
        self.step(self._filled)
        # As in ptxas's code, these keep a copy from overtaking an earlier load from the same place.
        for _ in range(BEFORE_A_COPY):
            k.LDS(RZ, [RZ], guard=~PT)
        for copier in self._copiers:
            copier.copy(stage)
        k.place(done)
        k.LDGDEPBAR(control=_CLOSES_GROUP)

    def _wait(self, leaving: int) -> None:
        self._k.DEPBAR.LE(SB[0], leaving)
        self._k.BAR.SYNC.DEFER_BLOCKING(0)
