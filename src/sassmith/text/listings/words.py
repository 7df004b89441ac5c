"""Finds the word of each instruction of a passage, and holds the text against the words that it shows."""

from __future__ import annotations

import re
import struct
from dataclasses import replace
from functools import cached_property, lru_cache
from itertools import count

from sassmith.diagnostics import Diagnostic, SassmithError
from sassmith.isa.control import Control
from sassmith.isa.errors import InstructionError
from sassmith.isa.fermi_spelling import in_new_words, with_new_operands
from sassmith.isa.operands import (
    Integer,
    Keyword,
    Memory,
    NotANumber,
    Operand,
    Real,
    Register,
    RegisterFile,
    Relative,
    name_in,
)
from sassmith.isa.operation import Operation
from sassmith.isa.reference import Reference
from sassmith.isa.respelling import in_current_spelling
from sassmith.isa.syntax import locate, parse_operation
from sassmith.program.kernel import Listing
from sassmith.program.references import with_operand
from sassmith.targets import Target
from sassmith.text.case import UNUSUAL, in_usual_case
from sassmith.text.colon_codes import DECIMAL_FROM_ZERO, HEXADECIMAL_FROM_ONE
from sassmith.text.lines import MOST_ERRORS, check_brackets
from sassmith.text.listings.reader import Passage, Printed, label_for

_NAN = re.compile(r"([-+]?)\b[QS]NAN\b")
_NANS = {False: (0x7FC00000, 0x7FF80000, 0x7FFF), True: (0xFFC00000, 0xFFF80000, 0xFFFF)}
"""Stand-ins for a positive and a negative NaN: in a float, the top half of a double, and a half."""
_DEMANGLED = re.compile(r"`\(((?!\()[^`]*[(<][^`]*)\)$")
_DISTANCE = re.compile(r"`\(\(\(([\w.$]+) - \.\) - 0x(?:8|10)\)\)")
"""In relocatable code nvdisasm spells out an indirect branch's distance to the start of its function."""
_HIDDEN_BANK = re.compile(r"(?<![\w\]])c(?=\[[^\]]*`)")
_HALF_BITS = 64
_FIRST_DESCRIPTOR = 4
_WRONG_TEXT = "name the listing's own target; or to edit the code, edit what `sassmith dis` makes of it"


class PassageWords:
    """The encodings of a passage, and what had to be assumed to get them. Errors are raised all at once."""

    def __init__(self, passage: Passage, listing: Listing, target: Target) -> None:
        self._passage, self._listing, self._target = passage, listing, target
        self._codec, self._table = target.codec, target.table
        self._descriptor: Register | None = None
        self.encodings: list[int] = []
        self.references: list[tuple[int, int, Operand]] = []
        """The operands that name something outside the passage, each after its position and its index."""
        self.without_control: set[int] = set()
        """The positions whose control code the text does not give."""
        self.assumed_descriptors: list[int] = []
        """The lines of the accesses whose descriptor the text hides."""
        errors: list[Diagnostic] = []
        for position, printed in enumerate(passage.instructions):
            try:
                self.encodings.append(self._in_own_layout(position, self._encoding(position, printed)))
            except InstructionError as error:
                start, end = (printed.row.column + each for each in locate(printed.row.text, error))
                errors.append(Diagnostic(error.message, listing.locate(printed.line, start, end), error.help))
                if len(errors) == MOST_ERRORS or printed.halves:
                    break
        if errors:
            raise SassmithError(errors)

    @cached_property
    def is_anchored(self) -> bool:
        """Whether offsets in the function are known. A compiled kernel first loads its stack pointer."""
        loads = _constant_register(self._passage.instructions[0].row.text, self._target.constants.stack_top)
        return self._passage.is_anchored or bool(loads)

    @property
    def has_prologue(self) -> bool:
        """Whether the code loads the stack pointer. On sm_87 other instructions come before that."""
        offset = self._target.constants.stack_top
        return any(_constant_register(each.row.text, offset) for each in self._passage.instructions)

    def _encoding(self, position: int, printed: Printed) -> int:
        control = _control(printed.row.code, self._target) if printed.row.code else None
        encoding = self._whole_encoding(position, printed)
        is_whole = encoding is not None
        if encoding is not None:
            if control and control != (held := self._codec.control_of(encoding)):
                raise InstructionError(f"the hexadecimal words of this line say {held}", help=_WRONG_TEXT)
        else:
            if control is None:
                self.without_control.add(position)
            # With the control code of padding, the NOPs after a function are known for what they are.
            encoding = self._encode(position, printed) | self._codec.control_bits(control or self._codec.idle)
            if printed.halves:
                encoding = encoding >> _HALF_BITS << _HALF_BITS | printed.halves[0]
        if printed.halves:
            self._compare(position, printed, encoding, is_whole=is_whole)
        return encoding

    def _whole_encoding(self, position: int, printed: Printed) -> int | None:
        """The encoding, if the listing's words hold all of it."""
        if not self._target.is_pre_volta:
            return printed.halves[0] | printed.halves[1] << _HALF_BITS if printed.halves[1:] else None
        if printed.control_word is None or not printed.halves:
            return None
        position += self._passage.start
        before = next(
            n for n in count() if self._codec.address_of(position - n) != self._codec.size_of(position - n)
        )
        try:
            group = self._codec.split(
                struct.pack(f"<Q{8 * before}xQ", printed.control_word, printed.halves[0])
            )
        except SassmithError as error:
            message = f"this does not seem to be code for {self._target.name}: {error.diagnostics[0].message}"
            raise InstructionError(message, help=_WRONG_TEXT) from None
        return int.from_bytes(group[-1], "little")

    def _goal(self, position: int, distance: Relative) -> int:
        """The position in the passage to which a distance leads. It may lie outside."""
        codec, start = self._codec, self._passage.start
        offset = codec.address_of(start + position) + distance.offset
        goals = (codec.position_at(offset), codec.count_in(offset), -1)
        return next(each for each in goals if each is not None) - start

    def _in_own_layout(self, position: int, encoding: int) -> int:
        """The encoding with its distances for a function that starts with the passage.

        Control words then fall between other instructions than in the listing.
        """
        codec = self._codec
        operation = self._table.decode(codec.word_of(encoding)) if self._target.is_pre_volta else None
        if (
            operation is None
            or not operation.operands
            or not isinstance(last := operation.operands[-1], Relative)
        ):
            return encoding
        distance = Relative(codec.size_of(self._goal(position, last)) - codec.address_of(position))
        return codec.encode(with_operand(operation, -1, distance), codec.control_of(encoding))

    def _encode(self, position: int, printed: Printed) -> int:
        operation = self._read(position, printed)
        for index, operand in enumerate(operation.operands):
            if name_in(operand):
                self.references.append((position, index, operand))
                self._listing.unknown_values.add(printed.line)
        operation = self._with_descriptor(self._table.with_numbers(operation), printed)
        if "NAN" not in printed.row.text or not _NAN.search(printed.row.text):
            return self._table.encode(operation)
        self._listing.unknown_values.add(printed.line)
        *others, last = (_with_nans(operation, choice) for choice in range(len(_NANS[False])))
        for candidate in others:
            try:
                return self._table.encode(candidate)
            except InstructionError:
                continue  # the operand has another format
        return self._table.encode(last)

    def _read(self, position: int, printed: Printed) -> Operation:
        """The operation, with a distance for each label and address that lies at a known place."""
        text = printed.row.text
        operation = in_current_spelling(parse_listed(text), self._table)
        if self._target.is_pre_volta and (printed.row.is_old or not self._table.takes(operation)):
            newer = with_new_operands(operation)
            operation = newer if self._table.takes(newer) else operation
        if _DISTANCE.search(text) and self.is_anchored:
            return with_operand(
                operation, -1, Integer(-self._codec.size_of(self._passage.start + position + 1))
            )
        if self._table.takes_labels(operation.mnemonic) and operation.operands:
            index, last = len(operation.operands) - 1, operation.operands[-1]
            if self._table.takes_relative(operation, index):
                if isinstance(last, Keyword):  # Triton writes a label without quotes
                    last = Reference(text.replace(",", " ").split()[-1])
                return with_operand(operation, index, self._distance(position, last))
        return operation

    def _distance(self, position: int, operand: Operand) -> Operand:
        passage, codec = self._passage, self._codec
        if isinstance(operand, Integer):
            is_absolute = passage.base and operand.value > passage.base // 2
            if not is_absolute and not self.is_anchored:
                return Reference(f".L_at_{operand.value:x}".replace("-", "_"))
            offset = operand.value - (passage.base if is_absolute else 0)
            return Relative(offset - codec.address_of(passage.start + position))
        if isinstance(operand, Reference) and operand.name in passage.labels and not operand.label:
            offset = codec.size_of(passage.start + passage.labels[operand.name]) + operand.addend
            return Relative(offset - codec.address_of(passage.start + position))
        return operand

    def _with_descriptor(self, operation: Operation, printed: Printed) -> Operation:
        """The operation with the descriptor that nvdisasm hides before sm_90: the one last loaded."""
        offset = self._target.constants.descriptor
        if offset is None:
            return operation
        self._descriptor = _constant_register(printed.row.text, offset, "UR") or self._descriptor
        for index, operand in enumerate(operation.operands):
            if _lacks_descriptor(operand):
                assert isinstance(operand, Memory)
                selector = self._descriptor or self._first_descriptor
                described = with_operand(operation, index, replace(operand, space="desc", selector=selector))
                if self._table.takes(described):
                    self.assumed_descriptors.append(printed.line)
                    return described
        return operation

    @cached_property
    def _first_descriptor(self) -> Register:
        """The first register into which the passage loads the descriptor, or else one that it never names."""
        texts = [each.row.text for each in self._passage.instructions]
        loads = (_constant_register(text, self._target.constants.descriptor or 0, "UR") for text in texts)
        named = {int(number) // 2 for number in re.findall(r"\bUR(\d{1,3})", " ".join(texts))}
        free = next(pair for pair in range(_FIRST_DESCRIPTOR // 2, 1000) if pair not in named)
        return next(filter(None, loads), None) or Register(RegisterFile.UNIFORM, 2 * free)

    def _compare(self, position: int, printed: Printed, encoding: int, *, is_whole: bool) -> None:
        held = self._table.decode(self._codec.word_of(encoding))
        if held is None and is_whole:
            return  # it becomes a .raw word, of which nothing is claimed
        if held and printed.row.text == self._codec.spell(held):
            return
        try:
            written = self._read(position, printed)
        except InstructionError:
            written = None
        if held and written and self._lead_to_one_place(position, written, held):
            written = with_operand(written, -1, held.operands[-1])
        if not (held and written and self._agree(written, held)):
            said = f"`{held}`" if held else "something else"
            raise InstructionError(
                f"on {self._target.name} the hexadecimal words of this line say {said}",
                help=_WRONG_TEXT,
                span=(0, len(printed.row.text)),
            )
        if any(map(name_in, written.operands)) and not any(
            isinstance(each, Relative) for each in held.operands
        ):
            self._listing.unknown_values.add(printed.line)  # a relocation

    def _lead_to_one_place(self, position: int, written: Operation, held: Operation) -> bool:
        """A branch may name an instruction or the control word before it, and a label stands for both."""
        ends = [each for operation in (written, held) for each in operation.operands[-1:]]
        goals = [self._goal(position, each) for each in ends if isinstance(each, Relative)]
        return len(goals) == 2 and goals[0] == goals[1] >= 0

    def _agree(self, written: Operation, held: Operation) -> bool:
        same_head = replace(written, operands=held.operands, hidden=held.hidden) == held
        same_count = len(written.operands) == len(held.operands)
        if same_head and same_count and all(map(_shows, written.operands, held.operands)):
            return True
        try:
            # A number may be spelt in several ways, and an operand that is always the same may be left out.
            # The word holds 0 for a symbol.
            operands = tuple(Integer(0) if isinstance(each, Reference) else each for each in written.operands)
            encoded = self._table.encode(self._table.with_numbers(replace(written, operands=operands)))
            return encoded == self._table.encode(replace(held, hidden=None))
        except InstructionError:
            return False


def _control(code: str, target: Target) -> Control:
    try:
        if code.startswith("["):
            return target.codec.parse_control(re.sub(r"^\[[R-]{4}:", "[", code))
        control = (HEXADECIMAL_FROM_ONE if target.is_pre_volta else DECIMAL_FROM_ZERO).read(code)
        target.codec.control_bits(control)
        return control
    except InstructionError as error:
        raise InstructionError(error.message, help=error.help) from None


@lru_cache(maxsize=1 << 14)
def parse_listed(text: str) -> Operation:
    """The operation in a text of nvdisasm's. A NaN has the bits 0 or 1, which give its sign."""
    check_brackets(text)
    plain = _DEMANGLED.sub(lambda name: f"`({label_for(name[1])})", _DISTANCE.sub(r"`(\1)", text))
    plain = _HIDDEN_BANK.sub("c[0x4]", in_new_words(plain))
    plain = _NAN.sub(lambda nan: f"NAN({int(nan[1] == '-'):#x})", plain)
    try:
        operation = parse_operation(in_usual_case(plain, ()) if UNUSUAL.search(plain) else plain)
    except InstructionError as error:
        span = error.span if plain == text else None
        raise InstructionError(error.message, help=error.help, span=span) from None
    return operation


def _constant_register(text: str, offset: int, file: str = "R") -> Register | None:
    """The register of an instruction that does nothing but copy this word of the driver's constants."""
    if f"[{offset:#x}]" not in text:
        return None
    found = re.fullmatch(rf"[\w.]+\s+{file}(\d{{1,3}}),(?:\s*RZ,)*\s*c ?\[0x0\] ?\[{offset:#x}\]", text)
    return Register(RegisterFile(file), int(found[1])) if found else None


def _lacks_descriptor(operand: Operand) -> bool:
    if not isinstance(operand, Memory) or operand.space or operand.uniform or not operand.base:
        return False
    return operand.base.style.suffix == ".64"


def _with_nans(operation: Operation, choice: int) -> Operation:
    operands = (
        replace(each, bits=_NANS[bool(each.bits)][choice]) if isinstance(each, NotANumber) else each
        for each in operation.operands
    )
    return replace(operation, operands=tuple(operands))


def _shows(written: Operand, held: Operand) -> bool:
    """Whether nvdisasm prints the one for the other: it hides descriptors, relocations and a NaN's bits."""
    if isinstance(written, Reference):
        return isinstance(held, Integer | Relative)
    if isinstance(written, NotANumber) and isinstance(held, NotANumber) and written.bits < 2:
        sign = 15 if held.bits < 1 << 16 else 31
        return written == replace(held, bits=held.bits >> sign)
    if isinstance(written, Memory) and isinstance(held, Memory):
        if isinstance(written.offset, Reference):
            held = replace(held, offset=written.offset, selector=written.selector)
        if not written.space and held.space == "desc":
            held = replace(held, space="", selector=None)
    if isinstance(written, Integer | Real) and isinstance(held, Integer | Real):
        return str(written) == str(held)
    return written == held
