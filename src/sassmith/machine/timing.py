"""Finds dependent instructions that stand so close that only stall counts keep them apart."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from sassmith.isa.control import DRAINED, MAX_STALL
from sassmith.machine.code import Code
from sassmith.machine.latencies import Hazard, Latency
from sassmith.machine.units import step_of


class Pair(NamedTuple):
    hazard: Hazard
    path: tuple[int, ...]
    """The positions from the first instruction to the one before the second: those whose stalls count."""
    second: int
    registers: int
    elapsed: int


def close_pairs(code: Code, horizon: int | None = None) -> Iterator[Pair]:
    """Every dependence, along every path, within the first instruction's longest latency (or `horizon`)."""
    traits, successors = code.traits, code.flow.successors
    stalls = [control.stall or DRAINED for control in code.controls]
    for first in code.reachable:
        own = traits[first]
        timing = own.timing
        write_limit, read_limit = horizon or own.longest_write, horizon or own.longest_read
        waiting = [((first,), 0, own.writes & timing.timed_writes, own.reads & ~timing.late_reads, own.guard)]
        while waiting:
            path, elapsed, written, read, guard = waiting.pop()
            elapsed += stalls[path[-1]]
            if elapsed >= write_limit:
                written = 0
            if elapsed >= read_limit:
                read = 0
            if not (written or read):
                continue
            guard &= ~traits[path[-1]].writes
            for second in successors[path[-1]]:
                other = traits[second]
                overwritten = other.writes & (written | read)
                if (overwritten or other.reads & written) and not (
                    guard and code.exclude_each_other(first, second)
                ):
                    if other.reads & written:
                        yield Pair(Hazard.READ_AFTER_WRITE, path, second, other.reads & written, elapsed)
                    if overwritten & written:
                        yield Pair(Hazard.WRITE_AFTER_WRITE, path, second, overwritten & written, elapsed)
                    if overwritten & read:
                        yield Pair(Hazard.WRITE_AFTER_READ, path, second, overwritten & read, elapsed)
                if overwritten and not other.guard:
                    waiting.append(
                        ((*path, second), elapsed, written & ~overwritten, read & ~overwritten, guard)
                    )
                else:
                    waiting.append(((*path, second), elapsed, written, read, guard))


def uses_in(code: Code, pair: Pair) -> Iterator[tuple[int, str, str]]:
    """The registers of a pair, split by how each instruction uses them."""
    first, second = code.traits[pair.path[0]], code.traits[pair.second]
    earlier = first.sources if pair.hazard is Hazard.WRITE_AFTER_READ else first.results
    later = second.sources if pair.hazard is Hazard.READ_AFTER_WRITE else second.results
    for registers, use in earlier:
        if registers & pair.registers:
            for others, other_use in later:
                if shared := registers & others & pair.registers:
                    yield shared, use, other_use


def latencies_of(code: Code, pair: Pair) -> Iterator[tuple[int, Latency]]:
    for registers, earlier, later in uses_in(code, pair):
        yield registers, code.machine.latency(pair.hazard, earlier, later)


def successive_steps(code: Code) -> Iterator[tuple[int, int, str, str]]:
    """Each step of a protocol with the next, where few instructions part them: positions, then names."""
    for block in code.flow.reachable_blocks:
        first, earlier = block.start, None
        for position in block:
            if later := step_of(code.operations[position]):
                if earlier and position - first < MAX_STALL:
                    yield first, position, earlier, later
                first, earlier = position, later
