"""The named operands and the properties of the opcodes of Kepler, Maxwell and Pascal.

An opcode that Volta has too is listed with its operands alone, since an instruction's properties follow from
its spelling on every target. A result that is written `R0.CC` also sets the condition code, which `.X` and an
operand such as `CC.NEU` read.
"""

from __future__ import annotations

from dataclasses import replace

from sassmith.semantics.opcodes import OPCODES, Opcode
from sassmith.semantics.ordering import BARRIER, WALL
from sassmith.semantics.properties import Properties, StackEntry, Transfer

PRE_VOLTA_OPCODES: dict[str, Opcode] = {}
AS_ON_VOLTA = frozenset(
    {
        "MOV",
        "SEL",
        "PRMT",
        "FLO",
        "IDP",
        "S2R",
        "VOTE",
        "SHFL",
        "BPT",
        "DEPBAR",
        "BAR",
        "B2R",
        "CCTL",
        "CCTLL",
    }
    | {"FADD", "FMUL", "FFMA", "FMNMX", "FSETP", "DADD", "DMUL", "DFMA", "DSETP"}
    | {"LDC", "LDG", "LDS", "LDL", "STG", "STS", "STL", "ATOM", "ATOMS", "RED"}
)
"""These opcodes have Volta's operands and evaluation."""


def _declare(mnemonics: str, properties: Properties, *signatures: str) -> None:
    for mnemonic in mnemonics.split():
        assert mnemonic not in OPCODES.keys() | PRE_VOLTA_OPCODES.keys(), f"{mnemonic} is declared twice"
        PRE_VOLTA_OPCODES[mnemonic] = Opcode(properties, signatures)


def _redeclare(mnemonics: str, *signatures: str) -> None:
    for mnemonic in mnemonics.split():
        PRE_VOLTA_OPCODES[mnemonic] = Opcode(OPCODES[mnemonic].properties, signatures)


def _like(mnemonic: str) -> Properties:
    return OPCODES[mnemonic].properties


_PURE = _like("MOV")

# Moves and bits
_declare("MOV32I", _PURE, "d = a, lanes?:number")
_declare("LOP LOP32I", _PURE, "test?:pred, d = a, b")
_redeclare("LOP3", "test?:pred, d = a, b, c, table:number")
_declare("SHL SHR", _PURE, "d = a, shift")
_redeclare("SHF", "d = low, shift, high")
_declare("BFE", _PURE, "d = a, field")
_declare("BFI", _PURE, "d = a, field, base")
_redeclare("POPC", "d = a, b?")

# Integers
_redeclare("IADD", "d = a, b")
_declare("IADD32I", _like("IADD"), "d = a, b")
_declare("ISUB", _PURE, "d = a, b")
_redeclare("IADD3", "d = a, b, c")
_declare("ISCADD ISCADD32I", _PURE, "d = a, b, shift:number")
_redeclare("LEA", "outside?:pred, d = a, b, shift?:number", "outside?:pred, d = a, b, high, shift?:number")
_redeclare("IMAD", "d = a, b, c")
_declare("IMAD32I", _like("IMAD"), "d = a, b, c")
_redeclare("IMUL", "d = a, b")
_declare("IMUL32I", _like("IMUL"), "d = a, b")
_declare("XMAD", _like("IMUL"), "d = a, b, c")
_declare("IMADSP", _like("IMUL"))
_declare("ISAD", _PURE, "d = a, b, c")
_redeclare("IMNMX", "d = a, b, least:pred")

# Video instructions
_declare("VADD VMNMX VSET VSHL VSHR", _PURE, "d = a, b, c")
_declare("VADD2 VMNMX2 VSET2 VABSDIFF2 VADD4 VMNMX4 VSET4", _PURE, "d = a, b, c")
_declare("VMAD", _like("IMUL"), "d = a, b, c")
_redeclare("VABSDIFF VABSDIFF4", "d = a, b, c")
_declare("VSEL2 VSEL4 VSHL2 VSHL4 VSHR2 VSHR4", _PURE)

# Predicates and the condition code
_SETS_PREDICATES = "d:pred, opposite:pred = a, b, p:pred"
_redeclare("ISETP", _SETS_PREDICATES)
_declare("VSETP", _like("ISETP"), _SETS_PREDICATES)
_declare("ISET", _like("ISETP"), "d = a, b, p:pred")
_declare("ICMP", _like("ISETP"), "d = a, b, c")
_declare("PSETP", _PURE, "d:pred, opposite:pred = a:pred, b:pred, p:pred")
_declare("PSET", _PURE, "d = a:pred, b:pred, p:pred")
_declare("CSETP", _PURE, "d:pred, opposite:pred = code:name, p:pred")
_declare("CSET", _PURE, "d = code:name, p:pred")
_redeclare("P2R", "d = predicates:name, a?, mask?")
_redeclare("R2P", "predicates:name = a, mask?")

# Floating point
_declare("FADD32I", _like("FADD"), "d = a, b")
_declare("FMUL32I", _like("FMUL"), "d = a, b")
_declare("FFMA32I", _like("FFMA"), "d = a, b, c")
_redeclare("FSET", "d = a, b, p:pred")
_declare("FCMP", _like("FSET"), "d = a, b, c")
_declare("RRO", _PURE, "d = a")
_redeclare("MUFU", "d = a")
_redeclare("FCHK", "d:pred = a, b")
_declare("DMNMX", _like("DADD"), "d = a, b, least:pred")
_declare("DSET", _like("DSETP"), "d = a, b, p:pred")
_declare("FSWZ", _like("FSWZADD"))
_redeclare("HADD2 HMUL2", "d = a, b, lower?")
_redeclare("HFMA2", "d = a, b, c, lower?")
_declare("HADD2_32I", _like("HADD2"), "d = a, b, lower?")
_declare("HMUL2_32I", _like("HMUL2"), "d = a, b, lower?")
_declare("HFMA2_32I", _like("HFMA2"), "d = a, b, c, lower?")
_redeclare("HSET2", "d = a, b, lower?, p:pred")
_redeclare("HSETP2", "d:pred, e:pred = a, b, lower?, p:pred")
_redeclare("F2F F2I I2F I2I", "d = a")

# Memory
_redeclare("CS2R", "d = register:name")
_redeclare("LD", "d = address:address32, outside?:pred")
_redeclare("ST", "= address:address32, value, outside?:pred")
_LOCKING = replace(_like("ATOMS"), is_retried=True)
_declare("LDSLK", replace(_LOCKING, is_retried=False), "locked:pred, d = address:address32")
_declare("STSCUL", _LOCKING, "stored:pred = address:address32, value")
_declare("LDLK STSUL STUL STCUL", replace(_like("ATOM"), effect=BARRIER))
_declare("LDU LDS_LDU LD_LDU", replace(_like("LD"), is_load=False, may_overwrite_sources=False))
_declare("TEXS TLDS TLD4S TXA", _like("TEX"))
_declare("SUCLAMP SUBFM SUEAU", _PURE)
_declare("SULDGA", _like("SULD"))
_declare("SUSTGA", _like("SUST"))

# Barriers, fences and waits
_redeclare("MEMBAR", "=")
_redeclare("NOP", "= code?:name, number?:number")
_declare("TEXDEPBAR", replace(_like("ERRBAR"), fence=None, waits_for_textures=True), "= leaving:number")

# Control flow
_PUSH = Properties(WALL, is_volatile=True, is_cross_lane=True)
_POP = Properties(WALL, transfer=Transfer.POP, is_cross_lane=True)
_CALL = Properties(WALL, transfer=Transfer.CALL, pushes=StackEntry.RETURN)
_declare("SSY", replace(_PUSH, pushes=StackEntry.SYNC), "= target:label")
_declare("PBK", replace(_PUSH, pushes=StackEntry.BREAK), "= target:label")
_declare("PCNT", replace(_PUSH, pushes=StackEntry.CONTINUE), "= target:label")
_declare("PRET", replace(_PUSH, pushes=StackEntry.RETURN), "= target:label")
_declare("SYNC", replace(_POP, pops=StackEntry.SYNC), "= code?:name")
_declare("BRK", replace(_POP, pops=StackEntry.BREAK), "= code?:name")
_declare("CONT", replace(_POP, pops=StackEntry.CONTINUE), "= code?:name")
_declare("CAL", _CALL, "= target:any")
_declare("JCAL", replace(_CALL, is_absolute=True), "= target:any")
_redeclare("RET EXIT", "= code?:name")
_redeclare("BRA JMP", "= code?:name, target:any")
_redeclare("BRX JMX", "= code?:name, base, offset?:any")
_declare("KIL", _like("KILL"))
# These change the stack, or follow it, in ways that no compiled kernel shows.
_declare("LONGJMP PLONGJMP PEXIT SETCRSPTR", _like("RTT"))
