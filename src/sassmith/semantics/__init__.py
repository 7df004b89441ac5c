"""What each opcode does: its named operands, its properties, and its evaluation on NumPy lanes.

An opcode's entry has two halves. `opcodes` declares its operands and `Properties`, and this package exports
the questions that other code asks about them; none of that imports NumPy. The other half is the evaluation:
`entry` says what one is, `binding` applies one to an instruction, `values` has the types of operands, and
`state` is all that an evaluation may ask of a machine. The remaining files hold the evaluations, and
`pre_volta` has both halves for Kepler, Maxwell and Pascal.
"""

from sassmith.semantics.copies import Move, is_masked_move, move_of
from sassmith.semantics.illegal import why_illegal
from sassmith.semantics.operations import (
    address_of,
    collective_positions,
    commuting_sources,
    effect_of,
    is_conditional,
    is_indexed,
    is_misaligned_load,
    is_speculatable,
    named_operands,
    operand_named,
    properties_of,
    sets_condition_code,
)
from sassmith.semantics.ordering import ARITHMETIC, Effect, Shared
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

__all__ = [
    "ARITHMETIC",
    "BarrierUse",
    "Copying",
    "Effect",
    "Fence",
    "MbarrierStep",
    "Move",
    "Properties",
    "Quorum",
    "Scope",
    "Shared",
    "Space",
    "StackEntry",
    "Transfer",
    "WgmmaStep",
    "address_of",
    "collective_positions",
    "commuting_sources",
    "effect_of",
    "is_conditional",
    "is_indexed",
    "is_masked_move",
    "is_misaligned_load",
    "is_speculatable",
    "move_of",
    "named_operands",
    "operand_named",
    "properties_of",
    "sets_condition_code",
    "why_illegal",
]
