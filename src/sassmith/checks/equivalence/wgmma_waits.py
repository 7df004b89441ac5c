"""Lets two kernels differ in how they fence, commit and wait for their wgmmas.

Values are compared as if each wgmma were done at once, so the fences and waits are left out. That is right
if nothing uses a running wgmma's registers, which `placement` checks, and if nothing changes the shared
memory that it reads. For that, a wgmma that is done in A when A stores or signals must then be done in B too.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator
from dataclasses import replace
from functools import cache
from operator import and_

from sassmith.checks.equivalence.blocks import BlockGraph, CodeBlock
from sassmith.checks.equivalence.difference import UnprovedError
from sassmith.checks.equivalence.pairing import Pairing
from sassmith.checks.equivalence.placement import check_wgmma
from sassmith.checks.equivalence.roles import FENCE, LANES
from sassmith.checks.equivalence.shapes import StepShape
from sassmith.checks.equivalence.steps import ResolvedStep, steps_for
from sassmith.isa.syntax import parse_operation
from sassmith.semantics import WgmmaStep
from sassmith.semantics.wgmma_groups import closes_group, closing, groups_left_by, releases_operands

_Running = tuple[bool, ...]
"""For each wgmma that may be in flight, the oldest first, whether it closes a group."""
_MOST_RUNNING = 256
_START, _END = -1, -2
_SYNCHRONISING = {WgmmaStep.ARRIVES, WgmmaStep.WAITS}


def synchronises_differently(before: BlockGraph, after: BlockGraph) -> bool:
    """Whether the steps of the wgmmas differ, or their places among other effects, and none has a guard."""

    def outline(graph: BlockGraph) -> list[object]:
        shapes = (step.shape for step in graph.steps)
        return [
            each.label if each.properties.wgmma else None
            for each in shapes
            if each.properties.wgmma or _is_ordered(each)
        ]

    steps = [step for graph in (before, after) for step in graph.steps if step.properties.wgmma]
    return (
        bool(steps) and not any(step.operation.guard for step in steps) and outline(before) != outline(after)
    )


def _is_ordered(shape: StepShape) -> bool:
    return not (shape.role.pure or shape.properties.transfer or shape.properties.convergence)


def without_waits(graph: BlockGraph) -> BlockGraph:
    """The graph with nothing in place of the fences and waits. A wgmma keeps its order with all accesses."""

    def plain(step: ResolvedStep) -> ResolvedStep:
        steps = steps_for(step.shape.table)
        if step.properties.wgmma is not WgmmaStep.MULTIPLIES:
            return steps[parse_operation("MOV RZ, RZ")]
        closed = steps[closing(step.operation)]
        return closed._replace(shape=_among_lanes(closed.shape))

    return BlockGraph(graph.kernel, [plain(each) if each.properties.wgmma else each for each in graph.steps])


@cache
def _among_lanes(shape: StepShape) -> StepShape:
    """A wgmma needs its whole warp, as a shuffle does, and does not change which lanes run together."""
    return replace(shape, role=replace(FENCE, reads=(LANES,)))


def check_wgmmas_done(pairing: Pairing) -> None:
    """Raises `UnprovedError` if B may store, signal or end with more wgmmas in flight than A.

    Both are followed from each such effect to the next. They start the same wgmmas in the same order, so
    those in flight are the last so many of one list.
    """
    _check_whole_warpgroups(pairing)
    _check_fences(pairing.after)
    check_wgmma(pairing, is_strict=True)
    old, new = (
        _Follower(pairing.before, pairing.ignored_before),
        _Follower(pairing.after, pairing.ignored_after),
    )
    partners = {**pairing.partners, _END: {_END}}
    waiting: list[tuple[int, _Running, int, _Running]] = [(_START, (), _START, ())]
    seen = set(waiting)
    while waiting:
        here, running_here, there, running_there = waiting.pop()
        ours, theirs = old.onward(here, running_here), new.onward(there, running_there)
        pairs = [(*a, *b) for a in ours for b in theirs if b[0] in partners.get(a[0], ())]
        if {each[:2] for each in pairs} != ours or {each[2:] for each in pairs} != theirs:
            message = "the waits for wgmmas differ, and the effects that follow do not correspond"
            raise UnprovedError("wgmma", message, *(each if each >= 0 else None for each in (here, there)))
        for a, running_a, b, running_b in pairs:
            is_product = a >= 0 and pairing.before.steps[a].properties.wgmma
            if not is_product and len(running_b) > len(running_a):
                message = "a wgmma that A has waited for may still be reading shared memory here in B"
                raise UnprovedError("wgmma", message, *(each if each >= 0 else None for each in (a, b)))
            if max(len(running_a), len(running_b)) > _MOST_RUNNING:
                raise UnprovedError("wgmma", "a loop starts wgmmas and does not wait for them", a, b)
            if a != _END and (a, running_a, b, running_b) not in seen:
                seen.add((a, running_a, b, running_b))
                waiting.append((a, running_a, b, running_b))


def _check_whole_warpgroups(pairing: Pairing) -> None:
    """All four warps must run a fence or a wait, as they surely do in the block of a wgmma.

    Elsewhere B must have those of A.
    """

    def lone_steps(graph: BlockGraph) -> list[list[str]]:
        blocks = ([graph.steps[at] for at in block.positions] for block in graph.blocks)
        return [
            [str(step.operation) for step in steps if step.properties.wgmma]
            for steps in blocks
            if {step.properties.wgmma for step in steps} & _SYNCHRONISING
            if all(step.properties.wgmma is not WgmmaStep.MULTIPLIES for step in steps)
        ]

    if lone_steps(pairing.before) != lone_steps(pairing.after):
        raise UnprovedError("wgmma", "B changes a fence or a wait where no wgmma is", None, None)


def _check_fences(graph: BlockGraph) -> None:
    """Each group must start with a fence, as ptxas's do, even where no register needs one."""

    def through(block: CodeBlock, is_fenced: bool, *, checks: bool = False) -> bool:
        for at in block.positions:
            step = graph.steps[at]
            if step.properties.wgmma is WgmmaStep.MULTIPLIES:
                if checks and not is_fenced:
                    raise UnprovedError("wgmma", "B starts a group with no WARPGROUP.ARRIVE", None, at)
                is_fenced = not closes_group(step.operation)
            elif step.properties.wgmma is WgmmaStep.ARRIVES:
                is_fenced = True
        return is_fenced

    for block, is_fenced in graph.solve(False, through, and_).items():
        through(block, is_fenced, checks=True)


class _Follower:
    """Follows one kernel from an effect to the next ones that may end a wgmma's reading, or are wgmmas."""

    def __init__(self, graph: BlockGraph, ignored: Collection[int]) -> None:
        self._graph = graph
        self._blocks = {at: block for block in graph.blocks for at in block.positions}
        self._stops = {
            at
            for at, step in enumerate(graph.steps)
            if at not in ignored
            if step.properties.wgmma is WgmmaStep.MULTIPLIES or releases_operands(step.properties)
        }
        self.onward = cache(self._onward)

    def _onward(self, position: int, running: _Running) -> set[tuple[int, _Running]]:
        graph = self._graph
        if position == _START:
            return set(self._walk(graph.blocks[0], 0, running, set()))
        if graph.steps[position].properties.wgmma:
            running = (*running, closes_group(graph.steps[position].operation))
        block = self._blocks[position]
        return set(self._walk(block, block.positions.index(position) + 1, running, set()))

    def _walk(
        self, first: CodeBlock, start: int, running: _Running, seen: set[object]
    ) -> Iterator[tuple[int, _Running]]:
        waiting = [(first, start, running)]
        while waiting:
            block, start, running = waiting.pop()
            for at in block.positions[start:]:
                if at in self._stops:
                    yield at, running
                    break
                running = _left_by(groups_left_by(self._graph.steps[at].operation), running)
            else:
                if not block.onward:
                    yield _END, running
                waiting += [(each, 0, running) for each in block.onward if (each, running) not in seen]
                seen.update((each, running) for each in block.onward)


def _left_by(groups: float, running: _Running) -> _Running:
    ends = [number + 1 for number, closes in enumerate(running) if closes] if groups < len(running) else []
    return running[ends[-1 - int(groups)] :] if groups < len(ends) else running
