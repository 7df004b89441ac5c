"""Gives kernels the sections and symbols that they lack. A kernel written from nothing lacks all of them."""

from __future__ import annotations

import struct
from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import groupby

from sassmith.binary import dialect, elf
from sassmith.binary.attributes import Attribute, AttributeCode, AttributeForm
from sassmith.binary.elf import ALLOCATED, INFO_IS_SECTION, INSTRUCTIONS, WRITABLE, Header, SectionType
from sassmith.binary.reader import align_up
from sassmith.cubin.calls import EMPTY_GRAPH, with_new_calls
from sassmith.cubin.encode import Encoded
from sassmith.cubin.prune import prune, without_second_description
from sassmith.program.container import (
    Container,
    Item,
    LineSequence,
    LineUnit,
    Section,
    SectionRole,
    Segment,
    Symbol,
)
from sassmith.program.kernel import Kernel, Program
from sassmith.program.references import externs_of
from sassmith.targets import load_target
from sassmith.targets.names import Suffix
from sassmith.targets.target import Conventions, Target

_OS_ABI, _OLD_OS_ABI = 0x41, 0x33
_OLD_FLAGS = 0x500  # unified texture mode, and 64-bit addresses
_TOOL_NOTE = ".note.nv.tkinfo"
_STRINGS, _SYMBOLS = ".strtab", ".symtab"


def fit_container(program: Program, codes: Mapping[str, Encoded]) -> Container:
    """The program's container if it fits the kernels, or else one that does."""
    original = program.container or _container_for(program)
    container = prune(original, program.kernels)
    builder = _Builder(container, load_target(program.target))
    for code in codes.values():
        builder.add_kernel(code)
    for name in (name for kernel in program.kernels for name in externs_of(kernel)):
        builder.add_extern(name)
    container = builder.finish()
    if container.header.type == elf.RELOCATABLE:
        container = with_new_calls(container, codes)
    if [each.name for each in container.sections] == [each.name for each in original.sections]:
        return container
    return with_segments(container, program.target)


def with_segments(container: Container, target: str) -> Container:
    """The container with program headers made afresh, grouped as ptxas groups them.

    A second description of the code names sections and symbols by number, so it has to go.
    """
    container = without_second_description(container)
    if container.header.type == elf.RELOCATABLE:
        return replace(container, segments=())
    apart = load_target(target).cubin.constants_last
    constant = elf.SEGMENT_READS if apart else elf.SEGMENT_READS | elf.SEGMENT_EXECUTES

    def access(section: Section) -> int:
        if section.flags & WRITABLE:
            return elf.SEGMENT_READS | elf.SEGMENT_WRITES
        return elf.SEGMENT_READS | elf.SEGMENT_EXECUTES if section.flags & INSTRUCTIONS else constant

    loads = []
    for flags, group in groupby((each for each in container.sections if each.flags & ALLOCATED), access):
        members = list(group)
        loads.append(Segment(elf.LOAD, flags, members[0].name, members[-1].name))
    table = Segment(elf.LOAD, constant)
    segments = (table, *loads) if apart else (*loads, table)
    return replace(container, segments=(Segment(elf.PROGRAM_HEADERS, constant), *segments))


class _Builder:
    def __init__(self, container: Container, target: Target) -> None:
        self._container = container
        self._conventions = target.cubin
        self._code_alignment = target.codec.alignment
        self._relocatable = container.header.type == elf.RELOCATABLE
        self._names = {section.name for section in container.sections}
        self._code_sections = {
            each.kernel: each.name for each in container.sections if each.role is SectionRole.CODE
        }
        self._symbol_table = next(
            (each.name for each in container.sections if each.role is SectionRole.SYMBOLS), _SYMBOLS
        )
        self._symbols = {symbol.name for symbol in container.symbols}
        self._has_lines = {
            item.kernel
            for section in container.sections
            if section.role is SectionRole.SOURCE_LINES
            for item in section.items
            if isinstance(item, LineSequence)
        }
        self._new_sections: list[Section] = []
        self._new_items: dict[str, list[Item]] = {}

    def add_kernel(self, code: Encoded) -> None:
        kernel = code.kernel
        name = kernel.name
        new = name not in self._code_sections
        text = self._code_sections.get(name, f".text.{name}")
        if new:
            self._add_code(kernel, text)
        if kernel.entry and (new or kernel.parameters):
            self._add_bank(kernel, 0, SectionRole.PARAMETERS)
        if kernel.constants:
            self._add_bank(kernel, 2, SectionRole.CONSTANTS)
        reserved = 0 if self._relocatable or not kernel.entry else self._conventions.reserved_shared
        if kernel.shared or (new and reserved):
            kind = SectionType.SHARED if self._relocatable else SectionType.NOBITS
            flags = WRITABLE | ALLOCATED | INFO_IS_SECTION
            self._add(
                Section(f".nv.shared.{name}", SectionRole.SHARED, kind, name, flags, align=16, size=reserved)
            )
        for label in kernel.subroutines:
            self._add_symbol(Symbol(label, "function", "local", text, label))
        for addends in {relocation.addend is not None for relocation in code.relocations}:
            self._add_relocations(text, name, addends=addends)
        if name not in self._has_lines and any(instruction.source for instruction in kernel.instructions):
            self._add(Section(".debug_line", SectionRole.SOURCE_LINES, items=(LineUnit(),)))
            self._add_relocations(".debug_line", "", addends=self._conventions.explicit_addends)
            self._new_items.setdefault(".debug_line", []).append(LineSequence(name))

    def add_extern(self, name: str) -> None:
        """Declares a function for the linker to find, unless the file has a symbol of that name."""
        if self._relocatable:
            self._add_symbol(Symbol(name, "function", "global"))

    def finish(self) -> Container:
        if not self._new_sections and not self._new_items:
            return self._container
        sections = [*self._container.sections, *self._new_sections]
        if self._new_sections:
            sections.sort(key=self._rank)
        for number, section in enumerate(sections):
            if items := self._new_items.get(section.name):
                info = None if section.role is SectionRole.SYMBOLS else section.info
                sections[number] = replace(section, info=info, items=(*section.items, *items))
        return replace(self._container, sections=tuple(sections))

    def _add_code(self, kernel: Kernel, text: str) -> None:
        name, symbols = kernel.name, self._symbol_table
        holds: tuple[str, ...] = ("registers",) if self._conventions.registers_in_header else ()
        holds += ("barriers",) if self._container.header.abi_version == dialect.OLD_ABI else ()
        flags = ALLOCATED | INSTRUCTIONS
        self._add(
            Section(
                text,
                SectionRole.CODE,
                kernel=name,
                flags=flags,
                link=symbols,
                align=self._code_alignment,
                holds=holds,
            )
        )
        self._add(
            Section(
                f".nv.info.{name}",
                SectionRole.INFO,
                SectionType.INFO,
                name,
                INFO_IS_SECTION,
                symbols,
                align=4,
            )
        )
        self._add(Section(".nv.info", SectionRole.ATTRIBUTES, SectionType.INFO, link=symbols, align=4))
        self._add_symbol(Symbol(name, "function", "global", text))
        attributes = self._new_items.setdefault(".nv.info", [])
        attributes += [
            Attribute(code, AttributeForm.WORDS, (name,))
            for code in (AttributeCode.REGISTER_COUNT, AttributeCode.FRAME_SIZE)
        ]
        if self._relocatable:
            attributes.append(Attribute.named("max_stack_size", name, 0))
        elif kernel.entry:
            attributes.append(Attribute.named("min_stack_size", name, 0))

    def _add_bank(self, kernel: Kernel, bank: int, role: SectionRole) -> None:
        kind = SectionType.CONSTANT_BANK_0 + bank if self._relocatable else SectionType.PROGBITS
        name = f".nv.constant{bank}.{kernel.name}"
        self._add(Section(name, role, kind, kernel.name, ALLOCATED | INFO_IS_SECTION, align=8 if bank else 4))

    def _add_relocations(self, target: str, kernel: str, *, addends: bool) -> None:
        prefix, kind, size = (".rela", SectionType.RELA, 24) if addends else (".rel", SectionType.REL, 16)
        info = None if kernel else target
        self._add(
            Section(
                prefix + target,
                SectionRole.RELOCATIONS,
                kind,
                kernel,
                INFO_IS_SECTION,
                self._symbol_table,
                info,
                8,
                size,
            )
        )

    def _add(self, section: Section) -> None:
        if section.name not in self._names:
            self._names.add(section.name)
            self._new_sections.append(section)
            if section.flags & ALLOCATED or section.role is SectionRole.SOURCE_LINES:
                self._add_symbol(Symbol(section.name, "section", "local", section.name))

    def _add_symbol(self, symbol: Symbol) -> None:
        if symbol.name not in self._symbols:
            self._symbols.add(symbol.name)
            self._new_items.setdefault(self._symbol_table, []).append(symbol)

    def _rank(self, section: Section) -> int:
        """ptxas's order: what is not loaded, constants, code, variables, shared memory."""
        if not section.flags & ALLOCATED:
            return 0
        if section.flags & WRITABLE:
            return 4 if elf.is_space(section.type, section.flags) else 3
        if section.role is SectionRole.PARAMETERS and self._conventions.constants_last:
            return 5
        return 2 if section.role is SectionRole.CODE else 1


def _container_for(program: Program) -> Container:
    """Functions with no kernel are of use only to the linker, and so is code that names another file's."""
    container = _empty_container(program.target)
    has_only_functions = bool(program.kernels) and not any(kernel.entry for kernel in program.kernels)
    if has_only_functions or any(map(externs_of, program.kernels)):
        return replace(container, header=replace(container.header, type=elf.RELOCATABLE))
    return container


def _empty_container(target: str) -> Container:
    """A container with no kernel, in CUDA 13's dialect if that knows the target: nvdisasm warns otherwise."""
    conventions, number = load_target(target).cubin, load_target(target).generation
    compatibility = list(_compatibility(target))
    if conventions.dialect == dialect.OLD_ABI:
        notes: tuple[Section, ...] = ()
        flags = number << 16 | _OLD_FLAGS | number
        header = Header(_OLD_OS_ABI, dialect.OLD_ABI, elf.EXECUTABLE, conventions.api_version, flags)
    else:
        notes = _notes(conventions, number, compatibility[0].name if compatibility else None)
        flags = number << 8 | dialect.CODE_ONLY
        header = Header(_OS_ABI, dialect.NEW_ABI, elf.EXECUTABLE, 1, flags)
    graph = Section(
        ".nv.callgraph",
        SectionRole.CALLS,
        SectionType.CALL_GRAPH,
        link=_SYMBOLS,
        align=4,
        entry_size=8,
        items=EMPTY_GRAPH,
    )
    symbols = tuple(Symbol(each.name, "section", "local", each.name) for each in (*notes, graph))
    sections = (
        Section(".shstrtab", SectionRole.STRINGS, SectionType.STRINGS),
        Section(_STRINGS, SectionRole.STRINGS, SectionType.STRINGS),
        Section(
            _SYMBOLS,
            SectionRole.SYMBOLS,
            SectionType.SYMBOLS,
            link=_STRINGS,
            align=8,
            entry_size=24,
            items=symbols,
        ),
        *notes,
        Section(".nv.info", SectionRole.ATTRIBUTES, SectionType.INFO, link=_SYMBOLS, align=4),
        *compatibility,
        graph,
    )
    return Container(header, sections)


def _notes(conventions: Conventions, number: int, compatibility: str | None) -> tuple[Section, ...]:
    # A version and the offsets of five strings: the input, the tool, its release, its build and its options.
    tool = struct.pack("<6I", 2, 0, 1, 0, 0, 0) + b"\0sassmith\0"
    return (
        Section(
            _TOOL_NOTE,
            SectionRole.DATA,
            SectionType.NOTE,
            flags=0x2000000,
            align=4,
            items=(_note(2000, tool),),
        ),
        Section(
            dialect.NOTE,
            SectionRole.DATA,
            SectionType.NOTE,
            flags=0x1000000 | (INFO_IS_SECTION if compatibility else 0),
            link=_TOOL_NOTE,
            info=compatibility,
            align=4,
            items=(_note(1000, struct.pack("<HHI", 2, number, conventions.api_version)),),
        ),
    )


def _compatibility(target: str) -> Iterator[Section]:
    if usual := load_target(target).cubin.compatibility:
        records = (
            Attribute(
                dialect.SPECIFIC_TARGET,
                AttributeForm.BYTE,
                (int(load_target(target).suffix is Suffix.SPECIFIC),),
            ),
            *usual,
        )
        yield Section(".nv.compat", SectionRole.ATTRIBUTES, SectionType.COMPATIBILITY, align=4, items=records)


def _note(kind: int, content: bytes) -> bytes:
    owner = b"NVIDIA Corp\0"
    content = content.ljust(align_up(len(content), 4), b"\0")
    return struct.pack("<III", len(owner), len(content), kind) + owner + content
