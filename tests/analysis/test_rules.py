from pathlib import Path

import pytest

import sassmith
from examples.remove_bank_conflicts import remove_bank_conflicts
from sassmith.api.analysis import analyze

CASES = Path(__file__).parents[1] / "cases"


def found(module, **launch):
    return [(finding.rule, finding.location.line) for finding in analyze(module, **launch).findings]


def edited(name, directory, *replacements):
    text = (CASES / name).read_text()
    for old, new in replacements:
        assert old in text
        text = text.replace(old, new)
    (directory / name).write_text(text)
    return directory / name


def test_bank_conflicts_are_found_and_go_with_the_edit_that_removes_them(build):
    module = build("outer_product")
    assert found(module) == [("bank-conflict", 14)]
    assert found(module.with_kernels(map(remove_bank_conflicts, module.kernels))) == []


@pytest.mark.parametrize("launch", [{}, {"threads": 128}, {"threads": 128, "blocks_per_sm": 1}])
def test_serial_chains_are_found_and_go_when_ptxas_gets_the_registers(build, launch):
    assert found(build("chains"), **launch) == [("serial-chains", 14)]
    assert found(build("chains", "-maxrregcount=128"), **launch) == []


def test_serial_chains_warn_only_in_a_launch_that_they_slow(build):
    def severities(**launch):
        return [finding.severity for finding in analyze(build("chains"), threads=128, **launch).findings]

    assert severities(blocks_per_sm=1) == ["warning"]
    assert severities() == ["note"]
    assert severities(blocks_per_sm=16) == []


def test_the_launch_bounds_that_serial_chains_suggests_work(build, tmp_path):
    (finding,) = analyze(build("chains"), threads=128, blocks_per_sm=1).findings
    bounds = finding.help.split("`")[-2]
    fixed = edited("chains.cu", tmp_path, ("void chains", f"void {bounds} chains"))
    assert found(build(fixed), blocks_per_sm=1) == []


def test_one_long_chain_is_not_blamed_on_its_order(kernel_of):
    module = kernel_of("again:\n" + "FFMA R0, R0, R0, R3 ;\n" * 40 + "@P0 BRA `(again) ;")
    analysis = analyze(module, threads=128, blocks_per_sm=1)
    assert (analysis.kernels[0].bound, analysis.findings) == ("dependency chain", ())


def test_a_loop_that_is_mostly_its_branch_has_no_chains_to_interleave(kernel_of):
    assert (
        found(kernel_of("again:\nFADD R0, R0, R0 ;\n@P0 BRA `(again) ;"), threads=32, blocks_per_sm=1) == []
    )


def test_bunched_loads_are_found_and_go_when_they_alternate(build):
    module = build("load_mma", target="sm_75")
    assert sorted(found(module)) == [("bunched-loads", 16), ("redundant-move", 11)]
    lines = module.to_text().splitlines()
    loads = [line for line in lines if "LDG" in line and ".loc(1:16)" in line]
    lines = [line for line in lines if line not in loads[1:]]
    for load, product in zip(loads[1:], [line for line in lines if "HMMA" in line][4::4], strict=True):
        lines.insert(lines.index(product), load)
    assert found(sassmith.parse("\n".join(lines))) == [("redundant-move", 11)]


@pytest.mark.parametrize("target", ["sm_75", "sm_90"])
@pytest.mark.parametrize("threads", [None, 32, 1024])
def test_a_table_lookup_waits_for_memory_and_its_chains_are_not_blamed(build, target, threads):
    analysis = analyze(build("table_lookup", target=target), threads=threads)
    assert (analysis.kernels[0].bound, analysis.findings) == ("memory latency", ())


def test_each_waste_is_found_on_its_line_and_spills_rank_by_loop_depth(build):
    findings = analyze(build("waste")).findings
    assert {(each.kernel, each.rule, each.location.line) for each in findings if each.rule != "spill"} == {
        ("double_literal", "accidental-fp64", 9),
        ("signed_divide", "signed-division", 13),
    }
    inner, outer = (each for each in findings if each.rule == "spill")
    assert inner.location.line == 24
    assert "depth 1" in inner.message
    assert "outside loops" in outer.message
    assert [each.share for each in findings] == sorted((each.share for each in findings), reverse=True)


def test_a_debug_build_is_named_first_and_shows_the_round_trip(build):
    rules = found(build("waste", "-G").select("round_trip"))
    assert rules[0] == ("debug-build", 3)
    assert ("redundant-conversion", 4) in rules
    assert "accidental-fp64" not in dict(rules)
    assert ("accidental-fp64", 9) in found(build("waste", "-G").select("double_literal"))


def test_fixed_waste_has_no_findings(build, tmp_path):
    fixes = [("double position", "float position"), ("0.1;", "0.1f;"), ("__maxnreg__(32) ", "")]
    fixed = edited("waste.cu", tmp_path, *fixes, ("int slot = (int)", "unsigned slot = (unsigned)"))
    assert {rule for rule, _ in found(build(fixed))} <= {"bank-conflict"}
    assert "redundant-conversion" not in dict(found(build(fixed, "-G").select("round_trip")))


def test_spills_are_found_without_the_compilers_marks(build):
    module = build("waste").select("spills")
    unmarked = sassmith.parse(module.to_text().replace(" .spill", ""))
    assert analyze(unmarked).kernels[0].spills == analyze(module).kernels[0].spills > 100


def test_the_moves_of_an_unoptimised_build_are_counted(compile_case):
    analysis = analyze(sassmith.load(compile_case("three_fma.ptx", "sm_90", "-Xptxas", "-O0")))
    assert [(each.rule, len(each.offsets)) for each in analysis.findings[1:]] == [("redundant-move", 3)]
    assert analysis.findings[0].rule == "debug-build"


def test_equal_vectors_before_wide_stores_are_found(build):
    _, finding = analyze(build("wide_stores", target="sm_86")).findings  # its rows meet in banks too
    assert (finding.rule, len(finding.offsets)) == ("repeated-vector", 12)


def test_a_copy_is_redundant_only_if_its_source_is_not_needed_again(kernel_of):
    copies = (
        "LDS.128 R4, [RZ] ;\n"
        + "".join(f"MOV R{8 + n}, R{7 - n} ;\n" for n in range(4))
        + "STS.128 [RZ], R8 ;\n"
    )
    assert found(kernel_of(copies)) == [("redundant-move", 5)]
    assert found(kernel_of(copies + "STS.128 [RZ+0x10], R4 ;")) == []


@pytest.mark.parametrize("target", ["sm_75", "sm_90"])
def test_arithmetic_idioms_are_told_from_their_look_alikes(build, target):
    analysis = analyze(build("idioms", target=target))
    for kernel in analysis.kernels:
        rules = {each.rule for each in analysis.findings if each.kernel == kernel.name} - {"bank-conflict"}
        expected = set() if kernel.name.startswith("fine") else {"-".join(kernel.name.split("_")[:2])}
        assert rules == expected, kernel.name


def test_wgmmas_that_are_each_waited_for_are_found(build):
    assert found(build("wgmma", "-DWAIT_EACH", target="sm_90a")) == [("serialised-wgmma", 13)]
    assert found(build("wgmma", "-DTOUCH", target="sm_90a")) == [("serialised-wgmma", 15)]
    pipelined = analyze(build("wgmma", target="sm_90a"))
    assert (pipelined.findings, pipelined.kernels[0].bound) == ((), "pipe")


def test_a_well_tuned_kernel_gets_few_findings(build):
    assert {rule for rule, _ in found(build("sgemm"))} <= {"bank-conflict"}


SMALL_GRID = {"threads": 256, "blocks_per_sm": 1}
COUNTED = "IADD3 R9, R9, -0x1, RZ ;\nISETP.NE.AND P0, PT, R9, RZ, PT ;\n@P0 BRA `(again) ;"
WALK = "again:\nLDG.E R0, desc[UR4][R2.64] ;\nIADD3 R2, R2, 0x400, RZ ;\nFADD R4, R4, R0 ;\n"


def remedies(module, **launch):
    helps = (each.help for each in analyze(module, **launch).findings if "--passes" in each.help)
    return sorted(each.split("'")[1] for each in helps)


def test_the_loops_of_the_example_get_the_passes_that_help_them(build):
    module = build(CASES.parents[1] / "examples" / "loops.cu")
    assert remedies(module.select("nearest"), **SMALL_GRID) == ["pipeline(loop=0)", "unroll(8, loop=0)"]
    assert "flatten(loop=0)" in remedies(module.select("soft_cap"), **SMALL_GRID)


def test_without_a_small_grid_the_passes_are_only_named_in_a_note(build):
    analysis = analyze(build(CASES.parents[1] / "examples" / "loops.cu").select("spectrum"))
    assert not any("--passes" in each.help for each in analysis.findings)
    assert any("unroll(8, loop=0) or pipeline(loop=0)" in note for note in analysis.kernels[0].notes)


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        (WALK + COUNTED, ["pipeline(loop=0)", "unroll(16, loop=0)"]),
        (WALK + "STG.E desc[UR4][R6.64], R4 ;\n" + COUNTED, []),
        (WALK + "BAR.SYNC 0x0 ;\n" + COUNTED, []),
        (WALK + "FSETP.LT.AND P0, PT, R4, 1, PT ;\n@P0 BRA `(again) ;", []),
        ("again:\nLDG.E.64 R2, desc[UR4][R2.64] ;\n" + COUNTED, []),
        (WALK.replace("0x400", "0x0") + COUNTED, ["pipeline(loop=0)", "unroll(16, loop=0)"]),
    ],
    ids=["walk", "store", "barrier", "no counter", "pointer chase", "hits L1"],
)
def test_only_iterations_that_can_overlap_are_unrolled_or_pipelined(kernel_of, body, expected):
    assert remedies(kernel_of(body), **SMALL_GRID) == expected


@pytest.mark.parametrize(
    ("source", "arm", "expected"),
    [
        ("SR_TID.X", "FMUL R4, R4, R4", True),
        ("SR_CTAID.X", "FMUL R4, R4, R4", False),
        ("SR_TID.X", "STS [RZ], R4", False),
        ("SR_TID.X", " ;\n".join(["FMUL R4, R4, R4"] * 40), False),
    ],
    ids=["divergent", "uniform", "store", "long"],
)
def test_only_short_divergent_arithmetic_is_flattened(kernel_of, source, arm, expected):
    body = (
        f"S2R R1, {source} ;\nMOV R9, 0x40 ;\nISETP.LT.AND P1, PT, R1, 0x5, PT ;\n"
        f"again:\nBSSY B0, `(after) ;\n@P1 BRA `(join) ;\n{arm} ;\njoin:\nBSYNC B0 ;\nafter:\n{COUNTED}"
    )
    assert ("flatten(loop=0)" in remedies(kernel_of(body), **SMALL_GRID)) == expected
