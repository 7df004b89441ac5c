"""Where a value needs its register although no instruction will read it from there again."""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterator

from sassmith.ir import Function, live_spans, uniformity, users
from sassmith.ir.function import analysis
from sassmith.ir.uniformity import OF_THE_WARP
from sassmith.isa.operands import RegisterFile
from sassmith.program.graph import reach
from sassmith.program.spans import Span, merged, overlap, points_of
from sassmith.semantics import WgmmaStep
from sassmith.semantics.wgmma_groups import closes_group, groups_left_by, surely_arrives
from sassmith.targets.units import Pipe

GENERAL = RegisterFile.GENERAL
# In instructions: about how long operands stay unread, or a result that nobody wants unwritten.
_MEMORY_READ, _OTHER_READ, _UNUSED_RESULT = 24, 12, 64


@analysis
def extended_spans(function: Function) -> list[list[Span]]:
    """Each value's live spans, with the points at which no other value may have its register either."""
    homes, spans = function.homes, list(live_spans(function))
    extra: dict[int, list[Span]] = defaultdict(list)
    for position, (shape, results, sources, _) in enumerate(function.nodes):
        if shape.properties.wgmma is WgmmaStep.MULTIPLIES:
            held, values = points_of(in_flight(function, position)), results + sources
        elif results and not shape.properties.may_overwrite_sources and not shape.implicit:
            held, values = [(2 * position, 2 * position + 2)], results + sources
        else:
            continue
        for value in values:
            if value and homes[value].file is GENERAL:
                extra[value] += held
    for value, region in in_divergent_regions(function):
        extra[value] += region
    for value, more in extra.items():
        spans[value] = merged(spans[value] + more)
    return spans


def in_divergent_regions(function: Function) -> Iterator[tuple[int, list[Span]]]:
    """The arms of a branch interleave, so a value of the warp that is live in any of them is live in all."""
    spans = live_spans(function)
    values = [value for value, home in enumerate(function.homes) if home.file in OF_THE_WARP and spans[value]]
    if any(function.homes[value].pin is None for value in values):
        for region in map(points_of, uniformity(function).regions):
            yield from ((value, region) for value in values if overlap(spans[value], region))


def cooling_spans(function: Function) -> dict[int, list[Span]]:
    """Where a write to a value's register would have to wait for an instruction that is still using it."""
    homes, spans = function.homes, live_spans(function)
    cooling: dict[int, list[Span]] = defaultdict(list)
    loops = [
        (function.starts[number + 1] - 1, function.starts[target])
        for number, block in enumerate(function.blocks)
        for target in block.successors
        if target <= number
    ]

    def following(position: int, count: int) -> list[Span]:
        """The next instructions in the code, and the first of a loop that closes among them."""
        stop = min(position + 1 + count, len(function.nodes))
        found = [(2 * position + 2, 2 * stop)]
        for at, target in loops[bisect_right(loops, (position, stop)) : bisect_left(loops, (stop, 0))]:
            found.append((2 * target, 2 * min(target + stop - at, position)))
        return [span for span in found if span[0] < span[1]]

    for position, node in enumerate(function.nodes):
        unit = node.shape.traits.unit
        if node.shape.traits.timing.scoreboarded or (unit.pipe is Pipe.TENSOR and unit.by_word):
            after = following(position, _MEMORY_READ if unit.pipe is Pipe.MEMORY else _OTHER_READ)
            for value in node.operands:
                if value and homes[value].file is GENERAL:
                    cooling[value] += after
            unused = [
                value for value in node.results if spans[value] == [(2 * position + 1, 2 * position + 2)]
            ]
            if unused:
                # Such a word has arrived once another of its load is read, perhaps in the next iteration.
                others = [value for value in node.results if value not in unused][:1]
                others += [phi.result for value in others for phi in users(function).phis.get(value, ())]
                until = [span for value in others for span in spans[value]] or following(
                    position, _UNUSED_RESULT
                )
                for value in unused:
                    cooling[value] += until
    return cooling


def in_flight(function: Function, wgmma: int) -> set[int]:
    """The positions from the WARPGROUP.ARRIVE before a wgmma to the wait for its group."""
    nodes, steps = function.nodes, function.steps
    before = reach(
        steps.predecessors, steps.predecessors[wgmma], lambda at: surely_arrives(nodes[at].shape.template)
    )
    fewest: dict[int, int] = {}
    waiting = [(wgmma, 0)]
    while waiting:
        position, closed = waiting.pop()
        operation = nodes[position].shape.template
        if closed < fewest.get(position, closed + 1):
            fewest[position] = closed
            if groups_left_by(operation) >= closed:
                closed += closes_group(operation) and (
                    not operation.guard or (position, closed) == (wgmma, 0)
                )
                waiting += ((at, closed) for at in steps.successors[position])
    arrivals = (each for at in (wgmma, *before) for each in steps.predecessors[at])
    return {*arrivals, *before, *fewest}
