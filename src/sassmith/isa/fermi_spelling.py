"""Turns the spellings of cuobjdump before CUDA 5.5, and Fermi's instructions, into those of sm_35.

No tool is left from which the encodings of Fermi and sm_30 could be learned. But sm_35 has nearly all of
their instructions under the same names, so its table can say what each reads and writes.
"""

from __future__ import annotations

import math
import re
import struct
from collections.abc import Iterator
from dataclasses import replace

from sassmith.isa.operands import (
    ZERO,
    Integer,
    Keyword,
    Memory,
    NotANumber,
    Operand,
    Real,
    Register,
    RegisterFile,
)
from sassmith.isa.operation import Operation
from sassmith.isa.table import Table

_SPECIAL = re.compile(r"\bSR_(?:[A-Za-z]+_[XYZ]|Clock(?:Lo|Hi)|LaneId|Virt(?:Id|Cfg)|[A-Z][a-z]Mask)\b")
_SPACED_BANK = re.compile(r"\bc +\[([^\]]*)\] *\[")
_SHORT_BITS = 20
_FLOATS = {"FADD", "FMUL", "FFMA", "FMNMX", "FSET", "FSETP", "FCMP", "FADD32I", "FMUL32I", "FFMA32I"}
_DOUBLES = {"DADD", "DMUL", "DFMA", "DMNMX", "DSET", "DSETP"}
_RENAMED = {"LDU": "LD", "LD_LDU": "LD", "LDS_LDU": "LDS"}
_NO_RESULT = re.compile(r"ST|RED|SUST|SURED|BAR|MEMBAR|CCTL|BRX|JMX")
_GONE = re.compile(r"LDS?LK|STS?UL|(?:LDS?_)?LDU|SU\w+|V[A-Z]+[24]?|LONGJMP|PLONGJMP|ISAD|CSETP?|TXQ|TLD4?")
"""These opcodes may be missing from the table of sm_35."""
_ALWAYS = Keyword("CC.T")
_NOTHING = Register(RegisterFile.GENERAL, ZERO)


def in_new_words(text: str) -> str:
    """An old cuobjdump's `c [0x0] [0x20]` and `SR_Tid_X` as they are printed now."""
    text = _SPACED_BANK.sub(r"c[\1][", text)
    return _SPECIAL.sub(lambda name: re.sub(r"_(?=[XYZ]$)", ".", name[0].upper()), text)


def with_new_operands(operation: Operation) -> Operation:
    """The operation with an old cuobjdump's immediates as they are printed now, and without a `CC.T`.

    It printed the bits of an immediate: the top 20 of a float's, and 20 of an integer's with no sign.
    """
    operands = (_immediate(operation, each) if type(each) is Integer else each for each in operation.operands)
    return replace(operation, operands=tuple(each for each in operands if each != _ALWAYS))


def on_kepler(operation: Operation, table: Table) -> Operation | None:
    """The instruction of sm_35 that does what this one of Fermi's or sm_30's does, if there is one."""
    return next((each for each in _candidates(operation) if table.takes(each)), None)


def is_instruction(operation: Operation, table: Table) -> bool:
    """Whether Fermi or sm_30 has this opcode, in whichever form."""
    return bool(_GONE.fullmatch(operation.mnemonic) or any(table.forms(operation.mnemonic)))


def opaque(operation: Operation) -> Operation:
    """The stand-in for an instruction that sm_35 lacks: a load of something unknown into its result."""
    results = (each for each in operation.operands[:2] if type(each) is Register)
    result = next((each for each in results if each.file is RegisterFile.GENERAL), None)
    if result is None or _NO_RESULT.match(operation.mnemonic):
        return Operation("NOP", guard=operation.guard)
    is_pair = operation.mnemonic in _DOUBLES or not {"64", "U64", "S64", "F64"}.isdisjoint(
        operation.modifiers
    )
    width = ("128",) if "128" in operation.modifiers else ("64",) * is_pair
    operands = Register(result.file, result.index), Memory("", None, _NOTHING, None, 0)
    return Operation("LD", width, operands, operation.guard)


def _candidates(operation: Operation) -> Iterator[Operation]:
    operands = tuple(map(_in_known_bank, operation.operands))
    operation = replace(
        operation, mnemonic=_RENAMED.get(operation.mnemonic, operation.mnemonic), operands=operands
    )
    # Fermi's only barrier is a reduction, whose result `__syncthreads` throws away.
    if operation.mnemonic == "BAR" and "POPC" in operation.modifiers and operands[:1] == (_NOTHING,):
        yield Operation("BAR", ("SYNC",), (Integer(0),), operation.guard)
    for each in (operation, with_new_operands(operation)):
        yield each
        # Its moves take any immediate, and its loads have hints for a cache that sm_35 does not have.
        yield replace(each, mnemonic=f"{each.mnemonic}32I")
        yield replace(each, modifiers=tuple(name for name in each.modifiers if name not in ("U", "CA", "WB")))


def _in_known_bank(operand: Operand) -> Operand:
    """Fermi keeps a kernel's literals in bank 16, and sm_35 in bank 2."""
    return replace(operand, selector=2) if type(operand) is Memory and operand.selector == 0x10 else operand


def _immediate(operation: Operation, operand: Integer) -> Operand:
    bits, is_long = operand.value, operation.mnemonic.endswith("32I")
    if operand.decimal or not 0 <= bits < 1 << (32 if is_long else _SHORT_BITS):
        return operand
    if operation.mnemonic in _FLOATS | _DOUBLES:
        top = bits if is_long else bits << 32 - _SHORT_BITS
        is_double = operation.mnemonic in _DOUBLES
        (value,) = struct.unpack(">d" if is_double else ">f", top.to_bytes(4) + bytes(4 * is_double))
        return NotANumber(top) if math.isnan(value) else Real.of(value, operand.style)
    is_negative = not is_long and bits >> _SHORT_BITS - 1
    return replace(operand, value=bits - (1 << _SHORT_BITS)) if is_negative else operand
