"""The matrix product, with no GPU: its kernels are checked and simulated, and its plans are emulated."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

import sassmith
from sassmith import kernels
from sassmith.kernels.gemm import planning
from sassmith.kernels.gemm.ffma_plans import FfmaOption
from sassmith.kernels.gemm.job import Stagger
from sassmith.kernels.gemm.layouts import read_matrices
from sassmith.kernels.gemm.library import DESIGNS, TENSOR_DESIGNS, recipes
from sassmith.kernels.gemm.planning import Planner, quickest
from sassmith.kernels.gemm.splitting import Split
from sassmith.kernels.gemm.steps import Recipe
from sassmith.kernels.gemm.tile import tile_kernel
from sassmith.machine.model import load_machine
from sassmith.machine.simulator import Cause, innermost_loops, simulate
from tests.kernels.emulated import Product, module_of, with_split

PLANNER = Planner(multiprocessors=1)
LARGE = next(each for each in DESIGNS if each.along_depth)
STRIDED = next(each for each in DESIGNS if each.name == "sgemm_32x32n_any_32")
each_design = pytest.mark.parametrize("design", DESIGNS, ids=lambda design: design.name)


def test_every_shipped_kernel_passes_check_and_nvdisasm_reads_it(inspect, monkeypatch):
    # The other tests have built most of them.
    built = {recipe: module_of(recipe) for recipe in recipes(tensor_cores=True)}
    monkeypatch.setattr(Recipe, "module", lambda recipe, target: built[recipe])
    module = kernels.build_sgemm("sm_90a", tensor_cores=True)
    assert sassmith.check(module) == []
    listing = inspect(module.to_cubin(check=False), "nvdisasm", "-c")
    assert all(mnemonic in listing for mnemonic in ("UTMALDG", "LDGSTS", "HGMMA", "UBLKCP.S.G.MULTICAST"))


@pytest.mark.parametrize("design", [each for each in DESIGNS if each.gap > 8], ids=lambda design: design.name)
def test_the_large_tiles_main_loops_have_no_bank_stalls(design):
    (kernel,) = module_of(Recipe(tile_kernel, (design,))).kernels
    loop = max(innermost_loops(kernel), key=len)
    assert len(loop) > design.unroll * design.rows * design.columns
    assert simulate(kernel, load_machine("sm_90"), loop).lost_to(Cause.BANK) == 0


def test_other_targets_are_refused_by_name():
    with pytest.raises(sassmith.SassmithError, match=r"sm_90.*sm_86"):
        kernels.build_sgemm("sm_86")


def test_an_array_in_host_memory_is_refused():
    with pytest.raises(sassmith.SassmithError, match=r"a is a numpy\.ndarray; pass a PyTorch or CuPy"):
        kernels.sgemm(np.ones((2, 2), np.float32), np.ones((2, 2), np.float32))


def matrices(a, b, out=None):
    """Each is a shape, or a shape and strides in bytes."""

    def layout(shape, strides=None):
        return 0, shape, strides or np.empty(shape, np.float32).strides, 0

    layouts = (
        each and (layout(*each) if isinstance(each[0], tuple) else layout(each)) for each in (a, b, out)
    )
    return read_matrices(SimpleNamespace(stride_bytes=1), *layouts)


@pytest.mark.parametrize(
    ("shape", "strides", "message"),
    [
        ((4, 4), (0, 4), "share their memory"),
        ((4, 4), (-8, 4), "share their memory"),
        ((1, 4), (16, 0), "share their memory"),
        ((2, 4, 4), (48, 16, 4), "share their memory"),
        ((4, 4), (1 << 31, 4), "2 GiB"),
        ((4, 4), (18, 4), "not aligned"),
    ],
)
def test_an_out_with_unusable_strides_is_refused(shape, strides, message):
    with pytest.raises(sassmith.SassmithError, match=message):
        matrices((*shape[:-1], 2), (2, shape[-1]), (shape, strides))


@pytest.mark.parametrize("a", [(2, 3), (1, 2, 3), (5, 2, 3), (0, 2, 3)])
@pytest.mark.parametrize("b", [(3, 4), (1, 3, 4), (5, 3, 4)])
def test_batches_are_broadcast_as_in_numpy(a, b):
    if (a[0], b[0]) == (0, 5):
        with pytest.raises(sassmith.SassmithError, match="a is a batch of 0 matrices and b of 5"):
            matrices(a, b)
    else:
        assert matrices(a, b)[0] == (np.ones(a) @ np.ones(b)).shape


@each_design
def test_each_design_multiplies_through_more_stages_than_its_ring_has(design):
    layouts = f"{'N' if design.along_depth else 'T'} N {'T' if design.transposed else 'N'}+"
    shape = design.tiling.rows - 3, design.tiling.columns - 2, design.depth * design.stages + 5
    assert Product(shape, layouts).run_exactly(with_split(design), (2, -3)) == [design.name]


@each_design
def test_each_design_stores_aligned_lines_by_quads(design):
    layouts = f"{'N' if design.along_depth else 'T'} N {'T' if design.transposed else 'N'}"
    shape = design.tiling.rows - 3, design.tiling.columns - 4, 3
    assert Product(shape, layouts).run_exactly(with_split(design), (2, -3)) == [design.name]


@pytest.mark.parametrize("design", [each for each in DESIGNS if each.strided], ids=lambda design: design.name)
def test_a_strided_design_takes_the_other_layouts_of_a_batch_unpacked(design):
    assert Product((2, 35, 18, 19), "N+ T+1 N").run_exactly(with_split(design)) == [design.name]


@pytest.mark.parametrize("layouts", ["N1 N N", "N N T"])
def test_the_copy_engine_takes_a_batch(layouts):
    assert Product((3, 9, 130, 5), layouts).run_exactly(with_split(LARGE)) == [LARGE.name]


def test_tiles_cover_a_band_and_its_remainder():
    design = replace(STRIDED, band=2)
    shape = 2 * design.tiling.rows + 1, design.tiling.columns + 1, 2
    assert Product(shape).run_exactly(with_split(design)) == [design.name]


@pytest.mark.parametrize(
    ("shape", "layouts", "scales", "helpers"),
    [
        ((70, 67, 3), "N T N", (1, 0), ["transpose"]),
        ((2, 67, 70, 3), "N+ N+1 T", (1, 1), ["pack", "pack"]),
        ((67, 70, 3), "T+ T+ N", (1, 1), ["transpose", "transpose"]),
        ((2, 3, 2, 131), "T+ N+ N+", (-1, 2), ["dot"]),
        ((1, 1, 1), "N N N", (1, 0), ["dot"]),
        ((2, 130, 9, 0), "N N N", (1, 2), ["finish"]),
        ((0, 9, 9), "N N N", (1, 0), []),
    ],
)
def test_other_layouts_and_sizes_take_a_helper(shape, layouts, scales, helpers):
    planner = replace(with_split(LARGE), few_results=128)
    names = [name.partition("_")[0] for name in Product(shape, layouts).run_exactly(planner, scales)]
    assert [name for name in names if name != "sgemm"] == helpers


@pytest.mark.parametrize("design", [LARGE, STRIDED], ids=lambda design: design.name)
def test_a_chunk_runs_on_into_the_next_tile(design):
    planner = with_split(design, Split(0, whole=1, tiles=2, chunk=3, blocks=3))
    shape = 2 * design.tiling.rows + 1, 17, 3 * design.depth + 4
    assert len(Product(shape).run_exactly(planner, (2, 1))) == 2


def test_only_the_first_wave_of_a_long_launch_is_staggered(monkeypatch):
    def stagger(steps):
        return steps.launches[0].arguments[-3:]

    assert stagger(chosen(4096, 4096, 64, designs=(LARGE,))[1]) == (264, 17, 500)
    assert stagger(chosen(1024, 1024, 64, designs=(LARGE,))[1]) == Stagger()
    monkeypatch.setattr(FfmaOption, "_stagger", lambda _: Stagger(wave=3, units=1, pause=500))
    Product((4, 5, 6, 7)).run_exactly(with_split(STRIDED))


def test_stages_beyond_the_depth_add_nothing():
    planner = with_split(LARGE, Split(0, 1, tiles=1, chunk=2, blocks=2, padding=1))
    assert len(Product((128 + 1, 33, 70)).run_exactly(planner, (2, 1))) == 2


def test_many_parts_are_added_up_by_many_threads():
    planner = with_split(STRIDED, Split(0, 0, tiles=1, chunk=1, blocks=131))
    assert Product((9, 15, 131 * STRIDED.depth)).run_exactly(planner, (2, 1))[-1].endswith("_8")


@pytest.mark.parametrize("design", [LARGE, STRIDED], ids=lambda design: design.name)
def test_spans_are_added_up(monkeypatch, design):
    monkeypatch.setattr(FfmaOption, "_span", lambda *_: 1)
    assert Product((9, 15, 3 * design.depth + 1)).run_exactly(with_split(design)) == [design.name]


def test_small_spans_are_not_lost_beside_a_large_one_and_infinities_stay(monkeypatch):
    monkeypatch.setattr(FfmaOption, "_span", lambda *_: 1)
    product = Product((5, 1, 9 * STRIDED.depth))
    product.a[:], product.b[:] = 0, 1
    spans = product.a[0, :, :: STRIDED.depth]
    spans[:] = 1
    spans[0, 0], spans[1, 0], spans[2, 3], spans[3, 1:3], spans[4, 2] = 2.0**25, np.inf, -np.inf, 3e38, np.nan
    product.run(with_split(STRIDED))
    np.testing.assert_array_equal(product.c[0, :, 0], [2.0**25 + 8, np.inf, -np.inf, np.inf, np.nan])


@pytest.mark.parametrize("layouts", ["N N N", "T N N"])
def test_the_result_may_replace_an_operand_in_a_batch_that_takes_several_launches(monkeypatch, layouts):
    monkeypatch.setattr(planning, "_MOST_MATRICES", 2)
    assert Product((3, 4, 4, 4), layouts, in_place=True).run_exactly(PLANNER) == ["pack"] * 2 + ["dot"] * 2


def test_a_batch_that_shares_b_is_one_tall_product():
    product = Product((3, 5, 4, 2), "N N1 N")
    assert product.plan(PLANNER).launches[0].grid == (15, 4, 1)
    product.run_exactly(PLANNER)


def chosen(m, n, k, **keywords):
    options = []
    planner = Planner(132, choose=lambda each: options.append(quickest(each)) or options[0], **keywords)
    steps = planner.plan(*matrices(((m, k), (4 * k, 4)), ((k, n), (4 * n, 4)))[1])
    return options[0], steps


def test_a_partial_wave_is_split_and_a_full_one_is_not():
    assert chosen(24 * 128, 22 * 128, 4096, designs=(LARGE,))[0].split.tiles == 0
    assert chosen(15 * 128, 22 * 128, 4096, designs=(LARGE,))[0].split[1:5] == (264, 66, 32, 264)


@pytest.mark.parametrize("shape", [(128, 128, 128), (333, 201, 255), (100_000, 16, 16)])
def test_a_small_product_is_one_launch(shape):
    assert len(chosen(*shape, tensor_designs=TENSOR_DESIGNS)[1].launches) == 1


@pytest.mark.parametrize(("shape", "expected"), [((2048,) * 3, True), ((8192, 8192, 32), False)])
def test_tensor_cores_take_only_what_is_deep_enough(shape, expected):
    assert (chosen(*shape, tensor_designs=TENSOR_DESIGNS)[0].design in TENSOR_DESIGNS) == expected
