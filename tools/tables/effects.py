"""Learns which registers each form reads and writes, and which of its bits decide how many."""

from __future__ import annotations

import logging
import math
import random
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import reduce
from itertools import islice, product
from operator import or_

from sassmith.isa.effects import RegisterEffect
from sassmith.isa.field import Field
from sassmith.isa.form import Form
from sassmith.isa.operands import Register, RegisterFile, Relative
from sassmith.isa.operation import codes_of
from sassmith.isa.slot import parts_of
from sassmith.isa.word import KEPLER_WORDS
from tools.tables.families import FAMILIES
from tools.tables.life_ranges import Use, uses_of
from tools.tables.probing import bits_of

log = logging.getLogger(__name__)

# nvdisasm follows these to code that a probe does not have. They only read: an address, and predicates.
_LEAVE_THE_KERNEL = frozenset({"BRX", "BRXU", "CALL", "JMP", "JMX", "JMXU", "RET", "RTT"})
# Before sm_70 it also follows the stack of branches.
_PUSHES = ("CAL", "JCAL", "PBK", "PCNT", "PEXIT", "PLONGJMP", "PRET", "SSY")
_STEER = frozenset({*_PUSHES, "BRA", "BRK", "CONT", "EXIT", "KIL", "LONGJMP", "SYNC"})
_MOVE_PREDICATES = ("P2R", "R2P")
"""Their last operand, a mask, decides which predicates and flags these use."""
_SURFACE_ACCESSES = ("SULDGA", "SUSTGA")
"""Kepler's end in a predicate that SUCLAMP or SUBFM made, which nvdisasm shows only as written."""
_MERGES = frozenset({"MRG_H0", "MRG_H1"})
_READ_THE_CARRY = frozenset({"X", "XLO", "XMED"})
PROBE_GUARD = 6
_FIRST_AND_STEP = {
    RegisterFile.GENERAL: (8, 20),
    RegisterFile.UNIFORM: (4, 12),
    RegisterFile.PREDICATE: (0, 1),
    RegisterFile.UNIFORM_PREDICATE: (0, 1),
}
_ONE = (0, 1)
"""The span of just the register that is named."""
_RANDOM_PROBES = 12
_CLASHES_TRACED = 3
_MOST_CODES_A_GROUP = 96
_MOST_COMBINATIONS = 20_000
_MOST_SUSPECTED_COMBINATIONS = 1500


@dataclass(frozen=True, order=True)
class Role:
    written: bool
    file: RegisterFile
    operand: int
    """-1 for registers that no operand names; `part` is then the first of them."""
    part: int


Spans = dict[Role, tuple[int, int]]


def add_effects(forms: list[Form], target: str) -> list[Form]:
    studies = [Study(form) for form in forms if can_be_probed(form)]
    _probe({study: study.first_probes() for study in studies}, target)
    # A modifier may change one form's widths so rarely that random probes miss it, as TEX's .DC does.
    suspects: dict[tuple[str, bool], set[int]] = defaultdict(set)
    for study in studies:
        for effect in study.effects:
            suspects[study.form.mnemonic, effect.written].update(study.groups_under(effect.mask))
    products = {
        study: [
            word
            for written in (False, True)
            for word in study.every_combination(suspects[study.form.mnemonic, written])
        ]
        for study in studies
    }
    _probe({study: words for study, words in products.items() if words}, target)
    learned = {study.form: study.effects for study in studies}
    return [
        corrected(
            replace(form, effects=(*learned.get(form, ()), *_stated_effects(form), *carry_effects(form)))
        )
        for form in forms
    ]


def can_be_probed(form: Form) -> bool:
    steers = FAMILIES[form.format].is_narrow and form.mnemonic in _STEER
    return not steers and form.mnemonic not in _LEAVE_THE_KERNEL


def probe_guard(form: Form) -> int:
    """A guard keeps what follows a branch reachable. nvdisasm 11.8 takes gigabytes for guarded writes."""
    if FAMILIES[form.format].is_narrow:
        return form.encode_guard(None)
    return PROBE_GUARD << form.format.guard_shift if form.guard else 0


def carry_effects(form: Form) -> Iterator[RegisterEffect]:
    """The uses of the condition code, which nvdisasm shows on Kepler alone. The spelling gives them away."""
    if not FAMILIES[form.format].is_narrow or form.mnemonic in _MOVE_PREDICATES:
        return
    reads = [
        (
            choice.mask,
            {code: not _READ_THE_CARRY.isdisjoint(names) for code, names in choice.spellings.items()},
        )
        for choice in form.choices
        if not form.mnemonic.startswith(
            ("VABSDIFF", "VADD", "VMNMX", "VSET", "VSEL", "VSH")
        )  # there X is a lane
    ]
    writes = []
    for slot in form.slots:
        texts = {code: str(pattern) for code, pattern in slot.patterns.items()}
        reads.append(
            (slot.pattern_mask, {code: text.partition(".")[0] == "CC" for code, text in texts.items()})
        )
        writes.append((slot.pattern_mask, {code: text.endswith(".CC") for code, text in texts.items()}))
    for written, groups in ((False, reads), (True, writes)):
        for mask, uses in groups:
            if any(uses.values()):
                spans = {code: _ONE if is_used else () for code, is_used in uses.items()}
                yield RegisterEffect(written, RegisterFile.CONDITION, None, 0, mask, spans)


def without_pop(form: Form) -> dict[int, list[int]]:
    """The codes of each choice of modifiers, but for Kepler's `.S`, which would end a probe."""
    pops = form.format is KEPLER_WORDS
    return {
        choice.mask: [code for code, names in choice.spellings.items() if not (pops and "S" in names)]
        for choice in form.choices
        if choice.mask
    }


def corrected(form: Form) -> Form:
    """Without what nvdisasm shows wrongly of the form's effects, and with what it misses."""
    kept = [e for e in form.effects if not (e.written and is_load_condition(form, e.operand or 0))]
    if form.mnemonic in _SURFACE_ACCESSES and not any(e.operand == 3 for e in kept):
        kept.append(RegisterEffect(False, RegisterFile.PREDICATE, 3, 0, 0, {0: _ONE}))
    if form.mnemonic in _MOVE_PREDICATES:
        kept = [e for e in kept if e.operand is not None]
    if is_narrowed_swap(form):
        kept = [e if e.operand == 1 else _as_wide_as_its_type(form, e) for e in kept]
    shown = {(e.written, e.operand) for e in kept}
    missed = [e for e in missed_effects(form) if (e.written, e.operand) not in shown]
    return replace(form, effects=(*kept, *missed))


def is_narrowed_swap(form: Form) -> bool:
    """Kepler's ATOM.CAS.64, of whose values nvdisasm shows only the first register."""
    return form.format is KEPLER_WORDS and form.mnemonic == "ATOM" and "64" in form.ranks


def _as_wide_as_its_type(form: Form, effect: RegisterEffect) -> RegisterEffect:
    choice = next(each for each in form.choices if "64" in each.names)
    spans = {code: (0, 2) if "64" in names else _ONE for code, names in choice.spellings.items()}
    return replace(effect, mask=choice.mask, spans=spans)


def missed_effects(form: Form) -> Iterator[RegisterEffect]:
    """Uses of the first operand. A result that is only partly overwritten counts as read."""
    if (
        form.mnemonic in ("MOV", "MOV32I") and len(form.slots) == 3
    ):  # the third is a mask of the lanes in each four
        yield RegisterEffect(False, RegisterFile.GENERAL, 0, 0, 0, {0: _ONE})
    elif FAMILIES[form.format].is_narrow:
        for choice in form.choices:
            if not _MERGES.isdisjoint(choice.names):
                spans = {
                    code: () if _MERGES.isdisjoint(names) else _ONE
                    for code, names in choice.spellings.items()
                }
                yield RegisterEffect(False, RegisterFile.GENERAL, 0, 0, choice.mask, spans)
    elif form.mnemonic in ("LDG", "R2UR") and form.shape[0] == "P":
        yield RegisterEffect(True, RegisterFile.PREDICATE, 0, 0, 0, {0: _ONE})
        for choice in form.choices:
            if "OR" in choice.names:
                spans = {code: _ONE if "OR" in names else () for code, names in choice.spellings.items()}
                yield RegisterEffect(False, RegisterFile.PREDICATE, 0, 0, choice.mask, spans)


def _probe(wanted: dict[Study, list[int]], target: str) -> None:
    while wanted:
        asked = [word for words in wanted.values() for word in words]
        log.info("%d forms ask about %d words", len(wanted), len(asked))
        log.debug("the most for %s", max(wanted, key=lambda study: len(wanted[study])).form.mnemonic)
        uses = iter(uses_of(asked, target))
        following = {
            study: study.learn({word: next(uses) for word in words}) for study, words in wanted.items()
        }
        wanted = {study: words for study, words in following.items() if words}


def registers_of(form: Form) -> Iterator[tuple[int, int, RegisterFile]]:
    """The operand position, part and file of each register in the form."""
    for position, slot in enumerate(form.slots):
        for part, holder in enumerate(parts_of(next(iter(slot.patterns.values())))):
            if isinstance(holder, Register):
                yield position, part, holder.file


def is_load_condition(form: Form, position: int) -> bool:
    """The predicate after a load's address, which nvdisasm takes for a result too.

    It is only a source: it can be negated, and ptxas computes it just before and never waits for it.
    """
    return (
        form.mnemonic.startswith(("LD", *_SURFACE_ACCESSES))
        and any(shape.endswith("]") for shape in form.shape[:position])
        and form.shape[position] == "P"
    )


def _stated_effects(form: Form) -> Iterator[RegisterEffect]:
    """What nvdisasm does not show: convergence barriers, and the operands of jumps."""
    if form.mnemonic == "FCCO" and form.shape[1] != "P":  # its second result is not printed if it is P0
        yield RegisterEffect(True, RegisterFile.PREDICATE, None, 0, 0, {0: _ONE})
    for position, part, file in registers_of(form):
        if file is RegisterFile.BARRIER:
            overwritten = position == 0 and form.mnemonic in ("BSSY", "BMOV")
            for written in (True,) if overwritten else (False, True):
                yield RegisterEffect(written, file, position, part, 0, {0: _ONE})
        elif not can_be_probed(form):
            is_lane_mask = form.mnemonic == "JMP" and form.shape[position] == "UR"
            is_address = file in (RegisterFile.GENERAL, RegisterFile.UNIFORM) and not is_lane_mask
            is_address &= not FAMILIES[form.format].is_narrow  # there it has 32 bits
            yield RegisterEffect(False, file, position, part, 0, {0: (0, 2 if is_address else 1)})


def _has_word_mask(form: Form) -> bool:
    return any("256" in spelling for choice in form.choices for spelling in choice.spellings.values())


def _widest_code(form: Form, field: Field) -> int:
    own = [exclusion for exclusion in form.exclusions if not exclusion.mask & ~field.mask]
    codes = (
        field.mask,
        field.mask & field.mask - 1,
        field.mask & -field.mask,
        *islice(codes_of(field.mask), 32),
    )
    return next(code for code in codes if not any(code & each.mask in each.codes for each in own))


class Study:
    """One form's probes: its registers are set far apart, so that each run that is used has one owner."""

    def __init__(self, form: Form) -> None:
        self.form = form
        self.effects: tuple[RegisterEffect, ...] = ()
        self._generator = random.Random(form.default)
        self._spans: dict[int, Spans] = {}
        self._tested: list[int] | None = None
        self._owners: dict[tuple[RegisterFile, int], list[tuple[int, int]]] = {}
        self._followers: set[tuple[RegisterFile, int]] = set()
        """Registers that share a field with an earlier one, and so cannot be set apart from it."""
        self._groups = without_pop(form)
        self._groups |= {slot.pattern_mask: list(slot.patterns) for slot in form.slots if slot.pattern_mask}
        self._frame = form.default | probe_guard(form)
        self._place_operands()

    def first_probes(self) -> list[int]:
        usual = sum(codes[0] for codes in self._groups.values()) | self._frame
        return self._fresh([*self._around(self._completed(0, 0) if self.form.excludes(usual) else usual)])

    def groups_under(self, mask: int) -> list[int]:
        return [group for group in self._groups if group & mask]

    def every_combination(self, masks: Iterable[int]) -> list[int]:
        """Probes for each way to set the groups under these masks, if there are several, within reason."""
        groups = self.groups_under(reduce(or_, masks, 0))
        codes = [self._groups[group] for group in groups]
        if len(groups) < 2 or math.prod(map(len, codes)) > _MOST_SUSPECTED_COMBINATIONS:
            return []
        return self._fresh(self._completed(sum(groups), sum(each)) for each in product(*codes))

    def learn(self, uses: Mapping[int, frozenset[Use]]) -> list[int]:
        """Take in some probes' results, and return the probes that are still needed."""
        self._spans |= {word: self._attribute(used) for word, used in uses.items()}
        deciding = self._deciding_groups()
        roles = sorted({role for spans in self._spans.values() for role in spans})
        fits = [self._fit(role, deciding.get(role, 0)) for role in roles]
        self.effects = tuple(effect for effect, _ in fits)
        if clashes := [clash for _, some in fits for clash in some[-_CLASHES_TRACED:]]:
            words = self._fresh(word for clash in clashes for word in self._between(*clash))
            if not words:
                raise RuntimeError(
                    f"no bits explain the registers that {self.form.decode(clashes[0][0])} uses"
                )
            return words
        words = self._fresh(word for effect in self.effects for word in self._unseen(effect))
        masks = [effect.mask for effect in self.effects]
        if self._groups and masks != self._tested:
            self._tested = masks
            groups = sum(any(group & mask for mask in masks) for group in self._groups)
            words += self._fresh(
                self._completed(0, 0) for _ in range(_RANDOM_PROBES * (1 + 2 * groups**2 // 3))
            )
        return words

    def _place_operands(self) -> None:
        placed = set()
        filled = 0
        # A wgmma's accumulators, which follow its descriptor, are too many to have anything above them.
        for position, part, file in sorted(
            registers_of(self.form), key=lambda each: self.form.shape[each[0] - 1].startswith("gdesc")
        ):
            fields = self.form.slots[position].fields
            if file in _FIRST_AND_STEP and fields:
                first, step = _FIRST_AND_STEP[file]
                # Followers take no room: nvdisasm shows no uniform register above UR63.
                earlier = sum(other is file for other, _ in self._owners.keys() - self._followers)
                field, index = fields[part], first + step * earlier
                if field.mask & filled:
                    self._followers.add((file, field.read(self._frame)))
                else:
                    self._frame |= field.write(index) or 0
                filled |= field.mask
                self._owners.setdefault((file, field.read(self._frame)), []).append((position, part))
                placed.add((position, part))
        for position, slot in enumerate(self.form.slots):
            for part, field in enumerate(slot.fields):
                if isinstance(next(iter(slot.patterns.values())), Relative):
                    self._frame |= field.write(self.form.format.word_bytes) or 0
                elif (position, part) not in placed and field.runs:
                    # A small immediate can decide a width: a texture fetch's channel mask does. So does the
                    # word mask of a 256-bit access. Any other is set nearly to all ones.
                    if slot.shape == "number" and field.width <= (8 if _has_word_mask(self.form) else 4):
                        self._groups[field.mask] = list(codes_of(field.mask))
                    else:
                        self._frame |= _widest_code(self.form, field)

    def _fresh(self, words: Iterable[int | None]) -> list[int]:
        return [
            w for w in dict.fromkeys(words) if w is not None and w not in self._spans and self.form.decode(w)
        ]

    def _around(self, word: int | None) -> Iterator[int]:
        """The word with one group changed at a time. Of a large group: its single flips and a sample."""
        if word is None:
            return
        yield word
        for mask, codes in self._groups.items():
            if len(codes) > _MOST_CODES_A_GROUP:
                flips = [word & mask ^ bit for bit in bits_of(mask)]
                codes = flips + self._generator.sample(codes, _MOST_CODES_A_GROUP)
            yield from (word & ~mask | code for code in codes)

    def _completed(self, mask: int, code: int) -> int | None:
        """A legal word that has this code under the mask and is otherwise random."""
        options = [
            [c for c in codes if not (c ^ code) & mask & group] for group, codes in self._groups.items()
        ]
        for _ in range(60):
            word = self._frame | sum(map(self._generator.choice, options))
            if not self.form.excludes(word):
                return word
        return None

    def _unseen(self, effect: RegisterEffect) -> Iterator[int | None]:
        projections = [sorted({code & effect.mask for code in codes}) for codes in self._groups.values()]
        for codes in islice(product(*projections), _MOST_COMBINATIONS):
            if sum(codes) not in effect.spans:
                yield self._completed(effect.mask, sum(codes))

    def _attribute(self, uses: frozenset[Use]) -> Spans:
        def continues_run(use: Use) -> bool:
            is_vector = _FIRST_AND_STEP[use.file][1] > 1 and (use.file, use.index) not in self._followers
            return is_vector and use in uses and replace(use, index=use.index - 1) in uses

        spans: Spans = {}
        guard = None if FAMILIES[self.form.format].is_narrow else self.form.guard
        for use in sorted(use for use in uses if use.file is not RegisterFile.CONDITION):
            if continues_run(use) or (use.file is guard and not use.written and use.index == PROBE_GUARD):
                continue
            width = 1
            while continues_run(replace(use, index=use.index + width)):
                width += 1
            # A wgmma with A in registers reads only the second half of its descriptor, hence the reach of 4.
            reach = min(4, _FIRST_AND_STEP[use.file][1])
            start = next((n for n in range(reach) if (use.file, use.index - n) in self._owners), None)
            for operand, part in (
                [(-1, use.index)] if start is None else self._owners[use.file, use.index - start]
            ):
                spans[Role(use.written, use.file, operand, part)] = (
                    use.index if start is None else start,
                    width,
                )
        return spans

    def _deciding_groups(self) -> dict[Role, int]:
        """The groups that were seen to change a role's span with nothing else changed."""
        deciding: dict[Role, int] = {}
        for mask in self._groups:
            alike: dict[int, Spans] = {}
            for word, spans in self._spans.items():
                other = alike.setdefault(word & ~mask, spans)
                if other != spans:
                    for role, _ in other.items() ^ spans.items():
                        deciding[role] = deciding.get(role, 0) | mask
        return deciding

    def _fit(self, role: Role, mask: int) -> tuple[RegisterEffect, list[tuple[int, int]]]:
        """The effect on the fewest of the mask's bits, and pairs of probes that even all do not explain."""
        first_words: dict[int, int] = {}
        table: dict[int, tuple[int, ...]] = {}
        clashes = []
        for word, spans in self._spans.items():
            first = first_words.setdefault(word & mask, word)
            if table.setdefault(word & mask, spans.get(role, ())) != spans.get(role, ()):
                clashes.append((first, word))
        for bit in bits_of(mask):
            smaller: dict[int, tuple[int, ...]] = {}
            if all(smaller.setdefault(code & ~bit, span) == span for code, span in table.items()):
                mask, table = mask & ~bit, smaller
        operand = None if role.operand < 0 else role.operand
        return RegisterEffect(role.written, role.file, operand, role.part, mask, table), clashes

    def _between(self, start: int, end: int) -> Iterator[int]:
        """Walks from one word to the other a group at a time: some step must be the one that matters."""
        for _ in range(3):
            word = start
            for mask in self._generator.sample(list(self._groups), len(self._groups)):
                word = word & ~mask | end & mask
                yield word
