"""Relocations of code as operands, and the order in which a table lists those that are derived."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace

from sassmith.binary.reader import CorruptError
from sassmith.binary.symbols import ElfRelocation
from sassmith.cubin.draft import Draft
from sassmith.cubin.image import Image
from sassmith.isa.operands import Integer, Memory
from sassmith.isa.operation import Operation
from sassmith.isa.reference import NAME, Reference, ReferencePart
from sassmith.program.container import Relocation
from sassmith.program.instruction import Mark, MarkKind
from sassmith.semantics import Copying, Transfer, properties_of
from sassmith.targets.target import Conventions

ADDRESS = 2
"""The type R_CUDA_64."""
_RARER_IN_IMMEDIATE = {
    **dict.fromkeys((58, 59, 75, 114), ReferencePart.WHOLE),
    112: ReferencePart.LOW,
    113: ReferencePart.HIGH,
}
_NAME = re.compile(NAME)
_ASCENDING = ("ascending",)


def usual_type(operation: Operation, index: int, reference: Reference, conventions: Conventions) -> int:
    operand, properties = operation.operands[index], properties_of(operation)
    types = conventions.relocations
    if reference.part is not ReferencePart.WHOLE:
        return types.low if reference.part is ReferencePart.LOW else types.high
    if not isinstance(operand, Memory):
        return types.call if properties.transfer is Transfer.CALL else types.immediate
    if operand.space == "c":
        return types.constant_load if properties.loads_constant else types.constant_operand
    return types.copy_offset if properties.copies is Copying.PER_THREAD else types.offset


def addend_of(reference: Reference, conventions: Conventions) -> int | str | None:
    return reference.label or reference.addend or (0 if conventions.explicit_addends else None)


def lift_relocation(
    entry: ElfRelocation, image: Image, drafts: Mapping[int, Draft], *, debug: bool
) -> Relocation:
    """The relocation, with a label for its addend if it points into code."""
    symbol = image.symbol(entry.symbol)
    addend: int | str | None = entry.addend
    if entry.addend and (draft := drafts.get(symbol.section)):
        target = symbol.value + entry.addend
        if draft.can_label(target) or (debug and draft.holds(target)) or target == draft.size:
            addend = (draft.debug_label(target) if debug else draft.label(target)) or addend
        elif 0 < target < draft.size:
            draft.pin("a relocation points into the middle of an instruction")
    return Relocation(entry.offset, entry.type, image.symbol_name(entry.symbol), addend)


def lift_code_relocations(
    number: int, image: Image, drafts: Mapping[int, Draft], conventions: Conventions
) -> None:
    draft = drafts[number]
    for entry in image.relocations[number]:
        if not draft.holds(entry.offset):
            raise CorruptError(f"a relocation of {draft.name} is not at an instruction")
        relocation = lift_relocation(entry, image, drafts, debug=False)
        if not _show_in_operand(draft, relocation, conventions):
            addend = () if relocation.addend is None else (relocation.addend,)
            draft.mark(entry.offset, Mark(MarkKind.RELOCATION, (entry.type, relocation.symbol, *addend)))


def lift_order(entries: Sequence[ElfRelocation]) -> tuple[int | str, ...]:
    """The order of the relocations. It is empty for the usual one, from the last offset to the first."""
    usual = sorted(entries, key=lambda each: (each.offset, each.type), reverse=True)
    ranks = {entry: rank for rank, entry in enumerate(usual)}
    order = [ranks[entry] for entry in entries]
    if order == sorted(order):
        return ()
    if order == sorted(order, reverse=True):
        return _ASCENDING
    runs: list[int] = []
    for rank in order:
        if runs and rank == runs[-1] + 1:
            runs[-1] = rank
        else:
            runs += [rank, rank]
    return tuple(runs)


def put_in_order(relocations: Sequence[Relocation], order: tuple[int | str, ...]) -> list[Relocation]:
    """The order means nothing to a loader, so one that no longer fits gives way to the usual."""
    usual = sorted(relocations, key=lambda each: (each.offset, each.type), reverse=True)
    if order == _ASCENDING:
        return usual[::-1]
    bounds = [bound for bound in order if isinstance(bound, int) and 0 <= bound < len(usual)]
    ranks = [
        rank
        for first, last in zip(bounds[::2], bounds[1::2], strict=False)
        for rank in range(first, last + 1)
    ]
    return [usual[rank] for rank in ranks] if sorted(ranks) == list(range(len(usual))) else usual


def _show_in_operand(draft: Draft, relocation: Relocation, conventions: Conventions) -> bool:
    position = draft.position_at(relocation.offset)
    operation = draft.operation(position)
    name, addend = relocation.symbol, relocation.addend
    if (
        not isinstance(operation, Operation)
        or not _NAME.fullmatch(name)
        or name in draft.subroutines.values()
    ):
        return False
    types = conventions.relocations
    in_immediate = {
        **_RARER_IN_IMMEDIATE,
        types.immediate: ReferencePart.WHOLE,
        types.low: ReferencePart.LOW,
        types.high: ReferencePart.HIGH,
    }
    in_constant = (types.constant_operand, types.constant_load)
    part = in_immediate.get(relocation.type, ReferencePart.WHOLE)
    reference = (
        Reference(name, part, label=addend) if isinstance(addend, str) else Reference(name, part, addend or 0)
    )
    if addend_of(reference, conventions) != addend or (reference.label and name != draft.name):
        return False
    if relocation.type in in_immediate:
        places = [n for n, operand in enumerate(operation.operands) if operand == Integer(0)][-1:]
    else:
        constant = relocation.type in in_constant
        memories = (
            (n, operand) for n, operand in enumerate(operation.operands) if isinstance(operand, Memory)
        )
        places = [n for n, operand in memories if (operand.space == "c") == constant][:1]
    if not places or relocation.type not in (*in_immediate, *in_constant, types.offset, types.copy_offset):
        return False
    operand = operation.operands[places[0]]
    if isinstance(operand, Memory) and operand.offset != 0:
        return False
    draft.set_operand(
        position, places[0], replace(operand, offset=reference) if isinstance(operand, Memory) else reference
    )
    if relocation.type != usual_type(operation, places[0], reference, conventions):
        draft.mark(relocation.offset, Mark(MarkKind.RELOCATION_TYPE, (relocation.type,)))
    return True
