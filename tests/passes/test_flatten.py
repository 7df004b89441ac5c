"""Flattened kernels in the emulator, with lanes that take different arms and slow paths."""

from itertools import count
from random import Random

import numpy as np
import pytest

import sassmith
from sassmith import emulator, gpu
from sassmith.analysis.forecast import forecast, outline_of, workload_of
from sassmith.diagnostics import SassmithError
from sassmith.ir import Editor
from sassmith.ir.verifier import verify
from sassmith.machine.model import load_machine
from sassmith.optimizer.launch_bounds import plan_launch
from sassmith.optimizer.rebuilding import Plan, Rebuilder, lift, prove
from sassmith.optimizer.settings import Bounds
from sassmith.passes import flatten
from sassmith.passes.fast_paths import fast_path
from sassmith.passes.merge_slow_paths import merge_slow_paths, rare_labels
from tools import toolkits

MACHINE = load_machine("sm_90")
FLAT = Plan(hiding=1, flattens=True, waste=48)
ROWS = ["roots", "quotients", "shared_rows", "sines"]
START = """.target sm_90
.kernel k
.param u64 data
    ULDC.64 UR4, c[0x0][0x208] ;
    S2R R0, SR_TID.X ;
    LDC.64 R2, param[data] ;
    IMAD.WIDE.U32 R2, R0, 0x20, R2 ;
    LDG.E.128 R4, desc[UR4][R2.64] ;
"""


def rebuilder(kernel, passes=()):
    machine = load_machine(kernel.target)
    return Rebuilder(kernel, machine, plan_launch(kernel, machine, Bounds(32, 1, 64)), passes)


def branches(kernel):
    return sum(each.operation.mnemonic in ("BRA", "BSSY", "BSYNC") for each in kernel.instructions)


def nested_branches(random):
    """A kernel of ifs, elses and skips to an outer join, on the registers R4 to R7."""
    numbers = count()

    def register():
        return f"R{random.randint(4, 7)}"

    def test(predicate):
        return f"LOP3.LUT {predicate}, RZ, {register()}, {1 << random.randrange(8):#x}, RZ, 0xc0, !PT ;"

    def statement():
        place = f"desc[UR4][R2.64+{4 * random.randrange(8):#x}]"
        choices = [
            f"IADD3 {register()}, {register()}, {random.randrange(256):#x}, {register()} ;",
            f"MOV {register()}, {register()} ;",
            f"IMAD.WIDE.U32 R{random.choice((4, 6))}, {register()}, 0x1235, R6 ;",
            f"LDG.E {register()}, {place} ;",
            f"STG.E {place}, {register()} ;",
        ]
        return (
            [test("P1"), f"@P1 {random.choice(choices)}"]
            if random.random() < 0.3
            else [random.choice(choices)]
        )

    def branch(label):
        sign = random.choice(("", "!"))
        if random.random() < 0.2:
            return [test("P0"), test("P1"), f"@{sign}P0 BRA !P1, `({label}) ;"]
        return [test("P0"), f"@{sign}P0 BRA `({label}) ;"]

    def arm(depth, outer):
        inner = choice(depth + 1) if depth < 1 and random.random() < 0.5 else []
        return [*statement(), *(branch(outer) if random.random() < 0.3 else ()), *inner, *statement()]

    def choice(depth):
        name = f"l{next(numbers)}"
        first = [*branch(f"{name}_else"), *arm(depth, f"{name}_join")]
        second = [f"BRA `({name}_join) ;", f"{name}_else:", *arm(depth, f"{name}_join")]
        body = first + (second if random.random() < 0.6 else [f"{name}_else:"])
        gathered = [f"{name}_join:", f"BSYNC B{depth} ;", f"{name}_after:"]
        return [f"BSSY B{depth}, `({name}_after) ;", *body, *gathered]

    return START + "\n".join([*choice(0), *choice(0), "STG.E.128 desc[UR4][R2.64], R4 ;", "EXIT ;"])


def results(runner, module, kernel, arrays, *more):
    copies = [each.copy() for each in arrays]
    loaded = runner.load(sassmith.load(module.with_kernels([kernel]).to_cubin()))
    loaded.kernel(kernel.name).launch(*copies, *more, grid=1, block=32)
    return [each.tobytes() for each in copies]


@pytest.mark.parametrize("seed", range(12))
def test_nested_branches_give_the_same_bits(seed):
    module = sassmith.parse(nested_branches(Random(seed))).completed()
    (kernel,) = module.kernels
    flat = rebuilder(kernel).build(FLAT)
    assert branches(flat) < branches(kernel)
    data = [np.random.default_rng(seed).integers(1 << 32, size=32 * 8, dtype=np.uint32)]
    assert results(emulator, module, flat, data) == results(emulator, module, kernel, data)


@pytest.fixture(scope="module")
def case(compile_case):
    module = sassmith.load(compile_case("slow_paths.cu", "sm_90"))
    return lambda name: (one := module.select(name), one.kernels[0])


def flattened_with_odd_operands(runner, module):
    """Returns the kernel and its flattened build, once the two have given the same bits."""
    (kernel,) = module.kernels
    flat = rebuilder(kernel).build(FLAT)
    assert ".L_slow_0" in flat.label_positions()
    kind = np.float64 if kernel.name == "quotients" else np.float32
    random, limits = np.random.default_rng(0), np.finfo(kind)
    data = random.uniform(0.5, 9, 128).astype(kind)
    odd = [0, np.inf, limits.smallest_subnormal * 77, limits.max, limits.tiny, 1e9]
    data[random.choice(128, 24, replace=False)] = odd * 4
    arguments = [data, np.zeros(32, kind)], np.int32(3)
    assert results(runner, module, flat, *arguments) == results(runner, module, kernel, *arguments)
    return kernel, flat


@pytest.mark.parametrize("name", ROWS)
def test_a_row_of_slow_paths_gets_one_test_and_gives_the_same_bits(case, name):
    module, kernel = case(name)
    merged = merge_slow_paths(lift(kernel, MACHINE), 64)
    verify(merged)
    assert len(rare_labels(label for block in merged.blocks for label in block.labels)) == 1
    prove(*flattened_with_odd_operands(emulator, module), MACHINE)


@pytest.mark.gpu
@pytest.mark.parametrize("name", ROWS)
def test_the_card_gives_the_same_bits_on_slow_paths(compile_case, name):
    module = sassmith.load(compile_case("slow_paths.cu", gpu.current_device().target))
    flattened_with_odd_operands(gpu, module.select(name))


def test_no_load_goes_before_the_test_if_its_address_may_be_wrong(case):
    merged = merge_slow_paths(lift(case("looked_up")[1], MACHINE), 64)
    assert sum(node.shape.properties.is_load for node in merged.blocks[1].nodes) == 2


def test_the_fast_path_of_a_loop_is_straight_and_names_its_tests(case):
    function = lift(case("roots")[1], MACHINE)
    (loop,) = function.cfg.nest[1:]
    nodes, resolved, slow_if = fast_path(Editor(function), loop)
    assert [node.shape.effect.is_wall for node in nodes] == [False] * (len(nodes) - 1) + [True]
    tests = [node.shape.template.mnemonic for value, _ in slow_if for node in nodes if value in node.results]
    assert tests == ["ISETP", "FCHK"]
    assert [negated for _, negated in slow_if] == [False, False]
    assert all(resolved.keys().isdisjoint(node.sources) for node in nodes)


def test_the_reduction_of_a_huge_angle_is_not_taken_for_hot_code(case):
    kernel = case("sines")[1]
    cfg = lift(kernel, MACHINE).cfg
    assert cfg.hot[1]
    assert [cfg.hot[loop.header] for loop in cfg.nest[1:]] == [False, False]
    (found,) = forecast(kernel, MACHINE, outline_of(kernel, MACHINE), [workload_of(1, 1)])
    assert found.cycles[1:] == (0, 0)


@pytest.mark.parametrize(("length", "is_flattened"), [(2, True), (12, False)])
def test_opt_keeps_branches_whose_arms_would_slow_a_full_grid_that_skips_them(length, is_flattened):
    skip = "BSSY B0, `(after{0}) ;\nFSETP.GT.AND P0, PT, R{0}, 1, PT ;\n@P0 BRA `(join{0}) ;\n"
    skip += "FFMA R{0}, R{0}, R{0}, 1 ;\n" * length + "join{0}:\nBSYNC B0 ;\nafter{0}:\n"
    end = "IADD3 R0, R0, -0x1, RZ ;\nISETP.GT.AND P0, PT, R0, RZ, PT ;\n@P0 BRA `(top) ;\n"
    loop = f"top:\n{''.join(map(skip.format, range(4, 8)))}{end}"
    module = sassmith.parse(f"{START}{loop}STG.E.128 desc[UR4][R2.64], R4 ;\nEXIT ;").completed()
    (kernel,) = sassmith.optimize(module).kernels
    assert ("join4" not in kernel.label_positions()) is is_flattened


def test_the_pass_flattens_only_the_loop_that_it_is_aimed_at():
    loop = """
    top{0}: LOP3.LUT P0, RZ, R4, 0x1, RZ, 0xc0, !PT ;
        @P0 BRA `(next{0}) ;
        STG.E desc[UR4][R2.64], R4 ;
    next{0}: SHF.R.U32.HI R4, RZ, 0x1, R4 ;
        ISETP.GT.U32.AND P0, PT, R4, 0x{1}, PT ;
        @P0 BRA `(top{0}) ;"""
    text = START + (loop.format(0, "ff") + loop.format(1, "0")).replace(": ", ":\n") + "\nEXIT ;"
    (kernel,) = sassmith.parse(text).completed().kernels
    flat = rebuilder(kernel, [flatten(loop=1)]).build(Plan())
    assert set(flat.label_positions()) == {"k", "top0", "next0", "top1"}
    prove(kernel, flat, MACHINE)
    with pytest.raises(SassmithError, match=r"k has no branch to flatten .* at most 0 instructions"):
        rebuilder(kernel, [flatten(0)])


def test_a_filter_that_tests_its_bounds_is_flattened_and_proved(tmp_path):
    source = tmp_path / "filter.cu"
    source.write_text("""
        extern "C" __global__ void filter(const float* in, float* out, int high, int wide, int side) {
            float sum = 0;
            for (int j = -high; j <= high; j++)
                for (int i = -wide; i <= wide; i++) {
                    int x = threadIdx.x + i, y = threadIdx.y + j;
                    if (x >= 0 && x < side && y >= 0 && y < side)
                        sum += in[y * side + x] * in[(j + high) * wide + i + wide];
                }
            out[threadIdx.x] = sum;
        }""")
    original = sassmith.load(toolkits.compile_file(source, "sm_90", ()))
    flat = sassmith.optimize(original, passes=[flatten()], threads=128, blocks_per_sm=1)
    assert branches(flat.kernels[0]) < branches(original.kernels[0])
