"""A kernel laid out for the analyses: flat lists, indexed by the instruction's position."""

from __future__ import annotations

from collections.abc import Sequence

from sassmith.isa.control import Control
from sassmith.isa.operation import Operation
from sassmith.machine.model import Machine
from sassmith.program.flow import find_flow
from sassmith.program.kernel import Kernel

DRAINED = 64
"""The cycles that stall 0 counts for. With yield set it waits until every fixed-latency result is written."""
_STAND_IN = Operation("NOP")


class Code:
    """A `.raw` word stands as a NOP with its own control code, and a missing code as the shortest one."""

    def __init__(self, kernel: Kernel, machine: Machine) -> None:
        self.kernel = kernel
        self.machine = machine
        self.flow = find_flow(kernel)
        self.operations = [
            each.operation if isinstance(each.operation, Operation) else _STAND_IN for each in kernel.instructions
        ]
        self.traits = list(map(machine.traits, self.operations))
        self.reachable: Sequence[int] = [position for block in self.flow.reachable_blocks for position in block]
        shortest = Control()
        self.controls = [each.control or shortest for each in kernel.instructions]

    def positions_of(self, *mnemonics: str) -> list[int]:
        operations = self.operations
        return [position for position in self.reachable if operations[position].mnemonic in mnemonics]

    def exclude_each_other(self, first: int, second: int) -> bool:
        """Whether two guards are opposites. The caller knows that the predicate was not written between."""
        a, b = self.traits[first], self.traits[second]
        return bool(a.guard) and a.guard == b.guard and a.negated != b.negated
