"""The first look at a form: flip each bit of one word and see which part of the text it moves."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import reduce
from itertools import combinations
from operator import or_

from sassmith.isa.operands import ZERO, Integer, Register, RegisterFile
from sassmith.isa.operation import Operation
from sassmith.isa.slot import parts_of, style_of
from tools.tables.families import WordFamily
from tools.tables.fitting import Number, numbers_of
from tools.tables.probing import Readings, Step, ask, bits_of, outline

_SETTLING_ROUNDS = 4


@dataclass(frozen=True)
class Place:
    """A part of the text: the modifiers (no operand), an operand's style (no part), or one of its numbers."""

    operand: int | None = None
    part: int | None = None


MODIFIERS = Place()


def differences(one: Operation, other: Operation) -> list[Place] | None:
    """Where two readings differ; None if they are not of the same form."""
    if one.mnemonic != other.mnemonic or len(one.operands) != len(other.operands) or one.guard != other.guard:
        return None
    places = [] if one.modifiers == other.modifiers else [MODIFIERS]
    for position, (a, b) in enumerate(zip(one.operands, other.operands, strict=True)):
        if a is b:
            continue
        if outline(one)[position + 1] != outline(other)[position + 1]:
            return None
        if style_of(a) != style_of(b):
            places.append(Place(position))
        numbers = zip(numbers_of(a), numbers_of(b), strict=True)
        places += [Place(position, part) for part, (x, y) in enumerate(numbers) if x != y]
    return places


@dataclass
class Survey:
    family: WordFamily
    base: int
    reading: Operation
    guard: RegisterFile | None
    flips: Readings
    """By the bit flipped."""
    moves: dict[Place, int] = field(default_factory=dict)
    """The bits that move this place."""
    hidden: int = 0
    refused: int = 0
    """The bits whose flip makes the word illegal."""

    def numbers_after_flips(self, place: Place) -> dict[int, Number]:
        assert place.operand is not None
        assert place.part is not None
        flips = {bit: self.flips[bit] for bit in bits_of(self.moves.get(place, 0))}
        return {
            bit: numbers_of(seen.operands[place.operand])[place.part] for bit, seen in flips.items() if seen
        }


def survey_form(
    family: WordFamily, seed: int, reading: Operation, is_known: Callable[[int, Operation], bool]
) -> Step[Survey]:
    """Survey the seed's form from a word whose numbers are far from those that change the spelling.

    A register, zero or all-ones number that cannot be changed without reaching a known form is what makes
    the seed a special case, such as `[RZ]`, and stays fixed.
    """
    survey = yield from _flip_bits(family, seed, reading)
    fixed = 0
    for _ in range(_SETTLING_ROUNDS):
        by_field = {bits: _towards_ordinary(survey, place) for place, bits in survey.moves.items()}
        changes = {bits: change for bits, change in by_field.items() if change and not bits & fixed}
        if not changes:
            break
        # Try them all at once, then all but one, then each alone.
        wanted = list(changes.values())
        groups = [wanted, *combinations(wanted, len(wanted) - 1), *([change] for change in wanted)]
        candidates = [survey.base ^ reduce(or_, group) for group in groups if group]
        readings = yield from ask(candidates)
        usable = {word: seen for word, seen in readings.items() if seen and _moves_only_numbers(survey, seen)}
        known = {word for word, seen in usable.items() if is_known(word, seen)}
        for bits, change in changes.items():
            if survey.base ^ change in known and (bits.bit_count() <= 8 or survey.base & bits in (0, bits)):
                fixed |= bits
        for word in candidates:
            if word in usable and word not in known and not (word ^ survey.base) & fixed:
                survey = yield from _flip_bits(family, word, usable[word])
                break
        else:
            break
    survey.moves = {place: bits for place, bits in survey.moves.items() if not bits & fixed}
    return survey


def _moves_only_numbers(survey: Survey, seen: Operation) -> bool:
    places = differences(survey.reading, seen)
    return places is not None and all(place.part is not None for place in places)


def _flip_bits(family: WordFamily, base: int, reading: Operation) -> Step[Survey]:
    format = family.format
    guarded = base & ~format.guard_mask
    flipped = list(bits_of(format.operation_mask & ~(family.held | format.guard_mask)))
    readings = yield from ask([guarded, *(base ^ bit for bit in flipped)])
    shown = readings[guarded]
    guard = shown.guard.file if shown and shown.guard else None
    survey = Survey(family, base, reading, guard, {bit: readings[base ^ bit] for bit in flipped})
    if shown == reading and family.is_narrow:  # ptxas leaves SSY's guard 0, and JCAL's PT on Kepler
        survey.hidden = format.guard_mask
    for bit, seen in survey.flips.items():
        if seen is None:
            survey.refused |= bit
        elif (places := differences(reading, seen)) == []:
            survey.hidden |= bit
        elif places and any(_replaces_number(reading, seen, place) for place in places):
            continue
        elif places and (len(places) == 1 or _are_numbers_of_different_operands(places)):
            for place in places:
                survey.moves[place] = survey.moves.get(place, 0) | bit
    return survey


def _replaces_number(one: Operation, other: Operation, place: Place) -> bool:
    """Whether the flip is no bit of the number: it negates it, or puts RZ for one of CAS's two registers."""
    if place.operand is None or place.part is None:
        return False
    a, b = one.operands[place.operand], other.operands[place.operand]
    if isinstance(a, Integer) and isinstance(b, Integer):
        return a.value == -b.value and a.value.bit_count() > 1
    if isinstance(a, Register) and isinstance(b, Register) and a.file is b.file is RegisterFile.GENERAL:
        return ZERO in (a.index, b.index) and ((a.index ^ b.index) & 0xFF).bit_count() > 1
    return False


def _are_numbers_of_different_operands(places: list[Place]) -> bool:
    """One field may be printed twice, as in `BAR.SYNC R2, R2`."""
    return len({place.operand for place in places if place.part is not None}) == len(places)


def _towards_ordinary(survey: Survey, place: Place) -> int:
    """The flips that make a register or bank 0, and an immediate alternate ones and zeros.

    From there no single flip reaches RZ, PT, an offset of zero or a NaN.
    """
    if place.operand is None or place.part is None:
        return 0
    operand = survey.reading.operands[place.operand]
    number, parts = numbers_of(operand)[place.part], parts_of(operand)
    if parts and (isinstance(parts[place.part], Register) or place.part < len(parts) - 1):
        assert isinstance(number, int)
        after = survey.numbers_after_flips(place)
        return sum(bit for bit, other in after.items() if isinstance(other, int) and other < number)
    alternating = int("01" * 64, 2)
    bits = survey.moves[place]
    if isinstance(number, int) and number < 0 and bits.bit_count() <= 8:
        bits &= (1 << bits.bit_length() - 1) - 1  # its positive values may be those of an unsigned form
    return (survey.base ^ alternating) & bits
