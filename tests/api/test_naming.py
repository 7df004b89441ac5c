import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import sassmith
from sassmith import SassmithError, emulator
from sassmith.diagnostics import Diagnostic

DOT = Path(__file__).parents[1] / "cases" / "edits" / "dot.sass"
ORDERED = """
.target sm_90
.kernel k
    [B------:R-:W-:-:S01]  MOV R2, 0x400 ;
    [B------:R-:W-:Y:S05]  MOV R3, 0x8 ;
    [B------:R-:W3:-:S02]  ATOMS.ADD RZ, [R2], R3 ;
    [B---3--:R-:W-:-:S01]  STS [R2+0x4], RZ ;
    [B------:R-:W-:-:S05]  EXIT ;
"""


def reassembled(module):
    return sassmith.load(sassmith.parse(module.named().to_text()).to_cubin())


@pytest.mark.parametrize(
    ("case", "target", "options"),
    [("calls.cu", "sm_90", ()), ("calls.cu", "sm_90", ("-rdc=true",))],
)
def test_named_text_has_no_control_code_and_assembles_to_a_proved_equal(compile_case, case, target, options):
    module = sassmith.load(compile_case(case, target, *options))
    named = module.named()
    assert not named.notes
    assert "[B-" not in named.to_text()
    assert sassmith.equiv(module, reassembled(module))
    assert all(
        each.pinned is not None for kernel in named.kernels if not kernel.entry for each in kernel.variables
    )


def test_names_tell_what_values_hold_and_the_text_can_be_edited():
    source = """.target sm_90\n.kernel k\n.param u64 data
        S2R R0, SR_TID.X ;\n LDC.64 R2, param[data] ;\n ULDC.64 UR4, c[0x0][0x208] ;
        IMAD.WIDE.U32 R2, R0, 0x4, R2 ;\n LDG.E R0, desc[UR4][R2.64] ;\n IADD3 R0, R0, R2, -R2 ;
        STG.E desc[UR4][R2.64], R0 ;\n EXIT ;"""
    text = sassmith.parse(source).named().to_text()
    assert "    IMAD.WIDE.U32 address1, tid_x, 0x4, data ;\n" in text
    assert "    IADD3 v1, loaded1, address1.lo, -address1.lo ;\n" in text
    assert not re.search(r"\bU?R\d", text)
    edited = text.replace("    STG.E", "    IMAD v1, v1, tid_x, RZ ;\n    STG.E")
    values = np.full(4, 3, np.int32)
    emulator.load(sassmith.parse(edited)).kernel("k").launch(values, grid=1, block=4)
    assert values.tolist() == [0, 3, 6, 9]


def test_the_limit_of_registers_keeps_the_occupancy():
    assert sassmith.load(DOT).named().kernels[0].attribute("max_registers") == (32,)


def test_a_wait_that_no_register_explains_is_kept_by_marks():
    module = sassmith.parse(ORDERED)
    text = module.named().to_text()
    assert re.search(r"ATOMS.* ; \.tag\(1\)\n +STS.* ; \.after\(1\)\n", text)
    assert sassmith.equiv(module, sassmith.parse(text))
    assert not sassmith.equiv(module, sassmith.parse(text.replace(".after(1)", "")))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (".tag(1)", "", r"no instruction has .tag\(1\)"),
        (".after(1)", ".tag(1)", "the tag 1 is given twice"),
        (".tag(1)", ".tag(a)", "cannot read this .tag"),
        ("STS", "[B------:R-:W-:-:S01] STS", "ask for a computed control code"),
    ],
)
def test_a_wait_that_an_edit_would_lose_is_refused(old, new, message):
    with pytest.raises(SassmithError, match=message):
        sassmith.parse(sassmith.parse(ORDERED).named().to_text().replace(old, new))


def test_a_kernel_with_a_hazard_stays_as_it_is_and_is_named_in_a_note():
    module = sassmith.parse(ORDERED.replace("Y:S05", "-:S01"))
    named = module.named()
    assert named.kernels == module.kernels
    assert "// Note: k keeps its registers and control codes: `check` says at 0x20" in named.to_text()


def test_a_note_of_several_lines_stays_a_comment():
    module = sassmith.parse(ORDERED)
    noted = replace(module, notes=(Diagnostic("not proved equal:\n    A: `MEMBAR.CTA`"),))
    assert sassmith.parse(noted.to_text()).to_cubin() == module.to_cubin()
