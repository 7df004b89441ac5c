"""Draws instructions that fit a row's pattern, from the forms of a target's table."""

from dataclasses import replace
from functools import cache

from sassmith.isa.operands import PLAIN, ZERO, Integer, Memory, Real, Register
from sassmith.isa.slot import shape_of
from sassmith.rules import encodes
from sassmith.rules.forms import PT, UNIFORM_MNEMONICS, is_predicate
from sassmith.rules.row import NUMBERS, PREDICATES, RESULTS, WORD, Placeholder, instantiate
from sassmith.semantics.binding import bind
from sassmith.semantics.values import Unmodelled

COUNTS = [0, 1, 2, 5, 8, 16, 24, 27, 31, 32, 33]
MASKS = [0xFF, 0xFF00, 0xFFFF, 0x10000, 0x7FFFFFFF, -0x80000000, -0x10000, -1, -7]
REALS = [0.0, -0.0, 1.0, -2.0, 0.5, float("inf")]
MOST_DRAWS = 4000


def instances(row, target, random):
    """Yields instructions that encode, have semantics and match the row, with the row's bindings."""
    for _ in range(MOST_DRAWS):
        bindings, is_uniform = {}, random.random() < 0.25
        operations = []
        for spellings in row.lines:
            operation = _draw(random.choice(spellings), bindings, is_uniform, target, random)
            if operation is None or not encodes(operation, target):
                break
            operations.append(operation)
        if (bindings := row.match(operations)) is not None and all(
            has_semantics(each, target) for each in operations
        ):
            yield operations, bindings


def has_pattern(row, target):
    return all(
        any(_choices(line, is_uniform, target) for line in spellings for is_uniform in (False, True))
        for spellings in row.lines
    )


def has_semantics(operation, target):
    try:
        bind(operation, target.name)
    except Unmodelled:
        return False
    return True


def _draw(line, bindings, is_uniform, target, random):
    choices = _choices(line, is_uniform, target) or _choices(line, not is_uniform, target)
    choices = [each for each in choices if all(bindings.get(name, it) == it for name, it in each[0].items())]
    if not choices:
        return None
    modifiers, forms = random.choice(choices)
    bindings.update(modifiers, **dict.fromkeys(line.absent, PT))
    for wanted, slot in zip(line.operands, random.choice(forms).slots, strict=True):
        if isinstance(wanted, Placeholder) and wanted.name not in bindings:
            bindings[wanted.name] = draw_operand(wanted.name, slot, random)
    return instantiate(line, bindings)


@cache
def _choices(line, is_uniform, target):
    """Each choice of the line's modifiers, with the forms that take it and the line's kinds of operands."""
    mnemonic = UNIFORM_MNEMONICS.get(line.mnemonic, line.mnemonic) if is_uniform else line.mnemonic
    forms = [
        form
        for form in target.table.forms(mnemonic)
        if len(form.shape) == len(line.operands) and all(map(_fits, line.operands, form.shape))
    ]
    choices = (
        (chosen, [form for form in forms if form.encode_modifiers(modifiers) is not None])
        for modifiers, chosen in line.each_modifiers()
    )
    return [choice for choice in choices if choice[1]]


def _fits(wanted, shape):
    if not isinstance(wanted, Placeholder):
        return shape.removeprefix("U") == shape_of(wanted)
    if wanted.name in NUMBERS:
        return shape == "number"
    return shape in (("P", "UP") if wanted.name in PREDICATES else ("R", "UR", "number", "c[bank][offset]"))


def draw_operand(name, slot, random):
    """An operand for a slot. Results get registers of their own; sources are few, so some are the same."""
    patterns = list(slot.patterns.values())
    plain = [each for each in patterns if each.style == PLAIN]
    pattern = random.choice(plain if plain and random.random() < 0.6 else patterns)
    if isinstance(pattern, Register):
        if name not in RESULTS:
            indices = range(4) if is_predicate(pattern) else range(0, 14, 2)
            return replace(pattern, index=random.choice([ZERO, *indices]))
        if is_predicate(pattern):
            return replace(
                pattern, index=ZERO if name == "q" and random.random() < 0.5 else 4 + (name == "q")
            )
        return replace(pattern, index=16 + 2 * RESULTS.index(name))
    if isinstance(pattern, Memory):
        return replace(pattern, selector=0, offset=8 * random.randrange(4))
    if slot.fields and slot.fields[0].format and name not in NUMBERS:
        return Real.of(random.choice(REALS), pattern.style)
    number = pattern.value if not slot.fields else _number(slot.fields[0], random)
    return number % WORD if name in NUMBERS else Integer(number, pattern.style)


def _number(field, random):
    if field.width < 16:
        return random.choice(field.numbers)
    others = [random.getrandbits(16), random.getrandbits(min(field.width, 32) - 1)]
    return random.choice(random.choice([COUNTS, COUNTS, MASKS, others]))
