"""What `analyze` and `diff` say of tensor-core code."""

import json
from pathlib import Path

import pytest

import sassmith

FINDINGS = Path(__file__).parents[1] / "cases" / "findings"
PIPELINE = """
    UMOV UR8, URZ ; S2R R0, SR_TID.X ; SHF.L.U32 R0, R0, 0x4, RZ ; ULDC.64 UR4, c[0x0][0x208] ;
    LDC.64 R2, c[0x0][0x210] ; IMAD.WIDE R2, R0, 0x1, R2 ; MOV R4, RZ ; MOV R6, RZ ;
    again: LEA R5, R4, R0, 0xc ; LDGSTS.E.BYPASS.128 [R5], desc[UR4][R2.64] ; LDGDEPBAR ;
    DEPBAR.LE SB0, {left} ; BAR.SYNC.DEFER_BLOCKING 0x0 ; WARPGROUP.ARRIVE ; {work}
    HGMMA.64x128x16.F32 R24, gdesc[UR8], R24 ; HGMMA.64x128x16.F32 R24, gdesc[UR8], R24, gsb0 ;
    WARPGROUP.DEPBAR.LE gsb0, 0x0 ;
    IADD3 R4, R4, 0x1, RZ ; ISETP.EQ.AND P0, PT, R4, {stages}, PT ; @P0 MOV R4, RZ ;
    IADD3 R6, R6, 0x1, RZ ; ISETP.LT.AND P0, PT, R6, 0x100, PT ; @P0 BRA `(again) ; EXIT ;"""


def pipeline(stages, work=""):
    body = PIPELINE.format(stages=stages, left=stages - 1, work=work).replace(" ; ", " ;\n")
    return sassmith.parse(f".target sm_90a\n.kernel k\n.param u64 data\n{body}\n")


def loop_of(module):
    return sassmith.analyze(module, threads=128, blocks_per_sm=1).kernels[0].loops[0]


def test_a_loop_gives_the_tensor_cores_share_and_what_they_wait_for():
    shallow, deep = loop_of(pipeline(1)), loop_of(pipeline(4))
    busy = loop_of(pipeline(4, "FMUL R8, R8, R8 ; " * 100))
    assert shallow.tensor_cores.cycles == deep.tensor_cores.cycles == 128
    assert shallow.tensor_cores.share < deep.tensor_cores.share / 2
    assert (shallow.bound, next(iter(shallow.tensor_cores.waits))) == ("copies", "copies")
    assert "copies" not in deep.tensor_cores.waits
    assert next(iter(busy.tensor_cores.waits)) == "other instructions"
    assert sum(busy.tensor_cores.waits.values()) == pytest.approx(busy.cycles - 128, abs=1)


TMA = """
    UMOV UR8, URZ ; MOV R4, RZ ; MOV R6, RZ ; MOV R7, 0x80000000 ; S2R R0, SR_TID.X ;
    ISETP.EQ.AND P1, PT, R0, RZ, PT ; @P1 MOV R7, {size} ;
    again: LOP3.LUT R4, R6, 0x18, RZ, 0xc0, !PT ; @P1 SYNCS.ARRIVE.TRANS64 RZ, [R4+URZ], R7 ;
    UTMALDG.2D [UR16], [UR24] ; IADD3 R5, R6, {lag}, RZ ; LOP3.LUT R5, R5, 0x18, RZ, 0xc0, !PT ;
    spin: SYNCS.PHASECHK.TRANS64.TRYWAIT P0, [R5+URZ], RZ ; @!P0 BRA `(spin) ;
    WARPGROUP.ARRIVE ; HGMMA.64x256x16.F32 R24, gdesc[UR8], R24, gsb0 ; WARPGROUP.DEPBAR.LE gsb0, 0x0 ;
    IADD3 R6, R6, 0x8, RZ ; ISETP.LT.AND P0, PT, R6, 0x800, PT ; @P0 BRA `(again) ; EXIT ;"""


def test_a_tma_loop_waits_for_its_bytes_unless_it_asks_for_them_ahead():
    def loop(size, ahead):
        body = TMA.format(size=size, lag=-8 * ahead).replace(" ; ", " ;\n")
        return loop_of(sassmith.parse(f".target sm_90a\n.kernel k\n{body}\n"))

    assert loop(4096, 3).bound != "copies"
    assert loop(4096, 0).bound == loop(32768, 3).bound == "copies"
    assert loop(32768, 3).cycles == pytest.approx(32768 / 52, rel=0.05)


def test_a_lost_stage_is_a_regression_even_if_no_cycle_is():
    result = sassmith.diff(pipeline(5), pipeline(4), threads=128, blocks_per_sm=1)
    assert [each for each in result.regressions if "fell from 5 stages to 4" in each]
    assert len(result.regressions) == 1
    assert not sassmith.diff(pipeline(4), pipeline(5), threads=128, blocks_per_sm=1).regressions


def test_the_use_that_forces_a_wait_is_named(build):
    source = FINDINGS / "wgmma_injected_wait.cu"
    lines = source.read_text().splitlines()
    found = {
        each.kernel: each for each in sassmith.analyze(build(source, target="sm_90a"), threads=128).findings
    }
    assert "d[1]*=s" in lines[found["touch"].location.line - 1]
    assert "e[0]" in lines[found["two"].location.line - 1]
    assert (found["touch"].rule, found["two"].rule) == ("forced-wgmma-wait", "serialised-wgmma")
    assert "writes R25" in found["touch"].message
    assert "reads R24" in found["two"].message


def test_copies_of_an_unchanged_descriptor_are_found():
    text = (FINDINGS / "uniform_descriptor_copies.sass").read_text()
    (finding,) = sassmith.analyze(sassmith.parse(text)).findings
    assert (finding.rule, len(finding.offsets)) == ("repeated-descriptor", 6)
    changing = text.replace("    UISETP", "    UIADD3 UR6, UPT, UPT, UR6, 0x2, URZ ;\n    UISETP")
    assert not sassmith.analyze(sassmith.parse(changing)).findings


def test_a_listing_shows_what_a_tma_copy_reads(build):
    listing = sassmith.analyze(build(FINDINGS / "tma_registers.cu", target="sm_90a")).to_text(listing=True)
    assert "[UR8]  // reads UR4-UR7, UR8-UR9" in listing
    assert "[UR8]  // reads UR4-UR6, UR8-UR9" in listing


def test_sarif_places_a_finding_by_its_rule_and_line(monkeypatch):
    monkeypatch.chdir(FINDINGS.parent)
    analysis = sassmith.analyze(sassmith.load(FINDINGS / "uniform_descriptor_copies.sass"))
    (run,) = json.loads(json.dumps(analysis.to_sarif()))["runs"]
    (result,) = run["results"]
    assert (
        run["tool"]["driver"]["rules"][result["ruleIndex"]]["id"] == result["ruleId"] == "repeated-descriptor"
    )
    assert result["locations"][0]["physicalLocation"] == {
        "artifactLocation": {"uri": "findings/uniform_descriptor_copies.sass"},
        "region": {"startLine": 11},
    }
