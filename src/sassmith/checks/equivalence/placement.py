"""Checks the instructions that care which registers hold their values, and not only what the values are."""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Iterable, Iterator
from itertools import zip_longest
from typing import NamedTuple

from sassmith.checks.equivalence.blocks import BlockGraph, CodeBlock, Ending
from sassmith.checks.equivalence.difference import UnprovedError
from sassmith.checks.equivalence.locations import index_of, is_general, is_physical_general
from sassmith.checks.equivalence.pairing import Pairing
from sassmith.checks.equivalence.steps import ResolvedStep
from sassmith.program.usage import SPARE_REGISTERS
from sassmith.semantics import WgmmaStep
from sassmith.semantics.wgmma_groups import closes_group, groups_left_by

_MOST_GROUPS = 8


class _Use(NamedTuple):
    """A use has the general registers that are read and written, as the bits of integers."""

    read: int = 0
    written: int = 0

    def plus(self, other: _Use) -> _Use:
        return _Use(self.read | other.read, self.written | other.written)


_Outstanding = tuple[_Use, ...]
"""This has the uses since WARPGROUP.ARRIVE, the uncommitted wgmmas, then committed groups, youngest first."""


class _Clash(NamedTuple):
    latest: int | None
    """This is the position of the latest step of a wgmma, which identifies the place in both kernels."""
    position: int
    registers: int
    complaint: str


def check_wgmma(pairing: Pairing, *, is_strict: bool = False) -> None:
    """Raises `UnprovedError` if B uses a register of a running wgmma.

    A clash that A has in the same place lies on a path that its author knows is never taken. That says
    nothing of a B with other waits, for which `is_strict` allows no clash.
    """
    before, after = pairing.before, pairing.after
    if not any(step.shape.properties.wgmma for step in after.steps):
        return
    clashes = list(_clashes(after))
    allowed: Counter[Hashable] = Counter()
    for clash in _clashes(before) if clashes and not is_strict else ():
        for latest in [None] if clash.latest is None else pairing.partners.get(clash.latest, ()):
            allowed[latest, before.steps[clash.position].shape.label] += clash.registers.bit_count()
    for clash in clashes:
        place = clash.latest, after.steps[clash.position].shape.label
        allowed[place] -= clash.registers.bit_count()
        if allowed[place] < 0:
            name = f"R{(clash.registers & -clash.registers).bit_length() - 1}"
            raise UnprovedError("wgmma", clash.complaint.format(name), None, clash.position)


def _clashes(graph: BlockGraph) -> Iterator[_Clash]:
    uses = [_Use(_mask(step.reads), _mask(step.writes)) for step in graph.steps]

    def past(position: int, outstanding: _Outstanding) -> _Outstanding:
        step = graph.steps[position]
        if not step.shape.properties.wgmma:
            return outstanding[0].plus(uses[position]), *outstanding[1:]
        following = _after(step, uses[position], outstanding)
        return _either(outstanding, following) if step.operation.guard else following

    def through(block: CodeBlock, outstanding: _Outstanding) -> _Outstanding:
        for position in block.positions:
            outstanding = past(position, outstanding)
        return outstanding

    starts = graph.solve((_Use(),) * (2 + _MOST_GROUPS), through, _either)
    latest: dict[int, int | None] = {-1: None}
    for number in graph.local.order:
        block, latest[number] = graph.blocks[number], latest[graph.local.dominators[number]]
        outstanding = starts.get(block)
        for position in block.positions if outstanding else ():
            assert outstanding is not None
            for registers, complaint in _complaints(graph.steps[position], uses[position], outstanding):
                if registers:
                    yield _Clash(latest[number], position, registers, complaint)
            if graph.steps[position].shape.properties.wgmma:
                latest[number] = position
            outstanding = past(position, outstanding)


def _complaints(step: ResolvedStep, use: _Use, outstanding: _Outstanding) -> Iterator[tuple[int, str]]:
    read = written = 0
    for group in outstanding[1:]:
        read, written = read | group.read, written | group.written
    in_flight = use.written & read | (use.read | use.written) & written
    if limit := step.register_limit:
        given_away = (read | written) >> limit << limit
        yield given_away, "B gives {} away while a wgmma that uses it may be in flight"
    if step.properties.wgmma is WgmmaStep.MULTIPLIES:
        words = zip(step.shape.reads, step.reads, strict=True)
        factor = _mask(location for word, location in words if word.operand == 1)
        in_place = use.read & ~factor in (0, use.written)
        in_flight &= ~(use.written & written) if in_place and not factor & use.written else -1
        unfenced = (use.read | use.written) & outstanding[0].written | use.written & outstanding[0].read
        yield unfenced, "B uses {} after the last WARPGROUP.ARRIVE before this wgmma, which uses it too"
    yield in_flight, "B uses {} here while a wgmma that uses it may be in flight"


def _after(step: ResolvedStep, use: _Use, outstanding: _Outstanding) -> _Outstanding:
    """What is outstanding after a step of a wgmma has run."""
    operation = step.operation
    unfenced, uncommitted, *groups = outstanding
    if step.properties.wgmma is WgmmaStep.MULTIPLIES:
        uncommitted = uncommitted.plus(use)
        if not closes_group(operation):
            return unfenced, uncommitted, *groups
        return unfenced, _Use(), uncommitted, *groups[:-2], groups[-2].plus(groups[-1])
    if operation.modifiers == ("ARRIVE",):
        return _Use(), uncommitted, *groups
    left = groups_left_by(operation)
    return unfenced, uncommitted, *(each if age < left else _Use() for age, each in enumerate(groups))


def _either(left: _Outstanding, right: _Outstanding) -> _Outstanding:
    return tuple([a if a == b else a.plus(b) for a, b in zip(left, right, strict=True)])


def _mask(locations: Iterable[int]) -> int:
    return sum({1 << index_of(location) for location in locations if is_general(location)})


def check_register_limits(pairing: Pairing) -> None:
    """Raises `UnprovedError` if B passes a limit that `setmaxnreg` sets. The first is the declared count."""
    graph = pairing.after
    if not any(step.shape.properties.sets_register_limit for step in graph.steps):
        return
    old, new = pairing.before.kernel.registers, graph.kernel.registers
    if old is None or new is None or old.count != new.count:
        raise UnprovedError("setmaxnreg", "with USETMAXREG, both kernels must declare the same .registers")

    def through(block: CodeBlock, limit: int) -> int:
        step = graph.steps[block.positions[-1]] if block.ending is Ending.BOUNDARY else None
        changed = (step and step.register_limit) or limit
        return min(limit, changed) if step and step.operation.guard else changed

    for block, limit in graph.solve(new.count, through, min).items():
        last = limit - SPARE_REGISTERS - 1
        for position in block.positions:
            step = graph.steps[position]
            highest = max(map(index_of, filter(is_physical_general, (*step.reads, *step.writes))), default=0)
            if highest > last:
                message = f"B uses R{highest} where the limit of {limit} registers allows up to R{last}"
                raise UnprovedError("setmaxnreg", message, None, position)


def check_collectives(pairing: Pairing) -> None:
    """Raises `UnprovedError` if B changes a collective.

    Threads may meet from different collectives, so those that agree on registers must still agree.
    """
    before, after = pairing.before, pairing.after
    old_insides, renamed = _collectives(before), dict[Hashable, int]()
    new_insides = _collectives(after) if old_insides else {}
    for opening, left in old_insides.items():
        for partner in pairing.partners.get(opening, ()):
            for old, new in zip_longest(left, new_insides[partner]):
                if (
                    old is None
                    or new is None
                    or before.steps[old].shape.label != after.steps[new].shape.label
                ):
                    raise UnprovedError("collective", "B changes what a collective holds", old, new)
                registers = [(*step.reads, *step.writes) for step in (before.steps[old], after.steps[new])]
                for slot, (old_register, new_register) in enumerate(zip(*registers, strict=True)):
                    key = before.steps[old].operation.mnemonic, slot, old_register
                    if renamed.setdefault(key, new_register) != new_register:
                        message = (
                            "in A this collective has the same registers as another, and in B it has not"
                        )
                        raise UnprovedError("collective", message, old, new)


def _collectives(graph: BlockGraph) -> dict[int, list[int]]:
    """By the position of each instruction that opens a collective, those inside it, other than NOPs."""
    found: dict[int, list[int]] = {}
    for block in graph.blocks:
        if block.positions and graph.steps[block.positions[-1]].properties.opens_collective:
            inside = found[block.positions[-1]] = []
            seen, waiting = set(), list(block.successors)
            while waiting:
                part = waiting.pop()
                if part not in seen:
                    seen.add(part)
                    inside += (each for each in part.positions if not graph.steps[each].properties.is_idle)
                    if not (part.positions and graph.steps[part.positions[-1]].properties.closes_collective):
                        waiting += part.onward
    return found
