import subprocess

import pytest

from sassmith import toolkit


@pytest.fixture
def inspect(tmp_path):
    """`inspect(cubin, "nvdisasm", "-c")`: what the tool prints, provided that it does not complain."""

    def inspect(cubin, tool, *options):
        path = tmp_path / "inspected.cubin"
        path.write_bytes(cubin)
        done = subprocess.run(
            [toolkit.find_tool(tool), *options, path], capture_output=True, text=True, check=True
        )
        assert not done.stderr
        return done.stdout

    return inspect
