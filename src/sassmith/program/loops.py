"""The loops of a kernel, by its flow of control and not by its layout."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import NamedTuple

from sassmith.isa.operation import Operation
from sassmith.program.flow import Flow
from sassmith.program.graph import Graph
from sassmith.program.instruction import Raw
from sassmith.program.kernel import Kernel
from sassmith.semantics import Transfer, properties_of

_ITERATIONS = 32
_MOST_WEIGHT = _ITERATIONS**5
_LONGEST_SPIN = 8


class NaturalLoop(NamedTuple):
    """A loop in a graph of numbered blocks. The one with depth 0 stands for all code that is in no loop."""

    header: int
    blocks: tuple[int, ...]
    """Its blocks in the order of the code, without those of the loops inside it."""
    body: frozenset[int]
    """Its blocks, with those of the loops inside it."""
    depth: int
    weight: int
    """How often it is guessed to run."""
    retries: bool
    """Whether it only spins within the code around it, and so weighs no more than that."""

    @property
    def innermost(self) -> bool:
        return len(self.blocks) == len(self.body)


@dataclass(frozen=True, slots=True)
class Loop:
    """A `NaturalLoop` of a flat kernel, whose blocks are ranges of positions."""

    depth: int
    blocks: tuple[range, ...]
    innermost: bool
    weight: int
    retries: bool


def nest_loops(
    graph: Graph, blocks: Iterable[int], operations_of: Callable[[int], Iterable[Operation | Raw]]
) -> list[NaturalLoop]:
    """The code outside loops first, then each loop by its header. Only the given `blocks` count."""
    owners = dict.fromkeys(blocks, -1)
    bodies = {header: body for header, body in graph.loops.items() if header in owners}
    loops = {-1: NaturalLoop(-1, (), frozenset(owners), 0, 1, False)}
    for header in sorted(bodies, key=lambda header: -len(bodies[header])):
        body, outer = frozenset(bodies[header]), loops[owners[header]]
        spins = len(body) <= _LONGEST_SPIN and _spins([each for at in body for each in operations_of(at)])
        weight = min(outer.weight * (1 if spins else _ITERATIONS), _MOST_WEIGHT)
        loops[header] = NaturalLoop(header, (), body, outer.depth + 1, weight, spins)
        owners.update(dict.fromkeys(body, header))
    owned: dict[int, list[int]] = {header: [] for header in sorted(loops)}
    for block, header in owners.items():
        owned[header].append(block)
    return [loops[header]._replace(blocks=tuple(own)) for header, own in owned.items()]


def find_loops(kernel: Kernel, flow: Flow) -> list[Loop]:
    """The code outside loops first, then each loop by its first block. A subroutine counts by itself."""
    blocks = flow.reachable_blocks
    numbers = {block.start: number for number, block in enumerate(blocks)}
    following = (within_routine(kernel, flow, block[-1]) for block in blocks)
    graph = Graph([[numbers[each] for each in some if each in numbers] for some in following])

    def operations_of(number: int) -> Iterable[Operation | Raw]:
        return (kernel.instructions[position].operation for position in blocks[number])

    return [
        Loop(each.depth, tuple(blocks[at] for at in each.blocks), each.innermost, each.weight, each.retries)
        for each in nest_loops(graph, range(len(blocks)), operations_of)
    ]


def _spins(operations: list[Operation | Raw]) -> bool:
    """Whether this is the short loop in which ptxas wraps an instruction that mostly succeeds at once."""
    return len(operations) <= _LONGEST_SPIN and any(
        isinstance(each, Operation) and properties_of(each).is_retried for each in operations
    )


def weights_of(kernel: Kernel, flow: Flow) -> list[int]:
    """How often each instruction is guessed to run; 0 where it cannot be reached."""
    weights = [0] * len(kernel.instructions)
    for loop in find_loops(kernel, flow):
        for block in loop.blocks:
            weights[block.start : block.stop] = [loop.weight] * len(block)
    return weights


def within_routine(kernel: Kernel, flow: Flow, position: int) -> tuple[int, ...]:
    """The successors with calls stepped over, since two calls of one subroutine would look like a loop."""

    def is_a(transfer: Transfer, at: int) -> bool:
        operation = kernel.instructions[at].operation
        return isinstance(operation, Operation) and properties_of(operation).transfer is transfer

    after = position + 1
    returns = (is_a(Transfer.CALL, position) or position in flow.calling_jumps) and any(
        is_a(Transfer.RETURN, at) for each in flow.predecessors[after : after + 1] for at in each
    )
    if returns or is_a(Transfer.RETURN, position):
        return (after,) if returns or after in flow.successors[position] else ()
    return flow.successors[position]
