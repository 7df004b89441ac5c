from pathlib import Path

import numpy as np
import pytest

import sassmith
from sassmith import SassmithError, emulator

SCALE = """# Kernel: scale
<CONSTANT_MAPPING>
    param_out[0] : c[0x0][0x140]
    param_out[1] : c[0x0][0x144]
    param_factor : c[0x0][0x148]
</CONSTANT_MAPPING>
<REGISTER_MAPPING>
    2-3 : out<0-1>
    4-7 ~ tid, factor, product, scratch
</REGISTER_MAPPING>
--:-:1:-:2 S2R tid, SR_TID.X;
<SCHEDULE_BLOCK>
--:-:-:-:1 MOV factor, param_factor;
01:-:-:-:1 XMAD.LO product, tid, factor, RZ, scratch;
--:-:-:-:1 LEA out0.CC, tid, param_out[0], 2;
--:-:-:-:1 LEA.HI.X out1, tid, param_out[1], RZ, 2;
--:-:-:-:1 STG.E.CG.32 [out + 4x<2 * 16>], product; // the second half
</SCHEDULE_BLOCK>
--:-:-:-:5 EXIT;
"""
HEAD = "# Kernel: k\n<REGISTER_MAPPING>\n0-3 : a<00-03>\n8 = x, y\n9-12 ~ t, u[1]\n</REGISTER_MAPPING>\n"


def test_a_source_with_maps_macros_and_a_scheduled_block_runs():
    module = sassmith.parse(SCALE)
    assert (sassmith.check(module), [each.size for each in module.kernels[0].parameters]) == ([], [8, 4])
    out = np.zeros(64, np.uint32)
    emulator.load(module.to_cubin()).kernel("scale").launch(out, np.uint32(0x12345), grid=1, block=32)
    assert out.tolist() == [0] * 32 + [n * 0x12345 for n in range(32)]


def test_the_header_names_the_kernel_and_scoreboards_count_from_one():
    module = sassmith.load(Path(__file__).parents[1] / "cases" / "texts" / "maxas_style.sass")
    (kernel,) = sassmith.load(module.to_cubin()).kernels
    codes = [str(each.control) for each in kernel.instructions[:2]]
    assert (module.target, kernel.name) == ("sm_50", "lane_id")
    assert codes == ["[B------:R-:W0:-:S02]", "[B0-----:R-:W-:-:S05]"]


def test_the_headers_parameters_may_have_remarks():
    head = "# Kernel: k\n# SharedSize: 64\n# Params(2):\n#  0:0x140:8:0 out,\n#  1:0x148:4:0 n // rows\n"
    (kernel,) = sassmith.parse(f"{head}--:-:-:-:5 EXIT;").kernels
    assert ([each.size for each in kernel.parameters], kernel.shared) == ([8, 4], 64)


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        ("12:2:3:Y:d MOV x, a03", "[B-1--4-:R1:W2:Y:S13] MOV R8, R3"),
        ("--:-:-:-:1 MOV32I y, 1.0", "MOV32I R8, 0x3f800000"),
        ("--:-:-:-:1 XMAD.U16.U16.PSL x, a00, a01.H1, RZ", "XMAD.PSL R8, R0, R1.H1, RZ"),
        ("--:-:1:-:1 F2F.F32.F16 x, a00.H0", "F2F.F32.F16 R8, R0"),
        ("--:-:1:-:1 LDS.U x, [a00 + 4x<1 - 3>]", "LDS.U.32 R8, [R0+-0x8]"),
        ("--:1:-:-:1 STS.U.128 [x], a", "STS.128 [R8], R0"),
        ("--:-:1:-:1 LDG.E.CS.32 x, [a]", "LDG.E.CI R8, [R0]"),
        ("--:1:-:-:1 STG.E.CI [a], x", "STG.E.CS [R0], R8"),
        ("-:-:-:-:08 IADD x, -a00, 95", "S09] ISUB R8, 95, R0"),
        ("-:-:D:-:04 LD.E.CI x, [a]", "S00] LD.E R8, [R0]"),
    ],
)
def test_names_codes_and_defaults(written, meant):
    line = sassmith.parse(f"{HEAD}{written};").kernels[0].instructions[0]
    assert f"{line.control} {line.operation}".endswith(meant)


def test_a_name_with_a_tilde_gets_a_register_in_its_bank():
    text = f"{HEAD}--:-:-:-:6 MOV32I u, 1.0;\n--:-:-:-:6 STS [RZ], u;"
    assert sassmith.parse(text).kernels[0].instructions[0].operation.operands[0].index % 4 == 1


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("<CODE>\nunlink 'x';\n</CODE>", "(?s)never runs.*maxas.pl --pre"),
        ("[+ join '', @lines +]", "never runs"),
        ('<INCLUDE file="other.sass"/>', "never runs"),
        ("--:-:-:-:1 MOV x, 4x<$size>;", r"(?s)never runs.*in place of \$size"),
        ("--:-:-:-:1 MOV x, 4x<exit(1)>;", "cannot work out"),
        ("--:-:0:-:1 S2R x, SR_TID.X;", "not a control code"),
        ("--:-:-:-:1 MOV z, x;", "z is not declared"),
        ("<SCHEDULE_BLOCK>\n--:-:-:-:5 EXIT;", "has no end"),
    ],
)
def test_a_faulty_source_is_refused(line, message):
    with pytest.raises(SassmithError, match=message):
        sassmith.parse(HEAD + line)


def test_a_source_is_not_assembled_for_another_family():
    with pytest.raises(SassmithError, match="cannot be for sm_75"):
        sassmith.parse(SCALE, arch="sm_75")
