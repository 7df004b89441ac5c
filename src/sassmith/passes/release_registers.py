"""Frees a compiled kernel's values from ptxas's registers, so that only true dependences are left."""

from __future__ import annotations

from dataclasses import replace

from sassmith.codegen.registers.tuples import Tuples
from sassmith.ir import Editor, Function
from sassmith.ir.calls import STACK_POINTER
from sassmith.ir.dependences import in_collectives
from sassmith.isa.memo import Memo
from sassmith.isa.operands import Register, RegisterFile, with_reuse
from sassmith.isa.operation import Operation
from sassmith.program.instruction import Intent, MarkKind, Raw
from sassmith.program.kernel import Kernel
from sassmith.semantics import WgmmaStep

# The other files belong to the warp, where a new number would have to be proved safe under divergence.
_RELEASED = (RegisterFile.GENERAL, RegisterFile.PREDICATE)


def release_registers(function: Function) -> Function:
    """The stack pointer stays, as do a wgmma's and a collective's operands and all that outside code sees."""
    collectives = in_collectives(function)
    staying = {
        value
        for position, node in enumerate(function.nodes)
        if position in collectives
        or node.shape.properties.wgmma is WgmmaStep.MULTIPLIES
        or (node.instruction.marks and node.instruction.mark(MarkKind.FIXED_REGISTERS))
        for value in node.results + node.sources
    }
    loose = {
        home: home._replace(pin=None)
        for home in set(function.homes)
        if home.file in _RELEASED and (home.file, home.pin) != (RegisterFile.GENERAL, STACK_POINTER)
    }
    homes = [home if value in staying else loose.get(home, home) for value, home in enumerate(function.homes)]
    # Whatever is bound to a value that stays, stays too.
    for value, each in Tuples(function.with_homes(homes)).of.items():
        if each.tuple.is_pinned:
            homes[value] = function.homes[value]
    # Threads meet from several collectives, which have to stay alike.
    editor = Editor(function.with_homes(homes))
    for position in collectives:
        node = function.nodes[position]
        intent = replace(node.instruction.intent or Intent(), is_literal=True)
        editor.replace(position, [node._replace(instruction=replace(node.instruction, intent=intent))])
    return editor.finish()


def without_control_codes(kernel: Kernel) -> Kernel:
    """The kernel with no control codes and no reuse flags, which are facts about its old registers.

    Those that the author of inline SASS wrote stay.
    """
    bare = (
        each
        if each.marks and each.mark(MarkKind.FIXED_CODE)
        else each.with_code(_WITHOUT_REUSE[each.operation], None, each.marks, each.intent)
        for each in kernel.instructions
    )
    return replace(kernel, instructions=tuple(bare))


def _without_reuse(operation: Operation | Raw) -> Operation:
    assert isinstance(operation, Operation), "a .raw word's registers are not known"
    if not any(type(each) is Register and each.style.reuse for each in operation.operands):
        return operation
    operands = [with_reuse(each, False) if type(each) is Register else each for each in operation.operands]
    return Operation(
        operation.mnemonic, operation.modifiers, tuple(operands), operation.guard, operation.hidden
    )


_WITHOUT_REUSE = Memo(_without_reuse)
