"""A kernel's .nv.info section, to and from the kernel's fields."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import groupby

from sassmith.binary.attributes import (
    CHECKSUMS,
    KIND_OF_CODE,
    PARAMETER_SIZE_SHIFT,
    Attribute,
    AttributeCode,
    AttributeForm,
)
from sassmith.binary.reader import align_up
from sassmith.cubin.branches import check_indirect_branches
from sassmith.cubin.draft import Draft
from sassmith.cubin.image import Image
from sassmith.cubin.marks import LISTING_CODES, lift_marks
from sassmith.program.kernel import TYPE_BYTES, Kernel, Parameter
from sassmith.program.parameters import SMALL_PARAMETER_BYTES, ParameterLayout, lay_out_parameters
from sassmith.targets import load_target

SYMBOL_FIRST = frozenset(
    {
        AttributeCode.FRAME_SIZE,
        AttributeCode.MIN_STACK_SIZE,
        AttributeCode.MAX_STACK_SIZE,
        AttributeCode.REGISTER_COUNT,
    }
)
"""These attributes of the module hold a function's symbol and a number."""

_PARAMETER_CODES = (
    AttributeCode.PARAMETERS,
    AttributeCode.LARGE_PARAMETERS,
    AttributeCode.PARAMETER_BYTES,
    AttributeCode.PARAMETER_BANK,
)
_PARAMETER_LISTS = _PARAMETER_CODES[:2]
_ASCENDING = "ascending"  # ptxas lists the last parameter first, and nvlink turns that round
_IN_CONSTANT_BANK = 0x1F000
_NAMES = {code: kind.name for code, kind in KIND_OF_CODE.items()} | {
    code: code.name.lower() for code in AttributeCode
}


def lift_info(
    draft: Draft, attributes: Sequence[Attribute], image: Image, target: str
) -> tuple[int | str, ...]:
    """Fill in the draft, and return the order of the attributes."""
    groups = _group(attributes)
    ordinals = [
        each.numbers[1] & 0xFFFF for each in attributes if each.code in _PARAMETER_LISTS and each.numbers[1:]
    ]
    ascending = len(ordinals) > 1 and ordinals == sorted(ordinals)
    lists = {
        code: group[0].numbers
        for code, group in groups.items()
        if code in LISTING_CODES and len(group) == 1 and group[0].form == AttributeForm.WORDS
    }
    lifted = lift_marks(draft, lists, load_target(target).cubin)
    check_indirect_branches(draft)
    if _lift_parameters(draft, _reverse_parameters(groups) if ascending else groups, image, target):
        lifted.update(_PARAMETER_CODES)
    kept = [
        name_symbols(each, image)
        for each in attributes
        if each.code not in {*lifted, AttributeCode.BARRIER_COUNT}
    ]
    for attribute in kept:
        if attribute.code not in KIND_OF_CODE and attribute.code not in _PARAMETER_CODES:
            offsets = attribute.numbers if attribute.form == AttributeForm.WORDS else ()
            draft.pin(f"attribute {attribute.code:#x} is not understood and may hold code offsets", offsets)
    draft.update(attributes=tuple(kept))
    order = tuple(_NAMES.get(code, code) for code, _ in groupby(attribute.code for attribute in attributes))
    return (*order, _ASCENDING) if ascending else order


def lower_info(kernel: Kernel, derived: Sequence[Attribute], order: tuple[int | str, ...]) -> list[Attribute]:
    """The kernel's own attributes and the derived ones that it does not override, in the section's order."""
    groups = _reverse_parameters(_group(derived)) if _ASCENDING in order else _group(derived)
    groups |= _group([each for each in kernel.attributes if each.code not in CHECKSUMS])
    pending = {_NAMES.get(code, code): group for code, group in groups.items()}
    attributes = []
    for position, name in enumerate(order):
        group = pending.get(name, [])
        count = 1 if name in order[position + 1 :] else len(group)
        attributes += group[:count]
        del group[:count]
    return attributes + [attribute for group in pending.values() for attribute in group]


def parameter_attributes(
    kernel: Kernel, layout: ParameterLayout, bank: int | str, *, large: bool
) -> Iterator[Attribute]:
    """The attributes that describe the parameters. `bank` is the symbol of the kernel's constant bank 0."""
    if not kernel.parameters:
        return
    large = large or layout.size > SMALL_PARAMETER_BYTES
    for ordinal, parameter in reversed(list(enumerate(kernel.parameters))):
        place = ordinal | layout.offsets[ordinal] << 16
        if large:
            yield Attribute(
                AttributeCode.LARGE_PARAMETERS,
                AttributeForm.WORDS,
                (0, place, parameter.size | parameter.flags << 16),
            )
        else:
            details = parameter.size << PARAMETER_SIZE_SHIFT | parameter.flags ^ _IN_CONSTANT_BANK
            yield Attribute(AttributeCode.PARAMETERS, AttributeForm.WORDS, (0, place, details))
    yield Attribute(AttributeCode.PARAMETER_BYTES, AttributeForm.HALF, (layout.size,))
    yield Attribute(
        AttributeCode.PARAMETER_BANK, AttributeForm.WORDS, (bank, layout.size << 16 | layout.base)
    )


def name_symbols(attribute: Attribute, image: Image) -> Attribute:
    numbers = attribute.numbers
    if attribute.form != AttributeForm.WORDS or not numbers:
        return attribute
    if attribute.code == AttributeCode.EXTERNS:
        return replace(attribute, values=tuple(map(image.symbol_name, numbers)))
    if attribute.code in SYMBOL_FIRST or attribute.code == AttributeCode.PARAMETER_BANK:
        return replace(attribute, values=(image.symbol_name(numbers[0]), *numbers[1:]))
    return attribute


def _group(attributes: Sequence[Attribute]) -> dict[int, list[Attribute]]:
    groups: dict[int, list[Attribute]] = defaultdict(list)
    for attribute in attributes:
        groups[attribute.code].append(attribute)
    return dict(groups)


def _reverse_parameters(groups: Mapping[int, list[Attribute]]) -> dict[int, list[Attribute]]:
    return {code: group[::-1] if code in _PARAMETER_LISTS else group for code, group in groups.items()}


def _lift_parameters(draft: Draft, groups: Mapping[int, list[Attribute]], image: Image, target: str) -> bool:
    """Whether the parameters say all that these attributes do."""
    large = AttributeCode.LARGE_PARAMETERS in groups
    records = [
        each.numbers
        for each in groups.get(AttributeCode.LARGE_PARAMETERS if large else AttributeCode.PARAMETERS, ())
    ]
    banks = [each.numbers for each in groups.get(AttributeCode.PARAMETER_BANK, ())]
    if not banks or len(banks[0]) != 2 or any(len(record) != 3 for record in records):
        return False
    base = banks[0][1] & 0xFFFF
    parameters: list[Parameter] = []
    end = base
    for _, place, details in sorted(records, key=lambda record: record[1] & 0xFFFF):
        if large:
            size, flags = details & 0xFFFF, details >> 16
        else:
            size, flags = divmod(details ^ _IN_CONSTANT_BANK, 1 << PARAMETER_SIZE_SHIFT)
        parameters.append(
            _parameter(f"param_{len(parameters)}", size, flags, end, base + (place >> 16), base)
        )
        end = base + (place >> 16) + size
    kernel = replace(draft.kernel, parameters=tuple(parameters))
    layout = lay_out_parameters(kernel, target)
    if layout.base != base:
        kernel = replace(kernel, parameter_base=base)
        layout = lay_out_parameters(kernel, target)
    again = parameter_attributes(kernel, layout, banks[0][0], large=large)
    if _group(list(again)) != {code: groups[code] for code in _PARAMETER_CODES if code in groups}:
        return False
    if image.symbol_name(banks[0][0]) != f".nv.constant0.{draft.name}":
        return False
    draft.update(parameters=kernel.parameters, parameter_base=kernel.parameter_base)
    return True


def _parameter(name: str, size: int, flags: int, free: int, address: int, base: int) -> Parameter:
    """The plainest parameter that lands at the address when the space from `free` on is unused."""
    kind = f"b{8 * size}"
    if kind in TYPE_BYTES and align_up(free, size) == address:
        return Parameter(name, kind, flags=flags)
    for align in (1 << power for power in range(9)):
        if align_up(free, align) == address:
            return Parameter(name, "b8", size, align if align > 1 else 0, flags=flags)
    return Parameter(name, "b8", size, offset=address - base, flags=flags)
