"""Mutates small kernels of every arithmetic form. A mutant that `equiv` proves must give the same bits."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from random import Random

import numpy as np

from sassmith import emulator
from sassmith.checks.equivalence import find_difference
from sassmith.cubin.lower import lower
from sassmith.isa.errors import InstructionError
from sassmith.isa.operands import ZERO, Integer, Memory, Operand, Real, Register, RegisterFile, Style
from sassmith.isa.operation import Operation
from sassmith.program.kernel import Kernel, Program
from sassmith.rules import exchanges, read_sum
from sassmith.rules.sum_spelling import spell_at_once
from sassmith.semantics import move_of, properties_of
from sassmith.targets import load_target
from tools.semantics.cases import (
    ACROSS_LANES,
    has_semantics,
    kind_of,
    mnemonics_of,
    plain_cases,
    varied_cases,
)
from tools.semantics.harness import FIRST_SOURCE, GUARD, RESULT, TARGET, straight_kernel
from tools.semantics.inputs import make_inputs
from tools.semantics.recorder import Batch, Words, launch
from tools.semantics.replay import evaluate

Body = tuple[Operation, ...]
_ROWS = 256
_DATA = (RegisterFile.GENERAL, RegisterFile.UNIFORM)
_SIMPLE_VARIANTS = 3
# Positive, distinct and of middling size, whether they are read as integers or in any floating-point format.
_HARMLESS = (0x3FC13D05, 0x40133E21, 0x40253C47, 0x3FF23F19, 0x3F973B33, 0x40063A75, 0x2A55, 0)


@dataclass
class Tally:
    tried: Counter[str] = field(default_factory=Counter)
    proved: Counter[str] = field(default_factory=Counter)
    unsound: list[str] = field(default_factory=list)
    """The mutants that were proved and do not give the same bits."""
    refused: list[str] = field(default_factory=list)
    """Those that were proved and that the emulator does not model, such as a read of a driver's word."""


def try_mutants(count: int, seed: int = 0, mnemonics: Sequence[str] = (), target: str = TARGET) -> Tally:
    """Takes the kinds of mutation in turn, until it has tried `count` mutants."""
    mutator, tally = _Mutator(Random(seed), mnemonics or mnemonics_of(target), target), Tally()
    kinds = mutator.kinds()
    while tally.tried.total() < count:
        kind = list(kinds)[tally.tried.total() % len(kinds)]
        before, after = next(
            pair
            for pair in iter(kinds[kind], None)
            if pair[0] != pair[1] and all(map(mutator.runs, pair[0] + pair[1]))
        )
        tally.tried[kind] += 1
        kernels = [straight_kernel(body, target) for body in (before, after)]
        if not find_difference(kernels[0], kernels[1], target):
            tally.proved[kind] += 1
            inputs = [make_inputs(each, _ROWS, seed) for each in {kind_of(each) for each in before + after}]
            batch = Batch(before + after, np.vstack(inputs))
            old, new = (_emulate(kernel, batch, target) for kernel in kernels)
            if not np.array_equal(old, new):
                tally.unsound.append(
                    " became ".join(f"`{'; '.join(map(str, each))}`" for each in (before, after))
                )
    return tally


def _emulate(kernel: Kernel, batch: Batch, target: str) -> Words:
    return launch(emulator.load(lower(Program(target, (kernel,)))).kernel(), batch, 0, 1)


def _runs(target: str, operation: Operation) -> bool:
    """Whether the operation is legal and has semantics."""
    if properties_of(operation).pops:  # Kepler's .S, for which these kernels have no SSY
        return False
    table = load_target(target).table
    try:
        decoded = table.decode(table.encode(operation))
    except InstructionError:
        return False
    return bool(decoded and has_semantics(decoded, target)) and all(
        not each.index % each.alignment for each in table.accesses(operation)
    )


class _Mutator:
    """Each kind of mutation draws a sequence of instructions and a changed copy, which may not be legal."""

    def __init__(self, random: Random, mnemonics: Sequence[str], target: str) -> None:
        self.random, self.target, self.runs = random, target, partial(_runs, target)
        cases = {name: [*plain_cases(name, target), *varied_cases(name, target=target)] for name in mnemonics}
        self.cases = [runnable for each in cases.values() if (runnable := list(filter(self.runs, each)))]

    def kinds(self) -> dict[str, Callable[[], tuple[Body, Body]]]:
        def of_one(change: Callable[[Operation], Operation]) -> Callable[[], tuple[Body, Body]]:
            return lambda: ((case := self._case(),), (change(case),))

        return {
            "exchanged operands": of_one(self._exchange),
            "another modifier": of_one(self._change_modifiers),
            "another operand": of_one(self._change_operand),
            "the proof's own respelling": of_one(self._respell),
            "a copy or a sum, spelled afresh": self._spell_afresh,
            "a look-alike": self._look_alikes,
            "a changed sequence": self._change_sequence,
        }

    def _case(self) -> Operation:
        case = self.random.choice(self.random.choice(self.cases))
        return self._simplify(case) if self.random.random() < 0.5 else case

    def _simplify(self, case: Operation) -> Operation:
        """Zeros, ones and repeated registers are where a proof has rules."""
        operands = [
            self._simple(operand) if self.random.random() < 0.6 and _is_source(operand) else operand
            for operand in case.operands
        ]
        return replace(case, operands=tuple(operands))

    def _simple(self, operand: Operand) -> Operand:
        draw = self.random.choice
        if isinstance(operand, Register):
            indices = (ZERO, ZERO, FIRST_SOURCE, FIRST_SOURCE + 2) if operand.file in _DATA else (ZERO,)
            return Register(operand.file, draw(indices), draw((operand.style, Style())))
        if isinstance(operand, Integer):
            return Integer(draw((0, 1, 1, 2, 4, 0x10, 0x1F, 0x20, -1, 0xF0, 0xCC, 0xAA, 0x3210, 1 << 31)))
        return Real.of(draw((0.0, -0.0, 1.0, 1.0, -1.0, 2.0))) if isinstance(operand, Real) else operand

    def _exchange(self, case: Operation) -> Operation:
        """The styles go with their operands, or stay in their places."""
        operands = list(case.operands)
        first, second = (self.random.randrange(len(operands)) for _ in range(2))
        a, b = operands[first], operands[second]
        if isinstance(a, Register) and isinstance(b, Register) and self.random.random() < 0.3:
            a, b = replace(a, style=b.style), replace(b, style=a.style)
        operands[first], operands[second] = b, a
        return replace(case, operands=tuple(operands))

    def _change_modifiers(self, case: Operation) -> Operation:
        others = next(each for each in self.cases if each[0].mnemonic == case.mnemonic)
        near = [each.modifiers for each in others if len(set(each.modifiers) ^ set(case.modifiers)) in (1, 2)]
        return replace(case, modifiers=self.random.choice(near or [case.modifiers]))

    def _change_operand(self, case: Operation) -> Operation:
        operands = list(case.operands)
        position = self.random.randrange(len(operands))
        operand = operands[position]
        if isinstance(operand, Register | Memory) and self.random.random() < 0.5:
            sign = "" if operand.style.sign else self.random.choice("-~!")
            operands[position] = replace(operand, style=replace(operand.style, sign=sign))
        else:
            operands[position] = self._simple(operand)
        return replace(case, operands=tuple(operands))

    def _respell(self, case: Operation) -> Operation:
        return self.random.choice([other for other, _ in exchanges(case)] or [case])

    def _spell_afresh(self) -> tuple[Body, Body]:
        """An instruction, and another one for what `move_of` or `read_sum` takes it to compute."""
        case, target = self._simplify(self._case()), load_target(self.target)
        if not self.runs(case):
            return (case,), (case,)
        total, move, result = read_sum(case), move_of(case), case.operands[0]
        if move and isinstance(result, Register) and result.file is RegisterFile.GENERAL:
            source = Integer(move.constant or 0) if move.source is None else case.operands[move.source]
            return (case,), (Operation("MOV", (), (result, source), case.guard),)
        return (case,), ((total and spell_at_once(total, target)) or case,)

    def _look_alikes(self) -> tuple[Body, Body]:
        group = self.random.choice(self._groups)
        return (self.random.choice(group),), (self.random.choice(group),)

    @cached_property
    def _groups(self) -> list[list[Operation]]:
        """Simple instructions that agree on harmless operands. A large group is listed more than once."""
        groups: dict[bytes, set[Operation]] = defaultdict(set)
        inputs = np.array([_HARMLESS] * 32, np.uint32)
        for case in (each for cases in self.cases for each in cases if each.mnemonic not in ACROSS_LANES):
            for simple in filter(self.runs, (self._simplify(case) for _ in range(_SIMPLE_VARIANTS))):
                groups[evaluate(simple, inputs, self.target)[:, 0].tobytes()].add(simple)
        kept = [sorted(group, key=str) for group in groups.values() if len(group) > 1]
        return [group for group in kept for _ in range(len(group).bit_length() - 1)]

    def _change_sequence(self) -> tuple[Body, Body]:
        """Three instructions that share registers, of which one is moved, dropped, guarded or repeated."""
        body = [self._entangle(self._case()) for _ in range(3)]
        changed = list(body)
        taken = changed.pop(position := self.random.randrange(3))
        guard = Register(RegisterFile.PREDICATE, self.random.choice((0, GUARD, ZERO)), Style("!"))
        place = self.random.randrange(3)
        where, inserted = self.random.choice(
            (
                (place, [taken]),
                (place, []),
                (position, [replace(taken, guard=guard)]),
                (position, [taken] * 2),
            )
        )
        changed[where:where] = inserted
        return tuple(body), tuple(changed)

    def _entangle(self, case: Operation) -> Operation:
        indices = (FIRST_SOURCE, FIRST_SOURCE + 2, FIRST_SOURCE + 4, RESULT, RESULT)
        operands = [
            replace(each, index=self.random.choice(indices))
            if isinstance(each, Register) and each.file in _DATA and each.index != ZERO
            else each
            for each in case.operands
        ]
        return replace(case, operands=tuple(operands))


def _is_source(operand: Operand) -> bool:
    """Predicates count too: a result that is PT is dropped."""
    return not (isinstance(operand, Register) and operand.index == RESULT)
