"""The product on tensor cores, in the emulator, whose wgmma gives the card's bits."""

import numpy as np
import pytest

import sassmith
from sassmith import kernels
from sassmith.kernels.gemm.job import TYPES, TileJob
from sassmith.kernels.gemm.library import FALLBACK, TENSOR_DESIGNS
from sassmith.kernels.gemm.splitting import Split
from sassmith.kernels.gemm.tensor import plans
from sassmith.kernels.gemm.tensor.design import DEPTH
from tests.kernels.emulated import Product, with_split

DESIGN = TENSOR_DESIGNS[0]


def filled(shape, layouts="N N N"):
    product, random = Product(shape, layouts), np.random.default_rng(0)
    for array in (product.a, product.b):
        array[:] = random.standard_normal(array.shape)
    return product


def worst_error(product, where=...):
    """Relative to |a| |b|."""
    a, b = (each.astype(np.float64) for each in (product.a, product.b))
    with np.errstate(invalid="ignore"):
        return (abs(product.c - a @ b) / np.maximum(abs(a) @ abs(b), 1e-300))[where].max()


def test_they_need_the_target_with_wgmma():
    with pytest.raises(sassmith.SassmithError, match=r"sm_90a, and this is for sm_90$"):
        kernels.build_sgemm("sm_90", tensor_cores=True)


@pytest.mark.parametrize("design", TENSOR_DESIGNS, ids=lambda design: design.name)
def test_each_design_is_accurate_with_no_help_whatever_the_rows_scales(design):
    product = filled((130, 100, DEPTH * design.stages + 5), "N+ N T+")
    product.a[0] *= 2.0 ** np.linspace(-60, 40, 130)[:, None]
    product.b[0] *= 2.0 ** np.linspace(-30, 30, 100)
    product.a[0, 7], product.a[0, 8, 8], product.b[0, 3, 3] = 0, 1e-42, 1e-30
    product.run(with_split(design), skip=FALLBACK.name)
    assert worst_error(product) < 2**-23


def test_a_long_sum_is_made_in_spans(monkeypatch):
    monkeypatch.setattr(plans, "_SHORTEST_SPAN", 1)
    monkeypatch.setattr(plans, "_SPAN_FACTOR", 1)
    product = Product((20, 132, 6 * DEPTH))
    assert TileJob(*product.plan(with_split(DESIGN)).launches[3].arguments[-len(TYPES) :]).span == 2
    product.run_exactly(with_split(DESIGN))


def test_a_cluster_goes_through_a_batch_and_adds_to_what_was_there():
    assert DESIGN.name in Product((2, 20, 70, 130), "T T1 N+").run_exactly(with_split(DESIGN), (2, -3))


def test_the_parts_of_a_split_tile_are_added_unless_one_fails():
    product = filled((66, 257, 4 * DEPTH))
    product.a[0, 65, 0] = np.inf
    product.run(with_split(DESIGN, Split(0, whole=1, tiles=2, chunk=3, blocks=3)), skip=FALLBACK.name)
    assert worst_error(product, np.s_[:, :64]) < 2**-23
    assert np.isnan(product.c[0, 64:]).all()


def test_ffmas_take_just_the_tiles_whose_data_does_not_fit():
    product = filled((8 * 64, 3, 128))
    a, b = product.a[0], product.b[0]
    b[0] = 0
    a[64, 5], a[128, 5] = np.inf, np.nan
    a[192] *= 2.0**120
    a[256, 0] = 2.0**40  # it meets only zeros, and the rest of its row is lost beside it
    a[320] *= 2.0**-120
    a[384, 2:] = 0
    planner = with_split(DESIGN)
    product.run(planner, skip=FALLBACK.name)
    assert np.isnan(product.c[0]).reshape(8, -1).all(axis=1).tolist() == [False, *[True] * 6, False]
    product.run(planner)
    np.testing.assert_array_equal(product.c[0, 64], np.inf * b[5])
    assert np.isnan(product.c[0, 128]).all()
    assert worst_error(product, np.s_[0, np.r_[:64, 65:128, 129:512]]) < 2**-22
