"""Lifts a cubin to a program."""

from __future__ import annotations

import zlib
from collections.abc import Iterator
from dataclasses import replace

from sassmith.binary import dialect
from sassmith.binary.attributes import (
    DESCRIBED_CODE,
    RECORDED_CODE,
    Attribute,
    AttributeCode,
    read_attributes,
)
from sassmith.binary.dialect import BARRIER_MASK, BARRIER_SHIFT, REGISTER_SHIFT, SYMBOL_MASK
from sassmith.binary.elf import (
    ALLOCATED,
    INSTRUCTIONS,
    SECOND_DESCRIPTION,
    ElfSegment,
    SectionType,
    is_space,
    read_elf,
)
from sassmith.binary.reader import CorruptError, Reader
from sassmith.binary.symbols import BINDINGS, ENTRY, SYMBOL_TYPES, StringTable
from sassmith.cubin.branches import lift_branches, lift_constants, lift_function_pointers, splice
from sassmith.cubin.calls import lift_calls
from sassmith.cubin.debug_tables import lift_frames, lift_live_ranges
from sassmith.cubin.draft import Draft, KernelDecoder
from sassmith.cubin.image import Image, stored_name
from sassmith.cubin.info import lift_info, name_symbols
from sassmith.cubin.jump_tables import find_jump_tables
from sassmith.cubin.line_tables import lift_lines
from sassmith.cubin.relocations import lift_code_relocations, lift_order, lift_relocation
from sassmith.cubin.resources import with_understated_stacks
from sassmith.program.container import Container, Item, LabelAddress, Section, SectionRole, Segment, Symbol
from sassmith.program.kernel import Declared, Kernel, Program
from sassmith.program.parameters import lay_out_parameters
from sassmith.program.usage import UsageMeter, declare
from sassmith.targets import load_target

_FUNCTION = 2
_DERIVES_RELOCATIONS = (SectionRole.CODE, SectionRole.FRAMES, SectionRole.SOURCE_LINES, SectionRole.PTX_LINES)
_TABLES = {
    ".debug_frame": SectionRole.FRAMES,
    ".debug_line": SectionRole.SOURCE_LINES,
    ".nv_debug_line_sass": SectionRole.PTX_LINES,
    ".nv_debug_info_reg_sass": SectionRole.LIVE_RANGES,
}
# Sections that name code only through relocations, if at all.
_RELOCATED = (
    ".note.",
    ".nv.rel.action",
    ".symtab_shndx",
    ".nv_debug_ptx_txt",
    ".nv_debug_info_reg_type",
    ".nv_debug_info_ptx",
)
_RELOCATED_DWARF = ("abbrev", "info", "loc", "macinfo", "pubnames", "pubtypes", "ranges", "str")


def lift(cubin: bytes) -> Program:
    return _Lifter(cubin).lift()


class _Lifter:
    def __init__(self, cubin: bytes) -> None:
        elf = read_elf(cubin)
        self.target = dialect.target_of(elf)
        self.table = load_target(self.target).table
        self.conventions = load_target(self.target).cubin
        self.image = Image(elf)
        self.section_strings = StringTable(elf.sections[elf.header.names].data)
        self.drafts = dict(self._drafts())
        """The kernels being lifted, by the numbers of their code sections."""
        self.registers: dict[str, int] = {}
        self.barriers: dict[str, int] = {}
        self.described: set[str] = set()
        self.pointers: dict[int, dict[int, LabelAddress]] = {}

    def lift(self) -> Program:
        image = self.image
        self._find_subroutines()
        for number, draft in self.drafts.items():
            lift_branches(draft)
            lift_code_relocations(number, image, self.drafts, self.conventions)
            if not self.conventions.lists_branch_targets:
                find_jump_tables(draft, image)
        sections = {number: self._outline(number) for number in range(1, len(image.sections))}
        if len(self.drafts) == 1:
            data = {
                number: image.sections[number].data
                for number, section in sections.items()
                if section.role is SectionRole.DATA
                and section.flags & (ALLOCATED | SECOND_DESCRIPTION) == ALLOCATED
            }
            self.pointers = lift_function_pointers(next(iter(self.drafts.values())), data)
        # Constants need the jump tables, banks the parameters, and relocations the role of their target.
        for late in (False, True):
            for number, section in sections.items():
                if late == (
                    section.role
                    in (
                        SectionRole.CONSTANTS,
                        SectionRole.PARAMETERS,
                        SectionRole.RELOCATIONS,
                        SectionRole.CODE,
                    )
                ):
                    sections[number] = self._fill(number, section, sections)
        for draft in self.drafts.values():
            if draft.name not in self.described:
                lift_info(draft, (), image, self.target)
            if not draft.kernel.constants:
                lift_constants(draft, b"")
        if any(section.flags & SECOND_DESCRIPTION for section in image.sections):
            self._add_checksums(DESCRIBED_CODE)
        if load_target(self.target).is_pre_volta:
            self._add_checksums(RECORDED_CODE)
        segments = tuple(map(self._segment, image.elf.segments))
        header = image.elf.header
        if image.section_name(header.flags >> dialect.NOTE_SHIFT) == dialect.NOTE:
            header = replace(header, flags=header.flags & (1 << dialect.NOTE_SHIFT) - 1)
        kernels, container = tuple(self._kernels()), Container(header, tuple(sections.values()), segments)
        return Program(self.target, kernels, with_understated_stacks(container, kernels))

    def _add_checksums(self, name: str) -> None:
        for number, draft in self.drafts.items():
            checksum = Attribute.named(name, zlib.crc32(self.image.sections[number].data))
            draft.update(attributes=(*draft.kernel.attributes, checksum))

    def _drafts(self) -> Iterator[tuple[int, Draft]]:
        target = load_target(self.target)
        sections = {
            number: each for number, each in enumerate(self.image.sections) if each.flags & INSTRUCTIONS
        }
        for number, section in sections.items():
            symbol = self.image.symbol(section.info & SYMBOL_MASK)
            is_whole = section.data and target.codec.count_in(section.size)
            if symbol.section != number or symbol.value or not is_whole:
                raise CorruptError(f"{self.image.section_names[number]} does not hold one whole function")
        decoder = KernelDecoder(target, (each.data for each in sections.values()))
        for number, section in sections.items():
            index = section.info & SYMBOL_MASK
            draft = Draft(self.image.symbol_names[index], section.data, decoder)
            draft.update(entry=bool(self.image.symbol(index).other & ENTRY))
            yield number, draft

    def _find_subroutines(self) -> None:
        for name, symbol in zip(self.image.symbol_names, self.image.symbols, strict=True):
            draft = self.drafts.get(symbol.section)
            if draft and symbol.value and symbol.type == _FUNCTION and draft.can_label(symbol.value):
                draft.subroutines.setdefault(symbol.value, name)

    def _kernels(self) -> Iterator[Kernel]:
        meter = UsageMeter(load_target(self.target))
        for draft in self.drafts.values():
            usage = meter.measure(draft.instructions)
            count = self.registers.get(draft.name, 0)
            unknowable = usage.has_raw_words or usage.sets_register_limit
            registers = declare(count, usage.registers) or (Declared(count) if unknowable else None)
            draft.update(
                registers=registers, barriers=declare(self.barriers.get(draft.name, 0), usage.barriers)
            )
            yield draft.finish()

    def _segment(self, stored: ElfSegment) -> Segment:
        first, last = (self.image.section_names[end] if end else "" for end in (stored.first, stored.last))
        extras = (stored.extra_file, stored.extra_memory)
        return Segment(stored.type, stored.flags, first, last, stored.align, stored.address, *extras)

    def _outline(self, number: int) -> Section:
        """The section with its role and header, but not yet its content."""
        image, section = self.image, self.image.sections[number]
        name = image.section_names[number]
        has_owner = section.type != SectionType.SYMBOLS and not section.flags & SECOND_DESCRIPTION
        owner = self.drafts.get(number) or (has_owner and self.drafts.get(section.info))
        kernel = owner.name if owner else ""
        usual = self.section_strings.find(stored_name(name)) == section.name_offset
        return Section(
            name,
            self._role(number, kernel),
            section.type,
            kernel,
            section.flags,
            image.section_name(section.link),
            None if owner or not section.info else image.section_name(section.info),
            section.align,
            section.entry_size,
            gap=section.gap if any(section.gap) else len(section.gap),
            address=section.address,
            name_offset=None if usual else section.name_offset,
            same_as=image.section_name(section.same_as),
        )

    def _role(self, number: int, kernel: str) -> SectionRole:
        stored, name = self.image.sections[number], self.image.section_names[number]
        kind = stored.type
        if number in self.drafts:
            return SectionRole.CODE
        if is_space(kind, stored.flags) or (stored.size and not stored.data and not stored.same_as):
            return SectionRole.SHARED if kernel and name == f".nv.shared.{kernel}" else SectionRole.SPACE
        if kernel and kind == SectionType.INFO and name == f".nv.info.{kernel}":
            return SectionRole.INFO
        if kernel and name in (f".nv.constant0.{kernel}", f".nv.constant2.{kernel}"):
            return SectionRole.PARAMETERS if name.startswith(".nv.constant0") else SectionRole.CONSTANTS
        roles: dict[int, SectionRole] = {
            SectionType.SYMBOLS: SectionRole.SYMBOLS,
            SectionType.STRINGS: SectionRole.STRINGS,
            SectionType.REL: SectionRole.RELOCATIONS,
            SectionType.RELA: SectionRole.RELOCATIONS,
            SectionType.INFO: SectionRole.ATTRIBUTES,
            SectionType.COMPATIBILITY: SectionRole.ATTRIBUTES,
            SectionType.CALL_GRAPH: SectionRole.CALLS,
            SectionType.PROTOTYPES: SectionRole.CALLS,
        }
        return roles.get(kind) or _TABLES.get(name, SectionRole.DATA)

    def _fill(self, number: int, section: Section, sections: dict[int, Section]) -> Section:
        image, stored = self.image, self.image.sections[number]
        match section.role:
            case (
                SectionRole.CODE
                | SectionRole.INFO
                | SectionRole.PARAMETERS
                | SectionRole.CONSTANTS
                | SectionRole.SHARED
            ):
                return self._fill_from_kernel(number, section)
            case SectionRole.SPACE:
                return replace(section, size=stored.size)
            case SectionRole.STRINGS:
                return replace(section, items=(stored.data,))
            case SectionRole.SYMBOLS:
                locals_end = max(
                    (n + 1 for n, each in enumerate(image.symbols) if not each.binding), default=1
                )
                return replace(
                    section,
                    info=None if stored.info == locals_end else stored.info,
                    items=tuple(self._symbols()),
                )
            case SectionRole.RELOCATIONS:
                entries, target = image.relocation_tables[number], sections.get(stored.info, section)
                section = replace(
                    section,
                    kernel=target.kernel,
                    info=None if target.role is SectionRole.CODE else target.name,
                )
                if target.role in _DERIVES_RELOCATIONS:
                    return replace(section, order=lift_order(entries))
                debug = not target.flags & ALLOCATED
                return replace(
                    section,
                    items=tuple(lift_relocation(each, image, self.drafts, debug=debug) for each in entries),
                )
            case SectionRole.ATTRIBUTES:
                attributes = read_attributes(stored.data)
                return replace(
                    section,
                    items=tuple(
                        map(self._attribute, attributes) if stored.type == SectionType.INFO else attributes
                    ),
                )
            case SectionRole.CALLS:
                return replace(section, items=lift_calls(stored, image))
            case SectionRole.DATA:
                known = (
                    section.flags & SECOND_DESCRIPTION  # its offsets are its own: see `described_code`
                    or section.name.startswith(_RELOCATED)
                    or section.name.removeprefix(".debug_") in _RELOCATED_DWARF
                )
                if stored.data and not known and not section.flags & ALLOCATED:
                    self._pin(section)
                return replace(section, items=self._data(number))
        try:
            return replace(section, items=self._debug_table(number, section.role))
        except CorruptError:
            self._pin(section)
            return replace(section, role=SectionRole.DATA, items=(stored.data,))

    def _fill_from_kernel(self, number: int, section: Section) -> Section:
        stored = self.image.sections[number]
        draft = self.drafts.get(number) or self.drafts[stored.info]
        match section.role:
            case SectionRole.CODE:
                holds = []
                if count := stored.info >> REGISTER_SHIFT:
                    self.registers[draft.name] = count
                    holds.append("registers")
                if self.image.elf.header.abi_version == dialect.OLD_ABI and draft.name not in self.barriers:
                    self.barriers[draft.name] = stored.flags >> BARRIER_SHIFT & BARRIER_MASK
                    section = replace(section, flags=stored.flags & ~(BARRIER_MASK << BARRIER_SHIFT))
                    holds.append("barriers")
                return replace(section, holds=tuple(holds))
            case SectionRole.INFO:
                attributes = read_attributes(stored.data)
                for attribute in attributes:
                    if attribute.code == AttributeCode.BARRIER_COUNT and attribute.numbers:
                        self.barriers[draft.name] = attribute.numbers[0]
                self.described.add(draft.name)
                return replace(section, order=lift_info(draft, attributes, self.image, self.target))
            case SectionRole.PARAMETERS:
                layout = lay_out_parameters(draft.kernel, self.target)
                if stored.data != bytes(layout.base + layout.size):
                    return replace(
                        section,
                        role=SectionRole.DATA if stored.size < layout.base + layout.size else section.role,
                        items=(stored.data,),
                    )
            case SectionRole.CONSTANTS:
                lift_constants(draft, stored.data)
            case SectionRole.SHARED:
                reserved = self.conventions.reserved_shared
                if stored.size < reserved or stored.type != SectionType.NOBITS:
                    reserved = 0
                draft.update(shared=stored.size - reserved)
                return replace(section, size=reserved)
        return section

    def _attribute(self, stored: Attribute) -> Attribute:
        """The attribute, without a register count or a frame size that its kernel now holds."""
        attribute = name_symbols(stored, self.image)
        if (
            attribute.code in (AttributeCode.REGISTER_COUNT, AttributeCode.FRAME_SIZE)
            and len(stored.values) == 2
        ):
            symbol, value = stored.numbers
            section = self.image.symbol(symbol).section
            draft = self.drafts.get(section)
            if draft and draft.name == attribute.values[0]:
                if attribute.code == AttributeCode.FRAME_SIZE:
                    draft.update(stack=value)
                elif self.image.sections[section].info >> REGISTER_SHIFT in (0, value):
                    self.registers[draft.name] = value
                else:
                    return attribute  # it counts the callees too, and the header does not
                return replace(attribute, values=(draft.name,))
        return attribute

    def _debug_table(self, number: int, role: SectionRole) -> tuple[Item, ...]:
        if role is SectionRole.FRAMES:
            return lift_frames(number, self.image, self.drafts)
        if role is SectionRole.LIVE_RANGES:
            return lift_live_ranges(self.image.sections[number].data, self.image, self.drafts)
        return lift_lines(
            number, self.image, self.drafts, self.conventions, ptx=role is SectionRole.PTX_LINES
        )

    def _data(self, number: int) -> tuple[Item, ...]:
        """A section's data, with labels for the code offsets that relocations find in place."""
        section = self.image.sections[number]
        addresses = dict(self.pointers.get(number, {}))
        for entry in self.image.relocations[number]:
            symbol = self.image.symbol(entry.symbol)
            draft = self.drafts.get(symbol.section)
            value = Reader(section.data, "a relocated section", entry.offset).unsigned(4) if draft else 0
            if draft and value and entry.addend in (None, value):
                label = draft.debug_label(value)
                if symbol.value:
                    draft.pin("data points into a subroutine")
                elif isinstance(label, str):
                    addresses[entry.offset] = LabelAddress(label, 4, draft.name)
        return splice(section.data, addresses)

    def _symbols(self) -> Iterator[Symbol]:
        image = self.image
        strings = StringTable(image.symbol_strings)
        for name, symbol in zip(image.symbol_names[1:], image.symbols[1:], strict=True):
            kind, binding = symbol.type, symbol.binding
            value: int | str = symbol.value
            size: int | str | None = symbol.size or None
            if draft := self.drafts.get(symbol.section):
                end = symbol.value + symbol.size
                if symbol.value and (draft.can_label(symbol.value) or symbol.value == draft.size):
                    value = draft.label(symbol.value)
                if kind == _FUNCTION and end == (
                    draft.end_of_function(symbol.value) if symbol.value else draft.size
                ):
                    size = None
                elif symbol.size and (draft.can_label(end) or end == draft.size):
                    size = draft.label(end)
                elif kind == _FUNCTION:
                    size = symbol.size
            usual = strings.find(stored_name(name)) == symbol.name_offset
            yield Symbol(
                name,
                SYMBOL_TYPES.get(kind, kind),
                BINDINGS.get(binding, binding),
                image.section_name(symbol.section),
                value,
                size,
                symbol.other,
                None if usual else symbol.name_offset,
            )

    def _pin(self, section: Section) -> None:
        for draft in self.drafts.values():
            if section.kernel in ("", draft.name):
                draft.pin(f"the section {section.name} is not understood and may hold code offsets")
