"""Instructions that keep part of what their result held."""

import numpy as np
import pytest

import sassmith
from sassmith import gpu
from sassmith.machine.model import load_machine
from sassmith.optimizer.launch_bounds import plan_launch
from sassmith.optimizer.rebuilding import Rebuilder, prove
from sassmith.optimizer.settings import Bounds
from sassmith.optimizer.shaping import Plan

KERNEL = """
.target sm_90
.kernel partial
.param u64 data
.reg lane, kept, other
.reg.64 address
.pred flag, spare
    S2R lane, SR_TID.X ;
    LDC.64 address, param[data] ;
    ULDC.64 UR4, c[0x0][0x208] ;
    IMAD.WIDE.U32 address, lane, 0x4, address ;
{}
    STG.E desc[UR4][address.64], kept ;
    EXIT ;
"""
# In each, a value that is born and dies in between could take the register of the one that is kept.
MASKED_MOVE = """
    MOV kept, 0x1 ;
    MOV other, 0x7 ;
    STG.E desc[UR4][address.64], other ;
    MOV kept, 0x2, 0x3 ;
"""
GATHERED_PREDICATE = """
    ISETP.GE.AND flag, PT, lane, RZ, PT ;
    ISETP.LT.AND spare, PT, lane, RZ, PT ;
    SEL other, RZ, 0x7, spare ;
    R2UR.OR flag, UR6, other ;
    SEL kept, other, 0x9, flag ;
"""
CASES = {"masked move": (MASKED_MOVE, [2, 2, 1, 1]), "gathered predicate": (GATHERED_PREDICATE, [7] * 4)}


@pytest.mark.parametrize("case", CASES)
def test_allocation_keeps_the_old_value(case):
    written = sassmith.parse(KERNEL.format(CASES[case][0]))
    first, *_, merging = (
        each.operation
        for each in written.completed().kernels[0].instructions[4:]
        if each.operation.mnemonic not in ("STG", "SEL", "EXIT")
    )
    assert merging.operands[0] == first.operands[0]
    assert sassmith.equiv(written, written.completed())


@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize("seed", range(4))
def test_random_registers_keep_the_old_value(case, seed):
    kernel, machine = (
        sassmith.parse(KERNEL.format(CASES[case][0])).completed().kernels[0],
        load_machine("sm_90"),
    )
    rebuilt = Rebuilder(kernel, machine, plan_launch(kernel, machine, Bounds())).build(Plan(seed=seed))
    assert rebuilt.instructions != kernel.instructions
    prove(kernel, rebuilt, machine)


def test_the_proof_sees_a_lost_old_value():
    original, changed = (KERNEL.format(MASKED_MOVE.replace("kept, 0x1", f"kept, {n}")) for n in (1, 5))
    assert not sassmith.equiv(sassmith.parse(original), sassmith.parse(changed))


def test_nothing_waits_for_the_old_value():
    """These are ptxas's own distances."""
    module = sassmith.parse(""".target sm_90
.kernel k
    [B------:R-:W-:-:S02] PLOP3.LUT P0, PT, PT, PT, PT, 0x8, 0x0 ;
    [B------:R-:W-:-:S02] R2UR.OR P0, UR4, RZ ;
    [B------:R-:W-:-:S02] MOV R0, RZ, 0x1 ;
    [B------:R-:W-:-:S02] MOV R0, RZ, 0x2 ;
    [B------:R-:W-:-:S05] EXIT ;
""")
    assert list(sassmith.check(module)) == []


@pytest.mark.gpu("sm_90")
@pytest.mark.parametrize("case", CASES)
def test_the_card_keeps_the_old_value(case):
    body, expected = CASES[case]
    data = np.zeros(32, np.uint32)
    gpu.load(sassmith.parse(KERNEL.format(body)).to_cubin()).kernel().launch(data, grid=1, block=32)
    assert data.tolist() == expected * 8
