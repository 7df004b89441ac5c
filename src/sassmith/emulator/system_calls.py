"""The functions that the driver gives to kernels: printf and assert."""

from __future__ import annotations

import re
import struct
from collections.abc import Callable, Iterator

import numpy as np

from sassmith.emulator.warps import WaveWarps
from sassmith.isa.operands import RegisterFile
from sassmith.semantics.operands import join, split
from sassmith.semantics.properties import Space, StackEntry
from sassmith.semantics.state import Fault
from sassmith.semantics.values import LANES, Lanes

_FIRST_ARGUMENT, _RETURN_ADDRESS = 4, 20
_CONVERSION = re.compile(r"%([-+ #0]*\d*(?:\.\d*)?)(hh|h|ll|l|z|j|t)?([diuoxXcspeEfFgGaA%])")


class _Thread:
    """One thread's view of its registers and of generic memory."""

    def __init__(self, warps: WaveWarps, row: int, lane: int) -> None:
        self._warps = warps.only(np.arange(len(warps.ids)) == row)
        self._lane = lane

    def argument(self, word: int) -> int:
        """The 64 bits that start at this word of the arguments."""
        return int(self._warps.spread(_pair(self._warps, _FIRST_ARGUMENT + word))[0, self._lane])

    def read(self, address: int, size: int) -> bytes:
        where = np.arange(LANES)[None] == self._lane
        words = self._warps.load(Space.GENERIC, np.array([[address]], np.uint64), size, where)
        return b"".join(word[0, self._lane].tobytes() for word in words)[:size]

    def string(self, address: int) -> str:
        text = b""
        while (byte := self.read(address + len(text), 1)) != b"\0":
            text += byte
        return text.decode(errors="replace")


def _pair(warps: WaveWarps, index: int) -> Lanes:
    return join(*(warps.read(RegisterFile.GENERAL, index + word) for word in range(2)))


def _threads(warps: WaveWarps) -> Iterator[_Thread]:
    return (_Thread(warps, int(row), int(lane)) for row, lane in np.argwhere(warps.active))


def _return(warps: WaveWarps, results: list[int]) -> None:
    values = np.zeros(warps.active.shape, np.uint64)
    values[warps.active] = results
    for word, value in enumerate(split(values)):
        warps.write(RegisterFile.GENERAL, _FIRST_ARGUMENT + word, value)
    if warps.wave.lockstep:
        warps.pop(StackEntry.RETURN)
    else:
        warps.jump(_pair(warps, _RETURN_ADDRESS))


def _formatted(thread: _Thread) -> tuple[str, int]:
    """The text that a thread prints, and how many arguments it has."""
    address, count = thread.argument(2), 0

    def convert(match: re.Match[str]) -> str:
        nonlocal address, count
        flags, length, kind = match.groups("")
        if kind == "%":
            return "%"
        size = 8 if kind in "speEfFgGaA" or length in ("l", "ll", "z", "j", "t") else 4
        address += -address % size + size
        count += 1
        data = thread.read(address - size, size)
        if kind in "eEfFgGaA":
            (real,) = struct.unpack("<d", data)
            return str(real.hex()) if kind in "aA" else f"%{flags}{kind}" % real
        number = int.from_bytes(data[: {"hh": 1, "h": 2}.get(length, size)], "little", signed=kind in "di")
        if kind == "s":
            return f"%{flags}s" % (thread.string(number) if number else "(null)")
        return hex(number) if kind == "p" else f"%{flags}{kind}" % (number & 0xFF if kind == "c" else number)

    return _CONVERSION.sub(convert, thread.string(thread.argument(0))), count


def _print(warps: WaveWarps) -> None:
    texts, counts = zip(*map(_formatted, _threads(warps)), strict=True)
    warps.wave.job.run.output += "".join(texts)
    _return(warps, list(counts))


def _fail_assertion(warps: WaveWarps) -> None:
    thread = next(_threads(warps))
    condition, file = (thread.string(thread.argument(word)) for word in (0, 2))
    warps.fault(Fault.TRAP, f"the assertion `{condition}` of {file}:{thread.argument(4) & 0xFFFFFFFF} fails")


EXTERNALS: dict[str, Callable[[WaveWarps], None]] = {"vprintf": _print, "__assertfail": _fail_assertion}
