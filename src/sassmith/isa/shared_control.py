"""The codecs of Kepler, Maxwell and Pascal, where one control word goes before each group of instructions.

A label before the first instruction of a group has the address of the control word, as in ptxas's code.
"""

from __future__ import annotations

import struct
from collections.abc import Iterable
from functools import cached_property

from sassmith.diagnostics import SassmithError
from sassmith.isa import narrow_spelling
from sassmith.isa.codec import Codec
from sassmith.isa.control import MAX_KEPLER_STALL, Control, kepler_byte, kepler_control, parse_kepler_control
from sassmith.isa.memo import Memo
from sassmith.isa.operation import Operation, Raw
from sassmith.isa.word import KEPLER_WORDS, MAXWELL_WORDS

_WORD_BYTES, _WORD_BITS = 8, 64
_WORD_MASK = (1 << _WORD_BITS) - 1


class SharedControlCodec(Codec):
    """An encoding is the instruction's 64 bits, and above them its share of the control word."""

    padded_to = 64
    issues_pairs = True
    group: int
    """How many instructions share a control word."""
    _shares: range
    """Where each instruction's share starts in the control word."""
    _frame: int
    """The other bits of the control word."""
    _NOP: int

    def address_of(self, position: int) -> int:
        return (position + position // self.group + 1) * _WORD_BYTES

    def position_at(self, address: int) -> int | None:
        groups, place = divmod(address // _WORD_BYTES, self.group + 1)
        if address % _WORD_BYTES or address < 0 or not place:
            return None
        return groups * self.group + place - 1

    def size_of(self, count: int) -> int:
        return (count - -count // self.group) * _WORD_BYTES

    def count_in(self, size: int) -> int | None:
        groups, place = divmod(size // _WORD_BYTES, self.group + 1)
        if size % _WORD_BYTES or size < 0 or place == 1:
            return None
        return groups * self.group + max(place - 1, 0)

    def split(self, code: bytes) -> list[bytes]:
        layout = self._layout
        encodings: list[bytes] = []
        for control, *words in layout.iter_unpack(code + bytes(-len(code) % layout.size)):
            encodings += map(bytes.__add__, words, self._split_controls[control])
        slots = len(code) // _WORD_BYTES
        return encodings[: slots + -slots // (self.group + 1)]

    def join(self, encodings: Iterable[int]) -> bytes:
        """A group that is not full is filled with NOPs, as the GPU fetches all of it."""
        filled = list(encodings)
        filled += [self._NOP | self.control_bits(self.idle)] * (-len(filled) % self.group)
        controls = [self._frame] * (len(filled) // self.group)
        words = [0] * (len(controls) + len(filled))
        for place, at in enumerate(self._shares):
            members = filled[place :: self.group]
            words[place + 1 :: self.group + 1] = [each & _WORD_MASK for each in members]
            controls = [old | each >> _WORD_BITS << at for old, each in zip(controls, members, strict=True)]
        words[:: self.group + 1] = controls
        return struct.pack(f"<{len(words)}Q", *words)

    def spell(self, operation: Operation) -> str:
        return narrow_spelling.spell(operation, self.format)

    def as_meant(self, written: Operation) -> Operation:
        return narrow_spelling.as_meant(written)

    @cached_property
    def _layout(self) -> struct.Struct:
        return struct.Struct("<Q" + f"{_WORD_BYTES}s" * self.group)

    @cached_property
    def _split_controls(self) -> Memo[int, list[bytes]]:
        shares, length = self._shares, self.encoding_bytes - _WORD_BYTES
        in_shares, one_share = (1 << shares.stop) - (1 << shares.start), (1 << shares.step) - 1

        def split(control: int) -> list[bytes]:
            if control & ~in_shares != self._frame:
                raise SassmithError(f"the code has {control:#018x} where a control word belongs")
            return [(control >> at & one_share).to_bytes(length, "little") for at in shares]

        return Memo(split)


class MaxwellCodec(SharedControlCodec):
    """Three instructions have 21 bits each: the control code that sm_70 has too, and the reuse flags."""

    format = MAXWELL_WORDS
    group = 3
    alignment = 32
    trap = Control(stall=15)
    _shares, _frame = range(0, 63, 21), 0
    _NOP = 0x50B0_0000_0007_0F00

    def may_branch(self, raw: Raw) -> bool:
        return raw.word >> 56 & 0xFF == 0xE2 or raw.word >> 51 & 0x1FFF == 0x50D0 >> 3  # the second is LEPC


class KeplerCodec(SharedControlCodec):
    """Seven instructions have a byte each. The hardware keeps the scoreboards, and there is no reuse."""

    format = KEPLER_WORDS
    group = 7
    alignment = 64
    idle = trap = kepler_control(0)
    cautious = Control(MAX_KEPLER_STALL)
    _shares, _frame = range(2, 58, 8), 0x08 << 56
    _NOP = 0x8580_0000_001C_3C02
    # Where the final branch to itself would start a group, ptxas puts it in the control word's place.
    _TAIL = struct.pack("<8Q", 0x1200_7FFF_FC1C_003C, *[_NOP] * 7)
    _TAIL_AS_GROUP = struct.pack("<8Q", _frame, 0x1200_7FFF_F81C_003C, *[_NOP] * 6)

    def split(self, code: bytes) -> list[bytes]:
        return super().split(_with_ending(code, self._TAIL, self._TAIL_AS_GROUP))

    def join(self, encodings: Iterable[int]) -> bytes:
        return _with_ending(super().join(encodings), self._TAIL_AS_GROUP, self._TAIL)

    def control_of(self, encoding: int) -> Control:
        return kepler_control(encoding >> _WORD_BITS)

    def control_bits(self, control: Control) -> int:
        return kepler_byte(control) << _WORD_BITS

    def parse_control(self, text: str) -> Control:
        return parse_kepler_control(text)

    def may_branch(self, raw: Raw) -> bool:
        return raw.word & (0xF << 60 | 3) == 1 << 60


def _with_ending(code: bytes, old: bytes, new: bytes) -> bytes:
    return code.removesuffix(old) + new if code.endswith(old) else code
