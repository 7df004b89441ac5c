"""Turns a kernel's instructions into bytes, and its labels into offsets."""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections.abc import Container, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import compress, count
from operator import attrgetter
from typing import NamedTuple

from sassmith.cubin.branches import relative_transfer
from sassmith.cubin.draft import BEFORE_SUFFIX, DEBUG_PREFIX
from sassmith.cubin.marks import is_exit, is_well_formed
from sassmith.cubin.padding import padding_after
from sassmith.cubin.relocations import addend_of, usual_type
from sassmith.diagnostics import Diagnostic, SassmithError
from sassmith.isa.codec import Codec
from sassmith.isa.control import Control
from sassmith.isa.errors import InstructionError
from sassmith.isa.field import Field
from sassmith.isa.form import Form
from sassmith.isa.memo import Memo
from sassmith.isa.operands import Integer, Memory, Relative, name_in
from sassmith.isa.operation import Operation
from sassmith.isa.reference import Reference, ReferencePart
from sassmith.program.container import Relocation
from sassmith.program.instruction import Instruction, Mark, MarkKind, Raw
from sassmith.program.kernel import END, Kernel
from sassmith.program.references import (
    diagnose,
    references_in,
    undefined_label,
    undefined_names,
    with_operand,
)
from sassmith.semantics import Transfer, properties_of
from sassmith.targets import Target

_IS_EXIT = Memo[str, bool](lambda mnemonic: is_exit(Instruction(Operation(mnemonic))))
_name_in = Memo(name_in).__getitem__


@dataclass
class Encoded:
    """A kernel's code as bytes, with the offsets that its metadata needs."""

    kernel: Kernel
    codec: Codec
    offsets: dict[str, int]
    """The offset of each label."""
    data: bytes = b""
    marked: list[tuple[int, Instruction]] = field(default_factory=list)
    """The exits and the instructions with marks, by offset."""
    relocations: list[Relocation] = field(default_factory=list)
    debug_offsets: dict[int, int] = field(default_factory=dict)
    debug_numbers: list[int] = field(default_factory=list)

    def end_of_function(self, offset: int) -> int:
        """Where the next subroutine after the offset starts, or the code ends."""
        later = bisect_right(self._starts, offset)
        return self._starts[later] if later < len(self._starts) else len(self.data)

    @cached_property
    def _starts(self) -> list[int]:
        return sorted(map(self.offset_of, self.kernel.subroutines))

    def instruction_at(self, offset: int) -> Instruction:
        """The instruction at the offset of a relocation or a mark."""
        position = self.codec.position_at(offset)
        assert position is not None
        return self.kernel.instructions[position]

    def offset_of(self, label: int | str) -> int:
        if isinstance(label, int):
            return label
        if label in self.offsets:
            return self.offsets[label]
        number = label.removeprefix(DEBUG_PREFIX).removesuffix(BEFORE_SUFFIX)
        if not label.startswith(DEBUG_PREFIX) or not (
            number.isascii() and number.isdigit() and len(number) < 20
        ):
            error = undefined_label(label, self.offsets)
            raise SassmithError(
                Diagnostic(f"{error.message} in {self.kernel.name}", self.kernel.location, error.help)
            )
        # When a marked instruction is deleted, the next one that debug data knows stands in for it.
        later = bisect_left(self.debug_numbers, int(number))
        if later == len(self.debug_numbers):
            address = self.codec.address_of(max(len(self.kernel.instructions) - 1, 0))
        else:
            address = self.debug_offsets[self.debug_numbers[later]]
        if label.endswith(BEFORE_SUFFIX):
            return self.codec.size_of(self.codec.position_at(address) or 0)
        return address


class _Branch(NamedTuple):
    """An operation whose word differs from place to place only in the distance to a label."""

    label: str
    word: int
    form: Form
    distance: Field

    def word_at(self, offset: int, labels: Mapping[str, int]) -> int | None:
        """The branch's word at this offset, or None if the distance needs another form or does not fit."""
        target = labels.get(self.label)
        bits = None if target is None else self.distance.write(target - offset)
        if bits is None:
            return None
        word = self.word & ~self.distance.mask | bits
        return None if self.form.excludes(word) else word


class KernelEncoder:
    """Encodes the kernels of one program, each operation once, and gathers all their errors."""

    def __init__(self, target: Target, symbols: Container[str]) -> None:
        self.errors: list[Diagnostic] = []
        self._target = target
        self._table = target.table
        self._codec = target.codec
        self._conventions = target.cubin
        self._symbols = symbols
        self._words = Memo(self._word_anywhere, 1 << 22)
        self._controls = Memo(self._control_bits)
        self._branches: dict[Operation | Raw, _Branch] = {}
        self._resolved: dict[Operation, int] = {}
        self._relative: dict[tuple[str, tuple[str, ...], int, int], bool] = {}

    def encode(self, kernel: Kernel) -> Encoded:
        codec = self._codec
        padding = padding_after(kernel.instructions, self._target) if kernel.padded else []
        instructions = [*kernel.instructions, *padding]
        offsets = {label: codec.size_of(position) for label, position in kernel.label_positions().items()}
        code = Encoded(kernel, codec, offsets | {END: codec.size_of(len(instructions))})
        self._check_labels(kernel)
        words = self._words.of_each(map(attrgetter("operation"), instructions))
        controls = self._controls.of_each(map(attrgetter("control"), instructions))
        encodings = [
            self._encode_in_place(code, position, instruction, word, control)
            if word is None or control is None or instruction.marks
            else word | control
            for position, instruction, word, control in zip(count(), instructions, words, controls)
        ]
        code.data = codec.join(encodings)
        code.debug_numbers = sorted(code.debug_offsets)
        self._check_pins(code)
        return code

    def _control_bits(self, control: Control | None) -> int | None:
        """None for a control code that is missing, or that the target does not have."""
        try:
            return self._codec.control_bits(control) if control else None
        except InstructionError:
            return None

    def _word_anywhere(self, operation: Operation | Raw) -> int | None:
        """The word of an operation whose place does not matter. None for the others, and for errors."""
        if isinstance(operation, Raw):
            return operation.word
        if _IS_EXIT[operation.mnemonic] or any(map(_name_in, operation.operands)):
            return None
        try:
            return self._table.encoder.encode(operation)[1]
        except InstructionError:
            return None

    def _encode_in_place(
        self, code: Encoded, position: int, instruction: Instruction, word: int | None, control: int | None
    ) -> int:
        """The encoding of an instruction that is an exit, has a mark or a name, or is wrong."""
        offset = self._codec.address_of(position)
        if word is None and (branch := self._branches.get(instruction.operation)):
            word = branch.word_at(offset, code.offsets)
        try:
            if word is None or instruction.marks:
                word = self._encode(code, offset, instruction, word)
            if instruction.control is None:
                raise InstructionError(
                    "this instruction has no control code",
                    help=f"write one before it, such as {self._codec.cautious}",
                )
            if control is None:
                control = self._codec.control_bits(instruction.control)
        except InstructionError as error:
            self.errors.append(diagnose(code.kernel, position, error))
            return 0
        return word | control

    def _encode(self, code: Encoded, offset: int, instruction: Instruction, known: int | None) -> int:
        operation = instruction.operation
        exits = is_exit(instruction)
        for mark in instruction.marks:
            self._follow(code, offset, mark)
        references = references_in(operation) if known is None and isinstance(operation, Operation) else ()
        if references or instruction.marks:
            for error in undefined_names(instruction, code.offsets, self._symbols):
                raise error
        if exits or instruction.marks:
            code.marked.append((offset, instruction))
        if known is not None:
            return known
        assert isinstance(operation, Operation), "a raw word is known"
        resolved = operation
        for index, reference in references:
            resolved = self._resolve(code, offset, instruction, resolved, index, reference)
        word = self._resolved.get(resolved) or self._resolved.setdefault(
            resolved, self._table.encode(resolved)
        )
        if len(references) == 1:
            index, reference = references[0]
            if type(resolved.operands[index]) is Relative and not reference.addend:
                form = self._table.form_of(resolved)
                self._branches[operation] = _Branch(reference.name, word, form, form.slots[index].fields[0])
        return word

    def _takes_relative(self, operation: Operation, index: int) -> bool:
        form = (operation.mnemonic, operation.modifiers, len(operation.operands), index)
        if form not in self._relative:
            self._relative[form] = self._table.takes_relative(operation, index)
        return self._relative[form]

    def _follow(self, code: Encoded, offset: int, mark: Mark) -> None:
        if not is_well_formed(mark):
            raise InstructionError(f"the mark .{mark.kind} has the wrong values")
        match mark:
            case Mark(MarkKind.DEBUG, (int(number),)):
                code.debug_offsets.setdefault(number, offset)
            case Mark(MarkKind.RELOCATION, (int(kind), str(symbol))):
                code.relocations.append(Relocation(offset, kind, symbol))
            case Mark(MarkKind.RELOCATION, (int(kind), str(symbol), int() | str() as addend)):
                code.relocations.append(Relocation(offset, kind, symbol, addend))

    def _resolve(
        self,
        code: Encoded,
        offset: int,
        instruction: Instruction,
        operation: Operation,
        index: int,
        reference: Reference,
    ) -> Operation:
        operand = operation.operands[index]
        plain = reference.part is ReferencePart.WHOLE and not reference.label
        target = code.offsets.get(reference.name)
        relative = operand is reference and self._takes_relative(operation, index)
        if relative or relative_transfer(operation) is Transfer.INDIRECT_BRANCH:
            if target is None or not plain:
                raise InstructionError(f"{operation.name} takes a label of its own kernel", operand=index)
            distance = target + reference.addend - offset
            operand = Relative(distance) if relative else Integer(distance - self._codec.branch_origin)
        else:
            if target is not None and reference.name != code.kernel.name:
                if not plain or properties_of(operation).is_absolute:
                    whole = Reference(code.kernel.name, reference.part, label=reference.name)
                    raise InstructionError(
                        f"the label {reference.name} is only an offset, not an address",
                        help=f"for its address write {whole}",
                        operand=index,
                    )
                value = target + reference.addend
            else:
                value = 0
                mark = instruction.mark(MarkKind.RELOCATION_TYPE)
                kind = mark.values[0] if mark else usual_type(operation, index, reference, self._conventions)
                assert isinstance(kind, int)
                code.relocations.append(
                    Relocation(offset, kind, reference.name, addend_of(reference, self._conventions))
                )
            operand = replace(operand, offset=value) if isinstance(operand, Memory) else Integer(value)
        return with_operand(operation, index, operand)

    def _check_labels(self, kernel: Kernel) -> None:
        seen = {kernel.name, END}
        for position in compress(count(), map(attrgetter("labels"), kernel.instructions)):
            for label in kernel.instructions[position].labels:
                if label in seen:
                    error = InstructionError(f"the label {label} is defined twice", help="rename one of them")
                    self.errors.append(diagnose(kernel, position, error))
                seen.add(label)

    def _check_pins(self, code: Encoded) -> None:
        for offset, instruction in code.marked if code.kernel.pinned else ():
            mark = instruction.mark(MarkKind.OFFSET)
            if mark and mark.values != (offset,):
                error = InstructionError(
                    f"this instruction moved from {mark.values[0]:#x}, but {code.kernel.pinned}",
                    help="edit in place, or delete the kernel's .pinned line if the move is safe",
                )
                self.errors.append(diagnose(code.kernel, self._codec.position_at(offset) or 0, error))
                return
