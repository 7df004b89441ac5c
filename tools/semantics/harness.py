"""The kernel that runs each of many instructions on the same registers, and stores what it leaves."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from sassmith.bench.lines import Line, exact, labelled, load_descriptor, parameter, settled, stored, tracked
from sassmith.cubin.lower import lower
from sassmith.isa.operation import Operation
from sassmith.isa.syntax import parse_operation
from sassmith.machine.model import load_machine
from sassmith.program.instruction import Instruction
from sassmith.program.kernel import Kernel, Parameter, Program
from sassmith.targets import Target, load_target
from tools.semantics.inputs import COLUMNS, SOURCES

TARGET = "sm_90"
FIRST_SOURCE = 8
"""R8 to R13 hold a row's three sources, and so do UR8 to UR13."""
RESULT = 16
UNWRITTEN = (0xDEADBEEF, 0xFEEDF00D)
"""What R16 and R17, and UR16 and UR17, hold before the instruction."""
GUARD = 6
CONSTANTS = 16
OUTPUTS = 6
"""R16, R17, UR16, UR17, the predicates and the uniform predicates."""

_PARAMETERS = (
    Parameter("inputs", "u64"),
    Parameter("outputs", "u64"),
    Parameter("first", "u32"),
    Parameter("rows", "u32"),
    *(Parameter(f"constant{number}", "u64") for number in range(CONSTANTS)),
)


def constant_offset(number: int, target: str = TARGET) -> int:
    """Where in the constant bank the kernel has one of its 64-bit constants."""
    return load_target(target).constants.parameter_base + 24 + 8 * number


def build_harness(cases: Sequence[Operation]) -> bytes:
    """A cubin whose block (x, y) runs case `first + y`, with a row of `inputs` for each thread."""
    instructions = (*_load_row(), *_choose(cases), *_store_row())
    return lower(Program(TARGET, (Kernel("cases", instructions, _PARAMETERS),)))


def straight_kernel(body: Sequence[Operation], target: str = TARGET) -> Kernel:
    """A kernel like the harness that has one case, made of all these instructions."""
    if load_target(target).is_pre_volta:
        # These run only in the emulator, which minds the waits and not the stalls. Kepler has no scoreboards.
        lines: tuple[Line, ...] = (
            *_load_row_before_volta(load_target(target)),
            *body,
            *_store_row_before_volta(),
        )
        has_scoreboards = not load_machine(target).core.is_interlocked
        return Kernel(
            "cases", tuple(tracked(it) if has_scoreboards else exact(it) for it in lines), _PARAMETERS
        )
    return Kernel("cases", (*_load_row(), *_case(body), *_store_row()), _PARAMETERS)


def _load_row() -> Iterator[Instruction]:
    yield from load_descriptor(load_target(TARGET), 4)
    yield from map(tracked, ("S2R R0, SR_CTAID.X", "S2R R2, SR_TID.X", "S2R R4, SR_CTAID.Y"))
    yield tracked("LDC R5, c[0x0][0x0]")
    yield settled("IMAD R0, R0, R5, R2")
    yield tracked(f"LDC.64 R2, {parameter(load_target(TARGET), 0)}")
    yield settled(f"IMAD.WIDE.U32 R2, R0, {4 * COLUMNS:#x}, R2")
    yield tracked("LDG.E.128 R8, desc[UR4][R2.64]")
    yield tracked("LDG.E.128 R12, desc[UR4][R2.64+0x10]")
    yield tracked(f"LDC.64 R6, {parameter(load_target(TARGET), 16)}")
    yield settled("IMAD R0, R4, R7, R0")
    yield tracked(f"LDC.64 R2, {parameter(load_target(TARGET), 8)}")
    yield settled(f"IMAD.WIDE.U32 R2, R0, {4 * OUTPUTS:#x}, R2")
    yield settled("IADD3 R4, R4, R6, RZ")
    for number in range(FIRST_SOURCE, FIRST_SOURCE + 2 * SOURCES + 1):
        yield _alone(parse_operation(f"R2UR UR{number}, R{number}"))
    yield settled("NOP")
    for number in range(7):
        yield settled(f"ULOP3.LUT UR6, UR14, {0x100 << number:#x}, URZ, 0xc0, !UPT")
        yield settled(f"UISETP.NE.AND UP{number}, UPT, UR6, URZ, UPT")
    for number in reversed(range(7)):
        yield settled(f"LOP3.LUT R5, R14, {1 << number:#x}, RZ, 0xc0, !PT")
        yield settled(f"ISETP.NE.AND P{number}, PT, R5, RZ, PT")
    for number, value in enumerate(UNWRITTEN, RESULT):
        yield settled(f"MOV R{number}, {value:#x}")
        yield settled(f"UMOV UR{number}, {value:#x}")


def _choose(cases: Sequence[Operation]) -> Iterator[Instruction]:
    for number, case in enumerate(cases):
        yield labelled(f".case{number}", settled(f"ISETP.NE.AND P0, PT, R4, {number:#x}, PT"))
        yield settled(f"@P0 BRA `(.case{number + 1})")
        yield from _case([case])
        yield settled("BRA `(.done)")
    yield labelled(f".case{len(cases)}", settled("EXIT"))


def _case(body: Sequence[Operation]) -> Iterator[Instruction]:
    """Choosing the case overwrote P0. The NOPs are for latencies above the longest stall."""
    for line in (parse_operation("ISETP.NE.AND P0, PT, R5, RZ, PT"), *body):
        yield from (_alone(line), settled("NOP"))


def _store_row() -> Iterator[Instruction]:
    yield labelled(".done", settled("NOP"))
    yield from map(settled, ("MOV R18, UR16", "MOV R19, UR17", "MOV R20, RZ", "MOV R21, RZ"))
    for number in range(7):
        yield settled(f"@P{number} IADD3 R20, R20, {1 << number:#x}, RZ")
        yield settled(f"USEL UR6, URZ, {1 << number:#x}, !UP{number}")
        yield settled("IADD3 R21, R21, UR6, RZ")
    for offset in range(0, OUTPUTS, 2):
        yield stored(f"STG.E.64 desc[UR4][R2.64+{4 * offset:#x}], R{RESULT + offset}")
    yield settled("EXIT")


def _load_row_before_volta(target: Target) -> Iterator[str]:
    """A sum of two sources gives the condition code a value."""
    yield from ("S2R R0, SR_CTAID.X", "S2R R2, SR_TID.X")
    yield f"IMAD R0, R0, c[0x0][{target.constants.block_size:#x}], R2"
    for pair, offset, words in ((4, 0, COLUMNS), (2, 8, OUTPUTS)):
        yield f"IMUL32I R6, R0, {4 * words:#x}"
        yield f"IADD R{pair}.CC, R6, {parameter(target, offset)}"
        yield f"IADD.X R{pair + 1}, RZ, {parameter(target, offset + 4)}"
    yield from ("LD.E.128 R8, [R4]", "LD.E.128 R12, [R4+0x10]", "R2P PR, R14, 0x7f", "IADD RZ.CC, R9, R13")
    yield from (f"MOV32I R{number}, {value:#x}" for number, value in enumerate(UNWRITTEN, RESULT))


def _store_row_before_volta() -> Iterator[str]:
    """The four flags take the places of the uniform registers and predicates."""
    yield from ("P2R R20, PR, RZ, 0x7f", "CSET.HS.AND R18, CC, PT", "CSET.OFT.AND R19, CC, PT")
    yield from ("CSET.EQU.AND R21, CC, PT", "CSETP.SFT.AND P0, PT, CC, PT", "@P0 IADD32I R21, R21, 0x2")
    yield from (f"ST.E.64 [R2+{4 * offset:#x}], R{RESULT + offset}" for offset in range(0, OUTPUTS, 2))
    yield "EXIT"


def _alone(operation: Operation) -> Instruction:
    """The instruction with a control code that lets nothing overlap it."""
    return (tracked if load_machine(TARGET).traits(operation).timing.scoreboarded else settled)(operation)
