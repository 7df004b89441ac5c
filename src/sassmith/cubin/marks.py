"""The attributes that list instructions, to and from the marks on those instructions."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence

from sassmith.binary.attributes import AttributeCode
from sassmith.cubin.draft import Draft
from sassmith.cubin.inline_marks import pack_inline_marks, unpack_inline_marks
from sassmith.isa.operands import ZERO, Register, RegisterFile
from sassmith.isa.operation import Operation
from sassmith.program.instruction import Instruction, Mark, MarkKind, Raw
from sassmith.semantics import Transfer, properties_of
from sassmith.targets.target import Conventions

SHAPES = {
    MarkKind.ANNOTATION: ("n",),
    MarkKind.ATOMIC16: ("r",),
    MarkKind.COOP_GROUP: ("", "n", "r"),
    MarkKind.DEBUG: ("n",),
    MarkKind.INLINE: ("n",),
    MarkKind.LABEL: ("s",),
    MarkKind.MBARRIER: ("rrnn",),
    MarkKind.OFFSET: ("n",),
    MarkKind.REGISTER_MAP: ("nn",),
    MarkKind.RELOCATION: ("ns", "nsn", "nss"),
    MarkKind.RELOCATION_TYPE: ("n",),
    MarkKind.SYSCALL: ("", "n"),
    MarkKind.UNUSED_BYTES: ("n",),
}
"""The values that a mark may have: n a number, r a register, s a name. TARGETS has names, the rest none."""

# Lists whose entries are an offset and then this many more words.
_LISTS = {
    AttributeCode.CTAID_READS: (MarkKind.READS_CTAID, 0),
    AttributeCode.CACHED_LOADS: (MarkKind.CACHED_LOAD, 0),
    AttributeCode.COOP_GROUPS: (MarkKind.COOP_GROUP, 0),
    AttributeCode.ATOMICS16: (MarkKind.ATOMIC16, 1),
    AttributeCode.WARP_WIDE: (MarkKind.WARP_WIDE, 0),
    AttributeCode.MBARRIERS: (MarkKind.MBARRIER, 3),
    AttributeCode.REGISTER_MAPS: (MarkKind.REGISTER_MAP, 2),
    AttributeCode.UNUSED_BYTES: (MarkKind.UNUSED_BYTES, 1),
    AttributeCode.SYSCALLS: (MarkKind.SYSCALL, 0),
}
_CODES = {kind: code for code, (kind, _) in _LISTS.items()}
LISTING_CODES = frozenset(
    {
        *_LISTS,
        AttributeCode.EXITS,
        AttributeCode.COOP_GROUP_MASKS,
        AttributeCode.INDIRECT_BRANCHES,
        AttributeCode.ANNOTATIONS,
    }
)
_SPILL = 1
_IS_CALL = 1  # in the second word of an indirect branch's record
_REGISTER_TAG = 0x5000000
_RZ = 0xFF


def lift_marks(draft: Draft, lists: dict[int, tuple[int, ...]], conventions: Conventions) -> set[int]:
    """Mark what the attributes list, and return the codes of those that marks can stand for."""
    lifted = set()
    masks = lists.get(AttributeCode.COOP_GROUP_MASKS, ())
    for code, words in lists.items():
        marks = list(_read(code, words, masks, conventions.uniform_zero))
        offsets = [offset for offset, _ in marks]
        targets = [value for _, mark in marks if mark.kind is MarkKind.TARGETS for value in mark.values]
        if (
            not marks
            or not all(map(draft.holds, offsets))
            or not all(map(draft.can_label, map(_number, targets)))
        ):
            continue
        again = _write(sorted(marks, key=lambda each: each[0]), _number, conventions.uniform_zero)
        if again.get(code) != list(words):
            continue
        lifted.add(code)
        if code == AttributeCode.UNUSED_BYTES:
            marks = unpack_inline_marks(marks, draft)
        for offset, mark in marks if code != AttributeCode.EXITS else ():
            if mark.kind is MarkKind.TARGETS:
                table = tuple(map(_number, mark.values))
                if not _pops(draft.operation(draft.position_at(offset))):
                    draft.jump_tables.append(table)
                mark = Mark(mark.kind, tuple(map(draft.label, table)))
            draft.mark(offset, mark)
    if AttributeCode.COOP_GROUPS in lifted and len(lists[AttributeCode.COOP_GROUPS]) == len(masks):
        lifted.add(AttributeCode.COOP_GROUP_MASKS)
    listed = set(lists[AttributeCode.EXITS] if AttributeCode.EXITS in lifted else ())
    found = draft.flow_where(lambda it: it.transfer is Transfer.EXIT)
    exits = {draft.codec.address_of(position) for position, _ in found}
    exits = exits if draft.kernel.entry else set()
    for offset in listed ^ exits:
        draft.mark(offset, Mark(MarkKind.EXIT if offset in listed else MarkKind.UNLISTED))
    return lifted


def lower_marks(
    marked: Sequence[tuple[int, Instruction]],
    offset_of: Callable[[str], int],
    conventions: Conventions,
    *,
    entry: bool,
) -> dict[int, list[int]]:
    """The words of each listing attribute, from the offsets of the exits and the marked instructions."""
    marks = []
    for offset, instruction, own in pack_inline_marks(marked):
        marks += [(offset, mark) for mark in own if mark.kind is not MarkKind.EXIT]
        derived = entry and is_exit(instruction) and not instruction.mark(MarkKind.UNLISTED)
        if derived or instruction.mark(MarkKind.EXIT):
            marks.append((offset, Mark(MarkKind.EXIT)))
    if not conventions.lists_branch_targets:
        marks = [(offset, mark) for offset, mark in marks if mark.kind is not MarkKind.TARGETS]
    return _write(marks, lambda label: offset_of(str(label)), conventions.uniform_zero)


def is_exit(instruction: Instruction) -> bool:
    operation = instruction.operation
    return isinstance(operation, Operation) and properties_of(operation).transfer is Transfer.EXIT


def _pops(operation: Operation | Raw) -> bool:
    """SYNC, BRK and CONT are listed with the indirect branches, but have no table."""
    return isinstance(operation, Operation) and properties_of(operation).transfer is Transfer.POP


def is_well_formed(mark: Mark) -> bool:
    shape = "".join("n" if isinstance(v, int) else "s" if isinstance(v, str) else "r" for v in mark.values)
    return set(shape) == {"s"} if mark.kind is MarkKind.TARGETS else shape in SHAPES.get(mark.kind, ("",))


def _read(code: int, words: tuple[int, ...], masks: tuple[int, ...], urz: int) -> Iterator[tuple[int, Mark]]:
    if code == AttributeCode.EXITS:
        yield from ((offset, Mark(MarkKind.EXIT)) for offset in words)
    elif code == AttributeCode.ANNOTATIONS:
        for note, offset in zip(words[::2], words[1::2], strict=False):
            yield offset, Mark(MarkKind.SPILL) if note == _SPILL else Mark(MarkKind.ANNOTATION, (note,))
    elif code == AttributeCode.INDIRECT_BRANCHES:
        position = 0
        while position + 3 <= len(words):
            end = position + 3 + words[position + 2]
            if words[position + 1] == _IS_CALL:
                yield words[position], Mark(MarkKind.INDIRECT_CALL)
            elif end > position + 3:
                yield words[position], Mark(MarkKind.TARGETS, words[position + 3 : end])
            position = end
    elif code == AttributeCode.COOP_GROUPS and len(masks) == len(words):
        for offset, mask in zip(words, masks, strict=True):
            value = _register(mask & 0xFF) if mask & ~0xFF == _REGISTER_TAG else mask
            yield offset, Mark(MarkKind.COOP_GROUP, (value,))
    elif code in _LISTS:
        kind, count = _LISTS[AttributeCode(code)]
        for position in range(0, len(words) - count, count + 1):
            offset, *rest = words[position : position + count + 1]
            values: tuple[int | Register, ...] = tuple(rest)
            if kind is MarkKind.ATOMIC16:
                values = (_register(rest[0] & 0xFF),)
            elif kind is MarkKind.SYSCALL and list(words) != sorted(words):
                values = (position,)
            elif kind is MarkKind.MBARRIER:
                uniform = rest[2] >> 16 & urz
                uniform_register = Register(RegisterFile.UNIFORM, ZERO if uniform == urz else uniform)
                values = (_register(rest[0] & 0xFF), uniform_register, rest[1], rest[2] & 0xFFFF)
            yield offset, Mark(kind, values)


def _write(
    marks: Sequence[tuple[int, Mark]], offset_of: Callable[[int | str | Register], int], urz: int
) -> dict[int, list[int]]:
    lists: dict[int, list[int]] = defaultdict(list)
    has_masks = any(mark.kind is MarkKind.COOP_GROUP and mark.values for _, mark in marks)
    for offset, mark in sorted(marks, key=lambda each: _place_in_list(each[1])):
        values = () if mark.kind is MarkKind.SYSCALL else mark.values
        if mark.kind is MarkKind.EXIT:
            lists[AttributeCode.EXITS].append(offset)
        elif mark.kind in (MarkKind.SPILL, MarkKind.ANNOTATION):
            lists[AttributeCode.ANNOTATIONS] += [_number(values[0]) if values else _SPILL, offset]
        elif mark.kind is MarkKind.TARGETS:
            lists[AttributeCode.INDIRECT_BRANCHES] += [offset, 0, len(values), *map(offset_of, values)]
        elif mark.kind is MarkKind.INDIRECT_CALL:
            lists[AttributeCode.INDIRECT_BRANCHES] += [offset, _IS_CALL, 0]
        elif mark.kind is MarkKind.COOP_GROUP:
            lists[AttributeCode.COOP_GROUPS].append(offset)
            if has_masks:
                mask = values[0] if values else 0xFFFFFFFF
                lists[AttributeCode.COOP_GROUP_MASKS].append(
                    _number(mask) | _REGISTER_TAG * isinstance(mask, Register)
                )
        elif mark.kind is MarkKind.MBARRIER:
            base, uniform, displacement, kind = map(_number, values)
            lists[AttributeCode.MBARRIERS] += [offset, base, displacement, (uniform & urz) << 16 | kind]
        elif mark.kind in _CODES:
            lists[_CODES[mark.kind]] += [offset, *map(_number, values)]
    return lists


def _place_in_list(mark: Mark) -> int:
    """ptxas 13.5 may list system calls out of the code's order, and their marks are then numbered."""
    return _number(mark.values[0]) if mark.kind is MarkKind.SYSCALL and mark.values else 0


def _register(number: int) -> Register:
    return Register(RegisterFile.GENERAL, ZERO if number == _RZ else number)


def _number(value: int | str | Register) -> int:
    if isinstance(value, Register):
        return value.index & _RZ
    return int(value)
