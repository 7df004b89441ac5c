"""If-conversion: every thread runs all the arms of a short branch, and keeps the results of its own.

Arithmetic is speculated, and loads and stores are guarded. A phi becomes a guard on the arm's last write to
the value, or a select where the other arm's value has to survive. A division or a root in a long arm keeps
the branch to its slow path, which only that arm's threads then take.
"""

from __future__ import annotations

from collections.abc import Collection, Sequence
from functools import cache, reduce
from operator import and_, or_

from sassmith import rules
from sassmith.codegen.registers.limits import registers_in_use, usable_registers
from sassmith.ir import (
    UNDEFINED,
    Block,
    Editor,
    Function,
    Node,
    Phi,
    definitions,
    live_spans,
    pressure,
    users,
)
from sassmith.ir.branches import (
    Diamond,
    Literal,
    branch_to,
    convergence_pairs,
    find_diamond,
    gathering,
    is_removable_branch,
    label_of,
    may_gather_early,
    taken_if,
)
from sassmith.ir.calls import STACK_POINTER
from sassmith.ir.dependences import in_collectives
from sassmith.ir.function import analysis
from sassmith.ir.uniformity import OF_THE_WARP
from sassmith.isa.operands import RegisterFile
from sassmith.passes.conditions import Conditions, logic
from sassmith.passes.eliminate_dead_code import eliminate_dead_code
from sassmith.passes.fast_paths import AFTER_GUARDED_DETOUR, Detour, detours
from sassmith.passes.merge_blocks import merge_blocks
from sassmith.program.spans import span_at
from sassmith.program.usage import MAX_REGISTERS
from sassmith.semantics import ARITHMETIC

SHORT = 12
"""A thread may run this many instructions for nothing, which take about as long as a branch and its BSYNC."""
_SHARED_BY_ALL_PATHS = 64
"""The arms may have this many instructions more than a thread may waste."""


def convert_branches(
    function: Function, blocks: Collection[int] | None = None, waste: int = SHORT, budget: int = MAX_REGISTERS
) -> Function:
    """Converts the branches that end these blocks, or hot ones, unless a path grows by more than `waste`.

    Blocks get new numbers. The result needs `coalesce`, and is the same object if nothing was converted.
    """
    editor = Editor(function)
    diamonds = convertible_diamonds(function, None if blocks is None else frozenset(blocks), waste, budget)
    gone = {each for diamond in diamonds for each in _usual_arms(function, diamond)}
    gone -= {each.diamond.join for diamond in diamonds for each in _detours_in(function, diamond).values()}
    editor.layout = [each for each in editor.layout if each not in gone]
    for diamond in diamonds:
        _Conversion(editor, diamond).convert()
    return eliminate_dead_code(merge_blocks(editor.finish())) if diamonds else function


@analysis
def convertible_diamonds(
    function: Function, blocks: frozenset[int] | None, waste: int, budget: int = MAX_REGISTERS
) -> list[Diamond]:
    """The outermost diamonds that `convert_branches` converts."""
    cfg, found = function.cfg, []
    taken = {0, *cfg.in_subroutines}
    for head in cfg.order:
        if head not in taken and (cfg.hot[head] if blocks is None else head in blocks):
            diamond = find_diamond(function, head, waste + _SHARED_BY_ALL_PATHS)
            if diamond and waste <= SHORT and _detours_in(function, diamond):
                continue
            if diamond and _is_convertible(function, diamond, waste) and _fits(function, diamond, budget):
                found.append(diamond)
                taken.update(diamond.arms)
    return found


@analysis
def _detours_in(function: Function, diamond: Diamond) -> dict[int, Detour]:
    """The detours to subroutines within the arms whose blocks are in a row that nothing else enters."""
    if not any(function.blocks[each].callees for each in diamond.arms) or list(diamond.arms) != sorted(
        diamond.arms
    ):
        return {}
    found = {}
    for number in diamond.arms:
        if (detour := detours(function).get(number)) and len(detour.slow_if) == 1:
            head, arms, join = detour.diamond
            positions = range(function.starts[head + 1], function.starts[join])
            is_closed = {head, *arms} >= {*function.cfg.predecessors[join]} and all(
                convergence_pairs(function).get(at, at) in positions for at in positions
            )
            if is_closed and join in diamond.arms and list(arms) == list(range(head + 1, join)):
                found[head] = detour
    return found


def _usual_arms(function: Function, diamond: Diamond) -> list[int]:
    """The arms, without those of the detours, which stay as they are."""
    kept = {number for each in _detours_in(function, diamond).values() for number in each.diamond.arms}
    return [each for each in diamond.arms if each not in kept]


def _is_convertible(function: Function, diamond: Diamond, waste: int) -> bool:
    head, arms, join = diamond.head, _usual_arms(function, diamond), diamond.join
    rejoining = {each.diamond.join: at for at, each in _detours_in(function, diamond).items()}
    blocks, pairs = function.blocks, convergence_pairs(function)
    inside = {position for number in arms for position in function.positions(number)}
    work, shortest = 0, {head: 0}
    for number in arms:
        before = [rejoining[number]] if number in rejoining else function.cfg.predecessors[number]
        if not shortest.keys() >= set(before):
            return False  # a loop
        own = [function.nodes[at] for at in function.positions(number) if pairs.get(at) not in inside]
        own = [node for node in own if not is_removable_branch(function, node)]
        if not all(_is_speculated(function, node) or _is_guardable(function, node) for node in own):
            return False
        work += len(own)
        shortest[number] = len(own) + min(shortest[each] for each in before)
    merged = (
        phi.result
        for number in (*arms, join)
        for phi in blocks[number].phis
        if len({value for at, value in phi.arguments.items() if at in shortest}) > 1
    )
    return (
        work - min(shortest.get(each, work) for each in function.cfg.predecessors[join]) <= waste
        and is_removable_branch(function, blocks[head].nodes[-1])
        and not any(function.homes[value].file in OF_THE_WARP for value in merged)
        and not any(
            function.homes[phi.result].file in OF_THE_WARP for at in rejoining for phi in blocks[at].phis
        )
        and _has_predicates_to_spare(function, diamond)
        and inside.isdisjoint(in_collectives(function))
        and may_gather_early(function, diamond)
    )


def _fits(function: Function, diamond: Diamond, budget: int) -> bool:
    """Whether there are registers for one arm's results while another runs."""
    live, usable = registers_in_use(function), usable_registers(function, budget)
    more = sum(
        function.homes[phi.result].file is RegisterFile.GENERAL for phi in function.blocks[diamond.join].phis
    )
    positions = (position for number in diamond.arms for position in function.positions(number))
    return all(live[2 * at + 1] + more <= usable[at] for at in positions)


def _has_predicates_to_spare(function: Function, diamond: Diamond) -> bool:
    """Whether the predicates of the branches can stay live through all the arms."""
    live, file = pressure(function, RegisterFile.PREDICATE), RegisterFile.PREDICATE
    spans, tested = live_spans(function), set(_tested(function, diamond))
    points = (2 * position + 1 for number in diamond.arms for position in function.positions(number))
    most = max(
        (live[at] - sum(bool(span_at(spans[each], at)) for each in tested) for at in points), default=0
    )
    return most + len(tested) + (len(tested) > 1) <= function.machine.target.registers[file]


def _tested(function: Function, diamond: Diamond) -> list[int]:
    """The predicates of the diamond's branches that go."""
    staying = _detours_in(function, diamond)
    blocks = (
        function.blocks[at] for at in (diamond.head, *_usual_arms(function, diamond)) if at not in staying
    )
    return [value for block in blocks if block.successors[1:] for value in block.nodes[-1].sources]


def _is_speculated(function: Function, node: Node) -> bool:
    homes = (function.homes[value] for value in node.results)
    return node.shape.is_speculatable and not any(
        home.file is RegisterFile.GENERAL and home.pin == STACK_POINTER for home in homes
    )


def _is_guardable(function: Function, node: Node) -> bool:
    """Whether it is a thread's own plain access, which a thread's predicate can switch off."""
    shape, properties = node.shape, node.shape.properties
    reads_constant = shape.effect is ARITHMETIC and not shape.is_speculatable
    return (
        (properties.is_load or properties.is_store or reads_constant)
        and shape.is_plain
        and shape.stays_in_its_lane
        and not properties.is_strong
        and not any(function.homes[value].file in OF_THE_WARP for value in node.results)
        and (node.guard is None or _has_own_guard(function, node))
    )


def _has_own_guard(function: Function, node: Node) -> bool:
    """Whether the node's guard is a predicate of the thread, and not of the warp."""
    return function.homes[node.guard or UNDEFINED].file is RegisterFile.PREDICATE


class _Conversion:
    """Moves one diamond's arms to the end of its head, and behind each detour that stays."""

    def __init__(self, editor: Editor, diamond: Diamond) -> None:
        self._editor, self._function, self._diamond = editor, editor.function, diamond
        self._branch = self._function.blocks[diamond.head].nodes[-1]
        self._code: list[Node] = []
        self._conditions = Conditions(editor, _tested(self._function, diamond), self._code, self._branch)
        self._reached = cache(self._reaching)
        self._rejoining = {each.diamond.join: at for at, each in _detours_in(self._function, diamond).items()}
        self._guards: dict[tuple[Literal, Literal], Literal] = {}

    def convert(self) -> None:
        editor, function, (head, _, join) = self._editor, self._function, self._diamond
        staying, last = _detours_in(function, self._diamond), head
        editor.blocks[head] = editor.blocks[head]._replace(nodes=editor.blocks[head].nodes[:-1])
        if staying:
            self._drop_own_gathering()
        for number in _usual_arms(function, self._diamond):
            if number not in self._rejoining:
                chosen = self._chosen(number, function.cfg.dominators[number])
                for phi, value in zip(function.blocks[number].phis, chosen, strict=True):
                    editor.rename(phi.result, value)
            for node in function.blocks[number].nodes:
                if _is_speculated(function, node):
                    self._code.append(node)
                elif _is_guardable(function, node):
                    self._code.append(self._guarded(node, self._reached(number, head)))
            if number in staying:
                last = self._keep(staying[number], last)
        gone = {head, *self._diamond.arms}
        phis = tuple(
            Phi(result, {at: each for at, each in arguments.items() if at not in gone} | {last: value})
            for (result, arguments), value in zip(
                editor.blocks[join].phis, self._chosen(join, head), strict=True
            )
        )
        editor.blocks[join] = editor.blocks[join]._replace(phis=phis)
        if editor.layout[editor.layout.index(last) + 1] != join:
            self._code.append(branch_to(editor, join, self._branch))
        self._end(last, (join,))

    def _drop_own_gathering(self) -> None:
        """Each detour gets a BSSY of its own, so one round the whole diamond would only keep them apart."""
        function, (head, arms, join) = self._function, self._diamond
        pairs = convergence_pairs(function)
        for closing in (
            function.positions(join) if {head, *arms} >= {*function.cfg.predecessors[join]} else ()
        ):
            if pairs.get(closing) in function.positions(head):
                for number, node in ((head, function.nodes[pairs[closing]]), (join, function.nodes[closing])):
                    block = self._editor.blocks[number]
                    nodes = tuple(each for each in block.nodes if each is not node)
                    self._editor.blocks[number] = block._replace(nodes=nodes)

    def _keep(self, detour: Detour, last: int) -> int:
        """Ends the last block with the detour's branch, and returns a new block that follows its join."""
        editor, (head, arms, join) = self._editor, detour.diamond
        branch, successors = self._function.blocks[head].nodes[-1], self._function.blocks[head].successors
        inputs = [self._conditions.literal(self._reached(head, self._diamond.head))]
        inputs += taken_if(self._function, branch) or ()
        if successors[1] in (*detour.fast, join):
            self._code.append(logic(editor, inputs, lambda own, *tests: all(tests) or not own, branch))
        else:
            self._code.append(logic(editor, inputs, lambda *bits: all(bits), branch))
        following = editor.add_block(Block(), editor.layout[editor.layout.index(join) + 1])
        label_of(editor, following, AFTER_GUARDED_DETOUR)
        opening, closing = gathering(editor, following, branch)
        for node in self._function.blocks[join].nodes:  # barriers are few, so it takes the one that it had
            if node.shape.properties.convergence:
                for value in (*opening.results, *closing.results):
                    editor.homes[value] = editor.homes[node.results[0]]
        self._code += opening, branch_to(editor, successors[1], branch, Literal(self._code[-1].results[0]))
        self._end(last, successors)
        for number in (*arms, join):
            editor.move_arguments(number, {head: last})
        editor.blocks[join] = editor.blocks[join]._replace(nodes=(closing,), successors=(following,))
        return following

    def _end(self, number: int, successors: tuple[int, ...]) -> None:
        block = self._editor.blocks[number]
        self._editor.blocks[number] = block._replace(nodes=(*block.nodes, *self._code), successors=successors)
        self._code.clear()

    def _predecessors(self, number: int) -> list[int]:
        head, arms, _ = self._diamond
        return [each for each in self._function.cfg.predecessors[number] if each == head or each in arms]

    def _reaching(self, number: int, start: int) -> int:
        """The condition on which a thread gets to a block from one that dominates it."""
        if number == start:
            return self._conditions.always
        if number in self._rejoining:
            return self._reached(self._rejoining[number], start)
        return reduce(or_, (self._taking(each, number, start) for each in self._predecessors(number)))

    def _taking(self, source: int, target: int, start: int) -> int:
        """The condition on which a thread gets from `start` to an edge, and takes it."""
        block, reached = self._function.blocks[source], self._reached(source, start)
        if not block.successors[1:]:
            return reached
        taken = self._conditions.all_of(taken_if(self._function, block.nodes[-1]) or ())
        return reached & (taken if target == block.successors[1] else ~taken)

    def _guarded(self, node: Node, condition: int) -> Node:
        if condition == self._conditions.always:
            return node
        return self._under(node, self._conditions.literal(condition), node.kept)

    def _under(self, node: Node, guard: Literal, kept: Sequence[int]) -> Node:
        """The node with a guard, which is combined with any of its own."""
        if node.guard is not None:
            both = guard, Literal(node.guard, node.shape.negated)
            if both not in self._guards:
                self._code.append(logic(self._editor, both, and_, node))
                self._guards[both] = Literal(self._code[-1].results[0])
            guard = self._guards[both]
        return self._editor.guarded(node, self._editor.predicate(*guard), kept)

    def _chosen(self, number: int, start: int) -> list[int]:
        """Emits what chooses among the arguments of a block's phis, and returns the value of each phi."""
        phis = self._editor.blocks[number].phis
        edges: dict[tuple[int, ...], int] = {}
        for each in self._predecessors(number):
            arguments = tuple(phi.arguments[each] for phi in phis)
            edges[arguments] = edges.get(arguments, 0) | self._taking(each, number, start)

        def saving(arguments: tuple[int, ...]) -> tuple[int, int]:
            """The first edge needs no instruction and no condition, so the dearest should be the first."""
            selects = sum(self._last_write(value) is None for value in arguments)
            return selects, len(self._conditions.inputs(edges[arguments]))

        first, *others = sorted(edges, key=saving, reverse=True)
        values, defaults = list(first), list(first)
        for arguments in others:
            for place, value in enumerate(arguments):
                if defaults[place] == UNDEFINED:
                    values[place] = defaults[place] = value
            places = [at for at, value in enumerate(arguments) if value not in (UNDEFINED, defaults[at])]
            while places:
                guard = self._conditions.literal(edges[arguments])
                done = self._guard_last_write(arguments, places, values, guard, number)
                if not done:
                    done = places[:1]
                    values[done[0]] = self._select(phis[done[0]], arguments[done[0]], values[done[0]], guard)
                places = [each for each in places if each not in done]
        return values

    def _last_write(self, value: int) -> Node | None:
        """The node of the arms that defines the value, if only phis read its results."""
        defined, used = definitions(self._function), users(self._function)
        node = defined.nodes[value]
        if not node or defined.blocks[value] not in self._diamond.arms:
            return None
        is_private = all(
            not used.positions[each] and len(used.phis.get(each, ())) <= 1 for each in node.results
        )
        return node if is_private else None

    def _guard_last_write(
        self, arguments: Sequence[int], places: list[int], values: list[int], guard: Literal, number: int
    ) -> list[int]:
        """Lets the writer of the first place's argument overwrite `values`, and returns its places."""
        editor, node = self._editor, self._last_write(arguments[places[0]])
        if node is None:
            return []
        written = {arguments[place]: place for place in places if arguments[place] in node.results}
        kept = [values[written[each]] if each in written else UNDEFINED for each in node.results]
        if any(each not in written and each in users(self._function).phis for each in node.results) or any(
            each and (values.count(each) > 1 or self._survives(each, number)) for each in kept
        ):
            return []
        if node.guard is not None and (list(node.kept) != kept or not _has_own_guard(self._function, node)):
            return []
        at = next((at for at, each in enumerate(self._code) if each.results == node.results), None)
        if at is None:  # it is in front of a detour
            return []
        emitted = self._code[at]
        if _is_speculated(self._function, node):
            del self._code[at]
            self._code.append(self._under(node, guard, kept))
        elif (
            node.guard is None
            and (emitted.guard, emitted.shape.negated) == guard
            and not any(
                value in each.results + each.operands + each.kept
                for each in self._code[at + 1 :]
                for value in map(editor.current, filter(None, kept))
            )
        ):
            self._code[at] = editor.guarded(node, editor.predicate(*guard), kept)
        else:
            return []
        for value, place in written.items():
            values[place] = value
        return list(written.values())

    def _survives(self, value: int, number: int) -> bool:
        """Whether the value's register is still needed at the start of the block, or after it."""
        function, spans = self._function, live_spans(self._function)
        if value >= len(spans):
            return False
        order = (*self._diamond.arms, self._diamond.join)
        return any(span_at(spans[value], 2 * function.starts[each]) for each in order[order.index(number) :])

    def _select(self, phi: Phi, value: int, otherwise: int, guard: Literal) -> int:
        editor = self._editor
        result = editor.value_at(editor.homes[phi.result])
        d, a, b = map(editor.register, (result, value, otherwise))
        operation = rules.select(d, a, b, editor.predicate(*guard), self._function.machine.target)
        assert operation, "every target can choose between two words or two predicates"
        self._code.append(editor.node(operation, self._branch))
        return result
