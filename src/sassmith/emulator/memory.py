"""Global memory and the threads' stacks.

A memory takes arrays of addresses of any shape, all of which are accessed, and raises `BadAccess`.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from sassmith.emulator.faults import BadAccess
from sassmith.semantics.state import Fault
from sassmith.semantics.values import Lanes

STACK_TOP = 0xFFFDC0
_SLOT_BITS = 40
"""Each allocation lies in the middle of a slot this large, so that a wrong index hits no other."""

Change = Callable[..., Lanes]


class Bytes:
    """A flat piece of memory. The offsets that it is given are within it and aligned."""

    def __init__(self, size: int) -> None:
        self.data = np.zeros(-(-size // 32) * 32, np.uint8)
        self.words = self.data.view(np.uint32)

    def load(self, offsets: Lanes, size: int) -> list[Lanes]:
        if size < 4:
            return [self.data.view(f"u{size}").take(offsets >> size // 2).astype(np.uint32)]
        first = offsets >> 2
        return [self.words[word:].take(first) for word in range(size // 4)]

    def store(self, offsets: Lanes, size: int, words: Sequence[Lanes]) -> None:
        if size < 4:
            self.data.view(f"u{size}")[offsets >> size // 2] = words[0]
            return
        first = offsets >> 2
        for number, word in enumerate(words):
            self.words[number:][first] = word

    def update(self, offsets: Lanes, size: int, change: Change, operands: Sequence[Lanes]) -> Lanes:
        """Changes each element in turn, and returns the old values. The arrays have one axis."""
        cells = self.data.view(f"u{size}" if size <= 8 else f"V{size}")
        order = np.argsort(offsets, kind="stable")
        places = offsets[order] // size
        is_first = np.concatenate(([True], places[1:] != places[:-1]))
        starts = np.flatnonzero(is_first)
        old = np.empty(len(places), cells.dtype)
        if change is np.add:
            terms = operands[0][order].astype(cells.dtype)
            before = np.cumsum(terms, dtype=cells.dtype) - terms
            old[order] = cells[places] + before - before[starts][np.cumsum(is_first) - 1]
            cells[places[starts]] += np.add.reduceat(terms, starts, dtype=cells.dtype)
            return old
        ends = np.append(starts[1:], len(places))
        while len(starts):  # each round takes the next lane for every address
            lanes, at = order[starts], places[starts]
            old[lanes] = found = cells[at]
            cells[at] = change(found, *(each[lanes] for each in operands))
            left = starts + 1 < ends
            starts, ends = starts[left] + 1, ends[left]
        return old


def require_aligned(addresses: Lanes, size: int, space: str) -> None:
    if size > 1 and int(np.bitwise_or.reduce(addresses, axis=None)) % size:
        wrong = addresses % size != 0
        message = f"the {space} address {int(addresses[wrong][0]):#x} is not a multiple of {size}"
        raise BadAccess(Fault.MISALIGNED, message, wrong)


@dataclass(slots=True, eq=False)
class Allocation:
    name: str
    address: int
    size: int
    bytes: Bytes
    touched: int = 0
    """No access so far has gone beyond this many bytes."""

    @property
    def data(self) -> Lanes:
        return self.bytes.data[: self.size]


class GlobalMemory:
    """The arrays of a launch, and the module's variables."""

    def __init__(self, inherited: GlobalMemory | None = None) -> None:
        self.allocations: list[Allocation] = list(inherited.allocations) if inherited else []

    def allocate(self, size: int, name: str) -> Allocation:
        address = 2 * len(self.allocations) + 3 << _SLOT_BITS - 1
        self.allocations.append(Allocation(name, address, size, Bytes(size)))
        return self.allocations[-1]

    def find(self, addresses: Lanes, size: int) -> Iterator[tuple[Bytes, Lanes, Lanes | None]]:
        """Each allocation that is hit, the offsets into it, and unless it has all the addresses, which."""
        require_aligned(addresses, size, "global")
        lowest, highest = int(addresses.min()), int(addresses.max())
        if lowest >> _SLOT_BITS == highest >> _SLOT_BITS:
            allocation = self._require_within(addresses, size, lowest, highest, np.True_)
            yield allocation.bytes, (addresses - allocation.address).view(np.int64), None
            return
        slots = addresses >> _SLOT_BITS
        for slot in np.unique(slots):
            chosen = slots == slot
            part = addresses[chosen]
            allocation = self._require_within(addresses, size, int(part.min()), int(part.max()), chosen)
            yield allocation.bytes, (part - allocation.address).view(np.int64), chosen

    def _require_within(
        self, addresses: Lanes, size: int, lowest: int, highest: int, chosen: Lanes | np.bool_
    ) -> Allocation:
        number = (lowest >> _SLOT_BITS) - 1
        if not 0 <= number < len(self.allocations):
            message = f"the global address {lowest:#x} is in no array"
            raise BadAccess(Fault.OUT_OF_BOUNDS, message, addresses == lowest)
        allocation = self.allocations[number]
        last = allocation.address + allocation.size - size
        if lowest < allocation.address or highest > last:
            wrong = chosen & ((addresses < allocation.address) | (addresses > last))
            offset = int(addresses[wrong][0]) - allocation.address
            array = f"{allocation.name}, which has {allocation.size:,}"
            message = f"{size} bytes at offset {offset:,} are outside {array}"
            raise BadAccess(Fault.OUT_OF_BOUNDS, message, wrong)
        allocation.touched = max(allocation.touched, highest + size - allocation.address)
        return allocation


class Stacks:
    """The local memory of a wave's threads. It grows with use, and a row holds one word of every thread."""

    def __init__(self, threads: int, limit: int) -> None:
        self.limit = limit
        self._threads = threads
        self._depth = 0
        self.bytes = Bytes(0)

    def offsets(self, addresses: Lanes, threads: Lanes, size: int) -> list[Lanes]:
        """Where each word of each access is in `bytes`."""
        require_aligned(addresses, size, "local")
        lowest = int(addresses.min())
        if lowest < STACK_TOP - self.limit or int(addresses.max()) + size > STACK_TOP:
            wrong = (addresses < STACK_TOP - self.limit) | (addresses > STACK_TOP - size)
            offset = int(addresses[wrong][0]) - STACK_TOP
            message = (
                f"{size} bytes at {offset:+,} from the top of the stack are outside its {self.limit:,} bytes"
            )
            raise BadAccess(Fault.OUT_OF_BOUNDS, message, wrong)
        if STACK_TOP - lowest > self._depth:
            self._depth = min(2 * (STACK_TOP - lowest), self.limit) + 3 & ~3
            old, self.bytes = self.bytes, Bytes(self._depth * self._threads)
            self.bytes.data[: len(old.data)] = old.data
        row = 4 * self._threads
        first = ((STACK_TOP - 1 - addresses) >> 2).astype(np.int64) * row + (addresses & 3) + 4 * threads
        return [first - word * row if word else first for word in range(max(size // 4, 1))]
