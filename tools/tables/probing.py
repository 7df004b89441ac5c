"""The vocabulary that the learning steps share.

A step is a generator: it yields words and is sent nvdisasm's reading of each. That lets thousands of
forms be learned side by side with one run of nvdisasm a round.
"""

from __future__ import annotations

from collections.abc import Generator, Iterable, Iterator
from typing import TypeVar

from sassmith.isa.operation import Operation
from sassmith.isa.slot import shape_of

Result = TypeVar("Result")
Readings = dict[int, Operation | None]
Step = Generator[list[int], Readings, Result]


def ask(words: Iterable[int]) -> Step[Readings]:
    wanted = list(words)
    return (yield wanted) if wanted else {}


def bits_of(mask: int) -> Iterator[int]:
    """Each set bit, as a mask of its own."""
    while mask:
        yield mask & -mask
        mask &= mask - 1


def outline(operation: Operation) -> tuple[str, ...]:
    """What all the instructions of one form have in common."""
    return operation.mnemonic, *map(shape_of, operation.operands)
