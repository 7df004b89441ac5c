import re

import pytest

import sassmith

LOOP = "again: IADD R9, R9, -0x1 ;\nISETP.GT.AND P0, PT, R9, RZ, PT ;\n@P0 BRA `(again) ;\n"


def assembled(text):
    return sassmith.load(sassmith.parse(text).to_cubin())


def stack_size(module):
    return module.kernels[0].attribute("call_stack_size")


@pytest.mark.parametrize("target", ["sm_35", "sm_52"])
def test_a_new_kernel_lists_its_reads_of_the_block_index_and_has_a_stack_for_its_loop(target):
    head = f".target {target}\n.kernel k\nS2R R0, SR_CTAID.X ;\nS2R R2, SR_TID.X ;\n"
    looping, straight = (assembled(f"{head}{body}@P1 EXIT ;\nEXIT ;") for body in (LOOP, ""))
    assert re.findall(r"(SR_\S+) ; .reads_ctaid", straight.to_text()) == ["SR_CTAID.X"]
    assert (stack_size(looping), stack_size(straight)) == ((512,), None)
    with_codes = sassmith.parse(f"{head}{LOOP}EXIT ;").completed().to_text()
    assert stack_size(assembled(with_codes)) == (512,)


def test_an_edit_raises_the_stack_only_if_it_may_push(compile_case):
    text = sassmith.load(compile_case("calls.cu", "sm_52")).select("jump_table").to_text()
    first = re.search(r"(?m)^.*MOV R1, .*\n", text)[0]
    plain, looping = (
        assembled(text.replace(first, f"{first}S2R R20, SR_CTAID.Y ;\n{body}")) for body in ("", LOOP)
    )
    assert re.search(r"SR_CTAID.Y ;[ }]*\.reads_ctaid", plain.to_text())
    assert (stack_size(plain), stack_size(looping)) == ((32,), (528,))


def test_later_targets_get_neither():
    module = assembled(".target sm_75\n.kernel k\nS2R R0, SR_CTAID.X ;\nagain: @P0 BRA `(again) ;\nEXIT ;")
    assert not re.search("reads_ctaid|call_stack_size", module.to_text())
