"""The address of an access to memory, as a sum of registers and an offset."""

from __future__ import annotations

from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

from sassmith.isa.operands import ZERO, Memory, Register
from sassmith.isa.operation import Operation
from sassmith.rules.forms import encodes, on_stand_ins
from sassmith.rules.linear import Term, linear_of
from sassmith.semantics import Space, named_operands, properties_of
from sassmith.targets import Target

_SCALES = {"": 1, ".X4": 4, ".X8": 8, ".X16": 16}
_WIDTHS = {8: "64", 16: "128"}


class AddressSum(NamedTuple):
    """An address is its terms plus `offset`, modulo 2**64 if it is wide and otherwise modulo 2**32."""

    position: int
    """The place of the brackets among the instruction's operands."""
    terms: tuple[Term, ...]
    """The words of the base, and then those of the uniform register."""
    offset: int
    is_wide: bool


@lru_cache(1 << 14)
def read_addresses(operation: Operation) -> tuple[AddressSum, ...]:
    """The addresses of a load, store or atomic. A copy into shared memory has two, its destination first.

    An address that names a symbol, or that is written in a way with no semantics, is left out.
    """
    space, names = properties_of(operation).space, named_operands(operation)
    if space is None or "address" not in names:
        return ()
    is_wide = space in (Space.GLOBAL, Space.GENERIC)
    if is_wide and "E" not in operation.modifiers:
        return ()
    found = (
        _read(operation, names[name], is_wide and name == "address")
        for name in ("destination", "address")
        if name in names
    )
    return tuple(filter(None, found))


def offset_range(operation: Operation, position: int, target: Target) -> range:
    """The offsets that the brackets at this place of the instruction can hold."""
    bare = target.table.with_followers(on_stand_ins(_with_offset(operation, position, 0)))
    return target.table.form_of(bare).slots[position].fields[-1].numbers


def with_offset(operation: Operation, position: int, offset: int, target: Target) -> Operation | None:
    """The access with another offset in the brackets at this place, if it fits."""
    moved = _with_offset(operation, position, offset)
    return moved if encodes(moved, target) else None


def without_width(load: Operation) -> Operation:
    """The load of one word that is like a load of 8 or 16 bytes. Any other load stays as it is."""
    return replace(load, modifiers=tuple(each for each in load.modifiers if each not in _WIDTHS.values()))


def resized_load(load: Operation, width: int, target: Target) -> Operation | None:
    """The load with modifiers for another number of bytes, if there is one. Its result is left as it is."""
    bare = without_width(load)
    spellings = (
        replace(
            bare, modifiers=(*bare.modifiers[:at], *filter(None, [_WIDTHS.get(width)]), *bare.modifiers[at:])
        )
        for at in range(len(bare.modifiers) + 1)
    )
    return next(
        (each for each in spellings if properties_of(each).width == width and encodes(each, target)), None
    )


def _with_offset(operation: Operation, position: int, offset: int) -> Operation:
    operands = list(operation.operands)
    brackets = operands[position]
    assert isinstance(brackets, Memory), f"operand {position} of {operation} is no address"
    operands[position] = replace(brackets, offset=offset)
    return replace(operation, operands=tuple(operands))


def _read(operation: Operation, position: int, is_wide: bool) -> AddressSum | None:
    brackets = operation.operands[position]
    if not isinstance(brackets, Memory) or not isinstance(brackets.offset, int):
        return None
    terms: list[Term] = []
    for register in (brackets.base, brackets.uniform):
        if register is None or register.index == ZERO:
            continue
        plain, suffix = Register(register.file, register.index), register.style.suffix
        if is_wide and suffix in ("", ".64", ".U32"):
            terms += linear_of(plain, wide=suffix != ".U32").terms
        elif not is_wide and (scale := _SCALES.get(suffix.removeprefix(".U32"))):
            terms.append(Term(plain, scale))
        else:
            return None
    return AddressSum(position, tuple(terms), brackets.offset, is_wide)
