"""Fatbins: one program's cubins and PTX for several targets, each raw or compressed.

The layout is that seen in the output of nvcc 11.8 to 13.2.
"""

from __future__ import annotations

import re
import struct
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from enum import IntEnum, StrEnum

from sassmith.binary import elf, limits
from sassmith.binary.mapped import DamagedError, fields, part
from sassmith.binary.reader import align_up
from sassmith.diagnostics import SassmithError

MAGIC = bytes.fromhex("50ed55ba")
_HEADER = struct.Struct("<4s2xHQ")  # magic, the header's size, the entries' size
# Kind, the header's size, the payload's size with and without padding, target, flags, unpacked size.
_ENTRY = struct.Struct("<H2xIQI8xI8xQ8xQ")
_SIZES, _SIZES_AT, _UNPACKED_AT = struct.Struct("<QI"), 8, 56
_ALIGNMENT = 8
_SUFFIXES = {0x100000: "a", 0x200000: "f"}
_LZ4_BEST_RATIO = 255
_ZSTD_LEVEL = 9
_NOT_PADDING = re.compile(rb"[^\0]")


class Kind(IntEnum):
    PTX = 1
    CUBIN = 2


class Compression(StrEnum):
    NONE = "raw"
    ZLIB = "zlib"
    LZ4 = "lz4"
    ZSTD = "zstd"


_COMPRESSIONS = {0x1000: Compression.ZLIB, 0x2000: Compression.LZ4, 0x8000: Compression.ZSTD}


@dataclass(frozen=True, slots=True, eq=False)
class Entry:
    kind: int
    target: str
    size: int
    """Unpacked."""
    payload: memoryview
    compression: Compression = Compression.NONE
    header: bytes = b""
    stored: memoryview | None = None
    """Header, payload and padding. None for a cubin that is a file of its own."""

    def unpack(self) -> bytes:
        """The cubin."""
        limits.CUBIN_BYTES.check(self.size)
        match self.compression:
            case Compression.NONE:
                return bytes(self.payload)
            case Compression.LZ4:
                cubin = _unpack_lz4(self.payload, self.size)
            case Compression.ZSTD:
                cubin = _unpack_zstd(self.payload, self.size)
            case other:
                raise SassmithError(f"{other} compression is not supported; build it with CUDA 11.8 to 13")
        if not cubin or len(cubin) != self.size:
            raise DamagedError(f"its {self.compression} data is not a cubin of {self.size:,} bytes")
        return cubin

    def holding(self, cubin: bytes) -> bytes:
        """The entry with another cubin, compressed as before: an older driver may know no other way."""
        payload = cubin
        if self.compression is Compression.LZ4:
            import lz4.block

            payload = lz4.block.compress(cubin, mode="high_compression", store_size=False)
        elif self.compression is Compression.ZSTD:
            import zstandard

            payload = zstandard.compress(cubin, _ZSTD_LEVEL)
        compressed = self.compression is not Compression.NONE
        padded = align_up(len(payload), _ALIGNMENT)
        header = bytearray(self.header)
        _SIZES.pack_into(header, _SIZES_AT, padded, len(payload) * compressed)
        struct.pack_into("<Q", header, _UNPACKED_AT, len(cubin) * compressed)
        return bytes(header) + payload.ljust(padded, b"\0")


@dataclass(frozen=True, slots=True, eq=False)
class Fatbin:
    offset: int
    size: int
    header: bytes
    entries: Sequence[Entry]

    def holding(self, cubins: Mapping[int, bytes]) -> bytes:
        """With other cubins in the entries at these positions. The rest stay byte for byte."""
        body = b"".join(
            entry.holding(cubins[position]) if position in cubins else entry.stored or b""
            for position, entry in enumerate(self.entries)
        )
        return self.header[:8] + struct.pack("<Q", len(body)) + self.header[_HEADER.size :] + body


def read_fatbins(data: memoryview) -> Iterator[Fatbin]:
    """A linker puts them one after another, with zeros between where it aligns them."""
    position = 0
    while start := _NOT_PADDING.search(data, position):
        offset = start.start()
        magic, header_size, size = fields(_HEADER, data, offset, "a fatbin's header")
        if magic != MAGIC or header_size < _HEADER.size:
            raise DamagedError("a fatbin does not start as one")
        body = part(data, offset + header_size, size, "a fatbin")
        position = offset + header_size + size
        yield Fatbin(offset, position - offset, bytes(data[offset : offset + header_size]), _entries(body))


def _entries(body: memoryview) -> list[Entry]:
    entries: list[Entry] = []
    position = 0
    while position < len(body):
        limits.ENTRIES.check(len(entries) + 1)
        kind, header_size, padded, packed, number, flags, size = fields(
            _ENTRY, body, position, "a fatbin's entry"
        )
        stored = part(body, position, header_size + padded, "a fatbin's entry")
        compression = next((way for flag, way in _COMPRESSIONS.items() if flags & flag), Compression.NONE)
        if compression is Compression.NONE:
            packed = size = padded
        if header_size < _ENTRY.size or packed > padded:
            raise DamagedError("the sizes of a fatbin's entry disagree")
        suffix = next((letter for flag, letter in _SUFFIXES.items() if flags & flag), "")
        target = f"{'compute' if kind == Kind.PTX else 'sm'}_{number}{suffix}"
        payload = stored[header_size : header_size + packed]
        entries.append(Entry(kind, target, size, payload, compression, bytes(stored[:header_size]), stored))
        position += len(stored)
    return entries


def _unpack_lz4(payload: memoryview, size: int) -> bytes:
    import lz4.block

    if not 0 < size <= _LZ4_BEST_RATIO * len(payload):
        return b""
    try:
        return bytes(lz4.block.decompress(payload, uncompressed_size=size))
    except lz4.block.LZ4BlockError:
        return b""


def _unpack_zstd(payload: memoryview, size: int) -> bytes:
    import zstandard

    decompressor = zstandard.ZstdDecompressor()
    try:
        # No memory is set aside before the frame agrees about the size and starts as a cubin does.
        if zstandard.frame_content_size(payload) not in (size, -1):
            return b""
        if decompressor.stream_reader(payload).read(len(elf.MAGIC)) != elf.MAGIC:
            return b""
        return decompressor.decompress(payload, max_output_size=size)
    except zstandard.ZstdError:
        return b""
