"""The spacers before a `cp.async`: `check` counts them, and the optimiser takes none away."""

import pytest

import sassmith
from sassmith.machine.model import load_machine
from sassmith.optimizer.rebuilding import LeftAloneError, prove
from sassmith.optimizer.variants import build_variant
from sassmith.optimizer.winners import Variant

LINES = {
    "pad": "@!PT LDS RZ, [RZ] ;",
    "shuffle": "SHFL.BFLY PT, R6, R0, 0x1, 0x1f ;",
    "another": "SHFL.BFLY PT, R7, R0, 0x2, 0x1f ;",
    "barrier": "BAR.SYNC.DEFER_BLOCKING 0x0 ;",
    "store": "STS [R0], RZ ;",
    "global": "LDG.E R8, desc[UR4][R2.64] ;",
    "copy": "LDGSTS.E [R0], desc[UR4][R2.64] ;",
    "fence": "MEMBAR.ALL.CTA ;",
    "top": "top:",
    "again": "@P0 BRA `(top) ;",
}


def module(words):
    body = "\n".join(LINES[word] for word in words.split())
    return sassmith.parse(f"""
        .target sm_90
        .kernel k
        .param u64 data
        .shared 1024
            S2R R0, SR_TID.X ;
            ULDC.64 UR4, c[0x0][0x208] ;
            LDC.64 R2, param[data] ;
            CS2R R6, SRZ ;
            ISETP.EQ.AND P0, PT, R0, 0x400, PT ;
            {body}
            STG.E.64 desc[UR4][R2.64], R6 ;
            EXIT ;
    """).completed()


def crowded(module):
    return [each for each in sassmith.check(module) if each.rule == "copy-too-soon"]


@pytest.mark.parametrize(
    ("words", "missing"),
    [
        ("copy copy", []),
        ("barrier copy copy", [3]),
        ("store pad pad copy", [1]),
        ("store pad pad pad copy copy", []),
        ("barrier shuffle another pad copy", []),
        ("shuffle another barrier pad copy", [2]),
        ("barrier global pad pad copy", [1]),
        ("barrier pad pad pad top copy store again", [3]),
        ("store pad top pad copy store pad pad again", [1]),
    ],
)
def test_check_counts_the_spacers_on_every_path(words, missing):
    assert [int(each.help.split()[1]) for each in crowded(module(words))] == missing


@pytest.mark.parametrize("follower", ["copy", "pad fence"])
def test_shuffles_that_stand_in_for_padding_stay_where_they_are(follower):
    original = module(f"store shuffle another pad {follower} store")

    def outline(kernel):
        names = (each.operation.mnemonic for each in kernel.instructions)
        return [name for name in names if name in ("STS", "SHFL", "LDS", "LDGSTS", "MEMBAR")]

    for seed in range(12):
        rebuilt = build_variant(original.kernels[0], load_machine("sm_90"), Variant(None, 32, seed=seed))
        assert outline(rebuilt) == outline(original.kernels[0])


def test_a_build_that_has_lost_a_spacer_is_refused():
    spaced, moved = (
        module(words).kernels[0]
        for words in ("store shuffle another pad copy", "store shuffle pad copy another")
    )
    with pytest.raises(LeftAloneError, match="2 of the 3 spacers"):
        prove(spaced, moved, load_machine("sm_90"))
    prove(moved, spaced, load_machine("sm_90"))
