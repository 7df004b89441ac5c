"""mbarriers: words of shared memory that count arrivals and bytes, and change phase when all have come."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from sassmith.isa.operands import Register
from sassmith.isa.operation import Operation
from sassmith.semantics.asynchronous.outstanding import Finish, Outstanding
from sassmith.semantics.binding import Bound
from sassmith.semantics.entry import Evaluate, define
from sassmith.semantics.memory import RANK_SHIFT, in_own_block
from sassmith.semantics.operands import join, split
from sassmith.semantics.properties import Space
from sassmith.semantics.state import Fault, Layout, Order, UnitState, Warps
from sassmith.semantics.values import B32, B64, LANES, Lanes, constant

# The fields of the word. Counts are negative, and go up to zero.
_EXPECTED, _BYTES, _PENDING, _PHASE = 1, 21, 43, 63
_COUNT_MASK, _BYTES_MASK = (1 << 20) - 1, (1 << 21) - 1
_STARTED, _ARRIVED, _COMPLETE = range(3)
OFFSET_MASK = (1 << RANK_SHIFT) - 1
_NONE, _ONE = constant(0), constant(1)
_MOST_TIMEOUTS = 64
"""How often waits may time out, with no change to any mbarrier between, before that counts as a deadlock."""
_EARLIER_LANES = np.tri(LANES, k=-1, dtype=np.bool_)


def _advance(word: Lanes, arrivals: Lanes, drops: Lanes, expected_bytes: Lanes) -> Lanes:
    """The word after some arrivals, of which `drops` leave for good, and a change in the bytes to come."""
    expected = (word >> _EXPECTED) + drops & _COUNT_MASK
    outstanding = (word >> _BYTES) - expected_bytes & _BYTES_MASK
    pending = (word >> _PENDING) + arrivals & _COUNT_MASK
    completes = (pending == 0) & (outstanding == 0)
    phase, pending = word >> _PHASE ^ completes, np.where(completes, expected, pending)
    advanced: Lanes = expected << _EXPECTED | outstanding << _BYTES | pending << _PENDING | phase << _PHASE
    return advanced


class Mbarriers(UnitState):
    """The copies that mbarriers wait for, and the order that each mbarrier has put on the warps."""

    def __init__(self, layout: Layout) -> None:
        super().__init__(layout)
        self._copies: list[Outstanding] = []
        self._clocks: dict[int, Lanes] = {}
        """The clocks of an mbarrier's start, all arrivals and complete phases, by offset and block."""
        self._starts: dict[int, int] = {}
        """The address of the instruction that last started an mbarrier, by its offset."""
        self._is_blocked = np.zeros(layout.warps, np.bool_)
        self._timed_out = np.zeros(layout.warps, np.bool_)
        self._timeouts = 0

    def reset(self, warps: Warps, address: Lanes) -> None:
        """Notes that the warps have set the words of mbarriers."""
        released = warps.release()
        for offset, blocks, lanes in self._each(warps, warps.spread(address), warps.active):
            rows = lanes.any(axis=1)
            self._clocks[offset][:, blocks[rows]] = released[rows]
            self._starts[offset] = warps.address

    def arrive(
        self,
        warps: Warps,
        address: Lanes,
        where: Lanes,
        arrivals: Lanes = _NONE,
        drops: Lanes = _NONE,
        expected_bytes: Lanes = _NONE,
    ) -> Lanes:
        """Changes mbarriers, and returns their old words. The lanes of a warp that share one act together."""
        address = warps.spread(address)
        peers = (address[:, :, None] == address[:, None]) & where[:, None]
        leaders = where & ~(peers & _EARLIER_LANES).any(axis=2)
        totals = [
            np.einsum("wij,wj->wi", peers, warps.spread(each), dtype=np.uint64)
            if each is not _NONE
            else np.zeros(address.shape, np.uint64)
            for each in (arrivals, drops, expected_bytes)
        ]
        old = warps.update(Space.SHARED, address, 8, _advance, totals, leaders)
        if (excess := leaders & (totals[0] > -(old >> _PENDING) & _COUNT_MASK)).any():
            warps.fault(
                Fault.ILLEGAL, "more threads arrive at this mbarrier than its phase still expects", excess
            )
        completes = leaders & ((_advance(old, *totals) ^ old) >> _PHASE == 1)
        released = warps.release()
        for offset, blocks, lanes in self._each(warps, address, leaders):
            clocks = self._require_started(warps, offset, blocks, lanes, released)
            rows, done = lanes.any(axis=1), blocks[(lanes & completes).any(axis=1)]
            np.maximum.at(clocks[_ARRIVED], blocks[rows], released[rows])
            clocks[_COMPLETE, done] = clocks[_ARRIVED, done]
        self._timeouts = 0
        warps.progress()
        return np.take_along_axis(old, peers.argmax(axis=2), axis=1)

    def complete(self, warps: Warps, address: Lanes, where: Lanes, size: Lanes) -> None:
        """Tells mbarriers that `size` bytes have landed."""
        self.arrive(warps, address, where, expected_bytes=-size)

    def start(self, warps: Warps, address: Lanes, finish: Finish) -> None:
        """Keeps a copy in flight until a thread waits for its mbarrier, of which each warp has one."""
        self._copies = [each for each in self._copies if each.pending.any()]
        self._copies.append(Outstanding(warps.ids, self._key(warps, address)[:, 0], finish))
        warps.progress()

    def has_left(self, warps: Warps, address: Lanes, phase: Lanes) -> Lanes:
        """Whether each mbarrier has left a phase. Its copies land one by one until it has."""

        def look() -> Lanes:
            high = warps.load(Space.SHARED, address, 8, order=Order.ATOMIC)[1]
            passed: Lanes = warps.active & ((high ^ phase) >> 31 == 1)
            return passed

        keys, passed = warps.spread(self._key(warps, address)), look()
        for copy in self._copies:
            waiting = keys[warps.active & ~passed]
            if not len(waiting):
                break
            if copy.finish(np.isin(copy.keys, waiting)):
                passed = look()
        seen = warps.release()
        for offset, blocks, lanes in self._each(warps, warps.spread(address), warps.active):
            clocks = self._require_started(warps, offset, blocks, lanes, seen)
            warps.acquire(clocks[_COMPLETE, blocks] * (lanes & passed).any(axis=1, keepdims=True))
        return passed

    def suspend(self, warps: Warps, failed: Lanes) -> None:
        """Blocks the lanes whose wait has failed, unless its time is up."""
        blocked = failed & ~self._timed_out[warps.ids, None]
        self._timed_out[warps.ids] = False
        self._is_blocked[warps.ids] = blocked.any(axis=1)
        if blocked.any():
            warps.retry(blocked)

    def on_idle(self) -> bool:
        if sum(copy.finish() for copy in self._copies):
            return True
        self._timeouts += 1
        self._timed_out = self._is_blocked & (self._timeouts <= _MOST_TIMEOUTS)
        return bool(self._timed_out.any())

    def _require_started(self, warps: Warps, offset: int, blocks: Lanes, lanes: Lanes, seen: Lanes) -> Lanes:
        """The clocks of an offset's mbarriers, whose start the lanes must be ordered after."""
        clocks = self._clocks[offset]
        early = lanes & (seen < clocks[_STARTED, blocks]).any(axis=1, keepdims=True)
        if early.any() and warps.checks(Fault.RACE):
            message = "it uses an mbarrier that another warp set up by {related} with no barrier between"
            warps.fault(Fault.RACE, message, early, self._starts[offset])
        return clocks

    def _first_blocks(self, warps: Warps) -> Lanes:
        """The number of the first block of each warp's cluster."""
        blocks = warps.ids // self.layout.warps_per_block
        first: Lanes = blocks - blocks % self.layout.blocks_per_cluster
        return first

    def _key(self, warps: Warps, address: Lanes) -> Lanes:
        """A number for each mbarrier of the layout."""
        key: Lanes = (self._first_blocks(warps)[:, None].astype(np.int64) << RANK_SHIFT) + address
        return key

    def _each(self, warps: Warps, address: Lanes, where: Lanes) -> Iterator[tuple[int, Lanes, Lanes]]:
        """For each address in use: its offset, the block that it means to each warp, and its lanes."""
        layout = self.layout
        for each in np.unique(address[where]).tolist():
            if (offset := each & OFFSET_MASK) not in self._clocks:
                shape = (
                    3,
                    layout.warps // layout.warps_per_block,
                    layout.warps_per_block * layout.blocks_per_cluster,
                )
                self._clocks[offset] = np.zeros(shape, np.int64)
            yield offset, self._first_blocks(warps) + (each >> RANK_SHIFT), where & (address == each)


@define("SYNCS", type=B32)
def _synchronize(op: Bound) -> Evaluate:
    """Works on an mbarrier, a word of 64 bits in shared memory.

    It holds, each negated, the arrivals that a phase takes (bits 1-20), the bytes to come (21-41) and the
    arrivals to come (43-62). When the last two are zero, the phase (63) changes and the arrivals start anew.
    The card keeps it in a cache, which other instructions do not see until .CCTL.IV ends its use.

    .EXCH.64 sets the word to `a`. .PHASECHK tests whether the phase differs from bit 31 of `phase`, and with
    .TRYWAIT waits a while for that.

    .ARRIVE counts one arrival and `a` bytes to come, or as in .A1T0 or .ART0 arrivals (A) and bytes (T) of 0,
    1 or the register (R); TX takes `a` bytes off. With .OPTOUT, later phases take as many arrivals fewer. It
    writes the upper word of `old`, and with .TMASK the lanes that arrived to the lower.
    """
    actions = {"EXCH": _exchange, "ARRIVE": _arrive, "PHASECHK": _check_phase, "CCTL": _invalidate}
    return op.choice(actions)(op)


def expected_bytes(operation: Operation) -> Register | None:
    """The register with the bytes that an arrival tells its mbarrier to expect, if it does."""
    announces = "ARRIVE" in operation.modifiers and operation.modifiers[-1] not in (
        "A0T1",
        "A0TX",
        "A1T0",
        "ART0",
    )
    return last if announces and isinstance(last := operation.operands[-1], Register) else None


def _exchange(op: Bound) -> Evaluate:
    op.flag("64")
    op.retype(old=B64, a=B64)
    reads = op.uses("old")

    def evaluate(warps: Warps, address: Lanes, a: Lanes) -> Lanes | None:
        address = in_own_block(warps, address)
        old = join(*warps.load(Space.SHARED, address, 8)) if reads else None
        warps.store(Space.SHARED, address, 8, split(a))
        warps.unit(Mbarriers).reset(warps, address)
        return old

    return evaluate


def _arrive(op: Bound) -> Evaluate:
    op.flag("TRANS64")
    may_be_remote = op.flag("RED")
    op.retype(old=B64)
    result = op.operands["old"]
    assert isinstance(result, Register)
    leaves, returns_mask = op.flag("OPTOUT"), op.flag("TMASK")
    spellings = {name: (name[1], name[3]) for name in ("A0T1", "A0TR", "A0TX", "A1T0", "ART0")}
    count, size = op.choice(spellings | {"": ("1", "R")})

    def evaluate(warps: Warps, address: Lanes, a: Lanes) -> Lanes:
        address = address if may_be_remote else in_own_block(warps, address)
        amounts = {"0": _NONE, "1": _ONE, "R": a, "X": -a}
        drops = amounts[count] if leaves else _NONE
        old = warps.unit(Mbarriers).arrive(warps, address, warps.active, amounts[count], drops, amounts[size])
        if not returns_mask:
            return join(warps.read(result.file, result.index), split(old)[1])
        address = warps.spread(address)
        peers = (address[:, :, None] == address[:, None]) & warps.active[:, None]
        return join(np.packbits(peers, axis=2, bitorder="little").view(np.uint32)[..., 0], split(old)[1])

    return evaluate


def _check_phase(op: Bound) -> Evaluate:
    op.flag("TRANS64")
    waits = op.flag("TRYWAIT")

    def evaluate(warps: Warps, address: Lanes, phase: Lanes) -> Lanes:
        barriers = warps.unit(Mbarriers)
        passed = barriers.has_left(warps, in_own_block(warps, address), phase)
        failed = warps.active & ~passed
        if waits:
            barriers.suspend(warps, failed)
        elif failed.any():
            warps.pause()
        return passed

    return evaluate


def _invalidate(op: Bound) -> Evaluate:
    op.flag("IV", "WB", "IVALL", "WBALL")
    return lambda warps, address: None
