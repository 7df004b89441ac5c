"""Whole kernels give in the emulator what they gave on an H200, for every target, and after `opt`."""

import json
import runpy
from pathlib import Path

import pytest

from benchmarks.emulator import across_targets, against_card
from benchmarks.suite.catalog import workload
from sassmith import emulator, gpu
from tools import toolkits

BEHAVIOURS = runpy.run_path(str(Path(__file__).with_name("behaviours.py")))
EXACT = """indirect prints spills sgemm half2_lattice requantize double_double keccak_rounds dp4a_product
collatz recursion interpreter warp_collectives bitonic_sort sparse_matrix_vector last_block_sum chained_scan
mailbox named_barriers cluster_ring hmma_half wgmma_specialized tma_transpose"""


@pytest.mark.parametrize("name", EXACT.split())
def test_a_kernel_of_the_suite_gives_the_cards_bits(name):
    assert against_card(workload(name)) == "same bits"


@pytest.mark.parametrize("name", ["nbody", "function_pointers", "math_library"])
def test_a_kernel_with_mufu_is_close(name):
    assert against_card(workload(name)) in ("close", "same bits")


@pytest.mark.parametrize("name", ["philox", "smith_waterman", "outer_product"])
def test_every_target_gives_the_same_bits_before_and_after_opt(name):
    results = across_targets(workload(name))
    assert any("after opt" in build for build in results)
    assert all(results.values()), results


def results_of(runner, target, *options):
    module = runner.load(toolkits.compile_file(BEHAVIOURS["SOURCE"], target, options))
    return {name: BEHAVIOURS["digests"](BEHAVIOURS["results"](module.kernel(name))) for name in module.names}


@pytest.mark.parametrize("build", ["sm_70", "sm_75", "sm_80", "sm_90", "sm_90 -G", "sm_120"])
def test_memory_atomics_barriers_and_divergence_behave_as_on_the_card(build):
    found, recorded = results_of(emulator, *build.split()), json.loads(BEHAVIOURS["RECORDING"].read_text())
    assert len(found) >= len(recorded) - 1  # one needs sm_90
    if "-G" in build:  # it adds FP64 in shared memory by other code, which picks another NaN
        del found["shared_atomics"], found["generic_atomics"]
    assert found == {name: recorded[name] for name in found}


@pytest.mark.parametrize("target", ["sm_35", "sm_52"])
def test_they_behave_so_before_volta_too_unless_lanes_wait_for_each_other(target):
    module = emulator.load(toolkits.compile_file(BEHAVIOURS["SOURCE"], target))
    recorded = json.loads(BEHAVIOURS["RECORDING"].read_text())
    for name in set(module.names) - {"spin_lock", "divergent_meetings"}:
        found, wanted = BEHAVIOURS["digests"](BEHAVIOURS["results"](module.kernel(name))), recorded[name]
        # The first two rows are what the last operation left, and the later ones need Volta.
        rows = [*range(2, 21), 25] if name.endswith("atomics") and name != "contended_atomics" else range(32)
        assert [found.split()[row] for row in rows] == [wanted.split()[row] for row in rows], name
    with pytest.raises(emulator.EmulatedFault, match="deadlock"):
        BEHAVIOURS["results"](module.kernel("spin_lock"))


@pytest.mark.parametrize(
    ("name", "target", "builds"),
    [("named_barriers", "sm_35", 3), ("philox", "sm_52", 4), ("indirect", "sm_61", 2)],
)
def test_older_targets_give_the_same_bits_with_moved_code_and_after_opt(name, target, builds):
    results = across_targets(workload(name), [target])
    assert len(results) >= builds
    assert all(results.values()), results


@pytest.mark.gpu
def test_the_recording_is_what_the_card_gives():
    assert results_of(gpu, "sm_90") == json.loads(BEHAVIOURS["RECORDING"].read_text())
