import pytest

from sassmith.checks.equivalence import find_difference

INNER = """
    I2F R{first}, R0 | I2F R{second}, R2
    MOV R{argument}, R{first} | MOV R20, `(one) | CALL.REL.NOINC `(double) | one:
    FADD R{second}, R{second}, R{argument} | STG.E [G], R{first}
    MOV R{argument}, R3 | MOV R20, `(two) | CALL.REL.NOINC `(double) | two:
    FMUL R{second}, R{second}, R{argument} | STG.E [G], R{second} | EXIT
    .subroutine double
    FADD R{scratch}, R{argument}, R{argument} | MOV R{argument}, R{scratch}
    MOV R21, RZ | RET.REL.NODEC R20 `(k)"""
REGISTERS = {"first": 4, "second": 5, "argument": 6, "scratch": 7}


def inner(**changes):
    return INNER.format(**REGISTERS | changes)


def test_a_subroutines_registers_may_change_with_its_callers(compare):
    assert (
        compare(inner(), inner(argument=30, scratch=31).replace("R20", "R40").replace("R21", "R41"))
        == "equal"
    )


def test_a_value_may_cross_each_call_in_another_register(compare):
    moved = inner().replace("MOV R6, R3", "MOV R6, R3 | MOV R4, R5").replace("FMUL R5, R5", "FMUL R5, R4")
    assert compare(inner(), moved) == "equal"


def test_a_subroutine_may_not_spoil_what_lives_across_a_call(compare):
    assert compare(inner(), inner(scratch=4)) == "value"


def test_a_call_returns_to_its_own_label(compare):
    assert compare(inner(), inner().replace("`(two)", "`(one)")) == "not-understood"
    swapped = inner().replace("`(two)", "`(x)").replace("`(one)", "`(two)").replace("`(x)", "`(one)")
    assert compare(inner(), swapped) == "value"
    assert compare(inner(), inner().replace("two:", "MOV R6, R6 | two:")) == "not-understood"


OUTER = """I2F R{kept}, R0 | MOV R{argument}, 0x7 | LDC.64 R{pointer}, c[0x4][0x0]
    LEPC R20, `(back) | CALL.ABS.NOINC R{pointer} | back:
    FADD R{later}, R{kept}, R{result} | STS [RZ], R{later}"""


@pytest.mark.parametrize(
    ("changes", "outcome"),
    [
        ({"pointer": 30, "later": 9}, "equal"),
        ({"argument": 6}, "value"),
        ({"kept": 0}, "value"),
        ({"result": 5}, "value"),
    ],
)
def test_an_unknown_callee_pins_the_calling_conventions_registers(compare, changes, outcome):
    registers = {"kept": 16, "argument": 4, "pointer": 22, "later": 0, "result": 4}
    assert compare(OUTER.format(**registers), OUTER.format(**registers | changes)) == outcome


@pytest.mark.parametrize(
    ("ending", "outcome"),
    [
        ("RET.REL.NODEC R20 `(k)", "equal"),
        ("RET.ABS.NODEC R20 0x0", "not-understood"),
        ("MOV R9, `(unused) | RET.REL.NODEC R20 `(k)", "not-understood"),
        ("EXIT", "not-understood"),
    ],
)
def test_an_uncalled_subroutine_is_dead_unless_outside_code_could_call_it(compare, ending, outcome):
    def text(later):
        call = OUTER.format(kept=16, argument=4, pointer=22, later=later, result=4)
        return f"{call} | EXIT | .subroutine unused | I2F R{later}, R4 | {ending}"

    assert compare(text(8), text(9)) == outcome


def test_subroutines_that_pointers_reach_may_not_exchange_names(compare):
    text = """LDG.E.64 R4, [G] | MOV R20, `(back) | MOV R21, RZ | CALL.REL.NOINC R4 `(k) | back: | EXIT
        .subroutine {} | STS [R0], R0 | RET.REL.NODEC R20 `(k)
        .subroutine {} | STS [R0], RZ | RET.REL.NODEC R20 `(k)"""
    assert (
        compare(text.format("f", "g"), text.format("f", "g").replace("R4,", "R6,").replace("R4 ", "R6 "))
        == "equal"
    )
    assert compare(text.format("f", "g"), text.format("g", "f")) == "control-flow"


@pytest.mark.parametrize(
    "text",
    [
        "BRA `((a + 0x10)) | a: | {} STS [R0], R0 | STS [R0+0x4], R0",
        "BSSY B0, `((a + 0x10)) | BSYNC B0 | a: | {} STS [R0], R0",
        "BSSY B0, `(.+0x30) | {} STS [R0], R0 | BSYNC B0",
        "{} BRX R2 -0x50 ; .targets(a) | a: | STS [R0], R0",
        "{} LEPC R4 | STS [R0], R4",
    ],
)
def test_a_code_address_that_an_inserted_line_would_move_is_not_followed(compare, text):
    assert compare(text.format(""), text.format("MOV R9, R0 | ")) == "not-understood"


FRAME = "LDC R1, c[0x0][0x28] | IADD3 R1, R1, -0x10, RZ | I2F R4, R0 | "
KEPT = FRAME + "{} | BAR.SYNC 0x0 | STG.E [G], R4"
SPILLED = FRAME + "STL [R1+0x4], R4 | {} | BAR.SYNC 0x0 | LDL.LU R6, [R1+0x4] | STG.E [G], R6"


def test_a_private_stack_slot_is_a_value_like_any_other(compare):
    kept, spilled = KEPT.format("NOP"), SPILLED.format("NOP")
    assert compare(spilled, kept, ".stack 16") == compare(kept, spilled, ".stack 16") == "equal"
    assert compare(spilled, spilled.replace("+0x4", "+0xc"), ".stack 16") == "equal"
    assert compare(kept, SPILLED.format("NOP | @P0 STL.64 [R1], R2"), ".stack 16") == "value"
    assert compare(kept, SPILLED.format("NOP | LDL.LU R9, [R1+0x4]"), ".stack 16") == "value"
    assert compare(kept, spilled.replace("+0x4", "+0x10"), ".stack 16") == "effect"


def test_a_misaligned_spill_is_not_a_copy(compare):
    spilled = KEPT.format("STL.64 [R1+{0}], R2 | LDL.64 R2, [R1+{0}]")
    assert compare(KEPT.format("MOV R9, R0"), spilled.format("0x8"), ".stack 16") == "equal"
    assert compare(KEPT.format("MOV R9, R0"), spilled.format("0x4"), ".stack 16") == "effect"


@pytest.mark.parametrize(
    ("target", "read"),
    [
        ("sm_90", "LDC R1, c[0x0][0x28]"),
        ("sm_120", "LDC R1, c[0x0][0x37c]"),
        ("sm_120", "LDCU.64 UR6, c[0x0][0x378] | MOV R1, UR7"),
    ],
)
def test_a_frame_may_shrink_only_if_its_address_does_not_escape(kernel, target, read):
    def difference(stored):
        text = f"{read} | STS [R0], {stored}"
        return find_difference(*(kernel(text, f".stack {size}", target) for size in (16, 0)), target)

    assert difference("R1").rule == "interface"
    if "LDCU" not in read:
        assert difference("R0") is None


@pytest.mark.parametrize(
    "escape",
    [
        "STS [R0], R1",
        "IADD3 R9, R0, c[0x0][0x28], RZ | STS [R0], R9",
        "IADD3 R9, R1, R0, RZ | STL [R9], R0",
        "MOV R9, R0 | @P0 MOV R9, R1 | STL [R9], R0",
    ],
)
def test_a_slot_whose_address_escapes_is_memory(compare, escape):
    assert compare(SPILLED.format(escape), KEPT.format(escape), ".stack 16") == "effect"


TABLE = """LDC R4, c[0x2][R0] | MOV R5, RZ | BRX R4 `(k) ; .targets(a, b)
    a: | {} STG.E [G], R0 | EXIT | b: | STG.E [G], R2 | EXIT | .constants | .address {} | .address {}"""


def test_jump_tables_are_compared_by_where_they_lead(kernel):
    def parsed(*fields):
        return kernel(TABLE.format(*fields) + "\n.kernel unused")

    before = parsed("", "a", "b")
    assert find_difference(before, parsed("MOV R9, R0 | ", "a", "b"), "sm_90a") is None
    assert find_difference(before, parsed("", "b", "a"), "sm_90a").rule == "interface"


@pytest.mark.parametrize("directive", [".shared 64", ".param u32 extra", ".cluster 2, 1, 1"])
def test_parameters_and_shared_memory_must_agree(kernel, directive):
    assert find_difference(kernel("NOP"), kernel("NOP", directive), "sm_90a").rule == "interface"


def test_a_kernel_with_setmaxnreg_keeps_its_declared_count(kernel):
    before, after = (kernel("USETMAXREG.DEALLOC.CTAPOOL 0x28", f".registers {count}") for count in (168, 128))
    assert find_difference(before, after, "sm_90a").rule == "setmaxnreg"


def test_a_raw_word_is_proved_only_in_an_identical_kernel(compare):
    text = ".raw 0x000fe20000000000000000000000ffff | I2F R{0}, R0 | STG.E [G], R{0}"
    assert compare(text.format(4), text.format(4), ".registers 16") == "equal"
    assert compare(text.format(4), text.format(5), ".registers 16") == "not-understood"
