import re
from pathlib import Path
from random import Random

import pytest

import sassmith
from sassmith.checks.equivalence import find_difference
from sassmith.codegen.allocate_registers import allocate_registers
from sassmith.codegen.coalesce import Copies, coalesce
from sassmith.codegen.registers.tuples import shared_ranges
from sassmith.diagnostics import Severity
from sassmith.ir import Editor, build_function
from sassmith.ir.dependences import find_dependences, find_regions, reordered
from sassmith.ir.verifier import verify
from sassmith.isa.operands import RegisterFile
from sassmith.machine.model import load_machine
from sassmith.machine.simulator import Cause, innermost_loops, simulate
from sassmith.passes.release_registers import release_registers
from tests.ir.texts import function


def parse(body, target="sm_90a"):
    lines = (line.strip() for line in body.replace("|", "\n").splitlines())
    ended = (line if not line or line[0] == "." or line[-1] == ":" else f"{line} ;" for line in lines)
    return sassmith.parse("\n".join([f".target {target}", ".kernel k", *ended, "EXIT ;"]), "k.sass")


def allocated(body, target="sm_90a"):
    """The operations, once they have been proved equal to what was written and have passed `check`."""
    module = parse(body, target)
    completed = module.completed()
    assert find_difference(module.kernels[0], completed.kernels[0], target) is None
    assert [each for each in sassmith.check(completed) if each.severity is Severity.ERROR] == []
    return [each.operation for each in completed.kernels[0].instructions]


@pytest.mark.parametrize("target", ["sm_52", "sm_90a"])
def test_three_ffmas_and_an_exit_are_all_that_is_assembled(inspect, target):
    cubin = parse(".reg x, y, z | FFMA x, x, x, x | FFMA y, y, y, y | FFMA z, z, z, z", target).to_cubin()
    mnemonics = re.findall(r"\*/\s+(\w+)", inspect(cubin, "nvdisasm", "-c"))
    assert mnemonics[:5] == ["FFMA", "FFMA", "FFMA", "EXIT", "BRA"]
    assert set(mnemonics[5:]) == {"NOP"}


SHARED_FIELDS = """.reg odd, sum, addend, old, address
    LDS address, [RZ] | LDS odd, [RZ+0x4] | LDS addend, [RZ+0x8] | LDS old, [RZ+0xc]
    FFMA32I sum, odd, 1.2345, addend | ATOM.CAS old, [address], old, sum | STS [RZ], odd | STS [RZ], {}"""


@pytest.mark.parametrize("target", ["sm_35", "sm_52"])
def test_names_that_share_a_field_get_the_registers_that_it_can_hold(target):
    product, swap = allocated(SHARED_FIELDS.format("old"), target)[4:6]
    assert product.operands[0] == product.operands[3] == swap.operands[3]
    assert (swap.operands[2].index % 2, swap.operands[3].index - swap.operands[2].index) == (0, 1)
    with pytest.raises(sassmith.SassmithError, match="addend and sum are both live, and both in one"):
        allocated(SHARED_FIELDS.format("addend"), target)


def test_pins_banks_and_runs_are_kept():
    moves = [f"MOV {name}, 0x1" for name in ("r[0]", "odd", "r[2]", "fixed", "r[1]", "R0", "r[3]")]
    stores = [f"STS [RZ], {name}" for name in ("r[3]", "r[0]", "r[1]", "r[2]", "odd", "fixed", "R0")]
    code = allocated("|".join([".reg r[4] consecutive, odd bank=1, fixed pin=R2", *moves, *stores]))
    first, odd, third, fixed, second, _, fourth = (each.operands[0].index for each in code[:7])
    assert (second, third, fourth) == (first + 1, first + 2, first + 3)
    assert (odd % 2, fixed) == (1, 2)


def test_a_named_address_is_not_taken_for_the_physical_one_that_stands_in_for_it():
    code = allocated(".reg x | MOV R16, 0x4 | MOV x, 0x8 | STS [R16], RZ | STS [x], RZ")
    assert [each.operands[0].base for each in code[2:4]] == [each.operands[0] for each in code[:2]]


def test_an_accumulator_stays_in_place_and_a_dead_value_frees_its_register():
    code = allocated(
        ".reg sum, a, b | MOV sum, RZ | MOV a, 0x1 | FADD sum, sum, a | "
        "MOV b, 0x2 | FADD sum, sum, b | STS [RZ], sum"
    )
    assert len({each.operands[0] for each in (code[0], code[2], code[4])}) == 1
    assert code[1].operands[0] == code[3].operands[0]


def released(body):
    return release_registers(build_function(parse(body).kernels[0], load_machine("sm_90a")))


def test_a_compiled_sum_stays_in_its_register_wherever_that_is():
    body = "LDS R4, [RZ] | LDS R5, [RZ]" + " | FFMA R4, R5, R5, R4" * 6 + " | STS [RZ], R4"
    sums = [each.operation for each in allocate_registers(released(body), 64, Random(0)).instructions[2:8]]
    assert len({each.operands[0] for each in sums} | {each.operands[3] for each in sums}) == 1


def test_a_register_that_a_store_may_still_read_is_left_to_cool():
    code = allocated(".reg a, b | MOV a, 0x1 | STS [RZ], a | MOV b, 0x2 | STS [RZ+0x4], b")
    assert code[0].operands[0] != code[2].operands[0]


def test_a_value_moves_where_no_one_register_is_free_for_all_its_life():
    given = function(
        """LDC %rstack=1, c[0x0][0x28]
        MOV %rearly=0, 0x1
        S2R %rx, SR_TID.X
        STS [%rx], %rearly=0
        MOV %rlate=2, 0x2
        STS [%rx], %rlate=2
        EXIT"""
    )
    code = [str(each.operation) for each in allocate_registers(given, 5).instructions]
    assert code[2:7] == ["S2R R2, SR_TID.X", "STS [R2], R0", "MOV R0, R2", "MOV R2, 0x2", "STS [R0], R2"]


def test_a_value_is_evicted_from_the_only_register_that_suits_another():
    given = function(
        """LDC %rstack=1, c[0x0][0x28]
        MOV %ra, 0x1
        MOV %rb, 0x2
        STS [RZ], %ra
        MOV %rpinned=2, 0x3
        STS [%rb], %rpinned=2
        EXIT"""
    )
    code = [str(each.operation) for each in allocate_registers(given, 5).instructions]
    assert code[1:-1] == ["MOV R2, 0x1", "MOV R0, 0x2", "STS [RZ], R2", "MOV R2, 0x3", "STS [R0], R2"]


def test_a_wgmmas_input_keeps_its_register_until_the_wait():
    code = allocated(
        """.reg sums[4], a[4], other | .ureg b[4]
        CS2R sums[0], SRZ | CS2R sums[2], SRZ | CS2R a[0], SRZ | CS2R a[2], SRZ
        UMOV b[2], URZ | UMOV b[3], URZ
        WARPGROUP.ARRIVE | HGMMA.64x8x16.F32 sums[0], a[0], gdesc[b[0]], sums[0], gsb0
        MOV other, 0x1 | WARPGROUP.DEPBAR.LE gsb0, 0x0 | STS.128 [other], sums[0]"""
    )
    assert not 0 <= code[8].operands[0].index - code[7].operands[1].index < 4


@pytest.mark.parametrize(("source", "shared"), [("SR_TID.X", False), ("SR_CTAID.X", True)])
def test_uniform_values_share_a_register_only_where_the_warp_stays_together(source, shared):
    code = allocated(
        f""".reg x | .ureg u, v | .pred p
        S2R x, {source} | ISETP.EQ.AND p, PT, x, RZ, PT | @p BRA `(other)
        UMOV u, 0x4 | STS [u], x | EXIT | other: | UMOV v, 0x8 | STS [v], x"""
    )
    assert (code[3].operands[0] == code[6].operands[0]) == shared


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (
            ".max_registers 6 | .reg v[4], extra | LDS.128 v[0], [RZ] | "
            "LDS extra, [RZ] | STS.128 [extra], v[0]",
            r"k\.sass:\d+.*5 registers are live here, and a budget of 6 leaves 4: v \(4\), extra",
        ),
        (
            ".reg a pin=R4, b pin=R4 | MOV a, RZ | MOV b, RZ | STS [a], b",
            "a and b are both live, and both in R4",
        ),
        (
            ".reg v[3] | LDS.64 v[0], [RZ] | LDS v[2], [RZ] | STS.64 [RZ], v[1]",
            r"v\[1\] must be in a register that is a multiple of 2",
        ),
        (".reg x | LDS.64 x, [RZ]", "writes 64 bits here, but x has only 32"),
        (".reg value | MOV valeu, RZ", "did you mean value"),
        (".reg x, x", "declared twice"),
        (".reg v[2] | MOV v[2], RZ", r"there is no v\[2\]"),
        (
            "|".join(
                [
                    ".pred p[8]",
                    *(f"ISETP.EQ.AND p[{n}], PT, RZ, RZ, PT" for n in range(8)),
                    *(f"@p[{n}] EXIT" for n in range(8)),
                ]
            ),
            "8 predicates are live here, and there are 7",
        ),
    ],
)
def test_what_cannot_be_placed_is_refused_with_its_cause(body, message):
    with pytest.raises(sassmith.SassmithError, match=message):
        parse(body).to_cubin()


def test_the_budget_leaves_the_largest_stated_block_able_to_launch():
    loads, stores = ([form.format(n) for n in range(70)] for form in ("LDS v[{}], [RZ]", "STS [RZ], v[{}]"))
    with pytest.raises(sassmith.SassmithError, match="budget of 64"):
        parse("|".join([".max_threads 1024", ".reg v[70]", *loads, *stores])).to_cubin()


@pytest.mark.parametrize("turns_round", [True, False])
def test_an_outer_product_loses_nothing_to_the_banks(turns_round):
    order = [(i, 3 - j if turns_round and i % 2 else j) for i in range(4) for j in range(4)]
    names = [*(f"{name}[{n}]" for name in "ab" for n in range(4)), *(f"c[{n}]" for n in range(16))]
    products = [f"FFMA c[{4 * i + j}], a[{i}], b[{j}], c[{4 * i + j}]" for i, j in order * 4]
    lines = [
        ".reg a[4], b[4], c[16]",
        *(f"LDS {name}, [RZ]" for name in names),
        "top:",
        *products,
        "@P0 BRA `(top)",
    ]
    kernel = parse("|".join(lines + [f"STS [RZ], {name}" for name in names[8:]])).completed().kernels[0]
    assert simulate(kernel, load_machine("sm_90"), innermost_loops(kernel)[0]).lost_to(Cause.BANK) <= 1


def test_halts_that_come_of_neighbouring_instructions_are_mended():
    lost = 0
    for random in map(Random, range(4)):
        names = [f"v[{n}]" for n in range(16)]
        products = ["FFMA {0}, {1}, {2}, {0}".format(*random.sample(names, 3)) for _ in range(12)]
        lines = [".reg v[16]", *(f"LDS {name}, [RZ]" for name in names), "top:", *products, "@P0 BRA `(top)"]
        kernel = parse("|".join(lines)).completed().kernels[0]
        lost += simulate(kernel, load_machine("sm_90"), innermost_loops(kernel)[0]).lost_to(Cause.BANK)
    assert lost <= 4


def test_long_lives_are_spread_over_the_banks():
    pairs = "".join(f"| LDS brief, [RZ] | FADD brief, v[{n}], brief | STS [RZ], brief" for n in range(8))
    loads = "".join(f"| LDS v[{n}], [RZ]" for n in range(8))
    code = allocated(f".reg v[8], brief {loads} | top: {pairs} | @P0 BRA `(top)")
    assert 3 <= sum(each.operands[0].index % 2 for each in code[:8]) <= 5


def random_program(random):
    """Branches, loops, guards, vectors, shuffles and uniform values, on a few names that keep recurring."""
    labels = iter(range(1000))

    def x():
        return random.choice([f"x[{random.randrange(8)}]", f"v[{random.randrange(8)}]", "R9"])

    def p():
        return f"p[{random.randrange(4)}]"

    def u():
        return f"u[{random.randrange(4)}]"

    def statements(depth):
        for _ in range(random.randint(2, 6)):
            guard = random.choice(["", "", f"@{p()} ", f"@!{p()} "])
            label, kind = next(labels), random.randrange(11 if depth < 3 else 9)
            if kind == 9:
                yield from (
                    f"BSSY b[{depth}], `(end{label})",
                    f"@{p()} BRA `(else{label})",
                    *statements(depth + 1),
                )
                yield from (f"BRA `(join{label})", f"else{label}:", *statements(depth + 1), f"join{label}:")
                yield from (f"BSYNC b[{depth}]", f"end{label}:", "NOP")
            elif kind == 10:
                yield from (f"top{label}:", *statements(depth + 1), f"@{p()} BRA `(top{label})")
            else:
                yield [
                    f"{guard}FFMA {x()}, {x()}, {x()}, {x()}",
                    f"{guard}IADD3 {x()}, {x()}, {u()}, {x()}",
                    f"{guard}MOV {x()}, {x()}",
                    f"{guard}ISETP.LT.AND {p()}, PT, {x()}, {x()}, {p()}",
                    f"{guard}LDS.128 v[{4 * random.randrange(2)}], [{x()}]",
                    f"{guard}STS.64 [{x()}], v[{2 * random.randrange(4)}]",
                    f"{guard}IMAD.WIDE v[{2 * random.randrange(4)}], {x()}, {x()}, "
                    f"v[{2 * random.randrange(4)}]",
                    f"{guard}SHFL.BFLY PT, {x()}, {x()}, 0x1, 0x1f",
                    f"UIADD3 {u()}, {u()}, 0x1, URZ",
                ][kind]

    names = [*(f"{name}[{n}]" for name in "xv" for n in range(8)), "R9"]
    return "|".join(
        [
            ".max_registers 24 | .reg x[8], v[8] | .pred p[4] | .ureg u[4] | .breg b[3]",
            *(f"LDS {name}, [RZ+{4 * n:#x}]" for n, name in enumerate(names)),
            *(f"ISETP.LT.AND p[{n}], PT, x[{n}], RZ, PT | UMOV u[{n}], {n:#x}" for n in range(4)),
            *statements(0),
            *(f"STS [RZ], {name}" for name in random.sample(names, 6)),
        ]
    )


@pytest.mark.parametrize("seed", range(60))
def test_a_random_program_is_allocated_checked_and_proved(seed):
    random = Random(seed)
    body, target = random_program(random), random.choice(["sm_75", "sm_86", "sm_90"])
    allocated(body, target)
    written = parse(body, target).kernels[0]
    function = coalesce(build_function(written, load_machine(target)), Copies.ALL)
    anywhere = allocate_registers(function, 40, random)
    assert find_difference(written, anywhere, target) is None


def disordered(given, random):
    """Propagates copies and reorders, with no regard for the general registers that values must share."""
    editor = Editor(given)
    for position, node in enumerate(given.nodes):
        if node.shape.is_copy and not node.shape.is_guarded and random.random() < 0.8:
            if position not in given.starts:  # no block may become empty
                editor.replace(position, ())
            editor.rename(*node.results, *node.sources)
    given = editor.finish()
    shared = {
        value: each for value, each in shared_ranges(given).items() if each.tuple.file != RegisterFile.GENERAL
    }
    orders = []
    for region in find_regions(given, given.cfg.executed, across_barriers=True):
        places = []
        for earlier in find_dependences(given, region, shared):
            places.append(max((places[each] for each in earlier), default=0) + random.expovariate(1))
        orders.append((region, sorted(range(len(region)), key=places.__getitem__)))
    return reordered(given, orders)


@pytest.mark.parametrize("seed", range(40))
def test_coalescing_mends_whatever_a_pass_does_to_a_random_program(seed):
    random = Random(seed)
    written = parse(random_program(random)).kernels[0]
    changed = coalesce(disordered(build_function(written, load_machine("sm_90a")), random))
    verify(changed)
    assert find_difference(written, allocate_registers(changed, 64), "sm_90a") is None


CALL_OUT = "LDC.64 R2, c[0x0][0x0] | LEPC R20, `(back) | CALL.ABS.NOINC R2 | back:"
SET_AT_TIMES = "ISETP.EQ.AND P0, PT, R4, RZ, PT | @P0 MOV {0}, 0x1 | STS [RZ], {0}"


def test_a_register_that_may_come_from_outside_code_holds_no_other_value_before_the_call():
    code = allocated(f".reg x | MOV x, 0x7 | I2FP.F32.S32 R5, x | {CALL_OUT} | {SET_AT_TIMES.format('R0')}")
    assert code[0].operands[0].index != 0


def test_a_name_that_is_first_written_after_a_call_needs_no_pin():
    code = parse(f".reg x | {CALL_OUT} | {SET_AT_TIMES.format('x')}").completed().kernels[0].instructions
    assert code[-3].operation.operands[0] == code[-2].operation.operands[1]


def written(*lines, stall=1):
    return "|".join(f"[B------:R-:W-:-:S{stall:02}] {line}" for line in lines)


FILL = written(*(f"MOV R{n}, RZ" for n in range(30)))
BESIDE_WRITTEN_CODES = {
    "a store before written lines": f"MOV x, 0x1 | STS [RZ], x | {written(*['NOP'] * 30)} | {FILL}",
    "an unused load": f"LDS x, [RZ] | {written(*['NOP'] * 70)} | {FILL}",
    "a written store with no scoreboard": (
        written(*(f"STS [RZ], R{n}" for n in range(30)), *["NOP"] * 30) + " | MOV x, 0x1 | STS [RZ], x"
    ),
    "a name in a written line": written("HMMA.16816.F32 R0, RZ, RZ, RZ", "MOV x, 0x1")
    + " | NOP | STS [RZ], x",
    "a reuse flag": "FFMA R20, R0.reuse, R21, R22 | MOV x, 0x1 | FFMA R20, x, R21, R22 | STS [R1], R20",
}


@pytest.mark.parametrize("body", BESIDE_WRITTEN_CODES.values(), ids=BESIDE_WRITTEN_CODES)
def test_a_name_gets_no_register_that_written_codes_make_a_hazard(body):
    assert parse(f".reg x | {body}").to_cubin()


def test_clock_reads_can_be_added_to_a_compiled_kernel():
    assert sassmith.load(Path(__file__).parents[1] / "cases/faults/allocator_makes_hazard.sass").to_cubin()


def test_a_limit_that_may_not_be_raised_is_not_counted_on():
    values = [f"v{n}" for n in range(60)]
    body = [".registers 40", f".reg {', '.join(values)}", "{} USETMAXREG.TRY_ALLOC.CTAPOOL UP1, 0xe8"]
    body += [f"MOV {each}, 0x1" for each in values] + [f"STS [RZ], {each}" for each in values]
    allocated("|".join(body).format(""))
    with pytest.raises(sassmith.SassmithError, match="a budget of 40"):
        parse("|".join(body).format("@UP0")).completed()
