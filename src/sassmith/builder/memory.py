"""The operands that are written with brackets: constants, and addresses with a descriptor."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import SupportsIndex

from sassmith.builder.source import misuse
from sassmith.builder.values import Address, Styled, Typed, Value, whole_number
from sassmith.isa.operands import PLAIN, Style

Place = Value | Address | SupportsIndex
WORD = 4


@dataclass(frozen=True, slots=True)
class Bracketed(Styled):
    """`space[selector][address]`, as in `desc[UR4][R2.64]` and `c[0x0][0x28]`, or `space[address]`."""

    space: str
    address: Address
    selector: Value | int | None = None
    style: Style = PLAIN

    def __getitem__(self, place: Place) -> Bracketed:
        """A second pair of brackets makes the first one the selector."""
        first = self.address
        if (
            self.selector is not None
            or first.base is not None
            or (first.uniform is not None and first.offset)
        ):
            raise misuse(
                "an operand has at most two brackets, of which the first holds a bank or a descriptor"
            )
        if first.uniform is None:
            return Bracketed(self.space, Address() + place, first.offset, self.style)
        space = "cx" if self.space == "c" else self.space  # nvdisasm's name for a bank in a register
        return Bracketed(space, Address() + place, first.uniform, self.style)


@dataclass(frozen=True, slots=True)
class SpacePrefix:
    name: str

    def __getitem__(self, place: Place) -> Bracketed:
        return Bracketed(self.name, Address() + place)


const = SpacePrefix("c")
desc = SpacePrefix("desc")
gdesc = SpacePrefix("gdesc")


@dataclass(frozen=True, slots=True, repr=False)
class Constant(Styled):
    """A parameter or constant data. `x[1]` is its second 32-bit word, and `x + r` is r bytes into it."""

    name: str
    bank: int
    address: Address
    offset: int
    """The offset in bytes, from the first parameter or from the start of the constant data."""
    size: int
    style: Style = PLAIN
    type: str | None = None
    """The type that it was declared with, if it is a whole scalar."""

    def __getitem__(self, word: SupportsIndex) -> Constant:
        number = whole_number(word, f"an index of {self}")
        skipped = self + WORD * number
        return replace(skipped, name=f"{self.name}[{number}]", size=min(skipped.size, WORD))

    def __add__(self, place: Place) -> Constant:
        if self.type and isinstance(place, Typed):
            return NotImplemented
        address = self.address + place
        skipped = address.offset - self.address.offset
        if not 0 <= skipped < self.size:
            raise misuse(f"{self} has {self.size} bytes, so byte {skipped} is outside it")
        return replace(
            self, address=address, offset=self.offset + skipped, size=self.size - skipped, type=None
        )

    def __iter__(self) -> Iterator[Constant]:
        return (self[word] for word in range(-(-self.size // WORD)))

    def __repr__(self) -> str:
        return self.style.around(self.name)
