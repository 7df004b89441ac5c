"""The help line for a name that is not among the legal ones."""

from __future__ import annotations

from collections.abc import Iterable

_LISTED = 12


def nearest(written: str, legal: Iterable[str]) -> str:
    """Name the closest legal spelling, and list them all where they are few."""
    from difflib import get_close_matches

    by_upper_case = {name.upper(): name for name in legal}
    names = list(by_upper_case.values())
    close = get_close_matches(written.upper(), by_upper_case, n=1, cutoff=0.5)
    guess = f"did you mean {by_upper_case[close[0]]}?" if close else ""
    if len(names) > _LISTED and close:
        return guess
    listed = ", ".join(names[:_LISTED]) + (", ..." if len(names) > _LISTED else "")
    return f"{guess} Legal here: {listed}".strip() if names else ""
