"""Every row of every table, against `semantics`, on each of its targets. A new row needs no new test."""

import pkgutil
from importlib import import_module
from itertools import count
from random import Random

import numpy as np
import pytest

from sassmith import rules
from sassmith.isa.operands import Register, RegisterFile
from sassmith.rules import meanings, sums, wiring
from sassmith.rules.row import Rule, Rules, build_all
from sassmith.targets import TARGETS, load_target
from tests.rules.instances import has_pattern, instances
from tests.rules.lanes import Lanes, Wiring

MODULES = [import_module(each.name) for each in pkgutil.iter_modules(rules.__path__, "sassmith.rules.")]
ROWS = {
    row: module
    for module in MODULES
    for table in vars(module).values()
    if isinstance(table, Rules)
    for row in table
}
SUMS = {row for table in vars(sums).values() if isinstance(table, Rules) for row in table}
ONE_FOR_EACH_TABLE = list({each.table_name: each for each in map(load_target, TARGETS)}.values())
CASES = 12
"""How many instances of a row are tried, shared among its targets."""


def new_registers():
    indices = count(1024, 8)
    return lambda file: Register(file, next(indices))


def spare_like(operation):
    return Register(getattr(operation.operands[0], "file", RegisterFile.GENERAL), 1000)


def meaning_of(row, bindings):
    if row not in wiring.WIRINGS:
        return row.result(bindings)
    bits = wiring.wiring_of(row, bindings, rules.own_bits)
    return bits and Wiring(bindings["d"], bits)


def check(row, is_sum=False, cases=CASES):
    targets = [each for each in ONE_FOR_EACH_TABLE if row.is_for(each) and has_pattern(row, each)]
    assert targets, "no target has the pattern"
    # The rows that Volta has are written for it, and an older target may lack just their signs or operands.
    are_all_older = all(each.is_pre_volta for each in targets)
    for target in targets:
        tried = 0
        for operations, bindings in instances(row, target, Random(f"{row.pattern} {target}")):
            found = sums.sum_of(row, bindings) if is_sum else meaning_of(row, bindings)
            if isinstance(found, str):
                found = build_all(found, bindings | {"f": spare_like(operations[-1])}, target)
            if found is not None:
                (check_replacement if isinstance(found, list) else check_meaning)(operations, found, target)
                tried += 1
            if tried * len(targets) >= cases:
                break
        is_excused = target.is_pre_volta and not are_all_older
        assert tried or is_excused, f"nothing on {target} fits the row and has a replacement that encodes"


def check_replacement(operations, replacement, target):
    *earlier, last = operations
    before = Lanes().run(earlier, target)
    kept = set(before.written)
    before.run([last], target)
    after = Lanes().run([*earlier, *replacement], target)
    for place in before.written.keys() - kept:
        same = np.array_equal(before.read(*place), after.read(*place))
        assert same, f"{list(map(str, operations))} differs from {list(map(str, replacement))} on {target}"


def check_meaning(operations, meaning, target):
    assert Lanes().run(operations, target).satisfies(meaning), f"{operations[-1]} is not {meaning}"
    if isinstance(meaning, Wiring):
        return  # test_rewriting.py spells these
    ways = spellings(meaning, target)
    assert ways or len(operations) > 1, (
        f"{meaning} has no spelling on {target}, though {operations[0]} is one"
    )
    opposite = operations[0] if len(operations) > 1 else None
    for way in ways + rules.alternatives(operations[-1], target, new_registers(), opposite=opposite):
        assert all(rules.encodes(each, target) for each in way)
        check_replacement(operations, way, target)


def spellings(meaning, target):
    if isinstance(meaning, rules.Sum):
        return rules.spell_sum(meaning, target, new_registers())
    return [[each] for each in [meanings.spell(meaning, target)] if each]


@pytest.mark.parametrize("row", ROWS, ids=lambda row: row.pattern)
def test_a_row_agrees_with_the_semantics(row):
    check(row, row in SUMS)


@pytest.mark.parametrize(
    ("row", "is_sum"),
    [
        (Rule("SEL d, a, b, r", "SEL d, b, a, r"), False),
        (Rule("DADD D, A, B", "DADD D, B, A"), False),  # only for two NaNs
        (Rule("HMUL2 d, a, b", "HFMA2 d, a, b, RZ"), False),  # only for a product of -0
        (Rule("FMUL t, a, b; FADD d, t, c", "FFMA d, a, b, c"), False),
        (Rule("IADD3 d, PT?, PT?, a, b, RZ", "VIADD d, a, b"), False),  # there is no VIADD before sm_90
        (Rule("LEA d, a, b, n", lambda a, b, n: a + b * 2**n), True),
        (Rule("SHF.R.S32.HI d, a, n, b", lambda b, n: b >> n), True),
        (Rule("IADD3 d, p, PT?, a, b, c", lambda a, b, c: a + b + c), True),  # the second carry is lost
        (Rule("ISETP.LT.AND p, PT, a, b, PT", lambda p, a, b: rules.Comparison(p, "LT", a, b, False)), False),
    ],
    ids=lambda each: getattr(each, "pattern", ""),
)
def test_a_wrong_row_fails(row, is_sum):
    with pytest.raises(AssertionError, match=r"differs from|is not|nothing on sm_70"):
        check(row, is_sum)
