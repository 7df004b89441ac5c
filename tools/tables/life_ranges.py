"""Asks `nvdisasm -lrm` which registers instructions read and write."""

from __future__ import annotations

import re
import struct
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

from sassmith.binary.elf import INSTRUCTIONS, Elf, SectionType, read_elf, write_elf
from sassmith.isa.control import Control
from sassmith.isa.operands import RegisterFile
from sassmith.targets import load_target
from tools.tables.families import FAMILIES
from tools.toolkits import compile_file, find_tool

_FILES = {
    "CC": RegisterFile.CONDITION,
    "GPR": RegisterFile.GENERAL,
    "PRED": RegisterFile.PREDICATE,
    "UGPR": RegisterFile.UNIFORM,
    "UPRED": RegisterFile.UNIFORM_PREDICATE,
}
_INSTRUCTION = re.compile(r"\s*/\*([0-9a-f]{4,})\*/")
_MARK = re.compile(r"[v^x]")
_SYMBOL = struct.Struct("<IBBHQQ")
_FUNCTION = 2
_BATCH = 10_000
_NARROW_BATCH = 500  # the time and the memory of nvdisasm 11.8 grow faster than the square of this


@dataclass(frozen=True, order=True)
class Use:
    file: RegisterFile
    written: bool
    index: int


def uses_in_listing(listing: str) -> Iterator[tuple[str, int, frozenset[Use]]]:
    """The section, offset and register uses of each instruction in `nvdisasm -c -lrm narrow` output."""
    section = ""
    files: list[RegisterFile] = []
    starts: list[int] = []
    for line in listing.splitlines():
        code, _, table = line.partition("// |")
        cells = table.split("|")[:-1]
        if code.startswith("\t.section"):
            section = code.split()[1].split(",")[0]
        elif cells and cells[0].strip() in _FILES:
            files = [_FILES[cell.strip()] for cell in cells]
        elif "#" in table:
            starts = [cell.index("#") + 2 for cell in cells]
        elif instruction := _INSTRUCTION.match(code):
            uses = {
                Use(file, written, 0 if file is RegisterFile.CONDITION else mark.start() - start)
                for file, start, cell in zip(files, starts, cells, strict=False)
                for mark in _MARK.finditer(cell)
                for written in (False, True)
                if mark[0] != "^v"[written]
            }
            yield section, int(instruction[1], 16), frozenset(uses)


def list_life_ranges(cubin: bytes, target: str) -> str:
    with tempfile.NamedTemporaryFile() as file:
        file.write(cubin)
        file.flush()
        command = [str(find_tool("nvdisasm", target)), "-c", "-lrm", "narrow", file.name]
        run = subprocess.run(command, capture_output=True, text=True, check=False)
    if run.returncode:
        raise RuntimeError(f"nvdisasm -lrm failed: {run.stderr[:1000]}")
    return run.stdout


def uses_of(words: Sequence[int], target: str) -> list[frozenset[Use]]:
    """Splice straight-line words into an empty kernel, and return what each uses."""
    found: list[frozenset[Use]] = []
    codec = load_target(target).codec
    family = FAMILIES[codec.format]
    size = _NARROW_BATCH if family.is_narrow else _BATCH
    for start in range(0, len(words), size):
        batch = words[start : start + size]
        listing = list_life_ranges(_kernel_of([*family.definitions, *batch, family.exit], target), target)
        by_offset = {offset: uses for _, offset, uses in uses_in_listing(listing)}
        found += [by_offset[codec.address_of(len(family.definitions) + index)] for index in range(len(batch))]
    return found


@cache
def _empty_kernel(target: str) -> Elf:
    return read_elf(compile_file(Path(__file__).with_name("empty.cu"), target))


def _kernel_of(words: list[int], target: str) -> bytes:
    codec = load_target(target).codec
    code = codec.join(word | codec.control_bits(Control(stall=1)) for word in words)
    elf = _empty_kernel(target)
    sections = []
    for section in elf.sections:
        data = section.data
        if section.flags & INSTRUCTIONS:
            data = code
        elif section.type == SectionType.SYMBOLS:
            symbols = _SYMBOL.iter_unpack(data)
            data = b"".join(
                _SYMBOL.pack(*s[:-1], len(code) if s[1] & 15 == _FUNCTION else s[-1]) for s in symbols
            )
        sections.append(replace(section, data=data, size=len(data)) if data else section)
    return write_elf(replace(elf, sections=tuple(sections)))
