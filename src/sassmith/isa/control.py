"""The control code: the bits of an instruction that tell the scheduler when the next may issue."""

from __future__ import annotations

import re
from functools import cache

from sassmith.isa.errors import InstructionError
from sassmith.isa.interning import interned

SCOREBOARDS = 6
MAX_STALL = 15
MAX_STALL_WITHOUT_YIELD = 11
DRAINED = 33
"""The cycles that stall 0 with yield lasts (measured on sm_90). At -O0 ptxas uses it for longer latencies."""
_NOTATION = re.compile(r"\[B([0-][1-][2-][3-][4-][5-]):R([0-6-]):W([0-6-]):([Y-]):S(0?\d|1[0-5])\]")

MAX_KEPLER_STALL = 32
_KEPLER_STALLS, _KEPLER_DUAL_ISSUE = 0x20, 0x04
_KEPLER_OTHER_STALLS = {0x00: MAX_KEPLER_STALL, 0xC2: 5}  # as ptxas counts them; it puts 0xc2 on TEXDEPBAR
_KEPLER_NOTATION = re.compile(r"\[B------:R-:W-:-:(?:S([0-2]?\d|3[0-2])|X([0-9A-F]{2}))\]")
_KEPLER_HELP = (
    "it has no scoreboards and no yield: write a stall of 0 to 32, as in [B------:R-:W-:-:S09], "
    "or the control byte itself, as in [B------:R-:W-:-:Xc2]"
)


def _number(number: int | None) -> int | None:
    return None if number is None else int(number)


@interned(stall=int, yields=bool, write=_number, read=_number, wait=int, byte=_number)
class Control:
    """An instruction's control code: its stall, its yield and its scoreboards. Kepler has only the stall."""

    stall: int = 1
    """The cycles until the next instruction issues. Before sm_70, 0 issues the two together."""
    yields: bool = False
    write: int | None = None
    """The scoreboard that is held until the results are written."""
    read: int | None = None
    """The scoreboard that is held until the operands have been read."""
    wait: int = 0
    """Bit n is set if the instruction waits for scoreboard n."""
    byte: int | None = None
    """On Kepler, the control byte if it is no plain stall. Make such a code with `kepler_control`."""

    def with_pause(self, stall: int, yields: bool) -> Control:
        return Control(stall, yields, self.write, self.read, self.wait)

    def __str__(self) -> str:
        wait = "".join(str(n) if self.wait >> n & 1 else "-" for n in range(SCOREBOARDS))
        read, write = ("-" if scoreboard is None else scoreboard for scoreboard in (self.read, self.write))
        pause = f"S{self.stall:02}" if self.byte is None else f"X{self.byte:02x}"
        return f"[B{wait}:R{read}:W{write}:{'Y' if self.yields else '-'}:{pause}]"


@cache
def parse_control(text: str) -> Control:
    """Read `[B--2---:R-:W0:Y:S04]`."""
    match = _NOTATION.fullmatch(text.upper())
    if not match:
        raise InstructionError(
            f"{text} is not a control code",
            help="write the wait mask, read scoreboard, write scoreboard, yield and stall (0 to 15), "
            "as in [B0-2---:R-:W1:Y:S04]",
            span=(0, len(text)),
        )
    read, write = (None if digit == "-" else int(digit) for digit in match.group(2, 3))
    wait = sum(1 << int(digit) for digit in match[1] if digit != "-")
    return Control(int(match[5]), match[4] == "Y", write, read, wait)


def kepler_control(byte: int) -> Control:
    """The control code that one of Kepler's bytes stands for. One that is not understood promises no wait."""
    if byte == _KEPLER_DUAL_ISSUE:
        return Control(0)
    if _KEPLER_STALLS <= byte < _KEPLER_STALLS + MAX_KEPLER_STALL:
        return Control(byte - _KEPLER_STALLS + 1)
    return Control(_KEPLER_OTHER_STALLS.get(byte, 1), byte=byte)


def kepler_byte(control: Control) -> int:
    """The inverse of `kepler_control`."""
    byte = control.byte
    if byte is None:
        byte = _KEPLER_STALLS + control.stall - 1 if control.stall else _KEPLER_DUAL_ISSUE
    if not 0 <= byte <= 0xFF or kepler_control(byte) != control:
        raise InstructionError(f"{control} is not a control code of Kepler", help=_KEPLER_HELP)
    return byte


@cache
def parse_kepler_control(text: str) -> Control:
    """Read `[B------:R-:W-:-:S09]`, or `[B------:R-:W-:-:Xc2]` for the byte 0xc2."""
    match = _KEPLER_NOTATION.fullmatch(text.upper())
    if not match:
        raise InstructionError(
            f"{text} is not a control code of Kepler", help=_KEPLER_HELP, span=(0, len(text))
        )
    return Control(int(match[1])) if match[1] else kepler_control(int(match[2], 16))
