import os
import subprocess
import sys

import pytest


@pytest.fixture(autouse=True)
def _hooks_are_on(monkeypatch):
    monkeypatch.delenv("SASSMITH_DISABLE", raising=False)


@pytest.fixture
def environment():
    """For a process that imports what this one does, from any directory."""
    return {**os.environ, "PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))}


@pytest.fixture
def run(tmp_path, environment):
    """Run a command in the test's own directory."""

    def run(*command, status=0, **variables):
        result = subprocess.run(
            list(map(str, command)),
            cwd=tmp_path,
            env=environment | variables,
            capture_output=True,
            text=True,
            timeout=200,
        )
        assert result.returncode == status, result.stdout + result.stderr
        assert "Traceback" not in result.stderr
        return result

    return run


@pytest.fixture
def edit_dump():
    """`edit_dump(dumps, edits)`: copy the dump that has the constant 1.5, with 2.5 in its place."""

    def edit_dump(dumps, edits):
        (dump,) = (path for path in dumps.glob("*.sass") if ", 1.5 ;" in path.read_text())
        edits.mkdir(exist_ok=True)
        (edits / dump.name).write_text(dump.read_text().replace(", 1.5 ;", ", 2.5 ;"))
        return edits / dump.name

    return edit_dump
