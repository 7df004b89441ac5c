"""The quick proof, for two kernels whose blocks correspond one to one.

Each kernel is run once on symbols (`execution`). A register then holds a *value*: a constant, an instruction
applied to values, a choice by a guard, or a merge of the values that arrive at a block. Copies move values
and make none, so no register name is left. The effects of corresponding blocks are paired off (`effects`).
Two values are equal if they are made in the same way from equal values, which round a loop is shown by
induction (`matching`), or if `rules` makes one of the other (`rewrites`).
Calls, jump tables and spills (`stack`) are followed as they stand.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from contextlib import suppress
from functools import partial
from itertools import zip_longest

from sassmith.checks.equivalence.blocks import BlockGraph, CodeBlock
from sassmith.checks.equivalence.difference import BlocksDifferError, UnprovedError
from sassmith.checks.equivalence.interface import constants_of
from sassmith.checks.equivalence.lockstep.effects import added_nops, match_effects
from sassmith.checks.equivalence.lockstep.execution import CALL_INPUTS, Execution, Setting
from sassmith.checks.equivalence.lockstep.matching import Matcher
from sassmith.checks.equivalence.lockstep.rewrites import OutlineMender, Retracer, ScaleRemover
from sassmith.checks.equivalence.lockstep.sharing import check_sharing
from sassmith.checks.equivalence.lockstep.stack import private_slots
from sassmith.checks.equivalence.lockstep.values import SymbolicValue, constant_in
from sassmith.checks.equivalence.pairing import Pairing
from sassmith.semantics.counted_waits import only_counts_results
from sassmith.targets import Target

_PAIRS_A_VALUE = 50


def prove_in_lockstep(
    before: BlockGraph, after: BlockGraph, target: Target, *, any_for_undefined: bool
) -> Pairing:
    """Raises `UnprovedError` unless corresponding blocks have the same effects in every thread."""
    _check_control_flow(before, after)
    old, new = (constants_of(graph.kernel.constants, graph.meaning) for graph in (before, after))
    if old != new:
        raise UnprovedError("interface", "the constants or jump tables in c[0x2] differ")
    constants: dict[Hashable, SymbolicValue] = {}
    remover = ScaleRemover(target, partial(constant_in, constants))
    prove = partial(_prove, before, after, target, constants, any_for_undefined)
    try:
        return prove([remover])
    except UnprovedError:
        # A product that B has moved to another iteration is out of the rules' sight.
        with suppress(UnprovedError):
            if remover.has_changed:
                return prove([])
        raise


def _prove(
    before: BlockGraph,
    after: BlockGraph,
    target: Target,
    constants: dict[Hashable, SymbolicValue],
    any_for_undefined: bool,
    revisions: Sequence[ScaleRemover],
) -> Pairing:
    retracer = Retracer(target, partial(constant_in, constants))
    counts = _counted_waits(before, target), _counted_waits(after, target)
    executions = _execute(before, after, constants, retracer, revisions, ({}, {}), counts)
    try:
        if before.kernel.stack > after.kernel.stack:
            raise UnprovedError("interface", "B has a smaller stack frame")
        return _compare(*executions, retracer, any_for_undefined)
    except UnprovedError:
        # Perhaps spills were added, moved or removed.
        if not (before.kernel.stack or after.kernel.stack):
            raise
        old_slots, new_slots = (private_slots(each, target) for each in executions)
        if old_slots is None or new_slots is None:
            raise
        executions = _execute(before, after, constants, retracer, revisions, (old_slots, new_slots), counts)
        return _compare(*executions, retracer, any_for_undefined)


def _counted_waits(graph: BlockGraph, target: Target) -> set[int]:
    """The positions of the waits that are for registers alone, which are the hazard checker's to judge."""
    steps = graph.steps if target.is_pre_volta else ()
    return {position for position, step in enumerate(steps) if only_counts_results(step.operation)}


def _check_control_flow(before: BlockGraph, after: BlockGraph) -> None:
    def outline(block: CodeBlock | None) -> Hashable:
        if block is None:
            return None
        return block.ending, *([each.number for each in some] for some in (block.successors, block.callees))

    def place(graph: BlockGraph, block: CodeBlock | None) -> int | None:
        if block is None or not graph.steps:
            return None
        return block.positions[-1] if block.positions else min(block.start, len(graph.steps) - 1)

    for old, new in zip_longest(before.blocks, after.blocks):
        if outline(old) != outline(new):
            raise BlocksDifferError(
                "control-flow", "the control flow differs", place(before, old), place(after, new)
            )
    # A function pointer in the module's data goes by the subroutine's name.
    for name in before.kernel.subroutines:
        if name in after.kernel.subroutines and before.routine_of(name) != after.routine_of(name):
            raise UnprovedError("control-flow", f"{name} names another subroutine in B than in A")


def _execute(
    before: BlockGraph,
    after: BlockGraph,
    constants: dict[Hashable, SymbolicValue],
    retracer: Retracer,
    revisions: Sequence[ScaleRemover],
    slots: tuple[dict[int, int], dict[int, int]],
    counts: tuple[set[int], set[int]],
) -> tuple[Execution, Execution]:
    mentioned = set(CALL_INPUTS)
    for step in (*before.steps, *after.steps):
        mentioned.update(step.reads, step.writes, () if step.guard is None else (step.guard,))
    nops = added_nops(before, after, ({*slots[0], *counts[0]}, {*slots[1], *counts[1]}))
    new = Execution(
        after,
        Setting(constants, mentioned, slots[1], nops | counts[1], loses_values=True, revisions=revisions),
    )
    mending: list[Callable[[SymbolicValue], None]] = [*revisions, OutlineMender(retracer, new.values)]
    return Execution(before, Setting(constants, mentioned, slots[0], counts[0], revisions=mending)), new


def _compare(before: Execution, after: Execution, retracer: Retracer, any_for_undefined: bool) -> Pairing:
    budget = _PAIRS_A_VALUE * (len(before.values) + len(after.values) + 100)
    matcher = Matcher(before.graph, retracer, budget, any_for_undefined=any_for_undefined)
    pairing = Pairing(before.graph, after.graph, before.copies, after.copies)
    originals: dict[SymbolicValue, list[SymbolicValue]] = defaultdict(list)
    for pair in match_effects(before, after, matcher):
        originals[pair.after].append(pair.before)
        old, new = pair.before.position, pair.after.position
        if pair.before.is_effect and pair.after.is_effect and old is not None and new is not None:
            pairing.add(old, new)
    check_sharing(before, after, matcher, originals)
    return pairing
