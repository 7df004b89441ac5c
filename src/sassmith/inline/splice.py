"""Puts each block in the place of its placeholder. This is the step that is trusted.

An atomic that took an input becomes a copy to a register of the block, and one that gave an output a copy
from one. These are new variables, so the result is right wherever ptxas has put the atomics. It keeps
ptxas's registers and control codes, and is what the finished kernel is proved against.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import cycle

from sassmith import rules
from sassmith.diagnostics import Diagnostic, Location, SassmithError
from sassmith.inline.blocks import GENERAL, PREDICATE
from sassmith.inline.placeholders import SpliceSite, data_of
from sassmith.inline.remains import find_remains
from sassmith.inline.sources import LISTING
from sassmith.ir import Function, live_spans
from sassmith.isa.control import Control
from sassmith.isa.operands import ZERO, Register, RegisterFile, renumbered
from sassmith.isa.operation import Operation
from sassmith.isa.reference import Reference
from sassmith.isa.syntax import parse_operation
from sassmith.passes.lift_waits import lift_waits
from sassmith.program.instruction import Instruction, Intent, Mark, MarkKind
from sassmith.program.kernel import Kernel
from sassmith.program.spans import span_at
from sassmith.program.variables import FIRST_VARIABLE, Variable, rename_operation

SCAFFOLD = Intent(name=-1, is_literal=True)
"""The intent of an instruction that is there for the allocator and the proof, and not in the result."""

_RZ = Register(GENERAL, ZERO)
_BARRIER, _FLAGS = RegisterFile.BARRIER, RegisterFile.CONDITION
_CALLEES_BARRIERS = 6
"""A function has to keep the others for its caller."""


def splice(function: Function, sites: Sequence[SpliceSite], *, padded: bool) -> Kernel:
    """With `padded`, a NOP beside a written control code at a block's end can hold a wait or a stall."""
    return _Splicer(function, sites, padded).splice()


class _Splicer:
    def __init__(self, function: Function, sites: Sequence[SpliceSite], padded: bool) -> None:
        self.function, self._sites, self.padded = function, sites, padded
        self._target = function.machine.target
        self.remains = find_remains(function, sites)
        self.variables: list[Variable] = []
        self.added: dict[int, list[Instruction | str]] = defaultdict(list)
        """The instructions and labels that take the place of each of the remains."""
        self._barriers: dict[int, list[int]] = defaultdict(list)
        """The convergence barriers for each of ptxas's basic blocks, whose blocks run one after another."""
        self._unused_barriers = unused = _unused_barriers(function, sites)
        self._next_barriers = cycle(unused)
        self.lifted = self._with_ordering_waits()

    def splice(self) -> Kernel:
        for number, site in enumerate(self._sites):
            _Insertion(self, site, f".L_inline_{number}").insert()
        instructions = []
        labels: tuple[str, ...] = ()
        for position, old in enumerate(self.lifted):
            labels += old.labels
            for each in (
                self.added[position] if position in self.remains.positions else [replace(old, labels=())]
            ):
                if isinstance(each, str):
                    labels += (each,)
                else:
                    instructions.append(replace(each, labels=labels + each.labels))
                    labels = ()
        return replace(
            self.function.kernel, instructions=tuple(instructions), variables=tuple(self.variables)
        )

    @property
    def next_index(self) -> int:
        return self.variables[-1].next_index if self.variables else FIRST_VARIABLE

    def new(self, name: str, file: RegisterFile) -> Register:
        self.variables.append(Variable(name, file, self.next_index))
        return Register(file, self.variables[-1].index)

    def barriers(self, site: SpliceSite, count: int) -> list[Register]:
        """Each basic block gets its own while there are any. Then they share, as ptxas's branches do."""
        if count > len(self._unused_barriers):
            message = f"{self.function.kernel.name} has too few convergence barriers left for this block"
            raise SassmithError(Diagnostic(message, Location(LISTING, site.placeholder.block.line)))
        own = self._barriers[self.function.block_at[site.position]]
        while len(own) < count:
            own += {next(self._next_barriers)} - {*own}
        return [Register(_BARRIER, number) for number in own[:count]]

    def _with_ordering_waits(self) -> Sequence[Instruction]:
        """ptxas's code with its ordering waits as intents. What the remains waited for passes to the next."""
        kernel, stores = self.function.kernel, {at for site in self._sites for at in site.stores}
        idle = rules.copy(_RZ, _RZ, self._target)
        instructions, waits = [], 0
        for position, each in enumerate(kernel.instructions):
            control = each.control or Control()
            if position in self.remains.positions and position not in stores:
                waits |= control.wait
                each = each.with_code(idle, Control(), (), None)
            elif waits:
                each = replace(each, control=replace(control, wait=control.wait | waits))
                waits *= position in stores
            instructions.append(each)
        return lift_waits(
            replace(kernel, instructions=tuple(instructions)), self.function.machine
        ).instructions


class _Insertion:
    """Puts one copy of a block in its place."""

    def __init__(self, splicer: _Splicer, site: SpliceSite, prefix: str) -> None:
        self._splicer, self._site, self._prefix = splicer, site, prefix
        self._function, self._block = splicer.function, site.placeholder.block
        self._old = self._function.kernel.instructions[site.position]
        self._gathers = self._block.branches
        """ptxas takes the warp to be as converged after the block as it was before."""
        self._shift = splicer.next_index - FIRST_VARIABLE
        variables = self._block.variables
        splicer.variables += (
            replace(each, index=each.index + self._shift) for each in variables if each.file is not _BARRIER
        )
        named = [each.index + n for each in variables if each.file is _BARRIER for n in range(each.width)]
        self._barriers = splicer.barriers(site, len(named) + self._gathers)
        self._named_barriers = dict(zip(named, self._barriers, strict=False))

    def insert(self) -> None:
        here, saved = self._splicer.added[self._site.position], self._saved()
        self._take_inputs()
        here += (self._copy(copy, register) for register, copy in saved)
        # A variable that has no value on some path would be live from the start of the kernel.
        unset = map(self._own, self._block.unset)
        here += (self._copy(each, Register(each.file, ZERO)) for each in unset if each.file is not _BARRIER)
        here += self._with_waits(self._body())
        here += [f"{self._prefix}.after"] * self._gathers
        here += (self._copy(register, copy) for register, copy in saved)
        self._give_outputs()
        if not self._function.kernel.entry:
            self._release_ballast()

    def _take_inputs(self) -> None:
        added = self._splicer.added
        for position, word in zip(self._site.inputs, self._block.inputs, strict=True):
            register = self._own(word.register)
            holder = register if register.file is GENERAL else self._splicer.new("condition", GENERAL)
            added[position].append(self._copy(holder, self._data(position)))
            if holder is not register:
                added[position].append(self._copy(register, holder))

    def _give_outputs(self) -> None:
        added = self._splicer.added
        for position, word in zip(self._site.outputs, self._block.outputs, strict=True):
            for result in self._registers(self._function.nodes[position].results):
                added[position].append(self._copy(result, self._own(word.register)))

    def _release_ballast(self) -> None:
        """Writes the ballast's registers, so that they are seen to be free although a return reads all."""
        nodes = self._function.nodes
        written = self._registers(value for at in self._site.outputs for value in nodes[at].results)
        for position in self._site.releases:
            if (register := self._data(position)) not in (_RZ, *written):
                self._splicer.added[position].append(replace(self._copy(register, _RZ), intent=SCAFFOLD))

    def _body(self) -> list[Instruction]:
        prefix, old = self._prefix, self._old
        body = [
            replace(
                each,
                operation=_instance(rename_operation(_operation(each), self._own), prefix),
                labels=tuple(f"{prefix}_{label}" for label in each.labels),
                source=old.source,
                ptx_line=old.ptx_line,
            )
            for each in self._block.instructions
        ]
        if self._gathers:
            barrier = self._barriers[-1]
            ends = tuple(f"{prefix}_{label}" for label in self._block.end_labels)
            body.insert(0, self._line(parse_operation(f"BSSY {barrier}, `({prefix}.after)")))
            body.append(replace(self._line(Operation("BSYNC", operands=(barrier,))), labels=ends))
        return [
            replace(each, marks=(Mark(MarkKind.INLINE, (n,)), *each.marks)) for n, each in enumerate(body)
        ]

    def _with_waits(self, body: list[Instruction]) -> list[Instruction]:
        """The block, which waits for all that its placeholder's store had to."""
        intent, padded = self._splicer.lifted[self._site.position].intent, self._splicer.padded
        is_ordered = intent and (intent.after_results or intent.after_operands)
        idle = [self._line(Operation("NOP"))]
        head, tail = body[0].control and (padded or is_ordered), body[-1].control and padded
        first, *rest = *idle * bool(head), *body, *idle * bool(tail)
        return [replace(first, intent=replace(intent, name=None)) if intent and is_ordered else first, *rest]

    def _saved(self) -> list[tuple[Register, Register]]:
        """The registers whose values make way for the block's pins and predicates, and where those go."""
        function, site, block = self._function, self._site, self._block
        spans, point = live_spans(function), 2 * site.position
        needed = self._splicer.remains.needed
        live = self._registers(each for each in needed if each and span_at(spans[each], point + 1))
        releases = (data_of(function.nodes[position]) for position in site.releases)
        ballast = self._registers(each for each in releases if each and span_at(spans[each], point))
        # What a caller keeps in a register cannot be seen from here.
        in_subroutine = function.block_at[site.position] in function.cfg.in_subroutines
        is_called = in_subroutine or not function.kernel.entry
        kept = []
        for register in block.clobbers:
            if register.file is GENERAL:
                kept += [register] * (register in live or (is_called and register not in ballast))
            elif register.file in (PREDICATE, _FLAGS):
                kept += [register] * (register in live or in_subroutine)
            elif is_called or register in self._registers(range(1, len(function.homes))):
                message = f"this block writes {register}, which {function.kernel.name} may be using"
                place = Location(LISTING, block.line)
                raise SassmithError(Diagnostic(message, place, "declare a register with no pin"))
        others = {each for each in live if each.file is PREDICATE} - {*kept}
        excess = len(others) + block.predicates - function.machine.target.registers[PREDICATE]
        kept += sorted(others, key=str)[: max(excess, 0)]
        return [(register, self._splicer.new("saved", GENERAL)) for register in kept]

    def _own(self, register: Register) -> Register:
        if register.file is _BARRIER:
            return self._named_barriers.get(register.index, register)
        return renumbered(register, register.index + self._shift * (register.index >= FIRST_VARIABLE))

    def _line(self, operation: Operation) -> Instruction:
        old = self._old
        return Instruction(operation, source=old.source, ptx_line=old.ptx_line, line=self._block.line)

    def _copy(self, result: Register, source: Register) -> Instruction:
        """A predicate is 0 or 1 in a general register."""
        if _FLAGS in (result.file, source.file):
            text = f"R2P CC, {source}, 0xf" if result.file is _FLAGS else f"P2R {result}, CC, RZ, 0xf"
            return self._line(parse_operation(text))
        if (result.file, source.file) == (GENERAL, PREDICATE):
            return self._line(parse_operation(f"SEL {result}, RZ, 0x1, !{source}"))
        if (result.file, source.file) == (PREDICATE, GENERAL):
            return self._line(parse_operation(f"ISETP.NE.U32.AND {result}, PT, {source}, RZ, PT"))
        return self._line(rules.copy(result, source, self._function.machine.target))

    def _data(self, position: int) -> Register:
        value = data_of(self._function.nodes[position])
        return self._registers([value])[0] if value else _RZ

    def _registers(self, values: Iterable[int]) -> list[Register]:
        homes = (self._function.homes[value] for value in values)
        return [Register(home.file, home.word or 0) for home in homes]


def _unused_barriers(function: Function, sites: Sequence[SpliceSite]) -> list[int]:
    """The highest come first, since outside code may overwrite the lowest."""
    used = {home.word for home in function.homes if home.file is _BARRIER}
    used.update(
        each.index for site in sites for each in site.placeholder.block.clobbers if each.file is _BARRIER
    )
    count = function.machine.target.registers[_BARRIER] if function.kernel.entry else _CALLEES_BARRIERS
    return [number for number in reversed(range(count)) if number not in used]


def _operation(instruction: Instruction) -> Operation:
    assert isinstance(instruction.operation, Operation)
    return instruction.operation


def _instance(operation: Operation, prefix: str) -> Operation:
    """The operation with the labels of one copy of its block."""
    operands = tuple(
        replace(each, name=f"{prefix}_{each.name}") if isinstance(each, Reference) else each
        for each in operation.operands
    )
    return replace(operation, operands=operands)
