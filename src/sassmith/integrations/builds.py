"""Tells one output of ptxas from another."""

from __future__ import annotations

import hashlib
import re
from dataclasses import dataclass

from sassmith.binary.dialect import target_of
from sassmith.binary.elf import read_elf
from sassmith.binary.summary import Summary
from sassmith.binary.symbols import string_at

_DIGEST_DIGITS = 16
_INCIDENTAL = re.compile(r"^(\.nv\.merc)?(\.rela?)?\.(debug_|nv_debug_|note\.)")
"""The sections that hold paths, line numbers and ptxas's command line."""


@dataclass(frozen=True, slots=True)
class Build:
    name: str
    """Of the source. It stays the same when the source changes."""
    target: str
    digest: str
    """Of the code, the data and the interface. A comment in the source does not change it."""
    kernels: tuple[str, ...]


def identify(cubin: bytes, name: str) -> Build:
    elf = read_elf(cubin)
    summary = Summary(elf)
    target = target_of(elf)
    names = elf.sections[elf.header.names].data
    facts = [
        (section, each.size, hashlib.sha256(each.data).digest())
        for each in elf.sections
        if not _INCIDENTAL.search(section := string_at(names, each.name_offset))
    ]
    digest = hashlib.sha256(repr((target, facts)).encode()).hexdigest()[:_DIGEST_DIGITS]
    return Build(plain_name(name), target, digest, tuple(summary.code))


def plain_name(name: str) -> str:
    """One word, which can be part of a file's name."""
    return re.sub(r"[^\w.+-]", "_", name).lstrip(".")[:150] or "cubin"
