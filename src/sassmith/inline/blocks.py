"""Works out what a block of inline SASS reads, writes and needs.

PTX does not say which operands are inputs. They are registers, so a word is an input if the block may read it
before writing it, and an output if the block may write it.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

from sassmith.codegen.registers.limits import registers_in_use
from sassmith.codegen.registers.variables import tuples_as_written
from sassmith.diagnostics import Diagnostic, SassmithError
from sassmith.inline.parsing import BlockOperand, parse_block
from sassmith.inline.ptx import BlockText
from sassmith.inline.sources import Places
from sassmith.ir import Function, build_function, pressure
from sassmith.ir.calls import STACK_POINTER
from sassmith.ir.construction import cut_blocks
from sassmith.ir.function import Cfg
from sassmith.ir.words import Words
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
    FIRST_VARIABLE,
    VARIABLE_FILES,
    Variable,
    Variables,
    registers_of,
    rename_operation,
)
from sassmith.semantics import Properties, Shared, Transfer
from sassmith.targets import Target

GENERAL, PREDICATE = RegisterFile.GENERAL, RegisterFile.PREDICATE

_WITHIN = (None, Transfer.BRANCH, Transfer.EXIT, Transfer.TRAP, Transfer.BREAKPOINT)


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
    touches_memory: bool
    line: int
    """The line of the listing that stands for the whole block."""


def read_blocks(texts: Sequence[BlockText], machine: Machine, places: Places) -> list[InlineBlock]:
    """Raises one error with all that is wrong in them."""
    known: dict[object, InlineBlock | None] = {}
    errors: list[Diagnostic] = []
    blocks: list[InlineBlock] = []
    for text in texts:
        if (key := text.shape) not in known:
            try:
                known[key] = _analyze(*parse_block(text, machine.target.name, places), machine)
            except SassmithError as error:
                known[key] = None
                errors += error.diagnostics
        blocks += filter(None, [known[key]])
    if errors:
        raise SassmithError(errors)
    return blocks


def _analyze(kernel: Kernel, operands: Sequence[BlockOperand], machine: Machine) -> InlineBlock:
    words, variables = Words(kernel, machine), Variables(kernel.variables)
    _refuse_instructions(kernel, words, machine.target)
    written = {Register(*words.names[word]) for touch in words.touches for word in touch.writes}
    outputs = [each for each in operands if each.register in written]
    if any(sum(each[:2] == output[:2] for each in operands) > 1 for output in outputs):
        problem = "an operand that this block writes has two different places in its vectors"
        raise SassmithError(Diagnostic(problem, kernel.location, "copy it to a register of the block"))
    whole = _with_ending(kernel, [each.register for each in outputs])
    function = build_function(whole, machine)
    tuples_as_written(function)
    live = _live_at_start(whole, machine)
    unset = sorted(live - {each.register for each in operands}, key=str)
    for register in unset:
        if register.index < FIRST_VARIABLE or register not in written:
            raise _never_written(function, register)
    placed = {_physical(each, variables) for each in written}
    shapes = [touch.shape for touch in words.touches]
    branches = any(shape.properties.transfer is Transfer.BRANCH for shape in shapes)
    effects = [shape.effect.uses | shape.effect.changes for shape in shapes if not _steers(shape.properties)]
    return InlineBlock(
        instructions=tuple(_marked(each, variables) for each in kernel.instructions),
        end_labels=kernel.end_labels,
        variables=tuple(each for each in kernel.variables if each.pinned is None),
        inputs=tuple(each for each in operands if each.register in live),
        outputs=tuple(outputs),
        unset=tuple(_physical(each, variables) for each in unset),
        clobbers=tuple(sorted((each for each in placed if each.index < FIRST_VARIABLE), key=str)),
        registers=max(registers_in_use(function)),
        predicates=max(pressure(function, PREDICATE)),
        branches=branches,
        touches_memory=any(each & Shared.MEMORY for each in effects),
        line=kernel.line,
    )


def _refuse_instructions(kernel: Kernel, words: Words, target: Target) -> None:
    errors = []
    variables, labels = Variables(kernel.variables), kernel.label_positions().keys() - {kernel.name}
    for instruction, (shape, _, writes, _) in zip(kernel.instructions, words.touches, strict=True):
        written = {_physical(Register(*words.names[word]), variables) for word in writes}
        names = {reference.name for _, reference in references_in(shape.template)}
        if shape.properties.transfer not in _WITHIN or shape.properties.is_absolute or names - labels:
            problem = "a block of SASS may branch only to its own labels", "make the call in C++"
        elif target.is_pre_volta and _steers(shape.properties):
            problem = f"on {target} a block of SASS cannot branch", "use guards, or branch in C++"
        elif shape.properties.sets_register_limit:
            problem = "the compiler has to know of a change of the register limit", "use PTX's setmaxnreg"
        elif Register(GENERAL, STACK_POINTER) in written:
            problem = f"R{STACK_POINTER} is the stack pointer", "use another register"
        else:
            continue
        errors.append(Diagnostic(problem[0], kernel.locate(instruction), problem[1]))
    if errors:
        raise SassmithError(errors)


def _never_written(function: Function, register: Register) -> SassmithError:
    position = next(
        (
            position
            for position, node in enumerate(function.nodes)
            if any(
                value and function.homes[value][:2] == (register.file, register.index)
                for value in node.sources
            )
        ),
        0,
    )
    message = f"{function.variables.with_names(register.name)} is read before the block writes it"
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
    declared = [variables.covering(each.file, each.index) for each in named if each.file in VARIABLE_FILES]
    fixed = {
        MarkKind.FIXED_CODE: instruction.control or any(each.style.reuse for each in named),
        MarkKind.FIXED_REGISTERS: any(
            not each or each.bank is not None or each.consecutive for each in declared
        ),
    }
    return replace(instruction, operation=operation, marks=tuple(Mark(kind) for kind in fixed if fixed[kind]))


def _steers(properties: Properties) -> bool:
    return properties.transfer is Transfer.BRANCH or bool(properties.convergence)
