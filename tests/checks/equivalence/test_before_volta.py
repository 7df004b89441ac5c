"""The proof on Kepler, Maxwell and Pascal: the carry flag, the stack, and spellings that Volta has reused."""

import re

import pytest

import sassmith
from benchmarks.suite.catalog import workload
from sassmith.checks.equivalence import find_difference
from tools.semantics.suite_mutants import try_mutants

HEAD = """S2R R0, SR_TID.X | MOV R2, c[0x0][0x140] | MOV R3, c[0x0][0x144] | LD.E.64 R4, [R2]
LD.E.64 R6, [R2+0x8] | ISETP.GE.AND P0, PT, R0, 0x7, PT"""
SUM = "IADD R4.CC, R4, R6 | IADD.X R5, R5, R7"
ARMS = "SSY `(a) | @P0 BRA `(b) | MOV R4, R6 | SYNC | b: | MOV R4, R7 | SYNC | a:"


def verdict(before, after, target):
    def kernel(body):
        code, _, subroutines = body.partition(" || ")
        text = f"{HEAD} | {code} | ST.E.64 [R2], R4 | EXIT | {subroutines}"
        text = text.replace("SYNC", "NOP.S") if target == "sm_35" else text
        lines = filter(None, map(str.strip, re.split(r"\||\n", text)))
        code = "\n".join(line if line.endswith(":") else f"{line} ;" for line in lines)
        return sassmith.parse(f".target {target}\n.kernel k\n.param u64 data\n{code}").kernels[0]

    difference = find_difference(kernel(before), kernel(after), target)
    return difference.rule if difference else "equal"


@pytest.mark.parametrize("target", ["sm_35", "sm_52"])
@pytest.mark.parametrize(
    ("before", "after", "rule"),
    [
        (SUM, "IADD R8.CC, R4, R6 | MOV R4, R8 | IADD R9, R6, R7 | IADD.X R5, R5, R7", "equal"),
        (SUM, "IADD R4.CC, R4, R6 | IADD RZ.CC, R6, R7 | IADD.X R5, R5, R7", "value"),
        (SUM, "IADD R4.CC, R4, R6 | @P0 IADD RZ.CC, R6, R7 | IADD.X R5, R5, R7", "value"),
        (SUM, "IADD.X R5, R5, R7 | IADD R4.CC, R4, R6", "value"),
        (SUM, "IADD R4, R4, R6 | IADD.X R5, R5, R7", "value"),
        (SUM, "IADD R4.CC, R4, R6 | IADD R5, R5, R7", "value"),
        ("IADD R4.CC, R6, RZ | IADD.X R5, R5, R7", "MOV R4, R6 | IADD.X R5, R5, R7", "value"),
        (
            "IADD RZ.CC, R4, R6 | BRA CC.EQ, `(a) | MOV R4, RZ | a:",
            "IADD RZ.CC, R4, R7 | BRA CC.EQ, `(a) | MOV R4, RZ | a:",
            "value",
        ),
        ("SHL R8, R6, 0x3 | IADD R4, R8, R7", "ISCADD R4, R6, R7, 0x3", "equal"),
        ("MOV32I R8, 0x12345678 | IADD R4, R8, R7", "IADD32I R4, R7, 0x12345678", "equal"),
        ("MOV32I R8, 0x12345678 | IADD R4, R8, R7", "IADD32I R4, R7, 0x12345679", "value"),
        ("SHF.L.U64 R4, R6, 0x3, R7", "SHL R4, R6, 0x3", "value"),  # they are equal from Volta on
        (
            ARMS,
            "SSY `(a) | @P0 BRA `(b) | MOV R9, R6 | SYNC | b: | MOV R9, R7 | SYNC | a: | MOV R4, R9",
            "equal",
        ),
        (ARMS, "SSY `(a) | @P0 BRA `(b) | MOV R4, R6 | SYNC | b: | SYNC | MOV R4, R7 | a:", "value"),
        (
            ARMS,
            "SSY `(a) | @P0 BRA `(b) | MOV R4, R6 | SYNC | b: | MOV R4, R7 | BRA `(a) | a:",
            "control-flow",
        ),
        (ARMS, "SSY `(a) | @!P0 BRA `(b) | MOV R4, R7 | SYNC | b: | MOV R4, R6 | SYNC | a:", "guard"),
        (ARMS, "@P0 BRA `(b) | MOV R4, R6 | SYNC | b: | MOV R4, R7 | SYNC | a:", "not-understood"),
        (
            "SSY `(a) | @P0 SYNC | MOV R4, R6 | SYNC | a: | IADD R4, R4, R7",
            "SSY `(a) | @P0 SYNC | MOV R4, R6 | SYNC | IADD R4, R4, R7 | a:",
            "value",
        ),
        (
            "PBK `(a) | SSY `(b) | @P0 BRK | SYNC | b: | MOV R4, R6 | BRK | a:",
            "PBK `(a) | SSY `(b) | @P0 SYNC | SYNC | b: | MOV R4, R6 | BRK | a:",
            "control-flow",
        ),
        ("CAL `(f) || f: | MOV R4, R6 | RET", "MOV R9, R6 | CAL `(f) || f: | MOV R4, R9 | RET", "equal"),
        ("CAL `(f) || f: | MOV R4, R6 | RET", "CAL `(f) || f: | @P0 RET | MOV R4, R6 | RET", "control-flow"),
        (
            "CAL `(f) || f: | MOV R4, R6 | RET",
            "CAL `(f) || f: | PRET `(g) | RET | g: | RET",
            "not-understood",
        ),
    ],
)
def test_an_edit(before, after, rule, target):
    assert verdict(before, after, target) == rule


@pytest.mark.parametrize("target", ["sm_35", "sm_52"])
def test_the_mutants_of_a_compiled_kernel_that_are_proved_give_its_results(target):
    tally = try_mutants([workload("collatz").for_target(target)], 40)
    assert tally.unsound == []
    assert 0 < tally.proved.total() < tally.tried.total()
