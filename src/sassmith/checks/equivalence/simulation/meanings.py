"""What an instruction computes, as a function from the expressions that it reads to those that it writes.

Integer sums, comparisons, selects and logic on predicates are read by `sassmith.rules`. Any other instruction
is an operator, which is the same whether a source is a register, a uniform one, a constant or an immediate.
"""

from __future__ import annotations

import struct
from collections.abc import Callable, Hashable, Sequence
from contextlib import suppress
from dataclasses import replace
from operator import itemgetter
from typing import cast

from sassmith import rules
from sassmith.checks.equivalence.locations import STRIDE, holds_truth, is_predicate
from sassmith.checks.equivalence.shapes import OperandWord, StepShape, registers_in
from sassmith.checks.equivalence.simulation.algebra import ExpressionAlgebra
from sassmith.checks.equivalence.simulation.expressions import (
    FALSE,
    TRUE,
    Condition,
    Constructor,
    Expression,
    Operator,
)
from sassmith.checks.equivalence.simulation.integers import (
    ONE,
    SIGN,
    WORD,
    Combination,
    combine,
    difference,
    number_in,
    residue,
)
from sassmith.checks.equivalence.simulation.spellings import spelling_of, variants_of
from sassmith.checks.equivalence.steps import ResolvedStep
from sassmith.isa.operands import PLAIN, ZERO, Integer, Memory, Operand, Real, Register, RegisterFile, Style
from sassmith.isa.operation import Operation
from sassmith.rules import Connective, Relation
from sassmith.rules.linear import high_word
from sassmith.semantics import is_indexed, named_operands

Reads = Sequence[Expression]
"""These are the values of an instruction's reads, and then the addresses that it names."""
Meaning = Callable[[Reads], Sequence[Expression]]
_Source = Callable[[Reads], Expression]
_Reading = tuple[list[Register], Meaning] | None
"""This has an instruction's result registers, and the function that gives their values."""

_NEGATIONS = {"GEU": "LT", "GTU": "LE", "LEU": "GT", "LTU": "GE", "NEU": "EQ", "EQU": "NE", "NAN": "NUM"}
"""Each relation among floats that also holds for a NaN is the negation of one that does not."""
_PT = Register(RegisterFile.PREDICATE, ZERO)


class _UnreadableError(Exception):
    """An operand is of a kind that the algebra has no value for."""


class Meanings:
    def __init__(self, algebra: ExpressionAlgebra) -> None:
        self.algebra = algebra
        self._operators: dict[Hashable, Operator] = {}
        self._pure: dict[tuple[StepShape, bool], Meaning] = {}
        self._effects: dict[StepShape, tuple[Operator, list[_Source]]] = {}

    def of_arithmetic(self, step: ResolvedStep, *, is_relocated: bool) -> Meaning:
        """The meaning of a pure instruction. With a relocation, its operands are not what they seem."""
        key = step.shape, is_relocated
        if key not in self._pure:
            self._pure[key] = (not is_relocated and self._known(step)) or self._opaque(step)
        return self._pure[key]

    def of_effect(self, step: ResolvedStep) -> tuple[Operator, list[_Source]]:
        """The operator of an instruction that is not pure, and the function that gives each argument."""
        if step.shape not in self._effects:
            self._effects[step.shape] = self._application(step.shape, step.shape.distinct)
        return self._effects[step.shape]

    def of_word(self, step: ResolvedStep) -> Operator:
        """The operator of the load of one word that is like this wider load."""
        return self._reordering(rules.without_width(spelling_of(step.shape, step.shape.distinct).operation))

    def results(self, step: ResolvedStep, whole: Expression) -> list[Expression]:
        """The value of each register that an instruction writes, given that of the whole instruction."""
        parts = [whole]
        if len(step.writes) != 1:
            parts = [self.operator(("part", number)).apply((whole,)) for number in range(len(step.writes))]
        return [
            self.algebra.condition(part) if holds_truth(location) else part
            for location, part in zip(step.writes, parts, strict=True)
        ]

    def operator(self, name: Hashable) -> Operator:
        """The operator with this name, whose arguments keep their order."""
        if name not in self._operators:
            make = self.algebra.make
            made: Operator = Operator(name, lambda each: make(Constructor.APPLICATION, made, tuple(each)))
            self._operators[name] = made
        return self._operators[name]

    def truth(self, shape: StepShape, operand: Operand) -> Callable[[Reads], Condition]:
        """The function that gives a predicate of the shape's `distinct` operation, with its sign."""
        if not isinstance(operand, Register) or not is_predicate(operand):
            raise _UnreadableError
        if operand.index == ZERO:
            return lambda reads: FALSE if operand.style.sign else TRUE
        read = cast(Callable[[Reads], Condition], self._register(shape, shape.word_of(operand)))
        negation = self.algebra.negation
        return (lambda reads: negation(read(reads))) if operand.style.sign else read

    def _known(self, step: ResolvedStep) -> Meaning | None:
        shape = step.shape
        if not step.writes:
            return lambda reads: ()
        if shape.move is not None:
            with suppress(_UnreadableError):
                return self._move(step)
        if shape.properties.special_register and len(shape.writes) == 1 and not shape.reads:
            special = self.algebra.make(Constructor.UNKNOWN, shape.properties.special_register)
            return lambda reads: (special,)
        readers = (self._sum, self._product, self._comparison, self._select, self._logic, self._extremum)
        for reader in (self._float_comparison,) if shape.properties.float_bits else readers:
            with suppress(_UnreadableError):
                if (reading := reader(shape)) and (meaning := _in_order(shape, *reading)):
                    return meaning
        return None

    def _register(self, shape: StepShape, word: OperandWord) -> _Source:
        if word not in shape.reads:
            raise _UnreadableError
        return itemgetter(shape.reads.index(word))

    def _word(self, shape: StepShape, operand: Operand) -> _Source:
        if not isinstance(operand, Register | Integer | Memory) or operand.style != PLAIN:
            raise _UnreadableError
        if isinstance(operand, Register) and operand.index != ZERO:
            return self._register(shape, shape.word_of(operand))
        if isinstance(operand, Memory):
            if operand.space != "c" or is_indexed(operand) or not isinstance(operand.offset, int):
                raise _UnreadableError
            value = self.algebra.make(
                Constructor.UNKNOWN, Memory("c", operand.selector, offset=operand.offset)
            )
        else:
            value = self.algebra.number(operand.value if isinstance(operand, Integer) else 0)
        return lambda reads: value

    def _words(self, shape: StepShape, operand: Operand, count: int) -> list[_Source]:
        """The words of an operand that names a tuple of registers or of constants."""
        if count > 1 and (not isinstance(operand, Register | Memory) or _is_misaligned(operand, count)):
            raise _UnreadableError
        words = [self._word(shape, operand)]
        while len(words) < count:
            operand = high_word(cast(Register | Memory, operand))
            words.append(self._word(shape, operand))
        return words

    def _move(self, step: ResolvedStep) -> Meaning:
        assert step.shape.move is not None
        (position, constant), count = step.shape.move, len(step.writes)
        if position is None:
            is_truth = is_predicate(step.operation.operands[0])
            value = (TRUE if constant else FALSE) if is_truth else self.algebra.number(constant or 0)
            return lambda reads: (value,) * count
        if step.names:
            if count != 1 or step.reads or step.operation.operands[position] is not step.names[0]:
                raise _UnreadableError
            return lambda reads: reads
        operand = step.shape.distinct.operands[position]
        if count == 1 and step.shape.reads == (OperandWord(position, 0, 0),):
            return lambda reads: reads
        words = self._words(step.shape, operand, count)
        return lambda reads: [word(reads) for word in words]

    def _exact(self, shape: StepShape, term: rules.Term, *, wraps: bool) -> Callable[[Reads], Combination]:
        """The function that gives a term without its factor, or only its residue if the sum `wraps`."""
        algebra = self.algebra
        if is_predicate(term.operand):
            truth = self.truth(shape, term.operand)
            return lambda reads: algebra.indicator(truth(reads))
        word = self._word(shape, term.operand)
        if wraps and not term.shift:
            return lambda reads: residue(word(reads))
        return lambda reads: algebra.shifted(word(reads), term.shift)

    def _sum(self, shape: StepShape) -> _Reading:
        algebra = self.algebra
        read = rules.read_sum(shape.distinct) or rules.read_wide_sum(shape.distinct)
        if read is None or (read.upper and not is_predicate(read.upper[0]) and _has_misaligned_pair(read)):
            return None
        terms = [(term.factor, self._exact(shape, term, wraps=not read.upper)) for term in read.terms]

        def meaning(reads: Reads) -> Sequence[Expression]:
            total = combine([(factor, term(reads)) for factor, term in terms], read.constant)
            if not read.upper:
                return (algebra.sum(total),)
            upper = algebra.quotient(total)
            if not is_predicate(read.upper[0]):
                return algebra.sum(total), algebra.sum(upper)
            second = [algebra.not_negative(combine([(1, upper)], -2)) for _ in read.upper[1:]]
            return algebra.sum(total), algebra.carry(upper, len(read.upper)), *second

        return [read.result, *read.upper], meaning

    def _product(self, shape: StepShape) -> _Reading:
        algebra, read = self.algebra, rules.read_multiply_add(shape.distinct)
        if read is None:
            return None
        (a, negates_a), (b, negates_b), (c, negates_c) = map(_without_minus, (read.a, read.b, read.addend))
        first, second = self._word(shape, a), self._word(shape, b)
        addend = self._words(shape, c, 1 + read.is_wide)
        if not read.is_wide:
            scale, sign = -1 if negates_a != negates_b else 1, -1 if negates_c else 1
            return [read.result], lambda reads: (
                algebra.sum(
                    combine(
                        (
                            (scale, algebra.product(first(reads), second(reads))),
                            (sign, residue(addend[0](reads))),
                        )
                    )
                ),
            )
        if negates_a or negates_b or negates_c:
            return None
        upper = self._commuting(
            ("upper word of a product", read.is_signed), self._wide_product(read.is_signed)
        )

        def meaning(reads: Reads) -> Sequence[Expression]:
            x, y = first(reads), second(reads)
            product = algebra.pair(algebra.sum(algebra.product(x, y)), upper.apply((x, y)))
            total = combine(((1, product), (1, algebra.pair(*(word(reads) for word in addend)))))
            return algebra.sum(total), algebra.sum(algebra.quotient(total))

        return [read.result, cast(Register, high_word(read.result))], meaning

    def _wide_product(self, is_signed: bool) -> Callable[[Reads], Expression | None]:
        """The function that gives the upper word of a product of which one factor is a number."""
        algebra = self.algebra
        exact = algebra.signed if is_signed else algebra.value

        def upper(factors: Reads) -> Expression | None:
            for known, other in (factors, factors[::-1]):
                if number_in(known) is not None:
                    return algebra.sum(algebra.quotient(combine([(exact(known)[ONE], exact(other))])))
            return None

        return upper

    def _commuting(self, name: Hashable, simplify: Callable[[Reads], Expression | None]) -> Operator:
        if name not in self._operators:
            make = self.algebra.make
            made: Operator = Operator(
                name,
                lambda pair: (
                    simplify(pair)
                    or make(Constructor.APPLICATION, made, tuple(sorted(pair, key=lambda each: each.age)))
                ),
            )
            self._operators[name] = made
        return self._operators[name]

    def _comparison(self, shape: StepShape) -> _Reading:
        algebra, read = self.algebra, rules.read_comparison(shape.distinct)
        if read is None or read.is_wide:
            return None
        first, second = self._word(shape, read.a), self._word(shape, read.b)
        if read.relation in (Relation.LT, Relation.LE):
            first, second = second, first
        exact = algebra.signed if read.is_signed else algebra.value
        lower = read.lower and self.truth(shape, read.lower)
        is_strict = read.relation in (Relation.LT, Relation.GT) or lower is not None

        def holds(reads: Reads) -> Condition:
            a, b = first(reads), second(reads)
            if read.relation is Relation.EQ:
                found = FALSE if lower else algebra.equality(a, b)
            elif read.relation is Relation.NE:
                found = TRUE if lower else algebra.negation(algebra.equality(a, b))
            else:
                found = algebra.not_negative(difference(exact(a), exact(b), -is_strict))
            return algebra.select(algebra.equality(a, b), lower(reads), found) if lower else found

        return self._connected(shape, holds, read.connective, read.predicate, [read.result, read.opposite])

    def _float_comparison(self, shape: StepShape) -> _Reading:
        operation, names = shape.distinct, named_operands(shape.operation)
        relation, *middle, connective = operation.modifiers if len(operation.modifiers) > 1 else ("", "")
        is_known = relation in _NEGATIONS or relation in _NEGATIONS.values()
        if "opposite" not in names or operation.hidden or not is_known or connective not in tuple(Connective):
            return None
        result, opposite, a, b, predicate = operation.operands
        modifiers = _NEGATIONS.get(relation, relation), *middle, Connective.AND.value
        alone = replace(
            operation, modifiers=modifiers, operands=(Register(RegisterFile.PREDICATE, 0), _PT, a, b, _PT)
        )
        operator, sources = self._application(shape, alone, ignored=names["p"])
        algebra = self.algebra

        def holds(reads: Reads) -> Condition:
            ordered = algebra.condition(operator.apply([source(reads) for source in sources]))
            return algebra.negation(ordered) if relation in _NEGATIONS else ordered

        return self._connected(
            shape, holds, Connective(connective), predicate, cast(list[Register], [result, opposite])
        )

    def _connected(
        self,
        shape: StepShape,
        holds: Callable[[Reads], Condition],
        connective: Connective,
        predicate: Operand,
        results: list[Register],
    ) -> _Reading:
        """The reading of a comparison whose truth, and whose negation, are combined with a predicate."""
        algebra, other = self.algebra, self.truth(shape, predicate)
        connect = {
            Connective.AND: algebra.both,
            Connective.OR: algebra.either,
            Connective.XOR: algebra.differ,
        }[connective]
        if results[1].index == ZERO:
            return results[:1], lambda reads: (algebra.tidy(connect(holds(reads), other(reads))),)
        return results, lambda reads: [
            algebra.tidy(connect(each, other(reads)))
            for each in (holds(reads), algebra.negation(holds(reads)))
        ]

    def _select(self, shape: StepShape) -> _Reading:
        read = rules.read_select(shape.distinct)
        if read is None or read.is_wide:
            return None
        # Only a select of floats can have these immediates.
        a, b = (self._word(shape, _float_bits(each)) for each in (read.a, read.b))
        truth, choose_by = self.truth(shape, read.predicate), self.algebra.choose_by
        return [read.result], lambda reads: (choose_by(truth(reads), a(reads), b(reads)),)

    def _logic(self, shape: StepShape) -> _Reading:
        read = rules.read_logic(shape.distinct)
        if read is None or not is_predicate(read.result):
            return None
        algebra, sources = self.algebra, [self.truth(shape, each) for each in (read.c, read.b, read.a)]

        def meaning(reads: Reads) -> Sequence[Expression]:
            column = [TRUE if read.table >> row & 1 else FALSE for row in range(8)]
            for source in sources:
                pairs = zip(column[1::2], column[::2], strict=True)
                column = [algebra.select(source(reads), high, low) for high, low in pairs]
            return (algebra.tidy(column[0]),)

        return [read.result], meaning

    def _extremum(self, shape: StepShape) -> _Reading:
        algebra, read = self.algebra, rules.read_extremum(shape.distinct)
        if read is None:
            return None
        first, second = self._word(shape, read.a), self._word(shape, read.b)

        def fold(pair: Reads) -> Expression | None:
            if pair[0] is not pair[1] and None in map(number_in, pair):
                return None
            return min(pair, key=lambda each: (number_in(each) or 0) ^ SIGN * read.is_signed)

        minimum = self._commuting(("minimum", read.is_signed), fold)

        def meaning(reads: Reads) -> Sequence[Expression]:
            a, b = first(reads), second(reads)
            least = minimum.apply((a, b))
            if not read.is_maximum:
                return (least,)
            return (algebra.sum(combine(((1, residue(a)), (1, residue(b)), (-1, residue(least))))),)

        return [read.result], meaning

    def _opaque(self, step: ResolvedStep) -> Meaning:
        operator, sources = self._application(step.shape, step.shape.distinct)
        count, results = len(step.reads), self.results
        if len(step.writes) == 1 and not holds_truth(step.writes[0]):
            return lambda reads: (operator.apply([*[source(reads) for source in sources], *reads[count:]]),)
        return lambda reads: results(
            step, operator.apply([*[source(reads) for source in sources], *reads[count:]])
        )

    def _application(
        self, shape: StepShape, operation: Operation, ignored: int | None = None
    ) -> tuple[Operator, list[_Source]]:
        """The operator of an operation on the shape's `distinct` registers, and its arguments."""
        spelling = spelling_of(shape, operation)
        sources, used = [], {ignored}
        for operand, count in spelling.sources:
            sources.append(self._operand(shape, operand, count))
            if isinstance(operand, Register) and operand.index != ZERO:
                used.add(shape.word_of(operand).operand)
        unused = [word for word in shape.reads if word.operand not in used]
        for address in spelling.addresses:
            words = [
                _address_word(shape, address.position, cast(Register, term.operand)) for term in address.terms
            ]
            sources.append(self._address(shape, address, words))
            unused = [word for word in unused if word not in words]
        sources += (self._register(shape, word) for word in unused)
        return self._reordering(spelling.operation), sources

    def _address(self, shape: StepShape, address: rules.AddressSum, words: list[OperandWord]) -> _Source:
        algebra, bits = self.algebra, 64 if address.is_wide else 32
        terms = [
            (
                term.factor,
                algebra.value if address.is_wide and term.factor % WORD else residue,
                self._register(shape, word),
            )
            for term, word in zip(address.terms, words, strict=True)
        ]
        return lambda reads: algebra.sum(
            combine([(factor, exact(word(reads))) for factor, exact, word in terms], address.offset), bits
        )

    def _operand(self, shape: StepShape, operand: Operand, count: int) -> _Source:
        """The function that gives a source as one expression, with its sign and selector."""
        if is_predicate(operand):
            return self.truth(shape, operand)
        assert isinstance(operand, Register | Memory | Integer | Real)
        style, words = operand.style, self._words(shape, _float_bits(replace(operand, style=PLAIN)), count)
        if count == 1 and style == PLAIN:
            return words[0]
        is_float = count == 1 and shape.properties.float_bits == 32 and not style.suffix
        styled = (
            self._styled(style)
            if is_float and rules.exchanges(shape.operation)
            else self.operator((style, count))
        )
        return lambda reads: styled.apply([word(reads) for word in words])

    def _styled(self, style: Style) -> Operator:
        """The operator that takes a float's absolute value or negates it, and does so at once to a number."""

        def fold(reads: Reads) -> Expression | None:
            number = number_in(reads[0])
            if number is None or style.sign not in ("", "-"):
                return None
            return self.algebra.number(number & ~(SIGN * style.absolute) ^ SIGN * bool(style.sign))

        return self._commuting(style, fold)

    def _reordering(self, spelling: Operation) -> Operator:
        """The operator of a spelling. Of the ways to write an application, it makes the least."""
        if spelling in self._operators:
            return self._operators[spelling]
        made, make = self.operator(spelling), self.algebra.make
        variants = [(self._reordering(other), order) for other, order in variants_of(spelling)]
        if len(variants) == 1 and variants[0] == (made, (1, 0, *range(2, len(variants[0][1])))):
            made.apply = lambda each: make(
                Constructor.APPLICATION,
                made,
                tuple(each) if each[0].age <= each[1].age else (each[1], each[0], *each[2:]),
            )
        elif variants:

            def apply(arguments: Reads) -> Expression:
                ways = [
                    (other, (*[arguments[n] for n in order], *arguments[len(order) :]))
                    for other, order in variants
                ]
                operator, ordered = min(
                    [(made, tuple(arguments)), *ways],
                    key=lambda way: ([each.age for each in way[1]], hash(way[0])),
                )
                return make(Constructor.APPLICATION, operator, ordered)

            made.apply = apply
        return made


def _in_order(shape: StepShape, results: list[Register], meaning: Meaning) -> Meaning | None:
    """The meaning with its results in the order of the shape's writes, if they are the same registers."""
    words = [shape.word_of(each) if each.index != ZERO else None for each in results]
    if sorted(filter(None, words)) != list(shape.writes):
        return None
    if tuple(words) == shape.writes:
        return meaning
    order = [words.index(word) for word in shape.writes]
    return lambda reads: list(map(meaning(reads).__getitem__, order))


def _address_word(shape: StepShape, position: int, register: Register) -> OperandWord:
    parts = registers_in(shape.operation.operands[position])
    part = max(number for number, each in enumerate(parts) if each.file is register.file)
    return OperandWord(position, part, (register.index - parts[part].index) * STRIDE)


def _without_minus(operand: Operand) -> tuple[Operand, bool]:
    if isinstance(operand, Register | Memory) and operand.style == Style("-"):
        return replace(operand, style=PLAIN), True
    return operand, False


def _float_bits(operand: Operand) -> Operand:
    """The bits of an immediate that stands for a float of 32 bits, or else the operand itself."""
    if isinstance(operand, Real):
        return Integer(int.from_bytes(struct.pack("<f", operand.value), "little"), operand.style)
    if isinstance(operand, Integer) and operand.decimal:
        raise _UnreadableError
    return operand


def _is_misaligned(operand: Register | Memory, count: int) -> bool:
    return isinstance(operand, Memory) and (
        not isinstance(operand.offset, int) or operand.offset % (4 * count) > 0
    )


def _has_misaligned_pair(total: rules.Sum) -> bool:
    uppers = (term.operand for term in total.terms if abs(term.factor) == WORD and not term.shift)
    return any(isinstance(each, Memory) and not _is_misaligned(each, 2) for each in uppers)
