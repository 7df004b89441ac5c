"""What `check` takes stall 0 with yield to wait for, tried on the GPU."""

import numpy as np
import pytest

import sassmith
from sassmith import gpu

COPY = """.target sm_90
.kernel copy
.param u64 source
.param u64 result
    [B------:R-:W-:Y:S00] S2R R0, SR_TID.X ;
    [B------:R-:W-:Y:S00] LDC.64 R2, c[0x0][0x210] ;
    [B------:R-:W-:Y:S00] LDC.64 R4, c[0x0][0x218] ;
    [B------:R-:W-:Y:S00] ULDC.64 UR4, c[0x0][0x208] ;
    [B------:R-:W-:Y:S00] IMAD.WIDE.U32 R2, R0, 0x4, R2 ;
    [B------:R-:W-:Y:S00] IMAD.WIDE.U32 R4, R0, 0x4, R4 ;
    [B------:R-:W-:Y:S00] MOV R6, RZ ;
    [B------:R-:W-:Y:{}] LDG.E R6, desc[UR4][R2.64] ;
    [B------:R-:W-:Y:{}] NOP ;
    [B------:R-:W-:Y:S15] MOV R7, R6 ;
    [B------:R-:W-:Y:S00] STG.E desc[UR4][R4.64], R7 ;
    [B------:R-:W-:Y:S00] EXIT ;
"""


@pytest.mark.gpu("sm_90")
@pytest.mark.parametrize(
    ("load", "later", "waits"), [("S00", "S04", True), ("S04", "S00", True), ("S15", "S15", False)]
)
def test_the_checker_and_the_gpu_agree_on_a_load_with_no_scoreboard(load, later, waits):
    module = sassmith.parse(COPY.format(load, later))
    source, result = np.arange(1, 33, dtype=np.uint32), np.zeros(32, np.uint32)
    gpu.load(module.to_cubin(check=False)).kernel().launch(source, result, grid=1, block=32)
    assert np.array_equal(source, result) == waits
    assert (not sassmith.check(module)) == waits
