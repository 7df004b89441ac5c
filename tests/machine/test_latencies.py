import pytest

from sassmith.machine.latencies import Hazard, Latencies, Latency
from sassmith.machine.model import load_machine
from sassmith.targets.gpus import DISTINCT_TARGETS, TARGETS

RAW = Hazard.READ_AFTER_WRITE
OFTEN, ONCE = 100, 1


def latencies(rows, measured=None):
    mined = {earlier: {later: [*seen, 1000] for later, seen in row.items()} for earlier, row in rows.items()}
    return Latencies({RAW: mined}, {RAW: measured or {}})


ALU = {"alu R": {"alu R": (4, OFTEN), "shared R": (5, OFTEN)}}


def test_a_distance_that_ptxas_keeps_to_is_both_the_floor_and_safe():
    assert latencies(ALU).between(RAW, "alu R", "shared R") == Latency(5, 5)


def test_a_pair_never_seen_is_estimated_with_a_margin_on_both_sides():
    model = latencies(ALU | {"double R": {"alu R": (10, OFTEN)}})
    assert model.between(RAW, "double R", "shared R") == Latency(9, 13)


def test_one_distant_sighting_does_not_become_a_floor():
    model = latencies(ALU | {"double R": {"alu R": (10, OFTEN), "shared R": (30, ONCE)}})
    assert model.between(RAW, "double R", "shared R") == Latency(9, 13)


def test_an_estimate_never_undercuts_what_ptxas_keeps_to():
    guards = {f"{unit} @P": (13, OFTEN) for unit in ("alu", "branch", "fma")}
    model = latencies({"alu P": {"alu P": (4, OFTEN), **guards}, "R2UR P": {"alu P": (8, OFTEN), **guards}})
    assert model.between(RAW, "R2UR P", "alu P").safe == 8


def test_without_measurements_a_few_sightings_that_agree_give_no_floor_of_their_own():
    model = latencies({"alu R": {**ALU["alu R"], "texture R": (9, 4)}})
    assert model.between(RAW, "alu R", "texture R") == Latency(4, 9)


def test_a_producer_that_was_seen_with_one_consumer_has_no_known_floor():
    model = latencies(ALU | {"LEPC R": {"alu R": (15, OFTEN)}})
    assert model.between(RAW, "LEPC R", "alu R") == Latency(1, 15)


def test_an_estimated_floor_does_not_pass_what_was_seen_for_another_guard():
    assert load_machine("sm_86").latency(RAW, "VOTEU UP", "uniform_move @UP").floor <= 5


@pytest.mark.parametrize("target", ["sm_70", "sm_75"])
def test_ptxas_s_distance_to_an_access_is_generated_but_is_no_floor_without_a_measurement(target):
    assert load_machine(target).latency(RAW, "alu R", "global R") == Latency(4, 8)


def test_a_guard_needs_the_same_time_whatever_it_guards():
    guards = {f"{unit} @P": (13, OFTEN) for unit in ("alu", "branch", "fma")}
    model = latencies({"alu P": {"alu P": (4, OFTEN), **guards}})
    assert model.between(RAW, "alu P", "half @P").safe == 13


@pytest.mark.parametrize("target", ["sm_80", "sm_86", "sm_90", "sm_100", "sm_120"])
def test_a_matrix_instruction_needs_all_its_operands_at_the_same_time(target):
    uses = [f"HMMA.1688.F32.TF32 R{word}" for word in ("a.0", "a.2", "b.1", "c.3")]
    assert {load_machine(target).latency(RAW, "fma R", use).safe for use in uses} == {7}


@pytest.mark.parametrize(("target", "cycles"), [("sm_80", 15), ("sm_100", 19), ("sm_120", 28)])
def test_the_words_of_a_matrix_come_together(target, cycles):
    results = [f"HMMA.1688.F32 R.{word}" for word in range(4)]
    assert {load_machine(target).latency(RAW, result, "shared R").safe for result in results} == {cycles}


def test_a_measurement_moves_the_floor_but_not_what_is_generated():
    model = latencies(ALU, {"alu R": {"shared R": {"cycles": 3, "samples": 9}}})
    assert model.between(RAW, "alu R", "shared R") == Latency(3, 5)


@pytest.mark.parametrize(
    ("earlier", "later", "cycles"),
    [
        ("fma R", "fma R", 4),
        ("imad R", "alu R", 5),
        ("alu R", "imad R", 5),
        ("alu P", "alu P", 4),
        ("alu P", "branch @P", 13),
        ("imad_wide R.0", "alu R", 3),
        ("imad_wide R.1", "alu R", 5),
        ("double R", "double R", 8),
        ("HMMA.16816.F32 R.0", "HMMA.16816.F32 Rc.0", 24),
    ],
)
def test_sm_90_generates_the_stalls_that_ptxas_does(earlier, later, cycles):
    assert load_machine("sm_90").latency(RAW, earlier, later).safe == cycles


@pytest.mark.parametrize("target", [each for each in DISTINCT_TARGETS if not TARGETS[each].is_pre_volta])
def test_a_load_may_overwrite_a_matrix_operand_at_once_but_a_move_may_not(target):
    machine = load_machine(target)
    operand = "HMMA.1688.F16 Ra.0"
    assert machine.latency(Hazard.WRITE_AFTER_READ, operand, "MATCH R").safe == 1
    assert machine.latency(Hazard.WRITE_AFTER_READ, operand, "VOTE R").safe > 1


@pytest.mark.parametrize("target", DISTINCT_TARGETS)
def test_a_producer_never_seen_gets_the_long_wait(target):
    assert load_machine(target).latency(RAW, "unheard_of R", "alu R") == Latency(1, 33)


def test_a_wide_multiply_reads_its_high_word_and_writes_a_pass_later_than_it_issues():
    machine = load_machine("sm_120")  # both distances are in PyTorch's code
    assert machine.latency(RAW, "alu.select R", "imad_high Rc.1") == Latency(3, 4)
    assert machine.latency(Hazard.WRITE_AFTER_WRITE, "alu.select R", "imad_wide R.0").floor == 1
