"""Builds the SSA form of a flat kernel, with phis only where a word is live."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import pairwise

from sassmith.ir.calls import add_implicit_operands
from sassmith.ir.function import UNDEFINED, Block, Cfg, Function, Home, Node, Phi
from sassmith.ir.shapes import Tie
from sassmith.ir.words import TRUE, Words, as_bits, scan
from sassmith.isa.memo import Memo
from sassmith.isa.operands import RegisterFile
from sassmith.isa.operation import Operation
from sassmith.machine.model import Machine
from sassmith.program.flow import Flow, find_flow
from sassmith.program.graph import Graph
from sassmith.program.kernel import Kernel
from sassmith.program.loops import within_routine
from sassmith.program.registers import members
from sassmith.program.variables import Variables
from sassmith.semantics import Transfer, properties_of


def build_function(
    kernel: Kernel, machine: Machine, flow: Flow | None = None, *, enters_calls: bool = False
) -> Function:
    """Node n is instruction n. A physical register pins its values, and a `.raw` word touches none.

    With `enters_calls`, a call is a jump to its subroutine, and a return one to every caller. That is enough
    to allocate a subroutine's registers, but no pass may move code on such a graph.
    """
    flow = flow or find_flow(kernel)
    ranges, blocks = cut_blocks(kernel, flow, enters_calls=enters_calls)
    words = Words(kernel, machine)
    has_calls = flow.leaves or any(block.callees for block in blocks)
    inputs = add_implicit_operands(kernel, flow, words, ranges, blocks) if has_calls else {}
    cfg = Cfg(blocks)
    starts, ends = words.live_in(cfg, ranges)
    written = [as_bits({word for at in each for word in words.touches[at].writes}) for each in ranges]
    merged = place_phis(cfg, written, starts, inputs)
    renamer = _Renamer(kernel, words, ranges, merged, ends, cfg)
    if not kernel.entry and len(ranges) > 1:
        renamer.define_at_entry(starts[1])
    renamer.rename()
    filled = [
        block._replace(phis=tuple(phis.values()), nodes=nodes)
        for block, phis, nodes in zip(blocks, renamer.phis, renamer.nodes, strict=True)
    ]
    return Function(kernel, machine, filled, renamer.homes)


def cut_blocks(kernel: Kernel, flow: Flow, *, enters_calls: bool = False) -> tuple[list[range], list[Block]]:
    """Each block's positions, and the block with only its labels and edges. Every label starts a block."""
    instructions = kernel.instructions
    cuts = {block.start for block in flow.blocks} | {position + 1 for position in flow.leaves}
    cuts.update(position for position, each in enumerate(instructions) if each.labels)
    ranges = [range(0), *(range(*pair) for pair in pairwise(sorted({*cuts, len(instructions)})))]
    numbers = {each.start: number for number, each in enumerate(ranges)}
    blocks = []
    for each in ranges[1:]:
        onward = flow.successors[each[-1]] if enters_calls else within_routine(kernel, flow, each[-1])
        last = instructions[each[-1]].operation
        is_call = isinstance(last, Operation) and properties_of(last).transfer is Transfer.CALL
        is_call = (is_call or each[-1] in flow.calling_jumps) and onward == (each.stop,)
        callees = (numbers[at] for at in flow.successors[each[-1]] if is_call and at != each.stop)
        successors = tuple(numbers[at] for at in onward)
        blocks.append(Block(instructions[each.start].labels, (), (), successors, tuple(callees)))
    entries = dict.fromkeys([1] * bool(blocks) + [callee for block in blocks for callee in block.callees])
    return ranges, [Block(successors=tuple(entries)), *blocks]


def place_phis(
    graph: Graph, written: Sequence[int], live: Sequence[int], inputs: dict[int, int]
) -> list[int]:
    """The words that each block merges: the iterated dominance frontier of their writes, where live."""
    merged = [inputs.get(block, 0) & live[block] for block in range(len(graph))]
    waiting = list(range(len(graph)))
    while waiting:
        block = waiting.pop()
        for join in graph.frontiers[block]:
            if more := (written[block] | merged[block]) & live[join] & ~merged[join]:
                merged[join] |= more
                waiting.append(join)
    return merged


class _Renamer:
    """Walks the dominator tree with the value that each word holds."""

    def __init__(
        self, kernel: Kernel, words: Words, ranges: list[range], merged: list[int], ends: list[int], cfg: Cfg
    ) -> None:
        self._kernel, self._words, self._ranges, self._ends, self._cfg = kernel, words, ranges, ends, cfg
        variables = Variables(kernel.variables)
        own = self._own = Memo[int, Home](lambda word: _home(variables, *words.names[word]))
        self._shared = Memo[int, Home](lambda word: own[word]._replace(is_shared=True))
        self.homes = [Home(RegisterFile.GENERAL)]
        self.phis = [
            {word: self._phi(block, word) for word in members(bits & ~(1 << TRUE))}
            for block, bits in enumerate(merged)
        ]
        self.nodes: list[tuple[Node, ...]] = [()] * len(ranges)
        self._current = [UNDEFINED] * len(words.names)

    def define_at_entry(self, words: int) -> None:
        for word in members(words):
            self._current[word] = self._initial(word)

    def rename(self) -> None:
        current, tree = self._current, self._cfg.dominated
        waiting: list[int | list[tuple[int, int]]] = [*tree[-1]]
        while waiting:
            block = waiting.pop()
            if isinstance(block, list):  # the walk leaves a block, and its words get their values back
                for word, value in reversed(block):
                    current[word] = value
                continue
            replaced = [(word, current[word]) for word in self.phis[block]]
            for word, phi in self.phis[block].items():
                current[word] = phi.result
            self.nodes[block] = self._nodes(block, replaced)
            for successor in self._cfg.successors[block]:
                for word, phi in self.phis[successor].items():
                    phi.arguments[block] = current[word]
            waiting += (replaced, *tree[block])

    def _nodes(self, block: int, replaced: list[tuple[int, int]]) -> tuple[Node, ...]:
        positions, current, homes = self._ranges[block], self._current, self.homes
        touches = self._words.touches[positions.start : positions.stop]
        instructions = self._kernel.instructions[positions.start : positions.stop]
        guarded = [word for touch in touches if touch.guard is not None for word in touch.writes]
        live = self._ends[block]
        keeping = scan(touches, [word for word in guarded if live >> word & 1])[1] if guarded else set()
        homes_of = self._shared if block in self._cfg.in_subroutines else self._own
        nodes = []
        for index, (shape, reads, writes, guard) in enumerate(touches):
            sources = [current[word] for word in reads]
            if UNDEFINED in sources:
                # What only a subroutine may read need not be there.
                spared = {
                    part.start for part in shape.implicit if part.tie is Tie.SHARED and not part.written
                }
                sources = [
                    current[word] if place in spared else current[word] or self._initial(word)
                    for place, word in enumerate(reads)
                ]
            if guard is not None:
                sources.append(current[guard] or self._initial(guard))
                sources += [current[word] if (index, word) in keeping else UNDEFINED for word in writes]
            first = len(homes)
            for word in writes:
                replaced.append((word, current[word]))
                current[word] = len(homes)
                homes.append(homes_of[word])
            nodes.append(Node(shape, tuple(range(first, len(homes))), tuple(sources), instructions[index]))
        return tuple(nodes)

    def _initial(self, word: int) -> int:
        """The value that a word has when the kernel starts, for a read that no write reaches."""
        if word == TRUE:
            return UNDEFINED
        if word not in self.phis[0]:
            self.phis[0][word] = self._phi(0, word)
        return self.phis[0][word].result

    def _phi(self, block: int, word: int) -> Phi:
        self.homes.append((self._shared if block in self._cfg.in_subroutines else self._own)[word])
        return Phi(len(self.homes) - 1, {})


def _home(variables: Variables, file: RegisterFile, number: int) -> Home:
    variable = variables.covering(file, number)
    if variable is None:
        return Home(file, number, number, number)
    pin, origin = (
        None if each is None else each + number - variable.index
        for each in (variable.pinned, variable.origin)
    )
    return Home(file, number, pin, origin)
