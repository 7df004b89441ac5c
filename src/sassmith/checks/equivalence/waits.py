"""Checks that B keeps the scoreboard waits by which A orders memory.

An access or fence X must have finished before a later one, Y, issues in B, if it has in A and:

1. Y itself waits for X, and no register of Y's explains that wait; or
2. X is an atomic or a .STRONG load and Y is a fence or a NOP, which is how an acquire is compiled; or X is a
   shared load and such a Y is the next effect; or
3. X is a fence, which has no result, so that its scoreboard can be for nothing but order.

Scoreboards may be renumbered and waits may come earlier. From sm_75, stall 0 with yield waits for everything.
In A it counts where it stands in for the scoreboard of such a load or fence, as in unoptimised code from CUDA
13.3.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Hashable, Iterator, Sequence
from functools import cache, reduce
from operator import or_
from typing import NamedTuple

from sassmith.checks.equivalence.blocks import BlockGraph, CodeBlock, Ending, is_direct_branch
from sassmith.checks.equivalence.difference import UnprovedError, quote
from sassmith.checks.equivalence.pairing import Pairing
from sassmith.checks.equivalence.steps import ResolvedStep
from sassmith.isa.control import SCOREBOARDS
from sassmith.isa.operands import Integer, Keyword, Register
from sassmith.isa.operation import Operation
from sassmith.program.registers import members
from sassmith.semantics import Copying, Fence, Space

_Pending = tuple[int, ...]
"""These tokens may be pending: all, then those with at most 0, 1, 2... younger ones of their kind."""


class _Line(NamedTuple):
    position: int
    step: ResolvedStep
    is_effect: bool


class _CountedWait(NamedTuple):
    """This is a wait such as `DEPBAR.LE SB0, 0x2, {3,1}`."""

    scoreboard: int | None
    allowed: int
    """This many may still be pending on the scoreboard."""
    others: int
    """This is a mask of the scoreboards that must be zero."""


class _Scoreboards:
    """Each instruction has two tokens, bits of an integer: one until it is done, one until it has read."""

    def __init__(
        self, graph: BlockGraph, ignored: Collection[int], *, is_after: bool, can_drain: bool
    ) -> None:
        self.graph = graph
        self._is_after = is_after
        self._can_drain = can_drain
        self._instructions = graph.kernel.instructions
        self.by_block = [list(self._lines_of(block, ignored)) for block in graph.blocks]
        self.lines: list[_Line] = []
        """These are the instructions that have tokens, by half the number of a token's bit."""
        self.numbers: dict[int, int] = {}
        """This has each position's bit number. To keep the bits themselves would take quadratic memory."""
        self.held = [0] * (SCOREBOARDS + 1)
        self.derived: dict[int, int] = {}
        """Lines with no control code will get these waits."""
        self.stalled = 0
        """Stall 0 awaits these tokens in place of a scoreboard."""
        self._kinds: dict[Hashable, int] = defaultdict(int)
        self._kind_of: dict[int, Hashable] = {}
        steps = graph.steps
        self._counted = {
            position: _counted_wait(step.operation)
            for position, step in enumerate(steps)
            if step.shape.properties.waits_for_scoreboards
        }
        for lines in self.by_block:
            self._add_tokens(lines)
        self._tracked = 0
        self._starts: dict[CodeBlock, _Pending] = {}

    def track(self, tokens: int) -> None:
        """Works out where these tokens may be pending. Those that nothing awaits would pile up for ever."""
        self._tracked = tokens
        depth = max((wait.allowed for wait in self._counted.values()), default=0)
        self._starts = self.graph.solve((0,) * (depth + 1), self._through, _either)

    def _lines_of(self, block: CodeBlock, ignored: Collection[int]) -> Iterator[_Line]:
        """The block's instructions, without the arithmetic that has nothing to do with scoreboards."""
        for position in block.positions:
            step, control = self.graph.steps[position], self._instructions[position].control
            if not step.shape.role.pure:
                is_jump = is_direct_branch(step) and (
                    position != block.positions[-1] or block.ending is Ending.FALL
                )
                yield _Line(position, step, not is_jump and position not in ignored)
            elif control and (
                control.wait or control.write is not None or control.read is not None or not control.stall
            ):
                yield _Line(position, step, False)

    def done(self, position: int) -> int:
        """The token until the instruction is done. That for reading is the next bit."""
        return 1 << self.numbers[position]

    def _add_tokens(self, lines: Sequence[_Line]) -> None:
        acquiring = 0
        for line in lines:
            control, properties = self._instructions[line.position].control, line.step.properties
            write, read = (control.write, control.read) if control else (None, None)
            if control is None and properties.commits is Copying.PER_THREAD:
                awaited = (wait.scoreboard for wait in self._counted.values())
                write = next((each for each in awaited if each is not None), None)
            placed = line.is_effect
            if line.position not in self.numbers and (placed or write is not None or read is not None):
                self.numbers[line.position] = 2 * len(self.lines)
                done = self.done(line.position)
                self.lines.append(line)
                if write is not None:
                    self.held[write] |= done * 3
                if read is not None:
                    self.held[read] |= done * 2
                if write is None and read is None and self._finishes_all(line):
                    self.stalled |= done * _tokens_that_order(line)
                kind = self._kind_of[line.position] = (
                    line.step.operation.mnemonic,
                    read if write is None else write,
                )
                self._kinds[kind] |= done * 3
            if placed:
                if control is None and (properties.fence is Fence.CACHE or properties.is_idle) and acquiring:
                    self.derived[line.position] = acquiring
                acquiring = self.done(line.position) * 3 if control is None and _is_strong_load(line) else 0

    def _finishes_all(self, line: _Line) -> bool:
        control = self._instructions[line.position].control
        return self._can_drain and control is not None and not control.stall and control.yields

    def walk(self, block: CodeBlock) -> Iterator[tuple[_Line, int, int]]:
        """Each instruction, with what may be pending before its waits, and after them if it runs."""
        pending = self._starts.get(block)
        if pending is None:
            return
        for line in self.by_block[block.number]:
            waited = self._wait(line, pending)
            is_guarded_wait = line.position in self._counted and line.step.operation.guard
            yield line, pending[0], (self._wait(line, pending, runs=True) if is_guarded_wait else waited)[0]
            pending = self._issue(line, waited)

    def _through(self, block: CodeBlock, pending: _Pending) -> _Pending:
        for line in self.by_block[block.number]:
            pending = self._issue(line, self._wait(line, pending))
        return pending

    def _wait(self, line: _Line, pending: _Pending, *, runs: bool = False) -> _Pending:
        """What stays pending. A DEPBAR with a guard counts only where it is known that it `runs`."""
        control = self._instructions[line.position].control
        wait = control.wait if control else 0
        fallen = self.derived.get(line.position, 0)
        if line.position in self._counted and (runs or line.step.operation.guard is None):
            scoreboard, count, others = self._counted[line.position]
            wait |= others
            if scoreboard is not None:
                fallen |= self.held[scoreboard] & ~(pending[count] if count else 0)
        for scoreboard in members(wait):
            fallen |= self.held[scoreboard]
        return tuple([tokens & ~fallen for tokens in pending]) if fallen & pending[0] else pending

    def _issue(self, line: _Line, pending: _Pending) -> _Pending:
        if self._is_after and self._finishes_all(line):
            return (0,) * len(pending)
        number = self.numbers.get(line.position)
        if number is None or self.stalled >> number & 3:
            return pending
        if len(pending) > 1 and line.step.operation.guard is None:
            kind = self._kinds[self._kind_of[line.position]]
            aged = zip(pending[1:], (0, *pending[1:]), strict=False)
            pending = (pending[0], *[tokens & ~kind | fewer & kind for tokens, fewer in aged])
        issued = self._tracked & 3 << number
        return tuple([tokens | issued for tokens in pending]) if issued else pending


class _Requirements:
    """This works out what the three rules make of A."""

    def __init__(self, boards: _Scoreboards) -> None:
        self._boards = boards
        self._instructions = boards.graph.kernel.instructions
        self._memory = self._strong = self._silent = self._loads = 0
        for line in boards.lines:
            done, step = boards.done(line.position), line.step
            if not _touches_memory(line):
                continue
            self._memory |= done * 3
            self._loads |= done * 3 if step.writes else 0
            self._strong |= done if _is_strong_load(line) else 0
            if (
                not step.writes
                and not step.shape.role.own_lane
                and step.properties.commits is not Copying.PER_THREAD
            ):
                self._silent |= done if step.reads else done * 3
        self._awaitable = reduce(or_, (*boards.held, *boards.derived.values(), boards.stalled))
        self._registers = self._registers_held()
        boards.track(self._awaitable)

    def within(self, block: CodeBlock) -> Iterator[tuple[_Line, int]]:
        previous: _Line | None = None
        last = block.positions[-1] if block.ending is not Ending.FALL else None
        for line, before, after in self._boards.walk(block):
            if not _touches_memory(line):
                continue
            properties = line.step.properties
            wanted = self._silent
            if properties.fence or properties.is_idle:
                wanted |= self._strong
                if previous and _is_shared_load(previous):
                    wanted |= self._boards.done(previous.position)
            if properties.waits_for_scoreboards:
                wanted |= before & self._memory & ~self._loads
            elif before != after and line.position != last:
                wanted |= self._unexplained(line, before)
            if (
                previous
                and previous.position + 1 == line.position != last
                and _are_independent(previous, line)
            ):
                wanted |= self._boards.done(previous.position) & self._strong & self._boards.stalled
            if finished := wanted & self._awaitable & ~after:
                yield line, finished
            previous = line

    def _unexplained(self, line: _Line, pending: int) -> int:
        control, step = self._instructions[line.position].control, line.step
        found = 0
        for scoreboard in members(control.wait if control else 0):
            tokens = pending & self._boards.held[scoreboard]
            for token in members(tokens):
                reads, writes = self._registers[self._boards.lines[token // 2].position]
                if not writes.isdisjoint((*step.reads, *step.writes, step.guard)):
                    break
                if not reads.isdisjoint(step.writes):
                    break
            else:
                found |= tokens & self._memory
        return found

    def _registers_held(self) -> dict[int, tuple[set[int], set[int]]]:
        """What a wait for each instruction frees. ptxas puts a scoreboard on only the last of a run."""
        held = {}
        for lines in self._boards.by_block:
            runs: dict[str, tuple[set[int], set[int]]] = {}
            for line in lines:
                if line.position in self._boards.numbers:
                    control, mnemonic = (
                        self._instructions[line.position].control,
                        line.step.operation.mnemonic,
                    )
                    reads, writes = runs.get(mnemonic, (set(), set()))
                    reads, writes = held[line.position] = (
                        {*reads, *line.step.reads},
                        {*writes, *line.step.writes},
                    )
                    if control and control.write is not None:
                        runs.pop(mnemonic, None)
                    else:
                        runs[mnemonic] = set() if control and control.read is not None else reads, writes
        return held


def check_waits(pairing: Pairing, *, can_drain: bool) -> None:
    """Raises `UnprovedError` if an effect of B may issue while something is pending that A has awaited."""
    old = _Scoreboards(pairing.before, pairing.ignored_before, is_after=False, can_drain=can_drain)
    requirements = _Requirements(old)
    required = [each for block in pairing.before.blocks for each in requirements.within(block)]
    if not required:
        return
    new = _Scoreboards(pairing.after, pairing.ignored_after, is_after=True, can_drain=can_drain)
    partners = pairing.partners

    @cache
    def translate(tokens: int) -> int:
        translated = 0
        for token in members(tokens):
            for partner in partners.get(old.lines[token // 2].position, ()):
                translated |= new.done(partner) << token % 2
        return translated

    new.track(translate(reduce(or_, (tokens for _, tokens in required))))
    pending: dict[int, int] = defaultdict(int)
    for block in pairing.after.blocks:
        for line, _, tokens in new.walk(block):
            pending[line.position] |= tokens
    for line, tokens in required:
        for partner in partners.get(line.position, ()):
            if missed := pending[partner] & translate(tokens):
                awaited = quote(pairing.after.kernel, new.lines[next(members(missed)) // 2].position)
                message = f"B does not wait here for {awaited} to finish, and A does"
                raise UnprovedError("ordering-wait", message, line.position, partner)


def _touches_memory(line: _Line) -> bool:
    return line.is_effect and line.step.shape.role.touches_memory


def _is_strong_load(line: _Line) -> bool:
    properties = line.step.properties
    if properties.is_atomic:
        return not properties.is_reduction
    return bool(line.step.writes) and (properties.is_strong or properties.mbarrier is not None)


def _is_shared_load(line: _Line) -> bool:
    return line.step.properties.is_load and line.step.properties.space in (Space.SHARED, Space.GENERIC)


def _are_independent(first: _Line, second: _Line) -> bool:
    """Whether no register makes the second instruction wait for the first."""
    one, other = first.step, second.step
    return {*one.writes}.isdisjoint((*other.reads, other.guard)) and {*other.writes}.isdisjoint(
        (*one.reads, *one.writes)
    )


def _tokens_that_order(line: _Line) -> int:
    """Of an instruction's two tokens, those on which ptxas orders memory when it uses scoreboards."""
    fence = line.step.properties.fence
    if fence is Fence.PROXY or (line.step.writes and (_is_shared_load(line) or _is_strong_load(line))):
        return 3
    return 2 if fence is Fence.VISIBILITY else 0


def _counted_wait(operation: Operation) -> _CountedWait:
    operands = operation.operands
    scoreboard = next((each.index for each in operands if isinstance(each, Register)), None)
    count = next((each.value for each in operands if isinstance(each, Integer)), 0)
    listed = "".join(each.name for each in operands if isinstance(each, Keyword))
    others = sum(1 << number for number in range(SCOREBOARDS) if str(number) in listed)
    return _CountedWait(scoreboard, count, others)


def _either(left: _Pending, right: _Pending) -> _Pending:
    return tuple(a | b for a, b in zip(left, right, strict=True))
