import re

import pytest

import sassmith


def code(match):
    """`S06`, `Y:S13` or `B0 R1 W2 S01` stand for a whole control code."""
    parts = dict(re.findall(r"([BRWSX])(\w+)", match[1]))
    waits = "".join(each if each in parts.get("B", "") else "-" for each in "012345")
    pause = f"S{parts['S']}" if "S" in parts else f"X{parts['X']}"
    return (
        f"[B{waits}:R{parts.get('R', '-')}:W{parts.get('W', '-')}:{'Y' if 'Y' in match[1] else '-'}:{pause}]"
    )


def findings(body, target):
    long = "S16" if target == "sm_35" else "Y S13"
    start = [*(f"<S01> MOV R{n}, RZ" for n in range(2, 8)), f"<{long}> ISETP.EQ.AND P0, PT, RZ, RZ, PT"]
    lines = "".join(f"{each} ;\n" for each in (*start, *body.split(";"), "<S15> EXIT"))
    text = f".target {target}\n.kernel k\n.shared 64\n" + re.sub("<(.*?)>", code, lines)
    return [(str(each.severity), each.rule) for each in sassmith.check(sassmith.parse(text))]


SHORT, NO_WAIT, STACK = (("error", each) for each in ("stall-too-short", "missing-wait", "unbalanced-stack"))
# Each case: the finding, code with {} where one thing differs, the wrong text, the right text.
MAXWELL = {
    "a result": (SHORT, "<{}> FFMA R0, R2, R3, R4; <S01> FADD R8, R0, R2", "S05", "S06"),
    "a pair's cycle": (SHORT, "<S05> MOV R0, R2; <{}> MOV R8, R2; <S01> SHL R9, R0, 0x1", "S00", "S01"),
    "within a pair": (SHORT, "<S00> IADD R0, R2, R3; <S01> STS [R4], {}", "R0", "R2"),
    "a store reads late": (SHORT, "<{}> IADD R0, R2, R3; <S01> STG.E [R4], R0", "S01", "S02"),
    "a pair whose second overwrites an operand": (
        ("warning", "dual-issue"),
        "<S00> SEL R0, R2, R3, P0; <W0 S02> {}; <B0 S01> NOP",
        "ISETP.NE.AND P0, PT, R2, RZ, PT",
        "SHFL.UP P0, R8, R4, 0x8, RZ",
    ),
    "a result that is replaced under the same guard": (
        ("warning", "stall-uncertain"),
        "<S02> @P0 FMUL R2, R2, R2; <W0 S02> {} F2F.F16.F32 R2, R2; <B0 S01> @P0 IADD R8, R2, R3",
        "@!P0",
        "@P0",
    ),
    "the carry": (SHORT, "<{}> IADD R8.CC, R2, R3; <S01> IADD.X R9, R4, R5", "S05", "S06"),
    "stall 13 without yield is short": (
        SHORT,
        "<{}> ISETP.NE.AND P1, PT, R2, RZ, PT; <S01> SEL R0, R2, R3, P1",
        "S13",
        "Y S13",
    ),
    "a barrier": (SHORT, "<{}> BAR.SYNC 0x0; <S01> MOV R0, RZ", "S04", "S05"),
    "stall 12 without yield": (("error", "illegal-control"), "<{}> MOV R0, RZ", "S12", "Y S12"),
    "three at once": (
        ("error", "dual-issue"),
        "<S00> MOV R0, R2; <{}> STS [R4], R5; <S01> MOV R8, R2",
        "S00",
        "S01",
    ),
    "two for the same cores": (
        ("warning", "dual-issue"),
        "<{}> FADD R0, R2, R3; <S01> FADD R8, R2, R3",
        "S00",
        "S01",
    ),
    "a wait in a pair just after its setter": (
        ("error", "wait-too-early"),
        "<W0 {}> LDS R0, [R2]; <S00> MOV R8, R2; <B0 S01> STS [R4], R0",
        "S01",
        "S02",
    ),
    "loads are counted in order": (
        NO_WAIT,
        "<W5 S01> LDG.E R0, [R2]; <W5 S02> LDG.E R8, [R4]; <S03> DEPBAR.LE SB5, 0x1; <S01> MOV R9, {}",
        "R8",
        "R0",
    ),
    "a texture comes through the queue of global loads": (
        NO_WAIT,
        "<W4 S01> {} R0, [R2]; <W5 S02> TLD.LZ R8, R4, 0x0, 1D, 0x1; <B5 S01> MOV R9, R0",
        "LDS",
        "LDG.E",
    ),
    "a CAS reads a pair": (
        ("error", "misaligned-register"),
        "<S01> ATOM.E.CAS RZ, [R2], {}",
        "R5, R6",
        "R4, R5",
    ),
    "a SYNC with no SSY": (STACK, "<S01> {} `(end); <S05> SYNC; end: <S01> MOV R0, RZ", "PBK", "SSY"),
    "an SSY on one path": (
        STACK,
        "<S05> @P0 BRA `({}); early: <S01> SSY `(end); late: <S05> SYNC; end: <S01> MOV R0, RZ",
        "late",
        "early",
    ),
    "an arm with no SYNC": (
        ("warning", "unbalanced-stack"),
        "<S01> SSY `(end); <S05> @P0 SYNC; <S05> {}; end: <S01> MOV R0, RZ",
        "NOP",
        "SYNC",
    ),
    "a loop that only pushes": (
        STACK,
        "top: <S01> SSY `(next); <S05> @P0 {}; <S05> SYNC; next: <S05> EXIT",
        "BRA `(top)",
        "SYNC",
    ),
}
FETCHES = "<S04> LDG.E R0, [R2]; <S04> LDG.E R8, [R4]; "
KEPLER = {
    "a fetch's result": (NO_WAIT, FETCHES + "<Xc2> TEXDEPBAR 0x1; <S01> MOV R9, {}", "R8", "R0"),
    "a fetch's register": (NO_WAIT, FETCHES + "<Xc2> TEXDEPBAR {}; <S01> MOV R8, RZ", "0x1", "0x0"),
    "a fetch of the last iteration": (
        NO_WAIT,
        "top: <Xc2> TEXDEPBAR {}; <S09> MOV R9, R6; <S04> LDG.E R6, [R2]; <S16> @P0 BRA `(top)",
        "0x1",
        "0x0",
    ),
    "only the texture unit needs a wait": (NO_WAIT, "<S01> {}.E R0, [R2]; <S01> MOV R9, R0", "LDG", "LD"),
    "a short stall is replayed": (
        ("warning", "stall-uncertain"),
        "<{}> FFMA R0, R2, R3, R4; <S01> FADD R8, R0, R2",
        "S05",
        "S09",
    ),
    "three at once": (
        ("error", "dual-issue"),
        "<S00> MOV R0, R2; <{}> MOV R9, R2; <S01> MOV R8, R2",
        "S00",
        "S01",
    ),
    "an .S with no SSY": (STACK, "<S01> {} `(end); <S12> NOP.S; end: <S01> MOV R0, RZ", "PBK", "SSY"),
}


@pytest.mark.parametrize(
    ("target", "case"),
    [
        pytest.param(target, case, id=f"{family}: {name}")
        for family, target, cases in (("Maxwell", "sm_52", MAXWELL), ("Kepler", "sm_35", KEPLER))
        for name, case in cases.items()
    ],
)
def test_a_hazard_is_found_and_its_mended_twin_is_clean(target, case):
    expected, body, wrong, right = case
    assert expected in findings(body.format(wrong), target)
    assert findings(body.format(right), target) == []


def test_a_scoreboard_has_risen_after_two_cycles_however_many_others_rise_in_them():
    pairs = "; ".join(f"<W{n} S0{n % 2}> DSETP.GT.AND P{n + 1}, PT, R2, R4, PT" for n in range(4))
    assert not {rule for _, rule in findings(f"{pairs}; <B0 S01> @P1 NOP", "sm_52")} & {"wait-too-early"}


def test_fp64_needs_its_stall_only_where_some_chip_has_a_fast_pipe():
    body = "<W0 S02> DADD R8, R2, R4; <B0 S01> MOV R0, R8"
    assert [findings(body, target) for target in ("sm_52", "sm_60")] == [[], [SHORT]]
