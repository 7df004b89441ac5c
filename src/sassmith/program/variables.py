"""Named registers: ordinary registers with indices beyond any that a machine has."""

from __future__ import annotations

from dataclasses import dataclass

from sassmith.isa.operands import RegisterFile

FIRST_VARIABLE = 1024
"""A register with at least this index is a word of a `Variable`."""

VARIABLE_STEP = 8
"""Every variable's index is a multiple of this, so that its words are as aligned as their offsets."""


@dataclass(frozen=True, slots=True)
class Variable:
    """Declares the registers `index` to `index + width - 1` of a file.

    Each word is allocated by itself, except that words which an instruction uses as a vector stay together.
    """

    name: str
    file: RegisterFile
    index: int
    width: int = 1
    align: int = 1
    """The words in one element: 2 for a 64-bit value or an array of them. A run starts at a multiple of it."""
    pinned: int | None = None
    """The physical register of the first word. The others follow it."""
    bank: int | None = None
    """The bank of the first word."""
    consecutive: bool = False
    """Whether all the words form one run."""

    @property
    def next_index(self) -> int:
        """The first index that another variable may have."""
        return self.index + -(-self.width // VARIABLE_STEP) * VARIABLE_STEP
