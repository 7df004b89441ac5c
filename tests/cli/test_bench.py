import json

import pytest

from sassmith.targets.gpus import DISTINCT_TARGETS, TARGETS


def test_emit_writes_a_cubin_with_the_lines_and_needs_no_gpu(sassmith):
    sassmith("bench", "FADD R0, R0, R1; MUFU.EX2 R1, R1;", "--unroll", 5, "--emit", "out.cubin")
    text = sassmith("dis", "out.cubin").stdout
    assert text.count("FADD R0, R0, R1") == text.count("MUFU.EX2 R1, R1") == 5


@pytest.mark.parametrize("target", [each for each in DISTINCT_TARGETS if not TARGETS[each].is_pre_volta])
def test_the_harness_assembles_for_every_target(sassmith, target):
    sassmith("bench", "LDS R0, [R0]", "--arch", target, "--emit", "out.cubin")
    assert sassmith("dis", "out.cubin").stdout.count("LDS R0, [R0]") == 96


def test_lines_and_setup_can_come_from_files(sassmith, tmp_path):
    (tmp_path / "body.sass").write_text("LDS R0, [R1] ; // a load\n")
    (tmp_path / "before.sass").write_text("IADD3 R1, R1, {offset}, RZ ;\n")
    options = "--setup", "before.sass", "--sweep", "offset=0x40", "--arch", "sm_86"
    sassmith("bench", "body.sass", *options, "--emit", "out.cubin")
    text = sassmith("dis", "out.cubin").stdout
    assert ".target sm_86" in text
    assert text.count("IADD3 R1, R1, 0x40, RZ") == 1


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        ([], 2, "give lines"),
        (["missing.sass"], 2, "missing.sass: error: cannot read it"),
        (["NOP; FFMA R0"], 2, "<code>:2:1: error"),
        (["NOP", "--warps", "many"], 2, "--warps takes positive numbers"),
        (["NOP", "--warps", "33"], 2, "1 to 32 warps"),
        (["NOP", "--sweep", "a"], 2, "--sweep takes"),
        (["MOV R0, R{a}", "--sweep", "a=1..3"], 2, "this sweep has 3"),
        (["NOP", "--arch", "sm_30"], 2, "sm_30"),
        (["NOP", "--all"], 2, "--all takes no lines"),
        (["[B------:R-:W-:-:S01] FADD R0, R0, R1"], 1, "stall-too-short"),
    ],
)
def test_bad_input_is_explained_and_nothing_is_written(sassmith, tmp_path, arguments, status, message):
    assert message in sassmith("bench", *arguments, "--emit", "out.cubin", status=status).stderr
    assert not (tmp_path / "out.cubin").exists()


@pytest.mark.gpu
def test_a_sweep_of_operands_shows_the_bank_conflict(sassmith):
    printed = sassmith("bench", "FFMA R0, R0, R1, R{c}", "--sweep", "c=1..2", "--json").stdout
    rows = json.loads(printed)["measurements"]
    assert [(row["variables"], round(row["throughput"]["cycles"])) for row in rows] == [
        ({"c": "1"}, 1),
        ({"c": "2"}, 2),
    ]
