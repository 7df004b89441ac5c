"""Cuts a kernel into blocks, numbered so that two kernels with the same control flow get the same numbers.

A block runs through plain jumps, and every edge out of a branch gets a block of its own, perhaps an empty
one. So neither the layout of the code nor copies placed on an edge change the graph. Each routine has blocks
of its own, and a call is an edge to the place where it returns.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple, TypeVar

from sassmith.checks.equivalence.difference import UnknownFlowError as UnknownFlowError
from sassmith.checks.equivalence.locations import is_predicate
from sassmith.checks.equivalence.steps import ResolvedStep
from sassmith.checks.equivalence.warp_stack import WarpStacks
from sassmith.isa.operands import Integer, Register, Relative
from sassmith.isa.reference import Reference
from sassmith.program.container import LabelAddress
from sassmith.program.graph import Graph, reach
from sassmith.program.instruction import MarkKind
from sassmith.program.kernel import END, Kernel
from sassmith.semantics import Transfer, is_conditional

_T = TypeVar("_T")


class Ending(StrEnum):
    FALL = "the next block"
    BOUNDARY = "a boundary"
    BRANCH = "a branch"
    CALL = "a call"
    EXTERNAL = "a call of outside code"
    RETURN = "a return"
    EXIT = "an exit"


@dataclass(eq=False)
class CodeBlock:
    number: int
    routine: int
    """This is the number of its routine's first block, which is empty."""
    start: int
    positions: list[int] = field(default_factory=list)
    ending: Ending = Ending.FALL
    successors: list[CodeBlock] = field(default_factory=list)
    """These are within the routine. After a call, the first is where it returns."""
    predecessors: list[CodeBlock] = field(default_factory=list)
    callees: list[CodeBlock] = field(default_factory=list)
    onward: list[CodeBlock] = field(default_factory=list)
    """A thread really goes to these next: into a callee, and from a return to all of its callers."""


class _Transfer(NamedTuple):
    ending: Ending
    targets: list[int]
    callees: Sequence[int] = ()


class BlockGraph:
    def __init__(self, kernel: Kernel, steps: Sequence[ResolvedStep]) -> None:
        self.kernel = kernel
        self.steps = steps
        self.blocks: list[CodeBlock] = []
        self.routines: dict[int, list[CodeBlock]] = {}
        """Each routine's blocks are here in reverse postorder, by the number of its first."""
        self.calls: dict[int, list[CodeBlock]] = {}
        """The blocks that call a routine are here by the same number."""
        self._labels = kernel.label_positions()
        self._marked = self._marked_positions()
        """Reads of the program counter with a label of their own are numbered as they are reached."""
        self._named = self._named_positions()
        self._transfers: dict[int, _Transfer | None] = {}
        self._plain = [step.shape.role.pure and not step.names for step in steps]
        self._stacks = WarpStacks(steps, self._labels)
        self._uses_stack = any(step.properties.pushes or step.properties.pops for step in steps)
        self._entries: dict[int, CodeBlock] = {}
        self._first_at: dict[int, int] = {}
        waiting = [self._new_block(len(self.blocks), 0)]
        while waiting:
            waiting += self._cut_routine(waiting.pop())
        self.local = Graph([[each.number for each in block.successors] for block in self.blocks])
        """In this graph a call leads to where it returns, and each routine is a part of its own."""
        for number in self.local.order:
            self.routines[self.blocks[number].routine].append(self.blocks[number])
        self._link_calls()
        self._check_subroutines()

    def is_label(self, name: str) -> bool:
        return name in self._labels or name == END

    def meaning(self, name: str) -> Hashable:
        """What a label stands for, whatever its name and offset."""
        if name == self.kernel.name or name == END:
            return "start" if name == self.kernel.name else "end"
        position = self._labels[name]
        if position in self._marked:
            return "counter", self._marked[position]
        # Code between a call or a BSYNC and its label might be skipped, so it matters whether there is any.
        follows = self._transfers.get(position - 1)
        return self._first_at.get(position), follows is not None and follows.ending in _NAME_THEIR_END

    def routine_of(self, subroutine: str) -> int | None:
        """The number of the subroutine's first block, or None if nothing here calls it."""
        entry = self._entries.get(self._labels[subroutine])
        return entry.number if entry else None

    @cached_property
    def callees(self) -> list[list[int]]:
        """By a routine's number, the numbers of those that it calls."""
        found: list[list[int]] = [[] for _ in self.blocks]
        for routine, calls in self.calls.items():
            for caller in dict.fromkeys(call.routine for call in calls):
                found[caller].append(routine)
        return found

    def is_direct_call(self, block: CodeBlock) -> bool:
        """Whether the call at the block's end goes to the one subroutine that it names."""
        return len(block.callees) == 1 and not _has_data_operands(self.steps[block.positions[-1]])

    def routines_run_by(self, block: CodeBlock) -> set[int]:
        """The numbers of the routines that may run before the call at the block's end returns."""
        return reach(self.callees, [each.number for each in block.callees]) if block.callees else set()

    def written_by_callees(self, block: CodeBlock) -> set[int]:
        """The locations that the instructions of those routines write."""
        return set().union(*(self._written_by[routine] for routine in self.routines_run_by(block)))

    @cached_property
    def _written_by(self) -> dict[int, set[int]]:
        return {
            routine: {each for block in blocks for at in block.positions for each in self.steps[at].writes}
            for routine, blocks in self.routines.items()
            if routine in self.calls
        }

    @cached_property
    def regions(self) -> list[int]:
        """A number for each block, the same for blocks with no call, clock read or the like between them."""
        starts = [
            each.number
            for block in self.blocks
            if block.ending in _NAME_THEIR_END and not self.steps[block.positions[-1]].properties.convergence
            for each in block.successors
        ]
        fresh = reach([list(each) for each in self.local.frontiers], starts)
        regions = list(range(len(self.blocks)))
        for number in self.local.order:
            if number not in fresh and self.local.dominators[number] >= 0:
                regions[number] = regions[self.local.dominators[number]]
        return regions

    def solve(
        self, start: _T, transfer: Callable[[CodeBlock, _T], _T], join: Callable[[_T, _T], _T]
    ) -> dict[CodeBlock, _T]:
        """A forward dataflow problem's facts at the start of each block, through calls and returns."""
        blocks = self.blocks
        initial: list[_T | None] = [start, *[None] * (len(blocks) - 1)]
        facts = self._whole.solve(
            initial,
            lambda number, fact: None if fact is None else transfer(blocks[number], fact),
            lambda old, new: new if old is None else old if new is None else join(old, new),
        )
        return {block: fact for block, fact in zip(blocks, facts, strict=True) if fact is not None}

    @cached_property
    def _whole(self) -> Graph:
        return Graph([[each.number for each in block.onward] for block in self.blocks])

    def _marked_positions(self) -> dict[int, int]:
        marked = {}
        for position, instruction in enumerate(self.kernel.instructions):
            if instruction.marks and instruction.mark(MarkKind.LABEL):
                if not self.steps[position].properties.reads_program_counter:
                    raise UnknownFlowError("an instruction other than LEPC has a label of its own", position)
                marked[position] = -1
        return marked

    def _named_positions(self) -> set[int]:
        """The places whose address is a value: return addresses, reconvergence points, table entries."""
        names = [item.label for item in self.kernel.constants if isinstance(item, LabelAddress)]
        for step in self.steps:
            if step.names and not self._jumps_to_name(step):
                names += (reference.label or reference.name for reference in step.names)
        positions = {
            self._labels[name] for name in names if name in self._labels and name != self.kernel.name
        }
        return positions - self._marked.keys()

    def _jumps_to_name(self, step: ResolvedStep) -> bool:
        is_relative_call = step.properties.transfer is Transfer.CALL and not step.properties.is_absolute
        return is_direct_branch(step) or (is_relative_call and not _has_data_operands(step))

    def _transfer(self, position: int) -> _Transfer | None:
        """Where the instruction leads, or None if that is the next one within a block."""
        if self._plain[position]:
            return None
        # A pop in code that two routines share may gain targets.
        if position not in self._transfers or position in self._stacks.popped:
            self._transfers[position] = self._find_transfer(position)
        return self._transfers[position]

    def _find_transfer(self, position: int) -> _Transfer | None:
        step = self.steps[position]
        transfer = step.properties.transfer
        if self._depends_on_layout(position):
            raise UnknownFlowError("this code address is not just a label", position)
        if transfer is None or transfer is Transfer.BREAKPOINT:
            return _Transfer(Ending.BOUNDARY, [position + 1]) if step.shape.role.boundary else None
        onward = [position + 1] if is_conditional(step.operation) else []
        if transfer in (Transfer.EXIT, Transfer.TRAP):
            return _Transfer(Ending.EXIT, onward)
        if transfer is Transfer.RETURN:
            return _Transfer(Ending.RETURN, onward)
        if transfer is Transfer.POP:
            return _Transfer(Ending.BRANCH, [*self._stacks.popped[position], *onward])
        if transfer is Transfer.CALL or self._stacks.calls.get(position):
            return self._call(position, onward)
        is_direct = is_direct_branch(step)
        names = [each.name for each in step.names] if is_direct else self._listed_targets(position)
        if not names or not all(name in self._labels for name in names):
            raise UnknownFlowError("where this jump leads is not known", position)
        targets = [self._labels[name] for name in names]
        if is_direct and (onward or step.operation.modifiers or step.reads):
            return _Transfer(Ending.BRANCH, [*targets, position + 1])
        return _Transfer(Ending.FALL if is_direct else Ending.BRANCH, targets + onward)

    def _depends_on_layout(self, position: int) -> bool:
        """Whether the same line would mean another place if code were inserted."""
        step = self.steps[position]
        operands = step.operation.operands
        if any(each.addend and self.is_label(each.name) for each in step.names):
            # ptxas may skew both labels whose difference it adds to an LEPC's address.
            return not (self._marked and step.shape.role.pure)
        if step.properties.reads_program_counter and not step.names:
            return position not in self._marked
        return bool(operands) and (
            isinstance(operands[-1], Relative)
            or (_jumps_by_table(step) and isinstance(operands[-1], Integer))
        )

    def _listed_targets(self, position: int) -> Sequence[str]:
        return self.kernel.instructions[position].targets if _jumps_by_table(self.steps[position]) else ()

    def _call(self, position: int, onward: list[int]) -> _Transfer:
        step = self.steps[position]
        names = self.kernel.subroutines if _has_data_operands(step) else [each.name for each in step.names]
        is_inner = not step.properties.is_absolute and names and all(name in self._labels for name in names)
        callees = [self._labels[name] for name in names] if is_inner else []
        if position + 1 in self._named or step.properties.uses_call_stack:
            return _Transfer(Ending.CALL if is_inner else Ending.EXTERNAL, [position + 1, *onward], callees)
        if is_inner and len(names) == 1 and names[0] not in (*self.kernel.subroutines, self.kernel.name):
            return _Transfer(Ending.BRANCH, callees + onward)  # how ptxas writes some far branches
        raise UnknownFlowError("no return address names the instruction after this call", position)

    def _new_block(self, routine: int, start: int) -> CodeBlock:
        self.blocks.append(CodeBlock(len(self.blocks), routine, start))
        return self.blocks[-1]

    def _successors_of(self, position: int) -> Sequence[int]:
        transfer = self._transfer(position)
        return transfer.targets if transfer else (position + 1,)

    def _joins(self, start: int) -> set[int]:
        arrivals = Counter([start])
        waiting = [start]
        while waiting:
            position = waiting.pop()
            if position < len(self.steps):
                for target in self._successors_of(position):
                    arrivals[target] += 1
                    if arrivals[target] == 1:
                        waiting.append(target)
        return {position for position, count in arrivals.items() if count > 1} | self._named

    def _cut_routine(self, entry: CodeBlock) -> Iterator[CodeBlock]:
        """Yields the first blocks of the routines that it is the first to call."""
        if self._uses_stack:
            self._stacks.follow(entry.start, self._successors_of)
        joins = self._joins(entry.start)
        joined: dict[int, CodeBlock] = {}
        _connect(entry, self._new_block(entry.number, entry.start))
        waiting = [(entry.successors[0], False)]
        while waiting:
            block, is_join = waiting.pop()
            position = block.start
            while position < len(self.steps) and (is_join or position not in joins):
                is_join = False
                if position in self._marked and self._marked[position] < 0:
                    self._marked[position] = sum(number >= 0 for number in self._marked.values())
                block.positions.append(position)
                transfer = self._transfer(position)
                if transfer and transfer.ending is not Ending.FALL:
                    block.ending = transfer.ending
                    for target in transfer.targets:
                        _connect(block, self._new_block(entry.number, target))
                    waiting += ((successor, False) for successor in block.successors)
                    yield from self._add_callees(block, transfer.callees)
                    break
                position = transfer.targets[0] if transfer else position + 1
            else:
                if position < len(self.steps):
                    if position not in joined:
                        joined[position] = self._new_block(entry.number, position)
                        self._first_at.setdefault(position, joined[position].number)
                        waiting.append((joined[position], True))
                    _connect(block, joined[position])
        self.routines[entry.number] = []

    def _add_callees(self, caller: CodeBlock, starts: Sequence[int]) -> Iterator[CodeBlock]:
        for start in starts:
            if start not in self._entries:
                self._entries[start] = self._new_block(len(self.blocks), start)
                yield self._entries[start]
            caller.callees.append(self._entries[start])
            self.calls.setdefault(self._entries[start].number, []).append(caller)

    def _link_calls(self) -> None:
        for block in self.blocks:
            block.onward = (
                [*block.callees, *block.successors[1:]] if block.callees else list(block.successors)
            )
            if block.ending is Ending.RETURN:
                if block.routine == 0 and self.kernel.entry:
                    raise UnknownFlowError("this return belongs to no call", block.positions[-1])
                block.onward += (call.successors[0] for call in self.calls.get(block.routine, ()))

    def _check_subroutines(self) -> None:
        """Refuses a subroutine that nothing here calls, if outside code could be handed its address.

        One that returns by an offset from this kernel's start could not return to it, so that one is dead.
        """
        if self.kernel.entry and not any(block.ending is Ending.EXTERNAL for block in self.blocks):
            return
        starts = {self._labels[name]: name for name in self.kernel.subroutines}
        for start, stop in pairwise(sorted({*starts, len(self.steps)})):
            if start in self._entries:
                continue
            inside = (step.properties for step in self.steps[start:stop])
            are_relative = [not each.is_absolute for each in inside if each.transfer is Transfer.RETURN]
            if start in self._named or not are_relative or not all(are_relative):
                raise UnknownFlowError(f"only outside code can call {starts[start]}", start)


_NAME_THEIR_END = (Ending.BOUNDARY, Ending.CALL, Ending.EXTERNAL)


def values_named(step: ResolvedStep, ending: Ending | None) -> list[Reference]:
    """The names whose addresses are inputs of an instruction. The target of a jump is an edge instead."""
    is_edge = is_direct_branch(step) or (
        step.properties.transfer is Transfer.CALL
        and ending is not Ending.EXTERNAL
        and not _has_data_operands(step)
    )
    return [] if is_edge else step.names


def _has_data_operands(step: ResolvedStep) -> bool:
    return any(isinstance(each, Register) and not is_predicate(each) for each in step.operation.operands)


def is_direct_branch(step: ResolvedStep) -> bool:
    """Whether the instruction jumps to the label that it names."""
    properties = step.shape.properties
    return properties.transfer is Transfer.BRANCH and not properties.is_absolute


def _jumps_by_table(step: ResolvedStep) -> bool:
    return step.properties.transfer is Transfer.INDIRECT_BRANCH and not step.properties.is_absolute


def _connect(block: CodeBlock, successor: CodeBlock) -> None:
    block.successors.append(successor)
    successor.predecessors.append(block)
