from itertools import product
from pathlib import Path

import pytest

import sassmith
from sassmith.targets.gpus import DISTINCT_TARGETS

CASES = sorted(path.name for path in (Path(__file__).parents[1] / "cases").glob("*.[cp][ut]*"))
BUILDS = [
    *product([each for each in DISTINCT_TARGETS if each not in ("sm_50", "sm_61")], ["", "-G", "-rdc=true"]),
    ("sm_61", ""),
    *product(["sm_70", "sm_75", "sm_80", "sm_90", "sm_120"], ["-lineinfo", "-Xptxas=-O0"]),
]
"""-G has line tables and unoptimised code too."""


def assert_round_trip(cubin):
    module = sassmith.load(cubin)
    assert sassmith.parse(module.to_text()).to_cubin() == cubin
    assert [kernel.pinned for kernel in module.kernels if kernel.pinned] == []


@pytest.mark.parametrize(("target", "options"), BUILDS)
def test_code_that_holds_addresses_comes_back_in_every_build_mode(compile_case, target, options):
    assert_round_trip(compile_case("calls.cu", target, *options.split()))


@pytest.mark.parametrize("name", CASES)
def test_every_case_comes_back(compile_case, name):
    assert_round_trip(compile_case(name, "sm_90"))


def test_kernels_come_first_and_their_metadata_is_named(compile_case):
    kernels, rest = sassmith.load(compile_case("sgemm.cu", "sm_90")).to_text().split("\n.elf ")
    assert kernels.startswith(".format 1\n.target sm_90\n\n.kernel sgemm\n.param b64 param_0 ")
    assert "\n.shared 32768\n" in kernels
    assert "\n.max_threads 128, 1, 1\n" in kernels
    assert 'x"' not in kernels
    assert "[B" not in rest
