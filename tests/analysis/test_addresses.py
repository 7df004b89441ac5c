"""Passes and sectors with no profile."""

import json
from collections import Counter
from pathlib import Path

import numpy as np
import pytest

import sassmith
from benchmarks import access_patterns
from sassmith.analysis.access_rules import count_passes, count_sectors, normalised
from sassmith.isa.syntax import parse_operation
from sassmith.semantics import Space

FINDINGS = Path(__file__).parents[1] / "cases" / "findings"


def rules(analysis):
    return {
        (each.rule, each.severity)
        for each in analysis.findings
        if "conflict" in each.rule or "access" in each.rule
    }


def counts(module, mnemonic, **launch):
    instructions = sassmith.analyze(module, **launch).kernels[0].instructions
    return [each.shared_passes or each.global_sectors for each in instructions if mnemonic in each.text]


@pytest.mark.parametrize("threads", [None, 1024, (32, 32)])
def test_a_transpose_has_both_faults_until_it_is_fixed(build, threads):
    faulty = sassmith.analyze(build(FINDINGS / "transpose.cu"), threads=threads)
    assert rules(faulty) == {("shared-bank-conflict", "warning"), ("uncoalesced-access", "warning")}
    named = {each.rule: faulty.kernels[0].at(each.offset).text[:3] for each in faulty.findings}
    assert (named["shared-bank-conflict"], named["uncoalesced-access"]) == ("STS", "LDG")
    assert not rules(sassmith.analyze(build(FINDINGS / "transpose.cu", "-DFIXED"), threads=threads))


def test_the_shape_of_a_block_decides(build):
    module = build(FINDINGS / "transpose.cu")
    assert set(counts(module, "STS", threads=(8, 32))) == {(8, 1)}
    assert "32 by 8 is assumed" in " ".join(sassmith.analyze(module).kernels[0].notes)


def test_conflicts_of_ldmatrix_are_found_and_slow_the_loop(build):
    plain, padded = (sassmith.analyze(build(FINDINGS / "padded_mma.cu", f"-DPAD={n}")) for n in (0, 8))
    assert {each.location.line for each in plain.findings if "8 ways" in each.message} == {22, 23}
    assert not rules(padded)
    assert plain.kernels[0].loops[0].cycles > 2 * padded.kernels[0].loops[0].cycles


def test_an_address_from_data_is_not_counted_and_one_from_a_shared_number_is(kernel_of):
    body = """
        S2R R0, SR_TID.X ; SHF.L.U32 R2, R0, 0x2, RZ ; LDS R3, [R2] ; LDS R4, [RZ] ;
        LDS R5, [R3] ; LEA R6, R4, R2, 0x2 ; LDS R7, [R6] ; IMAD R8, R4, R2, RZ ; LDS R9, [R8] ;"""
    assert counts(kernel_of(body.replace(" ; ", " ;\n")), "LDS") == [(1, 1), (1, 1), None, (1, 1), None]


def test_each_arm_of_a_branch_keeps_its_lanes_and_its_values(kernel_of):
    body = """
        S2R R0, SR_LANEID ; ISETP.LT.AND P0, PT, R0, 0x8, PT ; SHF.L.U32 R2, R0, 0x7, RZ ; @P0 BRA `(few) ;
        STS [R2], R0 ; SHF.L.U32 R2, R0, 0x2, RZ ; BRA `(all) ;
        few: STS [R2], R0 ;
        all: STS [R2], R0 ;"""
    assert counts(kernel_of(body.replace(" ; ", " ;\n")), "STS") == [(24, 1), (8, 1), (8, 1)]


def test_a_loop_is_averaged_over_its_iterations(kernel_of):
    body = """
        S2R R0, SR_LANEID ; SHF.L.U32 R2, R0, 0x2, RZ ; MOV R3, RZ ;
        again: STS [R2], R0 ; IADD3 R2, R2, R2, RZ ; IADD3 R3, R3, 0x1, RZ ;
        ISETP.LT.AND P0, PT, R3, 0x4, PT ; @P0 BRA `(again) ;"""
    assert counts(kernel_of(body.replace(" ; ", " ;\n")), "STS") == [((1 + 2 + 4 + 8) / 4, 1)]


def test_a_stride_that_is_a_parameter_gives_only_a_note(kernel_of):
    body = """
        S2R R0, SR_TID.X ; LDC.64 R2, c[0x0][0x210] ; IMAD R0, R0, c[0x0][0x218], RZ ;
        IMAD.WIDE R2, R0, 0x4, R2 ; STG.E [R2], R0 ;"""
    module = kernel_of(body.replace(" ; ", " ;\n"), ".param u64 data\n.param u32 stride")
    assert rules(sassmith.analyze(module)) == {("uncoalesced-access", "note")}


def test_an_address_from_a_load_at_an_unknown_address_is_unknown(kernel_of):
    body = """
        S2R R0, SR_TID.X ; SHF.L.U32 R2, R0, 0x2, RZ ; LDS R3, [R2] ; LDS R4, [R3] ; STS [R4], R0 ;"""
    assert counts(kernel_of(body.replace(" ; ", " ;\n")), "STS") == [None]


@pytest.mark.parametrize(("row_bytes", "sectors"), [(0x60, 16), (0x50, 24)])
def test_a_copy_past_l1_fetches_a_sector_twice_if_its_destination_is_misaligned(
    kernel_of, row_bytes, sectors
):
    body = f"""
        S2R R0, SR_LANEID ; SHF.R.U32.HI R4, RZ, 0x2, R0 ; LOP3.LUT R5, R0, 0x3, RZ, 0xc0, !PT ;
        SHF.L.U32 R5, R5, 0x4, RZ ; IMAD R5, R4, {row_bytes}, R5 ; LDC.64 R2, c[0x0][0x210] ;
        IMAD.WIDE R2, R0, 0x10, R2 ; LDGSTS.E.BYPASS.128 [R5], desc[UR4][R2.64] ;"""
    (kernel,) = sassmith.analyze(kernel_of(body.replace(" ; ", " ;\n"), ".param u64 data")).kernels
    assert [each.global_sectors for each in kernel.instructions if each.global_sectors] == [(sectors, 16)]


def test_the_rules_give_nsight_computes_counts():
    wrong = {}
    for name, recorded in json.loads(access_patterns.RECORD.read_text()).items():
        operation, table = (
            parse_operation(recorded["operation"]),
            access_patterns.addresses(access_patterns.WIDTHS[name]),
        )
        space, count = (Space.SHARED, count_passes) if "passes" in recorded else (Space.GLOBAL, count_sectors)
        active = (table != access_patterns.IDLE) | ("sm" in name)
        needed, _ = count(operation, normalised(operation, space, np.maximum(table, 0), active))
        # The compiler reorders some of the accesses.
        wrong[name] = (
            Counter(recorded.get("passes") or recorded["sectors"]) - Counter(needed.tolist())
        ).total()
    assert len(wrong) == 27
    assert {name: count for name, count in wrong.items() if count} == {"lds8": 1, "lds16": 2}
