"""The braces around a dual-issued pair."""

import pytest

import sassmith

PAIR = """.target sm_52
.kernel k
    [B------:R-:W-:-:S00]  { MOV R0, RZ ;
    [B------:R-:W0:-:S02]    S2R R3, SR_TID.X ; }
    [B0-----:R-:W-:-:S05]  EXIT ;
"""


@pytest.mark.parametrize("ending", ["X ; }", "X }", "X;}", "X } ;", "X ;"])
def test_a_pair_is_read_however_its_brace_is_closed(ending):
    assert PAIR.partition("k\n")[2] in sassmith.parse(PAIR.replace("X ; }", ending)).to_text()


def test_a_brace_that_contradicts_the_stall_is_an_error():
    with pytest.raises(sassmith.SassmithError, match="the brace says"):
        sassmith.parse(PAIR.replace("S00", "S01"))


def test_the_braces_of_a_wait_are_its_operand():
    text = sassmith.parse(PAIR.replace("S2R R3, SR_TID.X ; }", "DEPBAR {1,0}")).to_text()
    assert "DEPBAR {1,0} ; }" in text
