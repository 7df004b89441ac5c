"""Reads the source of an assembler in maxas's tradition: maxas itself, KeplerAs and TuringAs.

Such a source has blocks in tags that declare names, and then lines of a control code and an instruction. A
`SourceDialect` holds all in which the assemblers differ.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from sassmith.diagnostics import Diagnostic, SassmithError
from sassmith.isa.control import Control
from sassmith.isa.errors import InstructionError
from sassmith.isa.operands import Integer, Keyword, RegisterFile, Relative
from sassmith.isa.operation import Operation
from sassmith.isa.reference import Reference
from sassmith.isa.syntax import locate, parse_operation
from sassmith.isa.table import Table
from sassmith.program.instruction import Instruction
from sassmith.program.kernel import Kernel, Listing, Parameter, Program
from sassmith.program.references import diagnose, undefined_names, with_operand
from sassmith.program.uses import UseFinder
from sassmith.program.variables import FIRST_VARIABLE, Variable, Variables
from sassmith.targets import Target
from sassmith.text.lines import MOST_ERRORS, check_brackets, split_lines

_TAG = re.compile(r"\s*<(/?)(\w+)>")
_COMMENT = re.compile(r"#|//")
_LABEL = re.compile(r"\s*([A-Za-z_]\w*):\s*$")
_STATEMENT = re.compile(r"\s*(\S+:\S+)\s+([^;]*)(;?)")
_HEAD = re.compile(r"(?:@\S+\s+)?\S*")
_NAME = re.compile(r"(?<![\w.])([A-Za-z_]\w*+(?:\.[xyz]\b)?)(?:\[(\d{1,9})\]|(?!\[0[xX]))")
_PHYSICAL = re.compile(r"[A-Z]")
_WORD_BYTES = 4


class NamedConstant(NamedTuple):
    """A name for some bytes of c[0x0]. `name[1]` is their second word."""

    address: int
    size: int


@dataclass(slots=True)
class SourceDeclarations:
    """What the blocks of a source have declared."""

    target: Target
    kernel: Kernel
    """The kernel so far, without its instructions."""
    names: dict[str, int | NamedConstant] = field(default_factory=dict)
    """The number of the register, or the constant, that each name stands for."""
    substitutions: dict[str, str] = field(default_factory=dict)
    """The text that takes the place of a word, before anything else is read."""
    aliases: dict[str, int] = field(default_factory=dict)
    """The names that count only if nothing else has them."""
    highest_register: int = -1
    """The highest register that the map gives out."""

    def declare(self, name: str, meaning: int | NamedConstant) -> None:
        if name in self.names:
            raise InstructionError(f"{name} is declared twice", help="rename one of them")
        self.names[name] = meaning

    def declare_variable(self, name: str, bank: int | None) -> None:
        """Declares a name whose register the allocator chooses."""
        variables = self.kernel.variables
        index = variables[-1].next_index if variables else FIRST_VARIABLE
        self.declare(name, index)
        variable = Variable(name, RegisterFile.GENERAL, index, bank=bank)
        self.kernel = replace(self.kernel, variables=(*variables, variable))

    def add_parameter(self, parameter: Parameter) -> None:
        self.kernel = replace(self.kernel, parameters=(*self.kernel.parameters, parameter))


class AssemblerSource(NamedTuple):
    program: Program
    unscheduled: frozenset[int]
    """The positions of the instructions whose stalls the source leaves to its assembler."""


@dataclass(frozen=True, slots=True)
class SourceDialect:
    """What is particular to one assembler's sources."""

    blocks: Mapping[str, Callable[[SourceDeclarations, str], None] | None]
    """For each tag, in small letters, the reader of one line of its block. A comment has none."""
    predefine: Callable[[SourceDeclarations], None]
    embedded_code: re.Pattern[str]
    """This pattern finds the code in another language that the assembler would run."""
    how_to_expand: str
    read_control: Callable[[str], Control]
    example_control: str
    readings: Callable[[Operation, Table], Iterable[Operation]]
    """Gives the tables' spellings that an operation may stand for. The first that has a form counts."""
    expand: Callable[[SourceDeclarations, str], list[str]] = lambda _, text: [text]
    """Gives the instructions that one stands for."""
    wrappers: Mapping[str, bool] = field(default_factory=dict)
    """The tags that stand round instructions, each with whether the assembler schedules those."""


def read_assembler_source(
    text: str, file: str, declarations: SourceDeclarations, dialect: SourceDialect
) -> AssemblerSource:
    reader = _SourceReader(text, file, declarations, dialect)
    kernel = reader.read()
    positions = (at for at, each in enumerate(kernel.instructions) if each.line in reader.unscheduled)
    return AssemblerSource(Program(declarations.target.name, (kernel,)), frozenset(positions))


class _SourceReader:
    def __init__(
        self, text: str, file: str, declarations: SourceDeclarations, dialect: SourceDialect
    ) -> None:
        self._dialect, self._declarations, self._table = dialect, declarations, declarations.target.table
        self._lines = [_COMMENT.split(line, maxsplit=1)[0].rstrip() for line in split_lines(text)]
        self._listing = Listing(file, self._lines)
        self._errors: list[Diagnostic] = []
        self._labels: dict[str, int] = {}
        self.unscheduled: set[int] = set()
        """The lines that the assembler would schedule."""

    def read(self) -> Kernel:
        self._dialect.predefine(self._declarations)
        statements = list(self._outside_blocks())
        self._stop_at_errors()
        self._variables = Variables(self._declarations.kernel.variables)
        self._finder = UseFinder(self._table, self._variables)
        instructions: list[Instruction] = []
        pending: tuple[str, ...] = ()
        for number in statements:
            try:
                if label := _LABEL.match(self._lines[number - 1]):
                    if self._labels.setdefault(label[1], number) != number:
                        raise InstructionError(f"the label {label[1]} is defined twice", help="rename one")
                    pending += (label[1],)
                else:
                    first, *rest = self._instructions(number)
                    instructions += [replace(first, labels=pending), *rest]
                    pending = ()
            except InstructionError as error:
                self._report(error, number)
        kernel = replace(
            self._declarations.kernel,
            instructions=tuple(instructions),
            end_labels=pending,
            listing=self._listing,
            line=1,
        )
        for position, instruction in enumerate(instructions):
            undefined = undefined_names(instruction, self._labels, ())
            self._errors += [diagnose(kernel, position, error) for error in undefined]
        self._stop_at_errors()
        return kernel

    def _outside_blocks(self) -> Iterator[int]:
        """Reads the blocks, and yields the numbers of the other lines that are not blank."""
        dialect, tag, opened = self._dialect, "", 0
        wrappers: list[tuple[str, int]] = []
        for number, line in enumerate(self._lines, 1):
            if not tag or dialect.blocks.get(tag):
                self._refuse_embedded_code(number)
            try:
                if not tag and (found := _TAG.match(line)):
                    name, line = found[2].lower(), line[found.end() :]
                    if name in dialect.wrappers and not line:
                        _nest(wrappers, name, number, closes=bool(found[1]))
                    else:
                        tag, opened = name, number
                        if tag not in dialect.blocks or found[1]:
                            known = ", ".join(f"<{each}>" for each in (*dialect.blocks, *dialect.wrappers))
                            raise InstructionError(
                                f"there is no block {found[0].strip()}", help=f"the blocks are {known}"
                            )
                if tag:
                    read = dialect.blocks.get(tag)
                    if line.lower().endswith(closing := f"</{tag}>"):
                        tag, line = "", line[: -len(closing)]
                    if read and line.strip():
                        read(self._declarations, line.strip())
                elif line:
                    if any(dialect.wrappers[name] for name, _ in wrappers):
                        self.unscheduled.add(number)
                    yield number
            except InstructionError as error:
                self._report(error, number)
        if tag in dialect.blocks:
            self._errors = []  # the lines after the block were taken for its own
        for name, number in [(tag, opened)] if tag in dialect.blocks else wrappers:
            self._report(InstructionError("this block has no end", help=f"close it with </{name}>"), number)

    def _refuse_embedded_code(self, number: int) -> None:
        if code := self._dialect.embedded_code.search(self._lines[number - 1].partition(";")[0]):
            message = "this source has embedded code, which sassmith never runs"
            place = self._listing.locate(number, *code.span())
            is_variable = code[0].startswith("$")  # maxas works these out only as it assembles
            advice = f"write its value in place of {code[0]}" if is_variable else self._dialect.how_to_expand
            raise SassmithError(Diagnostic(message, place, advice))

    def _instructions(self, number: int) -> list[Instruction]:
        line, dialect = self._lines[number - 1], self._dialect
        statement = _STATEMENT.match(line)
        if not statement or not statement[3]:
            raise InstructionError(
                "expected a label, or a control code, an instruction and a semicolon",
                help=f"write it as in `{dialect.example_control}  MOV R0, R1;`",
            )
        control = dialect.read_control(statement[1])
        written, column = statement[2].rstrip(), statement.start(2)
        # A finding points at the instruction, and only a .sass text may have a control code before it.
        self._lines[number - 1] = " " * column + line[column:]
        text = written
        operations = []
        try:
            check_brackets(written)
            for expanded in dialect.expand(self._declarations, written):
                text = expanded
                text = self._numbered(expanded)
                operations.append(self._respelt(self._with_label(parse_operation(text), expanded)))
        except InstructionError as error:
            start, end = locate(written, error if text == written else _without_span(error))
            message = self._variables.with_names(error.message)
            raise InstructionError(message, help=error.help, span=(column + start, column + end)) from None
        return [Instruction(operation, control, line=number) for operation in operations]

    def _respelt(self, operation: Operation) -> Operation:
        errors = []
        for reading in self._dialect.readings(operation, self._table):
            try:
                self._table.form_of(self._finder.find(reading)[0])
            except InstructionError as error:
                errors.append(error)
            else:
                return reading
        raise errors[0]

    def _numbered(self, written: str) -> str:
        """The instruction with a register or a constant for each declared name."""
        head = _HEAD.match(written)
        assert head, "the pattern matches the empty string"
        may_have_label = self._table.takes_labels(head[0].split()[-1].partition(".")[0]) if head[0] else False

        def meaning_of(use: re.Match[str]) -> str:
            name, word = use[1], int(use[2] or 0)
            meaning = self._declarations.names.get(name, self._declarations.aliases.get(name))
            if use.start() < head.end() or (may_have_label and use.end() == len(written)):
                return use[0]
            if meaning is None:
                if _PHYSICAL.match(name) or name == "desc":
                    return use[0]
                raise InstructionError(f"{name} is not declared", span=use.span())
            words = meaning.size // _WORD_BYTES if isinstance(meaning, NamedConstant) else 1
            if word >= words:
                raise InstructionError(f"{name} has {words} word{'s' * (words > 1)}", span=use.span())
            if isinstance(meaning, NamedConstant):
                return f"c[0x0][{meaning.address + word * _WORD_BYTES:#x}]"
            return f"R{meaning}"

        return _NAME.sub(meaning_of, written)

    def _with_label(self, operation: Operation, written: str) -> Operation:
        """The operation with a reference for its bare label."""
        index = len(operation.operands) - 1
        if index < 0 or not self._table.takes_relative(operation, index):
            return operation
        last = operation.operands[index]
        if isinstance(last, Integer | Relative):
            raise InstructionError("this takes a label, and not a number", operand=index)
        name = last.name if isinstance(last, Keyword) else written.replace(",", " ").split()[-1]
        return with_operand(operation, index, Reference(name))

    def _report(self, error: InstructionError, number: int) -> None:
        self._errors.append(
            Diagnostic(error.message, self._listing.locate(number, *(error.span or ())), error.help)
        )

    def _stop_at_errors(self) -> None:
        if self._errors:
            raise SassmithError(self._errors[:MOST_ERRORS])


def _nest(open_tags: list[tuple[str, int]], tag: str, line: int, *, closes: bool) -> None:
    if not closes:
        open_tags.append((tag, line))
    elif not open_tags or open_tags.pop()[0] != tag:
        raise InstructionError(f"this </{tag}> closes nothing", help=f"open it with <{tag}>")


def _without_span(error: InstructionError) -> InstructionError:
    """The error without its columns, which count in a text whose names have been replaced."""
    return InstructionError(error.message, help=error.help, operand=error.operand, modifier=error.modifier)
