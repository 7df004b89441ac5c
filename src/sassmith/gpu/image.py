"""The driver takes a cubin without its length, and reads past the end of one that was cut short."""

from __future__ import annotations

import struct

from sassmith.diagnostics import SassmithError

_HEADER = struct.Struct("<18xH12xQQ6xHHHH2x")
_SECTION = struct.Struct("<4xI16xQQ24x")
_EM_CUDA = 190
_PROGBITS_AND_TABLES = range(1, 5)


def require_whole_cubin(cubin: bytes) -> None:
    if len(cubin) < _HEADER.size or not cubin.startswith(b"\x7fELF\x02"):
        raise SassmithError("these bytes are not a cubin; sassmith.load reads the other formats")
    machine, segments_at, sections_at, segment_size, segments, _, sections = _HEADER.unpack_from(cubin)
    if machine != _EM_CUDA:
        raise SassmithError("this ELF file is for a CPU, not a cubin")
    sections_end = sections_at + sections * _SECTION.size
    ends = [sections_end, segments_at + segments * segment_size]
    if sections_end <= len(cubin):
        table = _SECTION.iter_unpack(cubin[sections_at:sections_end])
        ends += [offset + size for kind, offset, size in table if kind in _PROGBITS_AND_TABLES]
    if max(ends) > len(cubin):
        raise SassmithError(
            f"the cubin is cut short: it has {len(cubin):,} of {max(ends):,} bytes; build it again"
        )
