"""Records the waits that order memory, which would be lost with the control codes that carry them."""

from __future__ import annotations

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence, Set
from dataclasses import replace
from functools import cache, reduce
from operator import or_

from sassmith.isa.control import SCOREBOARDS
from sassmith.machine.code import Code
from sassmith.machine.model import Machine
from sassmith.machine.outstanding import certain_waits, emptied_by, raised_by
from sassmith.program.instruction import Intent
from sassmith.program.kernel import Kernel
from sassmith.semantics import BarrierUse, Fence, Properties, Shared, Space

_Pending = tuple[int, ...]
"""For each scoreboard, the set of setters that may hold it; then those of them not known to be done."""
_Change = tuple[int, int, int]
"""A position, the scoreboards that have fallen there, and those that it raises."""
_NONE: frozenset[int] = frozenset()


def lift_waits(kernel: Kernel, machine: Machine) -> Kernel:
    """The kernel with an `Intent` on both ends of each wait that orders memory."""
    code = Code(kernel, machine)
    _give_scoreboards_for_stall_0(code)
    results: dict[int, set[int]] = defaultdict(set)
    operands: dict[int, set[int]] = defaultdict(set)
    for setter, scoreboard, waiter in _ordering_waits(code):
        (results if code.controls[setter].write == scoreboard else operands)[waiter].add(setter)
    setters = set().union(*results.values(), *operands.values())
    instructions = list(kernel.instructions)
    for at in setters | results.keys() | operands.keys():
        intent = Intent(
            at if at in setters else None, tuple(sorted(results[at])), tuple(sorted(operands[at]))
        )
        instructions[at] = replace(instructions[at], intent=intent)
    return replace(kernel, instructions=tuple(instructions))


def _give_scoreboards_for_stall_0(code: Code) -> None:
    """A fence or a signal's load that relies on stall 0 becomes one that the next instruction waits for."""
    for position in filter(code.finishes_all, code.setters):
        properties, control = code.properties[position], code.controls[position]
        writes = code.traits[position].writes
        is_awaited = _orders_everything(properties) or (_signals(properties) and writes)
        if is_awaited and control.write is None and control.read is None and not properties.commits:
            on_write = writes or properties.fence is Fence.PROXY
            code.controls[position] = replace(control, write=0) if on_write else replace(control, read=0)
            for following in code.flow.successors[position]:
                code.controls[following] = replace(
                    code.controls[following], wait=code.controls[following].wait | 1
                )


@cache
def _is_access(properties: Properties) -> bool:
    """Whether the instruction keeps its order with accesses to memory, and does not merely steer threads."""
    effect = properties.effect
    steers = properties.transfer or properties.convergence in (BarrierUse.SETS, BarrierUse.GATHERS)
    return bool((effect.uses | effect.changes) & Shared.MEMORY) and not steers


@cache
def _orders_everything(properties: Properties) -> bool:
    return properties.effect.changes == Shared.EVERYTHING


@cache
def _signals(properties: Properties) -> bool:
    return Shared.SIGNALS in properties.effect.changes


def _is_fence(properties: Properties) -> bool:
    return bool(properties.fence) or properties.is_idle


class _Holders:
    """Follows which instructions may hold each scoreboard. A set of them is an integer, with a bit each."""

    def __init__(self, code: Code, fences: Set[int]) -> None:
        self._code = code
        self._positions = code.positions_with(raised_by)
        self._numbers = {position: number for number, position in enumerate(self._positions)}
        by_write: dict[int | None, int] = defaultdict(int)
        for number, position in enumerate(self._positions):
            by_write[code.controls[position].write] |= 1 << number
        self._done_when_fallen = [by_write[n] | by_write[None] for n in range(SCOREBOARDS)]
        self._changes = _scoreboard_changes(code, fences)
        counted = {wait.scoreboard for wait in certain_waits(code).values() if wait.most}
        self.counted_elsewhere = [sum(by_write[each] for each in counted - {n}) for n in range(SCOREBOARDS)]
        """For each scoreboard, the setters that a DEPBAR.LE on another may have shown to be done."""

    def set_of(self, positions: Iterable[int]) -> int:
        return sum(1 << self._numbers[at] for at in positions if at in self._numbers)

    def positions(self, holders: int) -> Iterator[int]:
        """The members of a set, last first."""
        while holders:
            number = holders.bit_length() - 1
            yield self._positions[number]
            holders ^= 1 << number

    def steps(self) -> Iterator[tuple[int, int, _Pending, _Pending]]:
        """Each fence and change of a scoreboard: its position, what falls, and the state on each side."""
        graph, changes = self._code.graph, self._changes

        def transfer(number: int, pending: _Pending) -> _Pending:
            return reduce(self._after, changes[number], pending) if graph.successors[number] else pending

        nothing = (0,) * (SCOREBOARDS + 1)
        at_starts = graph.solve([nothing] * len(changes), transfer, lambda a, b: tuple(map(or_, a, b)))
        for some, pending in zip(changes, at_starts, strict=True):
            for change in some:
                yield change[0], change[1], pending, (pending := self._after(pending, change))

    def _after(self, pending: _Pending, change: _Change) -> _Pending:
        position, fallen, raised = change
        after = list(pending)
        for n in _scoreboards_in(fallen) if fallen else ():
            after[-1] &= ~(after[n] & self._done_when_fallen[n])
            after[n] = 0
        if raised:
            own = 1 << self._numbers[position]
            after[-1] |= own
            for n in _scoreboards_in(raised):
                after[n] |= own
        return tuple(after)


def _ordering_waits(code: Code) -> Iterator[tuple[int, int, int]]:
    """The setter, scoreboard and waiter of each wait that orders memory.

    These are the waits between two accesses that no register explains, those for a fence, and acquires.
    """
    accesses, fences = code.positions_where(_is_access), set(code.positions_where(_is_fence))
    holders = _Holders(code, fences)
    ordering = holders.set_of(
        at for at in code.positions_where(_orders_everything) if not code.traits[at].writes
    )
    accessing = holders.set_of(accesses) & ~ordering
    # Outside code may make any access, and does not end a block.
    first_accesses = sorted({*accesses, *code.flow.leaves})
    held_at: dict[int, int] = {}
    for position, fallen, before, after in holders.steps():
        properties = code.properties[position]
        for scoreboard in _scoreboards_in(fallen) if fallen else ():
            held = before[scoreboard]
            if held & ordering:
                waiter = _first_among(first_accesses, position, code.block_stops[position]) or position
                yield from ((setter, scoreboard, waiter) for setter in holders.positions(held & ordering))
            if held & accessing and _is_access(properties):
                undone = held & before[-1] & ~holders.counted_elsewhere[scoreboard]
                running = () if properties.waits_for_scoreboards else holders.positions(undone)
                if not any(_needs(code, position, at) for at in running):
                    yield from (
                        (setter, scoreboard, position) for setter in holders.positions(held & accessing)
                    )
        if position in fences:
            held_at[position] = reduce(or_, after)
    if fences:
        yield from _acquires(code, accesses, holders, held_at)


def _first_among(positions: Sequence[int], start: int, stop: int) -> int | None:
    """The first of the sorted positions in this range."""
    index = bisect_left(positions, start)
    return positions[index] if index < len(positions) and positions[index] < stop else None


def _acquires(
    code: Code, accesses: list[int], holders: _Holders, held_at: dict[int, int]
) -> Iterator[tuple[int, int, int]]:
    """A load of a signal is awaited at the first fence on each path that finds it finished."""
    any_fences = _NextFences(code, sorted(held_at), held_at.keys())
    direct_fences = _NextFences(code, accesses, held_at.keys())
    for setter in code.positions_where(lambda each: _signals(each) and not _is_fence(each)):
        written, properties = code.controls[setter].write, code.properties[setter]
        if written is None:
            continue
        # A plain shared load can be an acquire only if the fence is the very next access.
        is_plain = properties.space is Space.SHARED and properties.only_reads_memory
        seen = set((direct_fences if is_plain else any_fences).after(setter))
        waiting, own = list(seen), holders.set_of([setter])
        for fence in waiting:
            if not held_at[fence] & own:
                yield setter, written, fence
            elif not is_plain:
                waiting += any_fences.after(fence) - seen
                seen |= any_fences.after(fence)


class _NextFences:
    """Finds the fences that are the first of some sorted positions on a path."""

    def __init__(self, code: Code, stops: Sequence[int], fences: Set[int]) -> None:
        self._code, self._stops, self._fences = code, stops, fences
        blocks = code.flow.reachable_blocks
        self._at_ends = code.graph.solve(
            [_NONE] * len(blocks),
            lambda number, later: self._from(blocks[number].start, blocks[number].stop, later),
            or_,
            backward=True,
        )

    def after(self, position: int) -> frozenset[int]:
        number = self._code.block_of(position)
        return self._from(position + 1, self._code.block_stops[position], self._at_ends[number])

    def _from(self, start: int, stop: int, later: frozenset[int]) -> frozenset[int]:
        first = _first_among(self._stops, start, stop)
        return later if first is None else frozenset({first}) if first in self._fences else _NONE


def _needs(code: Code, waiter: int, setter: int) -> bool:
    """Whether registers explain a wait. ptxas gives a scoreboard to only the last of a row, for all of it."""
    own, mnemonic = code.traits[waiter], code.operations[setter].mnemonic
    covers_reads = True
    for position in range(setter, -1, -1):
        if code.operations[position].mnemonic == mnemonic:
            control, other = code.controls[position], code.traits[position]
            covers_reads &= position == setter or control.read is None
            is_done = control.write is not None or (code.properties[position].is_store and not covers_reads)
            if position != setter and is_done:
                break
            if other.writes & (own.reads | own.writes) or (covers_reads and other.reads & own.writes):
                return True
        if code.flow.predecessors[position] != (position - 1,) or len(code.flow.successors[position - 1]) > 1:
            break
    return False


def _scoreboard_changes(code: Code, fences: Set[int]) -> list[list[_Change]]:
    """For each reachable block, its fences and the instructions at which a scoreboard falls or rises."""
    controls = code.controls
    active = {control for control in set(controls) if raised_by(control) or control.wait}
    notable = {*fences, *certain_waits(code)}
    return [
        [
            (
                at,
                emptied_by(code.operations[at], control) if at in notable else control.wait,
                raised_by(control),
            )
            for at in block
            if (control := controls[at]) in active or at in notable
        ]
        for block in code.flow.reachable_blocks
    ]


@cache
def _scoreboards_in(mask: int) -> tuple[int, ...]:
    return tuple(n for n in range(SCOREBOARDS) if mask >> n & 1)
