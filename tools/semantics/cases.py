"""The instructions to try: every form of every arithmetic opcode, with each modifier and operand style."""

from __future__ import annotations

import random
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cache, partial
from itertools import islice, product
from typing import Any

from sassmith.isa.errors import InstructionError
from sassmith.isa.form import Form
from sassmith.isa.operands import ZERO, Integer, Memory, Operand, Register, RegisterFile, Style
from sassmith.isa.operation import Operation
from sassmith.isa.slot import Slot, with_numbers
from sassmith.semantics import is_speculatable, properties_of, why_illegal
from sassmith.semantics.binding import bind
from sassmith.semantics.entry import entries
from sassmith.semantics.values import Unmodelled
from sassmith.targets import load_target
from tools.semantics.harness import CONSTANTS, FIRST_SOURCE, GUARD, RESULT, TARGET, constant_offset
from tools.semantics.inputs import Kind, make_inputs

ARITHMETIC = {name: entry for name, entry in entries().items() if "arithmetic" in entry.specialize.__module__}
MNEMONICS = tuple(sorted(name for name in ARITHMETIC if any(load_target(TARGET).table.forms(name))))
ACROSS_LANES = frozenset(name for name in MNEMONICS if properties_of(Operation(name)).is_cross_lane)

_FLOATING = re.compile("[DH]|U?F(?!LO)|MUFU|VHMNMX")
_DATA = (RegisterFile.GENERAL, RegisterFile.UNIFORM)
_FEWEST_DRAWS = 4
_MOST_DRAWS = 32


def mnemonics_of(target: str) -> tuple[str, ...]:
    """The arithmetic opcodes of sm_90, or of a target before Volta."""
    if not load_target(target).is_pre_volta:
        return MNEMONICS
    names = (
        name
        for name in entries(is_pre_volta=True).keys() - {"LDC"}
        if any(load_target(target).table.forms(name))
    )
    return tuple(sorted(name for name in names if is_speculatable(Operation(name)) or name in ACROSS_LANES))


def kind_of(operation: Operation) -> Kind:
    """The kind of number that the operation's sources hold."""
    mnemonic, modifiers = operation.mnemonic, operation.modifiers
    if not _FLOATING.match(mnemonic):
        return Kind.INTEGER
    if mnemonic[0] == "D" or any(name.endswith("64H") for name in modifiers):
        return Kind.F64
    if mnemonic[0] in "HV":
        return Kind.BF16 if "BF16_V2" in modifiers else Kind.F16
    if "UNPACK_B" in modifiers:
        return Kind.INTEGER
    named = [Kind(name.lower()) for name in modifiers if name.lower() in list(Kind)]
    return named[-1] if named else Kind.F32


def has_semantics(operation: Operation, target: str = TARGET) -> bool:
    try:
        bind(operation, target)
    except Unmodelled:
        return False
    return True


def is_illegal(operation: Operation) -> bool:
    return why_illegal(operation, load_target(TARGET)) is not None


def illegal_cases(cases: Iterable[Operation]) -> list[Operation]:
    """The shortest of the cases for each opcode and each reason for which the GPU is said to refuse it."""
    shortest: dict[tuple[str, str], Operation] = {}
    for case in sorted(cases, key=lambda each: len(str(each))):
        if reason := why_illegal(case, load_target(TARGET)):
            shortest.setdefault((case.mnemonic, reason), case)
    return list(shortest.values())


def plain_cases(mnemonic: str, target: str = TARGET) -> list[Operation]:
    """Each combination of modifiers once, in the form with the most registers, with no operand styles."""
    draw = random.Random(mnemonic)
    cases: dict[tuple[str, ...], Operation] = {}
    for form in sorted(_forms(mnemonic, target), key=_plainness):
        for modifiers in _modifier_combinations(form):
            patterns = [_patterns(slot)[0] for slot in form.slots]
            if modifiers not in cases and (case := _case(form, modifiers, patterns, draw, target)):
                cases[modifiers] = case
    return list(cases.values())


def varied_cases(mnemonic: str, seed: int = 0, target: str = TARGET) -> list[Operation]:
    """For each form, enough seeded draws that each value of a modifier and each operand style occurs."""
    draw = random.Random(f"{mnemonic} {seed}")
    cases = []
    is_modelled = partial(has_semantics, target=target)
    forms = _forms(mnemonic, target)
    for form in forms:
        combinations = list(_modifier_combinations(form))
        choices = [_patterns(slot) for slot in form.slots]
        count = min(max(_FEWEST_DRAWS, 48 // len(forms), *map(len, choices)), _MOST_DRAWS)
        if _plainness(form)[0] == 0:
            count *= 3
        options: list[Any] = [combinations, *choices]
        columns = [draw.sample(each, len(each)) * count for each in options]
        for column in columns:
            column[:count] = draw.sample(column[:count], count)
        drawn = []
        for modifiers, *patterns in list(zip(*columns, strict=False))[:count]:
            if case := _case(form, modifiers, patterns, draw, target):
                if mnemonic in ACROSS_LANES and form.guard is RegisterFile.PREDICATE and draw.random() < 0.5:
                    case = replace(case, guard=Register(form.guard, GUARD))
                drawn += [case, *filter(is_modelled, _with_minus_zero(case))]
        cases += (
            drawn if any(map(is_modelled, drawn)) else [*drawn, *islice(_modelled_cases(form, target), 1)]
        )
    return list(dict.fromkeys(cases))


def _with_minus_zero(case: Operation) -> Iterator[Operation]:
    """A case of HADD2.F32 with -RZ as its first source, since it takes no other."""
    if case.mnemonic == "HADD2" and "F32" in case.modifiers:
        result, _, *rest = case.operands
        yield replace(case, operands=(result, Register(RegisterFile.GENERAL, ZERO, Style("-")), *rest))


def _modelled_cases(form: Form, target: str) -> Iterator[Operation]:
    """The form's cases that have semantics, with no operand styles."""
    draw, patterns = random.Random(0), [_patterns(slot)[0] for slot in form.slots]
    for modifiers in _modifier_combinations(form):
        if (case := _case(form, modifiers, patterns, draw, target)) and has_semantics(case, target):
            yield case


def _forms(mnemonic: str, target: str) -> list[Form]:
    """A constant that is found through a register needs a bank that no kernel here has."""
    return [
        form
        for form in load_target(target).table.forms(mnemonic)
        if all("[" not in shape or shape == "c[bank][offset]" for shape in form.shape)
    ]


def _plainness(form: Form) -> tuple[int, int]:
    home = "UR" if form.mnemonic[0] == "U" else "R"
    others = sum(shape in ("R", "UR", "c[bank][offset]") and shape != home for shape in form.shape[1:])
    wide = sum(
        slot.shape == "number" and bool(slot.fields) and slot.fields[0].width > 8 for slot in form.slots
    )
    return others + wide, -len(form.shape)


def _modifier_combinations(form: Form) -> Iterator[tuple[str, ...]]:
    for spellings in product(*(choice.codes for choice in form.choices)):
        yield tuple(sorted((name for each in spellings for name in each), key=form.ranks.__getitem__))


def _patterns(slot: Slot) -> list[Operand]:
    """The slot's styles, the plain one first."""
    patterns = dict.fromkeys(each for each in slot.patterns.values() if "reuse" not in str(each))
    return sorted(patterns, key=lambda each: len(str(each)))


def _case(
    form: Form, modifiers: tuple[str, ...], patterns: Sequence[Operand], draw: random.Random, target: str
) -> Operation | None:
    """The form on the harness's registers, or None if it excludes this combination."""
    written = {effect.operand for effect in form.effects if effect.written}
    kind = kind_of(Operation(form.mnemonic, modifiers))
    operands: list[Operand] = []
    source, predicate = FIRST_SOURCE, 0
    for position, (slot, pattern) in enumerate(zip(form.slots, patterns, strict=True)):
        if not slot.fields or (not slot.fields[0].runs and not isinstance(pattern, Memory)):
            operands.append(slot.decode(form.default) or pattern if slot.fields else pattern)
        elif isinstance(pattern, Register) and pattern.file not in _DATA:
            operands.append(with_numbers(pattern, [predicate]))
            predicate += 1
        elif isinstance(pattern, Register) and position in written:
            operands.append(with_numbers(pattern, [RESULT]))
        elif isinstance(pattern, Register):
            zero = bool(pattern.style.sign) and draw.random() < 0.05
            operands.append(with_numbers(pattern, [ZERO if zero else source]))
            source += 2
        elif isinstance(pattern, Memory):
            operands.append(with_numbers(pattern, [0, constant_offset(draw.randrange(CONSTANTS), target)]))
        elif isinstance(pattern, Integer):
            operands.append(_immediate(slot, pattern, kind, draw))
    operation = Operation(form.mnemonic, modifiers, tuple(operands))
    table = load_target(target).table
    try:
        decoded = table.decode(table.encode(operation))
    except InstructionError:
        return None
    return decoded


def _immediate(slot: Slot, pattern: Integer, kind: Kind, draw: random.Random) -> Operand:
    field = slot.fields[0]
    if field.width < 16:
        return field.immediate(draw.choice(field.numbers), pattern.style)
    bits = draw.choice(_pool(Kind(field.format) if field.format else kind)) & (1 << field.width) - 1
    if field.signed:
        bits -= bits >> field.width - 1 << field.width
    return field.immediate(bits, pattern.style)


@cache
def _pool(kind: Kind) -> list[int]:
    """High words, since that is all that an immediate holds of a double."""
    return [int(word) for word in make_inputs(kind, 512)[256:, 3]]
