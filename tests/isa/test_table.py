from collections import Counter
from dataclasses import replace

import pytest

from sassmith.diagnostics import SassmithError
from sassmith.isa.errors import InstructionError
from sassmith.isa.syntax import locate, parse_operation
from sassmith.targets import load_target
from sassmith.targets.gpus import DISTINCT_TARGETS
from tools.tables.preferences import prefer_compiled


def encode(text, target="sm_90"):
    return load_target(target).table.encode(parse_operation(text))


def printed(text, target="sm_90"):
    return str(load_target(target).table.decode(encode(text, target)))


def refusal(text, target="sm_90"):
    with pytest.raises(InstructionError) as caught:
        encode(text, target)
    start, end = locate(text, caught.value)
    return caught.value, text[start:end]


def registers(text, written, target="sm_90a"):
    accesses = load_target(target).table.accesses(parse_operation(text))
    return {f"{a.file}{a.index + n}" for a in accesses if a.written == written for n in range(a.width)}


@pytest.mark.parametrize(
    ("written", "usual"),
    [
        ("IADD3 R0, PT, PT, R1, R2, RZ", "IADD3 R0, R1, R2, RZ"),
        ("IADD3 R0, R1, 0xffffffff, RZ", "IADD3 R0, R1, -0x1, RZ"),
        ("MOV R0, -1", "MOV R0, 0xffffffff"),
        ("MOV R0, R1, 0xf", "MOV R0, R1"),
        ("LDS R0, [RZ+16]", "LDS R0, [0x10]"),
        ("LDS R0, [R2 - 8]", "LDS R0, [R2+-0x8]"),
        ("IMAD.U32 R0, RZ, RZ, R1", "IMAD.MOV.U32 R0, RZ, RZ, R1"),
        ("IMAD.SHL.U32 R0, R1, 0x10000, RZ", "IMAD.U32 R0, R1, 0x10000, RZ"),
        ("FMUL R0, R1, 0.1", "FMUL R0, R1, 0.10000000149011611938"),
        ("FADD R0, R1, -0", "FADD R0, R1, -0.0"),
        ("@PT fadd R0,R1,R2", "FADD R0, R1, R2"),
    ],
)
def test_other_ways_to_write_an_instruction_give_the_usual_one(written, usual):
    assert printed(written) == usual


@pytest.mark.parametrize("name", ["F2F.F16.F32", "F2F.F32.F16", "F2F.F64.F32", "F2F.F32.F64"])
def test_the_order_of_types_decides_the_conversion(name):
    assert printed(f"{name} R0, R2") == f"{name} R0, R2"


def test_a_nan_keeps_its_payload():
    text = "FSEL R0, R1, NAN(0x7fc12345), P0"
    assert encode(text) >> 32 & 0xFFFFFFFF == 0x7FC12345
    assert printed(text) == text


def test_the_descriptor_that_nvdisasm_hides_on_sm_80_is_in_the_text():
    six, eight = (f"LDG.E R0, desc[UR{n}][R2.64]" for n in (6, 8))
    assert printed(six, "sm_80") == six
    assert encode(six, "sm_80") != encode(eight, "sm_80")
    assert not encode(six, "sm_80") >> 101 & 1


def test_hidden_bits_survive_an_edit_of_the_registers():
    table = load_target("sm_90").table
    second_carry = str(table.decode(encode("IADD3 R0, PT, P6, R1, R2, RZ")))
    assert second_carry == "IADD3 R0, P6, R1, R2, RZ .bits(81:83=0x7)"
    assert encode(second_carry.replace("P6", "P2")) == encode("IADD3 R0, PT, P2, R1, R2, RZ")


@pytest.mark.parametrize(
    ("text", "culprit", "message", "help"),
    [
        ("FFMAA R0, R1, R2, R3", "FFMAA", "no instruction FFMAA", "did you mean FFMA?"),
        ("FADD.FZT R0, R1, R2", ".FZT", "no modifier .FZT", "did you mean .FTZ?"),
        ("FADD.RM.RP R0, R1, R2", "FADD.RM.RP", "not a legal set", "FADD.RM"),
        ("ISETP.GE P0, PT, R0, R1, PT", "ISETP.GE", "not a legal set", "ISETP.GE.AND"),
        ("LDG.128.E R4, desc[UR4][R2.64]", "LDG.128.E", "out of order", "LDG.E.128"),
        ("FFMA R0, R1, R2", "FFMA", "takes the operands (R, R, R)", "FFMA R, R, R, R"),
        ("FADD R0, P0, R2", "P0", "takes the operands (R, P, R)", "FADD R, R, number"),
        ("S2R R0, SR_TIDX", "SR_TIDX", "cannot be SR_TIDX", "did you mean SR_TID.X?"),
        ("MOV R0, -R1", "-R1", "cannot be -R1", "R1.reuse"),
        ("MOV R255, R1", "R255", "R0 to R254", ""),
        ("UMOV UR63, 0x1", "UR63", "UR0 to UR62", ""),
        ("MOV R0, 0x100000000", "0x100000000", "does not fit", ""),
        ("LDS R0, [R1+0x800000]", "[R1+0x800000]", "-0x800000 to 0x7fffff", ""),
        ("MOV R0, c[0x0][0x211]", "c[0x0][0x211]", "in steps of 4", ""),
        ("MOV R0, 1.5", "1.5", "is an integer", ""),
        ("FADD R0, R1, 0x3f800000", "0x3f800000", "floating-point", "those bits are 1"),
        ("FADD R0, R1, 1e39", "1e39", "too large for f32", ""),
        ("FADD R0, R1, 1e-60", "1e-60", "would become zero", ""),
        ("FADD R0, R1, +QNAN", "+QNAN", "which NaN", "NAN(0x7fc00000)"),
        ("FADD R0, R1, NAN(0x1)", "NAN(0x1)", "not a NaN", ""),
        ("DADD R0, R2, 0.1", "0.1", "upper 32 bits", "0.0999999642"),
        ("IMAD.MOV R0, R1, R2, R3", ".MOV", "is the spelling", "delete .MOV"),
        ("BAR.SYNC R2, R3", "R3", "follows from an earlier one", ""),
        ("@UP0 FADD R0, R1, R2", "FADD", "guarded by P0 to P6", ""),
        ("FADD R0, R1, R2 .bits(16=0x1)", ".bits(16=0x1)", "would change", "delete it"),
        ("LDS R0, [R1+R2]", "[R1+R2]", "cannot read the address", "[R2+UR4+0x10]"),
    ],
)
def test_what_cannot_be_encoded_is_refused_with_its_place_and_a_way_out(text, culprit, message, help):
    error, pointed_at = refusal(text)
    assert pointed_at == culprit
    assert message in error.message
    assert help in error.help


def test_a_target_without_a_table_is_refused_by_name():
    with pytest.raises(SassmithError, match="no instruction table for sm_30"):
        load_target("sm_30")


def test_each_target_has_its_own_instructions():
    text = "USETMAXREG.DEALLOC.CTAPOOL 0x28"
    assert printed(text, "sm_90a") == text
    assert "no instruction USETMAXREG" in refusal(text, "sm_90")[0].message


@pytest.mark.parametrize(
    ("text", "reads", "writes"),
    [
        ("@!P1 LDG.E.128 R4, desc[UR4][R2.64]", "P1 UR4 UR5 R2 R3", "R4 R5 R6 R7"),
        ("IMAD.WIDE R2, R0, R1, R4", "R0 R1 R4 R5", "R2 R3"),
        ("IADD3 R0, P2, R1, RZ, RZ", "R1", "R0 P2"),
        ("LDGSTS.E [R1], desc[UR4][R2.64], !P3", "R1 UR4 UR5 R2 R3 P3", ""),
        ("R2P PR, R3, 0x5", "R3", "P0 P2"),
        ("P2R R0, PR, RZ, 0x6", "P1 P2", "R0"),
        ("BSSY B1, `(done)", "", "B1"),
        ("RET.REL.NODEC R20 `(kernel)", "R20 R21", ""),
        ("HGMMA.64x8x16.F32 R24, gdesc[UR4], RZ, !UPT", "UR4 UR5 UR6 UR7", "R24 R25 R26 R27"),
    ],
)
def test_an_instruction_knows_what_it_reads_and_writes(text, reads, writes):
    assert registers(text, written=False) == set(reads.split())
    assert registers(text, written=True) == set(writes.split())


@pytest.mark.parametrize(
    ("target", "text", "reads", "writes"),
    [
        *((target, "MOV R0, R1, 0x3", "R0 R1", "R0") for target in DISTINCT_TARGETS),
        *(
            (target, "R2UR.OR P0, UR4, R1", "P0 R1", "P0 UR4")
            for target in DISTINCT_TARGETS[DISTINCT_TARGETS.index("sm_75") :]
        ),
        ("sm_35", "ATOM.E.CAS.64 R0, [R2], R4, R6", "R2 R3 R4 R5 R6 R7", "R0 R1"),
        ("sm_35", "ATOM.CAS.64 R0, [R2], R4, RZ", "R2 R4 R5", "R0 R1"),
        ("sm_35", "SULDGA.B.CA.32.Z.U8 R3, [R6], R10, P0", "R6 R7 R10 P0", "R3"),
        ("sm_90", "MOV R0, R1", "R1", "R0"),
        ("sm_90", "R2UR P0, UR4, R1", "R1", "P0 UR4"),
        ("sm_70", "LDG.E.SYS P1, R0, [R2]", "R2 R3", "P1 R0"),
        ("sm_75", "LDG.E.SYS P1, R0, [R2]", "R2 R3", "P1 R0"),
        ("sm_120", "LDG.E.ENL2.256 R4, R8, desc[UR4][R2.64], 0x1, P1", "UR4 UR5 R2 R3 P1", "R4 R8"),
    ],
)
def test_uses_that_nvdisasm_gets_wrong_are_corrected(target, text, reads, writes):
    assert registers(text, written=False, target=target) == set(reads.split())
    assert registers(text, written=True, target=target) == set(writes.split())


@pytest.mark.parametrize("target", ["sm_75", "sm_80", "sm_89", "sm_90", "sm_90a"])
@pytest.mark.parametrize("constant", ["c[0x0][0x210]", "cx[UR4][0x10]"])
@pytest.mark.parametrize(
    "text",
    [
        "IADD3 R2, P1, R3, {}, R4",
        "IADD3 R2, R3, {}, R4",
        "IMAD R2, R3, {}, R4",
        "IMAD R2, R3, R4, {}",
        "IMAD.WIDE R2, R3, {}, R4",
        "IMAD.HI.U32 R2, R3, {}, R4",
        "LEA R2, R3, {}, 0x2",
    ],
)
def test_a_constant_source_leaves_the_predicate_fields_as_a_register_does(target, constant, text):
    """Other values there write the second carry for the first, or P0 unseen, or are illegal on an H200."""
    first, second = (
        load_target(target).table.encode(parse_operation(text.format(each))) >> 81 & 0x3FF
        for each in ("R6", constant)
    )
    assert first == second


@pytest.mark.parametrize(
    ("target", "text", "start", "zero"),
    [
        ("sm_90", "F2FP.F16.F32.MERGE_C R2, R3, UR4", 24, 0xFF),
        ("sm_90", "F2FP.E4M3.F16.UNPACK_B_MERGE_C R2, R3, 0", 24, 0xFF),
        ("sm_90", "UF2FP.MERGE_C UR2, UR3, UR4", 24, 0x3F),
        ("sm_90a", "UF2FP.PACK_AB UR2, UR3, 1.5", 64, 0x3F),
        ("sm_86", "F2FP.MERGE_C R2, R3, UR4", 24, 0xFF),
        ("sm_100", "UF2FP.PACK_AB UR2, UR3, 1.5", 64, 0xFF),
    ],
)
def test_a_conversion_has_the_zero_register_for_the_source_that_it_lacks(target, text, start, zero):
    """An H200 refuses R0 or UR0 there. The generator puts the zero register in even with no compiled word."""
    table, operation = load_target(target).table, parse_operation(text)
    form = table.form_of(operation)
    [generated] = prefer_compiled([replace(form, default=form.default & ~form.hidden_mask)], Counter())
    assert table.encode(operation) >> start & 0xFF == generated.default >> start & 0xFF == zero


def test_a_form_that_no_compiler_emits_follows_its_compiled_twin():
    table = load_target("sm_90").table
    word = table.encode(parse_operation("IMAD R2, R3, R6, R4"))
    forms = [
        replace(each, default=each.default & ~each.hidden_mask)
        for each in table.forms()
        if each.mnemonic == "IMAD"
    ]
    constant = table.encode(parse_operation("IMAD R2, R3, c[0x0][0x210], R4"))
    form = next(each for each in prefer_compiled(forms, Counter([word])) if each.decode(constant))
    assert form.default >> 81 & 0x3FF == word >> 81 & 0x3FF != 0


def test_keplers_arrival_has_the_true_predicate_in_its_unused_field_as_from_ptxas():
    assert encode("BAR.ARV 0x2, 0x100", "sm_35") == 0x8540DC08801C0802
    assert str(load_target("sm_35").table.decode(0x8540DC08801C0802)) == "BAR.ARV 0x2, 0x100"
