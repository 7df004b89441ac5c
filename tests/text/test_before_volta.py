"""Other tools' texts for Fermi, Kepler, Maxwell and Pascal."""

import re
from pathlib import Path

import pytest

import sassmith
from sassmith import SassmithError
from tests.text.test_listings import code, errors
from tools.fuzz.packing import cuasm_of, printed

TEXTS = Path(__file__).parents[1] / "cases" / "texts"
FERMI = """
	code for sm_20
		Function : _Z5scalePf
	/*0000*/     /*0x00005de428004404*/ 	MOV R1, c [0x1] [0x100];
	/*0008*/     /*0x84001c042c000000*/ 	S2R R0, SR_Tid_X;
	/*0010*/     /*0x0000000000000000*/ 	ISETP.GE.AND P0, pt, R0, c [0x0] [0x28], pt;
	/*0018*/     /*0x0000000000000000*/ 	@P0 BRA 0x58;
	/*0020*/     /*0x0000000000000000*/ 	LDSLK P1, R0, [R0];
	/*0028*/     /*0x0000000000000000*/ 	FADD R0, R0, 0x3f800;
	/*0030*/     /*0x0000000000000000*/ 	BAR.RED.POPC RZ, RZ;
	/*0038*/     /*0x0000000000000000*/ 	MOV R4, c [0x0] [0x20];
	/*0040*/     /*0x0000000000000000*/ 	F2F.F64.F32 R2, R0;
	/*0048*/     /*0x0000000000000000*/ 	F2F.F32.F64 R0, R2;
	/*0050*/     /*0x0000000000000000*/ 	ST [R4], R0;
	/*0058*/     /*0x00001de780000000*/ 	EXIT;
"""


def findings(module):
    return [(each.rule, each.offsets, each.location.line) for each in sassmith.analyze(module).findings]


@pytest.fixture(scope="module", params=["sm_35", "sm_61"])
def cubin(request, compile_case):
    return compile_case("calls.cu", request.param)


@pytest.mark.parametrize("tool", ["cuobjdump -sass", "nvdisasm -hex", "nvdisasm"])
def test_a_listing_gives_the_cubins_code(cubin, tool):
    original = sassmith.load(cubin, kernel="divide")
    module = sassmith.parse(printed(cubin, *tool.split(), target=original.target)).select("divide")
    first = tool == "nvdisasm"  # it shows no control codes
    assert [each[first:] for each in code(module.kernels[0])] == [
        each[first:] for each in code(original.kernels[0])
    ]
    assert (module.target, errors(module)) == (original.target, [])


def test_an_edit_that_disagrees_with_the_words_is_an_error(cubin):
    text = printed(cubin, "cuobjdump", "-sass", target=sassmith.load(cubin).target)
    with pytest.raises(SassmithError, match="hexadecimal words of this line say"):
        sassmith.parse(re.sub(r"(FFMA R\d+, )(R\d)", r"\1-\2", text, count=1))


def test_a_cuasm_file_assembles_to_its_cubin(cubin):
    assert sassmith.equiv(sassmith.load(cubin), sassmith.load(sassmith.parse(cuasm_of(cubin)).to_cubin()))


@pytest.mark.parametrize("count", [1, 2])
def test_a_cuasm_files_lists_follow_lines_that_move_pairs_across_control_words(compile_case, count):
    cubin = compile_case("calls.cu", "sm_61")
    nops = "\n[B------:R-:W-:-:S01] NOP ;" * count
    text = cuasm_of(cubin).replace("\n.text.divide:", f"\n.text.divide:{nops}")
    edited = sassmith.load(sassmith.parse(text).to_cubin(), kernel="divide")
    assert sassmith.equiv(sassmith.load(cubin, kernel="divide"), edited)


def test_a_cuasm_file_with_only_code_keeps_its_pair():
    text = sassmith.load(sassmith.load(TEXTS / "pascal_dual_issue.cuasm").to_cubin()).to_text()
    assert ".target sm_61" in text
    assert re.search(r"S00\] +\{ MOV R3, RZ ;\n.*W1:-:S02\] +S2R R5, SR_LANEID ; \}", text)


def test_code_that_only_a_missing_line_leads_to_is_a_part_of_its_own():
    lines = ["/*0110*/ SYNC", "/*0118*/ F2F.F64.F32 R4, R2", "/*0128*/ F2F.F32.F64 R2, R4"]
    module = sassmith.parse("\n".join(lines), arch="sm_52")
    assert [each.name for each in module.kernels] == ["excerpt.0x110", "excerpt.0x118"]
    assert [rule for rule, _, _ in findings(module)] == ["redundant-conversion"]


@pytest.mark.parametrize(
    "text", ["/*0038*/ EXIT;\n/*0040*/ BRA 0x40;\n/*0048*/ NOP;", "/*0020*/ BRA 0x20;\n/*0028*/ NOP;"]
)
def test_keplers_trap_is_read_in_a_control_words_place_or_in_an_excerpts_first(text):
    (kernel,) = sassmith.parse(text, arch="sm_35").kernels
    assert any(each[1:] == ("BRA", [str(at)]) for at, each in enumerate(code(kernel)))


def test_code_that_an_excerpt_jumps_over_is_named():
    module = sassmith.parse("BRA `(.L_x_0)\nFADD R0, R0, R0\n.L_x_0:\nEXIT", arch="sm_52")
    assert "leads to the code on line 2," in module.notes[-1].message


def test_an_excerpt_is_split_only_so_often():
    module = sassmith.parse("EXIT\n" * 100, arch="sm_52")
    assert (len(module.kernels), module.notes[-1].rule) == (17, "unreached")


@pytest.mark.parametrize("text", [FERMI, re.sub(r"/\*0x\w+\*/|code for.*", "", FERMI)])
def test_fermi_gets_findings_at_its_own_addresses_and_no_cycles(text):
    module = sassmith.parse(text)
    assert findings(module) == [("redundant-conversion", (0x40, 0x48), 12)]
    analysis = sassmith.analyze(module)
    assert (analysis.target, analysis.kernels) == ("sm_20", ())
    assert "F2F.F64.F32 R2, R0" in str(analysis)


@pytest.mark.parametrize("verb", [sassmith.check, sassmith.Module.to_text, sassmith.Module.to_cubin])
def test_fermi_is_refused_where_words_or_timing_matter(verb):
    with pytest.raises(SassmithError, match="no tables for sm_20"):
        verb(sassmith.parse(FERMI))


def test_sm_30_has_control_words_but_for_its_padding_and_may_be_followed_by_ptx():
    lines = [
        "code for sm_30",
        "Function : k",
        "/* 0x2202e2c282823307 */",
        *(f"/*{at:04x}*/ FADD R0, R0, R{at // 8};" for at in range(8, 0x28, 8)),
        "/*0028*/ F2F.F64.F32 R2, R0;\n/*0030*/ F2F.F32.F64 R0, R2;\n/*0038*/ EXIT;",
        "/*0040*/ BRA 0x40;\n/*0048*/ NOP;\nFatbin ptx code:\ncall.uni\nret;",
    ]
    module = sassmith.parse("\n".join(lines))
    assert findings(module) == [("redundant-conversion", (0x28, 0x30), 8)]
    assert [each.rule for each in module.notes] == ["no-tables"]
