"""Edits that must not change a result, run on the card."""

import numpy as np
import pytest

import sassmith
from benchmarks.edits import changed_by, with_computed_codes, with_names, with_nops
from examples import remove_bank_conflicts as demo
from sassmith import gpu, toolkit

pytestmark = pytest.mark.gpu


@pytest.mark.parametrize("edit", [with_nops, with_computed_codes, with_names])
@pytest.mark.parametrize("part", range(3))
def test_every_workload_gives_the_same_bits_after_an_edit(edit, part):
    assert gpu.run_isolated(changed_by, edit, slice(part, None, 3), timeout=300) == []


def test_lanes_that_meet_from_different_shuffles_keep_their_results(compile_case):
    original = compile_case("faults/shuffles_meet.cu", "sm_90")
    values = np.random.default_rng(0).integers(1 << 20, size=1 << 21, dtype=np.int32)
    expected, found = np.zeros((2, 1 << 20), np.int32)
    for cubin, results in ((original, expected), (with_computed_codes(original), found)):
        gpu.load(cubin).kernel("shuffles_meet").launch(values, results, grid=1 << 12, block=256)
    assert expected.any()
    assert np.array_equal(found, expected)


def test_the_demo_edit_gives_the_same_bits():
    original = toolkit.compile_file(demo.SOURCE, "sm_90")
    module = sassmith.load(original)
    edited = module.with_kernels(map(demo.remove_bank_conflicts, module.kernels)).to_cubin()
    assert edited != original
    assert demo.race(original, edited) > 0
