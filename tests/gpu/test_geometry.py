import numpy as np
import pytest

from sassmith.diagnostics import SassmithError
from sassmith.gpu.geometry import Geometry, make_geometry


def test_missing_sides_are_one():
    assert make_geometry((4, 2), np.int64(32), 2, 16) == Geometry((4, 2, 1), (32, 1, 1), (2, 1, 1), 16)


@pytest.mark.parametrize("grid", [0, -1, 2.0, (), (1, 1, 1, 1), (1, 65536), 2**32 + 1, "4"])
def test_an_impossible_grid_is_refused(grid):
    with pytest.raises(SassmithError, match="the grid is one to three whole numbers"):
        make_geometry(grid, 32, None, 0)


def test_the_grid_must_be_whole_clusters():
    with pytest.raises(SassmithError, match="multiple of the cluster"):
        make_geometry(3, 32, 2, 0)
