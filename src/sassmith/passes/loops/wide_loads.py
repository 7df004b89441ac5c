"""Joins a round's loads of adjacent words into loads of 8 or 16 bytes, which need aligned addresses.

Where each thread walks along a row of its own, L1 takes as long for a wide load as for a narrow one. A wide
load reads just the bytes that the narrow ones did, and the round's guard tests its alignment.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Mapping
from dataclasses import replace
from typing import NamedTuple

from sassmith import rules
from sassmith.ir import Editor, Node
from sassmith.ir.dependences import conflict
from sassmith.isa.operands import ZERO, Register, RegisterFile
from sassmith.passes.loops.body import LoopBody, is_global_load
from sassmith.passes.loops.emitter import Emitter
from sassmith.passes.loops.guards import mapped
from sassmith.passes.loops.offsets import WORD, Affine, Offsets
from sassmith.rules import Relation, Term

_WIDTHS = (16, 8)
_MOST_TESTS = 8


class _Alignment(NamedTuple):
    """The sum of the terms and the offset must be a multiple of the width."""

    terms: tuple[Term, ...]
    offset: int
    width: int


class WideLoads:
    """`nodes` are those of the body, with the wide loads in place of the narrow ones."""

    def __init__(
        self, editor: Editor, body: LoopBody, offsets: Offsets, lane_steps: Mapping[int, int]
    ) -> None:
        """`lane_steps` has the distance between neighbouring lanes' addresses, by a load's first result."""
        self._editor, self._body, self._offsets = editor, body, offsets
        self._alignments: dict[tuple[Affine, int], _Alignment] = {}
        self._replaced: dict[int, list[Node]] = {}
        for stream in self._streams():
            step = lane_steps.get(body.nodes[stream[min(stream)]].results[0], 0)
            any(self._widen(stream, width) for width in _WIDTHS if not step % width)
        self.nodes = [new for at, node in enumerate(body.nodes) for new in self._replaced.get(at, [node])]

    def __bool__(self) -> bool:
        return bool(self._replaced)

    @property
    def inputs(self) -> list[int]:
        """The values whose sums are tested."""
        operands = (term.operand for each in self._alignments.values() for term in each.terms)
        return [self._editor.value_of(each) for each in operands if isinstance(each, Register)]

    def where_aligned(self, emitter: Emitter, state: Mapping[int, int], also: Register) -> Register:
        """The predicate that holds where `also` does, and a round from this state may run."""
        editor, body, renamed = self._editor, self._body, dict(state)
        emitter.nodes += editor.cloned([body.nodes[at] for at in body.slice_for(self.inputs) or ()], renamed)
        for terms, offset, width in self._alignments.values():
            words = (Term(emitter.for_each_thread(mapped(editor, each.operand, renamed))) for each in terms)
            address = (
                emitter.sum(words, offset % width) if offset % width or terms[1:] else next(words).operand
            )
            low_bits = emitter.sum([Term(address, WORD // width)])
            also = emitter.compare(low_bits, Relation.EQ, Register(RegisterFile.GENERAL, ZERO), also=also)
        return also

    def _streams(self) -> Iterator[dict[int, int]]:
        """Loads that differ only in their offsets and have no store between them: their numbers by offset."""
        streams: dict[Hashable, dict[int, int]] = {}
        effects: list[Node] = []
        for number, node in enumerate(self._body.nodes):
            if not is_global_load(node):
                effects += [node] * (not node.is_movable)
            elif _is_bare(node):
                operation = self._editor.operation(node)
                for position, terms, offset, _ in rules.read_addresses(operation):
                    descriptor = getattr(operation.operands[position], "selector", None)
                    key = (
                        operation.modifiers,
                        terms,
                        descriptor,
                        sum(conflict(each, node) for each in effects),
                    )
                    streams.setdefault(key, {}).setdefault(offset, number)
        return iter(streams.values())

    def _widen(self, stream: Mapping[int, int], width: int) -> bool:
        """Joins what it can into loads of this width, on the guess that the lowest address is aligned."""
        editor, nodes, lowest = self._editor, self._body.nodes, min(stream)
        own = nodes[stream[lowest]].shape.properties.width
        starts = [at for at in stream if not (at - lowest) % width]
        pieces = [
            [stream[at] for at in range(start, start + width, own)]
            for start in starts
            if own < width and all(at in stream for at in range(start, start + width, own))
        ]
        target = editor.function.machine.target
        loads = [rules.resized_load(editor.operation(nodes[each[0]]), width, target) for each in pieces]
        if not (pieces and all(loads) and self._require_alignment(nodes[stream[lowest]], width)):
            return False
        for numbers, load in zip(pieces, filter(None, loads), strict=True):
            result = editor.register(*(value for at in numbers for value in nodes[at].results))
            self._replaced |= {at: [] for at in numbers}
            wide = replace(load, operands=(result, *load.operands[1:]))
            self._replaced[min(numbers)] = [editor.node(wide, nodes[min(numbers)])]
        return True

    def _require_alignment(self, load: Node, width: int) -> bool:
        """False if the address is not known at the top of a round, or would be misaligned in the next."""
        (address,) = rules.read_addresses(self._editor.operation(load))
        terms = tuple(each for each in address.terms if each.factor % WORD)
        values = [self._editor.value_of(each.operand) for each in terms if isinstance(each.operand, Register)]
        form = self._offsets.low_bits(values, address.offset, width)
        step = sum(
            factor * self._offsets.step(atom, self._body.carried[atom])
            for atom, factor in form.terms
            if isinstance(atom, int) and atom in self._body.carried
        )
        is_known = self._body.slice_for(values) is not None
        has_room = (form, width) in self._alignments or len(self._alignments) < _MOST_TESTS
        if step % width or not (terms and is_known and has_room):
            return False
        self._alignments.setdefault((form, width), _Alignment(terms, address.offset, width))
        return True


def _is_bare(load: Node) -> bool:
    """Whether it loads whole words, with no guard, and nothing is recorded about it."""
    is_marked = load.instruction.marks or load.instruction.intent
    return 4 * len(load.results) == load.shape.properties.width and not (load.shape.is_guarded or is_marked)
