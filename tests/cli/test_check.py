import json

import pytest

HAZARD = """.target sm_90
.kernel k
[B------:R-:W-:-:S01] FFMA R0, RZ, RZ, RZ ;
[B------:R-:W-:-:S01] FADD R2, R0, RZ ;
[B------:R-:W-:-:S05] EXIT ;
"""


def test_check_exits_1_on_an_error_and_0_once_it_is_mended(sassmith, tmp_path):
    (tmp_path / "k.sass").write_text(HAZARD)
    assert sassmith("check", "k.sass", status=1).stderr.startswith("k.sass:4:32: error: R0 is read")
    (tmp_path / "k.sass").write_text(HAZARD.replace("S01", "S04"))
    assert "errors: 0" in sassmith("check", "k.sass").stdout


def test_findings_in_a_cubin_come_as_json_with_their_offsets(sassmith, tmp_path):
    (tmp_path / "k.sass").write_text(HAZARD)
    sassmith("asm", "k.sass", "-o", "k.cubin", "--no-check")
    (finding,) = json.loads(sassmith("check", "k.cubin", "--json", status=1).stdout)["findings"]
    expected = {"severity": "error", "rule": "stall-too-short", "kernel": "k", "offset": 16}
    assert finding.items() >= expected.items()
    assert "FFMA at 0x0" in finding["message"]


@pytest.mark.parametrize("text", [HAZARD, HAZARD.replace("[B------:R-:W-:-:S01] FADD", "FADD")])
def test_asm_refuses_a_hazard_and_leaves_the_output_alone(sassmith, tmp_path, text):
    (tmp_path / "k.sass").write_text(text)
    (tmp_path / "k.cubin").write_text("earlier")
    sassmith("asm", "k.sass", "-o", "k.cubin", status=1)
    assert (tmp_path / "k.cubin").read_text() == "earlier"


def test_a_raw_word_is_reported_as_unchecked(sassmith, tmp_path):
    (tmp_path / "k.sass").write_text(
        f".target sm_90\n.kernel k\n.registers 8\n.raw {0x000FC000 << 96:#034x}\nEXIT ;"
    )
    assert "not fully checked: 1" in sassmith("check", "k.sass").stdout
