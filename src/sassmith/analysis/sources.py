"""Finds the source line that an instruction is blamed on, and the text of that line."""

from __future__ import annotations

import os
import re
import stat
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cached_property
from pathlib import Path, PureWindowsPath

from sassmith.diagnostics import Diagnostic, Location, SassmithError
from sassmith.program.container import SourceFile
from sassmith.program.instruction import SourceLine
from sassmith.program.kernel import Program

_TOOLKIT = re.compile(
    r"/bin/\.\./+(targets/[^/]+/)?include/|/cuda[^/]*/(targets/[^/]+/)?include/|^/usr/include/|/triton/language/"
)
_LARGEST_FILE = 1 << 24
_DEEPEST_PATH = 32
_UNPRINTABLE = re.compile(r"[\x00-\x08\x0a-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff]")


def frames(source: SourceLine | None) -> Iterator[SourceLine]:
    """The line itself, and then each call that it was inlined into."""
    while source:
        yield source
        source = source.caller


def own_line(source: SourceLine | None) -> SourceLine | None:
    """The innermost frame that the author wrote: the call of `__shfl_sync`, and not its body in a header."""
    known = [frame for frame in frames(source) if frame.line]
    own = (frame for frame in known if not is_toolkit(frame.file))
    return next(own, known[-1] if known else None)


def is_toolkit(file: str) -> bool:
    """Whether the file is a header of CUDA or of the system, or of Triton's library."""
    return bool(_TOOLKIT.search(file.replace("\\", "/")))


def base_name(file: str) -> str:
    """The last part of a path from any system."""
    return PureWindowsPath(file).name or file


def printable(text: str) -> str:
    """The text without control characters. It may come from any file, and must not steer a terminal."""
    return _UNPRINTABLE.sub("\ufffd", text)


Folders = Iterable[str | os.PathLike[str]]


class SourceFiles:
    """The text of the files that a program's line table names.

    Anyone may have made the table, so a name alone opens nothing. A file is read only if it lies in the
    working directory or in one of the `folders`, or has the size and time that the table records.
    """

    def __init__(self, program: Program, input_name: str = "", folders: Folders = ()) -> None:
        self._program = program
        self._beside_input = Path(input_name).parent
        self._folders = [
            _folder(each) for each in ([folders] if isinstance(folders, str | Path) else folders)
        ]
        self._working_directory = _working_directory()
        self._read: dict[str, list[str]] = {}
        self.paths: list[Path] = []
        """The files that were read."""
        self.withheld: list[Path] = []
        """The files that were asked for and exist, but may not be read."""

    def lines(self, file: str) -> list[str]:
        """The file's lines; none if it is not found or may not be read."""
        if file not in self._read:
            self._read[file] = self._find_and_read(file)
        return self._read[file]

    def text(self, file: str, line: int) -> str:
        lines = self.lines(file)
        return lines[line - 1] if 0 < line <= len(lines) else ""

    def _find_and_read(self, file: str) -> list[str]:
        withheld = []
        for place in [Path(self._scripts[file])] if file in self._scripts else self._places(file):
            with suppress(OSError, ValueError):
                path = Path(os.path.realpath(place))
                status = path.stat()
                if not stat.S_ISREG(status.st_mode) or status.st_size > _LARGEST_FILE:
                    continue
                if not self._may_read(file, path, status):
                    withheld.append(path)
                    continue
                text = path.read_text(encoding="utf-8-sig", errors="replace")
                self.paths.append(path)
                return [printable(line.rstrip()) for line in text.split("\n")]
        self.withheld += withheld[:1]
        return []

    def _places(self, file: str) -> Iterator[Path]:
        """The places to look: where the compiler had the file, in the folders, and beside the input."""
        yield Path(file)
        parts = PureWindowsPath(file).parts[-_DEEPEST_PATH:]
        for start in range(bool(parts and PureWindowsPath(parts[0]).anchor), len(parts)):
            yield from (folder.joinpath(*parts[start:]) for folder in self._folders)
        yield self._beside_input / base_name(file)

    def _may_read(self, file: str, path: Path, status: os.stat_result) -> bool:
        """Whether `path`, which has no link or `..` left in it, may be shown as the table's `file`."""
        if file in self._scripts or any(map(path.is_relative_to, self._folders)):
            return True
        if self._working_directory and _is_visible_in(self._working_directory, path):
            return True
        return (base_name(file), status.st_size, int(status.st_mtime)) in self._stamps

    @cached_property
    def _scripts(self) -> dict[str, str]:
        """By the line table's name, the path of each Python file that built a kernel in this process."""
        listings = (kernel.listing for kernel in self._program.kernels if kernel.listing)
        return {name: path for listing in listings for name, path in listing.source_paths.items()}

    @cached_property
    def _stamps(self) -> set[tuple[str, int, int]]:
        """The name, size and time of each file for which the line table records them."""
        sections = self._program.container.sections if self._program.container else ()
        files = (item for section in sections for item in section.items if isinstance(item, SourceFile))
        return {(base_name(file.name), file.size, file.time) for file in files if file.size and file.time}


def _folder(name: str | os.PathLike[str]) -> Path:
    if not os.path.isdir(name):
        raise SassmithError(Diagnostic("there is no such folder of sources", Location(os.fspath(name))))
    return Path(os.path.realpath(name))


def _is_visible_in(top: Path, path: Path) -> bool:
    """Whether the path lies under `top` by no hidden name: keys and passwords are kept in .ssh and .env."""
    return path.is_relative_to(top) and not any(part.startswith(".") for part in path.relative_to(top).parts)


def _working_directory() -> Path | None:
    """The working directory, unless it was deleted or is the root, which holds every file."""
    with suppress(OSError):
        if (path := Path.cwd().resolve()) != path.parent:
            return path
    return None
