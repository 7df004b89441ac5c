"""Open the INPUT of a command, and write a copy of it."""

from __future__ import annotations

from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

import sassmith
from sassmith.cli.output import write_output

if TYPE_CHECKING:
    from sassmith import Module


def open_module(path: Path, arch: str | None = None, kernel: str | None = None) -> Module:
    return sassmith.load(path, arch=arch, kernel=kernel)


def write_container(path: Path, data: bytes, *, source: Path) -> None:
    """As `write_output`, and whoever may run the `source` may run the copy."""
    write_output(path, data, source=source)
    if path != Path("-") and path.is_file():
        with suppress(OSError):  # not every file system has modes
            path.chmod(path.stat().st_mode | source.stat().st_mode & 0o111)
