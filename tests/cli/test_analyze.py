import json

import pytest


@pytest.fixture
def builds(compile_case, tmp_path):
    for name, options in (("slow", ()), ("fast", ("-maxrregcount=128",))):
        (tmp_path / f"{name}.cubin").write_bytes(compile_case("chains", "sm_90", "-lineinfo", *options))


LAUNCH = ("--threads", 128, "--blocks-per-sm", 1)
pytestmark = pytest.mark.usefixtures("builds")


def test_analyze_prints_plain_text_into_a_pipe(sassmith):
    text = sassmith("analyze", "slow.cubin", *LAUNCH, "--listing").stdout
    assert "chains.cu:14: warning: independent chains" in text
    assert "// chains.cu:13  float t = x[i] - floorf(x[i]);" in text
    assert "\x1b" not in text


def test_analyze_writes_json_and_a_page_at_once(sassmith, tmp_path):
    document = json.loads(sassmith("analyze", "slow.cubin", *LAUNCH, "--json", "--html", "out.html").stdout)
    (finding,), (kernel,) = document["findings"], document["kernels"]
    assert finding.keys() >= {"severity", "rule", "kernel", "offset", "message", "file", "line"}
    assert kernel["instructions"][finding["offset"] // 16]["line"] == finding["line"]
    assert (kernel["name"], kernel["registers"], kernel["loops"][0]["bound"]) == (
        "chains",
        32,
        "dependency chain",
    )
    assert (tmp_path / "out.html").read_text().startswith("<!DOCTYPE html>")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (("--profile", "gone.ncu-rep"), "gone.ncu-rep: error: cannot read it"),
        (("--html", "slow.cubin"), "this is the input too"),
    ],
)
def test_analyze_refuses_what_it_cannot_do(sassmith, options, message):
    result = sassmith("analyze", "slow.cubin", *options, status=2)
    assert message in result.stderr
    assert result.stdout == ""


def test_diff_fails_on_a_regression_only_if_asked(sassmith):
    text = sassmith("diff", "fast.cubin", "slow.cubin", *LAUNCH).stdout
    assert "-> 32\n" in text
    assert "regression: the loop" in text
    assert "\n+ " in text
    result = sassmith("diff", "fast.cubin", "slow.cubin", *LAUNCH, "--fail-on-regression", "--json", status=1)
    assert json.loads(result.stdout)["kernels"][0]["loops"][1]["slowdown"] > 2
    sassmith("diff", "slow.cubin", "fast.cubin", *LAUNCH, "--fail-on-regression", "--summary")


def test_chosen_rules_fail_a_build_and_sarif_is_written_all_the_same(sassmith, tmp_path):
    sassmith("analyze", "slow.cubin", *LAUNCH, "--fail-on", "spill,bank-conflict")
    failed = sassmith(
        "analyze", "slow.cubin", *LAUNCH, "--fail-on", "warning", "--sarif", "out.sarif", status=1
    )
    assert "fails on serial-chains" in failed.stderr
    assert (
        json.loads((tmp_path / "out.sarif").read_text())["runs"][0]["results"][0]["ruleId"] == "serial-chains"
    )
    assert "no rule 'spills'" in sassmith("analyze", "slow.cubin", "--fail-on", "spills", status=2).stderr
