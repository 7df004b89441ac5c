"""Finds the line of the user's Python that a message or an instruction comes from."""

from __future__ import annotations

import ast
import contextlib
import linecache
import os
import sys
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import takewhile
from pathlib import Path
from types import FrameType

from sassmith.diagnostics import Diagnostic, Location, SassmithError
from sassmith.isa.errors import InstructionError
from sassmith.program.instruction import Instruction, SourceLine
from sassmith.program.kernel import Listing

_NOT_THE_USER = (f"{__package__}.", contextlib.__name__)


def calling_frame() -> FrameType:
    """The innermost frame that is running outside the builder."""
    frame: FrameType = sys._getframe(1)
    while frame.f_back and frame.f_globals.get("__name__", "").startswith(_NOT_THE_USER):
        frame = frame.f_back
    return frame


def calling_line() -> SourceLine:
    frame = calling_frame()
    return SourceLine(frame.f_code.co_filename, frame.f_lineno)


def misuse(message: str, help: str = "", operand: int | None = None) -> SassmithError:
    """An error at the calling line."""
    return SassmithError(Diagnostic(message, locate(calling_line(), operand), help))


@contextlib.contextmanager
def placed() -> Iterator[None]:
    """Give the errors of the layers below the calling line as their place."""
    try:
        yield
    except SassmithError as error:
        place = locate(calling_line(), error.operand if isinstance(error, InstructionError) else None)
        raise SassmithError(
            replace(each, location=each.location or place) for each in error.diagnostics
        ) from None


def locate(source: SourceLine, operand: int | None = None) -> Location:
    """The line, narrowed to an operand where it holds just one instruction and spells its operands out."""
    text = linecache.getline(source.file, source.line).rstrip()
    if not text:
        return Location(source.file, source.line)
    start, end = len(text) - len(text.lstrip()), len(text)
    if operand is not None:
        calls = _instruction_calls("".join(linecache.getlines(source.file))).get(source.line, [])
        written = calls[0].args[: operand + 1] if len(calls) == 1 else []
        if len(written) > operand and not any(isinstance(each, ast.Starred) for each in written):
            argument = written[operand]
            if argument.lineno == argument.end_lineno == source.line:
                # The syntax tree counts columns in UTF-8 bytes.
                columns = argument.col_offset, argument.end_col_offset
                start, end = (len(text.encode()[:column].decode(errors="replace")) for column in columns)
    return Location(source.file, source.line, start + 1, end - start, text)


@lru_cache(maxsize=8)
def _instruction_calls(source: str) -> dict[int, list[ast.Call]]:
    """The calls that look like `k.FFMA(...)` or `k.LDS[128](...)`, by their line."""
    calls: dict[int, list[ast.Call]] = {}
    with contextlib.suppress(SyntaxError):  # the file has changed since it was run
        for node in ast.walk(ast.parse(source)):
            if isinstance(node, ast.Call) and (
                isinstance(node.func, ast.Subscript)
                or (isinstance(node.func, ast.Attribute) and node.func.attr.isupper())
            ):
                calls.setdefault(node.lineno, []).append(node)
    return calls


@dataclass(frozen=True, slots=True)
class Script(Listing):
    """Stands for the Python that built a kernel. Its instructions may come from several files."""

    def recorded(self, source: SourceLine) -> SourceLine:
        """The line as the cubin records it, under a name that does not say where on disk the file is."""
        for name in _names_for(source.file):
            if self.source_paths.setdefault(name, source.file) == source.file:
                break
        return SourceLine(name, source.line)

    def locate(self, line: int, start: int = 0, end: int = 0) -> Location:
        return locate(SourceLine(self.file, line))

    def locate_instruction(self, instruction: Instruction, error: InstructionError | None) -> Location:
        source = instruction.source or SourceLine(self.file, instruction.line)
        path = self.source_paths.get(source.file, source.file)
        return locate(SourceLine(path, source.line), error.operand if error else None)


@lru_cache(maxsize=256)
def _names_for(file: str) -> list[str]:
    """Ever longer ends of the path, for files that share a name. The first starts at its top package."""
    path = Path(file)
    packages = takewhile(lambda folder: folder.name and os.path.isfile(folder / "__init__.py"), path.parents)
    shortest = len(list(packages)) + 1
    return ["/".join(path.parts[-count:]) for count in range(shortest, len(path.parts))] + [file]
