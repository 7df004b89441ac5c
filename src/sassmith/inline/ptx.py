"""Finds the blocks of inline SASS in a PTX text."""

from __future__ import annotations

import re
from collections.abc import Hashable
from dataclasses import dataclass
from functools import cached_property

MACRO = "__SASSMITH__"
"""This is defined wherever sassmith runs nvcc and will splice the blocks."""

_COMMENT = r"//[^\n]*|/\*(?s:.*?)\*/"
_ITEM = re.compile(
    rf'{_COMMENT}|\.file\s+(?P<number>\d+)\s+"(?P<path>[^"\n]*)"|"[^"\n]*"'
    r"|\.loc\s+(?P<file>\d+)\s+(?P<line>\d+)"
    r"|\.reg\s*\.(?P<type>\w+)(?P<names>[^;]*);"
    r"|(?P<open>\{)|(?P<close>\})|(?<![\w.$%])(?P<block>\.sass\s*\{)"
)
_IN_BLOCK = re.compile(rf"(?P<end>// end inline asm)|{_COMMENT}|(?P<brace>[{{}}])")
_DECLARED = re.compile(r"(%[\w$]+)\s*(<)?")
_TARGET = re.compile(r"^\s*\.target\s+(sm_\w+)", re.MULTILINE)
_OCTAL = re.compile(r"\\([0-7]{3})")
OPERAND = re.compile(r"%[A-Za-z_$][\w$]*")


@dataclass(frozen=True, eq=False)
class BlockText:
    start: int
    """Where `.sass` stands in the PTX."""
    stop: int
    body: str
    """What is between the braces."""
    is_closed: bool
    types: dict[str, str]
    """The type of each PTX register that it names, such as `b64`."""
    line: int
    """The line of the PTX on which the body starts."""
    source: tuple[str, int] | None
    """The file and line of the `asm`, if the PTX says."""

    @cached_property
    def code(self) -> str:
        """The body, with spaces for its comments."""
        return re.sub(_COMMENT, lambda found: re.sub(r"[^\n]", " ", found[0]), self.body)

    @cached_property
    def registers(self) -> list[str]:
        """The PTX registers that are its operands, in the order in which it first names them."""
        return list(dict.fromkeys(OPERAND.findall(self.code)))

    @property
    def shape(self) -> Hashable:
        """This is equal for the copies that inlining and unrolling make of one block."""
        numbered = OPERAND.sub(lambda found: f"%{self.registers.index(found[0])}", self.code)
        return numbered, self.is_closed, self.source, *map(self.types.get, self.registers)


def target_in(ptx: str) -> str | None:
    found = _TARGET.search(ptx)
    return found[1] if found else None


def find_blocks(ptx: str) -> list[BlockText]:
    if ".sass" not in ptx:
        return []
    scopes: list[dict[str, str]] = [{}]
    files, found = {}, []
    position, line, counted = 0, 1, 0
    place: tuple[str, int] | None = None
    while item := _ITEM.search(ptx, position):
        position = item.end()
        if item["block"]:
            end, position = _end_of_block(ptx, item.end())
            line, counted = line + ptx.count("\n", counted, item.end()), item.end()
            body = ptx[item.end() : end]
            types = {name: kind for name in OPERAND.findall(body) if (kind := _type_of(name, scopes))}
            found.append(((item.start(), position, body, position > end, types, line), place))
        elif item["type"]:
            scopes[-1].update((name + many, item["type"]) for name, many in _DECLARED.findall(item["names"]))
        elif item["open"]:
            scopes.append({})
        elif item["close"] and len(scopes) > 1:
            scopes.pop()
        elif item["line"]:
            place = item["file"], int(item["line"])
        elif item["number"]:
            path = _OCTAL.sub(lambda code: chr(int(code[1], 8)), item["path"])
            files[item["number"]] = path.encode("latin-1", "replace").decode(errors="replace")
    return [
        BlockText(*fields, (files[place[0]], place[1]) if place and place[0] in files else None)
        for fields, place in found
    ]


def _end_of_block(ptx: str, start: int) -> tuple[int, int]:
    """Where the body ends, and where the rest of the PTX starts. They are equal if no brace closes it."""
    depth = 1
    for item in _IN_BLOCK.finditer(ptx, start):
        if item["end"]:
            return item.start(), item.start()
        if item["brace"] and not (depth := depth + (1 if item["brace"] == "{" else -1)):
            return item.span()
    return len(ptx), len(ptx)


def _type_of(name: str, scopes: list[dict[str, str]]) -> str | None:
    """`%r<9>` declares `%r0` to `%r8`, and is kept as `%r<`."""
    keys = name, name.rstrip("0123456789") + "<"
    return next((scope[key] for scope in reversed(scopes) for key in keys if key in scope), None)
