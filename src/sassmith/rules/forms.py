"""Which instructions a target has, asked about operations whose registers may be virtual."""

from __future__ import annotations

from dataclasses import replace
from functools import cache, lru_cache

from sassmith.isa.errors import InstructionError
from sassmith.isa.memo import Memo
from sassmith.isa.operands import ZERO, Memory, Operand, Register, RegisterFile, renumbered
from sassmith.isa.operation import Operation
from sassmith.isa.slot import shape_of
from sassmith.semantics import why_illegal
from sassmith.targets import Target

RZ = Register(RegisterFile.GENERAL, ZERO)
PT = Register(RegisterFile.PREDICATE, ZERO)
_TWINS = "BMSK BREV FLO IABS IADD3 IMAD IMNMX ISETP LEA LOP3 MOV PLOP3 POPC PRMT SEL SGXT SHF VIADD VIMNMX"
UNIFORM_MNEMONICS = {mnemonic: f"U{mnemonic}" for mnemonic in _TWINS.split()}
"""For each instruction that has one, the twin that does the same once for a warp, in uniform registers."""
GENERAL_MNEMONICS = {uniform: general for general, uniform in UNIFORM_MNEMONICS.items()}
UNIFORM_FILES = {
    RegisterFile.GENERAL: RegisterFile.UNIFORM,
    RegisterFile.PREDICATE: RegisterFile.UNIFORM_PREDICATE,
}
GENERAL_FILES = {uniform: general for general, uniform in UNIFORM_FILES.items()}

_PREDICATE_FILES = (RegisterFile.PREDICATE, RegisterFile.UNIFORM_PREDICATE)
_ADDERS = frozenset(("IADD3", "UIADD3", "IADD", "LEA", "ULEA"))


def is_predicate(operand: object) -> bool:
    return type(operand) is Register and operand.file in _PREDICATE_FILES


def is_uniform(operand: object) -> bool:
    return type(operand) is Register and operand.file in GENERAL_FILES


def is_general(operand: object) -> bool:
    return type(operand) is Register and operand.file is RegisterFile.GENERAL


def in_general_file(operation: Operation) -> Operation:
    """What each thread would do in place of a uniform instruction, on registers with the same numbers."""
    if operation.mnemonic not in GENERAL_MNEMONICS:
        return operation
    operands = tuple(
        replace(each, file=GENERAL_FILES.get(each.file, each.file)) if isinstance(each, Register) else each
        for each in operation.operands
    )
    return replace(operation, mnemonic=GENERAL_MNEMONICS[operation.mnemonic], operands=operands)


def in_uniform_file(operation: Operation) -> Operation:
    """The uniform twin of an operation whose registers, other than RZ and PT, are uniform already."""
    operands = tuple(
        Register(UNIFORM_FILES.get(each.file, each.file), ZERO, each.style)
        if isinstance(each, Register) and each.index == ZERO
        else each
        for each in operation.operands
    )
    mnemonic = UNIFORM_MNEMONICS.get(operation.mnemonic, operation.mnemonic)
    return Operation(mnemonic, operation.modifiers, operands, operation.guard)


def negates_both_terms(operation: Operation) -> bool:
    """Whether an adder has signs on both of its first sources. That encodes, but on sm_90 it is illegal."""
    if operation.mnemonic not in _ADDERS:
        return False
    terms = [each for each in operation.operands if not is_predicate(each)][1:3]
    return sum(isinstance(each, Register | Memory) and bool(each.style.sign) for each in terms) == 2


def is_well_defined(operation: Operation) -> bool:
    """Whether the text says all that the instruction does, so that a row may be about it.

    It does not with hidden bits, nor for an adder with signs on both of its first sources, which encodes but
    is no sum. With a carry in, a minus is the complement's bit.
    """
    return not (operation.hidden or negates_both_terms(operation) or _has_minus_with_carry(operation))


def _has_minus_with_carry(operation: Operation) -> bool:
    """Whether a source is complemented and shown with a minus, which is the only spelling before Volta."""
    styles = (each.style for each in operation.operands if isinstance(each, Register | Memory))
    return "X" in operation.modifiers and any(each.sign == "-" for each in styles)


def encodes(operation: Operation, target: Target) -> bool:
    """Whether the target has the instruction, whatever its guard and the numbers of its registers."""
    return _encodes(on_stand_ins(operation), target)


def on_stand_ins(operation: Operation) -> Operation:
    """The operation with no guard, and with the first register of its file in place of each other one."""
    operands = tuple(map(_STAND_INS.__getitem__, operation.operands))
    return Operation(operation.mnemonic, operation.modifiers, operands, None, operation.hidden)


@lru_cache(1 << 14)
def _encodes(operation: Operation, target: Target) -> bool:
    # The shape is looked up first because an encoding error takes time to word.
    if tuple(map(shape_of, operation.operands)) not in _shapes(operation.mnemonic, target):
        return False
    if negates_both_terms(operation) or why_illegal(operation, target):
        return False
    if _has_minus_with_carry(operation) and not target.is_pre_volta:
        return False
    try:
        target.table.encode(target.table.with_followers(operation))
    except InstructionError:
        return False
    return True


@cache
def _shapes(mnemonic: str, target: Target) -> frozenset[tuple[str, ...]]:
    return frozenset(form.shape for form in target.table.forms(mnemonic))


def _stand_in(operand: Operand) -> Operand:
    if type(operand) is Register:
        return operand if operand.index == ZERO else renumbered(operand, 0)
    if type(operand) is Memory and (operand.base or operand.uniform or type(operand.selector) is Register):
        selector, base, uniform = (
            renumbered(each, 0) if isinstance(each, Register) and each.index != ZERO else each
            for each in (operand.selector, operand.base, operand.uniform)
        )
        return replace(operand, selector=selector, base=base, uniform=uniform)  # type: ignore[arg-type]
    return operand


_STAND_INS = Memo(_stand_in)
