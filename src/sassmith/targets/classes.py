"""The names that the timing data has for uses of registers.

A name is a class and a register file, as in `alu R`. A guard has `@` before the file, and a unit that works
by words adds the source's letter and the word: `imad_wide Rc.1`. The class is the unit's name, unless the
instruction's latencies differ from its unit's; `python -m tools.machine.uniformity` finds those. A latency is
the shortest seen for its class, so a slower member would be given too short a stall.
"""

from __future__ import annotations

import re
from typing import NamedTuple

from sassmith.isa.operation import Operation
from sassmith.targets.cores import WIDE_TYPES
from sassmith.targets.timing import TimingModel
from sassmith.targets.units import Unit


class Classes(NamedTuple):
    """The classes of an instruction, as a reader and as a writer of registers, and in its unit's queue."""

    reader: str
    writer: str
    queue: str = ""
    """Instructions keep the order of their units' queue only if this is the same."""
    narrow_queue: str = ""
    """The same, but as far as ptxas ever counts on it. No failure is known where only these differ."""


ORDINARY_PRODUCERS = ("alu", "compare", "fma", "imad", "uniform", "VOTEU")
"""The classes that ptxas has been seen to pair with nearly every consumer."""
AT_ARRIVAL = "WARPGROUP R"
"""A wgmma's register, as its WARPGROUP.ARRIVE needs it."""
IN_TWO_PASSES = ("imad_wide", "imad_high", "fma_pair")
MATRIX_WORD = re.compile(r"(?P<operand>(?P<family>\wMMA)\S* R[a-h]?)\.(?P<word>\d+)")
_LATER_WORD = re.compile(r"(MMA\S* R)\.\d+$")
_OWN_READERS = frozenset({"ULDC"})
# In an uneven ALU only the first are known to take 4 cycles among themselves, and the second take 5.
_QUICK = frozenset({"IADD3", "LEA", "LOP3", "PRMT", "SHF"})
_SELECTING = frozenset({"FMNMX", "FSEL", "FSETP", "IADD", "ISETP", "MOV", "SEL", "VIMNMX", "VISET"})


def classes_of(unit: Unit, operation: Operation, model: TimingModel) -> Classes:
    mnemonic = operation.mnemonic
    own = f"{unit.name}.{mnemonic}"
    if unit.name == "special" and not WIDE_TYPES.isdisjoint(operation.modifiers):
        return Classes(unit.name, unit.name, "wide", "wide")
    if unit.name in ("global", "LDGMC") and mnemonic.startswith(("LD", "ATOM")):
        return Classes(unit.name, unit.name, narrow_queue="loads")
    if unit.name == "tensor_copy":
        return Classes(unit.name, unit.name, narrow_queue=mnemonic)
    if model.uneven_alu:
        if unit.name == "alu" and mnemonic in _SELECTING:
            return Classes("alu.select", "alu.select")
        if (unit.name in ("alu", "alu_wide") and mnemonic not in _QUICK) or mnemonic in ("IDP", "VIADD"):
            return Classes(own, own)
    return Classes(own if mnemonic in _OWN_READERS else unit.name, unit.name)


def is_matrix(use: str) -> bool:
    """Whether a use, or a unit's name, is that of a warp's matrix product."""
    return "MMA" in use


def first_word_of(result: str) -> str:
    """The name of the first word of a matrix product's result. Any other use keeps its name."""
    return _LATER_WORD.sub(r"\1.0", result)


def stem_of(use: str) -> str:
    """The part of the name that the units of one pipe share, as `imad` and `imad_wide` do."""
    return re.split("[ _.]", use)[0]


def file_of(use: str) -> str:
    return use.partition(" ")[2].lstrip("@").rstrip("abcdefgh.0123456789")
