"""One line of a kernel, with everything that travels with it."""

from __future__ import annotations

from dataclasses import dataclass
from enum import StrEnum
from operator import attrgetter

from sassmith.isa.control import Control
from sassmith.isa.interning import interned, unfrozen_twin
from sassmith.isa.operands import Register
from sassmith.isa.operation import Operation
from sassmith.isa.operation import Raw as Raw


class MarkKind(StrEnum):
    """Why something outside the code points at an instruction."""

    TARGETS = "targets"  # the labels that this indirect branch may reach
    LABEL = "label"  # a label for this very instruction, whatever is inserted before it
    DEBUG = "debug"  # numbers a place that the frame table or other debug data names
    OFFSET = "offset"  # where the instruction has to stay while its kernel is pinned
    RELOCATION = "relocation"  # type, symbol and perhaps addend, where no operand can show them
    RELOCATION_TYPE = "relocation_type"  # of the operand's relocation, where it is not the usual one
    EXIT = "exit"  # in the exit list, although not known as an EXIT of a kernel
    UNLISTED = "unlisted"  # an EXIT that the compiler left out of the exit list
    INLINE = "inline"  # its number in a block of inline SASS, which stays together, in order and as written
    FIXED_CODE = "fixed_code"  # in such a block, it keeps its control code and its reuse flags
    FIXED_REGISTERS = "fixed_registers"  # in such a block, it keeps its registers
    # The rest are entries of the attribute that lists such instructions for the driver and for tools.
    ANNOTATION = "annotation"
    ATOMIC16 = "atomic16"
    CACHED_LOAD = "cached_load"
    COOP_GROUP = "coop_group"
    INDIRECT_CALL = "indirect_call"
    MBARRIER = "mbarrier"
    READS_CTAID = "reads_ctaid"
    REGISTER_MAP = "register_map"
    SPILL = "spill"
    SYSCALL = "syscall"
    UNUSED_BYTES = "unused_bytes"
    WARP_WIDE = "warp_wide"


@dataclass(frozen=True, slots=True)
class Mark:
    """A pass that renames an instruction's registers renames those among its marks' values too."""

    kind: MarkKind
    values: tuple[int | str | Register, ...] = ()


@interned(line=int, function=int)
class SourceLine:
    """The line that an instruction was compiled from, and the call that it was inlined at."""

    file: str
    line: int
    caller: SourceLine | None = None
    """The call that this line was inlined into."""
    function: int = 0
    """Where .debug_str holds the name of the inlined function."""


@dataclass(frozen=True, slots=True)
class Intent:
    """What a later pass has to keep about an instruction. It ends when the control code is computed."""

    name: int | None = None
    """A number by which other instructions refer to this one."""
    after_results: tuple[int, ...] = ()
    """The instructions that must have finished before this one issues, though no register says so."""
    after_operands: tuple[int, ...] = ()
    """The instructions that must have read their operands before this one issues."""
    turns: tuple[tuple[int, float], ...] = ()
    """The sequences that it belongs to, and its turn in each. A sequence is put in order, and stays so."""
    yields: bool | None = None
    is_literal: bool = False
    """Whether it must be neither deleted nor spelled in another way."""


@dataclass(frozen=True, slots=True, init=False)
class Instruction:
    """One line of a kernel. Equal instructions may be one object, so passes tell them apart by position."""

    operation: Operation | Raw
    control: Control | None = None
    """The control code, or None until a pass computes one."""
    labels: tuple[str, ...] = ()
    """The labels just before it. They name the place: a pass that moves the instruction leaves them."""
    marks: tuple[Mark, ...] = ()
    """The marks belong to the instruction and move with it."""
    source: SourceLine | None = None
    ptx_line: int = 0
    """The line of the PTX that the cubin embeds, or 0."""
    line: int = 0
    """The line of the kernel's listing, or 0: see `Kernel.locate`."""
    intent: Intent | None = None

    def __new__(
        cls,
        operation: Operation | Raw,
        control: Control | None = None,
        labels: tuple[str, ...] = (),
        marks: tuple[Mark, ...] = (),
        source: SourceLine | None = None,
        ptx_line: int = 0,
        line: int = 0,
        intent: Intent | None = None,
    ) -> Instruction:
        unfrozen = _Unfrozen()
        unfrozen.operation = operation
        unfrozen.control = control
        unfrozen.labels = labels
        unfrozen.marks = marks
        unfrozen.source = source
        unfrozen.ptx_line = ptx_line
        unfrozen.line = line
        unfrozen.intent = intent
        unfrozen.__class__ = cls
        return unfrozen  # type: ignore[no-any-return]

    def __repr__(self) -> str:
        return f"<Instruction {f'{self.control} ' if self.control else ''}{self.operation}>"

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        return Instruction, _FIELDS(self)

    def with_code(
        self, operation: Operation, control: Control | None, marks: tuple[Mark, ...], intent: Intent | None
    ) -> Instruction:
        """The instruction with these fields replaced, at a fraction of the cost of `replace`."""
        return Instruction(
            operation, control, self.labels, marks, self.source, self.ptx_line, self.line, intent
        )

    def mark(self, kind: MarkKind) -> Mark | None:
        return next((mark for mark in self.marks if mark.kind is kind), None)

    @property
    def is_literal(self) -> bool:
        """Whether it must be neither deleted nor spelled in another way."""
        return bool((self.intent and self.intent.is_literal) or (self.marks and self.mark(MarkKind.INLINE)))

    @property
    def targets(self) -> tuple[str, ...]:
        """The labels that an indirect branch may reach."""
        mark = self.mark(MarkKind.TARGETS)
        return tuple(map(str, mark.values)) if mark else ()


_Unfrozen = unfrozen_twin(Instruction)
_FIELDS = attrgetter(*Instruction.__match_args__)
