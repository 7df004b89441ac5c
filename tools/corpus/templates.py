"""The notation of snippets/*.txt: PTX with choices to expand and operands to fill in.

    [sm_80] .maxntid 128    starts a section: its minimum target, then directives for its kernels
    [sm_100f sm_110f]       lines for each of several minimums, which join any that it has already
    (.rn|.rz|)              a choice; the snippet is made once with each option
    (T:s32|u64)  $T         a choice with a name, and a further use of it
    (T,W:s16,s32|s32,s64)   names that are chosen together
    =f32  ?f32  &f32        an operand that is written, read, or both
    ?f32*4                  a vector of four, in braces
    ?ptr  ?sptr             a 64-bit and a 32-bit address

A snippet is one line and the indented lines after it. `#` at the start of a line is a comment.
"""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path

SNIPPETS = Path(__file__).parent / "snippets"
OPERAND = re.compile(r"([=?&])([a-z]\w*)(?:\*(\d+))?")
_CHOICE = re.compile(r"\((?:([A-Z](?:,[A-Z])*):)?([^()]*\|[^()]*)\)")
_SECTION = re.compile(r"\[(sm_[\w ]+)\](.*)")


class Access(StrEnum):
    WRITE = "="
    READ = "?"
    UPDATE = "&"


@dataclass(frozen=True, slots=True)
class Operand:
    access: Access
    type: str
    vector: int
    """The number of elements, or 0 for an operand without braces."""

    @property
    def bits(self) -> int:
        """The width of the register that holds one element; 1 for a predicate."""
        named = {"pred": 1, "ptr": 64, "sptr": 32, "e4m3x2": 16, "e5m2x2": 16}
        if self.type in named:
            return named[self.type]
        width, packed, _ = self.type.lstrip("bfstu").partition("x")
        return max(16, int(width) * (2 if packed else 1))


@dataclass(frozen=True, slots=True)
class Section:
    minimum: str
    directives: str
    templates: tuple[str, ...]


def read_sections(path: Path) -> list[Section]:
    text = re.sub(r"\n +", " ", re.sub(r"(?m)^#.*", "", path.read_text()))
    _, *fields = _SECTION.split(text)
    templates: dict[tuple[str, str], list[str]] = defaultdict(list)
    for minimums, directives, body in zip(fields[::3], fields[1::3], fields[2::3], strict=True):
        for minimum in minimums.split():
            templates[minimum, directives.strip()] += filter(None, body.splitlines())
    return [Section(*header, tuple(lines)) for header, lines in templates.items()]


def expand(template: str) -> Iterator[str]:
    """Every snippet that the template's choices allow."""
    choice = _CHOICE.search(template)
    if choice is None:
        yield template
        return
    names, options = choice.groups()
    for option in options.split("|"):
        values = option.split(",") if names else [option]
        text = template[: choice.start()] + values[0] + template[choice.end() :]
        if names:
            for name, value in zip(names.split(","), values, strict=True):
                text = text.replace(f"${name}", value)
        yield from expand(text)


def operands(snippet: str) -> list[Operand]:
    return [Operand(Access(mark), type, int(count or 0)) for mark, type, count in OPERAND.findall(snippet)]
