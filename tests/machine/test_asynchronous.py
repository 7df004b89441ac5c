"""The model of wgmma against the cycles that the card took."""

import json

import pytest

import sassmith
from benchmarks.tensor_cores import microbenchmarks

NAMES = ("f16_ss_n8_x8_leave1", "f16_rs_n64_x4_leave0", "after_ss_n64_x8_x4", "two_groups_ss")


@pytest.fixture(scope="module")
def module():
    return sassmith.load(
        microbenchmarks.build([each for each in microbenchmarks.microbenchmarks() if each.name in NAMES])
    )


@pytest.mark.parametrize("name", NAMES)
def test_one_to_three_warpgroups_take_the_measured_cycles(module, name):
    measured = json.loads(microbenchmarks.RECORD.read_text())["cycles"][name]
    predicted = [microbenchmarks.predicted(module, name, each) for each in microbenchmarks.WARPGROUPS]
    assert predicted == pytest.approx(measured, rel=0.08)
