"""Reads the listings of Fermi and sm_30, which have no tables, as the same instructions on sm_35.

The text is rewritten line by line into one for sm_35, so only what needs no encoding and no timing holds.
"""

from __future__ import annotations

import re
from dataclasses import replace
from typing import NamedTuple

from sassmith.diagnostics import Diagnostic, SassmithError, Severity
from sassmith.isa.control import Control
from sassmith.isa.errors import InstructionError
from sassmith.isa.fermi_spelling import is_instruction, on_kepler, opaque
from sassmith.isa.operands import Integer, Relative
from sassmith.isa.operation import Operation
from sassmith.program.kernel import Kernel, Listing, Program
from sassmith.program.references import with_operand
from sassmith.targets import load_target
from sassmith.targets.tableless import TABLELESS, TablelessTarget
from sassmith.text.lines import MOST_ERRORS, split_lines
from sassmith.text.listings.kernels import note_on_lines, read_listing
from sassmith.text.listings.reader import target_named_by
from sassmith.text.listings.rows import ListingRow, as_shown, rows_of
from sassmith.text.listings.tables import without_tables
from sassmith.text.listings.words import parse_listed

_WORD = re.compile(r"/\*\s*0[xX][0-9a-fA-F]{16}\s*\*/")
_PART = re.compile(r"\.(0x[0-9a-f]+)")


class _Rewritten(NamedTuple):
    text: str
    is_opaque: bool


def read_tableless_listing(text: str, file: str, name: str) -> tuple[Program, tuple[Diagnostic, ...]]:
    """The code as a program for the target that stands in, and notes on what that leaves out."""
    target = TABLELESS[name]
    lines = split_lines(text)
    shown = lines if _WORD.search(text) else without_tables(lines)
    listing, rows = Listing(file, shown), rows_of(shown)
    rewritten, unknown, errors = [], [], []
    is_wanted = True
    for number, (line, row) in enumerate(zip(shown, rows, strict=True), 1):
        named = target_named_by(line)
        is_wanted = named == name if named else is_wanted
        if named or not is_wanted:
            rewritten.append("")
        elif row is None:
            rewritten.append(_WORD.sub("", line))
        else:
            try:
                new = _rewritten(row, target)
            except InstructionError as error:
                place = listing.locate(number, row.column, row.column + len(row.text))
                errors.append(Diagnostic(error.message, place, error.help))
            else:
                rewritten.append(new.text)
                unknown += [number] * new.is_opaque
    if errors:
        raise SassmithError(errors[:MOST_ERRORS])
    program, notes = read_listing("\n".join(rewritten), file, target.stand_in)
    written = Listing(file, as_shown(shown, rows))
    program = replace(program, kernels=tuple(_as_written(each, target, written) for each in program.kernels))
    message = (
        f"there are no tables for {name}, so its text is read as {target.stand_in}'s and its words are not "
        "checked; only the findings that need no timing are reported, and their costs are rough"
    )
    return program, (
        Diagnostic(message, severity=Severity.NOTE, rule="no-tables"),
        *note_on_lines("opaque", "of the instruction{} only the result's register is understood", unknown),
        *(each for each in notes if each.rule in ("passed-over", "unreached")),
    )


def _rewritten(row: ListingRow, target: TablelessTarget) -> _Rewritten:
    table = load_target(target.stand_in).table
    operation = parse_listed(row.text)
    last = len(operation.operands) - 1
    goal = operation.operands[last] if last >= 0 and table.takes_relative(operation, last) else None
    # Whether the table takes a branch does not depend on where it leads.
    probe = operation if goal is None else with_operand(operation, last, Relative(0))
    known = on_kepler(probe, table)
    if known is None and not is_instruction(operation, table):
        raise InstructionError(f"there is no instruction {operation.mnemonic}")
    new: Operation = known or opaque(operation)
    if known and goal is not None:
        moved = Integer(target.address_on_stand_in(goal.value)) if isinstance(goal, Integer) else goal
        new = with_operand(known, len(known.operands) - 1, moved)
    place = "" if row.offset is None else f"/*{target.address_on_stand_in(row.offset):04x}*/ "
    return _Rewritten(f"{place}{re.sub(r'NAN[(]0x[0-9a-f]+[)]', '+QNAN', str(new))};", known is None)


def _as_written(kernel: Kernel, target: TablelessTarget, listing: Listing) -> Kernel:
    """The kernel with the user's lines for messages, and its own address in its name. Nothing stalls."""
    name = _PART.sub(lambda part: f".{target.own_address(int(part[1], 16)):#x}", kernel.name)
    instructions = tuple(replace(each, control=Control(1)) for each in kernel.instructions)
    return replace(kernel, name=name, instructions=instructions, listing=listing)
