"""Parses a block of inline SASS, and works out what it reads, writes and needs.

PTX does not say which operands are inputs. They are registers, so a word is an input if the block may read it
before writing it, and an output if the block may write it.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from sassmith.codegen.registers.limits import registers_in_use
from sassmith.codegen.registers.variables import tuples_as_written
from sassmith.diagnostics import Diagnostic, SassmithError
from sassmith.inline.ptx import COMMENT, OPERAND, BlockText
from sassmith.inline.sources import LISTING, OPERAND_NAME, Places
from sassmith.ir import Function, build_function, pressure
from sassmith.ir.calls import STACK_POINTER
from sassmith.ir.construction import cut_blocks
from sassmith.ir.function import Cfg
from sassmith.ir.words import Touch, Words
from sassmith.isa.operands import ZERO, Register, RegisterFile, renumbered
from sassmith.isa.operation import Operation
from sassmith.isa.syntax import parse_operation
from sassmith.machine.model import Machine
from sassmith.program.flow import find_flow
from sassmith.program.instruction import Instruction, Mark, MarkKind
from sassmith.program.kernel import Kernel
from sassmith.program.references import references_in
from sassmith.program.registers import members
from sassmith.program.variables import (
    FILE_SIZES,
    FIRST_VARIABLE,
    WORD_NAMES,
    Variable,
    Variables,
    registers_of,
    rename_operation,
)
from sassmith.semantics import Shared, Transfer, properties_of
from sassmith.text.names import DECLARATIONS
from sassmith.text.parser import parse_program

GENERAL, PREDICATE = RegisterFile.GENERAL, RegisterFile.PREDICATE

_WIDTHS = {"pred": 1} | {
    kind: width
    for width, kinds in (
        (1, "b16 s16 u16 b32 s32 u32 f32 f16x2"),
        (2, "b64 s64 u64 f64"),
        (4, "b128"),
    )
    for kind in kinds.split()
}
_STATEMENT = re.compile(r"[^;\s](?:[^;\n]*[^;\s])?")
_DIRECTIVE = re.compile(r"(?:[\w.$]+:\s*)*\.(\w+)\b(?!:)")
_VECTOR = re.compile(rf"\{{\s*{OPERAND.pattern}(?:\s*,\s*{OPERAND.pattern})*\s*\}}")
_USE = re.compile(rf"{_VECTOR.pattern}|(?P<register>{OPERAND.pattern})(?:\.(?P<word>lo|hi|[xyzw])\b)?")
_KERNEL = "inline__block"
_WITHIN = (None, Transfer.BRANCH, Transfer.EXIT, Transfer.TRAP, Transfer.BREAKPOINT)


class BlockOperand(NamedTuple):
    """A word of a PTX register, and the block's register that holds it."""

    operand: int
    """The number of the PTX register, in the order in which the block first names them."""
    word: int
    register: Register


@dataclass(frozen=True, eq=False)
class InlineBlock:
    """A parsed block. Copies that differ only in their PTX registers share one."""

    instructions: tuple[Instruction, ...]
    """Their registers are words of the `variables`, or physical where the author pinned them."""
    end_labels: tuple[str, ...]
    variables: tuple[Variable, ...]
    inputs: tuple[BlockOperand, ...]
    outputs: tuple[BlockOperand, ...]
    unset: tuple[Register, ...]
    """The author's registers that some path reads before it writes them."""
    clobbers: tuple[Register, ...]
    """The physical registers that it writes."""
    registers: int
    """The most general registers that are live in it at once."""
    predicates: int
    branches: bool
    can_be_guarded: bool
    """Whether to guard each instruction is the same as to branch round them all."""
    touches_memory: bool
    line: int
    """The line of the listing that stands for the whole block."""


class BlockParser:
    def __init__(self, machine: Machine, places: Places) -> None:
        self._machine, self._places = machine, places
        self._known: dict[object, InlineBlock] = {}

    def parse(self, text: BlockText) -> tuple[InlineBlock, list[str]]:
        """The block, and the PTX registers that are its operands."""
        if not text.is_closed:
            problem = "this block of SASS has no closing brace"
            raise SassmithError(Diagnostic(problem, self._places.of(text), "end it with }"))
        body = re.sub(COMMENT, lambda found: re.sub(r"[^\n]", " ", found[0]), text.body)
        registers = list(dict.fromkeys(OPERAND.findall(body)))
        numbered = OPERAND.sub(lambda found: f"%{registers.index(found[0])}", body)
        key = numbered, text.source, *map(text.types.get, registers)
        if key not in self._known:
            self._known[key] = _Reader(text, body, registers, self._machine, self._places).read()
        return self._known[key], registers


class _Reader:
    def __init__(
        self, text: BlockText, body: str, registers: list[str], machine: Machine, places: Places
    ) -> None:
        self._text, self._body, self._registers = text, body, registers
        self._machine, self._places = machine, places
        self._vectors: list[list[tuple[str, int]]] = []
        """The PTX register and word that each word of each operand's variable holds."""

    def read(self) -> InlineBlock:
        kernel = self._parse()
        words = Words(kernel, self._machine)
        self._refuse_instructions(kernel, words)
        named = {variable.name: variable for variable in kernel.variables}
        operands = [
            BlockOperand(self._registers.index(name), word, Register(variable.file, variable.index + offset))
            for number, vector in enumerate(self._vectors)
            for variable in [named[f"{OPERAND_NAME}{number}"]]
            for offset, (name, word) in enumerate(vector)
        ]
        written = {Register(*words.names[word]) for touch in words.touches for word in touch.writes}
        outputs = [each for each in operands if each.register in written]
        self._refuse_two_homes(outputs, operands)
        whole = _with_ending(kernel, [each.register for each in outputs])
        function = build_function(whole, self._machine)
        tuples_as_written(function)
        live = _live_at_start(whole, self._machine)
        unset = sorted(live - {each.register for each in operands}, key=str)
        variables = Variables(kernel.variables)
        for register in unset:
            if register.index < FIRST_VARIABLE or register not in written:
                raise self._never_written(function, register)
        pinned = {_physical(each, variables) for each in written} | {
            _physical(each, variables) for each in unset
        }
        shapes = [touch.shape for touch in words.touches]
        branches = any(shape.properties.transfer is Transfer.BRANCH for shape in shapes)
        effects = [
            shape.effect.uses | shape.effect.changes for shape in shapes if not _steers(shape.template)
        ]
        return InlineBlock(
            instructions=tuple(_marked(each, variables) for each in kernel.instructions),
            end_labels=kernel.end_labels,
            variables=tuple(each for each in kernel.variables if each.pinned is None),
            inputs=tuple(each for each in operands if each.register in live),
            outputs=tuple(outputs),
            unset=tuple(_physical(each, variables) for each in unset),
            clobbers=tuple(sorted((each for each in pinned if each.index < FIRST_VARIABLE), key=str)),
            registers=max(registers_in_use(function)),
            predicates=max(pressure(function, PREDICATE)),
            branches=branches,
            can_be_guarded=not branches and all(map(_can_be_guarded, words.touches, kernel.instructions)),
            touches_memory=any(each & Shared.MEMORY for each in effects),
            line=kernel.line,
        )

    def _parse(self) -> Kernel:
        statements = list(_STATEMENT.finditer(self._body))
        self._refuse(list(self._wrong_words(statements)))
        for use in sorted(_USE.finditer(self._body), key=lambda use: bool(use["register"])):
            self._place_of(use)
        head = [f".target {self._machine.target.name}", f".kernel {_KERNEL}", *self._declarations()]
        lines = [(line, (0, 0)) for line in head]
        lines += [(_USE.sub(self._place_of, each[0]), each.span()) for each in statements]
        names = [[self._spelled(*word) for word in vector] for vector in self._vectors]
        first = self._places.add(self._text, lines, names)
        (kernel,) = parse_program("\n" * (first - 1) + "\n".join(line for line, _ in lines), LISTING).kernels
        if not kernel.instructions:
            self._refuse([("this block of SASS has no instruction", (0, 0), "delete it")])
        return kernel

    def _wrong_words(self, statements: Sequence[re.Match[str]]) -> Iterator[tuple[str, tuple[int, int], str]]:
        for each in statements:
            if (directive := _DIRECTIVE.match(each[0])) and directive[1] not in DECLARATIONS:
                help = f"its directives are {', '.join(f'.{name}' for name in DECLARATIONS)}"
                yield f"a block of SASS cannot have .{directive[1]}", each.span(), help
        for use in _USE.finditer(self._body):
            for name in OPERAND.findall(use[0]):
                kind = self._text.types.get(name)
                if kind is None:
                    help = "an operand is %0, %1 and so on; a special register is read with S2R"
                    yield f"{name} is no operand", use.span(), help
                elif kind not in _WIDTHS or (kind == "pred" and not use["register"]):
                    yield f"an operand of type .{kind} cannot stand here", use.span(), "pass 32-bit words"
                elif use["word"] and use["word"] not in WORD_NAMES.get(_WIDTHS[kind], ()):
                    help = 'an "l" or "d" operand has .lo and .hi, and a "q" operand .x, .y, .z and .w'
                    yield f"this operand has no word .{use['word']}", use.span(), help

    def _place_of(self, use: re.Match[str]) -> str:
        """The word of a variable that stands for an operand or a vector. A new one gets a variable."""
        words = [(name, n) for name in OPERAND.findall(use[0]) for n in range(self._width(name))]
        inside = WORD_NAMES[len(words)].index(use["word"]) if use["word"] else 0
        for number, vector in enumerate(self._vectors):
            for offset in range(0, len(vector), len(words)):
                if vector[offset : offset + len(words)] == words:
                    return f"{OPERAND_NAME}{number}" + f"[{offset + inside}]" * (len(vector) > 1)
        self._vectors.append(words)
        return self._place_of(use)

    def _declarations(self) -> Iterator[str]:
        for number, vector in enumerate(self._vectors):
            kind = "pred" if self._text.types[vector[0][0]] == "pred" else "reg"
            yield f".{kind} {OPERAND_NAME}{number}[{len(vector)}]"

    def _width(self, name: str) -> int:
        return _WIDTHS[self._text.types[name]]

    def _spelled(self, name: str, word: int) -> str:
        return f"{name}.{WORD_NAMES[self._width(name)][word]}" if self._width(name) > 1 else name

    def _refuse(self, problems: Sequence[tuple[str, tuple[int, int], str]]) -> None:
        if problems:
            place = self._places.of
            raise SassmithError(Diagnostic(what, place(self._text, at), help) for what, at, help in problems)

    def _refuse_instructions(self, kernel: Kernel, words: Words) -> None:
        errors = []
        variables, labels = Variables(kernel.variables), kernel.label_positions().keys() - {_KERNEL}
        for instruction, (shape, _, writes, _) in zip(kernel.instructions, words.touches, strict=True):
            written = {_physical(Register(*words.names[word]), variables) for word in writes}
            names = {reference.name for _, reference in references_in(shape.template)}
            if shape.properties.transfer not in _WITHIN or shape.properties.is_absolute or names - labels:
                problem = "a block of SASS may branch only to its own labels", "make the call in C++"
            elif shape.properties.sets_register_limit:
                problem = "the compiler has to know of a change of the register limit", "use PTX's setmaxnreg"
            elif Register(GENERAL, STACK_POINTER) in written:
                problem = f"R{STACK_POINTER} is the stack pointer", "use another register"
            else:
                continue
            errors.append(Diagnostic(problem[0], kernel.locate(instruction), problem[1]))
        if errors:
            raise SassmithError(errors)

    def _refuse_two_homes(self, outputs: Sequence[BlockOperand], operands: Sequence[BlockOperand]) -> None:
        """A word that is only read is copied to each of its vectors."""
        for output in outputs:
            if sum(each[:2] == output[:2] for each in operands) > 1:
                name = self._registers[output.operand]
                span = next(
                    use.span() for use in _VECTOR.finditer(self._body) if name in OPERAND.findall(use[0])
                )
                problem = "an operand that the block writes has two different places in its vectors"
                self._refuse([(problem, span, "copy it to a register of the block")])

    def _never_written(self, function: Function, register: Register) -> SassmithError:
        position, value = next(
            (position, value)
            for position, node in enumerate(function.nodes)
            for value in node.sources
            if value and function.homes[value][:2] == (register.file, register.index)
        )
        message = f"{function.name_of(value)} is read before the block writes it"
        return function.error(position, message, "the compiler's values reach a block only as its operands")


def _with_ending(kernel: Kernel, outputs: Sequence[Register]) -> Kernel:
    """The block as a kernel that uses its outputs."""
    lines = [f"STS [RZ], {each}" if each.file is GENERAL else f"@{each} STS [RZ], RZ" for each in outputs]
    operations = [*map(parse_operation, lines), Operation("EXIT")]
    first, *rest = (Instruction(each, line=kernel.line) for each in operations)
    ending = replace(first, labels=kernel.end_labels), *rest
    return replace(kernel, instructions=(*kernel.instructions, *ending), end_labels=())


def _live_at_start(kernel: Kernel, machine: Machine) -> set[Register]:
    words = Words(kernel, machine)
    ranges, blocks = cut_blocks(kernel, find_flow(kernel))
    live = (Register(*words.names[word]) for word in members(words.live_in(Cfg(blocks), ranges)[0][1]))
    return {each for each in live if each.index != ZERO}


def _physical(register: Register, variables: Variables) -> Register:
    """The register that a word is pinned to, or else the word itself."""
    variable = variables.covering(register.file, register.index)
    if variable is None or variable.pinned is None:
        return register
    return renumbered(register, variable.pinned + register.index - variable.index)


def _marked(instruction: Instruction, variables: Variables) -> Instruction:
    """The instruction on its pinned registers, with marks for what its author has fixed."""
    assert isinstance(instruction.operation, Operation)
    operation = rename_operation(instruction.operation, lambda each: _physical(each, variables))
    operands = (*operation.operands, *filter(None, [operation.guard]))
    named = [each for operand in operands for each in registers_of(operand) if each.index != ZERO]
    declared = [variables.covering(each.file, each.index) for each in named if each.file in FILE_SIZES]
    fixed = {
        MarkKind.FIXED_CODE: instruction.control or any(each.style.reuse for each in named),
        MarkKind.FIXED_REGISTERS: any(
            not each or each.bank is not None or each.consecutive for each in declared
        ),
    }
    return replace(instruction, operation=operation, marks=tuple(Mark(kind) for kind in fixed if fixed[kind]))


def _steers(operation: Operation) -> bool:
    properties = properties_of(operation)
    return properties.transfer is Transfer.BRANCH or bool(properties.convergence)


def _can_be_guarded(touch: Touch, instruction: Instruction) -> bool:
    shape = touch.shape
    return (
        not (shape.is_guarded or shape.implicit or instruction.control or instruction.labels)
        and shape.stays_in_its_lane
        and all(part.file in (GENERAL, PREDICATE) for part in shape.parts if part.written)
    )
