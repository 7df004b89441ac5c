import io
from pathlib import Path

import pytest

from sassmith import toolkit
from sassmith.diagnostics import SassmithError, Severity
from tools.toolkits import CUDA_11

PTX = ".version 7.0\n.target sm_75\n.address_size 64\n.visible .entry nothing() {\n%s\nret;\n}\n"


def errors_of(text, target="sm_90", options=(), language="cu"):
    with pytest.raises(SassmithError) as caught:
        toolkit.compile_source(text, target, options, language=language)
    return [found for found in caught.value.diagnostics if found.severity is Severity.ERROR]


@pytest.mark.parametrize("name", ["outer_product", "three_fma"])
def test_cuda_and_ptx_compile_to_a_cubin(compile_case, name):
    cubin = compile_case(name, "sm_90")
    assert cubin.startswith(b"\x7fELF")
    assert f".text.{name}".encode() in cubin


def test_options_reach_nvcc_and_its_remarks_reach_the_log():
    log = io.StringIO()
    source = 'extern "C" __global__ void NAME() { asm volatile("wgmma.fence.sync.aligned;"); }'
    cubin = toolkit.compile_source(source, "sm_90a", ["-DNAME=renamed", "-Xptxas", "-v"], log=log)
    assert b".text.renamed" in cubin
    assert "registers" in log.getvalue()


def test_every_cuda_error_is_reported_at_its_line():
    first, second = errors_of("__global__ void f(int* p) {\n*p = one;\n*p = two;\n}\n")
    assert str(first) == 'source.cu:2: error: identifier "one" is undefined\n    2 | *p = one;'
    assert (second.location.line, second.message) == (3, 'identifier "two" is undefined')


def test_a_missing_header_is_reported_at_its_line():
    (error,) = errors_of('\n#include "absent.h"\n')
    assert str(error).startswith("source.cu:2:10: error: absent.h: No such file")


def test_a_ptx_error_is_reported_at_its_line():
    error, *_ = errors_of(PTX % "add.f32 x, x, x;", language="ptx")
    assert (error.location.file, error.location.line) == ("source.ptx", 5)


@pytest.mark.parametrize(
    ("target", "options", "expected"),
    [
        ("90", [], "'90' is not a target"),
        ("sm_11", [], "Unsupported gpu architecture"),
        ("sm_90", ["--no-such-option"], "--no-such-option"),
        ("sm_90", ["--dryrun"], "made no cubin"),
    ],
)
def test_a_bad_target_or_option_is_named(target, options, expected):
    (error,) = errors_of(PTX % "", target, options, language="ptx")
    assert expected in error.message


def test_a_missing_host_compiler_is_named(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    (error,) = errors_of("__global__ void f() {}")
    assert "install g++" in error.message


@pytest.mark.parametrize(("name", "expected"), [("absent.cu", "no such file"), ("notes.txt", ".cu")])
def test_a_source_that_nvcc_cannot_take_is_refused(tmp_path, name, expected):
    (tmp_path / "notes.txt").touch()
    with pytest.raises(SassmithError, match=f"{name}: error: .*{expected}"):
        toolkit.compile_file(tmp_path / name, "sm_90")


def test_a_file_name_may_start_with_a_dash(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    Path("-odd.ptx").write_text(PTX % "")
    assert b".text.nothing" in toolkit.compile_file("-odd.ptx", "sm_90")


@pytest.mark.parametrize("stem", ["$(touch ran)", "`touch ran`", '";touch ran;"', "$HOME\\", "a'b; c&d,e"])
@pytest.mark.parametrize("suffix", [".cu", ".ptx"])
def test_a_name_stays_a_name(monkeypatch, tmp_path, stem, suffix):
    (tmp_path / stem).mkdir()
    monkeypatch.chdir(tmp_path / stem)
    Path("beside.h").write_text("__global__ void nothing() {}")
    for name in (stem + suffix, "plain" + suffix):
        Path(name).write_text(PTX % "" if suffix == ".ptx" else '#include "beside.h"')
        assert b"nothing" in toolkit.compile_file(name, "sm_90")
    assert not Path("ran").exists()


@pytest.mark.parametrize(("name", "text", "line"), [("K.CU", "\nint x = y;", 2), ("K.PTX", PTX % "add;", 5)])
def test_a_suffix_may_be_in_capitals(tmp_path, name, text, line):
    source = tmp_path / name
    source.write_text(PTX % "" if name == "K.PTX" else "__global__ void nothing() {}")
    assert b"nothing" in toolkit.compile_file(source, "sm_90")
    source.write_text(text)
    with pytest.raises(SassmithError, match=f"{source}:{line}: error"):
        toolkit.compile_file(source, "sm_90")


@pytest.mark.parametrize("option", ["-I", "--keep-dir=", "-ccbin=", "-DNAME=", "TMPDIR"])
def test_a_folder_that_a_shell_would_run_is_refused(monkeypatch, tmp_path, option):
    monkeypatch.chdir(tmp_path)
    folder = tmp_path / "`touch ran`"
    folder.mkdir()
    Path("k.cu").touch()
    if option == "TMPDIR":
        monkeypatch.setenv(option, str(folder))
    with pytest.raises(SassmithError, match="to a shell"):
        toolkit.compile_file("k.cu", "sm_90", [] if option == "TMPDIR" else [f"{option}{folder}"])
    assert not Path("ran").exists()


def test_a_target_that_the_extra_lacks_such_as_sm_52_takes_the_users_toolkit(monkeypatch, tmp_path):
    ptx = tmp_path / "nothing.ptx"
    ptx.write_text(PTX.replace("sm_75", "sm_52") % "")
    monkeypatch.setenv("CUDA_HOME", str(toolkit.find_tool("nvcc").parents[1]))
    with pytest.raises(SassmithError, match=r"(?s)does not know sm_52.*CUDA_HOME.*11\.8"):
        toolkit.compile_file(ptx, "sm_52")
    monkeypatch.setenv("CUDA_HOME", str(CUDA_11.find_tool("nvcc").parents[1]))
    assert toolkit.compile_file(ptx, "sm_52") == CUDA_11.compile_file(ptx, "sm_52")
