"""The labels and symbols that a kernel's operands name, and the check that they exist."""

from __future__ import annotations

from collections.abc import Collection, Container, Iterable, Iterator

from sassmith.diagnostics import Diagnostic
from sassmith.isa.errors import InstructionError
from sassmith.isa.operands import Memory, Operand
from sassmith.isa.operation import Operation
from sassmith.isa.reference import Reference
from sassmith.program.container import NO_SYMBOL
from sassmith.program.instruction import Instruction, MarkKind
from sassmith.program.kernel import END, Kernel, Program


def references_in(operation: Operation) -> list[tuple[int, Reference]]:
    """Each label or symbol that an operation names, with the position of the operand that holds it."""
    found = []
    for index, operand in enumerate(operation.operands):
        inner = operand.offset if type(operand) is Memory else operand
        if type(inner) is Reference:
            found.append((index, inner))
    return found


def with_operand(old: Operation, index: int, operand: Operand) -> Operation:
    operands = list(old.operands)
    operands[index] = operand
    return Operation(old.mnemonic, old.modifiers, tuple(operands), old.guard, old.hidden)


def symbol_names(program: Program) -> set[str]:
    symbols = program.container.symbols if program.container else ()
    declared = (name for kernel in program.kernels for name in (kernel.name, *externs_of(kernel)))
    return {NO_SYMBOL, *(symbol.name for symbol in symbols), *declared}


def externs_of(kernel: Kernel) -> list[str]:
    """The symbols that the kernel's `.externs` says another file defines."""
    return [each for each in kernel.attribute("externs") or () if isinstance(each, str)]


def undefined_names(
    instruction: Instruction, labels: Collection[str], symbols: Container[str]
) -> Iterator[InstructionError]:
    operation = instruction.operation
    for index, reference in references_in(operation) if isinstance(operation, Operation) else ():
        if reference.name not in symbols and reference.name not in labels and reference.name != END:
            yield undefined_label(reference.name, labels, index)
        if reference.label and reference.label not in labels and reference.label != END:
            yield undefined_label(reference.label, labels, index)
    for mark in instruction.marks:
        if mark.kind is MarkKind.TARGETS:
            yield from (undefined_label(str(name), labels) for name in mark.values if name not in labels)
        elif mark.kind is MarkKind.RELOCATION and mark.values[1] not in symbols:
            yield InstructionError(f"there is no symbol {mark.values[1]}", help="declare it with .symbol")


def undefined_label(name: str, labels: Iterable[str], operand: int | None = None) -> InstructionError:
    import difflib

    nearest = difflib.get_close_matches(name, list(labels)[:1000], 1)
    advice = f"write `{name}:` before an instruction of this kernel"
    help = f"did you mean {nearest[0]}? If not, {advice}" if nearest else advice
    return InstructionError(f"the label {name} is not defined", help=help, operand=operand)


def diagnose(kernel: Kernel, position: int, error: InstructionError) -> Diagnostic:
    """An error about one instruction, placed in its file, or failing that, in its kernel."""
    instruction = kernel.instructions[position]
    location = kernel.locate(instruction, error)
    place = "" if location else f"{kernel.name}, instruction {position} ({instruction.operation}): "
    return Diagnostic(place + error.message, location, error.help)
