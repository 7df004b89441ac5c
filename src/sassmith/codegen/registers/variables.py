"""Binds the named registers of a kernel that someone wrote, and refuses what no allocation could keep."""

from __future__ import annotations

from itertools import combinations

from sassmith.codegen.registers.extents import extended_spans, in_divergent_regions
from sassmith.codegen.registers.tuples import Tuples
from sassmith.ir import Function, live_spans
from sassmith.ir.shapes import Tie
from sassmith.isa.operands import RegisterFile
from sassmith.program.spans import Span, merged, overlap, span_at
from sassmith.program.variables import FIRST_VARIABLE
from sassmith.semantics import Transfer


def tuples_as_written(function: Function) -> Tuples:
    """The function's tuples, measured. No copy is added, so what would need one is an error."""
    tuples, spans = Tuples(function, as_written=True), live_spans(function)
    _refuse_unknown_conventions(tuples)
    _refuse_clashing_names(tuples)
    # While the warp may be diverged, a name of the warp's is one register, whichever arm wrote it last.
    firsts: dict[tuple[RegisterFile, int | None], int] = {}
    for value, _ in in_divergent_regions(function):
        first = firsts.setdefault(function.homes[value][:2], value)
        if function.homes[value].pin is None and not tuples.join(first, value):
            message = (
                f"{function.name_of(value)} needs two different alignments while the warp may be diverged"
            )
            raise function.error(spans[value][0][0] // 2, message, "use a name for each vector")
    tuples.measure(extended_spans(function))
    return tuples


def _refuse_unknown_conventions(tuples: Tuples) -> None:
    """Which registers outside code keeps, or expects to be kept, is not known."""
    function, spans = tuples.function, live_spans(tuples.function)
    calls = [
        position
        for position, node in enumerate(function.nodes)
        if node.shape.properties.transfer is Transfer.CALL
        and any(part.tie is Tie.PINNED for part in node.shape.implicit)
    ]
    for value in range(1, len(spans)) if calls or not function.kernel.entry else ():
        if not spans[value] or (each := tuples.of[value]).tuple.is_pinned:
            continue
        name = function.name_of(value)
        if not function.kernel.entry:
            message = f"{name} needs a pin, since this function's callers decide which registers it may use"
            help = f"declare it with pin={each.tuple.file}4 or the like"
            raise function.error(spans[value][0][0] // 2, message, help)
        for call in calls:
            if span_at(spans[value], 2 * call + 1):
                message = f"{name} is live across this call of outside code, which may overwrite it"
                raise function.error(call, message, "pin it to a register that the callee keeps")


def _refuse_clashing_names(tuples: Tuples) -> None:
    """Two names get one register by their pins, or where one field of an instruction names both."""
    function, spans = tuples.function, live_spans(tuples.function)
    # A call or a return only may use a register, and then it means whichever name is pinned there.
    named = {
        value
        for node in function.nodes
        for part in node.shape.parts
        if not part.tie
        for value in node.values_of(part)
    }
    implicit = {
        value for node in function.nodes for part in node.shape.implicit for value in node.values_of(part)
    }
    for each in tuples.ranges():
        words: dict[int, list[int]] = {}
        for value in each.values:
            if value in named or value not in implicit:
                words.setdefault(function.homes[value].word or 0, []).append(value)
        if max(words, default=0) < FIRST_VARIABLE:
            continue
        lives: list[tuple[int, list[Span]]] = [
            (some[0], merged([span for value in some for span in spans[value]])) for some in words.values()
        ]
        for (first, mine), (second, theirs) in combinations(sorted(lives), 2):
            if overlap(mine, theirs):
                names = f"{function.name_of(first)} and {function.name_of(second)}"
                place, help = f"{each.tuple.file}{each.distance}", "pin one of them elsewhere"
                if not each.tuple.is_pinned:
                    place, help = "one register, since two operands share a field", "copy one of them first"
                message = f"{names} are both live, and both in {place}"
                raise function.error(max(mine[0][0], theirs[0][0]) // 2, message, help)
