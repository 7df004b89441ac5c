"""Parses the text of a block as a kernel of its own, in which each operand is a word of a variable."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from sassmith.diagnostics import Diagnostic, SassmithError
from sassmith.inline.ptx import OPERAND, BlockText
from sassmith.inline.sources import LISTING, OPERAND_NAME, Places
from sassmith.isa.operands import Register
from sassmith.program.kernel import Kernel
from sassmith.program.variables import WORD_NAMES
from sassmith.text.names import DECLARATIONS
from sassmith.text.parser import parse_program

_WIDTHS = {
    kind: width
    for width, kinds in ((1, "pred b16 s16 u16 b32 s32 u32 f32 f16x2"), (2, "b64 s64 u64 f64"), (4, "b128"))
    for kind in kinds.split()
}
_STATEMENT = re.compile(r"[^;\s](?:[^;\n]*[^;\s])?")
_DIRECTIVE = re.compile(r"(?:[\w.$]+:\s*)*\.(\w+)\b(?!:)")
_VECTOR = rf"\{{\s*{OPERAND.pattern}(?:\s*,\s*{OPERAND.pattern})*\s*\}}"
_USE = re.compile(rf"{_VECTOR}|(?P<register>{OPERAND.pattern})(?:\.(?P<word>lo|hi|[xyzw])\b)?")
_ADDRESS = re.compile(
    r"(?:desc\[(?P<descriptor>UR\d+)\]|(?<!\]))\[\s*(?P<base>[\w%$]+(?:\[\d+\])?)\.64(?=\s*(?:\]|[+-][\s-]*\d))"
)
_BANK = re.compile(rf"({OPERAND.pattern})\s+(bank\s*=\s*\w+)")
_BANKS = re.compile(rf"\.reg\s+{_BANK.pattern}(?:\s*,\s*{_BANK.pattern})*")
_KERNEL = "inline__block"
_Problem = tuple[str, tuple[int, int], str]
"""A message, the part of the body that it is about, and the way out."""


class BlockOperand(NamedTuple):
    """A word of a PTX register, and the block's register that holds it."""

    operand: int
    """The PTX register's place in `BlockText.registers`."""
    word: int
    register: Register


def parse_block(text: BlockText, target: str, places: Places) -> tuple[Kernel, list[BlockOperand]]:
    """An operand that is in several vectors has a register in each."""
    return _BlockParser(text, places).parse(target)


class _BlockParser:
    def __init__(self, text: BlockText, places: Places) -> None:
        self._text, self._code, self._places = text, text.code, places
        self._vectors: list[list[tuple[str, int]]] = []
        """The PTX register and word that each word of each operand's variable holds."""

    def parse(self, target: str) -> tuple[Kernel, list[BlockOperand]]:
        if not self._text.is_closed:
            self._refuse([("this block of SASS has no closing brace", (0, 0), "end it with }")])
        statements = list(_STATEMENT.finditer(self._code))
        self._refuse(list(self._wrong_words(statements)))
        for use in sorted(_USE.finditer(self._code), key=lambda use: bool(use["register"])):
            self._variable_for(use)
        lines = [(f".target {target}", (0, 0)), (f".kernel {_KERNEL}", (0, 0))]
        lines += self._declarations([each for each in statements if _BANKS.fullmatch(each[0])])
        for each in (each for each in statements if not _BANKS.fullmatch(each[0])):
            lines.append(
                (_USE.sub(self._variable_for, _ADDRESS.sub(self._plain_address, each[0])), each.span())
            )
        first = self._places.add(
            self._text, lines, [[self._spelled(*word) for word in each] for each in self._vectors]
        )
        (kernel,) = parse_program("\n" * (first - 1) + "\n".join(line for line, _ in lines), LISTING).kernels
        if not kernel.instructions:
            self._refuse([("this block of SASS has no instruction", (0, 0), "delete it")])
        named, registers = {variable.name: variable for variable in kernel.variables}, self._text.registers
        return kernel, [
            BlockOperand(registers.index(name), word, Register(variable.file, variable.index + offset))
            for number, vector in enumerate(self._vectors)
            for variable in [named[f"{OPERAND_NAME}{number}"]]
            for offset, (name, word) in enumerate(vector)
        ]

    def _wrong_words(self, statements: Sequence[re.Match[str]]) -> Iterator[_Problem]:
        for each in statements:
            if (directive := _DIRECTIVE.match(each[0])) and directive[1] not in DECLARATIONS:
                help = f"its directives are {', '.join(f'.{name}' for name in DECLARATIONS)}"
                yield f"a block of SASS cannot have .{directive[1]}", each.span(), help
            elif directive and OPERAND.search(each[0]) and not _BANKS.fullmatch(each[0]):
                help = "write `.reg %0 bank=1, %1 bank=0` as a statement of its own"
                yield "all that can be declared of an operand is its bank", each.span(), help
        for use in _USE.finditer(self._code):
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

    def _variable_for(self, use: re.Match[str]) -> str:
        """The word of a variable that stands for an operand or a vector. A new one gets a variable."""
        words = [(name, n) for name in OPERAND.findall(use[0]) for n in range(self._width(name))]
        inside = WORD_NAMES[len(words)].index(use["word"]) if use["word"] else 0
        for number, vector in enumerate(self._vectors):
            for offset in range(0, len(vector), len(words)):
                if vector[offset : offset + len(words)] == words:
                    return f"{OPERAND_NAME}{number}" + f"[{offset + inside}]" * (len(vector) > 1)
        self._vectors.append(words)
        return self._variable_for(use)

    def _plain_address(self, address: re.Match[str]) -> str:
        """`[x.64]`, and `desc[UR4][x.64]` as a listing has it, become `[x]`, which needs no descriptor.

        Where the compiler keeps the launch's descriptor is not known. One that the block sets is left alone.
        """
        is_set = address["descriptor"] and re.search(rf"(?<!\[){address['descriptor']}\b", self._code)
        return address[0] if is_set else f"[{address['base']}"

    def _declarations(self, banking: Sequence[re.Match[str]]) -> Iterator[tuple[str, tuple[int, int]]]:
        """Each operand's variable, with the bank that a statement gives it, and where that stands."""
        banks: dict[str, tuple[str, tuple[int, int]]] = {}
        for statement in banking:
            for name, bank in _BANK.findall(statement[0]):
                if [(name, 0)] not in self._vectors:
                    problem = "an operand that is, or is part of, a wide one has the banks of its place"
                    self._refuse([(problem, statement.span(), "leave its bank out")])
                # The compiler gives one register to inputs that have one value; the first bank then holds.
                banks.setdefault(name, (bank, statement.span()))
        for number, vector in enumerate(self._vectors):
            kind = "pred" if self._text.types[vector[0][0]] == "pred" else "reg"
            bank, place = banks.get(vector[0][0], ("", (0, 0)))
            yield f".{kind} {OPERAND_NAME}{number}[{len(vector)}] {bank}".rstrip(), place

    def _width(self, name: str) -> int:
        return _WIDTHS[self._text.types[name]]

    def _spelled(self, name: str, word: int) -> str:
        return f"{name}.{WORD_NAMES[self._width(name)][word]}" if self._width(name) > 1 else name

    def _refuse(self, problems: Sequence[_Problem]) -> None:
        if problems:
            place = self._places.of
            raise SassmithError(Diagnostic(what, place(self._text, at), help) for what, at, help in problems)
