"""Names the file in errors that name no place."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from sassmith.diagnostics import Diagnostic, Location, SassmithError

OUT_OF_MEMORY = "there is not enough memory for it; allow more"


@contextmanager
def naming(filename: str) -> Iterator[None]:
    place = Location(filename) if filename else None
    try:
        yield
    except MemoryError:
        raise SassmithError(Diagnostic(OUT_OF_MEMORY, place)) from None
    except SassmithError as error:
        if not filename or all(each.location for each in error.diagnostics):
            raise
        raise SassmithError(
            replace(each, location=each.location or place) for each in error.diagnostics
        ) from None
