"""Finds the jump tables of a Kepler kernel, whose cubin does not say where an indirect branch may go.

ptxas loads a branch's offset straight from the kernel's constant bank. That bank holds only tables and
literals, each of which an instruction names, so a table reaches up to the next thing that is named.
"""

from __future__ import annotations

import struct
from bisect import bisect_right

from sassmith.cubin.branches import indirect_branches
from sassmith.cubin.draft import Draft
from sassmith.cubin.image import Image
from sassmith.isa.operands import Memory, Operand, Register
from sassmith.isa.operation import Operation
from sassmith.isa.reference import Reference
from sassmith.program.instruction import Mark, MarkKind
from sassmith.program.registers import accessed_set, register_set
from sassmith.semantics import properties_of

_BANK = 2
_LINKED_BIAS = 0x8000  # under -rdc, ptxas adds this to a table's index and takes it off the offset


def find_jump_tables(draft: Draft, image: Image) -> None:
    """Marks each indirect branch whose table is found. The others pin the kernel later."""
    branches, name = indirect_branches(draft), f".nv.constant{_BANK}.{draft.name}"
    if not branches or name not in image.section_names:
        return
    number = image.section_names.index(name)
    data = image.sections[number].data
    symbols = zip(image.symbol_names, image.symbols, strict=True)
    places = {name: symbol.value for name, symbol in symbols if symbol.section == number}
    operations = set(map(draft.operation, range(len(draft.instructions))))
    operands = (operand for each in operations if isinstance(each, Operation) for operand in each.operands)
    starts = sorted({start for each in operands if (start := _start_of(each, places)) is not None})
    for position, branch in branches:
        load = _source_of(draft, position, branch)
        start = _start_of(load.operands[-1], places) if load and properties_of(load).loads_constant else None
        if start is None or start < 0:
            continue
        end = [*starts, len(data)][bisect_right(starts, start)]
        table = data[start:end]
        targets = list(struct.unpack_from(f"<{len(table) // 4}I", table))
        while targets and not targets[-1]:  # what follows may be aligned
            targets.pop()
        if targets and all(map(draft.can_label, targets)):
            draft.jump_tables.append(tuple(targets))
            draft.mark(
                draft.codec.address_of(position), Mark(MarkKind.TARGETS, (*map(draft.label, targets),))
            )


def _start_of(operand: Operand, places: dict[str, int]) -> int | None:
    """The offset in the kernel's bank that the operand names. Under -rdc it names a symbol there."""
    if not isinstance(operand, Memory) or operand.space != "c":
        return None
    if isinstance(operand.offset, Reference):
        return places.get(operand.offset.name)
    if operand.selector != _BANK:
        return None
    return operand.offset + _LINKED_BIAS if operand.base and operand.offset < 0 else operand.offset


def _source_of(draft: Draft, position: int, branch: Operation) -> Operation | None:
    """The last instruction before the branch to write its register, if it has the branch's guard or none."""
    base = next((each for each in branch.operands if isinstance(each, Register)), None)
    if base is None:
        return None
    for earlier in range(position - 1, -1, -1):
        operation = draft.operation(earlier)
        if not isinstance(operation, Operation) or (
            properties_of(operation).transfer and not operation.guard
        ):
            return None
        for access in draft.target.table.accesses(operation):
            if access.written and accessed_set(access) & register_set(base.file, base.index):
                return operation if operation.guard in (None, branch.guard) else None
    return None
