"""Makes the cubin that a .cuasm file describes: its code, its expressions and its relocations."""

from __future__ import annotations

import re
import struct
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from sassmith.binary import dialect, limits
from sassmith.binary.dialect import BARRIER_MASK, BARRIER_SHIFT, REGISTER_SHIFT, SYMBOL_MASK
from sassmith.binary.elf import EXECUTABLE, Elf, ElfSection, ElfSegment, Header, is_space, write_elf
from sassmith.binary.symbols import ElfRelocation, read_symbols, string_at, write_relocations, write_symbols
from sassmith.cubin.encode import KernelEncoder
from sassmith.cubin.relocations import usual_type
from sassmith.diagnostics import SassmithError
from sassmith.isa.codec import Codec
from sassmith.isa.errors import InstructionError
from sassmith.isa.operands import Integer
from sassmith.isa.operation import Operation
from sassmith.isa.reference import NAME, ReferencePart
from sassmith.program.instruction import Instruction, Mark, MarkKind
from sassmith.program.kernel import Kernel
from sassmith.program.references import references_in, with_operand
from sassmith.targets import load_target
from sassmith.text.cuasm.offsets import follow_code, instruction_fixups, set_register_counts
from sassmith.text.cuasm.source import (
    CuasmSource,
    Fixup,
    Size,
    SourceSection,
    SourceSegment,
    number_in,
    to_field,
)

_INDEX = re.compile(rf"index@\(({NAME})\)")
_TYPED = re.compile(r"fun@(\w+)\((.*)\)")
_HEADER_INDEX = re.compile(r"\[20@lo\(0x0\)=(.*)\]")
_SUM = re.compile(rf"({NAME})(@srel)?(?:\s*([-+])\s*(-?[\w.$%#]+)(@srel)?)?")
# By the names that `cuobjdump -elf` gives them, and for a plain address, by its width.
_TYPES = {"R_CUDA_G32": 3, "R_CUDA_G64": 4, "R_CUDA_SURF_HEADER_INDEX": 52, "R_CUDA_UNUSED_CLEAR64": 73}
_ADDRESS_TYPES, _TEXTURE_TYPE = {4: 1, 8: 2}, 6
_DEBUG_TABLES = (".debug_frame", ".debug_line", ".nv_debug_line_sass")


def assemble(source: CuasmSource) -> bytes:
    try:
        return _Assembler(source).assemble()
    except (struct.error, OverflowError) as error:
        raise SassmithError(f"a number in the cubin's headers does not fit its field ({error})") from None


class _Assembler:
    def __init__(self, source: CuasmSource) -> None:
        self.source = source
        self.sections = source.sections
        self.numbers = {section.name: number for number, section in enumerate(self.sections)}
        self.header = _header(source)
        if ".symtab" not in self.numbers or ".strtab" not in self.numbers or self.sections[0].name:
            raise SassmithError(
                "it lacks the empty first section, .symtab or .strtab; use the whole .cuasm file"
            )
        self.table = self.sections[self.numbers[".symtab"]]
        self.symbols = read_symbols(bytes(self.table.data))
        strings = bytes(self.sections[self.numbers[".strtab"]].data)
        self.names = [string_at(strings, symbol.name_offset) for symbol in self.symbols]
        self.indices = {name: index for index, name in reversed(list(enumerate(self.names)))}
        self.relocations: dict[str, list[ElfRelocation]] = defaultdict(list)
        """The new relocations, by the name of the section that is to hold them."""

    def assemble(self) -> bytes:
        self._place_symbols()
        if any(section.moved for section in self.sections):
            self._drop_debug_tables()
        target = dialect.target_of(self._elf())
        encoder = KernelEncoder(load_target(target), self.indices)
        for number, section in enumerate(self.sections):
            for fixup in section.fixups:
                with self._at(fixup.line):
                    value = to_field(self._evaluate(section, fixup), fixup.width)
                section.data[fixup.offset : fixup.offset + fixup.width] = value
            if section.code:
                self._encode(number, encoder, target)
        if encoder.errors:
            raise SassmithError(encoder.errors)
        for section in self.sections:
            if section.code and (info := self.numbers.get(f".nv.info.{section.kernel}")):
                if load_target(target).is_pre_volta:
                    self._point_at_instructions(self.sections[info], section.codec)
                follow_code(self.sections[info], section)
        if info := self.numbers.get(".nv.info"):
            set_register_counts(self.sections[info], self.sections)
        for name, entries in self.relocations.items():
            written = write_relocations(reversed(entries), addends=name.startswith(".rela."))
            self.sections[self.numbers[name]].data[:] = written
        elf = self._elf()
        limits.CUBIN_BYTES.check(sum(len(each.data) + each.align for each in elf.sections))
        return write_elf(elf)

    @contextmanager
    def _at(self, line: int) -> Iterator[None]:
        try:
            yield
        except InstructionError as error:
            raise SassmithError(self.source.error(line, error)) from None

    def _point_at_instructions(self, info: SourceSection, codec: Codec) -> None:
        """No label can stand within a pair, so nvdisasm names its second as a distance from its first."""
        for fixup in instruction_fixups(info):
            if terms := _SUM.fullmatch(fixup.expression.strip("() ")):
                position = (codec.count_in(self._offset(terms[1])) or 0) + bool(terms[3])
                value = to_field(codec.address_of(position), fixup.width)
                info.data[fixup.offset : fixup.offset + fixup.width] = value

    def _drop_debug_tables(self) -> None:
        """Empties the debug tables, which are stored as plain bytes and describe the code as it was."""
        for section in self.sections:
            if section.name in _DEBUG_TABLES:
                section.data.clear()
                section.fixups.clear()

    def _place_symbols(self) -> None:
        """The table is stored as it was, but the labels and `.size` lines may have changed since."""
        labels = self.source.labels
        places = {(self.names[n], each.section, each.value): n for n, each in enumerate(self.symbols)}
        for name, stored in self.source.stored_names.items():
            if name in labels and (stored, *labels[name]) in places:
                self.indices[name] = places[stored, *labels[name]]
        for name, index in self.indices.items():
            symbol = self.symbols[index]
            if name in labels and labels[name].section == symbol.section:
                expression, line = self.source.sizes.get(name, Size(str(symbol.size), 0))
                with self._at(line):
                    size, address = self._value(expression)
                    if address or size < 0:
                        raise InstructionError("a size is a number, or a label minus an earlier one")
                self.symbols[index] = symbol._replace(value=labels[name].offset, size=size)
        self.table.data[:] = write_symbols(self.symbols)

    def _evaluate(self, section: SourceSection, fixup: Fixup) -> int:
        """What is stored in place. An address also gets its relocation."""
        expression, kind = fixup.expression, _ADDRESS_TYPES.get(fixup.width)
        if index := _INDEX.fullmatch(expression):
            return self._symbol(index[1])
        if texture := _HEADER_INDEX.fullmatch(expression):
            expression, kind = texture[1], _TEXTURE_TYPE
        if typed := _TYPED.fullmatch(expression):
            expression, kind = typed[2], _TYPES.get(typed[1])
        value, symbol = self._value(expression)
        if not symbol:
            return value
        if kind is None:
            raise InstructionError(
                "this kind of relocation is not supported; give sassmith the cubin instead"
            )
        apart = f".rela{section.name}" in self.numbers and (
            value or f".rel{section.name}" not in self.numbers
        )
        self._relocate(
            section, ElfRelocation(fixup.offset, kind, self._symbol(symbol), value if apart else None)
        )
        return 0 if apart else value

    def _value(self, expression: str) -> tuple[int, str]:
        """A number, and the symbol whose address is added to it, if any."""
        expression = expression.removeprefix("(").removesuffix(")").strip()
        if (number := number_in(expression)) is not None:
            return number, ""
        terms = _SUM.fullmatch(expression)
        if not terms:
            raise InstructionError(f"cannot read the expression {expression}")
        first, relative, sign, second, _ = terms.groups("")
        number = number_in(second or "0")
        addend = self._offset(second) if number is None else number
        if relative or (sign == "-" and number is None):
            return self._offset(first) + (-addend if sign == "-" else addend), ""
        return -addend if sign == "-" else addend, first

    def _offset(self, label: str) -> int:
        if label not in self.source.labels:
            raise InstructionError(
                f"the label {label} is not defined", help=f"write `{label}:` where it belongs"
            )
        return self.source.labels[label].offset

    def _symbol(self, name: str) -> int:
        if name not in self.indices:
            raise InstructionError(f"there is no symbol {name}", help="a .cuasm file cannot add symbols")
        return self.indices[name]

    def _relocate(self, section: SourceSection, relocation: ElfRelocation) -> None:
        name = f".rel{'' if relocation.addend is None else 'a'}{section.name}"
        if name not in self.numbers:
            raise InstructionError(
                f"this needs a relocation, and there is no section {name}",
                help="`sassmith dis` makes a .sass file of the unedited one, where sections follow the code",
            )
        self.relocations[name].append(relocation)

    def _encode(self, number: int, encoder: KernelEncoder, target: str) -> None:
        section = self.sections[number]
        labels = self.source.labels_in(number)
        own = {name for names in labels.values() for name in names}
        instructions = tuple(
            replace(_own_addresses(each, own, target), labels=labels[position])
            for position, each in enumerate(section.code)
        )
        ends = labels[len(instructions)]
        code = encoder.encode(
            Kernel(section.kernel, instructions, end_labels=ends, padded=False, listing=self.source.listing)
        )
        encodings = [int.from_bytes(each, "little") for each in code.codec.split(code.data)]
        for position, flags in section.reuse.items():
            encodings[position] = code.codec.with_reuse_flags(encodings[position], flags)
        section.data[:] = code.codec.join(encodings)
        for each in code.relocations:
            addend = code.offset_of(each.addend) if isinstance(each.addend, str) else each.addend
            with self._at(code.instruction_at(each.offset).line):
                self._relocate(
                    section, ElfRelocation(each.offset, each.type, self._symbol(each.symbol), addend)
                )

    def _elf(self) -> Elf:
        segments = tuple(map(self._segment, self.source.segments))
        return Elf(self.header, tuple(map(_section, self.sections)), segments)

    def _segment(self, segment: SourceSegment) -> ElfSegment:
        fields = {"align": 8, "vaddr": 0} | segment.fields
        ends = [self.numbers.get(segment.sections.get(end, ""), 0) for end in ("startsection", "endsection")]
        first, last = ends if all(ends) else (0, 0)
        return ElfSegment(fields["type"], fields["flags"], first, last, fields["align"], fields["vaddr"])


def _header(source: CuasmSource) -> Header:
    names = ("ident_osabi", "ident_abiversion", "type", "version", "flags", "entry", "shstrndx")
    if missing := [name for name in names if name not in source.header]:
        raise SassmithError(f"it has no .__elf_{missing[0]} line; use the whole .cuasm file")
    if source.header["type"] != EXECUTABLE:
        raise SassmithError(
            "a .cuasm file of relocatable code omits some relocations; give the cubin instead"
        )
    return Header(*(source.header[name] for name in names))  # type: ignore[arg-type]


def _section(section: SourceSection) -> ElfSection:
    fields = defaultdict(int, section.fields)
    flags, info = fields["flags"], fields["info"]
    if "SHI_REGISTERS" in section.fields:
        info = info & SYMBOL_MASK | fields["SHI_REGISTERS"] << REGISTER_SHIFT
    if "SHF_BARRIERS" in section.fields:
        flags = flags & ~(BARRIER_MASK << BARRIER_SHIFT) | fields["SHF_BARRIERS"] << BARRIER_SHIFT
    space = is_space(fields["type"], flags)
    return ElfSection(
        name_offset=fields["name"],
        type=fields["type"],
        flags=flags,
        address=fields["addr"],
        size=len(section.data),
        link=fields["link"],
        info=info,
        align=fields["align"],
        entry_size=fields["entsize"],
        data=b"" if space else bytes(section.data),
    )


def _own_addresses(instruction: Instruction, labels: set[str], target: str) -> Instruction:
    """The instruction with a relocation for `32@lo(subroutine)`, which here names a symbol and no label."""
    operation = instruction.operation
    if not isinstance(operation, Operation):
        return instruction
    for index, reference in references_in(operation):
        if reference.part is not ReferencePart.WHOLE and reference.name in labels:
            kind = usual_type(operation, index, reference, load_target(target).cubin)
            values = (kind, reference.name, reference.addend) if reference.addend else (kind, reference.name)
            marks = (Mark(MarkKind.RELOCATION, values),)
            return replace(instruction, operation=with_operand(operation, index, Integer(0)), marks=marks)
    return instruction
