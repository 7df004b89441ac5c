"""The reference for a mnemonic, in Markdown that also reads as plain text. It is made from the tables."""

from __future__ import annotations

import re
import textwrap
import tomllib
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from importlib.resources import files

from sassmith.diagnostics import Diagnostic, SassmithError
from sassmith.isa.field import Field
from sassmith.isa.form import Choice, Form
from sassmith.isa.operands import Keyword, Memory, Operand, Register
from sassmith.isa.operation import runs_of
from sassmith.isa.slot import Slot, parts_of
from sassmith.isa.suggest import nearest
from sassmith.machine.model import load_machine
from sassmith.report.reference_semantics import (
    effects_of,
    examples_of,
    explain_example,
    fragment_rows,
    signatures_of,
)
from sassmith.report.reference_timing import timing_rows
from sassmith.semantics.entry import entry_of
from sassmith.targets import TARGETS, load_target

UNKNOWN = "Unknown"
_NO_MEANING = "Its meaning is not known. The forms below are what nvdisasm accepts."
_WIDTH = 100
_MOST_NAMES = 24


@cache
def meanings(target: str) -> dict[str, dict[str, str]]:
    """The sentences that describe each mnemonic on the target, by group."""

    def read(name: str) -> dict[str, dict[str, str]]:
        return tomllib.loads(files("sassmith.report").joinpath("assets", name).read_text(encoding="utf-8"))

    older = read("meanings_before_volta.toml") if load_target(target).is_pre_volta else {}
    return {group: members | older.get(group, {}) for group, members in read("meanings.toml").items()}


def mnemonics(target: str) -> set[str]:
    return {form.mnemonic for form in load_target(target).table.forms()}


def groups(target: str) -> dict[str, list[str]]:
    """The target's mnemonics, by what they work on."""
    present = mnemonics(target)
    known = {group: sorted(present.intersection(members)) for group, members in meanings(target).items()}
    rest = sorted(name for name in present.difference(*known.values()) if not name.startswith("_"))
    return {group: members for group, members in (known | {UNKNOWN: rest}).items() if members}


def meaning_of(mnemonic: str, target: str) -> str:
    return next((group[mnemonic] for group in meanings(target).values() if mnemonic in group), _NO_MEANING)


def index_text(target: str) -> str:
    lines = [f"# The instructions of {target}"]
    for group, members in groups(target).items():
        lines += ["", f"## {group}", "", *textwrap.wrap(" ".join(members), _WIDTH)]
    return "\n".join([*lines, ""])


def reference_text(name: str, target: str, *, bits: bool) -> str:
    """The page of a mnemonic. Modifiers in `name` narrow it; without `bits`, only one form is laid out."""
    mnemonic, *modifiers = name.strip().upper().split(".")
    forms = list(load_target(target).table.forms(mnemonic))
    if not forms:
        raise _missing(mnemonic, target)
    wanted = set(modifiers)
    forms = [form for form in forms if wanted <= set(map(str.upper, form.ranks))] or forms
    lines = [f"# {mnemonic} on {target}", "", *textwrap.wrap(meaning_of(mnemonic, target), _WIDTH)]
    lines += _semantics(mnemonic, wanted, target)
    lines += ["", "## Timing", "", *_table(timing_rows(forms, load_machine(target)))]
    lines += ["", "## Forms", "", *_block(dict.fromkeys(map(_syntax, forms)))]
    lines += ["", "## Modifiers", "", *_block(_modifiers(forms) or ["none"])]
    for form in forms if bits else forms[:1]:
        lines += ["", f"## Bits of {_syntax(form)}", "", *_block(_layout(form))]
    if len(forms) > 1 and not bits:
        lines += ["", f"`--bits` lays out all {len(forms)} encodings."]
    return "\n".join([*lines, ""])


def _semantics(mnemonic: str, modifiers: set[str], target: str) -> list[str]:
    """The sections on semantics, examples and fragments."""
    lines = ["", "## Semantics"]
    if entry := entry_of(mnemonic, is_pre_volta=load_target(target).is_pre_volta):
        lines += ["", *_block(signatures_of(mnemonic, entry))]
        for paragraph in (*entry.description.split("\n\n"), effects_of(mnemonic)):
            lines += ["", *textwrap.wrap(paragraph, _WIDTH)]
    else:
        lines += ["", "It is not modelled, so the emulator refuses it."]
    examples = examples_of(mnemonic, modifiers, target)
    if not examples:
        return lines
    lines += ["", "## Examples"]
    for example in examples:
        lines += ["", *_block(explain_example(example, target))]
    if rows := fragment_rows(examples[0], target):
        lines += ["", f"## Fragments of {examples[0].name}", "", "Lane 4g + t holds:", "", *_table(rows)]
    return lines


def _missing(mnemonic: str, target: str) -> SassmithError:
    others = [other for other in TARGETS if any(load_target(other).table.forms(mnemonic))]
    help = f"it is on {', '.join(others)}" if others else nearest(mnemonic, sorted(mnemonics(target)))
    return SassmithError(Diagnostic(f"{target} has no instruction {mnemonic}", help=help))


def _block(lines: Iterable[str]) -> Iterator[str]:
    for line in lines:
        yield from textwrap.wrap(
            line, _WIDTH, initial_indent="    ", subsequent_indent=" " * 20, break_on_hyphens=False
        )


def _table(rows: Sequence[tuple[str, ...]]) -> Iterator[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in (rows[0], tuple("-" * width for width in widths), *rows[1:]):
        yield f"| {' | '.join(map(str.ljust, row, widths))} |"


def _syntax(form: Form) -> str:
    """The form's operands, after its mnemonic and the modifiers that every word of the form has."""
    fixed = [
        name
        for choice in form.choices
        for name in choice.names
        if all(name in each for each in choice.spellings.values())
    ]
    name = ".".join([form.mnemonic, *sorted(fixed, key=form.ranks.__getitem__)])
    return f"{name} {', '.join(map(_shape, form.slots))}".rstrip()


def _shape(slot: Slot) -> str:
    first = next(iter(slot.patterns.values()))
    if isinstance(first, Keyword) and len(set(slot.patterns.values())) == 1:
        return first.name
    return str(slot.fields[0].format) if slot.fields and slot.fields[0].format else slot.shape


def _spelled(modifiers: Sequence[str]) -> str:
    return "".join(f".{name}" for name in modifiers) or "(none)"


def _spellings(choice: Choice) -> list[str]:
    return list(dict.fromkeys(map(_spelled, choice.spellings.values())))


def _modifiers(forms: list[Form]) -> list[str]:
    """A line for each set of modifiers that exclude one another, unless it lies within another set."""
    sets = {
        frozenset(found): found
        for form in forms
        for choice in form.choices
        if len(found := _spellings(choice)) > 1
    }
    return [_some(found) for names, found in sets.items() if not any(names < other for other in sets)]


def _some(names: list[str]) -> str:
    return " ".join(names[:_MOST_NAMES]) + (
        f" and {len(names) - _MOST_NAMES} more" if len(names) > _MOST_NAMES else ""
    )


def _layout(form: Form) -> Iterator[str]:
    opcode_mask = form.format.opcode_mask & form.fixed_mask
    rows = [(opcode_mask, f"opcode {Field(tuple(runs_of(opcode_mask))).read(form.default):#05x}")]
    if form.guard:
        rows.append(
            (form.guard_mask, f"guard: {form.guard}0 to {form.guard}6 or {form.guard}T, and its negation")
        )
    for position, slot in enumerate(form.slots):
        rows += _operand_rows(form, position, slot)
    for choice in (choice for choice in form.choices if choice.mask):
        packer = Field(tuple(runs_of(choice.mask)))
        codes = sorted((packer.read(code), names) for code, names in choice.spellings.items())
        rows.append((choice.mask, _some([f"{code}={_spelled(names)}" for code, names in codes])))
    for mask, text in rows:
        yield f"{_bits(mask):<15} {text}"
    yield f"{'default word':<15} {form.format.hexadecimal(form.default)}"


def _operand_rows(form: Form, position: int, slot: Slot) -> Iterator[tuple[int, str]]:
    first = next(iter(slot.patterns.values()))
    label = f"operand {position + 1}"
    for part, field in enumerate(slot.fields):
        if field.mask:
            yield field.mask, f"{label}: {_field(form, position, part, first, field)}"
    if slot.pattern_mask:
        yield slot.pattern_mask, f"{label}: {_some(_styles(slot))}"


def _field(form: Form, position: int, part: int, pattern: Operand, field: Field) -> str:
    parts = parts_of(pattern)
    register = parts[part] if part < len(parts) else None
    if isinstance(register, Register):
        uses = [
            ("written" if effect.written else "read")
            + _widths(span[1] for span in effect.spans.values() if span)
            for effect in form.effects
            if (effect.operand, effect.part) == (position, part)
        ]
        return ", ".join([str(register.file), *uses])
    if field.format:
        return str(field.format)
    is_bank = isinstance(pattern, Memory) and isinstance(pattern.selector, int) and not part
    kind = "bank" if is_bank else "offset" if isinstance(pattern, Memory) else "number"
    steps = f" in steps of {field.numbers.step}" if field.shift else ""
    return f"{kind}, {field.numbers[0]:#x} to {field.numbers[-1]:#x}{steps}"


def _widths(widths: Iterable[int]) -> str:
    found = sorted(set(widths))
    if found in ([], [1]):
        return ""
    return (
        f", {found[0]} to {found[-1]} registers"
        if len(found) > 2
        else f", {' or '.join(map(str, found))} registers"
    )


def _styles(slot: Slot) -> list[str]:
    """How the operand can be written, with no numbers."""
    texts = (str(pattern) for pattern in slot.patterns.values())
    if slot.fields:
        texts = (
            re.sub(r"\b(U?[RP]|S?B)(\d+|[ZT])\b", r"\1", re.sub(r"-?0x\w+", "n", text)) for text in texts
        )
    return list(dict.fromkeys(texts))


def _bits(mask: int) -> str:
    return ",".join(f"{low}-{low + width - 1}" if width > 1 else str(low) for low, width in runs_of(mask))
