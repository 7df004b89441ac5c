"""Takes an access by some warps to the memories that it touches, and back."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from sassmith.emulator.faults import BadAccess
from sassmith.emulator.memory import Change, GlobalMemory, Stacks
from sassmith.emulator.shared import SharedAccess, SharedMemory
from sassmith.semantics.properties import Space
from sassmith.semantics.state import (
    LOCAL_WINDOW,
    PRE_VOLTA_WINDOW_BITS,
    SHARED_WINDOW,
    WINDOW_BITS,
    Fault,
    Layout,
    Order,
)
from sassmith.semantics.values import LANES, Lanes
from sassmith.targets import load_target

_LANES = np.arange(LANES)[None]


@dataclass
class Request:
    """Addresses in one space, with a row for each of some warps."""

    space: Space
    addresses: Lanes
    size: int
    warps: Lanes
    """The shape is (warps, 1)."""
    where: Lanes | None
    """The addresses that are accessed, with the shape of the whole access. None stands for all 32 lanes."""
    instruction: int

    def pick(self, values: Lanes) -> Lanes:
        """Those of the values that belong to the accesses that are made."""
        if self.where is None:
            return values
        if values.size == 1:
            return values.reshape(1)
        if values.shape == self.where.shape:
            return values.take(self._chosen)
        if values.shape[1] == 1:
            return np.asarray(values.take(self._chosen // self.where.shape[1]))
        return np.broadcast_to(values, self.where.shape).take(self._chosen)

    def place(self, picked: Lanes) -> Lanes:
        """The reverse of `pick`, with zeros for the others."""
        if self.where is None:
            return picked
        values = np.zeros(self.where.size, picked.dtype)
        values[self._chosen] = picked
        return values.reshape(self.where.shape)

    @cached_property
    def _chosen(self) -> Lanes:
        """Indices into the flattened shape, which are several times faster than the mask."""
        assert self.where is not None
        return np.flatnonzero(self.where)


class Spaces:
    """The memories that one wave sees. The mask of a `BadAccess` from here has the request's shape."""

    def __init__(self, layout: Layout, memory: GlobalMemory, stack: int, ignored: frozenset[Fault]) -> None:
        self._layout = layout
        self._ignored = ignored
        self._global = memory
        self._has_global_signals = False
        self._window_bits = PRE_VOLTA_WINDOW_BITS if load_target(layout.target).is_pre_volta else WINDOW_BITS
        self.stacks = Stacks(layout.warps * LANES, stack)

    @cached_property
    def shared(self) -> SharedMemory:
        return SharedMemory(self._layout, self._ignored)

    def is_in(self, space: Space, addresses: Lanes) -> Lanes:
        """Whether each generic address lies in the space."""
        window = addresses >> self._window_bits
        if space is Space.GLOBAL:
            return np.asarray((window != SHARED_WINDOW) & (window != LOCAL_WINDOW))
        return np.asarray(window == (SHARED_WINDOW if space is Space.SHARED else LOCAL_WINDOW))

    def load(self, request: Request, order: Order) -> list[Lanes]:
        words: list[Lanes] = []
        for part in self._parts(request):
            with _Placing(part):
                found = [part.place(word) for word in self._load(part, order)]
            words = [old | new for old, new in zip(words, found, strict=True)] if words else found
        return words or [np.zeros((1, 1), np.uint32)] * max(request.size // 4, 1)

    def store(self, request: Request, words: Sequence[Lanes], order: Order) -> None:
        for part in self._parts(request):
            with _Placing(part):
                self._store(part, [part.pick(word) for word in words], order)

    def update(self, request: Request, change: Change, operands: Sequence[Lanes], order: Order) -> Lanes:
        """The request has a `where`."""
        assert request.where is not None
        old = np.zeros(request.where.shape, f"u{request.size}" if request.size <= 8 else f"V{request.size}")
        for part in self._parts(request):
            assert part.where is not None
            count = int(np.count_nonzero(part.where))
            addresses, *picked = (
                np.broadcast_to(part.pick(each), count) for each in (part.addresses, *operands)
            )
            with _Placing(part):
                old[part.where] = self._update(part, addresses, change, picked, order)
        return old

    def reserve(self, request: Request) -> None:
        for part in self._parts(request):
            with _Placing(part):
                self.shared.reserve(self._locate(part, part.pick(part.addresses)))

    def fence(self, warps: Lanes) -> None:
        """Signals through global memory are not followed: once there may be one, fences order all warps."""
        self.shared.fence(warps, acquires=self._has_global_signals)

    def _locate(self, part: Request, addresses: Lanes) -> SharedAccess:
        return self.shared.locate(addresses, part.size, part.pick(part.warps), part.instruction)

    def _stack_offsets(self, part: Request, addresses: Lanes) -> list[Lanes]:
        return self.stacks.offsets(addresses, part.pick(part.warps * LANES + _LANES), part.size)

    def _load(self, part: Request, order: Order) -> list[Lanes]:
        addresses, size = part.pick(part.addresses), part.size
        if part.space is Space.SHARED:
            return self.shared.load(self._locate(part, addresses), order)
        if part.space is Space.LOCAL:
            return [
                self.stacks.bytes.load(each, min(size, 4))[0] for each in self._stack_offsets(part, addresses)
            ]
        self._has_global_signals |= order is Order.SIGNAL
        words = np.empty((max(size // 4, 1), *addresses.shape), np.uint32)
        for memory, offsets, chosen in self._global.find(addresses, size):
            if chosen is None:
                return memory.load(offsets, size)
            words[:, chosen] = memory.load(offsets, size)
        return list(words)

    def _store(self, part: Request, words: Sequence[Lanes], order: Order) -> None:
        addresses, size = part.pick(part.addresses), part.size
        shape = np.broadcast(addresses, *words).shape
        if shape != addresses.shape:
            addresses = np.broadcast_to(addresses, shape)
        if part.space is Space.SHARED:
            self.shared.store(self._locate(part, addresses), words, order)
        elif part.space is Space.LOCAL:
            for offsets, word in zip(self._stack_offsets(part, addresses), words, strict=True):
                self.stacks.bytes.store(offsets, min(size, 4), [word])
        else:
            for memory, offsets, chosen in self._global.find(addresses, size):
                own = words if chosen is None else [np.broadcast_to(word, shape)[chosen] for word in words]
                memory.store(offsets, size, own)

    def _update(
        self, part: Request, addresses: Lanes, change: Change, operands: Sequence[Lanes], order: Order
    ) -> Lanes:
        size = part.size
        if part.space is Space.SHARED:
            return self.shared.update(self._locate(part, addresses), change, operands, order)
        if part.space is Space.LOCAL:
            raise BadAccess(
                Fault.ILLEGAL, "an atomic operation cannot reach local memory", addresses == addresses
            )
        self._has_global_signals = True
        old = np.empty(addresses.shape, f"u{size}" if size <= 8 else f"V{size}")
        for memory, offsets, chosen in self._global.find(addresses, size):
            own = slice(None) if chosen is None else chosen
            old[own] = memory.update(offsets, size, change, [each[own] for each in operands])
        return old

    def _parts(self, request: Request) -> Iterator[Request]:
        """The request's accesses to each space that it touches, none of them empty."""
        if request.space is not Space.GENERIC:
            if request.where is None or request.where.any():
                yield request
            return
        shape = (len(request.warps), LANES) if request.where is None else request.where.shape
        for space in (Space.GLOBAL, Space.SHARED, Space.LOCAL):
            inside = self.is_in(space, request.addresses)
            addresses = request.addresses
            if space is not Space.GLOBAL:
                addresses = addresses.astype(np.uint32) & (1 << self._window_bits) - 1
            if inside.all():
                yield from self._parts(replace(request, space=space, addresses=addresses))
                return
            where = np.broadcast_to(inside, shape) if request.where is None else inside & request.where
            yield from self._parts(replace(request, space=space, addresses=addresses, where=where))


class _Placing:
    """Gives the mask of a `BadAccess` the shape of the request."""

    def __init__(self, part: Request) -> None:
        self._part = part

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if isinstance(error, BadAccess):
            error.culprits = self._part.place(error.culprits)
