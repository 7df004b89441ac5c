"""Where a dead value still needs its register, because the control codes that its author wrote are kept.

An instruction may use a register after it has issued. A computed code makes the register's next writer wait
for that, but a written one cannot be changed, so there the next value has to go elsewhere.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import partial

from sassmith.codegen.registers.tuples import LiveRange, Tuples
from sassmith.isa.operands import RegisterFile
from sassmith.machine.ordering import early_results
from sassmith.machine.outstanding import RISE_CYCLES, bit_of, emptied_by
from sassmith.program.graph import reach
from sassmith.program.registers import WHOLE_FILE
from sassmith.program.spans import Span


def spans_for_written_codes(tuples: Tuples) -> dict[LiveRange, list[Span]]:
    """The points at which no other value may take a range's register, beyond the range's own spans."""
    finder, nodes = _Finder(tuples), tuples.function.nodes
    spans: dict[LiveRange, list[Span]] = defaultdict(list)
    for first in finder.suspects():
        for held, position in finder.unprotected_writes(first):
            written = (tuples.of[value].tuple for value in nodes[position].results)
            if nodes[position].shape.properties.releases_registers:
                spans[held].append((2 * position + 1, 2 * position + 3))  # into the lower limit
            elif any(
                each.file is held.tuple.file and not (each.is_pinned and held.tuple.is_pinned)
                for each in written
            ):
                spans[held].append((2 * position + 1, 2 * position + 2))
    return spans


class _Finder:
    def __init__(self, tuples: Tuples) -> None:
        self._ranges, self._function = tuples.of, tuples.function
        self._nodes = tuples.function.nodes
        self._controls = [each.instruction.control for each in self._nodes]
        self._has_codes = any(self._controls)
        self._cycles = tuples.function.machine.cycles
        self._computed_before: list[int | None] = []
        """For each line, the nearest with a computed code that always runs just before it, or is itself."""
        for position, control in enumerate(self._controls):
            follows = control and self._function.steps.predecessors[position] == [position - 1]
            self._computed_before.append(
                position if control is None else self._computed_before[-1] if follows else None
            )

    def suspects(self) -> Iterable[int]:
        """The positions of the instructions that a written code or reuse flag may concern."""
        if self._has_codes:
            return range(len(self._nodes))
        return [position for position, node in enumerate(self._nodes) if node.shape.traits.kept]

    def unprotected_writes(self, first: int) -> Iterator[tuple[LiveRange, int]]:
        """Each range that the instruction uses, with the positions at which to overwrite it is a hazard."""
        traits = self._nodes[first].shape.traits
        if traits.kept:
            yield from self._while_reused(first)
        if self._has_codes:
            yield from self._within_fixed_latency(first)
            if traits.timing.scoreboarded:
                yield from self._while_outstanding(first)

    def _among(self, values: Iterable[int], files: int = -1) -> list[LiveRange]:
        ranges = (self._ranges[value] for value in values if value)
        return [each for each in ranges if WHOLE_FILE[each.tuple.file] & files]

    def _within_fixed_latency(self, first: int) -> Iterator[tuple[LiveRange, int]]:
        """A computed stall on the way can be lengthened, and a result that has been read has landed."""
        node, successors = self._nodes[first], self._function.steps.successors
        traits = node.shape.traits
        sources = self._among(node.operands, traits.timing.timed_reads)
        results = self._among(node.results, traits.timing.timed_writes)
        for used, cycles in ((sources, traits.longest_read), (results, traits.longest_write)):
            waiting = [(first, 0, used)]
            while waiting:
                last, elapsed, pending = waiting.pop()
                control = self._controls[last]
                is_jump = self._nodes[last].shape.properties.transfer is not None  # a loop takes some time
                if pending and control and (elapsed := elapsed + (self._cycles(control) or is_jump)) < cycles:
                    for position in successors[last]:
                        read = self._among(self._nodes[position].operands) if used is results else ()
                        left = [each for each in pending if each not in read]
                        yield from ((each, position) for each in left)
                        waiting.append((position, elapsed, left))

    def _while_outstanding(self, first: int) -> Iterator[tuple[LiveRange, int]]:
        """Follows an instruction of variable latency until a written wait for it, or a use of its result."""
        nodes, own = self._nodes, self._controls[first]
        node, timing = nodes[first], nodes[first].shape.traits.timing
        sources = self._among(node.operands, timing.late_reads)
        results = self._among(node.results, timing.late_writes)
        telling = {*self._among(node.results, ~early_results(node.shape.stand_in))}
        guards = (None, False), (node.guard, node.shape.negated)
        for used, queue in ((sources, timing.reads_before), (results, timing.writes_before)):
            seen: set[tuple[int, int]] = set()
            waiting = [(first, 0)] if used else []
            while waiting:
                last, scoreboards = waiting.pop()
                risen, control = scoreboards, self._controls[last]
                if control and not control.stall and control.yields:  # that waits for everything
                    continue
                later = nodes[last].shape.traits
                is_behind = later.unit.name in queue and node.shape.traits.reads_before(later)
                if control and (last == first or is_behind):
                    scoreboards |= bit_of(control.write) | (bit_of(control.read) if used is sources else 0)
                    risen = risen if control.stall < RISE_CYCLES else scoreboards
                for position in self._function.steps.successors[last]:
                    control, other = self._controls[position], nodes[position]
                    is_done = (control and emptied_by(other.shape.stand_in, control) & risen) or (
                        (other.guard, other.shape.negated) in guards
                        and not telling.isdisjoint(self._among(other.operands))
                    )
                    if is_done:
                        continue
                    if not (self._can_wait(first, position) if own is None else control is None and risen):
                        yield from ((each, position) for each in used)
                    if (position, scoreboards) not in seen:
                        seen.add((position, scoreboards))
                        waiting.append((position, scoreboards))

    def _can_wait(self, first: int, position: int) -> bool:
        """Whether a computed code between the two can hold a wait."""
        computed = self._computed_before[position]
        return computed is not None and not computed <= first < position

    def _while_reused(self, first: int) -> Iterator[tuple[LiveRange, int]]:
        """A reuse flag keeps the old value until a read at the same port that surely has the same parity."""
        node, successors = self._nodes[first], self._function.steps.successors
        ports = dict(node.shape.traits.kept)
        for part in node.shape.parts:
            for kept in self._among(node.values_of(part)) if part.port in ports and not part.written else ():
                evicts = partial(self._evicts, part.port, kept)
                yield from ((kept, at) for at in {first} | reach(successors, successors[first], evicts))

    def _evicts(self, port: int | None, kept: LiveRange, position: int) -> bool:
        node = self._nodes[position]
        return any(
            each is kept
            or part.width > 1
            or (each.tuple is kept.tuple and kept.tuple.is_pinned and each.distance % 2 == kept.distance % 2)
            for part in node.shape.parts
            if part.port == port and part.file is RegisterFile.GENERAL and not part.written
            for each in self._among(node.values_of(part))
        )
