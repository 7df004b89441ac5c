"""What an instruction with named registers reads and writes. The table is asked about a stand-in for it."""

from __future__ import annotations

from collections.abc import Hashable, Iterator
from dataclasses import replace
from functools import cache
from typing import NamedTuple

from sassmith.isa.errors import InstructionError, TiedOperandError
from sassmith.isa.memo import Memo
from sassmith.isa.operands import ZERO, Memory, Operand, Register, RegisterFile, renumbered
from sassmith.isa.operation import Operation
from sassmith.isa.table import Access, Table
from sassmith.program.variables import FIRST_VARIABLE, Variables, registers_of, rename_operand

_STAND_INS = {RegisterFile.GENERAL: 16, RegisterFile.UNIFORM: 16}
_DESCRIPTOR = 8  # apart from the uniform register that the same address may add
_WORD_BITS = 32


class Use(NamedTuple):
    """An `Access`, whose index may be a variable's."""

    file: RegisterFile
    first: int
    width: int
    written: bool
    operand: int | None
    alignment: int = 1
    port: int | None = None


class _Shape(NamedTuple):
    stand_in: Operation
    uses: tuple[tuple[Use, int | None], ...]
    """Each with the part of its operand that it is counted from, or None if its index is its own."""


_MOST_REMEMBERED = 1 << 17
_Found = tuple[Operation, list[Use]]


@cache
def _shapes_of(table: Table) -> dict[Hashable, _Shape]:
    return {}


class UseFinder:
    def __init__(self, table: Table, variables: Variables) -> None:
        self._table = table
        self._variables = variables
        self._shapes = _shapes_of(table)
        if len(self._shapes) > _MOST_REMEMBERED:
            self._shapes.clear()
        self.find = Memo(self._find).__getitem__
        """Gives an operation of the same form on physical registers, and this one's uses but its guard."""

    def _find(self, operation: Operation) -> _Found:
        operands = operation.operands
        if not _has_names(operation):
            return operation, [use for use, _ in self._uses(operation, operation)]
        key = (
            operation.mnemonic,
            operation.modifiers,
            operation.hidden,
            *map(self._key, (*operands, operation.guard)),
        )
        shape = self._shapes.get(key) or self._shapes.setdefault(key, self._find_shape(operation))
        uses = []
        for use, part in shape.uses:
            if part is None:
                uses.append(use)
                continue
            file, start, width, written, position, alignment, port = use
            assert position is not None
            named = registers_of(operands[position])[part].index
            uses.append(Use(file, named + start, width, written, position, alignment, port))
            if start or width > 1:
                self._check_width(operation, uses[-1], named)
        return shape.stand_in, uses

    def _key(self, operand: Operand | None) -> Hashable:
        if type(operand) is Register and operand.index >= FIRST_VARIABLE:
            return self._stand_in(operand, check_only=True), operand.file, operand.style
        if type(operand) is Memory:  # a stand-in must not be taken for the physical register of its number
            return self._stand_in_operand(operand), *(
                each.index >= FIRST_VARIABLE for each in registers_of(operand)
            )
        return operand

    def _stand_in(self, register: Register, *, check_only: bool = False) -> int:
        variable = self._variables.covering(register.file, register.index)
        if variable is None:
            raise InstructionError(f"there is no register {register.name}, and no variable covers it")
        if variable.pinned is not None:
            return variable.pinned + register.index - variable.index
        return ZERO if check_only else _STAND_INS.get(register.file, 0)

    def _stand_in_operand(self, operand: Operand) -> Operand:
        def rename(register: Register) -> Register:
            if register.index < FIRST_VARIABLE:
                return register
            is_descriptor = type(operand) is Memory and register is operand.selector
            free = is_descriptor and self._stand_in(register, check_only=True) == ZERO
            return renumbered(register, _DESCRIPTOR if free else self._stand_in(register))

        return rename_operand(operand, rename)

    def _find_shape(self, operation: Operation) -> _Shape:
        guard = operation.guard and self._stand_in_operand(operation.guard)
        assert guard is None or isinstance(guard, Register)
        operands = tuple(map(self._stand_in_operand, operation.operands))
        stand_in = Operation(operation.mnemonic, operation.modifiers, operands, guard, operation.hidden)
        stand_in = self._with_free_followers(stand_in, operation)
        return _Shape(stand_in, self._uses(operation, stand_in))

    def _with_free_followers(self, stand_in: Operation, operation: Operation) -> Operation:
        """A free name that shares a field with an earlier register stands in for the one that follows it."""
        following = self._table.with_followers(stand_in).operands
        operands = (
            new if self._is_free_general(written) else old
            for written, old, new in zip(operation.operands, stand_in.operands, following, strict=True)
        )
        return replace(stand_in, operands=tuple(operands))

    def _is_free_general(self, operand: Operand) -> bool:
        return (
            type(operand) is Register
            and operand.file is RegisterFile.GENERAL
            and operand.index >= FIRST_VARIABLE
            and self._stand_in(operand, check_only=True) == ZERO
        )

    def _uses(self, operation: Operation, stand_in: Operation) -> tuple[tuple[Use, int | None], ...]:
        try:
            accesses = self._table.accesses(stand_in)
        except InstructionError as error:
            raise self._about_names(error, operation, stand_in) from None
        has_guard = stand_in.guard is not None and stand_in.guard.index != ZERO
        uses = [_relative(access, operation, stand_in) for access in accesses[has_guard:]]
        return (*uses, *_unlisted(operation, uses))

    def _about_names(
        self, error: InstructionError, operation: Operation, stand_in: Operation
    ) -> InstructionError:
        """The same error, about the registers as they were written."""
        message, help = error.message, error.help
        if error.operand is not None and error.operand < len(operation.operands):
            written, asked = operation.operands[error.operand], stand_in.operands[error.operand]
            for named, physical in zip(registers_of(written), registers_of(asked), strict=True):
                name = self._variables.with_names(named.name)
                message, help = message.replace(physical.name, name), help.replace(physical.name, name)
            if isinstance(error, TiedOperandError):
                help = "two operands share a field here, so write physical or pinned registers for both"
        return type(error)(message, help=help, operand=error.operand, modifier=error.modifier)

    def _check_width(self, operation: Operation, use: Use, named: int) -> None:
        variable = self._variables.covering(use.file, named)
        assert variable, "its stand-in was found"
        left = variable.index + variable.width - named
        needed = use.first - named + use.width
        if needed > left:
            name = variable.spell(named - variable.index, whole=True)
            subject = name if named == variable.index else f"from {name} on, {variable.name}"
            raise InstructionError(
                f"{operation.name} {'writes' if use.written else 'reads'} {needed * _WORD_BITS} bits here, "
                f"but {subject.removesuffix('[0]')} has only {left * _WORD_BITS}",
                help=f"declare {variable.name} with at least {variable.width + needed - left} words",
                operand=use.operand,
            )


def _has_names(operation: Operation) -> bool:
    for operand in operation.operands:
        for register in registers_of(operand):
            if register.index >= FIRST_VARIABLE:
                return True
    return operation.guard is not None and operation.guard.index >= FIRST_VARIABLE


def _relative(access: Access, operation: Operation, stand_in: Operation) -> tuple[Use, int | None]:
    use = Use(
        access.file, access.index, access.width, access.written, access.operand, access.alignment, access.port
    )
    if access.operand is None or stand_in is operation:
        return use, None
    index, part = max(
        (register.index, part)
        for part, register in enumerate(registers_of(stand_in.operands[access.operand]))
        if register.file is access.file and register.index <= access.index
    )
    if registers_of(operation.operands[access.operand])[part].index < FIRST_VARIABLE:
        return use, None
    return use._replace(first=access.index - index), part


def _unlisted(operation: Operation, uses: list[tuple[Use, int | None]]) -> Iterator[tuple[Use, int | None]]:
    """A register that the table says nothing about is taken as read, and in first place as written too."""
    listed = {(use.operand, use.file) for use, _ in uses}
    for position, operand in enumerate(operation.operands):
        for part, register in enumerate(registers_of(operand)):
            idle = register.index == ZERO or register.file is RegisterFile.SCOREBOARD
            if not idle and (position, register.file) not in listed:
                named = register.index >= FIRST_VARIABLE
                for written in (False, True) if operand is register and not position else (False,):
                    use = Use(register.file, 0 if named else register.index, 1, written, position)
                    yield use, part if named else None
