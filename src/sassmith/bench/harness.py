"""The kernel around the measured lines: it prepares registers and memory, loops, and records the clock."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import count

from sassmith.bench.lines import (
    exact,
    for_target,
    labelled,
    load_descriptor,
    load_uniform_pair,
    parameter,
    settled,
    stored,
    tracked,
)
from sassmith.bench.snippet import repeat
from sassmith.diagnostics import SassmithError
from sassmith.isa.operands import ZERO, Memory, RegisterFile
from sassmith.isa.operation import Operation
from sassmith.machine.model import Machine, load_machine
from sassmith.program.instruction import Instruction
from sassmith.program.kernel import Kernel, Parameter
from sassmith.program.registers import register_set, registers_in
from sassmith.program.usage import SPARE_REGISTERS
from sassmith.targets.occupancy import MOST_THREADS
from sassmith.targets.target import BLOCK_WIDTH

PARAMETERS = (
    Parameter("memory", "u64"),
    Parameter("clocks", "u64"),
    Parameter("iterations", "u32"),
    Parameter("rounds", "u32"),
)
SHARED_BYTES = 16384
FILLED_BYTES = 2 * SHARED_BYTES
"""So much of global memory starts, as shared memory does, with each pointer-sized word its own address."""
_GUARD_LATENCY = 13
_CLEARING = {
    RegisterFile.GENERAL: "MOV {}, RZ",
    RegisterFile.UNIFORM: "UMOV {}, 0x0",
    RegisterFile.PREDICATE: "ISETP.EQ.AND {}, PT, RZ, RZ, PT",
    RegisterFile.UNIFORM_PREDICATE: "UISETP.EQ.AND {}, UPT, URZ, URZ, UPT",
}


def machine_to_measure(target: str) -> Machine:
    """The target's model. Raises an error if the harness cannot be written in its instructions."""
    machine = load_machine(target)
    if machine.target.is_pre_volta:
        raise SassmithError(f"`bench` measures sm_70 or later, not {target}")
    return machine


def build_harnesses(
    body: Sequence[Instruction], copies: int, setup: Sequence[Instruction], machine: Machine
) -> tuple[Kernel, Kernel]:
    """Two kernels that differ only in that the second has twice the copies of `body` in its loop.

    In each round every thread runs the loop, and stores the clock from before and after it.
    `clocks` is u32[rounds][MOST_THREADS][2]. The harness uses only registers that the given lines do not.
    """
    harness = _Harness(body, setup, machine)
    padding = max(1, _GUARD_LATENCY - 2 - copies * len(body))
    short, long = (
        Kernel("bench", tuple(harness.around(repeat(body, n), padding)), PARAMETERS, shared=SHARED_BYTES)
        for n in (copies, 2 * copies)
    )
    return short, long


class _Harness:
    def __init__(self, body: Sequence[Instruction], setup: Sequence[Instruction], machine: Machine) -> None:
        self.setup, self.target = setup, machine.target
        self.machine = machine
        distinct = dict.fromkeys(each.operation for each in (*setup, *body))
        self.operations = [each for each in distinct if isinstance(each, Operation)]
        self.read = self.taken = 0
        for traits in map(machine.traits, self.operations):
            self.read |= traits.reads
            self.taken |= traits.reads | traits.writes
        self.pointer = self._free(RegisterFile.GENERAL, 2)
        self.clocks = self._free(RegisterFile.GENERAL, 2)
        self.round = self._free(RegisterFile.GENERAL)
        self.counter = self.clocks + 1  # until the loop ends, the second clock's register is free
        self.again = self._free(RegisterFile.PREDICATE)
        self.descriptor = self._free(RegisterFile.UNIFORM, 2) if self.target.constants.descriptor else 0
        self.shared = self.target.cubin.reserved_shared

    def _free(self, file: RegisterFile, width: int = 1) -> int:
        index = next(n for n in count(0, width) if not self.taken & register_set(file, n, width))
        if index + width > self.target.registers[file] - SPARE_REGISTERS * (file is RegisterFile.GENERAL):
            raise SassmithError(
                f"these lines leave the loop around them no {file} register; "
                "it needs five R (two pairs), a pair of UR and one P"
            )
        self.taken |= register_set(file, index, width)
        return index

    def around(self, body: Sequence[Instruction], padding: int) -> Iterator[Instruction]:
        yield from load_descriptor(self.target, self.descriptor)
        yield from self._fill_memory()
        for register in registers_in(self.read):
            if register.file in _CLEARING:
                yield settled(_CLEARING[register.file].format(register))
        for operation in self.operations:
            yield from self._point_at_memory(operation)
        yield tracked(f"S2R R{self.round}, SR_TID.X")
        yield from self._address(self.pointer, 8, self.round)
        yield settled(f"MOV R{self.round}, RZ")
        yield settled("BAR.SYNC 0x0")
        yield from self.setup
        yield from self._rounds(body, padding)
        yield settled("EXIT")

    def _address(self, pair: int, offset: int, index: int) -> Iterator[Instruction]:
        """Lines that address an 8-byte element of the array that the parameter at `offset` points to."""
        yield tracked(f"LDC.64 R{pair}, {parameter(self.target, offset)}")
        yield settled(f"IMAD.WIDE.U32 R{pair}, R{index}, 0x8, R{pair}")

    def _store(self, pair: int) -> Instruction:
        line = f"STG.E.64 desc[UR{self.descriptor}][R{self.pointer}.64], R{pair}"
        return stored(for_target(line, self.target))

    def _fill_memory(self) -> Iterator[Instruction]:
        index, address = self.round, self.clocks
        yield tracked(f"S2R R{index}, SR_TID.X")
        yield labelled(".fill", settled(f"LEA R{address}, R{index}, {self.shared:#x}, 0x2"))
        yield stored(f"STS [R{address}], R{address}")
        yield from self._address(self.pointer, 0, index)
        yield self._store(self.pointer)
        yield tracked(f"LDC R{address}, c[0x0][{self.target.constants.driver_words[BLOCK_WIDTH]:#x}]")
        yield settled(f"IADD3 R{index}, PT, PT, R{index}, R{address}, RZ")
        yield settled(f"ISETP.LT.U32.AND P{self.again}, PT, R{index}, {SHARED_BYTES // 4:#x}, PT")
        yield settled(f"@P{self.again} BRA `(.fill)")

    def _point_at_memory(self, operation: Operation) -> Iterator[Instruction]:
        traits = self.machine.traits(operation)
        for position, operand in enumerate(operation.operands):
            if not isinstance(operand, Memory) or operand.space not in ("", "desc"):
                continue
            if operand.space and not isinstance(operand.selector, int | None):
                yield from load_descriptor(self.target, operand.selector.index)
            base = next(
                (each for each in (operand.base, operand.uniform) if each and each.index != ZERO), None
            )
            if base is None:
                continue
            general = base.file is RegisterFile.GENERAL
            if any(a.operand == position and a.file is base.file and a.width == 2 for a in traits.accesses):
                memory = parameter(self.target, 0)
                yield (
                    tracked(f"LDC.64 {base.name}, {memory}")
                    if general
                    else load_uniform_pair(self.target, base.name, memory)
                )
            elif traits.unit.name == "shared" or operation.mnemonic == "LDGSTS":
                yield settled(f"{'MOV' if general else 'UMOV'} {base.name}, {self.shared:#x}")

    def _rounds(self, body: Sequence[Instruction], padding: int) -> Iterator[Instruction]:
        again, counter, pointer = f"P{self.again}", f"R{self.counter}", self.pointer
        yield labelled(".round", tracked(f"LDC {counter}, {parameter(self.target, 16)}"))
        yield settled("BAR.SYNC 0x0")
        yield settled(f"CS2R.32 R{self.clocks}, SR_CLOCKLO")
        # The test comes first, so that the body hides its latency.
        yield labelled(".iteration", exact(f"ISETP.GT.AND {again}, PT, {counter}, 0x1, PT", 2))
        yield exact(f"IADD3 {counter}, PT, PT, {counter}, -0x1, RZ", padding)
        yield from body
        yield exact(f"@{again} BRA `(.iteration)", 5)
        yield settled("NOP")
        yield settled(f"CS2R.32 {counter}, SR_CLOCKLO")
        yield self._store(self.clocks)
        yield settled(f"IADD3 R{pointer}, {again}, PT, R{pointer}, {8 * MOST_THREADS:#x}, RZ")
        yield settled(f"IADD3.X R{pointer + 1}, PT, PT, RZ, R{pointer + 1}, RZ, {again}, !PT")
        yield settled(f"IADD3 R{self.round}, PT, PT, R{self.round}, 0x1, RZ")
        yield tracked(f"LDC {counter}, {parameter(self.target, 20)}")
        yield settled(f"ISETP.LT.AND {again}, PT, R{self.round}, {counter}, PT")
        yield settled(f"@{again} BRA `(.round)")
