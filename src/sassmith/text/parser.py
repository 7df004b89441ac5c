"""Parses a program, reporting all of a file's errors at once."""

from __future__ import annotations

import re
from dataclasses import replace
from typing import TYPE_CHECKING

from sassmith.binary import limits
from sassmith.binary.elf import Header
from sassmith.cubin.lower import encode_kernels
from sassmith.diagnostics import Diagnostic, Location, SassmithError
from sassmith.isa.codec import Codec
from sassmith.isa.control import Control
from sassmith.isa.defaults import with_defaults
from sassmith.isa.errors import InstructionError
from sassmith.isa.operation import Operation
from sassmith.isa.syntax import locate, parse_operation
from sassmith.program.container import Container, Item, Section, SectionRole, Segment, joined
from sassmith.program.instruction import Instruction, Mark, MarkKind, Raw, SourceLine
from sassmith.program.kernel import Kernel, Listing, Program
from sassmith.program.references import diagnose, symbol_names, undefined_label, undefined_names
from sassmith.program.uses import UseFinder
from sassmith.program.variables import Variables
from sassmith.targets import load_target
from sassmith.text import FORMAT, kernel_reader
from sassmith.text.case import UNUSUAL, in_usual_case
from sassmith.text.directive import Directive
from sassmith.text.items import ALLOWED, bytes_asked_for, read_item
from sassmith.text.kernel_reader import KernelReader
from sassmith.text.lines import MOST_ERRORS, check_brackets, normalized
from sassmith.text.marks import Tail, read_tail
from sassmith.text.names import original_column
from sassmith.text.printed import read_printed
from sassmith.text.values import STRING, read_tokens

if TYPE_CHECKING:
    from sassmith.text.portable import Expander

# A string may lack its last quote, so that no line is searched twice.
_COMMENT = re.compile(rf"{STRING}?|//[^\n]*|/\*.*?(?:\*/|\Z)", re.DOTALL)
_LABEL = re.compile(r"\s*([A-Za-z_.$%][\w.$%#]*):")
_DIRECTIVE = re.compile(r"\s*(\.(\w+))")
_INSTRUCTION = re.compile(r"\s*(\[[^\]]*\])?\s*([^;]*);?(.*)", re.DOTALL)
_SMALL_MNEMONIC = re.compile(r"\s*(?:\[[^\]]*\]\s*)?(?:@\S+\s+)?([a-z]\w*)")
_RAW = re.compile(r"\.raw\s+0[xX]([0-9a-fA-F]+)")
_TOP_LEVEL = ("format", "target", "file", "kernel", "function", "elf", "segment", "section")
_KERNEL_ROLES = (
    SectionRole.CODE,
    SectionRole.INFO,
    SectionRole.PARAMETERS,
    SectionRole.CONSTANTS,
    SectionRole.SHARED,
)
_CLOSING_BRACE = re.compile(r";\s*}")
_ANY_TARGET = "sm_90"
"""This target stands in for a missing one, which is reported at the end."""
_PLACEHOLDER = Instruction(Operation("NOP"), Control())

_Statement = tuple[Operation | Raw, Control | None, tuple[Mark, ...], SourceLine | None, int, bool]
"""The fields of an instruction that its line gives, and whether it names a label or a symbol."""


def parse_program(text: str, file: str, arch: str | None = None) -> Program:
    """`arch` is the target of a text that has no `.target` line."""
    return _Parser(text, file, arch).parse()


class _Parser:
    def __init__(self, text: str, file: str, arch: str | None) -> None:
        self.arch = arch
        self.errors: list[Diagnostic] = []
        self.file = file
        self.listing = Listing(file, self._lines_of(normalized(text)))
        self.made = 0
        """The bytes that directives have asked for. A short line can ask for very many."""
        self.target = ""
        self.files: dict[int, str] = {}
        self.readers: list[KernelReader] = []
        self.reader: KernelReader | None = None
        self.header: Header | None = None
        self.segments: list[Segment] = []
        self.sections: list[tuple[Section, list[Item]]] = []
        self.statements: dict[str, _Statement] = {}
        """The statement of each line read, unless it defines a label or names a register or a parameter."""
        self.operations: dict[str, Operation] = {}
        self.named: set[Operation] = set()
        """The operations that are not in `operations`, whose text means something only in one kernel."""
        self.controls: dict[str, Control] = {}
        self.tails = {"": Tail()}
        self.expanders: dict[KernelReader, Expander] = {}

    @property
    def codec(self) -> Codec:
        return load_target(self.target or _ANY_TARGET).codec

    def parse(self) -> Program:
        known = self.statements.get
        reader = None
        for number, line in enumerate(self.listing.lines, 1):
            if reader and (statement := known(line) or self._read_printed(line)):
                operation, control, marks, source, ptx_line, has_names = statement
                instructions = reader.instructions
                if has_names:
                    reader.naming.append(len(instructions))
                instructions.append(
                    Instruction(operation, control, reader.pending, marks, source, ptx_line, number)
                )
                reader.pending = ()
                continue
            try:
                self._read_line(line, number)
            except InstructionError as error:
                self._report(error, number)
                if len(self.errors) >= MOST_ERRORS:
                    stop = Diagnostic(f"stopped after {MOST_ERRORS} errors", Location(self.file, number))
                    raise SassmithError([*self.errors, stop]) from None
            reader = None if self.reader is None or self.reader.names.variables else self.reader
        return self._finish()

    def _read_printed(self, line: str) -> _Statement | None:
        """Reads a line that is laid out as `dis` prints it. None leaves the line to `_read_line`."""
        text, semicolon, after = line.partition(" ;")
        if after[:2] == " }" and self.codec.issues_pairs:
            after = after[2:]
        tail = self.tails.get(after)
        if not semicolon or tail is None or tail.marks or tail.order:
            return None
        text, control = text.lstrip(), None
        if text[:1] == "[":
            code, _, text = text.partition("]  ")
            if not (control := self.controls.get(code) or self._printed_control(code)):
                return None
            if text[:2] == "  " or (text[:2] == "{ " and self.codec.issues_with_next(control)):
                text = text[2:]
        operation = self.operations.get(text)
        if operation is None:
            operation = read_printed(text)
            if operation is None:
                return None
            operation = self.operations[text] = self.codec.as_meant(operation)
        statement = self.statements[line] = operation, control, (), tail.source, tail.ptx_line, "(" in text
        return statement

    def _printed_control(self, head: str) -> Control | None:
        try:
            return self.controls.setdefault(head, self.codec.parse_control(f"{head}]"))
        except InstructionError:
            return None

    def _lines_of(self, text: str) -> list[str]:
        """The lines, without their comments."""
        if "/*" in text:
            return _COMMENT.sub(self._blank, text).split("\n")
        return [_COMMENT.sub(self._blank, line) if "/" in line else line for line in text.split("\n")]

    def _blank(self, match: re.Match[str]) -> str:
        """What takes the place of a comment: spaces, so that columns stay as they are."""
        found = match[0]
        if not found.startswith("/*"):
            return found if found[0] == '"' else ""
        if len(found) < 4 or not found.endswith("*/"):
            place = Location(self.file, match.string.count("\n", 0, match.start()) + 1)
            self.errors.append(Diagnostic("this comment has no end", place, "close it with */"))
        return "\n".join(" " * len(part) for part in found.split("\n"))

    def _report(self, error: InstructionError, number: int) -> None:
        self.errors.append(
            Diagnostic(error.message, self.listing.locate(number, *(error.span or ())), error.help)
        )

    def _read_line(self, line: str, number: int) -> None:
        start = 0
        stripped = line.lstrip()
        if not stripped:
            return
        if stripped[0] != "[":
            while label := _LABEL.match(line, start):
                self._current("a label").add_label(label[1], number, label.span(1))
                start = label.end()
            if not line[start:].strip():
                return
            if (word := _DIRECTIVE.match(line, start)) and word[2] != "raw":
                self._read_directive(Directive(word[2], read_tokens(line, word.end()), word.span(1)), number)
                return
        reader = self._current("an instruction")
        labels, reader.pending = reader.pending, ()
        try:
            if (small := _SMALL_MNEMONIC.match(line, start)) and _is_portable(small[1]):
                reader.pending = labels
                return self._read_portable(reader, line, start, number)
            statement = self._read_statement(reader, line, start, number)
        except InstructionError:
            # It keeps its place and its labels, so that this error causes no others.
            reader.instructions.append(replace(_PLACEHOLDER, labels=labels))
            reader.pending = ()
            raise
        operation, control, marks, source, ptx_line, has_names = statement
        if has_names:
            reader.naming.append(len(reader.instructions))
        reader.instructions.append(Instruction(operation, control, labels, marks, source, ptx_line, number))

    def _read_portable(self, reader: KernelReader, line: str, start: int, number: int) -> None:
        from sassmith.text.portable import Expander

        parts = _INSTRUCTION.match(line, start)
        assert parts, "the pattern matches every line"
        tail = read_tail(line, parts.start(3), self.files)
        if parts[1] or tail.marks or tail.order:
            advice = "it may become several instructions; write those to give them codes or marks"
            raise InstructionError(
                "a portable operation takes no control code and no mark but .loc", help=advice
            )
        written, column = parts[2].rstrip(), parts.start(2)
        operation = self._read_operation(reader, written, column)
        if reader not in self.expanders:
            self.expanders[reader] = Expander(reader, load_target(self.target or _ANY_TARGET))
        try:
            self.expanders[reader].add(operation, tail.source, number)
        except InstructionError as error:
            first, last = locate(written, error)
            raise InstructionError(
                error.message, help=error.help, span=(column + first, column + last)
            ) from None

    def _current(self, what: str) -> KernelReader:
        if self.reader is None:
            raise InstructionError(f"{what} stands outside any kernel", help="write `.kernel name` before it")
        return self.reader

    def _read_statement(self, reader: KernelReader, line: str, start: int, number: int) -> _Statement:
        parts = _INSTRUCTION.match(line, start)
        assert parts, "the pattern matches every line"
        code, text, after = parts.groups()
        codec = self.codec
        try:
            control = codec.parse_control(code) if code else None
        except InstructionError as error:
            raise InstructionError(error.message, help=error.help, span=parts.span(1)) from None
        if codec.issues_pairs and (bare := _without_braces(parts, control, codec)) != line:
            statement = self._read_statement(reader, bare, start, number)
            if bare in self.statements:
                self.statements[line] = statement
            return statement
        named = bool(reader.names.variables)
        operation: Operation | Raw | None = None if named else self.operations.get(text)
        if operation is None and text.startswith(".raw"):
            raw, digits = _RAW.fullmatch(text.rstrip()), 2 * codec.encoding_bytes
            if not raw or len(raw[1]) != digits or control:
                raise InstructionError(
                    f".raw takes 0x and {digits} hexadecimal digits, which include the control code"
                )
            encoding = int(raw[1], 16)
            operation, control = Raw(codec.word_of(encoding)), codec.control_of(encoding)
        elif operation is None:
            operation = self._read_operation(reader, text, parts.start(2))
            self.named.add(operation)
        if named and after:
            before = line[: parts.start(3)]
            after = reader.names.numbered_marks(after, len(before))
            line = before + after
        tail = self.tails.get(after) or self.tails.setdefault(
            after, read_tail(line, parts.start(3), self.files)
        )
        statement = (
            operation,
            control,
            tail.marks,
            tail.source,
            tail.ptx_line,
            bool(tail.marks) or "(" in text,
        )
        if tail.order:
            reader.add_order(tail.order, control, number, parts.span(3))
        if labels := [str(mark.values[0]) for mark in tail.marks if mark.kind is MarkKind.LABEL]:
            for label in labels:
                reader.define(label, number, parts.span(3))
        elif not (start or named or tail.order) and "param[" not in text.lower():
            self.statements[line] = statement
        return statement

    def _read_operation(self, reader: KernelReader, text: str, column: int) -> Operation:
        written = text.rstrip()
        try:
            check_brackets(written)
            if reader.names.variables or UNUSUAL.search(written):
                return self._read_names(reader, in_usual_case(written, reader.names.variables))
            return self.operations.setdefault(text, self.codec.as_meant(parse_operation(written)))
        except InstructionError as error:
            start, end = locate(written, error)
            raise InstructionError(
                error.message, help=error.help, span=(column + start, column + end)
            ) from None

    def _read_names(self, reader: KernelReader, written: str) -> Operation:
        """An instruction that may name registers and parameters."""
        target = self.target or _ANY_TARGET
        text, growth = reader.names.numbered(
            written, lambda name, span: reader.parameter_address(name, span, target), target
        )
        try:
            return self.codec.as_meant(parse_operation(text))
        except InstructionError as error:
            start, end = (original_column(column, growth) for column in locate(text, error))
            message = Variables(reader.names.variables.values()).with_names(error.message)
            raise InstructionError(message, help=error.help, span=(start, end)) from None

    def _read_directive(self, directive: Directive, number: int) -> None:
        name = directive.name
        self.made += bytes_asked_for(directive)
        try:
            limits.CUBIN_BYTES.check(self.made)
        except SassmithError as error:
            raise SassmithError(replace(error.diagnostics[0], location=self.listing.locate(number))) from None
        if name in _TOP_LEVEL:
            self._read_top_level(directive, number)
        elif self.reader:
            if name not in kernel_reader.DIRECTIVES:
                raise directive.unknown((*kernel_reader.DIRECTIVES, *_TOP_LEVEL), "in a kernel")
            self.reader.read(directive, number, load_target(self.target or _ANY_TARGET))
        elif self.sections:
            section, items = self.sections[-1]
            if name not in ALLOWED.get(section.role, ()):
                raise directive.unknown(
                    (*ALLOWED.get(section.role, ()), *_TOP_LEVEL), f"in a section of {section.role}"
                )
            items.append(read_item(directive))
        else:
            raise directive.unknown(_TOP_LEVEL, "outside a kernel")

    def _read_top_level(self, directive: Directive, number: int) -> None:
        match directive.name:
            case "format":
                directive.expect(int, usage=f".format {FORMAT}")
                if (version := directive.number(0, 1 << 32)) > FORMAT:
                    message = (
                        f"this file is in format {version}, and this release reads formats up to {FORMAT}"
                    )
                    raise SassmithError(Diagnostic(message, self.listing.locate(number), "upgrade sassmith"))
            case "target":
                directive.expect(str, usage=".target sm_90")
                if self.target or self.readers:
                    raise directive.error("a file has one target, before its first kernel")
                try:
                    load_target(directive.word(0))
                except SassmithError as error:
                    place = self.listing.locate(number, *directive.tokens[0].span)
                    raise SassmithError(
                        [*self.errors, replace(error.diagnostics[0], location=place)]
                    ) from None
                self.target = directive.word(0)
            case "file":
                directive.expect(int, str, usage='.file 1 "kernel.cu"')
                index, path = directive.number(0, 1 << 32), directive.word(1)
                if self.files.setdefault(index, path) != path:
                    raise directive.error(
                        f"file {index} is declared twice", directive.tokens[0], "give it another number"
                    )
            case "kernel" | "function":
                if self.arch and not self.target:
                    self.target = load_target(self.arch).name
                entry = directive.name == "kernel"
                self.reader = KernelReader(
                    Kernel(directive.word(0), (), entry=entry, listing=self.listing, line=number)
                )
                self.readers.append(self.reader)
                directive.expect(str, usage=f".{directive.name} name")
            case _:
                self._read_container(directive)

    def _read_container(self, directive: Directive) -> None:
        self.reader = None
        value = read_item(directive)
        if isinstance(value, Header):
            self.header = value
        elif isinstance(value, Segment):
            self.segments.append(value)
        else:
            self.sections.append((value, []))
            if value.role in _KERNEL_ROLES and not value.kernel:
                raise directive.error(
                    f"a section of {value.role} belongs to a kernel", help="add kernel=name"
                )

    def _fill_in_defaults(self) -> None:
        forms_for = load_target(self.target).table.encoder.forms_for
        written = (*self.operations.values(), *self.named)
        filled: dict[Operation | Raw, Operation] = {
            each: new for each in written if (new := with_defaults(each, forms_for)) is not each
        }
        if not filled:
            return
        self.operations, self.named = {}, {filled.get(each, each) for each in written}
        for reader in self.readers:
            reader.instructions = [
                replace(each, operation=filled.get(each.operation, each.operation))
                for each in reader.instructions
            ]

    def _finish(self) -> Program:
        if not self.target:
            missing = Diagnostic(
                "no target is given",
                Location(self.file),
                "start the file with a line such as `.target sm_90`, or give --arch",
            )
            raise SassmithError([missing, *self.errors])
        sections = tuple(replace(section, items=tuple(joined(items))) for section, items in self.sections)
        if self.header is None and (sections or self.segments):
            self.errors.append(
                Diagnostic("there are sections but no .elf line", Location(self.file), "restore it")
            )
        self._fill_in_defaults()
        container = Container(self.header, sections, tuple(self.segments)) if self.header else None
        program = Program(self.target, tuple(reader.finish() for reader in self.readers), container)
        symbols = symbol_names(program)
        for reader, kernel in zip(self.readers, program.kernels, strict=True):
            labels = reader.labels
            for position in reader.naming:
                errors = undefined_names(kernel.instructions[position], labels, symbols)
                self.errors += [diagnose(kernel, position, error) for error in errors]
            for label, number in reader.addresses:
                if label not in labels:
                    self._report(undefined_label(label, labels), number)
            for error, number in reader.missing_tags():
                self._report(error, number)
        # Encoding finds the other faults later. Passes run before it, and count on the operands being there.
        table = load_target(self.target).table
        arities = {(each.mnemonic, len(each.operands)) for each in (*self.operations.values(), *self.named)}
        complete = (any(len(form.shape) == count for form in table.forms(name)) for name, count in arities)
        if (self.errors or not all(complete)) and (found := {*self.errors, *_encoding_errors(program)}):
            raise SassmithError(sorted(found, key=_place))
        kernels = zip(self.readers, program.kernels, strict=True)
        finished = (
            self.expanders[reader].finish(each) if reader in self.expanders else each
            for reader, each in kernels
        )
        return replace(program, kernels=tuple(finished))


def _is_portable(mnemonic: str) -> bool:
    """The rules are imported only for a text that has a mnemonic in small letters."""
    from sassmith.rules.portable import is_portable

    return is_portable(mnemonic)


def _encoding_errors(program: Program) -> list[Diagnostic]:
    """What assembling would report once the syntax is put right."""
    errors: list[Diagnostic] = []
    kernels = tuple(_encodable(kernel, program.target, errors) for kernel in program.kernels)
    try:
        encode_kernels(replace(program, kernels=kernels))
    except SassmithError as error:
        errors += error.diagnostics
    return errors


def _encodable(kernel: Kernel, target: str, errors: list[Diagnostic]) -> Kernel:
    """The kernel with stand-ins for its named registers and its missing control codes."""
    finder = UseFinder(load_target(target).table, Variables(kernel.variables))
    instructions = []
    for position, instruction in enumerate(kernel.instructions):
        operation = instruction.operation
        if kernel.variables and isinstance(operation, Operation):
            try:
                operation = finder.find(operation)[0]
            except InstructionError as error:
                errors.append(diagnose(kernel, position, error))
                operation = _PLACEHOLDER.operation
        instructions.append(
            replace(instruction, operation=operation, control=instruction.control or Control())
        )
    return replace(kernel, instructions=tuple(instructions), variables=())


def _place(diagnostic: Diagnostic) -> tuple[int, int, str]:
    location = diagnostic.location or Location("")
    return location.line, location.column, diagnostic.message


def _without_braces(parts: re.Match[str], control: Control | None, codec: Codec) -> str:
    """The line with spaces for the braces around a dual-issued pair, which only repeat its control code."""
    line, (first, last) = parts.string, parts.span(2)
    if parts[2].startswith("{"):
        if control and not codec.issues_with_next(control):
            raise InstructionError(
                f"the brace says that this instruction issues with the next, and {control} says otherwise",
                help="delete the brace, or write the stall 0 with no yield",
                span=(first, first + 1),
            )
        line = f"{line[:first]} {line[first + 1 :]}"
    text = line[first:last].rstrip()
    if text.endswith("}") and text.count("}") > text.count("{"):  # as nvdisasm has it, with no semicolon
        end = first + len(text)
    elif closing := _CLOSING_BRACE.match(line, last):
        end = closing.end()
    else:
        return line
    return f"{line[: end - 1]} {line[end:]}"
