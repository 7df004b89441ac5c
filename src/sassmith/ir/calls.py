"""Finds what calls and returns read and write, so that a call can be one node."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from functools import reduce
from operator import or_

from sassmith.ir.function import Block
from sassmith.ir.shapes import Implicit, Tie
from sassmith.ir.words import TRUE, Words, as_bits
from sassmith.isa.operands import RegisterFile
from sassmith.program.flow import Flow
from sassmith.program.graph import Graph, reach
from sassmith.program.kernel import Kernel
from sassmith.program.registers import members
from sassmith.program.variables import FIRST_VARIABLE
from sassmith.semantics import Transfer

STACK_POINTER = 1
_ARGUMENTS = tuple(
    Implicit(RegisterFile.GENERAL, number, False, Tie.PINNED)
    for number in (STACK_POINTER, *range(4, 16), 20, 21)
)
"""Outside code may read the stack pointer, the arguments and the return address."""


def add_implicit_operands(
    kernel: Kernel, flow: Flow, words: Words, ranges: Sequence[range], blocks: Sequence[Block]
) -> dict[int, int]:
    """Completes the touches of calls and returns. Returns each subroutine's inputs, by its first block."""
    touches = words.touches

    def give(position: int, *implicit: Iterable[Implicit]) -> None:
        operands = tuple(dict.fromkeys(each for some in implicit for each in some))
        touches[position] = words.touch_of(kernel.instructions[position], operands)

    def named(bits: int, written: bool, tie: Tie) -> Iterator[Implicit]:
        return (Implicit(*words.names[word], written, tie) for word in members(bits & ~(1 << TRUE)))

    for position in flow.leaves:
        give(position, _ARGUMENTS)
    # On this graph a call leads into its subroutine, and a return back to every caller.
    numbers = {each.start: number for number, each in enumerate(ranges) if each}
    whole = Graph([[numbers[at] for at in flow.successors[each[-1]]] if each else [] for each in ranges])
    starts, ends = words.live_in(whole, ranges)
    physical = as_bits(word for word, (_, number) in enumerate(words.names) if number < FIRST_VARIABLE)
    for number, positions in enumerate(ranges):
        if positions and positions[-1] in flow.leaves and not _is_a(Transfer.RETURN, words, positions):
            # Outside code may write any register that is needed after it, or keep it.
            live = ends[number] & physical
            give(positions[-1], _ARGUMENTS, named(live, False, Tie.PINNED), named(live, True, Tie.PINNED))

    inputs, written, touched = {}, {}, {}
    outputs: dict[int, int] = {}
    onward = [block.successors + block.callees for block in blocks]
    for callee in {callee for block in blocks for callee in block.callees}:
        inside = [touches[position] for number in reach(onward, [callee]) for position in ranges[number]]
        written[callee] = as_bits({word for touch in inside for word in touch.writes})
        read = {word for touch in inside for word in (*touch.reads, touch.guard or TRUE)}
        touched[callee] = written[callee] | as_bits(read)
        inputs[callee] = starts[callee] & touched[callee]
        for number in reach([block.successors for block in blocks], [callee]):
            if _is_a(Transfer.RETURN, words, ranges[number]):
                outputs[number] = outputs.get(number, 0) | ends[number] & written[callee]
    for number, live in outputs.items():
        last = ranges[number][-1]
        give(last, _ARGUMENTS if last in flow.leaves else (), named(live, False, Tie.SHARED))
    for number, block in enumerate(blocks):
        if block.callees:
            writes = reduce(or_, (written[callee] for callee in block.callees))
            reads = ends[number] & reduce(or_, (touched[callee] for callee in block.callees))
            give(ranges[number][-1], named(reads, False, Tie.SHARED), named(writes, True, Tie.SHARED))
    return inputs


def _is_a(transfer: Transfer, words: Words, positions: range) -> bool:
    """Whether the block at these positions ends with that transfer."""
    return bool(positions) and words.touches[positions[-1]].shape.properties.transfer is transfer
