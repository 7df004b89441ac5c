"""Before Volta, an instruction with stall 0 issues together with the next. This says which two may."""

from __future__ import annotations

from sassmith.isa.operands import Memory
from sassmith.machine.code import Code
from sassmith.machine.model import Machine
from sassmith.machine.traits import Traits
from sassmith.targets.units import Pipe, Unit

_USUAL = 8
"""Computed codes pair two units only if ptxas did so in this many distinct cases."""
_ALU, _SHARED = Unit("alu", Pipe.ALU), Unit("shared", Pipe.MEMORY)


def first_of_pairs(code: Code) -> list[int]:
    """The positions of the reachable instructions that are to issue together with the next."""
    if not code.machine.core.dual_issue:
        return []
    return code.positions_with(lambda each: not code.machine.cycles(each))


def are_usual_pair(machine: Machine, first: Traits, second: Traits) -> bool:
    """Whether ptxas pairs such instructions. Two constants are reported to need two issues, unless close."""
    return machine.pairs_seen(first.unit, second.unit) >= _USUAL and not (
        _reads_constant(first) and _reads_constant(second)
    )


def is_usual_first(machine: Machine, traits: Traits) -> bool:
    """Whether ptxas pairs the instruction with a shared load after it, as it does with all arithmetic."""
    return machine.pairs_seen(traits.unit, _SHARED) >= _USUAL


def is_usual_second(machine: Machine, traits: Traits) -> bool:
    """Whether ptxas pairs the instruction with ordinary arithmetic before it."""
    return machine.pairs_seen(_ALU, traits.unit) >= _USUAL


def may_pair(code: Code, position: int) -> bool:
    """Whether the instruction and the next, which is in its block, may issue together and gain by it."""
    machine, first, second = code.machine, code.traits[position], code.traits[position + 1]
    return (
        are_usual_pair(machine, first, second)
        and not first.writes & (second.reads | second.writes)
        and not code.controls[position + 1].wait
        and not code.properties[position].transfer
        and (machine.core.pairs_span_words or _are_adjacent(machine, position))
    )


def _are_adjacent(machine: Machine, position: int) -> bool:
    """Whether no control word stands between the instruction and the next, as none does after the first."""
    address_of = machine.target.codec.address_of
    return address_of(position + 1) - address_of(position) == address_of(1) - address_of(0)


def _reads_constant(traits: Traits) -> bool:
    return any(type(each) is Memory and type(each.selector) is int for each in traits.operation.operands)
