import gc
import subprocess
import sys

import pytest

import sassmith
from sassmith import SassmithError


def test_a_file_is_recognised_by_its_content_not_its_name(compile_case, tmp_path):
    cubin = compile_case("calls.cu", "sm_90")
    (tmp_path / "a.sass").write_bytes(cubin)
    module = sassmith.load(tmp_path / "a.sass")
    (tmp_path / "b.cubin").write_text(module.to_text())
    assert sassmith.load(str(tmp_path / "b.cubin")).to_cubin() == module.to_cubin() == cubin
    assert module.target == "sm_90"
    assert gc.isenabled()


@pytest.mark.parametrize(
    ("content", "message"),
    [(None, "cannot read it"), (b"", "is empty"), (b"\x89PNG\0", "not a cubin"), (b"\x7fELF", "truncated")],
)
def test_bad_input_gets_one_line_that_names_the_file(tmp_path, content, message):
    path = tmp_path / "input"
    if content is not None:
        path.write_bytes(content)
    with pytest.raises(SassmithError, match=rf"\A{path}: error: .*{message}.*\Z"):
        sassmith.load(path)


@pytest.mark.parametrize(
    ("pattern", "names"),
    [("divide", {"divide"}), ("*_*", {"jump_table", "many_exits"}), ("di", {"divide", "indirect"})],
)
def test_kernels_are_selected_by_name_pattern_or_part(compile_case, pattern, names):
    selection = sassmith.load(compile_case("calls.cu", "sm_90")).select(pattern)
    again = sassmith.load(sassmith.parse(selection.to_text()).to_cubin())
    assert {kernel.name for kernel in again.kernels} == names
    assert again.kernels == selection.kernels


@pytest.mark.parametrize("option", ["-G", "-rdc=true"])
def test_a_selection_keeps_the_functions_that_it_calls(compile_case, option):
    selection = sassmith.load(compile_case("calls.cu", "sm_80", option)).select("divide")
    kernels = sassmith.load(sassmith.parse(selection.to_text()).to_cubin()).kernels
    assert [kernel.name for kernel in kernels if kernel.entry] == ["divide"]
    assert any("slowpath" in kernel.name for kernel in kernels)


def test_a_pattern_that_matches_nothing_lists_the_kernels(compile_case):
    with pytest.raises(SassmithError, match=r"no kernel matches zzz; it has .*jump_table"):
        sassmith.load(compile_case("calls.cu", "sm_90")).select("zzz")


def test_importing_the_package_loads_none_of_its_parts():
    script = "import sassmith, sys; print([name for name in sys.modules if name.startswith('sassmith.')])"
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout == "[]\n"
