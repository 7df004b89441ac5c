"""Open the INPUT of a command."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

import sassmith
from sassmith.diagnostics import Diagnostic, Location, SassmithError

if TYPE_CHECKING:
    from sassmith import Module


def open_module(path: Path, arch: str | None = None, kernel: str | None = None) -> Module:
    module = sassmith.load(path)
    if arch is not None and arch != module.target:
        raise SassmithError(Diagnostic(f"no code for {arch}; it has {module.target}", Location(str(path))))
    return module if kernel is None else module.select(kernel)
