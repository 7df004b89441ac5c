"""A form while it is being learned: groups of bits, and what each of their codes was seen to print."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from functools import reduce
from itertools import combinations, pairwise
from operator import or_

from sassmith.isa.field import Field
from sassmith.isa.form import Choice, Exclusion, Form
from sassmith.isa.operands import Integer, NotANumber, Operand, Real
from sassmith.isa.operation import Operation, codes_of
from sassmith.isa.slot import Slot, with_numbers
from tools.tables.fitting import fit_field, numbers_of
from tools.tables.probing import Readings, Step, ask, bits_of
from tools.tables.survey import MODIFIERS, Place, Survey, differences

MOST_ENUMERATED_BITS = 12
_MOST_PATTERN_BITS = 8


class Draft:
    def __init__(self, survey: Survey) -> None:
        self.format = survey.family.format
        self.base = survey.base
        self.reading = survey.reading
        self.guard = survey.guard
        self.hidden = survey.hidden
        self.refused = survey.refused
        self.groups = list(bits_of(survey.moves.get(MODIFIERS, 0)))
        """Masks of modifier bits. Bits that depend on each other are in one group."""
        self.pattern_masks = [survey.moves.get(Place(n), 0) for n in range(len(self.reading.operands))]
        self.fields = [self._fit(survey, n) for n in range(len(self.reading.operands))]
        self.exclusions: dict[int, set[int]] = {}
        self.seen: Readings = {self.base ^ bit: reading for bit, reading in survey.flips.items()}
        self.seen[self.base] = self.reading
        self._later: dict[str, set[str]] = {}
        self._sequences: set[tuple[str, ...]] = set()

    def ask(self, words: Iterable[int]) -> Step[None]:
        self.seen.update((yield from ask(word for word in dict.fromkeys(words) if word not in self.seen)))

    def with_code(self, mask: int, code: int) -> int:
        return self.base & ~mask | code

    def moved(self, word: int) -> list[Place] | None:
        """Where a word's text differs from the base's; None if it is illegal or of another form."""
        reading = self.seen[word]
        return None if reading is None else differences(self.reading, reading)

    def merge(self, mask: int) -> bool:
        """Make one group of these bits and the groups that they touch, unless it is too large to list."""
        merged = mask | sum(group for group in self.groups if group & mask)
        if merged.bit_count() > MOST_ENUMERATED_BITS or merged in self.groups:
            return False
        self.groups = sorted([merged, *(group for group in self.groups if not group & mask)])
        self.hidden &= ~merged
        self.refused &= ~merged
        return True

    def widen_pattern(self, operand: int, mask: int) -> bool:
        if (self.pattern_masks[operand] | mask).bit_count() > _MOST_PATTERN_BITS:
            return False
        self.pattern_masks[operand] |= mask
        self.hidden &= ~mask
        self.refused &= ~mask
        return True

    def group_bits(self) -> Step[None]:
        """Flip bits in pairs, to find those that belong together and those that are legal only in company."""
        patterns = sum(self.pattern_masks)
        pairs = [
            (a, b)
            for a, b in combinations(bits_of(sum(self.groups) | self.refused | patterns), 2)
            if not (a | b) & patterns or (a | b) & self.refused
        ]
        yield from self.ask(self.base ^ a ^ b for a, b in pairs)
        for a, b in pairs:
            places = self.moved(self.base ^ a ^ b)
            single = places[0] if places and len(places) == 1 else None
            taken = sum(self.pattern_masks)
            if single and single.operand is not None:
                others = taken & ~self.pattern_masks[single.operand] | sum(self.groups)
                if single.part is None and not (a | b) & others:
                    self.widen_pattern(single.operand, a | b)
            elif not (a | b) & taken and self._interact(a, b, places):
                self.merge(a | b)

    def build(self) -> Step[Form]:
        """List every code of every group, and return the form that they make."""
        while True:
            masks = self.groups + self.pattern_masks
            yield from self.ask(self.with_code(mask, code) for mask in masks for code in codes_of(mask))
            choices = [choice for group in self.groups if len((choice := self._choice(group)).spellings) > 1]
            shared = [(a, b) for a, b in combinations(choices, 2) if a.names & b.names]
            if not shared:
                break
            if not self.merge(shared[0][0].mask | shared[0][1].mask):
                self.groups.remove(min((choice.mask for choice in shared[0]), key=int.bit_count))
        self.groups = [choice.mask for choice in choices]
        always = tuple(name for name in self.reading.modifiers if not any(name in c.names for c in choices))
        if always:
            choices.insert(0, Choice(0, {0: always}))
        slots = tuple(self._slot(position) for position in range(len(self.fields)))
        shown = reduce(
            or_,
            (slot.mask for slot in slots),
            sum(self.groups) | (self.format.guard_mask if self.guard else 0),
        )
        return Form(
            self.format,
            self.reading.mnemonic,
            self.format.operation_mask & ~(shown | self.hidden),
            self.base & ~shown,
            self.guard,
            tuple(choices),
            self._ranks(frozenset().union(*(choice.names for choice in choices)), shown | self.hidden),
            slots,
            tuple(Exclusion(mask, frozenset(codes)) for mask, codes in sorted(self.exclusions.items())),
        )

    def are_ordered(self, a: str, b: str) -> bool:
        return a in self._later[b] or b in self._later[a]

    def _fit(self, survey: Survey, position: int) -> tuple[Field, ...]:
        operand = self.reading.operands[position]
        places = [Place(position, part) for part in range(len(numbers_of(operand)))]
        fields = [
            fit_field(self.base, operand, part, survey.numbers_after_flips(place))
            for part, place in enumerate(places)
        ]
        if len(fields) > 1:  # an address: a part that is not binary is held fixed
            fields = [field or fit_field(self.base, operand, part, {}) for part, field in enumerate(fields)]
        if all(fields):
            return tuple(field for field in fields if field)
        elsewhere = reduce(
            or_, (bits for place, bits in survey.moves.items() if place.operand != position), 0
        )
        self.widen_pattern(position, sum(survey.moves.get(place, 0) for place in places) & ~elsewhere)
        return ()

    def _interact(self, a: int, b: int, places: list[Place] | None) -> bool:
        alone = [self.seen[self.base ^ bit] for bit in (a, b)]
        both = self.seen[self.base ^ a ^ b]
        if alone[0] is None or alone[1] is None:
            return places in ([], [MODIFIERS])
        if both is None or places not in ([], [MODIFIERS]):
            return True
        together = Counter(both.modifiers + self.reading.modifiers)
        return together != Counter(alone[0].modifiers + alone[1].modifiers)

    def _variants(self, mask: int, place: Place, whole: bool = False) -> dict[int, Operation]:
        """The codes under the mask that move nothing but this place, or its `whole` operand."""
        variants = {}
        for code in codes_of(mask):
            word = self.with_code(mask, code)
            reading, places = self.seen[word], self.moved(word)
            elsewhere = [
                other
                for other in places or ()
                if other != place and not (whole and other.operand == place.operand)
            ]
            if reading and places is not None and not elsewhere:
                variants[code] = reading
        return variants

    def _choice(self, group: int) -> Choice:
        variants = {code: reading.modifiers for code, reading in self._variants(group, MODIFIERS).items()}
        usual = self.reading.modifiers
        names = {
            name
            for modifiers in set(variants.values())
            for name in modifiers + usual
            if modifiers.count(name) != usual.count(name)
        }
        # F2F.F32.F64 and F2F.F64.F32 differ in order alone, so a name with no one place is the group's too.
        names |= {a for a in usual for b in names if a in self._later.get(b, ()) and b in self._later[a]}
        rest = [name for name in usual if name not in names]
        for modifiers in variants.values():
            others = [name for name in modifiers if name in rest]
            names.update(a for a, b in zip(rest, others, strict=True) if a != b)
        return Choice(group, {code: tuple(n for n in all_ if n in names) for code, all_ in variants.items()})

    def _slot(self, position: int) -> Slot:
        fields, mask = self.fields[position], self.pattern_masks[position]
        variants = self._variants(mask, Place(position), whole=not fields)
        operands = {code: reading.operands[position] for code, reading in variants.items()}
        return Slot(
            mask, {code: _blank(operand) if fields else operand for code, operand in operands.items()}, fields
        )

    def _ranks(self, names: frozenset[str], free: int) -> dict[str, int]:
        """Each modifier comes after all those that it was ever printed after."""
        for name in names:
            self._later.setdefault(name, {name})
        own = (reading for word, reading in self.seen.items() if not (word ^ self.base) & ~free)
        sequences = {reading.modifiers for reading in own if reading} - self._sequences
        for sequence in filter(names.issuperset, sequences):
            self._sequences.add(sequence)
            for first, second in pairwise(sequence):
                if second not in self._later[first]:
                    for later in self._later.values():
                        if first in later:
                            later |= self._later[second]
        levels = sorted({len(self._later[name]) for name in names}, reverse=True)
        return {name: levels.index(len(self._later[name])) for name in sorted(names)}


def _blank(operand: Operand) -> Operand:
    """The operand's shape and style, with zero for every number."""
    if isinstance(operand, Real | NotANumber):
        return Integer(0, operand.style)
    return with_numbers(operand, [0] * len(numbers_of(operand)))
