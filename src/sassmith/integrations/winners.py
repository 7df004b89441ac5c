"""The file in which `tune` records the fastest variant of each kernel."""

from __future__ import annotations

import fcntl
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import get_type_hints

from sassmith.bench.variants import Variant
from sassmith.diagnostics import Diagnostic, Location, SassmithError
from sassmith.integrations.files import read_text, reporting, write_whole

_FORMAT = 1


@dataclass(frozen=True, slots=True)
class Winner:
    kernel: str
    target: str
    variant: Variant | None
    """None where ptxas's code won."""
    speedup: float


def read_winners(path: Path) -> dict[str, Winner]:
    """By the digest of ptxas's build, so that a changed kernel has no winner."""
    try:
        content = json.loads(read_text(path))
        if content["format"] != _FORMAT:
            raise ValueError(f"its format is {content['format']!r}, and this release reads {_FORMAT}")
        return {
            digest: Winner(**entry | {"variant": _variant(entry["variant"])})
            for digest, entry in content["winners"].items()
        }
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        problem = (
            f"not a file that `tune` wrote ({type(error).__name__}: {error}); name another, or delete it"
        )
        raise SassmithError(Diagnostic(problem, Location(str(path)))) from None


def save_winner(path: Path, digest: str, winner: Winner) -> None:
    """The file's other winners stay, even those that another process is adding."""
    with _locked(path.parent):
        winners = (read_winners(path) if path.exists() else {}) | {digest: winner}
        content = {"format": _FORMAT, "winners": {key: asdict(each) for key, each in sorted(winners.items())}}
        write_whole(path, json.dumps(content, indent=2) + "\n")


def _variant(fields: dict[str, object] | None) -> Variant | None:
    if fields is None:
        return None
    types = get_type_hints(Variant)
    for name, value in fields.items():
        if not isinstance(value, types[name]):
            raise TypeError(f"{name} cannot be {value!r}")
    return Variant(**fields)  # type: ignore[arg-type]


@contextmanager
def _locked(directory: Path) -> Iterator[None]:
    with reporting("write", directory):
        directory.mkdir(parents=True, exist_ok=True)
        handle = os.open(directory, os.O_RDONLY)
        try:
            fcntl.flock(handle, fcntl.LOCK_EX)
            yield
        finally:
            os.close(handle)
