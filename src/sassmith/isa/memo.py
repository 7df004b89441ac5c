"""Remembers a function of operands by their identity.

The decoder and the parser share equal operands, and hashing one costs more than most functions of it.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Generic, TypeVar

Key = TypeVar("Key")
Value = TypeVar("Value")

_MOST_REMEMBERED = 1 << 16


class Memo(Generic[Key, Value]):
    def __init__(self, function: Callable[[Key], Value]) -> None:
        self._function = function
        self._known: dict[int, tuple[Value, Key]] = {}

    def of(self, key: Key) -> Value:
        return (self._known.get(id(key)) or self._learn(key))[0]

    def of_each(self, keys: Sequence[Key]) -> list[Value]:
        known = self._known.get
        return [(known(id(key)) or self._learn(key))[0] for key in keys]

    def _learn(self, key: Key) -> tuple[Value, Key]:
        if len(self._known) > _MOST_REMEMBERED:
            self._known.clear()
        entry = self._known[id(key)] = self._function(key), key
        return entry
