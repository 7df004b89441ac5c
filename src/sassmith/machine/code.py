"""A kernel laid out for the analyses: flat lists, indexed by the instruction's position."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

from sassmith.diagnostics import Diagnostic, SassmithError
from sassmith.isa.control import Control
from sassmith.isa.errors import InstructionError
from sassmith.isa.operation import Operation
from sassmith.machine.model import Machine
from sassmith.program.branches import WRONG_TARGETS
from sassmith.program.flow import find_flow
from sassmith.program.instruction import MarkKind
from sassmith.program.kernel import Kernel

_STAND_IN = Operation("NOP")


class Code:
    """A `.raw` word stands as a NOP with its own control code, and a missing code as the shortest one."""

    def __init__(self, kernel: Kernel, machine: Machine) -> None:
        self.kernel = kernel
        self.machine = machine
        self.flow = find_flow(_without_targets(kernel) if kernel.pinned == WRONG_TARGETS else kernel)
        self.operations = [
            each.operation if isinstance(each.operation, Operation) else _STAND_IN
            for each in kernel.instructions
        ]
        try:
            self.traits = list(map(machine.traits, self.operations))
        except InstructionError:
            raise SassmithError(self._unencodable()) from None
        self.reachable: Sequence[int] = [
            position for block in self.flow.reachable_blocks for position in block
        ]
        shortest = Control()
        self.controls = [each.control or shortest for each in kernel.instructions]

    def _unencodable(self) -> Iterator[Diagnostic]:
        for instruction, operation in zip(self.kernel.instructions, self.operations, strict=True):
            try:
                self.machine.traits(operation)
            except InstructionError as error:
                yield Diagnostic(error.message, self.kernel.locate(instruction, error), error.help)

    def positions_of(self, *mnemonics: str) -> list[int]:
        operations = self.operations
        return [position for position in self.reachable if operations[position].mnemonic in mnemonics]

    def exclude_each_other(self, first: int, second: int) -> bool:
        """Whether two guards are opposites. The caller knows that the predicate was not written between."""
        a, b = self.traits[first], self.traits[second]
        return bool(a.guard) and a.guard == b.guard and a.negated != b.negated


def _without_targets(kernel: Kernel) -> Kernel:
    instructions = (
        replace(each, marks=tuple(mark for mark in each.marks if mark.kind is not MarkKind.TARGETS))
        for each in kernel.instructions
    )
    return replace(kernel, instructions=tuple(instructions))
