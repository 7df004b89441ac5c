"""Built kernels on disk, shared safely between processes."""

from __future__ import annotations

import contextlib
import hashlib
import os
import tempfile
from collections.abc import Callable
from pathlib import Path

from sassmith.api.fingerprint import fingerprint

_DIGEST_BYTES = hashlib.sha256().digest_size


def cached_cubin(description: str, build: Callable[[], bytes]) -> bytes:
    """A file that is damaged is built again, and a folder that cannot be written only costs time."""
    path = _folder() / hashlib.sha256(f"{fingerprint()} {description}".encode()).hexdigest()
    with contextlib.suppress(OSError):
        stored = path.read_bytes()
        if hashlib.sha256(stored[_DIGEST_BYTES:]).digest() == stored[:_DIGEST_BYTES]:
            return stored[_DIGEST_BYTES:]
    cubin = build()
    with contextlib.suppress(OSError):
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.NamedTemporaryFile(dir=path.parent, delete=False) as draft:
            draft.write(hashlib.sha256(cubin).digest() + cubin)
        os.replace(draft.name, path)
    return cubin


def _folder() -> Path:
    chosen = os.environ.get("SASSMITH_CACHE_DIR")
    return (
        Path(chosen)
        if chosen
        else Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "sassmith")
    )
