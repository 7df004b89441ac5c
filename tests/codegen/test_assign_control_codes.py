import random
import re
from dataclasses import replace
from itertools import product

import pytest

import sassmith
from sassmith.targets.gpus import DISTINCT_TARGETS, TARGETS

FROM_VOLTA = [each for each in DISTINCT_TARGETS if not TARGETS[each].is_pre_volta]


def completed(body, target="sm_90a"):
    """The instructions with their codes, once `check` has found nothing that is even doubtful."""
    module = sassmith.parse(f".target {target}\n.kernel k\n{body}\nEXIT ;").completed()
    assert [str(f) for f in sassmith.check(module) if f.rule not in ("never-written", "idle-reuse")] == []
    return module.kernels[0].instructions


def waits_for(waiter, scoreboard):
    return scoreboard is not None and bool(waiter.control.wait >> scoreboard & 1)


# Each is what comes out when its control codes and reuse flags are deleted and computed again.
STEPS = {
    "scoreboards, of which the last read stands for both": """
        [B------:R-:W0:-:S01] LDG.E R4, desc[UR4][R2.64]
        [B------:R2:W1:-:S02] LDG.E R5, desc[UR4][R2.64+0x80]
        [B--2---:R-:W-:-:S01] MOV R2, RZ
        [B0-----:R-:W-:-:S01] FADD R6, R4, R4
        [B-1----:R-:W-:-:S01] FADD R7, R5, R5""",
    "the scoreboard of a group of copies": """
        [B------:R-:W-:-:S01] LDGSTS.E [R4], desc[UR4][R2.64]
        [B------:R-:W2:-:S02] LDGDEPBAR
        [B------:R-:W-:-:S04] DEPBAR.LE SB2, 0x0""",
    "a wait at the first use on each path": """
        [B------:R-:W0:-:S01] LDS R0, [R1]
        [B------:R-:W-:-:S05] @P0 BRA `(skip)
        [B0-----:R-:W-:-:S01] FADD R2, R0, R4
        [B------:R-:W-:-:S01] FADD R3, R5, R0
        skip: [B0-----:R-:W-:-:S01] STS [R1], R0""",
    "a wait for a result on its own scoreboard, though a later one would do": """
        [B------:R1:W0:-:S02] MUFU.SIN R4, R0
        [B-1----:R-:W-:-:S01] MOV R0, RZ
        [B------:R-:W1:-:S01] MUFU.COS R5, R1
        [B0-----:R-:W-:-:S01] FADD R6, R4, R4
        [B-1----:R-:W-:-:S01] FADD R7, R5, R5""",
    "stalls for a busy pipe and for a result": """
        [B------:R-:W-:-:S02] IADD3 R0, R1, R2, RZ
        [B------:R-:W-:-:S03] LOP3.LUT R3, R4, R5, RZ, 0x3c, !PT
        [B------:R-:W-:-:S01] FADD R6, R0, R0""",
    "reuse flags": """
        [B------:R-:W-:-:S01] FFMA R0, R1.reuse, R2, R0
        [B------:R-:W-:-:S01] FFMA R3, R1, R4.reuse, R3
        [B------:R-:W-:-:S01] FFMA R5, R6, R4, R5""",
    "a yield at a long stall": """
        [B------:R-:W-:Y:S04] FADD R0, R1, R2
        [B------:R-:W-:-:S01] FADD R3, R0, R0""",
}


@pytest.mark.parametrize("text", STEPS.values(), ids=STEPS)
def test_each_step_gives_its_part_of_the_codes(text):
    lines = completed(re.sub(r"\[B.*?\]|\.reuse", "", text))[:-1]
    printed = [
        " ".join([*(f"{name}:" for name in each.labels), str(each.control), str(each.operation)])
        for each in lines
    ]
    assert printed == [line.strip() for line in text.strip().splitlines()]


@pytest.mark.parametrize("loads", [16, 32])
def test_loads_for_the_next_iteration_are_awaited_in_consecutive_groups(loads):
    """No use then waits for a load that was issued less than two thirds of an iteration before."""
    issues = [f"LDG.E R{32 + n}, desc[UR4][R2.64+{4 * n:#x}]" for n in range(loads)]
    uses = [[f"FFMA R{8 + k}, R{32 + n}, R5, R{8 + k}" for k in range(8)] for n in range(loads)]
    body = [line for issue, some in zip(issues, uses, strict=True) for line in (*some, issue)]
    lines = completed("\n".join([*issues, "top:", *body, "IADD3 R2, R2, 0x100, RZ", "@P0 BRA `(top)"]))
    loop = lines[loads : loads + len(body)]
    ages = [
        (waiter - setter) % len(loop)
        for waiter, setter in product(range(len(loop)), repeat=2)
        if waits_for(loop[waiter], loop[setter].control.write)
    ]
    assert len(ages) == loads
    assert min(ages) > len(loop) * 2 / 3


def test_a_wait_is_placed_however_far_from_its_setter():
    diamonds = "".join(f"@P0 BRA `(at{n})\nFADD R5, R5, R5\nat{n}:\n" for n in range(400))
    load, *_, use, _ = completed(f"LDS R0, [R1]\n{diamonds}FADD R2, R0, R0")
    assert waits_for(use, load.control.write)


def test_a_dependent_instruction_waits_exactly_the_latency():
    first, second, third, _ = completed("FFMA R0, R1, R2, R3 ;\nFFMA R4, R1, R2, R3 ;\nFFMA R5, R0, R2, R3 ;")
    assert (first.control.stall, second.control.stall, third.control.stall) == (1, 3, 1)


def test_a_burst_of_ffmas_gives_way_only_beside_a_wgmma():
    product = (
        "WARPGROUP.ARRIVE ;\nHGMMA.64x8x16.F32 R24, gdesc[UR4], RZ, !UPT, gsb0 ;\n"
        "WARPGROUP.DEPBAR.LE gsb0, 0x0 ;\n"
    )
    burst = "".join(f"FFMA R{total}, R24, R3, R{total} ;\n" for total in range(40, 60))
    for body, expected in ((product + burst, [True, False] * 10), (burst, [False] * 20)):
        assert [each.control.yields for each in completed(body)[-21:-1]] == expected


def test_a_latency_beyond_the_longest_stall_takes_the_long_wait():
    first = completed("HMMA.16816.F32 R8, R0, R4, R8 ;\nFADD R0, R11, R11 ;")[0]
    assert (first.control.stall, first.control.yields) == (0, True)


@pytest.mark.parametrize(("target", "stall"), [("sm_75", 8), ("sm_80", 6), ("sm_86", 6), ("sm_89", 6)])
def test_fp64_gets_a_scoreboard_and_the_stall_that_a_chip_with_fast_fp64_needs(target, stall):
    first, second, _ = completed("DFMA R0, R2, R4, R6 ;\nDFMA R8, R0, R4, R6 ;", target)
    assert waits_for(second, first.control.write)
    assert first.control.stall == stall


@pytest.mark.parametrize(
    ("body", "stall"),
    [
        ("HMNMX2 R0, R1, R2, PT ;\nLOP3.LUT R3, R0, R1, RZ, 0x3c, !PT ;", 5),
        ("LOP3.LUT R0, R1, R2, RZ, 0x3c, !PT ;\nHMNMX2 R3, R0, R2, PT ;", 5),
        ("UIADD3 UR4, UR5, 0x4, URZ ;\nULDC UR6, c[0x0][UR4] ;", 12),
    ],
)
def test_an_instruction_that_is_slower_than_its_unit_gets_the_stall_that_ptxas_gives_it(body, stall):
    assert completed(body)[0].control.stall == stall


def test_only_the_first_user_of_a_load_waits():
    load, first, second, _ = completed("LDS R0, [R1] ;\nFADD R2, R0, R0 ;\nFADD R3, R0, R0 ;")
    assert waits_for(first, load.control.write)
    assert (load.control.read, second.control.wait) == (None, 0)


def test_an_address_is_overwritten_once_its_loads_have_read_it_and_before_they_return():
    first, last, step, *_ = completed(
        "LDG.E R4, desc[UR4][R2.64] ;\nLDG.E R5, desc[UR4][R2.64+0x80] ;\nIADD3 R2, R2, 0x100, RZ ;\n"
        "FADD R6, R4, R4 ;\nFADD R7, R5, R5 ;"
    )
    assert waits_for(step, last.control.read)
    assert not waits_for(step, first.control.write)


def test_a_quick_load_does_not_share_a_scoreboard_with_slow_ones():
    slow = "\n".join(f"LDG.E R{10 + n}, desc[UR4][R2.64+{4 * n:#x}] ;" for n in range(12))
    uses = "\n".join(f"FADD R0, R0, R{10 + n} ;" for n in range(12))
    lines = completed(f"{slow}\nLDS R0, [R1] ;\nFADD R0, R0, R0 ;\n{uses}")
    assert lines[12].control.write not in {load.control.write for load in lines[:12]}


@pytest.mark.parametrize(
    ("setter", "waiter"),
    [
        ("LDG.E.STRONG.GPU R0, desc[UR4][R2.64]", "CCTL.IVALL"),
        ("LDG.E.STRONG.SM R0, desc[UR4][R2.64]", "NOP"),
        ("ATOMG.E.ADD.STRONG.GPU PT, RZ, desc[UR4][R2.64], R0", "CCTL.IVALL"),
        ("LDS R0, [R2]", "NOP"),
        ("FENCE.VIEW.ASYNC.S", "BAR.SYNC.DEFER_BLOCKING 0x0"),
        ("MEMBAR.ALL.CTA", "STS [R2], R0"),
    ],
)
def test_an_ordering_wait_is_derived_though_no_register_explains_it(setter, waiter):
    first, second, _ = completed(f"{setter} ;\n{waiter} ;")
    assert waits_for(second, first.control.write) or waits_for(second, first.control.read)


def test_a_commit_raises_the_scoreboard_that_is_counted_and_keeps_it_to_itself():
    _, commit, load, _, _, _ = completed(
        "LDGSTS.E [R4], desc[UR4][R2.64] ;\nLDGDEPBAR ;\nLDS R0, [R1] ;\n"
        "DEPBAR.LE SB2, 0x0 ;\nFADD R0, R0, R0 ;"
    )
    assert commit.control.write == 2
    assert load.control.write != 2


def test_a_wgmma_has_its_registers_by_the_time_it_arrives():
    load, arrive, *_ = completed(
        "LDS.128 R4, [R1] ;\nWARPGROUP.ARRIVE ;\nHGMMA.64x8x16.F32 R24, R4, gdesc[UR4], RZ, !UPT, gsb0 ;\n"
        "WARPGROUP.DEPBAR.LE gsb0, 0x0 ;"
    )
    assert waits_for(arrive, load.control.write)


@pytest.mark.parametrize("late_use", ["LDGSTS.E.128 [R3], desc[UR8][R26.64]", "MUFU.EX2 R3, R26"])
def test_a_wait_after_the_arrival_does_not_free_an_accumulator(late_use):
    use, arrive, *_ = completed(
        f"{late_use} ;\nWARPGROUP.ARRIVE ;\nFMUL R3, R4, R4 ;\n"
        "HGMMA.64x8x16.F32 R24, gdesc[UR4], RZ, !UPT, gsb0 ;\nWARPGROUP.DEPBAR.LE gsb0, 0x0 ;"
    )
    assert waits_for(arrive, use.control.read)


def test_a_factor_has_landed_at_the_arrival_however_late_its_wgmma():
    others = "".join(f"FMUL R{number}, R2, R2 ;\n" for number in range(40, 52))
    write, *_ = completed(
        f"MOV R4, RZ ;\nWARPGROUP.ARRIVE ;\n{others}"
        "HGMMA.64x8x16.F32 R24, R4, gdesc[UR4], RZ, !UPT, gsb0 ;\nWARPGROUP.DEPBAR.LE gsb0, 0x0 ;"
    )
    assert write.control.stall == 4


def test_a_collective_starts_and_ends_with_nothing_outstanding():
    load, opening, shuffle, closing, *_ = completed(
        "LDS R4, [R3] ;\nWARPSYNC.COLLECTIVE R2, `(on) ;\nSHFL.BFLY PT, R0, R4, R5, R6 ;\nENDCOLLECTIVE ;\n"
        "on: STS [R3], R0 ;"
    )
    assert waits_for(opening, load.control.write)
    assert waits_for(closing, shuffle.control.write)


def test_a_vote_has_landed_after_its_collective_though_nothing_there_uses_it():
    _, vote, closing, _ = completed(
        "WARPSYNC.COLLECTIVE R2, `(on) ;\nVOTE.ANY R5, PT, P1 ;\nENDCOLLECTIVE ;\non:"
    )
    assert vote.control.stall + closing.control.stall >= 7  # as ptxas leaves it


@pytest.mark.parametrize("late_read", ["UTMALDG.2D [UR8], [UR4]", "SYNCS.EXCH.64 URZ, [UR8], UR4"])
def test_an_arm_has_read_its_uniform_registers_before_another_can_run(late_read):
    _, read, joining, *_ = completed(f"BSSY B0, `(on) ;\n{late_read} ;\nBSYNC B0 ;\non: UMOV UR8, URZ ;")
    assert waits_for(joining, read.control.read)


@pytest.mark.parametrize(
    ("first", "second", "keep_order"),
    [
        ("LDG.E R0, desc[UR4][R2.64]", "LDG.E R8, desc[UR4][R4.64]", True),
        ("STG.E desc[UR4][R2.64], R0", "LDS R8, [R4]", True),
        ("I2F.S64 R0, R2", "F2F.F32.F64 R8, R4", True),
        ("MUFU.EX2 R0, R2", "POPC R8, R4", True),
        ("LDG.E R0, desc[UR4][R2.64]", "LDS R8, [R4]", False),
        ("STS [R2], R0", "LDG.E R8, desc[UR4][R4.64]", False),
        ("STS [R2], R0", "SYNCS.ARRIVE.TRANS64 R8, [R4+URZ], R5", False),
        ("I2F.S64 R0, R2", "MUFU.EX2 R8, R4", False),
        ("MUFU.EX2 R0, R2", "F2F.F32.F64 R8, R4", False),
    ],
)
def test_a_later_result_stands_for_a_read_only_where_ptxas_counts_on_it(first, second, keep_order):
    earlier, _, user, writer, _ = completed(f"{first} ;\n{second} ;\nMOV R9, R8 ;\nMOV R2, RZ ;")
    if keep_order:
        assert not writer.control.wait
    else:
        assert waits_for(user, earlier.control.read) or waits_for(writer, earlier.control.read)


def test_an_operand_is_kept_for_the_next_instruction_unless_it_changes():
    lines = completed("FFMA R0, R1, R2, R0 ;\nFFMA R1, R1, R4, R6 ;\nFFMA R8, R1, R5, R8 ;")
    assert [str(line.operation) for line in lines[:2]] == ["FFMA R0, R1.reuse, R2, R0", "FFMA R1, R1, R4, R6"]


@pytest.mark.parametrize("target", ["sm_75", "sm_90"])
def test_an_operand_is_kept_beside_one_that_is_a_symbol(target):
    text = f".target {target}\n.kernel k\nIADD3 R0, R2, 32@lo(k), RZ ;\nIADD3 R4, R2, 32@hi(k), RZ ;\nEXIT ;"
    first = sassmith.load(sassmith.parse(text).to_cubin()).kernels[0].instructions[0]
    assert str(first.operation) == "IADD3 R0, R2.reuse, 32@lo(k), RZ"


def test_an_inserted_load_takes_the_scoreboard_that_its_written_user_waits_on():
    load, user, _ = completed("LDS R0, [R1] ;\n[B---3--:R-:W-:-:S01] FADD R2, R0, R0 ;")
    assert (load.control.write, str(user.control)) == (3, "[B---3--:R-:W-:-:S01]")


@pytest.mark.parametrize(
    ("body", "fix"),
    [
        ("[B------:R-:W-:-:S01] FFMA R0, R1, R2, R3 ;\nFADD R4, R0, R0 ;", "write S04 on line 3"),
        ("LDS R0, [R1] ;\n[B------:R-:W-:-:S01] FADD R2, R0, R0 ;", "on line 4"),
        ("[B------:R-:W-:-:S01] STS [R0], R1 ;\nMOV R1, RZ ;", "set a read scoreboard on line 3"),
    ],
)
def test_a_line_that_cannot_be_made_safe_is_refused_with_the_written_line_to_change(body, fix):
    with pytest.raises(sassmith.HazardError, match=re.escape(fix)):
        sassmith.parse(f".target sm_90\n.kernel k\n{body}\nEXIT ;").to_cubin(check=False)


def without_stack_size(text):
    """Before Volta, new branches make the assembler declare room for the warp's stack."""
    return re.sub(r"(?m)^\.call_stack_size .*\n", "", text)


def without_codes(module):
    return re.sub(r" *(\[B[-\d]{6}:R.:W.:.:[SX]\w\w\] +(\{ )?)|\.reuse|(?<=;) \}", "", module.to_text())


@pytest.mark.parametrize(
    ("case", "target"),
    [
        *product(["calls.cu", "sgemm.cu", "load_mma.cu"], FROM_VOLTA),
        *product(["calls.cu", "sgemm.cu"], ["sm_35", "sm_52"]),
        *product(["waste.cu"], ["sm_80", "sm_90", "sm_120"]),  # FP64 on either, a fast or a slow pipe
    ],
)
def test_compiled_code_with_its_codes_stripped_comes_out_safe_and_in_order(compile_case, case, target):
    if (case, target) == ("load_mma.cu", "sm_70"):  # Volta lacks its matrix instruction
        case = "chains.cu"
    original = sassmith.load(compile_case(case, target))
    text = without_codes(original)
    module = sassmith.parse(text).completed()
    assert [
        str(f) for f in sassmith.check(module) if f.rule not in ("never-written", "stale-description")
    ] == []
    assert without_stack_size(without_codes(module)) == without_stack_size(text)


@pytest.mark.parametrize("seed", range(25))
def test_a_random_mix_of_written_and_automatic_lines_is_safe_or_refused(compile_case, seed):
    generator = random.Random(seed)
    program = sassmith.load(compile_case("calls.cu", "sm_90")).program
    kernel = generator.choice(program.kernels)
    share = generator.choice([0.05, 0.5, 0.95])
    lines = tuple(
        replace(line, control=None) if generator.random() < share else line for line in kernel.instructions
    )
    mixed = sassmith.Module(replace(program, kernels=(replace(kernel, instructions=lines),)))
    errors = [finding for finding in sassmith.check(mixed) if finding.severity == "error"]
    if errors:
        with pytest.raises(sassmith.HazardError):
            mixed.to_cubin()
    else:
        after = mixed.completed().kernels[0].instructions
        assert all(new == old for new, old in zip(after, lines, strict=True) if old.control)


@pytest.mark.parametrize(("callers", "at_the_return"), [(1, False), (2, True), (33, True)])
def test_a_subroutine_with_several_callers_returns_with_nothing_outstanding(callers, at_the_return):
    calls = "".join(
        f"MOV R20, `(back{n}) ;\nMOV R21, RZ ;\nCALL.REL.NOINC `(load) ;\nback{n}:\nFADD R2, R2, R0 ;\n"
        for n in range(callers)
    )
    *code, load, back, _ = completed(
        f"{calls}EXIT ;\n.subroutine load\nLDS R0, [R3] ;\nRET.REL.NODEC R20 `(k) ;"
    )
    users = [each for each in code if each.operation.mnemonic == "FADD"]
    assert waits_for(back, load.control.write) == at_the_return
    assert [waits_for(each, load.control.write) for each in users] == [not at_the_return] * callers


def test_a_depbar_that_may_not_run_does_not_replace_a_wait():
    load, _, use, _ = completed(
        "[B------:R-:W5:-:S02] LDS R0, [R2] ;\n@P0 DEPBAR.LE SB5, 0x0 ;\nFADD R1, R0, R0 ;"
    )
    assert waits_for(use, load.control.write)


def test_opposite_guards_spare_a_wait_only_for_a_threads_own_registers():
    first, second, _ = completed("@P0 REDUX.SUM UR6, R4 ;\n@!P0 MOV R5, UR6 ;")
    assert waits_for(second, first.control.write)
    assert not completed("@P0 LDS R4, [R2] ;\n@!P0 MOV R5, R4 ;")[1].control.wait


@pytest.mark.parametrize(("guard", "waits"), [("@P0", False), ("@P1", True)])
def test_a_fence_is_waited_for_unless_its_errbar_runs_with_it(guard, waits):
    fence, _, store, _ = completed(f"@P0 MEMBAR.SC.GPU ;\n{guard} ERRBAR ;\nSTS [R2], R3 ;")
    assert any(waits_for(each, fence.control.read) for each in (_, store)) == waits


@pytest.mark.parametrize("data", ["R4", "R100"])
def test_nothing_is_outstanding_when_registers_are_given_away(data):
    store, release, _ = completed(f".registers 168\nSTS [R2], {data} ;\nUSETMAXREG.DEALLOC.CTAPOOL 0x18 ;")
    assert waits_for(release, store.control.read)


def test_a_wait_in_a_written_lines_place_is_for_a_scoreboard_that_is_raised_by_then():
    """The FADD's wait for scoreboard 0 comes before the second store raises it, and so frees nothing."""
    _, store, addition, *_ = completed(
        "[B------:R-:W0:-:S02] MUFU.EX2 R6, R7 ;\nSTS [R2], R3 ;\nFADD R8, R6, R6 ;\n"
        "[B------:R0:W-:-:S02] STS [R9], R9 ;\n[B------:R-:W-:-:S02] MOV R3, RZ ;"
    )
    assert waits_for(addition, store.control.read)


def test_optimised_code_leaves_no_store_outstanding_when_it_gives_registers_away(compile_case):
    original = sassmith.load(compile_case("faults/gives_away_registers.cu", "sm_90a"))
    code = sassmith.optimize(original).kernels[0].instructions
    assert code != original.kernels[0].instructions
    release = next(at for at, each in enumerate(code) if "DEALLOC" in each.operation.modifiers)
    store = max(at for at in range(release) if code[at].operation.mnemonic == "STG")
    assert any(waits_for(each, code[store].control.read) for each in code[store + 1 : release + 1])


def test_a_written_stall_0_needs_no_scoreboard_beside_it():
    code = completed("LDS R0, [R2] ;\n[B------:R-:W-:Y:S00] LDS R4, [R3] ;\nFADD R1, R0, R4 ;")
    assert [(each.control.write, each.control.wait) for each in code[:3]] == [(None, 0)] * 3


def codes_of(body):
    (kernel,) = sassmith.parse(f".target sm_90\n.kernel k\n{body}\nEXIT ;").completed().kernels
    return kernel.instructions


def test_a_value_from_before_a_loop_is_waited_for_before_it():
    before, first, *_ = codes_of(
        "HFMA2.MMA R4, -RZ, RZ, 0, 0 ;\nagain:\nFMUL R7, R0, R0 ;\nFMUL R8, R4, R4 ;\n"
        "FSETP.GE.AND P0, PT, R8, R7, PT ;\n@P0 BRA `(again) ;"
    )
    assert (before.control.stall > 4, first.control.stall) == (True, 1)


def test_a_warp_that_waits_for_a_result_yields_and_keeps_nothing_cached():
    first, *_ = codes_of("FFMA R3, R2, R3, 1 ;\nFFMA R3, R2, R3, 2 ;")
    assert first.control.yields
    assert ".reuse" not in str(first.operation)
