"""Operations to words. Anything that does not fit is refused."""

from __future__ import annotations

from dataclasses import replace
from operator import getitem

from sassmith.isa.errors import InstructionError
from sassmith.isa.explain import why_no_form
from sassmith.isa.form import Form
from sassmith.isa.memo import Memo
from sassmith.isa.operands import ZERO, Memory, Operand
from sassmith.isa.operation import Operation
from sassmith.isa.shapes import Shape, ShapeLayout, find_layout, shape_of_operation
from sassmith.isa.slot import shape_of
from sassmith.isa.table_file import TableFile

_SHAPES = Memo(shape_of)


class Encoder:
    def __init__(self, file: TableFile) -> None:
        self._file = file
        self._fitting: dict[tuple[object, ...], list[tuple[Form, int]]] = {}
        self._layouts: dict[Shape, ShapeLayout | None] = {}

    def layout(self, operation: Operation) -> ShapeLayout | None:
        shape = shape_of_operation(operation)
        try:
            return self._layouts[shape]
        except KeyError:
            return self._layouts.setdefault(shape, find_layout(operation, self._forms_for(operation)))

    def encode(self, operation: Operation) -> tuple[Form, int]:
        """The most used form that takes the operation, and the word that it makes."""
        if layout := self.layout(operation):
            form, word, numbers = layout
            try:
                return form, sum(
                    map(getitem, numbers, operation.operands), word | form.guard_codes[operation.guard]
                )
            except InstructionError:
                pass  # another form may take these numbers
        return self.search(operation)

    def search(self, operation: Operation) -> tuple[Form, int]:
        """Finds what `encode` returns by trying each form in turn."""
        errors = []
        excluded = []
        for form, word in self._forms_for(operation):
            try:
                word = _fill(form, word, operation)
            except InstructionError as error:
                errors.append(error)
                continue
            if not form.excludes(word):
                return form, word
            excluded.append((form, word))
        for form, word in excluded:
            if self._is_printed_shorter(form, word):
                return form, word
        if excluded:
            raise InstructionError(
                f"{operation.name} does not take this combination of operands and modifiers",
                help="each is legal alone: change one",
            )
        if errors:
            furthest = max(errors, key=lambda error: -1 if error.operand is None else error.operand)
            raise self._with_longer_form(furthest, operation)
        raise why_no_form(operation, self._file)

    def _with_longer_form(self, error: InstructionError, operation: Operation) -> InstructionError:
        """Before sm_70 an immediate has 20 bits, and an opcode that takes 32 has a name of its own."""
        longer = replace(operation, mnemonic=f"{operation.mnemonic}32I")
        if not self._forms_for(longer):
            return error
        try:
            self.search(longer)
        except InstructionError:
            return error
        return InstructionError(error.message, help=f"{longer.name} takes all 32 bits", operand=error.operand)

    def with_followers(self, operation: Operation) -> Operation:
        """The operation with `Form.with_followers` applied, which stand-in registers need to be encoded."""
        for form, _ in self._forms_for(operation)[:1]:
            return replace(operation, operands=form.with_followers(operation.operands))
        return operation

    def forms_for(
        self, mnemonic: str, modifiers: tuple[str, ...], shape: tuple[str, ...]
    ) -> list[tuple[Form, int]]:
        """The forms with this shape that take the modifiers, most used first, each with its word so far."""
        fitting = self._fitting.get((mnemonic, modifiers, shape))
        if fitting is None:
            fitting = self._fitting[mnemonic, modifiers, shape] = []
            for form in map(self._file.form, self._file.by_mnemonic.get(mnemonic, ())):
                if form.shape == shape and (word := form.encode_modifiers(modifiers)) is not None:
                    fitting.append((form, word))
        return fitting

    def _forms_for(self, operation: Operation) -> list[tuple[Form, int]]:
        return self.forms_for(
            operation.mnemonic, operation.modifiers, (*_SHAPES.of_each(operation.operands),)
        )

    def _is_printed_shorter(self, form: Form, word: int) -> bool:
        """Whether the word is legal, only spelled without an operand such as PT or the RZ of `[RZ+0x10]`."""
        written = replace(form, exclusions=()).decode(word)
        assert written is not None
        for other in self._file.forms_at(word):
            if printed := other.decode(word):
                operands = map(_without_zero_base, written.operands)
                return (printed.mnemonic, printed.modifiers) == (written.mnemonic, written.modifiers) and all(
                    _without_zero_base(operand) in operands for operand in printed.operands
                )
        return False


def _fill(form: Form, word: int, operation: Operation) -> int:
    word |= form.encode_guard(operation.guard) | form.encode_operands(operation.operands)
    if operation.hidden is None:
        return word
    changed = word & ~operation.hidden.mask | operation.hidden.value
    unrestricted = replace(form, exclusions=())
    is_outside = operation.hidden.mask & ~form.format.operation_mask
    if is_outside or unrestricted.decode(changed) != unrestricted.decode(word):
        raise InstructionError(
            f"{operation.hidden} would change what the rest of the line says",
            help="delete it, or the bits in it that an operand, a modifier or the control code decides",
            operand=len(operation.operands),
        )
    return changed


def _without_zero_base(operand: Operand) -> Operand:
    if isinstance(operand, Memory) and operand.base and operand.base.index == ZERO:
        return replace(operand, base=None)
    return operand
