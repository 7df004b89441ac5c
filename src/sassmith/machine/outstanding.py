"""An operation of variable latency is outstanding until a wait on a scoreboard shows that it has finished."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Sequence
from functools import cache, cached_property, reduce
from operator import le, or_
from typing import NamedTuple

from sassmith.isa.control import SCOREBOARDS, Control
from sassmith.isa.operands import Integer, Keyword, Register, RegisterFile
from sassmith.isa.operation import Operation
from sassmith.machine.code import Code
from sassmith.machine.latencies import Hazard
from sassmith.machine.ordering import early_results, given_away, holds_the_warp
from sassmith.machine.walks import Conflict, Outcome, Walker
from sassmith.program.registers import WHOLE_FILE, register_set
from sassmith.semantics import Scope, properties_of

RISE_CYCLES = 2
"""A scoreboard rises late: a wait that issues sooner than this after its setter does not see it."""
_MOST_COUNTED = 64
_GLANCE = 128
_EVERY_SCOREBOARD = (1 << SCOREBOARDS) - 1
_NOT_GENERAL = sum(WHOLE_FILE.values()) & ~WHOLE_FILE[RegisterFile.GENERAL]
_READ_AFTER_WRITE, _WRITE_AFTER_WRITE, _WRITE_AFTER_READ = Hazard  # an enum's members are slow to look up

# One test tells whether an instruction concerns a walk. Above the registers that it touches come the
# scoreboards that it waits for, those that it raises, and a bit for the instructions that concern every walk.
_WAITS = sum(WHOLE_FILE.values()).bit_length()
_RAISES = _WAITS + SCOREBOARDS
_ALWAYS = 1 << _RAISES + SCOREBOARDS + 1

OutstandingState = tuple[int, int, int, int, int, int, tuple[int, ...]]
"""What is known about an outstanding operation on one path. The fields are these:

unwritten, unread: the registers that it may still write, and those that it may still read.
written_by, read_by: the scoreboards whose fall shows that it has done so: its own, or a later operation's.
rising: those of them that cannot be seen yet by the next instruction, or by one that issues with it.
guard: its guard's register, until that is written.
younger: for each scoreboard, how many operations in the same queue have raised it since; for DEPBAR.LE.
"""


class CountedWait(NamedTuple):
    """`DEPBAR.LE SB0, 0x2, {3,1}` waits until at `most` so many hold one scoreboard, and none the others."""

    scoreboard: int | None
    most: int
    others: int


def counted_wait(operation: Operation) -> CountedWait:
    scoreboard, count, others = None, 0, 0
    for operand in operation.operands:
        if isinstance(operand, Register):
            scoreboard = operand.index
        elif isinstance(operand, Integer):
            count = operand.value
        elif isinstance(operand, Keyword):
            others = sum(1 << int(digit) for digit in operand.name if digit.isdigit())
    return CountedWait(scoreboard, count, others)


def bit_of(scoreboard: int | None) -> int:
    """The set that holds just this scoreboard, or the empty set for None."""
    return 0 if scoreboard is None else 1 << scoreboard


@cache
def raised_by(control: Control) -> int:
    """The set of scoreboards that a control code raises."""
    return bit_of(control.write) | bit_of(control.read)


def emptied_by(operation: Operation, control: Control) -> int:
    """The scoreboards that are known to be zero when the instruction has issued."""
    # A DEPBAR whose guard is false waits for nothing. A control code waits whatever the guard.
    if operation.guard or not properties_of(operation).waits_for_scoreboards:
        return control.wait
    scoreboard, count, others = counted_wait(operation)
    return control.wait | others | (0 if count else bit_of(scoreboard))


def end_of_rise(code: Code, setter: int) -> int:
    """The position of the first instruction in line after a setter that can see its scoreboards."""
    controls, cycles, position, elapsed = code.controls, code.machine.cycles, setter, 0
    while elapsed < RISE_CYCLES and position < len(controls):
        elapsed += cycles(controls[position])
        position += 1
    return position


def certain_waits(code: Code) -> dict[int, CountedWait]:
    """The DEPBARs that no guard can switch off, by position."""
    positions = code.positions_where(lambda each: each.waits_for_scoreboards)
    return {at: counted_wait(code.operations[at]) for at in positions if not code.operations[at].guard}


class OutstandingOperations(Walker[OutstandingState]):
    """Finds the registers that are used while an operation of variable latency may still write or read them.

    After a change to the waits or scoreboards in the code's control codes, call `notice`.
    """

    def __init__(
        self, code: Code, drains: Iterable[int] = (), *, as_ptxas: bool = False, narrow: Sequence[bool] = ()
    ) -> None:
        """Whatever is outstanding at one of the `drains` conflicts with it, as with a call of outside code.

        To give registers away is to write them. `as_ptxas` takes it to write those that are kept as well.
        `narrow` tells by position which operations are held to what today's ptxas counts on.
        """
        super().__init__(code)
        self._narrow = narrow or [False] * len(code.operations)
        operations = code.operations
        self._drains = code.flow.leaves.union(drains, code.collective_ends)
        self._counted = certain_waits(code)
        counted = {wait.scoreboard for wait in self._counted.values() if wait.most}
        self._counted_scoreboards = sum(map(bit_of, counted))
        barriers = code.positions_where(lambda each: each.barrier is Scope.BLOCK)
        self._holds = {at for at in barriers if holds_the_warp(operations[at])}
        self._given = {
            at: WHOLE_FILE[RegisterFile.GENERAL] if as_ptxas else given
            for at in code.positions_where(lambda each: each.sets_register_limit)
            if (given := given_away(operations[at]))
        }
        self._concerns = code.touched.copy()
        for position in (*self._counted, *self._drains, *self._holds, *self._given, *code.arrivals):
            self._concerns[position] |= _ALWAYS
        self.notice(code.positions_with(_flags_of))

    def notice(self, positions: Iterable[int]) -> None:
        """Takes account of the control codes at these positions, which have changed."""
        concerns, controls = self._concerns, self.code.controls
        for position in positions:
            concerns[position] |= _flags_of(controls[position])

    def conflicts(self, first: int) -> list[Conflict]:
        return [] if self._is_plainly_safe(first) else super().conflicts(first)

    def _is_plainly_safe(self, first: int) -> bool:
        """Whether a glance shows that there is no conflict, as it does for most operations."""
        code, concerns = self.code, self._concerns
        controls, traits = code.controls, code.traits
        own, control = traits[first], controls[first]
        if control.write is None and (own.writes or control.read is None):
            # The usual one is the load of a stack pointer that nothing uses.
            is_alone = first == 0 and not (self._drains or self._given or code.graph.predecessors[0])
            return is_alone and not reduce(or_, code.touched[1:], 0) & code.touched[0]
        finished = bit_of(control.write) if own.writes else raised_by(control)
        results = own.writes | _watched_flags(finished, 0)
        watched = results | own.reads | _watched_flags(raised_by(control), 0)
        for position in range(first + 1, min(code.block_stops[first], first + _GLANCE)):
            if met := concerns[position] & watched:
                fallen = controls[position].wait & raised_by(control)
                if fallen and control.stall < RISE_CYCLES and position < end_of_rise(code, first):
                    return False
                if fallen & finished:
                    return True
                if fallen:
                    watched = results
                if met & results or watched & traits[position].writes:
                    return False
        return False

    def _start(self, first: int, results_only: bool) -> OutstandingState | None:
        code = self.code
        own, control = code.traits[first], code.controls[first]
        unwritten = own.writes & own.timing.late_writes
        unread = 0 if results_only else own.reads & own.timing.late_reads
        if unwritten & _NOT_GENERAL and (early := own.writes & early_results(own.operation)):
            unwritten, unread = unwritten & ~early, unread and unread | early
        if not (unwritten or unread) or (not control.stall and code.finishes_all(first)):
            return None
        written_by = 0 if control.write is None else 1 << control.write
        read_by = raised_by(control)
        rising = read_by if code.machine.cycles(control) < RISE_CYCLES else 0
        younger = (0,) * SCOREBOARDS if self._counted_scoreboards else ()
        return unwritten, unread, written_by, read_by, rising, own.guard and own.guard & ~own.writes, younger

    def _follow(
        self, first: int, start: int, stop: int, state: OutstandingState
    ) -> Outcome[OutstandingState]:
        code, concerns = self.code, self._concerns
        traits, controls = code.traits, code.controls
        timing = traits[first].timing
        unwritten, unread, written_by, read_by, rising, guard, younger = state
        risen_at = rising and self._end_of_rise_before(start, rising)
        rises = [(rising, risen_at)]
        while True:
            raises = 0  # the scoreboards that tell more if a later operation in the same queue raises them
            if timing.reads_before:
                known = written_by if timing.writes_before else read_by
                raises = _EVERY_SCOREBOARD & ~known | self._counted_scoreboards
            watched = unwritten | unread | guard | _watched_flags(read_by, raises)
            even_if_read = watched ^ unread & timing.late_reads & ~unwritten
            for position in range(start, stop):
                if (met := concerns[position] & watched) and (
                    met & even_if_read or met & traits[position].writes
                ):
                    break
            else:
                rising = _still_rising(rises, stop) if stop < risen_at else 0
                return stop, None, (unwritten, unread, written_by, read_by, rising, guard, younger)
            start, control, other = position + 1, controls[position], traits[position]
            is_special = concerns[position] >= _ALWAYS
            fallen = control.wait & ~_still_rising(rises, position) if position < risen_at else control.wait
            if is_special and position in self._counted:
                scoreboard, count, others = self._counted[position]
                is_reached = scoreboard is not None and (not count or younger[scoreboard] >= count)
                fallen |= others | (bit_of(scoreboard) if is_reached else 0)
            if fallen & read_by:
                unread = 0
                if fallen & written_by or not unwritten:
                    return position, None, None
            if is_special or met & (unwritten | unread) & (even_if_read | other.writes):
                now = unwritten, unread, written_by, read_by, rising, guard, younger
                if conflict := self._conflict(first, position, now):
                    return position, conflict, None
                if is_special and code.finishes_all(position):
                    return start, None, None
            if guard:
                guard &= ~other.writes
            if timing.reads_before and traits[first].reads_before(other, narrowly=self._narrow[first]):
                if is_special and position in self._holds:
                    unread = 0
                    if not unwritten:
                        return start, None, None
                raised = raised_by(control)
                finishes_later = other.unit.name in timing.writes_before
                if younger and (finishes_later or not unwritten):
                    younger = _count(younger, raised & read_by & self._counted_scoreboards)
                if control.stall < RISE_CYCLES and raised & ~read_by:
                    risen_at = end_of_rise(code, position)
                    rises.append((raised & ~read_by, risen_at))
                read_by |= raised
                if finishes_later:
                    written_by |= bit_of(control.write)

    def _end_of_rise_before(self, start: int, rising: int) -> int:
        """Where scoreboards that are still rising at the start of a segment can be seen."""
        controls = self.code.controls
        setters = (at for at in range(start - 1, max(start - 4, -1), -1) if raised_by(controls[at]) & rising)
        return max(start + 1, next((end_of_rise(self.code, at) for at in setters), 0))

    def _conflict(self, first: int, second: int, state: OutstandingState) -> Conflict | None:
        code = self.code
        unwritten, unread, written_by, read_by, _, guard, _ = state
        if second in self._drains and not (
            self._is_unused_stack_pointer(first, second) or self._passes_by(first, second, state)
        ):
            if unwritten:
                return Conflict(_READ_AFTER_WRITE, first, second, unwritten, written_by)
            return Conflict(_WRITE_AFTER_READ, first, second, unread, read_by, False)
        other, timing = code.arrivals.get(second) or code.traits[second], code.traits[first].timing
        reads, writes = other.reads, other.writes
        if second in self._given:
            writes |= self._given[second]
        if guard:
            shared = ~code.kept_apart(first, second)
            reads, writes = reads & shared, writes & shared
        if reads & unwritten:
            return Conflict(_READ_AFTER_WRITE, first, second, reads & unwritten, written_by)
        is_overtaking = not code.traits[first].reads_before(other, narrowly=self._narrow[first])
        if is_overtaking and (early := reads & unread & ~timing.late_reads):
            return Conflict(_READ_AFTER_WRITE, first, second, early, read_by, False)
        if writes & unwritten and (is_overtaking or other.unit.name not in timing.writes_before):
            return Conflict(_WRITE_AFTER_WRITE, first, second, writes & unwritten, written_by)
        if is_overtaking and writes & unread:
            return Conflict(_WRITE_AFTER_READ, first, second, writes & unread, read_by, False)
        return None

    def _split(self, first: int, state: OutstandingState) -> tuple[Hashable, int]:
        own = self.code.traits[first]
        unwritten, unread, _, _, _, guard, _ = state
        under_guard = guard and (own.negated, self.code.lent(first))
        queue = own.unit.name, own.timing.narrow_queue, self._narrow[first]
        return (queue, not unwritten, under_guard, state[2:]), unwritten << _WAITS | unread

    def _covers(self, state: OutstandingState, other: OutstandingState) -> bool:
        unwritten, unread, written_by, read_by, rising, guard, younger = state
        return not (
            other[0] & ~unwritten
            or other[1] & ~unread
            or written_by & ~other[2]
            or read_by & ~other[3]
            or other[4] & ~rising
            or guard & ~other[5]
        ) and all(map(le, younger, other[6]))

    def _passes_by(self, first: int, drain: int, state: OutstandingState) -> bool:
        """Whether the drain is an end of a collective that has nothing to do with the operation.

        ptxas 11.8 leaves such a one outstanding, though later ones do not.
        """
        code, (unwritten, unread, *_) = self.code, state
        inside = code.collective_ends.get(drain)
        if inside is None or first in inside or self._narrow[first]:
            return False
        return not any(code.touched[at] & unwritten or code.traits[at].writes & unread for at in inside)

    def _is_unused_stack_pointer(self, first: int, drain: int) -> bool:
        """ptxas loads R1 with no scoreboard if nothing uses the stack, which it knows of a relative call."""
        code = self.code
        return first == self._stack_load and code.kernel.entry and not code.properties[drain].is_absolute

    @cached_property
    def _stack_load(self) -> int | None:
        """The position of the one instruction that touches R1, if that loads a constant into it."""
        code, pointer = self.code, register_set(RegisterFile.GENERAL, 1)
        match [at for at in code.reachable if code.touched[at] & pointer]:
            case [only] if code.properties[only].loads_constant and code.touched[only] == pointer:
                return only
        return None


@cache
def _flags_of(control: Control) -> int:
    """The bits above the registers that a control code adds to its instruction's concerns."""
    return control.wait << _WAITS | raised_by(control) << _RAISES | (0 if control.stall else _ALWAYS)


@cache
def _watched_flags(waits: int, raises: int) -> int:
    return (waits & _EVERY_SCOREBOARD) << _WAITS | raises << _RAISES | _ALWAYS


def _still_rising(rises: Iterable[tuple[int, int]], position: int) -> int:
    """The scoreboards that cannot be seen at a position, given the position from which each set can."""
    return reduce(or_, (scoreboards for scoreboards, risen_at in rises if position < risen_at), 0)


def _count(younger: tuple[int, ...], raised: int) -> tuple[int, ...]:
    return tuple(min(count + (raised >> n & 1), _MOST_COUNTED) for n, count in enumerate(younger))
