import pytest

import sassmith
from sassmith import passes
from sassmith.machine.latencies import Hazard
from sassmith.machine.model import load_machine
from sassmith.optimizer.tested_targets import record_selftest


def parse(body, target):
    lines = "".join(f"{each} ;\n" for each in (*body.split("|"), "EXIT"))
    return sassmith.parse(f".target {target}\n.kernel k\n.shared 64\n{lines}")


def stalls(body, target):
    return [each.control.stall for each in parse(body, target).completed().kernels[0].instructions[:-1]]


def rules(module, **launch):
    return [each.rule for each in sassmith.analyze(module, **launch).findings]


@pytest.mark.parametrize("target", ["sm_35", "sm_52"])
def test_the_outer_product_loses_its_bank_conflicts_once_the_selftest_has_passed(compile_case, target):
    module, summaries = sassmith.load(compile_case("outer_product", target)), []
    assert rules(module) == ["bank-conflict"]
    assert sassmith.optimize(module, report=summaries.append).to_cubin() == module.to_cubin()
    assert "--untested" in summaries[0].reason
    record_selftest(target, passed=True)
    faster = sassmith.load(sassmith.optimize(module).to_cubin())
    assert rules(faster) == []
    assert sassmith.equiv(module, faster)
    banks = load_machine(target).target.bank_of
    for each in faster.kernels[0].instructions if target == "sm_35" else ():  # it has no reuse cache
        if each.operation.mnemonic == "FFMA":
            assert len({banks(source.index) for source in each.operation.operands[1:]}) == 3


def test_chains_are_found_to_be_serial_though_counted_waits_stand_between_them(compile_case):
    module = sassmith.load(compile_case("chains", "sm_52"))
    assert "DEPBAR.LE" in module.to_text()
    assert rules(module, threads=128, blocks_per_sm=1) == ["serial-chains"]


@pytest.mark.parametrize("reshaping", [passes.unroll, passes.pipeline, passes.prefetch, passes.flatten])
def test_a_pass_that_reshapes_control_flow_is_refused_by_target(reshaping):
    with pytest.raises(sassmith.SassmithError, match="only from sm_70 on, and this is sm_61"):
        sassmith.optimize(parse("NOP", "sm_61").completed(), passes=[reshaping()], untested=True)


@pytest.mark.parametrize("target", ["sm_52", "sm_61"])
def test_all_arithmetic_takes_the_six_cycles_that_are_reported_and_a_predicate_thirteen(target):
    latency, units = load_machine(target).latency, ("alu", "fma", "shift", "compare")
    pairs = [(f"{earlier} R", f"{later} R") for earlier in units for later in units]
    assert {latency(Hazard.READ_AFTER_WRITE, *pair).safe for pair in pairs} == {6}
    assert {latency(Hazard.READ_AFTER_WRITE, "compare P", f"{unit} @P").safe for unit in units} == {13}


def test_computed_codes_pair_only_what_is_independent_and_of_another_pipe():
    assert stalls("FADD R0, R1, R2 | STS [RZ], R3", "sm_52") == [0, 1]
    assert stalls("FADD R0, R1, R2 | STS [RZ], R0", "sm_52") == [4, 1]
    assert stalls("FADD R0, R1, R2 | FADD R3, R1, R2", "sm_52") == [1, 1]


def test_a_compiled_kernel_keeps_the_49_cycles_that_ptxas_puts_before_an_exit():
    text = ".target sm_52\n.kernel k\n{}" + "NOP ;\n" * 4 + "EXIT ;"
    kernels = (
        sassmith.parse(text.format(each)).completed().kernels[0] for each in ("", ".workaround_2393858\n")
    )
    assert [sum(each.control.stall for each in kernel.instructions[:4]) for kernel in kernels] == [4, 49]


def test_a_fence_gets_no_scoreboard_as_in_ptxas_s_code():
    fence = parse("MEMBAR.CTA | STS [RZ], RZ", "sm_52").completed().kernels[0].instructions[0].control
    assert (fence.read, fence.write) == (None, None)


def test_on_kepler_no_pair_spans_a_control_word():
    found = stalls("|".join(f"FADD R{n}, RZ, RZ" for n in range(9)), "sm_35")
    assert found == [0, 1, 0, 1, 0, 1, 1, 0, 1]


def test_the_share_of_dual_issue_counts_both_of_each_pair():
    body = "FADD R0, R1, R2 | STS [RZ], R3 | FADD R4, R1, R2"
    (kernel,) = sassmith.analyze(parse(body, "sm_52").completed()).kernels
    assert kernel.outside_loops.dual_issue == 0.5


def test_on_kepler_the_wait_for_a_load_is_lost_time_though_no_code_shows_it():
    body = "NOP |" * 30 + "LD.E R0, [R2] | STS [RZ], R0"
    analysis = sassmith.analyze(parse(body, "sm_35").completed(), threads=32, blocks_per_sm=1)
    lost = analysis.kernels[0].outside_loops.lost
    assert max(lost, key=lost.get) == "scoreboard"


def test_on_kepler_opt_waits_for_each_fetch_where_it_is_used():
    body = """MOV R2, RZ | MOV R3, RZ | LDG.E R0, [R2] | LDG.E R4, [R2] | TEXDEPBAR 0x0
        STS [RZ], R0 | STS [RZ+0x4], R4""".replace("\n", "|")
    rebuilt = sassmith.optimize(parse(body, "sm_35").completed(), passes=[passes.keep_order()], untested=True)
    lines = [str(each.operation) for each in rebuilt.kernels[0].instructions[4:8]]
    assert [line if "BAR" in line else line[:3] for line in lines] == [
        *("TEXDEPBAR 0x1", "STS"),
        *("TEXDEPBAR 0x0", "STS"),
    ]
