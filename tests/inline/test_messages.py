import sys

import pytest

import sassmith
from sassmith import HazardError, SassmithError
from sassmith.inline.ptxas import compile_with
from sassmith.integrations import Hook

HEADER = """\
__device__ inline unsigned twice(unsigned x, unsigned y) {
    asm(".sass {\\n"
        "  .reg t\\n"
        "  IADD3 t, %0, %1, RZ ;\\n"
        "  LDS.64 %0, [t+%2] ;\\n"
        "}" : "+r"(x) : "r"(y), "n"(8));
    return x;
}
"""
SOURCE = """\
#include "twice.cuh"
__global__ void k(unsigned* x) {
    asm(R"(.sass {
        MOV %0, 0x1 ;
        IADD4 %0, %0, %0, RZ ;
    })" : "=r"(x[9]));
    x[0] = twice(twice(x[0], x[1]), x[2]);
}
"""
KERNEL = """.version 8.0
.target sm_90
.address_size 64
.visible .entry k(.param .u64 data) LIMIT {
    .reg .b32 %r<9>; .reg .b64 %rd<2>;
    ld.param.u64 %rd1, [data];
    ld.global.u32 %r1, [%rd1];
    .sass {
        BODY
    }
    st.global.u32 [%rd1], %r1;
}
"""
FIRST_LINE = 9


def refusal(body, limit=""):
    with pytest.raises(SassmithError) as caught:
        Hook(optimize=False)(KERNEL.replace("BODY", body).replace("LIMIT", limit), "k.ptx")
    return caught.value


def test_each_error_is_given_once_at_its_line_of_the_c_and_with_its_operands_number(tmp_path):
    (tmp_path / "twice.cuh").write_text(HEADER)
    (tmp_path / "k.cu").write_text(SOURCE)
    with pytest.raises(SassmithError) as caught:
        sassmith.compile(tmp_path / "k.cu", "sm_90")
    spelling, width = caught.value.diagnostics
    assert (spelling.location.file, spelling.location.line, spelling.location.column) == (
        str(tmp_path / "k.cu"),
        5,
        9,
    )
    assert "IADD4" in spelling.message
    assert (width.location.file, width.location.line) == (str(tmp_path / "twice.cuh"), 5)
    assert "%0" in width.message


def test_a_hazard_names_both_lines():
    error = refusal("[B------:R-:W-:-:S01] FADD %r2, %r1, %r1 ;\n[B------:R-:W-:-:S05] FMUL %r1, %r2, %r2 ;")
    assert isinstance(error, HazardError)
    (finding,) = error.findings
    assert (finding.rule, finding.location.file, finding.location.line) == (
        "stall-too-short",
        "k.ptx",
        FIRST_LINE + 1,
    )
    assert f"FADD on line {FIRST_LINE} " in finding.message


def test_a_written_code_that_leaves_the_compilers_code_no_way_to_wait_is_a_hazard_of_the_block():
    error = refusal("[B------:R-:W-:-:S01] LDS %r1, [%r1] ;")
    assert isinstance(error, HazardError)
    assert error.findings[0].location.line == FIRST_LINE


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("MOV %r1, R7 ;", "R7 is read before the block writes it"),
        (".reg t; MOV %r1, t ;", "t is read before the block writes it"),
        ("MOV %r1, t ;", "t is not declared"),
        ("MOV %r1, %laneid ;", "%laneid is no operand"),
        ("MOV %r1.hi, RZ ;", "no word .hi"),
        ("MOV R1, RZ ;", "stack pointer"),
        ("UMOV UR4, 0x1 ;", "writes UR4"),
        (".shared 64", "cannot have .shared"),
        (".kernel other", "cannot have .kernel"),
        ("BRA `(nowhere) ;", "nowhere is not defined"),
        ("RET.ABS.NODEC %rd1 0x0 ;", "only to its own labels"),
        ("LDS.64 {%r1, %r2}, [RZ] ; LDS.64 {%r2, %r1}, [RZ] ;", "two different places"),
        (".reg %r1 pin=R8; POPC %r1, %r1 ;", "all that can be declared of an operand"),
        (".reg %rd1 bank=1; POPC %r1, %rd1.lo ;", "has the banks of its place"),
        (".reg %r1 bank=5; POPC %r1, %r1 ;", "from 0 to 1"),
        ("// nothing", "no instruction"),
    ],
)
def test_a_block_that_cannot_be_is_refused(body, message):
    (diagnostic,) = refusal(body).diagnostics
    assert message in diagnostic.message
    assert diagnostic.location.file == "k.ptx"
    assert diagnostic.location.line in (FIRST_LINE - 1, FIRST_LINE)


def test_a_block_is_never_given_more_registers_than_the_limit():
    loads = "".join(f"LDS t[{n}], [%r1+{4 * n}] ;" for n in range(30))
    sums = "".join(f"IADD3 %r1, %r1, t[{n}], RZ ;" for n in range(30))
    assert "does not fit" in str(refusal(f".reg t[30]; {loads}{sums}", ".maxnreg 24"))
    assert "pins need 43" in str(refusal("MOV R40, %r1 ; MOV %r1, R40 ;", ".maxnreg 32"))


def test_a_block_with_no_end_is_refused():
    with pytest.raises(SassmithError, match="no closing brace"):
        Hook()(KERNEL.replace("BODY\n    }", "NOP ;\n// end inline asm"))


def test_an_error_of_ptxas_keeps_its_line():
    with pytest.raises(SassmithError, match=r"k\.ptx:11: error"):
        Hook()(
            KERNEL.replace("LIMIT", "").replace("BODY", "NOP ;").replace("st.global.u32", "st.what.u32"),
            "k.ptx",
        )


def test_text_that_is_no_ptx_is_refused():
    with pytest.raises(SassmithError, match="not PTX"):
        Hook()("__global__ void k() {}")


@pytest.mark.parametrize(
    ("target", "body", "message"),
    [("sm_35", "NOP ;", "sm_50 or later"), ("sm_52", "BRA `(end) ; end:", "cannot branch")],
)
def test_what_an_old_target_cannot_do_is_refused(target, body, message):
    with pytest.raises(SassmithError, match=message):
        compile_with(pytest.fail, KERNEL.replace("BODY", body), target, "k.ptx", sys.stderr)
