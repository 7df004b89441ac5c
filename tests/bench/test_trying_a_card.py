import pytest

import sassmith
from sassmith.bench import trying_a_card


@pytest.mark.parametrize("target", ["sm_75", "sm_86", "sm_90", "sm_120"])
def test_the_selftests_edit_changes_its_kernel(target):
    module = sassmith.compile(trying_a_card.SOURCE, target).select("marker")
    assert not sassmith.equiv(module, trying_a_card.with_new_number(module))


def test_the_selftests_kernels_can_all_be_rebuilt():
    module = sassmith.compile(trying_a_card.SOURCE, "sm_80")
    assert all(
        each.to_cubin() != module.to_cubin()
        for some in trying_a_card.rebuilt(module).values()
        for each in some
    )
