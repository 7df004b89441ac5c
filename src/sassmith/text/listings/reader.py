"""Groups a listing's instructions into passages, under the headings and labels that stand between them."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

from sassmith.binary.lines import unescape_path
from sassmith.cubin.padding import NOP
from sassmith.diagnostics import Diagnostic, SassmithError
from sassmith.isa.operation import Operation
from sassmith.program.instruction import SourceLine
from sassmith.program.kernel import Listing
from sassmith.semantics import Transfer, properties_of
from sassmith.targets import load_target
from sassmith.targets.names import gpu_of
from sassmith.text.lines import split_lines
from sassmith.text.listings.rows import ListingRow, as_shown, mentions_instruction, rows_of
from sassmith.text.listings.tables import without_tables

_HALF = re.compile(r"/\*\s*0[xX]([0-9a-fA-F]{16})\s*\*/")
_NAME = r"([A-Za-z_.$%][\w.$%]*)"
# PTX, which `cuobjdump -sass -ptx` prints too, has one space after its .target.
_HEADINGS = re.compile(r"(?:code for |\.target(?:\t|  )[ \t]*)(sm_\d{2,3}[af]?)\b")
_FLAGS = re.compile(r'\.headerflags\s*@"([^"\n]*?)(?<!\()EF_CUDA_SM(\d{2,3})\b([^"\n]*)')
_FUNCTION = re.compile(
    rf"(?:\.section\s+|^[\s>]*)\.text\.{_NAME}"
    r"|(?:Function\s*:|^Kernel Name:|assembler code for function)\s*(\S.*)"
)
_LABEL = re.compile(rf"[\s>]*+(?:{_NAME}|((?:void )?[\w$][\w$:]*+[<(].*\)(?: const|\$\S+)?)):\s*$")
_LOCAL_LABEL = re.compile(r"[.$]|LBB\d")
_PLAIN_NAME = re.compile(r"(?:void )?([\w.$%]+(?:::\w+)*)")
_NO_GAP = re.compile(r"(?!.*(?:\.\.\.|…))[\s>]*+(?:$|[#;.]|//|/\*|[-=|\s]+$)")
_SUBROUTINE = re.compile(rf"\.type\s+{_NAME},@function")
_REGISTERS = re.compile(r"SHI_REGISTERS=(\d{1,3})\b")
_BRANCH_TARGETS = re.compile(r'\(\*"BRANCH_TARGETS ([^"]*)"')
_SOURCE = re.compile(r'//## File "([^"]*)", line (\d{1,9})')
_UNNAMED = "excerpt"
_BETWEEN_FUNCTIONS = (Transfer.CALL, Transfer.RETURN)


class Printed(NamedTuple):
    """One instruction as a listing shows it."""

    row: ListingRow
    halves: list[int]
    """The hexadecimal words that stand beside it and under it: none, the low one, or both."""
    line: int
    source: SourceLine | None
    targets: tuple[str, ...]
    control_word: int | None = None
    """Before sm_70, the word that holds its control code and its neighbours', if the text shows that."""


@dataclass(slots=True)
class Passage:
    """Instructions of one function at consecutive addresses."""

    name: str
    line: int
    start: int = 0
    """The position of its first instruction in the function."""
    is_anchored: bool = False
    """Whether the text tells where the function starts. If not, `start` counts from the first line shown."""
    base: int = 0
    """The address in a GPU's memory from which `start` counts, if the listing has such addresses."""
    instructions: list[Printed] = field(default_factory=list)
    labels: dict[str, int] = field(default_factory=dict)
    """The position in the passage that each names."""
    subroutines: set[str] = field(default_factory=set)
    entry: bool | None = None
    registers: int | None = None

    def split_at(self, position: int) -> tuple[Passage, Passage]:
        head = replace(
            self,
            instructions=self.instructions[:position],
            labels={label: at for label, at in self.labels.items() if at < position},
        )
        tail = replace(
            self,
            line=self.instructions[position].line,
            start=self.start + position,
            instructions=self.instructions[position:],
            labels={label: at - position for label, at in self.labels.items() if at >= position},
        )
        return head, tail


class Passages(NamedTuple):
    listing: Listing
    passages: list[Passage]
    passed_over: list[int]
    """The lines that were not read, though they seem to hold an instruction."""


def targets_in(text: str) -> list[str]:
    """The targets that the listing's headings name for machine code."""
    named = _HEADINGS.findall(text)
    flagged = (_flagged_target(flags) for flags in _FLAGS.finditer(text))
    return list(dict.fromkeys(named or flagged))


def target_named_by(line: str) -> str:
    """The target that a heading names for the code after it, or nothing."""
    return next(iter(targets_in(line)), "")


def read_passages(text: str, file: str, target: str) -> Passages:
    """The code for one target, and that under no heading. Other lines, such as prose, are passed over."""
    lines = split_lines(text)
    reader = _Reader(lines if _HALF.search(text) else without_tables(lines), file, target)
    reader.read()
    for passage in reader.passages:
        # A paste that ends between the two words of an instruction keeps the control codes of the others.
        if [len(each.halves) for each in passage.instructions[-2:]] == [2, 1]:
            passage.instructions.pop()
    passages = [passage for passage in reader.passages if passage.instructions]
    if not passages:
        raise SassmithError(f"it lists no instruction for {target}")
    return Passages(reader.listing, passages, reader.passed_over)


def label_for(name: str) -> str:
    """A name that may be a demangled one, in the characters that a label may have."""
    return re.sub(r"[^\w.$%]", "_", name)


def _flagged_target(flags: re.Match[str]) -> str:
    return f"sm_{flags[2]}{'a' if 'EF_CUDA_ACCELERATORS' in flags[0] else ''}"


def _swapped(word: int) -> int:
    return word >> 32 | (word & 0xFFFFFFFF) << 32


def _transfer(row: ListingRow) -> Transfer | None:
    return properties_of(Operation(row.opcode)).transfer


class _Reader:
    def __init__(self, lines: Sequence[str], file: str, target: str) -> None:
        self._wanted = target
        self._codec = load_target(target).codec
        self._shares_control = self._codec.position_at(0) is None
        self._control_word: int | None = None
        """The control word since the last instruction."""
        self._in_bare_padding = False
        self._lines = lines
        self._rows = rows_of(lines)
        self._has_places = any(row and row.is_placed for row in self._rows)
        self.listing = Listing(file, as_shown(lines, self._rows))
        self.passages = [Passage(_UNNAMED, 1)]
        self.passed_over: list[int] = []
        self._target = ""
        self._has_heading = False
        self._places: list[tuple[str, int]] = []
        self._source: SourceLine | None = None
        self._labels: list[str] = []
        """The labels since the last instruction."""
        self._has_gap = False
        """Whether something stands since the last instruction that may take the place of others."""
        self._unplaced = 0
        """The line of an instruction without an address, since the last that had one."""
        self._latest: Printed | None = None

    def read(self) -> None:
        for number, (line, row) in enumerate(zip(self._lines, self._rows, strict=True), 1):
            halves = [int(half, 16) for half in _HALF.findall(line)]
            if row and self._target not in ("", self._wanted):
                self._latest = None
            elif row and self._is_bare_padding(row):
                self._add_bare_padding(row, number, has_words=bool(halves))
            elif row and self._has_places and not row.is_placed:
                self._unplaced = number
                self.passed_over.append(number)
            elif row:
                targets = _BRANCH_TARGETS.search(line)
                names = tuple(targets[1].split(",")) if targets else ()
                words = [_swapped(each) for each in halves] if row.is_old else halves
                self._add(Printed(row, words[:2], number, self._source_line(), names))
            elif halves and self._shares_control:
                self._read_lone_word(halves[0], is_swapped="/*0x" in line)
            elif halves:
                if self._latest and len(self._latest.halves) == 1 and not self._has_gap:
                    self._latest.halves.append(halves[0])
            elif not self._read_heading(line, number) and not _NO_GAP.match(line):
                self._has_gap = True
                if not self._has_places:
                    self._labels.clear()
                if mentions_instruction(line):
                    self.passed_over.append(number)
        self._place_labels()

    def _is_bare_padding(self, row: ListingRow) -> bool:
        """Where Kepler's trap would start a group, ptxas puts it in the control word's place. NOPs follow."""
        is_nop = row.text == str(NOP.operation)
        if self._in_bare_padding and is_nop:
            return True
        if not self._shares_control or not row.offset or self._codec.position_at(row.offset) is not None:
            return False
        traps = {f"BRA {row.offset:#x}", *(f"BRA `({label})" for label in self._labels)}
        return not row.offset % self._codec.alignment and (is_nop or row.text in traps)

    def _add_bare_padding(self, row: ListingRow, number: int, *, has_words: bool) -> None:
        if row.offset and row.text != str(NOP.operation):
            codec = self._codec
            offset, code = codec.address_of(codec.count_in(row.offset) or 0), str(codec.trap) * has_words
            self._add(Printed(row._replace(offset=offset, code=code), [], number, self._source_line(), ()))
        self._in_bare_padding = True

    def _read_lone_word(self, word: int, *, is_swapped: bool) -> None:
        """Reads a word on a line of its own: a control word, or that of the second instruction of a pair."""
        latest = self._latest
        if latest and latest.row.ends_pair and not latest.halves and not self._has_gap:
            latest.halves.append(word)
        else:
            self._control_word = _swapped(word) if is_swapped else word

    def _with_control_word(self, printed: Printed, passage: Passage) -> Printed:
        """The first of a group has the control word above it, and the others have the first's."""
        position, codec = passage.start + len(passage.instructions), self._codec
        if codec.address_of(position) != codec.size_of(position):
            return printed._replace(control_word=self._control_word)
        return (
            printed._replace(control_word=passage.instructions[-1].control_word)
            if passage.instructions
            else printed
        )

    def _source_line(self) -> SourceLine | None:
        if self._places:
            self._source = None
            for file, number in reversed(self._places[:64]):
                self._source = SourceLine(file, number, self._source)
            self._places.clear()
        return self._source

    def _add(self, printed: Printed) -> None:
        passage, row = self.passages[-1], printed.row
        following = passage.start + len(passage.instructions)
        base, position = passage.base, 0 if self._has_gap else following
        if row.is_placed:
            if row.address is not None and (row.offset is not None or not 0 < base <= row.address):
                # A function starts with a control word, which a profiler does not show.
                usual = row.address % self._codec.alignment * self._shares_control
                base = row.address - (usual if row.offset is None else row.offset)
            position = self._position(row.offset if row.address is None else row.address - base, printed)
        if passage.instructions and (position, base) != (following, passage.base):
            # Lines were left out, and with them what they wait for and write.
            name = _UNNAMED if row.offset == self._codec.address_of(0) else passage.name
            self.passages.append(passage := Passage(name, printed.line))
        elif passage.instructions and self._unplaced:
            raise SassmithError(
                Diagnostic(
                    "this instruction has no address, and those around it leave no room for it",
                    self.listing.locate(self._unplaced),
                    "to edit the code, edit what `sassmith dis` makes of the listing",
                )
            )
        if not passage.instructions:
            passage.start, passage.base = position, base
            passage.is_anchored |= row.offset is not None
        self._place_labels()
        printed = self._with_control_word(printed, passage) if self._shares_control else printed
        passage.instructions.append(printed)
        self._latest, self._has_gap, self._unplaced, self._control_word = printed, False, 0, None
        self._in_bare_padding = False

    def _position(self, offset: int | None, printed: Printed) -> int:
        position = self._codec.position_at(offset or 0)
        if position is None:
            message = f"on {self._wanted} no instruction has the address {offset:#x}"
            advice = "name the listing's own target with --arch"
            raise SassmithError(Diagnostic(message, self.listing.locate(printed.line), advice))
        return position

    def _place_labels(self) -> None:
        passage = self.passages[-1]
        while self._labels:
            passage.labels[self._labels.pop()] = len(passage.instructions)

    def _read_heading(self, line: str, number: int) -> bool:
        """Reads a line that says something about the code after it, and returns whether this is one."""
        passage = self.passages[-1]
        if source := _SOURCE.search(line):
            self._places.append((unescape_path(source[1]), int(source[2])))
        elif target := _HEADINGS.search(line):
            self._target = target[1]
        elif flags := _FLAGS.search(line):
            if gpu_of(self._target) != f"sm_{flags[2]}":
                self._target = _flagged_target(flags)
        elif function := _FUNCTION.search(line):
            self._has_heading = True
            self._begin_function(function[1] or function[2], number)
            # Triton shows no addresses, but always starts with the first instruction.
            self.passages[-1].is_anchored |= not self._has_places and "Function" in function[0]
        elif label := _LABEL.match(line):
            if self._names_function(name := label[1] or label[2]):
                self._begin_function(name, number)
            self._labels.append(label_for(name))
        elif subroutine := _SUBROUTINE.search(line):
            passage.subroutines.add(subroutine[1])
            if subroutine[1] == passage.name:
                passage.entry = False
        elif "STO_CUDA_ENTRY" in line:
            passage.entry = True
        elif registers := _REGISTERS.search(line):
            passage.registers = int(registers[1])
        else:
            return False
        return True

    def _begin_function(self, written: str, number: int) -> None:
        plain = _PLAIN_NAME.match(written)
        name = label_for(plain[1]) if plain else _UNNAMED
        if self.passages[-1].instructions or self.passages[-1].name != name:
            self._place_labels()
            self._source, self._has_gap = None, False
            self.passages.append(Passage(name, number))

    def _names_function(self, label: str) -> bool:
        """Compiler Explorer heads a function with a label, to which no code falls through or branches."""
        if self._has_heading or _LOCAL_LABEL.match(label) or label in self._branched_to:
            return False
        if self._has_gap or not self.passages[-1].instructions:
            return True
        last = self.passages[-1].instructions[-1].row
        ends = _transfer(last) in (Transfer.BRANCH, Transfer.EXIT, Transfer.RETURN)
        return (ends and not last.text.startswith("@")) or last.text == str(NOP.operation)

    @cached_property
    def _branched_to(self) -> set[str]:
        rows = (row for row in self._rows if row and _transfer(row) not in _BETWEEN_FUNCTIONS)
        return {row.text.split()[-1].strip("`()") for row in rows if row.text}
