"""Registers, sums of them that make an address, and labels."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Self, SupportsIndex

from sassmith.builder.source import misuse
from sassmith.isa.control import SCOREBOARDS
from sassmith.isa.operands import PLAIN, ZERO, Register, RegisterFile, Style
from sassmith.program.variables import Variable

PREDICATES = (RegisterFile.PREDICATE, RegisterFile.UNIFORM_PREDICATE)


class Typed:
    """A number or a pointer of the portable operations. An instruction takes it for its `operand`."""

    __slots__ = ()
    __array_ufunc__ = None

    def operand(self) -> Any:
        raise NotImplementedError


class Styled:
    """An operand that takes `-x`, `abs(x)`, `~x`, `x.reuse` and selectors such as `x.H1_H1`."""

    __slots__ = ()
    __array_ufunc__ = None  # so that a NumPy integer plus a register is an address, and not an array
    style: Style

    def __neg__(self) -> Self:
        return self._signed("-")

    def __invert__(self) -> Self:
        return self._signed("~")

    def __abs__(self) -> Self:
        if self.style.sign not in ("", "-"):
            raise misuse(f"{self} has no absolute value")
        return self._restyled(sign="", absolute=True)

    @property
    def reuse(self) -> Self:
        return self._restyled(reuse=True)

    def __getattr__(self, selector: str) -> Self:
        if not selector[:1].isupper() and selector not in ("tnspA", "tnspB", "negA", "negB"):
            raise AttributeError(f"{type(self).__name__} has no attribute {selector}")
        return self._restyled(suffix=f"{self.style.suffix}.{selector}")

    def __bool__(self) -> bool:
        raise misuse(
            f"{self} has no value until the kernel runs, so Python cannot test it",
            "to make instructions depend on a predicate, write `with k.guard(p):`",
        )

    def _signed(self, sign: str) -> Self:
        if self.style.sign not in ("", sign):
            raise misuse(f"an operand takes one sign, and {self} has one")
        return self._restyled(sign="" if self.style.sign else sign)

    def _restyled(self, **changes: Any) -> Self:
        this: Any = self
        restyled: Self = replace(this, style=replace(self.style, **changes))
        return restyled


@dataclass(frozen=True, slots=True, repr=False)
class Value(Styled):
    """A register, or an array of them, which is indexed as a NumPy array is."""

    file: RegisterFile
    index: int
    shape: tuple[int, ...] = ()
    variable: Variable | None = None
    """The variable that holds the registers, or None if they are physical."""
    style: Style = PLAIN

    @property
    def width(self) -> int:
        """How many registers it covers."""
        return math.prod(self.shape)

    def reshape(self, *shape: int) -> Value:
        """The same registers, grouped differently."""
        if math.prod(shape) != self.width or min(shape, default=1) < 1:
            raise misuse(f"{self} has {self.width} registers, which do not make the shape {shape}")
        return replace(self, shape=shape)

    def __len__(self) -> int:
        if not self.shape:
            raise misuse(f"{self} is one register, not an array", 'an array is declared as k.reg("name", 4)')
        return self.shape[0]

    def __iter__(self) -> Iterator[Value]:
        return (self[position] for position in range(len(self)))

    def __getitem__(self, key: SupportsIndex | slice | tuple[SupportsIndex | slice, ...]) -> Value:
        if isinstance(key, tuple):
            if any(isinstance(each, slice) for each in key[:-1]):
                raise misuse(
                    f"these registers of {self} are not consecutive", "slice only the last axis named"
                )
            return self[key[0]][key[1:]] if key else self
        length, inner = len(self), self.shape[1:]
        if isinstance(key, slice):
            start, stop = self._bound(key.start, 0), self._bound(key.stop, length)
            if key.step not in (None, 1):
                raise misuse(f"these registers of {self} are not consecutive", "slice a list of them instead")
            inner = (stop - start, *inner)
        else:
            start = self._bound(key, 0)
            stop = start + 1
        if not 0 <= start < stop <= length:
            asked = f"[{start}:{stop}]" if isinstance(key, slice) else f"[{key}]"
            raise misuse(f"{self} has {length} elements, so it has no {asked}")
        first = self.index + start * math.prod(self.shape[1:])
        return Value(self.file, first, inner, self.variable, self.style)

    def __neg__(self) -> Value:
        if self.file in PREDICATES:
            raise misuse(f"{self} is a predicate, which has no sign", "its opposite is written ~p")
        return self._signed("-")

    def __invert__(self) -> Value:
        return self._signed("!" if self.file in PREDICATES else "~")

    def __add__(self, other: Value | Address | SupportsIndex) -> Address:
        return NotImplemented if isinstance(other, Typed) else Address() + self + other

    __radd__ = __add__

    def __sub__(self, offset: SupportsIndex) -> Address:
        return NotImplemented if isinstance(offset, Typed) else Address() + self - offset

    def __repr__(self) -> str:
        if self.variable:
            name, start, whole = self.variable.name, self.index - self.variable.index, self.variable.width
        elif self.width > 1:
            name, start, whole = self.file.value, self.index, 0
        else:
            return str(Register(self.file, self.index, self.style))
        part = f"[{start}]" if self.width == 1 else f"[{start}:{start + self.width}]"
        return self.style.around(name if self.width == whole else name + part)

    def _bound(self, position: SupportsIndex | None, default: int) -> int:
        number = default if position is None else whole_number(position, "an index of registers")
        return number + len(self) if number < 0 else number


@dataclass(frozen=True, slots=True)
class Address:
    """`pointer + 16`: at most a register, a uniform register and bytes, which a memory operand adds up."""

    base: Value | None = None
    uniform: Value | None = None
    offset: int = 0

    def __add__(self, term: Value | Address | SupportsIndex) -> Address:
        if isinstance(term, Typed):
            raw: Value = term.operand()
            return self + raw
        if isinstance(term, Address):
            total = self + term.offset
            for register in (term.base, term.uniform):
                total += 0 if register is None else register
            return total
        if not isinstance(term, Value):
            return Address(self.base, self.uniform, self.offset + whole_number(term, "an address's offset"))
        if term.file is RegisterFile.GENERAL and self.base is None:
            return Address(term, self.uniform, self.offset)
        if term.file is RegisterFile.UNIFORM and self.uniform is None:
            return Address(self.base, term, self.offset)
        raise misuse(
            f"{term} cannot be added here: an address is at most a register, a uniform register and a number",
            "`+` makes addresses and no instructions; to add registers, write k.IADD3",
        )

    __radd__ = __add__

    def __sub__(self, offset: SupportsIndex) -> Address:
        return self + -whole_number(offset, "what is taken from an address")


@dataclass(frozen=True, slots=True, eq=False)
class Label:
    """A place in the code. `Builder.label` makes one, and `Builder.place` says where it is."""

    name: str


def whole_number(value: object, what: str) -> int:
    if not isinstance(value, SupportsIndex) or isinstance(value, bool):
        raise misuse(f"{what} is a whole number, not {value!r}")
    return value.__index__()


R = Value(RegisterFile.GENERAL, 0, (255,))
UR = Value(RegisterFile.UNIFORM, 0, (63,))
P = Value(RegisterFile.PREDICATE, 0, (7,))
UP = Value(RegisterFile.UNIFORM_PREDICATE, 0, (7,))
B = Value(RegisterFile.BARRIER, 0, (16,))
SB = Value(RegisterFile.SCOREBOARD, 0, (SCOREBOARDS,))
RZ, URZ, PT, UPT = (Value(file.file, ZERO) for file in (R, UR, P, UP))
