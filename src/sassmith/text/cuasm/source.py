"""Sorts the lines of a .cuasm file into its header, sections and segments."""

from __future__ import annotations

import re
from collections import defaultdict
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from sassmith.binary import dialect, limits
from sassmith.binary.elf import MAX_ALIGNMENT
from sassmith.cubin.padding import NOP
from sassmith.diagnostics import Diagnostic, SassmithError
from sassmith.isa.codec import Codec
from sassmith.isa.errors import InstructionError
from sassmith.program.instruction import Instruction
from sassmith.program.kernel import Listing
from sassmith.targets import TARGETS
from sassmith.text.cuasm.instructions import read_instruction
from sassmith.text.lines import MOST_ERRORS, blank_annotations, split_lines
from sassmith.text.values import read_number

_ANY_TARGET = "sm_90"
_OFFSET_LABEL = ".CUASM_OFFSET_LABEL."
_LABEL = re.compile(r"\s*([\w.$#%]+):")
_DIRECTIVE = re.compile(r"\s*\.(\w+)(.*)")
_ADDRESS = re.compile(r"/\*([0-9a-fA-F]{4,8})\*/")
_NUMBER = re.compile(r"-?(?:0[xX][0-9a-fA-F]{1,16}|\d{1,20})")
_COUNT = re.compile(r"(SHI_REGISTERS|SHF_BARRIERS)=(\d{1,9})")
_WIDTHS = {"byte": 1, "short": 2, "word": 4, "dword": 8}
# The stored symbol table and the headers say all that these do.
_REDUNDANT = ("elftype", "global", "headerflags", "other", "sectionentsize", "target", "type", "weak")
_NAMED_NUMBERS = {
    **{"ET_REL": 1, "ET_EXEC": 2, "EM_CUDA": 190, "PT_LOAD": 1, "PT_PHDR": 6, "SHT_LOPROC": 0x70000000},
    **{"SHT_NULL": 0, "SHT_PROGBITS": 1, "SHT_SYMTAB": 2, "SHT_STRTAB": 3, "SHT_RELA": 4},
    **{"SHT_NOTE": 7, "SHT_NOBITS": 8, "SHT_REL": 9},
}


class Fixup(NamedTuple):
    """Data that is written as an expression."""

    offset: int
    width: int
    expression: str
    line: int


class Size(NamedTuple):
    """A symbol's `.size` line."""

    expression: str
    line: int


class SourceLabel(NamedTuple):
    section: int
    offset: int


@dataclass(slots=True)
class SourceSection:
    name: str
    line: int
    codec: Codec
    fields: dict[str, int] = field(default_factory=dict)
    """The fields of the section's header, and the counts SHI_REGISTERS and SHF_BARRIERS."""
    data: bytearray = field(default_factory=bytearray)
    fixups: list[Fixup] = field(default_factory=list)
    code: list[Instruction] = field(default_factory=list)
    reuse: dict[int, int] = field(default_factory=dict)
    """The reuse flags that an older release wrote in each instruction's control code, by position."""
    origins: dict[int, int] = field(default_factory=dict)
    """The offset that each instruction has now, by the address in its comment."""
    listed: dict[str, list[int]] = field(default_factory=dict)
    """The offsets that labels enter in an attribute, by the attribute's name."""

    @property
    def kernel(self) -> str:
        return self.name.removeprefix(".text.")

    @property
    def size(self) -> int:
        return len(self.data) + self.codec.size_of(len(self.code))

    @property
    def moved(self) -> bool:
        return any(old != new for old, new in self.origins.items())


@dataclass(slots=True)
class SourceSegment:
    fields: dict[str, int]
    sections: dict[str, str] = field(default_factory=dict)
    """The names that `startsection` and `endsection` give."""


@dataclass(slots=True)
class CuasmSource:
    listing: Listing
    header: dict[str, int] = field(default_factory=dict)
    sections: list[SourceSection] = field(default_factory=list)
    segments: list[SourceSegment] = field(default_factory=list)
    labels: dict[str, SourceLabel] = field(default_factory=dict)
    sizes: dict[str, Size] = field(default_factory=dict)
    stored_names: dict[str, str] = field(default_factory=dict)
    """The stored name of each symbol that nvdisasm renamed to make it unique."""

    @property
    def gpu(self) -> str:
        return dialect.gpu_in(self.header.get("ident_abiversion", 0), self.header.get("flags", 0))

    def labels_in(self, number: int) -> defaultdict[int, tuple[str, ...]]:
        """The labels of a code section by position, without its kernel's name."""
        section, labels = self.sections[number], defaultdict[int, tuple[str, ...]](tuple)
        for name, label in self.labels.items():
            if label.section == number and name != section.kernel:
                labels[section.codec.count_in(label.offset) or 0] += (name,)
        return labels

    def fill_last_groups(self) -> None:
        """Fills the last group of each code section with NOPs, which go before the labels at its end."""
        for number, section in enumerate(self.sections):
            codec, end = section.codec, SourceLabel(number, section.size)
            if missing := (codec.count_in(len(codec.join([0] * len(section.code)))) or 0) - len(section.code):
                section.code += [replace(NOP, control=codec.idle, line=section.code[-1].line)] * missing
                self.labels |= {
                    name: SourceLabel(number, section.size) for name, at in self.labels.items() if at == end
                }

    def error(self, line: int, error: InstructionError) -> Diagnostic:
        return Diagnostic(error.message, self.listing.locate(line, *(error.span or ())), error.help)


def read_source(text: str, file: str) -> CuasmSource:
    written = split_lines(text)
    reader = _Reader(CuasmSource(Listing(file, [blank_annotations(line) for line in written])))
    errors = []
    for number, line in enumerate(reader.source.listing.lines, 1):
        try:
            reader.read(line, written[number - 1], number)
        except InstructionError as error:
            errors.append(reader.source.error(number, error))
            if len(errors) == MOST_ERRORS:
                break
    if errors:
        raise SassmithError(errors)
    return reader.source


def number_in(text: str) -> int | None:
    return read_number(text) if _NUMBER.fullmatch(text) else None


class _Reader:
    def __init__(self, source: CuasmSource) -> None:
        self.source = source
        self._bytes = 0

    def read(self, line: str, written: str, number: int) -> None:
        start = 0
        while label := _LABEL.match(line, start):
            self._add_label(label[1])
            start = label.end()
        if directive := _DIRECTIVE.match(line, start):
            self._read_directive(directive[1], directive[2].strip(), number)
        elif line[start:].strip():
            section = self._section()
            if not section.name.startswith(".text.") or section.data:
                raise InstructionError("an instruction stands among data", help="move it to a .text section")
            instruction, reuse = read_instruction(line, start, number, section.kernel, section.codec)
            if reuse is not None:
                section.reuse[len(section.code)] = reuse
            if address := _ADDRESS.search(written, 0, len(line)):
                section.origins.setdefault(int(address[1], 16), section.codec.address_of(len(section.code)))
            section.code.append(instruction)

    def _codec(self) -> Codec:
        """The codec of the header's target. A header that names none is reported later."""
        return (TARGETS.get(self.source.gpu) or TARGETS[_ANY_TARGET]).codec

    def _section(self) -> SourceSection:
        if not self.source.sections:
            raise InstructionError("this stands outside any section", help="write a .section line before it")
        return self.source.sections[-1]

    def _add_label(self, name: str) -> None:
        section = self._section()
        if name.startswith(_OFFSET_LABEL):
            address = section.codec.address_of(len(section.code))
            section.listed.setdefault(name.removesuffix(".#").rpartition(".")[2], []).append(address)
        elif name in self.source.labels:
            raise InstructionError(f"the label {name} is defined twice", help="rename one of them")
        else:
            self.source.labels[name] = SourceLabel(len(self.source.sections) - 1, section.size)

    def _read_directive(self, name: str, rest: str, line: int) -> None:
        source = self.source
        first, _, second = (part.strip().strip('"') for part in rest.partition(","))
        if name in _WIDTHS:
            for expression in rest.split(","):
                self._add_value(expression.strip(), _WIDTHS[name], line)
        elif name == "zero":
            self._add_zeros(_number(rest))
        elif name == "align":
            self._align(_number(rest))
        elif name == "section":
            source.sections.append(SourceSection(first, line, self._codec()))
        elif name.startswith("__elf_"):
            source.header[name.removeprefix("__elf_")] = _number(rest)
        elif name.startswith("__section_"):
            self._section().fields[name.removeprefix("__section_")] = _number(rest)
        elif name in ("sectioninfo", "sectionflags"):
            self._section().fields.update((key, int(count)) for key, count in _COUNT.findall(rest))
        elif name == "size":
            source.sizes[first] = Size(second.partition(",")[0], line)  # nvdisasm 13.0 may add a third value
        elif name == "map_symbolname" and len(rest.split()) == 2:
            source.stored_names[rest.split()[0]] = rest.split()[1]
        elif name == "__segment":
            source.segments.append(SourceSegment({"type": _number(first), "flags": _number(second)}))
        elif name.startswith("__segment_") and source.segments:
            segment, key = source.segments[-1], name.removeprefix("__segment_")
            if "section" in key:
                segment.sections[key] = first
            else:
                segment.fields[key] = _number(rest)
        elif name not in _REDUNDANT:
            raise InstructionError(f"there is no directive .{name} here in a .cuasm file")

    def _add_value(self, expression: str, width: int, line: int) -> None:
        section = self._section()
        value = number_in(expression)
        if value is None:
            section.fixups.append(Fixup(section.size, width, expression, line))
        self._add_zeros(width)
        section.data[-width:] = to_field(value or 0, width)

    def _align(self, alignment: int) -> None:
        """The first belongs to the section's header."""
        section = self._section()
        if alignment > MAX_ALIGNMENT:
            raise InstructionError(f"nothing can be aligned to {alignment} bytes; 1 MiB is the most")
        section.fields.setdefault("align", alignment)
        if padding := -section.size % max(alignment, 1):
            self._add_zeros(padding)

    def _add_zeros(self, count: int) -> None:
        section = self._section()
        if section.code:
            raise InstructionError("data stands among instructions", help="write a word as `UNDEF 0x...;`")
        self._bytes += count
        limits.CUBIN_BYTES.check(self._bytes)
        section.data += bytes(count)


def to_field(value: int, width: int) -> bytes:
    if not -(1 << 8 * width - 1) <= value < 1 << 8 * width:
        raise InstructionError(f"{value:#x} does not fit in {8 * width} bits")
    return value.to_bytes(width, "little", signed=value < 0)


def _number(text: str) -> int:
    value = _NAMED_NUMBERS.get(text, number_in(text))
    if value is None or value < 0:
        raise InstructionError(f"expected a number, not {text or 'nothing'}")
    return value
