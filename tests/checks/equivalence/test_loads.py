"""B may have wider loads than A where it tests their alignment, and prefetches of what it then loads."""

import pytest

WORDS = "LDG.E R4, [G] | LDG.E R5, [G+0x4] | LDG.E R6, [G+0x8] | LDG.E R7, [G+0xc]"
USE = " | FMUL R8, R4, R5 | FFMA R8, R8, R6, R7 | STG.E [G+0x20], R8"
ALIGNED = "SHF.L.U32 R9, R2, 0x1c, RZ | ISETP.EQ.AND P1, PT, R9, RZ, PT"


def either(test, wide):
    narrow = " | ".join(f"@!P1 {each}" for each in WORDS.split(" | "))
    return " | ".join([test, *(f"@P1 {each}" for each in wide.split(" | ")), narrow]) + USE


@pytest.mark.parametrize(
    ("test", "wide", "is_proved"),
    [
        (ALIGNED, "LDG.E.128 R4, [G]", True),
        (ALIGNED, "LDG.E.64 R4, [G] | LDG.E.64 R6, [G+0x8]", True),
        (ALIGNED.replace("0x1c", "0x1d"), "LDG.E.64 R4, [G] | LDG.E.64 R6, [G+0x8]", True),
        (ALIGNED.replace("0x1c", "0x1d"), "LDG.E.128 R4, [G]", False),
        (ALIGNED.replace("R2", "R3"), "LDG.E.128 R4, [G]", False),
        (ALIGNED.replace("EQ", "NE"), "LDG.E.128 R4, [G]", False),
        (ALIGNED, "LDG.E.128 R4, [G+0x10]", False),
        (ALIGNED, "LDG.E.64 R6, [G] | LDG.E.64 R4, [G+0x8]", False),
        (ALIGNED, "LDG.E.128.CONSTANT R4, [G]", False),
        (
            ALIGNED,
            "LDG.E R4, [G] | LDG.E.64 R10, [G+0x4] | MOV R5, R10 | MOV R6, R11 | LDG.E R7, [G+0xc]",
            False,
        ),
    ],
)
def test_a_wide_load_needs_a_test_of_its_alignment(compare, test, wide, is_proved):
    assert (compare(WORDS + USE, either(test, wide)) == "equal") is is_proved


def test_a_wide_load_reads_no_word_that_the_original_does_not(compare):
    before = (WORDS + USE).replace("LDG.E R7, [G+0xc]", "MOV R7, R6")
    after = either(ALIGNED, "LDG.E.128 R4, [G]").replace("@!P1 LDG.E R7, [G+0xc]", "MOV R7, R6")
    assert compare(before, after) == "access"


def test_a_wide_load_may_be_split(compare):
    assert compare("LDG.E.128 R4, [G]" + USE, WORDS + USE) == "equal"


@pytest.mark.parametrize(
    ("prefetch", "between", "guard", "is_proved"),
    [
        ("LDG.E RZ, [G+0x40]", "", "", True),
        ("@P0 LDG.E RZ, [G+0x40]", "", "@P0 ", True),
        ("LDG.E RZ, [G+0x40]", "", "@P0 ", False),
        ("LDG.E RZ, [G+0x44]", "", "", False),
        ("LDG.E.64 RZ, [G+0x40]", "", "", False),
        ("LDG.E RZ, [G+0x40]", "@P0 EXIT | ", "", False),
        ("LDG.E RZ, [G+0x40]", "CCTL.IVALL | ", "", False),
    ],
)
def test_a_prefetch_needs_the_load_itself_with_no_fence_between(compare, prefetch, between, guard, is_proved):
    before = f"MOV R4, RZ | STG.E [G], R0 | {between}{guard}LDG.E R4, [G+0x40] | STG.E [G+0x4], R4"
    assert (compare(before, f"{prefetch} | {before}") == "equal") is is_proved
