"""A codec turns the bytes of a function into instructions and back, and knows where each one lies.

Nothing else knows how long a word is or where control codes sit. Instructions need not be evenly spaced: a
family may put one word of control codes before every few. So there are two kinds of offset into code:

- `address_of(n)` is where instruction n's own word is. Listings, findings, relocations and the attributes
  that list instructions use it, and `position_at` is its inverse.
- `size_of(n)` is where the first n instructions end. Labels, return addresses and the ends of functions are
  such boundaries, and `count_in` is its inverse.

An instruction's *encoding* is one number that holds its word and its control code. `.raw` shows it.
"""

from __future__ import annotations

import struct
from abc import ABC, abstractmethod
from collections.abc import Iterable
from functools import cached_property
from itertools import chain, repeat
from operator import and_

from sassmith.isa.control import MAX_STALL, Control, parse_control
from sassmith.isa.errors import InstructionError
from sassmith.isa.memo import Memo
from sassmith.isa.operation import Operation, Raw
from sassmith.isa.table import Table, read_table
from sassmith.isa.word import VOLTA_WORDS, WordFormat

_NO_SCOREBOARD = 7
_WIDE_BYTES = VOLTA_WORDS.word_bytes
_from_bytes = int.from_bytes


class Codec(ABC):
    format: WordFormat
    alignment: int
    """A function starts at a multiple of this."""
    padded_to: int
    """A function's size is padded to a multiple of this."""
    issues_pairs = False
    """Whether two instructions of a warp can issue in one cycle."""
    idle = Control(stall=0, yields=True)
    """The control code of the NOPs that pad a function."""
    cautious = Control(stall=MAX_STALL, yields=True)
    """A control code to suggest where none is written."""
    trap = idle
    """The control code of the branch to itself that comes before the padding."""

    def __init__(self, table_name: str, lacks: frozenset[str]) -> None:
        self._table_name, self._lacks = table_name, lacks
        self.encoding_bytes = self.format.encoding_bytes
        self.control_mask = self.format.control_mask
        self.branch_origin = self.format.word_bytes
        """The offset that an indirect branch adds to its register counts from this far past its address."""

    @cached_property
    def table(self) -> Table:
        return read_table(self._table_name, self.format, self._lacks)

    @abstractmethod
    def address_of(self, position: int) -> int:
        """The offset in its function of the instruction at this position."""

    @abstractmethod
    def position_at(self, address: int) -> int | None:
        """The position of the instruction that has this address, or None if none can."""

    @abstractmethod
    def size_of(self, count: int) -> int:
        """The bytes that this many instructions take, which is the offset of a label after them."""

    @abstractmethod
    def count_in(self, size: int) -> int | None:
        """How many instructions end at this offset or before, or None if no label can be there."""

    @abstractmethod
    def split(self, code: bytes) -> list[bytes]:
        """Each instruction's encoding, little-endian: bytes are the cheapest key for what repeats."""

    @abstractmethod
    def join(self, encodings: Iterable[int]) -> bytes:
        """The code that holds these instructions."""

    @abstractmethod
    def may_branch(self, raw: Raw) -> bool:
        """Whether a word that the table does not know may hold a code address."""

    def position_near(self, offset: int) -> int | None:
        """The position of the instruction that has this address, or that a label at this offset precedes."""
        position = self.position_at(offset)
        return self.count_in(offset) if position is None else position

    def control_of(self, encoding: int) -> Control:
        """The control code in an encoding."""
        code = (encoding & self.control_mask) >> self.format.control_shift
        write, read = (None if n == _NO_SCOREBOARD else n for n in (code >> 5 & 7, code >> 8 & 7))
        return Control(code & 15, not code & 16, write, read, code >> 11)

    def control_bits(self, control: Control) -> int:
        """The bits that a control code adds to a word to make its encoding."""
        if not 0 <= control.stall <= MAX_STALL or control.byte is not None:
            raise InstructionError(f"{control} does not fit this target, whose stalls are 0 to {MAX_STALL}")
        write = _NO_SCOREBOARD if control.write is None else control.write
        read = _NO_SCOREBOARD if control.read is None else control.read
        code = control.stall | (not control.yields) << 4 | write << 5 | read << 8 | control.wait << 11
        return code << self.format.control_shift

    def parse_control(self, text: str) -> Control:
        """The control code that is written so, if this family has it."""
        return parse_control(text)

    def issues_with_next(self, control: Control) -> bool:
        """Whether an instruction with this code is the first of a dual-issued pair, which braces show."""
        return self.issues_pairs and control.stall == 0 and not control.yields

    def spell(self, operation: Operation) -> str:
        """The operation as nvdisasm prints it for this family."""
        return str(operation)

    def as_meant(self, written: Operation) -> Operation:
        """The operation that `spell` prints as this one reads. Text for a known target goes through it."""
        return written

    def with_reuse_flags(self, encoding: int, flags: int) -> int:
        """The encoding with these reuse flags, one bit for each port, in place of its own."""
        mask = self.format.reuse_mask
        return encoding & ~mask | flags * (mask & -mask)

    def decode(self, encodings: Iterable[bytes]) -> tuple[list[Operation | Raw], list[Control]]:
        """The operations and the control codes of some of the encodings that `split` gives."""
        numbers = [_from_bytes(each, "little") for each in encodings]
        words = list(map(and_, numbers, repeat(~self.control_mask)))
        operations = self.table.decoder.decode_all(words)
        controls = Memo(self.control_of)
        return (
            [operations[word] or Raw(word) for word in words],
            controls.of_each(map(and_, numbers, repeat(self.control_mask))),
        )

    def word_of(self, encoding: int) -> int:
        """The encoding without its control code, as the table reads and writes it."""
        return encoding & ~self.control_mask

    def encode(self, operation: Operation | Raw, control: Control) -> int:
        """The encoding of an operation whose labels and symbols have been replaced by numbers."""
        word = operation.word if isinstance(operation, Raw) else self.table.encode(operation)
        return word | self.control_bits(control)

    def padding_after(self, count: int) -> int:
        """How many more instructions bring this many to the alignment."""
        size = self.size_of(count)
        padded = self.count_in(size + -size % self.padded_to)
        assert padded is not None, "aligned code ends with a whole instruction"
        return padded - count


class InlineControlCodec(Codec):
    """From sm_70 on, an instruction is one word of 128 bits, which holds its own control code."""

    format = VOLTA_WORDS
    alignment = padded_to = 128
    _EIGHT_WORDS = struct.Struct(f"{_WIDE_BYTES}s" * 8)
    _GROUP_MASK, _CONTROL_FLOW_GROUP = 0x1E0, 0x140  # in the opcode: BRA, CALL, RET, BSSY and LEPC are in it

    def address_of(self, position: int) -> int:
        return position * _WIDE_BYTES

    def position_at(self, address: int) -> int | None:
        return None if address % _WIDE_BYTES or address < 0 else address // _WIDE_BYTES

    def size_of(self, count: int) -> int:
        return count * _WIDE_BYTES

    def count_in(self, size: int) -> int | None:
        return self.position_at(size)

    def split(self, code: bytes) -> list[bytes]:
        filled = code + bytes(-len(code) % self._EIGHT_WORDS.size)
        words = list(chain.from_iterable(self._EIGHT_WORDS.iter_unpack(filled)))
        del words[len(code) // _WIDE_BYTES :]
        return words

    def join(self, encodings: Iterable[int]) -> bytes:
        return b"".join([each.to_bytes(_WIDE_BYTES, "little") for each in encodings])

    def may_branch(self, raw: Raw) -> bool:
        return raw.word & self._GROUP_MASK == self._CONTROL_FLOW_GROUP
