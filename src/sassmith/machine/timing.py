"""Dependent instructions can stand so close that only stall counts keep them apart. This finds them."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import pairwise

from sassmith.isa.control import MAX_STALL
from sassmith.isa.memo import Memo
from sassmith.machine.code import Code
from sassmith.machine.latencies import Hazard, Latency
from sassmith.machine.model import Machine
from sassmith.machine.ordering import step_of
from sassmith.machine.traits import Use
from sassmith.semantics import Transfer
from sassmith.semantics.ordering import BARRIER

_READ_AFTER_WRITE, _WRITE_AFTER_WRITE, _WRITE_AFTER_READ = Hazard  # an enum's members are slow to look up

_Latencies = Memo[str, Memo[str, int]]
"""The safe cycles for one hazard, by the earlier use of a register and then the later."""
_Fork = tuple[tuple[int, ...], int, int, int, int, int]
"""A path so far, the position that it leads to, its cycles, and the watched results, operands and guard."""


@dataclass(slots=True)
class Dependence:
    """The instruction at `second` depends on the one at the start of the path."""

    hazard: Hazard
    path: Sequence[int]
    """These positions' stalls count: from the first instruction to the one before the second.

    A path that stays in one block is a `range`.
    """
    second: int
    registers: int
    elapsed: int
    safe: int
    """This many cycles are known to be enough."""


def stall_cycles(code: Code) -> list[int]:
    """The cycles from each instruction's issue to the next one's."""
    stalls = list(map(code.machine.cycles, code.controls))
    for position in code.transfers(*Transfer) if code.machine.core.dual_issue else ():
        stalls[position] = stalls[position] or 1  # or a loop could take no time
    return stalls


def close_pairs(code: Code, horizon: int) -> Iterator[Dependence]:
    """Every dependence, along every path, that spans fewer cycles than `horizon`."""
    return _pairs(code, stall_cycles(code), horizon)


def short_pairs(code: Code, stalls: Sequence[int] | None = None) -> Iterator[Dependence]:
    """Every dependence, along every path, that is closer than is known to be safe."""
    return _pairs(code, stalls or stall_cycles(code), 0)


def _pairs(code: Code, stalls: Sequence[int], horizon: int) -> Iterator[Dependence]:
    """The dependences within `horizon` cycles, or with 0 those that are too close.

    Each instruction is followed through its block, and then along each fork, until its results and operands
    are overwritten or out of reach. This is the hottest loop of the checker, so it is one function.
    """
    traits, successors, touched = code.traits, code.flow.successors, code.touched
    if code.arrivals:  # as readers alone, or they would hide a result from the wgmma itself
        traits, touched = traits.copy(), touched.copy()
        for position, arrival in code.arrivals.items():
            traits[position], touched[position] = replace(arrival, writes=0), arrival.reads
    read_after_write, write_after_write, write_after_read = (
        _safe_latencies(code.machine, each) for each in Hazard
    )
    stops = code.block_stops
    forks: list[_Fork] = []
    before: tuple[int, ...]
    for block in code.flow.reachable_blocks:
        for first in block:
            own, elapsed = traits[first], stalls[first]
            write_limit, read_limit = horizon or own.longest_write, horizon or own.longest_read
            written = own.writes & own.timing.timed_writes if elapsed < write_limit else 0
            read = own.reads & own.timing.timed_reads if elapsed < read_limit else 0
            if not (written or read):
                continue
            guard = own.guard and own.guard & ~own.writes
            before, origin, start, stop = (), first, first + 1, block.stop
            while True:
                watched = written | read | guard if read or guard else written
                limit = read_limit if read and (read_limit < write_limit or not written) else write_limit
                for second in range(start, stop):
                    if met := touched[second] & watched:
                        other = traits[second]
                        if guard:
                            met &= ~code.kept_apart(first, second)
                        if used := other.reads & met & written:
                            safe = _longest(read_after_write, used, own.results, other.sources)
                            if horizon or elapsed < safe:
                                path = _path(before, origin, second)
                                yield Dependence(_READ_AFTER_WRITE, path, second, used, elapsed, safe)
                        if overwritten := other.writes & watched:
                            for hazard, latencies, used, uses in (
                                (_WRITE_AFTER_WRITE, write_after_write, written, own.results),
                                (_WRITE_AFTER_READ, write_after_read, read, own.sources),
                            ):
                                if used := used and used & met & overwritten:
                                    safe = _longest(latencies, used, uses, other.results)
                                    if horizon or elapsed < safe:
                                        path = _path(before, origin, second)
                                        yield Dependence(hazard, path, second, used, elapsed, safe)
                            runs_too = other.guard == guard and other.negated == own.negated
                            guard &= ~overwritten
                            if not other.guard or runs_too:
                                written &= ~overwritten
                                read &= ~overwritten
                                limit = 0
                    elapsed += stalls[second]
                    if elapsed >= limit:
                        start = second + 1
                        if elapsed >= write_limit:
                            written = 0
                        if elapsed >= read_limit:
                            read = 0
                        break
                else:
                    before, start = (*before, *range(origin, stop)), stop
                    forks += [
                        (before, at, elapsed, written, read, guard) for at in reversed(successors[stop - 1])
                    ]
                    written = read = 0
                if not (written or read):
                    if not forks:
                        break
                    before, start, elapsed, written, read, guard = forks.pop()
                    origin, stop = start, stops[start]


def _path(before: tuple[int, ...], start: int, stop: int) -> Sequence[int]:
    return (*before, *range(start, stop)) if before else range(start, stop)


@cache
def _safe_latencies(machine: Machine, hazard: Hazard) -> _Latencies:
    return Memo(lambda earlier: Memo(lambda later: machine.latency(hazard, earlier, later).safe))


def _longest(latencies: _Latencies, registers: int, earlier: Sequence[Use], later: Sequence[Use]) -> int:
    """The longest safe latency between two instructions' uses of these registers."""
    longest = 0
    for others, other_use in later:
        if shared := others & registers:
            for some, use in earlier:
                if some & shared and (safe := latencies[use][other_use]) > longest:
                    longest = safe
    return longest


def is_within_block(code: Code, pair: Dependence) -> bool:
    return type(pair.path) is range and pair.path.start < pair.second < code.block_stops[pair.path.start]


def uses_in(code: Code, pair: Dependence) -> Iterator[tuple[int, str, str]]:
    """The registers of a pair, split by how each instruction uses them."""
    first, second = code.traits[pair.path[0]], code.arrivals.get(pair.second) or code.traits[pair.second]
    earlier = first.sources if pair.hazard is Hazard.WRITE_AFTER_READ else first.results
    later = second.sources if pair.hazard is Hazard.READ_AFTER_WRITE else second.results
    for registers, use in earlier:
        if registers & pair.registers:
            for others, other_use in later:
                if shared := registers & others & pair.registers:
                    yield shared, use, other_use


def latencies_of(code: Code, pair: Dependence) -> Iterator[tuple[int, Latency]]:
    for registers, earlier, later in uses_in(code, pair):
        yield registers, code.machine.latency(pair.hazard, earlier, later)


def successive_steps(code: Code) -> Iterator[tuple[int, int, str, str]]:
    """Each step of a protocol with the next, where few instructions part them: positions, then names."""
    positions = code.positions_where(lambda each: each.effect is BARRIER or each.synchronizes)
    steps = [(at, name) for at in positions if (name := step_of(code.operations[at]))]
    for (first, earlier), (second, later) in pairwise(steps):
        if second - first < MAX_STALL and second < code.block_stops[first]:
            yield first, second, earlier, later
