"""Makes one small change to a kernel that changes what it stores, where it goes, or what it may see.

Values are changed only where a chain of plain arithmetic within one stretch carries them to a store.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import pairwise
from random import Random
from typing import NamedTuple

from sassmith.isa.errors import InstructionError
from sassmith.isa.operands import ZERO, Integer, Memory, Register, RegisterFile
from sassmith.isa.operation import Operation
from sassmith.program.flow import find_flow
from sassmith.program.instruction import Instruction
from sassmith.program.kernel import Kernel
from tools.equivalence.lines import Name, Usage, operation_of, stretches, usage_of, with_operand

_STORES = frozenset({"ST", "STG", "STS"})
_ARITHMETIC = frozenset(
    {"FADD", "FMUL", "FFMA", "DADD", "DMUL", "DFMA", "IADD3", "LEA", "MUFU", "F2F", "I2F"}
)
_SPACES = {"LDS": "shared", "STS": "shared", "LDG": "global", "STG": "global", "BAR": "both"}
_OTHER_MODIFIER = {"EX2": "LG2", "RCP": "RSQ", "RSQ": "RCP", "LG2": "EX2", "SIN": "COS", "COS": "SIN"}

_Edit = dict[int, Instruction]


class Mutant(NamedTuple):
    kind: str
    kernel: Kernel
    position: int


class _Subject:
    def __init__(self, kernel: Kernel, target: str, random: Random) -> None:
        self.lines = kernel.instructions
        self.random = random
        self.operations = [operation_of(line) for line in self.lines]
        self.usages: list[Usage] = [usage_of(operation, target) for operation in self.operations]
        reachable = {position for block in find_flow(kernel).reachable_blocks for position in block}
        self.stretches = [stretch for stretch in stretches(kernel) if stretch.start in reachable]
        self.stored: dict[int, dict[Name, int]] = {}
        """The stores and the arithmetic that feeds them, each with the last writer of every register."""
        for stretch in self.stretches:
            self._slice(stretch)

    def _slice(self, stretch: range) -> None:
        needed: set[Name] = set()
        for at in reversed(stretch):
            operation, usage = self.operations[at], self.usages[at]
            feeds = self.computes(at) and usage.writes <= needed
            needed -= usage.writes
            if feeds or (
                operation.mnemonic in _STORES and not (operation.guard and operation.guard.index == ZERO)
            ):
                needed |= usage.reads
                self.stored[at] = {}
        writers: dict[Name, int] = {}
        for at in stretch:
            if at in self.stored:
                self.stored[at] = dict(writers)
            writers.update(dict.fromkeys(self.usages[at].writes, at))

    def computes(self, at: int) -> bool:
        """Arithmetic that always runs, and in which every operand counts."""
        operation = self.operations[at]
        zeros = sum(isinstance(each, Register) and each.index == ZERO for each in operation.operands)
        trivial = zeros > (operation.mnemonic == "IADD3")
        return operation.mnemonic in _ARITHMETIC and operation.guard is None and not trivial

    def changed(self, at: int, operation: Operation) -> _Edit:
        return {at: replace(self.lines[at], operation=operation)}

    def swapped(self, first: int, second: int) -> _Edit:
        a, b = self.lines[first], self.lines[second]
        return {first: replace(b, labels=a.labels), second: replace(a, labels=b.labels)}


def _operands(subject: _Subject) -> Iterator[_Edit]:
    for at, writers in subject.stored.items():
        operation = subject.operations[at]
        # The results of two different operations are different values.
        made_by = {
            name[1]: subject.operations[writer].name
            for name, writer in writers.items()
            if name[0] is RegisterFile.GENERAL and subject.computes(writer)
        }
        for access in subject.usages[at].accesses:
            operand = None if access.operand is None or access.written else operation.operands[access.operand]
            if isinstance(operand, Register) and access.file is RegisterFile.GENERAL and access.width == 1:
                own = made_by.get(access.index)
                if others := [index for index, maker in made_by.items() if own and maker != own]:
                    changed = replace(operand, index=subject.random.choice(others))
                    yield {at: with_operand(subject.lines[at], access.operand or 0, changed)}
        for position, each in enumerate(operation.operands):
            if isinstance(each, Memory) and isinstance(each.offset, int) and operation.mnemonic in _STORES:
                yield {at: with_operand(subject.lines[at], position, replace(each, offset=each.offset + 16))}
            elif isinstance(each, Integer) and operation.mnemonic in ("IADD3", "LEA"):
                yield {at: with_operand(subject.lines[at], position, Integer(each.value ^ 1))}
            elif isinstance(each, Register) and position and operation.mnemonic[1:] in ("ADD", "MUL", "FMA"):
                style = replace(each.style, sign="" if each.style.sign else "-")
                yield {at: with_operand(subject.lines[at], position, replace(each, style=style))}


def _modifiers(subject: _Subject) -> Iterator[_Edit]:
    for at in subject.stored:
        operation = subject.operations[at]
        old = operation.modifiers
        options = [tuple(_OTHER_MODIFIER.get(name, name) for name in old)]
        if operation.mnemonic[1:] in ("ADD", "MUL", "FMA"):
            options += [(*old, name) for name in ("FTZ", "RZ", "SAT") if name not in old]
            options += [tuple(name for name in old if name != dropped) for dropped in old]
        elif operation.mnemonic in _STORES and {"64", "128", "U8", "U16", "S8", "S16"}.isdisjoint(old):
            options.append((*old, "U16"))
        yield from (subject.changed(at, replace(operation, modifiers=new)) for new in options if new != old)


def _guards(subject: _Subject) -> Iterator[_Edit]:
    ends = [stretch[-1] for stretch in subject.stretches]
    # Guarding a value with the predicate of the store that takes it changes nothing.
    taken = {guard.index for at in subject.stored if (guard := subject.operations[at].guard)}
    added = [Register(RegisterFile.PREDICATE, index) for index in range(7) if index not in taken][:1]
    for at in (*subject.stored, *(at for at in ends if subject.operations[at].guard)):
        operation = subject.operations[at]
        guard = operation.guard
        if guard is None:
            yield from (subject.changed(at, replace(operation, guard=new)) for new in added)
        elif guard.index != ZERO:
            opposite = replace(guard, style=replace(guard.style, sign="" if guard.style.sign else "!"))
            yield from (subject.changed(at, replace(operation, guard=new)) for new in (opposite, None))


def _waits(subject: _Subject) -> Iterator[_Edit]:
    """Drops an acquire's or a fence's wait, or has `cp.async` wait on a scoreboard that it does not raise."""
    for stretch in subject.stretches:
        for first, second in pairwise(stretch):
            raising, waiting = subject.lines[first].control, subject.lines[second].control
            earlier, later = subject.operations[first], subject.operations[second]
            acquires = later.mnemonic in ("CCTL", "NOP") and (
                "STRONG" in earlier.modifiers or earlier.mnemonic == "LDS"
            )
            fences = earlier.mnemonic == "FENCE" and later.mnemonic in ("SYNCS", "BAR", "UTMALDG", "UTMASTG")
            if (
                (acquires or fences)
                and raising
                and waiting
                and raising.write is not None
                and waiting.wait >> raising.write & 1
            ):
                control = replace(waiting, wait=waiting.wait ^ 1 << raising.write)
                yield {second: replace(subject.lines[second], control=control)}
        committed = False
        for at in stretch:
            operation, control_code = subject.operations[at], subject.lines[at].control
            committed = operation.mnemonic == "LDGDEPBAR" or (
                committed and not (control_code and control_code.wait & 1)
            )
            if operation.name == "DEPBAR.LE" and committed:
                committed = False
                if operation.operands[1:] == (Integer(0),):
                    yield {at: with_operand(subject.lines[at], 0, Register(RegisterFile.SCOREBOARD, 5))}


def _dependences(subject: _Subject) -> Iterator[_Edit]:
    """Moves a use above the instruction that makes its operand."""
    for at, writers in subject.stored.items():
        for writer in {writers[name] for name in subject.usages[at].reads if name in writers}:
            user, maker = subject.operations[at], subject.operations[writer]
            if writer == at - 1 and subject.computes(writer) and user.name != maker.name:
                yield subject.swapped(writer, at)


def _memory(subject: _Subject) -> Iterator[_Edit]:
    """Swaps a store and a load of one space, or an access and a barrier, that no register ties together."""
    for stretch in subject.stretches:
        accesses = [at for at in stretch if subject.operations[at].mnemonic in _SPACES]
        for first, second in pairwise(accesses):
            a, b = (subject.operations[at] for at in (first, second))
            spaces = {_SPACES[a.mnemonic], _SPACES[b.mnemonic]}
            if a.mnemonic == b.mnemonic or (len(spaces) == 2 and "both" not in spaces):
                continue
            for mover, passed in ((first, range(first + 1, second + 1)), (second, range(first, second))):
                usage = subject.usages[mover]
                others = [subject.usages[at] for at in passed]
                if not any(
                    each.writes & (usage.reads | usage.writes) or each.reads & usage.writes for each in others
                ):
                    order = [*passed, mover] if mover == first else [mover, *passed]
                    yield {
                        at: replace(subject.lines[old], labels=subject.lines[at].labels)
                        for at, old in enumerate(order, first)
                    }


KINDS: dict[str, Callable[[_Subject], Iterator[_Edit]]] = {
    "operand": _operands,
    "modifier": _modifiers,
    "guard": _guards,
    "ordering wait": _waits,
    "dependent order": _dependences,
    "memory order": _memory,
}


def mutants(kernel: Kernel, target: str, random: Random) -> Iterator[Mutant]:
    """One of each kind that the kernel has a place for. Every one is made of legal instructions."""
    subject = _Subject(kernel, target, random)
    for kind, edits_of in KINDS.items():
        edits = list(edits_of(subject))
        random.shuffle(edits)
        if edit := next((each for each in edits if _encodes(each, target)), None):
            instructions = tuple(edit.get(at, line) for at, line in enumerate(kernel.instructions))
            yield Mutant(kind, replace(kernel, instructions=instructions), min(edit))


def _encodes(edit: _Edit, target: str) -> bool:
    try:
        for instruction in edit.values():
            usage_of(operation_of(instruction), target)
    except InstructionError:
        return False
    return True
