"""Whatever `equiv` proves gives the same bits in the emulator."""

from dataclasses import replace

from benchmarks import suite
from sassmith import rules
from sassmith.checks.equivalence.lockstep.identities import exchanges_of
from tools.semantics import soundness, suite_mutants
from tools.semantics.soundness import try_mutants


def test_proved_mutants_give_the_same_bits():
    tally = try_mutants(
        120, mnemonics=["FADD", "FMUL", "HMUL2", "IADD3", "IMAD", "LOP3", "MOV", "SEL", "SHF"]
    )
    assert tally.unsound == []
    assert tally.proved.total() > 20


def test_they_do_before_volta_too():
    tally = try_mutants(70, mnemonics=["IADD", "IADD3", "ISCADD", "ISETP", "SHF", "SHR"], target="sm_52")
    assert tally.unsound == []
    assert tally.proved.total() > 15


def test_a_false_rule_of_the_proof_is_found(monkeypatch, request):
    def swapped(operation):
        result, a, b, *rest = operation.operands if operation.mnemonic == "BMSK" else (None,) * 3
        return [(replace(operation, operands=(result, b, a, *rest)), (0, 2, 1))] if result else []

    monkeypatch.setattr(rules, "exchanges", swapped)
    monkeypatch.setattr(soundness, "exchanges", swapped)
    exchanges_of.cache_clear()
    request.addfinalizer(exchanges_of.cache_clear)
    assert try_mutants(12, mnemonics=["BMSK", "MOV"]).unsound


def test_proved_mutants_of_whole_kernels_leave_the_same_arrays():
    tally = suite_mutants.try_mutants(map(suite.workload, ["histogram", "row_scans"]), 20)
    assert tally.unsound == []
    assert tally.proved.total() > 3


def test_a_proof_that_accepts_every_kernel_is_found(monkeypatch):
    monkeypatch.setattr(suite_mutants, "find_difference", lambda *kernels: None)
    assert suite_mutants.try_mutants([suite.workload("wide_add")], 10).unsound
