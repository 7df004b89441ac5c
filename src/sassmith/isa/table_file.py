"""The text form of an instruction table: one record a line, so that tables diff and load lazily.

    form OPCODE MNEMONIC JSON    in order of preference, where two forms read the same
    part NAME JSON               a choice, slot, exclusion or effect; named by its content, shared by forms

A short opcode is followed by `/` and the bits that it lacks of those by which forms are looked up.
Bit sets are written as runs, `[[position, width], ...]`, and a code is those bits packed together.
"""

from __future__ import annotations

import json
import zlib
from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeVar, cast

from sassmith.isa.effects import RegisterEffect
from sassmith.isa.field import Field, FloatFormat
from sassmith.isa.form import Choice, Exclusion, Form
from sassmith.isa.operands import RegisterFile
from sassmith.isa.operation import codes_of, runs_of
from sassmith.isa.slot import Slot
from sassmith.isa.syntax import parse_operand
from sassmith.isa.word import WordFormat

Part = TypeVar("Part")
_FIELD_OPTIONS = ("shift", "signed", "invert", "bias", "has_zero", "format")


class TableFile:
    """Finds forms by opcode or mnemonic, and builds each only when it is first asked for."""

    def __init__(self, text: str, format: WordFormat, lacks: frozenset[str]) -> None:
        self.format, self.lacks = format, lacks
        self._by_opcode: dict[int, list[int]] = {}
        self.by_mnemonic: dict[str, list[int]] = {}
        self._records: list[tuple[str, str]] = []
        self._part_records: dict[str, str] = {}
        self._forms: dict[int, Form] = {}
        self._parts: dict[str, object] = {}
        for line in text.splitlines():
            kind, name, record = line.split(" ", 2)
            if kind == "part":
                self._part_records[name] = record
            elif kind == "form":
                mnemonic, record = record.split(" ", 1)
                if mnemonic in lacks:
                    continue
                opcode, _, free = name.partition("/")
                for code in codes_of(int(free, 16)) if free else (0,):
                    self._by_opcode.setdefault(int(opcode, 16) | code, []).append(len(self._records))
                self.by_mnemonic.setdefault(mnemonic, []).append(len(self._records))
                self._records.append((mnemonic, record))

    def __len__(self) -> int:
        return len(self._records)

    def forms_at(self, word: int) -> Iterator[Form]:
        """The forms that have the word's opcode, in order of preference."""
        return map(self.form, self._by_opcode.get(word & self.format.opcode_mask, ()))

    def form(self, number: int) -> Form:
        if number not in self._forms:
            mnemonic, text = self._records[number]
            record = json.loads(text)
            self._forms[number] = Form(
                self.format,
                mnemonic,
                int(record["fixed"], 16),
                int(record["default"], 16),
                RegisterFile(record["guard"]) if record["guard"] else None,
                self._shared(record["choices"], _read_choice),
                self._shared([record["ranks"]], dict)[0],
                self._shared(record["slots"], _read_slot),
                self._shared(record["exclusions"], _read_exclusion),
                self._shared(record["effects"], _read_effect),
            )
        return self._forms[number]

    def _shared(self, names: list[str], read: Callable[[Any], Part]) -> tuple[Part, ...]:
        for name in names:
            if name not in self._parts:
                self._parts[name] = read(json.loads(self._part_records[name]))
        return tuple(cast(Part, self._parts[name]) for name in names)


def write_table(forms: Iterable[Form], origin: str) -> str:
    parts: dict[str, str] = {}

    def share(record: object) -> str:
        text = json.dumps(record, separators=(",", ":"))
        name = f"{zlib.crc32(text.encode()):08x}"
        while parts.setdefault(name, text) != text:
            name += "x"
        return name

    lines = [f"# {origin}"]
    for form in forms:
        digits, looked_up = 2 * form.format.word_bytes, form.format.opcode_mask
        record = {
            "fixed": f"{form.fixed_mask:0{digits}x}",
            "default": f"{form.default:0{digits}x}",
            "guard": form.guard,
            "choices": [share(_choice_record(choice)) for choice in form.choices],
            "ranks": share(form.ranks),
            "slots": [share(_slot_record(slot)) for slot in form.slots],
            "exclusions": [share(_exclusion_record(exclusion)) for exclusion in form.exclusions],
            "effects": [share(_effect_record(effect)) for effect in form.effects],
        }
        text = json.dumps(record, separators=(",", ":"))
        opcode, free = f"{form.default & form.fixed_mask & looked_up:x}", looked_up & ~form.fixed_mask
        lines.append(f"form {f'{opcode}/{free:x}' if free else opcode} {form.mnemonic} {text}")
    return "\n".join([*lines, *(f"part {name} {text}" for name, text in sorted(parts.items())), ""])


def _packer(mask: int) -> Field:
    return Field(tuple(runs_of(mask)))


def _unpack(record: Any, codes: Iterable[int | str]) -> tuple[int, list[int]]:
    packer = Field(tuple(map(tuple, record["bits"])))
    return packer.mask, [packer.write(int(code)) or 0 for code in codes]


def _choice_record(choice: Choice) -> object:
    packer = _packer(choice.mask)
    spellings = {packer.read(code): ".".join(names) for code, names in choice.spellings.items()}
    return {"bits": packer.runs, "modifiers": spellings}


def _read_choice(record: Any) -> Choice:
    mask, codes = _unpack(record, record["modifiers"])
    spellings = (tuple(text.split(".")) if text else () for text in record["modifiers"].values())
    return Choice(mask, dict(zip(codes, spellings, strict=True)))


def _slot_record(slot: Slot) -> object:
    packer = _packer(slot.pattern_mask)
    fields = [
        {"bits": field.runs} | {name: getattr(field, name) for name in _FIELD_OPTIONS if getattr(field, name)}
        for field in slot.fields
    ]
    patterns = {packer.read(code): str(pattern) for code, pattern in slot.patterns.items()}
    return {"bits": packer.runs, "patterns": patterns, "fields": fields}


def _read_slot(record: Any) -> Slot:
    mask, codes = _unpack(record, record["patterns"])
    fields = []
    for options in record["fields"]:
        if "format" in options:
            options["format"] = FloatFormat(options["format"])
        fields.append(Field(tuple(map(tuple, options.pop("bits"))), **options))
    patterns = map(parse_operand, record["patterns"].values())
    return Slot(mask, dict(zip(codes, patterns, strict=True)), tuple(fields))


def _exclusion_record(exclusion: Exclusion) -> object:
    packer = _packer(exclusion.mask)
    return {"bits": packer.runs, "not": sorted(map(packer.read, exclusion.codes))}


def _read_exclusion(record: Any) -> Exclusion:
    mask, codes = _unpack(record, record["not"])
    return Exclusion(mask, frozenset(codes))


def _effect_record(effect: RegisterEffect) -> object:
    packer = _packer(effect.mask)
    return {
        "writes" if effect.written else "reads": effect.file,
        "operand": effect.operand,
        "part": effect.part,
        "bits": packer.runs,
        "spans": {packer.read(code): span for code, span in sorted(effect.spans.items())},
    }


def _read_effect(record: Any) -> RegisterEffect:
    mask, codes = _unpack(record, record["spans"])
    spans = dict(zip(codes, map(tuple, record["spans"].values()), strict=True))
    file = RegisterFile(record.get("writes") or record["reads"])
    return RegisterEffect("writes" in record, file, record["operand"], record["part"], mask, spans)
