"""Errors, findings and the places in a user's files that they point at."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from enum import StrEnum


class Severity(StrEnum):
    ERROR = "error"
    WARNING = "warning"
    NOTE = "note"


@dataclass(frozen=True, slots=True)
class Location:
    """A file, and within it a 1-based line and column where they are known (0 where not)."""

    file: str
    line: int = 0
    column: int = 0
    length: int = 0
    text: str = ""
    """The whole line, so that a message can show it."""

    def __str__(self) -> str:
        return ":".join([self.file, *(str(number) for number in (self.line, self.column) if number)])


@dataclass(frozen=True, slots=True)
class Diagnostic:
    """One message: what is wrong, where, and the way out."""

    message: str
    location: Location | None = None
    help: str = ""
    severity: Severity = Severity.ERROR
    rule: str = ""
    related: tuple[Location, ...] = ()
    """Other lines that take part, shown beside the main one."""

    def __str__(self) -> str:
        place = f"{self.location}: " if self.location else ""
        rule = f" [{self.rule}]" if self.rule else ""
        lines = [f"{place}{self.severity}: {self.message}{rule}", *self._excerpt()]
        if self.help:
            lines.append(f"help: {self.help}")
        return "\n".join(lines)

    def _excerpt(self) -> list[str]:
        main = self.location
        if main is None or not main.text:
            return []
        shown = {place.line: place for place in (*self.related, main) if place.text}
        lines = []
        for number, place in sorted(shown.items()):
            lines.append(f"{number:>5} | {place.text.expandtabs(1)}")
            if place is main and main.length:
                lines.append(f"{'':>5} | {' ' * (main.column - 1)}{'^' * main.length}")
        return lines


class SassmithError(Exception):
    """Bad input, a missing tool or a missing GPU. It carries every message of one run."""

    def __init__(self, problem: str | Diagnostic | Iterable[Diagnostic]) -> None:
        if isinstance(problem, str):
            problem = Diagnostic(problem)
        self.diagnostics = (problem,) if isinstance(problem, Diagnostic) else tuple(problem)
        super().__init__(self.diagnostics)

    def __str__(self) -> str:
        return "\n".join(map(str, self.diagnostics))
