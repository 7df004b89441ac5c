"""Computes an instruction whose sources are all known, by calling its evaluation in `semantics`."""

from __future__ import annotations

from collections.abc import Callable

from sassmith.isa.operands import ZERO, Memory, Register
from sassmith.isa.operation import Operation
from sassmith.rules.forms import is_predicate
from sassmith.semantics import is_speculatable, properties_of
from sassmith.targets import Target


def fold(
    operation: Operation, known: Callable[[Register], int | None], target: Target
) -> dict[Register, int]:
    """The bits of each register and predicate that the instruction writes, given those that it reads.

    It is empty unless the instruction is exact arithmetic on single words and `known` has every source.
    It imports NumPy, so a caller in a hurry first sees that the sources are known.
    """
    properties = properties_of(operation)
    is_trusted = target.timing.is_measured or not (properties.float_bits or properties.converts)
    if not is_trusted or not is_speculatable(operation) or Memory in map(type, operation.operands):
        return {}
    import numpy as np

    from sassmith.semantics.binding import bind
    from sassmith.semantics.values import Unmodelled, constant

    try:
        bound = bind(operation, target.name)
    except Unmodelled:
        return {}
    uses_flags = bound.operands.keys() != bound.positions.keys()
    if not bound.is_lanewise or bound.is_approximate or uses_flags:
        return {}
    registers = {
        name: Register(operand.file, operand.index)
        for name, operand in bound.operands.items()
        if isinstance(operand, Register) and operand.index != ZERO
    }
    if any(bound.types[name].registers != 1 for name in registers):
        return {}
    sources = {}
    for name in bound.sources:
        if name in registers:
            bits = known(registers[name])
            if bits is None:
                return {}
            sources[name] = constant(bits, np.bool_ if is_predicate(registers[name]) else np.uint32)
    with np.errstate(all="ignore"):
        return {registers[name]: int(bits.item()) for name, bits in bound.apply(**sources).items()}
