import pytest

import sassmith
from sassmith.program.flow import find_flow
from sassmith.program.loops import find_loops


@pytest.mark.parametrize(
    ("inner", "weights"),
    [
        ("SYNCS.PHASECHK.TRANS64.TRYWAIT P0, [UR4], R0", [1, 32, 32]),
        ("ISETP.NE.AND P0, PT, R0, RZ, PT", [1, 32, 1024]),
    ],
)
def test_a_loop_that_only_waits_weighs_no_more_than_the_one_around_it(inner, weights):
    work = "FADD R1, R1, R1 ;\n" * 9
    text = f"outer:\n{work}inner:\n{inner} ;\n@!P0 BRA `(inner) ;\n@P1 BRA `(outer) ;\nEXIT ;"
    (kernel,) = sassmith.parse(f".target sm_90\n.kernel k\n{text}").kernels
    assert [loop.weight for loop in find_loops(kernel, find_flow(kernel))] == weights
