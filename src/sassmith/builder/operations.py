"""Turns the arguments of a call into an operation, and refuses it at once if the target has no such thing."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from numbers import Integral
from numbers import Real as RealNumber
from typing import SupportsFloat, SupportsIndex

from sassmith.builder.memory import Bracketed, Constant, Place
from sassmith.builder.source import misuse
from sassmith.builder.values import PREDICATES, Address, Label, Value
from sassmith.isa.defaults import with_defaults
from sassmith.isa.errors import InstructionError, NotAFloatError
from sassmith.isa.operands import ZERO, Integer, Memory, Operand, Real, Register
from sassmith.isa.operation import Operation
from sassmith.isa.reference import Reference
from sassmith.isa.spelling import strip_alias
from sassmith.isa.syntax import parse_operand
from sassmith.isa.table import Table
from sassmith.program.uses import Use, UseFinder

Argument = Value | Constant | Bracketed | Label | list[Place] | SupportsIndex | SupportsFloat | str


def make_operation(
    name: Sequence[str], arguments: Sequence[Argument], guard: Value | None, table: Table, finder: UseFinder
) -> Operation:
    """`name` is the mnemonic and its modifiers."""
    mnemonic, *modifiers = name
    operands = tuple([as_operand(argument, position) for position, argument in enumerate(arguments)])
    operation = Operation(
        mnemonic, strip_alias(mnemonic, tuple(modifiers), operands), operands, as_guard(guard)
    )
    operation = with_defaults(operation, table.encoder.forms_for)
    if added := len(operation.operands) - len(arguments):
        carries = sum(isinstance(each, Value) and each.file in PREDICATES for each in arguments[1:3])
        true = Value(operation.operands[2].file, ZERO)  # type: ignore[union-attr]
        arguments = (*arguments[: 1 + carries], *[true] * added, *arguments[1 + carries :])
    operation, uses = _in_legal_spelling(operation, arguments, finder)
    for position, argument in enumerate(arguments):
        for value in values_in(argument):
            _check_width(operation, position, value, uses)
    return operation


def as_guard(guard: Value | None) -> Register | None:
    return None if guard is None or (guard.index == ZERO and not guard.style.sign) else as_register(guard)


def values_in(argument: Argument) -> Iterator[Value]:
    """The registers that an argument names."""
    if isinstance(argument, Value):
        yield argument
    elif isinstance(argument, list | Constant | Bracketed):
        memory = _bracketed(argument)
        parts = memory.selector, memory.address.base, memory.address.uniform
        yield from (part for part in parts if isinstance(part, Value))


def as_operand(argument: Argument, position: int | None) -> Operand:
    if isinstance(argument, Value):
        return as_register(argument)
    if isinstance(argument, list | Constant | Bracketed):
        return _memory(_bracketed(argument))
    if isinstance(argument, Label):
        return Reference(argument.name)
    if isinstance(argument, str):
        try:
            return parse_operand(argument)
        except InstructionError as error:
            raise misuse(error.message, error.help, position) from None
    if isinstance(argument, bool):
        raise misuse(f"{argument} is not an operand", "write PT for true and ~PT for false", position)
    if isinstance(argument, Integral):
        return Integer(int(argument))
    if isinstance(argument, RealNumber):
        if math.isnan(argument):
            raise misuse("nan does not say which NaN", 'give its bits, as in "NAN(0x7fc00000)"', position)
        return Real.of(float(argument))
    if isinstance(argument, Address):
        advice = "write [pointer + 16] for memory; to add numbers, write k.IADD3"
        raise misuse("a sum is an operand only as an address, in brackets", advice, position)
    advice = 'write a register, a number, a parameter, a label, an [address] or a name such as "SR_TID.X"'
    raise misuse(f"{argument!r} is not an operand", advice, position)


def as_register(value: Value) -> Register:
    return Register(value.file, value.index, value.style)


def _bracketed(argument: list[Place] | Constant | Bracketed) -> Bracketed:
    if isinstance(argument, Constant):
        return Bracketed("c", argument.address, argument.bank, argument.style)
    if isinstance(argument, Bracketed):
        return argument
    if len(argument) != 1:
        raise misuse(
            f"an address is a list of one sum, and this list has {len(argument)} items",
            "write [pointer + 16] for memory, and a slice such as values[0:4] for a register tuple",
        )
    return Bracketed("", Address() + argument[0])


def _memory(memory: Bracketed, *, usual: bool = True) -> Memory:
    """A pair is usually spelled R2.64 beside a uniform register and R2 alone. A few forms differ."""
    selector, base, uniform = memory.selector, memory.address.base, memory.address.uniform
    alone = selector is None and uniform is None
    if base is not None and base.width == 2 and not base.style.suffix and alone != usual:
        base = replace(base, style=replace(base.style, suffix=".64"))
    return Memory(
        memory.space,
        as_register(selector) if isinstance(selector, Value) else selector,
        None if base is None else as_register(base),
        None if uniform is None else as_register(uniform),
        memory.address.offset,
        memory.style,
    )


def _in_legal_spelling(
    operation: Operation, arguments: Sequence[Argument], finder: UseFinder
) -> tuple[Operation, list[Use]]:
    try:
        return operation, finder.find(operation)[1]
    except InstructionError as error:
        operands = tuple(
            _memory(_bracketed(argument), usual=False) if isinstance(argument, list | Bracketed) else operand
            for operand, argument in zip(operation.operands, arguments, strict=True)
        )
        with contextlib.suppress(InstructionError):
            respelled = replace(operation, operands=operands)
            return respelled, finder.find(respelled)[1]
        if isinstance(error, NotAFloatError) and error.operand is not None:
            advice = "write its value as a float, such as 2.0"
            raise InstructionError(error.message, help=advice, operand=error.operand) from None
        raise


def _check_width(operation: Operation, position: int, value: Value, uses: Sequence[Use]) -> None:
    own = (use for use in uses if use.operand == position and use.file is value.file)
    used = [use.first + use.width - value.index for use in own]
    if value.index != ZERO and used and value.width not in used:
        needed = max(used)
        count = f"{needed} registers" if needed > 1 else "1 register"
        advice = (
            f"pass a register tuple, as in values[0:{needed}]" if needed > 1 else "pick one, as in values[0]"
        )
        raise misuse(f"{operation.name} uses {count} here, and {value} has {value.width}", advice, position)
