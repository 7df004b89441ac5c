"""Records in a cubin which instructions are blocks of inline SASS, so that a later `opt` keeps them.

nvlink drops an annotation, and cuobjdump refuses one of a new kind. The list of unused bytes survives both.
Its masks have a bit for each of a load's 16 bytes, so one that has only higher bits says nothing to NVIDIA's
tools. A block has such an entry at each end, and wherever its marks change.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from sassmith.cubin.draft import Draft
from sassmith.program.instruction import Instruction, Mark, MarkKind

_SIGNATURE = 0x5A500000
_FIRST, _LAST = 1 << 16, 1 << 17
_FLAGS = {MarkKind.FIXED_CODE: 1 << 18, MarkKind.FIXED_REGISTERS: 1 << 19}
_STATE = _FIRST | _LAST | sum(_FLAGS.values())
_KINDS = (MarkKind.INLINE, *_FLAGS)


def pack_inline_marks(
    marked: Sequence[tuple[int, Instruction]],
) -> Iterator[tuple[int, Instruction, Sequence[Mark]]]:
    """Each marked instruction, with entries of the list in place of the marks of inline SASS."""
    numbers = [mark.values for _, each in marked for mark in each.marks if mark.kind is MarkKind.INLINE]
    ends = (following == (0,) for following in [*numbers[1:], (0,)])
    previous = None
    for offset, instruction in marked:
        marks = [mark for mark in instruction.marks if mark.kind not in _KINDS]
        if instruction.mark(MarkKind.INLINE):
            flags = sum(bit for kind, bit in _FLAGS.items() if instruction.mark(kind))
            state = flags | _FIRST * (previous is None) | _LAST * next(ends)
            if state != previous:
                marks.append(Mark(MarkKind.UNUSED_BYTES, (_SIGNATURE | state,)))
            previous = None if state & _LAST else flags
        yield offset, instruction, marks


def unpack_inline_marks(entries: list[tuple[int, Mark]], draft: Draft) -> list[tuple[int, Mark]]:
    """The list's marks, with those of inline SASS in place of the entries that stand for them.

    Entries that `pack_inline_marks` would not have written stay as they are.
    """
    marks, states = [], {}
    for offset, mark in entries:
        (mask,) = mark.values
        if isinstance(mask, int) and mask & ~_STATE == _SIGNATURE:
            states[draft.position_at(offset)] = mask & _STATE
        else:
            marks.append((offset, mark))
    if len(marks) + len(states) != len(entries):
        return entries
    first, flags = None, 0
    for position in range(min(states, default=0), max(states, default=-1) + 1):
        if (state := states.get(position)) is not None:
            if bool(state & _FIRST) != (first is None) or (first is not None and state == flags):
                return entries
            first, flags = position if first is None else first, state & ~(_FIRST | _LAST)
        if first is not None:
            offset = draft.codec.address_of(position)
            marks.append((offset, Mark(MarkKind.INLINE, (position - first,))))
            marks += [(offset, Mark(kind)) for kind, bit in _FLAGS.items() if flags & bit]
            first = None if state and state & _LAST else first
    return marks if first is None else entries
