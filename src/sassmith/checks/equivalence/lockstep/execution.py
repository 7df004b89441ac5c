"""Runs a kernel on symbols, once through each block."""

from __future__ import annotations

from collections.abc import Callable, Collection, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from sassmith.checks.equivalence.blocks import BlockGraph, CodeBlock, Ending, is_direct_branch, values_named
from sassmith.checks.equivalence.locations import (
    belongs_to_warp,
    index_of,
    is_physical_general,
    is_predicate,
    location_of,
    stack_slot,
)
from sassmith.checks.equivalence.lockstep.identities import low_word_of
from sassmith.checks.equivalence.lockstep.values import SymbolicValue, ValueKind, constant_in, simplify
from sassmith.checks.equivalence.roles import SPACES
from sassmith.checks.equivalence.steps import ResolvedStep
from sassmith.isa.operands import Memory, RegisterFile
from sassmith.isa.reference import Reference
from sassmith.program.graph import reach
from sassmith.program.instruction import MarkKind
from sassmith.semantics import is_misaligned_load

CALL_INPUTS = tuple(location_of(RegisterFile.GENERAL, index) for index in (1, *range(4, 16), 20, 21))
"""A call passes the stack pointer, the arguments and the return address, as ptxas 13.0 compiles it."""

_BANK_BYTES = 1 << 16
_State = dict[int, SymbolicValue]
_RELOCATIONS = (MarkKind.RELOCATION, MarkKind.RELOCATION_TYPE)


class EffectPlace(NamedTuple):
    """This says where an instruction that is not pure stands."""

    block: int
    order: tuple[int, ...]
    """This counts the block's earlier writes of each space that the instruction writes, then reads."""
    guarded: bool
    negated: bool


class ExecutedStep(NamedTuple):
    """This is one instruction of one block, with what it computes."""

    position: int
    step: ResolvedStep
    value: SymbolicValue | None
    """This is None for a copy, and for an instruction that does nothing."""
    results: list[SymbolicValue]


@dataclass(frozen=True)
class Setting:
    constants: dict[Hashable, SymbolicValue]
    """Both kernels share these."""
    mentioned: Collection[int]
    """These are the registers that either kernel uses."""
    slots: Mapping[int, int] = field(default_factory=dict)
    """This has, by position, the stack offset of each load or store that is only a copy."""
    ignored: Collection[int] = ()
    """These are the positions of NOPs that order nothing."""
    loses_values: bool = False
    """Values die with a last-use load or a lower register limit. That is safe to assume only of B."""
    revisions: Sequence[Callable[[SymbolicValue], None]] = ()
    """These may change each value's form or outline before later values are made from it."""


def slot_words(step: ResolvedStep) -> int:
    return max(step.properties.width // 4, 1)


class Execution:
    def __init__(self, graph: BlockGraph, setting: Setting) -> None:
        self.graph = graph
        self.values: list[SymbolicValue] = []
        self.events: list[list[ExecutedStep]] = [[] for _ in graph.blocks]
        self.placed: list[list[SymbolicValue]] = [[] for _ in graph.blocks]
        """These are each block's instructions that are not pure."""
        self.copies = {*setting.slots, *setting.ignored}
        """At these positions stand instructions that are not pure, and are no effects here."""
        self._setting = setting
        self._starts: dict[CodeBlock, _State] = {}
        self._ends: dict[CodeBlock, _State] = {}
        self._initial: dict[tuple[int, int], SymbolicValue] = {}
        self._unfinished: dict[SymbolicValue, tuple[list[CodeBlock], int]] = {}
        self._of_the_warp: list[SymbolicValue] = []
        self._needed: set[SymbolicValue] = set()
        self._lost = SymbolicValue(ValueKind.UNDEFINED, None, [])
        self._written = {block: self._written_in(block) for block in graph.blocks}
        self.changed_by = self._changed_by_routines()
        """This has, for each routine, the locations that a call of it may change."""
        for blocks in graph.routines.values():
            for block in blocks:
                self._run(block)
        self._finish([*(value for placed in self.placed for value in placed), *self._of_the_warp])
        self.values = [value for value in self.values if value in self._needed]
        simplify(self.values, setting.revisions)

    def value_at_start(self, block: CodeBlock, location: int) -> SymbolicValue:
        count = len(self.values)
        value = self._read(self._starts[block], block, location)
        self._finish(self.values[count:])
        for fresh in self.values[count:]:
            fresh.arguments = [argument.same for argument in fresh.arguments]
        return value.same

    def bank_word(self, bank: int, offset: int) -> SymbolicValue:
        return self._constant("bank", bank, None, offset)

    def _new(
        self,
        kind: ValueKind,
        label: Hashable,
        arguments: list[SymbolicValue],
        block: CodeBlock,
        position: int | None = None,
    ) -> SymbolicValue:
        value = SymbolicValue(kind, label, arguments, block.number, position)
        self.values.append(value)
        return value

    def _constant(self, *key: Hashable) -> SymbolicValue:
        return constant_in(self._setting.constants, *key)

    def _address(self, reference: Reference) -> SymbolicValue:
        graph, name = self.graph, reference.name
        target = ("label", graph.meaning(name)) if graph.is_label(name) else name
        label = reference.label and graph.meaning(reference.label)
        return self._constant("address", target, reference.part, reference.addend, label)

    def _read(self, state: _State, block: CodeBlock, location: int) -> SymbolicValue:
        return state.get(location) or self._initially(block.routine, location)

    def _initially(self, routine: int, location: int) -> SymbolicValue:
        if (routine, location) not in self._initial:
            if routine:
                callers = self.graph.calls[routine]
                value = self._gathered(
                    ValueKind.LINK, "argument", self.graph.blocks[routine], callers, location
                )
            elif self.graph.kernel.entry:
                value = SymbolicValue(ValueKind.UNDEFINED, location, [])
            else:
                value = self._constant("initial", location)
            self._initial[routine, location] = value
        return self._initial[routine, location]

    def _gathered(
        self, kind: ValueKind, what: str, block: CodeBlock, sources: list[CodeBlock], location: int
    ) -> SymbolicValue:
        """What the location holds at the end of each source. They are looked up when all have run."""
        value = self._new(kind, (what, block.number), [], block)
        self._unfinished[value] = sources, location
        if belongs_to_warp(location):
            self._of_the_warp.append(value)
        return value

    def _finish(self, waiting: list[SymbolicValue]) -> None:
        """Looks up what was gathered for these values and for all that they need. Most merges are dead."""
        while waiting:
            value = waiting.pop()
            if value not in self._needed:
                self._needed.add(value)
                if value in self._unfinished:
                    sources, location = self._unfinished.pop(value)
                    value.arguments = [self._read(self._ends[source], source, location) for source in sources]
                waiting += value.arguments if value.guard is None else (*value.arguments, value.guard)

    def _written_in(self, block: CodeBlock) -> set[int]:
        written = set(self._setting.mentioned) if block.ending is Ending.EXTERNAL else set()
        for position in block.positions:
            step = self.graph.steps[position]
            written.update(step.writes)
            if position in self._setting.slots:
                written.update(self._slots(position, step))
        if block.ending is Ending.BOUNDARY:
            written.update(self._given_up(self.graph.steps[block.positions[-1]]))
        return written

    def _changed_by_routines(self) -> dict[int, set[int]]:
        changed: dict[int, set[int]] = {routine: set() for routine in self.graph.routines}
        for block, written in self._written.items():
            changed[block.routine] |= written
        changed = {
            routine: set().union(*(changed[each] for each in reach(self.graph.callees, [routine])))
            for routine in changed
        }
        for routine, calls in self.graph.calls.items():
            for call in calls:
                self._written[call] |= changed[routine]
        return changed

    def _slots(self, position: int, step: ResolvedStep) -> list[int]:
        return [stack_slot(self._setting.slots[position] + 4 * word) for word in range(slot_words(step))]

    def _given_up(self, step: ResolvedStep) -> list[int]:
        limit = step.register_limit
        if limit is None or not self._setting.loses_values:
            return []
        return [
            each for each in self._setting.mentioned if is_physical_general(each) and index_of(each) >= limit
        ]

    def _enter(self, block: CodeBlock) -> _State:
        if len(block.predecessors) != 1:
            return self._merge(block) if block.predecessors else {}
        (source,) = block.predecessors
        state = self._ends[source]
        if source.ending not in (Ending.CALL, Ending.EXTERNAL) or block is not source.successors[0]:
            return state
        state = dict(state)
        if source.ending is Ending.EXTERNAL:
            # Which registers the callee sets, keeps or spoils is not known, so each has to be the same one.
            call = self.placed[source.number][-1]
            for location in self._setting.mentioned:
                old = self._read(state, block, location)
                state[location] = self._new(
                    ValueKind.LINK, ("left", location), [call, old], block, call.position
                )
        else:
            routines = [self.graph.routines[callee.number] for callee in source.callees]
            returns = [each for blocks in routines for each in blocks if each.ending is Ending.RETURN]
            for location in set().union(*(self.changed_by[callee.number] for callee in source.callees)):
                state[location] = self._gathered(ValueKind.LINK, "result", block, returns, location)
        return state

    def _merge(self, block: CodeBlock) -> _State:
        first, *others = (self._ends[source] for source in block.predecessors if source in self._ends)
        differing = {location for other in others for location, _ in other.items() ^ first.items()}
        differing.update(self._written_round(block))
        state = dict(first)
        for location in differing:
            state[location] = self._gathered(ValueKind.MERGE, "merge", block, block.predecessors, location)
        return state

    def _written_round(self, header: CodeBlock) -> set[int]:
        """All that may be written on the way back to the head of a loop."""
        waiting = [source for source in header.predecessors if source not in self._ends]
        if not waiting:
            return set()
        body = {header, *waiting}
        while waiting:
            block = waiting.pop()
            if not block.predecessors:  # the loop has a second way in
                return self.changed_by[header.routine]
            if block is not header:
                waiting += (source for source in block.predecessors if source not in body)
                body.update(block.predecessors)
        return set().union(*(self._written[block] for block in body))

    def _run(self, block: CodeBlock) -> None:
        state = self._starts[block] = self._enter(block)
        if block.positions:
            state = dict(state)
        counts = [0] * len(SPACES)
        steps, setting = self.graph.steps, self._setting
        for position in block.positions:
            step = steps[position]
            value: SymbolicValue | None = None
            results: list[SymbolicValue] = []
            targets: Iterable[int] = step.writes
            never_runs = step.negated and step.guard is None
            is_last = position == block.positions[-1] and block.ending is not Ending.FALL
            guard = None if step.guard is None else self._read(state, block, step.guard)
            if position in setting.slots:
                targets, results = self._move_slots(state, block, position, step)
            elif step.shape.move is not None and not self._relocations(position):
                results = self._copy(state, block, step)
            elif (step.shape.properties.loads_constant or step.shape.properties.broadcasts) and (
                known := self._known_constant(state, block, position)
            ):
                results = known
                self.copies.add(position)
            elif position not in setting.ignored and (is_last or not is_direct_branch(step)):
                value = self._apply(state, block, position, guard, counts, block.ending if is_last else None)
                results = [value] * len(step.writes)
                if len(results) > 1:
                    results = [
                        self._new(ValueKind.PART, n, [value], block, position) for n in range(len(results))
                    ]
                    results[0] = self._low_word(value, block) or results[0]
            if never_runs:
                results = []
            elif guard is None:
                state.update(zip(targets, results, strict=False))
            else:
                for location, result in zip(targets, results, strict=False):
                    state[location] = self._guarded(state, block, position, guard, location, result)
            if any(map(belongs_to_warp, step.writes)):
                self._of_the_warp += (*results, *(state[each] for each in step.writes if each in state))
            self.events[block.number].append(ExecutedStep(position, step, value, results))
        if block.ending is Ending.BOUNDARY:
            state.update(dict.fromkeys(self._given_up(steps[block.positions[-1]]), self._lost))
        self._ends[block] = state

    def _low_word(self, product: SymbolicValue, block: CodeBlock) -> SymbolicValue | None:
        """The low word of a wide product, as the plain product of the same factors."""
        assert product.step is not None
        step = low_word_of(product.step)
        if step is None or len(product.arguments) != len(step.reads):
            return None
        low = self._new(
            ValueKind.INSTRUCTION, step.shape.label, list(product.arguments), block, product.position
        )
        low.step, low.guard, low.place = step, product.guard, product.place
        return low

    def _guarded(
        self,
        state: _State,
        block: CodeBlock,
        position: int,
        guard: SymbolicValue,
        location: int,
        new: SymbolicValue,
    ) -> SymbolicValue:
        step = self.graph.steps[position]
        old = self._read(state, block, location)
        if belongs_to_warp(location) and not belongs_to_warp(step.guard or 0):
            # One thread's guard writes the register for all, so this is no choice that a thread makes.
            return self._new(
                ValueKind.LINK, ("some", step.negated, block.number), [guard, new, old], block, position
            )
        arms = [old, new] if step.negated else [new, old]
        return self._new(ValueKind.CHOICE, None, [guard, *arms], block, position)

    def _copy(self, state: _State, block: CodeBlock, step: ResolvedStep) -> list[SymbolicValue]:
        assert step.shape.move is not None
        (copied, constant), count = step.shape.move, len(step.writes)
        if copied is None:
            kind = "truth" if is_predicate(step.operation.operands[0]) else "number"
            return [self._constant(kind, constant)] * count
        source = step.operation.operands[copied]
        if isinstance(source, Reference):
            return [self._address(source)] * count
        if isinstance(source, Memory):
            base, offset = (None, source.offset) if isinstance(source.offset, int) else (source.offset, 0)
            # A symbol's alignment is not known, so only loads of one width are sure to agree.
            address = base and (self._address(base), count)
            return [self._constant("bank", source.selector, address, offset + 4 * n) for n in range(count)]
        words = zip(step.shape.reads, step.reads, strict=True)
        return [self._read(state, block, next(at for word, at in words if word.operand == copied))] * count

    def _known_constant(self, state: _State, block: CodeBlock, position: int) -> list[SymbolicValue]:
        """The results of a broadcast of a constant, or of a load from a bank at a constant index, if any."""
        step = self.graph.steps[position]
        properties, operands = step.properties, step.operation.operands
        if len(step.reads) != 1 or len(operands) != 2 or step.operation.hidden or self._relocations(position):
            return []
        source, address = self._read(state, block, step.reads[0]), operands[1]
        if source.kind is not ValueKind.CONSTANT or not isinstance(source.label, tuple):
            return []
        if properties.broadcasts:
            return [source] if source.label[0] in ("bank", "number") and len(step.writes) == 1 else []
        is_plain = step.operation.modifiers in ((), ("64",))
        if not is_plain or source.label[0] != "number" or not isinstance(address, Memory):
            return []
        if not (address.base and isinstance(address.selector, int) and isinstance(address.offset, int)):
            return []
        offset = address.offset + source.label[1]
        if not 0 <= offset < _BANK_BYTES or is_misaligned_load(step.operation, source.label[1]):
            return []
        return [self.bank_word(address.selector, offset + 4 * n) for n in range(len(step.writes))]

    def _move_slots(
        self, state: _State, block: CodeBlock, position: int, step: ResolvedStep
    ) -> tuple[list[int], list[SymbolicValue]]:
        slots = self._slots(position, step)
        if step.properties.is_store:
            words = zip(step.shape.reads, step.reads, strict=True)
            stored = [self._read(state, block, location) for word, location in words if word.operand == 1]
            return slots, stored or [self._constant("number", 0)] * len(slots)
        loaded = [self._read(state, block, slot) for slot in slots][: len(step.writes)]
        if step.properties.is_last_use and self._setting.loses_values:
            return step.writes + slots, loaded + [self._lost] * len(slots)
        return step.writes, loaded

    def _relocations(self, position: int) -> list[SymbolicValue]:
        graph = self.graph
        return [
            self._constant(
                mark.kind,
                *(
                    graph.meaning(each) if isinstance(each, str) and graph.is_label(each) else each
                    for each in mark.values
                ),
            )
            for mark in graph.kernel.instructions[position].marks
            if mark.kind in _RELOCATIONS
        ]

    def _apply(
        self,
        state: _State,
        block: CodeBlock,
        position: int,
        guard: SymbolicValue | None,
        counts: list[int],
        ending: Ending | None,
    ) -> SymbolicValue:
        step = self.graph.steps[position]
        role, routine = step.shape.role, block.routine
        arguments = [state.get(location) or self._initially(routine, location) for location in step.reads]
        if step.names:
            arguments += map(self._address, values_named(step, ending))
        if self.graph.kernel.instructions[position].marks:
            arguments += self._relocations(position)
        value = self._new(ValueKind.INSTRUCTION, step.shape.label, arguments, block, position)
        value.step = step
        value.guard = guard if role.own_lane else None
        if role.pure:
            # The uniform datapath needs the warp together, which it may not be in another block.
            is_uniform = step.writes and belongs_to_warp(step.writes[0])
            value.place = block.number if is_uniform else self.graph.regions[block.number]
            return value
        if guard is not None:
            arguments.append(guard)
        if ending is Ending.EXTERNAL:
            inputs = [self._read(state, block, location) for location in CALL_INPUTS]
            arguments += (
                self._new(ValueKind.LINK, ("passed", at), [each], block, position)
                for at, each in zip(CALL_INPUTS, inputs, strict=True)
            )
        elif ending is Ending.RETURN and not routine:
            for location in sorted(self._setting.mentioned):
                held = self._read(state, block, location)
                arguments.append(self._new(ValueKind.LINK, ("returned", location), [held], block, position))
        order = tuple(counts[space] for space in (*role.writes, *role.reads))
        value.place = EffectPlace(block.number, order, guard is not None, step.negated)
        for space in role.writes:
            counts[space] += 1
        self.placed[block.number].append(value)
        return value
