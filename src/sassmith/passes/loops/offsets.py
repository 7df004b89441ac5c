"""Computes each of the integers and addresses that differ only by a constant from the first of them.

After unrolling, a counter is a chain of additions and a pointer a chain of carries. Once every address is
the first pointer with an offset, and every counter the first plus a constant, the chains are dead.
"""

from __future__ import annotations

from collections.abc import Container, Hashable, Iterable
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

from sassmith import rules
from sassmith.ir import Editor, Node
from sassmith.ir.shapes import Shape
from sassmith.isa.errors import InstructionError
from sassmith.isa.operands import Integer, Memory, Operand, Register, RegisterFile
from sassmith.isa.operation import Operation
from sassmith.passes.loops.emitter import Emitter
from sassmith.rules import Sum, Term
from sassmith.rules.forms import is_predicate

WORD = 1 << 32
_MOST_TERMS = 4
Pair = tuple[int, int]
Index = tuple[int, bool]
"""A value that is widened to 64 bits, and whether that is with its sign."""


class Affine(NamedTuple):
    """A constant plus atoms times factors. An atom is a value, a constant operand, or what is no sum."""

    terms: frozenset[tuple[Hashable, int]]
    constant: int = 0

    @classmethod
    def of(cls, atom: Hashable) -> Affine:
        return cls(frozenset([(atom, 1)]))


class _Wide(NamedTuple):
    """A sum of 64 bits, whose atoms are the `Affine` of a word with a shift."""

    form: Affine
    indices: frozenset[tuple[Index, int]] = frozenset()
    """Each index to which a constant is added before it is widened. The form holds if that does not wrap."""


class Offsets:
    """Give `fold` the nodes in their order. A constant may be taken out of the widening of `indices`."""

    def __init__(self, editor: Editor, indices: Container[int] = ()) -> None:
        self.added: dict[Index, set[int]] = {}
        """The constants whose sum with each index must not wrap, for the folded code to be right."""
        self._editor, self._indices = editor, indices
        self._forms: dict[int, Affine] = {}
        self._firsts: dict[tuple[Hashable, RegisterFile], tuple[int, int]] = {}
        self._wide: dict[tuple[Affine, Affine], _Wide] = {}
        self._first_pairs: dict[tuple[Hashable, RegisterFile], tuple[Pair, _Wide]] = {}
        self._carrying: dict[int, Operation] = {}
        self._pairs: list[Pair] = []
        self._low_words: dict[int, Affine] = {}

    def form_of(self, value: int) -> Affine:
        return self._forms.get(value) or Affine.of(value)

    def low_bits(self, values: Iterable[int], constant: int, modulus: int) -> Affine:
        """The sum of the values and the constant, modulo a power of two, through pairs too."""
        parts = [(self._low_word(each), 1) for each in values]
        return _sum(parts, constant, modulus, limit=False) or Affine(frozenset())

    def step(self, value: int, following: int) -> int:
        """The constant in the difference between a word and one that follows from it, or else 0."""
        form = self._low_word(following)
        return form.constant if (value, 1) in form.terms else 0

    def _low_word(self, value: int) -> Affine:
        return self._low_words.get(value) or self.form_of(value)

    def fold(self, node: Node) -> Node:
        """The node, or one with the same results that reads the first of its kind."""
        shape = node.shape
        if shape.properties.space and shape.is_plain:
            return self._with_offsets(node)
        if shape.is_guarded or not node.is_movable or not is_integer_sum(shape):
            return node
        operation = self._editor.operation(node)
        self._note_pair(node, operation)
        if len(node.results) > 1 or not (form := self._narrow(operation)):
            return node
        self._forms[node.results[0]] = form
        first, gap = self._first(node.results[0])
        if first != node.results[0] and first not in node.sources:
            emitter = Emitter(self._editor, node)
            with suppress(InstructionError):
                emitter.compute(
                    Sum(self._editor.register(*node.results), (Term(self._editor.register(first)),), gap)
                )
                return emitter.nodes[0] if len(emitter.nodes) == 1 else node
        return node

    def recompute(self, values: Container[int], emitter: Emitter) -> dict[int, int]:
        """Computes each pair among the values from the first of its kind. Returns their new values."""
        renamed: dict[int, int] = {}
        for pair in self._pairs:
            if pair[0] in values and pair[1] in values:
                first, gap = self._first_pair(pair)
                if first != pair:
                    low, high = (self._editor.temporary(self._editor.homes[each].file) for each in pair)
                    terms = Term(self._editor.register(first[0])), Term(self._editor.register(first[1]), WORD)
                    emitter.compute(Sum(low, terms, gap, (high,)))
                    renamed.update(zip(pair, map(self._editor.value_of, (low, high)), strict=True))
        return renamed

    # Words

    def _of_operand(self, operand: Operand) -> Affine:
        if isinstance(operand, Register):
            return self.form_of(self._editor.value_of(operand))
        return Affine(frozenset(), operand.value) if isinstance(operand, Integer) else Affine.of(operand)

    def _narrow(self, operation: Operation) -> Affine | None:
        if total := rules.read_sum(operation):
            if any(is_predicate(term.operand) for term in total.terms):
                return None
            forms = ((self._of_operand(operand), factor, shift) for operand, factor, shift in total.terms)
            parts = [(Affine.of((form, shift)) if shift else form, factor) for form, factor, shift in forms]
            return _sum(parts, total.constant, WORD)
        product = rules.read_multiply_add(operation)
        if product and not product.is_wide and all(map(_is_plain_value, product[1:3] + product[5:])):
            factors = Affine.of(("product", self._of_operand(product.a), self._of_operand(product.b)))
            return _sum([(factors, 1), (self._of_operand(product.addend), 1)], 0, WORD)
        return None

    def _first(self, value: int) -> tuple[int, int]:
        """The first value of this one's file that differs from it by a constant, and that constant."""
        (terms, constant), homes = self.form_of(value), self._editor.homes
        match list(terms):
            case []:
                return value, 0
            case [(int() as atom, 1)] if homes[atom].file is homes[value].file:
                return atom, constant
        first, start = self._firsts.setdefault((terms, homes[value].file), (value, constant))
        return first, _nearest_zero(constant - start, WORD)

    # Pairs

    def _note_pair(self, node: Node, operation: Operation) -> None:
        editor = self._editor
        low = next((self._carrying[each] for each in node.sources if each in self._carrying), None)
        total = rules.read_wide_sum(low, operation) if low else rules.read_wide_sum(operation)
        if total is None or not total.upper or not _is_plain_value(total.result):
            return
        if not low:
            self._note_low_word(total)
        if is_predicate(total.upper[0]):
            self._carrying.update(dict.fromkeys(map(editor.value_of, total.upper), operation))
            return
        pair = editor.value_of(total.result), editor.value_of(total.upper[0])
        terms = {
            (self._of_operand(each.operand), each.shift): each.factor for each in total.collected().terms
        }
        if len(terms) == len(total.collected().terms):
            self._wide[self.form_of(pair[0]), Affine.of(pair[1])] = self._widened(terms, total.constant)
            self._pairs.append(pair)

    def _note_low_word(self, total: Sum) -> None:
        terms = [each for each in total.terms if each.factor % WORD]
        if not any(each.shift or is_predicate(each.operand) for each in terms):
            parts = [
                (self._low_word(self._editor.value_of(operand)), factor)
                if isinstance(operand, Register)
                else (self._of_operand(operand), factor)
                for operand, factor, _ in terms
            ]
            if form := _sum(parts, total.constant, WORD):
                self._low_words[self._editor.value_of(total.result)] = form

    def _widened(self, terms: dict[tuple[Affine, int], int], constant: int) -> _Wide:
        parts, indices = [], set[tuple[Index, int]]()
        for (word, shift), factor in list(terms.items()):
            if shift or (word, shift) not in terms:
                continue
            above = _nearest_zero(factor * WORD, WORD * WORD)
            high = next(
                (
                    each
                    for each, by in terms
                    if not by and terms[each, 0] == above and (word, each) in self._wide
                ),
                None,
            )
            if high is not None:
                del terms[word, 0], terms[high, 0]
                parts.append((self._wide[word, high].form, factor))
                indices |= self._wide[word, high].indices
            elif word.constant and (index := _only_value(word)) in self._indices:
                is_signed = terms.get((word, 31)) == -above
                if is_signed or (word, 31) not in terms:
                    for by in (0, 31)[: 1 + is_signed]:
                        parts.append((Affine.of((Affine(word.terms), by)), terms.pop((word, by))))
                    constant += factor * word.constant
                    indices.add(((index, is_signed), word.constant))
        parts += ((Affine.of(atom), factor) for atom, factor in terms.items())
        return _Wide(
            _sum(parts, constant, WORD * WORD, limit=False) or Affine(frozenset()), frozenset(indices)
        )

    def _first_pair(self, pair: Pair) -> tuple[Pair, int]:
        """The first pair of this one's file that differs from it by a constant, and that constant."""
        homes, low, high = self._editor.homes, *map(self.form_of, pair)
        own = self._wide.get((low, high)) or _Wide(Affine(frozenset([((low, 0), 1), ((high, 0), WORD)])))
        key, first = (own.form.terms, homes[pair[0]].file), (pair, own)
        match sorted(own.form.terms, key=lambda term: term[1]):
            case [((Affine() as a, 0), 1), ((Affine() as b, 0), factor)] if factor == WORD:
                words = _only_value(a), _only_value(b)
                if all(words) and not (a.constant or b.constant) and homes[words[0]].file is key[1]:
                    first = words, _Wide(Affine(own.form.terms))
        words, form = self._first_pairs.setdefault(key, first)
        if form.indices != own.indices:
            for index, constant in form.indices | own.indices:
                self.added.setdefault(index, set()).add(constant)
        return words, _nearest_zero(own.form.constant - form.form.constant, WORD * WORD)

    # Addresses

    def _with_offsets(self, node: Node) -> Node:
        editor = self._editor
        operation = before = editor.operation(node)
        for position, _, _, is_wide in rules.read_addresses(node.shape.template):
            for field in ("base", "uniform"):
                address = operation.operands[position]
                assert isinstance(address, Memory)
                register = getattr(address, field)
                if not _is_plain_value(register, ".64" * is_wide) or not isinstance(address.offset, int):
                    continue
                if is_wide:
                    words, gap = self._first_pair((editor.value_of(register), editor.value_of(register, 1)))
                    first = editor.register(*words, style=register.style)
                else:
                    word, gap = self._first(editor.value_of(register))
                    first = editor.register(word)
                operands = list(operation.operands)
                moved = replace(address, base=first) if field == "base" else replace(address, uniform=first)
                operands[position] = replace(moved, offset=address.offset + gap)
                if address.offset + gap in _offset_range(node.shape, position, editor):
                    operation = replace(operation, operands=tuple(operands))
        return node if operation is before else editor.respelled(node, operation)


def _offset_range(shape: Shape, position: int, editor: Editor) -> range:
    return rules.offset_range(shape.template, position, editor.function.machine.target)


@lru_cache(1 << 12)
def is_integer_sum(shape: Shape) -> bool:
    template = shape.template
    return bool(
        rules.read_sum(template) or rules.read_wide_sum(template) or rules.read_multiply_add(template)
    )


def _is_plain_value(operand: Operand | None, suffix: str = "") -> bool:
    """Whether it is a register that stands for a value, with no sign and no other selector than this."""
    return (
        isinstance(operand, Register)
        and operand.index >= 0
        and not operand.style.sign
        and operand.style.suffix in ("", suffix)
    )


def _only_value(form: Affine) -> int:
    """The value to which the form adds a constant, or else 0."""
    match list(form.terms):
        case [(int() as value, 1)]:
            return value
    return 0


def _nearest_zero(number: int, modulus: int) -> int:
    return (number + modulus // 2) % modulus - modulus // 2


def _sum(
    parts: Iterable[tuple[Affine, int]], constant: int, modulus: int, *, limit: bool = True
) -> Affine | None:
    factors: dict[Hashable, int] = {}
    for form, scale in parts:
        constant += scale * form.constant
        for atom, factor in form.terms:
            factors[atom] = _nearest_zero(factors.get(atom, 0) + scale * factor, modulus)
    terms = frozenset([each for each in factors.items() if each[1]])
    return None if limit and len(terms) > _MOST_TERMS else Affine(terms, _nearest_zero(constant, modulus))
