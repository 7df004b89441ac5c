"""Kernels from nothing."""

import re
from pathlib import Path

import pytest

import sassmith
from sassmith.binary.attributes import Attribute
from sassmith.isa.control import Control
from sassmith.isa.syntax import parse_operation
from sassmith.program.instruction import Instruction, SourceLine
from sassmith.program.kernel import Kernel, Parameter, Program
from sassmith.targets.gpus import DISTINCT_TARGETS

TWO_KERNELS = """
.kernel first
.param u8 flag
.param u64 data
.shared 4096
.max_threads 128
again:
    LDC.64 R6, param[data] ;
    BAR.SYNC 0x0 ;
    @P0 BRA `(again) ;
    EXIT ;
.kernel second
    [B------:R-:W-:-:S05]  EXIT ;
"""


@pytest.mark.parametrize("target", DISTINCT_TARGETS)
def test_nvidias_tools_read_kernels_written_from_nothing(inspect, target):
    cubin = sassmith.parse(f".target {target}{TWO_KERNELS}").to_cubin()
    listing = inspect(cubin, "nvdisasm")
    number = int(target.strip("sm_a"))
    shared, data = (5120, 0x388) if number >= 100 else (5120, 0x218) if number == 90 else (4096, 0x168)
    data, registers = (0x148, 8) if number < 70 else (data, 10)
    assert re.search(rf"\.target\s+{target}\n|EF_CUDA_SM{number} ", listing)
    assert f"LDC.64 R6, c[0x0][{data:#x}]" in listing
    usage = inspect(cubin, "cuobjdump", "-res-usage")
    assert re.search(
        rf"first:\s+REG:{registers} STACK:0 SHARED:{shared} LOCAL:0 CONSTANT\[0\]:{data + 8}", usage
    )
    assert "second" in inspect(cubin, "cuobjdump", "-elf")
    assert sassmith.parse(sassmith.load(cubin).to_text()).to_cubin() == cubin


@pytest.mark.parametrize("target", DISTINCT_TARGETS)
def test_a_kernel_without_its_container_gets_the_attributes_that_ptxas_gave_it(compile_case, inspect, target):
    def attributes(cubin):
        info = inspect(cubin, "cuobjdump", "-elf").split("\n.nv.info.sgemm")[1].split("\n\n.")[0]
        return sorted(
            re.sub(r"(?s)(PARAM_CBANK.*Value:\s+)\w+", r"\1", each).strip()
            for each in re.split("<0x.*>", info)
            if "CRS_STACK" not in each  # before Volta, ptxas knows that this loop never diverges
        )

    cubin = compile_case("sgemm.cu", target)
    text = sassmith.load(cubin).to_text().split("\n.elf")[0]
    bare = re.sub(r"(?m)^\.(api_version|isa_version|max_registers|sparse|workaround).*", "", text)
    assert attributes(sassmith.parse(bare).to_cubin()) == attributes(cubin)


@pytest.mark.parametrize(("target", "places"), [("sm_80", [0x160, 0x180]), ("sm_90", [0x210, 0x240])])
def test_a_structure_is_aligned_in_the_bank(target, places):
    text = sassmith.parse(
        f".target {target}\n.kernel k\n.param u64 a\n.param b8[128] map align=64\nEXIT;"
    ).to_text()
    assert [int(place, 16) for place in re.findall(r"// c\[0x0\]\[(\w+)\]", text)] == places


def test_a_cluster_size_is_recorded(inspect):
    cubin = sassmith.parse(".target sm_90\n.kernel k\n.cluster 2\n[B------:R-:W-:-:S05] EXIT;").to_cubin()
    assert re.search(
        r"CTA_PER_CLUSTER\s+Format:\s+\w+\s+Value:\s+0x2 0x1 0x1", inspect(cubin, "cuobjdump", "-elf")
    )


def test_a_kernel_is_built_from_values_with_its_source_lines(inspect):
    instructions = tuple(
        Instruction(parse_operation(text), Control(stall=4), source=SourceLine("build.py", line))
        for line, text in enumerate(["FFMA R0, R1, R2, R3", "EXIT"], 7)
    )
    kernel = Kernel(
        "k", instructions, (Parameter("data", "u64"),), attributes=(Attribute.named("max_threads", 64),)
    )
    module = sassmith.Module(Program("sm_90", (kernel,)))
    listing = inspect(module.to_cubin(), "nvdisasm", "-c", "-g")
    assert re.findall(r'build.py", line (\d+)\s+/\*\w+\*/\s+(\w+)', listing) == [("7", "FFMA"), ("8", "EXIT")]
    assert re.findall(r"\*/\s+(\w+)", listing) == ["FFMA", "EXIT", "BRA", *["NOP"] * 13]
    assert sassmith.parse(module.to_text()).to_cubin() == module.to_cubin()


def test_the_manuals_example_assembles(inspect):
    example = (Path(__file__).parents[2] / "docs/text-format.md").read_text().split("```")[1]
    assert "LDC R5, c[0x0][0x218]" in inspect(sassmith.parse(example).to_cubin(), "nvdisasm")


def test_large_parameters_came_with_volta():
    text = ".kernel k\n.param b8[5000] table\nEXIT ;"
    assert sassmith.parse(text, arch="sm_75").to_cubin()
    with pytest.raises(sassmith.SassmithError, match="more than 4352 bytes of parameters"):
        sassmith.parse(text, arch="sm_61").to_cubin()
