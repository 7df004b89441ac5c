"""Lowers a program to a cubin."""

from __future__ import annotations

import struct
import zlib
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace

from sassmith.binary import dialect
from sassmith.binary.attributes import (
    DESCRIBED_CODE,
    Attribute,
    AttributeCode,
    AttributeForm,
    write_attributes,
)
from sassmith.binary.dialect import BARRIER_SHIFT, REGISTER_SHIFT
from sassmith.binary.elf import (
    ALLOCATED,
    COMMON,
    EXTENDED_INDEX,
    FIRST_RESERVED_INDEX,
    INDEX_IS_EXTENDED,
    NULL_SECTION,
    Elf,
    ElfSection,
    ElfSegment,
    SectionType,
    checksum,
    write_elf,
)
from sassmith.binary.symbols import (
    BINDINGS,
    ENTRY,
    SYMBOL_TYPES,
    ElfRelocation,
    ElfSymbol,
    StringTable,
    write_relocations,
    write_symbols,
)
from sassmith.cubin.calls import PAIR
from sassmith.cubin.debug_tables import lower_frames, lower_live_ranges
from sassmith.cubin.driver_records import is_as_recorded, with_driver_records
from sassmith.cubin.encode import Encoded, KernelEncoder
from sassmith.cubin.image import stored_name
from sassmith.cubin.info import lower_info, parameter_attributes
from sassmith.cubin.line_tables import lower_lines
from sassmith.cubin.marks import lower_marks
from sassmith.cubin.prune import without_second_description
from sassmith.cubin.relocations import put_in_order
from sassmith.cubin.resources import settle_resources
from sassmith.cubin.skeleton import fit_container
from sassmith.diagnostics import Diagnostic, SassmithError
from sassmith.program.container import (
    NO_SYMBOL,
    Call,
    Container,
    Item,
    LabelAddress,
    Relocation,
    Section,
    SectionRole,
    Symbol,
)
from sassmith.program.kernel import Kernel, Program
from sassmith.program.parameters import MAX_PARAMETER_BYTES, SMALL_PARAMETER_BYTES, lay_out_parameters
from sassmith.program.references import symbol_names
from sassmith.targets import load_target
from sassmith.targets.names import name_in_header


def lower(program: Program) -> bytes:
    """The cubin. It keeps its second description only if nothing that this describes has changed."""
    codes = encode_kernels(program)
    if load_target(program.target).is_pre_volta:
        changed = (each.kernel for each in codes.values() if not is_as_recorded(each))
        codes |= encode_kernels(program, map(with_driver_records, changed))
    try:
        container = fit_container(program, codes)
        if not all(map(is_as_described, codes.values())):
            container = without_second_description(container)
        elf = _Lowerer(program.target, container, codes).lower()
        if container.header.described and container.header.described != checksum(elf.sections):
            elf = _Lowerer(program.target, without_second_description(container), codes).lower()
        if (found := dialect.target_of(elf)) != name_in_header(program.target):
            raise SassmithError(
                f"the target is {program.target}, but the cubin's header is that of {found}; "
                "to change the target, keep the kernels and delete all from the .elf line on"
            )
        return write_elf(elf)
    except (struct.error, OverflowError) as error:
        raise SassmithError(f"a number in the cubin's metadata does not fit its field ({error})") from None


def is_as_described(code: Encoded) -> bool:
    """Whether the kernel's code is that which the cubin's second description was made from."""
    return code.kernel.attribute(DESCRIBED_CODE) == (zlib.crc32(code.data),)


def encode_kernels(program: Program, kernels: Iterable[Kernel] | None = None) -> dict[str, Encoded]:
    """These kernels, or all of the program's. Raises one error with all that is wrong in them."""
    target = load_target(program.target)
    encoder = KernelEncoder(target, symbol_names(program))
    most = SMALL_PARAMETER_BYTES if target.is_pre_volta else MAX_PARAMETER_BYTES
    codes = {}
    for kernel in program.kernels if kernels is None else kernels:
        problems = []
        if kernel.name in codes:
            problems.append("is defined twice; rename one")
        if not kernel.instructions:
            problems.append("has no instructions; it needs at least an EXIT")
        if lay_out_parameters(kernel, program.target).size > most:
            problems.append(f"has more than {most} bytes of parameters; pass a pointer")
        encoder.errors += [Diagnostic(f"{kernel.name} {problem}", kernel.location) for problem in problems]
        codes[kernel.name] = encoder.encode(kernel)
    if encoder.errors:
        raise SassmithError(encoder.errors)
    return codes


class _Index(dict[str, int]):
    """The number of each name."""

    def __init__(self, what: str, numbers: Iterable[tuple[str, int]]) -> None:
        self._what = what
        for name, number in numbers:
            if self.setdefault(name, number) != number:
                raise SassmithError(f"the {what} {name} is declared twice; remove one, or add #2 to its name")

    def __missing__(self, name: str) -> int:
        raise SassmithError(f"there is no {self._what} {name}; declare it, or remove what refers to it")

    def of(self, name: int | str) -> int:
        return name if isinstance(name, int) else self[name]


_TYPES = _Index("symbol type", ((name, number) for number, name in SYMBOL_TYPES.items()))
_BINDINGS = _Index("binding", ((name, number) for number, name in BINDINGS.items()))


class _Lowerer:
    def __init__(self, target: str, container: Container, codes: Mapping[str, Encoded]) -> None:
        self.target = target
        self.conventions = load_target(target).cubin
        self.container = container
        self.codes = codes
        self.resources = settle_resources(codes, container, target)
        self.sections = _Index("section", ((each.name, n) for n, each in enumerate(container.sections, 1)))
        self.symbol_list = container.symbols
        self.symbols = _Index(
            "symbol", [(NO_SYMBOL, 0), *((each.name, n) for n, each in enumerate(self.symbol_list, 1))]
        )
        tables = (each for each in container.sections if each.type == SectionType.EXTENDED_INDICES)
        self.extended_indices = next(tables, None)
        self.code_sections = {
            each.kernel: each for each in container.sections if each.role is SectionRole.CODE
        }
        self.code_in: dict[int | str, Encoded] = {
            each.name: codes[name] for name, each in self.code_sections.items()
        }
        self.strings = {
            number: StringTable(self._data(section, section.items))
            for number, section in enumerate(container.sections, 1)
            if section.role is SectionRole.STRINGS
        }
        self.relocations: dict[tuple[int, bool], list[Relocation]] = defaultdict(list)
        """The derived ones, by their target and by whether they have addends."""

    def lower(self) -> Elf:
        container, header = self.container, self.container.header
        names = self._string_table(header.names)
        offsets = [
            names.add(stored_name(each.name)) if each.name_offset is None else each.name_offset
            for each in container.sections
        ]
        # Other sections make relocations, and symbols add names.
        lateness = {SectionRole.RELOCATIONS: 1, SectionRole.STRINGS: 2}
        in_turn = sorted(enumerate(container.sections, 1), key=lambda pair: lateness.get(pair[1].role, 0))
        contents = {number: self._content(number, section) for number, section in in_turn}
        if unplaced := [number for (number, _), entries in self.relocations.items() if entries]:
            raise SassmithError(
                f"{container.sections[unplaced[0] - 1].name} needs a section for its relocations; restore it"
            )
        sections = [
            self._section(each, offsets[n], contents[n + 1]) for n, each in enumerate(container.sections)
        ]
        segments = []
        for each in container.segments:
            first, last = (
                self.sections[name] if name else 0 for name in (each.first, each.last or each.first)
            )
            extras = (each.extra_file, each.extra_memory)
            segments.append(ElfSegment(each.type, each.flags, first, last, each.align, each.address, *extras))
        if header.abi_version == dialect.NEW_ABI and not header.flags >> dialect.NOTE_SHIFT:
            header = replace(
                header, flags=header.flags | self.sections.get(dialect.NOTE, 0) % 256 << dialect.NOTE_SHIFT
            )
        return Elf(header, (NULL_SECTION, *sections), tuple(segments))

    def _section(self, section: Section, name_offset: int, data: bytes) -> ElfSection:
        flags, size = section.flags, len(data)
        if section.info is not None:
            info = self.sections.of(section.info)
        elif section.role is SectionRole.CODE:
            resources = self.resources[section.kernel]
            info = self.symbols[section.kernel]
            info |= resources.own_registers << REGISTER_SHIFT if "registers" in section.holds else 0
            flags |= resources.barriers << BARRIER_SHIFT if "barriers" in section.holds else 0
        elif section.role is SectionRole.SYMBOLS:
            info = 1 + max(
                (n for n, each in enumerate(self.symbol_list, 1) if each.binding == "local"), default=0
            )
        else:
            info = self._owner(section)
        if section.role in (SectionRole.SPACE, SectionRole.SHARED):
            size = section.size + (
                self.codes[section.kernel].kernel.shared if section.role is SectionRole.SHARED else 0
            )
        gap = bytes(section.gap)
        link = self.sections.of(section.link)
        return ElfSection(
            name_offset,
            section.type,
            flags,
            section.address,
            size,
            link,
            info,
            section.align,
            section.entry_size,
            data,
            gap,
            self.sections.of(section.same_as),
        )

    def _owner(self, section: Section) -> int:
        return self.sections[self.code_sections[section.kernel].name] if section.kernel else 0

    def _content(self, number: int, section: Section) -> bytes:
        items = section.items
        data, relocations = b"", []
        match section.role:
            case SectionRole.DATA if section is self.extended_indices:
                # ptxas leaves other numbers than 0 where there is no extended index, and they are kept.
                size = (len(self.symbol_list) + 1) * EXTENDED_INDEX.size
                table = bytearray(self._data(section, items)[:size].ljust(size, b"\0"))
                for position, index in enumerate(map(self._extended_index, self.symbol_list), 1):
                    if index:
                        EXTENDED_INDEX.pack_into(table, position * EXTENDED_INDEX.size, index)
                return bytes(table)
            case SectionRole.DATA:
                return self._data(section, items)
            case SectionRole.STRINGS:
                return self.strings[number].data
            case SectionRole.SYMBOLS:
                strings = self._string_table(self.sections.of(section.link))
                return write_symbols(
                    [ElfSymbol(0, 0, 0, 0, 0, 0), *(self._symbol(each, strings) for each in self.symbol_list)]
                )
            case SectionRole.RELOCATIONS:
                addends = section.type == SectionType.RELA
                target = self._owner(section) if section.info is None else self.sections.of(section.info)
                derived = put_in_order(self.relocations.pop((target, addends), ()), section.order)
                entries = [*(item for item in items if isinstance(item, Relocation)), *derived]
                return write_relocations(map(self._relocation, entries), addends=addends)
            case SectionRole.ATTRIBUTES:
                attributes = [item for item in items if isinstance(item, Attribute)]
                return self._attributes(
                    map(self._complete, attributes) if section.type == SectionType.INFO else attributes
                )
            case SectionRole.CALLS:
                calls = (item for item in items if isinstance(item, Call))
                return b"".join(
                    PAIR.pack(self.symbols.of(call.first), self.symbols.of(call.second)) for call in calls
                )
            case SectionRole.LIVE_RANGES:
                return lower_live_ranges(items, self.codes)
            case SectionRole.INFO:
                kernel = self.codes[section.kernel].kernel
                return self._attributes(
                    lower_info(kernel, list(self._derived_attributes(section)), section.order)
                )
            case SectionRole.PARAMETERS:
                layout = lay_out_parameters(self.codes[section.kernel].kernel, self.target)
                return self._data(section, items).ljust(layout.base + layout.size, b"\0")
            case SectionRole.CONSTANTS:
                return self._data(section, self.codes[section.kernel].kernel.constants)
            case SectionRole.CODE:
                data, relocations = self.codes[section.kernel].data, self.codes[section.kernel].relocations
            case SectionRole.FRAMES:
                data, relocations = lower_frames(items, self.codes)
            case SectionRole.SOURCE_LINES | SectionRole.PTX_LINES:
                data, relocations = lower_lines(
                    items, self.codes, self.conventions, ptx=section.role is SectionRole.PTX_LINES
                )
        for relocation in relocations:
            self.relocations[number, relocation.addend is not None].append(relocation)
        return data

    def _derived_attributes(self, section: Section) -> Iterator[Attribute]:
        code, resources = self.codes[section.kernel], self.resources[section.kernel]
        kernel = code.kernel
        layout = lay_out_parameters(kernel, self.target)
        yield from parameter_attributes(
            kernel, layout, f".nv.constant0.{kernel.name}", large="large_parameters" in section.order
        )
        if "barriers" not in self.code_sections[kernel.name].holds and (
            resources.barriers or "barrier_count" in section.order
        ):
            yield Attribute(AttributeCode.BARRIER_COUNT, AttributeForm.BYTE, (resources.barriers,))
        for listing, words in lower_marks(
            code.marked, code.offset_of, self.conventions, entry=kernel.entry
        ).items():
            yield Attribute(listing, AttributeForm.WORDS, tuple(words))
        if kernel.entry and resources.usage.reads_ctaid_z and self.conventions.flags_ctaid_z:
            yield Attribute.named("uses_ctaid_z")
        if not section.order and kernel.entry:
            yield from self.conventions.attributes
            if resources.usage.sets_register_limit:
                yield Attribute.named("reconfigures_registers")
            if kernel.attribute("cluster"):
                yield Attribute.named("explicit_cluster")

    def _complete(self, attribute: Attribute) -> Attribute:
        """Give one of the module's attributes the number that its kernel decides."""
        match attribute:
            case Attribute(AttributeCode.REGISTER_COUNT, _, (str(name),)) if name in self.codes:
                return replace(attribute, values=(name, self.resources[name].registers))
            case Attribute(AttributeCode.REGISTER_COUNT, _, (str(name), int(count))) if name in self.codes:
                return replace(attribute, values=(name, max(count, self.resources[name].registers)))
            case Attribute(AttributeCode.FRAME_SIZE, _, (str(name),)) if name in self.codes:
                return replace(attribute, values=(name, self.codes[name].kernel.stack))
            case Attribute(AttributeCode.MIN_STACK_SIZE, _, (str(name), int(size))) if name in self.codes:
                return replace(attribute, values=(name, max(size, self.resources[name].stack)))
            case Attribute(AttributeCode.MIN_STACK_SIZE, _, (str(name), int(size), int(frame))) if (
                name in self.codes
            ):
                # See `with_understated_stacks`.
                stack = self.resources[name].stack
                return replace(attribute, values=(name, stack if stack > frame else size))
        return attribute

    def _attributes(self, attributes: Iterable[Attribute]) -> bytes:
        return write_attributes(
            Attribute(each.code, each.form, tuple(map(self.symbols.of, each.values))) for each in attributes
        )

    def _data(self, section: Section, items: Iterable[Item]) -> bytes:
        parts = []
        for item in items:
            if isinstance(item, bytes):
                parts.append(item)
            elif isinstance(item, LabelAddress):
                parts.append(self._address(section, item).to_bytes(item.width, "little"))
        return b"".join(parts)

    def _address(self, section: Section, address: LabelAddress) -> int:
        """The offset that an address in data stands for. Only debug data may name a kernel that is gone."""
        kernel = address.kernel or (section.kernel if section.role is SectionRole.CONSTANTS else "")
        if kernel in self.codes:
            return self.codes[kernel].offset_of(address.label)
        if section.flags & ALLOCATED:
            problem = f"there is no kernel {kernel}" if kernel else "no kernel is named"
            raise SassmithError(
                f"{section.name} holds the address of {address.label}, but {problem}; "
                "give its .address line the kernel= that has this label"
            )
        return 0

    def _symbol(self, symbol: Symbol, strings: StringTable) -> ElfSymbol:
        code = self.code_in.get(symbol.section)
        value = self._offset(symbol, symbol.value)
        size = self._offset(symbol, symbol.size) - value if isinstance(symbol.size, str) else symbol.size or 0
        if code and symbol.size is None and symbol.type == "function":
            size = (code.end_of_function(value) if value else len(code.data)) - value
        other = symbol.other
        if code and symbol.name == code.kernel.name:
            other = other & ~ENTRY | ENTRY * code.kernel.entry
        name = strings.add(stored_name(symbol.name)) if symbol.name_offset is None else symbol.name_offset
        info = _TYPES.of(symbol.type) | _BINDINGS.of(symbol.binding) << 4
        index = INDEX_IS_EXTENDED if self._extended_index(symbol) else self.sections.of(symbol.section)
        return ElfSymbol(name, info, other, index, value, size)

    def _extended_index(self, symbol: Symbol) -> int:
        """The number of the symbol's section if that does not fit the symbol, or else 0."""
        number = 0 if isinstance(symbol.section, int) else self.sections[symbol.section]
        if number < FIRST_RESERVED_INDEX or number == COMMON:
            return 0
        if self.extended_indices is None:
            raise SassmithError(
                f"{len(self.sections):,} sections are too many for this cubin; split the file"
            )
        return number

    def _relocation(self, relocation: Relocation) -> ElfRelocation:
        index, addend = self.symbols[relocation.symbol], relocation.addend
        if isinstance(addend, str):
            symbol = self.symbol_list[index - 1]
            addend = self._offset(symbol, addend) - self._offset(symbol, symbol.value)
        return ElfRelocation(relocation.offset, relocation.type, index, addend)

    def _offset(self, symbol: Symbol, label: int | str) -> int:
        if isinstance(label, int):
            return label
        if symbol.section not in self.code_in:
            raise SassmithError(
                f"{symbol.name} is not in a kernel, so it cannot go with the label {label}; give a number"
            )
        return self.code_in[symbol.section].offset_of(label)

    def _string_table(self, number: int) -> StringTable:
        if number not in self.strings:
            raise SassmithError(f"section {number} should hold names, but its role is not `strings`")
        return self.strings[number]
