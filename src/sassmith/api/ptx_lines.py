"""Finds the lines of a module's PTX that gave no code, or code that is out of their order."""

from __future__ import annotations

import re
from bisect import bisect_right
from collections.abc import Iterator

from sassmith.ir import build_function
from sassmith.machine.model import load_machine
from sassmith.passes.sink_into_loops import hoisted_lines
from sassmith.program.flow import find_flow
from sassmith.program.kernel import Kernel, Program

_LABEL = re.compile(r"\s*([\w$%]+):")
_BRANCH = re.compile(r"\bbra(?:\.uni)?\s+([\w$%]+)")
_FUNCTION = re.compile(r"\.(?:entry|func)\b")


def ptx_loops(program: Program) -> list[range]:
    """The lines from each label to the last branch back to it."""
    labels: dict[str, int] = {}
    ends: dict[int, int] = {}
    for number, line in enumerate(_ptx_text(program), 1):
        if _FUNCTION.search(line):
            labels.clear()
        if label := _LABEL.match(line):
            labels[label[1]] = number
        if (branch := _BRANCH.search(line)) and branch[1] in labels:
            ends[labels[branch[1]]] = number
    return [range(start, end + 1) for start, end in ends.items()]


def lines_out_of_their_loops(program: Program) -> dict[int, str]:
    machine, loops = load_machine(program.target), ptx_loops(program)
    functions = (build_function(kernel, machine) for kernel in program.kernels if loops)
    hoisted = {line for function in functions for line in hoisted_lines(function, loops)}
    return {line: text for line, text in _ptx_lines(program).items() if line in hoisted}


def lines_without_code(program: Program) -> dict[int, str]:
    used = {each.ptx_line for kernel in program.kernels for each in kernel.instructions}
    return {line: text for line, text in _ptx_lines(program).items() if line not in used}


def lines_out_of_order(program: Program) -> dict[int, str]:
    late = {line for kernel in program.kernels for line in _out_of_order(kernel)}
    return {line: text for line, text in _ptx_lines(program).items() if line in late}


def _out_of_order(kernel: Kernel) -> Iterator[int]:
    """The PTX lines of each block that lie outside its longest ascending subsequence."""
    for block in find_flow(kernel).reachable_blocks:
        lines = [kernel.instructions[at].ptx_line for at in block]
        ends: list[int] = []
        lengths = []
        for line in lines:
            lengths.append(bisect_right(ends, line))
            ends[lengths[-1] : lengths[-1] + 1] = [line]
        wanted = len(ends) - 1
        for line, length in zip(reversed(lines), reversed(lengths), strict=True):
            if length == wanted:
                wanted -= 1
            else:
                yield line


def _ptx_text(program: Program) -> list[str]:
    sections = program.container.sections if program.container else ()
    items = (item for each in sections if each.name.startswith(".nv_debug_ptx_txt") for item in each.items)
    return b"".join(item for item in items if isinstance(item, bytes)).decode(errors="replace").split("\0")


def _ptx_lines(program: Program) -> dict[int, str]:
    """The instructions of the PTX that the cubin embeds, by line."""
    return {
        number: " ".join(line.split())
        for number, line in enumerate(_ptx_text(program), 1)
        if line.rstrip().endswith(";") and not line.lstrip().startswith((".", ")", "//"))
    }
