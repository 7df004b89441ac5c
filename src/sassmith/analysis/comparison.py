"""Finds what changed in a kernel from one build to another, and whether it got worse."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import starmap, zip_longest

from sassmith.analysis.alignment import AlignedPair, EditKind, common_subsequence
from sassmith.analysis.prediction import Bottleneck
from sassmith.analysis.summary import KernelAnalysis, LoopSummary
from sassmith.isa.operation import Operation
from sassmith.semantics import Space, properties_of
from sassmith.targets.units import Pipe, unit_of


@dataclass(frozen=True, slots=True)
class LoopChange:
    before: LoopSummary | None
    after: LoopSummary | None

    @property
    def unrolling(self) -> float:
        """How many of the old iterations one new iteration does."""
        if not (self.before and self.after and self.before.depth):
            return 1
        work = filter(_is_work, {*self.before.mix, *self.after.mix})
        counts = [(self.before.mix.get(name, 0), self.after.mix.get(name, 0)) for name in work]
        if not counts or any(not all(pair) or max(pair) % min(pair) for pair in counts):
            return 1
        ratios = {new / old for old, new in counts}
        return ratios.pop() if len(ratios) == 1 else 1

    @property
    def slowdown(self) -> float | None:
        """The part by which the cycles for the same work grew, where both are predicted."""
        if not (self.before and self.after) or Bottleneck.UNKNOWN in (self.before.bound, self.after.bound):
            return None
        return self.after.cycles / self.unrolling / self.before.cycles - 1

    @property
    def mix(self) -> dict[str, int]:
        """How many more there are of each mnemonic."""
        old, new = (dict(side.mix) if side else {} for side in (self.before, self.after))
        changes = ((name, new.get(name, 0) - old.get(name, 0)) for name in old | new)
        return dict(sorted((item for item in changes if item[1]), key=lambda item: -abs(item[1])))


@dataclass(frozen=True, slots=True)
class KernelChange:
    before: KernelAnalysis | None
    after: KernelAnalysis | None
    loops: tuple[LoopChange, ...] = ()
    """The code outside loops comes first."""
    rows: tuple[AlignedPair, ...] = ()
    regressions: tuple[str, ...] = ()

    @property
    def name(self) -> str:
        either = self.after or self.before
        assert either
        return either.name

    @property
    def is_renaming(self) -> bool:
        """Whether the instructions are the same and in the same order."""
        return bool(self.rows) and all(row.edit is EditKind.SAME for row in self.rows)


def compare(
    before: KernelAnalysis, after: KernelAnalysis, rows: Sequence[AlignedPair], tolerance: float
) -> KernelChange:
    loops = (LoopChange(before.outside_loops, after.outside_loops), *_pair_loops(before.loops, after.loops))
    return KernelChange(
        before, after, loops, tuple(rows), tuple(_regressions(before, after, loops, tolerance))
    )


def _is_work(mnemonic: str) -> bool:
    """Whether unrolling multiplies such instructions, as it does not those for addresses and counters."""
    operation = Operation(mnemonic)
    properties = properties_of(operation)
    moves_data = properties.space not in (None, Space.LOCAL) and not properties.orders_memory
    is_function = unit_of(operation).pipe is Pipe.SPECIAL and not properties.converts
    computes = properties.float_bits > 0 and not properties.compares
    return moves_data or is_function or computes or properties.multiplies_matrices


def _pair_loops(before: Sequence[LoopSummary], after: Sequence[LoopSummary]) -> Iterator[LoopChange]:
    """Pairs loops by their order, and if their counts differ, by their source lines first."""
    old_keys, new_keys = ([(loop.depth, loop.line) for loop in loops] for loops in (before, after))
    anchors = list(common_subsequence(old_keys, new_keys)) if len(before) != len(after) else []
    old_start = new_start = 0
    for old, new in [*anchors, (len(before), len(after))]:
        yield from starmap(LoopChange, zip_longest(before[old_start:old], after[new_start:new]))
        if old < len(before):
            yield LoopChange(before[old], after[new])
        old_start, new_start = old + 1, new + 1


def _regressions(
    before: KernelAnalysis, after: KernelAnalysis, loops: Sequence[LoopChange], tolerance: float
) -> Iterator[str]:
    """Yields what got worse. Code outside loops counts only if that is all, since hoisting lengthens it."""
    if after.spills > before.spills:
        yield f"spill instructions rose from {before.spills} to {after.spills}"
    judged = loops[1:] or loops
    for change in judged:
        if change.after and (change.slowdown or 0) > tolerance:
            where = f"the loop at {change.after.offset:#x}" if change.after.depth else "it"
            yield f"{where} takes {change.slowdown:.0%} more cycles"
        if change.before and change.after and change.before.stages:
            old, new = change.before.stages, round((change.after.stages or 1) * max(change.unrolling, 1))
            if new < old:
                yield f"the pipeline of the loop at {change.after.offset:#x} fell from {old} stages to {new}"
    is_faster = any((change.slowdown or 0) < -tolerance for change in judged)
    if (
        after.entry
        and after.blocks_per_sm * after.threads < before.blocks_per_sm * before.threads
        and not is_faster
    ):
        yield f"blocks a multiprocessor fell from {before.blocks_per_sm} to {after.blocks_per_sm}"
