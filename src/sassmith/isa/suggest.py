"""The help line for a name that is not among the legal ones."""

from __future__ import annotations

import re
from collections.abc import Iterable

_LISTED = 12
_TYPE = re.compile(r"(?:[USF]D?|BF|TF|SX|U?E\dM)\d+\w*|E8|8|16|32|64|96|128|256", re.IGNORECASE)


def types_in(modifiers: Iterable[str]) -> list[str]:
    """The modifiers that give a data type or a width, in their order."""
    return [each.upper() for each in modifiers if _TYPE.fullmatch(each)]


def nearest(written: str, legal: Iterable[str]) -> str:
    """Name the closest legal spelling, and list them all where they are few.

    No other data type is guessed, since the line would then assemble and compute something else.
    """
    from difflib import get_close_matches

    by_upper_case = {name.upper(): name for name in legal}
    names = list(by_upper_case.values())
    alike = [name for name in by_upper_case if _types_of(name) == _types_of(written)]
    close = get_close_matches(written.upper(), alike, n=1, cutoff=0.5)
    guess = f"did you mean {by_upper_case[close[0]]}?" if close else ""
    if len(names) > _LISTED and close:
        return guess
    listed = ", ".join(names[:_LISTED]) + (", ..." if len(names) > _LISTED else "")
    return f"{guess} Legal here: {listed}".strip() if names else ""


def _types_of(spelling: str) -> list[str]:
    return types_in(re.findall(r"\.(\w+)", spelling))
