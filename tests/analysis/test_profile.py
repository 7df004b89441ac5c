import pytest

import sassmith
from sassmith import SassmithError
from sassmith.api.analysis import analyze


def test_a_real_profile_gives_the_launch_and_agrees_with_the_prediction(build, report):
    analysis = analyze(build("chains"), profile=report)
    (kernel,), (finding,) = analysis.kernels, analysis.findings
    (loop,) = kernel.loops
    assert (kernel.threads, kernel.blocks_per_sm, kernel.at(loop.offset).measured.executed) == (
        128,
        1,
        528 * 2000,
    )
    assert loop.cycles == pytest.approx(loop.measured_cycles, rel=0.02)
    assert loop.lost["scoreboard"] / loop.cycles == pytest.approx(
        loop.measured_stalls["short_scoreboard"], abs=0.02
    )
    assert loop.lost["stall"] / loop.cycles == pytest.approx(loop.measured_stalls["wait"], abs=0.02)
    assert loop.pipes["special"] / loop.cycles == pytest.approx(kernel.profile.pipes["xu"], abs=0.01)
    assert (finding.rule, finding.severity) == ("serial-chains", "warning")


def test_the_samples_of_a_taken_branch_stay_in_its_loop(build, report):
    loop = analyze(build("accesses"), profile=report).kernels[0].loops[1]
    assert loop.share > 0.95
    assert loop.measured_cycles == pytest.approx(loop.cycles, rel=0.05)


def test_findings_are_ranked_by_what_ran(build, report):
    assumed = [each.rule for each in analyze(build("accesses")).findings]
    assert assumed[:2] == ["accidental-fp64", "signed-division"]
    measured = analyze(build("accesses"), profile=report).findings
    assert (measured[0].rule, measured[-1].rule, measured[-1].share) == (
        "signed-division",
        "accidental-fp64",
        0,
    )


def test_faults_of_addresses_are_found_on_their_lines(build, report):
    analysis = analyze(build("accesses"), profile=report)
    findings = {each.rule: each for each in analysis.findings}
    conflict, scatter = findings["shared-bank-conflict"], findings["uncoalesced-access"]
    assert (conflict.location.line, "32 ways" in conflict.message) == (7, True)
    assert (scatter.location.line, "8.0 times" in scatter.message) == (6, True)
    assert "32.0 times the wavefronts" in analysis.to_text(listing=True)


def test_an_option_overrides_the_profiles_launch(build, report):
    (kernel,) = analyze(build("chains"), profile=report, blocks_per_sm=2).kernels
    assert (kernel.threads, kernel.blocks_per_sm) == (128, 2)


def test_a_profile_of_other_code_is_refused(build, report):
    with pytest.raises(SassmithError, match="other instructions than this build"):
        analyze(build("chains", "-maxrregcount=128"), profile=report)
    with pytest.raises(SassmithError, match="none of the input's kernels, but chains, accesses"):
        analyze(build("table_lookup"), profile=report)


@pytest.mark.parametrize("kept", [0, 3, 1000, 200_000])
def test_a_report_that_is_cut_short_is_refused(build, report, tmp_path, kept):
    (tmp_path / "cut.ncu-rep").write_bytes(report.read_bytes()[:kept])
    with pytest.raises(SassmithError, match=r"cut\.ncu-rep: error"):
        analyze(build("accesses"), profile=tmp_path / "cut.ncu-rep")


def test_opt_takes_the_launch_and_the_counts_from_a_profile(build, report):
    cubin, summaries = build("chains").to_cubin(), []
    sassmith.optimize_file(cubin, report=summaries.append)
    result = sassmith.optimize_file(cubin, profile=report, report=summaries.append)
    sassmith.optimize_file(cubin, profile=report, threads=128, report=summaries.append)
    guessed, measured, bounded = summaries
    assert guessed.registers[1] <= 32 < measured.registers[1] <= 64 < bounded.registers[1]
    assert measured.cycles[0] > max(2 * measured.cycles[1], 50 * guessed.cycles[0])
    assert sassmith.load(result).kernels[0].attribute("max_threads") is None
    with pytest.raises(SassmithError, match="other instructions"):
        sassmith.optimize_file(result, profile=report)
