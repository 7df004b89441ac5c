"""Frees hot values from vectors that only cold code needs, so that their banks can be chosen one by one."""

from __future__ import annotations

from collections import defaultdict

from sassmith.codegen.coalesce import copy_node
from sassmith.codegen.registers.bank_colouring import plan_banks
from sassmith.codegen.registers.tuples import RegisterTuple, Tuples
from sassmith.ir import Editor, Function, Node, definitions, live_spans
from sassmith.ir.shapes import RegisterUse
from sassmith.isa.operands import RegisterFile


def split_ranges(function: Function) -> Function:
    """Such a vector is copied together before it is read, and apart after it is written."""
    weights = function.cfg.weights
    if max(weights) <= 1:  # only a loop repays the copies
        return function
    tuples = Tuples(function)
    vectors: dict[RegisterTuple, list[tuple[int, RegisterUse]]] = defaultdict(list)
    for position, node in enumerate(function.nodes):
        for part in node.shape.parts if node.shape.tuples else ():
            if part.width > 1 and part.file is RegisterFile.GENERAL:
                vectors[tuples.of[max(node.values_of(part))].tuple].append((position, part))
    loose = {
        group
        for group, some in vectors.items()
        if not group.is_pinned and all(_can_be_copied(tuples, *each) for each in some)
    }
    in_loops = (
        tuples.of[value].tuple
        for block, weight in zip(function.blocks, weights, strict=True)
        if weight > 1
        for node in block.nodes
        for value in node.operands
        if value
    )
    if not loose or loose.isdisjoint(in_loops):
        return function
    tuples.measure(live_spans(function))
    losing = plan_banks(tuples).losing_tuples() & loose
    editor, nodes = Editor(function), list(function.nodes)
    before: dict[int, list[Node]] = defaultdict(list)
    for position, part in sorted(
        (each for group in losing for each in vectors[group]), key=lambda each: (each[0], each[1].slot)
    ):
        node = nodes[position]
        old, values = node.values_of(part), list(node.results if part.written else node.sources)
        new = values[part.start : part.start + part.width] = [editor.value() for _ in old]
        nodes[position] = (
            node._replace(results=tuple(values)) if part.written else node._replace(sources=tuple(values))
        )
        for value, word in zip(old, new, strict=True):
            if part.written:
                before[_first_need(function, position, value)].append(copy_node(editor, value, word, node))
            else:
                before[position].append(copy_node(editor, word, value, node))
    for position, node in enumerate(nodes):
        if position in before or node is not function.nodes[position]:
            editor.replace(position, [*before[position], node])
    return editor.finish()


def _can_be_copied(tuples: Tuples, position: int, part: RegisterUse) -> bool:
    function, node = tuples.function, tuples.function.nodes[position]
    block, shape = function.block_at[position], node.shape
    if function.cfg.weights[block] > 1 or node.instruction.marks or not shape.is_plain:
        return False
    bound = [each for value in node.values_of(part) if value for each in tuples.of[value].values]
    if any(function.homes[value].is_shared for value in bound):
        return False
    # A copy has no guard, so it would keep alive whatever a guarded write leaves in the register.
    writers = (definitions(function).nodes[value] for value in bound)
    if shape.is_guarded and any(each and each.shape.is_guarded for each in writers):
        return False
    is_plain_write = not shape.is_guarded and shape.properties.may_overwrite_sources
    return not part.written or (is_plain_write and position + 1 < function.starts[block + 1])


def _first_need(function: Function, position: int, value: int) -> int:
    """The latest position in the block for a copy to the value, since an early one would wait for a load."""
    nodes, last = function.nodes, function.starts[function.block_at[position] + 1] - 1
    needs = (
        at for at in range(position + 1, last) if value in nodes[at].sources or nodes[at].shape.effect.is_wall
    )
    return next(needs, last)
