"""Where one thread can go from each instruction of a kernel."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise

from sassmith.isa.operation import Operation
from sassmith.isa.reference import Reference
from sassmith.program.kernel import Kernel
from sassmith.program.warp_stack import Push, follow_stack
from sassmith.semantics import Properties, StackEntry, Transfer, is_conditional, operand_named, properties_of
from sassmith.semantics.opcodes import UNKNOWN


@dataclass(frozen=True)
class Flow:
    """The control-flow graph over instruction positions.

    A call to a subroutine of the kernel leads into it, and its RET leads back to every such call's next
    instruction. BSSY and BSYNC only gather threads, so they fall through. Before Volta, SSY, PBK and PCNT
    fall through, and a SYNC, BRK or CONT leads to the label of each of those whose entry it may pop.
    """

    successors: tuple[tuple[int, ...], ...]
    leaves: frozenset[int]
    """These are the calls of code outside the kernel, which fall through, and the RETs to such code."""
    unknown: frozenset[int]
    """These jumps have targets that are not known, and are given no successor for them."""
    calling_jumps: frozenset[int] = frozenset()
    """These jumps are calls, since a PRET before them has pushed the address of the next instruction."""
    unpopped: Mapping[int, bool] = field(default_factory=dict)
    """These pushes leave their entry on the stack on some path, and for some a loop does so repeatedly."""

    @cached_property
    def predecessors(self) -> tuple[tuple[int, ...], ...]:
        found: list[list[int]] = [[] for _ in self.successors]
        for position, successors in enumerate(self.successors):
            for successor in successors:
                found[successor].append(position)
        return tuple(map(tuple, found))

    @cached_property
    def blocks(self) -> tuple[range, ...]:
        """The basic blocks, in the order of the code."""
        starts = {0, len(self.successors)}
        for position, successors in enumerate(self.successors):
            if successors != (position + 1,):
                starts.update((position + 1, *successors))
        return tuple(range(start, stop) for start, stop in pairwise(sorted(starts)))

    @cached_property
    def reachable_blocks(self) -> tuple[range, ...]:
        """The blocks that a thread can get to, in the order of the code."""
        by_start = {block.start: block for block in self.blocks}
        reached = set()
        waiting = [0] if self.successors else []
        while waiting:
            start = waiting.pop()
            if start not in reached:
                reached.add(start)
                waiting += self.successors[by_start[start][-1]]
        return tuple(by_start[start] for start in sorted(reached))


def find_flow(kernel: Kernel) -> Flow:
    labels = kernel.label_positions()
    count = len(kernel.instructions)
    successors: list[tuple[int, ...]] = [(position,) for position in range(1, count + 1)]
    calls: dict[int, list[int]] = {}
    returns, leaves, unknown = set(), set(), set()
    calling_jumps: dict[int, int] = {}
    pushes: dict[int, Push] = {}
    pops: dict[int, StackEntry] = {}
    for position, instruction in enumerate(kernel.instructions):
        operation = instruction.operation
        if not isinstance(operation, Operation):
            continue
        properties = properties_of(operation)
        if not (transfer := properties.transfer):
            if properties.pushes:
                label = operation.operands[-1] if operation.operands else None
                target = labels.get(label.name) if isinstance(label, Reference) else None
                if properties.pushes is not StackEntry.RETURN:
                    pushes[position] = Push(properties.pushes, target, operation.guard is not None)
                elif target and _is_calling_jump(kernel, position, target - 1):
                    calling_jumps[target - 1] = position
                else:
                    unknown.add(position)
            continue
        names = instruction.targets or _named_targets(operation, transfer, kernel)
        targets = [labels[name] for name in names if name in labels]
        onward = [position + 1] if transfer is Transfer.BREAKPOINT or is_conditional(operation) else []
        if position in calling_jumps:
            if not targets and not properties.is_absolute:
                targets = [labels[name] for name in kernel.subroutines if name in labels]
            transfer = Transfer.CALL
        if transfer is Transfer.RETURN:
            returns.add(position)
            targets = []
        elif transfer is Transfer.POP:
            assert properties.pops
            pops[position], targets = properties.pops, []
        elif transfer is Transfer.CALL and targets and not properties.is_absolute:
            calls[position] = targets
        elif transfer is Transfer.CALL:
            leaves.add(position)
            targets, onward = [], [position + 1]
        elif not targets and transfer in (Transfer.BRANCH, Transfer.INDIRECT_BRANCH):
            unknown.add(position)
        successors[position] = tuple(dict.fromkeys(onward + targets))
    entries = {0} | {target for targets in calls.values() for target in targets}
    subroutines = {labels[name] for name in kernel.subroutines if name in labels}
    unpopped: dict[int, bool] = {}
    if pops or pushes:
        within = [(at + 1,) if at in calls else some for at, some in enumerate(successors)]
        by_pop, unpopped = follow_stack(within, entries | subroutines, pushes, pops)
        for position, popped in by_pop.items():
            found = sorted(each for each in popped if each is not None)
            successors[position] = tuple(dict.fromkeys((*successors[position], *found)))
            if None in popped:
                unknown.add(position)
    if count:
        successors = [tuple(p for p in some if p < count) if count in some else some for some in successors]
    if returns:
        # ptxas also uses CALL as a plain jump: to no subroutine, and with no label to return to.
        returning = {
            call
            for call, targets in calls.items()
            if not subroutines.isdisjoint(targets)
            or (call + 1 < count and kernel.instructions[call + 1].labels)
            or _properties_at(kernel, call).pushes
        }
        reached = {entry: _returns_of(entry, successors, returning, returns) for entry in entries}
        leaves |= set() if kernel.entry else reached[0]
        for call in sorted(returning):
            for end in {end for target in calls[call] for end in reached[target]}:
                successors[end] += (call + 1,) if call + 1 < count else ()
    for jump, push in calling_jumps.items():
        if any(push < to <= jump and to != at + 1 for at, some in enumerate(successors) for to in some):
            unknown.add(jump)  # a thread can get there past the PRET
    return Flow(tuple(successors), frozenset(leaves), frozenset(unknown), frozenset(calling_jumps), unpopped)


def _properties_at(kernel: Kernel, position: int) -> Properties:
    operation = kernel.instructions[position].operation
    return properties_of(operation) if isinstance(operation, Operation) else UNKNOWN.properties


def _is_calling_jump(kernel: Kernel, push: int, jump: int) -> bool:
    """Whether every thread that gets to the PRET runs it, goes straight on to the jump and takes that."""
    ends = [each.operation for each in (kernel.instructions[push], kernel.instructions[jump])]
    between = (_properties_at(kernel, position) for position in range(push + 1, jump))
    return (
        push < jump
        and _properties_at(kernel, jump).transfer in (Transfer.BRANCH, Transfer.INDIRECT_BRANCH)
        and not any(is_conditional(each) for each in ends if isinstance(each, Operation))
        and not any(each.transfer or each.pushes for each in between)
    )


def _named_targets(operation: Operation, transfer: Transfer, kernel: Kernel) -> tuple[str, ...]:
    last = operation.operands[-1] if operation.operands else None
    if transfer not in (Transfer.BRANCH, Transfer.CALL) or not isinstance(last, Reference):
        return ()
    through_register = transfer is Transfer.CALL and operand_named(operation, "base")
    return kernel.subroutines if through_register else (last.name,)


def _returns_of(
    entry: int,
    successors: list[tuple[int, ...]],
    calls: set[int],
    returns: set[int],
) -> set[int]:
    """The RETs that end the routine at `entry`, stepping over the calls that it makes."""
    seen = set()
    waiting = [entry]
    while waiting:
        position = waiting.pop()
        if position not in seen and position < len(successors):
            seen.add(position)
            waiting += (position + 1,) if position in calls else successors[position]
    return seen & returns
