"""The register file's read ports and the reuse cache in front of them, as measured on sm_90.

Each bank delivers one word a cycle, and each source position has a one-word buffer for each bank. An
instruction has three cycles to fill the buffers that it needs, and can fill one only when the instruction
before has used it. If that takes longer, the scheduler halts. `.reuse` keeps a word in its buffer: that is
the reuse cache.

The ports remember only three cycles, so they have few states, and `fetch` remembers every transition.

Before Volta, words from one bank are reported to cost a cycle each after the first: see `fetch_at_once`.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cache, lru_cache
from typing import NamedTuple

from sassmith.isa.control import Control
from sassmith.isa.operands import Register, RegisterFile
from sassmith.isa.operation import Operation
from sassmith.machine.model import Machine
from sassmith.targets import Target
from sassmith.targets.cores import VOLTA, Core

PASS_CYCLES = 2
"""A wide multiply or a matrix instruction reads its operands in two passes, this far apart."""
WINDOW = 3
"""An instruction has this many cycles to fill its buffers."""
_POSITIONS = 4
_BUFFERS_A_BANK = 2 * _POSITIONS
_CACHE_ENTRIES = 2 * _BUFFERS_A_BANK
"""The reuse cache tells even registers from odd ones, however many banks there are."""


class Read(NamedTuple):
    """One word that an instruction takes from a bank, or from the reuse cache if it is there."""

    register: int
    """Any number that tells the word from all others."""
    position: int
    """0, 1 or 2 for the sources a, b and c; 4, 5 or 6 for the same in a second pass."""
    keep: bool
    """Whether the operand has `.reuse`."""
    bank: int


Demand = tuple[int, ...]
"""The buffers that an instruction uses. One that needs no word from its bank is given as its complement."""
Backlog = tuple[int, int, int, int]
"""What earlier instructions still hold, as sets: the banks that are read in each of the next two cycles, and
the buffers that cannot be filled for two and for three cycles."""
IDLE: Backlog = (0, 0, 0, 0)


def demand_of(reads: Sequence[Read], cached: dict[int, int]) -> Demand:
    """What these reads ask of the banks. `cached` is the reuse cache, by entry, and is updated."""
    demand, fetched = [], []
    for register, position, keep, bank in reads:
        buffer = bank * _BUFFERS_A_BANK + position
        if (cached and cached.pop(buffer % _CACHE_ENTRIES, None) == register) or register in fetched:
            demand.append(~buffer)
        else:
            demand.append(buffer)
            fetched.append(register)
        if keep:
            cached[buffer % _CACHE_ENTRIES] = register
    return tuple(demand)


def banks_in(demand: Demand) -> tuple[int, ...]:
    """The bank of each word that has to be read."""
    return tuple([buffer // _BUFFERS_A_BANK for buffer in demand if buffer >= 0])


@lru_cache(1 << 16)
def fetch(backlog: Backlog, gap: int, demand: Demand, *reserved: int | None) -> tuple[int, Backlog]:
    """The cycles for which an instruction halts the scheduler, and the backlog from the end of that halt.

    It issues `gap` cycles, 1 to `WINDOW`, after the moment from which `backlog` counts. `reserved` has, for
    its first cycles, the set of banks that queued instructions read in each.
    """
    *read, held_briefly, held = backlog
    taken = read[gap - 1 :] + [0] * (len(demand) + len(reserved) + 2 * WINDOW)
    halt = used = 0
    for buffer in demand:
        used |= 1 << max(buffer, ~buffer)
        if buffer >= 0:
            bank = 1 << buffer // _BUFFERS_A_BANK
            cycle = WINDOW - gap if held >> buffer & 1 else held_briefly >> buffer & (gap == 1)
            while taken[cycle] & bank or (cycle < len(reserved) and (reserved[cycle] or 0) & bank):
                cycle += 1
            taken[cycle] |= bank
            halt = max(halt, cycle + 1 - WINDOW)
    return halt, (taken[halt + 1], taken[halt + 2], held & ~used if gap + halt == 1 else 0, used)


@lru_cache(1 << 12)
def fetch_at_once(backlog: Backlog, gap: int, demand: Demand, *reserved: int | None) -> tuple[int, Backlog]:
    """`fetch` where an instruction reads its operands as it issues, so that its neighbours do not matter."""
    banks = banks_in(demand)
    return max(map(banks.count, banks), default=1) - 1, IDLE


def fetcher_of(core: Core) -> Callable[..., tuple[int, Backlog]]:
    return fetch if core.buffers_operands else fetch_at_once


class Ports:
    """One scheduler's banks, however many. Give it each pass of each instruction, in the order of issue."""

    __slots__ = ("_backlog", "_cached", "_fetch", "_resumed")

    def __init__(self, core: Core = VOLTA) -> None:
        self._fetch = fetcher_of(core)
        self._cached: dict[int, int] = {}
        self._backlog = IDLE
        self._resumed = 0

    def read(self, reads: Sequence[Read], cycle: int) -> int:
        """Returns the cycles for which the scheduler halts."""
        gap, demand = cycle - self._resumed, demand_of(reads, self._cached)
        if gap < WINDOW:
            halt, self._backlog = self._fetch(self._backlog, gap or 1, demand)
        else:
            halt, self._backlog = self._fetch(IDLE, WINDOW, demand)
        self._resumed = cycle + halt
        return halt

    def forget(self) -> None:
        """Empties the reuse cache, as a yield, a taken branch or a switch of warps does."""
        self._cached.clear()


def passes_of(operation: Operation, machine: Machine) -> tuple[tuple[Read, ...], ...]:
    """What an instruction reads from the general registers, in one pass or two."""
    traits, general = machine.traits(operation), RegisterFile.GENERAL
    twice = traits.unit.by_word and traits.unit.issues_twice
    first: tuple[Read, ...] = ()
    second: tuple[Read, ...] = ()
    for access in traits.accesses:
        if not access.written and access.file is general and access.operand is not None:
            operand = operation.operands[access.operand]
            keep = type(operand) is Register and operand.style.reuse
            early, late = _operand_passes(
                machine.target, access.index, access.width, access.port, keep, twice
            )
            first += early
            second += late
    return (first, second) if second else (first,)


@cache
def _operand_passes(
    target: Target, index: int, width: int, port: int | None, keep: bool, twice: bool
) -> tuple[tuple[Read, ...], ...]:
    """A wide multiply takes its factors in both passes, and one half of its addend in each."""
    words = range(index, index + width)
    return tuple(
        tuple(Read(word, (port or 0) + _POSITIONS * number, keep, target.bank_of(word)) for word in some)
        for number, some in enumerate((words[:1], words[-1:]) if twice else (words[:2], words[2:4]))
    )


def bank_delays(
    code: Sequence[tuple[Sequence[Read], Control]], *, loop: bool = False, core: Core = VOLTA
) -> list[int]:
    """The cycles that each instruction of one warp loses to the banks, given its reads and control code."""
    ports, cycle = Ports(core), 0
    delays: list[int] = []
    for _ in range(1 + loop):
        delays = []
        ports.forget()
        for reads, control in code:
            delays.append(ports.read(reads, cycle))
            cycle += delays[-1] + (control.stall or WINDOW)
            if control.yields:
                ports.forget()
    return delays
