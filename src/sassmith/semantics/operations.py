"""Questions about one instruction. Each has an answer for any instruction, a cautious one if it is unknown.

None of them looks at a register's number, so they also work on named values.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache
from types import MappingProxyType

from sassmith.isa.operands import ZERO, Keyword, Memory, Operand, Register, RegisterFile
from sassmith.isa.operation import Operation
from sassmith.semantics.opcodes import OPCODES, SPECIAL_READ, UNKNOWN
from sassmith.semantics.ordering import ARITHMETIC, BARRIER, WALL, Effect, Shared
from sassmith.semantics.pre_volta.opcodes import PRE_VOLTA_OPCODES
from sassmith.semantics.properties import (
    BarrierUse,
    Fence,
    MbarrierStep,
    Properties,
    Quorum,
    Space,
    StackEntry,
    Transfer,
    WgmmaStep,
)
from sassmith.semantics.signatures import fit

_SAME_IN_A_WARP = ("SRZ", "SR_CTAID.", "SR_CgaCtaId", "SR_CgaSize", "SR_NTID", "SR_SWINHI", "SR_SWINLO")
_SAME_IN_A_THREAD = ("SR_TID", "SR_LANEID", "SR_EQMASK", "SR_LTMASK", "SR_LEMASK", "SR_GTMASK", "SR_GEMASK")
_CLOCKS = ("CLOCK", "TIMER", "SR_PM", "SR_SNAP_PM")
_WIDTHS = {"U8": 1, "S8": 1, "U16": 2, "S16": 2, "64": 8, "U64": 8, "S64": 8, "F64": 8, "128": 16, "256": 32}
_WIDTHS |= {"F16x4": 8, "BF16x4": 8, "F32x2": 8, "F16x8": 16, "BF16x8": 16, "F32x4": 16}
_MBARRIER_STEPS = {
    "ARRIVE": MbarrierStep.ARRIVES,
    "PHASECHK": MbarrierStep.TESTS,
    "CCTL": MbarrierStep.MAINTAINS,
}
_PREDICATES = (RegisterFile.PREDICATE, RegisterFile.UNIFORM_PREDICATE)
_SIGNATURES = {
    mnemonic: sum((each.get(mnemonic, UNKNOWN).signatures for each in (OPCODES, PRE_VOLTA_OPCODES)), ())
    for mnemonic in (*OPCODES, *PRE_VOLTA_OPCODES)
}
_S_MEANS_SHARED = ("FENCE", "QSPC", "UBLKCP", "UBLKRED", "UTCCP")
"""On any other opcode, `.S` is Kepler's way to write a SYNC after the instruction."""
_NO_NAMES: Mapping[str, int] = MappingProxyType({})


def properties_of(operation: Operation) -> Properties:
    """What the instruction does, whatever its guard. Instructions of one spelling get the same object."""
    found = _properties(operation.mnemonic, operation.modifiers)
    if found is SPECIAL_READ and operation.operands and isinstance(name := operation.operands[-1], Keyword):
        return _special_read(name.name)
    return found


def effect_of(operation: Operation) -> Effect:
    return properties_of(operation).effect


def named_operands(operation: Operation) -> Mapping[str, int]:
    """The position of each operand, by its name in the opcode's signature. It is empty if none fits."""
    found = fit(_SIGNATURES.get(operation.mnemonic, ()), operation.operands)
    return found.positions if found else _NO_NAMES


def operand_named(operation: Operation, name: str) -> Operand | None:
    """The operand with this name in the opcode's signature, or None if the instruction has none."""
    position = named_operands(operation).get(name)
    return None if position is None else operation.operands[position]


def address_of(operation: Operation) -> Memory | None:
    """The operand that holds the address of an access to the instruction's `space`."""
    if properties_of(operation).space:
        # A copy into shared memory has its destination first.
        for operand in reversed(operation.operands):
            if isinstance(operand, Memory):
                return operand
    return None


def is_conditional(operation: Operation) -> bool:
    """Whether a transfer of control may fall through: by its guard, an operand, or a test of divergence."""
    properties = properties_of(operation)
    if operation.guard is not None or properties.tests_divergence:
        return True
    if properties.pops and "S" in operation.modifiers:  # its operands belong to its other work
        return False
    return any(map(_is_condition, operation.operands))


def _is_condition(operand: Operand) -> bool:
    if isinstance(operand, Keyword):
        return operand.name.startswith("CC.") and operand.name != "CC.T"
    is_predicate = isinstance(operand, Register) and operand.file in _PREDICATES
    return is_predicate and str(operand) not in ("PT", "UPT")


def sets_condition_code(operation: Operation) -> bool:
    """Whether the result is written as in `R0.CC`, so that the instruction also sets the condition code."""
    return any(type(each) is Register and each.style.suffix == ".CC" for each in operation.operands[:2])


def is_speculatable(operation: Operation) -> bool:
    """Whether the instruction may run where it would not have. An indexed constant could be out of range."""
    return (
        properties_of(operation).effect is ARITHMETIC
        and not any(
            isinstance(each, Memory) and (each.space != "c" or is_indexed(each))
            for each in operation.operands
        )
        and not is_misaligned_load(operation)
    )


def is_indexed(operand: Operand) -> bool:
    """Whether the operand is an address or a constant that depends on a register."""
    return isinstance(operand, Memory) and any(
        isinstance(part, Register) and part.index != ZERO
        for part in (operand.selector, operand.base, operand.uniform)
    )


def is_misaligned_load(operation: Operation, index: int = 0) -> bool:
    """Whether the instruction loads a constant whose offset plus `index` is not aligned."""
    properties = properties_of(operation)
    return properties.loads_constant and any(
        isinstance(each, Memory) and isinstance(each.offset, int) and (each.offset + index) % properties.width
        for each in operation.operands
    )


def commuting_sources(operation: Operation) -> tuple[str, ...]:
    """The names of the sources that may trade places, each with its sign and selector."""
    commutes = properties_of(operation).commutes
    positions = named_operands(operation) if commutes else _NO_NAMES
    # An extremum's predicates tell which source won.
    winners = (operation.operands[positions[name]] for name in ("p", "q") if name in positions)
    if not positions or operation.hidden or any(getattr(each, "index", 0) != ZERO for each in winners):
        return ()
    return () if sets_condition_code(operation) and not properties_of(operation).adds_integers else commutes


def collective_positions(operations: Sequence[Operation]) -> set[int]:
    """The positions from each instruction that opens a collective stretch to the one that closes it."""
    found, inside = set(), False
    for position, properties in enumerate(map(properties_of, operations)):
        if inside or properties.opens_collective:
            found.add(position)
            inside = not properties.closes_collective
    return found


@cache
def _properties(mnemonic: str, modifiers: tuple[str, ...]) -> Properties:
    found = (OPCODES.get(mnemonic) or PRE_VOLTA_OPCODES.get(mnemonic, UNKNOWN)).properties
    for modifier in modifiers:
        found = _modified(found, modifier)
    if found.is_strong or found.is_last_use:
        found = _with_memory_order(found)
    return _with_sync(found) if "S" in modifiers and mnemonic not in _S_MEANS_SHARED else found


def _with_sync(work: Properties) -> Properties:
    """The properties of one of Kepler's instructions with `.S`."""
    if work.transfer or work.pushes:  # nothing shows which of the two comes first
        return OPCODES["RTT"].properties
    sync = PRE_VOLTA_OPCODES["SYNC"].properties
    if work.is_idle:
        return sync
    return replace(work, effect=WALL, transfer=Transfer.POP, pops=StackEntry.SYNC, is_cross_lane=True)


def _modified(old: Properties, modifier: str) -> Properties:
    """The properties of an instruction with one more modifier."""
    match modifier:
        case "COLLECTIVE":
            return replace(old, effect=WALL, opens_collective=True)
        case "TRAP" if old.transfer is Transfer.BREAKPOINT:
            return replace(old, transfer=Transfer.TRAP)
        case "REL" | "ABS" if old.transfer:  # a RET with either has its address in a register
            return replace(old, is_absolute=old.is_absolute and modifier == "ABS", pops=None)
        case "U" if old.transfer:
            return replace(old, is_cross_lane=True)
        case "DIV" | "CONV" if old.transfer:
            return replace(old, is_cross_lane=True, tests_divergence=True)
        case "STRONG" | "MMIO" | "CV" | "WT" | "CG" if old.reads_memory or old.writes_memory:
            return replace(old, is_strong=True)
        case "CONSTANT" | "CI" | "P" | "T" if old.is_load and old.space is Space.GLOBAL:
            return replace(old, is_read_only=True)
        case "LU" if old.reads_memory or old.writes_memory:
            return replace(old, is_last_use=True)
        case "IVALL" if old.fence is Fence.CACHE:
            return replace(old, invalidates_cache=True)
        case "ALL" | "ANY" if old.quorum:
            return replace(old, quorum=Quorum[modifier])
        case "ARV" if old.barrier:
            return replace(old, only_arrives=True)
        case "DEFER_BLOCKING" if old.barrier:
            return replace(old, defers_blocking=True)
        case "DEALLOC" if old.sets_register_limit:
            return replace(old, releases_registers=True)
        case "CLEAR" if old.convergence:
            return replace(old, convergence=BarrierUse.CLEARS)
        case "DEPBAR" if old.wgmma:
            return replace(old, wgmma=WgmmaStep.WAITS)
        case "RS" | "LS" | "SAT" | "PO" if old.adds_integers:
            return replace(old, adds_integers=False, commutes=old.commutes[:2])
        case "XLO" | "XMED" | "XHI" | "MRG_H0" | "MRG_H1":
            return replace(old, commutes=())
        case "S32" if old.multiplies:  # it is printed only where the other factor is unsigned
            return replace(old, commutes=())
        case "XORSIGN":
            return replace(old, commutes=old.commutes[:2])
        case _ if old.mbarrier and modifier in _MBARRIER_STEPS:
            return replace(old, mbarrier=_MBARRIER_STEPS[modifier])
        case _ if old.width and modifier in _WIDTHS:
            return replace(old, width=_WIDTHS[modifier])
        case _ if modifier.startswith("STEP"):  # The steps of one matrix product may share state.
            return replace(old, effect=Effect(Shared.LANES, Shared.SIGNALS))
    return old


def _with_memory_order(access: Properties) -> Properties:
    """The properties of a strong or last-use access, with the effect that goes with that."""
    effect = access.effect
    if effect is BARRIER:
        return access
    if access.is_last_use:
        effect = Effect(changes=effect.uses | effect.changes)
    if access.is_strong:
        effect = Effect(Shared.MEMORY, Shared.MEMORY if effect.changes else Shared.SIGNALS)
    return replace(access, effect=effect)


@cache
def _special_read(name: str) -> Properties:
    is_warp_uniform = name.startswith(_SAME_IN_A_WARP)
    if is_warp_uniform or name.startswith(_SAME_IN_A_THREAD):
        return Properties(special_register=name, is_warp_uniform=is_warp_uniform, may_overwrite_sources=True)
    return replace(SPECIAL_READ, special_register=name, reads_clock=any(each in name for each in _CLOCKS))
