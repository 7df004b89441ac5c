"""What follows an instruction's semicolon: its marks and its source lines."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

from sassmith.cubin.line_tables import MAX_INLINING
from sassmith.cubin.marks import SHAPES, is_well_formed
from sassmith.isa.errors import InstructionError
from sassmith.isa.operands import Register
from sassmith.isa.syntax import parse_operand
from sassmith.program.instruction import Intent, Mark, MarkKind, SourceLine
from sassmith.text.values import STRING, print_value, read_tokens

_MARK = re.compile(rf"\s*(\.(\w+)(?:\(((?:{STRING}|[^()\"])*)\))?)\s*")
_PLACE = re.compile(r"\s*(\d{1,9}):(\d{1,18})(?:@(\d{1,18}))?\s*")
_REGISTER = re.compile(r"U?R(Z|\d{1,9})")
_KINDS = {kind.value: kind for kind in MarkKind}
_TAGS = re.compile(r"\s*\d{1,9}\s*(?:,\s*\d{1,9}\s*)*")
_ORDER = ("tag", "after", "after_read")
_WORDS = {"n": "number", "r": "register", "s": "name"}


class Tail(NamedTuple):
    marks: tuple[Mark, ...] = ()
    source: SourceLine | None = None
    ptx_line: int = 0
    order: Intent | None = None
    """The waits that no register explains, which a line with no control code has as marks."""


def print_mark(mark: Mark) -> str:
    if not mark.values:
        return f".{mark.kind}"
    values = map(str if mark.kind is MarkKind.DEBUG else print_value, mark.values)
    return f".{mark.kind}({', '.join(values)})"


def print_order(intent: Intent) -> str:
    """The marks of an instruction's part in the waits that order memory, each after a space."""
    tags = () if intent.name is None else (intent.name,), intent.after_results, intent.after_operands
    return "".join(
        f" .{name}({', '.join(map(str, some))})" for name, some in zip(_ORDER, tags, strict=True) if some
    )


def print_source(source: SourceLine | None, files: dict[str, int]) -> str:
    """The `.loc` mark of a source line. Files are numbered as they are met."""
    places = []
    while source:
        function = f"@{source.function}" if source.function else ""
        places.append(f"{files.setdefault(source.file, len(files) + 1)}:{source.line}{function}")
        source = source.caller
    return f".loc({', '.join(places)})"


def read_tail(line: str, position: int, files: Mapping[int, str]) -> Tail:
    marks = []
    source, ptx_line, order = None, 0, None
    while line[position:].strip():
        match = _MARK.match(line, position)
        if not match:
            raise InstructionError(
                "only marks such as .loc(1:20) may follow the semicolon",
                help="give each instruction a line of its own, and start a comment with //",
                span=(len(line) - len(line[position:].lstrip()), len(line.rstrip())),
            )
        if match[2] == "loc":
            source = _read_source(match, files)
        elif match[2] == "ptx" and re.fullmatch(r"\d{1,18}", match[3] or ""):
            ptx_line = int(match[3])
        elif match[2] in _ORDER:
            order = _read_order(match, order or Intent())
        else:
            marks.append(_read_mark(line, match))
        position = match.end()
    return Tail(tuple(marks), source, ptx_line, order)


def _read_order(match: re.Match[str], intent: Intent) -> Intent:
    tags = tuple(map(int, match[3].split(","))) if _TAGS.fullmatch(match[3] or "") else ()
    if not tags or (match[2] == "tag" and (tags[1:] or intent.name is not None)):
        advice = "write .tag(1) on one line, and .after(1) or .after_read(1) on those that wait for it"
        raise InstructionError(f"cannot read this .{match[2]}", help=advice, span=match.span(1))
    if match[2] == "tag":
        return replace(intent, name=tags[0])
    if match[2] == "after":
        return replace(intent, after_results=intent.after_results + tags)
    return replace(intent, after_operands=intent.after_operands + tags)


def _read_source(match: re.Match[str], files: Mapping[int, str]) -> SourceLine | None:
    source = None
    places = (match[3] or "").split(",")
    for text in reversed(places):
        place = _PLACE.fullmatch(text)
        if not place or len(places) > MAX_INLINING + 1:
            raise InstructionError(
                "cannot read this source line", help="write .loc(file:line)", span=match.span(1)
            )
        if int(place[1]) not in files:
            advice = f'write `.file {place[1]} "path"` before the kernels'
            raise InstructionError(f"there is no file {place[1]}", help=advice, span=match.span(1))
        source = SourceLine(files[int(place[1])], int(place[2]), source, int(place[3] or 0))
    return source


def _read_mark(line: str, match: re.Match[str]) -> Mark:
    if match[2] not in _KINDS:
        advice = f"the marks are .loc(file:line), .ptx(line), .{', .'.join((*_KINDS, *_ORDER))}"
        raise InstructionError(f"there is no mark {match[1]}", help=advice, span=match.span(1))
    kind = _KINDS[match[2]]
    shapes = SHAPES.get(kind, ("sss",) if kind is MarkKind.TARGETS else ("",))
    values: list[int | str | Register] = []
    for token in read_tokens(line, *match.span(3)) if match[3] else ():
        value = token.value
        register = parse_operand(value) if isinstance(value, str) and _REGISTER.fullmatch(value) else None
        if isinstance(register, Register) and "r" in "".join(shapes):
            values.append(register)
        elif isinstance(value, int | str):
            values.append(value)
    mark = Mark(kind, tuple(values))
    if not is_well_formed(mark):
        forms = (
            f"({', '.join(map(_WORDS.__getitem__, shape))})" if shape else "no values" for shape in shapes
        )
        raise InstructionError(f".{kind} takes {' or '.join(forms)}", span=match.span(1))
    return mark
