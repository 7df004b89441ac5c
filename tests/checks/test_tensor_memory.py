import re
from pathlib import Path

import pytest

import sassmith


@pytest.fixture(scope="module")
def module(compile_case):
    return sassmith.load(compile_case(Path(__file__).with_name("tensor_memory.cu"), "sm_100a"))


def found(module):
    findings = sassmith.check(module)
    return {each.kernel: each.severity for each in findings if each.rule == "tensor-memory-in-flight"}


def test_the_wait_for_a_store_frees_its_registers(module):
    assert "error" not in [each.severity for each in sassmith.check(module.select("store_then_new_values"))]


def test_only_a_missing_wait_is_reported_and_as_an_error_where_the_columns_are_the_same(module):
    assert found(module) == {
        "early_arrival_after_load": "warning",
        "early_arrival_after_store": "warning",
        "early_store": "error",
        "early_load": "error",
        "early_product": "error",
    }


@pytest.mark.parametrize("name", ["loads_then_arrival", "load_then_barrier", "store_then_arrival"])
def test_a_wait_that_is_edited_away_is_missed(module, name):
    text = re.sub(r"\[B.{6}(.*(?:NOP|SYNCS|BAR|IADD3)\b)", r"[B------\1", module.select(name).to_text())
    assert name in found(sassmith.parse(text))


def test_opt_leaves_such_kernels_alone(module):
    one = module.select("load_then_product")
    assert sassmith.optimize(one, untested=True).to_cubin() == one.to_cubin()
