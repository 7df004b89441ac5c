"""Rewrites the tables of Nsight Compute's source page as lines of an address and an instruction."""

from __future__ import annotations

import csv
import re
from collections.abc import Iterator, Sequence
from itertools import takewhile

_HEADER = re.compile(r'(?i)(?:^|([,;\t|]))[" ]*(?:source|sass)[" ]*(?:([,;\t|])|$)')
_HEADLESS_ROW = re.compile(r'"?0[xX][0-9a-fA-F]+"?([,;])')
_QUOTED_LINE = re.compile(r'"(\s*/\*[0-9a-fA-F]{4,8}\*/[^"]*)"[,;"\s]*$')  # a listing saved by a spreadsheet
_RULER = re.compile(r"-{3,}(?: -+)+\s*")
_KERNEL = re.compile(
    r'(?i)\W*Kernel Name\b[\s",;|:]*([^"\t|;]*)|"?([\w:]++)[^"]{0,999}?"?[,;\t|][" ]*Kernel Name\W*$'
)


def without_tables(lines: Sequence[str]) -> list[str]:
    """The lines, with each row of a table reduced to its address and its instruction. Numbers are kept."""
    return list(_delimited(_unwrapped(lines)))


def _delimited(lines: Sequence[str]) -> Iterator[str]:
    delimiter, columns = "", list[int]()
    for line in lines:
        if kernel := _KERNEL.match(line):
            yield f"Kernel Name: {kernel[1] or kernel[2] or ''}"
        elif quoted := _QUOTED_LINE.match(line):
            yield quoted[1]
        elif (header := _HEADER.search(line)) and (found := header[1] or header[2]):
            delimiter, columns = found, _columns([cell.lower() for cell in _cells(line, found)])
            yield ""
        else:
            if not delimiter and (row := _HEADLESS_ROW.match(line)):
                delimiter, columns = row[1], [0, 1]
            cells = _cells(line, delimiter) if delimiter else []
            is_row = columns and len(cells) > max(columns)
            yield "  ".join(cells[column] for column in columns) if is_row else line


def _columns(names: Sequence[str]) -> list[int]:
    """Where the address and the instruction are. With CUDA beside the SASS, the second source is meant."""
    addresses = [column for column, name in enumerate(names) if name == "address"]
    sources = [column for column, name in enumerate(names) if name in ("source", "sass")]
    return addresses[:1] + sources[-1:] if sources else []


def _cells(line: str, delimiter: str) -> list[str]:
    try:
        return [cell.strip() for cell in next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))]
    except csv.Error:
        return [line]


def _unwrapped(lines: Sequence[str]) -> list[str]:
    """The lines, without the metrics of the table that `ncu` prints, in which a long instruction wraps."""
    result = list(lines)
    span = None
    for number, line in enumerate(lines):
        if _RULER.fullmatch(line):
            titles = lines[number + 1] if number + 1 < len(lines) else ""
            spans = (dashes.span() for dashes in re.finditer("-+", line))
            span = next((each for each in spans if titles[slice(*each)].strip() == "Source"), span)
        elif span and line.startswith("0x"):
            start, end = span
            below = (lines[at] for at in range(number + 1, len(lines)))
            rest = list(takewhile(lambda each: each.strip() and not each[:start].strip(), below))  # noqa: B023
            result[number] = line[:start] + "".join(
                each[start:end].ljust(end - start) for each in (line, *rest)
            )
            result[number + 1 : number + 1 + len(rest)] = [""] * len(rest)
    return result
