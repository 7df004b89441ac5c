"""Leaves the SSA form ready for registers: adds the copies that it needs, and deletes those it does not.

Phis, guarded writes and wide operands bind values to one register, or to neighbours. A pass need not mind
that. Where bound values have come to interfere, one is split off by copies. Then each copy whose two ends
can share a register is deleted.
"""

from __future__ import annotations

from collections.abc import Iterator
from enum import Enum, auto

from sassmith import rules
from sassmith.codegen.registers.extents import extended_spans
from sassmith.codegen.registers.limits import OverBudgetError
from sassmith.codegen.registers.tuples import LiveRange, Tuples
from sassmith.ir import UNDEFINED, Editor, Function, Home, Node, Phi, live_spans
from sassmith.ir.lowering import is_removable_copy
from sassmith.isa.errors import InstructionError
from sassmith.program.spans import overlap, span_at
from sassmith.program.variables import FIRST_VARIABLE, Variable

_WIDEST = 4
"""A tuple that joining makes wider than a vector is hard to place, and then the copy is the lesser evil."""
_MOST_ROUNDS = 8


class Copies(Enum):
    """Says which of a function's own copies are to be deleted where they can be."""

    NONE = auto()
    HOT = auto()
    ALL = auto()
    NAMED = auto()
    """Those that have a named register at one end, even if the other is pinned."""


def coalesce(function: Function, copies: Copies = Copies.NONE) -> Function:
    """Returns the same object if nothing changes. Raises `OverBudgetError` if no copy parts two values."""
    added = len(function.homes)
    for _ in range(_MOST_ROUNDS):
        tuples = Tuples(function)
        if not (values := set(_to_split(tuples, added))):
            return _without_copies(tuples, copies, added)
        try:
            function = _split(tuples, values)
        except InstructionError as error:  # there is no copy of a convergence barrier
            raise OverBudgetError(error.message) from error
    raise OverBudgetError("two values that are live together are bound to one register")


def copy_node(editor: Editor, result: int, source: int, like: Node) -> Node:
    """A copy from one value to another, on the source line of a node."""
    target = editor.function.machine.target
    return editor.node(rules.copy(editor.register(result), editor.register(source), target), like)


def _to_split(tuples: Tuples, added: int) -> Iterator[int]:
    """Of two values that interfere, the older is split, unless an earlier split made it."""
    spans = live_spans(tuples.function)
    pairs = [(value, value) for value in tuples.misfits]
    for each in tuples.ranges():
        if len(each.values) > 1:
            end = holder = 0
            for start, stop, value in sorted([(*span, one) for one in each.values for span in spans[one]]):
                if start < end:
                    pairs.append((holder, value))
                if stop > end:
                    end, holder = stop, value
    for pair in pairs:
        ranges = tuples.of[pair[0]].tuple.ranges.values()
        others = (value for each in ranges for value in each.values if value < added)
        yield from [value for value in pair if value < added][:1] or list(others) or pair[:1]


def _split(tuples: Tuples, values: set[int]) -> Function:
    """Gives each place at which one of the values is bound a short-lived copy, and frees the value itself."""
    function = tuples.function
    editor, homes, nodes = Editor(function), function.homes, function.nodes
    passed: dict[tuple[int, int, LiveRange], tuple[int, int]] = {}
    """The copy that a block passes to the phis of one register, and the block of the first of those."""

    def stand_in(value: int, merged_into: int = UNDEFINED) -> int:
        """What a phi or a guarded write merges needs the register of the result, and not its own."""
        return editor.value_at(homes[merged_into if merged_into and homes[value].is_fixed else value])

    for position, node in enumerate(nodes):
        if values.isdisjoint(node.results) and values.isdisjoint(node.sources):
            continue
        shape, touched = node.shape, [*node.results, *node.sources]
        bound = {place for words in shape.tuples for place, _ in words}
        bound.update(part.start + shape.writes * (not part.written) for part in shape.implicit)
        if shape.is_guarded:
            bound.update(range(shape.writes), range(len(touched) - shape.writes, len(touched)))
        before, after = [], []
        kept = dict(zip(range(len(touched) - len(node.kept), len(touched)), node.results, strict=False))
        fixed: dict[tuple[int, Home], int] = {}
        """The copies into fixed registers, which an instruction that reads one twice has to share."""
        for place, value in enumerate(touched):
            is_result = place < shape.writes
            if value in values and (
                place in bound or (homes[value].is_fixed and (is_result or not node.is_movable))
            ):
                new = stand_in(value, kept.get(place, UNDEFINED))
                home = editor.homes[new]
                touched[place] = fixed.setdefault((value, home), new) if home.is_fixed else new
                if is_result:
                    after.append(copy_node(editor, value, new, node))
                elif touched[place] == new:
                    before.append(copy_node(editor, new, value, node))
        changed = node._replace(
            results=tuple(touched[: shape.writes]), sources=tuple(touched[shape.writes :])
        )
        at = function.block_at[position]
        if after and function.blocks[at].callees and position == function.starts[at + 1] - 1:
            (returned,) = function.blocks[at].successors
            if len(function.cfg.predecessors[returned]) > 1:
                raise OverBudgetError("a subroutine's result cannot be copied where other paths join")
            editor.prepend(returned, after)
            after = []
        editor.replace(position, [*before, changed, *after])
    for number, block in enumerate(function.blocks):
        like, phis = nodes[min(function.starts[number], len(nodes) - 1)], []
        for result, arguments in block.phis:
            arguments = dict(arguments)
            for predecessor, value in arguments.items():
                if value in values:
                    copy, receiver = passed.get((predecessor, value, tuples.of[result]), (UNDEFINED, number))
                    if receiver == number:
                        copy = stand_in(value, result)
                        passed[predecessor, value, tuples.of[result]] = copy, number
                        editor.append(predecessor, [copy_node(editor, copy, value, like)])
                    arguments[predecessor] = copy
            if result in values and number:
                result, freed = stand_in(result), result
                editor.prepend(number, [copy_node(editor, freed, result, like)])
            phis.append(Phi(result, arguments))
        editor.blocks[number] = block._replace(phis=tuple(phis))
    for value in values - {phi.result for phi in function.blocks[0].phis}:
        editor.homes[value] = Home(homes[value].file, origin=homes[value].origin)
    return editor.finish()


def _without_copies(tuples: Tuples, copies: Copies, added: int) -> Function:
    function = tuples.function
    cfg, homes = function.cfg, function.homes

    def is_named(node: Node) -> bool:
        ends = (homes[value].word or 0 for value in (node.results[0], node.sources[0]))
        return copies is Copies.NAMED and max(ends) >= FIRST_VARIABLE

    candidates = [
        (-cfg.weights[number], position, node, is_new)
        for number, block in enumerate(function.blocks)
        for position, node in enumerate(block.nodes, function.starts[number])
        if node.shape.is_copy and node.sources[0] != UNDEFINED and is_removable_copy(node)
        if (is_new := max(node.results[0], node.sources[0]) >= added or is_named(node))
        or copies is Copies.ALL
        or (copies is Copies.HOT and cfg.hot[number])
    ]
    if not candidates:
        return function
    spans, editor = extended_spans(function), Editor(function)
    tuples.measure(spans)
    # Two places that labels tell apart must not become one, so a labelled block keeps a node.
    last = {
        function.starts[at]
        for at, block in enumerate(function.blocks)
        if block.labels and all(map(is_removable_copy, block.nodes))
    }
    copied = {
        node.results[0]: (position, node.sources[0])
        for position, node in enumerate(function.nodes)
        if node.shape.is_copy
        and not node.shape.is_guarded
        and is_removable_copy(node)
        and position not in last
    }

    def originals(value: int) -> Iterator[int]:
        """The values whose bits this one has by a chain of copies, the nearest first."""
        while value in copied and (value := copied[value][1]):
            yield value

    def are_equal(one: int, other: int) -> bool:
        """Whether both would become one value, if they had one register."""
        mine = {
            one,
            *(each for each in originals(one) if tuples.of[each] in (tuples.of[one], tuples.of[other])),
        }
        return other in mine or not mine.isdisjoint(originals(other))

    def interfere(one: LiveRange, other: LiveRange) -> bool:
        mine = [value for value in one.values if overlap(spans[value], other.spans)]
        theirs = [value for value in other.values if overlap(spans[value], one.spans)]
        return any(
            overlap(spans[first], spans[second]) and not are_equal(first, second)
            for first in mine
            for second in theirs
        )

    for _, position, node, is_new in sorted(candidates, key=lambda each: each[:2]):
        (result,), source = node.results, node.sources[0]
        is_fixed = any(tuples.of[each].tuple.is_pinned or homes[each].is_shared for each in (result, source))
        is_wanted = (is_new or not is_fixed) and position not in last
        if is_wanted and tuples.join_if_free(source, result, _WIDEST, interfere) and node.shape.is_guarded:
            editor.replace(position, ())
            editor.rename(result, source)
    for result, (position, _) in copied.items():
        # The register of an original that is dead by now may have been written since.
        there = (each for each in originals(result) if span_at(spans[each], 2 * position))
        if source := next((each for each in there if tuples.of[each] is tuples.of[result]), UNDEFINED):
            editor.replace(position, ())
            editor.rename(result, source)
    # The value that takes a copy's place inherits its bank, or else its pin.
    for value in [each for each in tuples.of if _has_bank(function, each)]:
        if not _is_declared(function, editor.current(value)):
            editor.homes[editor.current(value)] = homes[value]
    for value in [each for each in tuples.of if homes[each].is_fixed]:
        editor.homes[editor.current(value)] = homes[value]
    return editor.finish()


def _has_bank(function: Function, value: int) -> bool:
    variable = _variable_of(function, value)
    return variable is not None and variable.bank is not None and not variable.consecutive


def _is_declared(function: Function, value: int) -> bool:
    variable = _variable_of(function, value)
    return variable is not None and (variable.bank is not None or variable.consecutive)


def _variable_of(function: Function, value: int) -> Variable | None:
    home = function.homes[value]
    return function.variables.covering(home.file, home.word or 0)
