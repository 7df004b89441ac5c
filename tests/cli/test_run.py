import re

import numpy as np
import pytest

from sassmith import gpu, toolkit

SOURCE = 'extern "C" __global__ void scale(float* x, float* y, float k) { y[threadIdx.x] = %s; }'
LAUNCH = ["x.npy", "f32[32]", "f32:-2", "--block", "32"]


@pytest.fixture
def builds(tmp_path):
    np.save(tmp_path / "x.npy", np.arange(32, dtype=np.float32))
    for name, result in [("a", "k * x[threadIdx.x]"), ("b", "k * fminf(x[threadIdx.x], 28)")]:
        cubin = toolkit.compile_source(SOURCE % result, gpu.current_device().target)
        (tmp_path / f"{name}.cubin").write_bytes(cubin)


def test_no_gpu_is_one_line(sassmith, cubin, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    result = sassmith("run", cubin, "u32[64]", "u32[32]", "--kernel", "rotate", "--block", "32", status=2)
    assert re.fullmatch(r"error: no GPU: .*\n", result.stderr)


@pytest.mark.gpu
@pytest.mark.usefixtures("builds")
def test_results_are_saved_by_position(sassmith, tmp_path):
    sassmith("run", "a.cubin", *LAUNCH, "-o", "results")
    np.testing.assert_array_equal(np.load(tmp_path / "results/arg2.npy"), -2 * np.arange(32))


@pytest.mark.gpu
@pytest.mark.usefixtures("builds")
def test_two_builds_are_timed_and_compared(sassmith):
    sassmith("dis", "a.cubin", "-o", "a.sass")
    same = sassmith("run", "a.sass", *LAUNCH, "--against", "a.cubin", "--time").stdout
    assert re.search(r"a.sass: .* us .* MHz\)\n.*\n.* times as fast as a.cubin\n.* same bits\n", same)
    different = sassmith("run", "a.cubin", *LAUNCH, "--against", "b.cubin", status=1).stdout
    assert different.endswith("arg2: 3 of 32 elements differ\n")
