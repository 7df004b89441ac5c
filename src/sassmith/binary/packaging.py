"""Finds the cubins in any file that holds some, and puts others in their place."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from sassmith.binary import archive, dialect, elf, fatbin, limits
from sassmith.binary.fatbin import Entry, Fatbin, Kind, read_fatbins
from sassmith.binary.host import Host
from sassmith.binary.mapped import Edit, edited
from sassmith.diagnostics import SassmithError

_MACHINE_AT, _CUDA = 18, elf.CUDA_MACHINE.to_bytes(2, "little")


@dataclass(frozen=True, slots=True, eq=False)
class Packed:
    """A cubin in its place."""

    number: int
    """From 1, through the whole file."""
    member: str
    """Of an archive."""
    entry: Entry
    fatbin: Sequence[Entry]
    """All that the driver chooses among, this entry included."""


Change = Callable[[Packed], bytes | None]


def is_cubin(data: memoryview | bytes) -> bool:
    return data[:4] == elf.MAGIC and data[_MACHINE_AT : _MACHINE_AT + 2] == _CUDA


def is_package(data: memoryview) -> bool:
    """Whether the file is of a kind that holds cubins, or is one."""
    return bytes(data[:8]).startswith((elf.MAGIC, fatbin.MAGIC, archive.MAGIC, archive.THIN_MAGIC))


def find_cubins(data: memoryview) -> tuple[list[Packed], list[Entry]]:
    """The cubins and the other entries, such as PTX. Only headers are read."""
    found: list[Packed] = []
    walk = _Walk(found.append)
    walk.file(data)
    return found, walk.others


def replace_cubins(data: memoryview, change: Change) -> bytes:
    """The file with each cubin for which `change` returns another replaced."""
    return _Walk(change).file(data) or bytes(data)


class _Walk:
    """Each step returns its part of the file anew, or None if nothing in it changed."""

    def __init__(self, change: Change) -> None:
        self._change = change
        self._cubins = self._entries = self._unpacked = 0
        self.others: list[Entry] = []

    def file(self, data: memoryview) -> bytes | None:
        if data[:8] == archive.THIN_MAGIC:
            raise SassmithError(
                "a thin archive only names its objects; give one of those, which `ar t` lists"
            )
        if data[:8] != archive.MAGIC:
            return self._member(data, "")
        members = archive.read_members(data)
        new = {
            member.offset: content
            for member in members
            if archive.is_file(member) and (content := self._member(member.data, member.name))
        }
        return archive.replace_members(data, members, new) if new else None

    def _member(self, data: memoryview, name: str) -> bytes | None:
        if is_cubin(data):
            limits.CUBIN_BYTES.check(len(data))
            entry = Entry(Kind.CUBIN, dialect.target_of(elf.read_elf(bytes(data))), len(data), data)
            return self._visit([entry], name).get(0)
        if data[:4] == elf.MAGIC:
            return self._host(data, name)
        if data[:4] != fatbin.MAGIC:
            return None
        fatbins, new = self._fatbins(data, name)
        edits = [Edit(each.offset, each.size, new[each.offset]) for each in fatbins if each.offset in new]
        return edited(data, edits) if edits else None

    def _host(self, data: memoryview, name: str) -> bytes | None:
        host = Host(data)
        result = None
        for number in host.fatbin_sections():
            fatbins, new = self._fatbins(host.content(number), name)
            if new:
                from sassmith.binary.relink import replace_fatbins

                result = replace_fatbins(host, number, fatbins, new)
                host = Host(memoryview(result))
        return result

    def _fatbins(self, data: memoryview, name: str) -> tuple[list[Fatbin], dict[int, bytes]]:
        fatbins, new = [], {}
        for each in read_fatbins(data):
            fatbins.append(each)
            if cubins := self._visit(each.entries, name):
                new[each.offset] = each.holding(cubins)
        return fatbins, new

    def _visit(self, entries: Sequence[Entry], member: str) -> Mapping[int, bytes]:
        self._entries += len(entries) or 1
        limits.ENTRIES.check(self._entries)
        new = {}
        for position, entry in enumerate(entries):
            if entry.kind != Kind.CUBIN:
                self.others.append(entry)
                continue
            self._cubins += 1
            self._unpacked += entry.size
            limits.CUBIN_BYTES.check(entry.size)
            limits.UNPACKED_BYTES.check(self._unpacked)
            if cubin := self._change(Packed(self._cubins, member, entry, entries)):
                new[position] = cubin
        return new
