"""Puts each block in the place of its placeholder. This is the step that is trusted.

An atomic that took an input becomes a copy to a register of the block, and one that gave an output a copy
from one. These are new variables, so the result is right wherever ptxas has put the atomics. It keeps
ptxas's registers and control codes, and is what the finished kernel is proved against.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace

from sassmith import rules
from sassmith.diagnostics import Diagnostic, SassmithError
from sassmith.inline.blocks import GENERAL, PREDICATE
from sassmith.inline.placeholders import SpliceSite, data_of
from sassmith.inline.remains import find_remains
from sassmith.ir import Function, live_spans
from sassmith.isa.control import Control
from sassmith.isa.operands import ZERO, Register, RegisterFile, Style, renumbered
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


def splice(function: Function, sites: Sequence[SpliceSite], *, padded: bool) -> Kernel:
    """With `padded`, a NOP beside a written control code at a block's end can hold a wait or a stall."""
    return _Splicer(function, sites, padded).splice()


class _Splicer:
    def __init__(self, function: Function, sites: Sequence[SpliceSite], padded: bool) -> None:
        self._function, self._sites, self._padded = function, sites, padded
        self._target = function.machine.target
        self._remains = find_remains(function, sites)
        self._variables: list[Variable] = []
        self._added: dict[int, list[Instruction | str]] = defaultdict(list)
        """The instructions and labels that take the place of each of the remains."""
        self._lifted = self._with_ordering_waits()

    def splice(self) -> Kernel:
        for number, site in enumerate(self._sites):
            self._insert(site, f".L_inline_{number}")
        instructions = []
        labels: tuple[str, ...] = ()
        for position, old in enumerate(self._lifted):
            labels += old.labels
            for each in (
                self._added[position] if position in self._remains.positions else [replace(old, labels=())]
            ):
                if isinstance(each, str):
                    labels += (each,)
                else:
                    instructions.append(replace(each, labels=labels + each.labels))
                    labels = ()
        return replace(
            self._function.kernel, instructions=tuple(instructions), variables=tuple(self._variables)
        )

    def _with_ordering_waits(self) -> Sequence[Instruction]:
        """ptxas's code with its ordering waits as intents. What the remains waited for passes to the next."""
        kernel, stores = self._function.kernel, {at for site in self._sites for at in site.stores}
        idle = rules.copy(_RZ, _RZ, self._target)
        instructions, waits = [], 0
        for position, each in enumerate(kernel.instructions):
            control = each.control or Control()
            if position in self._remains.positions and position not in stores:
                waits |= control.wait
                each = each.with_code(idle, Control(), (), None)
            elif waits:
                each = replace(each, control=replace(control, wait=control.wait | waits))
                waits *= position in stores
            instructions.append(each)
        return lift_waits(
            replace(kernel, instructions=tuple(instructions)), self._function.machine
        ).instructions

    def _insert(self, site: SpliceSite, prefix: str) -> None:
        function, block = self._function, site.placeholder.block
        old = function.kernel.instructions[site.position]
        assert isinstance(old.operation, Operation)
        guard, shift = old.operation.guard, self._next_index() - FIRST_VARIABLE
        self._variables += (replace(each, index=each.index + shift) for each in block.variables)
        skips = bool(guard) and not block.can_be_guarded
        inner = None if skips else guard

        def own(register: Register) -> Register:
            return renumbered(register, register.index + shift * (register.index >= FIRST_VARIABLE))

        def line(operation: Operation, guard: Register | None = None) -> Instruction:
            return Instruction(
                replace(operation, guard=guard), source=old.source, ptx_line=old.ptx_line, line=block.line
            )

        # Where a variable has no value on some path, it would be live from the start of the kernel.
        unset = [own(each) for each in block.unset] + [
            own(each.register) for each in block.outputs if skips and each not in block.inputs
        ]
        saves, restores = self._saves(site, guard)
        before = [line(each) for each in saves]
        before += (
            line(self._copy(each, Register(each.file, ZERO)))
            for each in unset
            if each.file is not RegisterFile.BARRIER
        )
        after: list[Instruction | str] = [line(each) for each in restores]
        for position, word in zip(site.inputs, block.inputs, strict=True):
            register = own(word.register)
            holder = register if register.file is GENERAL else self._new("condition", GENERAL)
            self._added[position].append(line(self._copy(holder, self._data(position)), inner))
            before += [line(self._copy(register, holder), inner)] * (holder is not register)
        body = [
            replace(
                each,
                operation=_instance(rename_operation(_operation(each), own), prefix, inner),
                labels=tuple(f"{prefix}_{label}" for label in each.labels),
                source=old.source,
                ptx_line=old.ptx_line,
            )
            for each in block.instructions
        ]
        if skips or block.branches:
            # ptxas takes the warp to be as converged after the block as it was before.
            barrier = self._new("convergence", RegisterFile.BARRIER)
            skip = [line(parse_operation(f"BRA `({prefix}.end)"), _negated(guard))] if guard else []
            ends = *(f"{prefix}_{label}" for label in block.end_labels), *[f"{prefix}.end"] * skips
            gather = replace(line(Operation("BSYNC", operands=(barrier,))), labels=ends)
            body = [line(parse_operation(f"BSSY {barrier}, `({prefix}.after)")), *skip, *body, gather]
            after.insert(0, f"{prefix}.after")
        body = [
            replace(each, marks=(Mark(MarkKind.INLINE, (n,)), *each.marks)) for n, each in enumerate(body)
        ]
        self._added[site.position] += [*before, *self._with_waits(body, site, line(Operation("NOP"))), *after]
        for position in () if function.kernel.entry or guard else site.releases:
            if (register := self._data(position)) is not _RZ:
                self._added[position].append(replace(line(self._copy(register, _RZ)), intent=SCAFFOLD))
        for position, word in zip(site.outputs, block.outputs, strict=True):
            register = own(word.register)
            if register.file is not GENERAL:
                register, condition = self._new("condition", GENERAL), register
                self._added[site.position].append(line(self._copy(register, condition), guard))
            for result in self._registers(function.nodes[position].results):
                self._added[position].append(line(self._copy(result, register), guard))

    def _with_waits(self, body: list[Instruction], site: SpliceSite, idle: Instruction) -> list[Instruction]:
        """The block, which waits for all that its placeholder's store had to."""
        intent = self._lifted[site.position].intent
        is_ordered = intent and (intent.after_results or intent.after_operands)
        head = [idle] * bool(body[0].control and (self._padded or is_ordered))
        first, *rest = *head, *body, *[idle] * bool(body[-1].control and self._padded)
        return [replace(first, intent=replace(intent, name=None)) if intent and is_ordered else first, *rest]

    def _saves(self, site: SpliceSite, guard: Register | None) -> tuple[list[Operation], list[Operation]]:
        """The copies that keep ptxas's values out of the block's pins, and leave it enough predicates."""
        function, block = self._function, site.placeholder.block
        spans, point = live_spans(function), 2 * site.position + 1
        live = {
            *self._registers(each for each in self._remains.needed if each and span_at(spans[each], point))
        }
        # What a caller keeps in a register cannot be seen from here.
        is_called = (
            not function.kernel.entry or function.block_at[site.position] in function.cfg.in_subroutines
        )
        mentioned = {Register(home.file, home.word or 0) for home in function.homes[1:]}
        kept = []
        for register in block.clobbers:
            if register.file in (GENERAL, PREDICATE):
                kept += [register] * (is_called or register in live)
            elif is_called or register in mentioned:
                message = f"this block writes {register}, which {function.kernel.name} may be using"
                raise self._error(site, message, "declare a register with no pin")
        others = {each for each in live if each.file is PREDICATE} - {*kept}
        excess = len(others) + block.predicates - self._target.registers[PREDICATE]
        kept += sorted(others - {guard and Register(PREDICATE, guard.index)}, key=str)[: max(excess, 0)]
        pairs = [(register, self._new("saved", GENERAL)) for register in kept]
        return [self._copy(copy, each) for each, copy in pairs], [
            self._copy(each, copy) for each, copy in pairs
        ]

    def _error(self, site: SpliceSite, message: str, help: str) -> SassmithError:
        listing = self._function.kernel.listing
        assert listing
        return SassmithError(Diagnostic(message, listing.locate(site.placeholder.block.line), help))

    def _copy(self, result: Register, source: Register) -> Operation:
        """A predicate is 0 or 1 in a general register."""
        if (result.file, source.file) == (GENERAL, PREDICATE):
            return parse_operation(f"SEL {result}, RZ, 0x1, !{source}")
        if (result.file, source.file) == (PREDICATE, GENERAL):
            return parse_operation(f"ISETP.NE.U32.AND {result}, PT, {source}, RZ, PT")
        return rules.copy(result, source, self._target)

    def _data(self, position: int) -> Register:
        value = data_of(self._function.nodes[position])
        return self._registers([value])[0] if value else _RZ

    def _registers(self, values: Iterable[int]) -> list[Register]:
        homes = (self._function.homes[value] for value in values)
        return [Register(home.file, home.word or 0) for home in homes]

    def _next_index(self) -> int:
        return self._variables[-1].next_index if self._variables else FIRST_VARIABLE

    def _new(self, name: str, file: RegisterFile) -> Register:
        self._variables.append(Variable(name, file, self._next_index()))
        return Register(file, self._variables[-1].index)


def _operation(instruction: Instruction) -> Operation:
    assert isinstance(instruction.operation, Operation)
    return instruction.operation


def _instance(operation: Operation, prefix: str, guard: Register | None) -> Operation:
    """The operation with the labels and the guard of one copy of its block."""
    operands = tuple(
        replace(each, name=f"{prefix}_{each.name}") if isinstance(each, Reference) else each
        for each in operation.operands
    )
    return replace(operation, operands=operands, guard=guard or operation.guard)


def _negated(guard: Register) -> Register:
    return Register(guard.file, guard.index, Style("" if guard.style.sign else "!"))
