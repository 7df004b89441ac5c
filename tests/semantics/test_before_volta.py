"""The entries of Kepler, Maxwell and Pascal, held to their tables, to worked values and to sm_90."""

import re
from random import Random

import pytest

from benchmarks.emulator import BEFORE_VOLTA
from sassmith.isa.operands import RegisterFile
from sassmith.isa.syntax import parse_operation
from sassmith.semantics import StackEntry, commuting_sources, is_conditional, move_of, properties_of
from sassmith.semantics.binding import bind
from sassmith.semantics.entry import entries
from sassmith.semantics.pre_volta.opcodes import AS_ON_VOLTA, PRE_VOLTA_OPCODES
from sassmith.semantics.values import Unmodelled, constant
from sassmith.targets import load_target
from tools.semantics.targets import compare, trials

ZERO, SIGN, CARRY, OVERFLOW = 1, 2, 4, 8
# Between them these make most of the arithmetic that later targets lack.
WANTED = re.compile(r"\.cc\.|[su]64 =|^bf[ei]|^shf|^slct|^set\.|^sin|^cvt\.sat|^v(add|set)|^fma\S*f16")


def test_an_opcode_has_named_operands_exactly_if_it_has_an_evaluation():
    declared = {name for name, opcode in PRE_VOLTA_OPCODES.items() if opcode.signatures}
    assert declared ^ AS_ON_VOLTA == entries(is_pre_volta=True).keys()


@pytest.mark.parametrize(
    ("text", "sources", "results"),
    [
        ("IADD R0.CC, R1, R2", {"a": 0xFFFFFFFF, "b": 1}, {"d": 0, "new_flags": ZERO | CARRY}),
        ("IADD R0.CC, R1, R2", {"a": 0x7FFFFFFF, "b": 1}, {"d": 1 << 31, "new_flags": SIGN | OVERFLOW}),
        ("IADD RZ.CC, R1, -RZ", {"a": 5}, {"new_flags": CARRY}),
        ("IADD.X R0.CC, R1, -R2", {"a": 7, "b": 7, "flags": CARRY}, {"d": 0, "new_flags": CARRY}),
        ("IADD3 R0, R1, -0x5, RZ", {"a": 7}, {"d": 2}),
        ("IADD3.RS R0, R1, R2, R3", {"a": 0xFFFF0000, "b": 0x20000, "c": 1}, {"d": 0x10002}),
        ("ISCADD R0, R1, R2, 0x3 .bits(83=0x1)", {"a": 2, "b": 1}, {"d": 17}),
        ("XMAD.MRG R0, R1, R2.H1, RZ", {"a": 0x90003, "b": 0x50007}, {"d": 0x7000F}),
        ("SHF.L.U64 R0, R1, 0x4, R2", {"low": 0xF0000001, "high": 2}, {"d": 0x2F}),
        ("SHF.R.S64.HI R0, R1, 0x4, R2", {"low": 1, "high": 0x80000020}, {"d": 0xF8000002}),
        ("BFE R0, R1, 0x404", {"a": 0xA5}, {"d": 0xFFFFFFFA}),
        ("P2R R0, CC, R1, 0xf", {"a": 0xFFFF, "flags": CARRY}, {"d": 0xFFF4}),
        ("R2P CC, R1, 0x4", {"a": 0xF, "flags": ZERO}, {"new_flags": ZERO | CARRY}),
        ("HMUL2.MRG_H1 R0, R1, R2", {"a": 0x40004000, "b": 0x42004200, "old": 0x1234}, {"d": 0x46001234}),
        ("FFMA R0, R1, 2.NEG, RZ", {"a": 0x3F800000}, {"d": 0xC0000000}),
    ],
)
def test_a_worked_value(text, sources, results):
    found = bind(parse_operation(text), "sm_61").apply(**{name: constant(it) for name, it in sources.items()})
    assert {name: bits.item() for name, bits in found.items()} == results


def test_the_flags_are_among_the_predicates_on_kepler_only():
    packing = parse_operation("P2R R0, PR, R1, 0xf000")
    assert bind(packing, "sm_35").apply(a=constant(0xFFFF), flags=constant(CARRY))["d"] == 0x4FFF
    assert "flags" not in bind(packing, "sm_52").sources


@pytest.mark.parametrize(
    ("text", "target", "named"),
    [
        ("FADD R0.CC, R1, R2", "sm_52", "R0.CC"),
        ("XMAD.CSFU R0, R1, R2, R3", "sm_52", "CSFU"),
        ("R2P PR, R1, R2", "sm_35", "R2"),
        ("ISCADD R0, R1, R2, 0x3 .bits(46=0x1)", "sm_52", "46"),
        ("BRA CC.FCSM_TR, `(a)", "sm_52", "FCSM_TR"),
        ("PLOP3.LUT P0, PT, P1, P2, P3, 0x80, 0x0", "sm_52", "PLOP3"),
        ("SHF.L.U64.HI R0, R1, 0x4, R2", "sm_52", "illegal before Volta"),
        ("XMAD R0, R1, R2, R3", "sm_90", "XMAD"),
    ],
)
def test_what_is_not_understood_is_refused_by_name(text, target, named):
    with pytest.raises(Unmodelled, match=named):
        bind(parse_operation(text), target)


def test_the_questions_mind_the_condition_code_and_the_sync_bit():
    def ask(question, *texts):
        return [bool(question(parse_operation(each))) for each in texts]

    assert ask(move_of, "IADD3 R0, R1, RZ, RZ", "IADD3 R0.CC, R1, RZ, RZ", "MOV.S R0, R1") == [1, 0, 0]
    assert ask(is_conditional, "BRK CC.NEU", "BRK CC.T", "SEL.S R0, R1, R2, P0") == [1, 0, 0]
    assert ask(commuting_sources, "IMAD.U32.U32 R0, R1, R2, R3", "IMAD.U32.S32 R0, R1, R2, R3") == [1, 0]


@pytest.mark.parametrize("target", ["sm_70", "sm_90a", "sm_100", "sm_120"])
def test_no_later_instruction_is_taken_to_pop_the_stack(target):
    for form in load_target(target).table.forms():
        if "S" in form.ranks:
            assert properties_of(parse_operation(f"{form.mnemonic}.S")).pops is not StackEntry.SYNC


@pytest.mark.parametrize("target", sorted({load_target(name).table_name for name in BEFORE_VOLTA}))
def test_the_tables_list_every_register_that_an_evaluation_reads_or_writes(target):
    """The proof, the allocator and the hazard checker go by the tables, so they must miss nothing."""
    table, random, compared, complaints = load_target(target).table, Random(0), 0, set()
    for form in table.forms():
        for _ in range(6):
            free = random.getrandbits(64) & random.getrandbits(64) & ~form.fixed_mask
            if not (operation := table.decode(form.default ^ free)):
                continue
            try:
                bound = bind(operation, target)
            except Unmodelled:
                continue
            listed = {
                (each.written, each.file, each.index + word)
                for each in table.accesses(operation)
                for word in range(each.width)
            }
            for name in (*bound.sources, *bound.results):
                if bound.uses(name) and isinstance(
                    file := getattr(bound.operands[name], "file", 0), RegisterFile
                ):
                    first = bound.operands[name].index
                    words = range(first, min(first + bound.types[name].registers, 255))
                    compared += 1
                    if not listed >= {(name in bound.results, file, each) for each in words}:
                        complaints.add(f"{name} of {operation}")
    assert not complaints, "\n".join(sorted(complaints))
    assert compared > 500


@pytest.mark.parametrize("target", ["sm_35", "sm_61"])
def test_ptx_gives_what_it_gives_on_sm_90(target):
    sample = [each for each in trials(1) if each.compiles_for(target) and WANTED.search(each.results[0])]
    [(_, compared, complaints)] = compare(sample, [target])
    assert complaints == []
    assert compared > 100
