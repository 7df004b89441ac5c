"""The table of identities, which the optimiser and the proof share. `row` says how to read a row.

Every function takes operations whose registers may be virtual, takes two registers with one name for one
value, and leaves guards to its caller. One test holds every row to `semantics`.
"""

from sassmith.rules.addresses import (
    AddressSum,
    offset_range,
    read_addresses,
    resized_load,
    with_offset,
    without_width,
)
from sassmith.rules.commuting import commuted, exchanges
from sassmith.rules.folding import fold
from sassmith.rules.forms import encodes
from sassmith.rules.linear import Sum, Term
from sassmith.rules.meanings import (
    Comparison,
    Connective,
    Extremum,
    IntegerProduct,
    Logic,
    Relation,
    Select,
    copy,
    read_comparison,
    read_extremum,
    read_logic,
    read_multiply_add,
    read_product,
    read_select,
    select,
    spell,
)
from sassmith.rules.pipes import alternatives
from sassmith.rules.rewriting import Algebra, Rewriter, algebra_between, may_absorb_scale
from sassmith.rules.sum_spelling import Temporary, spell_sum
from sassmith.rules.sums import read_complement, read_sum, read_wide_sum
from sassmith.rules.twins import general_twin, uniform_twin
from sassmith.rules.wiring import own_bits, read_bits

__all__ = [
    "AddressSum",
    "Algebra",
    "Comparison",
    "Connective",
    "Extremum",
    "IntegerProduct",
    "Logic",
    "Relation",
    "Rewriter",
    "Select",
    "Sum",
    "Temporary",
    "Term",
    "algebra_between",
    "alternatives",
    "commuted",
    "copy",
    "encodes",
    "exchanges",
    "fold",
    "general_twin",
    "may_absorb_scale",
    "offset_range",
    "own_bits",
    "read_addresses",
    "read_bits",
    "read_comparison",
    "read_complement",
    "read_extremum",
    "read_logic",
    "read_multiply_add",
    "read_product",
    "read_select",
    "read_sum",
    "read_wide_sum",
    "resized_load",
    "select",
    "spell",
    "spell_sum",
    "uniform_twin",
    "with_offset",
    "without_width",
]
