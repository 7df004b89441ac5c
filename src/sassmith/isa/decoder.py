"""Words to operations, losslessly: whatever the text would not bring back is added as hidden bits."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from itertools import compress, repeat
from operator import and_, not_
from typing import Any, TypeVar

from sassmith.isa.encoder import Encoder
from sassmith.isa.errors import InstructionError
from sassmith.isa.form import Form
from sassmith.isa.memo import Memo
from sassmith.isa.operation import HiddenBits, Operation, runs_of
from sassmith.isa.table_file import TableFile

Meaning = TypeVar("Meaning")


class Decoder:
    def __init__(self, file: TableFile, encoder: Encoder) -> None:
        self._file = file
        self._encoder = encoder
        self._columns: dict[Form, _ColumnDecoder] = {}

    def decode(self, word: int) -> Operation | None:
        """The word's operation, or None if the table has none."""
        word &= self._file.format.operation_mask
        return self.decode_all([word])[word]

    def decode_all(self, words: Iterable[int]) -> dict[int, Operation | None]:
        """The operation of each word, none of which has a control code. Many at once cost far less each."""
        found: dict[int, Operation | None] = dict.fromkeys(words)
        by_opcode, opcode_mask = defaultdict(list), self._file.format.opcode_mask
        for word in found:
            by_opcode[word & opcode_mask].append(word)
        for opcode, pending in by_opcode.items():
            for form in self._file.forms_at(opcode):
                if form not in self._columns:
                    self._columns[form] = _ColumnDecoder(form, self._encoder)
                pending = self._columns[form].decode(pending, found)
                if not pending:
                    break
            found.update(zip(pending, map(self.search, pending), strict=True))
        return found

    def search(self, word: int) -> Operation | None:
        """Finds what `decode` returns by trying each form in turn and assembling the result again."""
        for form in self._file.forms_at(word):
            if operation := form.decode(word):
                try:
                    return self._lossless(operation, word, form)
                except InstructionError:
                    return None
        return None

    def _lossless(self, operation: Operation, word: int, form: Form) -> Operation | None:
        assembled_by, assembled = self._encoder.encode(operation)
        if assembled == word:
            return operation
        operation = replace(operation, hidden=_hidden_bits(word, form, assembled, assembled_by))
        return operation if self._encoder.encode(operation)[1] == word else None


def _hidden_bits(word: int, form: Form, assembled: int, assembled_by: Form) -> HiddenBits:
    """The bits that set the word apart, but no register's, so that the line can still be edited."""
    differing = word ^ assembled
    groups = [*(choice.mask for choice in form.choices), *(slot.pattern_mask for slot in form.slots)]
    groups += [(1 << width) - 1 << low for low, width in runs_of(form.fixed_mask & ~assembled_by.fixed_mask)]
    mask = sum(group for group in groups if differing & group)
    mask |= differing & form.fixed_mask | (word ^ form.default) & form.hidden_mask
    return HiddenBits(mask, word & mask)


class _ColumnDecoder:
    """Decodes the words of one form that need no hidden bits, one operand of all the words at a time.

    Each step is a `map` of look-ups over a list, so no Python code runs for a word but its constructor.
    """

    def __init__(self, form: Form, encoder: Encoder) -> None:
        self._form = form
        self._encoder = encoder
        varying = form.operand_mask | form.guard_mask
        self._frame_mask = form.format.operation_mask & ~varying | form.fixed_mask | form.modifier_mask
        self._modifiers = Memo(self._modifiers_in)
        self._guards = Memo(form.decode_guard)

    def decode(self, words: list[int], found: dict[int, Operation | None]) -> list[int]:
        """Adds to `found` the words that are plainly of this form, and returns the others."""
        form = self._form
        modifiers = _column(words, self._frame_mask, self._modifiers)
        others = [word for word, names in zip(words, modifiers, strict=True) if names is None]
        if others:
            words = [word for word, names in zip(words, modifiers, strict=True) if names is not None]
            modifiers = [names for names in modifiers if names is not None]
        if not words:
            return others
        operands = [_column(words, slot.mask, slot.operands) for slot in form.slots]
        guards = _column(words, form.guard_mask, self._guards)
        refused = {
            word for column in operands if None in column for word in compress(words, map(not_, column))
        }
        for exclusion in form.exclusions:
            refused.update(
                compress(words, map(exclusion.codes.__contains__, map(and_, words, repeat(exclusion.mask))))
            )
        rows: list[Iterable[Any]] = [
            words,
            modifiers,
            zip(*operands, strict=True) if operands else repeat(()),
            guards,
        ]
        if refused:
            others += refused
            taken = [word not in refused for word in words]
            rows = [compress(each, taken) for each in rows]
        found.update(zip(rows[0], map(Operation, repeat(form.mnemonic), *rows[1:]), strict=True))
        return others

    def _modifiers_in(self, frame: int) -> tuple[str, ...] | None:
        """The modifiers of a word without its guard and operands, if they assemble to just those bits."""
        form = self._form
        names = None if (frame ^ form.default) & form.fixed_mask else form.decode_modifiers(frame)
        if names is None:
            return None
        forms = self._encoder.forms_for(form.mnemonic, names, form.shape)
        return names if forms and forms[0][0] is form and forms[0][1] & self._frame_mask == frame else None


def _column(words: list[int], mask: int, meanings: Memo[int, Meaning]) -> list[Meaning]:
    return list(map(meanings.__getitem__, map(and_, words, repeat(mask))))
