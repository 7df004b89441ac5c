"""Prints a program."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator, Sequence
from functools import partial
from itertools import compress, count
from operator import attrgetter

from sassmith.binary.attributes import Attribute
from sassmith.binary.elf import SectionType
from sassmith.binary.reader import CorruptError
from sassmith.isa.codec import Codec
from sassmith.isa.control import Control
from sassmith.isa.memo import Memo
from sassmith.isa.operation import Operation
from sassmith.isa.reference import NAME
from sassmith.program.container import Container, SectionRole
from sassmith.program.instruction import Instruction, Raw, SourceLine
from sassmith.program.kernel import Kernel, Parameter, Program
from sassmith.program.parameters import lay_out_parameters
from sassmith.program.references import references_in
from sassmith.targets import load_target
from sassmith.text import FORMAT
from sassmith.text.items import print_item, print_numbered_attribute
from sassmith.text.marks import print_mark, print_order, print_source
from sassmith.text.names import NamedLines, print_declarations, printable
from sassmith.text.values import print_value, quote

_NAME = re.compile(NAME)
_INDENT = "    "
_NO_CONTROL = " " * len("[B------:R-:W-:-:S01]")


def print_program(program: Program) -> str:
    printer = _Printer(program.target)
    for kernel in program.kernels:
        printer.add(kernel)
    files = (f".file {number} {quote(path)}" for path, number in printer.files.items())
    rest = _container(program.container) if program.container else ()
    return "\n".join([f".format {FORMAT}", f".target {program.target}", *files, *printer.lines, *rest, ""])


class _Printer:
    def __init__(self, target: str) -> None:
        self.target = target
        self._codec = load_target(target).codec
        self.lines: list[str] = []
        self.files: dict[str, int] = {}
        self._has_codes = True
        """Whether the current kernel needs a column for control codes."""
        self._sources = Memo[SourceLine, str](lambda source: f" {print_source(source, self.files)}")
        self._controls = Memo[Control | None, str](lambda control: f"{_INDENT}{control or _NO_CONTROL}  ")
        self._opens_pair = Memo[Control | None, bool](
            lambda control: control is not None and self._codec.issues_with_next(control)
        )
        self._operations = Memo(partial(_print_operation, self._codec), 1 << 22)

    def add(self, kernel: Kernel) -> None:
        lines = self.lines
        declared = printable(kernel.variables)
        self._has_codes = any(each.control for each in kernel.instructions)
        lines += ["", *_head(kernel, self.target), *print_declarations(declared)]
        if kernel.instructions:
            lines.append(self._code(kernel, NamedLines(declared, self.target) if declared else None))
        lines += (_label(label, kernel.subroutines) for label in kernel.end_labels)
        if kernel.constants:
            lines += [
                ".constants",
                *(_INDENT + line for item in kernel.constants for line in print_item(item)),
            ]

    def _code(self, kernel: Kernel, names: NamedLines | None) -> str:
        """The lines of the instructions. Most are two texts that recur, which are copied only by the join."""
        instructions, subroutines = kernel.instructions, set(kernel.subroutines)
        parts = [""] * (2 * len(instructions))
        parts[::2] = self._controls.of_each(map(attrgetter("control"), instructions))
        texts = self._operations.of_each(map(attrgetter("operation"), instructions))
        if self._codec.issues_pairs:
            self._add_braces(instructions, texts)
        parts[1::2] = texts
        for position, each in enumerate(instructions):
            if each.marks or each.source or each.ptx_line or each.intent or names or not texts[position]:
                parts[2 * position : 2 * position + 2] = "", self._line(each, names, texts[position]) + "\n"
            if each.labels:
                labels = [_label(label, subroutines) for label in each.labels]
                parts[2 * position] = "\n".join([*labels, parts[2 * position]])
        parts[-1] = parts[-1][:-1]
        return "".join(parts)

    def _add_braces(self, instructions: Sequence[Instruction], texts: list[str]) -> None:
        """Puts braces around the texts of each dual-issued pair, unless one of the two is a raw word."""
        second = -1
        for first in compress(
            count(), self._opens_pair.of_each(map(attrgetter("control"), instructions[:-1]))
        ):
            if first != second and texts[first] and texts[first + 1]:
                second = first + 1
                texts[first], texts[second] = f"{{ {texts[first]}", f"  {texts[second][:-1]} }}\n"

    def _line(self, instruction: Instruction, names: NamedLines | None, text: str) -> str:
        operation, control, source = instruction.operation, instruction.control, instruction.source
        tail = "".join(f" {print_mark(mark)}" for mark in instruction.marks) if instruction.marks else ""
        if names and tail:
            tail = names.variables.with_names(tail)
        if instruction.intent and not control:
            tail += print_order(instruction.intent)
        if source:
            tail += self._sources[source]
        if instruction.ptx_line:
            tail += f" .ptx({instruction.ptx_line})"
        if isinstance(operation, Raw):
            codec = self._codec
            encoding = codec.encode(operation, control) if control else operation.word
            return f".raw 0x{encoding:0{2 * codec.encoding_bytes}x}{tail and ' ;'}{tail}"
        if names:
            return (
                f"{self._controls[control] if self._has_codes else _INDENT}{names.spell(operation)} ;{tail}"
            )
        return f"{self._controls[control]}{text[:-1]}{tail}"


def _print_operation(codec: Codec, operation: Operation | Raw) -> str:
    """The rest of the line. It is empty for a raw word, which is printed with its control code."""
    if isinstance(operation, Raw):
        return ""
    text = f"{codec.spell(operation)} ;\n"
    for _, reference in references_in(operation) if "(" in text else ():
        if not _NAME.fullmatch(reference.name):
            raise CorruptError(f"its code names the symbol {quote(reference.name)}, which no compiler writes")
    return text


def _label(label: str, subroutines: Collection[str]) -> str:
    return f".subroutine {print_value(label)}" if label in subroutines else f"{label}:"


def _head(kernel: Kernel, target: str) -> Iterator[str]:
    yield f".{'kernel' if kernel.entry else 'function'} {print_value(kernel.name)}"
    layout = lay_out_parameters(kernel, target)
    for parameter, offset in zip(kernel.parameters, layout.offsets, strict=True):
        yield f"{_parameter(parameter):<31} // c[0x0][{layout.base + offset:#x}]"
    if kernel.parameter_base is not None:
        yield f".parameter_base {kernel.parameter_base:#x}"
    for name, declared in (("registers", kernel.registers), ("barriers", kernel.barriers)):
        if declared:
            yield f".{name} {declared.count}{' exact' if declared.exact else ''}"
    yield from (
        f".{name} {size}" for name, size in (("shared", kernel.shared), ("stack", kernel.stack)) if size
    )
    for attribute in kernel.attributes:
        yield from print_item(attribute)
    if not kernel.padded:
        yield ".unpadded"
    if kernel.pinned:
        yield f".pinned {quote(kernel.pinned)}"


def _parameter(parameter: Parameter) -> str:
    words = [
        ".param",
        parameter.type + (f"[{parameter.count}]" if parameter.count != 1 else ""),
        parameter.name,
    ]
    words += [f"align={parameter.align}"] if parameter.align else []
    words += [f"offset={parameter.offset:#x}"] if parameter.offset is not None else []
    words += [f"flags={parameter.flags:#x}"] if parameter.flags else []
    return " ".join(words)


def _container(container: Container) -> Iterator[str]:
    yield from ("", "// The rest of the cubin. It follows the code above, and needs no editing.")
    yield from print_item(container.header)
    for segment in container.segments:
        yield from print_item(segment)
    for section in container.sections:
        yield from print_item(section)
        strings = section.role is SectionRole.STRINGS or section.name.startswith(
            (".debug_str", ".nv_debug_ptx_txt")
        )
        for member in section.items:
            if isinstance(member, Attribute) and section.type != SectionType.INFO:
                yield _INDENT + print_numbered_attribute(member)
            else:
                yield from (_INDENT + line for line in print_item(member, strings=strings))
