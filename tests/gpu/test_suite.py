import re

import numpy as np
import pytest

from benchmarks import suite
from benchmarks.suite import Tag
from benchmarks.suite.build import HERE, ROOT
from benchmarks.suite.inputs import Inputs
from benchmarks.suite.soundness import examine

KERNEL_NAME = re.compile(r"^(?:(?:extern|KERNEL|SPECIALIZED|def).* )?([a-z]\w*)\(|^MMA_KERNEL\((\w+)", re.M)


def test_every_kernel_in_the_sources_is_a_workload():
    sources = [*(ROOT / "tests/cases").glob("*.cu"), *HERE.glob("cuda/*.cu"), HERE / "triton_kernels.py"]
    names = {"".join(found) for source in sources for found in KERNEL_NAME.findall(source.read_text())}
    assert names == {workload.name for workload in suite.workloads()}


def test_inputs_depend_on_the_name_alone():
    first, again, other = (Inputs(name).reals(8) for name in ("one", "one", "two"))
    assert np.array_equal(first, again)
    assert not np.array_equal(first, other)


def test_tags_select_and_exclude():
    chosen = suite.workloads(Tag.WGMMA | Tag.TMA, without=Tag.FP16)
    assert [workload.name for workload in chosen] == ["wgmma_fp8_scaled"]


def test_a_cubin_holds_its_own_kernel_alone():
    assert set(re.findall(rb"\0\.text\.(\w+)", suite.workload("imma").cubin)) == {b"imma"}


@pytest.mark.gpu("sm_90")
@pytest.mark.parametrize("workload", suite.workloads(), ids=lambda workload: workload.name)
def test_a_workload_gives_the_same_right_results_each_time(workload):
    if Tag.TRITON in workload.tags:
        pytest.importorskip("triton")
    assert examine(workload, rounds=1).faults == ()
