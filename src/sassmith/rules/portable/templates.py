"""An expansion on stand-ins for its registers and labels, which serves any operands of the same kinds."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Protocol

from sassmith.isa.operands import (
    ZERO,
    Operand,
    Register,
    RegisterFile,
    renumbered,
)
from sassmith.isa.operation import Operation
from sassmith.isa.reference import Reference
from sassmith.program.variables import (
    FIRST_VARIABLE,
    VARIABLE_STEP,
    registers_of,
    rename_operand,
    rename_operation,
)
from sassmith.rules.forms import on_stand_ins
from sassmith.targets import Target

Lines = list[Operation | str]
"""Instructions. A string among them is a label for the next one."""

_DESCRIPTOR, _FIRST_TEMPORARY = 2 * FIRST_VARIABLE - VARIABLE_STEP, 2 * FIRST_VARIABLE


class Scratch(Protocol):
    """Gives an expansion what it needs from the kernel that it becomes part of."""

    def new_register(self, name: str, file: RegisterFile, width: int) -> Register: ...

    def new_label(self, name: str) -> str: ...

    def global_descriptor(self) -> Register:
        """The pair of uniform registers that holds the descriptor of global memory."""


@dataclass
class Template:
    """An expansion on stand-ins. It is also the `Scratch` of the operations in it."""

    lines: Lines = field(default_factory=list)
    temporaries: list[tuple[str, RegisterFile, int]] = field(default_factory=list)
    labels: list[str] = field(default_factory=list)

    def new_register(self, name: str, file: RegisterFile, width: int) -> Register:
        self.temporaries.append((name, file, width))
        return Register(file, _FIRST_TEMPORARY + VARIABLE_STEP * (len(self.temporaries) - 1))

    def new_label(self, name: str) -> str:
        self.labels.append(f"{name}#{len(self.labels)}")
        return self.labels[-1]

    def global_descriptor(self) -> Register:
        return Register(RegisterFile.UNIFORM, _DESCRIPTOR)


def stand_ins_for(operands: Sequence[Operand]) -> tuple[tuple[Operand, ...], list[Any]]:
    """The operands with a register or label of their own in each place, and what those stand for."""
    originals: list[Any] = []

    def stand_in(register: Register) -> Register:
        if register.index == ZERO:
            return register
        originals.append(register)
        return renumbered(register, FIRST_VARIABLE + VARIABLE_STEP * (len(originals) - 1))

    def for_label(label: Reference) -> Reference:
        originals.append(label)
        return Reference(str(len(originals) - 1))

    found = (
        for_label(each) if isinstance(each, Reference) else rename_operand(each, stand_in)
        for each in operands
    )
    return tuple(found), originals


def needs_own_result(lines: Lines, originals: Sequence[Any], is_guarded: bool, target: Target) -> bool:
    """Whether the lines write a word of the result that they still need, or that a guard must keep."""
    written: set[tuple[RegisterFile, int]] = set()
    for line in (each for each in lines if isinstance(each, Operation)):
        if written and is_guarded:
            return True
        accesses = [each for each in target.table.accesses(on_stand_ins(line)) if each.operand is not None]
        for access in sorted(accesses, key=lambda each: each.written):
            for register in registers_of(line.operands[access.operand or 0]):
                number, word = divmod(register.index - FIRST_VARIABLE, VARIABLE_STEP)
                if 0 <= number < len(originals):
                    words = {(register.file, originals[number].index + word + n) for n in range(access.width)}
                    if number and words & written:
                        return True
                    written |= words if access.written else set()
    return False


def instantiate(template: Template, originals: Sequence[Any], scratch: Scratch) -> Lines:
    """The template on the registers and labels that its stand-ins are for, with temporaries of its own."""
    temporaries = [scratch.new_register(*each) for each in template.temporaries]
    labels = {each: scratch.new_label(each.partition("#")[0]) for each in template.labels}

    def rename(register: Register) -> Register:
        if register.index == ZERO:
            return register
        if register.index == _DESCRIPTOR:
            return scratch.global_descriptor()
        registers, first = (
            (temporaries, _FIRST_TEMPORARY) if register.index > _DESCRIPTOR else (originals, FIRST_VARIABLE)
        )
        number, word = divmod(register.index - first, VARIABLE_STEP)
        return renumbered(register, registers[number].index + word)

    def relabel(operand: Operand) -> Operand:
        if not isinstance(operand, Reference):
            return operand
        return Reference(labels[operand.name]) if operand.name in labels else originals[int(operand.name)]

    return [
        labels[line]
        if isinstance(line, str)
        else rename_operation(replace(line, operands=tuple(map(relabel, line.operands))), rename)
        for line in template.lines
    ]
