"""Puts in front of a loop another that does several of its iterations at once, with no test between them.

        @!enough BRA rest         `enough`: that many iterations will surely run
    main:
        the body, several times
        @(enough and not slow) BRA main
        @slow BRA rest            with the state from the top of `main`
        @!again BRA done          the original's test, on the last copy's values
    rest:
        the original loop
    done:

The copies hold only the fast paths of divisions and the like. If a lane needs a slow one, that round is
dropped, its stores included. `enough` and `slow` are votes where lanes may differ, so the lanes that run each
instruction together are those that did before.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import starmap
from typing import NamedTuple

from sassmith import rules
from sassmith.codegen.registers.limits import usable_registers
from sassmith.ir import Block, Editor, Function, Node, Phi, definitions, pressure, uniformity, users
from sassmith.ir.branches import branch_to, label_of
from sassmith.ir.dependences import conflict
from sassmith.ir.lane_steps import address_steps
from sassmith.ir.reaching import read_reaching_definitions
from sassmith.isa.errors import InstructionError
from sassmith.isa.operands import Register, RegisterFile
from sassmith.isa.reference import Reference
from sassmith.passes.eliminate_dead_code import eliminate_dead_code
from sassmith.passes.loops.body import LoopBody, is_global_load
from sassmith.passes.loops.emitter import Emitter, negated
from sassmith.passes.loops.guards import (
    ComputedExit,
    CountedExit,
    mapped,
    without_wrapping,
)
from sassmith.passes.loops.labels import new_labels
from sassmith.passes.loops.offsets import Offsets
from sassmith.passes.loops.original import NotUnrollableError, OriginalLoop
from sassmith.passes.loops.wide_loads import WideLoads
from sassmith.program.instruction import MarkKind
from sassmith.program.loops import NaturalLoop

MOST_COPIES, _MOST_COPIES_OF_A_TEST = 64, 8
_ONE_COPY = "one copy would be the loop as it is"
_FOR_ARITHMETIC = 0.3
"""The share of the free registers that loads for the next round leave to the arithmetic."""


class Unrolling(NamedTuple):
    """How far to unroll: by `factor` if that is given, and else to about `size` instructions."""

    size: int = 0
    factor: int = 0
    pipelines: bool = False
    """Whether to stop at the copies whose loads all have registers at once."""
    is_cautious: bool = False
    """Whether to leave the loops that often run only a few times, where the guard would be all cost."""
    widens: bool = False
    """Whether loads of adjacent words become wide ones. A warp then gains only if they are aligned."""


def unroll_loops(
    function: Function, loops: Iterable[NaturalLoop], budget: int, unrolling: Unrolling, refusals: list[str]
) -> tuple[Function, dict[str, int]]:
    """Returns each new loop's label too, with its value of `enough`. `refusals` gets why the others stay."""
    editor, enough, variables = Editor(function), dict[str, int](), list[list[int]]()
    for loop in sorted(loops, reverse=True):  # a loop's exit may be the next one's header
        try:
            unroller = _Unroller(editor, loop, budget, unrolling)
        except NotUnrollableError as error:
            refusals.append(str(error))
        except InstructionError as error:
            refusals.append(error.message)
        else:
            enough[unroller.install()] = editor.value_of(unroller.enough)
            variables += unroller.leaving
    if not enough:
        return function, {}
    return eliminate_dead_code(read_reaching_definitions(editor.finish(), variables)), enough


class _Unroller:
    """Writes the new code. Nothing in the function changes until `install`."""

    def __init__(self, editor: Editor, loop: NaturalLoop, budget: int, unrolling: Unrolling) -> None:
        self._editor, self._loop = editor, loop
        self._old = old = OriginalLoop(editor, loop)
        function, body = editor.function, old.body
        points = slice(2 * function.starts[old.header], 2 * function.starts[old.latch + 1])
        counts = pressure(function, RegisterFile.GENERAL)[points]
        usable = usable_registers(function, budget)[function.starts[old.header]]
        self._entry, self._before = Emitter(editor, old.branch), Emitter(editor, old.branch)
        self._main, self._again = Emitter(editor, old.branch), Emitter(editor, old.branch)
        self._invariants: dict[int, int] = {}
        self._nodes = self._hoist(room=(usable - max(counts)) // 2)
        self.factor = self._factor(
            unrolling, usable - counts[0] - len(self._invariants), max(counts) - counts[0]
        )
        self._initial = {phi: self._like(phi) for phi in body.carried}
        self._top = {phi: self._like(phi) for phi in body.carried}
        self._slow: Register | None = None
        self._repeat(unrolling.widens)

    def _like(self, value: int) -> int:
        return self._editor.value_at(self._editor.homes[value]._replace(pin=None, is_shared=False))

    def _hoist(self, room: int) -> list[Node]:
        """Computes the invariants once, as far as there is room. Returns the nodes that each copy needs."""
        editor, body = self._editor, self._old.body
        tested = set(
            body.slice_for(each for each in self._old.exit.inputs(editor) if each not in body.varying) or ()
        )
        left = []
        for number, node in enumerate(map(_without_debug_marks, body.nodes)):
            words = sum(editor.homes[value].file is RegisterFile.GENERAL for value in node.results)
            is_invariant = body.varying.isdisjoint(node.results) and node.is_movable
            is_ready = all(value in self._invariants or value not in body.writers for value in node.sources)
            has_predicate = any(editor.homes[value].file is RegisterFile.PREDICATE for value in node.results)
            if number in tested or (is_invariant and is_ready and words <= room and not has_predicate):
                room -= words
                (self._entry if number in tested else self._before).nodes += editor.cloned(
                    [node], self._invariants
                )
            else:
                left.append(node)
        return left

    def _factor(self, unrolling: Unrolling, free: int, own: int) -> int:
        """`free` registers are not live at the loop's top, and the original uses `own` of them."""
        factor, found, trips = unrolling.factor, self._old.exit, self._old.trips
        # A loop within a loop, or one that strides over a grid, may well be short.
        is_long = trips or (self._loop.depth == 1 and isinstance(found, CountedExit) and not found.stride)
        if unrolling.is_cautious and not is_long:
            raise NotUnrollableError("it may run only a few times")
        if not factor:
            most = _MOST_COPIES_OF_A_TEST if isinstance(found, ComputedExit) else MOST_COPIES
            factor = min(unrolling.size // len(self._nodes), most)
            loaded = sum(len(node.results) for node in self._nodes if is_global_load(node))
            if unrolling.pipelines and loaded:
                factor = min(factor, max(int(free - max(own - loaded, _FOR_ARITHMETIC * free)) // loaded, 1))
            if trips:
                factor = min(factor, trips // (1 + bool(unrolling.pipelines and loaded)))
            dividing = [each for each in range(factor // 2 + 1, factor + 1) if trips and not trips % each]
            factor = max(dividing, default=1 << max(factor, 1).bit_length() - 1)  # as trip counts often are
        if factor == 1 and not (self._old.slow or unrolling.widens):
            raise NotUnrollableError(_ONE_COPY)
        return factor

    def _repeat(self, widens: bool) -> None:
        editor, old, main = self._editor, self._old, self._main
        body, state = old.body, self._top
        offsets = Offsets(editor, set(state.values()))
        stores: list[Node] = []
        # A test that the loop does not compute is the same in every copy.
        written = {value for node in self._nodes for value in node.results}
        slow = [
            editor.predicate((self._invariants | state).get(value, value), no)
            for value, no in old.slow
            if value not in written
        ]
        steps = _lane_steps(editor.function) if widens else {}
        for _ in range(self.factor):
            self._last = last = self._invariants | state
            for original in self._nodes:
                (node,) = editor.cloned([original], last)
                if stores and node.results and any(conflict(store, node) for store in stores):
                    raise NotUnrollableError("it has slow paths, and a load may need a store before it")
                (stores if old.slow and node.shape.properties.is_store else main.nodes).append(
                    offsets.fold(node)
                )
                if node.results and original.results[0] in steps:
                    steps[node.results[0]] = steps[original.results[0]]
                for value, is_negated in old.slow:
                    if value in original.results:
                        slow = self._with_slow(slow, editor.predicate(last[value], is_negated))
            state = {phi: last.get(value, value) for phi, value in body.carried.items()}
        pairs = offsets.recompute(set(state.values()), main)
        self._next = {phi: pairs.get(value, value) for phi, value in state.items()}
        self._last |= {value: pairs[new] for value, new in self._last.items() if new in pairs}
        condition = mapped(editor, body.condition, self._last)
        assert isinstance(condition, Register)
        self._condition = condition
        phis = {value: phi for phi, value in self._top.items()}
        added = {
            (phis[index], is_signed): constants for (index, is_signed), constants in offsets.added.items()
        }
        varying = uniformity(editor.function).varying
        may_vary = not varying.isdisjoint([*old.exit.inputs(editor), *(index for index, _ in added)])
        wide = self._widen(offsets, steps) if widens else None

        def enough(emitter: Emitter, state: dict[int, int], passed: Register | None) -> Register:
            values = self._invariants | state
            sure = without_wrapping(
                emitter, added, values, old.exit.guard(emitter, values, self.factor, passed)
            )
            if wide:
                sure = wide.where_aligned(emitter, {self._top[phi]: state[phi] for phi in state}, sure)
            return emitter.vote(sure, unanimous=True) if may_vary or wide else emitter.for_each_thread(sure)

        self._starts = enough(self._entry, self._initial, None)
        self._goes_on = self.enough = enough(main, self._next, condition)
        if slow:
            self._slow = main.vote(main.any_of(slow), unanimous=False)
            for store in stores:
                guard = editor.operation(store).guard
                main.nodes.append(
                    editor.guarded(store, main.all_of([negated(self._slow), *filter(None, [guard])]))
                )
            self._goes_on = main.all_of([self.enough, negated(self._slow)])

    def _widen(self, offsets: Offsets, steps: dict[int, int]) -> WideLoads:
        carried = {self._top[phi]: value for phi, value in self._next.items()}
        wide = WideLoads(self._editor, LoopBody(self._main.nodes, carried, self._condition), offsets, steps)
        if self.factor == 1 and not (wide or self._old.slow):
            raise NotUnrollableError(_ONE_COPY)
        if wide:  # the tests need the invariants
            self._entry.nodes += self._before.nodes
            self._main.nodes, self._before.nodes = wide.nodes, []
        return wide

    def _with_slow(self, so_far: list[Register], test: Register) -> list[Register]:
        """Gathers the slow test that the last node computes, since few predicates can be live."""
        editor, writer = self._editor, self._main.nodes[-1]
        found = None if writer.shape.is_guarded else rules.read_comparison(editor.operation(writer))
        if so_far and found and found == rules.Comparison(*found[:5]):
            relation = found.relation.negated if test.style.sign else found.relation
            result = editor.temporary(found.result.file)
            joined = rules.Comparison(
                result, relation, found.a, found.b, found.is_signed, rules.Connective.OR, so_far[-1]
            )
            if operation := rules.spell(joined, editor.function.machine.target):
                self._main.nodes.append(editor.node(operation, writer))
                return [*so_far[:-1], result]
        return [*so_far, test] if len(so_far) < 2 else [self._main.any_of([*so_far, test])]

    def install(self) -> str:
        """Puts the new blocks into the function, and returns the new loop's label."""
        editor, old = self._editor, self._old
        blocks, header = editor.blocks, old.header
        original, done = blocks[header], blocks[old.latch].successors[0]
        entry, before, main, again = (editor.add_block(Block(), header) for _ in range(4))
        for at in old.entries:
            successors = tuple(entry if each == header else each for each in blocks[at].successors)
            blocks[at] = blocks[at]._replace(successors=successors)
        # The header's labels go to the new entry, since other code jumps to them.
        names = new_labels({label for block in blocks for label in block.labels}, self.factor)
        blocks[entry], blocks[main] = Block(original.labels), Block((names.main,))
        blocks[header] = original._replace(labels=(names.remainder or "",))
        self._entry.branch(label_of(editor, header), negated(self._starts))
        self._main.branch(label_of(editor, main), self._goes_on)
        self._again.branch(label_of(editor, done), negated(self._condition))
        arriving = {self._initial[phi]: {at: sent[at] for at in old.entries} for phi, sent in original.phis}
        self._fill(entry, arriving, self._entry.nodes, before, header)
        self._fill(before, {}, self._before.nodes, main)
        left, onward, states = main, header, {entry: self._initial, again: self._next}
        if self._slow:
            left, onward, redo = (
                editor.add_block(Block(), again),
                *(editor.add_block(Block(), header) for _ in range(2)),
            )
            tests = Emitter(editor, old.branch)
            tests.branch(label_of(editor, redo), self._slow)
            self._fill(left, {}, tests.nodes, again, redo)
            self._fill(onward, {}, [branch_to(editor, header, old.branch)], header)
            self._fill(redo, {}, (), header)  # an edge of its own, for the copies that restore the state
            states = {entry: self._initial, onward: self._next, redo: self._top}
        turning = {self._top[phi]: {before: self._initial[phi], main: self._next[phi]} for phi in self._top}
        self._fill(main, turning, self._main.nodes, left if self._slow else again, main)
        # What the loop leaves to later code has a second definition here.
        self.leaving = [[value, self._like(value)] for value in self._used_later()]
        last = {new: old.resolved.get(value, value) for value, new in self.leaving}
        self._fill(
            again,
            {new: {left: self._last.get(each, each)} for new, each in last.items()},
            self._again.nodes,
            onward,
            done,
        )
        self._enter_original(states, again)
        return names.main

    def _fill(
        self, block: int, phis: dict[int, dict[int, int]], nodes: Sequence[Node], *successors: int
    ) -> None:
        labels = self._editor.blocks[block].labels
        self._editor.blocks[block] = Block(
            labels, tuple(starmap(Phi, phis.items())), tuple(nodes), successors
        )

    def _enter_original(self, states: dict[int, dict[int, int]], again: int) -> None:
        """Gives the original loop its new predecessors and label, and the block after it another one."""
        editor, header, latch = self._editor, self._old.header, self._old.latch
        blocks, done = editor.blocks, editor.blocks[latch].successors[0]
        phis = (
            Phi(phi, {latch: sent[latch]} | {at: state[phi] for at, state in states.items()})
            for phi, sent in blocks[header].phis
        )
        blocks[header] = blocks[header]._replace(phis=tuple(phis))
        *nodes, branch = blocks[latch].nodes
        operation = editor.operation(branch)
        retargeted = replace(
            operation, operands=(*operation.operands[:-1], Reference(label_of(editor, header)))
        )
        blocks[latch] = blocks[latch]._replace(nodes=(*nodes, editor.respelled(branch, retargeted)))
        phis = (Phi(phi, sent | {again: sent[latch]}) for phi, sent in blocks[done].phis)
        blocks[done] = blocks[done]._replace(phis=tuple(phis))

    def _used_later(self) -> list[int]:
        function, body = self._editor.function, self._loop.body
        used, defined = users(function), definitions(function).blocks
        blocks = [function.blocks[at] for at in sorted(body)]
        return [
            value
            for block in blocks
            for value in [phi.result for phi in block.phis]
            + [each for node in block.nodes for each in node.results]
            if any(function.block_at[at] not in body for at in used.positions[value])
            or any(defined[phi.result] not in body for phi in used.phis.get(value, ()))
        ]


def _lane_steps(function: Function) -> dict[int, int]:
    """The distance between neighbouring lanes' addresses, by each load's first result."""
    steps = address_steps(function)
    return {value: step for at, step in steps.items() for value in function.nodes[at].results[:1]}


def _without_debug_marks(node: Node) -> Node:
    """The place that debug data names stays in the original loop."""
    marks = tuple(mark for mark in node.instruction.marks if mark.kind is not MarkKind.DEBUG)
    return (
        node
        if marks == node.instruction.marks
        else node._replace(instruction=replace(node.instruction, marks=marks))
    )
