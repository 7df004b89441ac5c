"""Squares of a matrix with any strides, as the kernels that repack an operand read and write them."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from sassmith.builder import PT, RZ, Builder, Value
from sassmith.kernels.gemm.design import FLOAT
from sassmith.kernels.gemm.idioms import at, less, masked, shifted, special

SIDE, THREADS = 64, 256
PITCH = SIDE + 1
"""The floats of a line in shared memory, so that a column lies in all the banks."""
STEP = THREADS // SIDE


class Square:
    """A block's square. Neighbouring threads stand along the fast axis, and each goes down the slow one."""

    def __init__(self, k: Builder) -> None:
        self._k, self.thread = k, special(k, "TID.X")
        self.slow, self.fast = shifted(k, self.thread, SIDE), masked(k, self.thread, SIDE)

    def places(
        self, start: Value, numbers: Sequence[Value], sizes: Sequence[Value], strides: Sequence[Value]
    ) -> Iterator[tuple[Value, Value]]:
        """This thread's addresses, and whether the matrix reaches each. The pairs are (slow, fast)."""
        k, room = self._k, self._k.reg("room", 2)
        for axis, index in enumerate((self.slow, self.fast)):
            k.IMAD(room[axis], numbers[axis], SIDE, index)
            k.IMAD.WIDE(start, room[axis], strides[axis], start)
            k.IADD3(room[axis], sizes[axis], -room[axis], RZ)
        k.SEL(room[0], room[0], RZ, less(k, RZ, room[1]))
        for first in range(0, SIDE, 4 * STEP):
            group = [(k.reg("pointer", 2), k.pred("inside")) for _ in range(4)]
            for number, (pointer, inside) in enumerate(group):
                k.ISETP.GT.AND(inside, PT, room[0], first + number * STEP, PT)
                k.IMAD.WIDE(pointer, strides[0], first + number * STEP, start)
            yield from group

    def load(self, places: Iterator[tuple[Value, Value]]) -> Value:
        """The thread's values, with zeros where the matrix does not reach."""
        k, values = self._k, self._k.reg("values", SIDE // STEP)
        for value in values:
            k.MOV(value, RZ)
        for value, (pointer, inside) in zip(values, places, strict=True):
            k.LDG.E(value, at(k, pointer), guard=inside)
        return values

    def share(self, values: Value) -> int:
        """Puts all threads' values into shared memory, with the fast axis contiguous, and returns where."""
        k, slot = self._k, self._k.reg("slot")
        shared = k.shared(FLOAT * PITCH * SIDE)
        k.IMAD(slot, self.slow, PITCH, self.fast)
        k.IMAD(slot, slot, FLOAT, RZ)
        for number, value in enumerate(values):
            k.STS([slot + shared + FLOAT * PITCH * STEP * number], value)
        k.BAR.SYNC.DEFER_BLOCKING(0)
        return shared
