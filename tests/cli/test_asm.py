import re

import pytest


@pytest.mark.parametrize("options", [[], ["--no-check"]])
def test_dis_then_asm_gives_the_same_bytes(sassmith, cubin, tmp_path, options):
    sassmith("dis", cubin, "-o", "in.sass")
    original = cubin.read_bytes()
    cubin.unlink()
    sassmith("asm", "in.sass", "-o", "out.cubin", *options)
    assert (tmp_path / "out.cubin").read_bytes() == original


def test_every_error_is_reported_and_the_output_is_left(sassmith, cubin, tmp_path):
    text = sassmith("dis", cubin).stdout
    (tmp_path / "in.sass").write_text(text.replace("EXIT ;", "EXTI ;", 2))
    (tmp_path / "out.cubin").write_text("old")
    result = sassmith("asm", "in.sass", "-o", "out.cubin", status=2)
    assert len(re.findall(r"^in\.sass:\d+:\d+: error: ", result.stderr, re.M)) == 2
    assert (tmp_path / "out.cubin").read_text() == "old"


def test_recompute_mends_the_codes_and_names_the_lines(sassmith, cubin, tmp_path):
    (tmp_path / "in.sass").write_text(re.sub(r"\[B[-0-5]+", "[B------", sassmith("dis", cubin).stdout))
    sassmith("asm", "in.sass", "-o", "out.cubin", status=1)
    notes = sassmith("asm", "in.sass", "-o", "out.cubin", "--recompute").stderr
    assert re.match(r"in\.sass:\d+:\d+: note: recomputed: \[B------", notes)
    sassmith("equiv", cubin, "out.cubin")


def test_named_text_assembles_to_its_equal(sassmith, cubin, tmp_path):
    sassmith("dis", "--named", cubin, "-o", "in.sass")
    assert "\n.reg" in (tmp_path / "in.sass").read_text()
    sassmith("asm", "in.sass", "-o", "out.cubin")
    sassmith("equiv", cubin, "out.cubin")
