"""The operands of an instruction, as values that print in nvdisasm's spelling. Equal ones are one object."""

from __future__ import annotations

import math
from enum import StrEnum
from operator import index as as_integer
from typing import Any

from sassmith.isa.interning import interned
from sassmith.isa.reference import Reference

ZERO = -1
"""The index of RZ, URZ, PT and UPT, whose encoding (all ones) depends on the width of the field."""


class RegisterFile(StrEnum):
    GENERAL = "R"
    UNIFORM = "UR"
    PREDICATE = "P"
    UNIFORM_PREDICATE = "UP"
    BARRIER = "B"
    SCOREBOARD = "SB"
    CONDITION = "CC"
    """Before sm_70, the carry and the other flags are one register, which no operand names by number."""


ZERO_NAMES = {
    RegisterFile.GENERAL: "RZ",
    RegisterFile.UNIFORM: "URZ",
    RegisterFile.PREDICATE: "PT",
    RegisterFile.UNIFORM_PREDICATE: "UPT",
}


@interned(absolute=bool, reuse=bool)
class Style:
    """What is done to an operand on its way in: `-`, `~` or `!`, absolute value, a selector such as `.H1`."""

    sign: str = ""
    absolute: bool = False
    suffix: str = ""
    reuse: bool = False

    def around(self, core: str, *, suffix_outside: bool = False) -> str:
        reuse = ".reuse" if self.reuse else ""
        if not self.absolute:
            return f"{self.sign}{core}{reuse}{self.suffix}"
        if suffix_outside:
            return f"{self.sign}|{core}|{reuse}{self.suffix}"
        return f"{self.sign}|{core}{self.suffix}|{reuse}"


PLAIN = Style()


@interned(file=RegisterFile, index=as_integer)
class Register:
    """A register of any file, with the signs and suffixes that are written on it."""

    file: RegisterFile
    index: int
    style: Style = PLAIN

    @property
    def name(self) -> str:
        if self.file is RegisterFile.CONDITION:
            return self.file.value
        return ZERO_NAMES[self.file] if self.index == ZERO else f"{self.file}{self.index}"

    def __str__(self) -> str:
        return self.style.around(self.name, suffix_outside=self.file is RegisterFile.GENERAL)


def renumbered(register: Register, index: int) -> Register:
    return Register(register.file, index, register.style)


def with_reuse(register: Register, reuse: bool) -> Register:
    style = register.style
    if style.reuse == reuse:
        return register
    return Register(register.file, register.index, Style(style.sign, style.absolute, style.suffix, reuse))


@interned(value=as_integer, decimal=bool)
class Integer:
    """An immediate integer."""

    value: int
    style: Style = PLAIN
    decimal: bool = False
    """Whether it was written in decimal, so that a floating-point operand may take it as its value."""

    def __str__(self) -> str:
        return self.style.around(str(self.value) if self.decimal else hex(self.value))


@interned(magnitude=lambda number: float(number) + 0.0, negative=bool)
class Real:
    """A floating-point immediate. The sign is kept apart so that -0.0 and 0.0 are different operands."""

    magnitude: float
    negative: bool = False
    style: Style = PLAIN

    @classmethod
    def of(cls, value: float, style: Style = PLAIN) -> Real:
        return cls(abs(value), math.copysign(1, value) < 0, style)

    @property
    def value(self) -> float:
        return -self.magnitude if self.negative else self.magnitude

    def __str__(self) -> str:
        return self.style.around(self._digits())

    def _digits(self) -> str:
        if self.magnitude == math.inf:
            return "-INF" if self.negative else "+INF"
        if self.negative and not self.magnitude:
            return "-0.0"
        return f"{self.value:.20e}" if self.magnitude >= 1e9 else f"{self.value:.20g}"


@interned(bits=as_integer)
class NotANumber:
    """A NaN by its bits, which nvdisasm's `+QNAN` drops."""

    bits: int
    style: Style = PLAIN

    def __str__(self) -> str:
        return self.style.around(f"NAN({self.bits:#x})")


@interned(offset=as_integer)
class Relative:
    """A code address, in bytes from the instruction that holds it."""

    offset: int

    def __str__(self) -> str:
        return f"`(.{self.offset:+#x})"


def _plain_if_integer(part: Any) -> object:
    return part if part is None or type(part) in (Register, Reference) else as_integer(part)


@interned(selector=_plain_if_integer, offset=_plain_if_integer)
class Memory:
    """An operand in brackets: `[R2+UR4+0x10]`, `c[0x0][0x210]`, `desc[UR4][R2.64]`, `gdesc[UR8]`."""

    space: str = ""
    selector: Register | int | None = None
    """The first of two brackets: a constant bank or a descriptor."""
    base: Register | None = None
    uniform: Register | None = None
    offset: int | Reference = 0
    style: Style = PLAIN

    def __str__(self) -> str:
        terms = [str(register) for register in (self.base, self.uniform) if register]
        if self.offset or not terms:
            terms.append(hex(self.offset) if isinstance(self.offset, int) else str(self.offset))
        core = f"[{'+'.join(terms)}]"
        if self.selector is not None:
            selector = hex(self.selector) if isinstance(self.selector, int) else str(self.selector)
            core = f"[{selector}]{core}"
        return self.style.around(self.space + core)


@interned()
class Keyword:
    """An operand that is one of a list of names: `SR_TID.X`, `2D`, `PR`, `gsb0`, `{1,0}`."""

    name: str

    def __str__(self) -> str:
        return self.name


Operand = Register | Integer | Real | NotANumber | Relative | Memory | Keyword | Reference


def name_in(operand: Operand) -> Reference | None:
    """The label or symbol that the operand is, or that its address adds."""
    inner = operand.offset if isinstance(operand, Memory) else operand
    return inner if isinstance(inner, Reference) else None
