"""Follows the stack by which a warp reconverges before Volta, to find where each SYNC, BRK and CONT leads.

Pushes and pops are effects, which both kernels must make in one order and with labels that mean the same. So
their stacks stay alike, and the same lanes run together in both.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence

from sassmith.checks.equivalence.difference import UnknownFlowError
from sassmith.checks.equivalence.steps import ResolvedStep
from sassmith.semantics import StackEntry, Transfer, is_conditional

_Stack = tuple[tuple[StackEntry, int], ...]
"""This has the kind and the label's position of each entry that the routine has pushed, the newest last."""
_MOST_STACKS = 64
"""A loop that pushes more than it pops gives one instruction more different stacks than this."""


class WarpStacks:
    def __init__(self, steps: Sequence[ResolvedStep], labels: Mapping[str, int]) -> None:
        self._steps = steps
        self._labels = labels
        self._stacks: dict[int, set[_Stack]] = defaultdict(set)
        self.popped: dict[int, list[int]] = defaultdict(list)
        """This has the positions that each pop may lead to."""
        self.calls: dict[int, bool] = {}
        """This says of each jump whether a PRET of the next instruction has made it a call."""

    def follow(self, start: int, onward: Callable[[int], Sequence[int]]) -> None:
        """Follows a routine. `onward` gives the successors within it of an instruction that is no pop."""
        waiting: list[tuple[int, _Stack]] = [(start, ())]
        while waiting:
            position, stack = waiting.pop()
            if position >= len(self._steps) or stack in self._stacks[position]:
                continue
            self._stacks[position].add(stack)
            if len(self._stacks[position]) > _MOST_STACKS:
                raise UnknownFlowError("too many different stacks lead here", position)
            step = self._steps[position]
            properties = step.properties
            if properties.transfer is Transfer.POP:
                waiting += [(position + 1, stack)] * is_conditional(step.operation)
                waiting.append(self._pop(position, stack))
                continue
            if properties.pushes and not properties.transfer:
                stack = (*stack, (properties.pushes, self._pushed_label(position)))
            elif properties.transfer:
                stack = self._after_transfer(position, stack)
            waiting += ((each, stack) for each in onward(position))

    def _pushed_label(self, position: int) -> int:
        step = self._steps[position]
        if step.operation.guard or len(step.names) != 1 or step.names[0].name not in self._labels:
            raise UnknownFlowError("what this pushes is not known", position)
        return self._labels[step.names[0].name]

    def _pop(self, position: int, stack: _Stack) -> tuple[int, _Stack]:
        wanted = self._steps[position].properties.pops
        for depth in reversed(range(len(stack))):
            kind, target = stack[depth]
            if kind is wanted:
                self.popped[position] += [target] * (target not in self.popped[position])
                return target, stack[:depth]
            if wanted is StackEntry.SYNC or kind is StackEntry.RETURN:
                break
        raise UnknownFlowError("the stack does not say where this leads", position)

    def _after_transfer(self, position: int, stack: _Stack) -> _Stack:
        step = self._steps[position]
        is_jump = step.properties.transfer in (Transfer.BRANCH, Transfer.INDIRECT_BRANCH)
        is_call = is_jump and stack[-1:] == ((StackEntry.RETURN, position + 1),)
        rest = stack[:-1] if is_call else stack
        is_sure = self.calls.setdefault(position, is_call) == is_call
        if not is_sure or (is_call and is_conditional(step.operation)) or StackEntry.RETURN in dict(rest):
            raise UnknownFlowError("a PRET before this is not that of a plain call", position)
        return rest
