import os
import subprocess
import sys

import pytest


@pytest.fixture
def sassmith(tmp_path):
    """Run the command as a user does, in the test's own directory."""

    def run(*arguments, status=0, stdout=subprocess.PIPE, python_options=()):
        result = subprocess.run(
            [sys.executable, *python_options, "-m", "sassmith", *map(str, arguments)],
            cwd=tmp_path,
            env={**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)},
            stdout=stdout,
            stderr=subprocess.PIPE,
            text=True,
        )
        assert "Traceback" not in result.stderr
        assert result.returncode == status, result.stderr
        return result

    return run


@pytest.fixture
def cubin(compile_case, tmp_path):
    """`in.cubin` in the test's directory, with the five kernels of encodings.cu."""
    path = tmp_path / "in.cubin"
    path.write_bytes(compile_case("encodings.cu", "sm_90"))
    return path
