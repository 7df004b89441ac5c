"""Tests a draft on random words, and mends it wherever nvdisasm prints something else."""

from __future__ import annotations

import math
import random
from collections.abc import Iterator
from itertools import combinations, islice, product

from sassmith.isa.field import Field
from sassmith.isa.form import Form
from sassmith.isa.operation import codes_of
from sassmith.isa.word import VOLTA_WORDS
from tools.tables.draft import Draft
from tools.tables.oracle import as_printed
from tools.tables.probing import Step, bits_of
from tools.tables.survey import MODIFIERS, differences

_SAMPLES = 160
_SHRUNK_A_ROUND = 8
_MOST_COMBINATIONS = 4096
_MOST_ROUNDS = 12
_NARROW_BITS = 8


class Unsettled(Exception):
    """The draft still mispredicts after every attempt to mend it."""


def refine(draft: Draft) -> Step[Form]:
    """Return the form once a whole round of fresh words has been predicted right."""
    generator = random.Random(draft.base)
    form = yield from draft.build()
    wrong: list[int] = []
    for _ in range(_MOST_ROUNDS):
        words = [*wrong, *_edge_cases(draft, form), *_unordered_pairs(draft, form), *_shown_bits(draft, form)]
        words += [_random_word(draft, form, generator) for _ in range(_SAMPLES)]
        yield from draft.ask(words + _near_misses(draft, words[-_SAMPLES // 4 :], generator))
        form = yield from draft.build()
        wrong = [word for word in dict.fromkeys(words) if mispredicts(draft, form, word)]
        if not wrong:
            return form
        wrong.sort(key=lambda word: len(_deviations(draft, form, word)))
        simple = [word for word in wrong if len(_deviations(draft, form, word, whole_fields=True)) == 1]
        wrong = (yield from _mend(draft, form, simple or wrong[:_SHRUNK_A_ROUND], generator)) + wrong[:200]
        form = yield from draft.build()
    raise Unsettled(f"{draft.reading}: still wrong for {draft.seen[wrong[-1]]} ({wrong[-1]:#034x})")


def mispredicts(draft: Draft, form: Form, word: int) -> bool:
    predicted, reading = form.decode(word), draft.seen[word]
    return predicted is not None and (reading is None or differences(as_printed(predicted), reading) != [])


def _fields(form: Form) -> list[Field]:
    """One that two operands share counts once."""
    fields: list[Field] = []
    for field in sorted(
        (field for slot in form.slots for field in slot.fields), key=lambda field: -field.width
    ):
        if field.runs and not any(field.mask & other.mask for other in fields):
            fields.append(field)
    return fields


def _listed_codes(form: Form) -> dict[int, list[int]]:
    codes = {choice.mask: list(choice.spellings) for choice in form.choices if choice.mask}
    return codes | {slot.pattern_mask: list(slot.patterns) for slot in form.slots if slot.pattern_mask}


def _special_codes(field: Field) -> list[int]:
    """The values that are apt to be left out of the text or refused: 0, RZ and PT, and all small ones."""
    return list(codes_of(field.mask)) if field.width <= 5 else [0, field.mask]


def _edge_cases(draft: Draft, form: Form) -> Iterator[int]:
    fields = _fields(form)
    for field in fields:
        yield from (draft.with_code(field.mask, code) for code in _special_codes(field))
    for a, b in combinations(fields, 2):
        yield from (draft.with_code(a.mask | b.mask, x | y) for x in (0, a.mask) for y in (0, b.mask))


def _shown_bits(draft: Draft, form: Form) -> Iterator[int]:
    """Where a modifier makes one hidden bit show, it may the others: TLD's texture is hidden only by `.B`."""
    hidden = draft.hidden if form.format is not VOLTA_WORDS else 0
    causes = {
        (each.mask & ~hidden, code & ~hidden)
        for each in form.exclusions
        if each.mask & hidden
        for code in each.codes
    }
    for mask, code in sorted(causes):
        yield from (draft.with_code(mask, code) ^ bit for bit in bits_of(hidden))


def _unordered_pairs(draft: Draft, form: Form) -> Iterator[int]:
    """Words that show two modifiers whose order has not been seen."""
    for a, b in combinations(form.choices, 2):
        first, second = (
            {name: code for code, names in c.spellings.items() for name in names} for c in (a, b)
        )
        for x, y in product(first, second):
            if not draft.are_ordered(x, y):
                yield draft.with_code(a.mask | b.mask, first[x] | second[y])


def _random_word(draft: Draft, form: Form, generator: random.Random) -> int:
    """Vary some of the form's parts: few, so that a fault is easy to place, or all, so that none hides."""
    word, share = draft.base, generator.choice((0.4, 0.7, 1, 1))
    options = [(mask, generator.choice(codes)) for mask, codes in _listed_codes(form).items()]
    for field in _fields(form):
        special = generator.random() < 0.3
        options.append(
            (field.mask, generator.choice((0, field.mask)) if special else generator.getrandbits(128))
        )
    if generator.random() < 0.5:
        options.append((draft.hidden, generator.getrandbits(128)))
    if form.guard:
        options.append((form.guard_mask, generator.getrandbits(4) << form.format.guard_shift))
    for mask, code in options:
        if generator.random() < share:
            word = word & ~mask | code & mask
    return word


def _near_misses(draft: Draft, words: list[int], generator: random.Random) -> list[int]:
    """Flip bits that the base refuses in other company, where they may lead to further forms."""
    refused = list(bits_of(draft.refused))
    return [word ^ generator.choice(refused) for word in words] if refused else []


def _deviations(draft: Draft, form: Form, word: int, whole_fields: bool = False) -> list[int]:
    """The masks of the parts in which a word differs from the base. A wide number counts bit by bit."""
    parts = [*_listed_codes(form), form.guard_mask, *bits_of(draft.hidden)]
    for field in _fields(form):
        # Before sm_70 a modifier may decide whether an 8-bit immediate has a sign.
        is_narrow = field.width <= _NARROW_BITS - (form.format is not VOLTA_WORDS and not field.has_zero)
        whole = whole_fields or is_narrow or word & field.mask in (0, field.mask)
        parts += [field.mask] if whole else bits_of(field.mask)
    return [mask for mask in parts if (word ^ draft.base) & mask]


def _mend(draft: Draft, form: Form, words: list[int], generator: random.Random) -> Step[list[int]]:
    """Find the cause of each misprediction and mend it. Returns simpler wrong words where none was found."""

    def keeping(word: int, masks: list[int]) -> int:
        return draft.with_code(sum(masks), word & sum(masks))

    def trials(word: int) -> list[int]:
        parts = _deviations(draft, form, word)
        all_but_one = [keeping(word, [mask for mask in parts if mask != left]) for left in parts]
        halves = [keeping(word, [mask for mask in parts if generator.random() < 0.5]) for _ in range(12)]
        return all_but_one + halves

    tried = {word: trials(word) for word in words}
    yield from draft.ask(trial for word in words for trial in tried[word])
    causes: dict[int, list[int]] = {}
    simpler = []
    for word in words:
        parts = _deviations(draft, form, word)
        needed = [
            mask
            for mask, trial in zip(parts, tried[word], strict=False)
            if not mispredicts(draft, form, trial)
        ]
        causes[keeping(word, needed)] = needed
        still_wrong = [trial for trial in tried[word] if mispredicts(draft, form, trial)]
        simpler.append(min([word, *still_wrong], key=lambda trial: (trial ^ draft.base).bit_count()))
    tables = {word: _combinations(draft, form, word, masks) for word, masks in causes.items()}
    yield from draft.ask([*causes, *(word for table in tables.values() for word in table)])
    groups, hidden = sum(draft.groups), draft.hidden
    for word, masks in causes.items():
        if (
            masks
            and mispredicts(draft, form, word)
            and not _regroup(draft, form, word, sum(masks), groups, hidden)
        ):
            codes = {other & sum(masks) for other in tables[word] if mispredicts(draft, form, other)}
            draft.exclusions.setdefault(sum(masks), set()).update(codes)
    return simpler


def _combinations(draft: Draft, form: Form, word: int, masks: list[int]) -> list[int]:
    """The word, and others like it: every way to set the parts that caused its fault, where they are few."""
    listed = _listed_codes(form)
    narrow = 8 if len(masks) == 1 and word & masks[0] not in (0, masks[0]) else 5
    domains = [
        listed.get(mask) or (list(codes_of(mask)) if mask.bit_count() <= narrow else [word & mask])
        for mask in masks
    ]
    if math.prod(map(len, domains)) > _MOST_COMBINATIONS:
        domains = [listed.get(mask, [word & mask]) for mask in masks]
    return [
        word,
        *(draft.with_code(sum(masks), sum(codes)) for codes in islice(product(*domains), _MOST_COMBINATIONS)),
    ]


def _regroup(draft: Draft, form: Form, word: int, cause: int, groups: int, hidden: int) -> bool:
    """Mend a fault by moving bits between groups, if that can: otherwise the caller excludes the words."""
    predicted, reading = form.decode(word), draft.seen[word]
    assert predicted is not None
    places = None if reading is None else differences(as_printed(predicted), reading)
    if not cause & hidden:
        only_modifiers = not cause & ~groups and (reading is None or places == [MODIFIERS])
        return only_modifiers and (any(not cause & ~group for group in draft.groups) or draft.merge(cause))
    if cause & hidden & ~draft.hidden:
        return True  # an earlier fault of this round has claimed one of these bits
    if places == [MODIFIERS] and not cause & ~(groups | hidden) and draft.merge(cause):
        return True
    if not places or len(places) > 1 or (operand := places[0].operand) is None or places[0].part is not None:
        return False
    return not cause & ~(draft.pattern_masks[operand] | hidden) and draft.widen_pattern(operand, cause)
