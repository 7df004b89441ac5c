"""From sm_100 on, a cubin holds its code a second time, in sections that we carry along."""

from dataclasses import replace

import pytest

import sassmith
from sassmith.binary.elf import read_elf, write_elf
from sassmith.isa.table import DISTINCT_TARGETS, TABLE_OF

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


def test_an_edit_is_not_reported_where_there_is_no_second_description(compile_case):
    assert stale(with_first_kernel_edited(sassmith.load(compile_case("calls.cu", "sm_90")))) == []


def test_it_is_dropped_with_the_kernels_that_it_describes(cubin, inspect):
    one = sassmith.load(cubin).select("jump_table")
    assert b".nv.capmerc" in cubin
    assert b".nv.capmerc" not in one.to_cubin()
    assert stale(with_first_kernel_edited(one)) == []
    assert "jump_table" in inspect(one.to_cubin(), "nvdisasm")


@pytest.mark.parametrize("target", sorted(set(TABLE_OF) - set(DISTINCT_TARGETS)))
def test_a_target_that_shares_a_table_assembles_under_its_own_name(target):
    cubin = sassmith.parse(f".target {target}\n.kernel k\nEXIT ;").to_cubin()
    assert sassmith.load(cubin).target == target.removesuffix("f")


def test_a_target_with_no_table_is_refused_by_name(compile_case):
    elf = read_elf(compile_case("three_fma.ptx", "sm_75"))
    pascal = replace(elf, header=replace(elf.header, flags=elf.header.flags & ~0xFF00 | 61 << 8))
    with pytest.raises(sassmith.SassmithError, match="no instruction table for sm_61"):
        sassmith.load(write_elf(pascal))
