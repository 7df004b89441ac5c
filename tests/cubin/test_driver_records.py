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


@pytest.mark.parametrize("target", ["sm_35", "sm_52"])
@pytest.mark.parametrize("has_codes", [False, True])
def test_an_edit_gets_its_records_with_or_without_control_codes(compile_case, target, has_codes):
    module = sassmith.load(compile_case("calls.cu", target)).select("jump_table")
    text = module.to_text()
    first = re.search(r"(?m)^.*MOV R1, .*\n", text)[0]
    edited = text.replace(first, f"{first}S2R R20, SR_CTAID.Y ;\n{LOOP}")
    if has_codes:
        completed = sassmith.parse(edited).completed().to_text()
        lines = re.search(r"(?ms)^[^\n]*S2R R20, SR_CTAID.Y.*?BRA `\(again\)[^\n]*\n", completed)[0]
        edited = text.replace(first, first + lines.replace(".reads_ctaid", ""))
    looping = assembled(edited)
    assert re.search(r"SR_CTAID.Y ;[ }]*\.reads_ctaid", looping.to_text())
    assert stack_size(assembled(text)) == stack_size(module) < (512,) <= stack_size(looping)


def test_a_changed_operand_may_make_a_loop_diverge_but_straight_code_needs_no_stack():
    for body, needed in ((LOOP, (512,)), ("", None)):
        text = assembled(f".target sm_52\n.kernel k\nS2R R9, SR_CTAID.X ;\n{body}EXIT ;").to_text()
        uniform = text.replace(".call_stack_size 512\n", "")
        assert stack_size(assembled(uniform)) is None
        divergent = uniform.replace("SR_CTAID.X ; .reads_ctaid", "SR_TID.X ;")
        assert stack_size(assembled(divergent)) == needed


def test_later_targets_get_neither():
    module = assembled(".target sm_75\n.kernel k\nS2R R0, SR_CTAID.X ;\nagain: @P0 BRA `(again) ;\nEXIT ;")
    assert not re.search("reads_ctaid|call_stack_size|recorded_code", module.to_text())
