import numpy as np
import pytest

import sassmith
from benchmarks import banks
from sassmith import bench
from sassmith.diagnostics import SassmithError, Severity
from sassmith.targets.gpus import DISTINCT_TARGETS, TARGETS


def lines_of(benchmark):
    return [str(each.operation) for each in sassmith.load(benchmark.cubin).kernels[0].instructions]


def loop_of(benchmark):
    lines = lines_of(benchmark)
    first, second = (at for at, line in enumerate(lines) if "SR_CLOCKLO" in line)
    return lines[first + 3 : second - 2]


def test_the_loop_holds_exactly_the_lines_given():
    benchmark = bench.prepare("FFMA R0, R0, R1, R2\n2x FFMA R3, R4, R1, R3", "sm_90", unroll=3)
    assert loop_of(benchmark) == ["FFMA R0, R0, R1, R2", *["FFMA R3, R4, R1, R3"] * 2] * 3


def test_the_longer_loop_differs_only_by_its_copies():
    kernels = [
        sassmith.load(cubin).kernels[0] for cubin in bench.prepare("NOP", "sm_90", unroll=2).stopwatch.cubins
    ]
    short, long = (sum(each.control.stall for each in kernel.instructions) for kernel in kernels)
    assert long - short == 2


def test_written_control_codes_are_kept_and_missing_ones_computed():
    written, computed = bench.prepare("[B------:R-:W-:Y:S09] NOP\nMUFU.EX2 R0, R0", "sm_90").body
    assert str(written.control) == "[B------:R-:W-:Y:S09]"
    assert computed.control.wait == 1 << computed.control.write


def test_the_harness_writes_no_register_of_the_lines_once_the_setup_has_run():
    code = "\n".join(f"IADD3 R{n}, P{n % 6}, R{n}, UR{n}, RZ" for n in range(12))
    benchmark = bench.prepare(code, "sm_90", setup="MOV R0, 0x77", unroll=1)
    lines = lines_of(benchmark)
    harness = set(lines[lines.index("MOV R0, 0x77") + 1 :]) - set(code.splitlines())
    theirs = {f"{file}{n}" for file, count in (("R", 12), ("UR", 12), ("P", 6)) for n in range(count)}
    assert not theirs & {word.strip("@,") for line in harness for word in line.split()}


@pytest.mark.parametrize("target", [each for each in DISTINCT_TARGETS if not TARGETS[each].is_pre_volta])
def test_the_harness_has_no_hazard(target):
    module = sassmith.load(bench.prepare("LDS R0, [R0]\nFADD R1, R1, R0", target, unroll=2).cubin)
    assert [each for each in sassmith.check(module) if each.severity is Severity.ERROR] == []


def test_a_target_before_volta_is_refused_by_name():
    with pytest.raises(SassmithError, match="sm_70 or later, not sm_61"):
        bench.prepare("NOP", "sm_61")


def test_addresses_and_descriptors_are_set_up():
    lines = lines_of(bench.prepare("LDG.E R0, desc[UR8][R2.64]\nLDS R1, [R5]", "sm_90"))
    assert {"LDC.64 R2, c[0x0][0x210]", "ULDC.64 UR8, c[0x0][0x208]", "MOV R5, 0x400"} <= set(lines)


def test_each_copy_branches_to_its_own_label():
    benchmark = bench.prepare("@P0 BRA `(over)\nNOP\nover: NOP", "sm_90", unroll=2)
    assert len({line for line in loop_of(benchmark) if "BRA" in line}) == 2


def test_a_hazard_is_reported_once_at_its_line_unless_checking_is_off():
    code = "// a chain\n[B------:R-:W-:-:S01] FFMA R0, R0, R1, R2"
    with pytest.raises(sassmith.HazardError) as caught:
        bench.prepare(code, "sm_90")
    assert [each.location.line for each in caught.value.findings] == [2]
    assert bench.prepare(code, "sm_90", check=False).body[0].control.stall == 1


@pytest.mark.parametrize(
    ("code", "options", "message"),
    [
        ("NOP\nFFMA R0, R1", {}, "<code>:2:1: error: no form of FFMA"),
        ("NOP", {"setup": "MOVE R0, R1"}, "<setup>:1:1"),
        ("// nothing", {}, "no instruction to measure"),
        ("NOP", {"unroll": 0}, "there is room for 1 to"),
        ("NOP\n.kernel other\nNOP", {}, "only instructions"),
        (".raw 0x" + "0" * 32, {}, "registers of a .raw word"),
        ("R2P PR, R0, 0x7f", {}, "no P register"),
    ],
)
def test_bad_lines_are_explained(code, options, message):
    with pytest.raises(SassmithError, match=message):
        bench.prepare(code, "sm_90", **options)


def test_a_sweep_has_every_combination():
    variables = {"op": ["FADD", "FMUL"], "n": [1, 2]}
    sweep = bench.prepare_sweep("{n}x {op} R0, R0, R1", "sm_90", variables, unrolls=[1, 3])
    assert [loop_of(each) for each in sweep] == [
        [f"{op} R0, R0, R1"] * n * unroll for op in variables["op"] for n in (1, 2) for unroll in (1, 3)
    ]
    assert sweep[-1].variables == {"op": "FMUL", "n": "2"}


@pytest.mark.parametrize(("variables", "message"), [({}, "has no values"), ({"a": [1], "b": [1]}, "b needs")])
def test_a_sweep_names_the_variable_that_does_not_fit(variables, message):
    with pytest.raises(SassmithError, match=message):
        bench.prepare_sweep("MOV R0, R{a}", "sm_90", variables)


@pytest.mark.gpu
@pytest.mark.parametrize("unroll", [1, 4, None])
def test_ffma_has_a_latency_of_four(unroll):
    measurement = bench.measure("FFMA R0, R0, R1, R3", unroll=unroll)
    assert measurement.shortest_stall == 4
    assert measurement.latency.median == pytest.approx(4, abs=0.02)


@pytest.mark.gpu
@pytest.mark.parametrize("sources", banks.EXPECTED)
def test_the_bank_table_is_reproduced(sources):
    assert banks.cycles_each(sources) == pytest.approx(banks.EXPECTED[sources], rel=banks.TOLERANCE)


@pytest.mark.gpu
def test_pointers_can_be_chased_with_no_setup_and_further_memory_is_slower():
    loads = "LDS R0, [R0]", "LDG.E.64 R2, desc[UR4][R2.64]", "LDG.E.64.STRONG.GPU R2, desc[UR4][R2.64]"
    latencies = [bench.measure(load, warps=4).latency.median for load in loads]
    assert latencies[0] > 15
    assert (np.diff(latencies) > 5).all()


@pytest.mark.gpu
def test_setup_code_can_cause_shared_memory_conflicts():
    def cycles(stride):
        setup = f"S2R R2, SR_LANEID\nIMAD R1, R2, {stride}, R1"
        return bench.measure("LDS R0, [R1]", setup=setup).throughput.median

    assert cycles(32) / cycles(4) == pytest.approx(8, rel=0.05)


@pytest.mark.gpu
def test_lines_that_exit_are_refused():
    with pytest.raises(SassmithError, match="must not exit"):
        bench.measure("EXIT")
