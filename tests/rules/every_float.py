"""Compares two pieces of code on all 2^32 floats, on an sm_90 card."""

import numpy as np

import sassmith
from sassmith import gpu

KERNEL = """
.target sm_90
.kernel every_float
.param u64 differing
    S2R R0, SR_TID.X ;
    S2R R1, SR_CTAID.X ;
    LDC.64 R2, param[differing] ;
    ULDC.64 UR4, c[0x0][0x208] ;
    LEA R4, R1, R0, 0x8 ;
    MOV R10, -0x1 ;
    MOV R11, 0x55555555 ;
    {} ;
    {} ;
    ISETP.NE.AND P0, PT, R10, R11, PT ;
    @P0 STG.E desc[UR4][R2.64], R4 ;
    EXIT ;
"""


def differ_for_some_float(first, second):
    """Both read the float from R4. The first leaves its result in R10, and the second in R11."""
    differing = np.zeros(1, np.uint32)
    module = sassmith.parse(KERNEL.format(first, second))
    gpu.load(module.to_cubin()).kernel().launch(differing, grid=1 << 24, block=256)
    return bool(differing[0])
