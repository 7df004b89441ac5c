"""The portable operations on numbers, against NumPy."""

import pytest

from sassmith import emulator, gpu
from sassmith.targets.gpus import DISTINCT_TARGETS
from tests.builder.arithmetic_cases import DTYPES, Case, check_arithmetic


@pytest.mark.parametrize("kind", DTYPES)
@pytest.mark.parametrize("target", DISTINCT_TARGETS)
def test_each_operation_agrees_with_numpy(target, kind):
    check_arithmetic(emulator, target, kind, seed=target)


@pytest.mark.gpu
@pytest.mark.parametrize("kind", DTYPES)
def test_each_operation_agrees_with_numpy_on_the_gpu(kind):
    target = gpu.current_device().target
    check_arithmetic(gpu, target, kind)
    check_arithmetic(gpu, target, kind, seed=0, count=1 << 16)


@pytest.mark.parametrize(
    ("kind", "write", "expected"),
    [
        ("f32", lambda k, a, b: a * k.fast_rcp(b), lambda a, b: a / b),
        ("f64", lambda k, a, b: a * (1 / b), lambda a, b: a / b),
        ("f32", lambda k, a, b: 0 - a, lambda a, b: -a),
        ("s32", lambda k, a, b: k.div(a, 7), lambda a, b: a // 7),
    ],
)
def test_an_operation_that_is_nearly_right_fails(kind, write, expected):
    with pytest.raises(AssertionError, match="differ"):
        check_arithmetic(emulator, "sm_90", kind, chosen=[(Case("", write, expected), "registers", None)])
