"""Arithmetic of a block, as it would be computed just before the block is entered.

B may compute at the end of each predecessor what A computes in the block: a loop's turn then begins during
the turn before. On the way in from one predecessor each merge of the block is one of its arms, so A's
arithmetic on the merges is the same arithmetic on those arms.
"""

from __future__ import annotations

from collections.abc import Sequence

from sassmith.checks.equivalence.blocks import Block
from sassmith.checks.equivalence.values import Kind, Value, set_outline


class Rewinder:
    def __init__(self, blocks: Sequence[Block]) -> None:
        self._blocks = blocks
        self._rewound: dict[Value, list[Value] | None] = {}
        self._made: set[Value] = set()

    def rewind(self, value: Value) -> list[Value] | None:
        """One value for each predecessor of its block. None if it takes more than arithmetic there."""
        if value in self._made:  # it belongs to the end of a block, and not to a turn of it
            return None
        waiting = [value]
        while waiting:
            latest = waiting[-1]
            inner = [each for each in latest.arguments if each.block == value.block]
            if latest in self._rewound:
                waiting.pop()
            elif latest.kind is Kind.MERGE:
                self._rewound[latest] = latest.arguments
            elif not _is_arithmetic(latest):
                self._rewound[latest] = None
            elif unknown := [each for each in inner if each not in self._rewound]:
                waiting += unknown
            else:
                self._rewound[latest] = self._copies(latest)
        return self._rewound[value]

    def _copies(self, value: Value) -> list[Value] | None:
        predecessors = self._blocks[value.block].predecessors
        columns = []
        for argument in value.arguments:
            column = (
                self._rewound[argument] if argument.block == value.block else [argument] * len(predecessors)
            )
            if column is None:
                return None
            columns.append(column)
        copies = []
        for number, predecessor in enumerate(predecessors):
            arguments = [column[number] for column in columns]
            copy = Value(value.kind, value.label, arguments, predecessor.number, value.position)
            copy.step, copy.place = value.step, value.place
            set_outline(copy)
            copies.append(copy)
        self._made.update(copies)
        return copies


def _is_arithmetic(value: Value) -> bool:
    """A choice is, since its predicate is an argument. So is a part, if its instruction is."""
    return value.kind in (Kind.CHOICE, Kind.PART) or (value.step is not None and value.step.shape.role.pure)
