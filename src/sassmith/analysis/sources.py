"""Which source line an instruction is blamed on, and the text of that line."""

from __future__ import annotations

import re
from collections.abc import Iterator
from pathlib import Path, PureWindowsPath

from sassmith.program.instruction import SourceLine

_TOOLKIT = re.compile(
    r"/bin/\.\./+(targets/[^/]+/)?include/|/cuda[^/]*/(targets/[^/]+/)?include/|^/usr/include/|/triton/language/"
)
_LARGEST_FILE = 1 << 24
_UNPRINTABLE = re.compile(r"[\x00-\x08\x0a-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff]")


def frames(source: SourceLine | None) -> Iterator[SourceLine]:
    """The line itself, and then each call that it was inlined into."""
    while source:
        yield source
        source = source.caller


def own_line(source: SourceLine | None) -> SourceLine | None:
    """The innermost frame that the author wrote: the call of `__shfl_sync`, and not its body in a header."""
    known = [frame for frame in frames(source) if frame.line]
    own = (frame for frame in known if not _TOOLKIT.search(frame.file.replace("\\", "/")))
    return next(own, known[-1] if known else None)


def base_name(file: str) -> str:
    """Of a path from any system."""
    return PureWindowsPath(file).name or file


def printable(text: str) -> str:
    """Names and source text come from files that anyone may have made, and must not steer a terminal."""
    return _UNPRINTABLE.sub("\ufffd", text)


class SourceFiles:
    """A file is looked for where the compiler had it, and then beside the input."""

    def __init__(self, input_name: str = "") -> None:
        self._directory = Path(input_name).parent
        self._read: dict[str, list[str]] = {}

    def lines(self, file: str) -> list[str]:
        """Empty for a file that cannot be read."""
        if file not in self._read:
            places = (Path(file), self._directory / base_name(file))
            self._read[file] = next(filter(None, map(_lines_of, places)), [])
        return self._read[file]

    def text(self, file: str, line: int) -> str:
        lines = self.lines(file)
        return lines[line - 1] if 0 < line <= len(lines) else ""


def _lines_of(path: Path) -> list[str]:
    try:
        if not path.is_file() or path.stat().st_size > _LARGEST_FILE:
            return []
        text = path.read_text(encoding="utf-8-sig", errors="replace")
    except (OSError, ValueError):
        return []
    return [printable(line.rstrip()) for line in text.split("\n")]
