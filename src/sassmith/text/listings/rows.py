"""Finds the instruction in one line of a listing, in the layout of any tool, and tells it from prose."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import NamedTuple

from sassmith.semantics.opcodes import OPCODES
from sassmith.text.colon_codes import COLON_CODE
from sassmith.text.lines import blank_annotations

_CODE = rf"\[(?:[R-]{{4}}:)?[Bb][^\]\[]{{0,30}}\]|{COLON_CODE}"
_CONTROL = re.compile(_CODE)
# Data has such an address too, but starts with a dot. Before CUDA 5.5 the word stood before its instruction.
_COMMENTED = re.compile(
    r"/\*(?P<offset>[0-9a-fA-F]{4,8})\*/\s*+(?P<word>/\*\s?0x[0-9a-fA-F]{8,16}\s*\*/\s*+)?"
    rf"(?:(?P<code>{_CODE})\s*+)?(?:\{{\s*+)?(?=[@A-Za-z])"
)
_PREFIX = re.compile(
    r"[\s>=*]*+(?:\d{1,6}\s++(?=0x|[0-9a-f]{8} ?[0-9a-f]{8}\s))?"  # a quotation, gdb's arrow, a row's number
    r"(?:(?:\+?0[xX](?P<address>[0-9a-fA-F]{1,16})|(?P<halved>[0-9a-f]{8} ?[0-9a-f]{8}))"
    r"(?:\s*+<.{0,2000}?\+(?P<offset>\d{1,9})>|\s*+<(?P<start>[^+]{1,2000})>(?=:))?:?\s++)?"
    rf"(?:(?P<code>{_CODE})\s*+)?(?:\{{\s*+)?"
)
_HEAD = re.compile(r"(@!?\w+\s+)?([A-Za-z]\w+)((?:\.\w+)*)(?:\s+|$)")
_OPERAND = r"[-~!|]*(?:U?R(?:\d+|Z)|U?P[\dRT]|S?B\d+)\b|-?0x|(?:c ?|desc|gdesc|tmem)?\[[\w`]|`\("
_STARTS_OPERANDS = re.compile(_OPERAND, re.IGNORECASE)
_MENTION = re.compile(rf"\b([A-Z][A-Z0-9]{{1,12}})(?:\.\w+){{0,9}}\s+(?:{_OPERAND})")
_SENTENCE = re.compile(r"(?<![\w.])[a-z]{2,20} [a-z]{2,20}\b")
# After the operands come a semicolon, a remark, a profiler's columns, or the scheduling notes of sm_100.
_END = re.compile(r";|<-|\s#|\s[&?][a-zA-Z]|(?<![,\s])(?:\s\s|\t)\s*+(?:-|\d[\d.,%]*+)(?=\s|$)")
_SMALLEST_ABSOLUTE = 1 << 24


class ListingRow(NamedTuple):
    """One instruction, and what its line says before it."""

    text: str
    column: int
    code: str = ""
    """The control code as it is written."""
    offset: int | None = None
    """The distance in bytes from the start of the function."""
    address: int | None = None
    """Where the instruction was in a GPU's memory."""
    is_old: bool = False
    """Whether its word stands before it, as cuobjdump printed it before CUDA 5.5: with the low half first."""
    ends_pair: bool = False
    """Whether the brace of a dual-issued pair follows. nvdisasm then prints the word on the next line."""

    @property
    def is_placed(self) -> bool:
        return self.offset is not None or self.address is not None

    @property
    def opcode(self) -> str:
        head = _HEAD.match(self.text)
        return head[2].upper() if head else ""


def row_of(line: str) -> ListingRow | None:
    if commented := _COMMENTED.search(line):
        before = _CONTROL.search(line, 0, commented.start())
        code = commented["code"] or (before[0] if before else "")
        text, ends_pair = _text_from(line, commented.end())
        start = int(commented["offset"], 16)
        return ListingRow(text, commented.end(), code, start, None, bool(commented["word"]), ends_pair)
    prefix = _PREFIX.match(line)
    assert prefix, "the pattern matches the empty string"
    text, ends_pair = _text_from(line, prefix.end())
    digits = prefix["address"] or (prefix["halved"] or "").replace(" ", "")
    if not text or not (prefix["code"] or _is_instruction(text, is_placed=bool(digits))):
        return None
    address = int(digits, 16) if digits else None
    offset = int(prefix["offset"]) if prefix["offset"] else 0 if prefix["start"] else None
    if address is not None and offset is None and address < _SMALLEST_ABSOLUTE:
        offset, address = address, None
    return ListingRow(text, prefix.end(), prefix["code"] or "", offset, address, ends_pair=ends_pair)


def rows_of(lines: Sequence[str]) -> list[ListingRow | None]:
    """The row of each line. What `cuobjdump -sass -ptx` prints has PTX too, in which `ret;` is no row."""
    rows = list(map(row_of, lines))
    if any("Fatbin ptx code" in line for line in lines):
        return [row if row and (row.is_placed or not row.text.islower()) else None for row in rows]
    return rows


def as_shown(lines: Sequence[str], rows: Sequence[ListingRow | None]) -> list[str]:
    """The lines for messages, without what stands before an instruction, such as its address."""
    return [
        " " * row.column + row.text if row else blank_annotations(line)
        for line, row in zip(lines, rows, strict=True)
    ]


def mentions_instruction(line: str) -> bool:
    """Whether a line that is no row holds something like an instruction all the same."""
    return any(found[1] in OPCODES for found in _MENTION.finditer(blank_annotations(line)))


def _text_from(line: str, start: int) -> tuple[str, bool]:
    """The instruction, and whether a brace follows it that it did not open, as a DEPBAR's list does."""
    whole = blank_annotations(line[start:])
    end = _END.search(whole)
    text = whole[: end.start()].rstrip() if end else whole
    if text.endswith("}") and text.count("}") > text.count("{"):
        text = text[:-1].rstrip()
    return text, whole.count("}") > whole.count("{")


def _is_instruction(text: str, *, is_placed: bool) -> bool:
    """A misspelt instruction counts as one, so that it is reported and not passed over."""
    head = _HEAD.match(text)
    if not head:
        return False
    guard, word, modifiers = head.groups()
    rest = text[head.end() :]
    is_known, has_operands = word.upper() in OPCODES, bool(_STARTS_OPERANDS.match(rest))
    if not word.isupper():
        return is_known and (has_operands or bool(guard) or (not rest and word.islower())) and "%" not in rest
    if is_placed or guard:
        return True
    if _SENTENCE.search(rest.partition("`")[0]):
        return False
    return has_operands or (is_known and (bool(modifiers) or " " not in rest))
