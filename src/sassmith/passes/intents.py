"""Passes that record what a user wants, for the later ones to carry out and leave alone.

Each is aimed at the whole kernel, at its `loop`-th loop (from 0, in the order of the code), at the source
`lines` from the first to the last of a pair, or at those lines within that loop.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from fnmatch import fnmatchcase

from sassmith.diagnostics import SassmithError
from sassmith.isa.operands import Register
from sassmith.isa.operation import Operation
from sassmith.machine.model import Machine, load_machine
from sassmith.program.flow import find_flow
from sassmith.program.instruction import Instruction, Intent, Mark, SourceLine
from sassmith.program.kernel import Kernel
from sassmith.program.loops import find_loops
from sassmith.program.variables import Variables, registers_of, rename_operation

Pass = Callable[[Kernel], Kernel]
Lines = tuple[int, int]
Which = str | Callable[[Operation], bool]
"""Instructions are chosen by patterns of their names, or by a test of their operations."""


def keep_order(what: str = "*", *, loop: int | None = None, lines: Lines | None = None) -> Pass:
    """These instructions stay in the order that they have. `what` is as in `spread`."""

    def keep_order(kernel: Kernel) -> Kernel:
        return in_sequence(kernel, {at: at for at in _matching(kernel, what, aim(kernel, loop, lines))})

    return keep_order


def spread(what: Which, among: Which, *, loop: int | None = None, lines: Lines | None = None) -> Pass:
    """In each block, the first instructions go evenly between the second, as far as dependences allow.

    Both are mnemonics, perhaps with modifiers or wildcards, and several are parted by `|`: "LDG|LDS.128".
    """

    def spread(kernel: Kernel) -> Kernel:
        aimed = aim(kernel, loop, lines)
        few = set(_matching(kernel, what, aimed))
        many = set(_matching(kernel, among, aimed)) - few
        turns: dict[int, float] = {}
        for block in find_flow(kernel).blocks:
            some, others = ([at for at in block if at in group] for group in (few, many))
            if some and others:
                turns |= {at: number for number, at in enumerate(others)}
                turns |= {at: number * len(others) // len(some) - 0.5 for number, at in enumerate(some)}
        return in_sequence(kernel, turns)

    return spread


def set_yields(
    what: str = "*", every: int = 1, *, loop: int | None = None, lines: Lines | None = None
) -> Pass:
    """Every so-manyth of these instructions yields and the others do not; with 0, none unless it must."""
    if not isinstance(every, int) or every < 0:
        raise SassmithError(f"every is a count of instructions, not {every!r}")

    def set_yields(kernel: Kernel) -> Kernel:
        chosen = enumerate(_matching(kernel, what, aim(kernel, loop, lines)), 1)
        wanted = {at: bool(every) and not number % every for number, at in chosen}
        return _with_intents(kernel, wanted, lambda intent, at: replace(intent, yields=wanted[at]))

    return set_yields


def pin_registers(names: str = "*", *, loop: int | None = None, lines: Lines | None = None) -> Pass:
    """The values that these instructions use stay in ptxas's registers: all, or those named: "R4|R5"."""

    def pin_registers(kernel: Kernel) -> Kernel:
        variables = Variables(kernel.variables)
        pinned = {
            variable
            for at in aim(kernel, loop, lines)
            for register in _registers(_operation(kernel.instructions[at]))
            if (variable := variables.covering(register.file, register.index)) and variable.origin is not None
            if any(_fits(f"{variable.file}{variable.origin + word}", names) for word in range(variable.width))
        }

        def rename(register: Register) -> Register:
            variable = variables.covering(register.file, register.index)
            if variable not in pinned:
                return register
            return replace(register, index=(variable.origin or 0) + register.index - variable.index)

        def renamed(instruction: Instruction) -> Instruction:
            marks = tuple(
                Mark(
                    mark.kind,
                    tuple(rename(each) if isinstance(each, Register) else each for each in mark.values),
                )
                for mark in instruction.marks
            )
            return replace(
                instruction, operation=rename_operation(_operation(instruction), rename), marks=marks
            )

        return replace(kernel, instructions=tuple(map(renamed, kernel.instructions)))

    return pin_registers


def in_sequence(kernel: Kernel, turns: Mapping[int, float]) -> Kernel:
    """Makes a new sequence of the instructions at these positions."""
    name = 1 + max(
        (name for each in kernel.instructions if each.intent for name, _ in each.intent.turns), default=0
    )
    return _with_intents(
        kernel, turns, lambda intent, at: replace(intent, turns=(*intent.turns, (name, turns[at])))
    )


def _with_intents(
    kernel: Kernel, positions: Iterable[int], change: Callable[[Intent, int], Intent]
) -> Kernel:
    instructions = list(kernel.instructions)
    for at in positions:
        instructions[at] = replace(instructions[at], intent=change(instructions[at].intent or Intent(), at))
    return replace(kernel, instructions=tuple(instructions))


def aim(kernel: Kernel, loop: int | None, lines: Lines | None) -> list[int]:
    """The positions that a pass is aimed at."""
    positions = list(range(len(kernel.instructions)))
    if loop is not None:
        loops = find_loops(kernel, find_flow(kernel))[1:]
        if not isinstance(loop, int) or not 0 <= loop < len(loops):
            raise SassmithError(f"{kernel.name} has {len(loops)} loops, counted from 0, so no loop {loop!r}")
        positions = [at for block in loops[loop].blocks for at in block]
    if lines is not None:
        positions = [at for at in positions if _is_within(kernel.instructions[at].source, lines)]
        if not positions:
            raise SassmithError(
                f"no code of {kernel.name} comes from lines {lines[0]} to {lines[1]}; "
                "was it built with -lineinfo?"
            )
    return positions


def machine_to_reshape(kernel: Kernel) -> Machine:
    """The machine, for a pass that changes loops or branches. Before Volta no proof could follow that."""
    machine = load_machine(kernel.target)
    if machine.target.is_pre_volta:
        raise SassmithError(
            f"loops and branches are reshaped only from sm_70 on, and this is {machine.target}"
        )
    return machine


def _is_within(source: SourceLine | None, lines: Lines) -> bool:
    return source is not None and (lines[0] <= source.line <= lines[1] or _is_within(source.caller, lines))


def _matching(kernel: Kernel, patterns: Which, positions: list[int]) -> list[int]:
    test = patterns if callable(patterns) else lambda operation: _fits(operation.name, patterns)
    found = [at for at in positions if test(_operation(kernel.instructions[at]))]
    if not found:
        name = getattr(patterns, "__name__", patterns)
        raise SassmithError(f"no instruction of {kernel.name} that the pass is aimed at matches {name}")
    return found


def _fits(name: str, patterns: str) -> bool:
    return any(fnmatchcase(f"{name}.", f"{pattern.strip().upper()}.*") for pattern in patterns.split("|"))


def _operation(instruction: Instruction) -> Operation:
    assert isinstance(instruction.operation, Operation), "a kernel with .raw words is not lifted"
    return instruction.operation


def _registers(operation: Operation) -> list[Register]:
    return [
        each
        for operand in (*operation.operands, *filter(None, [operation.guard]))
        for each in registers_of(operand)
    ]
