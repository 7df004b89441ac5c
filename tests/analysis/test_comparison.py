import random
import re
from itertools import pairwise

import pytest

import sassmith
from sassmith.analysis import alignment
from sassmith.api.analysis import diff

SUM = "LDS R2, [RZ] ;\nLDS R3, [RZ+0x4] ;\nFADD R4, R2, R2 ;\nFMUL R5, R3, R4 ;\nSTS [RZ], R5 ;"


def edits(before, after):
    return [
        (row.edit, row.before, row.after) for row in diff(before, after).kernels[0].rows if row.edit != "same"
    ]


def test_renaming_is_no_change(build):
    module = build("chains")
    renamed = re.sub(r"\bR(2[0-9])\b", lambda name: f"R{int(name[1]) + 20}", module.to_text()).replace(
        ".L_x", ".L_y"
    )
    result = diff(module, sassmith.parse(renamed))
    assert result.kernels[0].is_renaming
    assert "the same instructions in the same order" in str(result)
    assert str(diff(module, module)) == "kernels: 1, changed: 0, regressions: 0\n"


def test_another_instruction_operand_or_source_is_a_change(kernel_of):
    def after(old, new):
        return edits(kernel_of(SUM), kernel_of(SUM.replace(old, new)))

    assert after("FMUL", "NOP ;\nFMUL") == [("added", None, 3)]
    assert after("0x4", "0x8") == [("removed", 1, None), ("added", None, 1)]
    assert after("R4, R2, R2", "R4, R2, R3") == [("rewired", 2, 2)]


def test_the_common_subsequence_is_a_longest_one():
    draw = random.Random(0)
    for _ in range(300):
        a, b = ([draw.randrange(4) for _ in range(draw.randrange(14))] for _ in "ab")
        row = [0] * (len(b) + 1)
        for x in a:
            above, row = row, [0]
            for n, y in enumerate(b):
                row.append(above[n] + 1 if x == y else max(row[n], above[n + 1]))
        pairs = list(alignment.common_subsequence(a, b))
        assert len(pairs) == row[-1]
        assert all(a[i] == b[j] for i, j in pairs)
        assert all(p[0] < q[0] and p[1] < q[1] for p, q in pairwise(pairs))


def test_more_cycles_are_a_regression_and_fewer_are_not(build):
    slow, fast = build("chains"), build("chains", "-maxrregcount=128")
    launch = {"threads": 128, "blocks_per_sm": 1}
    assert diff(slow, fast, **launch).regressions == []
    (regression,) = diff(fast, slow, **launch).regressions
    assert re.fullmatch(r"chains: the loop at 0x\w+ takes 2\d\d% more cycles", regression)
    assert diff(fast, slow, **launch, tolerance=3).regressions == []


def test_lost_occupancy_and_new_spills_are_regressions(kernel_of):
    fewer = diff(kernel_of(SUM), kernel_of(SUM, ".registers 64"), tolerance=1).regressions
    assert fewer == ["k: blocks a multiprocessor fell from 8 to 4"]
    spilled = kernel_of(SUM.replace("FMUL", "STL [R1], R4 ;\nLDL R4, [R1] ;\nFMUL"), ".stack 8")
    assert "k: spill instructions rose from 0 to 2" in diff(kernel_of(SUM), spilled).regressions


@pytest.mark.parametrize(("before", "after"), [(1, 4), (4, 2)])
def test_unrolled_loops_are_compared_for_the_same_work(kernel_of, before, after):
    step = "MUFU.EX2 R2, R0 ;\nMUFU.EX2 R3, R0 ;\n"
    result = diff(*(kernel_of(f"again:\n{step * times}@P0 BRA `(again) ;") for times in (before, after)))
    loop = result.kernels[0].loops[1]
    assert (loop.unrolling, loop.mix, result.regressions) == (
        after / before,
        {"MUFU": 2 * (after - before)},
        [],
    )


def test_kernels_and_loops_of_one_build_alone_are_listed(build, kernel_of):
    assert (
        str(diff(build("waste"), build("waste").select("round_trip"))).count("only in the first build") == 3
    )
    assert "loop at 0x0: only in the second build" in str(
        diff(kernel_of(SUM), kernel_of(f"a:\n{SUM}\n@P0 BRA `(a) ;"))
    )
