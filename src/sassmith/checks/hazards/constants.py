"""Finds reads of constant memory that are misaligned, or at a place where the kernel has nothing."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from typing import NamedTuple

from sassmith.binary.reader import align_up
from sassmith.checks.hazards.addresses import index_registers, overruns_in_steps
from sassmith.checks.hazards.context import Context
from sassmith.checks.hazards.finding import Finding, finding
from sassmith.diagnostics import Severity
from sassmith.isa.errors import InstructionError
from sassmith.isa.operands import Memory, Register, RegisterFile
from sassmith.isa.operation import Operation
from sassmith.isa.table import Table
from sassmith.machine.code import Code
from sassmith.program.parameters import ParameterLayout, lay_out_parameters
from sassmith.semantics import properties_of
from sassmith.targets import TARGETS, Target

_BANK_BYTES = 0x10000  # the offsets in the upper half are written as negative numbers
_FIRST_PARAMETER = "its first parameter"
_CALLER_BANKS = (0, 2)  # a device function sees those of whichever kernel calls it


class _Read(NamedTuple):
    position: int
    operand: int
    bank: int
    offset: int | None
    """This is None where a register is added."""
    size: int

    def __str__(self) -> str:
        return f"c[{self.bank:#x}][{self.offset:#x}]"


def bad_constants(code: Code, context: Context) -> Iterator[Finding]:
    reads = list(_reads(code))
    layout = lay_out_parameters(code.kernel, code.machine.target.name)
    yield from _misaligned(code, reads)
    yield from _foreign(code, context, layout, reads)
    if context.banks is not None:
        yield from _outside(code, context, context.banks, layout, reads)


def _reads(code: Code) -> Iterator[_Read]:
    """The reads whose place no linker fills in. Of equal instructions, only the first is looked at."""
    sizes: dict[object, int] = {}
    for traits, position in code.first_positions.items():
        operation = traits.operation
        for operand in operation.operands:
            if type(operand) is Memory and type(operand.selector) is int and type(operand.offset) is int:
                index = operation.operands.index(operand)
                kind = operation.mnemonic, operation.modifiers, len(operation.operands), index
                if kind not in sizes:
                    sizes[kind] = _size(operation, index, code.machine.table)
                offset = None if index_registers(operand) else operand.offset % _BANK_BYTES
                yield _Read(position, index, operand.selector, offset, sizes[kind])


def _size(operation: Operation, index: int, table: Table) -> int:
    """The bytes of a constant operand, which is as wide as a register in its place would be."""
    if (properties := properties_of(operation)).loads_constant:
        return properties.width
    operands = list(operation.operands)
    operands[index] = Register(RegisterFile.GENERAL, 0)
    try:
        accesses = table.accesses(Operation(operation.mnemonic, operation.modifiers, tuple(operands)))
    except InstructionError:
        return 4
    return 4 * max((each.width for each in accesses if each.operand == index), default=1)


def _at(
    code: Code, rule: str, read: _Read, message: str, help: str, severity: Severity = Severity.ERROR
) -> Finding:
    return finding(code, rule, read.position, message, help, severity=severity, operand=read.operand)


def _misaligned(code: Code, reads: Sequence[_Read]) -> Iterator[Finding]:
    for read in reads:
        if read.offset is not None and read.offset % read.size:
            message = f"{read} is read as {read.size} bytes, which must start at a multiple of {read.size}"
            yield _at(
                code, "misaligned-constant", read, message, "align the value, or read it in smaller parts"
            )


@cache
def _elsewhere(own: Target, parameter_base: int) -> dict[int, tuple[str, str, int]]:
    """For each offset at which another target has something: that target, the thing, and its offset here."""
    ours = own.constants.driver_words | {_FIRST_PARAMETER: parameter_base}
    found = {}
    for target in _layouts(own):
        theirs = target.constants.driver_words | {_FIRST_PARAMETER: target.constants.parameter_base}
        for name, offset in theirs.items():
            if name in ours and offset not in ours.values():
                found[offset] = target.name, name, ours[name]
    return found


@cache
def _layouts(own: Target) -> list[Target]:
    """One target for each place at which parameters may start: the first with the most known words.

    Targets before Volta are not compared, since too few of their driver's words are known.
    """
    found: dict[int, Target] = {}
    for target in (each for each in TARGETS.values() if not (each.is_pre_volta or own.is_pre_volta)):
        other = found.setdefault(target.constants.parameter_base, target)
        if len(target.constants.driver_words) > len(other.constants.driver_words):
            found[target.constants.parameter_base] = target
    return list(found.values())


def _foreign(
    code: Code, context: Context, layout: ParameterLayout, reads: Sequence[_Read]
) -> Iterator[Finding]:
    """Finds reads below the parameters that are meant for another target.

    Not all of the driver's words are known, so a read counts as one of a later parameter only if the
    kernel never reads that parameter where it is.
    """
    target = code.machine.target
    offsets = {read.offset for read in reads if read.bank == 0}
    elsewhere = _elsewhere(code.machine.target, layout.base)
    unread = {
        other.constants.parameter_base + offset: (other.name, parameter.name, layout.base + offset)
        for parameter, offset in zip(code.kernel.parameters, layout.offsets, strict=True)
        if parameter.count == 1 and layout.base + offset not in offsets
        for other in _layouts(target)
    }
    for read in reads:
        if read.bank != 0 or read.offset is None or read.offset >= layout.base:
            continue
        if read.offset in elsewhere and read.size not in target.constants.lookalikes.get(read.offset, ()):
            other, name, here = elsewhere[read.offset]
        elif read.offset in unread and not context.compiled:
            other, name, here = unread[read.offset]
        else:
            continue
        message = f"{read} is where {other} has {name}, but this kernel is for {target}"
        yield _at(code, "foreign-constant", read, message, f"read c[0x0][{here:#x}]")


def _outside(
    code: Code, context: Context, banks: Mapping[int, int], layout: ParameterLayout, reads: Sequence[_Read]
) -> Iterator[Finding]:
    ends = {**banks, 0: max(banks[0], layout.base + layout.size)}
    for read in reads:
        if read.bank in _CALLER_BANKS and not code.kernel.entry:
            continue
        if read.bank not in ends:
            present = ", ".join(f"c[{bank:#x}]" for bank in sorted(ends))
            message = f"there is no constant bank c[{read.bank:#x}]; this kernel has {present}"
            help = "pass the value as a parameter, or put it under `.constants`, which is c[0x2]"
            yield _at(code, "absent-bank", read, message, help)
        elif read.offset is not None and not (
            read.offset < ends[read.bank] and read.offset + read.size <= align_up(ends[read.bank], 4)
        ):
            yield _past_the_end(code, context, layout, read, reads, ends[read.bank])


def _past_the_end(
    code: Code, context: Context, layout: ParameterLayout, read: _Read, reads: Sequence[_Read], end: int
) -> Finding:
    assert read.offset is not None
    fixed = [(each, each.offset) for each in reads if each.bank == read.bank and each.offset is not None]
    touched = {offset + byte for each, offset in fixed for byte in range(each.size)}
    if read.bank:
        what, help = "its bank, which ends", "correct the offset, or add the data"
        arrays = [range(end)]
    else:
        what, help = (
            "the parameters, which end",
            "declare the parameter with `.param`, and read it as param[name]",
        )
        if meant := _elsewhere(code.machine.target, layout.base).get(read.offset):
            help += "; {} has {} there, which is at c[0x0][{:#x}] on this target".format(*meant)
        # A cubin does not tell a small structure from a number, but an unrolled loop guards its reads.
        guarded = any(code.operations[each.position].guard for each, offset in fixed if offset >= end)
        arrays = [
            range(layout.base + offset, layout.base + offset + parameter.size)
            for parameter, offset in zip(code.kernel.parameters, layout.offsets, strict=True)
            if parameter.count > 1 or guarded
        ]
    unrolled = any(overruns_in_steps(read.offset, touched, array) for array in arrays)
    message = f"the {read.size}-byte read of {read} does not lie within {what} at {end:#x}"
    severity = context.severity(compilers_do_this=unrolled)
    if not (read.bank or code.kernel.parameters or context.compiled) and layout.base in touched:
        # A sketch, or a listing's text, has no signature to read past. It may be assembled only to be read.
        severity = Severity.WARNING
    return _at(code, "constant-out-of-range", read, message, help, severity)
