"""Evaluates a case as the harness runs it, and compares the outputs with the GPU's."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sassmith.isa.operands import RegisterFile
from sassmith.isa.operation import Operation
from sassmith.semantics.binding import bind
from sassmith.semantics.operands import split
from sassmith.semantics.values import LANES, Lanes
from tools.semantics.bounds import is_close
from tools.semantics.cases import ACROSS_LANES, has_semantics, is_illegal
from tools.semantics.harness import FIRST_SOURCE, RESULT, TARGET, UNWRITTEN, constant_offset
from tools.semantics.inputs import PREDICATES
from tools.semantics.recorder import Results, Words, constants_of

_DATA = (RegisterFile.GENERAL, RegisterFile.UNIFORM)
_UNIFORM = (RegisterFile.UNIFORM, RegisterFile.UNIFORM_PREDICATE)
_FLAGS = (RegisterFile.PREDICATE, RegisterFile.UNIFORM_PREDICATE)


class _Warps:
    """The harness's registers: as much of a machine as arithmetic asks for."""

    def __init__(self, inputs: Words, case: Operation, target: str) -> None:
        self.constants, self.first_constant = constants_of(inputs), constant_offset(0, target)
        columns = inputs.T.reshape(inputs.shape[1], -1, LANES if case.mnemonic in ACROSS_LANES else 1).copy()
        self.registers: dict[tuple[RegisterFile, int], Lanes] = {}
        for file in _DATA:
            self.registers |= {(file, FIRST_SOURCE + n): columns[n] for n in range(PREDICATES)}
            self.registers |= {
                (file, n): np.full_like(columns[0], v) for n, v in enumerate(UNWRITTEN, RESULT)
            }
        for byte, file in enumerate(_FLAGS):
            bits = columns[PREDICATES]
            self.registers |= {(file, n): bits >> 8 * byte + n & 1 != 0 for n in range(7)}
        self.registers[RegisterFile.CONDITION, 0] = np.zeros_like(columns[0])
        self.before = dict(self.registers)
        self.registers |= {key: value[:, :1] for key, value in self.before.items() if key[0] in _UNIFORM}
        self.present = np.ones(columns[0].shape, np.bool_)
        self.active = self.read(case.guard.file, case.guard.index) if case.guard else self.present

    def read(self, file: RegisterFile, index: int) -> Lanes:
        return self.registers[file, index]

    def write(self, file: RegisterFile, index: int, value: Lanes) -> None:
        where: Any = self.active
        if file in _UNIFORM:
            value, where = self.first(value), where.any(1, keepdims=True)
        self.registers[file, index] = np.where(where, value, self.registers[file, index])

    def first(self, value: Lanes) -> Lanes:
        return np.take_along_axis(
            np.broadcast_to(value, self.active.shape), self.active.argmax(1)[:, None], 1
        )

    def constant(self, bank: int, offset: int, size: int) -> Sequence[Lanes]:
        return split(self.constants[(offset - self.first_constant) // 8].reshape(1, 1))[: size // 4]

    def outputs(self) -> Words:
        data = [self.read(file, RESULT + n) for file in _DATA for n in range(2)]
        changes = [
            sum((self.read(file, n) != self.before[file, n]).astype(np.uint32) << n for n in range(7))
            for file in _FLAGS
        ]
        return np.stack([np.broadcast_to(each, self.active.shape).ravel() for each in (*data, *changes)])


def evaluate(case: Operation, inputs: Words, target: str = TARGET) -> Words:
    """The outputs that the semantics give, in the recorder's layout. It may raise `Unmodelled`."""
    warps: Any = _Warps(inputs, case, target)
    with np.errstate(all="ignore"):
        bind(case, target).execute(warps)
    outputs: Words = warps.outputs()
    return outputs


def differing_rows(case: Operation, inputs: Words, outputs: Words) -> NDArray[np.intp]:
    """The rows for which the GPU's outputs are not those of the semantics, or too far from them."""
    expected = evaluate(case, inputs)
    differs = expected != outputs
    if bind(case, TARGET).is_approximate:
        differs[0] &= ~is_close(case, expected[0], outputs[0])
    return np.flatnonzero(differs.any(0))


def disagreements(results: Results) -> Iterator[str]:
    """One line for each case with semantics that differs or faults, and for each illegal one that ran."""
    yield from (f"{case}: {fault}" for case, fault in results.faults if has_semantics(case))
    for batch, outputs in results.outputs:
        for case, words in zip(batch.cases, outputs, strict=True):
            if is_illegal(case):
                yield f"{case}: the GPU does not refuse it"
            elif has_semantics(case) and len(rows := differing_rows(case, batch.inputs, words)):
                sides = (batch.inputs[rows[0]], words[:, rows[0]], evaluate(case, batch.inputs)[:, rows[0]])
                given, got, expected = (" ".join(f"{word:x}" for word in side) for side in sides)
                yield f"{case}: {len(rows)} rows differ; on {given} the GPU gives {got}, not {expected}"
