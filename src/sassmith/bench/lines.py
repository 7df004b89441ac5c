"""Instructions with exact control codes, for the kernels that the benchmarks write themselves."""

from __future__ import annotations

from dataclasses import replace
from functools import lru_cache
from itertools import islice

from sassmith.isa.control import MAX_STALL, MAX_STALL_WITHOUT_YIELD, SCOREBOARDS, Control
from sassmith.isa.operation import Operation
from sassmith.isa.syntax import parse_operation
from sassmith.program.conventions import conventions_of
from sassmith.program.instruction import Instruction

EVERY_SCOREBOARD = (1 << SCOREBOARDS) - 1
_DESCRIPTORS = {100: 0x358, 90: 0x208, 80: 0x118}
"""Where c[0x0] holds the descriptor of global memory, from each target on."""
_FIRST_WITH_LDCU = 100

Line = str | Operation


@lru_cache(maxsize=1 << 16)
def exact(
    line: Line, stall: int = 1, *, write: int | None = None, read: int | None = None, wait: int = 0
) -> Instruction:
    """It yields only if its stall requires that."""
    operation = parse_operation(line) if isinstance(line, str) else line
    return Instruction(operation, Control(stall, not 0 < stall <= MAX_STALL_WITHOUT_YIELD, write, read, wait))


def settled(line: Line) -> Instruction:
    """An instruction of fixed latency that overlaps with none of its neighbours."""
    return exact(line, MAX_STALL, wait=EVERY_SCOREBOARD)


def tracked(line: Line) -> Instruction:
    """As `settled`, for one whose result needs a scoreboard."""
    return exact(line, MAX_STALL, write=0, wait=EVERY_SCOREBOARD)


def stored(line: Line) -> Instruction:
    """As `settled`, for one that reads its operands late and has no result."""
    return exact(line, MAX_STALL, read=0, wait=EVERY_SCOREBOARD)


def spaced(line: Line, cycles: int) -> list[Instruction]:
    """The instruction, then as many NOPs as make the stalls add up to `cycles` with no yield."""
    full, rest = divmod(cycles - 1, MAX_STALL_WITHOUT_YIELD)
    first, *others = [MAX_STALL_WITHOUT_YIELD] * full + [rest + 1]
    return [exact(line, first), *(exact("NOP", stall) for stall in others)]


def labelled(label: str, instruction: Instruction) -> Instruction:
    return replace(instruction, labels=(*instruction.labels, label))


def parameter(target: str, offset: int) -> str:
    return f"c[0x0][{conventions_of(target).parameter_base + offset:#x}]"


def load_descriptor(target: str, uniform: int) -> list[Instruction]:
    number = conventions_of(target).number
    places = (f"c[0x0][{place:#x}]" for first, place in _DESCRIPTORS.items() if number >= first)
    return [load_uniform_pair(target, f"UR{uniform}", place) for place in islice(places, 1)]


def load_uniform_pair(target: str, pair: str, constant: str) -> Instruction:
    if conventions_of(target).number >= _FIRST_WITH_LDCU:
        return tracked(f"LDCU.64 {pair}, {constant}")
    return settled(f"ULDC.64 {pair}, {constant}")


def for_target(line: str, target: str) -> str:
    """A global access written with `desc[UR4][R2.64]`, respelled if the target has no descriptors."""
    if conventions_of(target).number >= min(_DESCRIPTORS) or "desc[" not in line:
        return line
    before, after = line.split("desc[")
    name, operands = before.split(" ", 1)
    scope = "" if "STRONG" in name else ".SYS"
    return f"{name}{scope} {operands}{after.partition(']')[2].replace('.64', '')}"
