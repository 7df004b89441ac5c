"""Warps before Volta run one path at a time, and their stack says where the lanes come together again."""

import re
from contextlib import nullcontext

import numpy as np
import pytest

import sassmith
from sassmith import emulator

LANES = np.arange(64) % 32
ALL, ODD, EVEN = 0xFFFFFFFF, 0xAAAAAAAA, 0x55555555
HEAD = """
S2R R0, SR_LANEID | S2R R6, SR_TID.X | MOV R4, RZ | MOV R5, RZ
ISCADD R2.CC, R6, c[0x0][0x140], 0x2 | IADD.X R3, RZ, c[0x0][0x144]
LOP32I.AND R7, R0, 0x1 | ISETP.NE.AND P0, PT, R7, RZ, PT | ISETP.LT.AND P1, PT, R0, 0x8, PT
"""
BALLOT = "VOTE.ANY R4, PT, PT"


@pytest.fixture(params=["sm_35", "sm_52"])
def run(request):
    """Runs lines that `|` separates, and gives R4 at `done`. P0 holds in odd lanes and P1 in the first 8."""

    def run(body, subroutines="", **options):
        text = f"{HEAD}{body} | done: | ST.E [R2], R4 | EXIT | {subroutines}"
        if request.param == "sm_35":
            text = re.sub(r"(?<!\.)SYNC", "NOP.S", text)
        lines = filter(None, map(str.strip, re.split(r"\||\n", text)))
        code = "\n".join(line if line.endswith(":") else f"{line} ;" for line in lines)
        module = sassmith.parse(f".target {request.param}\n.kernel k\n.param u64 out\n.shared 4\n{code}")
        out = np.zeros(64, np.uint32)
        launched = emulator.load(module).kernel().launch(out, grid=1, block=64, **options)
        return launched if options else out

    return run


@pytest.mark.parametrize(
    ("body", "odd", "even"),
    [
        (f"SSY `(a) | @P0 BRA `(b) | SYNC | b: | SYNC | a: | {BALLOT}", ALL, ALL),
        (f"@P0 BRA `(a) | NOP | a: | {BALLOT}", ODD, EVEN),  # with no SSY they stay apart
        (f"SSY `(a) | @P0 SYNC | {BALLOT} | SYNC | a: | NOP", 0, EVEN),
        (f"PBK `(a) | SSY `(b) | @P0 BRK | SYNC | b: | {BALLOT} | BRK | a: | NOP", 0, EVEN),
        (f"PBK `(a) | SSY `(b) | @P0 BRK | SYNC | b: | BRK | a: | {BALLOT}", ALL, ALL),
        (f"SSY `(a) | @!P0 BRA `(b) | SYNC | b: | EXIT | a: | {BALLOT}", ODD, 0),
        (f"ISET.NE.AND RZ.CC, R7, RZ, PT | BRA CC.EQ, `(done) | {BALLOT}", ODD, 0),
        (f"@P0 BRA.U `(done) | {BALLOT}", ALL, ALL),
    ],
)
def test_the_lanes_that_run_together(run, body, odd, even):
    assert np.array_equal(run(body), np.where(LANES % 2, odd, even))


def test_lanes_that_continue_meet_at_the_start_of_each_iteration(run):
    loop = f"""PBK `(done) | again: | PCNT `(again) | ISETP.EQ.AND P2, PT, R5, 0x3, PT | @P2 BRK
    IADD32I R5, R5, 0x1 | {BALLOT} | @P0 CONT | @P1 BRA `(a) | CONT | a: | CONT"""
    assert (run(loop) == ALL).all()


@pytest.mark.parametrize("call", ["CAL `(f)", "PRET `(a) | BRA `(f) | a: | NOP"])
def test_a_call_returns_once_all_its_lanes_have(run, call):
    found = run(
        f"{call} | {BALLOT} | IADD R4, R4, R5", "f: | SSY `(g) | @P0 RET | SYNC | g: | MOV32I R5, 0x1 | RET"
    )
    assert np.array_equal(found, np.where(LANES % 2, ALL, 0))


def test_the_lanes_that_branch_go_first_and_run_to_their_sync(run):
    body = """SSY `(done) | ISETP.GE.AND P2, PT, R6, 0x20, PT | @P2 SYNC | @P0 BRA `(a) | LDS R4, [RZ] | SYNC
    a: | MOV32I R5, 0x7 | STS [RZ], R5 | SYNC"""
    assert np.array_equal(run(body)[:32], np.where(LANES % 2, 0, 7)[:32])


def test_some_lanes_arrive_at_a_barrier_for_their_whole_warp(run):
    assert (run(f"SSY `(a) | @P1 SYNC | BAR.SYNC 0x0 | SYNC | a: | {BALLOT}") == ALL).all()


def test_a_full_block_may_use_all_of_its_64_registers():
    module = sassmith.parse(".target sm_52\n.kernel k\nMOV R63, RZ ;\nEXIT ;")
    assert emulator.load(module).kernel().launch(grid=1, block=1024).thread_instructions == 2048


@pytest.mark.parametrize(
    ("wait", "is_enough"), [("TEXDEPBAR 0x1", True), ("TEXDEPBAR 0x2", False), ("NOP", False)]
)
def test_a_fetch_on_kepler_must_be_waited_for(wait, is_enough):
    lines = ["MOV R2, c[0x0][0x140]", "MOV R3, c[0x0][0x144]", "LDG.E R4, [R2]", "LDG.E R5, [R2]", wait]
    lines += ["ST.E [R2+0x4], R4", "TEXDEPBAR 0x0", "EXIT"]
    code = "".join(f"[B------:R-:W-:-:S15] {line} ;\n" for line in lines)
    kernel = emulator.load(sassmith.parse(f".target sm_35\n.kernel k\n.param u64 data\n{code}")).kernel()
    data = np.uint32([7, 0])
    with nullcontext() if is_enough else pytest.raises(emulator.EmulatedFault, match="R4 is read before"):
        kernel.launch(data, grid=1, block=1)
    assert data[1] == 7 * is_enough


def test_stopping_at_a_label_lets_the_other_path_get_there(run):
    stopped = run("@P0 BRA `(done) | MOV32I R4, 0x5", stop_at="done")
    assert np.array_equal(stopped.register("R4")[0], np.where(LANES % 2, 0, 5))


@pytest.mark.parametrize(
    ("body", "kind", "message"),
    [
        ("SYNC", "illegal-instruction", "no SSY"),
        ("SSY `(done) | BRK", "illegal-instruction", "no PBK"),
        ("RET", "illegal-instruction", "no call"),
        ("SSY `(done) | PBK `(done) | SYNC", "unmodelled", "newer than its SSY"),
        ("a: | SSY `(done) | BRA `(a)", "out-of-bounds", "pushes more than it pops"),
        ("SSY `(done) | @P0 SYNC | a: | BRA `(a)", "deadlock", "for ever"),
    ],
)
def test_a_misused_stack_is_a_fault(run, body, kind, message):
    with pytest.raises(emulator.EmulatedFault, match=message) as caught:
        run(body)
    assert caught.value.kind == kind
