"""Line tables, to and from the source lines of instructions."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple

from sassmith.binary import lines
from sassmith.binary.reader import CorruptError, Reader
from sassmith.cubin.draft import Draft
from sassmith.cubin.encode import Encoded
from sassmith.cubin.image import Image
from sassmith.cubin.relocations import ADDRESS
from sassmith.isa.codec import Codec
from sassmith.program.container import Directory, Item, LineSequence, LineUnit, Relocation, SourceFile
from sassmith.program.instruction import SourceLine
from sassmith.targets.target import Conventions

MAX_INLINING = 200

_Changes = list[tuple[int, SourceLine]]
"""The positions at which the source line changes."""


class _Unit(NamedTuple):
    head: lines.CompilationUnit
    sequences: list[LineSequence]


def lift_lines(
    number: int, image: Image, drafts: Mapping[int, Draft], conventions: Conventions, *, ptx: bool
) -> tuple[Item, ...]:
    """Raises CorruptError, with no draft changed, for a table that could not be written again."""
    relocations = {entry.offset: entry for entry in image.relocations[number]}
    items: list[Item] = []
    found: dict[int, _Changes] = {}
    data = image.sections[number].data
    units = list(lines.read_units(data))
    for unit, offset in units:
        items.append(LineUnit(unit.version, unit.settings, unit.tail))
        items += [*map(Directory, unit.directories), *(SourceFile(*file) for file in unit.files)]
        reader = Reader(unit.program, "a line table")
        while not reader.done:
            start = reader.position
            if unit.program.startswith(lines.FINISH, start):
                reader.take(len(lines.FINISH))
                items.append(LineSequence(""))
                continue
            rows, end = lines.read_sequence(reader, unit.settings)
            entry = relocations.get(offset + start + lines.ADDRESS_AT)
            section = image.symbol(entry.symbol).section if entry else 0
            draft = drafts.get(section)
            usual = (ADDRESS, 0 if conventions.explicit_addends else None)
            if not entry or not draft or (entry.type, entry.addend) != usual or section in found:
                raise CorruptError("a line sequence is not that of one kernel")
            if image.symbol_name(entry.symbol) != draft.name or end != draft.size:
                raise CorruptError("a line sequence does not cover its kernel")
            file = rows[0].file if ptx and rows else 0
            paths, count = None if ptx else _paths(unit), len(draft.instructions)
            changes = found[section] = _changes_in(rows, paths, count, draft.codec)
            original = unit.program[start : reader.position]
            ours = lines.write_sequence(
                _rows(changes, unit, file if ptx else None, draft.codec), end, unit.settings
            )
            items.append(LineSequence(draft.name, file, b"" if ours == original else original))
    if (
        len(found) != len(image.relocations[number])
        or b"".join(lines.write_unit(unit) for unit, _ in units) != data
    ):
        raise CorruptError("a line table holds more than line sequences")
    for section, changes in found.items():
        draft = drafts[section]
        sources: list[SourceLine | None] = [None] * len(draft.instructions)
        for (start, source), (stop, _) in pairwise([*changes, (len(sources), SourceLine("", 0))]):
            sources[start:stop] = [source] * (stop - start)
        if ptx:
            draft.ptx_lines = [source.line if source else 0 for source in sources]
        else:
            draft.sources = sources
    return tuple(items)


def lower_lines(
    items: Iterable[Item], codes: Mapping[str, Encoded], conventions: Conventions, *, ptx: bool
) -> tuple[bytes, list[Relocation]]:
    units: list[_Unit] = []
    for item in items:
        if isinstance(item, LineUnit) or not units:
            head = item if isinstance(item, LineUnit) else LineUnit()
            units.append(
                _Unit(lines.CompilationUnit(head.version, head.settings, [], [], head.tail, b""), [])
            )
        if isinstance(item, Directory):
            units[-1].head.directories.append(item.path)
        elif isinstance(item, SourceFile):
            units[-1].head.files.append(lines.File(item.name, item.directory, item.time, item.size))
        elif isinstance(item, LineSequence):
            units[-1].sequences.append(item)
    data = bytearray()
    relocations = []
    addend = 0 if conventions.explicit_addends else None
    for unit, sequences in units:
        programs = [
            _lower_sequence(each, unit, codes[each.kernel], ptx=ptx) if each.kernel else lines.FINISH
            for each in sequences
        ]
        data += lines.write_unit(unit._replace(program=b"".join(programs)))
        offset = len(data) - sum(map(len, programs))
        for sequence, program in zip(sequences, programs, strict=True):
            if sequence.kernel:
                relocations.append(Relocation(offset + lines.ADDRESS_AT, ADDRESS, sequence.kernel, addend))
            offset += len(program)
    return bytes(data), relocations


def _lower_sequence(
    sequence: LineSequence, unit: lines.CompilationUnit, code: Encoded, *, ptx: bool
) -> bytes:
    instructions = code.kernel.instructions
    if ptx:
        numbers = [instruction.ptx_line for instruction in instructions]
        changed = (n for n, (before, line) in enumerate(pairwise([0, *numbers])) if line and line != before)
        changes = _distinct((position, SourceLine("", numbers[position])) for position in changed)
    else:
        changes = _distinct(
            (position, each.source) for position, each in enumerate(instructions) if each.source
        )
    if sequence.original:
        rows, end = lines.read_sequence(Reader(sequence.original, "a line sequence"), unit.settings)
        if (
            end == len(code.data)
            and _changes_in(rows, None if ptx else _paths(unit), len(instructions), code.codec) == changes
        ):
            return sequence.original
    return lines.write_sequence(
        _rows(changes, unit, sequence.file if ptx else None, code.codec), len(code.data), unit.settings
    )


def _changes_in(rows: Sequence[lines.Row], paths: Sequence[str] | None, count: int, codec: Codec) -> _Changes:
    """The positions at which the rows change the source line. Without paths, the lines are of PTX."""
    sources: list[SourceLine] = []
    depths: list[int] = []
    last: dict[int, SourceLine] = {}
    for row in rows:
        position = codec.position_near(row.address)
        if position is None or row.line < 0 or row.context > len(sources):
            raise CorruptError("a line table has an impossible row")
        depths.append(depths[row.context - 1] + 1 if row.context else 0)
        if paths is None:
            sources.append(SourceLine("", row.line))
        elif not 0 < row.file <= len(paths) or depths[-1] > MAX_INLINING:
            raise CorruptError("a line table has an impossible row")
        elif row.context:
            sources.append(SourceLine(paths[row.file - 1], row.line, sources[row.context - 1], row.function))
        else:
            sources.append(SourceLine(paths[row.file - 1], row.line))
        last[position] = sources[-1]
    return _distinct((n, source) for n, source in last.items() if n < count and (source.line or source.file))


def _distinct(sources: Iterable[tuple[int, SourceLine]]) -> _Changes:
    changes: _Changes = []
    for position, source in sources:
        if not changes or source != changes[-1][1]:
            changes.append((position, source))
    return changes


def _rows(
    changes: _Changes, unit: lines.CompilationUnit, ptx_file: int | None, codec: Codec
) -> list[lines.Row]:
    """A file that the unit lacks is added to it."""
    files = {path: number for number, path in reversed(list(enumerate(_paths(unit), 1)))}
    rows: list[lines.Row] = []
    numbers: dict[SourceLine | None, int] = {None: 0}
    for position, source in changes:
        for each in (*reversed([caller for caller in _callers(source) if caller not in numbers]), source):
            if ptx_file is None and each.file not in files:
                unit.files.append(lines.File(each.file, 0, 0, 0))
                files[each.file] = len(unit.files)
            file = files[each.file] if ptx_file is None else ptx_file
            rows.append(
                lines.Row(
                    position and codec.address_of(position),
                    file,
                    each.line,
                    numbers[each.caller],
                    each.function,
                )
            )
            numbers[each] = len(rows)
    return rows


def _callers(source: SourceLine) -> Iterator[SourceLine]:
    while source.caller:
        source = source.caller
        yield source


def _paths(unit: lines.CompilationUnit) -> list[str]:
    directories = dict(enumerate(unit.directories, 1))
    return [
        lines.unescape_path(
            f"{directories[file.directory]}/{file.name}" if file.directory in directories else file.name
        )
        for file in unit.files
    ]
