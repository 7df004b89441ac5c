"""Runs instructions for one block's warps where only some values are known.

The semantics are the emulator's. Thread numbers and what follows from them are known, and what a lane loads
for itself is not. A number that is unknown but the same in all lanes, such as a parameter, gets a stand-in.
Each warp runs twice with different stand-ins, so that what depends on them shows.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache, reduce
from math import prod
from typing import NamedTuple, cast
from zlib import crc32

import numpy as np

from sassmith.isa.operands import PLAIN, ZERO, Operand, Register, RegisterFile
from sassmith.isa.operation import Operation
from sassmith.machine.model import Machine
from sassmith.program.registers import registers_in
from sassmith.semantics import ARITHMETIC, Space, address_of, properties_of
from sassmith.semantics.binding import Bound, bind
from sassmith.semantics.operands import reader
from sassmith.semantics.state import Warps
from sassmith.semantics.values import ADDRESS32, ADDRESS64, LANES, Lanes, Unmodelled

DRAWS = 2
"""The rows of every value are all the warps with the first stand-ins, and then with the second."""
WINDOWS = {0x7000_0000: Space.SHARED, 0x7100_0000: Space.LOCAL}
"""The upper words of generic addresses that are not global."""
_ALIGNMENT = 256
_KNOWN, _UNKNOWN = np.zeros((1, 1), bool), np.ones((1, 1), bool)
_LANE = np.arange(LANES, dtype=np.uint32)[None]


class PartialValue(NamedTuple):
    """One register's bits in each lane, and the lanes in which they mean nothing."""

    bits: Lanes
    unknown: Lanes = _KNOWN


Registers = dict[object, PartialValue]
"""By file and index, or for the stack by offset. What is left out is unknown."""


class _NotKnown(Exception):
    """An instruction needs something of which no lane knows the value."""


class PartialWarps:
    """As much of `Warps` as arithmetic needs."""

    def __init__(self, machine: Machine, block: Sequence[int]) -> None:
        self._machine, count = machine, -(-prod(block) // LANES)
        self.ids = np.arange(DRAWS * count)
        self._draw, warp = np.divmod(self.ids[:, None], count)
        thread = warp * LANES + _LANE
        self.active: Lanes = thread < prod(block)
        self.registers: Registers = {}
        self._unknown: Lanes = _KNOWN
        (x, y, _), shared, local = block, *WINDOWS
        self._special = {
            "SR_LANEID": _LANE,
            "SR_TID.X": thread % x,
            "SR_TID.Y": thread // x % y,
            "SR_TID.Z": thread // (x * y),
            **{f"SR_CTAID.{axis}": self._draw for axis in "XYZ"},
            "SR_CgaCtaId": 0,
            "SR_SWINHI": shared,
            "SR_LTMASK": (1 << _LANE) - 1,
            "SRZ": 0,
        }
        constants = machine.target.constants
        self._constants = {constants.block_size + 4 * axis: side for axis, side in enumerate(block)}
        for name, window in (("shared window 64", shared), ("local window 64", local)):
            if (offset := constants.others.get(name)) is not None:
                self._constants |= {offset: 0, offset + 4: window}

    def first(self, value: Lanes) -> Lanes:
        return np.take_along_axis(self.spread(value), self.active.argmax(1)[:, None], 1)

    def spread(self, value: Lanes) -> Lanes:
        return np.broadcast_to(value, self.active.shape)

    def read(self, file: RegisterFile, index: int) -> Lanes:
        if (value := self.registers.get((file, index))) is None:
            raise _NotKnown
        if value.unknown is not _KNOWN:
            self._unknown = self._unknown | value.unknown
        return value.bits

    def write(self, file: RegisterFile, index: int, value: Lanes) -> None:
        self._written[file, index] = value

    def special(self, name: str) -> Lanes:
        if name not in self._special:
            raise _NotKnown
        return np.atleast_2d(self._special[name]).astype(np.uint32)

    def constant(self, bank: int, offset: Lanes | int, size: int) -> list[Lanes]:
        """A parameter stands for a pointer or a size: it is large, and a multiple of 256."""
        if bank or not isinstance(offset, int):
            return self._loaded(np.atleast_2d(offset), size)
        return [
            np.atleast_2d(self._constants.get(at, _ALIGNMENT * self._stand_in(at))).astype(np.uint32)
            for at in range(offset, offset + size, 4)
        ]

    def _stand_in(self, seed: int) -> Lanes:
        """An odd number from 33 to 95, and another one in the second draw."""
        number: Lanes = 33 + 2 * ((crc32(str(seed).encode()) + 5 * self._draw) % 32)
        return number

    def _loaded(self, address: Lanes, size: int) -> list[Lanes]:
        """What all lanes load from one address has a stand-in, which is aligned in only one of the draws."""
        if ((address != self.first(address)) & self.active).any():
            raise _NotKnown
        scale = np.where(self._draw, _ALIGNMENT, 1)
        return [(scale * self._stand_in(at)).astype(np.uint32) for at in range(0, size, 4)]

    def value_of(self, operand: Operand | None, *, is_wide: bool = False) -> PartialValue:
        """An address, or a predicate, which is true if there is none."""
        self._unknown = _KNOWN
        try:
            if isinstance(operand, Register):
                bits = _UNKNOWN if operand.index == ZERO else self.read(operand.file, operand.index)
                bits = ~bits if operand.style.sign else bits
            elif operand is None:
                bits = _UNKNOWN
            else:
                read, _ = reader(operand, ADDRESS64 if is_wide else ADDRESS32, PLAIN)
                bits = read(cast(Warps, self))
        except (_NotKnown, Unmodelled):
            return PartialValue(_UNKNOWN, _UNKNOWN)
        return PartialValue(bits, self._unknown)

    def number_in(self, register: Register | None) -> PartialValue:
        held = register and self.registers.get((register.file, register.index))
        return held or PartialValue(_UNKNOWN, _UNKNOWN)

    def run(self, operation: Operation) -> None:
        """Gives the instruction's results their values in the active lanes, or makes them unknown."""
        guard, present = self.value_of(operation.guard), self.active
        self.active = present & (guard.bits | guard.unknown)
        self._written: dict[object, Lanes] = {}
        try:
            self._evaluate(operation)
        except (_NotKnown, Unmodelled):
            self._written.clear()
        unknown: Lanes = (
            self._unknown if guard.unknown is _KNOWN else np.logical_or(self._unknown, guard.unknown)
        )
        results: list[object] = list(_results_of(operation, self._machine))
        for key in (*results, *self._written.keys() - results):
            new = PartialValue(self._written[key], unknown) if key in self._written else None
            merged = (
                merge(new, self.active, self.registers.get(key), present & ~self.active)
                if operation.guard
                else new
            )
            self.registers.pop(key, None)
            self.registers.update({key: merged} if merged else {})
        self.active = present

    def _evaluate(self, operation: Operation) -> None:
        does, results = properties_of(operation), _results_of(operation, self._machine)
        self._unknown = _KNOWN
        if does.space is Space.LOCAL:
            self._use_stack(operation, results)
        elif does.is_load:
            address = self.value_of(address_of(operation), is_wide=does.space is not Space.SHARED)
            self._unknown = address.unknown
            self._written.update(zip(results, self._loaded(address.bits, 4 * len(results)), strict=True))
        elif not does.multiplies_matrices and (does.effect is ARITHMETIC or _only_spans_lanes(operation)):
            if (bound := _bound(operation, self._machine.target.name)) is None:
                raise _NotKnown
            with np.errstate(all="ignore"):
                bound.execute(cast(Warps, self))
            if does.is_cross_lane and self._unknown is not _KNOWN:
                self._unknown = np.asarray((self._unknown & self.active).any(1, keepdims=True))

    def _use_stack(self, operation: Operation, results: Sequence[tuple[RegisterFile, int]]) -> None:
        """Follows spills, which are slots at fixed distances from the stack pointer."""
        address, does = address_of(operation), properties_of(operation)
        if not (address and address.base and address.base.index == 1 and isinstance(address.offset, int)):
            raise _NotKnown
        slots, value = range(address.offset, address.offset + does.width, 4), operation.operands[-1]
        for number, slot in enumerate(slots):
            if does.is_store:
                self.registers.pop(slot, None)
                if isinstance(value, Register) and does.width >= 4:
                    self._written[slot] = self.read(value.file, value.index + number)
            elif results and does.width >= 4 and (held := self.registers.get(slot)):
                self._written[results[number]], self._unknown = held.bits, self._unknown | held.unknown


def merge(a: PartialValue | None, in_a: Lanes, b: PartialValue | None, in_b: Lanes) -> PartialValue | None:
    """The value that is `a` in some lanes and `b` in others. A lane that may have either needs them equal."""
    if a is b or not in_b.any():
        return a
    if not in_a.any():
        return b
    if a is None or b is None:
        known, elsewhere = (b, in_a) if a is None else (a, in_b)
        return known and PartialValue(known.bits, known.unknown | elsewhere)
    differs = in_a & in_b & (a.bits != b.bits)
    unknown = reduce(np.logical_or, (a.unknown & in_a, b.unknown & in_b, differs))
    return PartialValue(np.where(in_a, a.bits, b.bits), unknown if unknown.any() else _KNOWN)


def _only_spans_lanes(operation: Operation) -> bool:
    does = properties_of(operation)
    return does.is_cross_lane and not (does.space or does.orders_memory or does.convergence or does.transfer)


@lru_cache(1 << 14)
def _results_of(operation: Operation, machine: Machine) -> tuple[tuple[RegisterFile, int], ...]:
    return tuple((each.file, each.index) for each in registers_in(machine.traits(operation).writes))


@lru_cache(1 << 14)
def _bound(operation: Operation, target: str) -> Bound | None:
    try:
        return bind(operation, target)
    except Unmodelled:
        return None
