"""Turns the code addresses in a kernel's instructions and constants into labels."""

from __future__ import annotations

import struct
from collections.abc import Mapping
from enum import Enum, auto

from sassmith.cubin.draft import Draft
from sassmith.cubin.return_addresses import ReturnAddresses
from sassmith.isa.memo import Memo
from sassmith.isa.operands import Integer, Memory, Register, RegisterFile, Relative
from sassmith.isa.operation import Operation
from sassmith.isa.reference import Reference
from sassmith.program.container import LabelAddress
from sassmith.program.instruction import MarkKind, Raw
from sassmith.program.kernel import WRONG_TARGETS
from sassmith.semantics import Transfer, properties_of

_RELATIVE_TO_START = (Transfer.INDIRECT_BRANCH, Transfer.CALL, Transfer.RETURN)


def relative_transfer(operation: Operation | Raw) -> Transfer | None:
    """How the instruction transfers control, unless it does so to an absolute address."""
    if isinstance(operation, Raw):
        return None
    properties = properties_of(operation)
    return None if properties.is_absolute else properties.transfer


class _AddressUse(Enum):
    """The ways in which an instruction depends on a code address that is no distance."""

    CALLS = auto()
    READS_COUNTER = auto()
    JUMPS = auto()
    LOADS_TARGET = auto()


def _address_use(operation: Operation) -> _AddressUse | None:
    properties = properties_of(operation)
    if any(type(operand) is Memory for operand in operation.operands) and not properties.is_absolute:
        return _AddressUse.LOADS_TARGET
    if properties.transfer is Transfer.CALL:
        return None if properties.is_absolute else _AddressUse.CALLS
    if properties.reads_program_counter and len(operation.operands) == 1:
        return _AddressUse.READS_COUNTER
    return (
        _AddressUse.JUMPS if properties.is_absolute and properties.transfer is not Transfer.RETURN else None
    )


def _distances(operation: Operation | Raw) -> list[tuple[int, int, bool]]:
    """Each operand that is a distance: its position, its value, and whether `branch_origin` is added."""
    found = []
    for index, operand in enumerate(() if isinstance(operation, Raw) else operation.operands):
        if type(operand) is Relative:
            found.append((index, operand.offset, False))
        elif type(operand) is Integer and relative_transfer(operation) is Transfer.INDIRECT_BRANCH:
            found.append((index, operand.value, True))
    return found


_ADDRESS_USES, _DISTANCES = Memo(_address_use), Memo(_distances)


def lift_branches(draft: Draft) -> None:
    addresses = ReturnAddresses(draft)
    for position, operation in draft.flow.items():
        if isinstance(operation, Raw):
            if draft.codec.may_branch(operation):
                draft.pin(f"the .raw word at {draft.codec.address_of(position):#x} may be a branch")
        elif (use := _ADDRESS_USES[operation]) is _AddressUse.CALLS:
            addresses.lift_call(position, operation)
        elif use is _AddressUse.READS_COUNTER:
            addresses.lift_counter(position, operation)
        elif use is _AddressUse.LOADS_TARGET:
            here = draft.codec.address_of(position)
            draft.pin(f"the {operation.mnemonic} at {here:#x} takes its target from a constant")
        elif use and position not in draft.calling_jumps:
            here = draft.codec.address_of(position)
            draft.pin(f"the {operation.mnemonic} at {here:#x} takes an absolute address")
    _lift_distances(draft)


def lift_constants(draft: Draft, data: bytes) -> None:
    """Find the jump tables and the table of function pointers in the kernel's constant bank."""
    addresses: dict[int, LabelAddress] = {}
    for targets in draft.jump_tables:
        starts = _find(data, struct.pack(f"<{len(targets)}I", *targets), 4)
        if not starts:
            # ptxas 11.8 can list the wrong targets, so the real ones may be anywhere.
            draft.pin(WRONG_TARGETS)
        for start in starts:
            addresses.update(
                {start + 4 * n: LabelAddress(draft.label(target)) for n, target in enumerate(targets)}
            )
    if _calls_indirectly(draft) and not draft.pointers_in_data:
        pointers = {
            start: LabelAddress(name, 8)
            for offset, name in draft.subroutines.items()
            for start in _find(data, offset.to_bytes(8, "little"), 8)
            if start not in addresses
        }
        if not pointers:
            draft.pin("the function pointers of an indirect call were not found", draft.subroutines)
        addresses.update(pointers)
    draft.update(constants=splice(data, addresses))


def lift_function_pointers(draft: Draft, sections: Mapping[int, bytes]) -> dict[int, dict[int, LabelAddress]]:
    """Finds the function pointers that ptxas stores as bare offsets in the data of a one-kernel cubin.

    A subroutine that nothing calls by name has its address somewhere. If each such number occurs just once
    in the data, and never as an immediate, those are the pointers. Returns them by section and offset.
    """
    if not _calls_indirectly(draft):
        return {}
    operations = map(draft.operation, range(len(draft.instructions)))
    operands = {operand for each in operations if isinstance(each, Operation) for operand in each.operands}
    found: dict[int, dict[int, LabelAddress]] = {}
    for offset, name in draft.subroutines.items():
        wanted = offset.to_bytes(8, "little")
        places = [(number, start) for number, data in sections.items() for start in _find(data, wanted, 8)]
        if Reference(name) in operands and not places:
            continue
        if len(places) != 1 or Reference(name) in operands or Integer(offset) in operands:
            return {}
        found.setdefault(places[0][0], {})[places[0][1]] = LabelAddress(name, 8, draft.name)
    draft.pointers_in_data = bool(found)
    return found


def indirect_branches(draft: Draft) -> list[tuple[int, Operation]]:
    """The branches to an offset in a register, other than those that call a subroutine."""
    found = draft.flow_where(lambda it: it.transfer is Transfer.INDIRECT_BRANCH and not it.is_absolute)
    return [(position, each) for position, each in found if position not in draft.calling_jumps]


def check_indirect_branches(draft: Draft) -> None:
    """Pins the kernel if an indirect branch has no list of targets. It runs after the marks are lifted."""
    for position, _ in indirect_branches(draft):
        if not any(mark.kind is MarkKind.TARGETS for mark in draft.marks_at(position)):
            draft.pin(f"the indirect branch at {draft.codec.address_of(position):#x} has no list of targets")


def splice(data: bytes, addresses: Mapping[int, LabelAddress]) -> tuple[bytes | LabelAddress, ...]:
    """The data, with addresses in place of the bytes at their offsets."""
    items: list[bytes | LabelAddress] = []
    position = 0
    for start, address in sorted(addresses.items()):
        if start >= position:
            items += [data[position:start], address]
            position = start + address.width
    return tuple(item for item in (*items, data[position:]) if item)


def _lift_distances(draft: Draft) -> None:
    codec = draft.codec
    references: dict[int, Reference] = {}
    for position, operation in draft.flow.items():
        for index, distance, from_origin in _DISTANCES[operation]:
            here = codec.address_of(position)
            target = here + distance + (codec.branch_origin if from_origin else 0)
            if target == 0 and relative_transfer(operation) in _RELATIVE_TO_START:
                draft.set_operand(position, index, Reference(draft.name))
            elif target in references:
                draft.set_operand(position, index, references[target])
            elif draft.can_label(target) or target == draft.size:
                references[target] = Reference(draft.label(target))
                draft.set_operand(position, index, references[target])
            else:
                assert isinstance(operation, Operation)
                draft.pin(f"the {operation.mnemonic} at {here:#x} leaves its section", [here])


def _calls_indirectly(draft: Draft) -> bool:
    if any(relative_transfer(draft.flow[at]) is Transfer.INDIRECT_BRANCH for at in draft.calling_jumps):
        return True
    calls = draft.flow_where(lambda it: it.transfer is Transfer.CALL and not it.is_absolute)
    return any(
        isinstance(operand, Register) and operand.file in (RegisterFile.GENERAL, RegisterFile.UNIFORM)
        for call in {call for _, call in calls}
        for operand in call.operands
    )


def _find(data: bytes, wanted: bytes, alignment: int) -> list[int]:
    starts = []
    start = data.find(wanted) if wanted else -1
    while start >= 0:
        if not start % alignment:
            starts.append(start)
        start = data.find(wanted, start + 1)
    return starts
