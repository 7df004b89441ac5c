"""The control code as maxas first wrote it: `wait:read:write:yield:stall`, as in `03:-:2:Y:4`."""

from __future__ import annotations

import re
from typing import NamedTuple

from sassmith.isa.control import SCOREBOARDS, Control
from sassmith.isa.errors import InstructionError

COLON_CODE = r"[-0-9a-fA-F]{2}:[-\d]:[-\d]:[-yY]:[-0-9a-fA-F](?=\s)"
"""This pattern matches a code in any notation, and has no capturing groups."""

_FIELDS = re.compile(r"(--|\w\w):(.):(.):(.):(\w)")


class ColonNotation(NamedTuple):
    """The tools that write this code disagree on how its numbers count."""

    mask_base: int
    first_scoreboard: int

    def read(self, code: str) -> Control:
        fields = _FIELDS.fullmatch(code)
        try:
            if fields:
                wait = 0 if fields[1] == "--" else int(fields[1], self.mask_base)
                read, write = map(self._scoreboard, fields.group(2, 3))
                if not wait >> SCOREBOARDS:
                    return Control(int(fields[5], 16), fields[4] != "-", write, read, wait)
        except ValueError:
            pass
        first, kind = self.first_scoreboard, "decimal" if self.mask_base == 10 else "hexadecimal"
        raise InstructionError(
            f"{code} is not a control code",
            help=f"write the wait mask in {kind}, the read and write scoreboards ({first} to "
            f"{first + SCOREBOARDS - 1}), yield and the stall in hexadecimal, as in 03:-:2:Y:4",
        )

    def _scoreboard(self, digit: str) -> int | None:
        return None if digit == "-" else range(SCOREBOARDS).index(int(digit) - self.first_scoreboard)


DECIMAL_FROM_ZERO = ColonNotation(mask_base=10, first_scoreboard=0)
"""This is the notation of TuringAs and Triton, in which `12` waits for scoreboards 2 and 3."""

HEXADECIMAL_FROM_ONE = ColonNotation(mask_base=16, first_scoreboard=1)
"""This is maxas's notation, in which `12` waits for the second and the fifth scoreboard."""

KEPLER_CODE = r"[-T]:[-G]:[-D]:[-S]:\d\d"
"""This pattern matches a code of KeplerAs's, which spells the bits of Kepler's control byte."""
