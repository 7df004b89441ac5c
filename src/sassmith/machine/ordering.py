"""The ways in which an instruction is ordered against others though no register that it names says so."""

from __future__ import annotations

from sassmith.isa.operands import Integer, RegisterFile
from sassmith.isa.operation import Operation
from sassmith.program.registers import WHOLE_FILE, register_set
from sassmith.program.usage import SPARE_REGISTERS
from sassmith.semantics import Transfer, WgmmaStep, properties_of
from sassmith.semantics.wgmma_groups import closes_group
from sassmith.targets.units import early_file, unit_of


def step_of(operation: Operation) -> str | None:
    """The timing data's name for the instruction as a step of a protocol, or None if it is no such step."""
    properties = properties_of(operation)
    if properties.wgmma is WgmmaStep.MULTIPLIES:
        return "wgmma.commit" if closes_group(operation) else "wgmma"
    if properties.transfer is Transfer.POP:
        return "pop"
    if properties.synchronizes:
        return ".".join((operation.mnemonic, *operation.modifiers[:1]))
    unit = unit_of(operation)
    return unit.name if unit.name in ("tensor_copy", "uniform_mbarrier") else None


def holds_the_warp(barrier: Operation) -> bool:
    """Whether a barrier lets nothing issue until it has run, so that all before it in its queue have read."""
    properties = properties_of(barrier)
    return barrier.guard is None and not (properties.only_arrives or properties.defers_blocking)


def given_away(operation: Operation) -> int:
    """The registers that the instruction hands to other warps, which may write them at once."""
    if not properties_of(operation).releases_registers or not isinstance(
        count := operation.operands[-1], Integer
    ):
        return 0
    kept = register_set(RegisterFile.GENERAL, 0, max(count.value - SPARE_REGISTERS, 0))
    return WHOLE_FILE[RegisterFile.GENERAL] & ~kept


def early_results(operation: Operation) -> int:
    """The registers in which the instruction's results are there once it has read its operands."""
    file = early_file(operation)
    return WHOLE_FILE[file] if file else 0
