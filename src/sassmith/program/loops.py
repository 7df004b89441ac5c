"""The loops of a kernel, by its flow of control and not by its layout."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from sassmith.isa.operation import Operation
from sassmith.program.flow import Flow
from sassmith.program.kernel import Kernel

_TURNS = 32
_MOST_DEPTH = 5


@dataclass(frozen=True, slots=True)
class Loop:
    """Or, with depth 0, all the code that is in no loop."""

    depth: int
    blocks: tuple[range, ...]
    """In the order of the code, without those of the loops inside it."""
    innermost: bool

    @property
    def weight(self) -> int:
        """How often it is guessed to run."""
        return int(_TURNS ** min(self.depth, _MOST_DEPTH))


def find_loops(kernel: Kernel, flow: Flow) -> list[Loop]:
    """The code outside loops first, then each loop by its first block. A subroutine counts by itself."""
    blocks = {block.start: block for block in flow.reachable_blocks}
    following = {start: _within_routine(kernel, flow, block[-1]) for start, block in blocks.items()}
    bodies = dict(_bodies(following))
    homes: dict[int, int | None] = dict.fromkeys(blocks)
    depths: dict[int | None, int] = defaultdict(int)
    for header in sorted(bodies, key=lambda header: -len(bodies[header])):
        depths[header] = depths[homes[header]] + 1
        homes.update(dict.fromkeys(bodies[header], header))
    owned: dict[int | None, list[range]] = {header: [] for header in (None, *sorted(bodies))}
    for start, block in blocks.items():
        owned[homes[start]].append(block)
    return [
        Loop(depths[header], tuple(own), not bodies if header is None else len(own) == len(bodies[header]))
        for header, own in owned.items()
    ]


def weights_of(kernel: Kernel, flow: Flow) -> list[int]:
    """How often each instruction is guessed to run; 0 where it cannot be reached."""
    weights = [0] * len(kernel.instructions)
    for loop in find_loops(kernel, flow):
        for block in loop.blocks:
            weights[block.start : block.stop] = [loop.weight] * len(block)
    return weights


def _within_routine(kernel: Kernel, flow: Flow, position: int) -> tuple[int, ...]:
    """Two calls of one subroutine would look like a loop, so calls are stepped over."""

    def is_a(mnemonic: str, at: int) -> bool:
        operation = kernel.instructions[at].operation
        return isinstance(operation, Operation) and operation.mnemonic == mnemonic

    after = position + 1
    returns = is_a("CALL", position) and any(
        is_a("RET", at) for each in flow.predecessors[after : after + 1] for at in each
    )
    if returns or is_a("RET", position):
        return (after,) if returns or after in flow.successors[position] else ()
    return flow.successors[position]


def _bodies(following: dict[int, tuple[int, ...]]) -> Iterator[tuple[int, set[int]]]:
    """A loop is what lies below its header in a depth-first search and leads back to it."""
    entered: dict[int, int] = {}
    left: dict[int, int] = {}
    preceding: dict[int, list[int]] = defaultdict(list)
    closing: dict[int, list[int]] = defaultdict(list)
    for root in following:
        path = [] if root in entered else [(root, iter(following[root]))]
        entered.setdefault(root, len(entered))
        while path:
            start, onward = path[-1]
            successor = next((each for each in onward if each in following), None)
            if successor is None:
                left[path.pop()[0]] = len(entered)
                continue
            preceding[successor].append(start)
            if successor not in entered:
                entered[successor] = len(entered)
                path.append((successor, iter(following[successor])))
            elif successor not in left:
                closing[successor].append(start)
    for header, waiting in closing.items():
        body = {header}
        while waiting:
            start = waiting.pop()
            if start not in body and entered[header] <= entered[start] < left[header]:
                body.add(start)
                waiting += preceding[start]
        yield header, body
