"""From sm_100 on, a cubin holds its code a second time, in sections that go when anything changes."""

from dataclasses import replace

import pytest

import sassmith
from sassmith import toolkit
from sassmith.binary.dialect import is_described
from sassmith.binary.elf import read_elf, write_elf
from sassmith.targets import TARGETS
from sassmith.targets.gpus import DISTINCT_TARGETS
from tools.fuzz.packing import cuasm_of, fatbin_of, run

EDIT = "    [B------:R-:W-:Y:S15]  NOP ;\n"


def with_first_kernel_edited(module):
    head, bracket, rest = module.to_text().partition("    [B")
    return sassmith.parse(head + EDIT + bracket + rest)


def stale(module):
    return [finding.kernel for finding in sassmith.check(module) if finding.rule == "stale-description"]


@pytest.fixture
def cubin(compile_case):
    return compile_case("calls.cu", "sm_120", "-lineinfo")


def test_sections_that_share_their_bytes_come_back_the_same(cubin):
    text = sassmith.load(cubin).to_text()
    assert "same_as=.nv.constant4" in text
    assert sassmith.parse(text).to_cubin() == cubin


def test_a_modifier_that_reads_like_a_constant_bank_keeps_its_case():
    line = "CCTL.E.C.LDCU.IV.DEEP [UR4]"
    for written in (line, line.lower()):
        assert line in sassmith.parse(f".target sm_120\n.kernel k\n{written} ;\nEXIT ;").to_text()


def test_only_an_edited_kernel_is_reported_as_stale(cubin, inspect):
    module = sassmith.load(cubin)
    edited = with_first_kernel_edited(module)
    assert stale(module) == stale(sassmith.parse(module.to_text())) == []
    assert stale(edited) == [module.kernels[0].name]
    assert inspect(edited.to_cubin(), "nvdisasm", "-c").count("NOP") >= 1


def described(cubin):
    return b".nv.capmerc" in cubin or b".nv.merc" in cubin


@pytest.mark.parametrize("options", [("sm_100",), ("sm_120", "-lineinfo"), ("sm_120", "-G")], ids=str)
def test_an_edited_cubin_has_no_second_description_and_is_otherwise_whole(compile_case, inspect, options):
    original = compile_case("calls.cu", *options)
    edited = with_first_kernel_edited(sassmith.load(original)).to_cubin(check=False)
    assert described(original)
    assert not described(edited)
    assert inspect(edited, "nvdisasm", "-c").count("EXIT") == inspect(original, "nvdisasm", "-c").count(
        "EXIT"
    )
    assert inspect(edited, "cuobjdump", "-res-usage") == inspect(original, "cuobjdump", "-res-usage")
    assert sassmith.parse(sassmith.load(edited).to_text()).to_cubin(check=False) == edited


def test_an_edit_survives_nvlink_which_would_rebuild_the_code_from_a_description(compile_case):
    one, other = (compile_case(name, "sm_120", "-rdc=true") for name in ("three_fma.ptx", "encodings.cu"))
    files = {"a.cubin": with_first_kernel_edited(sassmith.load(one)).to_cubin(), "b.cubin": other}
    nvlink = toolkit.find_tool("nvcc").with_name("nvlink")
    linked = run(nvlink, "-arch=sm_120", *files, "-o", "out", files=files, output="out")
    assert not described(files["a.cubin"])
    assert EDIT in sassmith.load(linked, kernel="three_fma").to_text()


def test_a_fatbin_says_of_a_patched_cubin_what_fatbinary_would(cubin):
    edited = with_first_kernel_edited(sassmith.load(cubin)).to_cubin()
    before, after = (fatbin_of({"sm_120": each}) for each in (cubin, edited))
    assert sassmith.patch(before, edited).data == after
    assert sassmith.patch(after, cubin).data == before


def test_a_kernel_written_from_nothing_claims_no_description():
    assert not is_described(sassmith.parse(".target sm_120\n.kernel k\nEXIT ;").to_cubin())


def test_a_cuasm_file_loses_it_since_it_does_not_tell_of_edits(compile_case):
    assert not described(sassmith.parse(cuasm_of(compile_case("encodings.cu", "sm_120"))).to_cubin())


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (".kernel divide\n", ".kernel divide\n.max_threads 64, 1, 1\n"),
        ("%d", "%x"),
        (".described_code", "//"),
    ],
)
def test_it_is_dropped_when_anything_else_that_it_describes_changes(cubin, old, new):
    if old == "%d":
        old, new = old.encode().hex(), new.encode().hex()
    text = sassmith.load(cubin).to_text()
    assert old in text
    assert not described(sassmith.parse(text.replace(old, new)).to_cubin())


def test_a_patch_keeps_it_only_if_the_kernel_is_as_it_was(cubin):
    one = sassmith.load(cubin, kernel="divide")
    assert sassmith.patch(cubin, one.to_cubin()).data == cubin
    assert not described(sassmith.patch(cubin, with_first_kernel_edited(one).to_cubin()).data)


def test_a_patch_drops_it_for_a_kernel_from_another_build():
    kernel = 'extern "C" __global__ void {}(int* out) {{ *out = {}; }}'
    both = toolkit.compile_source(kernel.format("a", 1) + kernel.format("b", 2), "sm_120", ())
    assert not described(
        sassmith.patch(both, toolkit.compile_source(kernel.format("a", 3), "sm_120", ())).data
    )


def test_a_patch_drops_it_for_code_that_another_tool_changed():
    cubin = toolkit.compile_source("__global__ void k(int* out) { *out = 0x12345678; }", "sm_120", ())
    changed = cubin.replace(bytes.fromhex("78563412"), bytes.fromhex("79563412"), 1)
    patched = sassmith.patch(cubin, changed).data
    assert not described(patched)
    assert sassmith.load(patched).kernels[0].instructions == sassmith.load(changed).kernels[0].instructions
    assert sassmith.load(patched).kernels[0].instructions != sassmith.load(cubin).kernels[0].instructions


def test_an_edit_is_not_reported_where_there_is_no_second_description(compile_case):
    assert stale(with_first_kernel_edited(sassmith.load(compile_case("calls.cu", "sm_90")))) == []


def test_it_is_dropped_with_the_kernels_that_it_describes(cubin, inspect):
    one = sassmith.load(cubin).select("jump_table")
    assert b".nv.capmerc" in cubin
    assert b".nv.capmerc" not in one.to_cubin()
    assert stale(with_first_kernel_edited(one)) == []
    assert "jump_table" in inspect(one.to_cubin(), "nvdisasm")


@pytest.mark.parametrize("target", sorted(set(TARGETS) - set(DISTINCT_TARGETS)))
def test_a_target_that_shares_a_table_assembles_under_its_own_name(target):
    cubin = sassmith.parse(f".target {target}\n.kernel k\nEXIT ;").to_cubin()
    assert sassmith.load(cubin).target == target.removesuffix("f")


def test_a_target_with_no_table_is_refused_by_name(compile_case):
    elf = read_elf(compile_case("three_fma.ptx", "sm_75"))
    kepler = replace(elf, header=replace(elf.header, flags=elf.header.flags & ~0xFF00 | 30 << 8))
    with pytest.raises(sassmith.SassmithError, match="no instruction table for sm_30"):
        sassmith.load(write_elf(kepler))
