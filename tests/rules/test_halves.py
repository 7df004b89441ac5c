import numpy as np
import pytest

import sassmith
from sassmith import gpu
from sassmith.isa.syntax import parse_operation
from sassmith.rules import alternatives
from sassmith.targets import load_target
from tests.rules.every_float import differ_for_some_float

LINES = [
    f"{mnemonic}{kind} R10, {sources}"
    for mnemonic, sources in (("HFMA2", "R4, -R5, |R6|"), ("HMUL2", "-R4, R5"), ("HADD2", "R4, -R5"))
    for kind in ("", ".BF16_V2")
]
KERNEL = """
.target sm_90
.kernel halves
.param u64 data
    S2R R0, SR_TID.X ;
    S2R R1, SR_CTAID.X ;
    LDC.64 R2, param[data] ;
    ULDC.64 UR4, c[0x0][0x208] ;
    LEA R0, R1, R0, 0x8 ;
    IMAD.WIDE.U32 R2, R0, 0x10, R2 ;
    LDG.E.128 R4, desc[UR4][R2.64] ;
    {} ;
    STG.E desc[UR4][R2.64+0xc], R10 ;
    EXIT ;
"""
# Zeros, denormals, ones, the largest, infinities and NaNs of both formats.
CORNERS = [
    0,
    1,
    0x7F,
    0x80,
    0x3FF,
    0x400,
    0x3C00,
    0x3F80,
    0x7BFF,
    0x7C00,
    0x7C01,
    0x7F7F,
    0x7F80,
    0x7F81,
    0x7FFF,
]


def on_the_other_pipe(operation):
    ((moved,),) = alternatives(operation, load_target("sm_90"), temporary=None)
    return moved


@pytest.mark.parametrize("line", LINES)
def test_the_other_pipes_instruction_is_proved_equal(line):
    moved = on_the_other_pipe(parse_operation(line))
    assert "MMA" in moved.modifiers
    assert sassmith.equiv(sassmith.parse(KERNEL.format(line)), sassmith.parse(KERNEL.format(moved)))


@pytest.mark.gpu("sm_90")
@pytest.mark.parametrize("line", LINES)
def test_both_pipes_give_the_same_bits(line):
    generator, shape = np.random.default_rng(0), (1 << 21, 8)
    corners = generator.choice(CORNERS, shape) | generator.integers(2, size=shape) << 15
    inputs = np.where(generator.random(shape) < 0.4, corners, generator.integers(1 << 16, size=shape))
    results = []
    for each in (line, on_the_other_pipe(parse_operation(line))):
        results.append(inputs.astype(np.uint16))
        kernel = gpu.load(sassmith.parse(KERNEL.format(each)).to_cubin()).kernel()
        kernel.launch(results[-1], grid=len(inputs) // 256, block=256)
    assert not np.array_equal(results[0], inputs)
    assert np.array_equal(*results)


@pytest.mark.gpu("sm_90")
@pytest.mark.parametrize("kind", ["F16", "BF16"])
def test_both_pipes_round_every_float_alike(kind):
    rounding = f"F2F.{kind}.F32 R10, R4"
    assert not differ_for_some_float(rounding, on_the_other_pipe(parse_operation(f"F2F.{kind}.F32 R11, R4")))
    assert differ_for_some_float(rounding, f"F2F.{kind}.F32.RZ R11, R4")
