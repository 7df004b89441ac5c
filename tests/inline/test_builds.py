"""Inline SASS through `sassmith nvcc`, CMake, NVRTC and Triton."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import sassmith
from sassmith import emulator, gpu
from sassmith.integrations import Hook
from sassmith.integrations.triton import install
from sassmith.toolkit.locate import find_build_nvcc

CASE = Path(__file__).parents[2] / "examples" / "inline.cu"
WRAPPER = (sys.executable, "-m", "sassmith", "nvcc")
MAIN = """
#include "inline.cu"
int main() {
    unsigned long long* data;
    if (cudaMallocManaged(&data, 128 * 8)) return 2;
    for (int n = 0; n < 96; n++) data[n] = ~0ull - n;
    sums<<<1, 32>>>(data, data + 96);
    return cudaDeviceSynchronize() || data[97] != data[1] + data[33] + data[65];
}
"""
PROJECT = """
cmake_minimum_required(VERSION 3.25)
project(demo CUDA)
add_executable(demo main.cu)
set_target_properties(demo PROPERTIES CUDA_SEPARABLE_COMPILATION ON)
"""


@pytest.fixture
def run(tmp_path):
    def run(*command, status=0, **variables):
        environment = {
            **os.environ,
            "PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path)),
            **variables,
        }
        done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
        assert done.returncode == status, done.stdout + done.stderr
        return done.stderr

    return run


def blocks_in(path, target, blocks_of):
    return len(blocks_of(sassmith.load(path, arch=target).select("sums").kernels[0]))


def test_nvcc_splices_for_each_target_and_warns_of_ptx_alone(run, tmp_path, blocks_of):
    targets = "-gencode=arch=compute_75,code=[sm_75,sm_86]", "-gencode=arch=compute_90,code=compute_90"
    said = run(*WRAPPER, *targets, "-fatbin", CASE, "-o", "both.fatbin")
    assert [blocks_in(tmp_path / "both.fatbin", each, blocks_of) for each in ("sm_75", "sm_86")] == [1, 1]
    assert "the driver cannot compile" in said


def test_with_the_hooks_off_the_macro_is_not_defined(run, tmp_path, blocks_of):
    run(*WRAPPER, "-arch=sm_90", "-cubin", CASE, "-o", "plain.cubin", SASSMITH_DISABLE="1")
    assert blocks_in(tmp_path / "plain.cubin", "sm_90", blocks_of) == 0


def test_nvcc_stops_at_the_line_of_a_hazard(run, tmp_path):
    (tmp_path / "k.cu").write_text(CASE.read_text().replace("IADD3", "[B------:R-:W-:-:S01] IADD3"))
    assert "k.cu:11:10: error:" in run(*WRAPPER, "-arch=sm_90", "-cubin", "k.cu", status=1)
    assert not (tmp_path / "k.cubin").exists()


@pytest.mark.gpu
def test_a_cmake_project_runs(run, tmp_path, blocks_of):
    if not shutil.which("cmake"):
        pytest.skip("no cmake")
    shutil.copy(CASE, tmp_path)
    (tmp_path / "main.cu").write_text(MAIN)
    (tmp_path / "CMakeLists.txt").write_text(PROJECT)
    tools = (
        f"-DCMAKE_CUDA_COMPILER={find_build_nvcc()}",
        f"-DCMAKE_CUDA_COMPILER_LAUNCHER={';'.join(WRAPPER)}",
    )
    run("cmake", "-B", "build", "-DCMAKE_CUDA_ARCHITECTURES=90", *tools)
    run("cmake", "--build", "build")
    run(tmp_path / "build" / "demo")
    assert ".inline(1)" in "".join(each.to_text() for each in sassmith.load_all(tmp_path / "build" / "demo"))


@pytest.mark.gpu
def test_a_hook_takes_nvrtcs_ptx(blocks_of):
    nvrtc = pytest.importorskip("cuda.bindings.nvrtc")
    _, program = nvrtc.nvrtcCreateProgram(CASE.read_bytes(), b"inline.cu", 0, [], [])
    nvrtc.nvrtcCompileProgram(program, 2, [b"-arch=compute_90", b"-D__SASSMITH__"])
    nvrtc.nvrtcGetPTX(program, ptx := b" " * nvrtc.nvrtcGetPTXSize(program)[1])
    module = sassmith.load(Hook()(ptx, "inline"))
    terms, sums = np.random.default_rng(0).integers(0, 2**64, (3, 32), np.uint64), np.zeros(32, np.uint64)
    gpu.load(module).kernel("sums").launch(terms, sums, grid=1, block=32)
    assert blocks_of(module.select("sums").kernels[0])
    assert (sums == terms.sum(axis=0)).all()


@pytest.fixture
def triton_kernel(monkeypatch, tmp_path):
    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path / "cache"))
    pytest.importorskip("triton")
    from tests.inline.triton_kernel import count_bits

    return count_bits


def compile_for_sm_90(kernel, block):
    import triton
    from triton.backends.compiler import GPUTarget

    signature = {"data": "*i32", "size": "i32", "BLOCK": "constexpr"}
    source = triton.compiler.ASTSource(kernel, signature, {"BLOCK": block})
    with install():
        return triton.compile(source, target=GPUTarget("cuda", 90, 32)).asm["cubin"]


def bits_plus_index(data):
    return [int(each).bit_count() + at for at, each in enumerate(data)]


def test_tritons_elementwise_assembly_may_be_sass(triton_kernel, blocks_of):
    module = sassmith.load(compile_for_sm_90(triton_kernel, 512))
    data = np.random.default_rng(0).integers(0, 2**31, 500, np.int32)
    expected = bits_plus_index(data)
    scratch = [None] * (len(module.kernels[0].parameters) - 2)
    emulator.load(module).kernel("count_bits").launch(data, np.int32(500), *scratch, grid=1, block=128)
    assert data.tolist() == expected
    assert len(blocks_of(module.kernels[0])) == 4


@pytest.mark.gpu
def test_tritons_kernel_runs(triton_kernel):
    torch = pytest.importorskip("torch")
    data = torch.randint(0, 2**31, (500,), dtype=torch.int32, device="cuda")
    expected = bits_plus_index(data.tolist())
    with install():
        triton_kernel[(1,)](data, 500, BLOCK=512)
    assert data.tolist() == expected
