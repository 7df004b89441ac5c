import pytest

import sassmith
from sassmith.checks.equivalence import find_difference

HEAD = """
.param u64 data
    ULDC.64 UR4, c[0x0][0x208]
    LDC.64 R2, c[0x0][0x210]
    S2R R0, SR_TID.X
    ISETP.GE.AND P0, PT, R0, 0x7, PT
"""


@pytest.fixture
def kernel():
    """A kernel from lines that `|` or a line break separates. R0, R2, R3, UR4, UR5 and P0 are set first."""

    def kernel(body, directives="", target="sm_90a"):
        head = HEAD.replace("ULDC", "LDCU") if target == "sm_120" else HEAD
        lines = [line.strip() for line in f"{head}{body}\nEXIT".replace(" | ", "\n").splitlines()]
        lines = [line.replace("[G", "desc[UR4][R2.64") for line in lines]
        ended = (
            line if not line or line[0] == "." or line[-1] == ":" or ";" in line else f"{line} ;"
            for line in lines
        )
        return sassmith.parse("\n".join([f".target {target}", ".kernel k", directives, *ended])).kernels[0]

    return kernel


@pytest.fixture
def compare(kernel):
    """The rule that stops the proof, or "equal". `[G+0x4]` stands for an address in global memory."""

    def compare(before, after, directives="", **options):
        difference = find_difference(
            kernel(before, directives), kernel(after, directives), "sm_90a", **options
        )
        return difference.rule if difference else "equal"

    return compare
