"""Brings a .cuasm file's attributes up to date with its code. They are stored as before any edit."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

from sassmith.binary.attributes import (
    Attribute,
    AttributeCode,
    AttributeForm,
    read_attributes,
    write_attributes,
)
from sassmith.binary.dialect import REGISTER_SHIFT, SYMBOL_MASK
from sassmith.cubin.marks import is_exit
from sassmith.text.cuasm.source import Fixup, SourceSection

_LABELLED = {
    AttributeCode.COOP_GROUPS: "EIATTR_COOP_GROUP_INSTR_OFFSETS",
    AttributeCode.WARP_WIDE: "EIATTR_INT_WARP_WIDE_INSTR_OFFSETS",
}
# How many words an entry has, and which of them is the offset.
_ENTRIES: dict[int, tuple[int, int]] = {
    **dict.fromkeys(
        (
            AttributeCode.CTAID_READS,
            AttributeCode.CACHED_LOADS,
            AttributeCode.COOP_GROUPS,
            AttributeCode.WARP_WIDE,
            AttributeCode.SYSCALLS,
        ),
        (1, 0),
    ),
    **{
        AttributeCode.ATOMICS16: (2, 0),
        AttributeCode.UNUSED_BYTES: (2, 0),
        AttributeCode.ANNOTATIONS: (2, 1),
    },
    **{AttributeCode.REGISTER_MAPS: (3, 0), AttributeCode.MBARRIERS: (4, 0)},
}
_ALL_LANES = 0xFFFFFFFF


def follow_code(info: SourceSection, code: SourceSection) -> None:
    """A list follows its labels and the addresses in the instructions' comments. Exits are found anew."""
    attributes = read_attributes(bytes(info.data))
    lists: dict[int, tuple[int, ...]] = {}
    position = 0
    for attribute in attributes:
        end = position + len(write_attributes([attribute]))
        by_label = any(position + 4 <= fixup.offset < end for fixup in info.fixups)
        if (
            attribute.code in _ENTRIES
            and attribute.form == AttributeForm.WORDS
            and code.moved
            and not by_label
        ):
            lists[attribute.code] = tuple(_moved(attribute, code))
        position = end
    stored = {attribute.code: attribute.numbers for attribute in attributes} | lists
    for kind, name in _LABELLED.items():
        # An instruction that is in two lists has the label of only one.
        if added := set(code.listed.get(name, ())) - set(stored.get(kind, ())):
            lists[kind] = tuple(sorted({*stored.get(kind, ()), *added}))
    if AttributeCode.COOP_GROUPS in lists and AttributeCode.COOP_GROUP_MASKS in stored:
        old = next((each.numbers for each in attributes if each.code == AttributeCode.COOP_GROUPS), ())
        now = map(code.origins.get, old) if stored.get(AttributeCode.COOP_GROUPS) != old else old
        masks = dict(zip(now, stored[AttributeCode.COOP_GROUP_MASKS], strict=False))
        lists[AttributeCode.COOP_GROUP_MASKS] = tuple(
            masks.get(at, _ALL_LANES) for at in lists[AttributeCode.COOP_GROUPS]
        )
    exits = tuple(
        code.codec.address_of(at) for at, instruction in enumerate(code.code) if is_exit(instruction)
    )
    if AttributeCode.EXITS in stored:
        lists[AttributeCode.EXITS] = exits
    updated = [replace(each, values=lists.get(each.code, each.values)) for each in attributes]
    updated += [
        Attribute(kind, AttributeForm.WORDS, values) for kind, values in lists.items() if kind not in stored
    ]
    kept = (
        each
        for each in updated
        if each.code not in lists or (each.values and each.form == AttributeForm.WORDS)
    )
    info.data[:] = write_attributes(kept)


def instruction_fixups(info: SourceSection) -> Iterator[Fixup]:
    """The labels in a kernel's attributes that name an instruction, and not the place where a jump lands.

    Before sm_70 the two differ for the first instruction of a group: a jump lands on its control word.
    """
    landings: set[int] = set()
    position = 0
    for attribute in read_attributes(bytes(info.data)):
        record, words = 0, attribute.numbers if attribute.code == AttributeCode.INDIRECT_BRANCHES else ()
        while record + 3 <= len(words):
            end = min(record + 3 + words[record + 2], len(words))
            landings.update(position + 4 + 4 * word for word in range(record + 3, end))
            record = end
        position += len(write_attributes([attribute]))
    return (each for each in info.fixups if "@srel" in each.expression and each.offset not in landings)


def set_register_counts(info: SourceSection, sections: Sequence[SourceSection]) -> None:
    """The module's attributes repeat the count, which an author changes only under SHI_REGISTERS."""
    counts = {
        each.fields.get("info", 0) & SYMBOL_MASK: each.fields["SHI_REGISTERS"]
        for each in sections
        if each.fields.get("SHI_REGISTERS") not in (None, each.fields.get("info", 0) >> REGISTER_SHIFT)
    }
    info.data[:] = write_attributes(
        replace(each, values=(each.numbers[0], counts[each.numbers[0]]))
        if each.code == AttributeCode.REGISTER_COUNT and len(each.numbers) == 2 and each.numbers[0] in counts
        else each
        for each in read_attributes(bytes(info.data))
    )


def _moved(attribute: Attribute, code: SourceSection) -> Iterator[int]:
    """The entries of the instructions that are still there, in their new order."""
    width, place = _ENTRIES[attribute.code]
    numbers = attribute.numbers
    entries = [list(numbers[start : start + width]) for start in range(0, len(numbers) - width + 1, width)]
    entries = [entry for entry in entries if entry[place] in code.origins]
    for entry in entries:
        entry[place] = code.origins[entry[place]]
    for entry in sorted(entries, key=lambda entry: entry[place]):
        yield from entry
