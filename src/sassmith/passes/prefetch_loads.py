"""Prefetches the loads of a loop that have to follow its stores, since they may alias.

A prefetch is a load into RZ. The loads themselves stay where they are, so nothing is assumed about aliasing,
but they then hit L1 and wait for DRAM or L2 only once together.
"""

from __future__ import annotations

from collections.abc import Container, Hashable, Iterator, Sequence
from dataclasses import replace

from sassmith import rules
from sassmith.analysis.locality import SECTOR_BYTES
from sassmith.codegen.coalesce import coalesce
from sassmith.codegen.registers.naming import with_variables
from sassmith.diagnostics import SassmithError
from sassmith.ir import Editor, Function, Node, build_function
from sassmith.ir.dependences import conflict
from sassmith.isa.operands import ZERO, Register, RegisterFile
from sassmith.passes.eliminate_dead_code import eliminate_dead_code
from sassmith.passes.intents import Lines, Pass, aim, machine_to_reshape
from sassmith.passes.loops.body import LoopBody, is_global_load
from sassmith.program.kernel import Kernel
from sassmith.rules.forms import PT
from sassmith.semantics import Effect, Shared

_MOST_IN_FLIGHT = 32
_PLAIN_STORE = Effect(changes=Shared.GLOBAL)
_RZ = Register(RegisterFile.GENERAL, ZERO)


def prefetch(*, loop: int | None = None, lines: Lines | None = None) -> Pass:
    """A loop's global loads that must follow its stores are prefetched before the first of those."""

    def prefetch(kernel: Kernel) -> Kernel:
        given = build_function(kernel, machine_to_reshape(kernel))
        function = prefetch_loads(given, {given.block_at[at] for at in aim(kernel, loop, lines)})
        if function is given:
            raise SassmithError(
                f"{kernel.name} has no load to prefetch where the pass is aimed: it must follow a store in "
                "one block of a loop, as unrolling may bring about, and its address must need no other load"
            )
        return with_variables(coalesce(function))

    return prefetch


def prefetch_loads(function: Function, blocks: Container[int] | None = None) -> Function:
    """The result needs `coalesce`, and is the same object if no load of a loop follows a store."""
    editor = Editor(function)
    for number in (block for loop in function.cfg.nest[1:] for block in loop.blocks):
        block = function.blocks[number]
        if (blocks is None or number in blocks) and any(map(_is_plain_store, block.nodes)):
            nodes = [
                each for batch in _batches(block.nodes) for each in (*_prefetches(editor, batch), *batch)
            ]
            editor.blocks[number] = block._replace(nodes=tuple(nodes))
    return function if (result := editor.finish()) is function else eliminate_dead_code(result)


def may_gain_from_prefetches(body: Sequence[Node]) -> bool:
    """Whether a loop has a load that may not pass one of its stores, once it is unrolled if not before."""
    store = next(filter(_is_plain_store, body), None)
    return store is not None and any(is_global_load(node) and conflict(store, node) for node in body)


def _is_plain_store(node: Node) -> bool:
    return node.shape.properties.is_store and node.shape.effect == _PLAIN_STORE


def _batches(nodes: Sequence[Node]) -> Iterator[Sequence[Node]]:
    """The stretches whose loads may be prefetched at their start. A fence or the like ends one."""
    start = loads = 0
    for number, node in enumerate(nodes):
        if is_global_load(node) and loads == _MOST_IN_FLIGHT:
            yield nodes[start:number]
            start, loads = number, 0
        loads += is_global_load(node)
        if Shared.GLOBAL in node.shape.effect.changes and not _is_plain_store(node):
            yield nodes[start : number + 1]
            start, loads = number + 1, 0
    yield nodes[start:]


def _prefetches(editor: Editor, batch: Sequence[Node]) -> list[Node]:
    """A prefetch for each sector that is first read behind a store, with its own copy of the arithmetic."""
    body, target = LoopBody(batch, {}, PT), editor.function.machine.target
    found: list[Node] = []
    sectors: set[Hashable] = set()
    renamed: dict[int, int] = {}
    cloned: set[int] = set()
    store = None
    for node in batch:
        store = store or (node if _is_plain_store(node) else None)
        if not is_global_load(node) or not node.results:
            continue
        operation = editor.operation(node)
        for _, terms, offset, _ in rules.read_addresses(operation):
            is_new = (sector := (terms, offset // SECTOR_BYTES)) not in sectors
            sectors.add(sector)
            numbers = body.slice_for(node.sources[: node.shape.reads + node.shape.is_guarded])
            word = rules.resized_load(operation, min(node.shape.properties.width, 4), target)
            if is_new and store and conflict(store, node) and numbers is not None and word:
                found += editor.cloned([batch[at] for at in numbers if at not in cloned], renamed)
                cloned.update(numbers)
                prefetch = editor.node(replace(word, operands=(_RZ, *word.operands[1:])), node)
                found += editor.cloned([prefetch], renamed)
    return found
