"""Portable operations in the text: a line such as `mad.u32 d, a, b, c` becomes the target's instructions."""

from __future__ import annotations

from dataclasses import replace

from sassmith.isa.errors import InstructionError
from sassmith.isa.operands import Register, RegisterFile
from sassmith.isa.operation import Operation
from sassmith.program.instruction import Instruction, SourceLine
from sassmith.program.kernel import Kernel
from sassmith.rules.portable import expand, operand_letters, with_descriptor_load
from sassmith.targets import Target
from sassmith.text.kernel_reader import KernelReader


class Expander:
    """Adds the operations of one kernel, and the registers and labels that they need."""

    def __init__(self, reader: KernelReader, target: Target) -> None:
        self._reader, self._target = reader, target
        self._descriptor: Register | None = None
        self._line = 0

    def add(self, written: Operation, source: SourceLine | None, line: int) -> None:
        """The operation is as it was parsed, in capitals."""
        reader, self._line = self._reader, line
        types = tuple(each.lower() for each in written.modifiers)
        operation = replace(written, mnemonic=written.mnemonic.lower(), modifiers=types)
        self._check_pairs(operation)
        for each in expand(operation, self._target, self):
            if isinstance(each, str):
                reader.pending += (each,)
            else:
                reader.naming.append(len(reader.instructions))
                reader.instructions.append(Instruction(each, None, reader.pending, (), source, line=line))
                reader.pending = ()

    def finish(self, kernel: Kernel) -> Kernel:
        return (
            with_descriptor_load(kernel, self._descriptor, self._target, self) if self._descriptor else kernel
        )

    def _check_pairs(self, operation: Operation) -> None:
        letters = operand_letters((operation.mnemonic, *operation.modifiers))
        for position, (letter, operand) in enumerate(zip(letters, operation.operands, strict=False)):
            if letter.isupper() and isinstance(operand, Register):
                for variable in self._reader.names.variables.values():
                    if operand.index == variable.index + variable.width - 1:
                        name = variable.spell(variable.width - 1)
                        message = f"{operation.name} takes 64 bits here, but {name} has only 32"
                        raise InstructionError(message, help="declare it with .reg.64", operand=position)

    def new_register(self, name: str, file: RegisterFile, width: int) -> Register:
        return Register(file, self._reader.names.temporary(name, file, width).index)

    def new_label(self, name: str) -> str:
        label = f"{name}#{self._line}"
        while label in self._reader.labels:
            label += "#"
        self._reader.define(label, self._line, (0, 0))
        return label

    def global_descriptor(self) -> Register:
        self._descriptor = self._descriptor or self.new_register("descriptor", RegisterFile.UNIFORM, 2)
        return self._descriptor
