"""Gives a row of divisions, roots and the like one test for all their slow paths, so that they can overlap.

        the fast paths, and the code between and after them, as one block
        BSSY B, after
        @any BRA slow       slow:   the row as it was, with its own branches
    join:                           BRA join
        BSYNC B
    after:

A thread that needs any slow path throws its results away and computes the row again. So the row has no
stores, and no load whose address could be wrong. Shared loads and uniform arithmetic run only once.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator

from sassmith.codegen.registers.limits import limits_of
from sassmith.ir import Block, Editor, Function, Node, Phi, live_spans, pressure, users
from sassmith.ir.branches import (
    Literal,
    branch_to,
    convergence_pairs,
    gathering,
    is_expendable,
    is_removable_branch,
    label_of,
    only_falls_into,
)
from sassmith.ir.editor import with_sources, with_values
from sassmith.ir.uniformity import OF_THE_WARP
from sassmith.isa.operands import RegisterFile
from sassmith.passes.conditions import any_of
from sassmith.passes.eliminate_dead_code import eliminate_dead_code
from sassmith.passes.fast_paths import AFTER_GUARDED_DETOUR, Detour, detours, resolve_phis
from sassmith.program.graph import reach
from sassmith.program.spans import span_at
from sassmith.semantics import ARITHMETIC, Space, Transfer

_SLOW = ".L_slow_"
_LEAST_TAIL = 8
"""With one slow path, only the code that follows it can gain, and there must be this much of that."""
_SPARE = {RegisterFile.GENERAL: 1, RegisterFile.PREDICATE: 2}
"""Two predicates may be waiting to be joined into the one test."""


def merge_slow_paths(function: Function, budget: int, blocks: Collection[int] | None = None) -> Function:
    """Merges the slow paths that these blocks, or hot ones, branch to, as far as the registers allow.

    Blocks get new numbers. The result needs `coalesce`, and is the same object if nothing was merged.
    """
    editor, cfg, done = Editor(function), function.cfg, 0
    found = {
        head: detour
        for head, detour in detours(function).items()
        if (cfg.hot[head] if blocks is None else head in blocks) and _may_repeat(function, detour)
    }
    for head in found:
        if head >= done and (row := _Row(function, found, head, budget)).is_worth_merging:
            _merge(editor, row)
            done = row.path[-1]
    return eliminate_dead_code(editor.finish()) if done else function


def rare_labels(labels: Iterable[str]) -> list[str]:
    """Those among the labels whose blocks `merge_slow_paths` has put out of line."""
    return [label for label in labels if label.startswith(_SLOW)]


def _may_repeat(function: Function, detour: Detour) -> bool:
    """Whether its blocks are in a row that nothing else enters, and it writes no memory but local."""
    (head, arms, join), blocks = detour.diamond, function.blocks
    if sorted(arms) != list(range(head + 1, join)) or not {head, *arms} >= {*function.cfg.predecessors[join]}:
        return False
    if any(
        label.startswith(AFTER_GUARDED_DETOUR)
        for at in blocks[join].successors
        for label in blocks[at].labels
    ):
        return False  # the proof would want the two versions to agree in those threads too
    if any(function.homes[phi.result].file in OF_THE_WARP for phi in blocks[join].phis):
        return False
    onward = [block.successors + block.callees for block in blocks]
    shapes = (node.shape for number in reach(onward, arms, join.__eq__) for node in blocks[number].nodes)
    return all(
        shape.effect is ARITHMETIC
        or (does.is_load and not does.is_strong)
        or (does.is_store and does.space is Space.LOCAL)
        or does.transfer in (Transfer.BRANCH, Transfer.CALL, Transfer.RETURN)
        or does.convergence
        for shape in shapes
        for does in [shape.properties]
    )


class _Row:
    """The code from the branch of one detour to the first instruction that must wait for the test."""

    def __init__(self, function: Function, found: dict[int, Detour], head: int, budget: int) -> None:
        self.function = function
        self._limits = {file: limits_of(function, file, budget) for file in _SPARE}
        self.path = [head]
        """The blocks that the fast path goes through. The row ends within the last."""
        self.positions: list[int] = []
        """The fast path's nodes, from the first branch on."""
        self.slow_if: dict[int, list[Literal]] = {}
        """The literals that lead to a slow path, by the position of their branch."""
        self.once: set[int] = set()
        """The positions whose results the slow version takes from the fast one."""
        self._wrong: set[int] = set()
        self._repeated: set[int] = set()
        self._held: set[int] = set()
        """The values that the slow version starts from, which stay live up to the test."""
        self.stop = function.starts[head + 1] - 1
        while self._extend(found):
            pass
        pairs = convergence_pairs(function)
        self.put_off = [position for position in self.positions if pairs.get(position, 0) >= self.stop]
        """These positions run after the test. Among them is each BSSY whose BSYNC comes after the row."""
        self._spare_copies()

    @property
    def is_worth_merging(self) -> bool:
        return len(self.slow_if) > 1 or any(self.stop - at > _LEAST_TAIL for at in self._joins())

    def _spare_copies(self) -> None:
        """A loop's variable must not change while the slow version may want it, or it has to be copied.

        So its last step waits until after the test, or else runs only once, as for a counter.
        """
        function, used = self.function, users(self.function)
        span = range(self.positions[0], self.stop)
        merged = {
            phi.result
            for number in range(self.path[0] + 1, self.path[-1] + 1)
            for phi in function.blocks[number].phis
        }
        for position in reversed(self.positions):
            node = function.nodes[position]
            phis = [phi.result for value in node.results for phi in used.phis.get(value, ())]
            if not node.is_movable or position in self.once or not merged.isdisjoint(phis):
                continue
            readers = {at for value in node.results for at in used.positions[value] if at in span}
            readers.difference_update(self.put_off)
            is_test = all(function.homes[value].file is RegisterFile.PREDICATE for value in node.results)
            if phis and not readers:
                self.put_off.append(position)
            elif (
                (phis or is_test)
                and readers <= self.once
                and self._wrong.isdisjoint(node.sources)
                and self._outlasts_slow_paths(position)
            ):
                self.once.add(position)
        self.put_off.sort()

    def _joins(self) -> Iterator[int]:
        starts, predecessors = self.function.starts, self.function.cfg.predecessors
        return (starts[number] for number in self.path[1:] if predecessors[number][1:])

    def _extend(self, found: dict[int, Detour]) -> bool:
        function, number = self.function, self.path[-1]
        end = function.starts[number + 1]
        if self.stop == end:
            if end == len(function.nodes) or not only_falls_into(function, number + 1):
                return False
            self._enter(number + 1)
        elif self.stop == end - 1 and number in found:
            return self._take_detour(found[number])
        elif self._may_take(function.nodes[self.stop]):
            self._take(self.stop)
            self.stop += 1
        else:
            return False
        return True

    def _take_detour(self, detour: Detour) -> bool:
        function, (_, arms, join) = self.function, detour.diamond
        inside = range(self.stop, function.starts[join])
        if self.path[1:] and not self._fits(self.stop):
            return False
        self._repeated.update(value for at in inside for value in function.nodes[at].results)
        self._repeated.update(phi.result for number in (*arms, join) for phi in function.blocks[number].phis)
        self._hold(value for at in inside for value in function.nodes[at].sources)
        self._hold(
            value for at in (*arms, join) for phi in function.blocks[at].phis for value in phi[1].values()
        )
        self.slow_if.update(
            (function.starts[number + 1] - 1, some) for number, some in detour.slow_if.items()
        )
        self._take(self.stop)
        for number in detour.fast:
            self._enter(number)
            for position in function.positions(number):
                self._take(position)
        self._enter(join)
        self.stop = function.starts[join]
        return True

    def _enter(self, number: int) -> None:
        self.path.append(number)
        self._wrong.update(phi.result for phi in self.function.blocks[number].phis)

    def _may_take(self, node: Node) -> bool:
        function, shape, does = self.function, node.shape, node.shape.properties
        if (partner := convergence_pairs(function).get(self.stop)) is not None:
            return partner >= function.starts[self.path[0]]
        if not (shape.is_plain and is_expendable(node) and self._fits(self.stop)):
            return False
        if does.space is Space.SHARED and not self._outlasts_slow_paths(self.stop):
            return False
        is_load = does.is_load and not does.is_strong and does.space is not Space.GENERIC
        is_sure = self._wrong.isdisjoint(node.sources)
        return shape.is_speculatable or (
            is_sure and shape.stays_in_its_lane and (is_load or shape.effect is ARITHMETIC)
        )

    def _take(self, position: int) -> None:
        node, homes = self.function.nodes[position], self.function.homes
        self.positions.append(position)
        if not self._wrong.isdisjoint(node.sources):
            self._wrong.update(node.results)
        if node.shape.properties.space is Space.SHARED or (
            not node.shape.properties.convergence
            and any(homes[each].file in OF_THE_WARP for each in node.results)
        ):
            self.once.add(position)
        else:
            self._repeated.update(node.results)
            self._hold(node.sources)

    def _hold(self, values: Iterable[int]) -> None:
        self._held.update(value for value in values if value and value not in self._repeated)

    def _outlasts_slow_paths(self, position: int) -> bool:
        """Whether there are registers for a node's results through the slow version, with its calls."""
        function, start = self.function, self.positions[0]
        early = [
            function.homes[value].file
            for at in (*self.once, position)
            for value in function.nodes[at].results
        ]
        return all(
            max(pressure(function, file)[2 * start : 2 * position + 1]) + early.count(file)
            <= limits[position]
            for file, limits in self._limits.items()
            if file in early
        )

    def _fits(self, position: int) -> bool:
        """Whether there are registers at a position for the held values too."""
        function, point = self.function, 2 * position + 1
        spans, homes = live_spans(function), function.homes
        dead = [homes[value].file for value in self._held if not span_at(spans[value], point)]
        return all(
            pressure(function, file)[point] + dead.count(file) + spare <= self._limits[file][position]
            for file, spare in _SPARE.items()
        )


def _merge(editor: Editor, row: _Row) -> None:
    """The head gets the fast version, and the row's last block keeps what comes after the row."""
    function, head, last = editor.function, row.path[0], row.path[-1]
    nodes, pairs = function.nodes, convergence_pairs(function)
    branch = nodes[function.starts[head + 1] - 1]
    fast, clones, any_slow = _fast_version(editor, row)
    # A BSSY goes with the slow version if its BSYNC does.
    opened = [nodes[at] for at in function.positions(head) if pairs.get(at) in row.positions]
    slow, renamed = _slow_version(editor, row, [*opened, branch], {*row.once, *row.put_off})

    rest = (*(nodes[at] for at in row.put_off), *nodes[row.stop : function.starts[last + 1]])
    editor.blocks[last] = editor.blocks[last]._replace(labels=(), phis=(), nodes=rest)
    opening, closing = gathering(editor, last, opened[0] if opened else branch)
    phis = tuple(
        Phi(value, {head: clones[value], slow[-1]: renamed[value]})
        for value in _defined_on_every_path(row)
        if value in clones and value in renamed
    )
    join = editor.add_block(Block((), phis, (closing,), (last,)), last)
    editor.layout = [each for each in editor.layout if not head < each < last]
    back = branch_to(editor, join, branch)
    end = editor.blocks[slow[-1]]
    editor.blocks[slow[-1]] = end._replace(nodes=(*end.nodes, back), successors=(join,))
    label_of(editor, slow[0], _SLOW)
    before = [node for node in editor.blocks[head].nodes[:-1] if node not in opened]
    code = (*before, *fast, opening, branch_to(editor, slow[0], branch, any_slow))
    editor.blocks[head] = editor.blocks[head]._replace(nodes=code, successors=(join, slow[0]))


def _fast_version(editor: Editor, row: _Row) -> tuple[list[Node], dict[int, int], Literal]:
    """The fast nodes, their value for each of the row's, and the literal that says that they are wrong."""
    function, resolved = row.function, resolve_phis(row.function, row.path)
    code: list[Node] = []
    clones: dict[int, int] = {}
    tests: list[Literal] = []
    for position in (each for each in row.positions if each not in row.put_off):
        node = with_sources(function.nodes[position], resolved)
        if position in row.slow_if:
            for value, negated in row.slow_if[position]:
                value = resolved.get(value, value)
                tests.append(Literal(clones.get(value, value), negated))
            while len(tests) > 2:  # at once, since predicates are few
                tests[:3] = [any_of(editor, tests[:3], code, node)]
        elif position in row.once:
            code.append(with_sources(node, clones))
            for value in node.results:  # the slow version may want it after its register has another
                editor.homes[value] = editor.homes[value]._replace(pin=None)
        elif not (node.shape.properties.convergence or is_removable_branch(function, node)):
            code += editor.cloned([node], clones)
    clones |= {result: clones.get(value, value) for result, value in resolved.items()}
    return code, clones, any_of(editor, tests, code, function.nodes[row.positions[0]])


def _slow_version(
    editor: Editor, row: _Row, start: list[Node], omitted: set[int]
) -> tuple[list[int], dict[int, int]]:
    """Copies the row's blocks to the end of the kernel's own code. Returns them, and their new values."""
    function, head, last = row.function, row.path[0], row.path[-1]
    numbers = {old: len(editor.blocks) + old - head for old in range(head, last + 1)}
    blocks = [Block(nodes=tuple(start), successors=function.blocks[head].successors)]
    for number in range(head + 1, last + 1):
        kept = (at for at in function.positions(number) if at < row.stop and at not in omitted)
        blocks.append(function.blocks[number]._replace(nodes=tuple(function.nodes[at] for at in kept)))
    defined = [value for block in blocks for node in block.nodes for value in node.results]
    defined += (phi.result for block in blocks for phi in block.phis)
    renamed = {value: editor.value_at(function.homes[value]) for value in defined}
    before = _end_of_own_code(function)
    for block in blocks:
        labels, phis, nodes, successors, callees = with_values(block, renamed)
        phis = tuple(
            Phi(renamed[result], {numbers[at]: value for at, value in arguments.items()})
            for result, arguments in phis
        )
        nodes = tuple(node._replace(results=tuple(map(renamed.__getitem__, node.results))) for node in nodes)
        onward = tuple(numbers[each] for each in successors if each in numbers)
        editor.add_block(Block(labels, phis, nodes, onward, callees), before)
    return list(numbers.values()), renamed


def _defined_on_every_path(row: _Row) -> Iterator[int]:
    function = row.function
    for number in row.path[1:]:
        if function.cfg.dominates(number, row.path[-1]):
            yield from (phi.result for phi in function.blocks[number].phis)
            yield from (value for node in function.blocks[number].nodes for value in node.results)


def _end_of_own_code(function: Function) -> int | None:
    """The block that follows the last one that a thread runs outside subroutines, if any does."""
    after = max(set(function.cfg.executed) - function.cfg.in_subroutines) + 1
    return after if after < len(function.blocks) else None
