"""Puts a cubin with some kernels, as `dis --kernel` and `asm` make it, into the cubin that has them all."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from dataclasses import replace

from sassmith.api.selection import listed
from sassmith.binary.attributes import DESCRIBED_CODE, kind_named
from sassmith.binary.elf import ALLOCATED
from sassmith.checks.equivalence.interface import differing_data
from sassmith.cubin.debug_tables import entries_of
from sassmith.cubin.lift import lift
from sassmith.cubin.lower import lower
from sassmith.cubin.prune import without_second_description
from sassmith.diagnostics import SassmithError
from sassmith.program.container import (
    Call,
    CommonFrame,
    Frame,
    Item,
    LabelAddress,
    Relocation,
    Section,
    SectionRole,
)
from sassmith.program.kernel import Kernel, Program

_WHOLE = "disassemble the whole cubin, without a kernel's name, and patch with that"


def merge(old: bytes, new: bytes) -> bytes:
    whole, part = lift(old), lift(new)
    if added := {kernel.name for kernel in part.kernels} - {kernel.name for kernel in whole.kernels}:
        raise SassmithError(f"the new cubin has only some of the kernels, and adds {listed(added)}; {_WHOLE}")
    _check_shared_data(whole, part)
    return with_kernels_of(whole, part)


def with_kernels_of(whole: Program, part: Program) -> bytes:
    """The cubin of `whole` with the kernels of `part`, whose constants and variables it must have."""
    assert whole.container
    kernels = {kernel.name: kernel for kernel in part.kernels}
    _check_calls_and_addresses(whole, part)
    sections = tuple(
        replace(section, items=tuple(_frames(section, part, kernels)))
        if section.role is SectionRole.FRAMES
        else section
        for section in whole.container.sections
    )
    merged = tuple(_in_place_of(kernel, kernels.get(kernel.name, kernel)) for kernel in whole.kernels)
    return lower(Program(whole.target, merged, replace(whole.container, sections=sections)))


def undescribed(cubin: bytes) -> bytes:
    """The cubin without the second description of its code, which targets from sm_100 on have."""
    program = lift(cubin)
    assert program.container
    return lower(replace(program, container=without_second_description(program.container)))


def _in_place_of(old: Kernel, new: Kernel) -> Kernel:
    """The new kernel with the old one's checksum, which goes with the old cubin's second description."""
    code = kind_named(DESCRIBED_CODE).code
    checksum = (each for each in old.attributes if each.code == code)
    return replace(new, attributes=(*(each for each in new.attributes if each.code != code), *checksum))


def _check_shared_data(whole: Program, part: Program) -> None:
    """Raises an error unless the cubins agree on where constants and variables are, as their code must."""
    assert part.container
    loaded = {
        each.name
        for each in part.container.sections
        if each.flags & ALLOCATED and each.role is not SectionRole.SHARED
    }
    if different := [name for name in differing_data(whole, part) if name in loaded]:
        raise SassmithError(
            f"the new cubin has only some of the kernels, and the others use another {different[0]}; {_WHOLE}"
        )


def _check_calls_and_addresses(whole: Program, part: Program) -> None:
    assert whole.container
    if _calls(part) - _calls(whole):
        raise SassmithError(f"the new cubin has only some of the kernels, and they make new calls; {_WHOLE}")
    # Only a subroutine's label means the same in two disassemblies.
    subroutines = {kernel.name: kernel.subroutines for kernel in part.kernels}
    for section in whole.container.sections:
        for item in section.items if section.flags & ALLOCATED else ():
            if isinstance(item, LabelAddress) and item.label not in subroutines.get(
                item.kernel, (item.label,)
            ):
                raise SassmithError(f"{section.name} points into the middle of {item.kernel}; {_WHOLE}")


def _calls(program: Program) -> set[Call]:
    sections = program.container.sections if program.container else ()
    calls = (item for section in sections for item in section.items if isinstance(item, Call))
    return {call for call in calls if isinstance(call.first, str) and isinstance(call.second, str)}


def _frames(table: Section, part: Program, replaced: Collection[str]) -> Iterator[Item]:
    """The table, with the rows of the replaced kernels' frames taken from the new cubin."""
    sections = part.container.sections if part.container else ()
    items = (item for section in sections if section.role is SectionRole.FRAMES for item in section.items)
    new = {
        (head.kernel, head.start): (head, members)
        for head, members in entries_of(items, (CommonFrame, Frame))
        if isinstance(head, Frame)
    }
    heads: tuple[type[CommonFrame | Frame], ...] = (CommonFrame, Frame)
    for head, members in entries_of(table.items, heads):
        if not isinstance(head, Frame) or head.kernel not in replaced:
            yield head
            yield from members
        elif (head.kernel, head.start) in new:
            frame, rows = new[head.kernel, head.start]
            yield replace(frame, common=head.common)
            yield from (row for row in rows if not isinstance(row, Relocation))
            yield from (each for each in members if isinstance(each, Relocation))
