"""Instructions read as comparisons, choices, logic, extrema, products and copies, and spelled from those.

A row's function puts its variables into a meaning's fields. To spell a meaning is to take them out again.
"""

from __future__ import annotations

from collections.abc import Iterator
from enum import StrEnum
from functools import cache
from typing import Any, NamedTuple

from sassmith.isa.errors import InstructionError
from sassmith.isa.operands import ZERO, Operand, Register
from sassmith.isa.operation import Operation
from sassmith.rules.commuting import MIRRORED, in_legal_order
from sassmith.rules.forms import PT, RZ, is_predicate
from sassmith.rules.row import Bindings, Placeholder, Rule, Rules, instantiate, is_plain
from sassmith.targets import Target


class Relation(StrEnum):
    LT = "LT"
    LE = "LE"
    GT = "GT"
    GE = "GE"
    EQ = "EQ"
    NE = "NE"

    @property
    def mirrored(self) -> Relation:
        """The relation that holds between b and a where this one holds between a and b."""
        return Relation(MIRRORED.get(self, self))

    @property
    def negated(self) -> Relation:
        """The relation that holds between two integers where this one does not."""
        return Relation({"LT": "GE", "LE": "GT", "GT": "LE", "GE": "LT", "EQ": "NE", "NE": "EQ"}[self])


class Connective(StrEnum):
    AND = "AND"
    OR = "OR"
    XOR = "XOR"


class Comparison(NamedTuple):
    """`result = (a relation b) connective predicate`, for integers. `opposite` gets that for the negation."""

    result: Register
    relation: Relation
    a: Operand
    b: Operand
    is_signed: bool = True
    connective: Connective = Connective.AND
    predicate: Register = PT
    lower: Register | None = None
    """Where a equals b, this predicate stands for their relation: it compares the words below them."""
    opposite: Register = PT
    is_wide: bool = False
    """Whether a and b are pairs."""


class Select(NamedTuple):
    """`result` has the bits of a where the predicate holds, and those of b elsewhere."""

    result: Register
    a: Operand
    b: Operand
    predicate: Register
    is_wide: bool = False


class Logic(NamedTuple):
    """Each bit of `result` is bit 4a + 2b + c of `table`. All four are words, or all are predicates."""

    result: Register
    a: Operand
    b: Operand
    c: Operand
    table: int


class Extremum(NamedTuple):
    """`result` is the greater or the lesser of two integers of 32 bits."""

    result: Register
    a: Operand
    b: Operand
    is_maximum: bool
    is_signed: bool


class IntegerProduct(NamedTuple):
    """`result = a * b + addend`. If it is wide, the result and the addend are pairs."""

    result: Register
    a: Operand
    b: Operand
    is_wide: bool = False
    is_signed: bool = True
    """Whether a and b are extended with their signs, which only a wide product's upper word shows."""
    addend: Operand = RZ


class Copy(NamedTuple):
    """`result` gets the bits of a word, or the truth of a predicate."""

    result: Register
    source: Operand


def _comparison(pattern: str, *, is_signed: bool, is_wide: bool = False) -> Rule:
    def whole(p: Any, q: Any, a: Any, b: Any, r: Any, relation: str, logic: str) -> Comparison:
        return Comparison(p, Relation(relation), a, b, is_signed, Connective(logic), r, None, q, is_wide)

    def upper(p: Any, q: Any, a: Any, b: Any, r: Any, relation: str, logic: str, s: Any) -> Comparison:
        return whole(p, q, a, b, r, relation, logic)._replace(lower=s)

    return Rule(pattern, upper if ".EX" in pattern else whole)


def _extrema(start: str, *, is_signed: bool) -> Iterator[Rule]:
    yield Rule(f"{start}, PT", lambda d, a, b: Extremum(d, a, b, False, is_signed))
    yield Rule(f"{start}, !PT", lambda d, a, b: Extremum(d, a, b, True, is_signed))


COMPARISONS = Rules(
    _comparison("ISETP.relation.logic p, q, a, b, r", is_signed=True),
    _comparison("ISETP.relation.U32.logic p, q, a, b, r", is_signed=False),
    _comparison("ISETP.relation.logic.EX p, q, a, b, r, s", is_signed=True),
    _comparison("ISETP.relation.U32.logic.EX p, q, a, b, r, s", is_signed=False),
    _comparison("ISETP.relation.S64.logic p, q, a, b, r", is_signed=True, is_wide=True),
    _comparison("ISETP.relation.U64.logic p, q, a, b, r", is_signed=False, is_wide=True),
)
SELECTS = Rules(
    Rule("SEL d, a, b, r", lambda d, a, b, r: Select(d, a, b, r)),
    Rule("FSEL d, a, b, r", lambda d, a, b, r: Select(d, a, b, r), lambda a, b: is_plain(a, b)),
    Rule("SEL.64 D, A, B, r", lambda D, A, B, r: Select(D, A, B, r, is_wide=True)),
)
LOGIC = Rules(
    Rule("LOP3.LUT d, a, b, c, k, !PT", lambda d, a, b, c, k: Logic(d, a, b, c, k)),
    Rule("PLOP3.LUT p, PT, r, s, w, k, 0x0", lambda p, r, s, w, k: Logic(p, r, s, w, k)),
    Rule("PLOP3.LUT p, PT, r, s, w, k, n", lambda p, r, s, w, k: Logic(p, r, s, w, k)),
)
EXTREMA = Rules(
    *_extrema("VIMNMX d, PT?, PT?, a, b", is_signed=True),
    *_extrema("VIMNMX.S32 d, a, b", is_signed=True),
    *_extrema("VIMNMX.U32 d, PT?, PT?, a, b", is_signed=False),
    *_extrema("IMNMX d, a, b", is_signed=True),
    *_extrema("IMNMX.U32 d, a, b", is_signed=False),
)
PRODUCTS = Rules(
    Rule("IMAD.sign d, a, b, c", lambda d, a, b, c: IntegerProduct(d, a, b, addend=c)),
    Rule("IMAD.WIDE D, a, b, C", lambda D, a, b, C: IntegerProduct(D, a, b, True, True, C)),
    Rule("IMAD.WIDE.U32 D, a, b, C", lambda D, a, b, C: IntegerProduct(D, a, b, True, False, C)),
)
COPIES = Rules(
    Rule("MOV d, a", lambda d, a: Copy(d, a)),
    Rule("MOV32I d, a", lambda d, a: Copy(d, a)),
    Rule("ULDC d, a", lambda d, a: Copy(d, a)),
    Rule("LDCU d, a", lambda d, a: Copy(d, a)),
    Rule("LDC d, a", lambda d, a: Copy(d, a)),
    Rule("PLOP3.LUT p, PT, PT, PT, r, 0x80, 0x0", lambda p, r: Copy(p, r)),
)

Meaning = Comparison | Select | Logic | Extremum | IntegerProduct | Copy
_ROWS = {
    Comparison: COMPARISONS,
    Select: SELECTS,
    Logic: LOGIC,
    Extremum: EXTREMA,
    IntegerProduct: PRODUCTS,
    Copy: COPIES,
}


def read_comparison(operation: Operation) -> Comparison | None:
    comparison: Comparison | None = _read(COMPARISONS, operation)
    return comparison


def read_select(operation: Operation) -> Select | None:
    chosen: Select | None = _read(SELECTS, operation)
    return chosen


def read_logic(operation: Operation) -> Logic | None:
    logic: Logic | None = _read(LOGIC, operation)
    return logic


def read_extremum(operation: Operation) -> Extremum | None:
    extremum: Extremum | None = _read(EXTREMA, operation)
    return extremum


def read_multiply_add(operation: Operation) -> IntegerProduct | None:
    product: IntegerProduct | None = _read(PRODUCTS, operation)
    return product


def read_product(operation: Operation) -> IntegerProduct | None:
    """The low or wide product that the instruction computes, if it adds nothing to it."""
    match product := read_multiply_add(operation):
        case IntegerProduct(addend=Register(index=index) as addend) if index == ZERO and is_plain(addend):
            return product
    return None


def select(result: Register, a: Operand, b: Operand, predicate: Register, target: Target) -> Operation | None:
    """The one instruction that gives `result` a where the predicate holds and b elsewhere, if there is one.

    The three are words or predicates. A thread's word cannot be chosen by a uniform predicate: `copy` that.
    """
    if is_predicate(result):
        return spell(Logic(result, a, b, predicate, 0xE4), target)
    return spell(Select(result, a, b, predicate), target)


def copy(result: Register, source: Operand, target: Target) -> Operation:
    """The instruction that copies a register, predicate, immediate or constant.

    Raises `InstructionError` if there is none, as from a thread's register to a uniform one.
    """
    operation = spell(Copy(result, source), target)
    if operation is None:
        raise InstructionError(f"{target} has no instruction that copies {source} to {result}")
    return operation


def _read(rows: Rules, operation: Operation) -> Any:
    return next((row.result(bindings) for row, bindings in rows.matching(operation)), None)


def spell(meaning: Meaning, target: Target) -> Operation | None:
    """The one instruction with this meaning, if the target has one. Its sources may change places."""
    for row, modifiers, fields in _templates(_ROWS[type(meaning)], target):
        bindings = dict(modifiers)
        fits = all(
            bindings.setdefault(field.name, value) is value
            if isinstance(field, Placeholder)
            else field == value
            for field, value in zip(fields, meaning, strict=True)
        )
        if not fits or not all(bindings.get(name) is not None for name in row.variables):
            continue
        for line in row.lines[0]:
            operation = instantiate(line, bindings)
            if operation and row.match([operation]) and (legal := in_legal_order(operation, target)):
                return legal
    return None


@cache
def _templates(rows: Rules, target: Target) -> list[tuple[Rule, Bindings, tuple[Any, ...]]]:
    """The meaning of each row with each choice of modifiers, with its variables where the operands go."""
    return [
        (row, modifiers, row.result(modifiers | {name: Placeholder(name) for name in row.variables}))
        for row in rows
        if row.is_for(target)
        for _, modifiers in row.lines[0][0].each_modifiers()
    ]
