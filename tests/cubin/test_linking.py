import subprocess

import numpy as np
import pytest

import sassmith
from sassmith import emulator, toolkit

FUNCTION = """.target sm_90
.function twice_plus_one
.stack 8
.registers 48
.externs plus_one
    IADD3 R1, R1, -0x8, RZ ;
    STL.64 [R1], R20 ;
    IADD3 R14, R4, R4, RZ ;
    MOV R4, R14 ;
    MOV R20, 32@lo((twice_plus_one + back@srel)) ;
    MOV R21, 32@hi((twice_plus_one + back@srel)) ;
    CALL.ABS.NOINC `(plus_one) ;
back:
    LDL.64 R20, [R1] ;
    IADD3 R1, R1, 0x8, RZ ;
    RET.ABS.NODEC R20 0x0 ;
"""
LEAF = ".target sm_90\n.function plus_one\n.reg x pin=R4\nIADD3 x, x, 0x1, RZ ;\nRET.ABS.NODEC R20 0x0 ;"
CALLER = """extern "C" __device__ int twice_plus_one(int);
extern "C" __global__ void k(int* x) { x[threadIdx.x] = twice_plus_one(threadIdx.x); }"""


@pytest.fixture(scope="module")
def linked(tmp_path_factory):
    folder = tmp_path_factory.mktemp("linked")
    cubins = [sassmith.parse(text).to_cubin() for text in (FUNCTION, LEAF)]
    for number, cubin in enumerate([toolkit.compile_source(CALLER, "sm_90", ["-rdc=true"]), *cubins]):
        (folder / f"{number}.cubin").write_bytes(cubin)
    command = [toolkit.find_tool("nvlink"), "-arch=sm_90", "0.cubin", "1.cubin", "2.cubin", "-o", "all.cubin"]
    assert not subprocess.run(command, cwd=folder, check=True, capture_output=True).stderr
    return (folder / "all.cubin").read_bytes()


def results(runner, cubin):
    values = np.zeros(4, np.int32)
    runner.load(cubin).kernel("k").launch(values, grid=1, block=4)
    return values.tolist()


def test_functions_written_from_nothing_link_and_give_the_kernel_their_registers_and_stack(linked):
    assert results(emulator, linked) == [1, 3, 5, 7]
    text = sassmith.load(linked).to_text()
    assert ".min_stack_size k, 8" in text
    assert next(each.registers for each in sassmith.cubins(linked)[0].kernels() if each.entry) >= 48


@pytest.mark.gpu
def test_the_linked_functions_run(linked):
    from sassmith import gpu

    assert results(gpu, linked) == [1, 3, 5, 7]
