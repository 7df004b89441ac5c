"""Runs the few instructions that the matrix product uses, a warp at a time, so that it is tested with no GPU.

A bulk copy poisons its destination at once and lands only when a warp waits for it, so a stage that is read
too early or refilled too soon gives NaNs. Memory is an array of words, and every address must be inside it.
"""

import itertools
import operator

import numpy as np

from sassmith.isa.operands import ZERO, Integer, Keyword, Memory, Register
from sassmith.kernels.gemm.planning import Boxes
from sassmith.program.conventions import lay_out_parameters

LANES = np.arange(32)
POISON = 0x7FC0DEAD
MASK = 0xFFFFFFFF
COMPARISONS = {"LT": operator.lt, "LE": operator.le, "GT": operator.gt, "EQ": operator.eq, "NE": operator.ne}
IGNORED = {"FENCE", "MEMBAR"}
PARAMETERS = 1 << 40


def signed(words):
    return (words + (1 << 31) & MASK) - (1 << 31)


def floats(words):
    return np.asarray(words).astype(np.uint32).view(np.float32).astype(np.float64)


def words_of(numbers):
    return np.asarray(numbers).astype(np.float32).view(np.uint32).astype(np.int64)


def launch(kernel, step, memory):
    layout = lay_out_parameters(kernel, "sm_90")
    constants, maps = bytearray(0x1000), {}
    constants[0x28:0x2C] = kernel.stack.to_bytes(4, "little")
    constants[0x198:0x1A0] = PARAMETERS.to_bytes(8, "little")
    for offset, parameter, argument in zip(layout.offsets, kernel.parameters, step.arguments, strict=True):
        if isinstance(argument, Boxes):
            maps[PARAMETERS + offset] = argument
        else:
            assert argument.nbytes == parameter.size
            constants[layout.base + offset : layout.base + offset + parameter.size] = argument.tobytes()
    for place in itertools.product(*map(range, (*step.grid, 1)[:2])):
        shared = np.full((0x400 + kernel.shared + step.shared_bytes) // 4, POISON, np.int64)
        block = Block(np.frombuffer(constants, np.uint32), maps, memory, shared, place)
        warps = [Warp(block, number).run(kernel) for number in range(step.threads // 32)]
        while warps:  # each runs to its next barrier; the first goes first, since it asks for the copies
            warps = [warp for warp in warps if next(warp, False)]
        assert not any(block.copies.values()), "a copy is still in flight"


class Block:
    def __init__(self, constants, maps, memory, shared, place):
        self.constants, self.maps, self.memory, self.shared, self.place = (
            constants,
            maps,
            memory,
            shared,
            place,
        )
        self.phases, self.expected, self.copies = {}, {}, {}

    def copy(self, destination, mbarrier, along, across, address):
        matrix, (lines, length) = self.maps[address]
        assert matrix.has_lines
        assert destination % 128 == 0
        rows, columns = np.mgrid[across : across + lines, along : along + length].reshape(2, -1)
        inside = (rows < matrix.rows) & (columns < matrix.columns)
        words = np.where(
            inside, self.memory[inside * (matrix.address + rows * matrix.row_stride + 4 * columns) // 4], 0
        )
        self.shared[destination // 4 + np.arange(len(words))] = POISON
        self.copies[mbarrier].append((destination // 4, words))

    def wait(self, mbarrier, parity):
        if self.phases[mbarrier] % 2 == parity:
            assert 4 * sum(len(words) for _, words in self.copies[mbarrier]) == self.expected.pop(mbarrier)
            for start, words in self.copies[mbarrier]:
                self.shared[start : start + len(words)] = words
            self.copies[mbarrier].clear()
            self.phases[mbarrier] += 1


class Warp:
    """Uniform registers are held for every lane too."""

    def __init__(self, block, number):
        self.block, self.registers, self.stack = block, {}, {}
        self.specials = {
            "SR_TID.X": 32 * number + LANES,
            "SR_CTAID.X": block.place[0],
            "SR_CTAID.Y": block.place[1],
            "SRZ": 0,
        }

    def run(self, kernel):
        labels, position = kernel.label_positions(), 0
        while (operation := kernel.instructions[position].operation).mnemonic != "EXIT":
            position += 1
            self.active = self.read(operation.guard).astype(bool) if operation.guard else np.ones(32, bool)
            if operation.mnemonic == "BRA":
                assert self.active.all() or not self.active.any()
                position = labels[operation.operands[0].name] if self.active.all() else position
            elif operation.mnemonic == "BAR":
                yield True
            elif self.active.any() and operation.mnemonic not in IGNORED:
                with np.errstate(all="ignore"):
                    getattr(self, operation.mnemonic.removeprefix("U").lower())(
                        operation.modifiers, *operation.operands
                    )

    def read(self, operand, word=0):
        if isinstance(operand, Register):
            is_predicate = "P" in operand.file
            value = (
                np.full(32, int(is_predicate))
                if operand.index == ZERO
                else self.registers[operand.file, operand.index + word]
            )
            return {"": value, "-": -value & MASK, "!": 1 - value}[operand.style.sign]
        if isinstance(operand, Memory):
            return np.full(32, int(self.block.constants[operand.offset // 4 + word]))
        return (
            self.specials[operand.name] + 0 * LANES
            if isinstance(operand, Keyword)
            else np.full(32, operand.value & MASK)
        )

    def number(self, operand):
        value = floats(self.registers[operand.file, operand.index]) if operand.index != ZERO else np.zeros(32)
        return -value if operand.style.sign else value

    def wide(self, operand):
        return self.read(operand) + (self.read(operand, 1) << 32)

    def write(self, register, *values):
        for word, value in enumerate(values if register.index != ZERO else ()):
            key = register.file, register.index + word
            self.registers[key] = np.where(
                self.active, np.asarray(value, np.int64) & MASK, self.registers.get(key, POISON)
            )

    def address(self, operand):
        base = (
            self.wide(operand.base) if operand.space == "desc" else self.read(operand.base or operand.uniform)
        )
        return base + operand.offset

    def places(self, operand, count):
        addresses = self.address(operand)[self.active]
        assert (addresses >= 0x400).all()
        assert not (addresses % (4 * count)).any()
        return [addresses // 4 + word for word in range(count)]

    def mov(self, modifiers, result, source):
        self.write(result, *(self.read(source, word) for word in range(1 + ("64" in modifiers))))

    ldc = s2r = r2ur = mov

    def cs2r(self, modifiers, result, source):
        self.write(result, self.read(source), self.read(source))

    def iadd3(self, modifiers, result, *rest):
        carry, rest = (rest[0], rest[1:]) if "P" in rest[0].file else (None, rest)
        total = sum(map(self.read, rest))
        self.write(result, total)
        if carry:
            self.write(carry, total >> 32)

    def imad(self, modifiers, result, a, b, c):
        total = signed(self.read(a)) * signed(self.read(b)) + (self.wide(c) if modifiers else self.read(c))
        self.write(result, total, *[total >> 32] * ("WIDE" in modifiers))

    def lea(self, modifiers, result, a, b, shift):
        self.write(result, (self.read(a) << shift.value) + self.read(b))

    def shf(self, modifiers, result, low, shift, high):
        assert modifiers == ("R", "U32", "HI")
        self.write(result, self.read(high) >> shift.value)

    def lop3(self, modifiers, result, a, b, c, table, predicate):
        self.write(
            result,
            {Integer(0xC0): operator.and_, Integer(0x3C): operator.xor}[table](self.read(a), self.read(b)),
        )

    def vimnmx(self, modifiers, result, a, b, least):
        self.write(
            result,
            (np.maximum if least.style.sign else np.minimum)(signed(self.read(a)), signed(self.read(b))),
        )

    def sel(self, modifiers, result, a, b, choice):
        self.write(result, np.where(self.read(choice), self.read(a), self.read(b)))

    def isetp(self, modifiers, result, other, a, b, also):
        self.write(
            result, COMPARISONS[modifiers[0]](signed(self.read(a)), signed(self.read(b))) & self.read(also)
        )

    def fsetp(self, modifiers, result, other, a, b, also):
        self.write(
            result, ~np.isnan(self.number(a)) if modifiers[0] == "NUM" else self.number(a) == self.number(b)
        )

    def ffma(self, modifiers, result, a, b, c):
        self.write(result, words_of(self.number(a) * self.number(b) + self.number(c)))

    def fmul(self, modifiers, result, a, b):
        self.write(result, words_of(self.number(a) * self.number(b)))

    def fadd(self, modifiers, result, a, b):
        self.write(result, words_of(self.number(a) + self.number(b)))

    def i2fp(self, modifiers, result, a):
        self.write(result, words_of(self.read(a)))

    def f2i(self, modifiers, result, a):
        self.write(result, np.clip(np.nan_to_num(self.number(a)), 0, MASK).astype(np.int64))

    def mufu(self, modifiers, result, a):
        self.write(result, words_of(1 / self.number(a)) - 1)  # as far off as the GPU's may be

    def shfl(self, modifiers, predicate, result, a, distance, width):
        self.write(result, self.read(a)[LANES ^ distance.value])

    def lds(self, modifiers, result, address, space=None):
        values = np.zeros((4 if "128" in modifiers else 1, 32), np.int64)
        values[:, self.active] = (self.block.shared if space is None else space)[
            np.array(self.places(address, len(values)))
        ]
        self.write(result, *values)

    def sts(self, modifiers, address, source, space=None):
        for word, places in enumerate(self.places(address, 4 if "128" in modifiers else 1)):
            (self.block.shared if space is None else space)[places] = self.read(source, word)[self.active]

    def ldl(self, modifiers, result, address):
        self.write(result, *self.stack[self.address(address)[0]])

    def stl(self, modifiers, address, source):
        assert self.address(address)[0] >= 0
        self.stack[self.address(address)[0]] = [self.read(source, word) for word in range(4)]

    def ldg(self, modifiers, result, address):
        self.lds(modifiers, result, address, self.block.memory)

    def stg(self, modifiers, address, source):
        self.sts(modifiers, address, source, self.block.memory)

    def tmaldg(self, modifiers, copy, tensor_map):
        self.block.copy(
            *(self.read(copy.uniform, word)[0] for word in range(4)), self.wide(tensor_map.uniform)[0]
        )

    def syncs(self, modifiers, result, address, value):
        block, mbarrier = self.block, self.address(address)[0]
        if "EXCH" in modifiers:
            block.phases[mbarrier], block.copies[mbarrier] = 0, []
        elif "ARRIVE" in modifiers:
            assert self.active.sum() == 1
            assert mbarrier not in block.expected
            block.expected[mbarrier] = self.read(value)[0]
        else:
            block.wait(mbarrier, self.read(value)[0] >> 31)
            self.write(result, 1)
