"""`Code` lays a kernel out for the analyses, as flat lists that an instruction's position indexes."""

from __future__ import annotations

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import chain, pairwise
from operator import attrgetter
from typing import cast

from sassmith.diagnostics import Diagnostic, SassmithError
from sassmith.isa.control import Control
from sassmith.isa.errors import InstructionError
from sassmith.isa.memo import Memo
from sassmith.isa.operands import RegisterFile
from sassmith.isa.operation import Operation
from sassmith.machine.arrivals import find_arrivals
from sassmith.machine.model import Machine
from sassmith.machine.traits import Traits
from sassmith.program.flow import find_flow
from sassmith.program.graph import Graph
from sassmith.program.instruction import MarkKind
from sassmith.program.kernel import WRONG_TARGETS, Kernel
from sassmith.program.loops import weights_of
from sassmith.program.registers import WHOLE_FILE
from sassmith.semantics import Properties, Transfer, WgmmaStep, properties_of

_LONGEST_SEGMENT = 32
_STAND_IN = Operation("NOP")
_ALL_REGISTERS = sum(WHOLE_FILE.values())
OF_A_THREAD = sum(
    WHOLE_FILE[file] for file in (RegisterFile.GENERAL, RegisterFile.PREDICATE, RegisterFile.CONDITION)
)
_PROPERTIES = Memo[Operation, Properties](properties_of)


class Code:
    """The operations, traits and control codes of a kernel's instructions, and its flow of control.

    A `.raw` word stands as a NOP with its own control code, and a missing code as the shortest one.
    """

    def __init__(self, kernel: Kernel, machine: Machine) -> None:
        self.kernel = kernel
        self.machine = machine
        self.flow = find_flow(_without_targets(kernel) if kernel.pinned == WRONG_TARGETS else kernel)
        written = [each.operation for each in kernel.instructions]
        self.raw_words = [at for at, each in enumerate(written) if type(each) is not Operation]
        """The positions of the `.raw` words, each of which might be anything: an EXIT, or a write to R1."""
        for position in self.raw_words:
            written[position] = _STAND_IN
        self.operations = cast("list[Operation]", written)
        try:
            self.traits = list(map(machine.traits, self.operations))
        except InstructionError:
            raise SassmithError(self._unencodable()) from None
        self.reachable: Sequence[int] = list(chain.from_iterable(self.flow.reachable_blocks))
        shortest = Control()
        self.controls = [each.control or shortest for each in kernel.instructions]

    def _unencodable(self) -> Iterator[Diagnostic]:
        for instruction, operation in zip(self.kernel.instructions, self.operations, strict=True):
            try:
                self.machine.traits(operation)
            except InstructionError as error:
                yield Diagnostic(error.message, self.kernel.locate(instruction, error), error.help)

    @cached_property
    def properties(self) -> list[Properties]:
        return _PROPERTIES.of_each(self.operations)

    @cached_property
    def touched(self) -> list[int]:
        """The set of registers that each instruction reads or writes."""
        return [each.reads | each.writes for each in self.traits]

    @cached_property
    def setters(self) -> list[int]:
        """The positions of the reachable instructions of variable latency, which may raise a scoreboard."""
        traits = self.traits
        return [position for position in self.reachable if traits[position].timing.scoreboarded]

    @cached_property
    def arrivals(self) -> dict[int, Traits]:
        """Each WARPGROUP.ARRIVE with the registers of its wgmmas, which `traits` does not give it."""
        wgmmas = self.positions_where(lambda each: each.wgmma is WgmmaStep.MULTIPLIES)
        return find_arrivals(self.traits, self.flow.predecessors, wgmmas) if wgmmas else {}

    @cached_property
    def collective_ends(self) -> dict[int, range]:
        """Where collectives open and close, each with the positions inside.

        Threads that meet from several collectives all run the inside of one, with its control codes.
        """
        ends = self.positions_where(lambda each: each.opens_collective or each.closes_collective)
        pairs = (pair for pair in pairwise(ends) if self.properties[pair[0]].opens_collective)
        return {end: range(pair[0] + 1, pair[1]) for pair in pairs for end in pair}

    @cached_property
    def segment_stops(self) -> list[int]:
        """Where each instruction's segment stops. Segments are blocks, with the long ones cut into pieces."""
        stops: list[int] = []
        for block in self.flow.blocks:
            for start in block[::_LONGEST_SEGMENT]:
                stop = min(start + _LONGEST_SEGMENT, block.stop)
                stops += [stop] * (stop - start)
        return stops

    @cached_property
    def block_stops(self) -> list[int]:
        """Where each instruction's block stops."""
        return list(chain.from_iterable([block.stop] * len(block) for block in self.flow.blocks))

    @cached_property
    def weights(self) -> list[int]:
        """How often each instruction is guessed to run."""
        return weights_of(self.kernel, self.flow)

    @cached_property
    def graph(self) -> Graph:
        """The control-flow graph whose nodes are the indices of `flow.reachable_blocks`."""
        blocks, successors = self.flow.reachable_blocks, self.flow.successors
        numbers = {block.start: number for number, block in enumerate(blocks)}
        return Graph([[numbers[at] for at in successors[block[-1]]] for block in blocks])

    @cached_property
    def _by_properties(self) -> dict[Properties, list[int]]:
        found, properties = defaultdict(list), self.properties
        for position in self.reachable:
            found[properties[position]].append(position)
        return found

    @cached_property
    def first_positions(self) -> dict[Traits, int]:
        """The first reachable position of each distinct operation, by its traits."""
        backwards = self.reachable[::-1]
        return dict(zip(map(self.traits.__getitem__, backwards), backwards, strict=True))

    def block_of(self, position: int) -> int:
        """The index in `flow.reachable_blocks` of the block that holds a reachable instruction."""
        return bisect_right(self.flow.reachable_blocks, position, key=attrgetter("start")) - 1

    def positions_where(self, test: Callable[[Properties], object]) -> list[int]:
        """The positions, in order, of the reachable instructions whose properties pass the test."""
        groups = self._by_properties
        return sorted(chain.from_iterable(map(groups.__getitem__, filter(test, groups))))

    def positions_with(self, test: Callable[[Control], object]) -> list[int]:
        """The positions, in order, of the reachable instructions whose control codes pass the test."""
        controls = self.controls
        passing = set(filter(test, set(controls)))
        return [position for position in self.reachable if controls[position] in passing] if passing else []

    def transfers(self, *kinds: Transfer) -> list[int]:
        """The positions, in order, of the reachable transfers of control of these kinds."""
        return self.positions_where(lambda each: each.transfer in kinds)

    def finishes_all(self, position: int) -> bool:
        """Whether the instruction and all before it have finished when the next one issues.

        Stall 0 with yield does that whatever the guard, as measured on sm_90. From CUDA 13.3 on, unoptimised
        code for every target from sm_75 has it in place of scoreboards.
        """
        control = self.controls[position]
        return not control.stall and control.yields and self.machine.target.can_drain

    def kept_apart(self, first: int, second: int) -> int:
        """The registers in which opposite guards keep two instructions from meeting.

        The caller knows that the predicate was not written between them. Under a thread's predicate both can
        run, and then they meet in the warp's registers, and in whatever one of them reads from other lanes.
        """
        a, b = self.traits[first], self.traits[second]
        if not a.guard or a.guard != b.guard or a.negated == b.negated:
            return 0
        if a.guard & WHOLE_FILE[RegisterFile.UNIFORM_PREDICATE]:
            return _ALL_REGISTERS
        return OF_A_THREAD & ~(self.lent(first) | self.lent(second))

    def lent(self, position: int) -> int:
        """The registers that an instruction may read in a thread whose guard is false."""
        lends = self.properties[position].reads_inactive_lanes
        return self.traits[position].reads & WHOLE_FILE[RegisterFile.GENERAL] if lends else 0


def _without_targets(kernel: Kernel) -> Kernel:
    instructions = (
        replace(each, marks=tuple(mark for mark in each.marks if mark.kind is not MarkKind.TARGETS))
        for each in kernel.instructions
    )
    return replace(kernel, instructions=tuple(instructions))
