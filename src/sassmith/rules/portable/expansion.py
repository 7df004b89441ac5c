"""Turns a portable operation into a target's instructions. `notation` says how to read a row.

An operation is expanded once for each kind of operands, on stand-ins for its registers. A source that no
instruction takes as it is, such as a constant on sm_120, is first copied into a register.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import lru_cache
from itertools import combinations, product
from typing import Any

from sassmith.isa.errors import InstructionError
from sassmith.isa.operands import (
    PLAIN,
    Integer,
    Memory,
    Operand,
    Real,
    Register,
    RegisterFile,
    Style,
)
from sassmith.isa.operation import Operation
from sassmith.isa.reference import Reference
from sassmith.rules.forms import RZ, encodes, is_general, on_stand_ins
from sassmith.rules.linear import NotLinearError, Sum, high_word
from sassmith.rules.meanings import spell
from sassmith.rules.portable.literals import Immediate, bits_of, integer
from sassmith.rules.portable.notation import Mention, RowLine, read_replacement
from sassmith.rules.portable.table import (
    IMMEDIATES,
    RESULTS,
    ROWS,
    SOURCES,
    TYPED,
    OperationRow,
    bits_in,
    check_operands,
    is_portable,
    operand_letters,
    with_literals,
)
from sassmith.rules.portable.templates import (
    Lines,
    Scratch,
    Template,
    instantiate,
    needs_own_result,
    stand_ins_for,
)
from sassmith.rules.row import styled
from sassmith.rules.sum_spelling import spell_sum
from sassmith.targets import Target

_COMMUTATIVE = (
    "add",
    "mul",
    "mad",
    "fma",
    "mul_high",
    "mul_wide",
    "mad_wide",
    "min",
    "max",
    "and",
    "or",
    "xor",
)


class _DoesNotFitError(Exception):
    """The target has no instruction for a line of a row, with these operands."""


def expand(operation: Operation, target: Target, scratch: Scratch) -> Lines:
    """The instructions of an operation. Its result may be one of its sources, and it may have a guard."""
    check_operands(operation)
    try:
        return _expand(operation, target, scratch)
    except _DoesNotFitError:
        raise InstructionError(
            f"{target} has no instructions for {operation.name} with these operands"
        ) from None


def _expand(operation: Operation, target: Target, scratch: Scratch) -> Lines:
    name = (operation.mnemonic, *operation.modifiers)
    letters = operand_letters(name)
    operands = with_literals(name, letters, operation.operands)
    stand_ins, originals = stand_ins_for(operands)
    template = _template(name, stand_ins, target)
    if template is None:
        raise _DoesNotFitError
    # The other operations only prepare their last instruction's operands, unless they write a result early.
    guards_all = name[0] == "copy" or not letters
    is_kept = bool(operation.guard) and not guards_all
    has_steps = len(template.lines) > 1 and letters and letters[0] in RESULTS
    if has_steps and needs_own_result(template.lines, originals, is_kept, target):
        result = operands[0]
        assert isinstance(result, Register)
        apart = scratch.new_register(name[0], result.file, 2 if letters[0] == "D" else 1)
        copy = Operation("copy", (_copy_type(letters[0]),), (result, apart), operation.guard)
        unguarded = Operation(name[0], name[1:], (apart, *operands[1:]))
        return _expand(unguarded, target, scratch) + _expand(copy, target, scratch)
    lines = instantiate(template, originals, scratch)
    if operation.guard:
        for position in range(len(lines))[0 if guards_all else -1 :]:
            line = lines[position]
            if isinstance(line, str) or line.guard:
                raise InstructionError(f"{operation.name} cannot have a guard", help="branch around it")
            lines[position] = replace(line, guard=operation.guard)
    return lines


def _copy_type(letter: str, operand: Operand | None = None) -> str:
    is_float = isinstance(operand, Immediate) and not isinstance(operand, Integer)
    return "pred" if letter == "p" else f"{'f' if is_float else 'u'}{bits_in(letter)}"


@lru_cache(1 << 13)
def _template(name: tuple[str, ...], operands: tuple[Operand, ...], target: Target) -> Template | None:
    letters = operand_letters(name)
    rows = [row for row in ROWS[name] if row.rule.is_for(target)]
    loose = [n for n, letter in enumerate(letters) if letter in SOURCES and not is_general(operands[n])]
    for count in range(1 if name[0] == "copy" else len(loose) + 1):
        for copied in combinations(loose, count):
            start, sources = Template(), list(operands)
            for position in copied:
                sources[position] = _in_register(letters[position], operands[position], target, start)
            for variant, row in product(_variants(name[0], letters, sources), rows):
                template = Template([*start.lines], [*start.temporaries])
                try:
                    _apply(row, name, variant, target, template)
                except (_DoesNotFitError, NotLinearError):
                    continue
                return template
    return None


def _in_register(letter: str, source: Any, target: Target, template: Template) -> Register:
    register = template.new_register("operand", RegisterFile.GENERAL, bits_in(letter) // 32)
    copy = Operation("copy", (_copy_type(letter, source),), (register, replace(source, style=PLAIN)))
    template.lines += _expand(copy, target, template)
    return replace(register, style=source.style)


def _variants(mnemonic: str, letters: Sequence[str], operands: list[Operand]) -> Iterator[list[Operand]]:
    """Yields the operands with RZ for zero and as they are, in each order that is allowed."""
    zeros = (Integer(0), Real(0.0))
    with_zeros = [
        RZ if each in zeros and letter in TYPED else each
        for letter, each in zip(letters, operands, strict=True)
    ]
    for variant in (with_zeros, operands) if with_zeros != operands else (operands,):
        if mnemonic in _COMMUTATIVE:
            exchanged = [variant[0], variant[2], variant[1], *variant[3:]]
            yield from (exchanged, variant) if isinstance(variant[1], Immediate) else (variant, exchanged)
        else:
            yield variant


def _apply(
    row: OperationRow, name: Sequence[str], operands: Sequence[Operand], target: Target, template: Template
) -> None:
    names: dict[str, Any] = dict(zip(row.letters, operands, strict=True))
    immediates = [letter for letter in names if letter in IMMEDIATES]
    if not all(isinstance(names[letter], Integer) for letter in immediates):
        raise _DoesNotFitError
    values = (
        names | {letter: bits_of(names[letter], bits_in(letter)) for letter in immediates} | {"T": name[-1]}
    )
    if not row.rule.holds(values):
        raise _DoesNotFitError
    replacement = row.rule.result(values)
    if not isinstance(replacement, str):
        template.lines += _spelled(replacement, target, template)
        return
    lines = read_replacement(replacement)
    names |= {line: Reference(template.new_label(line)) for line in lines if isinstance(line, str)}
    for line in lines:
        if isinstance(line, str):
            template.lines.append(names[line].name)
        else:
            template.lines += _fill(line, name[-1], names, target, template)


def _spelled(meaning: Any, target: Target, template: Template) -> Sequence[Operation]:
    ways: Sequence[Sequence[Operation]]
    if isinstance(meaning, Sum):
        ways = spell_sum(meaning, target, lambda file: template.new_register("partial", file, 1))
    else:
        ways = [[each] for each in [spell(meaning, target)] if each and _has(each, target)]
    if not ways:
        raise _DoesNotFitError
    return ways[0]


def _fill(line: RowLine, kind: str, names: dict[str, Any], target: Target, template: Template) -> Lines:
    mnemonic, *modifiers = line.name

    def operand(written: Mention | Operand) -> Any:
        return (
            _mentioned(written, names, template, is_portable(mnemonic))
            if isinstance(written, Mention)
            else written
        )

    operands, guard = tuple(map(operand, line.operands)), line.guard and operand(line.guard)
    if is_portable(mnemonic):
        types = tuple(kind if each == "T" else each for each in modifiers)
        return _expand(Operation(mnemonic, types, operands, guard), target, template)  # type: ignore[arg-type]
    operands = tuple(
        Integer(each.value) if isinstance(each, Integer) else each for each in operands
    )  # as `dis` has them
    instruction = Operation(mnemonic, tuple(modifiers), operands, guard)  # type: ignore[arg-type]
    if not _has(instruction, target):
        raise _DoesNotFitError
    return [instruction]


def _mentioned(mention: Mention, names: dict[str, Any], template: Template, is_in_operation: bool) -> Operand:
    name, word, style = mention
    if name == "desc[m]":
        address: Memory = names["m"]
        base = address.base and replace(address.base, style=Style(suffix=".64"))
        return replace(address, space="desc", selector=template.global_descriptor(), base=base)
    if name not in names:
        file = RegisterFile.PREDICATE if name.startswith("is_") else RegisterFile.GENERAL
        names[name] = template.new_register(name.lower(), file, bits_in(name) // 32)
    operand = names[name]
    if word and operand.style != PLAIN:
        raise _DoesNotFitError
    if word and isinstance(operand, Immediate):
        operand = integer(bits_of(operand, 64) >> 32 * (word == "hi"), 32)
    elif word:
        operand = high_word(operand) if word == "hi" else operand
    elif isinstance(operand, Integer) and name.isupper() and not is_in_operation:
        raise _DoesNotFitError  # instructions differ in how they widen an immediate
    return operand if style == PLAIN else _restyled(operand, style)


def _restyled(operand: Operand, style: Style) -> Operand:
    if isinstance(operand, Real) and not style.suffix:
        value = operand.magnitude if style.absolute else operand.value
        return Real.of(-value if style.sign else value)
    restyled: Operand | None = None if operand == RZ else styled(operand, style)
    if restyled is None:
        raise _DoesNotFitError
    return restyled


def _has(instruction: Operation, target: Target) -> bool:
    """Whether the target has the instruction, with room for all the bits of its floating-point immediates."""
    table, stand_in = target.table, on_stand_ins(instruction)
    if any(isinstance(each, Reference) for each in instruction.operands):
        return any(table.forms(instruction.mnemonic)) and table.takes(stand_in)
    if not encodes(instruction, target):
        return False
    reals = {each for each in instruction.operands if isinstance(each, Real)}
    read_back = table.decode(table.encode(stand_in)) if reals else stand_in
    return isinstance(read_back, Operation) and reals.issubset(read_back.operands)
