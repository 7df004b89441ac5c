import io
import re
from pathlib import Path

import pytest

import sassmith
from tests.api.rebuilt import pattern

CASES = Path(__file__).parents[1] / "cases"


@pytest.mark.parametrize("target", ["sm_75", "sm_90"])
def test_literal_code_is_just_what_was_written(target):
    code = sassmith.compile(CASES / "three_fma.ptx", target, literal=True).kernels[0].instructions
    assert [each.operation.mnemonic for each in code][1:5] == ["FFMA", "FFMA", "FFMA", "EXIT"]
    assert str(code[0].operation).endswith(" R1, c[0x0][0x28]")
    assert [each.control.stall for each in code[1:4]] < [4] * 3


def test_literal_code_has_no_filler_and_lists_the_lines_that_gave_none():
    log = io.StringIO()
    module = sassmith.compile(CASES / "table_lookup.cu", "sm_90", literal=True, log=log)
    assert not re.search(r"R2UR|MOV (R\d+), \1\b|LDC.*\[R", module.to_text())
    assert re.search(r"note: PTX line \d+ gave no code: cvta", log.getvalue())


def test_literal_refuses_wgmma(tmp_path):
    instruction = "wgmma.mma_async.sync.aligned.m64n8k16.f32.f16.f16 {a,b,c,d}, x, x, 1, 1, 1, 0, 0;"
    body = ".reg .f32 a,b,c,d; .reg .u64 x;\nwgmma.fence.sync.aligned;\n"
    body += f"{instruction}\nst.global.f32 [x], a;\nret;"
    (source := tmp_path / "k.ptx").write_text(
        f".version 8.0\n.target sm_90a\n.address_size 64\n.entry k() {{\n{body}\n}}"
    )
    with pytest.raises(sassmith.SassmithError, match="use --keep-order"):
        sassmith.compile(source, "sm_90a", literal=True)


@pytest.mark.parametrize(
    ("target", "wanted", "listed"), [("sm_75", "Lmmmm" * 4, 0), ("sm_90", "mmmmL" * 4, 4)]
)
def test_keep_order_alternates_a_load_with_four_mmas(target, wanted, listed):
    log = io.StringIO()
    assert pattern(sassmith.compile(CASES / "load_mma.cu", target, keep_order=True, log=log)) == wanted
    assert log.getvalue().count("could not be put back in its place: ld.global") == listed


@pytest.mark.parametrize("target", ["sm_75", "sm_90"])
def test_keep_order_puts_hoisted_arithmetic_back_into_its_loop(target):
    log = io.StringIO()
    module = sassmith.compile(
        CASES / "faults" / "keep_order_hoisted_address.cu", target, keep_order=True, log=log
    )
    assert re.search(r"\n\.L_x_\d+:\n.*FFMA.*\n.*FFMA.*\n(.*LDC.*\n)?.*IMAD\.WIDE", module.to_text())
    assert "mad.wide" not in log.getvalue()


def test_keep_order_lists_what_stays_outside_its_loop(tmp_path):
    (source := tmp_path / "k.cu").write_text(
        """extern "C" __global__ void k(float* o, int n, float x) { float s = 0, r = 0; int i = 0;
        #pragma unroll 1
        do { asm volatile("mul.rn.f32 %0, %1, %1;" : "=f"(r) : "f"(x)); s = s * s + r; } while (++i < n);
        o[0] = s; o[1] = r; }"""
    )
    sassmith.compile(source, "sm_90", keep_order=True, log=(log := io.StringIO()))
    assert "could not be put back into its loop: mul.rn.f32" in log.getvalue()
