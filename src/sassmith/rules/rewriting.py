"""Finds what may stand for an instruction, given the instructions that define its sources.

The rows of `simplifications` are matched as they stand. Sums, wirings of bits and bitwise functions need no
row for each pair: the meanings of two instructions are composed, and the result is spelled again.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from enum import Flag, auto
from functools import lru_cache
from itertools import product
from typing import NamedTuple

from sassmith.isa.operands import PLAIN, ZERO, Memory, Operand, Register
from sassmith.isa.operation import Operation
from sassmith.rules.commuting import reorderings
from sassmith.rules.forms import GENERAL_MNEMONICS, PT, RZ, is_general, is_predicate
from sassmith.rules.linear import Sum, scaled
from sassmith.rules.meanings import Logic, read_logic, spell
from sassmith.rules.row import Bindings, Placeholder, Rule, build_all, match_line
from sassmith.rules.scales import SCALES
from sassmith.rules.simplifications import SIMPLIFICATIONS
from sassmith.rules.sum_spelling import Temporary, spell_at_once
from sassmith.rules.sums import read_sum, read_wide_sum
from sassmith.rules.wiring import WIRINGS, Bits, own_bits, read_bits, spell_bits, words_in
from sassmith.semantics.copies import TRUTH_TABLES, compose_tables, move_of
from sassmith.targets import Target

Definition = Callable[[Register], Operation | None]
"""Gives the instruction that wrote a register, maybe as the second of a pair, or None if that is not known.

Each register must have one value throughout, as in SSA form.
"""

_DEEPEST = 4
_LAST_MNEMONICS = {row.pattern.rpartition("; ")[2].replace(".", " ").split()[0] for row in SIMPLIFICATIONS}


class Algebra(Flag):
    """The ways in which an instruction can be combined with those that define its sources."""

    NONE = 0
    ROWS = auto()
    LOGIC = auto()
    SUMS = auto()
    WIRING = auto()
    ANY = ROWS | LOGIC | SUMS | WIRING


class _Traits(NamedTuple):
    """What an instruction is by itself, with nothing known about its sources."""

    rows: tuple[Rule, ...]
    """The simplifications that end with it."""
    is_logic: bool
    is_sum: bool
    may_be_wired: bool
    is_wired: bool
    has_constant_bits: bool


@lru_cache(1 << 14)
def algebra_between(source: Operation, reader: Operation) -> Algebra:
    """The ways that are worth trying for an instruction that reads another's result.

    The numbers of registers do not matter, so a caller that asks about templates is answered from memory.
    """
    outer, found = _traits(reader), Algebra.NONE
    if any(len(row.lines) == 1 or _may_precede(source, row) for row in outer.rows):
        found |= Algebra.ROWS
    if outer.is_logic and read_logic(source):
        found |= Algebra.LOGIC
    if outer.is_sum and _traits(source).is_sum:
        found |= Algebra.SUMS
    if outer.may_be_wired:
        inner = _traits(source)
        if inner.has_constant_bits or (inner.is_wired and outer.is_wired):
            found |= Algebra.WIRING
    return found


@lru_cache(1 << 14)
def may_absorb_scale(operation: Operation) -> bool:
    """Whether `Rewriter.without_scale` is worth trying. The numbers of registers do not matter."""
    return any(SCALES.ending_with(operation))


class Rewriter:
    """Rewrites the instructions of one stretch of code, and remembers what it learns about their bits."""

    def __init__(self, definition: Definition, target: Target, temporary: Temporary) -> None:
        self._definition = definition
        self._target = target
        self._temporary = temporary
        self._views: dict[Operand, list[Bits]] = {}

    def rewrites(self, operation: Operation, algebra: Algebra = Algebra.ANY) -> Iterator[list[Operation]]:
        """Yields unguarded sequences that give the instruction's results from earlier values."""
        if move_of(operation):  # nothing is simpler
            return
        if Algebra.ROWS in algebra:
            yield from self._by_rows(_endings(operation))
        ways = {Algebra.LOGIC: self._by_logic, Algebra.SUMS: self._by_sums, Algebra.WIRING: self._by_wiring}
        for kind, way in ways.items():
            if kind in algebra:
                yield from ([each] for each in way(operation) if each)

    def without_scale(self, operation: Operation) -> list[Operation] | None:
        """The instruction on sources that lack a constant factor, if a row of `scales` fits."""
        return next(self._by_rows(SCALES.ending_with(operation)), None)

    def _by_rows(self, endings: Iterable[tuple[Rule, Bindings]]) -> Iterator[list[Operation]]:
        for row, bindings in endings:
            complete = self._complete(row, bindings) if row.is_for(self._target) else None
            if complete:
                text = row.result(complete)
                if " f," in text:
                    complete["f"] = self._temporary(complete["d"].file)
                if replacement := build_all(text, complete, self._target):
                    yield replacement

    def _complete(self, row: Rule, bindings: Bindings) -> Bindings | None:
        """The bindings under which the row's earlier lines define what its last one reads, if any."""
        for spellings in reversed(row.lines[:-1]):
            result = bindings[
                next(each.name for each in spellings[0].operands if isinstance(each, Placeholder))
            ]
            source = self._source(result) if result.style == PLAIN else None
            if source is None or _mnemonic(source) != spellings[0].mnemonic:
                return None
            if not match_line(spellings, source, extended := dict(bindings)) and not any(
                match_line(spellings, each, extended := dict(bindings)) for each in reorderings(source)
            ):
                return None
            bindings = extended
        return bindings if row.holds(bindings) else None

    def _by_logic(self, operation: Operation) -> Iterator[Operation | None]:
        """Takes one of a bitwise function's sources into it."""
        if outer := read_logic(operation):
            for source in filter(None, map(self._source, dict.fromkeys((outer.a, outer.b, outer.c)))):
                if (
                    not move_of(source)
                    and (inner := read_logic(source))
                    and (merged := _merged(outer, inner))
                ):
                    yield spell(merged, self._target)

    def _by_sums(self, operation: Operation) -> Iterator[Operation | None]:
        """Opens one of a sum's terms."""
        if outer := read_sum(operation):
            for place, (operand, factor, shift) in enumerate(outer.terms):
                if not shift and (source := self._source(operand)) and (inner := read_sum(source)):
                    terms = (*outer.terms[:place], *scaled(inner.terms, factor), *outer.terms[place + 1 :])
                    total = Sum(outer.result, terms, outer.constant + factor * inner.constant).collected()
                    if _may_be_one_instruction(total):
                        yield spell_at_once(total, self._target)

    def _by_wiring(self, operation: Operation) -> Iterator[Operation | None]:
        """Fetches the result's bits from further back."""
        result = operation.operands[0]
        if not isinstance(result, Register) or result.index == ZERO or read_wide_sum(operation):
            return
        sources = {*map(_plain, operation.operands[1:])}
        for bits in self._find_views(result, operation, _DEEPEST)[1:]:
            words = words_in(bits)
            if not words or not sources.issuperset(words) or bits == self._known(words[0]):
                yield spell_bits(result, bits, self._known, self._target)

    def _source(self, operand: Operand) -> Operation | None:
        if isinstance(operand, Register) and operand.index != ZERO:
            return self._definition(
                operand if operand.style is PLAIN else Register(operand.file, operand.index)
            )
        return None

    def _known(self, word: Operand) -> Bits:
        return self._views_of(word, _DEEPEST)[0]

    def _views_of(self, word: Operand, depth: int) -> list[Bits]:
        if word not in self._views:
            self._find_views(word, self._source(word) if depth else None, depth)
        return self._views[word]

    def _find_views(self, word: Operand, source: Operation | None, depth: int) -> list[Bits]:
        """The word's own bits, with those that are constant; then its bits as those of earlier words."""
        own = own_bits(word)
        views = self._views[word] = [own]
        if source is None or not isinstance(word, Register) or is_predicate(word):
            return views
        asked: dict[Operand, list[Bits]] = {}
        bits = read_bits(
            source, word, lambda each: asked.setdefault(each, self._views_of(each, depth - 1))[0]
        )
        if bits is None:
            return views
        views[0] = tuple([bit if bit == 0 or bit == 1 else mine for bit, mine in zip(bits, own, strict=True)])
        if word not in asked:
            for count, chosen in enumerate(product(*asked.values())):
                sources = dict(zip(asked, chosen, strict=True)) | {word: own}
                deeper = read_bits(source, word, sources.__getitem__) if count else bits
                words = words_in(deeper or own)
                if deeper and word not in words and len(words) < 3:
                    views.append(deeper)
            # Readers build on the word itself, on its nearest sources and on its furthest.
            self._views[word] = [*dict.fromkeys((*views[:2], views[-1]))]
        return [*dict.fromkeys(views)]


@lru_cache(1 << 14)
def _traits(operation: Operation) -> _Traits:
    result = operation.operands[0] if operation.operands else None
    bits = read_bits(operation, result, own_bits) if isinstance(result, Register) else None
    is_sum = read_sum(operation) is not None
    return _Traits(
        tuple(dict.fromkeys(row for row, _ in _endings(operation))),
        read_logic(operation) is not None,
        is_sum,
        is_sum or any(WIRINGS.matching(operation)),
        bits is not None and result not in words_in(bits),
        bits is not None and (0 in bits or 1 in bits),
    )


def _endings(operation: Operation) -> Iterator[tuple[Rule, Bindings]]:
    if _mnemonic(operation) in _LAST_MNEMONICS:
        for each in (operation, *reorderings(operation)):
            yield from SIMPLIFICATIONS.ending_with(each)


def _may_precede(source: Operation, row: Rule) -> bool:
    spellings = row.lines[-2]
    return _mnemonic(source) == spellings[0].mnemonic and (
        match_line(spellings, source, {})
        or any(match_line(spellings, each, {}) for each in reorderings(source))
    )


def _mnemonic(operation: Operation) -> str:
    return GENERAL_MNEMONICS.get(operation.mnemonic, operation.mnemonic)


def _plain(operand: Operand) -> Operand:
    if isinstance(operand, Register | Memory) and operand.style is not PLAIN:
        return replace(operand, style=PLAIN)
    return operand


def _may_be_one_instruction(total: Sum) -> bool:
    """Whether a search is worth its time: an instruction has three sources, one of them not a register."""
    words = [term for term in total.terms if not is_predicate(term.operand) and term.shift != 31]
    scales = sum(abs(term.factor) != 1 for term in words)
    others = sum(is_general(term.operand) != is_general(total.result) for term in words) + bool(
        total.constant
    )
    return others < 2 and sum(not term.shift for term in words) + scales + bool(total.constant) <= 3


def _merged(outer: Logic, inner: Logic) -> Logic | None:
    """The outer function with the inner one in place of its result, if that leaves three inputs."""
    inputs: list[Operand] = []

    def table_of(operand: Operand) -> int:
        plain = _plain(operand)
        if plain == inner.result:
            table = compose_tables(inner.table, [table_of(each) for each in inner[1:4]])
        elif isinstance(plain, Register) and plain.index == ZERO:
            table = 0xFF * is_predicate(plain)
        else:
            inputs.extend([plain] * (plain not in inputs))
            table = TRUTH_TABLES[inputs.index(plain) % 3]
        return table ^ 0xFF if plain != operand else table

    table = compose_tables(outer.table, [table_of(each) for each in outer[1:4]])
    if len(inputs) > 3:
        return None
    a, b, c = (*inputs, *[PT if is_predicate(outer.result) else RZ] * 3)[:3]
    return Logic(outer.result, a, b, c, table)
