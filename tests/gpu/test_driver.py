import os
import subprocess
import sys

import pytest

from sassmith import gpu
from sassmith.diagnostics import SassmithError

ASK_FOR_A_GPU = """
from sassmith import diagnostics, gpu
try:
    gpu.current_device()
except diagnostics.SassmithError as error:
    print(error)
"""


@pytest.mark.parametrize(
    ("prelude", "expected"),
    [("", "error: no GPU: "), ("import sys; sys.modules['cuda'] = None", "error: running kernels needs")],
)
def test_no_gpu_or_no_extra_is_one_line(prelude, expected):
    environment = {**os.environ, "CUDA_VISIBLE_DEVICES": "", "PYTHONPATH": os.pathsep.join(sys.path)}
    command = [sys.executable, "-c", prelude + ASK_FOR_A_GPU]
    (line,) = subprocess.check_output(command, env=environment, text=True).splitlines()
    assert line.startswith(expected)


def test_a_cubin_cut_short_never_reaches_the_driver(compile_case):
    cubin = compile_case("outer_product", "sm_90")
    for length in range(64, len(cubin), 97):
        with pytest.raises(SassmithError, match=r"truncated|corrupt"):
            gpu.load(cubin[:length])


def test_a_path_is_refused():
    with pytest.raises(SassmithError, match="not a str"):
        gpu.load("kernel.cubin")
