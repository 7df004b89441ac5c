"""Random programs get random edits, right or wrong. Whatever is proved equal has to run the same."""

from random import Random

import sassmith
from sassmith.checks.equivalence import find_difference

REGISTERS = ["R4", "R5", "R6", "R7", "R8"]
PREDICATES = ["P0", "P1"]
LABELS = ["a", "b", "c"]
MASK = 0xFFFFFFFF
SPELLINGS = {
    "copy": "MOV {0}, {1}",
    "add": "IADD3 {0}, {1}, -{2}, {3}",
    "multiply": "IMAD {0}, {1}, {2}, {3}",
    "select": "SEL {0}, {1}, {2}, {p}",
    "test": "ISETP.LT.U32.AND {p}, PT, {1}, {2}, PT",
    "store": "STS [RZ], {1}",
    "spill": "STL [R1+{slot}], {1}",
    "reload": "LDL {0}, [R1+{slot}]",
}


def random_line(random, kinds=(*SPELLINGS, "copy", "copy", "store")):
    guard = random.choice(["", "", "", "@P0", "@!P0", "@P1"])
    return random.choice(kinds), guard, random.choices(REGISTERS, k=4), random.choice(PREDICATES)


def random_program(random):
    main = [random_line(random) for _ in range(9)]
    extras = [("label", "", label, "") for label in LABELS]
    extras += [("branch", random.choice(["@P0", "@!P1", "@P1"]), random.choice(LABELS), "") for _ in range(3)]
    extras += [("call", "", f"back{number}", "") for number in range(random.randrange(3))]
    for extra in extras:
        main.insert(random.randrange(len(main) + 1), extra)
    return [[*main, random_line(random, ["store"])], [random_line(random) for _ in range(3)]]


def edited(program, random):
    program = [list(part) for part in program]
    for _ in range(random.choice([1, 1, 2])):
        part = random.choice([program[0], *program])
        at = random.randrange(len(part) - 1)
        kind, guard, registers, predicate = part[at]
        choice = random.randrange(5)
        if choice == 0:
            part.insert(random.randrange(len(part)), part.pop(at))
        elif choice == 1 or kind not in SPELLINGS:
            part.insert(at, random_line(random, ["copy", "spill", "reload"]))
        elif choice == 2:
            part[at] = kind, random_line(random)[1], registers, predicate
        elif choice == 3:
            part[at] = kind, guard, [registers[0], *random.sample(registers[1:], 3)], predicate
        else:
            changed = list(registers)
            changed[random.randrange(4)] = random.choice(REGISTERS)
            part[at] = kind, guard, changed, predicate
    return program


def text_of(program):
    def spell(kind, guard, operands, predicate):
        if kind == "label":
            return f"{operands}:"
        if kind == "branch":
            return f"{guard} BRA `({operands}) ;"
        if kind == "call":
            return f"MOV R20, `({operands}) ;\nCALL.REL.NOINC `(inner) ;\n{operands}:"
        return f"{guard} {SPELLINGS[kind].format(*operands, p=predicate, slot=4 * int(predicate[1]))} ;"

    start = ["LDC R1, c[0x0][0x28]", "IADD3 R1, R1, -0x8, RZ", "MOV R21, RZ"]
    start += [f"LDS {register}, [RZ]" for register in REGISTERS]
    start += ["STL.64 [R1], R4", "ISETP.LT.U32.AND P0, PT, R4, R5, PT", "ISETP.LT.U32.AND P1, PT, R6, R7, PT"]
    main, inner = ([spell(*line) for line in part] for part in program)
    lines = [".target sm_80", ".kernel k", ".stack 8", *(f"{line} ;" for line in start), *main, "EXIT ;"]
    return "\n".join([*lines, ".subroutine inner", *inner, "RET.REL.NODEC R20 `(k) ;"])


def run(program, seed):
    """What is stored, and which way each of the first 30 branches goes."""
    random = Random(seed)
    state = {register: random.getrandbits(32) for register in REGISTERS}
    state |= {"P0": state["R4"] < state["R5"], "P1": state["R6"] < state["R7"]}
    slots, trace = {"P0": state["R4"], "P1": state["R5"]}, []

    def holds(guard):
        return not guard or state[guard[-2:]] != ("!" in guard)

    def execute(kind, guard, operands, predicate):
        if not holds(guard):
            return
        a, b, c = (state[name] for name in operands[1:])
        results = {"copy": a, "add": a - b + c, "multiply": a * b + c, "select": a if state[predicate] else b}
        if kind == "test":
            state[predicate] = a < b
        elif kind == "store":
            trace.append(a)
        elif kind == "spill":
            slots[predicate] = a
        else:
            state[operands[0]] = results.get(kind, slots[predicate]) & MASK

    main, inner = program
    at = branches = 0
    while at < len(main) and branches < 30:
        kind, guard, operands, _ = main[at]
        if kind == "branch":
            branches += 1
            trace.append(holds(guard))
            at = main.index(("label", "", operands, "")) if holds(guard) else at
        elif kind != "label":
            for line in inner if kind == "call" else [main[at]]:
                execute(*line)
        at += 1
    return trace


def program_and_edit(random):
    before = random_program(random)
    return before, edited(before, random)


def loop_and_rotation(random):
    """Some lines go before the loop and again to its end, whether or not they may, and perhaps not alike."""
    kinds = ["copy", "add", "multiply", "select", "test"]
    head, rest = ([random_line(random, kinds) for _ in range(random.randrange(1, 4))] for _ in range(2))
    rest += [random_line(random, ["store"]) for _ in range(2)]
    first, again = (
        edited([[*head, *rest[:1]]], random)[0][:-1] if random.random() < 0.2 else head for _ in "ab"
    )
    label, branch = ("label", "", "a", ""), ("branch", "@P1", "a", "")
    behind, inner = [random_line(random, ["store"])], [random_line(random)]
    return [[label, *head, *rest, branch, *behind], inner], [
        [*first, label, *rest, *again, branch, *behind],
        inner,
    ]


def check(seed, make=program_and_edit):
    """Whether the edit was proved harmless."""
    before, after = make(Random(seed))
    kernels = [sassmith.parse(text_of(program)).kernels[0] for program in (before, after)]
    if find_difference(*kernels, "sm_80"):
        return False
    for inputs in range(12):
        assert run(before, inputs) == run(after, inputs), f"{text_of(before)}\n\n{text_of(after)}"
    return True


def test_what_is_proved_equal_runs_the_same():
    assert 100 < sum(map(check, range(500))) < 450


def test_a_rotated_loop_that_is_proved_equal_runs_the_same():
    assert 60 < sum(check(seed, loop_and_rotation) for seed in range(400)) < 340
