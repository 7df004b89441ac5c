"""The kernels in examples/ that are written from nothing."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import sassmith
from sassmith import gpu, toolkit
from sassmith.builder import Builder
from sassmith.targets import load_target

ROOT = Path(__file__).parents[2]
TARGETS = ("sm_75", "sm_80", "sm_86", "sm_89", "sm_90", "sm_120")
PORTABLE = ("saxpy", "reduction", "hmma_product", "big_multiply")


def require_readable(module, inspect):
    """Returns what cuobjdump says about its resources."""
    assert sassmith.check(module) == []
    cubin = module.to_cubin()
    listing = inspect(cubin, "nvdisasm", "-g")
    assert "EXIT" in listing
    assert re.search(rf"\.target\s+{module.target}\n", listing)
    return inspect(cubin, "cuobjdump", "-elf", "-res-usage")


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("name", PORTABLE[:-1])
def test_an_example_passes_check_and_nvidias_tools_read_it(example, inspect, name, target):
    assert "REG:" in require_readable(getattr(example(name), name)(target).completed(), inspect)


@pytest.mark.parametrize("target", ["sm_75", "sm_80", "sm_90", "sm_120"])
def test_the_big_multiply_fits_in_72_registers_with_no_stack(example, inspect, target):
    usage = require_readable(example("big_multiply").big_multiply(target).completed(), inspect)
    assert int(re.search(r"REG:(\d+) STACK:0 ", usage)[1]) <= 72


@pytest.mark.parametrize("target", ["sm_75", "sm_80", "sm_90", "sm_120"])
@pytest.mark.parametrize(("name", "size"), [("saxpy", "blockDim.x"), ("reduction", "gridDim.x")])
def test_an_example_reads_its_launch_where_ptxas_does(example, name, size, target):
    def places(cubin):
        """Those before the parameters. ptxas may write 0 as RZ."""
        found = re.findall(r"c\[0x0]\[(\w+)]", sassmith.load(cubin).to_text().replace("[RZ]", "[0x0]"))
        return {place for place in found if int(place, 16) < load_target(target).constants.parameter_base}

    theirs = toolkit.compile_source(f"__global__ void size(int* out) {{ *out = {size}; }}", target)
    ours = places(getattr(example(name), name)(target).to_cubin())
    stack = f"{Builder('any', target).launch('stack').address.offset:#x}"
    assert set() < ours <= places(theirs) - {stack}
    assert stack in places(theirs)


def test_a_longer_pass_of_the_big_multiply_is_refused_with_what_is_live(example):
    with pytest.raises(sassmith.SassmithError, match=r"(?s)big_multiply\.py:\d+.*72.*a_0"):
        example("big_multiply").big_multiply("sm_90", words_in_a_pass=32).to_cubin()


def test_the_wgmma_tile_passes_check_and_nvidias_tools_read_it(example, inspect):
    module = example("wgmma_tile").wgmma_tile().completed()
    assert "SHARED:17416" in require_readable(module, inspect)
    assert "code for sm_90a" in inspect(module.to_cubin(), "cuobjdump", "-sass")


@pytest.mark.parametrize("target", ["sm_75", "sm_90", "sm_120"])
def test_each_load_of_the_hmma_loop_stays_between_its_mmas(example, inspect, target):
    listing = inspect(example("hmma_product").hmma_product(target).to_cubin(), "nvdisasm", "-c")
    assert re.findall(r"\b(HMMA|LDG)\b", listing) == ["LDG"] * 8 + ["HMMA", "LDG"] * 16


@pytest.mark.parametrize("name", ["reduction", "hmma_product", "wgmma_tile"])
def test_an_examples_text_assembles_to_the_same_cubin(example, name):
    module = getattr(example(name), name)(*["sm_90"] * (name in PORTABLE))
    assert sassmith.parse(module.to_text()).to_cubin() == module.to_cubin()


@pytest.mark.gpu
@pytest.mark.parametrize("sanitizer", [None, "memcheck", "racecheck", "synccheck"])
@pytest.mark.parametrize("name", [*PORTABLE, "softmax", "wgmma_tile"])
def test_an_example_agrees_with_numpy(monkeypatch, name, sanitizer):
    if name == "wgmma_tile" and gpu.current_device().target != "sm_90":
        pytest.skip("needs sm_90")
    if sanitizer and not shutil.which("compute-sanitizer"):
        pytest.skip("no compute-sanitizer")
    options = ["--tool", sanitizer, "--report-api-errors", "no", "--error-exitcode", "1"]
    command = [*(["compute-sanitizer", *options] if sanitizer else []), sys.executable, f"examples/{name}.py"]
    monkeypatch.setenv("PYTHONPATH", str(ROOT / "src"), prepend=os.pathsep)
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "with NumPy" in done.stdout
