"""The bodies of `if_`, loops, guards and subroutines, and the mistakes of Python running each once."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from sassmith.builder.source import calling_frame, misuse
from sassmith.builder.values import Typed

MAKE_A_VARIABLE = "make it beforehand with k.variable(...), and change it with += or k.assign"
_DEEPEST = 3


@dataclass(eq=False)
class Body:
    """Code that may not run, or may run again. What it computes has no value outside it."""

    name: str
    is_open: bool = True
    repeats: bool = False
    read: dict[int, Typed] = field(default_factory=dict)
    """The numbers and pointers that a loop has used, by their hashes, since `==` adds an instruction."""


def names_in_reach() -> dict[str, Typed]:
    """The numbers and pointers that the calling Python holds, by how it would write each."""
    return {
        path: value
        for name, each in calling_frame().f_locals.items()
        for path, value in _held(name, each, _DEEPEST)
    }


def refuse_rebound_names(before: dict[str, Typed], loop: Body) -> None:
    """`x = x + 1` in a loop gives the name another register, and each iteration would read the old one."""
    for name, now in names_in_reach().items():
        if (old := before.get(name, now)) is not now and hash(old) in loop.read:
            raise misuse(
                f"{name} is bound anew in this loop, but the next iteration reads the old {name}",
                MAKE_A_VARIABLE,
            )


def _held(path: str, value: Any, depth: int) -> Iterator[tuple[str, Typed]]:
    if isinstance(value, Typed):
        yield path, value
    elif depth and isinstance(value, list | tuple | dict) and not path.startswith("_"):
        for key, each in value.items() if isinstance(value, dict) else enumerate(value):
            if isinstance(each, Typed | list | tuple | dict):
                yield from _held(f"{path}[{key!r}]", each, depth - 1)
