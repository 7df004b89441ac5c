"""Where each of the two ELF dialects says which GPU a cubin is for."""

from __future__ import annotations

from sassmith.binary.attributes import read_attributes
from sassmith.binary.elf import Elf, SectionType

OLD_ABI, NEW_ABI = 7, 8
SPECIFIC_TARGET = 0x09
"""The attribute of .nv.compat that is 1 for a target such as sm_90a, in the new dialect."""

NOTE_SHIFT = 24
"""In the new dialect, the top byte of the header's flags is the index of the section named `NOTE`."""
NOTE = ".note.nv.cuinfo"

DESCRIBED, CODE_ONLY = 0x2, 0x4
"""In the new dialect's header flags: the cubin has a second description, from which nvlink rebuilds its code,
or it has only the code. nvlink crashes on one that claims a description and has none."""

BARRIER_SHIFT, BARRIER_MASK = 20, 0x1F  # in a code section's flags, in the old dialect
REGISTER_SHIFT = 24  # in a code section's info, above the index of its symbol
SYMBOL_MASK = (1 << REGISTER_SHIFT) - 1

_OLD_SPECIFIC, _NEW_SPECIFIC = 0x800, 0x8
_FIRST_SPECIFIC = 90  # CUDA 8 sets the old dialect's bit in Pascal's cubins, with another meaning
_ABI_AT, _FLAGS_AT = 8, 48  # in the ELF header


def gpu_in(abi_version: int, flags: int) -> str:
    """The GPU that these fields of a header name, with no suffix."""
    return f"sm_{(flags if abi_version == OLD_ABI else flags >> 8) & 0xFF}"


def target_of(elf: Elf) -> str:
    flags = elf.header.flags
    gpu = gpu_in(elf.header.abi_version, flags)
    if elf.header.abi_version == OLD_ABI:
        return gpu + "a" * bool(flags & _OLD_SPECIFIC and flags & 0xFF >= _FIRST_SPECIFIC)
    specific = flags & _NEW_SPECIFIC or any(
        attribute.code == SPECIFIC_TARGET and any(attribute.values)
        for section in elf.sections
        if section.type == SectionType.COMPATIBILITY
        for attribute in read_attributes(section.data)
    )
    return gpu + "a" * bool(specific)


def is_described(cubin: bytes) -> bool:
    """Whether the header says that the cubin has a second description."""
    return len(cubin) > _FLAGS_AT and cubin[_ABI_AT] == NEW_ABI and bool(cubin[_FLAGS_AT] & DESCRIBED)
