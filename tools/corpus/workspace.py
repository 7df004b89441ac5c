"""Writing into the corpus folder so that an interrupted build can go on where it stopped."""

from __future__ import annotations

import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from sassmith.diagnostics import SassmithError
from tools import corpus


def cubin_path(part: str, target: str, name: str) -> Path:
    return corpus.ROOT / part / target / f"{name}.cubin"


def work_path(*names: str) -> Path:
    """A place for what is not a cubin: unpacked wheels, PTX, stamps."""
    return corpus.ROOT.joinpath("work", *names)


@contextmanager
def scratch() -> Iterator[Path]:
    """A temporary folder on the corpus's own file system, so that a rename out of it is atomic."""
    work_path().mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=work_path()) as folder:
        yield Path(folder)


def publish(finished: Path, destination: Path) -> None:
    destination.parent.mkdir(parents=True, exist_ok=True)
    finished.replace(destination)


def run(*command: str | Path, cwd: Path | None = None) -> None:
    result = subprocess.run(command, cwd=cwd, capture_output=True, text=True, check=False)
    if result.returncode:
        shown = " ".join(map(str, command))
        raise SassmithError(
            f"`{shown}` ended with status {result.returncode}:\n{result.stdout}{result.stderr}"
        )


def make(output: Path, *command: str | Path) -> Path:
    """Run a compiler with `-o`, unless `output` exists. The file appears whole or not at all."""
    if not output.exists():
        with scratch() as folder:
            run(*command, "-o", folder / output.name)
            publish(folder / output.name, output)
    return output
