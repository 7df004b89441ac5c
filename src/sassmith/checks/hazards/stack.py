"""Finds accesses to local memory that are not within the stack frame."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from sassmith.checks.hazards.addresses import index_registers, overruns_in_steps
from sassmith.checks.hazards.context import Context
from sassmith.checks.hazards.finding import Finding, finding
from sassmith.checks.hazards.paths import is_avoidable, own_successors
from sassmith.isa.operands import ZERO, Integer, Memory, Operand, Register, RegisterFile
from sassmith.isa.operation import Operation
from sassmith.machine.code import Code
from sassmith.machine.traits import Traits
from sassmith.program.graph import Graph
from sassmith.program.registers import register_set
from sassmith.semantics import Properties, Space, Transfer, move_of, properties_of

_STACK_POINTER = register_set(RegisterFile.GENERAL, 1)
_LOCAL, _CALL = Space.LOCAL, Transfer.CALL  # an enum's members are slow to look up

_Pointers = dict[int, int]
"""For each register (as a set) that is known to point into the stack, its distance from the top."""


class _Access(NamedTuple):
    position: int
    operand: int
    offset: int | None
    """The offset counts from the top of the stack, which grows downwards. It is None if it is not known."""
    size: int
    stack_pointer: int | None
    """This is R1 at that moment, in the same terms."""
    absolute: bool
    """Whether the address is a bare number, which is taken to count from the bottom of the frame."""


def outside_stack(code: Code, context: Context) -> Iterator[Finding]:
    if not context.complete or not code.positions_where(_is_local) or code.raw_words:
        return
    frame = code.kernel.stack
    accesses, lowered = _follow_pointers(code, context)
    touched = {
        each.offset + byte for each in accesses if each.offset is not None for byte in range(each.size)
    }
    # An alloca of constant size lowers R1 as a prologue does, but the compiler does not declare it.
    allocates = (
        -frame in lowered
        if frame
        else not context.stated_stack or bool(code.transfers(Transfer.CALL) or code.flow.calling_jumps)
    )
    for access in accesses:
        offset, top = access.offset, access.stack_pointer
        if offset is not None and offset >= -frame and (offset + access.size <= 0 or not code.kernel.entry):
            continue
        if offset is None and (frame or (None in lowered and context.compiled) or not code.kernel.entry):
            continue
        if offset is None or access.absolute:  # such an address is the source's, which may not use it
            usual = allocates
        elif top is None or top < -frame:
            usual = allocates and offset < 0
        else:
            unrolled = top == -frame and overruns_in_steps(offset, touched, range(-frame, 0))
            usual = unrolled and is_avoidable(code, access.position)
        severity = context.severity(compilers_do_this=usual)
        rule, message, help = _explain(code, access)
        yield finding(code, rule, access.position, message, help, severity=severity, operand=access.operand)


def _is_local(properties: Properties) -> bool:
    return properties.space is Space.LOCAL


def _explain(code: Code, access: _Access) -> tuple[str, str, str]:
    """The rule, the message and the help."""
    name, frame = code.operations[access.position].mnemonic, code.kernel.stack
    if not frame:
        top = code.machine.target.constants.stack_top
        help = f"declare `.stack N`, load R1 from c[0x0][{top:#x}], subtract N, and use [R1] to [R1+N-4]"
        return "no-stack", f"{name} uses local memory, but {code.kernel.name} has no stack", help
    assert access.offset is not None
    if access.offset < -frame:
        where, help = "below", f"write `.stack {-access.offset}`, or correct the address"
    else:
        where, help = "past the top of", "subtract the frame's size from R1 first, and stay below that offset"
    start = access.offset + frame
    message = f"{name} uses bytes {start} to {start + access.size - 1}, {where} the {frame}-byte stack frame"
    return "stack-out-of-range", message, help


def _is_word(operand: Operand, offset: int) -> bool:
    """Whether the operand is that word of c[0x0]."""
    return (
        isinstance(operand, Memory)
        and (operand.selector, operand.offset) == (0, offset)
        and not index_registers(operand)
    )


def _follow_pointers(code: Code, context: Context) -> tuple[list[_Access], set[int | None]]:
    """The accesses to local memory, and the values that R1 takes.

    A compiler declares the frames of a kernel's subroutines apart from the kernel's, so those are left out.
    """
    frame = code.kernel.stack
    successors = own_successors(code) if context.compiled else code.flow.successors
    blocks = code.flow.reachable_blocks
    numbers = {block.start: number for number, block in enumerate(blocks)}
    graph = Graph([[numbers[at] for at in successors[block[-1]] if at in numbers] for block in blocks])
    tops = {each for each in code.first_positions if code.kernel.entry and _loads_stack_top(code, each)}
    accesses: dict[int, _Access] = {}
    lowered: set[int | None] = set()

    def transfer(number: int, pointers: _Pointers | None) -> _Pointers | None:
        if pointers is None:
            return None
        held = sum(pointers)
        for position in blocks[number]:
            operation, properties = code.operations[position], code.properties[position]
            traits = code.traits[position]
            writes = traits.writes
            if properties.space is _LOCAL:
                accesses[position] = _access(operation, position, pointers, frame)
            is_call = properties.transfer is _CALL or position in code.flow.calling_jumps
            if is_call and (context.compiled or position in code.flow.leaves):
                writes = ~_STACK_POINTER
            value = (
                _pointer(code, position, pointers) if traits.reads & held else 0 if traits in tops else None
            )
            if value is not None or writes & held:
                kept = {each: at for each, at in pointers.items() if not each & writes}
                if value is not None and (not operation.guard or pointers.get(writes) == value):
                    kept[writes] = value
                pointers, held = kept, sum(kept)
                if writes & _STACK_POINTER:
                    lowered.add(value)
        return pointers

    # A kernel that never sets R1 is judged as if it had; `never-written` reports that.
    initial: list[_Pointers | None] = [None] * len(blocks)
    initial[0] = {_STACK_POINTER: -frame if code.kernel.entry else 0}
    graph.solve(initial, transfer, _agreed)
    return list(accesses.values()), lowered


def _agreed(some: _Pointers | None, others: _Pointers | None) -> _Pointers | None:
    """The pointers on which two paths agree. None stands for a path that has not been followed."""
    if some is None or others is None:
        return others if some is None else some
    return dict(some.items() & others.items())


def _access(operation: Operation, position: int, pointers: _Pointers, frame: int) -> _Access:
    index, address = next((n, each) for n, each in enumerate(operation.operands) if isinstance(each, Memory))
    registers = index_registers(address)
    base = _sum(registers, pointers) if registers else -frame
    offset = base + address.offset if base is not None and isinstance(address.offset, int) else None
    return _Access(
        position, index, offset, properties_of(operation).width, pointers.get(_STACK_POINTER), not registers
    )


def _loads_stack_top(code: Code, traits: Traits) -> bool:
    """Whether the instruction copies the address of the top of the stack into a register."""
    operation, top = traits.operation, code.machine.target.constants.stack_top
    if traits.writes.bit_count() != 1 or not any(_is_word(each, top) for each in operation.operands):
        return False
    move = move_of(operation)
    source = 1 if properties_of(operation).loads_constant else move and move.source
    return bool(source and _is_word(operation.operands[source], top))


def _pointer(code: Code, position: int, pointers: _Pointers) -> int | None:
    """Where in the stack the instruction's result points, if it copies a pointer or adds a number to one."""
    operation, properties = code.operations[position], code.properties[position]
    if code.traits[position].writes.bit_count() != 1:
        return None
    if (properties.adds_integers or properties.broadcasts) and not operation.modifiers:
        return _sum(operation.operands[1:], pointers)
    move = move_of(operation)
    return _sum([operation.operands[move.source]], pointers) if move and move.source else None


def _sum(terms: Sequence[Operand], pointers: _Pointers) -> int | None:
    """The value of one pointer plus numbers, or None if the terms are anything else."""
    total, bases = 0, 0
    for term in terms:
        if isinstance(term, Integer) and not term.style.sign:
            total += term.value
        elif not isinstance(term, Register):
            return None
        elif term.index != ZERO:
            value = pointers.get(register_set(term.file, term.index))
            if value is None or term.style.sign or term.style.suffix:
                return None
            total, bases = total + value, bases + 1
    return (total + (1 << 31)) % (1 << 32) - (1 << 31) if bases == 1 else None
