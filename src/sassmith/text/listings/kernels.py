"""Makes kernels of a listing's passages, finding what a cubin's metadata would have said."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from sassmith.cubin.branches import lift_branches
from sassmith.cubin.draft import Draft, KernelDecoder
from sassmith.cubin.padding import NOP
from sassmith.diagnostics import Diagnostic, Severity
from sassmith.isa.operands import Memory, Operand, Relative
from sassmith.isa.operation import Operation
from sassmith.isa.reference import Reference
from sassmith.program.flow import find_flow
from sassmith.program.instruction import Mark, MarkKind
from sassmith.program.kernel import Declared, Kernel, Listing, Program
from sassmith.semantics import Transfer, move_of, properties_of
from sassmith.targets import Target, load_target
from sassmith.text.listings.reader import Passage, read_passages
from sassmith.text.listings.words import PassageWords

_MOST_SPLITS = 16
"""Each split reads the rest of its passage again."""


def read_listing(text: str, file: str, target: str) -> tuple[Program, tuple[Diagnostic, ...]]:
    """The listing's code for one target, and a note on each kind of thing that the text does not show."""
    listing, passages, passed_over = read_passages(text, file, target)
    gpu = load_target(target)
    parts = list(_parts(passages, listing, gpu, Counter()))
    kernels, words = [each.kernel for each in parts], [each.words for each in parts]
    uncoded = [each.line for kernel in kernels for each in kernel.instructions if not each.control]
    unreached = [line for each in parts for line in each.unreached]
    descriptors = [line for each in words for line in each.assumed_descriptors]
    notes = (
        *note_on_lines(
            "computed-codes",
            "the text has no control codes{}, so computed ones stand in, which may differ from the binary's",
            uncoded,
            everywhere=all(len(each.without_control) == len(each.encodings) for each in words),
        ),
        *note_on_lines(
            "assumed-descriptor", "the text hides the descriptor{}, so the usual one is assumed", descriptors
        ),
        *note_on_lines(
            "unknown-value", "the text hides a NaN's bits or an address{}", sorted(listing.unknown_values)
        ),
        *note_on_lines("passed-over", "what may be an instruction{} was not read", passed_over),
        *note_on_lines(
            "unreached", "nothing that is shown leads to the code{}, so it is not judged", unreached
        ),
    )
    return Program(target, tuple(kernels)), notes


class _Part(NamedTuple):
    kernel: Kernel
    words: PassageWords
    unreached: list[int]
    """The lines to which only code that the text leaves out can lead."""


def _parts(
    passages: Sequence[Passage], listing: Listing, gpu: Target, names: Counter[str], splits: int = 0
) -> Iterator[_Part]:
    """A kernel for each passage. If an excerpt ends with code that it never gets to, that is one more."""
    words = [PassageWords(passage, listing, gpu) for passage in passages]
    # With one more word, no group is taken for the last, which on Kepler may lose its control word.
    codes = [gpu.codec.join([*each.encodings, 0])[: gpu.codec.size_of(len(each.encodings))] for each in words]
    decoder = KernelDecoder(gpu, codes)
    for passage, found, code in zip(passages, words, codes, strict=True):
        name = f"{passage.name}.{gpu.codec.address_of(passage.start):#x}" if passage.start else passage.name
        numbered = f"{name}.{names[name] + 1}" if names[name] else name
        kernel = _kernel(Draft(numbered, code, decoder), passage, found, listing)
        end, unreached = _reach(kernel) if passage.start or not found.is_anchored else (0, [])
        if end in unreached and splits < _MOST_SPLITS:
            yield from _parts(passage.split_at(end), listing, gpu, names, splits + 1)
        else:
            names[name] += 1
            yield _Part(kernel, found, [kernel.instructions[position].line for position in unreached])


def _reach(kernel: Kernel) -> tuple[int, list[int]]:
    """The position after the last that a thread gets to, and those that none gets to, apart from padding."""
    flow = find_flow(kernel)
    reached = {position for block in flow.reachable_blocks for position in block}
    return max(reached, default=0) + 1, [
        position
        for position, each in enumerate(kernel.instructions)
        if position not in reached
        and each.operation != NOP.operation
        and flow.successors[position] != (position,)
    ]


def note_on_lines(
    rule: str, message: str, lines: Sequence[int], *, everywhere: bool = False
) -> Iterator[Diagnostic]:
    """A note, if there are lines, whose message has `{}` where it says which."""
    if lines:
        place = f" on line {lines[0]}" + (f" and {len(lines) - 1:,} more" if lines[1:] else "")
        yield Diagnostic(message.format("" if everywhere else place), severity=Severity.NOTE, rule=rule)


def _kernel(draft: Draft, passage: Passage, words: PassageWords, listing: Listing) -> Kernel:
    printed, codec = passage.instructions, draft.codec
    labels = {label: codec.size_of(position) for label, position in passage.labels.items()}
    named = {labels.get(label, 0): label for label in sorted(passage.subroutines)}
    spelt = {offset: label for label, offset in labels.items() if label.startswith("$")}
    called = {at: spelt.get(at, f"{draft.name}$subroutine_{at:x}") for at in _called(draft, passage.start)}
    draft.subroutines = {at: label for at, label in (called | named).items() if at and draft.can_label(at)}
    for position, index, operand in words.references:
        draft.set_operand(position, index, _outside(operand, draft, labels))
        draft.flow.pop(position, None)  # the word holds a stand-in for the address
    lift_branches(draft)
    for position, each in enumerate(printed):
        offsets = [labels.get(label, -1) for label in each.targets]
        if offsets and all(map(draft.can_label, offsets)):
            draft.mark(codec.address_of(position), Mark(MarkKind.TARGETS, tuple(map(draft.label, offsets))))
    # Part of a kernel is like a function: its registers were written by code that is not there.
    is_start = not passage.start and (words.is_anchored or words.has_prologue or _stands_alone(draft))
    entry = is_start and (_way_out(draft) is not Transfer.RETURN if passage.entry is None else passage.entry)
    registers = None if passage.registers is None else Declared(passage.registers)
    draft.update(entry=entry, registers=registers, listing=listing, line=passage.line)
    kernel = draft.finish()
    instructions = tuple(
        replace(
            each,
            control=None if position in words.without_control else each.control,
            line=printed[position].line,
            source=printed[position].source,
        )
        for position, each in enumerate(kernel.instructions)
    )
    # Most tools that drop the words also drop the padding, which the code still needs.
    return replace(kernel, instructions=instructions, padded=kernel.padded or not printed[-1].halves)


def _outside(operand: Operand, draft: Draft, labels: dict[str, int]) -> Operand:
    """An operand that names a symbol, with the draft's own name for a label that it adds."""
    if isinstance(operand, Memory) and isinstance(operand.offset, Reference):
        return operand
    assert isinstance(operand, Reference)
    if draft.can_label(labels.get(operand.label, -1)):
        return replace(operand, label=draft.label(labels[operand.label]))
    # nvdisasm numbers its labels as the draft does, so one that is not in the passage could pass for another.
    name, label = (each.replace(".L_x_", ".L_outside_") for each in (operand.name, operand.label))
    return replace(operand, name=name, label=label)


def _called(draft: Draft, start: int) -> Iterator[int]:
    """The targets of the calls whose return address is kept. Other calls are ptxas's far branches."""
    operations = {each.operation for each in draft.instructions}
    moves = (move_of(each) for each in operations if isinstance(each, Operation))
    loaded = {move.constant for move in moves if move}
    for position in draft.flow:
        call, here = draft.operation(position), draft.codec.address_of(position)
        is_loaded = draft.codec.size_of(start + position + 1) in loaded
        if (
            not isinstance(call, Operation)
            or (properties := properties_of(call)).transfer is not Transfer.CALL
        ):
            continue
        if is_loaded or properties.uses_call_stack:
            yield from (here + operand.offset for operand in call.operands if isinstance(operand, Relative))


def _way_out(draft: Draft) -> Transfer | None:
    """The first way out of the code: an exit in a kernel, and a return in a device function."""
    operations = map(draft.operation, draft.flow)
    ends = (properties_of(each).transfer for each in operations if isinstance(each, Operation))
    return next((end for end in ends if end in (Transfer.EXIT, Transfer.RETURN)), None)


def _stands_alone(draft: Draft) -> bool:
    """Whether the code exits, and reads only registers that a line above has written, as a kernel does."""
    written: set[object] = set()
    for instruction in draft.instructions:
        operation = instruction.operation
        accesses = draft.target.table.accesses(operation) if isinstance(operation, Operation) else ()
        for access in sorted(accesses, key=lambda each: each.written):
            registers = {(access.file, access.index + word) for word in range(access.width)}
            if access.written:
                written |= registers
            elif not registers <= written:
                return False
    return _way_out(draft) is Transfer.EXIT
