"""Picks the usual path through each loop of a kernel, and through the code outside them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from sassmith.machine.code import Code
from sassmith.program.loops import Loop, find_loops

_OFF_PATH = 0.25
"""How often code beside the usual path is taken to run, for each time that the path does."""
_SHORT = 8
"""A block this short that calls is the rare case of a division or the like."""


@dataclass(frozen=True, slots=True)
class Region:
    """A loop without the loops inside it, or at depth 0 all that lies in no loop. It holds positions."""

    depth: int
    path: tuple[int, ...]
    """The usual iteration, in the order that it runs."""
    aside: tuple[int, ...]
    """The rest, such as the other arms of branches, and subroutines."""
    runs: int
    """How often the path is assumed to run."""

    @property
    def positions(self) -> list[int]:
        return sorted((*self.path, *self.aside))


class Nest:
    """With `executed`, a profile's count for each position, the usual path is the one that ran most."""

    def __init__(self, code: Code, executed: Sequence[int] | None = None) -> None:
        self._code, self._executed = code, executed
        loops = find_loops(code.kernel, code.flow)
        self._blocks = {block.start: block for block in code.flow.reachable_blocks}
        self._starts = {block.stop: start for start, block in self._blocks.items()}
        self._depths = {block.start: loop.depth for loop in loops for block in loop.blocks}
        self._next = {start: self._onward(block) for start, block in self._blocks.items()}
        self.regions = [self._region(loop) for loop in loops]
        """The code outside loops, and then the loops in the order of the code."""

    def assumed_runs(self) -> list[float]:
        """How often a warp is taken to run each instruction. A subroutine runs as often as its calls."""
        code = self._code
        runs = [0.0] * len(code.operations)
        for region in self.regions:
            for positions, part in ((region.path, 1), (region.aside, _OFF_PATH)):
                for position in positions:
                    runs[position] = region.runs * part
        callers: dict[int, list[int]] = {}
        for start, block in self._blocks.items():
            if code.operations[block[-1]].mnemonic == "CALL":
                for target in set(code.flow.successors[block[-1]]).difference(self._next[start]):
                    callers.setdefault(target, []).append(start)
        for target, calls in callers.items():
            factor = sum(runs[call] for call in calls) / runs[target]
            for start in self._reach([target], deeper_than=-1):
                for position in self._blocks[start]:
                    runs[position] *= factor
        return runs

    def _onward(self, block: range) -> tuple[int, ...]:
        """Within a routine: a call leads on to where it returns, and a RET nowhere."""
        flow, operations = self._code.flow, self._code.operations
        last, successors = operations[block[-1]], flow.successors[block[-1]]
        if last.mnemonic == "RET":
            return (block.stop,) if last.guard and block.stop in successors else ()
        is_returned_to = block.stop in self._blocks and any(
            operations[each].mnemonic == "RET" for each in flow.predecessors[block.stop]
        )
        return (block.stop,) if last.mnemonic == "CALL" and is_returned_to else successors

    def _reach(self, starts: Sequence[int], deeper_than: int) -> set[int]:
        """These blocks, and those that they lead to by way of blocks of more than some depth."""
        found, waiting = set(), list(starts)
        while waiting:
            if (start := waiting.pop()) not in found:
                found.add(start)
                waiting += self._next[start] if self._depths[start] > deeper_than else ()
        return found

    def _region(self, loop: Loop) -> Region:
        positions = [position for block in loop.blocks for position in block]
        if loop.retries:
            return Region(loop.depth - 1, (), tuple(positions), loop.weight)
        path = tuple(position for start in self._route(loop) for position in self._blocks[start])
        return Region(loop.depth, path, tuple(sorted(set(positions).difference(path))), loop.weight)

    def _route(self, loop: Loop) -> list[int]:
        """Forwards only, since a compiler puts the rare blocks last and has them jump back."""
        own = {block.start for block in loop.blocks}
        edges = {start: self._reach(self._next[start], loop.depth) & own for start in own}
        if loop.depth:
            entries = (start for start in sorted(own) if self._is_entered(start, own, loop.depth))
            header = next(entries, min(own))
            ends = [start for start in own if header in edges[start]]
        else:
            header = min(self._reach([0], 0) & own, default=0)
            ends = [start for start in own if not edges[start]]
        order = sorted(own, key=lambda start: (start < header, start))
        best = {header: (0.0, -1)} if header in own else {}
        for start in (start for start in order if start in best):
            for target in edges[start]:
                score = best[start][0] + self._gain(target, header)
                is_forward = (target < header, target) > (start < header, start)
                if is_forward and (target not in best or score > best[target][0]):
                    best[target] = score, start
        at = max(sorted(best.keys() & ends) or best, key=lambda end: best[end][0], default=-1)
        route = []
        while at >= 0:
            route.append(at)
            at = best[at][1]
        return route[::-1]

    def _is_entered(self, start: int, own: set[int], depth: int) -> bool:
        """From outside the loop. The RET that leads to the block after a call does not count."""
        code = self._code
        before = (n for n in code.flow.predecessors[start] if code.operations[n].mnemonic != "RET")
        blocks = (self._starts.get(position + 1) for position in before)
        return not start or any(
            block is not None and block not in own and self._depths[block] <= depth for block in blocks
        )

    def _gain(self, start: int, header: int) -> float:
        """With no profile, the usual path is the longest that keeps out of slow paths."""
        block = self._blocks[start]
        if self._executed and self._executed[header]:
            return len(block) * (2 * min(self._executed[start] / self._executed[header], 1) - 1)
        is_slow = len(block) <= _SHORT and self._code.operations[block[-1]].mnemonic == "CALL"
        return -_SHORT if is_slow else len(block)
