import sys

import pytest

from sassmith import toolkit
from sassmith.diagnostics import SassmithError


@pytest.fixture
def bare_machine(monkeypatch, tmp_path):
    monkeypatch.setitem(sys.modules, "cuda.pathfinder", None)
    monkeypatch.setenv("PATH", str(tmp_path / "empty"))
    monkeypatch.delenv("CUDA_HOME", raising=False)


@pytest.mark.parametrize("name", ["nvcc", "ptxas", "nvdisasm", "cuobjdump"])
def test_every_tool_is_found(name):
    assert toolkit.find_tool(name).is_file()


@pytest.mark.usefixtures("bare_machine")
@pytest.mark.parametrize(("variable", "folder"), [("CUDA_HOME", ""), ("PATH", "bin")])
def test_without_the_wheels_a_toolkit_is_used(monkeypatch, tmp_path, variable, folder):
    nvcc = tmp_path / "bin" / "nvcc"
    nvcc.parent.mkdir()
    nvcc.touch(0o755)
    monkeypatch.setenv(variable, str(tmp_path / folder))
    assert toolkit.find_tool("nvcc") == nvcc


@pytest.mark.usefixtures("bare_machine")
def test_a_missing_tool_names_the_ways_to_get_it():
    with pytest.raises(SassmithError, match=r"ptxas was not found.*`cuda` extra.*CUDA_HOME"):
        toolkit.find_tool("ptxas")
