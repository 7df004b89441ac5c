"""The ways in which a file is damaged."""

from __future__ import annotations

import re
from enum import Enum, auto
from random import Random

_TOKEN = re.compile(rb"[\w.$]+|[^\w\s]")
_NUMBER = re.compile(rb"0x[0-9a-f]+|\d+")
_EDGES = (
    0,
    1,
    2,
    7,
    8,
    16,
    63,
    64,
    255,
    256,
    0xFFFF,
    1 << 16,
    1 << 28,
    (1 << 31) - 1,
    (1 << 32) - 1,
    (1 << 64) - 1,
)
_STRAYS = (
    b'"',
    b"/*",
    b"*/",
    b"(",
    b")",
    b"[",
    b"]",
    b"`",
    b";",
    b":",
    b",",
    b"-",
    b"@",
    b"\\",
    b"\n",
    b"\xff",
    "٣é".encode(),
)


class _Bytes(Enum):
    FLIP_BIT = auto()
    EDGE_VALUE = auto()
    NEAR_VALUE = auto()
    COPY = auto()
    NOISE = auto()
    RESIZE = auto()
    TRUNCATE = auto()


class _Text(Enum):
    DELETE_LINES = auto()
    COPY_LINE = auto()
    SWAP_LINES = auto()
    CUT_LINE = auto()
    HEXADECIMAL = auto()
    DECIMAL = auto()
    OTHER_TOKEN = auto()
    SPOIL_TOKEN = auto()
    STRAY = auto()


def corrupt(data: bytes, random: Random, *, is_text: bool) -> bytes:
    """One to three injuries. It never returns the data as it was."""
    injured = data
    while injured == data:
        for _ in range(random.choice((1, 1, 2, 3))):
            injure = _injure_text if is_text and random.random() < 0.85 else _injure_bytes
            injured = injure(injured, random) if injured else injured
    return injured


def _injure_bytes(data: bytes, random: Random) -> bytes:
    at = random.randrange(len(data))
    for _ in range(2):  # most of a binary is padding, which nothing reads
        at = at if any(data[at : at + 4]) else random.randrange(len(data))
    length = random.choice((1, 2, 4, 8, 16, 64, 512))
    width = random.choice((1, 2, 4, 8))
    start = at - at % width
    old = int.from_bytes(data[start : start + width], "little")
    match random.choices(list(_Bytes), weights=(6, 6, 4, 2, 1, 1, 1))[0]:
        case _Bytes.FLIP_BIT:
            return data[:at] + bytes([data[at] ^ 1 << random.randrange(8)]) + data[at + 1 :]
        case _Bytes.EDGE_VALUE | _Bytes.NEAR_VALUE as way:
            value = (
                random.choice(_EDGES)
                if way is _Bytes.EDGE_VALUE
                else old + random.choice((-16, -8, -1, 1, 8, 16))
            )
            return data[:start] + (value % (1 << 8 * width)).to_bytes(width, "little") + data[start + width :]
        case _Bytes.COPY:
            other = random.randrange(len(data))
            return data[:at] + data[other : other + length].ljust(length, b"\0") + data[at + length :]
        case _Bytes.NOISE:
            return data[:at] + random.randbytes(length) + data[at + length :]
        case _Bytes.RESIZE:
            return data[:at] + random.randbytes(random.choice((0, length))) + data[at + width :]
    return data[:at]


def _injure_text(data: bytes, random: Random) -> bytes:
    lines = data.split(b"\n")
    at, other = (random.randrange(len(lines)) for _ in range(2))
    line = lines[at]
    way = random.choice(list(_Text))
    found = list((_NUMBER if way in (_Text.HEXADECIMAL, _Text.DECIMAL) else _TOKEN).finditer(line))
    if way is _Text.DELETE_LINES:
        del lines[at : at + random.choice((1, 1, 2, 10))]
    elif way is _Text.COPY_LINE:
        lines.insert(at, lines[other])
    elif way is _Text.SWAP_LINES:
        lines[at], lines[other] = lines[other], line
    elif way is _Text.CUT_LINE:
        lines[at] = line[: random.randrange(len(line) + 1)]
    elif found:
        token = random.choice(found)
        edge = random.choice(_EDGES)
        new = {
            _Text.HEXADECIMAL: f"{edge:#x}".encode(),
            _Text.DECIMAL: random.choice((str(edge), f"-{edge}", "9" * 5000)).encode(),
            _Text.OTHER_TOKEN: random.choice(_TOKEN.findall(lines[other]) or [b""]),
            _Text.SPOIL_TOKEN: random.choice((b"", token[0].swapcase())),
            _Text.STRAY: token[0] + random.choice(_STRAYS),
        }[way]
        lines[at] = line[: token.start()] + new + line[token.end() :]
    return b"\n".join(lines)
