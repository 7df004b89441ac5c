"""The regions whose instructions may change places, and the edges that keep some of them in order."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from functools import cache

from sassmith.ir.definitions import definitions
from sassmith.ir.editor import Editor
from sassmith.ir.function import UNDEFINED, Function, Node, analysis
from sassmith.isa.operands import RegisterFile
from sassmith.machine.spacers import Spacing
from sassmith.program.instruction import MarkKind
from sassmith.semantics import ARITHMETIC, Effect, Properties, Shared, WgmmaStep, collective_positions

Dependences = list[dict[int, int]]
"""For each node of a region, those that it must follow, each with the value that it reads, if any."""
_READ_ONLY = "read-only data"


@analysis
def in_collectives(function: Function) -> set[int]:
    """The positions at which threads meet from several places in the code, which must all stay alike."""
    return collective_positions([node.shape.template for node in function.nodes])


def find_regions(function: Function, blocks: Iterable[int], *, across_barriers: bool) -> Iterator[range]:
    """How long a barrier holds a warp is not known, so moving arithmetic past one is not always wanted."""
    fixed = in_collectives(function)
    for number in blocks:
        start, stop = function.starts[number : number + 2]
        for position, (shape, _, _, instruction) in enumerate(function.blocks[number].nodes, start):
            effect = shape.effect
            stays = effect is not ARITHMETIC and (
                effect.is_wall or (effect.changes == Shared.EVERYTHING and not across_barriers)
            )
            if stays or position in fixed or (instruction.marks and instruction.mark(MarkKind.LABEL)):
                if position - start > 1:
                    yield range(start, position)
                start = position + 1
        if stop - start > 1:
            yield range(start, stop)


def find_dependences(
    function: Function,
    region: range,
    registers: Mapping[int, Hashable],
    *,
    keep_sequences: bool = True,
    frees_wgmma: bool = False,
) -> Dependences:
    """The edges for values, for memory and asynchronous work, and for what a user's pass asked.

    `registers` has a key for each value that shares its register, and these stay in order too. With
    `frees_wgmma`, a wgmma is taken to be done at once, and its fences and waits get no edges: the caller
    places them anew.
    """
    defined, in_flight, start = definitions(function).positions, _of_wgmmas(function), region.start
    spacers = _counted_shuffles(function)
    edges: Dependences = []
    writer: dict[Hashable, int] = {}
    readers: dict[Hashable, list[int]] = defaultdict(list)
    for number, (shape, results, sources, instruction) in enumerate(function.nodes[start : region.stop]):
        uses = [registers[value] for value in sources if value in registers]
        changes = [registers[value] for value in results if value in registers]
        if frees_wgmma and shape.properties.wgmma:
            if shape.properties.wgmma is WgmmaStep.MULTIPLIES:
                uses.append(Shared.LANES)
                changes += Shared.MEMORY
        elif shape.effect is not ARITHMETIC:
            used, changed = _resources(shape.properties)
            uses += used
            changes += changed
            if start + number in spacers:
                uses.append(Shared.SIGNALS)
        if in_flight and not frees_wgmma and not in_flight.isdisjoint(results + sources):
            uses.append(Shared.LANES)  # so it passes no wgmma, and no wait for one
        if instruction.marks and instruction.mark(MarkKind.INLINE):
            changes.append(MarkKind.INLINE)
        if intent := instruction.intent:
            changes += (("sequence", name) for name, _ in intent.turns if keep_sequences)
            changes += () if intent.name is None else (("name", intent.name),)
            uses += (("name", name) for name in (*intent.after_results, *intent.after_operands))
        own: dict[int, int] = {}
        if uses or changes:
            own = {writer[each]: UNDEFINED for each in uses + changes if each in writer}
            for each in changes:
                own.update(dict.fromkeys(readers.pop(each, ()), UNDEFINED))
            for each in uses:
                readers[each].append(number)
            writer.update(dict.fromkeys(changes, number))
        for value in sources[: shape.reads + 1]:
            if defined[value] >= start and defined[value] - start < number:
                own[defined[value] - start] = value
        for value in sources[shape.reads + 1 :]:
            if defined[value] >= start and defined[value] - start < number:
                own.setdefault(defined[value] - start, UNDEFINED)
        edges.append(own)
    return edges


def conflict(first: Node, second: Node) -> bool:
    """Whether two nodes keep their order whatever their values: one changes what the other uses."""
    (uses, changes), (other_uses, other_changes) = (
        _resources(each.shape.properties) for each in (first, second)
    )
    return not ({*changes}.isdisjoint(other_uses + other_changes) and {*uses}.isdisjoint(other_changes))


def reordered(function: Function, orders: Iterable[tuple[range, Sequence[int]]]) -> Function:
    """Each order counts from its region's start. Returns the same object if nothing moves."""
    editor = Editor(function)
    for region, order in orders:
        number = function.block_at[region.start]
        block, start = editor.blocks[number], region.start - function.starts[number]
        moved = [function.nodes[region.start + each] for each in order]
        editor.blocks[number] = block._replace(
            nodes=(*block.nodes[:start], *moved, *block.nodes[start + len(region) :])
        )
    return editor.finish()


@analysis
def _counted_shuffles(function: Function) -> set[int]:
    operations = [node.shape.template for node in function.nodes]
    blocks = list(map(function.positions, range(len(function.blocks))))
    return Spacing(operations, blocks, function.cfg.predecessors).counted_shuffles()


@analysis
def _of_wgmmas(function: Function) -> set[int]:
    """The values in the general registers that any wgmma reads or writes."""
    homes = function.homes
    touched = {
        value
        for node in function.nodes
        if node.shape.properties.wgmma is WgmmaStep.MULTIPLIES
        for value in node.results + node.sources
        if value and homes[value].file is RegisterFile.GENERAL
    }
    pins = {(RegisterFile.GENERAL, homes[value].pin) for value in touched if homes[value].pin is not None}
    return touched | {
        value for value, home in enumerate(homes if pins else ()) if (home.file, home.pin) in pins
    }


@cache
def _resources(properties: Properties) -> tuple[tuple[Hashable, ...], tuple[Hashable, ...]]:
    """What an instruction uses and changes. No store writes read-only data, but a signal may announce it."""
    effect = properties.effect
    if properties.is_read_only and effect == Effect(Shared.GLOBAL):
        return (_READ_ONLY,), ()
    is_plain_store = properties.is_store and effect == Effect(changes=Shared.GLOBAL)
    publishes = Shared.GLOBAL in effect.changes and not is_plain_store
    return tuple(effect.uses), (*effect.changes, *[_READ_ONLY] * publishes)
