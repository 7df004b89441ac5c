"""Finds this target's spelling of an instruction that is written as another target has it."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import product

from sassmith.isa.defaults import ACCESSES
from sassmith.isa.operands import ZERO, Integer, Memory, Register, RegisterFile, Style
from sassmith.isa.operation import Operation
from sassmith.isa.suggest import types_in

_SAME = (
    ("ULDC", "LDCU"),
    ("RED", "REDG"),
    ("IMNMX", "VIMNMX"),
    ("VIMNMX", "VIMNMX.S32"),
    ("I2F", "I2FP.F32.S32", "I2F.F32.S32"),
    ("I2F.U32", "I2FP.F32.U32", "I2F.F32.U32"),
    ("F2FP.F16.F32", "F2FP"),
    ("F2FP.BF16.F32", "F2FP.BF16"),
    ("HFMA2.MMA", "HFMA2"),
    ("BSSY.RECONVERGENT", "BSSY"),
    ("BSYNC.RECONVERGENT", "BSYNC"),
    ("BAR.SYNC.DEFER_BLOCKING", "BAR.SYNC"),
    ("ISCADD", "LEA"),
    ("MOV32I", "MOV"),
    ("FADD32I", "FADD"),
    ("FMUL32I", "FMUL"),
    ("IADD32I", "IADD", "VIADD"),
    ("SYNC", "NOP.S"),
)
"""The names in a row mean the same, with whichever other modifiers."""
_ROWS = [[tuple(name.split(".")) for name in row] for row in _SAME]
_SHIFTS = {"SHL": ("L", "U32"), "SHR": ("R", "S32", "HI"), "SHR.U32": ("R", "U32", "HI")}
_TRUTH_TABLES = {"LOP.AND": 0xC0, "LOP.OR": 0xFC, "LOP.XOR": 0x3C}
_MOST_STEPS = 2
_GENERAL_ZERO = Register(RegisterFile.GENERAL, ZERO)
_NEVER = Register(RegisterFile.PREDICATE, ZERO, Style("!"))

_Step = tuple[Operation, str]
"""An operation, and what has to be said of it besides its name."""


def advice_for(operation: Operation, fits: Callable[[Operation], bool]) -> str:
    """How to write the operation for the target whose forms `fits` tries, or nothing if that is not known."""
    if any(isinstance(each, Register) and each.style.suffix == ".CC" for each in operation.operands):
        return ""  # what writes the carry flag has no counterpart of one instruction
    tried, latest = {operation}, {operation: ""}
    for _ in range(_MOST_STEPS):
        latest = {
            new: said + more for old, said in latest.items() for new, more in _steps(old) if new not in tried
        }
        for candidate, said in latest.items():
            if fits(candidate):
                return f"that is another target's spelling; here, write {candidate.name}{said}"
        tried.update(latest)
    return ""


def _steps(operation: Operation) -> Iterator[_Step]:
    yield from ((each, "") for each in _renamed(operation))
    yield from _with_other_operands(operation)


def _renamed(operation: Operation) -> Iterator[Operation]:
    words = operation.mnemonic, *operation.modifiers
    for row in _ROWS:
        heads = (head for head in row if head[0] == operation.mnemonic and set(head) <= set(words))
        old = max(heads, key=len, default=())
        rest = tuple(each for each in operation.modifiers if each not in old)
        # A row that spells types out holds for those types alone.
        if old and not (types_in(rest) and any(map(types_in, row))):
            for (mnemonic, *own), at in product(row, range(len(rest) + 1)):
                yield replace(operation, mnemonic=mnemonic, modifiers=(*rest[:at], *own, *rest[at:]))
    # Before sm_80 a plain access has a scope, which says nothing unless the access is strong.
    if operation.mnemonic in ACCESSES and "STRONG" not in words:
        plain = tuple(each for each in operation.modifiers if each != "SYS")
        yield replace(operation, modifiers=plain if "SYS" in words else (*plain, "SYS"))


def _with_other_operands(operation: Operation) -> Iterator[_Step]:
    operands = operation.operands
    if operation.mnemonic in ("VIADD", "IADD", "IADD32I") and not operation.modifiers:
        yield (
            replace(operation, mnemonic="IADD3", operands=(*operands, _GENERAL_ZERO)),
            " with RZ as its last source",
        )
    yield from _in_later_form(operation)
    if operation.mnemonic == "STG":
        yield replace(operation, mnemonic="ST"), ""
    if operation.mnemonic == "LOP3" and operands[-1:] == (_NEVER,):
        yield replace(operation, operands=operands[:-1]), " without its last operand"
    for position, operand in enumerate(operands):
        if not isinstance(operand, Memory):
            continue
        before, after = operands[:position], operands[position + 1 :]
        if operand.space == "desc" and operand.base:
            bare = replace(operand, space="", selector=None, base=replace(operand.base, style=Style()))
            yield replace(operation, operands=(*before, bare, *after)), " with no descriptor, as in [R2]"
        if operand.space == "c" and operation.mnemonic == "MOV":
            yield replace(operation, mnemonic="LDC"), ""
        elif operand.space == "c" and operation.mnemonic not in ("LDC", "ULDC", "LDCU"):
            uniform = Register(RegisterFile.UNIFORM, 4, operand.style)
            said = " with a uniform register, into which LDCU has loaded the constant"
            yield replace(operation, operands=(*before, uniform, *after)), said


def _in_later_form(operation: Operation) -> Iterator[_Step]:
    """What sm_70 has for the shifts and the logic of earlier targets."""
    if len(operation.operands) != 3:
        return
    result, a, b = operation.operands
    if shift := _SHIFTS.get(operation.name):
        is_left = "L" in shift
        operands = (result, a, b, _GENERAL_ZERO) if is_left else (result, _GENERAL_ZERO, b, a)
        said = " with RZ as its last source" if is_left else " with the sources RZ, the count and the value"
        yield replace(operation, mnemonic="SHF", modifiers=shift, operands=operands), said
    if table := _TRUTH_TABLES.get(operation.name.replace("32I", "")):
        longer = (result, a, b, _GENERAL_ZERO, Integer(table), _NEVER)
        said = f" with RZ, {table:#x} and !PT after the two sources"
        yield replace(operation, mnemonic="LOP3", modifiers=("LUT",), operands=longer), said
