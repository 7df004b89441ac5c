"""Integer instructions whose result is a sum of scaled operands, modulo 2 to the 32.

Such sums are equal whatever instruction adds them and in whatever order, and a sum may be made in steps.
"""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from typing import NamedTuple

from sassmith.checks.equivalence.locations import is_predicate
from sassmith.isa.operands import PLAIN, ZERO, Integer, Memory, Register, Style
from sassmith.isa.operation import Operation

MODULUS = 1 << 32


class Addend(NamedTuple):
    """`factor` times what is read, after a logical shift to the right."""

    factor: int
    shift: int
    read: int
    """Its place among the instruction's reads."""


class Linear(NamedTuple):
    addends: tuple[Addend, ...]
    constants: frozenset[tuple[Hashable, int]]
    """The factors of the number 1 and of words in constant banks."""


def linear_form(operation: Operation, reads: Mapping[int, int]) -> Linear | None:
    """`reads` gives, for the position of each register operand, its place among the reads."""
    scaled = None if operation.hidden else _scaled_operands(operation)
    if scaled is None:
        return None
    addends = []
    constants: dict[Hashable, int] = {}
    for position, factor, shift in scaled:
        operand = operation.operands[position]
        if not isinstance(operand, Register | Integer | Memory):
            return None
        if str(operand) == "!PT":
            continue
        # With a carry coming in, the bit that is printed as a minus means the complement.
        if operand.style == Style("-") and not shift and "X" not in operation.modifiers:
            factor = -factor
        elif operand.style != PLAIN:
            return None
        if isinstance(operand, Register):
            if operand.index != ZERO:
                addends.append(Addend(factor % MODULUS, shift, reads[position]))
            elif is_predicate(operand):
                return None
        elif shift or (
            isinstance(operand, Memory)
            and (
                operand.base or operand.uniform or operand.space != "c" or not isinstance(operand.offset, int)
            )
        ):
            return None
        elif isinstance(operand, Integer):
            constants[1] = factor * operand.value
        else:
            constants[operand.selector, operand.offset] = factor
    return Linear(
        tuple(addends),
        frozenset((key, factor % MODULUS) for key, factor in constants.items() if factor % MODULUS),
    )


def _scaled_operands(operation: Operation) -> list[tuple[int, int, int]] | None:
    """The position, factor and shift of each term, if the instruction's one result is its first operand."""
    name, operands = ".".join((operation.mnemonic, *operation.modifiers)), operation.operands
    if name == "IADD3" and list(map(str, operands[1:3])) == ["PT", "PT"]:  # as it is printed from sm_100 on
        return [(position, 1, 0) for position in range(3, len(operands))]
    if len(operands) < 3 or is_predicate(operands[1]):
        return None
    if (name, len(operands)) in (("IADD3", 4), ("IADD3.X", 6), ("VIADD", 3)):
        return [(position, 1, 0) for position in range(1, len(operands))]
    if name == "LEA" and len(operands) == 4 and isinstance(count := operands[3], Integer):
        return [(1, 1 << count.value, 0), (2, 1, 0)]
    middle = operands[2]
    number = middle.value % MODULUS if isinstance(middle, Integer) and middle.style == PLAIN else None
    if (name, len(operands)) in (("IMAD", 4), ("IMAD.U32", 4), ("IMAD.X", 5)):
        rest = [(position, 1, 0) for position in range(3, len(operands))]
        if "RZ" in (str(operands[1]), str(middle)):
            return rest
        return None if number is None else [(1, number, 0), *rest]
    if number is None or len(operands) != 4:
        return None
    if name == "IMAD.HI.U32" and number > 1 and number.bit_count() == 1 and str(operands[3]) == "RZ":
        return [(1, 1, 33 - number.bit_length())]
    if 0 < number < 32 and all(getattr(each, "style", None) == PLAIN for each in operands):
        # SHF shifts the pair whose low word is operand 1 and high word operand 3.
        # Below 32, .W changes nothing.
        return {
            "SHF.L.U32": [(1, 1 << number, 0)],
            "SHF.L.U32.HI": [(3, 1 << number, 0), (1, 1, 32 - number)],
            "SHF.R.U32": [(3, 1 << 32 - number, 0), (1, 1, number)],
            "SHF.R.U32.HI": [(3, 1, number)],
        }.get(name.replace(".W", "").replace("U64", "U32"))
    return None
