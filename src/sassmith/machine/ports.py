"""The register file's read ports and the reuse cache in front of them, as measured on sm_90.

There are two banks, by the register number's parity, and each delivers one word a cycle. Each source position
has a one-word buffer for each bank. An instruction has three cycles to fill the buffers that it needs, and
can fill one only when the instruction before has used it. If that takes longer, the scheduler halts.
`.reuse` keeps a word in its buffer: that is the reuse cache.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from sassmith.isa.control import Control
from sassmith.isa.operands import Register, RegisterFile
from sassmith.isa.operation import Operation
from sassmith.machine.model import Machine

PASS_CYCLES = 2
"""A wide multiply or a matrix instruction reads its operands in two passes, this far apart."""
_WINDOW = 3
_POSITIONS = 4


class Read(NamedTuple):
    """One word that an instruction takes from a bank, or from the cache if it is there."""

    register: int
    position: int
    """0, 1 or 2 for the sources a, b and c; 4, 5 or 6 for the same in a second pass."""
    keep: bool
    """Whether it has `.reuse`."""


class Ports:
    """One scheduler's banks. Give it each pass of each instruction, in the order of issue."""

    __slots__ = ("_buffers", "_cache", "_start", "_taken")

    def __init__(self) -> None:
        self._cache: dict[int, int] = {}
        self._buffers = [0] * (4 * _POSITIONS)
        """By position and bank, the cycle from which the buffer can be filled again."""
        self._start = 0
        self._taken = [0, 0]
        """By bank, the cycles in which it is read, as bits counted from `_start`."""

    def read(self, reads: Sequence[Read], cycle: int) -> int:
        """Returns the cycles for which the scheduler halts."""
        cache, buffers, taken = self._cache, self._buffers, self._taken
        passed, self._start = cycle - self._start, cycle
        taken[0] >>= passed
        taken[1] >>= passed
        fetched = []
        entries = []
        used = 0
        for register, position, keep in reads:
            bank = register & 1
            entry = 2 * position + bank
            entries.append(entry)
            if cache.pop(entry, None) != register and register not in fetched:
                fetched.append(register)
                # `_take` in line, since this is the simulator's busiest loop.
                wait = buffers[entry] - cycle
                blocked = taken[bank] | (1 << wait) - 1 if wait > 0 else taken[bank]
                chosen = ~blocked & blocked + 1
                taken[bank] |= chosen
                used |= chosen
            if keep:
                cache[entry] = register
        halt = (used >> _WINDOW).bit_length()
        emptied = cycle + halt + _WINDOW
        for entry in entries:
            buffers[entry] = emptied
        return halt

    def reserve(self, reads: Sequence[Read], cycle: int, spacing: int = 0) -> None:
        """Reads from `cycle` on that halt nothing themselves, but take the bank from later instructions."""
        for number, (register, position, keep) in enumerate(reads):
            bank = register & 1
            if spacing or self._cache.pop(2 * position + bank, None) != register:
                self._take(bank, cycle + spacing * number - self._start)
            if keep and not spacing:
                self._cache[2 * position + bank] = register

    def _take(self, bank: int, earliest: int) -> None:
        """The bank's first free cycle from `earliest` on."""
        blocked = self._taken[bank] | (1 << earliest) - 1
        self._taken[bank] |= ~blocked & blocked + 1

    def forget(self) -> None:
        """After a yield, a taken branch or a switch of warps the cache is empty."""
        self._cache.clear()


def passes_of(operation: Operation, machine: Machine) -> tuple[tuple[Read, ...], ...]:
    """What an instruction reads from the general registers, in one pass or two."""
    traits = machine.traits(operation)
    twice = traits.unit.issues_twice
    first: list[Read] = []
    second: list[Read] = []
    for access in traits.accesses:
        if access.written or access.file is not RegisterFile.GENERAL or access.operand is None:
            continue
        operand = operation.operands[access.operand]
        keep = isinstance(operand, Register) and operand.style.reuse
        position = access.port or 0
        words = range(access.index, access.index + access.width)
        # A wide multiply takes its factors in both passes, and one half of its addend in each.
        early, late = (words[:1], words[-1:]) if twice else (words[:2], words[2:4])
        first += (Read(word, position, keep) for word in early)
        second += (Read(word, position + _POSITIONS, keep) for word in late)
    return (tuple(first), tuple(second)) if second else (tuple(first),)


def bank_delays(code: Sequence[tuple[Sequence[Read], Control]], *, loop: bool = False) -> list[int]:
    """The cycles that each instruction of one warp loses to the banks, given its reads and control code."""
    ports, cycle = Ports(), 0
    delays: list[int] = []
    for _ in range(1 + loop):
        delays = []
        ports.forget()
        for reads, control in code:
            delays.append(ports.read(reads, cycle))
            cycle += delays[-1] + control.stall
            if control.yields:
                ports.forget()
    return delays
