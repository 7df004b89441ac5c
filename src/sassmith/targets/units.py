"""Sorts instructions into units: groups that share a pipe and have the same latencies on every target."""

from __future__ import annotations

import re
from enum import StrEnum
from functools import cache

from sassmith.isa.interning import interned
from sassmith.isa.operands import RegisterFile
from sassmith.isa.operation import Operation


class Pipe(StrEnum):
    ALU = "alu"
    FMA = "fma"
    HALF = "half"
    DOUBLE = "double"
    TENSOR = "tensor"
    UNIFORM = "uniform"
    SPECIAL = "special"  # MUFU, conversions and bit counting
    MEMORY = "memory"
    CONTROL = "control"


@interned()
class Unit:
    """A kind of instruction that has timing of its own, and the pipe that runs it."""

    name: str
    pipe: Pipe
    by_word: bool = False
    """Whether the words of a result are ready, and those of the operands needed, at different times."""

    @property
    def issues_twice(self) -> bool:
        """Whether an instruction passes through the pipe once for each word of its result."""
        return self.by_word and self.pipe is Pipe.FMA


WGMMA = Unit("wgmma", Pipe.TENSOR)
_GROUPS = {
    Unit(
        "alu", Pipe.ALU
    ): "BMSK CSMTEST F2FP F2IP FMNMX FMNMX3 FSEL FSET FSETP I2FP I2I I2IP IABS IADD IADD3 IMNMX ISETP LEA "
    "LOP3 MOV P2R PLOP3 PRMT SEL SGXT SHF VABSDIFF VABSDIFF4 VHMNMX VIADDMNMX VIMNMX VIMNMX3 VISET",
    Unit("fma", Pipe.FMA): "FADD FFMA FMUL FSWZADD",
    Unit("fma_pair", Pipe.FMA, by_word=True): "FADD2 FFMA2 FMUL2",
    Unit("imad", Pipe.FMA): "IDP IMAD IMUL VIADD",
    Unit("half", Pipe.HALF): "HADD2 HFMA2 HMUL2",
    Unit("half_compare", Pipe.ALU): "HMNMX2 HSET2 HSETP2",
    Unit("double", Pipe.DOUBLE): "CLMAD DADD DFMA DMUL DSETP",
    Unit(
        "uniform", Pipe.UNIFORM
    ): "UBMSK UBREV UCLEA UF2FP UFLO UIADD3 UIMAD UISETP ULEA ULOP3 UP2UR UPLOP3 UPOPC "
    "UPRMT UR2UP USEL USGXT USHF",
    Unit("uniform_float", Pipe.UNIFORM): "UFADD UFFMA UFMUL",
    Unit("uniform_compare", Pipe.UNIFORM): "UFMNMX UFSEL UFSET UFSETP UIABS UIMNMX UVIADD UVIMNMX",
    Unit("uniform_convert", Pipe.UNIFORM): "UF2F UF2I UFRND UI2F",
    Unit("uniform_pack", Pipe.UNIFORM): "UF2IP UI2FP UI2I UI2IP",
    Unit("mixed_float", Pipe.FMA): "FHADD FHFMA",
    Unit("uniform_move", Pipe.UNIFORM): "ULDC ULEPC UMOV",
    Unit("special", Pipe.SPECIAL): "BREV F2F F2I FCHK FLO FRND I2F MUFU POPC",
    Unit("shared", Pipe.MEMORY): "ATOMS LDS LDSM STS STSM",
    Unit("global", Pipe.MEMORY): "ATOM ATOMG LD LDG LDGSTS LDL RED REDG ST STG STL",
    Unit("texture", Pipe.MEMORY): "FOOTPRINT SUATOM SULD SUQUERY SURED SUST TEX TLD TLD4 TMML TXD TXQ",
    Unit("tensor_copy", Pipe.MEMORY): "UBLKCP UBLKL2CCTL UBLKPF UBLKRED UTMACCTL UTMAL2CCTL UTMALDG UTMAPF "
    "UTMAREDG UTMASTG",
    Unit("SYNCS", Pipe.MEMORY): "SYNCS USYNCS",
    WGMMA: "BGMMA HGMMA IGMMA QGMMA",
    Unit(
        "branch", Pipe.CONTROL
    ): "BPT BRA BREAK BRX BRXU BSSY BSYNC CALL EXIT JMP JMX JMXU KILL NANOSLEEP RET WARPSYNC YIELD",
}
_UNITS = {mnemonic: unit for unit, mnemonics in _GROUPS.items() for mnemonic in mnemonics.split()}
_WIDE_MULTIPLY = Unit("imad_wide", Pipe.FMA, by_word=True)
_HIGH_MULTIPLY = Unit("imad_high", Pipe.FMA, by_word=True)
_WIDE = {
    **dict.fromkeys(("IADD", "IMNMX", "ISETP", "MOV", "SEL"), Unit("alu_wide", Pipe.ALU, by_word=True)),
    **dict.fromkeys(("UIMNMX", "UISETP", "UMOV", "USEL"), Unit("uniform_wide", Pipe.UNIFORM)),
}
"""From sm_100 on, these have forms on register pairs."""
_HALF_TO_FLOAT = Unit("half_widen", Pipe.FMA)
_HALF_ON_TENSOR = Unit("half_mma", Pipe.TENSOR)
_UNIFORM_MBARRIER = Unit("uniform_mbarrier", Pipe.MEMORY)
_OTHER_PIPES = {
    **dict.fromkeys(("CREDUX", "CS2R", "LEPC", "R2P", "RPCMOV", "VOTE"), Pipe.ALU),
    **dict.fromkeys(("CS2UR", "R2UR", "UFHADD", "UFHFMA", "VOTEU"), Pipe.UNIFORM),
    **dict.fromkeys(("BAR", "BMOV", "DEPBAR", "ENDCOLLECTIVE", "ERRBAR", "NOP", "WARPGROUP"), Pipe.CONTROL),
}
# What sets the time of a matrix instruction: its shape, sparsity, and the widths of its types.
_MATRIX_TIMING = re.compile(r"\d+(x\d+)*|SP|T?F(16|32)")
_TENSOR_MEMORY = "UTC"
_UNIFORM_OPERANDS = ("tensor_copy", "uniform_mbarrier", "UMEMSETS", "USTGR")
_EARLY_RESULTS = {"ATOM": RegisterFile.PREDICATE, "BMOV": RegisterFile.BARRIER}
"""ATOM's is its test of the address, and BMOV's the barrier that it clears."""


def unit_of(operation: Operation) -> Unit:
    return _unit(operation.mnemonic, operation.modifiers)


@cache
def _unit(mnemonic: str, modifiers: tuple[str, ...]) -> Unit:
    if mnemonic == "IMAD" and not {"WIDE", "HI"}.isdisjoint(modifiers):
        return _WIDE_MULTIPLY if "WIDE" in modifiers else _HIGH_MULTIPLY
    if mnemonic == "HFMA2" and "MMA" in modifiers:
        return _HALF_ON_TENSOR
    if mnemonic in ("SYNCS", "USYNCS") and not {"CAS", "EXCH", "LD"}.isdisjoint(modifiers):
        return _UNIFORM_MBARRIER
    if mnemonic == "FENCE" and "T" in modifiers:  # its scoreboard shows that earlier STTMs are done
        return _unit("STTM", ())
    if mnemonic == "HADD2" and "F32" in modifiers:
        return _HALF_TO_FLOAT
    if mnemonic == "CS2R" and "32" in modifiers:  # the 64-bit form takes longer
        return _UNITS["MOV"]
    if mnemonic in _WIDE and not {"64", "S64", "U64"}.isdisjoint(modifiers):
        return _WIDE[mnemonic]
    if mnemonic in _UNITS:
        return _UNITS[mnemonic]
    if mnemonic.endswith("MMA") and not mnemonic.startswith(_TENSOR_MEMORY):
        nibbles = ["I4"] if not {"S4", "U4"}.isdisjoint(modifiers) else []
        name = ".".join((mnemonic, *filter(_MATRIX_TIMING.fullmatch, modifiers), *nibbles))
        return Unit(name, Pipe.TENSOR, by_word=True)
    return Unit(mnemonic, _OTHER_PIPES.get(mnemonic, Pipe.MEMORY))


def family_of(unit: str) -> str:
    """The name of a unit without a matrix instruction's shape and types."""
    return unit.partition(".")[0]


def late_files(unit: Unit) -> tuple[RegisterFile, ...]:
    """The register files that a unit of variable latency reads after issue.

    Predicates are read at issue, and so are uniform registers, except by units that read no general ones.
    """
    has_no_others = unit.name in _UNIFORM_OPERANDS or unit.name.startswith(_TENSOR_MEMORY)
    return (RegisterFile.GENERAL, RegisterFile.UNIFORM) if has_no_others else (RegisterFile.GENERAL,)


def early_file(operation: Operation) -> RegisterFile | None:
    """The register file whose results are there as soon as the instruction has read its operands."""
    return _EARLY_RESULTS.get(operation.mnemonic)
