"""Exchanges an instruction's factors where that lets one of them come from the reuse cache."""

from __future__ import annotations

from collections import defaultdict
from functools import lru_cache

from sassmith import rules
from sassmith.ir import Editor, Function
from sassmith.ir.shapes import RegisterUse, Shape
from sassmith.isa.operands import RegisterFile
from sassmith.targets import Target


def commute_operands(function: Function) -> Function:
    editor, target = Editor(function), function.machine.target
    recent: dict[int | None, tuple[int, int]] = defaultdict(lambda: (0, 0))
    """The last two values that each port has read."""
    for position, node in enumerate(function.nodes):
        ported, commutes = ported_parts(node.shape, target)
        values = [node.sources[part.start] for part in ported]
        if commutes and not node.instruction.is_literal:
            (first, second, *_), mine, other = values, recent[ported[0].port], recent[ported[1].port]
            if first not in mine and second not in other and (mine[1] == second or other[1] == first):
                swapped = rules.commuted(editor.operation(node), target)
                assert swapped, "its shape commutes"
                editor.replace(position, [editor.respelled(node, swapped)])
                values[:2] = second, first
        for part, value in zip(ported, values, strict=True):
            recent[part.port] = recent[part.port][1], value
    return editor.finish()


@lru_cache(1 << 14)
def ported_parts(shape: Shape, target: Target) -> tuple[list[RegisterUse], bool]:
    """The general sources that have a port, and whether the first two can change places, bit for bit."""
    ported = [
        part
        for part in shape.parts
        if part.port is not None and part.file is RegisterFile.GENERAL and not part.written
    ]
    ported.sort(key=lambda part: part.slot)
    is_pair = shape.is_plain and [part.operand for part in ported[:2]] == [1, 2]
    return ported, is_pair and shape.properties.commutes != () and bool(
        rules.commuted(shape.stand_in, target)
    )
