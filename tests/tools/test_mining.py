import pytest

import sassmith
from sassmith.machine.code import Code
from sassmith.machine.latencies import Hazard
from sassmith.machine.model import load_machine
from sassmith.machine.timing import close_pairs
from tools.machine.mining import shows_latency


@pytest.mark.parametrize(
    ("lines", "meets"),
    [
        (["@P1 IADD3 R0, R2, R3, RZ", "@P1 FADD R1, R0, R2"], True),
        (["@P1 IADD3 R0, R2, R3, RZ", "@P0 FADD R1, R0, R2"], False),
        (["@P1 IADD3 R0, P0, R2, R3, RZ", "@P0 FADD R1, R0, R2"], True),
        (["IADD3 R0, R2, R3, RZ", "@P1 MOV R0, RZ", "FADD R1, R0, R2"], False),
    ],
)
def test_a_pair_shows_a_latency_only_if_it_surely_meets(lines, meets):
    body = "".join(f"[B------:R-:W-:-:S01] {line} ;\n" for line in (*lines, "EXIT"))
    code = Code(sassmith.parse(f".target sm_90\n.kernel k\n{body}").kernels[0], load_machine("sm_90"))
    ends = Hazard.READ_AFTER_WRITE, 0, len(lines) - 1
    pairs = [each for each in close_pairs(code, 20) if (each.hazard, each.path[0], each.second) == ends]
    assert {shows_latency(code, each) for each in pairs} == {meets}
