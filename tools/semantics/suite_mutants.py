"""Mutates the suite's kernels blindly, with their memory accesses, barriers and branches.

A mutant that `equiv` proves must leave the same arrays in the emulator, and have no fault.
"""

from __future__ import annotations

import contextlib
import io
from collections.abc import Iterable, Sequence
from dataclasses import replace
from random import Random

from benchmarks.suite import Workload
from benchmarks.suite.small import Small, small
from sassmith import Module, emulator
from sassmith.checks.equivalence import find_difference
from sassmith.cubin.lift import lift
from sassmith.diagnostics import SassmithError
from sassmith.isa.operands import ZERO, ZERO_NAMES, Integer, Memory, Operand, Register, RegisterFile, Style
from sassmith.isa.operation import Operation
from sassmith.isa.reference import Reference
from sassmith.program.instruction import Instruction
from sassmith.program.kernel import Program
from sassmith.targets import load_target
from tools.equivalence.lines import operation_of
from tools.semantics.soundness import Tally

_THREADS = 1024
_KINDS: tuple[str, ...] = ("a move", "a move", "a deletion", "another guard", "another operand")
_KINDS_BEFORE_VOLTA: tuple[str, ...] = (*_KINDS, "another label", "a dropped suffix")
"""There labels also fill the warp's stack, and `.S`, `.X` and `.CC` pop it and pass the carry."""
_FARTHEST_MOVE = 12
# The waits that registers explain are not the proof's to judge, and some kernels prefetch past their data.
_IGNORED = (emulator.Fault.NOT_WAITED, emulator.Fault.UNWRITTEN)


def try_mutants(workloads: Iterable[Workload], count: int, seed: int = 0) -> Tally:
    """Tries `count` mutants of each workload."""
    tally = Tally()
    for workload in workloads:
        random, launch = Random(f"{seed} {workload.name}"), small(workload, _THREADS)
        program = lift(workload.cubin)
        [kernel] = [each for each in program.kernels if each.name == workload.name]
        original = emulator.load(Module(program)).kernel(kernel.name)
        kinds = _KINDS_BEFORE_VOLTA if load_target(program.target).is_pre_volta else _KINDS
        if sum(len(each.labels) for each in kernel.instructions) < 2:
            kinds = tuple(each for each in kinds if each != "another label")
        for number in range(count):
            kind = kinds[number % len(kinds)]
            while not (change := _mutate(kernel.instructions, kind, random, program.target)):
                pass
            mutant = replace(kernel, instructions=change[0])
            tally.tried[kind] += 1
            if find_difference(kernel, mutant, program.target):
                continue
            tally.proved[kind] += 1
            kernels = tuple(mutant if each is kernel else each for each in program.kernels)
            what = f"{workload.name}, {change[1]}"
            try:
                if _differs(original, replace(program, kernels=kernels), launch):
                    tally.unsound.append(f"{what}: its results differ")
            except emulator.EmulatedFault as fault:
                found = tally.refused if fault.kind is emulator.Fault.UNMODELLED else tally.unsound
                found.append(f"{what}: {fault}")
    return tally


def _differs(original: emulator.Kernel, mutant: Program, launch: Small) -> bool:
    kernels = [original, emulator.load(Module(mutant)).kernel(launch.workload.name)]
    with contextlib.redirect_stdout(io.StringIO()):
        _, outcome = emulator.compare(kernels, *launch.arguments, **launch.shape, ignore=_IGNORED)
    return bool(outcome.differences)


def _mutate(
    lines: Sequence[Instruction], kind: str, random: Random, target: str
) -> tuple[tuple[Instruction, ...], str] | None:
    """The changed instructions and what was done, or None if this draw gives nothing legal and new.

    Each opcode is as likely to be chosen as any other, however rare it is.
    """
    mnemonics = [operation_of(line).mnemonic for line in lines]
    chosen = random.choice(sorted(set(mnemonics) - {"NOP"}))
    at = random.choice([position for position, each in enumerate(mnemonics) if each == chosen])
    changed, old = list(lines), operation_of(lines[at])
    if kind == "a move":
        to = at + random.choice((-1, 1)) * random.randint(1, random.randint(1, _FARTHEST_MOVE))
        if not 0 <= to < len(lines):
            return None
        changed.insert(to, changed.pop(at))
        relabelled = (replace(new, labels=place.labels) for new, place in zip(changed, lines, strict=True))
        return tuple(relabelled), f"`{old}` moved from {at} to {to}"
    new = Operation("NOP")
    if kind == "another guard":
        guard = Register(
            RegisterFile.PREDICATE, random.choice((ZERO, 0, 1, 2)), Style(random.choice(("", "!")))
        )
        new = replace(old, guard=random.choice((None, guard)))
    elif kind == "another operand" and old.operands:
        operands = list(old.operands)
        position = random.randrange(len(operands))
        operands[position] = _nearby(operands[position], random)
        new = replace(old, operands=tuple(operands))
    elif kind == "another label":
        label = Reference(random.choice([label for each in lines for label in each.labels]))
        is_label = old.operands and isinstance(old.operands[-1], Reference)
        new = replace(old, operands=(*old.operands[:-1], label)) if is_label else old
    elif kind == "a dropped suffix":
        dropped = random.choice((".CC", *old.modifiers))
        modifiers = tuple(each for each in old.modifiers if each != dropped)
        new = replace(
            old, modifiers=modifiers, operands=tuple(_without(each, dropped) for each in old.operands)
        )
    try:
        accesses = load_target(target).table.accesses(new)
    except SassmithError:
        return None
    if new == old or str(new.guard) == "PT" or any(each.index % each.alignment for each in accesses):
        return None
    changed[at] = replace(lines[at], operation=new)
    return tuple(changed), f"`{old}` at {at} became `{new}`"


def _without(operand: Operand, suffix: str) -> Operand:
    if isinstance(operand, Register) and operand.style.suffix == suffix:
        return Register(operand.file, operand.index)
    return operand


def _nearby(operand: Operand, random: Random) -> Operand:
    if isinstance(operand, Register) and operand.file in ZERO_NAMES:
        return replace(operand, index=random.choice((ZERO, max(operand.index - random.choice((1, 2, 4)), 0))))
    if isinstance(operand, Memory) and isinstance(operand.offset, int):
        return replace(operand, offset=operand.offset + 16)
    return Integer(operand.value ^ 1 << random.randrange(6)) if isinstance(operand, Integer) else operand
