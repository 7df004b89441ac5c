"""What integer instructions compute, as sums of scaled terms. `sum_spelling` reads the same rows backwards.

`d` is the result and `D` a result of 64 bits. `p` and `q` are the carries out, and `r` and `s` those in.
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from functools import lru_cache

from sassmith.isa.operands import ZERO, Operand
from sassmith.isa.operation import Operation
from sassmith.rules.linear import LinearForm, NotLinearError, Sum, Term, high_word, linear_of, scaled
from sassmith.rules.row import MODIFIERS, NUMBERS, WORD, Bindings, Rule, Rules, is_plain


def _signed(a: LinearForm) -> LinearForm:
    return a - (a >> 31) * WORD


def _signed_shift(a: LinearForm, n: int) -> LinearForm:
    return (a >> n) - (a >> 31) * (WORD >> n)


def _lower_word(a: LinearForm, n: int) -> LinearForm:
    """The word that is left of `a << n`."""
    return a * (1 << n) - (a >> 32 - n) * WORD


def _in_word(n: int) -> bool:
    return 0 < n < 32


def _has_plain_a(a: Operand) -> bool:
    """LEA applies a's sign after the shift."""
    return is_plain(a)


ON_THE_ALU = Rules(
    Rule("MOV d, a", lambda a: a),
    Rule("IADD3 d, PT?, PT?, a, b, c", lambda a, b, c: a + b + c),
    Rule("IADD3.X d, PT?, PT?, a, b, c, r, s", lambda a, b, c, r, s: a + b + c + r + s),
    Rule("IADD d, a, b", lambda a, b: a + b),
    Rule("IADD.X d, a, b, r", lambda a, b, r: a + b + r),
    # With a type of 64 bits, this spelling gives the upper word before Volta.
    *(Rule(f"SHF.L.wrap.{type} d, a, n, b", lambda a, n: a * 2**n, _in_word) for type in ("U32", "S32")),
    Rule("SHF.R.wrap.unsigned.HI d, a, n, b", lambda b, n: b >> n, _in_word),
    Rule("SHF.R.wrap.signed.HI d, a, n, b", lambda b, n: _signed_shift(b, n), _in_word),
    Rule("LEA d, a, b, n", lambda a, b, n: a * 2**n + b),
    Rule("SHF.L.wrap.width.HI d, a, n, b", lambda a, b, n: b * 2**n + (a >> 32 - n), _in_word),
    Rule("SHF.R.wrap.width d, a, n, b", lambda a, b, n: b * 2 ** (32 - n) + (a >> n), _in_word),
    Rule("LEA.HI d, a, b, c, n", lambda a, b, c, n: c * 2**n + (a >> 32 - n) + b, _has_plain_a),
    Rule("LEA.HI.X d, a, b, c, n, r", lambda a, b, c, n, r: c * 2**n + (a >> 32 - n) + b + r, _has_plain_a),
    Rule("LEA.HI.SX32 d, a, b, n", lambda a, b, n: _signed_shift(a, 32 - n) + b, _has_plain_a),
    Rule("LEA.HI.X.SX32 d, a, b, n, r", lambda a, b, n, r: _signed_shift(a, 32 - n) + b + r, _has_plain_a),
)
ON_THE_MULTIPLIER = Rules(
    Rule("IMAD.U32 d, RZ, RZ, c", lambda c: c, lambda c: is_plain(c)),
    Rule("IMAD.sign d, RZ, b, c", lambda c: c),
    Rule("IMAD.sign d, a, RZ, c", lambda c: c),
    Rule("IMAD.U32 d, a, k, RZ", lambda a, k: a * k),
    Rule("IMAD.sign d, a, k, c", lambda a, k, c: a * k + c),
    Rule("IMAD.sign.X d, RZ, b, c, r", lambda c, r: c + r),
    Rule("IMAD.sign.X d, a, RZ, c, r", lambda c, r: c + r),
    Rule("IMAD.sign.X d, a, k, c, r", lambda a, k, c, r: a * k + c + r),
    Rule("VIADD d, a, b", lambda a, b: a + b),
    Rule(
        "IMAD.HI.U32 d, a, k, RZ",
        lambda a, k: a >> 33 - k.bit_length(),
        lambda k: k > 1 and k.bit_count() == 1,
    ),
)
# One carry out is the whole upper word only if there are two terms.
WITH_CARRIES = Rules(
    Rule("IADD3 d, p, PT?, a, b, RZ", lambda a, b: a + b),
    Rule("IADD3 d, p, q, a, b, c", lambda a, b, c: a + b + c, lambda q: q.index != ZERO),
    Rule("IADD d, p, a, b", lambda a, b: a + b),
    Rule("LEA d, p, a, b, n", lambda a, b, n: _lower_word(a, n) + b, _has_plain_a),
)
WIDE = Rules(
    Rule("IADD.64 D, A, B", lambda A, B: A + B),
    Rule("IADD3.64 D, PT?, PT?, A, B, C", lambda A, B, C: A + B + C),
    Rule("IMAD.WIDE.U32 D, a, k, C", lambda a, k, C: a * k + C),
    Rule("IMAD.WIDE D, a, k, C", lambda a, k, C: _signed(a) * (k - (k >> 31) * WORD) + C),
)
_OLDER_SUMS = (
    Rule("MOV32I d, a", lambda a: a),
    Rule("IADD32I d, a, b", lambda a, b: a + b),
    Rule("ISUB d, a, b", lambda a, b: a - b),
    Rule("ISCADD d, a, b, n", lambda a, b, n: a * 2**n + b),
    Rule("ISCADD32I d, a, b, n", lambda a, b, n: a * 2**n + b),
    Rule("IMUL d, a, k", lambda a, k: a * k),
    Rule("IMUL32I d, a, k", lambda a, k: a * k),
    Rule("IMAD.U32.U32 d, a, k, c", lambda a, k, c: a * k + c),
    Rule("SHL d, a, n", lambda a, n: a * 2**n, _in_word),
    Rule("SHR.U32 d, a, n", lambda a, n: a >> n, _in_word),
    Rule("SHR d, a, n", lambda a, n: _signed_shift(a, n), _in_word),
    Rule("SHF.L.wrap d, a, n, b", lambda a, b, n: b * 2**n + (a >> 32 - n), _in_word),
    Rule("SHF.R.wrap d, a, n, b", lambda a, b, n: b * 2 ** (32 - n) + (a >> n), _in_word),
)
# Stating their targets spares a search among them when a sum is spelled for a later one.
BEFORE_VOLTA = Rules(*(replace(row, targets=range(70)) for row in _OLDER_SUMS))
NARROW = Rules(*ON_THE_ALU, *ON_THE_MULTIPLIER, *BEFORE_VOLTA)
_WITH_UPPER = Rules(*WITH_CARRIES, *WIDE)

# The minimum and the maximum of two integers add up to their sum.
COMPLEMENTS = Rules(
    *(
        Rule(
            f"{name.format('t')}, a, b, {one}; {name.format('d')}, {sources}, {other}",
            lambda a, b, t: a + b - t,
        )
        for name in ("IMNMX.sign {}", "VIMNMX.sign {}, PT?, PT?", "VIMNMX.S32 {}")
        for one, other in (("PT", "!PT"), ("!PT", "PT"))
        for sources in ("a, b", "b, a")
    )
)


@lru_cache(1 << 14)
def read_sum(operation: Operation) -> Sum | None:
    """The sum of 32 bits that is the instruction's only result, if any. Equal terms are not collected."""
    return _first_sum(NARROW.matching(operation))


def read_wide_sum(low: Operation, high: Operation | None = None) -> Sum | None:
    """The sum of 64 bits that one instruction computes, into a pair or into a word and its carries.

    Given `high`, which must add each carry of `low` once, it is the sum that the two compute together. A
    register must hold the same value for both instructions, as it does in SSA form.
    """
    first = _first_sum(_WITH_UPPER.matching(low))
    if first is None or high is None:
        return first
    second = read_sum(high)
    if second is None or any(second.terms.count(Term(carry)) != 1 for carry in first.upper):
        return None
    rest = [term for term in second.terms if term.operand not in first.upper]
    if len(rest) + len(first.upper) != len(second.terms):
        return None
    constant = first.constant + second.constant * WORD
    return Sum(first.result, first.terms + scaled(rest, WORD), constant, (second.result,)).collected()


def read_complement(other: Operation, extremum: Operation) -> Sum | None:
    """A minimum as a sum, given the maximum of the same sources in `other`, or the reverse."""
    matches = ((row, row.match((other, extremum))) for row, _ in COMPLEMENTS.ending_with(extremum))
    return _first_sum((row, bindings) for row, bindings in matches if bindings)


def linear_meaning(row: Rule, bindings: Bindings) -> LinearForm:
    """The row's sum for these operands. Raises `NotLinearError` if there is none."""
    meaning: LinearForm = row.result(
        {
            name: value if name in NUMBERS else linear_of(value, wide=name.isupper())
            for name, value in bindings.items()
            if name not in MODIFIERS
        }
    )
    return meaning


def sum_of(row: Rule, bindings: Bindings) -> Sum | None:
    """The row's sum for these operands, with its results."""
    try:
        total = linear_meaning(row, bindings)
    except NotLinearError:
        return None
    result = bindings.get("d") or bindings["D"]
    upper = [bindings[name] for name in "pq" if name in bindings]
    if "D" in bindings:
        upper.append(high_word(result))
    if any(each.index == ZERO for each in upper):
        return None
    return Sum(result, total.terms, total.constant, tuple(upper)).reduced()


def _first_sum(matches: Iterable[tuple[Rule, Bindings]]) -> Sum | None:
    return next(filter(None, (sum_of(row, bindings) for row, bindings in matches)), None)
