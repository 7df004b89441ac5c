"""The control flow of Kepler, Maxwell and Pascal, where a stack says where SYNC, BRK, CONT and RET go."""

import pytest

from sassmith.isa.syntax import parse_operation
from sassmith.program.flow import find_flow
from sassmith.program.instruction import Instruction
from sassmith.program.kernel import Kernel
from sassmith.program.loops import find_loops


def kernel_of(text):
    lines = [each.strip().rpartition(": ") for each in text.split(";")]
    instructions = [
        Instruction(parse_operation(code), None, tuple(label.split())) for label, _, code in lines
    ]
    return Kernel(
        "k", tuple(instructions), subroutines=tuple(name for name, _, _ in lines if name[:1] == "f")
    )


@pytest.mark.parametrize(
    ("text", "jumps"),
    [
        ("SSY `(a); @P0 SYNC; NOP; SYNC; NOP; a: EXIT", {1: (2, 5), 3: (5,)}),
        ("SSY `(a); SSY `(b); FADD.S R0, R0, R0; NOP; b: @P0 NOP.S; NOP.S; a: EXIT", {2: (4,), 4: (5, 6)}),
        ("SSY `(a); SEL.S R0, R1, R2, P0; NOP; a: EXIT", {1: (3,)}),
        ("PBK `(a); SSY `(b); BRK CC.NEU; SYNC; NOP; b: BRK; NOP; a: EXIT", {2: (3, 7), 3: (5,), 5: (7,)}),
        ("PBK `(a); b: PCNT `(b); @P0 CONT; @P1 BRK; CONT; a: EXIT", {2: (3, 1), 3: (4, 5), 4: (1,)}),
        ("@P0 BRA `(c); SSY `(a); BRA `(d); c: SSY `(b); d: SYNC; a: EXIT; b: EXIT", {4: (5, 6)}),
        ("PBK `(a); b: SSY `(b); @P0 BRA `(b); BRK; NOP; a: EXIT", {3: (5,)}),
        ("SSY `(a); CAL `(f); SYNC; a: CAL `(f); EXIT; f: SSY `(b); SYNC; b: RET", {2: (3,), 7: (2, 4)}),
        ("PRET `(a); BRX R0 `(k); a: EXIT; f: RET; f2: @P0 RET; RET", {1: (3, 4), 3: (2,), 4: (5, 2)}),
    ],
)
def test_a_pop_goes_to_the_label_of_its_push(text, jumps):
    flow = find_flow(kernel_of(text))
    assert {at: flow.successors[at] for at in jumps} == jumps
    assert not flow.unknown


@pytest.mark.parametrize(
    ("text", "unknown"),
    [
        ("SYNC; EXIT", 0),
        ("SSY `(a); BRK; a: EXIT", 1),
        ("SSY `(a); PBK `(a); SYNC; a: EXIT", 2),
        ("@P0 BRA `(b); SSY `(a); b: SYNC; a: EXIT", 2),
        ("PBK `(a); CAL `(f); a: EXIT; f: BRK", 3),
        ("PRET `(a); NOP; a: EXIT", 0),
        ("@P0 BRA `(b); PRET `(a); b: BRA `(f); a: EXIT; f: RET", 2),
        ("LONGJMP; EXIT", 0),
    ],
)
def test_what_the_stack_does_not_explain_is_unknown(text, unknown):
    assert find_flow(kernel_of(text)).unknown == {unknown}


def test_two_calls_by_pret_are_no_loop():
    kernel = kernel_of("PRET `(a); BRX R0 `(k); a: PRET `(b); BRX R0 `(k); b: EXIT; f: RET")
    assert len(find_loops(kernel, find_flow(kernel))) == 1
