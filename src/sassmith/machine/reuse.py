"""Each port keeps an even and an odd register for reuse. The next such read there takes or evicts it."""

from __future__ import annotations

from typing import NamedTuple

from sassmith.isa.operands import RegisterFile
from sassmith.machine.code import Code
from sassmith.program.registers import register_set
from sassmith.targets.occupancy import MOST_REGISTERS

_PARITIES = [
    sum(register_set(RegisterFile.GENERAL, index) for index in range(first, MOST_REGISTERS, 2))
    for first in range(2)
]


class StaleRead(NamedTuple):
    """The reader may get a value from the cache although the writer has replaced it in the register."""

    writer: int
    reader: int
    registers: int


def left_in_cache(code: Code, position: int, port: int, registers: int) -> int:
    """The registers kept at a port that outlast this instruction. A guard may stop it from reading."""
    read = code.traits[position].ports.get(port, 0)
    for parity in _PARITIES if read else ():
        if read & parity:
            registers &= ~parity
    return registers


def stale_read(code: Code, position: int, port: int, registers: int) -> StaleRead | None:
    """A read at this port of a register that was written after the instruction kept it."""
    waiting = [(position, registers, 0, position)]
    seen = set()
    while waiting:
        at, kept, overwritten, writer = waiting.pop()
        if code.traits[at].writes & kept:
            overwritten, writer = overwritten | code.traits[at].writes & kept, at
        for following in code.flow.successors[at]:
            if stale := code.traits[following].ports.get(port, 0) & overwritten:
                return StaleRead(writer, following, stale)
            left = left_in_cache(code, following, port, kept)
            if left and (following, left, overwritten & left) not in seen:
                seen.add((following, left, overwritten & left))
                waiting.append((following, left, overwritten & left, writer))
    return None
