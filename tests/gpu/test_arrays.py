import numpy as np
import pytest

from sassmith.diagnostics import SassmithError
from sassmith.gpu.arrays import count_differences, is_row_major, require_host_array


@pytest.mark.parametrize(
    ("array", "expected"),
    [
        (np.zeros((4, 4)).T, "not contiguous"),
        (np.zeros(8)[::2], "not contiguous"),
        (np.zeros(4, ">f4"), "big-endian"),
        (np.zeros(4, object), "Python objects"),
    ],
)
def test_an_array_that_a_kernel_would_misread_is_refused(array, expected):
    with pytest.raises(SassmithError, match=expected):
        require_host_array(array, "it")


@pytest.mark.parametrize(
    ("shape", "strides", "expected"),
    [((2, 3), None, True), ((2, 3), (3, 1), True), ((1, 3), (99, 1), True), ((2, 3), (1, 2), False)],
)
def test_row_major_order_is_told_from_the_strides(shape, strides, expected):
    assert is_row_major(shape, strides) is expected


def test_differences_are_counted_by_bits():
    assert count_differences(np.array([np.nan, 0.0, 1.0, 2.0]), np.array([np.nan, -0.0, 1.0, 3.1])) == 2
