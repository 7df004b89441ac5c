import subprocess
import sys
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import Mock

import numpy as np
import pytest

import sassmith
from examples import modular_product
from sassmith import SassmithError, emulator, gpu
from sassmith.inline import building, placement
from sassmith.inline.ptxas import compile_with
from sassmith.integrations import Hook
from sassmith.isa.operands import Style
from sassmith.machine.model import load_machine
from sassmith.optimizer.launch_bounds import registers_of
from sassmith.optimizer.variants import build_variant
from sassmith.optimizer.winners import Variant
from sassmith.program.instruction import MarkKind
from tests.inline.random_kernels import random_source
from tools.toolkits import CUDA_11

BLOCKS = Path(__file__).with_name("blocks.cu")
CASE = Path(__file__).parents[2] / "examples" / "inline.cu"
BUILDS = [("sm_90", "-O0"), ("sm_90", "-c"), ("sm_90", "-maxrregcount=24"), ("sm_90",)]
MACHINES = [emulator, pytest.param(gpu, marks=pytest.mark.gpu)]


def named(module, name):
    return next(kernel for kernel in module.kernels if kernel.name == name)


def mnemonics(instructions):
    return [each.operation.mnemonic for each in instructions]


def case_results(module, machine):
    random, loaded = np.random.default_rng(2), machine.load(module)
    sums, products = np.zeros(32, np.uint64), np.zeros(128, np.float32)
    loaded.kernel("sums").launch(random.integers(0, 2**64, 96, np.uint64), sums, grid=1, block=32)
    factors = random.standard_normal(7 * 128, np.float32)
    loaded.kernel("products").launch(factors, products, np.int32(7), grid=1, block=32)
    return sums.tobytes(), products.tobytes()


@pytest.mark.parametrize("options", [*BUILDS, ("sm_75",), ("sm_86",), ("sm_120",)], ids=" ".join)
def test_the_instructions_stand_as_written_and_give_the_plain_builds_bits(build, blocks_of, options):
    module = build(CASE, *options)
    assert case_results(module, emulator) == case_results(build(CASE, "sm_90", plain=True), emulator)
    ((first, second),) = blocks_of(named(module, "sums"))
    assert (first.operation.name, second.operation.name) == ("IADD3", "IADD3.X")
    assert first.operation.operands[1:3] == second.operation.operands[-2:]
    for block in blocks_of(named(module, "products")) or [None]:
        (_, y, w, _), (_, also_y, z, _), (_, x, also_z, _), (_, also_x, also_w, _) = (
            [operand.index for operand in each.operation.operands] for each in block
        )
        assert (x, y, z, w) == (also_x, also_y, also_z, also_w)
    assert not {"ATOMS", "CALL"} & {name for each in module.kernels for name in mnemonics(each.instructions)}


def test_a_block_costs_no_copy(build):
    assert "MOV" not in named(build(CASE, "sm_90"), "sums").instructions.__repr__()


@pytest.mark.parametrize(
    "options", [*BUILDS[2:], ("sm_75", "-O0"), ("sm_120", "-c"), ("sm_86", "-g")], ids=" ".join
)
def test_every_kind_of_block_computes_what_its_c_does(build, results, blocks_of, options):
    module = build(BLOCKS, *options)
    assert results(module) == results(build(BLOCKS, "sm_90", plain=True))
    assert sum(len(blocks_of(kernel)) for kernel in module.kernels) >= 20
    assert ".DEC" not in module.to_text()
    assert not [each for each in sassmith.check(module) if each.severity == "error"]


@pytest.mark.gpu
@pytest.mark.parametrize("options", [*BUILDS, ("sm_90", "-g")], ids=" ".join)
def test_the_card_agrees(build, results, options):
    assert case_results(build(CASE, *options), gpu) == case_results(build(CASE, "sm_90", plain=True), gpu)
    assert results(build(BLOCKS, *options), gpu) == results(build(BLOCKS, "sm_90", plain=True), gpu)


@pytest.mark.parametrize("machine", MACHINES, ids=["emulator", "gpu"])
def test_random_control_flow_round_blocks(build, results, tmp_path, machine):
    (source := tmp_path / "random.cu").write_text(
        random_source(seed=5, kernels=3 if machine is emulator else 30)
    )
    assert results(build(source, "sm_90"), machine) == results(build(source, "sm_90", plain=True), machine)


def test_a_register_limit_holds_and_the_compiler_spills_for_the_block(build):
    crowded = named(build(BLOCKS, "sm_90", "-maxrregcount=24"), "crowded")
    assert registers_of(crowded, load_machine("sm_90")) <= 24
    assert "STL" in mnemonics(crowded.instructions)


def assert_as_fixed(module, blocks_of):
    ((product, low, high, *row, _),) = blocks_of(named(module, "pins"))
    assert [each.operation.operands[0].index for each in (product, low)] == [4, 0]
    assert high.operation.operands[0].index % 2 == 1
    first = row[0].operation.operands[0].index
    assert [each.operation.operands[0].index for each in row] == [first, first + 1, first + 2]
    codes = [[str(each.control) for each in block] for block in blocks_of(named(module, "written_codes"))]
    assert codes == [["[B------:R-:W-:Y:S06]", "[B------:R-:W-:-:S01]"]] * 2


def test_pins_banks_and_written_codes_hold(build, blocks_of):
    assert_as_fixed(build(BLOCKS, "sm_90"), blocks_of)


def test_a_later_shuffle_of_the_file_moves_everything_but_the_blocks(build, blocks_of, results):
    module, machine = build(BLOCKS, "sm_90"), load_machine("sm_90")
    shuffled = module.with_kernels(
        build_variant(each, machine, Variant(None, 64, seed=1)) for each in module.kernels
    )
    shuffled = sassmith.load(shuffled.to_cubin())
    for old, new in zip(module.kernels, shuffled.kernels, strict=True):
        assert [each.operation for each in old.instructions] != [each.operation for each in new.instructions]
        assert sorted(map(mnemonics, blocks_of(old))) == sorted(map(mnemonics, blocks_of(new)))
    assert_as_fixed(shuffled, blocks_of)
    assert results(shuffled) == results(module)


def test_a_loop_is_unrolled_with_whole_copies_of_its_block(build, blocks_of):
    kernel = named(build(CASE, "sm_90"), "products")
    variant = Variant(None, 64, hiding=1, unrolling=100, pipelines=True)
    blocks = blocks_of(build_variant(kernel, load_machine("sm_90"), variant))
    assert len(blocks) > len(blocks_of(kernel))
    assert all(mnemonics(block) == ["FFMA"] * 4 for block in blocks)


def test_a_pass_that_changes_a_block_is_not_applied(build):
    def with_negated_factors(kernel):
        def negate(each):
            if each.operation.mnemonic != "FFMA":
                return each
            result, *factors, addend = each.operation.operands
            negated = (replace(factor, style=Style(sign="-")) for factor in factors)
            return replace(each, operation=replace(each.operation, operands=(result, *negated, addend)))

        return replace(kernel, instructions=tuple(map(negate, kernel.instructions)))

    module, said = build(CASE, "sm_90").select("products"), []
    assert (
        sassmith.optimize(module, passes=[with_negated_factors], report=said.append).kernels == module.kernels
    )
    assert "inline SASS" in str(said)


def test_the_marks_go_through_the_text_and_leave_nvidias_tools_content(build, inspect):
    module = build(BLOCKS, "sm_90")
    cubin, text = module.to_cubin(), module.to_text()
    assert all(mark in text for mark in (".inline(3)", ".fixed_code", ".fixed_registers"))
    assert sassmith.parse(text).to_cubin() == cubin
    assert "EIATTR" in inspect(cubin, "cuobjdump", "-elf")


KERNEL = """.version 8.0
.target sm_90
.address_size 64
.visible .entry k(.param .u64 data) {
    .reg .b32 %r<9>; .reg .b64 %rd<2>; .reg .pred %p<3>;
    ld.param.u64 %rd1, [data];
    ld.global.v2.u32 {%r1, %r2}, [%rd1];
    BODY
    st.global.v2.u32 [%rd1], {%r3, %r2};
}
"""
LOOP = "again: ld.volatile.global.u32 %r5, [%rd1]; setp.eq.u32 %p1, %r5, 0; @%p1 bra again; "
SUM = ".sass { IADD3 %r3, %r1, %r2, RZ ; }"


def run(body):
    data = np.array([5, 7], np.uint32)
    emulator.load(Hook(optimize=False)(KERNEL.replace("BODY", body))).kernel("k").launch(
        data, grid=1, block=1
    )
    return data.tolist()


def test_a_predicate_can_be_an_operand():
    block = ".sass { ISETP.LT.AND %p2, PT, %r1, %r2, %p1 ; }"
    assert run(f"setp.eq.u32 %p1, %r1, 5; {block} selp.b32 %r3, 40, 41, %p2;") == [40, 7]
    assert run(f"setp.eq.u32 %p1, %r1, 6; {block} selp.b32 %r3, 40, 41, %p2;") == [41, 7]


def test_the_kernels_own_atomics_are_not_taken_for_placeholders():
    own = ".shared .u32 s; st.shared.u32 [s], 3; atom.shared.dec.u32 %r4, [s], 9;"
    assert run(f"{own} {SUM} ld.shared.u32 %r2, [s];") == [12, 2]


def test_what_only_looks_like_a_block_is_left_alone():
    assert run('// .sass { NOP ; }\n/* .sass { */ .pragma ".sass {"; mov.b32 %r3, 1;') == [1, 7]


def test_a_block_in_dead_code_goes_with_it():
    assert run(f"mov.b32 %r3, 1; bra past; {SUM} past:") == [1, 7]


@pytest.mark.parametrize(
    ("change", "complaint"),
    [
        (lambda parts: parts[:1] + parts[2:], "merged or divided"),
        (lambda parts: parts[:2] + parts[3:], "dropped a part|a branch"),
        (lambda parts: parts[:3] + parts[2:], "reordered"),
        (
            lambda parts: [*parts[:2], f"{parts[2]} {LOOP}", *parts[3:]],
            "a branch",
        ),
    ],
)
def test_a_placeholder_that_is_not_whole_is_an_error(monkeypatch, change, complaint):
    whole = building.with_placeholders
    monkeypatch.setattr(
        building, "with_placeholders", lambda *given: "atom.".join(change(whole(*given).split("atom.")))
    )
    with pytest.raises(SassmithError, match=complaint):
        run(SUM)


def test_a_fault_of_the_allocator_is_caught_by_the_proof(monkeypatch):
    def with_a_wrong_register(function, budget):
        kernel = right(function, budget)
        at = next(n for n, each in enumerate(kernel.instructions) if each.operation.mnemonic == "IADD3")
        result, a, _, c = (old := kernel.instructions[at]).operation.operands
        wrong = replace(old, operation=replace(old.operation, operands=(result, a, a, c)))
        return replace(
            kernel, instructions=(*kernel.instructions[:at], wrong, *kernel.instructions[at + 1 :])
        )

    right = placement.allocate_registers
    monkeypatch.setattr(placement, "allocate_registers", with_a_wrong_register)
    with pytest.raises(SassmithError, match="not proved"):
        run(SUM)


@pytest.mark.skipif(not CUDA_11.exists(), reason="run `make cuda-11`")
def test_on_maxwell_the_compilers_carry_flag_outlasts_a_block_that_sets_it(tmp_path):
    def ptxas(text):
        (tmp_path / "k.ptx").write_text(text)
        subprocess.run([CUDA_11.find_tool("ptxas"), "-arch=sm_52", "k.ptx"], cwd=tmp_path, check=True)
        return (tmp_path / "elf.o").read_bytes()

    block = ".sass { IADD %r3.CC, %r3, -0x9 ; IADD.X %r3, %r3, RZ ; }"
    body = f"add.cc.u32 %r3, %r1, -1; {block} addc.u32 %r2, %r2, %r3;"
    ptx = KERNEL.replace("BODY", body).replace("8.0", "7.0").replace("sm_90", "sm_52")
    cubin, data = compile_with(ptxas, ptx, "sm_52", "k.ptx", sys.stderr), np.array([5, 7], np.int32)
    emulator.load(cubin).kernel("k").launch(data, grid=1, block=1)
    assert data.tolist() == [4 - 9, 7 + (4 - 9) + 1]
    assert "R2P CC" in sassmith.load(cubin).to_text()


@pytest.mark.parametrize("banks", [(0, 0, 0), (1, 1, 1), (0, 1, 1)])
def test_an_operand_can_be_given_a_bank(blocks_of, banks):
    block = ".sass {{ .reg %r3 bank={}, %r1 bank={}; .reg %r2 bank={}; IMAD %r3, %r1, %r2, RZ ; }}"
    body = block.format(*banks)
    assert run(body) == [35, 7]
    (kernel,) = sassmith.load(Hook(optimize=False)(KERNEL.replace("BODY", body))).kernels
    ((product,),) = blocks_of(kernel)
    assert tuple(each.index % 2 for each in product.operation.operands[:3]) == banks


def test_the_modular_product_agrees_with_pythons_integers_and_nothing_stands_between_its_blocks(monkeypatch):
    modules = {name: modular_product.build(name, "sm_90") for name in modular_product.PAIRS_A_THREAD}
    monkeypatch.setattr(modular_product, "build", lambda name, _: modules[name])
    monkeypatch.setattr(modular_product, "gpu", SimpleNamespace(load=emulator.load, current_device=Mock()))
    modular_product.main(count=256)
    assert sassmith.check(modules["ptx"]) == []
    marked = [
        n for n, each in enumerate(modules["sass"].kernels[0].instructions) if each.mark(MarkKind.INLINE)
    ]
    loop = marked[-1 - 4 * 113 : -1]
    assert loop == list(range(loop[0], loop[-1] + 1))
