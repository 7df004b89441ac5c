"""The reuse cache: an entry for each port and bank, which the next read there takes or evicts."""

from __future__ import annotations

from typing import NamedTuple

from sassmith.isa.operands import RegisterFile
from sassmith.machine.code import Code
from sassmith.program.registers import register_set

_EVEN = sum(register_set(RegisterFile.GENERAL, index) for index in range(0, 256, 2))
_BANKS = (_EVEN, _EVEN << 1)


class StaleRead(NamedTuple):
    writer: int
    reader: int
    registers: int


def left_in_cache(code: Code, position: int, port: int, registers: int) -> int:
    """Which of the registers kept at a port outlast this instruction. A guard may stop it from reading."""
    traits = code.traits[position]
    read = traits.ports.get(port, 0)
    for bank in _BANKS if read else ():
        if read & bank:
            registers &= ~bank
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
