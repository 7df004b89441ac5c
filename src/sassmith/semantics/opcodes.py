"""The declarative half of each opcode's entry: its named operands and its properties.

`signatures.roles_in` explains the notation. `operations.properties_of` refines the properties by an
instruction's modifiers. The other half of an entry is its evaluation, which needs NumPy; an opcode with no
signature here has none.
"""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

from sassmith.semantics.ordering import ACROSS_LANES, BARRIER, WALL, Effect, Shared
from sassmith.semantics.properties import (
    BarrierUse,
    Copying,
    Fence,
    MbarrierStep,
    Properties,
    Quorum,
    Scope,
    Space,
    StackEntry,
    Transfer,
    WgmmaStep,
)


class Opcode(NamedTuple):
    """An instruction gets the first of its opcode's signatures that its operands fit."""

    properties: Properties
    signatures: tuple[str, ...] = ()


OPCODES: dict[str, Opcode] = {}
UNKNOWN = Opcode(
    Properties(
        BARRIER,
        is_known=False,
        is_volatile=True,
        reads_memory=True,
        writes_memory=True,
        orders_memory=True,
        is_cross_lane=True,
        reads_inactive_lanes=True,
    )
)
"""An opcode that is not listed gets these cautious answers."""


def _declare(mnemonics: str, properties: Properties, *signatures: str) -> None:
    for mnemonic in mnemonics.split():
        assert mnemonic not in OPCODES, f"{mnemonic} is declared twice"
        OPCODES[mnemonic] = Opcode(properties, signatures)


_PURE = Properties(may_overwrite_sources=True)
_VOLATILE = Properties(BARRIER, is_volatile=True)
_ORDERS = Properties(BARRIER, orders_memory=True)
_PINNED = Properties(WALL, is_volatile=True)

# Moves and bits
_declare("MOV UMOV", _PURE, "d = a, lanes?:number")
_declare("SEL USEL FSEL UFSEL", _PURE, "d = a, b, p:pred")
_declare("LOP3 ULOP3", _PURE, "nonzero?:pred, d = a, b, c, table:number, p:pred")
_declare("SHF USHF", _PURE, "d = low, shift, high")
_declare("PRMT UPRMT", _PURE, "d = a, selector, b")
_declare("BMSK UBMSK", _PURE, "d = position, width")
_declare("SGXT USGXT", _PURE, "d = a, width")
_declare("POPC UPOPC BREV UBREV", _PURE, "d = a")
_declare("FLO UFLO", _PURE, "d, found?:pred = a")

# Integers
_PAIR, _TRIPLE = replace(_PURE, commutes=("a", "b")), replace(_PURE, commutes=("a", "b", "c"))
_PRODUCT = replace(_PAIR, multiplies=True)
_declare(
    "IADD3 UIADD3",
    replace(_TRIPLE, adds_integers=True),
    "d, carry?:pred, carry2?:pred = a, b, c, carry_in?:pred, carry_in2?:pred",
)
_declare("IADD", replace(_PAIR, adds_integers=True), "d, carry?:pred = a, b, carry_in?:pred")
_declare("VIADD UVIADD", replace(_PAIR, adds_integers=True), "d = a, b")
_declare(
    "LEA ULEA",
    _PURE,
    "d, carry?:pred = a, b, shift:number, carry_in?:pred",
    "d, carry?:pred = a, b, high, shift:number, carry_in?:pred",
)
_declare("IMAD UIMAD", _PRODUCT, "d, carry?:pred = a, b, c, carry_in?:pred")
_declare("IDP", replace(_PURE, multiplies=True), "d = a, b, c")
_declare("IABS UIABS", replace(_PURE, takes_magnitude=True), "d = a")
_declare("IMNMX UIMNMX", _PAIR, "d = a, b, least:pred", "p:pred, q:pred, d = a, b, least:pred, r:pred")
_declare("VIMNMX UVIMNMX", _PAIR, "d, p?:pred, q?:pred = a, b, least:pred")
_declare("VIMNMX3", _TRIPLE, "d = a, b, c, least:pred")
_declare("VIADDMNMX", _PAIR, "d = a, b, c, least:pred")
_declare("VABSDIFF VABSDIFF4", _PAIR, "d = a, b, c")
_declare("CLMAD IMUL", replace(_PURE, multiplies=True))
_declare("UCLEA", _PURE)

# Predicates
_COMPARISON = replace(_PURE, compares=True)
_SETS_PREDICATES = "d:pred, opposite:pred = a, b, p:pred"
_LOGIC_SOURCES = ("a:pred, b:pred, c:pred", "a:pred, b, c:pred", "a:pred, b, c", "a, b, c")
_declare("ISETP UISETP", _COMPARISON, f"{_SETS_PREDICATES}, lower?:pred")
_declare("VISET", _COMPARISON)
_declare(
    "PLOP3 UPLOP3",
    _PURE,
    *(f"d:pred, e:pred = {each}, table:number, table2:number" for each in _LOGIC_SOURCES),
)
_declare("P2R UP2UR", _PURE, "d = predicates:name, a, mask")
_declare("R2P UR2UP", _PURE, "predicates:name = a, mask?")

# Single precision
_declare("FADD UFADD FADD2", replace(_PAIR, float_bits=32), "d = a, b")
_declare("FMUL UFMUL FMUL2", replace(_PRODUCT, float_bits=32), "d = a, b")
_declare("FFMA UFFMA FFMA2 FHFMA UFHFMA", replace(_PRODUCT, float_bits=32), "d = a, b, c")
_declare("FHADD UFHADD", replace(_PURE, float_bits=32), "d = a, b")
_declare("FMNMX UFMNMX", replace(_PAIR, float_bits=32), "d = a, b, least:pred")
_declare("FMNMX3", replace(_TRIPLE, float_bits=32), "d = a, b, c, least:pred")
_declare("FSETP UFSETP", replace(_COMPARISON, float_bits=32), _SETS_PREDICATES)
_declare("FSET UFSET", replace(_COMPARISON, float_bits=32), "d = a, b, p:pred")
_declare("MUFU", _PURE, "d = a")
_declare("FCHK", _PURE, "d:pred = a, b")

# Double precision passes on an operand's NaN, so its operands do not commute.
_DOUBLE = replace(_PURE, float_bits=64)
_declare("DADD", _DOUBLE, "d = a, b")
_declare("DMUL", replace(_DOUBLE, multiplies=True), "d = a, b")
_declare("DFMA", replace(_DOUBLE, multiplies=True), "d = a, b, c")
_declare("DSETP", replace(_DOUBLE, compares=True), _SETS_PREDICATES)

# Half precision
_declare("HADD2", replace(_PAIR, float_bits=16), "d = a, b, lower?")
_declare("HMUL2", replace(_PRODUCT, float_bits=16), "d = a, b, lower?")
_declare("HFMA2", replace(_PRODUCT, float_bits=16), "d = a, b, c, lower?, clamps?:pred")
_declare("HMNMX2", replace(_PAIR, float_bits=16), "d = a, b, lower?, least:pred")
_declare("VHMNMX", replace(_TRIPLE, float_bits=16), "d = a, b, c, lower?, least:pred")
_declare("HSET2", replace(_COMPARISON, float_bits=16), "d = a, b, lower?, p:pred")
_declare("HSETP2", replace(_COMPARISON, float_bits=16), "d:pred, e:pred = a, b, lower?, p:pred")

# Conversions
_CONVERSION = replace(_PURE, converts=True)
_FROM_INTEGER = replace(_CONVERSION, converts_from_integer=True)
_declare("F2F UF2F FRND UFRND F2I UF2I", _CONVERSION, "d = a")
_declare("I2F UI2F I2FP UI2FP I2I UI2I", _FROM_INTEGER, "d = a")
_declare("I2IP UI2IP", _FROM_INTEGER, "d = a:s32, b:s32, c")
_declare("F2IP UF2IP", _CONVERSION, "d = a, b, c")
_declare("F2FP UF2FP", _CONVERSION, "d = b", "d = a, b, c?")

# Across lanes
_CROSS_LANE = Properties(ACROSS_LANES, is_cross_lane=True)
_EXCHANGE = replace(_CROSS_LANE, reads_inactive_lanes=True)
_AGREED = replace(_CROSS_LANE, is_warp_uniform=True)
_declare(
    "SHFL",
    replace(_EXCHANGE, shuffles=True, may_overwrite_sources=True),
    "in_range:pred, d = a:b32, lane:s32, bounds:s32",
)
_declare("VOTE VOTEU", replace(_AGREED, quorum=Quorum.ALL_OR_NONE), "ballot?, d:pred = p:pred")
_declare("MATCH", _CROSS_LANE, "same?:pred, d = a")
_declare("REDUX CREDUX", _AGREED, "d = a")
_declare("R2UR", replace(_CROSS_LANE, broadcasts=True), "differs?:pred, d = a")
_declare(
    "ELECT",
    Properties(BARRIER, is_cross_lane=True, is_retried=True),
    "elected:pred, d = p:pred",
    "elected:pred, d = mask",
)
_declare("FSWZADD", replace(_EXCHANGE, float_bits=32))

# Special registers. `properties_of` tells the steady ones apart.
SPECIAL_READ = replace(_PINNED)
_declare("S2R S2UR CS2R CS2UR", SPECIAL_READ, "d = register:name")

# Loads, stores and atomics. Volatile loads of shared memory look plain, so all count as signals.
_LOAD = Properties(reads_memory=True, is_load=True, width=4, may_overwrite_sources=True)
_STORE = Properties(writes_memory=True, is_store=True, width=4)
_ATOMIC = Properties(
    Effect(changes=Shared.MEMORY), reads_memory=True, writes_memory=True, is_atomic=True, width=4
)
_ANY_LOAD, _SIGNAL = Effect(Shared.MEMORY, Shared.SIGNALS), Effect(changes=Shared.SIGNALS)
_LOADS = "high?, d = address:address32, condition?:pred"
_STORES = "= address:address32, value, high?"
_UPDATES = "done?:pred, d? = address:address32, a?, b?"
_REDUCES = "= address:address32, a", "= address:address32, a, b"
_declare("LD", replace(_LOAD, space=Space.GENERIC, effect=_ANY_LOAD), _LOADS)
_declare("LDG", replace(_LOAD, space=Space.GLOBAL, effect=Effect(Shared.GLOBAL)), _LOADS)
_declare("LDL", replace(_LOAD, space=Space.LOCAL, effect=Effect(Shared.LOCAL)), _LOADS)
_declare("LDS", replace(_LOAD, space=Space.SHARED, effect=_SIGNAL), _LOADS)
_declare("ST", replace(_STORE, space=Space.GENERIC, effect=Effect(changes=Shared.MEMORY)), _STORES)
_declare("STG", replace(_STORE, space=Space.GLOBAL, effect=Effect(changes=Shared.GLOBAL)), _STORES)
_declare("STL", replace(_STORE, space=Space.LOCAL, effect=Effect(changes=Shared.LOCAL)), _STORES)
_declare("STS", replace(_STORE, space=Space.SHARED, effect=_SIGNAL), _STORES)
_declare("ATOM", replace(_ATOMIC, space=Space.GENERIC), _UPDATES)
_declare("ATOMG", replace(_ATOMIC, space=Space.GLOBAL), _UPDATES)
_declare("ATOMS", replace(_ATOMIC, space=Space.SHARED), _UPDATES)
_declare("RED REDG", replace(_ATOMIC, space=Space.GLOBAL, is_reduction=True), *_REDUCES)
_declare("LDGMC", replace(_VOLATILE, space=Space.GLOBAL, reads_memory=True))
_declare("LDC ULDC LDCU", replace(_PURE, loads_constant=True, width=4), "high?, d = source")
_declare("QSPC", _VOLATILE, "is_in:pred, d = address:address64")
_declare("GETLMEMBASE SETLMEMBASE", replace(_VOLATILE, reaches_any_frame=True))

# Textures and surfaces
_SURFACE = replace(_VOLATILE, uses_textures=True)
_declare(
    "TEX TLD TLD4 TMML TXD TXQ",
    Properties(
        Effect(Shared.GLOBAL | Shared.LANES), reads_memory=True, uses_textures=True, is_cross_lane=True
    ),
)
_declare("FOOTPRINT SULD SUQUERY", replace(_SURFACE, reads_memory=True))
_declare("SUST", replace(_SURFACE, writes_memory=True))
_declare("SUATOM SURED", replace(_SURFACE, reads_memory=True, writes_memory=True, is_atomic=True))

# Control flow
_DIRECT = "= condition?:pred, offset:label", "= condition?:pred, offset:number"
_INDIRECT = "= condition?:pred, base:u64, offset?:any"
_COMPUTED_JUMP = Properties(WALL, transfer=Transfer.INDIRECT_BRANCH, is_absolute=True)
_declare(
    "BRA",
    Properties(WALL, transfer=Transfer.BRANCH),
    "= condition?:pred, condition2?:pred, members?, target:label",
)
_declare("BRX BRXU", Properties(WALL, transfer=Transfer.INDIRECT_BRANCH), _INDIRECT)
_declare("JMP", Properties(WALL, transfer=Transfer.BRANCH, is_absolute=True), *_DIRECT, _INDIRECT)
_declare("JMX JMXU", _COMPUTED_JUMP, *_DIRECT, _INDIRECT)
_declare("RTT", _COMPUTED_JUMP)
_declare("CALL", Properties(WALL, transfer=Transfer.CALL, is_absolute=True), *_DIRECT, _INDIRECT)
_declare(
    "RET", Properties(WALL, transfer=Transfer.RETURN, is_absolute=True, pops=StackEntry.RETURN), _INDIRECT
)
_declare("EXIT", Properties(WALL, transfer=Transfer.EXIT), "= condition?:pred")
_declare("KILL", Properties(WALL, transfer=Transfer.EXIT))
_declare("BPT", replace(_PINNED, transfer=Transfer.BREAKPOINT), "= code?:number")
_declare("LEPC ULEPC", replace(_PINNED, reads_program_counter=True), "d = label?:label")
_declare("CSMTEST", _PINNED)

# Convergence
_CONVERGES = replace(_PINNED, is_cross_lane=True)
_AT_BARRIER = "= condition?:pred, barrier:barrier"
_declare("BSSY", replace(_CONVERGES, convergence=BarrierUse.SETS), f"{_AT_BARRIER}, target:label")
_declare("BSYNC", replace(_CONVERGES, convergence=BarrierUse.GATHERS), _AT_BARRIER)
_declare("BREAK", replace(_CONVERGES, convergence=BarrierUse.LEAVES), _AT_BARRIER)
_declare(
    "BMOV",
    replace(_CONVERGES, convergence=BarrierUse.MOVES),
    "d:barrier = a:barrier",
    "d:barrier = a",
    "d = a:barrier",
)
_declare("ENDCOLLECTIVE", replace(_CONVERGES, closes_collective=True), "=")
_declare("RPCMOV", _CONVERGES, "d = a:name", "d:name = a")
_declare("YIELD", replace(_CONVERGES, yields=True), "= condition?:pred")
_declare("NANOSLEEP", replace(_VOLATILE, yields=True), "= condition?:pred, nanoseconds?")

# Barriers, fences and waits
_MEETS = replace(_ORDERS, is_cross_lane=True)
_CACHE_CONTROL = "= address?:any, size?:number"
_declare(
    "WARPSYNC",
    replace(_MEETS, barrier=Scope.WARP),
    "= condition?:pred, resume?:label",
    "= condition?:pred, members, resume?:label",
)
_declare("BAR", replace(_MEETS, barrier=Scope.BLOCK), "= barrier, threads?, vote?:pred")
_declare("B2R", _VOLATILE, "d, result?:pred =")
_declare("UCGABAR_ARV", replace(_MEETS, barrier=Scope.CLUSTER, only_arrives=True), "=")
_declare("UCGABAR_WAIT", replace(_MEETS, barrier=Scope.CLUSTER), "=")
_declare(
    "DEPBAR",
    replace(_ORDERS, waits_for_scoreboards=True),
    "= others?:name",
    "= scoreboard:any, leaving:number, others?:name",
)
_declare("MEMBAR", replace(_ORDERS, fence=Fence.VISIBILITY), "=")
_declare("FENCE", replace(_ORDERS, fence=Fence.PROXY), "=")
_declare("ERRBAR", replace(_ORDERS, fence=Fence.COMPLETION), "=")
_declare("CCTL", replace(_ORDERS, fence=Fence.CACHE), _CACHE_CONTROL)
_declare("CCTLL", replace(_ORDERS, reaches_any_frame=True), _CACHE_CONTROL)
_declare("NOP", replace(_ORDERS, is_idle=True), "=")
_declare("CGAERRBAR ACQBULK PREEXIT", _ORDERS, "=")
_declare(
    "USETMAXREG",
    replace(_MEETS, effect=WALL, is_volatile=True, sets_register_limit=True, is_retried=True),
    "granted?:pred = count:number",
)

# Asynchronous copies and mbarriers
_ASYNCHRONOUS = Properties(BARRIER, reads_memory=True, writes_memory=True, is_asynchronous=True)
_BULK_COPY = replace(_ASYNCHRONOUS, copies=Copying.BULK)
_COMMIT = replace(_ORDERS, is_asynchronous=True)
_MBARRIER = replace(_ORDERS, space=Space.SHARED, reads_memory=True, writes_memory=True)
_SYNCS = replace(_MBARRIER, mbarrier=MbarrierStep.ACCESSES, is_retried=True)
_declare(
    "LDGSTS",
    replace(_ASYNCHRONOUS, effect=_ANY_LOAD, space=Space.GLOBAL, copies=Copying.PER_THREAD, width=4),
    "= destination:address32, address:address64, reads?:pred",
)
_declare("LDGDEPBAR", replace(_COMMIT, commits=Copying.PER_THREAD), "=")
_declare("ARRIVES", replace(_MBARRIER, is_asynchronous=True), "= address:address32")
_declare("UBLKCP UBLKRED", _BULK_COPY, "= destination:address32, source:address32, length, policy?:address32")
_declare("UTMALDG", _BULK_COPY, "= box:address32, map:address64, blocks?, policy?:address32")
_declare("UTMASTG UTMAREDG", _BULK_COPY, "= box:address32, map:address64, policy?:address32")
_declare("UTMACMDFLUSH", replace(_COMMIT, commits=Copying.BULK), "=")
_declare("UBLKPF UTMAPF UTMACCTL", _VOLATILE, "= what?:address32, map?:address32, extent?, policy?:address32")
_declare("STAS REDAS", _ASYNCHRONOUS, "= addresses:address64, a")
_declare(
    "SYNCS",
    _SYNCS,
    "passed:pred = address:address32, phase",
    "old = address:address32, a",
    "= address?:address32",
)
_declare("USYNCS", _SYNCS)

# Matrices
_MATRIX_PRODUCT = replace(_EXCHANGE, multiplies=True, multiplies_matrices=True)
_SHARED_MATRIX = replace(_EXCHANGE, effect=Effect(Shared.LANES, Shared.SIGNALS), space=Space.SHARED)
_TENSOR_MEMORY = replace(UNKNOWN.properties, uses_tensor_memory=True, is_asynchronous=True)
_declare("HMMA IMMA DMMA BMMA QMMA", _MATRIX_PRODUCT, "d = a, b, c, metadata?, selector?:number")
_declare("OMMA", _MATRIX_PRODUCT)
_declare(
    "LDSM", replace(_SHARED_MATRIX, reads_memory=True, may_overwrite_sources=True), "d = address:address32"
)
_declare("STSM", replace(_SHARED_MATRIX, writes_memory=True), "= address:address32, a")
_declare("MOVM", _EXCHANGE, "d = a")
_declare(
    "HGMMA IGMMA QGMMA BGMMA",
    replace(
        _MATRIX_PRODUCT, effect=BARRIER, reads_memory=True, is_asynchronous=True, wgmma=WgmmaStep.MULTIPLIES
    ),
    "d = a?, descriptors:address32, c, adds?:pred, metadata?, selector?:number, group?:name",
)
_declare("WARPGROUP", replace(_MEETS, wgmma=WgmmaStep.ARRIVES), "= group?:name, leaving?:number")
_declare("LDTM STTM UTCATOMSWS UTCBAR UTCCP UTCSHIFT", _TENSOR_MEMORY)
_declare(
    "UTCHMMA UTCIMMA UTCOMMA UTCQMMA", replace(_TENSOR_MEMORY, multiplies=True, multiplies_matrices=True)
)
