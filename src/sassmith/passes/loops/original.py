"""Decides whether a loop can be unrolled, and gathers what that takes."""

from __future__ import annotations

from dataclasses import replace

from sassmith.ir import Editor, Node, definitions
from sassmith.passes.fast_paths import fast_path
from sassmith.passes.loops.body import LoopBody, branch_condition
from sassmith.passes.loops.guards import (
    CountedExit,
    LoopExit,
    find_exit,
)
from sassmith.program.instruction import Intent, MarkKind
from sassmith.program.loops import NaturalLoop
from sassmith.semantics import ARITHMETIC, Shared

_REPEATABLE_MARKS = (
    MarkKind.COOP_GROUP,
    MarkKind.INLINE,
    MarkKind.READS_CTAID,
    MarkKind.SPILL,
    MarkKind.UNUSED_BYTES,
    MarkKind.WARP_WIDE,
)


class NotUnrollableError(Exception):
    """Its text says what about the loop rules out unrolling."""


class OriginalLoop:
    """What has to be known of a loop to unroll it. Raises `NotUnrollableError`."""

    def __init__(self, editor: Editor, loop: NaturalLoop) -> None:
        function, cfg = editor.function, editor.function.cfg
        self.header, self.latch = header, latch = loop.header, max(loop.body)
        if header in cfg.in_subroutines or loop.retries:
            raise NotUnrollableError("it is in a subroutine, or only waits")
        ways_out = [
            (at, to) for at in loop.body for to in cfg.successors[at] if to == header or to not in loop.body
        ]
        self.entries = [at for at in cfg.predecessors[header] if at not in loop.body]
        if min(loop.body) != header or ways_out != [(latch, latch + 1), (latch, header)] or 0 in self.entries:
            raise NotUnrollableError("it has another exit than the branch at its end")
        if not (path := fast_path(editor, loop)):
            raise NotUnrollableError("it has branches or loops inside")
        *nodes, self.branch = path.nodes
        self.resolved, self.slow = path.resolved, path.slow_if
        if not all(map(_is_repeatable, nodes)):
            raise NotUnrollableError("it has a barrier, a fence or a call")
        phis = function.blocks[header].phis
        carried = {result: self.resolved.get(sent[latch], sent[latch]) for result, sent in phis}
        condition = branch_condition(editor, self.branch)
        self.body = LoopBody(nodes, carried, condition or editor.register(0))
        if not condition or not (found := find_exit(editor, self.body)):
            raise NotUnrollableError("its trip count does not follow from its counters")
        self.exit: LoopExit = found
        self.trips: int | None = None
        """The number of its iterations, if that is a constant."""
        if isinstance(found, CountedExit):
            sent, defined = dict(phis)[found.counter], definitions(function).nodes
            starts = {
                node and not node.shape.is_guarded and node.shape.move
                for at in self.entries
                for node in [defined[sent[at]]]
            }
            if len(starts) == 1 and (start := starts.pop()) and start.constant is not None:
                self.trips = found.trips_from(start.constant)
        if any(value in carried for value, _ in self.slow):
            raise NotUnrollableError("an iteration decides on the slow path of the next")
        if self.slow and not all(_can_be_dropped(node) for node in nodes):
            raise NotUnrollableError("it has slow paths, and work that could not be done again")


def _is_repeatable(node: Node) -> bool:
    """Whether it may be copied. A wait that orders memory then awaits every copy of its cause."""
    shape, intent = node.shape, node.instruction.intent
    return (
        not (shape.effect.is_wall or shape.effect.changes == Shared.EVERYTHING or shape.implicit)
        and not (
            intent
            and replace(intent, yields=None, name=None, after_results=(), after_operands=()) != Intent()
        )
        and all(mark.kind in (MarkKind.DEBUG, *_REPEATABLE_MARKS) for mark in node.instruction.marks)
    )


def _can_be_dropped(node: Node) -> bool:
    """Whether a round that does this can still be given up: a store waits for the end of the round."""
    properties = node.shape.properties
    is_plain_access = (properties.is_load or properties.is_store) and not (
        properties.is_strong or properties.is_last_use
    )
    intent = node.instruction.intent
    is_ordered = intent and replace(intent, yields=None) != Intent()
    return (is_plain_access and not is_ordered) or node.shape.effect is ARITHMETIC
