"""What the comments at the head of a maxas source say about its kernel, and the parameters if they do not."""

from __future__ import annotations

import re
from dataclasses import replace
from typing import NamedTuple

from sassmith.diagnostics import Diagnostic, Location, SassmithError
from sassmith.isa.operands import Memory
from sassmith.isa.operation import Operation
from sassmith.program.kernel import Declared, Kernel, Parameter
from sassmith.program.parameters import SMALL_PARAMETER_BYTES
from sassmith.semantics import properties_of
from sassmith.text.sources import SourceDeclarations

_FIELD = re.compile(
    r"(?m)^[ \t]*#[ \t]*(Kernel|Arch|RegCnt|SharedSize|BarCnt|Params)(?:\(\d+\))?:[ \t]*(\S*)"
)
_PARAMETER = re.compile(r"(?m)^[ \t]*#[ \t]*(\d{1,4}):(0x[0-9a-fA-F]{1,4}):(\d{1,4}):(\d{1,4})\b")
_IN_BANK_0 = re.compile(r"c\[0x0+\]\s*\[(0x[0-9a-fA-F]{1,4})\]")
_WORD_OF = re.compile(r"(\w+)(?:\[(\d+)\])?")
_WORD_BYTES = 4


class SourceHeader(NamedTuple):
    kernel: Kernel
    target: str
    has_parameters: bool
    has_shared: bool


def read_header(text: str, file: str) -> SourceHeader:
    found = {each[1]: each for each in reversed(list(_FIELD.finditer(text)))}

    def number(name: str) -> int | None:
        if name in found and not re.fullmatch(r"\d{1,9}", found[name][2]):
            place = Location(file, text.count("\n", 0, found[name].end()) + 1)
            raise SassmithError(Diagnostic(f"`# {name}:` takes a decimal number", place))
        return int(found[name][2]) if name in found else None

    places = sorted((int(address, 16), int(size)) for _, address, size, _ in _PARAMETER.findall(text))
    registers, barriers = number("RegCnt"), number("BarCnt")
    kernel = Kernel(
        (found["Kernel"][2] if "Kernel" in found else "") or "kern",
        (),
        tuple(_parameter(f"param_{n}", at - places[0][0], size) for n, (at, size) in enumerate(places)),
        parameter_base=places[0][0] if places else None,
        registers=Declared(registers) if registers else None,
        barriers=Declared(barriers) if barriers else None,
        shared=number("SharedSize") or 0,
    )
    return SourceHeader(
        kernel,
        found["Arch"][2] if "Arch" in found else "",
        "Params" in found and (bool(places) or "Params(0)" in text),
        "SharedSize" in found,
    )


def with_derived_parameters(kernel: Kernel, declarations: SourceDeclarations) -> Kernel:
    """The kernel with a parameter for each name of c[0x0], and one for each other word up to the last.

    `name[0]` and `name[1]` are one parameter. A word that only aligns the next one is none.
    """
    base = declarations.target.constants.parameter_base
    owners: dict[int, str] = {}
    for word, text in declarations.substitutions.items():
        if (place := _IN_BANK_0.fullmatch(text)) and (name := _WORD_OF.fullmatch(word)):
            owners.setdefault(int(place[1], 16) - base, name[1])
    read = {offset - base for each in kernel.instructions for offset in _words_read(each.operation)}
    end = max((each for each in (*owners, *read) if each < SMALL_PARAMETER_BYTES), default=-1)
    parameters: list[Parameter] = []
    offset = 0
    while offset <= end:
        size, owner = _size_at(owners, offset), owners.get(offset, "")
        is_padding = (
            offset % 8 and offset not in read and not owner and _size_at(owners, offset + _WORD_BYTES) == 8
        )
        if not is_padding:
            is_new = owner and all(each.name != owner for each in parameters)
            parameters.append(_parameter(owner if is_new else f"at_{base + offset:x}", offset, size))
        offset += size
    return replace(kernel, parameters=tuple(parameters))


def _size_at(owners: dict[int, str], offset: int) -> int:
    size = _WORD_BYTES
    while offset in owners and owners.get(offset + size) == owners[offset]:
        size += _WORD_BYTES
    return size


def _words_read(operation: object) -> list[int]:
    """The offsets of the words of c[0x0] that the operation reads at a fixed place."""
    if not isinstance(operation, Operation):
        return []
    properties = properties_of(operation)
    width = properties.width if properties.loads_constant else properties.float_bits // 8
    return [
        operand.offset + word
        for operand in operation.operands
        if isinstance(operand, Memory) and operand.selector == 0 and isinstance(operand.offset, int)
        for word in range(0, max(width, 1), _WORD_BYTES)
    ]


def _parameter(name: str, offset: int, size: int) -> Parameter:
    if size in (1, 2, 4, 8) and not offset % size:
        return Parameter(name, f"b{8 * size}", offset=offset)
    return Parameter(name, "b8", size, offset=offset)
