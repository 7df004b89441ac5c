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
