import pytest

import sassmith
from sassmith import toolkit
from sassmith.targets.gpus import DISTINCT_TARGETS

# Defines the registers that the snippets read, so that each has only the finding that it is about.
PROLOGUE = """
    [B------:R-:W-:Y:S02]  CS2R R2, SRZ ;
    [B------:R-:W-:Y:S02]  CS2R R4, SRZ ;
    [B------:R-:W-:Y:S02]  CS2R R6, SRZ ;
    [B------:R-:W-:Y:S02]  CS2R R8, SRZ ;
    [B------:R-:W-:Y:S02]  ULDC.64 UR4, c[0x0][0x0] ;
    [B------:R-:W-:Y:S02]  ULDC.64 UR6, c[0x0][0x0] ;
    [B------:R-:W-:Y:S02]  ISETP.EQ.AND P0, PT, RZ, RZ, PT ;
    [B------:R-:W-:Y:S15]  NOP ;
"""


def module(body, target="sm_90a", directives=""):
    return sassmith.parse(
        f".target {target}\n.kernel k\n{directives}{PROLOGUE}{body}\n[B------:R-:W-:-:S05] EXIT ;"
    )


def rules(body, **options):
    return [finding.rule for finding in sassmith.check(module(body, **options))]


# Each case: the rule, code with {} where one control code or operand differs, the wrong text, the right text.
CASES = {
    "the address of several mbarriers that are initialised": (
        "missing-wait",
        "[B------:R-:W1:-:S01] SYNCS.EXCH.64 URZ, [UR6], UR4 ;\n"
        "[B------:R3:W1:-:S02] SYNCS.EXCH.64 URZ, [UR6+0x8], UR4 ;\n[{}:R-:W-:-:S01] UMOV UR6, URZ ;",
        "B------",
        "B---3--",
    ),
    "a result of fixed latency": (
        "stall-too-short",
        "[B------:R-:W-:-:{}] FFMA R0, R2, R3, R4 ;\n[B------:R-:W-:-:S01] FADD R1, R0, R2 ;",
        "S03",
        "S04",
    ),
    "the high half of a wide product": (
        "stall-too-short",
        "[B------:R-:W-:-:S03] IMAD.WIDE R10, R2, R3, R4 ;\n"
        "[B------:R-:W-:-:S01] LOP3.LUT R0, {}, R2, RZ, 0x3c, !PT ;",
        "R11",
        "R10",
    ),
    "a predicate that guards": (
        "stall-too-short",
        "[B------:R-:W-:Y:{}] ISETP.NE.AND P1, PT, R2, RZ, PT ;\n[B------:R-:W-:-:S05] @P1 EXIT ;",
        "S05",
        "S13",
    ),
    "a uniform register": (
        "stall-too-short",
        "[B------:R-:W-:Y:{}] UIADD3 UR8, UR4, 0x1, URZ ;\n[B------:R-:W-:-:S01] IADD3 R0, R2, UR8, RZ ;",
        "S02",
        "S06",
    ),
    "a result across a back edge": (
        "stall-too-short",
        "top: [B------:R-:W-:-:S01] FADD R0, R6, R2 ;\n"
        "[B------:R-:W-:Y:{}] HMMA.1688.F32 R4, R2, R8, RZ ;\n[B------:R-:W-:-:S05] @P0 BRA `(top) ;",
        "S02",
        "S15",
    ),
    "a slow result that lands after a quick one": (
        "stall-too-short",
        "[B------:R-:W-:Y:{}] HMMA.16816.F32 R12, R4, R8, RZ ;\n[B------:R-:W-:-:S01] MOV R12, RZ ;",
        "S08",
        "S00",
    ),
    "a load that is not waited for": (
        "missing-wait",
        "[B------:R-:W3:-:S02] LDS R0, [R2] ;\n[{}:R-:W-:-:S01] FADD R1, R0, R2 ;",
        "B--2---",
        "B---3--",
    ),
    "a load with no scoreboard": (
        "no-scoreboard",
        "[B------:R-:{}:-:S02] LDS R0, [R2] ;\n[B0-----:R-:W-:-:S01] MOV R0, RZ ;",
        "W-",
        "W0",
    ),
    "a wait before the scoreboard has risen": (
        "wait-too-early",
        "[B------:R-:W0:-:{}] LDS R0, [R2] ;\n[B0-----:R-:W-:-:S01] FADD R1, R0, R2 ;",
        "S01",
        "S02",
    ),
    "a counted wait that may not run": (
        "missing-wait",
        "[B------:R-:W5:-:S02] LDS R0, [R2] ;\n[B------:R-:W-:Y:S04] {} DEPBAR.LE SB5, 0x0 ;\n"
        "[B------:R-:W-:-:S01] FADD R1, R0, R2 ;",
        "@P0",
        "",
    ),
    "an acquire whose only wait may not run": (
        "missing-order",
        "[B------:R-:W5:-:S02] LDG.E.STRONG.GPU R0, desc[UR4][R2.64] ;\n"
        "[B------:R-:W-:Y:S04] {} DEPBAR.LE SB5, 0x0 ;\n[B------:R-:W-:-:S01] CCTL.IVALL ;",
        "@P0",
        "",
    ),
    "a uniform register under opposite guards": (
        "missing-wait",
        "[B------:R-:W1:-:S02] @P0 REDUX.SUM UR6, R4 ;\n[{}:R-:W-:-:S01] @!P0 MOV R5, UR6 ;",
        "B------",
        "B-1----",
    ),
    "a uniform register of fixed latency under opposite guards": (
        "stall-too-short",
        "[B------:R-:W-:Y:{}] @P0 R2UR UR6, R4 ;\n[B------:R-:W-:-:S01] @!P0 MOV R5, UR6 ;",
        "S02",
        "S15",
    ),
    "another lane's register under opposite guards": (
        "missing-wait",
        "[B------:R-:W1:-:S02] @P0 LDS R4, [R2] ;\n[B------:R-:W2:-:S01] @!P0 {} ;",
        "SHFL.BFLY PT, R5, R4, 0x1, 0x1f",
        "MUFU.EX2 R5, R4",
    ),
    "a store's data given away": (
        "missing-wait",
        "[B------:R-:W-:Y:S05] MOV R30, RZ ;\n[B------:R1:W-:-:S02] STS [R2], R30 ;\n"
        "[{}:R-:W0:Y:S00] USETMAXREG.DEALLOC.CTAPOOL 0x18 ;",
        "B------",
        "B-1----",
    ),
    "a load's result given away": (
        "missing-wait",
        "[B------:R-:W1:-:S02] LDS {}, [R2] ;\n[B------:R-:W0:Y:S00] USETMAXREG.DEALLOC.CTAPOOL 0x18 ;",
        "R22",
        "R21",
    ),
    "a wgmma's sums given away": (
        "wgmma-in-flight",
        "[B------:R-:W-:Y:S15] WARPGROUP.ARRIVE ;\n"
        "[B------:R-:W-:Y:S15] HGMMA.64x8x16.F32 R24, gdesc[UR4], RZ, !UPT, gsb0 ;\n"
        "[B------:R-:W-:Y:S15] {} ;\n[B------:R-:W0:Y:S00] USETMAXREG.DEALLOC.CTAPOOL 0x18 ;",
        "NOP",
        "WARPGROUP.DEPBAR.LE gsb0, 0x0",
    ),
    "a wait for a wgmma that may not run": (
        "wgmma-in-flight",
        "[B------:R-:W-:Y:S15] WARPGROUP.ARRIVE ;\n"
        "[B------:R-:W-:Y:S15] HGMMA.64x8x16.F32 R24, gdesc[UR4], RZ, !UPT, gsb0 ;\n"
        "[B------:R-:W-:Y:S15] {} WARPGROUP.DEPBAR.LE gsb0, 0x0 ;\n[B------:R-:W-:-:S01] MOV R0, R24 ;",
        "@P0",
        "",
    ),
    "a later group of wgmmas that may not be closed": (
        "wgmma-in-flight",
        "[B------:R-:W-:Y:S15] WARPGROUP.ARRIVE ;\n"
        "[B------:R-:W-:Y:S15] HGMMA.64x8x16.F32 R24, gdesc[UR4], RZ, !UPT, gsb0 ;\n"
        "[B------:R-:W-:Y:S15] {} HGMMA.64x8x16.F32 R32, gdesc[UR4], RZ, !UPT, gsb0 ;\n"
        "[B------:R-:W-:Y:S15] WARPGROUP.DEPBAR.LE gsb0, 0x1 ;\n[B------:R-:W-:-:S01] MOV R0, R24 ;",
        "@P0",
        "",
    ),
    "an arrival that may not run": (
        "wgmma-not-arrived",
        "[B------:R-:W-:Y:S15] {} WARPGROUP.ARRIVE ;\n"
        "[B------:R-:W-:Y:S15] HGMMA.64x8x16.F32 R4, gdesc[UR4], R4, gsb0 ;",
        "@P0",
        "",
    ),
    "a store's data overwritten": (
        "missing-wait",
        "[B------:R1:W-:-:S02] STS [R2], R3 ;\n[{}:R-:W-:-:S01] MOV R3, RZ ;",
        "B------",
        "B-1----",
    ),
    "only the last of a queue has a scoreboard": (
        "no-scoreboard",
        "[B------:R-:W-:-:S04] {} ;\n[B------:R-:W0:-:S02] LDS R1, [R3] ;\n"
        "[B0-----:R-:W-:-:S01] FADD R1, R0, R1 ;",
        "LDG.E R0, desc[UR4][R2.64]",
        "LDS R0, [R2]",
    ),
    "a counted wait": (
        "missing-wait",
        "[B------:R-:W5:-:S04] LDS R0, [R2] ;\n[B------:R-:W5:-:S04] LDS R1, [R3] ;\n"
        "[B------:R-:W-:-:S04] DEPBAR.LE SB5, {} ;\n[B------:R-:W-:-:S01] FADD R10, R0, R2 ;",
        "0x2",
        "0x1",
    ),
    "opposite guards": (
        "no-scoreboard",
        "[B------:R-:W-:-:S04] @P0 STS [R2], R3 ;\n[B------:R-:W-:-:S01] {} MOV R3, RZ ;",
        "@P0",
        "@!P0",
    ),
    "a wait on only one path": (
        "missing-wait",
        "[B------:R-:W0:-:S02] LDS R0, [R2] ;\n[{}:R-:W-:-:S05] @P0 BRA `(join) ;\n"
        "[B0-----:R-:W-:-:S01] NOP ;\njoin: [B------:R-:W-:-:S01] FADD R1, R0, R2 ;",
        "B------",
        "B0-----",
    ),
    "a load still outstanding in a subroutine": (
        "missing-wait",
        "[B------:R-:W-:-:S04] MOV R4, `(back) ;\n[B------:R-:W0:-:S02] LDS R0, [R2] ;\n"
        "[B------:R-:W-:-:S05] CALL.REL.NOINC `(routine) ;\nback: [B------:R-:W-:-:S05] EXIT ;\n"
        ".subroutine routine\n[{}:R-:W-:-:S01] FADD R1, R0, R2 ;\n"
        "[B------:R-:W-:-:S05] RET.REL.NODEC R4 `(k) ;",
        "B------",
        "B0-----",
    ),
    "an acquire": (
        "missing-order",
        "[B------:R-:W0:-:S02] LDG.E.STRONG.GPU R0, desc[UR4][R2.64] ;\n[{}:R-:W-:-:S01] CCTL.IVALL ;",
        "B------",
        "B0-----",
    ),
    "a group of copies": (
        "uncounted-copy",
        "[B------:R-:W-:-:S04] LDGSTS.E [R4], desc[UR4][R2.64] ;\n[B------:R-:{}:-:S04] LDGDEPBAR ;\n"
        "[B------:R-:W-:-:S04] DEPBAR.LE SB0, 0x0 ;",
        "W1",
        "W0",
    ),
    "a copy after a store": (
        "copy-too-soon",
        "[B------:R-:W-:-:S04] STS [R4], RZ ;\n"
        + "[B------:R-:W-:-:S04] @!PT LDS RZ, [RZ] ;\n" * 2
        + "[B------:R-:W-:-:S04] {} ;\n[B------:R-:W-:-:S04] LDGSTS.E [R4], desc[UR4][R2.64] ;",
        "NOP",
        "@!PT LDS RZ, [RZ]",
    ),
    "an input of a wgmma, across a back edge": (
        "wgmma-in-flight",
        "top: [B------:R-:W-:Y:S08] MOV R4, RZ ;\n[B------:R-:W-:-:S02] WARPGROUP.ARRIVE ;\n"
        "[B------:R-:W-:-:S04] HGMMA.64x8x16.F32 R24, R4, gdesc[UR4], RZ, !UPT, gsb0 ;\n"
        "[B------:R-:W-:-:S04] WARPGROUP.DEPBAR.LE gsb0, {} ;\n[B------:R-:W-:-:S05] @P0 BRA `(top) ;",
        "0x1",
        "0x0",
    ),
    "a wgmma that was not told of a write": (
        "wgmma-not-arrived",
        "[B------:R-:W-:-:S02] {} ;\n"
        "[B------:R-:W-:-:S04] HGMMA.64x8x16.F32 R24, R4, gdesc[UR4], RZ, !UPT, gsb0 ;",
        "MOV R5, RZ ;\n[B------:R-:W-:Y:S15] NOP",
        "WARPGROUP.ARRIVE",
    ),
    "an accumulator that is read after the arrival": (
        "wgmma-not-arrived",
        "[B------:R-:W-:Y:S15] WARPGROUP.ARRIVE ;\n[B------:R-:W-:Y:S15] MOV R0, {} ;\n"
        "[B------:R-:W-:-:S04] HGMMA.64x8x16.F32 R4, gdesc[UR4], RZ, !UPT, gsb0 ;",
        "R7",
        "R8",
    ),
    "an accumulator that is written after the arrival": (
        "wgmma-not-arrived",
        "[B------:R-:W-:Y:S15] WARPGROUP.ARRIVE ;\n[B------:R-:W-:Y:S15] MOV {}, RZ ;\n"
        "[B------:R-:W-:-:S04] HGMMA.64x8x16.F32 R4, gdesc[UR4], RZ, !UPT, gsb0 ;",
        "R7",
        "R8",
    ),
    "a late read of an accumulator that is awaited after the arrival": (
        "missing-wait",
        "[B------:R1:W-:-:S02] STS [R2], R5 ;\n[{}:R-:W-:Y:S06] WARPGROUP.ARRIVE ;\n"
        "[B-1----:R-:W-:-:S04] HGMMA.64x8x16.F32 R4, gdesc[UR4], RZ, !UPT, gsb0 ;",
        "B------",
        "B-1----",
    ),
    "a load of a later wgmma's factor that is awaited after the arrival": (
        "missing-wait",
        "[B------:R-:W1:-:S02] LDS.128 R4, [R2] ;\n[{}:R-:W-:Y:S06] WARPGROUP.ARRIVE ;\n"
        "[B------:R-:W-:-:S04] HGMMA.64x8x16.F32 R24, gdesc[UR4], RZ, !UPT ;\n"
        "[B-1----:R-:W-:-:S04] HGMMA.64x8x16.F32 R24, R4, gdesc[UR4], R24, gsb0 ;",
        "B------",
        "B-1----",
    ),
    "a shuffle that is awaited after its collective": (
        "missing-wait",
        "[B------:R-:W-:-:S05] WARPSYNC.COLLECTIVE R2, `(on) ;\n"
        "[B------:R-:W1:-:S02] SHFL.BFLY PT, R0, R4, R5, R6 ;\n[{}:R-:W-:-:S01] ENDCOLLECTIVE ;\n"
        "on: [B-1----:R-:W-:-:S01] MOV R1, R0 ;",
        "B------",
        "B-1----",
    ),
    "a load that is awaited inside a collective": (
        "missing-wait",
        "[B------:R-:W0:-:S02] LDS R4, [R3] ;\n[{}:R-:W-:-:S05] WARPSYNC.COLLECTIVE R2, `(on) ;\n"
        "[B0-----:R-:W1:-:S02] SHFL.BFLY PT, R0, R4, R5, R6 ;\n[B-1----:R-:W-:-:S01] ENDCOLLECTIVE ;\n"
        "on: [B------:R-:W-:-:S01] MOV R1, R0 ;",
        "B------",
        "B0-----",
    ),
    "an mbarrier's test, which may overtake a load": (
        "no-scoreboard",
        "[B------:R-:W-:-:S04] STG.E desc[UR4][R2.64], R5 ;\n[B------:R-:W0:-:S02] {} ;\n"
        "[B0-----:R-:W-:-:S01] MOV R5, RZ ;",
        "SYNCS.PHASECHK.TRANS64.TRYWAIT P1, [R6+URZ], R7",
        "LDS R0, [R6]",
    ),
    "a conversion of 64 bits, which a special function may overtake": (
        "no-scoreboard",
        "[B------:R-:W-:-:S04] F2F.F32.F64 R0, R2 ;\n[B------:R-:W0:-:S02] {} ;\n"
        "[B0-----:R-:W-:-:S01] FADD R1, R0, R1 ;",
        "MUFU.EX2 R1, R4",
        "I2F.S64 R1, R4",
    ),
    "a kept operand that is overwritten": (
        "stale-reuse",
        "[B------:R-:W-:-:S04] FFMA R2, {}, R3, R4 ;\n[B------:R-:W-:-:S01] FFMA R0, R2, R3, R4 ;",
        "R2.reuse",
        "R2",
    ),
    "a load in a barrier's shadow, behind one that accesses no memory": (
        "stall-too-short",
        "[B------:R-:W-:-:{}] BAR.SYNC.DEFER_BLOCKING 0x0 ;\n[B------:R-:W0:-:S01] S2R R0, SR_TID.X ;\n"
        "[B------:R-:W1:-:S01] LDS R1, [R2] ;",
        "S01",
        "S05",
    ),
    "a long stall without yield": ("illegal-control", "[B------:R-:W-:{}:S12] NOP ;", "-", "Y"),
    "a seventh scoreboard": ("illegal-control", "[B------:R-:{}:-:S02] LDS R0, [R2] ;", "W6", "W5"),
    "a 128-bit load": ("misaligned-register", "[B------:R-:W0:-:S02] LDS.128 {}, [R2] ;", "R14", "R12"),
    "a box with three coordinates": (
        "misaligned-register",
        "".join(f"[B------:R-:W-:Y:S13] UMOV UR{number}, URZ ;\n" for number in range(4, 17))
        + "[B------:R-:W-:-:S01] UTMALDG.3D [{}], [UR4] ;",
        "UR12",
        "UR8",
    ),
    "a vector off the end": (
        "undeclared-register",
        "[B------:R-:W0:-:S02] LDS.64 {}, [R2] ;",
        "R254",
        "R250",
    ),
    "a register with no value": ("never-written", "[B------:R-:W-:-:S01] FADD R0, {}, R2 ;", "R30", "R3"),
    "a raw word": ("unchecked", "{}", f".raw {0x000FC000 << 96:#034x}", "[B------:R-:W-:-:S01] NOP ;"),
}


@pytest.mark.parametrize(("rule", "body", "wrong", "right"), CASES.values(), ids=CASES)
def test_a_hazard_is_found_and_its_mended_twin_is_clean(rule, body, wrong, right):
    assert set(rules(body.format(wrong), directives=".registers 40\n")) - {"stall-uncertain"} == {rule}
    assert rules(body.format(right), directives=".registers 40\n") == []


@pytest.mark.parametrize("target", ["sm_75", "sm_80", "sm_86", "sm_89"])
def test_a_pipe_that_only_some_chips_share_needs_both_a_scoreboard_and_a_stall(target):
    body = "[B------:R-:{}:Y:{}] DFMA R10, R2, R4, R6 ;\n[B0-----:R-:W-:-:S01] DADD R12, R10, R2 ;"
    assert rules(body.format("W0", "S08"), target=target) == []
    assert rules(body.format("W0", "S02"), target=target) == ["stall-too-short"]
    assert rules(body.format("W-", "S08"), target=target) == ["no-scoreboard"]


def test_a_threads_opposite_guards_do_not_keep_a_uniform_predicate_apart():
    body = """[B------:R-:W-:Y:{}] @P0 VOTEU.ANY UP1, P0 ;
        [B------:R-:W-:-:S01] @!P0 PLOP3.LUT P1, PT, PT, PT, UP1, 0x80, 0x0 ;"""
    assert rules(body.format("S01")) == ["stall-uncertain"]
    assert rules(body.format("S03")) == []


STALL_0 = "[B------:R-:W-:Y:S00]"
WITHOUT_SCOREBOARDS = {
    "a load": ("no-scoreboard", "{} LDS R0, [R2] ;\n[B------:R-:W-:-:S01] FADD R1, R0, R2 ;"),
    "a store": ("no-scoreboard", "{} STS [R2], R3 ;\n[B------:R-:W-:-:S01] MOV R3, RZ ;"),
    "an earlier load": (
        "no-scoreboard",
        "[B------:R-:W-:-:S01] LDS R0, [R2] ;\n{} @P0 MOV R9, RZ ;\n[B------:R-:W-:-:S01] FADD R1, R0, R2 ;",
    ),
    "an acquire": (
        "missing-order",
        "{} LDG.E.STRONG.GPU R0, desc[UR4][R2.64] ;\n[B------:R-:W-:-:S01] CCTL.IVALL ;",
    ),
    "a group of copies": ("uncounted-copy", "{} LDGDEPBAR ;\n[B------:R-:W-:Y:S04] DEPBAR.LE SB0, 0x0 ;"),
}


@pytest.mark.parametrize(("rule", "body"), WITHOUT_SCOREBOARDS.values(), ids=WITHOUT_SCOREBOARDS)
def test_stall_0_waits_for_everything_as_unoptimised_code_expects(rule, body):
    assert rules(body.format(STALL_0)) == []
    assert rules(body.format("[B------:R-:W-:Y:S15]")) == [rule]


def test_what_a_collective_does_not_use_may_be_outstanding_there():
    body = """[B------:R-:W-:-:S01] LDC R1, c[0x0][0x28] ;
        [B------:R-:W1:-:S02] LDS R10, [R3] ;
        [B------:R-:W-:-:S05] WARPSYNC.COLLECTIVE R2, `(on) ;
        [B------:R-:W-:-:S01] VOTE.ANY R0, PT, P0 ;
        [B------:R-:W-:-:S06] ENDCOLLECTIVE ;
        on: [B-1----:R-:W-:-:S01] MOV R11, R10 ;"""
    assert rules(body) == []
    assert rules(body.replace("ANY R0", "ANY R3")) == ["missing-wait"]


def test_written_codes_may_count_on_a_shared_load_to_follow_a_global_one():
    body = """[B------:R-:W1:-:S04] LDG.E R0, desc[UR4][R2.64] ;
        [B------:R-:W0:-:S02] LDS R1, [R6] ;
        [B0-----:R-:W-:-:S01] MOV R2, RZ ;"""
    assert rules(body) == []


def test_stall_0_is_not_counted_on_where_no_compiler_does():
    text = f".target sm_70\n.kernel k\n{STALL_0} LDS R0, [RZ] ;\n{STALL_0} STS [RZ], R0 ;\n{STALL_0} EXIT ;"
    assert "no-scoreboard" in [each.rule for each in sassmith.check(sassmith.parse(text))]


def test_opposite_uniform_guards_keep_uniform_registers_apart():
    body = """[B------:R-:W-:Y:S15] UISETP.EQ.AND UP0, UPT, UR4, UR5, UPT ;
        [B------:R-:W-:-:S01] @UP0 UIADD3 UR6, UR4, 0x1, URZ ;
        [B------:R-:W-:-:S01] {} UIADD3 UR7, UR6, 0x1, URZ ;"""
    assert rules(body.format("@!UP0")) == []
    assert rules(body.format("@UP0")) == ["stall-too-short"]


def test_a_wgmma_with_a_in_registers_reads_only_the_descriptor_of_b():
    body = """[B------:R-:W-:Y:S15] ULDC.64 {}, c[0x0][0x208] ;
        [B------:R-:W-:Y:S15] WARPGROUP.ARRIVE ;
        [B------:R-:W-:Y:S15] HGMMA.64x8x16.F32 R24, {}gdesc[UR8], RZ, !UPT, gsb0 ;"""
    assert rules(body.format("UR10", "R4, ")) == []
    assert rules(body.format("UR8", "R4, ")) == rules(body.format("UR10", "")) == ["never-written"]


@pytest.mark.parametrize(
    ("case", "target"),
    [
        ("qmma_then_stmatrix", "sm_120a"),
        ("wgmma_register_a_false_warning", "sm_90a"),
        ("gives_away_registers", "sm_90a"),
    ],
)
def test_there_is_no_finding_in_what_ptxas_made_of(compile_case, case, target):
    assert list(map(str, sassmith.check(sassmith.load(compile_case(f"faults/{case}.cu", target))))) == []


def test_a_barrier_that_holds_the_warp_frees_the_operands_of_earlier_stores():
    body = """[B------:R-:W-:-:S04] STS [R2], R3 ;
        [B------:R-:W-:-:S06] {} ;
        [B------:R-:W-:-:S01] MOV R3, RZ ;"""
    assert rules(body.format("BAR.SYNC 0x0"), target="sm_86") == []
    for barrier in ("BAR.SYNC.DEFER_BLOCKING 0x0", "@P0 BAR.SYNC 0x0", "BAR.ARV 0x0, 0x20"):
        assert rules(body.format(barrier), target="sm_86") == ["no-scoreboard"]


def test_a_convergence_barrier_is_written_in_turn_with_its_users():
    body = "[B------:R1:W-:-:S01] BMOV.32 B0, R6 ;\n[B------:R-:W-:-:S05] BSYNC B0 ;"
    assert rules(body) == []
    assert rules(f"{body}\n[B------:R-:W-:-:S01] MOV R6, RZ ;") == ["missing-wait"]


def test_an_instruction_of_unknown_timing_is_unchecked_rather_than_wrong():
    body = "[B------:R-:W-:Y:S15] GETLMEMBASE R10 ;\n[B------:R-:W-:-:S01] MOV R0, R10 ;"
    assert rules(body) == ["unchecked"]


def test_a_read_empties_its_port_although_its_form_has_no_reuse_flag():
    body = """[B------:R-:W-:-:S02] HADD2 R5, R4.reuse.H0_H0, RZ.H0_H0 ;
        [B------:R-:W-:Y:S06] HADD2 R4, {}.H1_H1, RZ.H0_H0 ;
        [B------:R-:W-:-:S01] PRMT R4, R4, 0x5410, RZ ;"""
    assert rules(body.format("R4")) == []
    assert rules(body.format("R3")) == ["stale-reuse"]


def test_a_register_past_an_exact_count_is_an_error():
    assert rules("[B------:R-:W-:-:S01] MOV R54, RZ ;", directives=".registers 56 exact\n") == [
        "undeclared-register"
    ]
    assert rules("[B------:R-:W-:-:S01] MOV R53, RZ ;", directives=".registers 56 exact\n") == []


def test_each_setmaxnreg_region_has_its_own_limit():
    body = "[B------:R-:W0:-:S02] USETMAXREG.{}, {} ;\n[B0-----:R-:W-:-:S01] MOV R200, RZ ;"
    raised, lowered = (
        body.format("TRY_ALLOC.CTAPOOL UP0", "0xe8"),
        body.replace(", {}", " {}").format("DEALLOC.CTAPOOL", "0x28"),
    )
    spare = "[B------:R-:W-:-:S05] @P0 BRA `(spare) ;\n{}\n[B------:R-:W-:-:S05] EXIT ;\nspare: {}"
    raised = spare.format(raised, lowered.partition("\n")[0])
    assert rules(raised, directives=".registers 168\n") == []
    assert rules(lowered, directives=".registers 168\n") == ["undeclared-register"]


def test_a_finding_shows_both_lines_the_operand_and_the_fix():
    text = """.target sm_90
.kernel k
[B------:R-:W-:-:S02]  FFMA R8, RZ, RZ, RZ ;
[B------:R-:W-:-:S01]  FADD R9, R8, RZ ;
[B------:R-:W-:-:S05]  EXIT ;"""
    with pytest.raises(sassmith.HazardError) as refusal:
        sassmith.parse(text, "gemm.sass").to_cubin()
    assert str(refusal.value).splitlines() == [
        "gemm.sass:4:33: error: R8 is read by FADD 2 cycles after FFMA on line 3 writes it; sm_90 needs 4 "
        "[stall-too-short]",
        "    3 | [B------:R-:W-:-:S02]  FFMA R8, RZ, RZ, RZ ;",
        "    4 | [B------:R-:W-:-:S01]  FADD R9, R8, RZ ;",
        "      |                                 ^^",
        "help: write S04 on line 3, or delete its control code to have one computed",
    ]
    assert sassmith.load(sassmith.parse(text).to_cubin(check=False)).kernels[0].name == "k"


@pytest.mark.parametrize("target", [each for each in DISTINCT_TARGETS if each not in ("sm_50", "sm_61")])
@pytest.mark.parametrize(
    "build", [("calls.cu",), ("calls.cu", "-G"), ("sgemm.cu",), ("load_mma.cu", "-Xptxas=-O0")]
)
def test_what_ptxas_compiles_has_no_errors(compile_case, build, target):
    if build[0] == "load_mma.cu" and target in ("sm_35", "sm_52", "sm_70"):  # they lack its instruction
        build = ("sgemm.cu", *build[1:])
    findings = sassmith.check(sassmith.load(compile_case(build[0], target, *build[1:])))
    assert [str(finding) for finding in findings if finding.severity == "error"] == []


CROWDED_PRODUCTS = r"""
__global__ void __launch_bounds__(1024) products(const double* __restrict__ in, double* out, int steps) {
    double sums[16][2] = {};
    for (in += threadIdx.x; steps; steps--, in += 256)
        _Pragma("unroll") for (int i = 0; i < 16; i++)
            asm("mma.sync.aligned.m8n8k4.row.col.f64.f64.f64.f64 {%0,%1}, {%2}, {%3}, {%0,%1};"
                : "+d"(sums[i][0]), "+d"(sums[i][1]) : "d"(in[i / 4 * 32]), "d"(in[128 + i % 4 * 32]));
    _Pragma("unroll") for (int i = 0; i < 32; i++) out[i * 1024 + threadIdx.x] = sums[i / 2][i % 2];
}"""


@pytest.mark.parametrize("target", ["sm_80", "sm_86", "sm_90", "sm_120"])
def test_one_scoreboard_covers_the_dmmas_before_it(target):
    findings = sassmith.check(sassmith.load(toolkit.compile_source(CROWDED_PRODUCTS, target)))
    assert [str(finding) for finding in findings if finding.severity == "error"] == []
