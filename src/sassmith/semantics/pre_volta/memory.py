"""Generic accesses, and the locks with which Kepler makes atomic operations on shared memory."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from sassmith.semantics import memory
from sassmith.semantics.atomics import as_one, change_for
from sassmith.semantics.binding import Bound
from sassmith.semantics.entry import Evaluate
from sassmith.semantics.entry import define_pre_volta as define
from sassmith.semantics.properties import Space
from sassmith.semantics.state import Layout, Order, UnitState, Warps
from sassmith.semantics.values import LANES, Lanes, Unmodelled


def _require_right_window(warps: Warps, address: Lanes, outside: Lanes | None) -> None:
    if outside is not None and (warps.active & (warps.is_in(Space.SHARED, address) == outside)).any():
        raise Unmodelled(
            "an access is not modelled whose predicate is wrong about its being to shared memory"
        )


@define("LD")
def _load(op: Bound) -> Evaluate:
    """d = the memory at the generic address. `outside` says that it is not in shared memory, as LEA finds."""
    load = memory.load(op)

    def evaluate(warps: Warps, address: Lanes, outside: Lanes | None) -> Any:
        _require_right_window(warps, address, outside)
        return load(warps, address, None)[1]

    return evaluate


@define("ST")
def _store(op: Bound) -> Evaluate:
    """The memory at the generic address = value. `outside` says that it is not in shared memory."""
    store = memory.store(op)

    def evaluate(warps: Warps, address: Lanes, value: Sequence[Lanes], outside: Lanes | None) -> None:
        _require_right_window(warps, address, outside)
        store(warps, address, value, None)

    return evaluate


class _Locks(UnitState):
    """The lock that each thread holds, as its block and its address in one number, or -1."""

    def __init__(self, layout: Layout) -> None:
        super().__init__(layout)
        self.held = np.full((layout.warps, LANES), -1)

    def names(self, warps: Warps, address: Lanes) -> Lanes:
        """The lock of each address. Each guards 8 bytes, so that it covers the widest access."""
        blocks = warps.ids[:, None] // self.layout.warps_per_block
        return warps.spread(blocks << 32 | address.astype(np.int64) >> 3)


def _bind_locked(op: Bound, name: str) -> int:
    memory.bind_address(op)
    size = memory.bind_size(op, name)
    if size not in (4, 8):
        raise Unmodelled(f"{op.operation.name} is not modelled")
    return size


@define("LDSLK")
def _load_and_lock(op: Bound) -> Evaluate:
    """d = the shared memory at the address. `locked` says that this thread got its lock, which one can."""
    size = _bind_locked(op, "d")

    def evaluate(warps: Warps, address: Lanes) -> Any:
        locks = warps.unit(_Locks)
        wanted = locks.names(warps, address)
        candidates = np.flatnonzero(warps.active & ~np.isin(wanted, locks.held))
        locked = np.zeros(wanted.shape, bool)
        locked.flat[candidates[np.unique(wanted.flat[candidates], return_index=True)[1]]] = True
        locks.held[warps.ids] = np.where(locked, wanted, locks.held[warps.ids])
        if (warps.active & ~locked).any():
            warps.pause()
        return locked, warps.load(Space.SHARED, address, size, None, Order.SIGNAL)

    return evaluate


@define("STSCUL")
def _store_and_unlock(op: Bound) -> Evaluate:
    """If the thread holds the lock, the shared memory at the address = value, and the lock is freed."""
    size, exchange = _bind_locked(op, "value"), change_for("EXCH", "U32")

    def evaluate(warps: Warps, address: Lanes, value: Sequence[Lanes]) -> Lanes:
        locks = warps.unit(_Locks)
        held = locks.held[warps.ids]
        stored: Lanes = warps.active & (held == locks.names(warps, address))
        # As an exchange it counts as progress only if it changes the word, so a spinning lock is a deadlock.
        warps.update(Space.SHARED, address, size, exchange, [as_one(value)], stored, Order.SIGNAL)
        locks.held[warps.ids] = np.where(stored, -1, held)
        return stored

    return evaluate
