"""Sorts a function's values into live ranges, which share a register, and those into tuples of neighbours."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache

from sassmith.ir import UNDEFINED, Function, Home, Node, definitions
from sassmith.ir.function import analysis
from sassmith.ir.shapes import Tie
from sassmith.isa.operands import RegisterFile
from sassmith.program.spans import Span, merged, overlap
from sassmith.semantics import WgmmaStep

PERIOD = 16
"""Every alignment and every pattern of banks repeats within this many registers."""
ANYWHERE = (1 << PERIOD) - 1
WGMMA_ALIGNMENT = 8


@dataclass(eq=False, slots=True)
class RegisterTuple:
    """Live ranges that keep their distances, because instructions use them as vectors. Most have one range.

    All the pinned values of a file are one tuple, in which a distance is the register's number.
    """

    file: RegisterFile
    origin: int | None = None
    """The register that ptxas had at distance 0."""
    is_pinned: bool = False
    residues: int = ANYWHERE
    """Bit n is set if the register at distance 0 may be n modulo `PERIOD`."""
    ranges: dict[int, LiveRange] = field(default_factory=dict)

    @property
    def width(self) -> int:
        return max(self.ranges) - min(self.ranges) + 1

    @property
    def alignment(self) -> int:
        return PERIOD // self.residues.bit_count()

    def restrict(self, distance: int, residues: int) -> bool:
        """Allows the register at this distance only these residues. False if that leaves it none."""
        left = self.residues & rotated(residues, -distance)
        self.residues = left or self.residues
        return bool(left)


@dataclass(eq=False, slots=True)
class LiveRange:
    """Values that have the same register."""

    tuple: RegisterTuple
    distance: int
    values: list[int]
    spans: list[Span] = field(default_factory=list)


def rotated(residues: int, count: int) -> int:
    count %= PERIOD
    return (residues << count | residues >> PERIOD - count) & ANYWHERE


@cache
def multiples(step: int) -> int:
    return sum(1 << residue for residue in range(0, PERIOD, step))


class _Ranges(dict[int, LiveRange]):
    """Gives a value a range and a tuple of its own when it is first asked for. Most are bound to no other."""

    def __init__(self, homes: Sequence[Home]) -> None:
        self.homes = homes
        self.spans: Sequence[list[Span]] = ()

    def __missing__(self, value: int) -> LiveRange:
        home = self.homes[value]
        own = RegisterTuple(home.file, home.origin, False, ANYWHERE, {})
        found = self[value] = own.ranges[0] = LiveRange(
            own, 0, [value], self.spans[value] if self.spans else []
        )
        return found


class Tuples:
    """Joins the values that phis, guarded writes, wide operands, pins and subroutines bind together.

    The declarations `bank` and `consecutive` hold too. With `as_written`, it also joins a name that an
    instruction reads and writes. What cannot be joined is then an error, and else among `misfits`.
    """

    def __init__(self, function: Function, *, as_written: bool = False) -> None:
        self.function = function
        self.misfits: list[int] = []
        self.of = _Ranges(function.homes)
        """Each value's range."""
        self._as_written = as_written
        self._pinned: dict[RegisterFile, RegisterTuple] = {}
        self._shared: dict[tuple[RegisterFile, int | None], int] = {}
        homes = function.homes
        self._values = [value for value, block in enumerate(definitions(function).blocks) if block >= 0]
        for value in self._values:
            file, word, pin, _, is_shared = homes[value]
            if pin is not None:
                self._pin(value, pin)
            if is_shared:
                self._join(self._shared.setdefault((file, word), value), value)
        if any(each.bank is not None or each.consecutive for each in function.kernel.variables):
            self._follow_declarations()
        for position, node in enumerate(function.nodes):
            if node.shape.tuples or node.shape.implicit:
                self._bind_operands(position, node)
        for node in function.nodes:
            if node.shape.is_guarded:
                for result, old in zip(node.results, node.kept, strict=True):
                    self._join(result, old)
            if as_written:
                for result, old in overwritten_sources(function, node):
                    self._join(result, old)
        for block in function.blocks:
            for result, arguments in block.phis:
                for value in arguments.values():
                    self._join(result, value)

    def ranges(self) -> Iterator[LiveRange]:
        """The ranges of all values that are bound or pinned, and of the others that have been asked for."""
        return iter(dict.fromkeys(self.of.values()))

    def measure(self, spans: Sequence[list[Span]]) -> None:
        """Gives each range the spans of its values."""
        self.of.spans = spans
        for each in self.ranges():
            values = each.values
            each.spans = (
                merged([one for value in values for one in spans[value]]) if values[1:] else spans[values[0]]
            )

    def settled(self) -> list[RegisterTuple]:
        """All the tuples, each of which is made to start at distance 0 unless it is pinned."""
        tuples = list(dict.fromkeys([self.of[value].tuple for value in self._values]))
        for each in tuples:
            if not each.is_pinned and (lowest := min(each.ranges)):
                each.ranges = {distance - lowest: one for distance, one in each.ranges.items()}
                for distance, one in each.ranges.items():
                    one.distance = distance
                each.residues = rotated(each.residues, lowest)
                each.origin = None if each.origin is None else each.origin + lowest
        return tuples

    def numbers(self, first: Mapping[RegisterTuple, int]) -> list[int]:
        """Each value's register, given where each tuple has its distance 0."""
        numbers = [0] * len(self.function.homes)
        for value, each in self.of.items():
            numbers[value] = first[each.tuple] + each.distance
        return numbers

    def join(self, first: int, second: int, gap: int = 0) -> bool:
        """Puts the second value's register `gap` after the first's. False if that cannot be."""
        one, other = self.of[first], self.of[second]
        return self._merge(one.tuple, other.tuple, one.distance + gap - other.distance)

    def _merge(self, kept: RegisterTuple, moved: RegisterTuple, shift: int) -> bool:
        """Makes one tuple of two, in which the second's distance 0 is the first's `shift`."""
        if kept is moved:
            return not shift
        if moved.is_pinned or (not kept.is_pinned and len(moved.ranges) > len(kept.ranges)):
            kept, moved, shift = moved, kept, -shift
        if moved.residues != ANYWHERE and not kept.restrict(shift, moved.residues):
            return False
        if kept.origin is None and moved.origin is not None:
            kept.origin = moved.origin - shift
        for distance, each in moved.ranges.items():
            stays = kept.ranges.setdefault(distance + shift, each)
            if stays is not each:
                if len(each.values) > len(stays.values):
                    stays, each = each, stays
                    kept.ranges[distance + shift] = stays
                stays.values += each.values
                stays.spans = merged(stays.spans + each.spans)
                self.of.update(dict.fromkeys(each.values, stays))
            stays.tuple, stays.distance = kept, distance + shift
        return True

    def join_if_free(
        self, first: int, second: int, widest: int, interfere: Callable[[LiveRange, LiveRange], bool]
    ) -> bool:
        """Gives two measured values one register, unless ranges would then meet that `interfere`.

        That is asked only of ranges that overlap. No tuple that is not pinned grows wider than `widest`.
        """
        one, other = self.of[first], self.of[second]
        if one.tuple is other.tuple:
            return one is other
        if len(one.tuple.ranges) < len(other.tuple.ranges):
            one, other = other, one
        ranges, shift = one.tuple.ranges, one.distance - other.distance
        if len(other.tuple.ranges) > 1 and not (one.tuple.is_pinned or other.tuple.is_pinned):
            distances = [*ranges, *(distance + shift for distance in other.tuple.ranges)]
            if max(distances) - min(distances) >= max(widest, one.tuple.width, other.tuple.width):
                return False
        for distance, each in other.tuple.ranges.items():
            met = ranges.get(distance + shift)
            if met and overlap(met.spans, each.spans) and interfere(met, each):
                return False
        return self.join(first, second)

    def _join(self, first: int, second: int, gap: int = 0, position: int = 0) -> None:
        if first == UNDEFINED or second == UNDEFINED:
            return
        if second not in self.of and second != first:
            self._attach(second, self.of[first].tuple, self.of[first].distance + gap)
        elif first not in self.of and second != first:
            self._attach(first, self.of[second].tuple, self.of[second].distance - gap)
        elif not self.join(first, second, gap):
            self._refuse(second, position, "must be next to the other words of this operand")

    def _attach(self, value: int, group: RegisterTuple, distance: int) -> None:
        """Puts a value that is not yet bound into a tuple, which cannot fail."""
        if distance not in group.ranges:
            group.ranges[distance] = LiveRange(group, distance, [], [])
        self.of[value] = group.ranges[distance]
        self.of[value].values.append(value)
        if group.origin is None and (origin := self.function.homes[value].origin) is not None:
            group.origin = origin - distance

    def _pin(self, value: int, register: int) -> None:
        file = self.function.homes[value].file
        if file not in self._pinned:
            self._pinned[file] = RegisterTuple(file, 0, is_pinned=True, residues=1)
        if (own := self.of.get(value)) is None:
            self._attach(value, self._pinned[file], register)
        elif not self._merge(self._pinned[file], own.tuple, register - own.distance):
            self._refuse(value, 0, f"must be in {file}{register}")

    def _bind_operands(self, position: int, node: Node) -> None:
        shape, values, homes = node.shape, node.results + node.sources, self.function.homes
        for words in shape.tuples:
            first, start = UNDEFINED, 0
            for place, distance in words:
                if first:
                    self._join(first, values[place], distance - start, position)
                else:
                    first, start = values[place], distance
        is_wgmma = shape.properties.wgmma is WgmmaStep.MULTIPLIES
        for part in shape.parts:
            if part.width == part.alignment == 1 and not part.tie:
                continue
            value = (node.results if part.written else node.sources)[part.start]
            if value == UNDEFINED:
                continue
            if part.tie is Tie.PINNED:
                self._pin(value, part.offset)
            elif part.tie is Tie.SHARED:
                self._join(self._shared.setdefault((part.file, part.offset), value), value, 0, position)
            elif homes[value].pin is None:
                alignment = WGMMA_ALIGNMENT if is_wgmma and part.width >= WGMMA_ALIGNMENT else part.alignment
                if not self.of[value].tuple.restrict(self.of[value].distance, multiples(alignment)):
                    problem = f"must be in a register that is a multiple of {alignment} here"
                    self._refuse(value, position, problem, part.operand)

    def _follow_declarations(self) -> None:
        function = self.function
        pattern = function.machine.target.bank_pattern
        firsts: dict[tuple[RegisterFile, int], tuple[int, int]] = {}
        for value in self._values:
            file, word, pin, _, _ = function.homes[value]
            variable = function.variables.covering(file, word or 0)
            if word is None or variable is None or pin is not None:
                continue
            distance, each = word - variable.index, self.of[value]
            if variable.bank is not None:
                residues = sum(1 << n for n in range(PERIOD) if pattern[n % len(pattern)] == variable.bank)
                each.tuple.restrict(each.distance - distance, residues)
            if variable.consecutive:
                if variable.bank is None:
                    each.tuple.restrict(each.distance - distance, multiples(variable.align))
                first, start = firsts.setdefault((file, variable.index), (value, distance))
                self._join(first, value, distance - start)

    def _refuse(self, value: int, position: int, problem: str, operand: int | None = None) -> None:
        self.misfits.append(value)
        if self._as_written:
            position = position or max(definitions(self.function).positions[value], 0)
            name = self.function.name_of(value)
            message = f"{name} {problem}, which its bank or its use in another vector rules out"
            raise self.function.error(position, message, "copy the words to a vector of their own", operand)


def overwritten_sources(function: Function, node: Node) -> Iterator[tuple[int, int]]:
    """Each result of a node, with the source that had the same register in the kernel."""
    homes = function.homes
    if len(node.results) == 1:
        file, word = homes[node.results[0]][:2]
        for source in node.operands:
            if homes[source].word == word and homes[source].file is file and word is not None:
                yield node.results[0], source
    elif node.results:
        sources = {homes[each][:2]: each for each in node.operands if homes[each].word is not None}
        yield from ((each, sources[homes[each][:2]]) for each in node.results if homes[each][:2] in sources)


@analysis
def shared_ranges(function: Function) -> dict[int, LiveRange]:
    """The range of each value that is bound to share its register with another."""
    return {value: each for value, each in Tuples(function).of.items() if len(each.values) > 1}
