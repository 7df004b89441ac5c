"""Write a command's result whole or not at all."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path

from sassmith.diagnostics import Diagnostic, Location, SassmithError


def write_output(path: Path | None, data: bytes, *, source: Path) -> None:
    """To standard output if `path` is None or `-`. The `source` that it came from is never overwritten."""
    if path is None or path == Path("-"):
        # Not sys.stdout: what a full disk left in its buffer would fail once more at exit.
        with _reporting("standard output"), open(sys.stdout.fileno(), "wb", closefd=False) as stream:
            stream.write(data)
        return
    with _reporting(path):
        if path.is_file() and path.samefile(source):
            raise SassmithError(Diagnostic("this is the input too; name another output", Location(str(path))))
    write_files({path: data})


def write_directory(directory: Path, files: Mapping[str, bytes]) -> None:
    with _reporting(directory):
        directory.mkdir(parents=True, exist_ok=True)
    write_files({directory / name: data for name, data in files.items()})


def write_files(files: Mapping[Path, bytes]) -> None:
    """No file is replaced until all are on disk."""
    with ExitStack() as cleanup:
        drafts = {}
        for path, data in files.items():
            with _reporting(path):
                if path.exists() and not path.is_file():
                    # A device or a pipe, such as /dev/null, must be written and not replaced.
                    path.write_bytes(data)
                else:
                    drafts[path] = _write_draft(Path(os.path.realpath(path)), data, cleanup)
        for path, draft in drafts.items():
            with _reporting(path):
                draft.replace(os.path.realpath(path))


def _write_draft(path: Path, data: bytes, cleanup: ExitStack) -> Path:
    draft = path.with_name(f".sassmith-{os.urandom(6).hex()}")
    with draft.open("xb") as stream:
        cleanup.callback(draft.unlink, missing_ok=True)
        stream.write(data)
    if path.exists():
        draft.chmod(path.stat().st_mode)
    return draft


@contextmanager
def _reporting(path: Path | str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise SassmithError(Diagnostic(f"cannot write: {error.strerror}", Location(str(path)))) from error
