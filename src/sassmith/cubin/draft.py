"""A kernel while it is being lifted: the place where offsets into its code turn into labels and marks."""

from __future__ import annotations

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from itertools import chain, compress, count, repeat
from typing import Any

from sassmith.cubin.padding import is_padding, padding_after
from sassmith.isa.memo import Memo
from sassmith.isa.operands import Operand
from sassmith.isa.operation import Operation
from sassmith.program.instruction import Instruction, Mark, MarkKind, Raw, SourceLine
from sassmith.program.kernel import END, Kernel
from sassmith.program.references import with_operand
from sassmith.semantics import Properties, StackEntry, Transfer, properties_of
from sassmith.targets import Target

DEBUG_PREFIX = ".D"
"""This prefix and a number name the instruction whose DEBUG mark has that number."""
BEFORE_SUFFIX = "b"
"""After such a name, this means the place of a label before the instruction, which may be a control word."""

_KINDS = Memo[Operation | Raw, Properties | None](
    lambda operation: None if isinstance(operation, Raw) else properties_of(operation)
)


class KernelDecoder:
    """Decodes all the code of a cubin at once, each distinct encoding once."""

    def __init__(self, target: Target, codes: Iterable[bytes]) -> None:
        self.target = target
        numbers: dict[bytes, int] = defaultdict(count().__next__)
        self._numbers = {code: list(map(numbers.__getitem__, target.codec.split(code))) for code in codes}
        """Each instruction of each code, as the number of its encoding among the distinct ones."""
        operations, controls = target.codec.decode(numbers)
        self._instructions = list(map(Instruction, operations, controls))
        mnemonics = map(getattr, operations, repeat("mnemonic"), repeat(None))
        self._is_flow = Memo(self._concerns_addresses).of_each(mnemonics)

    def decode(self, code: bytes) -> tuple[list[Instruction], list[int]]:
        """The instructions of one of the codes, and the positions of those that may hold code addresses."""
        numbers, instructions, is_flow = self._numbers[code], self._instructions, self._is_flow
        flow = compress(count(), [is_flow[number] for number in numbers])
        return [instructions[number] for number in numbers], list(flow)

    def _concerns_addresses(self, mnemonic: str | None) -> bool:
        """A raw word has no mnemonic, and may be anything."""
        if mnemonic is None:
            return True
        properties = properties_of(Operation(mnemonic))
        return (
            bool(properties.transfer)
            or properties.reads_program_counter
            or self.target.table.takes_labels(mnemonic)
        )


class Draft:
    def __init__(self, name: str, code: bytes, decoder: KernelDecoder) -> None:
        self.target = decoder.target
        self.codec = decoder.target.codec
        self._fields: dict[str, Any] = {"name": name, "instructions": ()}
        self.name = name
        self.size = len(code)
        self.instructions, flow = decoder.decode(code)
        self.flow = {position: self.instructions[position].operation for position in flow}
        """The operations that may have to do with code addresses, as they were decoded, by position."""
        self._flow_by_kind: dict[Properties | None, list[int]] = defaultdict(list)
        for position, operation in self.flow.items():
            self._flow_by_kind[_KINDS[operation]].append(position)
        self.subroutines: dict[int, str] = {}
        """The name of the subroutine that starts at each offset."""
        self.pointers_in_data = False
        self.jump_tables: list[tuple[int, ...]] = []
        self.sources: Sequence[SourceLine | None] = ()
        self.ptx_lines: Sequence[int] = ()
        self._operations: dict[int, Operation] = {}
        self._labels: dict[int, str] = {}
        self._marks: dict[int, list[Mark]] = defaultdict(list)
        self._pinned: set[int] = set()
        self._is_wholly_pinned = False

    @property
    def kernel(self) -> Kernel:
        """The kernel as far as it is known, without its instructions."""
        return Kernel(**self._fields)

    def update(self, **fields: object) -> None:
        self._fields.update(fields)

    def holds(self, offset: int) -> bool:
        """Whether the offset is an instruction's address."""
        return offset < self.size and self.codec.position_at(offset) is not None

    def can_label(self, offset: int) -> bool:
        """Whether a label before one of the instructions would have this offset."""
        return offset < self.size and self.codec.count_in(offset) is not None

    def position_at(self, offset: int) -> int:
        """The position of the instruction at an offset that the code `holds`, or that it `can_label`."""
        position = self.codec.position_near(offset)
        assert position is not None
        return position

    def flow_where(self, test: Callable[[Properties], object]) -> list[tuple[int, Operation]]:
        """The positions and operations in `flow` whose properties pass the test, in order."""
        lists = (positions for kind, positions in self._flow_by_kind.items() if kind and test(kind))
        found = ((position, self.flow[position]) for position in sorted(chain.from_iterable(lists)))
        return [(position, each) for position, each in found if isinstance(each, Operation)]

    @cached_property
    def calling_jumps(self) -> frozenset[int]:
        """The positions of the jumps that follow a PRET, which is how a pointer is called before sm_70."""
        pushes = {position for position, _ in self.flow_where(lambda it: it.pushes is StackEntry.RETURN)}
        jumps = self.flow_where(lambda it: it.transfer in (Transfer.BRANCH, Transfer.INDIRECT_BRANCH))
        before = dict(zip(list(self.flow)[1:], self.flow, strict=False)) if pushes else {}
        return frozenset(position for position, _ in jumps if pushes and before.get(position) in pushes)

    def end_of_function(self, offset: int) -> int:
        """Where the next subroutine after the offset starts, or the code ends. All must be known by now."""
        return self._ends[min(bisect_right(self._ends, offset), len(self._ends) - 1)]

    @cached_property
    def _ends(self) -> list[int]:
        return [*sorted(self.subroutines), self.size]

    def operation(self, position: int) -> Operation | Raw:
        return self._operations.get(position) or self.instructions[position].operation

    def set_operand(self, position: int, index: int, operand: Operand) -> None:
        old = self.operation(position)
        assert isinstance(old, Operation)
        self._operations[position] = with_operand(old, index, operand)

    def label(self, offset: int) -> str:
        """A label for an offset that the code `can_label`, or for its end."""
        if offset == self.size:
            return END
        name = self.subroutines.get(offset) or self._labels.get(offset)
        return name or self._labels.setdefault(offset, f".L_x_{len(self._labels)}")

    def debug_label(self, offset: int) -> int | str:
        """A name for the offset that moves with its instruction, or to the next if that is deleted."""
        if offset == self.size or offset in self.subroutines:
            return self.label(offset)
        if not offset or not (self.holds(offset) or self.can_label(offset)):
            if 0 < offset < self.size:
                self.pin("debug data points into the middle of an instruction")
            return offset
        position = self.position_at(offset)
        mark = Mark(MarkKind.DEBUG, (position,))
        if mark not in self._marks[position]:
            self.mark(offset, mark)
        return f"{DEBUG_PREFIX}{position}{'' if self.holds(offset) else BEFORE_SUFFIX}"

    def mark(self, offset: int, mark: Mark) -> None:
        self._marks[self.position_at(offset)].append(mark)

    def marks_at(self, position: int) -> Sequence[Mark]:
        return self._marks.get(position, ())

    def pin(self, reason: str, offsets: Iterable[int] | None = None) -> None:
        """Forbid moving the instructions at these offsets, or all of them."""
        if self._is_wholly_pinned and offsets is None:
            return
        if offsets is None:
            self._is_wholly_pinned = True
            offsets = map(self.codec.address_of, range(self._unpadded()))
        pinned = set(filter(self.holds, offsets))
        if pinned and "pinned" not in self._fields:
            self.update(pinned=reason)
        self._pinned |= pinned

    def finish(self) -> Kernel:
        for offset in self._pinned:
            self.mark(offset, Mark(MarkKind.OFFSET, (offset,)))
        names = self._labels | self.subroutines
        labels = dict(zip(map(self.position_at, names), zip(names.values()), strict=True))
        special = {*labels, *self._marks, *self._operations}
        length = max(self._unpadded(), max(special, default=-1) + 1)
        padded = self.instructions[length:] == padding_after(self.instructions[:length], self.target)
        instructions = self.instructions[:length] if padded else self.instructions
        sources = self.sources or [None] * len(instructions)
        ptx_lines = self.ptx_lines or [0] * len(instructions)
        operation_at, labels_at, marks_at = self._operations.get, labels.get, self._marks.get
        for position in range(len(instructions)) if self.sources or self.ptx_lines else special:
            old = instructions[position]
            instructions[position] = Instruction(
                operation_at(position, old.operation),
                old.control,
                labels_at(position, ()),
                tuple(marks_at(position, ())),
                sources[position],
                ptx_lines[position],
            )
        subroutines = tuple(name for _, name in sorted(self.subroutines.items()))
        self.update(instructions=tuple(instructions), subroutines=subroutines, padded=padded)
        return self.kernel

    def _unpadded(self) -> int:
        length = len(self.instructions)
        while length and is_padding(self.instructions[length - 1]):
            length -= 1
        return length
