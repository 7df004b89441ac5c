from dataclasses import replace
from random import Random

import sassmith
from sassmith.machine.code import Code
from sassmith.machine.idioms import find_idioms, is_still_unmet, unmet_waiters
from sassmith.machine.model import load_machine

LINES = 24
SETTERS = ("LDS R0, [R1]", "ATOMS.ADD R0, [R1], R2", "MEMBAR.SC.CTA", "FENCE.VIEW.ASYNC.S")
OTHERS = ("NOP", "CCTL.IVALL", "FADD R3, R3, R4", "DEPBAR.LE SB0, 0x0", "@P1 EXIT")


def random_code(random):
    lines = []
    for number in range(LINES):
        branch = f"@P0 BRA `(at{random.randrange(LINES)})"
        (line,) = random.choices([random.choice(SETTERS), random.choice(OTHERS), branch], (1, 2, 1))
        read, write = (random.choice("01-"), random.choice("01-")) if line in SETTERS else "--"
        waits = random.choice(["--", "--", "--", "0-", "-1"])
        lines.append(f"at{number}: [B{waits}----:R{read}:W{write}:-:S05] {line}")
    text = "\n".join([".target sm_90", ".kernel k", *lines, "[B------:R-:W-:-:S05] EXIT"])
    return Code(sassmith.parse(text).kernels[0], load_machine("sm_90"))


def test_the_search_from_a_waiter_agrees_with_that_from_the_setter():
    random = Random(0)
    answers = set()
    for _ in range(150):
        code = random_code(random)
        for setter, idiom in find_idioms(code):
            visited = set()
            before = set(unmet_waiters(code, setter, idiom, visited))
            original = code.controls.copy()
            for position in random.sample(range(LINES), 4):
                code.controls[position] = replace(original[position], wait=3)
            after = set(unmet_waiters(code, setter, idiom))
            for waiter in before:
                assert is_still_unmet(code, setter, idiom, waiter, visited) == (waiter in after)
                answers.add(waiter in after)
            code.controls = original
    assert answers == {False, True}
