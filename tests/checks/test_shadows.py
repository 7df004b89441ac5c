import pytest

import sassmith


def module(first, between, target="sm_90"):
    lines = [
        first,
        *[between] * bool(between),
        "[B------:R-:W-:-:S01] STS [RZ], RZ",
        "[B------:R-:W-:-:S05] EXIT",
    ]
    return sassmith.parse("\n".join([f".target {target}", ".kernel k", *(f"{line} ;" for line in lines)]))


@pytest.mark.parametrize(("target", "cycles"), [("sm_75", 5), ("sm_86", 6), ("sm_90", 6)])
@pytest.mark.parametrize("barrier", ["BAR.SYNC 0x0", "MEMBAR.SC.CTA"])
def test_an_access_must_stand_beyond_a_barriers_shadow(barrier, target, cycles):
    def rules(stall):
        filler = f"[B------:R-:W-:-:S{stall - 1:02}] MOV R0, RZ"
        return [
            each.rule for each in sassmith.check(module(f"[B------:R-:W-:-:S01] {barrier}", filler, target))
        ]

    assert (rules(cycles - 1), rules(cycles)) == (["stall-too-short"], [])


def test_a_computed_stall_covers_the_shadow():
    assert module("BAR.SYNC.DEFER_BLOCKING 0x0", "").completed().kernels[0].instructions[0].control.stall == 6


def test_an_automatic_access_after_a_written_short_stall_is_refused():
    with pytest.raises(sassmith.HazardError, match="takes 6 to hold the warp"):
        module("[B------:R-:W-:-:S01] BAR.SYNC.DEFER_BLOCKING 0x0", "LDS R0, [RZ]").to_cubin(check=False)
