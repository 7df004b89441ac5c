"""Turns what a user names, by loop, label, offset or source line, into sets of instructions."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby, pairwise

from sassmith.analysis.sources import base_name, frames, is_toolkit, own_line
from sassmith.diagnostics import SassmithError
from sassmith.inspection import KernelView, LoopView, inspect
from sassmith.isa.codec import Codec
from sassmith.program.instruction import SourceLine
from sassmith.program.kernel import Kernel
from sassmith.semantics import Properties, WgmmaStep

_LOOP = re.compile(r"(loop|phases):(\d+)")
_LINES = re.compile(r"(?P<file>.+):(?P<first>\d+)(?:-(?P<last>\d+))?")
_RANGE = re.compile(r"(.+?)\.\.(.+)")
_FORMS = "write loop:N, phases:N, lines:FIRST-LAST, FILE:FIRST-LAST or FROM..TO, after NAME= if you like"
_CUTS = (120, 40, 12, 4, 0.2)
"""How many stray instructions are put up with to spare a probe. Each is tried in turn."""
_KEPT = 0.6
"""A division will do once every region has this part of the weight of its own instructions."""
_UNNAMED = 0.25
"""The weight of an instruction of no region, which is mostly the loop's bookkeeping."""
_SLOW, _ACCESS = 100, 4
"""The weights of an instruction at which a warp may spend long and of an access, against arithmetic's."""
_SHORTEST_PHASE, _LONGEST_SPIN = 40, 10


@dataclass(frozen=True, slots=True)
class TracedRegion:
    """A set of instructions. A warp's time in it is from entering it until leaving it."""

    name: str
    positions: frozenset[int]
    header: int | None = None
    """For a loop, the position at which each iteration starts a new span."""
    purity: float | None = None
    """For source lines, the part of the region's instructions that come from them."""


def find_regions(kernel: Kernel, codec: Codec, words: Sequence[str]) -> list[TracedRegion]:
    """The regions in the order given. With no words, they are the kernel's loops."""
    view = inspect(kernel)
    words = [words] if isinstance(words, str) else words
    words = words or [f"loop:{number}" for number, loop in enumerate(view.loops) if not _spins(loop)]
    if not words:
        return [TracedRegion("kernel", frozenset(range(len(kernel.instructions))))]
    regions: list[TracedRegion] = []
    of_lines = []
    for word in words:
        name, _, place = word.rpartition("=")
        if loop := _LOOP.fullmatch(place):
            whole = _loop(view, name or f"loop {loop[2]}", int(loop[2]))
            regions += [whole, *(_phases(view, whole) if loop[1] == "phases" else ())]
        elif lines := _LINES.fullmatch(place):
            of_lines.append(len(regions))
            regions.append(TracedRegion(name or place, _from_lines(view, lines)))
        elif ends := _RANGE.fullmatch(place):
            start, stop = (_position(kernel, codec, each) for each in ends.groups())
            if start >= stop:
                raise SassmithError(f"the region {place} is empty: it ends just before its second place")
            regions.append(TracedRegion(name or place, _with_detours(view, set(range(start, stop)))))
        else:
            raise SassmithError(f"{word!r} names no region; {_FORMS}")
    for number, region in zip(of_lines, _disentangle(view, [regions[n] for n in of_lines]), strict=True):
        regions[number] = region
    names = [each.name for each in regions]
    if twice := next((name for name in names if names.count(name) > 1), None):
        raise SassmithError(f"two regions are called {twice!r}; give each its own NAME=")
    return regions


def _spins(loop: LoopView) -> bool:
    """Whether the loop only tries something again, as a wait at an mbarrier does."""
    own = loop.instructions
    return len(own) <= _LONGEST_SPIN and any(each.properties.is_retried for each in own)


def _loop(view: KernelView, name: str, number: int) -> TracedRegion:
    if number >= len(view.loops):
        has = f"its loops are 0 to {len(view.loops) - 1}" if view.loops else "it has none"
        raise SassmithError(f"{view.kernel.name} has no loop {number}: {has}")
    loop = view.loops[number]
    positions = frozenset(each.position for each in loop.instructions)
    return TracedRegion(name, positions, loop.header.instructions[0].position)


def _phases(view: KernelView, loop: TracedRegion) -> Iterator[TracedRegion]:
    """The loop, cut before each row of wgmmas and after each wait that ends one, and after its barriers."""
    order = sorted(loop.positions)
    cuts, is_multiplying = [0], False
    for number, position in enumerate(order):
        does = view.instructions[position].properties
        if does.wgmma is WgmmaStep.ARRIVES and not is_multiplying:
            is_multiplying = True
            cuts += [number] * (number - cuts[-1] >= _SHORTEST_PHASE)
        elif does.wgmma is WgmmaStep.WAITS:
            is_multiplying = False
            cuts += [number + 1] * (
                len(order) - number > _SHORTEST_PHASE and number - cuts[-1] > _LONGEST_SPIN
            )
        elif does.barrier and not is_multiplying:
            cuts += [number + 1] * (min(number - cuts[-1], len(order) - number) >= _SHORTEST_PHASE)
    taken: frozenset[int] = frozenset()
    for count, (start, stop) in enumerate(pairwise([*cuts, len(order)]), 1):
        positions = _with_detours(view, set(order[start:stop])) & loop.positions - taken
        taken |= positions
        own = [view.instructions[position].properties for position in positions]
        kinds = {
            "products": any(each.multiplies_matrices for each in own),
            "copies": any(each.copies for each in own),
            "barrier": any(each.barrier or each.mbarrier for each in own),
        }
        title = ", ".join(kind for kind, is_there in kinds.items() if is_there) or "arithmetic"
        yield TracedRegion(f"{loop.name}, phase {count}: {title}", positions)


def _position(kernel: Kernel, codec: Codec, place: str) -> int:
    if (position := kernel.label_positions().get(place)) is not None:
        return position
    if not re.fullmatch(r"0x[0-9a-fA-F]+", place):
        raise SassmithError(f"{kernel.name} has no label {place}; give a label, or an offset such as 0x210")
    position = codec.position_at(int(place, 16))
    if position is None or position > len(kernel.instructions):
        raise SassmithError(f"{kernel.name} has no instruction at {place}")
    return position


def _from_lines(view: KernelView, lines: re.Match[str]) -> frozenset[int]:
    """The instructions of these lines, and of what is inlined there. `lines:` means the kernel's own file."""
    kernel, stacks = view.kernel, list(_source_frames(view))
    if not any(stacks):
        raise SassmithError(f"{kernel.name} has no source lines; build it with -lineinfo, or name a loop")
    own = base_name(next(filter(None, stacks))[-1].file)
    file = own if lines["file"] == "lines" else base_name(lines["file"])
    wanted = range(int(lines["first"]), int(lines["last"] or lines["first"]) + 1)
    numbers = [{frame.line for frame in stack if base_name(frame.file) == file} for stack in stacks]
    if found := frozenset(at for at, some in enumerate(numbers) if any(line in wanted for line in some)):
        return found
    present = set().union(*numbers) - {0}
    has = f"its code is from lines {min(present)} to {max(present)}" if present else f"its file is {own}"
    raise SassmithError(f"no instruction of {kernel.name} comes from {lines[0]}: {has}")


def _source_frames(view: KernelView) -> Iterator[list[SourceLine]]:
    """ptxas gives a wgmma the line of whatever it follows, so it gets that of the fence before it."""
    fenced = None
    for each in view.instructions:
        step, source = each.properties.wgmma, each.instruction.source
        fenced = source if step is WgmmaStep.ARRIVES else fenced
        yield list(frames(fenced if step is WgmmaStep.MULTIPLIES else source))


def _disentangle(view: KernelView, regions: Sequence[TracedRegion]) -> list[TracedRegion]:
    """Divides the code among regions whose instructions the compiler has mixed, in a few long stretches.

    An instruction that several regions name counts for the smallest.
    """
    if not regions:
        return []
    owners = [len(regions)] * len(view.instructions)
    for number, region in sorted(enumerate(regions), key=lambda each: -len(each[1].positions)):
        for position in region.positions:
            owners[position] = number
    depths = [0] * len(owners)
    for loop in (each for each in view.loops if not _spins(each)):
        for each in loop.instructions:
            depths[each.position] += 1
    # What the compiler has hoisted out of a region's loops would only add spans of another kind.
    deepest = [max(depths[at] for at in region.positions) for region in regions]
    owners = [
        len(regions) if owner < len(regions) and depth == 0 < deepest[owner] else owner
        for owner, depth in zip(owners, depths, strict=True)
    ]
    weights = [
        _weight(each.properties) * (1 if owner < len(regions) else _UNNAMED)
        for each, owner in zip(view.instructions, owners, strict=True)
    ]
    stretches = [list(each) for _, each in groupby(range(len(owners)), key=depths.__getitem__)]
    for cut in _CUTS:
        chosen = [
            region
            for stretch in stretches
            for region in _best_partition(
                [(owners[at], weights[at]) for at in stretch], len(regions) + 1, cut
            )
        ]
        own, kept = [0.0] * (len(regions) + 1), [0.0] * (len(regions) + 1)
        for owner, given, weight in zip(owners, chosen, weights, strict=True):
            own[owner] += weight
            kept[owner] += weight * (given == owner)
        if all(kept[number] > _KEPT * own[number] for number in range(len(regions))):
            break
    else:
        lost = next(each for number, each in enumerate(regions) if kept[number] <= _KEPT * own[number])
        raise SassmithError(f"all the code of {lost.name} belongs to other regions too")
    # Triton does not say where it inlined its library, so that code counts neither way.
    lines = (own_line(each.instruction.source) for each in view.instructions)
    authored, found = {at for at, line in enumerate(lines) if line and not is_toolkit(line.file)}, []
    for number, region in enumerate(regions):
        positions = {position for position, owner in enumerate(chosen) if owner == number}
        purity = len(positions & region.positions) / len(positions & (authored | region.positions))
        found.append(replace(region, positions=_with_detours(view, positions), purity=purity))
    return found


def _weight(does: Properties) -> int:
    waits = does.barrier or does.mbarrier or does.waits_for_scoreboards or does.wgmma is WgmmaStep.WAITS
    return _SLOW if waits or does.wgmma is WgmmaStep.MULTIPLIES else _ACCESS if does.space else 1


def _best_partition(votes: Sequence[tuple[int, float]], count: int, cut: float) -> list[int]:
    """Each instruction's region, such that the strays and the cuts cost least: Viterbi's algorithm."""
    costs, choices = [0.0] * count, []
    for owner, weight in votes:
        best = min(range(count), key=costs.__getitem__)
        before = [region if costs[region] <= costs[best] + cut else best for region in range(count)]
        costs = [
            costs[last] + cut * (last != region) + weight * (region != owner)
            for region, last in enumerate(before)
        ]
        choices.append(before)
    path = [min(range(count), key=costs.__getitem__)]
    for before in choices[:0:-1]:
        path.append(before[path[-1]])
    return path[::-1]


def _with_detours(view: KernelView, positions: set[int]) -> frozenset[int]:
    """Adds the waiting loops that ptxas has moved out of line, which only the region enters."""
    for loop in filter(_spins, view.loops):
        inside = {block.number for block in loop.blocks}
        entries = [view.blocks[number] for number in loop.header.predecessors if number not in inside]
        if all(block.instructions and block.instructions[-1].position in positions for block in entries):
            onward = [view.blocks[number] for block in loop.blocks for number in block.successors]
            returning = [
                each for each in onward if len(each.instructions) == 1 and len(each.predecessors) == 1
            ]
            positions |= {
                each.position for block in (*loop.blocks, *returning) for each in block.instructions
            }
    return frozenset(positions)
