"""Points a message about a block at the place where its author wrote it.

PTX has source lines only with -lineinfo, and then only that of the `asm`. So the block is looked for in the
preprocessed source, which also tells the numbers of its operands. Nothing is read until there is a message.
"""

from __future__ import annotations

import re
from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from pathlib import Path
from typing import NamedTuple

from sassmith.diagnostics import Diagnostic, Location
from sassmith.inline.ptx import OPERAND, BlockText
from sassmith.program.kernel import Listing

LISTING = "<inline SASS>"
"""The file of a location whose line is one that `Places.add` has given out."""
OPERAND_NAME = "operand__"
"""This and a number name the variable that holds an operand, or a vector of them."""

_NAMED = re.compile(rf"{OPERAND_NAME}(\d+)(?:\[(\d+)\]|\.(lo|hi|[xyzw])\b)?")
_WORDS = {"lo": 0, "hi": 1, "x": 0, "y": 1, "z": 2, "w": 3}
_LINE = re.compile(r"(?<=\bline )\d+")
_MARKER = re.compile(r'^#\s*(?:line\s+)?(\d+)\s+"((?:[^"\\\n]|\\.)*)".*\n', re.MULTILINE)
_IN_SOURCE = re.compile(rf'{_MARKER.pattern}|\\[ntr]|\bR"\w*\(|(?P<letter>[\w%$])', re.MULTILINE)
_IN_BLOCK = re.compile(rf"(?P<operand>{OPERAND.pattern})|(?P<number>(?<!\w)\d+\b)|\w")
_SLACK = 8
"""Quotes, escapes and indentation make a block at most so many times as long in the source."""


class _Source(NamedTuple):
    """A source, which may have the preprocessor's line markers."""

    name: str
    text: str


class _Found(NamedTuple):
    source: _Source
    offsets: dict[int, int]
    """Where each letter of the block's body is in the source."""
    operands: dict[str, str]
    """What the source calls each PTX register."""


@dataclass(frozen=True, eq=False)
class _Entry:
    text: BlockText
    spans: Sequence[tuple[int, int]]
    """The part of the body that each line holds."""
    names: Sequence[Sequence[str]]
    """Each word of each operand's variable, as the PTX names it."""


class Places:
    """Gives the statements of all blocks lines of one listing, and turns those back into their places."""

    def __init__(self, name: str, sources: Callable[[], Iterable[Path]]) -> None:
        self._name, self._paths = name, sources
        self._starts, self._lines = [1], list[str]()
        self._entries: list[_Entry] = []
        self._find = cache(self._search)
        self.listing = Listing(LISTING, self._lines)

    def add(
        self, text: BlockText, lines: Sequence[tuple[str, tuple[int, int]]], names: Sequence[Sequence[str]]
    ) -> int:
        """Adds lines, each with the span of the body that it stands for. Returns the number of the first."""
        self._entries.append(_Entry(text, [span for _, span in lines], names))
        self._lines += (line for line, _ in lines)
        self._starts.append(len(self._lines) + 1)
        return self._starts[-2]

    def of(self, text: BlockText, span: tuple[int, int] = (0, 0)) -> Location:
        """The place of a part of a block's body, or else of its start."""
        if found := self._find(text):
            offsets = [found.offsets[at] for at in range(*span) if at in found.offsets]
            return _locate(found.source, *(offsets or [found.offsets[-1]]))
        if text.source:
            return Location(*text.source, text=_line_of(*text.source))
        number = text.body.count("\n", 0, span[0])
        return Location(self._name, text.line + number, text=text.body.split("\n")[number])

    def relocated(self, diagnostic: Diagnostic) -> Diagnostic:
        """The message at its place in the source, and with the source's names for the operands."""
        places = [
            each for each in (diagnostic.location, *diagnostic.related) if each and each.file == LISTING
        ]
        if not places:
            return diagnostic
        entry = self._entries[self._number(places[0].line)]

        def rewritten(text: str) -> str:
            text = _LINE.sub(lambda line: str(self._of_line(int(line[0])).line), text)
            return _NAMED.sub(lambda name: self._operand(entry, name), text)

        main, *others = (self._of_line(each.line) for each in places)
        return replace(
            diagnostic,
            message=rewritten(diagnostic.message),
            help=rewritten(diagnostic.help),
            location=main,
            related=tuple(each for each in others if each.file == main.file),
        )

    def _number(self, line: int) -> int:
        return max(min(bisect_right(self._starts, line), len(self._entries)) - 1, 0)

    def _of_line(self, line: int) -> Location:
        number = self._number(line)
        entry, within = self._entries[number], line - self._starts[number]
        return self.of(entry.text, entry.spans[within] if 0 <= within < len(entry.spans) else (0, 0))

    def _operand(self, entry: _Entry, name: re.Match[str]) -> str:
        if int(name[1]) >= len(entry.names):
            return "an operand"
        words = entry.names[int(name[1])]
        index = int(name[2]) if name[2] else _WORDS.get(name[3])
        registers = list(dict.fromkeys(OPERAND.findall(" ".join(words))))
        if index is not None and index < len(words):
            text = words[index]
        else:
            text = f"{{{', '.join(registers)}}}" if registers[1:] else registers[0]
        found = self._find(entry.text)
        return OPERAND.sub(lambda each: found.operands.get(each[0], each[0]), text) if found else text

    @cached_property
    def _sources(self) -> list[_Source]:
        return [_Source(str(path), _read(path)) for path in self._paths()]

    def _search(self, text: BlockText) -> _Found | None:
        """Of several places with the same text, the nearest to the line that the PTX gives is taken."""
        sources = list(self._sources)
        if text.source and not sources:
            sources.append(_Source(text.source[0], _read(text.source[0])))
        found = [each for source in sources for each in _occurrences(text.body, source)]
        line = text.source[1] if text.source else None
        return min(
            found,
            key=lambda each: 0 if line is None else abs(_locate(each.source, each.offsets[-1]).line - line),
            default=None,
        )


def _occurrences(body: str, source: _Source) -> Iterator[_Found]:
    """Only letters and digits are compared, since the source may cut the block into many strings.

    A number in the block may be an "n" operand in the source.
    """
    items = list(_IN_BLOCK.finditer(body))
    parts = (
        r"([%$]\d+)" if each["operand"] else rf"({each[0]}|[%$]\d+)" if each["number"] else f"({each[0]})"
        for each in items
    )
    pattern = re.compile("sass" + "".join(parts))
    for start in re.finditer(r"\.sass\b", source.text):
        scanned = _IN_SOURCE.finditer(source.text, start.start(), start.end() + _SLACK * (len(body) + 80))
        offsets = [each.start() for each in scanned if each["letter"]]
        if match := pattern.match("".join(source.text[at] for at in offsets)):
            places, operands = {-1: start.start()}, {}
            for group, item in enumerate(items, 1):
                places[item.start()] = offsets[match.start(group)]
                places[item.end() - 1] = offsets[match.end(group) - 1]
                operands[item[0]] = match[group]
            yield _Found(source, places, operands)


def _locate(source: _Source, *offsets: int) -> Location:
    """The place of the letters at these offsets. It has columns if the file's line has the same text."""
    text, first, last = source.text, min(offsets), max(offsets)
    file, line, counted = source.name, 1, 0
    for marker in _MARKER.finditer(text, 0, first):
        file, line, counted = re.sub(r"\\(.)", r"\1", marker[2]), int(marker[1]), marker.end()
    line += text.count("\n", counted, first)
    shown = _line_of(file, line) if counted else text.split("\n")[line - 1].rstrip()
    statement = text[first : last + 1]
    column = shown.find(statement) + 1
    return Location(file, line, column, len(statement) if column else 0, shown)


def _line_of(file: str, line: int) -> str:
    return "".join(_read(file).split("\n")[line - 1 : line]).rstrip()


def _read(path: str | Path) -> str:
    try:
        return Path(path).read_text("utf-8-sig", "replace")
    except OSError:
        return ""
