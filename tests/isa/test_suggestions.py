import re

import pytest

from sassmith.isa.errors import InstructionError
from sassmith.isa.suggest import types_in
from sassmith.isa.syntax import parse_operation
from sassmith.targets import load_target


def help_for(target, text):
    with pytest.raises(InstructionError) as raised:
        load_target(target).table.encode(parse_operation(text))
    return raised.value.help


@pytest.mark.parametrize(
    ("target", "written", "meant"),
    [
        ("sm_120", "ULDC.64 UR4, c[0x0][0x358]", "LDCU.64"),
        ("sm_90", "LDCU.64 UR4, c[0x0][0x208]", "ULDC.64"),
        ("sm_80", "F2FP.F16.F32.PACK_AB R0, R1, R2", "F2FP.PACK_AB"),
        ("sm_80", "F2FP.BF16.F32.PACK_AB R0, R1, R2", "F2FP.BF16.PACK_AB"),
        ("sm_90", "F2FP.PACK_AB R0, R1, R2", "F2FP.F16.F32.PACK_AB"),
        ("sm_90", "F2FP.BF16.PACK_AB R0, R1, R2", "F2FP.BF16.F32.PACK_AB"),
        ("sm_80", "F2FP.RELU.F16.F32.PACK_AB R0, R1, R2", "F2FP.RELU.PACK_AB"),
        ("sm_90", "RED.E.ADD.STRONG.GPU desc[UR4][R2.64], R0", "REDG.E.ADD.STRONG.GPU"),
        ("sm_80", "I2FP.F32.U32 R0, R1", "I2F.U32"),
        ("sm_80", "VIMNMX.U32 R0, R1, R2, PT", "IMNMX.U32"),
        ("sm_120", "IMNMX R0, R1, R2, PT", "VIMNMX.S32"),
        ("sm_80", "VIADD R0, R1, 0x4", "IADD3 with RZ as its last source"),
        ("sm_120", "MOV R0, c[0x0][0x380]", "LDC"),
        ("sm_75", "LDG.E R0, desc[UR4][R2.64]", "LDG.E with no descriptor, as in [R2]"),
        ("sm_35", "SYNC", "NOP.S"),
        ("sm_52", "NOP.S", "SYNC"),
        ("sm_35", "STG.E [R2], R0", "ST.E"),
        ("sm_52", "LOP3.LUT R0, R1, R2, R3, 0xc0, !PT", "LOP3.LUT without its last operand"),
        ("sm_90", "MOV32I R0, 0x1", "MOV"),
        ("sm_90", "ISCADD R0, R1, R2, 0x2", "LEA"),
        ("sm_90", "SHL R0, R1, 0x1", "SHF.L.U32 with RZ as its last source"),
        ("sm_80", "SHR R0, R1, R2", "SHF.R.S32.HI with the sources RZ, the count and the value"),
        ("sm_75", "LOP32I.XOR R0, R1, 0x1", "LOP3.LUT with RZ, 0x3c and !PT after the two sources"),
    ],
)
def test_another_targets_spelling_is_known(target, written, meant):
    assert help_for(target, written).endswith(f"here, write {meant}")


@pytest.mark.parametrize(
    ("target", "text"), [("sm_52", "HADD2 R0, R1, R2"), ("sm_60", "IDP.4A.S8.S8 R0, R1, R2, R3")]
)
def test_a_gpu_refuses_what_only_its_successor_has(target, text):
    assert "later GPUs" in help_for(target, text)
    assert load_target(f"sm_{int(target[3:]) + 1}").table.takes(parse_operation(text))


def test_no_addition_without_a_carry_is_suggested_for_one_with():
    assert "here, write" not in help_for("sm_90", "IADD R0.CC, R1, R2")


def test_a_long_immediate_before_volta_is_sent_to_the_opcode_that_takes_it():
    assert help_for("sm_52", "FADD R0, R1, 0.1") == "FADD32I takes all 32 bits"


@pytest.mark.parametrize("target", ["sm_80", "sm_120"])
def test_no_suggestion_changes_a_data_type(target):
    lines = [
        "LDS.U8 R0, [R2]",
        "F2F.F16.F32 R0, R2",
        "I2F.U16 R0, R2",
        "IMAD.WIDE.U32 R0, R2, R3, R4",
        "FADD.FTZ R0, R1, R2",
    ]
    lines += [
        "HFMA2.BF16_V2 R0, R1, R2, R3",
        "HMMA.16816.F32.BF16 R0, R4, R8, R0",
        "SHF.R.S32.HI R0, RZ, 0x1, R2",
    ]
    table, guesses = load_target(target).table, 0
    for line in lines:
        name, operands = line.split(" ", 1)
        mnemonic, *modifiers = name.split(".")
        for position in range(len(modifiers) + 1):
            for wrong in ("S32", "U4", "F16", "BF16", "F64", "64", "F61", "FZT", "HO"):
                for rest in (position, position + 1):
                    written = [*modifiers[:position], wrong, *modifiers[rest:]]
                    text = f"{'.'.join([mnemonic, *written])} {operands}"
                    if table.takes(parse_operation(text)):
                        continue
                    advice = help_for(target, text)
                    if guess := re.search(r"did you mean \.(\w+)", advice):
                        assert not types_in([guess[1]]), text
                        guesses += 1
                    if whole := re.search(r"nearest legal set is (\S+)", advice):
                        assert types_in(whole[1].split(".")) == types_in(written), text
                        guesses += 1
    assert guesses > 10
