import numpy as np
import pytest

import sassmith
from sassmith import gpu
from sassmith.passes.factor_scales import factor_scales
from tests.ir.texts import assert_gives, assert_keeps
from tests.rules.every_float import differ_for_some_float

MAXIMUM = """
    FMUL %rx, %ra, {0}
    FMUL %ry, %rb, {0}
    FMUL %rz, %rc, {0}
    FMNMX %rt, %rx, %ry, !PT
    FMNMX %rd, %rz, %rt, !PT
"""
POWER = """
    FMUL %rx, %ra, {}
    FFMA %rt, %rx, 1.5, -%rb
    MUFU.EX2 %rd, %rt
"""
CHANGED = {
    "a maximum is scaled once": (
        MAXIMUM.format(1.5),
        "FMNMX %rt, %ra, %rb, !PT\nFMNMX %ru, %rc, %rt, !PT\nFMUL %rd, %ru, 1.5",
    ),
    "a power of two joins the exponent's factor": (
        POWER.format(0.125),
        "FFMA %rt, %ra, 0.1875, -%rb\nMUFU.EX2 %rd, %rt",
    ),
    "one element that is needed scaled does not stop the chain": (
        MAXIMUM.format(1.5) + "STS [RZ], %ry",
        "FMUL %ry, %rb, 1.5\nFMNMX %rt, %ra, %rb, !PT\nFMNMX %ru, %rc, %rt, !PT\nFMUL %rd, %ru, 1.5\n"
        "STS [RZ], %ry",
    ),
}
UNCHANGED = {
    "a negative factor turns the order round": MAXIMUM.format(-1.5),
    "zero times infinity is no number": MAXIMUM.format(0),
    "a factor of unknown sign": MAXIMUM.format("%re"),
    "two factors": MAXIMUM.format(1.5).replace("%rb, 1.5", "%rb, 2.5"),
    "the elements are needed scaled": MAXIMUM.format(1.5) + "STS [RZ], %rx\nSTS [RZ], %ry\nSTS [RZ], %rz",
    "a product that rounds": POWER.format(0.375),
    "a product that may overflow": POWER.format(8),
    "the exponent itself is seen": POWER.format(0.125) + "STS [RZ], %rt",
}


def whole(body):
    return f"LDS.128 {{%ra %rb %rc %re}}, [RZ]\n{body}\nSTS [RZ], %rd\nEXIT"


@pytest.mark.parametrize("name", CHANGED)
def test_products_go(name):
    assert_gives(factor_scales, *map(whole, CHANGED[name]))


@pytest.mark.parametrize("name", UNCHANGED)
def test_nothing_changes_where_it_would_be_wrong_or_gain_nothing(name):
    assert_keeps(factor_scales, whole(UNCHANGED[name]))


def test_an_exponent_stays_where_the_cards_bits_are_not_known():
    assert_keeps(factor_scales, whole(POWER.format(0.125)), "sm_80")


SOFTMAX = """
.target sm_90
.kernel softmax
.param u64 data
    S2R R0, SR_TID.X ;
    S2R R1, SR_CTAID.X ;
    LDC.64 R2, param[data] ;
    ULDC.64 UR4, c[0x0][0x208] ;
    LEA R0, R1, R0, 0x5 ;
    IMAD.WIDE R2, R0, 0x10, R2 ;
    LDG.E.128 R4, desc[UR4][R2.64] ;
    {}
    STG.E.128 desc[UR4][R2.64], R4 ;
    EXIT ;
"""
AS_COMPILED = "".join(
    [
        *(f"FMUL R{n}, R{n}, 0.125 ;\nFMUL R{n + 4}, R{n}, 1.5 ;\n" for n in (4, 5, 6)),
        "FMNMX R7, R8, R9, !PT ;\nFMNMX R7, R10, R7, !PT ;\n",
        *(f"FFMA R{n}, R{n}, 1.5, -R7 ;\nMUFU.EX2 R{n}, R{n} ;\n" for n in (4, 5, 6)),
    ]
)
FACTORED = "".join(
    [
        "FMNMX R7, R4, R5, !PT ;\nFMNMX R7, R6, R7, !PT ;\nFMUL R7, R7, 0.125 ;\nFMUL R7, R7, 1.5 ;\n",
        *(f"FFMA R{n}, R{n}, 0.1875, -R7 ;\nMUFU.EX2 R{n}, R{n} ;\n" for n in (4, 5, 6)),
    ]
)


def softmax(body):
    return sassmith.parse(SOFTMAX.format(body))


def test_a_factored_softmax_is_proved_both_ways():
    assert sassmith.equiv(softmax(AS_COMPILED), softmax(FACTORED))
    assert sassmith.equiv(softmax(FACTORED), softmax(AS_COMPILED))


@pytest.mark.parametrize(
    ("right", "wrong"),
    [
        ("FMUL R7, R7, 0.125 ;\nFMUL R7, R7, 1.5", "FMUL R7, R7, 0.1875"),  # only for a denormal maximum
        ("R6, R7, !PT", "R6, R7, PT"),
        ("R6, R7, !PT", "R5, R7, !PT"),
        ("R5, 0.1875", "R5, 1.5"),
    ],
)
def test_a_near_miss_is_not_proved(right, wrong):
    assert right in FACTORED
    assert not sassmith.equiv(softmax(AS_COMPILED), softmax(FACTORED.replace(right, wrong)))


def results_on_the_card(body, words):
    words = words.copy()
    gpu.load(softmax(body).to_cubin()).kernel().launch(words, grid=len(words) // 32, block=32)
    return words


@pytest.mark.gpu("sm_90")
def test_a_factored_softmax_gives_the_same_bits_at_every_edge():
    random, shape = np.random.default_rng(0), (1 << 22, 4)
    exponents = random.choice([0, 0, 1, 2, 3, 4, 20, 30, 50, 100, 126, 127, 130, 254, 255], shape)
    fractions = random.integers(1 << 23, size=shape) >> random.choice([0, 0, 12, 21, 23], shape)
    words = (random.integers(2, size=shape) << 31 | exponents << 23 | fractions).astype(np.uint32)
    expected = results_on_the_card(AS_COMPILED, words)
    assert np.array_equal(results_on_the_card(FACTORED, words), expected)
    merged = FACTORED.replace("0.125 ;\nFMUL R7, R7, 1.5", "0.1875")
    assert not np.array_equal(results_on_the_card(merged, words), expected)


@pytest.mark.gpu("sm_90")
def test_two_to_any_tiny_power_is_exactly_one():
    def one_below(bound):
        return f"FSETP.LT.AND P1, PT, |R4|, {bound}, PT ;\nFSEL R11, R10, 1, !P1"

    assert not differ_for_some_float("MUFU.EX2 R10, R4", one_below(2.0**-70))
    assert differ_for_some_float("MUFU.EX2 R10, R4", one_below(2.0**-10))
