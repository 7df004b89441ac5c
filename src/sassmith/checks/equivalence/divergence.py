"""Which blocks the threads of one warp may be in at the same time."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence

from sassmith.checks.equivalence import roles
from sassmith.checks.equivalence.blocks import Block, Ending
from sassmith.checks.equivalence.copies import is_masked_move
from sassmith.checks.equivalence.execution import Execution
from sassmith.checks.equivalence.locations import belongs_to_warp
from sassmith.checks.equivalence.values import Kind, Value
from sassmith.isa.operands import Integer, Register, RegisterFile

_WHOLE_WARP = Integer(0x1F)


def find_overlaps(execution: Execution) -> list[int]:
    """For each block, the blocks that may run while some threads are in it, as the bits of an integer."""
    graph = execution.graph
    if not graph.kernel.entry:  # a function may be called from both arms of a branch
        return [-1] * len(graph.blocks)
    overlaps = [0] * len(graph.blocks)
    regions = _Regions(execution)
    branches = {block for block in graph.blocks if len(_arms(block)) > 1}
    varying: set[Value] = set()
    while True:
        _spread(execution.values, overlaps, varying)
        splitting = {
            block
            for block in branches
            if any(_varies(each, varying) for each in execution.placed[block.number][-1].arguments)
        }
        if not splitting:
            return overlaps
        branches -= splitting
        for block in splitting:
            arms = regions.of(_arms(block))
            masks = [sum(1 << each.number for each in arm) for arm in arms]
            for index, arm in enumerate(arms):
                others = 0
                for mask in masks[:index] + masks[index + 1 :]:
                    others |= mask
                for each in arm:
                    overlaps[each.number] |= others


def _arms(block: Block) -> list[list[Block]]:
    """Where each group of threads starts, if they part here."""
    if block.ending is Ending.CALL:
        return [[callee, block.successors[0]] for callee in block.callees] + [
            [each] for each in block.successors[1:]
        ]
    returned = [each for each in block.onward if each not in block.successors]
    return [[each] for each in block.successors] + [returned] * bool(returned)


def _varies(value: Value, varying: set[Value]) -> bool:
    return value in varying or value.kind is Kind.UNDEFINED


def _spread(values: Sequence[Value], overlaps: Sequence[int], varying: set[Value]) -> None:
    """Add the values that two threads of a warp may hold differently."""
    count = -1
    while count != len(varying):
        count = len(varying)
        for value in values:
            if value not in varying and _may_vary(value, bool(overlaps[value.block]), varying):
                varying.add(value)


def _may_vary(value: Value, diverged: bool, varying: set[Value]) -> bool:
    step = value.step
    inherited = any(_varies(argument, varying) for argument in value.arguments)
    if step is None:
        return inherited or (diverged and value.kind in (Kind.MERGE, Kind.LINK))
    operation = step.operation
    if operation.mnemonic in roles.SPECIAL_READS:
        return not roles.reads_same_in_a_warp(operation)
    if step.shape.role in (roles.PURE, roles.CONSTANT_LOAD):
        return inherited or is_masked_move(operation)
    is_broadcast = (
        operation.mnemonic == "SHFL"
        and operation.modifiers == ("IDX",)
        and operation.operands[-1] == _WHOLE_WARP
        and not any(
            _varies(argument, varying)
            for word, argument in zip(step.shape.reads, value.arguments, strict=False)
            if word.operand != 2
        )
    )
    return diverged or not (
        is_broadcast or operation.mnemonic == "VOTE" or all(map(belongs_to_warp, step.writes or [0]))
    )


class _Regions:
    """Follows the arms of a branch to the BSYNC that gathers them."""

    def __init__(self, execution: Execution) -> None:
        self._gathers: dict[Block, int] = {}
        self._disturbs: dict[Block, set[int]] = defaultdict(set)
        self._unreliable: set[int] = set()
        for block in execution.graph.blocks:
            for event in execution.events[block.number]:
                operation = event.step.operation
                for operand in operation.operands:
                    if isinstance(operand, Register) and operand.file is RegisterFile.BARRIER:
                        always = operation.guard is None and len(operation.operands) == 1 + bool(
                            event.step.names
                        )
                        if operation.mnemonic == "BSYNC" and always:
                            self._gathers[block] = operand.index
                        else:
                            self._disturbs[block].add(operand.index)
                        if operation.mnemonic == "BSSY" and not always:
                            self._unreliable.add(operand.index)

    def of(self, starts: list[list[Block]]) -> list[set[Block]]:
        """A barrier gathers the arms if it was set before they parted, and none leaves or resets it."""
        spoiled = set(self._unreliable)
        while True:
            arms = [set(self._reach(each, spoiled)) for each in starts]
            disturbed = {
                barrier
                for arm in arms
                for block in arm & self._disturbs.keys()
                for barrier in self._disturbs[block]
            }
            stops = {self._gathers[block] for arm in arms for block in arm & self._gathers.keys()}
            if not disturbed & stops - spoiled:
                return arms
            spoiled |= disturbed

    def _reach(self, starts: list[Block], spoiled: set[int]) -> Iterator[Block]:
        # A routine that is entered on the way returns only to that call, which is stepped over as well.
        waiting = [(block, block.number != block.routine) for block in starts]
        seen = set(waiting)
        while waiting:
            block, may_return = waiting.pop()
            yield block
            if block in self._gathers and self._gathers[block] not in spoiled:
                continue
            returns = block.ending is Ending.RETURN and may_return
            following = {(each, may_return) for each in (block.onward if returns else block.successors)}
            following.update((callee, False) for callee in block.callees)
            waiting += following - seen
            seen |= following
