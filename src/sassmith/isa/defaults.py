"""Fills in what some targets make a line show and others let it leave out. The instruction stays the same."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

from sassmith.isa.operands import ZERO, Register, RegisterFile
from sassmith.isa.operation import Operation
from sassmith.isa.slot import shape_of

FormsFor = Callable[[str, tuple[str, ...], tuple[str, ...]], object]
"""Gives the forms that a target has for a mnemonic, modifiers and the shapes of operands."""

ACCESSES = ("LDG", "STG", "LD", "ST")
_SUMS = {"IADD3": RegisterFile.PREDICATE, "UIADD3": RegisterFile.UNIFORM_PREDICATE}


def with_defaults(operation: Operation, forms_for: FormsFor) -> Operation:
    """The operation with unwanted carries as PT, or the scope of a plain access, if the target needs them."""
    if operation.mnemonic not in _SUMS and operation.mnemonic not in ACCESSES:
        return operation

    def is_known(each: Operation) -> bool:
        return bool(forms_for(each.mnemonic, each.modifiers, tuple(map(shape_of, each.operands))))

    if is_known(operation):
        return operation
    operands, filled = operation.operands, operation
    if operation.mnemonic in _SUMS:
        true = Register(_SUMS[operation.mnemonic], ZERO)
        given = sum(isinstance(each, Register) and each.file is true.file for each in operands[1:3])
        filled = replace(
            operation, operands=(*operands[: 1 + given], *[true] * (2 - given), *operands[1 + given :])
        )
    elif "STRONG" not in operation.modifiers:
        filled = replace(operation, modifiers=(*operation.modifiers, "SYS"))
    return filled if is_known(filled) else operation
