"""Files that several compilers may read and write at once."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from sassmith.diagnostics import Diagnostic, Location, SassmithError


@contextmanager
def reporting(action: str, path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise SassmithError(Diagnostic(f"cannot {action}: {error.strerror}", Location(str(path)))) from error


def read_text(path: Path) -> str:
    with reporting("read", path):
        return path.read_text("utf-8-sig", "replace")


def write_whole(path: Path, text: str) -> None:
    draft = path.with_name(f".sassmith-{os.urandom(6).hex()}")
    with reporting("write", path):
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            draft.write_text(text, "utf-8")
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)
