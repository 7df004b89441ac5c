"""Gathers the lines of one kernel."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import replace

from sassmith.isa.control import Control
from sassmith.isa.errors import InstructionError
from sassmith.program.container import LabelAddress, joined
from sassmith.program.instruction import Instruction, Intent
from sassmith.program.kernel import END, TYPE_BYTES, Declared, Kernel, Parameter
from sassmith.program.parameters import MAX_PARAMETER_BYTES, lay_out_parameters
from sassmith.program.usage import MAX_BARRIERS, MAX_REGISTERS
from sassmith.targets import Target
from sassmith.text.directive import Directive
from sassmith.text.items import ATTRIBUTES, DATA, read_item
from sassmith.text.names import DECLARATIONS, Names
from sassmith.text.values import read_number

_SETTINGS = ("barriers", "constants", "parameter_base", "pinned", "registers", "shared", "stack", "unpadded")
DIRECTIVES = (*_SETTINGS, "param", "subroutine", *DECLARATIONS, *ATTRIBUTES, *DATA)
_PARAMETER_LAYOUT = ("param", "parameter_base")
_TYPE = re.compile(r"(\w+)(?:\[(\d+)\])?")
_FIELD = re.compile(r"\s*([\w$%]+)\s*(?:\+\s*(0[xX][0-9a-fA-F]{1,8}|\d{1,9})\s*)?")
_WORD = 0xFFFFFFFF


class KernelReader:
    def __init__(self, kernel: Kernel) -> None:
        self.kernel = kernel
        """The kernel so far, without its instructions and constants."""
        self.instructions: list[Instruction] = []
        self.pending: tuple[str, ...] = ()
        """The labels that wait for their instruction."""
        self.naming: list[int] = []
        """The positions of the instructions that may name a label or a symbol."""
        self.addresses: list[tuple[str, int]] = []
        """The labels that the constants name, with their lines."""
        self.names = Names()
        self._labels = {kernel.name: kernel.line, END: kernel.line}
        self._orders: dict[int, tuple[Intent, int]] = {}
        """By position, the marks for waits that no register explains, with their line."""
        self._tags: dict[int, int] = {}
        self._given: set[str] = set()
        self._constants: list[bytes | LabelAddress] = []

    def define(self, label: str, line: int, span: tuple[int, int]) -> None:
        if label in self._labels:
            advice = f"it is already defined on line {self._labels[label]}; rename one of them"
            raise InstructionError(f"the label {label} is defined twice", help=advice, span=span)
        self._labels[label] = line

    def add_label(self, label: str, line: int, span: tuple[int, int]) -> None:
        self.define(label, line, span)
        self.pending += (label,)

    def add_order(self, order: Intent, control: Control | None, line: int, span: tuple[int, int]) -> None:
        """Gives the next instruction its `.tag` and `.after` marks."""
        if control:
            advice = "delete the control code, or else these marks, and write the wait yourself"
            raise InstructionError(".tag and .after ask for a computed control code", help=advice, span=span)
        if order.name is not None and self._tags.setdefault(order.name, line) != line:
            advice = f"line {self._tags[order.name]} has it too; renumber one, and what waits for it"
            raise InstructionError(f"the tag {order.name} is given twice", help=advice, span=span)
        self._orders[len(self.instructions)] = order, line

    def missing_tags(self) -> Iterator[tuple[InstructionError, int]]:
        """An error for each wait for a tag that no instruction has, with its line."""
        for order, line in self._orders.values():
            for tag in sorted({*order.after_results, *order.after_operands} - self._tags.keys()):
                advice = "if its instruction was deleted, delete the wait for it too"
                yield InstructionError(f"no instruction has .tag({tag})", help=advice), line

    @property
    def labels(self) -> set[str]:
        return set(self._labels)

    def read(self, directive: Directive, line: int, target: Target) -> None:
        name, kernel = directive.name, self.kernel
        if name in self._given:
            raise directive.error(f"{kernel.name} has .{name} twice", help="delete one of them")
        if name in _PARAMETER_LAYOUT and self.instructions:
            raise directive.error(
                f".{name} comes after an instruction, whose param[...] it could move",
                help="move it up, under the .kernel line",
            )
        if name in DATA:
            self._read_constant(directive, line)
        elif name in DECLARATIONS:
            self.names.declare(directive, line, target)
        elif name in ATTRIBUTES:
            self.kernel = replace(kernel, attributes=(*kernel.attributes, read_item(directive)))
        elif name == "param":
            self.kernel = replace(kernel, parameters=(*kernel.parameters, self._read_parameter(directive)))
        elif name == "subroutine":
            directive.expect(str, usage=".subroutine name")
            self.add_label(directive.word(0), line, directive.tokens[0].span)
            self.kernel = replace(kernel, subroutines=(*kernel.subroutines, directive.word(0)))
        else:
            self.kernel = self._read_setting(directive)
            self._given.add(name)

    def parameter_address(self, written: str, span: tuple[int, int], target: str) -> str:
        """What `param[name+4]` stands for, given what is between its brackets."""
        field = _FIELD.fullmatch(written)
        names = [parameter.name for parameter in self.kernel.parameters]
        if not field or field[1] not in names:
            advice = (
                f"the parameters so far are {', '.join(names)}"
                if names
                else "declare it first: .param u64 data"
            )
            raise InstructionError(f"there is no parameter {written}", help=advice, span=span)
        position = names.index(field[1])
        offset = read_number(field[2] or "0")
        if offset >= (size := self.kernel.parameters[position].size):
            advice = "write a smaller offset, or name the parameter that follows"
            raise InstructionError(f"{field[1]} has only {size} bytes", help=advice, span=span)
        layout = lay_out_parameters(self.kernel, target)
        return f"c[0x0][{layout.base + layout.offsets[position] + offset:#x}]"

    def finish(self) -> Kernel:
        for position, (order, _) in self._orders.items():
            self.instructions[position] = replace(self.instructions[position], intent=order)
        return replace(
            self.kernel,
            instructions=tuple(self.instructions),
            constants=tuple(joined(self._constants)),
            end_labels=self.pending,
            variables=tuple(self.names.variables.values()),
        )

    def _read_setting(self, directive: Directive) -> Kernel:
        kernel = self.kernel
        match directive.name:
            case "registers":
                return replace(kernel, registers=_read_count(directive, MAX_REGISTERS))
            case "barriers":
                return replace(kernel, barriers=_read_count(directive, MAX_BARRIERS))
            case "pinned":
                directive.expect(str, usage='.pinned "reason"')
                return replace(kernel, pinned=directive.word(0))
            case "unpadded" | "constants":
                directive.expect(usage=f".{directive.name}")
                return replace(kernel, padded=False) if directive.name == "unpadded" else kernel
        directive.expect(int, usage=f".{directive.name} 1024")
        match directive.name:
            case "shared":
                return replace(kernel, shared=directive.number(0, _WORD))
            case "stack":
                return replace(kernel, stack=directive.number(0, _WORD))
        return replace(kernel, parameter_base=directive.number(0, 0xFFFF))

    def _read_constant(self, directive: Directive, line: int) -> None:
        if "constants" not in self._given:
            raise directive.error(
                f".{directive.name} is data, which cannot stand among instructions",
                help="write .constants before a kernel's data, or .raw for an instruction word",
            )
        item = read_item(directive)
        if isinstance(item, LabelAddress):
            self.addresses.append((item.label, line))
        self._constants.append(item)

    def _read_parameter(self, directive: Directive) -> Parameter:
        directive.expect(str, str, usage=".param u64 name", keys=("align", "offset", "flags"))
        kind, name = _TYPE.fullmatch(directive.word(0)), directive.word(1)
        if not kind or kind[1] not in TYPE_BYTES:
            advice = (
                f"the types are {', '.join(TYPE_BYTES)}; a structure is an array, as in `b8[24] name align=8`"
            )
            raise directive.error(f"there is no type {directive.word(0)}", directive.tokens[0], advice)
        if any(parameter.name == name for parameter in self.kernel.parameters):
            raise directive.error(
                f"the parameter {name} is declared twice", directive.tokens[1], "rename one of them"
            )
        align = directive.keyed("align", 1024) or 0
        if align & (align - 1):
            raise directive.error(f"the alignment {align} is not a power of two")
        offset, flags = directive.keyed("offset", MAX_PARAMETER_BYTES), directive.keyed("flags", 0x3FFFF)
        return Parameter(name, kind[1], int(kind[2] or 1), align, offset, flags or 0)


def _read_count(directive: Directive, limit: int) -> Declared:
    usage = f".{directive.name} {limit} [exact]"
    directive.expect(int, str, optional=1, usage=usage)
    if directive.word(1) not in ("", "exact"):
        raise directive.error(
            f".{directive.name} does not take this", directive.tokens[1], f"write it as `{usage}`"
        )
    return Declared(directive.number(0, limit), exact=bool(directive.word(1)))
