"""Computes once, before a loop, what ptxas computes on every turn to save a register that is in fact free."""

from __future__ import annotations

from collections import Counter
from dataclasses import replace

from sassmith.isa.operands import Memory
from sassmith.machine.model import Machine
from sassmith.passes.effects import ARITHMETIC
from sassmith.passes.registers.copies import substitute
from sassmith.passes.registers.limits import pressure, usable_registers
from sassmith.passes.registers.webs import GENERAL, Webs, is_named
from sassmith.program.kernel import Kernel
from sassmith.program.loops import find_loops

_MARGIN = 4


def hoist_invariants(kernel: Kernel, machine: Machine, budget: int) -> Kernel:
    """From innermost loops. Returns the same object if nothing moves."""
    webs = Webs(kernel, machine)
    counts, usable = pressure(webs, GENERAL), usable_registers(webs, budget)
    writes = Counter(word for touch in webs.touches for word in touch.writes)
    replacements = [[each] for each in kernel.instructions]
    moved = False
    for loop in find_loops(kernel, webs.flow):
        body = [at for block in loop.blocks for at in block]
        if not (loop.depth and loop.innermost and _is_plain_loop(webs, body)):
            continue
        room = usable[body[0]] - _MARGIN - max(counts[2 * at + 1] for at in body)
        changing = {word for at in body for word in webs.touches[at].writes}
        for at in body:
            touch = webs.touches[at]
            is_the_only_write = all(writes[word] == 1 and _is_lifted(webs, word) for word in touch.writes)
            if (
                0 < len(touch.writes) <= room
                and is_the_only_write
                and changing.isdisjoint(touch.reads)
                and _is_free(webs, at)
            ):
                room -= len(touch.writes)
                changing.difference_update(touch.writes)
                replacements[body[0] - 1] += replacements[at]
                replacements[at] = []
                moved = True
    return replace(kernel, instructions=substitute(kernel.instructions, replacements)) if moved else kernel


def _is_plain_loop(webs: Webs, body: list[int]) -> bool:
    """It is entered only by falling into its top, and holds nothing that arithmetic may not pass."""
    inside = set(body)
    entries = [(source, at) for at in body for source in webs.flow.predecessors[at] if source not in inside]
    before = body[0] - 1
    falls_in = (
        webs.operations[before].mnemonic not in ("BRA", "BSYNC", "CALL")
        or len(webs.flow.successors[before]) > 1
    )
    return (
        entries == [(before, body[0])]
        and falls_in
        and all(
            not webs.effects[at].is_wall or webs.operations[at].mnemonic in ("BRA", "EXIT") for at in body
        )
    )


def _is_lifted(webs: Webs, word: int) -> bool:
    file, index = webs.names[word]
    return file is GENERAL and is_named(index)


def _is_free(webs: Webs, position: int) -> bool:
    """Whether it may run where it did not. An indexed constant could be out of range."""
    instruction, operation = webs.kernel.instructions[position], webs.operations[position]
    return (
        webs.effects[position] is ARITHMETIC
        and not (operation.guard or instruction.marks or instruction.intent)
        and not (instruction.labels and webs.kernel.instructions[position + 1].labels)
        and not any(isinstance(each, Memory) and (each.base or each.uniform) for each in operation.operands)
    )
