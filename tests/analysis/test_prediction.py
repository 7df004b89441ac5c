import random

import pytest

import sassmith
from benchmarks import occupancy, source_lines
from sassmith import SassmithError
from sassmith.api.analysis import analyze

FFMAS = "".join(f"FFMA R{n}, R{n}, R{n ^ 1 | 32}, R{n} ;\n" for n in range(2, 26)) * 3
CHASE = "LDG.E.64 R2, desc[UR4][R2.64] ;\n"


def loop_of(body):
    return f"again:\n{body}@P0 BRA `(again) ;"


@pytest.mark.parametrize(
    ("body", "blocks", "bound", "cycles"),
    [
        (FFMAS, 4, "issue", 73),
        ("".join(f"MUFU.EX2 R{n}, R20 ;\n" for n in range(2, 10)), 4, "pipe", 64),
        ("".join(f"FFMA R{n}, R{n + 40}, R{n + 80}, R{n} ;\n" for n in range(2, 34, 2)), 2, "banks", 48),
        ("FADD R0, R0, R0 ;\n" * 50, 1, "dependency chain", 210),
        (CHASE, 1, "memory latency", 280),
    ],
)
def test_the_bound_is_named(kernel_of, body, blocks, bound, cycles):
    (loop,) = analyze(kernel_of(loop_of(body)), threads=128, blocks_per_sm=blocks).kernels[0].loops
    assert (loop.bound, loop.cycles) == (bound, pytest.approx(cycles, rel=0.12))


def test_loads_take_as_long_as_the_memory_that_serves_them(kernel_of):
    kernels = [analyze(kernel_of(loop_of(CHASE)), memory=level).kernels[0] for level in ("l1", "L2", "DRAM")]
    assert [kernel.loops[0].cycles_alone for kernel in kernels] == pytest.approx([34, 273, 678], abs=12)


def test_the_critical_chain_is_the_longest_and_the_wait_is_charged_to_its_reader(kernel_of):
    body = "MUFU.EX2 R2, R0 ;\nFADD R4, R4, R4 ;\nFADD R4, R4, R4 ;\nFMUL R3, R2, R2 ;\nFADD R0, R3, R4 ;\n"
    (kernel,) = analyze(kernel_of(loop_of(body)), threads=32, blocks_per_sm=1).kernels
    assert (kernel.loops[0].chain, kernel.loops[0].chain_cycles) == ((0x0, 0x30, 0x40), 21)
    assert max(kernel.instructions, key=lambda each: each.lost.get("scoreboard", 0)).offset == 0x30
    assert sum(each.share for each in kernel.instructions) == pytest.approx(1)


def test_live_registers_follow_their_values(kernel_of):
    body = "LDS.128 R4, [RZ] ;\nFADD R4, R4, R5 ;\nFADD R6, R6, R7 ;\nFADD R4, R4, R6 ;\nSTS [RZ], R4 ;"
    (kernel,) = analyze(kernel_of(body)).kernels
    assert [each.live for each in kernel.instructions] == [4, 4, 3, 2, 1, 0]
    assert (kernel.registers, kernel.live_registers, kernel.free_registers) == (10, 4, 22)


def test_nested_loops_count_apart_and_a_slow_path_lies_aside(kernel_of):
    body = """
        outer: FADD R0, R0, R0 ;
        inner: FMUL R2, R2, R2 ;
        @P2 BRA `(rare) ;
        back: @P0 BRA `(inner) ;
        FADD R3, R3, R3 ;
        @P1 BRA `(outer) ;
        EXIT ;
        rare: FADD R2, R2, R2 ;
        BRA `(back) ;"""
    (kernel,) = analyze(kernel_of(body)).kernels
    assert [(loop.depth, loop.path) for loop in kernel.loops] == [
        (1, (0x0, 0x40, 0x50)),
        (2, (0x10, 0x20, 0x30)),
    ]
    assert kernel.at(0x70).depth == 2


def test_any_flow_of_control_is_divided_into_parts_that_add_up():
    draw = random.Random(0)
    lines = [
        "FADD R0, R0, R2",
        "MOV R2, R0",
        "EXIT",
        "@P0 EXIT",
        "BRA `({})",
        "@P0 BRA `({})",
        "@P1 BRA `({})",
    ]
    for _ in range(150):
        count = draw.randint(1, 12)
        body = "".join(
            f"at{n}: [B------:R-:W-:-:S05] {draw.choice(lines).format(f'at{draw.randrange(count)}')} ;\n"
            for n in range(count)
        )
        (kernel,) = analyze(
            sassmith.parse(f".target sm_90\n.kernel k\n{body}"), threads=32, blocks_per_sm=1
        ).kernels
        offsets = [offset for part in kernel.parts for offset in part.path]
        assert len(offsets) == len(set(offsets)) > 0, body
        assert sum(part.share for part in kernel.parts) == pytest.approx(1, abs=0.001), body


def test_two_calls_make_no_loop_and_a_divisions_slow_path_is_avoided(build):
    kernel = next(each for each in analyze(build("calls")).kernels if each.name == "divide")
    assert any("CALL" in each.text for each in kernel.instructions)
    assert (kernel.loops, "CALL" in kernel.outside_loops.mix) == ((), False)


def test_the_launch_sets_the_occupancy(build):
    def fit(**launch):
        (kernel,) = analyze(build("table_lookup"), **launch).kernels
        return (
            kernel.occupancy.blocks,
            kernel.blocks_per_sm,
            kernel.free_registers,
            kernel.occupancy.limited_by,
        )

    assert fit() == (8, 8, 16, ("warp slots",))
    assert fit(threads=128, shared_memory=60_000) == (3, 3, 152, ("shared memory",))
    assert fit(threads=1024, blocks_per_sm=1) == (2, 1, 48, ("warp slots",))


def test_a_launch_that_cannot_start_is_said_to(build):
    assert "cannot be launched" in " ".join(
        analyze(build("table_lookup"), shared_memory=1 << 20).kernels[0].notes
    )


@pytest.mark.parametrize(
    "launch",
    [{"threads": 0}, {"threads": 1025}, {"shared_memory": -1}, {"blocks_per_sm": 0}, {"memory": "L3"}],
)
def test_an_impossible_launch_is_refused(kernel_of, launch):
    with pytest.raises(SassmithError, match=str(*launch.values())):
        analyze(kernel_of(""), **launch)


def test_lines_agree_with_nvdisasm_through_inlining(compile_case):
    cubin = compile_case("sgemm", "sm_90", "-lineinfo")
    count, wrong = source_lines.disagreements(sassmith.load(cubin), cubin)
    assert count > 1000
    assert wrong == []
    shifted = sassmith.parse(sassmith.load(cubin).to_text().replace(":59)", ":58)"))
    assert len(source_lines.disagreements(shifted, cubin)[1]) >= 1024


def test_lines_travel_with_their_instructions_through_the_optimiser(build):
    original = build("chains")
    optimised = sassmith.optimize(original, threads=128, blocks_per_sm=1)
    assert optimised != original
    assert source_lines.strays(original, optimised) == []
    assert source_lines.disagreements(optimised, optimised.to_cubin())[1] == []
    assert analyze(optimised, blocks_per_sm=1).findings == ()


def test_an_instruction_from_a_toolkit_header_is_blamed_on_the_authors_line(build):
    copy = next(each for each in analyze(build("sgemm")).kernels[0].instructions if "LDGSTS" in each.text)
    assert copy.frames[0].file.endswith("cuda_pipeline_helpers.h")
    assert copy.file.endswith("sgemm.cu")
    assert copy.line in (20, 21)


@pytest.mark.gpu
@pytest.mark.parametrize("case", ["sgemm", "waste", "encodings"])
def test_occupancy_agrees_with_the_driver(compile_case, case):
    rows = list(occupancy.compare(compile_case(case, sassmith.gpu.current_device().target)))
    assert len(rows) > 100
    assert [row for row in rows if row.differs] == []
