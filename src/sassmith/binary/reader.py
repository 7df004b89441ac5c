"""Reads little-endian fields with bounds checks."""

from __future__ import annotations

import struct
from collections.abc import Iterator

from sassmith.diagnostics import SassmithError


class CorruptError(SassmithError):
    """The bytes break the rules of their format."""

    def __init__(self, what: str) -> None:
        super().__init__(f"the cubin is truncated or corrupt: {what}; build or extract it again")


class Reader:
    def __init__(self, data: bytes, what: str, position: int = 0) -> None:
        self.data = data
        self.what = what
        self.position = position

    @property
    def done(self) -> bool:
        return self.position >= len(self.data)

    def take(self, count: int) -> bytes:
        start, self.position = self.position, self.position + count
        if count < 0 or self.position > len(self.data):
            raise CorruptError(f"{self.what} ends early")
        return self.data[start : self.position]

    def unsigned(self, width: int) -> int:
        return int.from_bytes(self.take(width), "little")

    def string(self) -> bytes:
        end = self.data.find(0, self.position)
        if end < 0:
            raise CorruptError(f"{self.what} ends early")
        return self.take(end + 1 - self.position)[:-1]

    def leb128(self, *, signed: bool = False) -> int:
        value = 0
        for shift in range(0, 70, 7):
            byte = self.unsigned(1)
            value |= (byte & 0x7F) << shift
            if byte < 0x80:
                return value - (0x80 << shift) if signed and byte & 0x40 else value
        raise CorruptError(f"{self.what} has a number without an end")


def leb128(value: int, *, signed: bool = False) -> bytes:
    if value < 0 and not signed:
        raise OverflowError(f"{value} is negative")
    encoded = bytearray()
    low, high = (-0x40, 0x40) if signed else (0, 0x80)
    while not low <= value < high:
        encoded.append(value & 0x7F | 0x80)
        value >>= 7
    return bytes([*encoded, value & 0x7F])


def records(layout: struct.Struct, data: bytes, what: str) -> Iterator[tuple[int, ...]]:
    if len(data) % layout.size:
        raise CorruptError(f"{what} ends in the middle of an entry")
    return layout.iter_unpack(data)


def to_text(name: bytes) -> str:
    """Names are bytes in ELF; this keeps those that are not UTF-8."""
    return name.decode(errors="surrogateescape")


def to_bytes(name: str) -> bytes:
    return name.encode(errors="surrogateescape")


def align_up(value: int, alignment: int) -> int:
    return value + -value % max(alignment, 1)
