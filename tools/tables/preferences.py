"""Where several words read the same, makes the one that ptxas writes the one that is assembled."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace
from typing import TypeVar

from sassmith.isa.form import Form
from tools.tables.families import FAMILIES
from tools.tables.probing import bits_of

Meaning = TypeVar("Meaning")
PREDICATE_FIELDS = (1 << 10) - 1 << 81
_OPERATION = 0x1FF
"""The opcode's other bits say of which kind the sources are."""
_NEEDS_ZERO_SOURCES = ("F2FP", "UF2FP")
_FIRST_AND_THIRD_SOURCE = (24, 64)


def prefer_compiled(forms: list[Form], compiled: Counter[int], known: Sequence[Form] = ()) -> list[Form]:
    """Order forms and codes by how often compilers use them, and take hidden bits from their words.

    The `known` forms are not returned, but hand their hidden bits down like any other.
    """
    by_opcode: dict[Hashable, list[Form]] = defaultdict(list)
    by_fixed_bits: dict[int, dict[int, list[Form]]] = defaultdict(lambda: defaultdict(list))
    for form in (*known, *forms):
        by_opcode[_opcode_of(form)].append(form)
        mask = form.fixed_mask & form.format.opcode_mask
        by_fixed_bits[mask][form.default & mask].append(form)
    uses: dict[Form, Counter[int]] = {form: Counter() for form in (*known, *forms)}
    for word, count in compiled.items():
        candidates = (form for mask, some in by_fixed_bits.items() for form in some.get(word & mask, ()))
        if owner := next((form for form in candidates if form.decode(word)), None):
            uses[owner][word] = count
    # With one predicate printed, the first of two fields is meant: the carry out, and not the second carry.
    ordered = sorted(
        forms,
        key=lambda form: (
            form.mnemonic,
            -uses[form].total(),
            form.default & form.format.opcode_mask,
            form.operand_mask & PREDICATE_FIELDS,
        ),
    )
    by_family: dict[Hashable, list[Form]] = defaultdict(list)
    for form in filter(uses.__getitem__, uses):
        by_family[family_of(form)].append(form)
    preferred = []
    for form in ordered:
        relatives = [other for other in by_opcode[_opcode_of(form)] if uses[other]]
        hidden = _usual(uses[form], form.hidden_mask) if uses[form] else _inherited(form, relatives, uses)
        if not relatives:  # zeros would name P0 or R0, which the instruction would then use unseen
            hidden = _inherited(form, by_family[family_of(form)], uses)
        choices = [
            replace(c, spellings=_most_used_first(c.spellings, c.mask, uses[form])) for c in form.choices
        ]
        slots = [
            replace(s, patterns=_most_used_first(s.patterns, s.pattern_mask, uses[form])) for s in form.slots
        ]
        default = form.default & ~form.hidden_mask | hidden | zero_sources(form)
        preferred.append(replace(form, default=default, choices=tuple(choices), slots=tuple(slots)))
    return preferred


def _opcode_of(form: Form) -> Hashable:
    """What the forms have in common that are likely to hide the same bits."""
    held = FAMILIES[form.format].held
    return (form.mnemonic, form.default & held) if FAMILIES[form.format].is_narrow else form.default & held


def zero_sources(form: Form) -> int:
    """The bits that put RZ or URZ in the unprinted source fields, where the GPU refuses any other."""
    if form.mnemonic not in _NEEDS_ZERO_SOURCES:
        return 0
    zero = (1 << form.slots[0].fields[0].width) - 1
    return sum(zero << start for start in _FIRST_AND_THIRD_SOURCE if form.hidden_mask >> start & zero == zero)


def family_of(form: Form) -> Hashable:
    """What forms share that differ only in whether a source is a register, a number or a constant."""
    modifiers = frozenset(name for choice in form.choices for name in choice.names)
    return (
        form.mnemonic,
        form.default & _OPERATION,
        modifiers,
        len(form.slots),
        form.operand_mask & PREDICATE_FIELDS,
    )


def _tally(words: Counter[int], mask: int) -> Counter[int]:
    codes: Counter[int] = Counter()
    for word, count in words.items():
        codes[word & mask] += count
    return codes


def _usual(words: Counter[int], mask: int) -> int:
    return _tally(words, mask).most_common(1)[0][0]


def _inherited(form: Form, relatives: list[Form], uses: Mapping[Form, Counter[int]]) -> int:
    """For a form that no compiler has emitted: each bit as in the opcode's forms that hide it, else 0."""
    hidden = 0
    for bit in bits_of(form.hidden_mask):
        if hiding := [other for other in relatives if other.hidden_mask & bit]:
            hidden |= _usual(max((uses[other] for other in hiding), key=Counter.total), bit)
    return hidden


def _most_used_first(meanings: Mapping[int, Meaning], mask: int, words: Counter[int]) -> dict[int, Meaning]:
    """Codes stay in rising order, but for those that read like a more used one, which go last."""
    counts = _tally(words, mask)
    best: dict[Meaning, int] = {}
    for code in sorted(meanings, key=lambda code: (-counts[code], code)):
        best.setdefault(meanings[code], code)
    return {
        code: meanings[code]
        for code in sorted(meanings, key=lambda code: (best[meanings[code]] != code, code))
    }
