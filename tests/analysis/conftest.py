import lzma
from pathlib import Path

import pytest

import sassmith

HERE = Path(__file__).parent


@pytest.fixture(scope="session")
def build(compile_case):
    """`build("chains")`: a module with source lines, from a file of this directory or of tests/cases."""

    def build(name, *options, target="sm_90"):
        own = HERE / f"{name}.cu"
        lines = () if "-G" in options else ("-lineinfo",)
        return sassmith.load(compile_case(str(own) if own.exists() else str(name), target, *lines, *options))

    return build


@pytest.fixture(scope="session")
def kernel_of():
    """A module from bare instructions."""
    return lambda body, head="": sassmith.parse(
        f".target sm_90\n.kernel k\n{head}\n{body}\nEXIT ;\n", "k.sass"
    )


@pytest.fixture(scope="session")
def report(tmp_path_factory):
    """Nsight Compute 2025.3 on an H100, with the sections SourceCounters, LaunchStats and
    ComputeWorkloadAnalysis, of `chains<<<132, 128>>>(in, out, 2000)` and
    `accesses<<<132, 1024>>>(in, out, 0, 2000)`. Its paths and host name are overwritten."""
    pytest.importorskip("ncu_report")
    path = tmp_path_factory.mktemp("profile") / "two_kernels.ncu-rep"
    path.write_bytes(lzma.decompress((HERE / "two_kernels.ncu-rep.xz").read_bytes()))
    return path
