"""Gives a kernel other registers at random."""

from __future__ import annotations

from bisect import bisect
from collections import defaultdict
from dataclasses import replace
from random import Random

from sassmith.isa.operands import PLAIN, Integer, Register, RegisterFile
from sassmith.isa.operation import Operation
from sassmith.isa.syntax import parse_operation
from sassmith.program.flow import find_flow
from sassmith.program.instruction import Instruction, Mark
from sassmith.program.kernel import Kernel
from tools.equivalence.lines import (
    Name,
    Usage,
    holds_collective,
    names_of,
    operation_of,
    renamed,
    stretches,
    under_labels,
    usage_of,
    with_operand,
)

GENERAL = RegisterFile.GENERAL
_SIZES = {
    GENERAL: 252,
    RegisterFile.UNIFORM: 63,
    RegisterFile.PREDICATE: 7,
    RegisterFile.UNIFORM_PREDICATE: 7,
    RegisterFile.BARRIER: 16,
}
_CONVENTION = frozenset((GENERAL, index) for index in (1, *range(4, 16), 20, 21))
_COPIES = (
    "MOV R{0}, R{1}",
    "IMAD.MOV.U32 R{0}, RZ, RZ, R{1}",
    "PRMT R{0}, R{1}, 0x3210, RZ",
    "LOP3.LUT R{0}, RZ, R{1}, RZ, 0xcc, !PT",
)
_ARITHMETIC = frozenset({"FADD", "FMUL", "FFMA", "IADD3", "IMAD", "LOP3", "LEA", "SHF", "SEL", "ISETP"})


def permute_registers(kernel: Kernel, target: str, random: Random) -> Kernel:
    """One permutation of each register file, which keeps vectors whole and aligned."""
    if not kernel.entry:  # its callers decide
        return kernel
    usages = [usage_of(operation_of(each), target) for each in kernel.instructions]
    pinned = _pinned(kernel, usages)
    joined = {name for usage in usages for access in usage.accesses for name in names_of(access)[1:]}
    new: dict[Name, int] = {}
    for file in _SIZES:
        limits = _limits(kernel) if file is GENERAL else []
        for old, index in enumerate(_permutation(file, joined, pinned, limits, random)):
            new[file, old] = index

    def rename(register: Register) -> Register:
        return Register(
            register.file, new.get((register.file, register.index), register.index), register.style
        )

    def rewrite(instruction: Instruction) -> Instruction:
        old = operation_of(instruction)
        operands = tuple(renamed(operand, rename) for operand in old.operands)
        operation = Operation(
            old.mnemonic, old.modifiers, operands, old.guard and rename(old.guard), old.hidden
        )
        marks = tuple(
            Mark(
                mark.kind, tuple(rename(each) if isinstance(each, Register) else each for each in mark.values)
            )
            for mark in instruction.marks
        )
        return replace(instruction, operation=operation, marks=marks)

    return replace(kernel, instructions=tuple(map(rewrite, kernel.instructions)))


def _permutation(
    file: RegisterFile, joined: set[Name], pinned: set[Name], limits: list[int], random: Random
) -> list[int]:
    """Shuffles vectors and single registers among their like, and then whole groups of four."""
    size = _SIZES[file]
    result = list(range(size))
    for grain in (1, 4):
        occupant = {index: old for old, index in enumerate(result)}
        starts = [index for index in range(0, size, grain) if (file, occupant[index]) not in joined]
        alike: dict[tuple[int, int, int], list[int]] = defaultdict(list)
        for start, stop in zip(starts, [*starts[1:], size], strict=True):
            movable = pinned.isdisjoint((file, occupant[index]) for index in range(start, stop))
            if (
                movable
                and bisect(limits, start) == bisect(limits, stop - 1)
                and (stop < size or (file, size) not in joined)
            ):
                alignment = min(1 << (stop - start - 1).bit_length(), 8)
                alike[stop - start, start % alignment, bisect(limits, start)].append(start)
        for (length, _, _), places in alike.items():
            for source, destination in zip(places, random.sample(places, len(places)), strict=True):
                for word in range(length):
                    result[occupant[source + word]] = destination + word
    return result


def _limits(kernel: Kernel) -> list[int]:
    """The first register that each of a `setmaxnreg` kernel's limits forbids."""
    operations = (operation_of(each) for each in kernel.instructions)
    last = [each.operands[-1] for each in operations if each.mnemonic == "USETMAXREG"]
    counts = {each.value for each in last if isinstance(each, Integer)}
    return sorted(
        count - 2 for count in counts | ({kernel.registers.count} if counts and kernel.registers else set())
    )


def _pinned(kernel: Kernel, usages: list[Usage]) -> set[Name]:
    """Registers that no operand names, a call's arguments, and what lives through a call of outside code."""
    pinned: set[Name] = set()
    for instruction, usage in zip(kernel.instructions, usages, strict=True):
        implicit = [access for access in usage.accesses if access.operand is None]
        past_the_guard = implicit[bool(operation_of(instruction).guard) :]
        pinned.update((access.file, access.index) for access in past_the_guard)
    flow = find_flow(kernel)
    if not flow.leaves:
        return pinned
    live: dict[int, frozenset[Name]] = defaultdict(frozenset)
    changed = True
    while changed:
        changed = False
        for block in reversed(flow.reachable_blocks):
            needed = set().union(*(live[start] for start in flow.successors[block[-1]]))
            for position in reversed(block):
                if position in flow.leaves:
                    needed |= _CONVENTION
                    pinned |= needed
                if operation_of(kernel.instructions[position]).guard is None:
                    needed -= usages[position].writes
                needed |= usages[position].reads
            changed |= needed != live[block.start]
            live[block.start] = frozenset(needed)
    return pinned


def split_ranges(kernel: Kernel, target: str, random: Random) -> Kernel:
    """Moves short-lived values to spare registers, and sends some operands through a copy."""
    usages = [usage_of(operation_of(each), target) for each in kernel.instructions]
    used = _CONVENTION.union(*(usage.reads | usage.writes for usage in usages))
    spare = [
        index for index in range(min([_SIZES[GENERAL], *_limits(kernel)])) if (GENERAL, index) not in used
    ]
    if not kernel.entry or not spare:
        return kernel
    result: list[Instruction] = []
    for stretch in stretches(kernel):
        lines = list(kernel.instructions[stretch.start : stretch.stop])
        busy_until = dict.fromkeys(spare, -1)
        copies: dict[int, Instruction] = {}
        for at in () if holds_collective(lines) else range(len(lines)):
            operation = operation_of(lines[at])
            register = random.choice(spare)
            if operation.mnemonic not in _ARITHMETIC or busy_until[register] >= at or random.random() < 0.5:
                continue
            if random.random() < 0.2:
                if copy := _through_copy(lines, at, register, target, random):
                    copies[at], busy_until[register] = copy, at
            elif end := _move_result(lines, at, register, target):
                busy_until[register] = end
        merged = [each for at, line in enumerate(lines) for each in (copies.get(at), line) if each]
        result += under_labels(lines[0], merged)
    return replace(kernel, instructions=tuple(result))


def _through_copy(
    lines: list[Instruction], at: int, spare: int, target: str, random: Random
) -> Instruction | None:
    operation = operation_of(lines[at])
    for access in usage_of(operation, target).accesses:
        operand = None if access.operand is None else operation.operands[access.operand]
        if (
            access.file is GENERAL
            and access.width == 1
            and not access.written
            and isinstance(operand, Register)
        ):
            lines[at] = with_operand(lines[at], access.operand or 0, replace(operand, index=spare))
            control = lines[at].control
            return Instruction(parse_operation(random.choice(_COPIES).format(spare, operand.index)), control)
    return None


def _move_result(lines: list[Instruction], at: int, spare: int, target: str) -> int | None:
    """If the result is overwritten later in the stretch, move it; and say where it is last needed."""
    operation = operation_of(lines[at])
    writes = [name for name in usage_of(operation, target).writes if name[0] is GENERAL]
    if operation.guard or len(writes) != 1 or operation.operands[0] != Register(*writes[0]):
        return None
    (name,) = writes
    uses = [(at, 0)]
    for later in range(at + 1, min(at + 40, len(lines))):
        other = operation_of(lines[later])
        usage = usage_of(other, target)
        for access in usage.accesses if name in usage.reads else ():
            if not access.written and name in names_of(access):
                if access.width > 1 or access.operand is None or other.mnemonic not in _ARITHMETIC:
                    return None
                uses.append((later, access.operand))
        if name in usage.writes:
            if other.guard:
                return None
            for line, position in uses:
                old = operation_of(lines[line]).operands[position]
                style = old.style if isinstance(old, Register) else PLAIN
                lines[line] = with_operand(lines[line], position, Register(GENERAL, spare, style))
            return later
    return None
