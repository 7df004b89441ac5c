"""The warps that run an instruction together: the emulator's side of `semantics.state.Warps`."""

from __future__ import annotations

import copy
from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING, NoReturn, TypeVar

import numpy as np

from sassmith.emulator.faults import BadAccess, EmulatedFault
from sassmith.emulator.memory import Change
from sassmith.emulator.spaces import Request
from sassmith.emulator.unwritten import UnwrittenLoad
from sassmith.isa.control import Control
from sassmith.isa.operands import RegisterFile
from sassmith.semantics.properties import Space, StackEntry
from sassmith.semantics.state import Fault, Layout, Order, UnitState
from sassmith.semantics.values import LANES, Lanes, constant, lane_mask

if TYPE_CHECKING:
    from sassmith.emulator.wave import Wave

_U = TypeVar("_U", bound=UnitState)
ALL_LANES = 0xFFFFFFFF
_UNIFORM = (RegisterFile.UNIFORM, RegisterFile.UNIFORM_PREDICATE)
_PREDICATES = (RegisterFile.PREDICATE, RegisterFile.UNIFORM_PREDICATE)
_UNWRITTEN = {file: constant(0, bool if file in _PREDICATES else np.uint32) for file in RegisterFile}
_TRUE = constant(True, bool)


def lanes_of(masks: Lanes) -> Lanes:
    """The (warps, 32) booleans of one uint32 for each warp."""
    return np.unpackbits(masks.view(np.uint8), bitorder="little").view(bool).reshape(-1, LANES)


class WaveWarps:
    """Some lanes of a wave, at least one, as a mask of 32 bits for each of the wave's warps."""

    def __init__(self, wave: Wave, masks: Lanes, unguarded: WaveWarps | None = None) -> None:
        self.wave = wave
        self.masks = masks
        self._unguarded = unguarded
        self._address: int | None = None
        self._registers = wave.registers
        self.ids = masks.nonzero()[0]
        self.has_all_warps = len(self.ids) == len(masks)
        self._own = masks if self.has_all_warps else masks[self.ids]
        # What a lane that has exited holds no longer matters.
        self._has_all_lanes = not (self._rows(wave.alive) & ~self._own).any()

    @property
    def layout(self) -> Layout:
        return self.wave.layout

    @cached_property
    def active(self) -> Lanes:
        return lanes_of(self._own)

    @property
    def present(self) -> Lanes:
        return lanes_of(self._rows(self._unguarded.masks)) if self._unguarded else self.active

    @property
    def alive(self) -> Lanes:
        return lanes_of(self._rows(self.wave.alive))

    @property
    def ended(self) -> Lanes:
        ended: Lanes = self.wave.alive == 0
        return ended

    @property
    def address(self) -> int:
        return self.wave.step.address if self._address is None else self._address

    @property
    def control(self) -> Control:
        return self.wave.step.control

    @cached_property
    def count(self) -> int:
        """The number of threads."""
        return int(np.bitwise_count(self._own).sum())

    def guarded(self, guard: Lanes) -> WaveWarps | None:
        """Those in which a predicate holds; None if there are none."""
        if guard.size == 1:
            return self if guard[0, 0] else None
        masks = self.masks & self._masks_of(guard)
        if not masks.any():
            return None
        return WaveWarps(self.wave, masks, self) if (masks != self.masks).any() else self

    def drop_guard(self) -> None:
        """These lanes go on to another instruction, at which no others are present."""
        self._unguarded = None

    def only(self, rows: Lanes) -> WaveWarps:
        if rows.all():
            return self
        some = WaveWarps(self.wave, self.masks & self._masks_of(rows[:, None]), self._unguarded)
        some._address = self._address
        return some

    def kept(self) -> WaveWarps:
        kept = copy.copy(self)
        kept._address = self.address
        return kept

    def checks(self, kind: Fault) -> bool:
        return kind not in self.wave.job.ignored

    def spread(self, value: Lanes) -> Lanes:
        shape = len(self.ids), LANES
        if value.shape == shape:
            return np.ascontiguousarray(value)
        whole = np.empty(shape, value.dtype)
        whole[...] = value
        return whole

    def first(self, value: Lanes) -> Lanes:
        rows = len(self.ids)
        if value.shape[1] == 1:
            return value if len(value) == rows else value.repeat(rows, 0)
        lanes = np.bitwise_count(self._own ^ self._own - 1) - 1
        first: Lanes = value[np.arange(rows) if len(value) > 1 else 0, lanes][:, None]
        return first

    # Registers. Their arrays are replaced and never changed, and keep the smallest shape that holds them.

    def read(self, file: RegisterFile, index: int) -> Lanes:
        if self.wave.withheld:
            self._require_delivered(file, index)
        if self.wave.unwritten.latest:
            self.wave.unwritten.read(file, index, self.masks)
        return self._held_in(file, index)

    def _held_in(self, file: RegisterFile, index: int) -> Lanes:
        value = self._registers[file].get(index)
        if value is None:
            return _TRUE if index < 0 and file in _PREDICATES else _UNWRITTEN[file]
        return value if self.has_all_warps or len(value) == 1 else value.take(self.ids, 0)

    def write(self, file: RegisterFile, index: int, value: Lanes) -> None:
        wave, registers = self.wave, self._registers[file]
        if wave.retried is not None:
            masks = self.masks & ~wave.retried
            if (masks != self.masks).any():
                if masks.any():
                    rows = value if len(value) == 1 else value[masks[self.ids] != 0]
                    WaveWarps(wave, masks).write(file, index, rows)
                return
        if wave.withheld:
            self._require_delivered(file, index)
        if wave.unwritten.latest:
            wave.unwritten.write(file, index, self.masks, wave.steps)
        if file in _UNIFORM:
            if value.shape[1] > 1:
                value = self.first(value)
        elif not self._has_all_lanes:
            old = self._held_in(file, index)
            value = old ^ (old ^ value) & (self.active if file is RegisterFile.PREDICATE else self._selector)
        if not self.has_all_warps:
            old = registers.get(index, _UNWRITTEN[file])
            whole = np.empty((len(self.masks), max(old.shape[1], value.shape[1])), old.dtype)
            whole[...] = old
            whole[self.ids] = value
            value = whole
        registers[index] = value

    def withhold(self, file: RegisterFile, indices: range) -> None:
        for index in indices if self.checks(Fault.NOT_WAITED) else ():
            rows, _ = self.wave.withheld.get((file, index), (False, 0))
            self.wave.withheld[file, index] = rows | (self.masks != 0), self.address

    def deliver(self, file: RegisterFile, indices: range) -> None:
        withheld, others = self.wave.withheld, self.masks == 0
        for index in indices:
            entry = withheld.pop((file, index), None)
            if entry and (rows := entry[0] & others).any():
                withheld[file, index] = rows, entry[1]

    def special(self, name: str) -> Lanes:
        value = self.wave.special.read(name, self.wave.steps)
        return value if len(value) == 1 else self._rows(value)

    def constant(self, bank: int, offset: Lanes | int, size: int) -> Sequence[Lanes]:
        if not isinstance(offset, int):
            offset = offset & 0xFFFF
            if offset.shape[1] > 1 and self._partial is not None:
                offset = np.where(self.active, offset, self.first(offset))
        return self.wave.constants.read(bank, offset, size, self.wave.step.place.kernel)

    # Memory.

    def load(
        self, space: Space, address: Lanes, size: int, where: Lanes | None = None, order: Order = Order.PLAIN
    ) -> Sequence[Lanes]:
        wave, request = self.wave, self._request(space, address, size, where)
        try:
            return wave.spaces.load(request, order)
        except BadAccess as access:
            does = wave.step.bound.properties if wave.step.bound else None
            if access.kind is not Fault.UNWRITTEN or not does or not does.only_reads_memory:
                raise
            culprits = access.culprits.any(1, keepdims=True) if does.is_cross_lane else access.culprits
            fault = self._fault(access.kind, access.message, access.culprits, None)
            wave.unwritten.latest = UnwrittenLoad(
                self.masks & self._masks_of(np.asarray(culprits)), fault, wave.steps
            )
            return wave.spaces.load(request, Order.UNCHECKED)

    def store(
        self,
        space: Space,
        address: Lanes,
        size: int,
        words: Sequence[Lanes],
        where: Lanes | None = None,
        order: Order = Order.PLAIN,
    ) -> None:
        if space is not Space.LOCAL:
            self.progress()
        self.wave.spaces.store(self._request(space, address, size, where), words, order)

    def update(
        self,
        space: Space,
        address: Lanes,
        size: int,
        change: Change,
        operands: Sequence[Lanes],
        where: Lanes | None = None,
        order: Order = Order.ATOMIC,
    ) -> Lanes:
        request = self._request(space, address, size, self.active if where is None else where)
        old = self.wave.spaces.update(request, change, operands, order)
        # A failed attempt at a lock leaves it as it was.
        if order is not Order.SIGNAL or request.pick(change(old, *operands) != old).any():
            self.progress()
        return old

    def reserve(self, address: Lanes, size: int, where: Lanes | None = None) -> None:
        self.wave.spaces.reserve(self._request(Space.SHARED, address, size, where))

    def is_in(self, space: Space, address: Lanes) -> Lanes:
        return self.wave.spaces.is_in(space, address)

    def release(self) -> Lanes:
        return self.wave.spaces.shared.release(self.ids)

    def acquire(self, clocks: Lanes) -> None:
        self.wave.spaces.shared.acquire(self.ids, clocks)

    def fence(self) -> None:
        self.wave.spaces.fence(self.ids)

    # Waiting.

    def unit(self, kind: type[_U]) -> _U:
        units = self.wave.units
        if kind not in units:
            units[kind] = kind(self.layout)
        unit = units[kind]
        assert isinstance(unit, kind)
        return unit

    def wait(self, scoreboard: int, leaving: int) -> None:
        if not leaving:
            self.wave.scoreboards.wait(self, scoreboard)
        for unit in list(self.wave.units.values()):
            unit.on_wait(self, scoreboard, leaving)

    def retry(self, where: Lanes) -> None:
        if blocked := self._chosen(where):
            self.wave.retry(blocked)

    def pause(self) -> None:
        self.wave.scheduler.pause()

    def progress(self) -> None:
        self.wave.changes += 1

    def fault(
        self, kind: Fault, message: str, where: Lanes | None = None, related: int | None = None
    ) -> NoReturn:
        raise self._fault(kind, message, where, related) from None

    def _fault(self, kind: Fault, message: str, where: Lanes | None, related: int | None) -> EmulatedFault:
        rows, lane = len(self.ids), None
        if where is not None and where.ndim == 2 and len(where) in (1, rows) and where.any():
            is_by_lane = where.shape[1] in (1, LANES) and (where & self.active).any()
            chosen = where & self.active if is_by_lane else where
            row, column = map(int, np.argwhere(chosen)[0])
            lane = column if is_by_lane else None
        else:
            row = int(where.argmax()) if where is not None and where.shape == (rows,) else 0
        lane = int(self.active[row].argmax()) if lane is None else lane
        thread = self.wave.special.describe(int(self.ids[row]), lane)
        return self.wave.fault(kind, message, thread, related)

    def blame(self, access: BadAccess) -> NoReturn:
        self.fault(access.kind, access.message, access.culprits, access.related)

    # Control flow.

    def jump(self, target: Lanes | int, where: Lanes | None = None) -> None:
        lanes = self._chosen(where)
        if lanes is None:
            return
        if isinstance(target, int):
            return self.wave.send(lanes, target)
        chosen = self.active if where is None else self.spread(where)
        for address in np.unique(self.spread(target)[chosen]):
            group = self._chosen(chosen & (target == address))
            assert group is not None
            self.wave.send(group, int(address))

    def exit(self, where: Lanes | None = None) -> None:
        if lanes := self._chosen(where):
            self.wave.exit(lanes)

    def push(self, kind: StackEntry, target: int | None) -> None:
        wave = self.wave
        assert wave.lockstep, "only the targets that have a stack have instructions for it"
        wave.lockstep.push(self.masks, kind, wave.address_after(self.address) if target is None else target)

    def pop(self, kind: StackEntry, where: Lanes | None = None) -> None:
        assert self.wave.lockstep, "only the targets that have a stack have instructions for it"
        if lanes := self._chosen(where):
            self.wave.lockstep.pop(lanes, kind)

    def meet(self, members: Lanes, barrier: int | None = None, where: Lanes | None = None) -> None:
        self.wave.convergence.meet(self, members, where, barrier)

    def meet_alone(self, members: Lanes) -> None:
        self.wave.convergence.regroup(self, members, self.masks, None)

    def leave(self, barrier: int, where: Lanes | None = None) -> None:
        if lanes := self._chosen(where):
            self.wave.convergence.leave(lanes, barrier)

    def step_aside(self) -> None:
        self.wave.convergence.yielded |= self.masks

    def begin_collective(self, members: Lanes, resume: int) -> None:
        self.wave.convergence.begin_collective(self, members, resume)

    def end_collective(self) -> None:
        self.jump(self.wave.convergence.resumes[self.ids])

    def arrive(
        self, barrier: Lanes, threads: Lanes | None, *, waits: bool, votes: Lanes | None = None
    ) -> None:
        self.wave.barriers.arrive(
            self, barrier[:, 0], None if threads is None else threads[:, 0], waits, votes
        )

    def votes(self) -> tuple[Lanes, Lanes]:
        true, cast = self.wave.barriers.results[:, self.ids, None]
        return true, cast

    @property
    def present_masks(self) -> Lanes:
        """A mask for each of the wave's warps: of these warps' lanes that are here, whatever their guard."""
        return self._unguarded.masks * (self.masks != 0) if self._unguarded else self.masks

    def masks_where(self, where: Lanes | None) -> Lanes:
        """A mask for each of the wave's warps, of the lanes that a `where` stands for."""
        return self.masks if where is None else self._masks_of(where)

    def _chosen(self, where: Lanes | None) -> WaveWarps | None:
        if where is None:
            return self
        masks = self._masks_of(where)
        return WaveWarps(self.wave, masks) if masks.any() else None

    def _masks_of(self, lanes: Lanes) -> Lanes:
        own = lane_mask(lanes)[:, 0] if lanes.shape[1] > 1 else np.negative(lanes[:, 0].astype(np.uint32))
        if len(own) == len(self.masks) and self.has_all_warps:
            return own
        masks = np.zeros_like(self.masks)
        masks[self.ids] = own
        return masks

    def _rows(self, value: Lanes) -> Lanes:
        return value if self.has_all_warps else value[self.ids]

    @cached_property
    def _selector(self) -> Lanes:
        """All ones in the active lanes. Blending with it is several times faster than `np.where`."""
        return np.negative(self.active.astype(np.uint32))

    @cached_property
    def _partial(self) -> Lanes | None:
        """The active lanes, unless they are all 32 of every warp."""
        return None if self._own.min() == ALL_LANES else self.active

    def _request(self, space: Space, address: Lanes, size: int, where: Lanes | None) -> Request:
        if where is None:
            where = self._partial
        elif where.shape != (shape := (len(self.ids), max(where.shape[1], address.shape[1]))):
            where = np.broadcast_to(where, shape)
        return Request(space, address, size, self.ids[:, None], where, self.address)

    def _require_delivered(self, file: RegisterFile, index: int) -> None:
        entry = self.wave.withheld.get((file, index))
        if entry and (rows := entry[0][self.ids]).any():
            message = f"{file}{index} is used before {{related}} was waited for"
            self.fault(Fault.NOT_WAITED, message, rows[:, None], entry[1])
