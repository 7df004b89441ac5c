"""A target's instruction table: words to operations and back, and what each reads and writes."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache
from pathlib import Path

from sassmith.isa.accesses import AccessFinder
from sassmith.isa.decoder import Decoder
from sassmith.isa.effects import Access
from sassmith.isa.encoder import Encoder
from sassmith.isa.errors import InstructionError
from sassmith.isa.form import Form
from sassmith.isa.memo import Memo
from sassmith.isa.operands import Integer, Memory, Operand, Relative, name_in
from sassmith.isa.operation import Operation
from sassmith.isa.reference import Reference
from sassmith.isa.table_file import TableFile
from sassmith.isa.word import WordFormat

__all__ = ["Access", "Table", "read_table", "table_path"]


class Table:
    def __init__(self, text: str, format: WordFormat, lacks: frozenset[str]) -> None:
        self._file = TableFile(text, format, lacks)
        self.encoder = Encoder(self._file)
        self.decoder = Decoder(self._file, self.encoder)
        self.decode = self.decoder.decode
        self.with_followers = self.encoder.with_followers
        self.finder = AccessFinder(self._file, self.encoder.layout, self._locate)
        self.accesses: Callable[[Operation], tuple[Access, ...]] = Memo(self.finder.find).__getitem__
        """The registers that an operation reads and writes, its guard included. Answers are remembered.

        Raises InstructionError for an operation that cannot be encoded.
        """

    def forms(self, mnemonic: str | None = None) -> Iterator[Form]:
        """All forms, or one mnemonic's, the most used first."""
        numbers = range(len(self._file)) if mnemonic is None else self._file.by_mnemonic.get(mnemonic, [])
        return map(self._file.form, numbers)

    def encode(self, operation: Operation) -> int:
        """The word, with no control code. Labels and symbols must have been replaced by numbers."""
        return self.encoder.encode(operation)[1]

    def form_of(self, operation: Operation) -> Form:
        return self._locate(operation)[0]

    def takes(self, operation: Operation) -> bool:
        """Whether the operation can be encoded, once its labels and symbols have numbers."""
        try:
            self._locate(operation)
        except InstructionError:
            return False
        return True

    def takes_labels(self, mnemonic: str) -> bool:
        """Whether any form of the mnemonic has an operand that is counted from the instruction."""
        return any(slot.shape == "label" for form in self.forms(mnemonic) for slot in form.slots)

    def takes_relative(self, operation: Operation, position: int) -> bool:
        """Whether a label in this place is counted from the instruction, rather than being a plain number."""
        count = len(operation.operands)
        return any(
            len(form.shape) == count
            and form.shape[position] == "label"
            and form.encode_modifiers(operation.modifiers) is not None
            for form in self.forms(operation.mnemonic)
        )

    def _locate(self, operation: Operation) -> tuple[Form, int]:
        return self.encoder.encode(self.with_numbers(operation))

    def with_numbers(self, operation: Operation) -> Operation:
        """Stand-ins for labels and symbols, whose values decide neither the form nor the registers."""

        def number_for(position: int, operand: Operand) -> Operand:
            if isinstance(operand, Reference):
                return Relative(0) if self.takes_relative(operation, position) else Integer(0x10)
            if isinstance(operand, Memory) and isinstance(operand.offset, Reference):
                return replace(operand, offset=0x10)
            return operand

        if not any(map(name_in, operation.operands)):
            return operation
        operands = tuple(number_for(position, operand) for position, operand in enumerate(operation.operands))
        return replace(operation, operands=operands)


def table_path(name: str) -> Path:
    return Path(__file__).with_name("tables") / f"{name}.table"


@cache
def read_table(name: str, format: WordFormat, lacks: frozenset[str] = frozenset()) -> Table:
    """The table of this name, without the mnemonics in `lacks`. A target's own is `Target.table`."""
    return Table(table_path(name).read_text(encoding="utf-8"), format, lacks)
