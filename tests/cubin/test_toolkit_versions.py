"""Cubins of older and newer toolkits than the `cuda` extra's."""

import re
from dataclasses import replace

import pytest

import sassmith
from sassmith.binary.elf import read_elf, write_elf
from tools.corpus.cases import CASES
from tools.toolkits import NEWEST

needs_newest = pytest.mark.skipif(not NEWEST.exists(), reason=f"needs `make {NEWEST.name}`")


def lifted_whole(cubin):
    """The cubin's text, provided that it gives the cubin back and that all its code is known and can move."""
    module = sassmith.load(cubin)
    assert [kernel.pinned for kernel in module.kernels if kernel.pinned] == []
    text = module.to_text()
    assert ".raw" not in text
    assert sassmith.parse(text).to_cubin(check=False) == cubin
    return text


def with_nops(text, count):
    """The cubin with NOPs before each kernel's first instruction."""
    nops = "    [B------:R-:W-:-:S01]  NOP ;\n" * count
    return sassmith.parse(re.sub(r"(?ms)(^\.kernel .*?^)(?= +\[B)", rf"\1{nops}", text)).to_cubin(check=False)


def test_a_frame_entry_padded_as_by_cuda_11_1_follows_its_code(inspect):
    text = lifted_whole((CASES / "faults/old_frame_table.cubin").read_bytes())
    grown = with_nops(text, 8)
    assert re.search(r"address_range:\s+0x180\b", inspect(grown, "cuobjdump", "-elf"))
    assert "overhang=4" in lifted_whole(grown)


@needs_newest
@pytest.mark.parametrize("target", ["sm_80", "sm_120"])
@pytest.mark.parametrize("options", [("-G",), ("-lineinfo",)], ids=" ".join)
@pytest.mark.parametrize("name", ["calls.cu", "three_fma.ptx"])
def test_the_newest_toolkits_cubins_round_trip_and_can_move(inspect, name, options, target):
    text = lifted_whole(NEWEST.compile_file(CASES / name, target, options))
    grown = with_nops(text, 3)
    assert "NOP" in inspect(grown, "nvdisasm", "-c", "-g")
    lifted_whole(grown)


@needs_newest
def test_a_line_sequence_with_no_rows_is_kept_when_kernels_are_selected():
    cubin = NEWEST.compile_file(CASES / "three_fma.ptx", "sm_120", ["-lineinfo"])
    assert '.sequence ""' in sassmith.load(cubin).select("three_fma").to_text()


@needs_newest
def test_reserved_shared_memory_may_take_no_room_in_the_second_description(tmp_path):
    source = tmp_path / "tensor_memory.cu"
    source.write_text(
        "__global__ void k(unsigned place) {"
        'asm volatile("tcgen05.alloc.cta_group::1.sync.aligned.shared::cta.b32 [%0], 32;" ::"r"(place)); }'
    )
    assert ".nv.merc.nv.shared.reserved.0 space" in lifted_whole(NEWEST.compile_file(source, "sm_100a"))


@needs_newest
def test_a_stack_of_unknown_size_may_be_used_without_a_frame(tmp_path):
    source = tmp_path / "alloca.cu"
    source.write_text(
        "__global__ void k(unsigned long long size, int* out) {"
        '    asm volatile("{ .reg .b64 p; alloca.u64 p, %1, 16; st.local.b32 [p], 1; mov.b64 p, 64;"'
        '                 "ld.local.b32 %0, [p]; }" : "=r"(*out) : "l"(size)); }'
    )
    module = sassmith.load(NEWEST.compile_file(source, "sm_120"))
    assert {each.severity for each in sassmith.check(module) if each.rule == "no-stack"} == {"warning"}


def test_the_flag_that_cuda_8_sets_for_pascal_is_no_suffix():
    elf = read_elf(sassmith.parse(".target sm_61\n.kernel k\nEXIT ;").to_cubin())
    cubin = write_elf(replace(elf, header=replace(elf.header, flags=0x3D0D3D)))
    assert ".target sm_61\n" in lifted_whole(cubin)
