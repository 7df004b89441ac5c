"""The timing of wgmmas and asynchronous copies, as measured on an H100 and an H200.

A warp's groups of them act as further scoreboards. Number `first + n` of a kind falls when all but its last n
groups are done, which is what a counted wait asks.
"""

from __future__ import annotations

import re
from collections import deque
from enum import IntEnum
from typing import NamedTuple

from sassmith.isa.operands import Register
from sassmith.isa.operation import Operation
from sassmith.semantics.wgmma_groups import closes_group

WGMMA_LATENCY = 44
"""The cycles from a wgmma's last in the tensor cores until a wait for it ends."""
COPY_LATENCY, BULK_LATENCY = 270, 300
"""The cycles in which a small copy from L2 lands."""
L2_BYTES_A_CYCLE = 52
"""What a multiprocessor gets from L2 while all of them copy."""
QUEUED_WGMMAS = 7
MOST_GROUPS = 16
_SHAPE = re.compile(r"64x(\d+)x\d+")
_LEAST_CYCLES, _PASSES_OF_A, _LATENCY_OF_A = 13, 16, 8
_LEAST_HALT, _HALT_PERIOD = 3, 16


class GroupKind(IntEnum):
    """The first scoreboard of each kind of group."""

    WGMMA = 8
    COPIES = WGMMA + MOST_GROUPS
    BULK = COPIES + MOST_GROUPS

    def leaving(self, count: float) -> int:
        """The scoreboard that falls when at most so many groups are outstanding."""
        return self + int(min(count, MOST_GROUPS - 2))


FIRST_IMPLIED = GroupKind.BULK + MOST_GROUPS
"""The scoreboards from here on stand for no group, but for the waits that are in no mask before Volta."""


class Work(NamedTuple):
    """What an instruction starts: so many cycles of the tensor cores, or of the path from L2."""

    groups: GroupKind
    cycles: float = 0
    latency: int = 0
    closes: bool = False
    halts: int = 0
    """The cycles for which a wgmma halts its scheduler in all, to write its sums."""


def wgmma_work(operation: Operation, words: int) -> Work:
    """The work of a wgmma with so many registers of sums. It takes the banks for a cycle for each two."""
    cycles = wgmma_cycles(operation)
    latency = (
        WGMMA_LATENCY + _columns(operation) // 2 - cycles - _LATENCY_OF_A * _has_a_in_registers(operation)
    )
    return Work(GroupKind.WGMMA, cycles, latency, closes_group(operation), words // 2 + _LEAST_HALT)


def wgmma_cycles(operation: Operation) -> int:
    """The cycles for which a wgmma holds each of the four tensor cores.

    They do two columns a cycle of any type. A narrow one waits for shared memory, at a pass a cycle.
    """
    return max(_columns(operation) // 2, wgmma_passes(operation), _LEAST_CYCLES)


def wgmma_passes(operation: Operation) -> int:
    """The passes of shared memory that a whole warpgroup's wgmma takes."""
    return _columns(operation) // 4 + _PASSES_OF_A * (not _has_a_in_registers(operation))


def wgmma_issue_cycles(operation: Operation) -> int:
    """The cycles for which the issue of a wgmma holds up its warp, without the halts among them."""
    return max(_columns(operation) // 16 - 2, 2)


def _has_a_in_registers(operation: Operation) -> bool:
    return isinstance(operation.operands[1], Register)


def _columns(operation: Operation) -> int:
    return next((int(shape[1]) for each in operation.modifiers if (shape := _SHAPE.fullmatch(each))), 0)


class AsynchronousUnits:
    """A scheduler's tensor core and its share of the path from L2. Each does its work in the order given."""

    def __init__(self) -> None:
        self.products = deque([0] * QUEUED_WGMMAS, QUEUED_WGMMAS)
        """When each of the last wgmmas leaves the tensor core."""
        self.halts: deque[tuple[int, int]] = deque()
        """When the tensor core will halt the scheduler, and for how long."""
        self._copied = 0.0

    def start(self, work: Work, cycle: int, falls: list[int]) -> int:
        """Starts the work, notes it in the scoreboards of its warp, and returns when that kind is done."""
        first = work.groups
        if first is GroupKind.WGMMA:
            start = max(self.products[-1], cycle)
            self.products.append(done := start + int(work.cycles))
            times = range(start, done, _HALT_PERIOD)
            self.halts += ((time, (work.halts + n) // len(times)) for n, time in enumerate(times))
        else:
            self._copied = max(self._copied, cycle) + work.cycles
            done = int(self._copied) if work.cycles else 0
        # The last scoreboard of a kind stands for the group that is still open.
        done = falls[first + MOST_GROUPS - 1] = max(done + work.latency, falls[first + MOST_GROUPS - 1])
        if work.closes:
            falls[first : first + MOST_GROUPS - 1] = done, *falls[first : first + MOST_GROUPS - 2]
        return done
