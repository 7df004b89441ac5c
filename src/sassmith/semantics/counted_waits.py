"""The waits with which code before Volta counts the results of its loads."""

from __future__ import annotations

from sassmith.isa.operands import Integer
from sassmith.isa.operation import Operation
from sassmith.semantics.operations import properties_of


def only_counts_results(operation: Operation) -> bool:
    """Whether it is a TEXDEPBAR, or a DEPBAR.LE that empties no scoreboard.

    Before Volta such a wait is for registers alone. From Volta on it also counts asynchronous copies.
    """
    properties, last = properties_of(operation), (None, *operation.operands)[-1]
    counts = properties.waits_for_scoreboards and isinstance(last, Integer) and last.value > 0
    return (counts or properties.waits_for_textures) and not properties.transfer


def texture_wait(leaving: int) -> Operation:
    """Kepler's wait for all but this many of the latest fetches through the texture unit."""
    return Operation("TEXDEPBAR", (), (Integer(leaving),))
