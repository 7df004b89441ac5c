"""Puts arithmetic that ptxas hoisted out of a loop back into it, for `compile --keep-order`."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

from sassmith.codegen.coalesce import coalesce
from sassmith.ir import Editor, Function, Node, definitions, uniformity, users
from sassmith.ir.uniformity import OF_THE_WARP
from sassmith.program.instruction import MarkKind


def sink_into_loops(function: Function, ptx_loops: Sequence[range]) -> Function:
    """Moves each hoisted instruction that only its loop uses. `ptx_loops` has each PTX loop's lines."""
    # Blocks keep their numbers. What an outer loop takes in may then go on into an inner one.
    for loop in sorted(_loops(function, ptx_loops), key=lambda each: -len(each[1])):
        function = _sink(function, *loop)
    return coalesce(function)


def hoisted_lines(function: Function, ptx_loops: Sequence[range]) -> set[int]:
    """The lines of the PTX's loops that are computed outside the loop: in part for its use, or wholly."""
    defined, found = definitions(function), set[int]()
    inside: dict[range, set[int]] = {}
    for _, body, lines in _loops(function, ptx_loops):
        nodes = [node for block in body for node in function.blocks[block].nodes]
        inside.setdefault(lines, set()).update(node.instruction.ptx_line for node in nodes)
        for value in {
            value for node in nodes for value in node.operands if defined.blocks[value] not in body
        }:
            node = defined.nodes[value]
            if node and node.operands and not node.shape.move and node.instruction.ptx_line in lines:
                found.add(node.instruction.ptx_line)
    with_code = {
        node.instruction.ptx_line for node in function.nodes if node.operands and not node.shape.move
    }
    return found.union(
        *({line for line in with_code - kept if line in lines} for lines, kept in inside.items())
    )


def _loops(function: Function, ptx_loops: Sequence[range]) -> Iterator[tuple[int, set[int], range]]:
    """Each loop's header and blocks, with the lines of the PTX's innermost loop round its backward branch."""
    cfg = function.cfg
    for header, body in cfg.loops.items():
        latches = (function.blocks[each].nodes for each in cfg.predecessors[header] if each in body)
        line = max((nodes[-1].instruction.ptx_line for nodes in latches if nodes), default=0)
        if lines := min((each for each in ptx_loops if line in each), key=len, default=None):
            yield header, set(body), lines


def _sink(function: Function, header: int, body: set[int], lines: range) -> Function:
    """Later instructions go first, so that a chain of them follows its last."""
    editor, used, blocks = Editor(function), users(function), list(function.block_at)
    moved = []
    for position in reversed(range(function.starts[header])):
        node = function.nodes[position]
        if (
            node.instruction.ptx_line not in lines
            or blocks[position] in body
            or not _can_move(function, node)
        ):
            continue
        readers = [at for value in node.results for at in used.positions[value]]
        places = {blocks[at] for at in readers}
        is_merged = any(
            value in used.phis or any(value in function.nodes[at].kept for at in readers)
            for value in node.results
        )
        if not places or not places <= body or is_merged:
            continue
        block = places.pop() if len(places) == 1 else header
        block = block if _innermost(function, block) == header else header
        is_uniform = any(function.homes[value].file in OF_THE_WARP for value in node.results)
        if not (is_uniform and function.starts[block] in uniformity(function).diverged):
            blocks[position] = block
            moved.append(position)
    for position in reversed(moved):
        node = function.nodes[position]
        editor.replace(position, ())
        editor.prepend(blocks[position], [node])
        for value in node.results:
            editor.homes[value] = function.homes[value]._replace(pin=None)
    return editor.finish()


def _innermost(function: Function, block: int) -> int:
    loops = function.cfg.loops
    return min((header for header in loops if block in loops[header]), key=lambda header: len(loops[header]))


def _can_move(function: Function, node: Node) -> bool:
    """A constant that has to be waited for stays outside. The frame table's mark may go along."""
    marks = tuple(mark for mark in node.instruction.marks if mark.kind is not MarkKind.DEBUG)
    homes = (function.homes[value] for value in node.results)
    return (
        node._replace(instruction=replace(node.instruction, marks=marks)).is_movable
        and not node.shape.is_guarded
        and not (node.shape.properties.loads_constant and node.shape.traits.timing.scoreboarded)
        and all(not home.is_fixed or (home.file in OF_THE_WARP and not home.is_shared) for home in homes)
    )
