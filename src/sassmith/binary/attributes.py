"""The records of .nv.info and .nv.compat. Their meanings are those that `cuobjdump -elf` prints."""

from __future__ import annotations

import struct
from collections.abc import Iterable
from dataclasses import dataclass
from enum import IntEnum
from typing import NamedTuple

from sassmith.binary.reader import CorruptError, Reader
from sassmith.diagnostics import SassmithError

PARAMETER_SIZE_SHIFT = 18
"""Where the last word of a parameter's record has its size."""


class AttributeForm(IntEnum):
    FLAG = 1
    BYTE = 2
    HALF = 3
    WORDS = 4


class AttributeCode(IntEnum):
    """The attributes that are derived from a kernel or that name symbols."""

    PARAMETER_BANK = 0x0A
    EXTERNS = 0x0F
    FRAME_SIZE = 0x11
    MIN_STACK_SIZE = 0x12
    PARAMETERS = 0x17
    PARAMETER_BYTES = 0x19
    EXITS = 0x1C
    CTAID_READS = 0x1D
    MAX_STACK_SIZE = 0x23
    CACHED_LOADS = 0x25
    COOP_GROUPS = 0x28
    COOP_GROUP_MASKS = 0x29
    ATOMICS16 = 0x2E
    REGISTER_COUNT = 0x2F
    WARP_WIDE = 0x31
    INDIRECT_BRANCHES = 0x34
    MBARRIERS = 0x39
    REGISTER_MAPS = 0x40
    UNUSED_BYTES = 0x44
    LARGE_PARAMETERS = 0x45
    SYSCALLS = 0x46
    BARRIER_COUNT = 0x4C
    ANNOTATIONS = 0x55


class AttributeKind(NamedTuple):
    """An attribute that holds no code offset, and so is kept as it is written."""

    code: int
    name: str
    form: AttributeForm
    arity: int | None
    """How many values it takes, if that is fixed."""


DESCRIBED_CODE = "described_code"
"""This attribute is never stored. It is the CRC-32 of the code that the second description was made from."""
RECORDED_CODE = "recorded_code"
"""Nor is this one. Before Volta, it is the CRC-32 of the code for which the driver's records were made."""

KINDS = (
    AttributeKind(0x04, "uses_ctaid_z", AttributeForm.FLAG, 0),
    AttributeKind(0x05, "max_threads", AttributeForm.WORDS, 3),
    AttributeKind(0x0F, "externs", AttributeForm.WORDS, None),
    AttributeKind(0x10, "required_threads", AttributeForm.WORDS, 3),
    AttributeKind(0x11, "frame_size", AttributeForm.WORDS, None),
    AttributeKind(0x12, "min_stack_size", AttributeForm.WORDS, 2),
    AttributeKind(0x15, "texture_bank", AttributeForm.BYTE, 1),
    AttributeKind(0x16, "surface_bank", AttributeForm.BYTE, 1),
    AttributeKind(0x1B, "max_registers", AttributeForm.HALF, 1),
    AttributeKind(0x1E, "call_stack_size", AttributeForm.WORDS, 1),
    AttributeKind(0x21, "explicit_caching", AttributeForm.FLAG, 0),
    AttributeKind(0x23, "max_stack_size", AttributeForm.WORDS, 2),
    AttributeKind(0x2A, "workaround_1850030", AttributeForm.FLAG, 0),
    AttributeKind(0x2B, "uses_wmma", AttributeForm.FLAG, 0),
    AttributeKind(0x2F, "register_count", AttributeForm.WORDS, None),
    AttributeKind(0x30, "workaround_2393858", AttributeForm.FLAG, 0),
    AttributeKind(0x35, "workaround_2861232", AttributeForm.FLAG, 0),
    AttributeKind(0x36, "workarounds", AttributeForm.WORDS, 1),
    AttributeKind(0x37, "api_version", AttributeForm.WORDS, 1),
    AttributeKind(0x38, "mbarrier_count", AttributeForm.HALF, 1),
    AttributeKind(0x3D, "cluster", AttributeForm.WORDS, 3),
    AttributeKind(0x3E, "explicit_cluster", AttributeForm.FLAG, 0),
    AttributeKind(0x3F, "max_cluster_blocks", AttributeForm.WORDS, 1),
    AttributeKind(0x41, "uses_reserved_shared", AttributeForm.FLAG, 0),
    AttributeKind(0x4A, "virtual_resources", AttributeForm.BYTE, 1),
    AttributeKind(0x50, "sparse_mma_mask", AttributeForm.HALF, 1),
    AttributeKind(0x53, "error_barrier_at_exit", AttributeForm.FLAG, 0),
    AttributeKind(0x54, "reconfigures_registers", AttributeForm.FLAG, 0),
    AttributeKind(0x5F, "isa_version", AttributeForm.HALF, 1),
    AttributeKind(0x66, "language", AttributeForm.WORDS, 1),
    AttributeKind(0x100, DESCRIBED_CODE, AttributeForm.WORDS, 1),
    AttributeKind(0x101, RECORDED_CODE, AttributeForm.WORDS, 1),
)
KIND_OF_CODE = {kind.code: kind for kind in KINDS}
KIND_OF_NAME = {kind.name: kind for kind in KINDS}
CHECKSUMS = frozenset(KIND_OF_NAME[name].code for name in (DESCRIBED_CODE, RECORDED_CODE))
VALUE_BITS = {AttributeForm.FLAG: 16, AttributeForm.BYTE: 16, AttributeForm.HALF: 16, AttributeForm.WORDS: 32}


@dataclass(frozen=True, slots=True)
class Attribute:
    """One record of an .nv.info section."""

    code: int
    form: int
    values: tuple[int | str, ...] = ()
    """The attribute's numbers. Above this layer, a symbol among them is given by its name."""

    @classmethod
    def named(cls, name: str, *values: int | str) -> Attribute:
        """The attribute with this name, such as `max_threads`. Dimensions that are left out are 1."""
        kind = kind_named(name)
        if kind.arity == 3 and 0 < len(values) < 3:
            values = (*values, 1, 1)[:3]
        if kind.arity is not None and len(values) != kind.arity:
            raise SassmithError(f"{name} takes {kind.arity} values, not {len(values)}")
        return cls(kind.code, kind.form, values)

    @property
    def numbers(self) -> tuple[int, ...]:
        return tuple(value for value in self.values if isinstance(value, int))


def kind_named(name: str) -> AttributeKind:
    if name not in KIND_OF_NAME:
        raise SassmithError(f"there is no attribute {name}; the names are {', '.join(sorted(KIND_OF_NAME))}")
    return KIND_OF_NAME[name]


def read_attributes(data: bytes) -> list[Attribute]:
    reader = Reader(data, "a list of attributes")
    attributes = []
    while not reader.done:
        form, code, value = struct.unpack("<BBH", reader.take(4))
        if form not in VALUE_BITS or (form == AttributeForm.WORDS and value % 4):
            raise CorruptError(f"attribute {code:#x} has an unknown form")
        if form == AttributeForm.WORDS:
            attributes.append(Attribute(code, form, struct.unpack(f"<{value // 4}I", reader.take(value))))
        else:
            attributes.append(Attribute(code, form, (value,) if value or form != AttributeForm.FLAG else ()))
    return attributes


def write_attributes(attributes: Iterable[Attribute]) -> bytes:
    parts = []
    for attribute in attributes:
        values = attribute.values
        if attribute.form != AttributeForm.WORDS:
            parts.append(struct.pack("<BBH", attribute.form, attribute.code, *(values or (0,))))
        elif len(values) >= 1 << 14:
            raise SassmithError(f"attribute {attribute.code:#x} has more entries than fit; split the kernel")
        else:
            parts.append(
                struct.pack(f"<BBH{len(values)}I", attribute.form, attribute.code, 4 * len(values), *values)
            )
    return b"".join(parts)
