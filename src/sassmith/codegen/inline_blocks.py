"""Keeps each block of inline SASS together while its kernel is rebuilt, and tells whether that succeeded."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import replace

from sassmith.codegen.registers.tuples import shared_ranges
from sassmith.ir import Function
from sassmith.ir.dependences import Dependences, find_dependences, find_regions, reordered
from sassmith.isa.operands import ZERO, Register, with_reuse
from sassmith.isa.operation import Operation
from sassmith.isa.reference import Reference
from sassmith.program.instruction import Instruction, MarkKind
from sassmith.program.kernel import Kernel
from sassmith.program.variables import rename_operation


def gather_blocks(function: Function) -> Function:
    """Moves what has come between a block's instructions to before or after it. The function is coalesced."""
    blocks = _blocks_in(node.instruction for node in function.nodes)
    broken = [block for block in blocks if _is_divided(block)]
    if not broken:
        return function
    orders = []
    for region in find_regions(function, function.cfg.executed, across_barriers=True):
        if inside := [block for block in broken if block[0] < region.stop and block[-1] >= region.start]:
            edges = find_dependences(function, region, shared_ranges(function))
            order: Sequence[int] = range(len(region))
            for block in inside:
                order = _gathered(order, [position - region.start for position in block], edges)
            orders.append((region, order))
    return reordered(function, orders)


def divided_block(kernel: Kernel) -> int | None:
    """The position of a block that is not in one piece."""
    return next((each[0] for each in _blocks_in(kernel.instructions) if _is_divided(each)), None)


def _is_divided(block: list[int]) -> bool:
    return block[-1] - block[0] >= len(block)


def changed_block(original: Kernel, rebuilt: Kernel) -> int | None:
    """The position in `rebuilt` of a block that is not one of the original's, whole and as it was written."""
    written = {_essence(original, block) for block in _blocks_in(original.instructions)}
    blocks = _blocks_in(rebuilt.instructions) if written else []
    return next((block[0] for block in blocks if _essence(rebuilt, block) not in written), None)


def _blocks_in(instructions: Iterable[Instruction]) -> list[list[int]]:
    """The positions of each block's instructions."""
    blocks: list[list[int]] = []
    for position, instruction in enumerate(instructions):
        if instruction.marks and (mark := instruction.mark(MarkKind.INLINE)):
            if mark.values == (0,) or not blocks:
                blocks.append([])
            blocks[-1].append(position)
    return blocks


def _gathered(order: Sequence[int], block: list[int], edges: Dependences) -> list[int]:
    """A region's order with a block in one piece. The block may start before the region, or end after it."""
    members = set(block)
    places = [place for place, number in enumerate(order) if number in members]
    if not places:
        return list(order)
    start = 0 if block[0] < 0 else places[0]
    stop = len(order) if block[-1] >= len(order) else places[-1] + 1
    later = set(members)
    for number in order[start:stop]:
        if block[0] < 0 or not later.isdisjoint(edges[number]):
            later.add(number)
    # What both follows one of its instructions and precedes another has to stay.
    staying = set(members)
    for number in reversed(order[start:stop]):
        if number in staying:
            staying.update(edges[number])
    middle = sorted(order[start:stop], key=lambda number: (number in later) * (1 + (number not in staying)))
    return [*order[:start], *middle, *order[stop:]]


def _essence(kernel: Kernel, block: list[int]) -> Hashable:
    """All of a block that a rebuild may not change. It may guard one, as ptxas may."""
    return tuple(_essences(kernel.instructions[block[0] : block[-1] + 1]))


def _essences(instructions: Sequence[Instruction]) -> Iterator[Hashable]:
    def anywhere(register: Register) -> Register:
        return with_reuse(register if register.index == ZERO else replace(register, index=0), False)

    for instruction in instructions:
        operation = instruction.operation
        if isinstance(operation, Operation):
            operands = tuple(each for each in operation.operands if not isinstance(each, Reference))
            operation = replace(operation, operands=operands, guard=None)
            keeps_registers = instruction.mark(MarkKind.FIXED_REGISTERS)
            operation = rename_operation(
                operation, (lambda each: with_reuse(each, False)) if keeps_registers else anywhere
            )
        control = instruction.control if instruction.mark(MarkKind.FIXED_CODE) else None
        yield instruction.mark(MarkKind.INLINE), operation, control
