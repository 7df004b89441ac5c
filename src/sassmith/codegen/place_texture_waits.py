"""On Kepler, puts a TEXDEPBAR before the first use of each result of the texture unit."""

from __future__ import annotations

from dataclasses import replace

from sassmith.machine.code import Code
from sassmith.machine.model import Machine
from sassmith.machine.textures import is_texture_fetch, results_left_by
from sassmith.program.instruction import Instruction
from sassmith.program.kernel import Kernel
from sassmith.semantics.counted_waits import texture_wait

_MOST_COUNTED = 63

_Pending = dict[int, int]
"""For the results of each unfinished fetch, as a set, the fewest fetches that have followed it."""


def place_texture_waits(kernel: Kernel, machine: Machine) -> Kernel:
    """The kernel must have physical registers. Each wait leaves as many fetches running as it can."""
    if not machine.core.is_interlocked:
        return kernel
    code = Code(kernel, machine)
    blocks = code.flow.reachable_blocks
    counts: dict[int, int] = {}

    def follow(number: int, pending: _Pending) -> _Pending:
        for position in blocks[number]:
            pending = _after(code, position, pending, counts)
        return pending

    if not any(map(is_texture_fetch, code.first_positions)):
        return kernel
    at_starts = code.graph.solve([_Pending()] * len(blocks), follow, _either)
    counts.clear()
    for number, pending in enumerate(at_starts):
        follow(number, pending)
    instructions: list[Instruction] = []
    for position, each in enumerate(kernel.instructions):
        if position in counts:
            wait = texture_wait(counts[position])
            instructions.append(
                Instruction(wait, None, each.labels, (), each.source, each.ptx_line, each.line)
            )
        instructions.append(replace(each, labels=()) if position in counts else each)
    return replace(kernel, instructions=tuple(instructions))


def _after(code: Code, position: int, pending: _Pending, counts: dict[int, int]) -> _Pending:
    """What is unfinished after an instruction. If that needs a wait before it, `counts` gets the count."""
    traits = code.traits[position]
    is_fetch = is_texture_fetch(traits)
    if pending:
        # Results come in order, so one fetch may overwrite another's.
        needed = -1 if position in code.flow.leaves else traits.reads if is_fetch else code.touched[position]
        if awaited := [younger for results, younger in pending.items() if results & needed]:
            counts[position] = min(awaited)
        left = min([*awaited, _MOST_COUNTED + 1 if traits.guard else results_left_by(traits.operation)])
        pending = {results: younger for results, younger in pending.items() if younger < left}
    if not is_fetch:
        return pending
    # Whether the hardware counts a fetch whose guard is false in every thread is not known.
    step = traits.operation.guard is None
    older = {results: min(younger + step, _MOST_COUNTED) for results, younger in pending.items()}
    return older | {traits.writes: 0}


def _either(some: _Pending, others: _Pending) -> _Pending:
    return some | {results: min(younger, some.get(results, younger)) for results, younger in others.items()}
