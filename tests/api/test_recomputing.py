from dataclasses import replace
from random import Random

import pytest

import sassmith
from sassmith.isa.control import Control

HEAD = ".target sm_90\n.kernel k\n"
END = "[B------:R-:W-:-:S05] EXIT ;\n"


def codes(module):
    return [str(each.control) for each in module.kernels[0].instructions]


def errors(module):
    return [each for each in sassmith.check(module) if each.severity == "error"]


def weakened(control, random):
    return random.choice(
        [
            replace(control, wait=0),
            replace(control, stall=1),
            replace(control, write=None, read=None),
            Control(stall=1),
            None,
        ]
    )


@pytest.mark.parametrize("seed", range(4))
def test_weakened_codes_become_safe_and_most_others_stay(compile_case, seed):
    random = Random(seed)
    module = sassmith.load(compile_case("slow_paths.cu", "sm_90"))
    module = module.select(random.choice(module.kernels).name)
    kernel = module.kernels[0]
    instructions = list(kernel.instructions)
    for at in random.sample(range(len(instructions)), 8):
        instructions[at] = replace(instructions[at], control=weakened(instructions[at].control, random))
    edited = module.with_kernels([replace(kernel, instructions=tuple(instructions))])
    assert errors(edited)
    safe = edited.recomputed()
    assert sassmith.equiv(module, safe)
    assert 0 < len(safe.notes) <= 24


def test_safe_code_is_left_as_it_is(compile_case):
    module = sassmith.load(compile_case("calls.cu", "sm_90"))
    assert (module.recomputed(), module.recomputed().notes) == (module, ())


def test_a_reuse_flag_that_an_edit_made_stale_goes():
    module = sassmith.parse(
        f"""{HEAD}[B------:R-:W-:-:S06] FFMA R4, R2.reuse, R3, R5 ;
        [B------:R-:W-:-:S06] MOV R2, 0x1 ;
        [B------:R-:W-:-:S06] FFMA R6, R2, R3, R5 ;\n{END}"""
    )
    assert [each.rule for each in errors(module)] == ["stale-reuse"]
    assert not errors(module.recomputed())
    assert codes(module.recomputed())[1:] == codes(module)[1:]


def test_a_wait_that_orders_memory_follows_its_scoreboard():
    text = f"""{HEAD}[B------:R-:W-:Y:S06] MOV R2, 0x400 ;
        [B------:R-:W3:-:S02] ATOMS.ADD RZ, [R2], R2 ;
        [B------:R-:W-:-:S01] MOV R2, 0x404 ;
        [B---3--:R-:W-:-:S01] STS [R2], RZ ;\n{END}"""
    _, atomic, _, store, _ = sassmith.parse(text).recomputed().kernels[0].instructions
    earlier = sassmith.parse(text).recomputed().kernels[0].instructions[2]
    assert (store.control.wait | earlier.control.wait) >> atomic.control.write & 1


def test_a_hazard_that_no_control_code_removes_is_still_refused():
    module = sassmith.parse(f"{HEAD}[B------:R-:W-:-:S01] LDS.64 R3, [RZ] ;\n{END}")
    with pytest.raises(sassmith.HazardError, match="misaligned-register"):
        module.recomputed().to_cubin()
