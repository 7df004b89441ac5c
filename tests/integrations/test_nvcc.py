import os
import shutil
import sys
from pathlib import Path

import pytest

import sassmith
from sassmith import toolkit

WRAPPER = (sys.executable, "-m", "sassmith", "nvcc")
YIELDING = "--sassmith-passes=set_yields(every=1)"
KERNEL = 'extern "C" __global__ void scale(float* x) { x[threadIdx.x] = x[threadIdx.x] * x[OTHER] + 1.5f; }\n'
PROJECT = {
    "CMakeLists.txt": """
cmake_minimum_required(VERSION 3.18)
project(demo CUDA)
add_executable(demo main.cu helper.cu)
set_target_properties(demo PROPERTIES CUDA_SEPARABLE_COMPILATION ON)
target_compile_definitions(demo PRIVATE OTHER=40)
enable_testing()
add_test(NAME demo COMMAND demo 1.5)
""",
    "helper.cu": "__device__ float twice(float x) { return x + x; }\n",
    "main.cu": KERNEL
    + """
#include <stdio.h>
#include <stdlib.h>
__device__ float twice(float);
__global__ void fill(float* x) { x[threadIdx.x] = twice(threadIdx.x); }
int main(int, char** arguments) {
    float *x, host[32];
    cudaMalloc(&x, 64 * sizeof(float));
    fill<<<1, 64>>>(x);
    scale<<<1, 32>>>(x);
    if (cudaMemcpy(host, x, sizeof host, cudaMemcpyDeviceToHost)) return 2;
    for (int i = 0; i < 32; i++)
        if (host[i] != 160 * i + atof(arguments[1])) return printf("%d: %f\\n", i, host[i]), 1;
}
""",
}


@pytest.fixture
def source(tmp_path):
    (tmp_path / "my code").mkdir()
    (tmp_path / "my code" / "k.cu").write_text(KERNEL)
    return "my code/k.cu"


def texts(path):
    return {each.target: sassmith.load(each.read()).to_text() for each in sassmith.cubins(path)}


def test_every_target_of_a_relocatable_object_passes_through(run, source, tmp_path):
    targets = "-gencode arch=compute_80,code=sm_80\n-gencode arch=compute_90,code=[sm_90,compute_90]"
    (tmp_path / "flags.rsp").write_text(f"{targets} -rdc=true -o k.o")
    arguments = ("--options-file", "flags.rsp", "-DOTHER=(4 * 10)", "-t2", "-c", source)
    said = run(*WRAPPER, YIELDING, *arguments, "--sassmith-dump", "dumps", "--sassmith-verbose").stderr
    assert all(f"k({target}): note: scale: changed" in said for target in ("sm_80", "sm_90"))
    changed = texts(tmp_path / "k.o")
    dumps = [sassmith.load(path) for path in (tmp_path / "dumps").iterdir()]
    assert changed == {each.target: sassmith.load(each.to_cubin()).to_text() for each in dumps}

    run(*WRAPPER, YIELDING, *arguments, SASSMITH_DISABLE="1")
    plain = texts(tmp_path / "k.o")
    assert len(plain) == 2
    assert all(plain[target] != changed[target] for target in plain)


def test_an_edit_is_built_and_then_refused_once_the_source_changes(run, source, tmp_path, edit_dump):
    command = (*WRAPPER, toolkit.find_tool("nvcc"), "-arch=sm_90", "-cubin", source, "-o", "k.cubin")
    run(*command, "-DOTHER=40", "--sassmith-dump=dumps")
    edit = edit_dump(tmp_path / "dumps", tmp_path / "my edits")
    run(*command, "-DOTHER=40", "--sassmith-edits=my edits", "-MD", "-MF", "k.d")
    assert (tmp_path / "k.cubin").read_bytes() == sassmith.load(edit).to_cubin()
    first_rule = (tmp_path / "k.d").read_text().replace("\\\n", "").splitlines()[0]
    assert first_rule.endswith(str(edit).replace(" ", "\\ "))

    refusal = run(*command, "-DOTHER=41", "--sassmith-edits=my edits", status=2).stderr
    assert "older build of k for sm_90" in refusal
    assert not (tmp_path / "k.cubin").exists()


def test_code_from_link_time_optimisation_passes_through(run, source, tmp_path):
    (tmp_path / source).write_text(KERNEL + "void start(float* x) { scale<<<1, 32>>>(x); }")
    # NVIDIA's wheels have libnvvm, but not where nvlink looks for it, so the toolkit is laid out anew.
    real, home = toolkit.find_tool("nvcc").parents[1], tmp_path / "toolkit"
    if not (library := real / "lib" / "libnvvm.so.4").exists():
        pytest.skip("the toolkit is not from wheels")
    for part in ("bin", "nvvm"):
        shutil.copytree(real / part, home / part, copy_function=os.symlink)
    (home / "nvvm" / "lib64").mkdir()
    (home / "nvvm" / "lib64" / "libnvvm.so").symlink_to(library)
    (home / "include").symlink_to(real / "include")
    (home / "lib64").symlink_to(real / "lib")
    arguments = ("-DOTHER=40", "-arch=sm_90", "-dlto", "-rdc=true", "-dlink", "-o", "k.o", source)
    said = run(*WRAPPER, YIELDING, "--sassmith-verbose", home / "bin" / "nvcc", *arguments).stderr
    assert "(sm_90): note: scale: changed" in said


def test_it_answers_as_nvcc_does(run, source):
    nvcc = toolkit.find_tool("nvcc")
    for arguments, status in ((["--version"], 0), (["--no-such-option"], 1), (["-cubin", source], 1)):
        ours, theirs = (run(*start, *arguments, status=status) for start in (WRAPPER, [nvcc]))
        assert (ours.stdout, ours.stderr) == (theirs.stdout, theirs.stderr)


def test_a_script_named_nvcc_that_finds_itself_is_stopped(run, tmp_path):
    script = tmp_path / "nvcc"
    script.write_text(f'#!/bin/sh\nexec {" ".join(WRAPPER)} "$0" "$@"\n')
    script.chmod(0o755)
    assert "`sassmith nvcc` again" in run(script, "--version", status=2).stderr


@pytest.fixture
def project(run, tmp_path, edit_dump):
    """Yields after a build with a pass, and again after a build in which only an edit is new."""
    if not shutil.which("cmake"):
        pytest.skip("no cmake")
    for name, text in PROJECT.items():
        (tmp_path / name).write_text(text)
    dumps, edits = tmp_path / "dumps", tmp_path / "edits"
    edits.mkdir()
    nvcc = Path(shutil.which("nvcc") or toolkit.find_tool("nvcc"))
    launcher = (*WRAPPER, YIELDING, f"--sassmith-dump={dumps}", f"--sassmith-edits={edits}")
    # NVIDIA's wheels keep the runtime in lib, and nvcc looks in lib64.
    libraries = [str(nvcc.parents[1] / "lib"), *filter(None, [os.environ.get("LIBRARY_PATH")])]
    variables = {"LIBRARY_PATH": os.pathsep.join(libraries)}
    variables |= {"CMAKE_GENERATOR": "Ninja"} if shutil.which("ninja") else {}

    def builds():
        run(
            *("cmake", "-S", ".", "-B", "build", f"-DCMAKE_CUDA_COMPILER={nvcc}"),
            *(f"-DCMAKE_CUDA_COMPILER_LAUNCHER={';'.join(launcher)}", "-DCMAKE_CUDA_ARCHITECTURES=90"),
            f"-DCMAKE_CUDA_FLAGS=-L{libraries[0]}",
            **variables,
        )
        run("cmake", "--build", "build", "-j2", **variables)
        yield
        edit_dump(dumps, edits)
        run("cmake", "--build", "build", "-j2", **variables)
        yield

    return builds()


def test_a_cmake_project_is_built_through_it_and_again_after_an_edit(project, tmp_path):
    def linked():
        return sassmith.load(tmp_path / "build" / "demo", kernel="scale")

    next(project)
    lines = [line for line in linked().to_text().splitlines() if line.lstrip().startswith("[B")]
    assert all(":Y:" in line for line in lines)
    assert any(", 1.5 ;" in line for line in lines)
    next(project)
    assert ", 2.5 ;" in linked().to_text()


@pytest.mark.gpu
def test_a_cmake_project_passes_its_test_and_runs_an_edit(project, run, tmp_path):
    next(project)
    assert "100% tests passed" in run("ctest", "--test-dir", "build").stdout
    next(project)
    run(tmp_path / "build" / "demo", "2.5")
    run(tmp_path / "build" / "demo", "1.5", status=1)
