"""Follows a kernel's reads of `__constant__` variables, and of the addresses in bank 4, to another build.

ptxas lays those banks out for the whole cubin, so a variable or a printf that is added anywhere moves them.
"""

from __future__ import annotations

import re
from dataclasses import replace
from typing import NamedTuple

from sassmith.checks.hazards.addresses import index_registers
from sassmith.isa.operands import Memory, Operand
from sassmith.isa.operation import Operation
from sassmith.program.container import Relocation, Section, SectionRole, joined
from sassmith.program.kernel import Kernel, Program
from sassmith.semantics import properties_of

_BANK = re.compile(r"\.nv\.constant(\d+)")
_BANK_BYTES = 0x10000
_ADDRESS_BYTES = 8


class Place(NamedTuple):
    """A variable or an address in a section."""

    name: str
    start: int
    size: int
    detail: object = None


class LostConstant(Exception):
    """A read cannot be followed. The argument is the name of what it reads."""


def places_in(section: Section, program: Program) -> list[Place]:
    """The section's variables and addresses. One that has neither is known by its contents."""
    assert program.container
    places = [
        Place(each.name, each.value, each.size)
        for each in program.container.symbols
        if each.section == section.name and isinstance(each.value, int) and isinstance(each.size, int)
    ]
    places += (
        Place(item.symbol, item.offset, _ADDRESS_BYTES, item.addend)
        for each in program.container.sections
        if each.role is SectionRole.RELOCATIONS and each.info == section.name
        for item in each.items
        if isinstance(item, Relocation)
    )
    return places or [Place(section.name, 0, _BANK_BYTES, tuple(joined(section.items)))]


def with_constants_of(kernel: Kernel, own: Program, other: Program) -> Kernel:
    """The kernel of `own`, reading each shared constant where `other` has it. Raises `LostConstant`."""
    ours, theirs = _banks(own), _banks(other)

    def followed(operand: Operand, operation: Operation) -> Operand:
        if not isinstance(operand, Memory) or not isinstance(operand.offset, int):
            return operand
        if not isinstance(bank := operand.selector, int) or bank not in ours:
            return operand
        span = _bytes_read(operand.offset, operation) if not index_registers(operand) else None
        read = [
            each
            for each in ours[bank]
            if not span or (each.start < span.stop and span.start < each.start + each.size)
        ]
        distances = {_distance(each, theirs.get(bank, [])): each.name for each in read}
        # Nothing tells into which variable a register leads.
        if len(distances) > 1 or (not span and any(distances)):
            raise LostConstant(next(name for distance, name in distances.items() if distance))
        return replace(operand, offset=operand.offset + sum(distances))

    operations = {
        each: replace(each, operands=tuple(followed(operand, each) for operand in each.operands))
        for each in dict.fromkeys(instruction.operation for instruction in kernel.instructions)
        if isinstance(each, Operation)
    }
    instructions = (
        replace(each, operation=operations[each.operation]) if isinstance(each.operation, Operation) else each
        for each in kernel.instructions
    )
    return replace(kernel, instructions=tuple(instructions))


def _banks(program: Program) -> dict[int, list[Place]]:
    sections = program.container.sections if program.container else ()
    return {
        int(bank[1]): places_in(each, program) for each in sections if (bank := _BANK.fullmatch(each.name))
    }


def _bytes_read(offset: int, operation: Operation) -> range:
    """The bytes that an operand may read: they are aligned, and at most 8 unless a load says more."""
    start, properties = offset % _BANK_BYTES, properties_of(operation)
    width = properties.width if properties.loads_constant else min(start & -start or 8, 8)
    return range(start, start + max(width, 1))


def _distance(place: Place, others: list[Place]) -> int:
    """How far the place has moved."""
    starts = [each.start for each in others if each._replace(start=place.start) == place]
    if place.start in starts:
        return 0
    if len(starts) != 1:
        raise LostConstant(place.name)
    return starts[0] - place.start
