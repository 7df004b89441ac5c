"""Runs one region of a kernel on expressions, all its paths at once."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, TypeVar, cast

from sassmith.checks.equivalence.blocks import CodeBlock, Ending, is_direct_branch
from sassmith.checks.equivalence.difference import UnprovedError
from sassmith.checks.equivalence.locations import (
    belongs_to_warp,
    holds_truth,
    index_of,
    is_physical_general,
    is_predicate,
)
from sassmith.checks.equivalence.roles import GLOBAL, LANES, SIGNALS
from sassmith.checks.equivalence.simulation.algebra import Case
from sassmith.checks.equivalence.simulation.assumptions import Assumptions
from sassmith.checks.equivalence.simulation.equality import where_sums_agree
from sassmith.checks.equivalence.simulation.expressions import (
    FALSE,
    TRUE,
    Condition,
    Constructor,
    Expression,
    Operator,
    is_undefined,
    walk,
)
from sassmith.checks.equivalence.simulation.integers import residue, width_of
from sassmith.checks.equivalence.simulation.loads import (
    SPLIT_WIDTHS,
    Prefetches,
    is_aligned,
    is_plain_global_load,
    shifted_by,
)
from sassmith.checks.equivalence.simulation.meanings import Meaning, Meanings
from sassmith.checks.equivalence.simulation.regions import END, Regions, Site
from sassmith.checks.equivalence.simulation.traces import (
    HISTORIES,
    SIGNAL_HISTORY,
    Action,
    Activity,
    Departure,
    Parting,
    State,
    Trace,
)
from sassmith.checks.equivalence.steps import ResolvedStep
from sassmith.isa.operands import Memory
from sassmith.isa.reference import Reference
from sassmith.program.instruction import Mark, MarkKind
from sassmith.semantics import BarrierUse, Quorum, Space, named_operands

_Answer = TypeVar("_Answer")
_RELOCATIONS = (MarkKind.RELOCATION, MarkKind.RELOCATION_TYPE)
_MOST_SPELLINGS = 4


@dataclass
class CommonGround:
    """This is what either kernel has made, where the other may make the same in another way."""

    addresses: dict[Expression, list[Expression]] = field(default_factory=dict)
    """The addresses are here by their low words."""
    choices: dict[Case, Expression] = field(default_factory=dict)
    """This has the latest choice of B that had each case."""


class _Line(NamedTuple):
    position: int
    step: ResolvedStep
    meaning: Meaning | None
    """This is None for an instruction that is not pure."""
    names: list[Expression]
    is_simple: bool
    """The instruction is pure and unguarded, names nothing, and writes only the thread's own registers."""


class Runner:
    """A runner runs the regions of one of the two kernels."""

    def __init__(
        self,
        regions: Regions,
        meanings: Meanings,
        common: CommonGround,
        nothing: Assumptions,
        *,
        is_after: bool,
    ) -> None:
        """`nothing` has no facts."""
        self._nothing = nothing
        self._rounds: dict[int, tuple[State, Trace]] = {}
        self.regions = regions
        self.meanings = meanings
        self.algebra = meanings.algebra
        self.common = common
        self.is_after = is_after
        self._lines: dict[CodeBlock, list[_Line]] = {}
        self._labels = regions.graph.kernel.label_positions()

    def run(
        self,
        cut: int,
        state: State,
        given: Assumptions,
        visit: Expression,
        earlier: Trace | None = None,
        *,
        adds_votes: bool = False,
    ) -> Trace:
        """`visit` stands for the set of lanes that run together this time, and is new each time."""
        trace = Trace(cut, state, Counter(earlier.instances if earlier else ()), adds_votes)
        _Passage(self, trace, given, visit).through()
        return trace

    def go_round(self, header: int) -> tuple[State, Trace]:
        """A state with an unknown for each location at a loop's header, and the loop's trace from that."""
        if header not in self._rounds:
            locations = (*HISTORIES, *self.regions.live_at(header))
            state = {each: self.algebra.fresh(each, is_truth=holds_truth(each)) for each in locations}
            self._rounds[header] = state, self.run(header, state, self._nothing, self.algebra.fresh("lanes"))
        return self._rounds[header]

    def written_in(self, header: int) -> set[int]:
        """The registers and histories that a loop may write."""
        regions, found = self.regions, set[int]()
        for block in (regions.sites[site].block for site in regions.flow.loops[header]):
            found.update(
                each for position in block.positions for each in regions.graph.steps[position].writes
            )
            for line in self.lines_of(block):
                found.update(() if line.position in regions.ignored else _histories_of(line.step)[1])
        return found

    def note_addresses(self, values: Iterable[Expression]) -> None:
        """Makes the spellings of the addresses in values that were loaded earlier the usual ones."""
        for each in walk(values):
            if width_of(each) == 64:
                known = self.common.addresses.setdefault(self.algebra.sum(residue(each)), [])
                known += [each] * (each not in known)

    def junk(self, location: int) -> Expression:
        """What a register holds that nothing has written. Only A's may be anything at all."""
        return self.algebra.fresh(location, is_truth=holds_truth(location), is_undefined=True)

    def unproved(self, rule: str, message: str, position: int) -> UnprovedError:
        return UnprovedError(rule, message, *((None, position) if self.is_after else (position, None)))

    def code_address(self, position: int) -> Expression:
        return self.algebra.make(Constructor.UNKNOWN, ("code", self.is_after, position))

    def lines_of(self, block: CodeBlock) -> list[_Line]:
        """The block's instructions, without the one that ends it by a transfer of control."""
        if block not in self._lines:
            graph = self.regions.graph
            lines = self._lines[block] = []
            is_transfer = block.ending not in (Ending.FALL, Ending.BOUNDARY)
            for position in block.positions[: -1 if is_transfer else None]:
                step, marks = graph.steps[position], graph.kernel.instructions[position].marks
                is_pure = step.shape.role.pure
                if not is_pure and is_direct_branch(step):
                    continue
                names = [self._address(position, each) for each in step.names]
                relocations = (
                    [self._relocation(each) for each in marks if each.kind in _RELOCATIONS] if marks else []
                )
                meaning = (
                    self.meanings.of_arithmetic(step, is_relocated=bool(relocations)) if is_pure else None
                )
                is_simple = is_pure and not (
                    names or relocations or step.operation.guard or any(map(belongs_to_warp, step.writes))
                )
                lines.append(_Line(position, step, meaning, names + relocations, is_simple))
        return self._lines[block]

    def _relocation(self, mark: Mark) -> Expression:
        is_local = any(isinstance(each, str) and self.regions.graph.is_label(each) for each in mark.values)
        return self.algebra.make(Constructor.UNKNOWN, (mark, is_local and self.is_after))

    def _address(self, position: int, reference: Reference) -> Expression:
        graph = self.regions.graph
        target = self._labels.get(reference.name)
        if target is not None and graph.steps[position].shape.role.boundary:
            # A BSSY or a collective names the place after its end, which is the same wherever that is.
            ending = graph.steps[target - 1].properties
            is_end = ending.closes_collective or ending.convergence is BarrierUse.GATHERS
            return self.algebra.make(Constructor.UNKNOWN, ("end", is_end))
        if target is not None and reference is Reference(reference.name):
            return self.code_address(target)
        is_local = graph.is_label(reference.name) or bool(reference.label)
        return self.algebra.make(Constructor.UNKNOWN, (reference, is_local and self.is_after))


class _Passage:
    """This is one run through a region."""

    def __init__(self, runner: Runner, trace: Trace, given: Assumptions, visit: Expression) -> None:
        self._runner, self._regions, self._algebra = runner, runner.regions, runner.algebra
        self._trace, self._given, self._visit = trace, given, visit
        self._reached = {trace.cut: TRUE}
        self._relative: dict[int, Condition] = {}
        """This has the condition that a thread gets to each site from its immediate dominator."""
        self._prefetches = Prefetches(runner.algebra)

    def through(self) -> None:
        algebra, regions, cut = self._algebra, self._regions, self._trace.cut
        arriving: dict[int, list[tuple[int, Condition, State]]] = {}
        for number in regions.members[cut]:
            if number != cut and number not in arriving:
                continue
            state = self._trace.start if number == cut else self._join(number, arriving.pop(number))
            site, reached = regions.sites[number], self._reached[number]
            if site.calls and site.block is site.calls[-1].callees[0]:
                state = self._as_arguments(state, number)
            if lines := self._runner.lines_of(site.block):
                state = dict(state)
                self._execute(lines, state, reached)
            taken = self._transfer(number, site, state)
            for successor, condition in zip(site.successors, (taken, algebra.negation(taken)), strict=False):
                if condition is FALSE:
                    continue
                if successor == END or successor in regions.members:
                    where = algebra.both(condition, reached)
                    left = self._exit(site, state, where) if successor == END else state
                    self._trace.departures.append(Departure(successor, where, left))
                else:
                    arriving.setdefault(successor, []).append((number, condition, state))
        self._trace.actions += self._prefetches.unjustified()

    def _as_arguments(self, state: State, entry: int) -> State:
        """The state with what a subroutine reads simplified by the condition of its call.

        It is then built alike whether a branch or a guard has kept other threads from making the arguments.
        """
        known, read = self._algebra.cube_of(self._reached[entry]), self._regions.read_by_subroutine(entry)
        return state | {at: self._algebra.restrict(state[at], known) for at in read if at in state}

    def _join(self, number: int, edges: list[tuple[int, Condition, State]]) -> State:
        algebra, dominators = self._algebra, self._regions.flow.dominators
        conditions, anywhere = [], FALSE
        for source, condition, _ in edges:
            while source != dominators[number]:
                condition, source = algebra.both(condition, self._relative[source]), dominators[source]
            conditions.append(condition)
            anywhere = algebra.either(anywhere, condition)
        self._relative[number] = anywhere
        self._reached[number] = algebra.both(anywhere, self._reached[dominators[number]])
        first = edges[0][2]
        if len(edges) == 1:
            return first
        conditions = [algebra.constrain(each, anywhere) for each in conditions]
        differing = {location for _, _, other in edges[1:] for location, _ in other.items() ^ first.items()}
        state = dict(first)
        for location in sorted(differing.intersection((*HISTORIES, *self._regions.live_at(number)))):
            values = (each[location] for _, _, each in edges)
            cases = list(zip(conditions, values, strict=True))
            state[location] = self._as_in_b(cases, self._merge(cases))
            differing.remove(location)
        for location in differing:
            state.pop(location, None)
        return state

    def _merge(self, cases: list[Case]) -> Expression:
        """The choice among values that meet, or of a general computation and a short cut of it, the first."""
        algebra, solver = self._algebra, self._given.solver
        cases = algebra.grouped(cases)
        for (_, general), (where, special) in (cases, cases[::-1]) if len(cases) == 2 else ():
            if general.support & where.tested:
                where = algebra.tidy(where)
                one, other = algebra.restrict(general, where), algebra.restrict(special, where)
                is_same = (
                    solver.may_be_equal(one, other)
                    and algebra.without(where, solver.equalities[False].where_equal(one, other)) is FALSE
                )
                if is_same:
                    return general
        return algebra.choose(cases)

    def _transfer(self, number: int, site: Site, state: State) -> Condition:
        """The condition that a thread goes on to the site's first successor."""
        block = site.block
        if block.ending in (Ending.FALL, Ending.BOUNDARY):
            return TRUE
        algebra, position = self._algebra, block.positions[-1]
        step = self._regions.graph.steps[position]
        reads, condition = [state[location] for location in step.reads], self._guard(step, state)
        if step.properties.is_cross_lane and not _is_agreed(step):
            operator, sources = self._runner.meanings.of_effect(step)
            arguments = [
                *(source(reads) for source in sources),
                condition,
                *map(state.__getitem__, HISTORIES),
            ]
            agreed = self._across_lanes(operator, arguments)
            self._trace.actions.append(Action(Activity.EXCHANGE, position, self._reached[number], agreed))
            condition = algebra.condition(agreed)
        else:
            for operand in filter(is_predicate, step.shape.distinct.operands):
                condition = algebra.both(condition, self._runner.meanings.truth(step.shape, operand)(reads))
            if block.ending is Ending.RETURN:
                self._check_return(site, step, state)
            elif block.ending is Ending.BRANCH and not _is_plain_branch(step):
                raise self._runner.unproved(
                    "not-understood", "this kind of branch cannot be followed", position
                )
        if len(site.successors) == 1:
            return TRUE
        first_arm = algebra.negation(condition) if block.ending is Ending.RETURN else condition
        self._trace.partings.append(Parting(block, self._reached[number], first_arm))
        if number not in self._regions.forks:
            return condition
        reached = self._reached[number]
        return self._ask(lambda given: _decided(given, condition, reached))

    def _ask(self, question: Callable[[Assumptions], _Answer]) -> _Answer:
        answer = question(self._given)
        self._trace.questions.append((question, answer))
        return answer

    def _check_return(self, site: Site, step: ResolvedStep, state: State) -> None:
        expected = [self._runner.code_address(site.calls[-1].positions[-1] + 1), self._algebra.number(0)]
        is_relative = not step.properties.is_absolute and step.names == [
            Reference(self._regions.graph.kernel.name)
        ]
        if not is_relative or [state[location] for location in step.reads_of("base")] != expected:
            message = "this is not shown to return to its caller"
            raise self._runner.unproved("control-flow", message, site.block.positions[-1])

    def _exit(self, site: Site, state: State, condition: Condition) -> State:
        position = site.block.positions[-1]
        operation = self._regions.graph.steps[position].operation
        operands = tuple(each for each in operation.operands if not is_predicate(each))
        operator = self._runner.meanings.operator(
            (operation.mnemonic, operation.modifiers, operands, operation.hidden)
        )
        ended = operator.apply([state[SIGNAL_HISTORY]])
        self._trace.actions.append(Action(Activity.EFFECT, position, condition, ended))
        return {location: state[location] for location in HISTORIES} | {SIGNAL_HISTORY: ended}

    def _guard(self, step: ResolvedStep, state: State) -> Condition:
        guard = TRUE if step.guard is None else cast(Condition, state[step.guard])
        return self._algebra.negation(guard) if step.negated else guard

    def _execute(self, lines: list[_Line], state: State, reached: Condition) -> None:
        for line in lines:
            position, step, meaning, names, is_simple = line
            if is_simple:
                assert meaning is not None
                state.update(zip(step.writes, meaning([state[each] for each in step.reads]), strict=True))
            elif position in self._regions.ignored:
                state.update({location: self._runner.junk(location) for location in step.writes})
            elif meaning is None:
                self._act(line, state, reached)
            elif (guard := self._guard(step, state)) is not FALSE:
                self._write(
                    line, state, reached, guard, meaning([*[state[each] for each in step.reads], *names])
                )

    def _write(
        self, line: _Line, state: State, reached: Condition, guard: Condition, results: Sequence[Expression]
    ) -> None:
        algebra, step = self._algebra, line.step
        for location, result in zip(step.writes, results, strict=True):
            where = guard
            if belongs_to_warp(location) and step.guard is not None and not belongs_to_warp(step.guard):
                # One thread's guard writes the register for all.
                some = self._across_lanes(self._runner.meanings.operator("some"), [guard])
                self._trace.actions.append(Action(Activity.EXCHANGE, line.position, reached, some))
                where = algebra.condition(some)
            if where is not TRUE:
                # A register that is not live has no value, and nothing that matters may depend on it.
                old = state.get(location) or algebra.fresh(location, is_truth=holds_truth(location))
                cases = [(where, result), (algebra.negation(where), old)]
                result = self._as_in_b(cases, algebra.choose_by(where, result, old))
            state[location] = result
            if belongs_to_warp(location):
                self._trace.warp_writes.append((line.position, location, result))

    def _as_in_b(self, cases: list[Case], choice: Expression) -> Expression:
        """The choice, or for one of A with an undefined case, one of B that agrees with it in the others."""
        known, restrict = self._runner.common.choices, self._algebra.restrict
        if self._runner.is_after:
            known.update(dict.fromkeys(cases, choice))
            return choice
        defined = [case for case in cases if not is_undefined(case[1])]
        other = known.get(defined[0]) if 0 < len(defined) < len(cases) else None
        if other and all(restrict(other, where) is restrict(value, where) for where, value in defined):
            return other
        return choice

    def _act(self, line: _Line, state: State, reached: Condition) -> None:
        algebra, meanings, (position, step, _, names, _) = self._algebra, self._runner.meanings, line
        role, properties, guard = step.shape.role, step.shape.properties, self._guard(step, state)
        reads = [state[location] for location in step.reads]
        if properties.broadcasts and len(reads) == len(step.writes) == 1 and _is_constant(reads[0]):
            return self._write(line, state, reached, guard, reads)
        if _is_plain_vote(step):
            return self._vote(line, state, reached)
        if properties.is_load and guard.rank >= 0 and self._trace.cut in self._regions.innermost:
            # A load for the next iteration is guarded by its test, which an unrolled loop's guard implies.
            guard = self._given.at_the_cut_point(guard)
        operator, sources = meanings.of_effect(step)
        read, written = _histories_of(step)
        arguments = [source(reads) for source in sources]
        # An access that never runs is there for the sake of its neighbours' timing, so it stays.
        is_idle = step.guard is None and step.negated
        where = reached if is_idle or not role.own_lane else algebra.both(guard, reached)
        if where is FALSE:
            return None
        if role.own_lane:
            arguments = self._with_usual_addresses(arguments, where)
        is_plain_load = is_plain_global_load(step) and not (is_idle or names)
        arguments += (*names, *(state[each] for each in (*read, *written)))
        if role.own_lane and not is_idle:
            whole = algebra.restrict(operator.apply(arguments), guard, may_be_lazy=True)
        else:
            whole = self._across_lanes(operator, [*arguments, guard])
        action = Action(_activity_of(step, whole), position, where, whole)
        if is_plain_load and any(width_of(each) == 64 for each in arguments):
            words = self._load(step, action, arguments, state, guard)
            return self._write(line, state, reached, guard, words)
        self._trace.actions.append(action)
        for location in written:
            is_guarded = whole.constructor is not Constructor.ACROSS_LANES
            state[location] = algebra.choose_by(guard, whole, state[location]) if is_guarded else whole
        self._write(line, state, reached, guard, meanings.results(step, whole))
        if self._runner.is_after and (limit := step.register_limit):
            lost = [
                each for each in state if each >= 0 and is_physical_general(each) and index_of(each) >= limit
            ]
            state.update({location: algebra.fresh(location) for location in lost})
        return None

    def _load(
        self, step: ResolvedStep, action: Action, arguments: list[Expression], state: State, guard: Condition
    ) -> list[Expression]:
        """Records a plain load of global memory, and returns its words.

        A wide load is the loads of its words, and an action of its own that stands for its alignment.
        """
        algebra, actions, width = self._algebra, self._trace.actions, step.properties.width
        if self._runner.is_after:
            place = (*arguments[:-1], state[HISTORIES[-1]])
            if not step.writes:
                self._prefetches.add(place, width, action)
                return []
            self._prefetches.justify(place, width, action.condition)
        if width not in SPLIT_WIDTHS or not step.writes:
            actions.append(action)
            return self._runner.meanings.results(step, action.expression) if step.writes else []
        (address,) = (each for each in arguments if width_of(each) == 64)
        if not (self._runner.is_after and is_aligned(self._given, action.condition, address, width)):
            actions.append(action)
        operator, words = self._runner.meanings.of_word(step), []
        for offset in range(0, width, 4):
            moved = self._usual_address(shifted_by(algebra, address, offset), action.condition)
            word = operator.apply([moved if each is address else each for each in arguments])
            words.append(algebra.restrict(word, guard, may_be_lazy=True))
            actions.append(action._replace(expression=words[-1]))
        return words

    def _with_usual_addresses(self, arguments: list[Expression], where: Condition) -> list[Expression]:
        return [self._usual_address(each, where) if width_of(each) == 64 else each for each in arguments]

    def _vote(self, line: _Line, state: State, reached: Condition) -> None:
        """A vote of all implies its source, and the source implies a vote of any."""
        algebra, meanings, step = self._algebra, self._runner.meanings, line.step
        operand = step.shape.distinct.operands[named_operands(step.operation)["p"]]
        own = meanings.truth(step.shape, operand)([state[location] for location in step.reads])
        guard = self._guard(step, state)
        if self._trace.adds_votes:
            others = algebra.fresh(step.properties.quorum)
        else:
            history = state[HISTORIES[LANES]]
            others = self._across_lanes(meanings.operator(step.properties.quorum), [own, guard, history])
            self._trace.actions.append(Action(Activity.VOTE, line.position, reached, others))
        connect = algebra.both if step.properties.quorum is Quorum.ALL else algebra.either
        self._write(line, state, reached, guard, [connect(algebra.condition(others), own)])

    def _across_lanes(self, operator: Operator, arguments: list[Expression]) -> Expression:
        key = operator, tuple(arguments)
        self._trace.instances[key] += 1
        label = operator, self._trace.instances[key]
        return self._algebra.make(Constructor.ACROSS_LANES, label, (*arguments, self._visit))

    def _usual_address(self, address: Expression, where: Condition) -> Expression:
        """The first spelling that either kernel had for an address, of those that differ only in wraps."""
        known = self._runner.common.addresses.setdefault(self._algebra.sum(residue(address)), [])
        for other in known[-_MOST_SPELLINGS:]:
            if other is address:
                return address
            if self._ask(lambda given, other=other: _are_one(given, where, other, address)):  # type: ignore[misc]
                return other
        known.append(address)
        return address


def _are_one(given: Assumptions, where: Condition, first: Expression, second: Expression) -> bool:
    agree = where_sums_agree(given.algebra, first, second)
    return agree is not FALSE and (
        given.implies(agree) or (where is not TRUE and given.plus(where).implies(agree))
    )


def _decided(given: Assumptions, condition: Condition, reached: Condition) -> Condition:
    if given.contradicts(given.algebra.both(reached, condition)):
        return FALSE
    return TRUE if given.contradicts(given.algebra.without(reached, condition)) else condition


def _is_agreed(step: ResolvedStep) -> bool:
    """Whether a branch that needs all lanes to agree has only uniform predicates, so that they do."""
    sources = step.reads if step.guard is None else (*step.reads, step.guard)
    return not step.properties.tests_divergence and all(map(belongs_to_warp, sources))


def _is_plain_branch(step: ResolvedStep) -> bool:
    has_only_predicates = all(map(holds_truth, step.reads)) and not step.operation.hidden
    return has_only_predicates and (not is_direct_branch(step) or step.operation.modifiers in ((), ("U",)))


def _is_plain_vote(step: ResolvedStep) -> bool:
    has_one_truth = len(step.writes) == 1 and holds_truth(step.writes[0]) and not step.operation.hidden
    return step.properties.quorum in (Quorum.ALL, Quorum.ANY) and has_one_truth


def _is_constant(value: Expression) -> bool:
    """Whether the value is a number or a word of a constant bank, which every lane has alike."""
    return not value.arguments and (value.constructor is Constructor.SUM or isinstance(value.label, Memory))


def _histories_of(step: ResolvedStep) -> tuple[list[int], list[int]]:
    """The locations of the histories that an instruction only reads, and of those that it writes."""
    role, properties = step.shape.role, step.shape.properties
    read, written = [HISTORIES[each] for each in role.reads], [HISTORIES[each] for each in role.writes]
    if properties.is_read_only and not written:
        return [HISTORIES[-1]], []
    is_plain_store = properties.is_store and not properties.is_strong
    return read, [*written, HISTORIES[-1]] if GLOBAL in role.writes and not is_plain_store else written


def _activity_of(step: ResolvedStep, whole: Expression) -> Activity:
    role, properties = step.shape.role, step.shape.properties
    is_own = whole.constructor is not Constructor.ACROSS_LANES
    if not role.writes:
        return Activity.LOAD if is_own else Activity.EXCHANGE
    is_shared_load = properties.is_load and properties.space is Space.SHARED and role.writes == (SIGNALS,)
    return Activity.SHARED_LOAD if is_shared_load and is_own and not properties.is_strong else Activity.EFFECT
