"""Keeps an operand in the reuse cache when the next read of its port and parity is of the same register."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import cache

from sassmith.codegen.control_codes.yields import waits_for_result
from sassmith.isa.errors import InstructionError
from sassmith.isa.memo import Memo
from sassmith.isa.operands import Register, with_reuse
from sassmith.isa.operation import Operation
from sassmith.machine.code import Code
from sassmith.machine.model import Machine
from sassmith.machine.reuse import left_in_cache
from sassmith.targets.units import Pipe

REACH = 10
"""After this many instructions, another warp has most likely issued and emptied the cache."""
_CONTROL = Pipe.CONTROL  # an enum's members are slow to look up


def assign_reuse(code: Code, automatic: Sequence[bool], wishes: Mapping[int, bool]) -> list[Operation]:
    """The operations, with flags added to those of automatic lines. Written flags stay, and so do yields."""
    traits, controls = code.traits, code.controls
    flagged: dict[int, set[int]] = defaultdict(set)
    for block in code.flow.reachable_blocks if code.machine.core.has_reuse_cache else ():
        latest: dict[tuple[int, int], int] = {}
        for reader in block:
            for read in traits[reader].ports.items():
                keeper = latest.get(read)
                latest[read] = reader
                if (
                    keeper is not None
                    and reader - keeper <= REACH
                    and automatic[keeper]
                    and not controls[keeper].yields
                    and _stays_cached(code, keeper, reader, *read)
                ):
                    flagged[keeper].add(read[0])
    operations = list(code.operations)
    for position, ports in flagged.items():
        if not wishes.get(position, waits_for_result(code, position)):
            operations[position] = _flagging(code.machine)[operations[position], frozenset(ports)]
    return operations


def _stays_cached(code: Code, keeper: int, reader: int, port: int, registers: int) -> bool:
    """Whether the reader surely finds in the cache what the keeper leaves there, and it is still valid."""
    own, last = code.traits[keeper], code.traits[reader]
    if own.guard or last.guard or own.writes & registers or own.timing.scoreboarded:
        return False
    for at in range(keeper + 1, reader):
        other = code.traits[at]
        if other.unit.pipe is _CONTROL and not code.properties[at].is_idle:
            return False  # other threads of the warp may run there, or join
        if other.writes & registers or (
            port in other.ports and left_in_cache(code, at, port, registers) != registers
        ):
            return False
    return last.unit.pipe is own.unit.pipe and not last.timing.scoreboarded


@cache
def _flagging(machine: Machine) -> Memo[tuple[Operation, frozenset[int]], Operation]:
    return Memo(lambda key: _with_flags(machine, *key))


def _with_flags(machine: Machine, operation: Operation, ports: frozenset[int]) -> Operation:
    """The operation with a reuse flag at each of the ports, or as it is if that cannot be encoded."""
    operands = list(operation.operands)
    for access in machine.traits(operation).accesses:
        index = access.operand
        if access.port in ports and index is not None and isinstance(operand := operands[index], Register):
            operands[index] = with_reuse(operand, True)
    result = Operation(
        operation.mnemonic, operation.modifiers, tuple(operands), operation.guard, operation.hidden
    )
    try:
        machine.table.accesses(result)
    except InstructionError:  # not every combination of flags is legal
        return operation
    return result
