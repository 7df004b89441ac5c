"""How an instruction starts, closes or waits for a group of wgmmas."""

from __future__ import annotations

import math
from dataclasses import replace

from sassmith.isa.operands import Integer, Keyword
from sassmith.isa.operation import Operation
from sassmith.semantics.operations import properties_of
from sassmith.semantics.properties import Properties, Space, Transfer, WgmmaStep

_COMMIT = Keyword("gsb0")
ARRIVAL = Operation("WARPGROUP", ("ARRIVE",))


def wait_leaving(groups: int) -> Operation:
    """The instruction that waits until at most so many groups are running."""
    return Operation("WARPGROUP", ("DEPBAR", "LE"), (_COMMIT, Integer(groups)))


def closing(wgmma: Operation, closes: bool = True) -> Operation:
    """The wgmma as the last of its group, or as any other."""
    return replace(
        wgmma, operands=(*(each for each in wgmma.operands if each != _COMMIT), *[_COMMIT] * closes)
    )


def releases_operands(does: Properties) -> bool:
    """Whether the instruction may change shared memory that a wgmma reads, or let another thread do so."""
    if (
        does.wgmma
        or does.is_idle
        or does.convergence
        or does.yields
        or does.waits_for_scoreboards
        or does.commits
    ):
        return False
    writes = does.copies or (
        does.writes_memory and (does.space not in (Space.GLOBAL, Space.LOCAL) or does.is_strong)
    )
    return bool(
        writes
        or does.orders_memory
        or does.is_atomic
        or does.is_volatile
        or does.sets_register_limit
        or does.transfer is Transfer.CALL
        or not does.is_known
    )


def closes_group(operation: Operation) -> bool:
    """Whether the instruction is the last wgmma of a group."""
    return properties_of(operation).wgmma is WgmmaStep.MULTIPLIES and _COMMIT in operation.operands


def surely_arrives(operation: Operation) -> bool:
    """Whether the instruction is a WARPGROUP.ARRIVE that no guard can switch off."""
    return properties_of(operation).wgmma is WgmmaStep.ARRIVES and operation.guard is None


def groups_left_by(operation: Operation) -> float:
    """How many groups of wgmmas may still be running after the instruction."""
    waits = properties_of(operation).wgmma is WgmmaStep.WAITS and not operation.guard
    return count.value if waits and isinstance(count := operation.operands[-1], Integer) else math.inf
