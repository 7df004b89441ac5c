"""Gives every value a physical register. It moves no instruction, and never spills."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Container, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from random import Random

from sassmith.codegen.coalesce import copy_node
from sassmith.codegen.registers.bank_colouring import plan_banks
from sassmith.codegen.registers.extents import GENERAL, cooling_spans, extended_spans
from sassmith.codegen.registers.limits import limits_of, over_budget, stated_budget
from sassmith.codegen.registers.occupation import Footprint
from sassmith.codegen.registers.placement import Footprints, Placement, Shift, with_residues
from sassmith.codegen.registers.tuples import (
    PERIOD,
    WGMMA_ALIGNMENT,
    LiveRange,
    RegisterTuple,
    Tuples,
    overwritten_sources,
)
from sassmith.codegen.registers.variables import tuples_as_written
from sassmith.codegen.registers.written_codes import spans_for_written_codes
from sassmith.ir import Editor, Function, Node, build_function, definitions, live_spans
from sassmith.ir.calls import STACK_POINTER
from sassmith.ir.editor import with_sources
from sassmith.ir.lowering import is_removable_copy, to_instructions
from sassmith.isa.operands import RegisterFile
from sassmith.machine.model import Machine
from sassmith.program.kernel import Kernel
from sassmith.program.registers import members
from sassmith.program.spans import Span, count_spans, merged, overlap

_GRANULE = 8  # registers are handed out to a warp in eights
_FIRST_UNIFORM = 4  # ptxas never uses UR0 to UR3, so they come last
_FIRST_ACCUMULATOR = 24  # nor a lower register for a wgmma
_EVICTIONS, _MOST_EVICTIONS = 100, 600  # each takes longer in a longer kernel
_TUPLES_A_SHIFT = 32  # with more copies than this, another order would be better
_ADDEND = 2


def allocate_variables(kernel: Kernel, machine: Machine) -> Kernel:
    """Places the named registers of a kernel that someone wrote, within the limits that it states."""
    if not kernel.variables:
        return kernel
    tuples = tuples_as_written(build_function(kernel, machine))
    numbers = _Allocator(tuples, None, may_copy=False, insist=True).allocate(
        stated_budget(kernel, machine.target)
    )
    return replace(kernel, instructions=to_instructions(tuples.function, numbers), variables=())


def allocate_registers(
    function: Function, budget: int, random: Random | None = None, *, insist: bool = True
) -> Kernel:
    """Places a coalesced function's values, and deletes each copy that ends up within one register.

    Where the free registers are too scattered for a value, a copy moves it from one to another. `budget` is
    the most registers that the kernel may declare. With `random`, any free one will do. With `insist`, banks
    are given up if the values do not fit otherwise, which mostly helps code that is still in ptxas's order.
    """
    tuples = Tuples(function)
    tuples.measure(extended_spans(function))
    _keep_accumulators_in_place(tuples)
    allocator = _Allocator(tuples, random, may_copy=True, insist=insist)
    numbers = allocator.allocate(budget)
    instructions = to_instructions(
        _with_shifts(function, allocator.shifts, numbers), numbers, drop_idle_copies=True
    )
    return replace(function.kernel, instructions=instructions, variables=())


def _with_shifts(function: Function, shifts: Sequence[Shift], numbers: list[int]) -> Function:
    """Adds the copy for each shift, and gives the new values and those that follow their `numbers`."""
    editor, nodes, spans = Editor(function), list(function.nodes), live_spans(function)
    copies: dict[int, list[Node]] = defaultdict(list)
    latest: dict[int, int] = {}
    for each, position, register in shifts:
        for value in each.values:
            start, stop = spans[value][0]
            if start >= 2 * position:
                numbers[value] = register
            elif stop > 2 * position:
                old, new = latest.get(value, value), editor.value(each.tuple.file)
                latest[value] = new
                numbers.append(register)
                copies[position].append(copy_node(editor, new, old, nodes[position]))
                for at in range(position, (stop + 1) // 2):
                    nodes[at] = with_sources(nodes[at], {old: new})
    for position, node in enumerate(nodes if shifts else ()):
        editor.replace(position, [*copies[position], node])
    return editor.finish()


def _keep_accumulators_in_place(tuples: Tuples) -> None:
    """A sum takes the register of the addend that ends there, as it did before. Another frees nothing."""
    function, ranges, spans = tuples.function, tuples.of, live_spans(tuples.function)
    homes, readers = function.homes, [0] * len(function.homes)

    def interfere(one: LiveRange, other: LiveRange) -> bool:
        """A result that may not overwrite just any source still may take the one that it had."""
        return overlap(
            *(merged([span for value in each.values for span in spans[value]]) for each in (one, other))
        )

    for node in function.nodes:
        shape = node.shape
        if not shape.properties.may_overwrite_sources:
            for result, old in overwritten_sources(function, node):
                tuples.join_if_free(old, result, 0, interfere)
        elif shape.writes == 1 and shape.reads > 1:
            for part in shape.parts:
                if part.port == _ADDEND and not part.written and part.width == 1:
                    old, (new,) = node.sources[part.start], node.results
                    is_same = old and not readers[old] and homes[old].origin == homes[new].origin
                    if is_same and not (ranges[old].tuple.is_pinned or ranges[new].tuple.is_pinned):
                        tuples.join_if_free(old, new, 0, lambda one, other: True)
        for value in node.sources:
            readers[value] += 1


class _Allocator:
    def __init__(self, tuples: Tuples, random: Random | None, *, may_copy: bool, insist: bool) -> None:
        self.shifts: list[Shift] = []
        self._may_copy, self._insist = may_copy, insist
        self._tuples, self._function, self._random = tuples, tuples.function, random
        self._groups = tuples.settled()
        self._footprints = {each: _footprint(each, {}) for each in self._groups}
        cooling: dict[LiveRange, list[Span]] = defaultdict(list)
        for value, spans in cooling_spans(self._function).items():
            cooling[tuples.of[value]] += spans
        self._cooling: dict[RegisterTuple, Footprint] = defaultdict(list)
        for each, spans in cooling.items():
            self._cooling[each.tuple] += [(each.distance, *span) for span in merged(spans)]
        held = spans_for_written_codes(tuples)
        self._held = {each.tuple: _footprint(each.tuple, held) for each in held}
        """The footprints of the tuples whose registers written control codes hold for longer."""
        self._plan = plan_banks(tuples)
        self._plan.refine()
        self._partners: dict[RegisterTuple, list[tuple[RegisterTuple, int]]] = defaultdict(list)
        """The tuples that a tuple is copied from or to, and how far it should start from each."""
        for node in self._function.nodes:
            if node.shape.is_copy and node.sources[0] and is_removable_copy(node):
                a, b = tuples.of[node.results[0]], tuples.of[node.sources[0]]
                self._partners[a.tuple].append((b.tuple, b.distance - a.distance))
                self._partners[b.tuple].append((a.tuple, a.distance - b.distance))

    def allocate(self, budget: int) -> list[int]:
        """Each value's register."""
        first: dict[RegisterTuple, int] = {}
        for file in dict.fromkeys([each.file for each in self._groups]):
            first |= self._allocate(file, budget)
        return self._tuples.numbers(first)

    def _allocate(self, file: RegisterFile, budget: int) -> dict[RegisterTuple, int]:
        groups = [each for each in self._groups if each.file is file]
        loose = [each for each in groups if not each.is_pinned]
        if not loose:
            return dict.fromkeys(groups, 0)
        planned = self._plan.phases
        # What written codes hold is overestimated. If it does not fit, the checker judges what does.
        is_held = any(each.file is file for each in self._held)
        for footprints in (
            (self._footprints | self._held, self._footprints) if is_held else (self._footprints,)
        ):
            for usable, for_speed in self._attempts(file, budget, groups):
                self._plan.phases = dict(planned)
                placement = self._start(file, usable, groups, footprints)
                if self._fill(placement, loose, for_speed=for_speed):
                    self.shifts += placement.shifts
                    return placement.first
        ranges = [each for group in groups for each in group.ranges.values()]
        raise over_budget(self._function, file, budget, ranges)

    def _attempts(
        self, file: RegisterFile, budget: int, groups: list[RegisterTuple]
    ) -> Iterator[tuple[list[int], bool]]:
        """The registers that each instruction may use, and whether to choose among them for speed."""
        usable = limits_of(self._function, file, budget)
        spans = (span for group in groups for each in group.ranges.values() for span in each.spans)
        counts = count_spans(spans, 2 * len(usable))
        if max(counts) <= min(usable) or all(
            count <= usable[point // 2] for point, count in enumerate(counts)
        ):
            # An author's budget is a limit, and fewer registers may run more warps.
            if file is GENERAL and all(each.is_pinned or each.origin is None for each in groups):
                sums = sum(each.width for each in groups if each.alignment == WGMMA_ALIGNMENT)
                spare = self._function.machine.target.spare_registers
                needed = max(*counts, _FIRST_ACCUMULATOR + sums) + spare
                wanted = max(needed + _GRANULE // 2, self._needed_for_banks() + spare, 4 * _GRANULE)
                # Banks are not worth halving the size of the largest block that can be launched.
                ceiling = max(1 << (needed - 1).bit_length(), 8 * _GRANULE)
                modest = min(-(-wanted // _GRANULE) * _GRANULE, ceiling) - spare
                if modest < max(usable):
                    yield [min(each, modest) for each in usable], True
            yield usable, True
            if self._insist or file is not GENERAL:
                yield usable, False

    def _needed_for_banks(self) -> int:
        """The registers that it takes for the fullest bank to hold what the plan puts there."""
        target = self._function.machine.target
        spans: list[list[Span]] = [[] for _ in range(target.banks)]
        for group, phase in self._plan.phases.items():
            for distance, start, stop in self._footprints[group]:
                spans[target.bank_of(phase + distance)].append((start, stop))
        return target.banks * max(max(count_spans(each, 2 * len(self._function.nodes))) for each in spans)

    def _start(
        self, file: RegisterFile, usable: list[int], groups: list[RegisterTuple], footprints: Footprints
    ) -> Placement:
        size = max(usable)
        pinned = [each for each in groups if each.is_pinned]
        uses_stack = self._function.kernel.stack or any(STACK_POINTER in each.ranges for each in pinned)
        stack = bool(file is GENERAL and uses_stack) << STACK_POINTER
        beyond = {count: (1 << size) - (1 << count) | stack for count in set(usable)}
        placement = Placement(
            [beyond[count] for count in usable for _ in range(2)], size, footprints, self._cooling
        )
        for each in pinned:
            placement.pin(each)
        return placement

    def _fill(self, placement: Placement, groups: list[RegisterTuple], *, for_speed: bool) -> bool:
        """Long-lived tuples go first, the largest ahead. Those within a block follow, from its top."""
        function, plan = self._function, self._plan
        block_at, hot = function.block_at, function.cfg.hot
        lasting, brief, local = [], [], {}
        for number, group in enumerate(groups):
            footprint = self._footprints[group] or [(0, 0, 1)]
            start, stop = footprint[0][1:]
            if len(footprint) > 1:
                start, stop = min([each[1] for each in footprint]), max([each[2] for each in footprint])
            block, freedom = block_at[start // 2], group.residues.bit_count()
            if block == block_at[(stop - 1) // 2]:
                local[group] = hot[block]
                brief.append((freedom, start, 0.0, number))
            else:
                length = sum([stop - start for _, start, stop in footprint])
                lasting.append((freedom, -plan.stake(group) if for_speed else 0, -length, number))
        tiers = [[groups[each[-1]] for each in sorted(some)] for some in (lasting, brief)]
        evictions, most = 0, min(_EVICTIONS + len(groups) // 4, _MOST_EVICTIONS)
        patience, most_shifts = most // 5, self._may_copy * (2 + len(groups) // _TUPLES_A_SHIFT)
        for tier in tiers if for_speed else (tiers[0] + tiers[1],):
            for group in () if self._random and for_speed else tier:
                origin = group.origin
                if origin is None or origin < 0:
                    continue
                if for_speed and group in local and (local[group] or group in self._partners):
                    continue
                wanted = plan.wanted(group) if for_speed else ()
                in_bank = not wanted or wanted[0] >> origin % PERIOD & 1
                if in_bank and placement.free_for(group) >> origin & 1:
                    self._place(placement, group, origin)
            waiting = [group for group in reversed(tier) if group not in placement.first]
            while waiting:
                group = waiting.pop()
                if not (free := placement.free_for(group)):
                    evictions += 1
                    if (
                        (evictions > patience or not placement.open_for(group))
                        and len(placement.shifts) < most_shifts
                        and self._can_shift(group, local)
                        and placement.place_in_pieces(
                            group, partial(self._choose, placement, group, for_speed=for_speed)
                        )
                    ):
                        continue
                    evicted = placement.make_room(group)
                    if evicted is None or evictions > most:
                        return False
                    waiting += evicted
                    free = placement.free_for(group)
                self._place(placement, group, self._choose(placement, group, free, for_speed=for_speed))
        return True

    def _can_shift(self, group: RegisterTuple, local: Container[RegisterTuple]) -> bool:
        """Whether it is one general word that lives within a block, so that a copy can move it."""
        if group.file is not GENERAL or group not in local or len(self._footprints[group]) > 1:
            return False
        if group in self._held:
            return False
        homes, phis = self._function.homes, definitions(self._function).phis
        return not any(homes[value].is_shared or value in phis for value in group.ranges[0].values)

    def _place(self, placement: Placement, group: RegisterTuple, first: int) -> None:
        placement.place(group, first)
        if group in self._plan.phases:
            self._plan.phases[group] = first % self._plan.period

    def _choose(self, placement: Placement, group: RegisterTuple, free: int, *, for_speed: bool) -> int:
        if self._random and for_speed:
            return self._random.choice(list(members(free)))
        wishes = []
        if group.file is RegisterFile.UNIFORM:
            wishes.append(-1 << _FIRST_UNIFORM)
        if group.alignment == WGMMA_ALIGNMENT:
            wishes.append(-1 << _FIRST_ACCUMULATOR)
        if for_speed:
            wishes += map(with_residues, self._plan.wanted(group))
            if group in self._partners:
                placed = placement.first
                partners = {placed[other] + gap for other, gap in self._partners[group] if other in placed}
                wishes.append(sum(1 << each for each in partners if each >= 0))
            wishes.append(placement.cool_for(group))
        if group.origin is not None and group.origin >= 0:
            wishes.append(1 << group.origin)
        for wish in wishes:
            free = free & wish or free
        return (free & -free).bit_length() - 1


def _footprint(group: RegisterTuple, more: Mapping[LiveRange, list[Span]]) -> Footprint:
    return [
        (distance, start, stop)
        for distance, each in group.ranges.items()
        for start, stop in (merged(each.spans + more[each]) if each in more else each.spans)
    ]
