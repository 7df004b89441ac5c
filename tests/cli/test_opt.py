import pytest

import sassmith as library


@pytest.fixture
def waste(compile_case, tmp_path):
    (tmp_path / "in.cubin").write_bytes(compile_case("waste", "sm_80"))
    return tmp_path / "in.cubin"


def test_the_summary_has_every_kernel_and_the_result_is_proved(sassmith, waste):
    done = sassmith("opt", waste, "-o", "out.cubin", "--threads", 128, "--blocks-per-sm", 4)
    assert "32 -> " in next(line for line in done.stdout.splitlines() if line.endswith("spills"))
    assert "round_trip: unchanged, no gain is predicted" in done.stdout
    assert "sm_80 never ran on hardware" in done.stderr
    sassmith("equiv", waste, "out.cubin")


def test_passes_come_from_a_file_or_by_name(sassmith, waste, tmp_path):
    (tmp_path / "mine.py").write_text(
        "def transform(kernel):\n    print('saw', kernel.name)\n    return kernel\n"
    )
    passes = "--passes", "mine.py", "--passes", "set_yields(FFMA, every=1, loop=0)"
    assert "saw spills" in sassmith("opt", waste, "-o", "out.sass", "--kernel", "spills", *passes).stdout
    code = library.load(tmp_path / "out.sass").kernels[0].instructions
    assert sum(each.control.yields for each in code if each.operation.mnemonic == "FFMA") == 48


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ("missing.py", "cannot load this pass"),
        ("sprinkle", "there is no pass"),
        ("spread(LDG)", "among"),
        ("spread(", "cannot read"),
    ],
)
def test_a_bad_pass_leaves_the_output_as_it_was(sassmith, waste, tmp_path, spec, message):
    (tmp_path / "out.cubin").write_text("old")
    assert message in sassmith("opt", waste, "-o", "out.cubin", "--passes", spec, status=2).stderr
    assert (tmp_path / "out.cubin").read_text() == "old"
