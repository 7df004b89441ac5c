"""Turns a portable operation into a target's instructions. `notation` says how to read a row.

An operation is expanded once for each kind of operands, on stand-ins for its registers. A source that no
instruction takes as it is, such as a constant on sm_120, is first copied into a register.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from itertools import combinations, product
from typing import Any, NamedTuple, Protocol

from sassmith.isa.errors import InstructionError
from sassmith.isa.operands import (
    PLAIN,
    ZERO,
    Integer,
    Memory,
    Operand,
    Real,
    Register,
    RegisterFile,
    Style,
    renumbered,
)
from sassmith.isa.operation import Operation
from sassmith.isa.reference import Reference
from sassmith.program.variables import (
    FIRST_VARIABLE,
    VARIABLE_STEP,
    registers_of,
    rename_operand,
    rename_operation,
)
from sassmith.rules.forms import RZ, encodes, is_general, is_predicate, on_stand_ins
from sassmith.rules.linear import NotLinearError, Sum, high_word
from sassmith.rules.meanings import spell
from sassmith.rules.portable import conversions, division, floats, integers, threads
from sassmith.rules.portable.literals import Immediate, as_literal, bits_of, integer
from sassmith.rules.portable.notation import Mention, RowLine, read_replacement
from sassmith.rules.row import Rule, styled
from sassmith.rules.sum_spelling import spell_sum
from sassmith.targets import Target

Lines = list[Operation | str]
"""Instructions. A string among them is a label for the next one."""

_COMMUTATIVE = frozenset("add mul mad fma mul_high mul_wide mad_wide min max and or xor".split())  # noqa: SIM905
_FLOATS = ("f16", "bf16", "f32", "f64")
_RESULTS, _TYPED, _IMMEDIATES = "dDp", "abcABC", "knK"
_SOURCES = _TYPED + _IMMEDIATES + "e"
_DESCRIPTOR, _FIRST_TEMPORARY = 2 * FIRST_VARIABLE - VARIABLE_STEP, 2 * FIRST_VARIABLE


class Scratch(Protocol):
    """Gives an expansion what it needs from the kernel that it becomes part of."""

    def new_register(self, name: str, file: RegisterFile, width: int) -> Register: ...

    def new_label(self, name: str) -> str: ...

    def global_descriptor(self) -> Register:
        """The pair of uniform registers that holds the descriptor of global memory."""


@dataclass
class _Template:
    """An expansion on stand-ins. It is also the `Scratch` of the operations in it."""

    lines: Lines = field(default_factory=list)
    temporaries: list[tuple[str, RegisterFile, int]] = field(default_factory=list)
    labels: list[str] = field(default_factory=list)

    def new_register(self, name: str, file: RegisterFile, width: int) -> Register:
        self.temporaries.append((name, file, width))
        return Register(file, _FIRST_TEMPORARY + VARIABLE_STEP * (len(self.temporaries) - 1))

    def new_label(self, name: str) -> str:
        self.labels.append(f"{name}#{len(self.labels)}")
        return self.labels[-1]

    def global_descriptor(self) -> Register:
        return Register(RegisterFile.UNIFORM, _DESCRIPTOR)


class _Row(NamedTuple):
    rule: Rule
    letters: tuple[str, ...]


class _DoesNotFitError(Exception):
    """The target has no instruction for a line of a row, with these operands."""


def _index(*tables: Sequence[Rule]) -> dict[tuple[str, ...], list[_Row]]:
    rows = defaultdict(list)
    for rule in (rule for table in tables for rule in table):
        name, _, letters = rule.pattern.partition(" ")
        for parts in product(*(part.split("|") for part in name.split("."))):
            rows[parts].append(_Row(rule, tuple(filter(None, letters.split(", ")))))
    return dict(rows)


ROWS = _index(integers.ROWS, division.ROWS, floats.ROWS, conversions.ROWS, threads.ROWS)
_MNEMONICS = frozenset(name[0] for name in ROWS)


def is_portable(mnemonic: str) -> bool:
    return mnemonic in _MNEMONICS


def operand_letters(name: tuple[str, ...]) -> tuple[str, ...]:
    """The letter of each operand of the operation with this mnemonic and these types."""
    if name not in ROWS:
        others = ", ".join(".".join(each) for each in ROWS if each[0] == name[0])
        raise InstructionError(
            f"there is no operation {'.'.join(name)}", help=others and f"there are {others}"
        )
    return ROWS[name][-1].letters


def expand(operation: Operation, target: Target, scratch: Scratch) -> Lines:
    """The instructions of an operation. Its result may be one of its sources, and it may have a guard."""
    letters = operand_letters((operation.mnemonic, *operation.modifiers))
    if len(letters) != len(operation.operands):
        usage = f"{operation.name} {', '.join(letters)}"
        raise InstructionError(
            f"{operation.name} takes {len(letters)} operands", help=f"write it as `{usage}`"
        )
    for position, (letter, operand) in enumerate(zip(letters, operation.operands, strict=True)):
        if wanted := _unless_it_fits(letter, operand):
            raise InstructionError(f"this operand of {operation.name} is {wanted}", operand=position)
    try:
        return _expand(operation, target, scratch)
    except _DoesNotFitError:
        raise InstructionError(
            f"{target} has no instructions for {operation.name} with these operands"
        ) from None


def _unless_it_fits(letter: str, operand: Operand) -> str:
    """What the letter stands for, if the operand is something else."""
    if (
        letter in _RESULTS
        and isinstance(operand, Register)
        and (operand.index == ZERO or operand.style != PLAIN)
    ):
        return "its result, which needs a register of its own, with no sign"
    if letter in "prs":
        return "" if is_predicate(operand) else "a predicate"
    if letter == "m":
        return "" if isinstance(operand, Memory) and not operand.space else "an address in brackets"
    if letter == "l":
        return "" if isinstance(operand, Reference) else "a label"
    if letter in _IMMEDIATES:
        return "" if isinstance(operand, Integer) else "a number"
    is_register = isinstance(operand, Register) and not is_predicate(operand) and operand.style == PLAIN
    if letter not in _SOURCES:
        return "" if is_register else "a register"
    is_constant = isinstance(operand, Memory) and operand.space == "c" and operand.style == PLAIN
    fits = is_register or is_constant or (isinstance(operand, Immediate) and operand.style == PLAIN)
    return "" if fits else "a register, number or constant, with no sign or selector"


def _expand(operation: Operation, target: Target, scratch: Scratch) -> Lines:
    name = (operation.mnemonic, *operation.modifiers)
    letters = operand_letters(name)
    operands = _with_literals(name, letters, operation.operands)
    stand_ins, originals = _stand_ins(operands)
    template = _template(name, stand_ins, target)
    if template is None:
        raise _DoesNotFitError
    # The other operations only prepare their last instruction's operands, unless they write a result early.
    guards_all = name[0] == "copy" or not letters
    is_kept = bool(operation.guard) and not guards_all
    has_steps = len(template.lines) > 1 and letters and letters[0] in _RESULTS
    if has_steps and _needs_own_result(template.lines, originals, is_kept, target):
        result = operands[0]
        assert isinstance(result, Register)
        apart = scratch.new_register(name[0], result.file, 2 if letters[0] == "D" else 1)
        copy = Operation("copy", (_copy_type(letters[0]),), (result, apart), operation.guard)
        unguarded = Operation(name[0], name[1:], (apart, *operands[1:]))
        return _expand(unguarded, target, scratch) + _expand(copy, target, scratch)
    lines = _instantiate(template, originals, scratch)
    if operation.guard:
        for position in range(len(lines))[0 if guards_all else -1 :]:
            line = lines[position]
            if isinstance(line, str) or line.guard:
                raise InstructionError(f"{operation.name} cannot have a guard", help="branch around it")
            lines[position] = replace(line, guard=operation.guard)
    return lines


def _with_literals(name: Sequence[str], letters: Sequence[str], operands: Sequence[Operand]) -> list[Operand]:
    literals = []
    for position, (letter, operand) in enumerate(zip(letters, operands, strict=True)):
        try:
            literals.append(as_literal(operand, _bits(letter), letter in _TYPED and name[-1] in _FLOATS))
        except InstructionError as error:
            raise InstructionError(error.message, help=error.help, operand=position) from None
    return literals


def _bits(letter: str) -> int:
    return 64 if letter[0].isupper() else 32


def _copy_type(letter: str, operand: Operand | None = None) -> str:
    is_float = isinstance(operand, Immediate) and not isinstance(operand, Integer)
    return "pred" if letter == "p" else f"{'f' if is_float else 'u'}{_bits(letter)}"


def _stand_ins(operands: Sequence[Operand]) -> tuple[tuple[Operand, ...], list[Any]]:
    """The operands with a register or label of their own in each place, and what those stand for."""
    originals: list[Any] = []

    def stand_in(register: Register) -> Register:
        if register.index == ZERO:
            return register
        originals.append(register)
        return renumbered(register, FIRST_VARIABLE + VARIABLE_STEP * (len(originals) - 1))

    def for_label(label: Reference) -> Reference:
        originals.append(label)
        return Reference(str(len(originals) - 1))

    found = (
        for_label(each) if isinstance(each, Reference) else rename_operand(each, stand_in)
        for each in operands
    )
    return tuple(found), originals


def _needs_own_result(lines: Lines, originals: Sequence[Any], is_guarded: bool, target: Target) -> bool:
    """Whether the lines write a word of the result that they still need, or that a guard must keep."""
    written: set[tuple[RegisterFile, int]] = set()
    for line in (each for each in lines if isinstance(each, Operation)):
        if written and is_guarded:
            return True
        accesses = [each for each in target.table.accesses(on_stand_ins(line)) if each.operand is not None]
        for access in sorted(accesses, key=lambda each: each.written):
            for register in registers_of(line.operands[access.operand or 0]):
                number, word = divmod(register.index - FIRST_VARIABLE, VARIABLE_STEP)
                if 0 <= number < len(originals):
                    words = {(register.file, originals[number].index + word + n) for n in range(access.width)}
                    if number and words & written:
                        return True
                    written |= words if access.written else set()
    return False


def _instantiate(template: _Template, originals: Sequence[Any], scratch: Scratch) -> Lines:
    temporaries = [scratch.new_register(*each) for each in template.temporaries]
    labels = {each: scratch.new_label(each.partition("#")[0]) for each in template.labels}

    def rename(register: Register) -> Register:
        if register.index == ZERO:
            return register
        if register.index == _DESCRIPTOR:
            return scratch.global_descriptor()
        registers, first = (
            (temporaries, _FIRST_TEMPORARY) if register.index > _DESCRIPTOR else (originals, FIRST_VARIABLE)
        )
        number, word = divmod(register.index - first, VARIABLE_STEP)
        return renumbered(register, registers[number].index + word)

    def relabel(operand: Operand) -> Operand:
        if not isinstance(operand, Reference):
            return operand
        return Reference(labels[operand.name]) if operand.name in labels else originals[int(operand.name)]

    return [
        labels[line]
        if isinstance(line, str)
        else rename_operation(replace(line, operands=tuple(map(relabel, line.operands))), rename)
        for line in template.lines
    ]


@lru_cache(1 << 13)
def _template(name: tuple[str, ...], operands: tuple[Operand, ...], target: Target) -> _Template | None:
    letters = operand_letters(name)
    rows = [row for row in ROWS[name] if row.rule.is_for(target)]
    loose = [n for n, letter in enumerate(letters) if letter in _SOURCES and not is_general(operands[n])]
    for count in range(1 if name[0] == "copy" else len(loose) + 1):
        for copied in combinations(loose, count):
            start, sources = _Template(), list(operands)
            for position in copied:
                sources[position] = _in_register(letters[position], operands[position], target, start)
            for variant, row in product(_variants(name[0], letters, sources), rows):
                template = _Template([*start.lines], [*start.temporaries])
                try:
                    _apply(row, name, variant, target, template)
                except (_DoesNotFitError, NotLinearError):
                    continue
                return template
    return None


def _in_register(letter: str, source: Any, target: Target, template: _Template) -> Register:
    register = template.new_register("operand", RegisterFile.GENERAL, _bits(letter) // 32)
    copy = Operation("copy", (_copy_type(letter, source),), (register, replace(source, style=PLAIN)))
    template.lines += _expand(copy, target, template)
    return replace(register, style=source.style)


def _variants(mnemonic: str, letters: Sequence[str], operands: list[Operand]) -> Iterator[list[Operand]]:
    """Yields the operands with RZ for zero and as they are, in each order that is allowed."""
    zeros = (Integer(0), Real(0.0))
    with_zeros = [
        RZ if each in zeros and letter in _TYPED else each
        for letter, each in zip(letters, operands, strict=True)
    ]
    for variant in (with_zeros, operands) if with_zeros != operands else (operands,):
        if mnemonic in _COMMUTATIVE:
            exchanged = [variant[0], variant[2], variant[1], *variant[3:]]
            yield from (exchanged, variant) if isinstance(variant[1], Immediate) else (variant, exchanged)
        else:
            yield variant


def _apply(
    row: _Row, name: Sequence[str], operands: Sequence[Operand], target: Target, template: _Template
) -> None:
    names: dict[str, Any] = dict(zip(row.letters, operands, strict=True))
    immediates = [letter for letter in names if letter in _IMMEDIATES]
    if not all(isinstance(names[letter], Integer) for letter in immediates):
        raise _DoesNotFitError
    values = (
        names | {letter: bits_of(names[letter], _bits(letter)) for letter in immediates} | {"T": name[-1]}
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


def _spelled(meaning: Any, target: Target, template: _Template) -> Sequence[Operation]:
    ways: Sequence[Sequence[Operation]]
    if isinstance(meaning, Sum):
        ways = spell_sum(meaning, target, lambda file: template.new_register("partial", file, 1))
    else:
        ways = [[each] for each in [spell(meaning, target)] if each and _has(each, target)]
    if not ways:
        raise _DoesNotFitError
    return ways[0]


def _fill(line: RowLine, kind: str, names: dict[str, Any], target: Target, template: _Template) -> Lines:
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


def _mentioned(
    mention: Mention, names: dict[str, Any], template: _Template, is_in_operation: bool
) -> Operand:
    name, word, style = mention
    if name == "desc[m]":
        address: Memory = names["m"]
        base = address.base and replace(address.base, style=Style(suffix=".64"))
        return replace(address, space="desc", selector=template.global_descriptor(), base=base)
    if name not in names:
        file = RegisterFile.PREDICATE if name.startswith("is_") else RegisterFile.GENERAL
        names[name] = template.new_register(name.lower(), file, _bits(name) // 32)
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
