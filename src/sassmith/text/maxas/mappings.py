"""The blocks of a maxas source that give names to registers and to constants."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import NamedTuple

from sassmith.isa.errors import InstructionError
from sassmith.program.usage import MAX_REGISTERS
from sassmith.text.sources import SourceDeclarations

_RANGE = r"\d{1,3}(?:-\d{1,3})?"
_REGISTERS = re.compile(rf"({_RANGE}(?:,{_RANGE})*)([:~=])(.+)")
_NAMES = re.compile(rf"([A-Za-z_]\w*)(?:<({_RANGE}(?:\|{_RANGE})*)\|?>(\w*))?(?:\[([0-3])\])?")
_CONSTANT = re.compile(r"(\w+(?:\[\d+\])?)\s*:\s*(\S.*)")


class _Name(NamedTuple):
    name: str
    stem: str
    """The name without its number, which stands for the first vector among its kind."""
    bank: int | None


def read_registers(declarations: SourceDeclarations, line: str) -> None:
    """Reads `0-3, 8 : a<0-3>, b`. With `=` the names share one register, and with `~` they get any."""
    sides = _REGISTERS.fullmatch("".join(line.split()))
    groups = [_NAMES.fullmatch(each) for each in sides[3].split(",") if each] if sides else [None]
    if not sides or None in groups:
        raise InstructionError(
            "cannot read this line of a register map", help="write it as in `0-3, 8 : a<0-3>, b`"
        )
    numbers = [int(number) for each in sides[1].split(",") for number in _counted(each)]
    names = [name for group in filter(None, groups) for name in _expanded(group)]
    if sides[2] == "=" and len(numbers) == 1:
        numbers *= len(names)
    if len(names) > len(numbers) or (sides[2] == "=" and len(set(numbers)) > 1):
        raise InstructionError(f"this line has {len(numbers)} registers and {len(names)} names")
    declarations.highest_register = max(declarations.highest_register, *numbers, -1)
    if declarations.highest_register >= MAX_REGISTERS:
        raise InstructionError(f"there is no register R{max(numbers)}")
    for position, (name, stem, bank) in enumerate(names):
        number = numbers[position]
        if sides[2] == "~":
            declarations.declare_variable(name, bank)
            continue
        declarations.declare(name, number)
        if stem and not number % 2 and numbers[position + 1 : len(names)][:1] == [number + 1]:
            declarations.aliases.setdefault(stem, number)


def read_constant(declarations: SourceDeclarations, line: str) -> None:
    """Reads `name : text`. As in maxas, a later line for one name wins."""
    constant = _CONSTANT.fullmatch(line)
    if not constant:
        raise InstructionError(
            "cannot read this line of a constant map", help="write it as in `param_out[0] : c[0x0][0x140]`"
        )
    declarations.substitutions[constant[1]] = constant[2]


def _counted(span: str) -> list[str]:
    """The numbers of `08-11`, which keep the first one's width."""
    first, _, last = span.partition("-")
    width = len(first) if first.startswith("0") else 0
    return [str(number).zfill(width) for number in range(int(first), int(last or first) + 1)]


def _expanded(group: re.Match[str]) -> Iterator[_Name]:
    head, spans, tail, bank = group.groups("")
    numbers = [number for span in spans.split("|") for number in _counted(span)] if spans else [""]
    for number in numbers:
        yield _Name(f"{head}{number}{tail}", head + tail if spans else "", int(bank) if bank else None)
