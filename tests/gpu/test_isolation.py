import os
import time

import pytest

from sassmith import gpu
from sassmith.diagnostics import SassmithError


def test_the_work_runs_in_another_process():
    assert gpu.run_isolated(os.getppid, timeout=60) == os.getpid()


def test_an_error_comes_back_as_it_was_raised():
    with pytest.raises(SassmithError, match=r"^error: not a cubin"):
        gpu.run_isolated(gpu.load, b"text", timeout=60)


def test_work_that_hangs_is_ended():
    with pytest.raises(gpu.KernelTimeout, match=r"no result after 0\.1 s"):
        gpu.run_isolated(time.sleep, 600, timeout=0.1)


def test_a_process_that_dies_is_a_fault():
    with pytest.raises(gpu.KernelFault, match="status 3"):
        gpu.run_isolated(os._exit, 3, timeout=60)


def test_a_lambda_is_refused():
    with pytest.raises(SassmithError, match="top-level function"):
        gpu.run_isolated(lambda: None, timeout=60)
