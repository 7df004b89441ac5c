"""Named registers: ordinary registers with indices beyond any that a machine has."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from sassmith.isa.operands import Memory, Operand, Register, RegisterFile
from sassmith.isa.operation import Operation
from sassmith.isa.reference import REFERENCE

FIRST_VARIABLE = 1024
"""A register with at least this index is a word of a `Variable`."""

VARIABLE_STEP = 8
"""Every variable's index is a multiple of this, so that its words are as aligned as their offsets."""

VARIABLE_FILES = (
    RegisterFile.GENERAL,
    RegisterFile.UNIFORM,
    RegisterFile.PREDICATE,
    RegisterFile.UNIFORM_PREDICATE,
    RegisterFile.BARRIER,
)
"""The files that may hold a variable."""

WORD_NAMES = {2: ("lo", "hi"), 4: ("x", "y", "z", "w")}

_NUMBERED = re.compile(rf'{REFERENCE}|"(?:[^"\\]|\\.)*"|(?<![\w.$%])(U?[RP]|B)(\d{{4,9}})\b')


@dataclass(frozen=True, slots=True)
class Variable:
    """Declares the registers `index` to `index + width - 1` of a file.

    Each word is allocated by itself, except that words which an instruction uses as a vector stay together.
    """

    name: str
    file: RegisterFile
    index: int
    width: int = 1
    align: int = 1
    """The words in one element: 2 for a 64-bit value or an array of them. A run starts at a multiple."""
    pinned: int | None = None
    """The physical register of the first word. The others follow it."""
    bank: int | None = None
    """The bank of the first word. The others alternate from it."""
    consecutive: bool = False
    """Whether all the words form one run."""
    origin: int | None = None
    """The physical register that the first word was lifted from, where the allocator leaves it if it can."""

    @property
    def next_index(self) -> int:
        """The first index that another variable may have."""
        return self.index + -(-self.width // VARIABLE_STEP) * VARIABLE_STEP

    def spell(self, offset: int, *, whole: bool = False) -> str:
        """One word as the text names it. With `whole`, an element stands for its first word."""
        element, word = divmod(offset, self.align)
        name = f"{self.name}[{element}]" if self.width > self.align else self.name
        if self.align == 1 or (whole and not word):
            return name
        return f"{name}.{WORD_NAMES[self.align][word]}" if self.align in WORD_NAMES else f"{name}[{word}]"


class Variables:
    """A kernel's variables, looked up by the registers that they cover."""

    def __init__(self, variables: Iterable[Variable]) -> None:
        self._by_step = {
            (variable.file, index // VARIABLE_STEP): variable
            for variable in variables
            for index in range(variable.index, variable.next_index, VARIABLE_STEP)
        }

    def covering(self, file: RegisterFile, index: int) -> Variable | None:
        variable = self._by_step.get((file, index // VARIABLE_STEP))
        return variable if variable and index < variable.index + variable.width else None

    def with_names(self, text: str) -> str:
        """An instruction's text or a message about it, with names in place of R1024 and its like."""

        def name(match: re.Match[str]) -> str:
            variable = self.covering(RegisterFile(match[1]), int(match[2])) if match[1] else None
            return variable.spell(int(match[2]) - variable.index, whole=True) if variable else match[0]

        return _NUMBERED.sub(name, text)


def registers_of(operand: Operand) -> tuple[Register, ...]:
    if type(operand) is Register:
        return (operand,)
    if type(operand) is Memory:
        return tuple(
            part for part in (operand.selector, operand.base, operand.uniform) if type(part) is Register
        )
    return ()


def rename_operand(operand: Operand, rename: Callable[[Register], Register]) -> Operand:
    if type(operand) is Register:
        return rename(operand)
    if type(operand) is not Memory:
        return operand
    selector = rename(operand.selector) if type(operand.selector) is Register else operand.selector
    base, uniform = operand.base and rename(operand.base), operand.uniform and rename(operand.uniform)
    return Memory(operand.space, selector, base, uniform, operand.offset, operand.style)


def rename_operation(operation: Operation, rename: Callable[[Register], Register]) -> Operation:
    operands = tuple([rename_operand(operand, rename) for operand in operation.operands])
    guard = operation.guard and rename(operation.guard)
    return Operation(operation.mnemonic, operation.modifiers, operands, guard, operation.hidden)
