"""Portable operations and the launch's values in the text."""

import numpy as np
import pytest

import sassmith
from sassmith import emulator
from sassmith.builder import UP, UR, Builder, P, R, build
from sassmith.targets import load_target
from sassmith.targets.gpus import DISTINCT_TARGETS

HEAD = ".kernel k\n.param u64 out\n.reg x, y\n.reg.64 at\n.pred p\n"


@pytest.mark.parametrize("target", DISTINCT_TARGETS)
def test_one_text_runs_on_every_target_and_prints_as_instructions(target):
    lines = """
        S2R x, SR_TID.X ;
        mad_wide.u32 at, x, 4, param[out] ;
    again: mad.u32 x, launch[gridDim.y], launch[blockDim.x], x ;
        lt.u32 p, x, 100 ;
        @p BRA `(again) ;
        and.u32 y, x, 1 ;
        ne.u32 p, y, 0 ;
        @p div.u32 x, x, 7 ;
        convert.f32.u32 y, x ;
        div.f32 y, 1, y ;
        @!p div.f32 y, y, 3.5 ;
        store.global.f32 [at], y ;
        EXIT ;"""
    module = sassmith.parse(f".target {target}\n{HEAD}{lines}")
    out = np.zeros(32, "f4")
    emulator.load(module).kernel().launch(out, grid=(1, 2), block=32)
    x = np.arange(32) + 128
    assert out.tolist() == np.where(x % 2, 1 / (x // 7).astype("f4"), 1 / x.astype("f4") / 3.5).tolist()
    assert sassmith.parse(module.to_text()).to_cubin() == module.to_cubin()


def test_a_launchs_value_is_an_operand_of_any_instruction_and_a_register_may_have_its_name():
    text = ".target sm_120\n.kernel k\nLDCU.64 UR4, launch[descriptor] ;\n"
    text += ".kernel l\n.reg launch[2]\nMOV launch[1], RZ ;"
    first, second = (each.instructions[0].operation.operands for each in sassmith.parse(text).kernels)
    assert first[1].offset == load_target("sm_120").constants.descriptor
    assert str(second[1]) == "RZ"


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("add.u33 x, x, y", r"7:1: error: there is no operation add.u33(?s:.*)add.u32"),
        ("add.u32 x, y", "add.u32 takes 3 operands"),
        ("add.u32 x, y, 0.5", "7:15: error: 0.5 is not an integer"),
        ("add.f32 x, y, 0x3f800000", "write its value in decimal"),
        ("add.u32 RZ, x, y", "needs a register of its own"),
        ("lt.u32 x, x, y", "7:8: error: this operand of lt.u32 is a predicate"),
        ("add.u64 at, x, at", "x has only 32"),
        ("add.u64 x, at, at", "x has only 32"),
        ("load.global.u32 x, [y]", "y has only 32"),
        ("[B------:R-:W-:-:S01] add.u32 x, x, y", "takes no control code"),
        ("MOV x, launch[descriptor]", "7:15: error: a launch on sm_75 has no value descriptor"),
    ],
)
def test_a_mistake_is_reported_at_its_line(line, message):
    with pytest.raises(sassmith.SassmithError, match=message):
        sassmith.parse(f".target sm_75\n{HEAD}{line} ;\nEXIT ;").to_cubin()


@pytest.mark.parametrize(
    ("target", "written", "meant"),
    [
        ("sm_120", "IADD3 R0, R1, R2, R3", "IADD3 R0, PT, PT, R1, R2, R3"),
        ("sm_120", "IADD3 R0, P0, R1, R2, R3", "IADD3 R0, P0, PT, R1, R2, R3"),
        ("sm_120", "IADD3.X R0, R1, R2, R3, P0, P1", "IADD3.X R0, PT, PT, R1, R2, R3, P0, P1"),
        ("sm_100", "UIADD3 UR4, UP0, UR5, 0x1, UR6", "UIADD3 UR4, UP0, UPT, UR5, 0x1, UR6"),
        ("sm_75", "LDG.E.U8 R0, [R2]", "LDG.E.U8.SYS R0, [R2]"),
        ("sm_90", "IADD3 R0, R1, R2, R3", "IADD3 R0, R1, R2, R3"),
    ],
)
def test_what_only_some_targets_show_may_be_left_out(target, written, meant):
    name, operands = written.split(" ", 1)
    k = Builder("k", target)
    files = {"R": R, "P": P, "UR": UR, "UP": UP}
    k[name](
        *(files[each[:-1]][int(each[-1])] if each[:-1] in files else each for each in operands.split(", "))
    )
    for module in (sassmith.parse(f".target {target}\n.kernel k\n    {written} ;"), build(k)):
        assert str(module.kernels[0].instructions[0].operation) == meant
