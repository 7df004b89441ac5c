"""A load did nothing for a thread that goes where only its guard's being false leads."""

import pytest

import sassmith

LOAD = "@P0 LDS R2, [RZ]"
CHANGE = "ISETP.EQ.AND P0, PT, R0, 0x1, PT"


def misses_a_wait(load, jump, between="NOP", use="MOV R2, RZ"):
    lines = [
        ".target sm_90\n.kernel k\n.shared 64",
        "[B------:R-:W0:-:S02] S2R R0, SR_TID.X ;",
        "[B0-----:R-:W-:Y:S13] ISETP.NE.AND P0, PT, R0, RZ, PT ;",
        "[B------:R-:W-:Y:S13] ISETP.NE.AND P1, PT, R0, 0x2, PT ;",
        f"[B------:R-:W1:-:S02] {load} ;",
        f"[B------:R-:W-:Y:S13] {between} ;",
        f"[B------:R-:W-:-:S05] {jump} ;",
        f"[B------:R-:W-:Y:S13] {use} ;",
        "end:\n[B-1----:R-:W-:-:S05] EXIT ;",
    ]
    return any(each.rule == "missing-wait" for each in sassmith.check(sassmith.parse("\n".join(lines))))


def test_the_threads_that_loaded_have_left():
    assert not misses_a_wait(LOAD, "@P0 BRA `(end)")
    assert misses_a_wait(LOAD, "@P0 BRA `(end)", between=CHANGE)


@pytest.mark.parametrize("jump", ["@!P0 BRA `(end)", "@P1 BRA `(end)", "@P0 BRA P1, `(end)"])
def test_a_thread_that_loaded_may_go_on(jump):
    assert misses_a_wait(LOAD, jump)


def test_a_uniform_register_is_the_whole_warps():
    assert misses_a_wait("@P0 REDUX.SUM UR4, R0", "@P0 BRA `(end)", use="MOV R2, UR4")
