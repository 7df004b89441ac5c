"""A module as the driver would load it: code with addresses, variables in memory, and constant banks."""

from __future__ import annotations

import re
from collections.abc import Iterable
from copy import copy
from dataclasses import replace

import numpy as np

from sassmith.diagnostics import SassmithError
from sassmith.emulator.faults import InstructionPlace
from sassmith.emulator.memory import Allocation, GlobalMemory
from sassmith.isa.operands import Integer, Memory, Operand, Relative
from sassmith.isa.operation import Operation
from sassmith.isa.reference import Reference, ReferencePart
from sassmith.program.container import LabelAddress, Relocation, Section, SectionRole
from sassmith.program.instruction import MarkKind
from sassmith.program.kernel import END, Kernel, Program
from sassmith.program.references import references_in, with_operand
from sassmith.semantics import Transfer, properties_of
from sassmith.semantics.values import Unmodelled
from sassmith.targets import load_target

_CODE, _FUNCTION_BITS = 0x10_0000_0000, 24
"""Functions lie this far apart from this address up, and those that the module only names follow its own."""
_PRE_VOLTA_CODE = 1 << _FUNCTION_BITS
"""There a function pointer has 32 bits, so functions lie only as far apart as their sizes need."""
_BANK = re.compile(r"\.nv\.constant(\d+)")
_ADDRESS_RELOCATIONS = (2, 4, 102, 103)
"""The types that put 64 bits of an address in data."""
OWN_BANK, VARIABLES_BANK = 2, 3


class Executable:
    """The variables keep their values from one launch to the next."""

    def __init__(self, program: Program) -> None:
        self.target = program.target
        self.codec = load_target(program.target).codec
        self.is_pre_volta = load_target(program.target).is_pre_volta
        self.functions = program.kernels
        self._start, self._bits = _CODE, _FUNCTION_BITS
        if self.is_pre_volta:
            sizes = (self.codec.size_of(len(each.instructions)) for each in program.kernels)
            self._start, self._bits = _PRE_VOLTA_CODE, (2 * max(sizes, default=0) + 0x1000).bit_length()
        self.memory = GlobalMemory()
        self._numbers = {kernel.name: number for number, kernel in enumerate(program.kernels)}
        self._labels: dict[str, dict[str, int]] = {}
        container = program.container
        self._sections = {section.name: section for section in container.sections} if container else {}
        self._symbols = {symbol.name: symbol for symbol in container.symbols} if container else {}
        self._externals = [
            name for name, each in self._symbols.items() if each.type == "function" and not each.section
        ]
        self._data = {name: self._allocate(each) for name, each in self._sections.items() if _is_loaded(each)}
        self.banks = {
            int(bank[1]): data for name, data in self._data.items() if (bank := _BANK.fullmatch(name))
        }
        for section in self._sections.values():
            if section.role is SectionRole.RELOCATIONS and section.info in self._data:
                self._relocate(self._data[str(section.info)], section)

    def with_function(self, function: Kernel) -> Executable:
        """The executable with other code for one function, and the same variables."""
        other = copy(self)
        other.functions = tuple(function if each.name == function.name else each for each in self.functions)
        other._labels = {}
        return other

    def start_of(self, function: Kernel) -> int:
        return self._start + (self._numbers[function.name] << self._bits)

    def place_of(self, address: int) -> InstructionPlace | None:
        """The instruction at an address, if there is one. An instruction's address is that of its label."""
        number, offset = divmod(address - self._start, 1 << self._bits)
        position = self.codec.count_in(offset)
        if not 0 <= number < len(self.functions) or position is None:
            return None
        function = self.functions[number]
        if position >= len(function.instructions):
            return None
        return InstructionPlace(function, position, self.codec.address_of(position))

    def address_after(self, address: int, count: int = 1) -> int:
        """The address of the instruction that lies `count` after the one at this address."""
        offset = (address - self._start) % (1 << self._bits)
        return address - offset + self.codec.size_of((self.codec.count_in(offset) or 0) + count)

    def external_at(self, address: int) -> str | None:
        """The name of the function outside the module, such as vprintf, that has this address."""
        number, offset = divmod(address - self._start, 1 << self._bits)
        number -= len(self.functions)
        return self._externals[number] if 0 <= number < len(self._externals) and not offset else None

    def labels_of(self, function: Kernel) -> dict[str, int]:
        """The offset of each label in its function."""
        if function.name not in self._labels:
            positions = function.label_positions() | {END: len(function.instructions)}
            self._labels[function.name] = {name: self.codec.size_of(at) for name, at in positions.items()}
        return self._labels[function.name]

    def own_constants(self, function: Kernel) -> bytes:
        """The function's own bank, which holds its jump tables."""
        return self._joined(function.constants, function)

    def variable(self, name: str) -> np.ndarray[tuple[int], np.dtype[np.uint8]]:
        """The bytes of a `__device__` or `__constant__` variable."""
        names = [
            n for n, each in self._symbols.items() if each.type == "object" and each.section in self._data
        ]
        if name not in names:
            raise SassmithError(f"there is no variable {name}; the module has {', '.join(names) or 'none'}")
        symbol = self._symbols[name]
        return self._data[str(symbol.section)].data[int(symbol.value) :][: int(symbol.size or 0)]

    def resolved(self, place: InstructionPlace) -> Operation:
        """The instruction's operation, with numbers in place of its labels and symbols."""
        instruction = place.kernel.instructions[place.position]
        operation = instruction.operation
        if not isinstance(operation, Operation):
            raise Unmodelled(f"the word {operation.word:#x} is in no table, so it is not modelled")
        if mark := instruction.mark(MarkKind.RELOCATION):
            raise Unmodelled(f"the relocation of type {mark.values[0]} to {mark.values[1]} is not modelled")
        for index, reference in references_in(operation):
            operation = with_operand(operation, index, self._operand(place, operation, index, reference))
        return operation

    def _operand(
        self, place: InstructionPlace, operation: Operation, index: int, reference: Reference
    ) -> Operand:
        labels, operand = self.labels_of(place.kernel), operation.operands[index]
        is_label = reference.part is ReferencePart.WHOLE and reference.name in labels and not reference.label
        does = properties_of(operation)
        is_table_base = does.transfer is Transfer.INDIRECT_BRANCH and not does.is_absolute
        if is_table_base or load_target(self.target).table.takes_relative(operation, index):
            start = self.start_of(place.kernel)
            target = start + labels[reference.name] if is_label else self._address_of(reference.name)
            return Relative(target + reference.addend - start - self.codec.size_of(place.position))
        if is_label and does.transfer not in (Transfer.CALL, Transfer.BRANCH):
            value = labels[reference.name] + reference.addend
        else:
            in_bank = isinstance(operand, Memory) and operand.space == "c"
            value = (
                self._address_of(reference.name, in_bank) + reference.addend + labels.get(reference.label, 0)
            )
        if reference.part is not ReferencePart.WHOLE:
            value = value >> 32 * (reference.part is ReferencePart.HIGH) & 0xFFFFFFFF
        return replace(operand, offset=value) if isinstance(operand, Memory) else Integer(value)

    def _address_of(self, name: str, in_bank: bool = False) -> int:
        if name in self._numbers:
            return self.start_of(self.functions[self._numbers[name]])
        if name in self._externals:
            return self._start + (len(self.functions) + self._externals.index(name) << self._bits)
        symbol = self._symbols.get(name)
        section = self._sections.get(str(symbol.section)) if symbol else None
        if symbol and section and section.role is SectionRole.CODE:
            return self._address_of(section.kernel) + self._offset(section.kernel, symbol.value)
        if symbol and section and section.name in self._data:
            return int(symbol.value) + (0 if in_bank else self._data[section.name].address)
        raise Unmodelled(f"{name} has no address until the cubin is linked")

    def _offset(self, function: str, label: int | str) -> int:
        return (
            label
            if isinstance(label, int)
            else self.labels_of(self.functions[self._numbers[function]])[label]
        )

    def _joined(self, items: Iterable[object], owner: Kernel | None) -> bytes:
        def encoded(item: object) -> bytes:
            if not isinstance(item, LabelAddress):
                return item if isinstance(item, bytes) else b""
            return self._offset(item.kernel or (owner.name if owner else ""), item.label).to_bytes(
                item.width, "little"
            )

        return b"".join(map(encoded, items))

    def _allocate(self, section: Section) -> Allocation:
        content = self._joined(section.items, None)
        allocation = self.memory.allocate(section.size or len(content), f"the module's {section.name}")
        allocation.data[: len(content)] = np.frombuffer(content, np.uint8)
        return allocation

    def _relocate(self, data: Allocation, table: Section) -> None:
        for entry in table.items:
            assert isinstance(entry, Relocation)
            if entry.type not in _ADDRESS_RELOCATIONS:
                raise Unmodelled(f"the relocation of type {entry.type} in {table.info} is not modelled")
            place = data.data[entry.offset : entry.offset + 8]
            addend = int.from_bytes(place, "little") if entry.addend is None else entry.addend
            address = self._address_of(entry.symbol) + self._offset(entry.symbol, addend)
            place[:] = np.frombuffer((address % (1 << 64)).to_bytes(8, "little"), np.uint8)


def _is_loaded(section: Section) -> bool:
    return section.role in (SectionRole.DATA, SectionRole.SPACE) and section.name.startswith(
        (".nv.global", ".nv.constant")
    )
