"""Answers the questions about the paths through a kernel that several rules ask."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import reduce
from operator import or_

from sassmith.machine.code import Code
from sassmith.semantics import Transfer, is_conditional


def own_successors(code: Code) -> list[tuple[int, ...]]:
    """The successors of each instruction for a walk that steps over calls and stops at returns."""
    successors = list(code.flow.successors)
    labels = code.kernel.label_positions()
    # Another function may follow a call that the source promised would not return.
    resumed = {after for at in code.transfers(Transfer.RETURN) for after in successors[at]}
    resumed -= set(map(labels.get, code.kernel.subroutines))
    for at in (*code.transfers(Transfer.CALL, Transfer.RETURN), *code.flow.calling_jumps):
        is_call = code.properties[at].transfer is not Transfer.RETURN
        comes_back = is_call and (at + 1 in resumed or at in code.flow.leaves)
        goes_on = (comes_back or is_conditional(code.operations[at])) and at + 1 < len(successors)
        successors[at] = (at + 1,) if goes_on else ()
    return successors


def is_avoidable(code: Code, position: int) -> bool:
    """Whether a thread may end without running the instruction."""
    own, ends = code.block_of(position), code.transfers(Transfer.EXIT, Transfer.RETURN)
    is_always_passed = all(
        end >= position if (block := code.block_of(end)) == own else code.graph.dominates(own, block)
        for end in ends
    )
    return bool(code.operations[position].guard) or not is_always_passed


def set_on_some_path(code: Code, sets: Sequence[int], preset: int = 0) -> Iterator[tuple[range, int]]:
    """Each reachable block, with the registers that some path to it has set. `sets` is by position."""
    blocks = code.flow.reachable_blocks
    in_blocks = [reduce(or_, sets[block.start : block.stop]) for block in blocks]
    at_starts = code.graph.solve([preset] * len(blocks), lambda number, known: known | in_blocks[number], or_)
    return zip(blocks, at_starts, strict=True)
