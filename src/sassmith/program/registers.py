"""Sets of registers of all files as the bits of one integer, which makes data flow cheap."""

from __future__ import annotations

from collections.abc import Callable, Iterator

from sassmith.isa.effects import Access
from sassmith.isa.memo import Memo
from sassmith.isa.operands import Register, RegisterFile

_BITS = {
    RegisterFile.PREDICATE: range(8),
    RegisterFile.UNIFORM_PREDICATE: range(8, 16),
    RegisterFile.BARRIER: range(16, 32),
    RegisterFile.UNIFORM: range(32, 303),
    RegisterFile.CONDITION: range(303, 304),
    RegisterFile.GENERAL: range(304, 688),  # room for a vector that runs off the end of the file
}

WHOLE_FILE = {file: (1 << bits.stop) - (1 << bits.start) for file, bits in _BITS.items()}


def members(bits: int) -> Iterator[int]:
    """The numbers of the bits that are set, lowest first."""
    while bits:
        lowest = bits & -bits
        yield lowest.bit_length() - 1
        bits ^= lowest


def register_set(file: RegisterFile, index: int, width: int = 1) -> int:
    return (1 << width) - 1 << _BITS[file].start + index


accessed_set: Callable[[Access], int] = Memo[Access, int](
    lambda access: register_set(access.file, access.index, access.width)
).__getitem__


def registers_in(registers: int) -> Iterator[Register]:
    """The registers in a set, lowest first."""
    for file, bits in _BITS.items():
        for index in members((registers & WHOLE_FILE[file]) >> bits.start):
            yield Register(file, index)
