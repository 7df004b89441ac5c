"""One iteration of the inner loop: FFMAs in an order that suits the banks, with the shared loads among them.

An FFMA issues every cycle only if it fetches at most one operand from each bank. So x comes from the reuse
cache on all but the first FFMA of a run, and y comes from there too: a port keeps one word for each bank.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from itertools import product
from typing import NamedTuple

from sassmith.builder import RZ, Builder, Value
from sassmith.kernels.gemm.design import FLOAT, LANE_COLUMNS, LANE_ROWS, QUAD, X_SETS, Design

_ADDRESS_CYCLES = 4


class QuadWord(NamedTuple):
    quad: int
    """The quad's place among the operand's loads of one iteration, in the order in which they are needed."""
    word: int


class TileProduct(NamedTuple):
    row: int
    column: int
    x: QuadWord
    y: QuadWord


class Operand:
    """The registers through which x or y comes from shared memory, a quad at a time."""

    def __init__(self, k: Builder, name: str, buffers: int, offsets: list[int], step: int) -> None:
        self.buffers = k.reg(name, buffers, QUAD)
        self.address = k.reg(f"{name}_at")
        self.offsets = offsets
        self.step = step
        """Bytes from one iteration's quads to the next iteration's, within a stage."""
        self.jump = k.ureg(f"{name}_jump")
        """The bytes from a stage's last iteration to the next stage."""

    def __getitem__(self, word: QuadWord) -> Value:
        return self.buffers[word.quad % len(self.buffers), word.word]

    def load(self, k: Builder, quad: int) -> None:
        k.LDS[128](self.buffers[quad % len(self.buffers)], [self.address + self.offsets[quad]])

    def advance(self, k: Builder, is_last: Value | None) -> None:
        if is_last is not None:
            k.IADD3(self.address, self.address, self.step, RZ, guard=~is_last)
        k.IADD3(self.address, self.address, self.jump, RZ, guard=is_last)


class MainLoop:
    def __init__(self, k: Builder, design: Design) -> None:
        self._k, self._design = k, design
        self.sums = k.reg("sums", design.rows, design.columns)
        line = FLOAT * design.x_box[1]
        if design.along_depth:
            groups = product(range(0, design.unroll, QUAD), range(design.rows))
            offsets, step, held = (
                [FLOAT * at + LANE_ROWS * row * line for at, row in groups],
                FLOAT,
                design.rows,
            )
        else:
            groups = product(range(design.unroll), range(0, design.rows, QUAD))
            offsets, step, held = (
                [at * line + FLOAT * LANE_ROWS * row for at, row in groups],
                line,
                design.rows // QUAD,
            )
        self.x = Operand(k, "x", X_SETS * held, offsets, design.unroll * step)
        groups = product(range(design.unroll), range(0, design.columns, QUAD))
        offsets = [FLOAT * (at * design.y_box[1] + LANE_COLUMNS * column) for at, column in groups]
        self.y = Operand(k, "y", design.y_quads, offsets, design.unroll * FLOAT * design.y_box[1])
        self._products = list(_products(design))
        taken: set[int] = set()
        self._times = {
            self.y: self._load_times(self.y, [each.y for each in self._products], taken),
            self.x: self._load_times(self.x, [each.x for each in self._products], taken),
        }

    def load_first(self) -> None:
        """What an iteration expects the one before it to have loaded."""
        for operand, times in self._times.items():
            for quad in (quad for quad, time in enumerate(times) if time < 0):
                operand.load(self._k, quad)

    def iteration(self, is_last: Value | None) -> None:
        """`is_last` says whether this is a stage's last iteration; None if there is only one."""
        k, count = self._k, len(self._products)
        extras: dict[int, list[Callable[[], None]]] = defaultdict(list)
        for operand, times in self._times.items():
            for quad, time in enumerate(times):
                if time >= 0:
                    extras[time].append(partial(operand.load, k, quad))
            # The address moves on as late as it can, since it must wait until the last load has read it.
            extras[max(times[-1], count + times[0] - _ADDRESS_CYCLES)].append(
                partial(operand.advance, k, is_last)
            )
            for quad, time in enumerate(times):
                if time < 0:
                    extras[count + time].append(partial(operand.load, k, quad))
        for time, (row, column, x, y) in enumerate(self._products):
            for extra in extras[time]:
                extra()
            total = self.sum(row, column)
            k.FFMA(total, self.x[x], self.y[y], total)

    def sum(self, row: int, column: int) -> Value:
        """Neighbouring columns change places, which puts each sum into the bank that its y is not in."""
        return self.sums[row, column ^ 1]

    def _load_times(self, operand: Operand, words: list[QuadWord], taken: set[int]) -> list[int]:
        """The FFMA before which each quad is loaded: late, but in time. Below 0 is an iteration earlier."""
        design, count, quads = self._design, len(words), len(operand.offsets)
        last_use = {word.quad: time for time, word in enumerate(words)}
        first_use = {word.quad: time for time, word in reversed(list(enumerate(words)))}
        times: list[int] = []
        for quad in reversed(range(quads)):
            iterations, tenant = divmod(quad - len(operand.buffers), quads)
            free = last_use[tenant] + 1 + iterations * count
            latest = min([first_use[quad] - design.lead, *times[-1:]])
            places = range(latest - latest % design.gap, free - 1, -design.gap)
            times.append(next((time for time in places if time % count not in taken), free))
            taken.add(times[-1] % count)
        return times[::-1]


def _products(design: Design) -> Iterator[TileProduct]:
    forwards, columns = range(design.rows), list(range(design.run))
    for at, first in product(range(design.unroll), range(0, design.columns, design.run)):
        # Back and forth keeps an x across the change of y.
        for row in forwards[::-1] if first // design.run % 2 else forwards:
            x = (
                QuadWord(at // QUAD * design.rows + row, at % QUAD)
                if design.along_depth
                else QuadWord(*divmod(at * design.rows + row, QUAD))
            )
            # The FFMA that fetches a new x takes a sum from the other bank, and a y that was just used.
            columns.sort(key=lambda column: column % 2 != x.word % 2)
            for column in columns:
                yield TileProduct(
                    row, first + column, x, QuadWord(*divmod(at * design.columns + first + column, QUAD))
                )
            columns.reverse()
