"""A row of the table, and how its pattern is matched and its replacement built.

Patterns and replacements are SASS, with `;` between instructions and letters for operands:

| sources | results | stand for |
| --- | --- | --- |
| `a b c e x y z` | `d t u` | a register, immediate or constant, with its sign and selector |
| `A B C` | `D` | the same with 64 bits |
| `r s w` | `p q v` | a predicate, with its `!` |
| `i j k m n` | | an integer immediate |
| | `f` | in a replacement, a new register |

An operand with `?` after it may be absent, and is then PT. A modifier in small letters is one of `MODIFIERS`.
A row about an instruction is also about its uniform twin, with URZ for RZ and UPT for PT.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Container, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property, lru_cache
from itertools import product
from typing import Any, NamedTuple

from sassmith.isa.operands import PLAIN, ZERO, Integer, Memory, NotANumber, Operand, Real, Register, Style
from sassmith.isa.operation import Operation
from sassmith.isa.syntax import parse_operand
from sassmith.rules.forms import (
    GENERAL_MNEMONICS,
    PT,
    encodes,
    in_uniform_file,
    is_predicate,
    is_uniform,
    is_well_defined,
)
from sassmith.targets import Target

MODIFIERS = {
    "sign": ("", "U32"),
    "type": ("", "U32", "S64", "U64"),
    "relation": ("LT", "LE", "GT", "GE", "EQ", "NE"),
    "order": ("LT", "LE", "GT", "GE", "EQ", "NE", "LTU", "LEU", "GTU", "GEU", "EQU", "NEU", "NUM", "NAN"),
    "logic": ("AND", "OR", "XOR"),
    "part": ("", "WIDE", "HI"),
    "wrap": ("", "W"),
    "unsigned": ("U32", "U64"),
    "signed": ("S32", "S64"),
    "width": ("U32", "U64", "S32", "S64"),
    "flush": ("", "FTZ", "FMZ"),
    "round": ("", "RM", "RP", "RZ"),
    "clamp": ("", "SAT"),
    "pipe": ("", "MMA"),
    "format": ("", "BF16_V2"),
    "half": ("F16", "BF16"),
}
"""What each modifier in small letters may be. A speller tries them in this order."""

NUMBERS, PREDICATES, RESULTS = "ijkmn", "pqrsvw", "dtuDpqvf"
WORD = 1 << 32
Bindings = dict[str, Any]
"""By name: an operand, the unsigned value of an immediate, or a modifier."""

_VARIABLE = re.compile(r"([-~!]?)(\|?)([a-zA-E])\|?((?:\.\w+)?)")


class Placeholder(NamedTuple):
    """A letter in a pattern or a replacement, with the sign, bars and selector that are written on it."""

    name: str
    style: Style = PLAIN


class Line(NamedTuple):
    """One instruction of a pattern or a replacement, with none of its operands optional."""

    mnemonic: str
    modifiers: tuple[str, ...]
    operands: tuple[Placeholder | Operand, ...]
    absent: tuple[str, ...]
    """The optional variables that this spelling leaves out."""

    def each_modifiers(self) -> Iterator[tuple[tuple[str, ...], Bindings]]:
        """Yields each list of modifiers that the line stands for, with the bindings that give it."""
        names = [each for each in self.modifiers if each in MODIFIERS]
        for chosen in product(*(MODIFIERS[name] for name in names)):
            bindings = dict(zip(names, chosen, strict=True))
            yield _modifiers(self, bindings), bindings


@dataclass(frozen=True, eq=False)
class Rule:
    """One identity: the last instruction of `pattern` computes what `replacement` does, bit for bit.

    The replacement is SASS, or a function that returns SASS or a meaning such as a sum. That function and
    the condition `when` get the variables that their parameters name. A row is for every target that has its
    pattern, unless `targets` gives the numbers of fewer.
    """

    pattern: str
    replacement: str | Callable[..., Any]
    when: Callable[..., object] | None = None
    targets: Container[int] | None = None

    @cached_property
    def lines(self) -> tuple[tuple[Line, ...], ...]:
        """The spellings of each instruction of the pattern, the shortest first."""
        return parse(self.pattern)

    @cached_property
    def variables(self) -> tuple[str, ...]:
        """The letters of the pattern, in the order in which they first appear."""
        operands = (each for spellings in self.lines for each in spellings[-1].operands)
        return tuple(dict.fromkeys(each.name for each in operands if isinstance(each, Placeholder)))

    def is_for(self, target: Target) -> bool:
        return self.targets is None or target.generation in self.targets

    def holds(self, bindings: Bindings) -> bool:
        return self.when is None or bool(call(self.when, bindings))

    def result(self, bindings: Bindings) -> Any:
        """The replacement's text, or the meaning."""
        return self.replacement if isinstance(self.replacement, str) else call(self.replacement, bindings)

    def match(self, operations: Sequence[Operation]) -> Bindings | None:
        """The bindings under which these instructions are the pattern and the condition holds, if any."""
        bindings: Bindings = {}
        fits = len(operations) == len(self.lines) and all(
            match_line(spellings, operation, bindings)
            for spellings, operation in zip(self.lines, operations, strict=True)
        )
        return bindings if fits and self.holds(bindings) else None

    def spell(self, bindings: Bindings, target: Target) -> Operation | None:
        """The one instruction of the pattern with these bindings, if the row and the target allow it."""
        return build(self.pattern, bindings, target) if self.is_for(target) and self.holds(bindings) else None


class Rules:
    """A table of rows, looked up by the last instruction of their patterns."""

    def __init__(self, *rows: Rule) -> None:
        self.rows = rows
        self._candidates = cache(self._find_candidates)

    def __iter__(self) -> Iterator[Rule]:
        return iter(self.rows)

    def ending_with(self, operation: Operation) -> Iterator[tuple[Rule, Bindings]]:
        """Yields the rows whose last instruction the operation is. Their conditions are not yet asked."""
        candidates = self._candidates(operation.mnemonic, operation.modifiers, len(operation.operands))
        if candidates and is_well_defined(operation):
            for row, line, modifiers in candidates:
                bindings = dict(modifiers)
                if _match_operands(line, operation, bindings):
                    yield row, bindings

    def matching(self, operation: Operation) -> Iterator[tuple[Rule, Bindings]]:
        """Yields the rows of one instruction that apply to the operation, with their bindings."""
        for row, bindings in self.ending_with(operation):
            if len(row.lines) == 1 and row.holds(bindings):
                yield row, bindings

    def _find_candidates(
        self, mnemonic: str, modifiers: tuple[str, ...], count: int
    ) -> list[tuple[Rule, Line, Bindings]]:
        mnemonic = GENERAL_MNEMONICS.get(mnemonic, mnemonic)
        return [
            (row, line, chosen)
            for row in self.rows
            if mnemonic in row.pattern
            for line in row.lines[-1]
            if (line.mnemonic, len(line.operands)) == (mnemonic, count)
            and (chosen := _modifier_bindings(line).get(modifiers)) is not None
        ]


def call(function: Callable[..., Any], bindings: Mapping[str, Any]) -> Any:
    """Calls a row's function with the variables that its parameters name."""
    code = function.__code__
    return function(*[bindings[name] for name in code.co_varnames[: code.co_argcount]])


@lru_cache(1 << 12)
def parse(text: str) -> tuple[tuple[Line, ...], ...]:
    """The spellings of each instruction of a pattern or a replacement, the shortest first."""
    return tuple(tuple(_spellings(each.strip())) for each in text.split(";"))


def match_line(spellings: Iterable[Line], operation: Operation, bindings: Bindings) -> bool:
    """Whether the operation is one of the spellings. `bindings` must agree with it, and is added to."""
    mnemonic = GENERAL_MNEMONICS.get(operation.mnemonic, operation.mnemonic)
    for line in spellings:
        if (line.mnemonic, len(line.operands)) == (mnemonic, len(operation.operands)):
            chosen = _modifier_bindings(line).get(operation.modifiers)
            return (
                chosen is not None
                and all(bindings.setdefault(name, each) == each for name, each in chosen.items())
                and is_well_defined(operation)
                and _match_operands(line, operation, bindings)
            )
    return False


def build(text: str, bindings: Bindings, target: Target) -> Operation | None:
    """The one instruction of the text with these bindings, in its shortest spelling that the target has."""
    operations = build_all(text, bindings, target)
    return operations[0] if operations else None


def build_all(text: str, bindings: Bindings, target: Target) -> list[Operation] | None:
    """The instructions of the text with these bindings, if the target has them all."""
    operations = []
    for spellings in parse(text):
        built = (instantiate(line, bindings) for line in spellings)
        operation = next((each for each in built if each and encodes(each, target)), None)
        if operation is None:
            return None
        operations.append(operation)
    return operations


def instantiate(line: Line, bindings: Bindings) -> Operation | None:
    """The line with its variables replaced. None if one cannot take its sign, or is left out and not PT."""
    if any(bindings[name].index != ZERO or bindings[name].style.sign for name in line.absent):
        return None
    operands: list[Operand] = []
    for each in line.operands:
        operand = each
        if isinstance(each, Placeholder):
            operand = bindings[each.name]
            if isinstance(operand, int):
                operand = Integer((operand + WORD // 2) % WORD - WORD // 2)
            elif each.style is not PLAIN:
                operand = styled(bindings[each.name], each.style)
        if operand is None or isinstance(operand, Placeholder):
            return None
        operands.append(operand)
    operation = Operation(line.mnemonic, _modifiers(line, bindings), tuple(operands))
    result = next((each for each in operands if isinstance(each, Register) and each.index != ZERO), None)
    return in_uniform_file(operation) if result and is_uniform(result) else operation


def styled(operand: Any, style: Style) -> Any:
    """The operand with a further sign, bars or selector. None if one operand cannot say both."""
    old = operand.style
    if not isinstance(operand, Register | Memory) or (style.suffix and old != PLAIN):
        return None
    sign = "" if style.absolute else old.sign
    if style.sign and sign not in ("", style.sign):
        return None
    sign = "" if sign == style.sign else sign or style.sign
    new = Style(sign, old.absolute or style.absolute, old.suffix or style.suffix)
    return replace(operand, style=PLAIN if new == PLAIN else new)


def is_plain(*operands: Any) -> bool:
    """Whether none of the operands has a sign, bars or a selector."""
    return all(each.style == PLAIN for each in operands)


def _spellings(text: str) -> Iterator[Line]:
    name, _, rest = text.partition(" ")
    mnemonic, *modifiers = name.split(".")
    words = rest.split(", ")
    optional = [position for position, word in enumerate(words) if word.endswith("?")]
    operands = [_parse_operand(word.removesuffix("?")) for word in words]
    for count in range(len(optional) + 1):
        kept = tuple(each for position, each in enumerate(operands) if position not in optional[count:])
        left_out = (operands[position] for position in optional[count:])
        absent = tuple(each.name for each in left_out if isinstance(each, Placeholder))
        yield Line(mnemonic, tuple(modifiers), kept, absent)


def _parse_operand(word: str) -> Placeholder | Operand:
    if found := _VARIABLE.fullmatch(word):
        sign, bar, name, suffix = found.groups()
        return Placeholder(name, Style(sign, bool(bar), suffix) if sign or bar or suffix else PLAIN)
    return parse_operand(word)


def _modifiers(line: Line, bindings: Bindings) -> tuple[str, ...]:
    return tuple(filter(None, [bindings[each] if each in MODIFIERS else each for each in line.modifiers]))


@cache
def _modifier_bindings(line: Line) -> dict[tuple[str, ...], Bindings]:
    return dict(line.each_modifiers())


def _match_operands(line: Line, operation: Operation, bindings: Bindings) -> bool:
    for name in line.absent:
        if bindings.setdefault(name, PT) != PT:
            return False
    for wanted, operand in zip(line.operands, operation.operands, strict=True):
        if type(operand) is Register and operand.style.reuse:
            operand = replace(operand, style=replace(operand.style, reuse=False))
        if not isinstance(wanted, Placeholder):
            if not _is_literal(wanted, operand):
                return False
            continue
        value = _value_of(wanted, operand)
        if value is None or bindings.setdefault(wanted.name, value) != value:
            return False
    return True


def _is_literal(wanted: Operand, operand: Operand) -> bool:
    if isinstance(wanted, Register):
        return (
            isinstance(operand, Register)
            and (operand.index, operand.style) == (ZERO, wanted.style)
            and is_predicate(operand) == is_predicate(wanted)
        )
    if isinstance(wanted, Integer) and isinstance(operand, Integer):
        return (wanted.value - operand.value) % WORD == 0 and operand.style == wanted.style
    return operand == wanted


def _value_of(variable: Placeholder, operand: Operand) -> Any:
    """What the variable is if it stands for this operand, or None if it cannot."""
    if variable.name in NUMBERS:
        return operand.value % WORD if isinstance(operand, Integer) and operand.style == PLAIN else None
    if isinstance(operand, Memory):
        is_fixed = isinstance(operand.selector, int) and isinstance(operand.offset, int)
        if operand.space != "c" or not is_fixed or operand.base or operand.uniform:
            return None
    elif not isinstance(operand, Register | Integer | Real | NotANumber):
        return None
    if is_predicate(operand) != (variable.name in PREDICATES) or operand.style.suffix == ".CC":
        return None
    if variable.style is PLAIN:
        return operand
    return replace(operand, style=PLAIN) if operand.style == variable.style else None
