import os
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import pytest

import sassmith
from sassmith import passes
from sassmith.optimizer import kernel_tasks
from sassmith.optimizer.workers import Workers
from tools.fuzz.packing import fatbin_of


@pytest.fixture
def library(compile_case):
    """Small cubins, which are tasks, beside a large one, whose kernels are."""
    small = [sassmith.load(compile_case(name, "sm_90")).to_cubin() for name in ("chains", "table_lookup")]
    return b"".join(fatbin_of({"sm_90": each}) for each in (*small, compile_case("waste", "sm_90"), small[1]))


class Counting(ThreadPoolExecutor):
    count = 0

    def submit(self, *arguments):
        self.count += 1
        return super().submit(*arguments)


def test_a_library_is_the_same_from_any_workers_and_each_distinct_cubin_is_one_task(library, monkeypatch):
    def optimized(**options):
        summaries = []
        return sassmith.optimize_file(
            library, max_registers=64, report=summaries.append, **options
        ), summaries

    with monkeypatch.context() as patch:
        patch.setenv("SASSMITH_CACHE_SIZE", "0")
        alone = optimized()
        assert optimized(jobs=2) == alone
    assert alone[0] != library
    large = len(sassmith.cubins(library)[2].kernels())
    for most in (2 + large, 0):
        with Counting(1) as executor:
            assert optimized(jobs=2, executor=executor) == alone
        assert executor.count == most


def test_an_interrupted_library_resumes(library, monkeypatch):
    names, choose = [], kernel_tasks.choose

    def interrupted(kernel, *rest):
        names.append(kernel.name)
        if len(names) == 4:
            raise KeyboardInterrupt
        return choose(kernel, *rest)

    monkeypatch.setattr(kernel_tasks, "choose", interrupted)
    with pytest.raises(KeyboardInterrupt):
        sassmith.optimize_file(library)
    sassmith.optimize_file(library)
    assert [name for name in set(names) if names.count(name) > 1] == [names[3]]


def test_a_killed_worker_gives_a_message(compile_case):
    def dies(kernel):
        os.kill(os.getpid(), signal.SIGKILL)

    with pytest.raises(sassmith.SassmithError, match="a worker process was killed"):
        sassmith.optimize(sassmith.load(compile_case("waste", "sm_90")), passes=[dies], jobs=2)


@pytest.mark.parametrize("in_thread", [False, True])
def test_a_kernel_that_takes_too_long_is_left_alone_and_the_others_are_not(compile_case, in_thread):
    def dawdles(kernel):
        while kernel.name == "spills":
            time.sleep(0.01)
        return passes.set_yields(every=1)(kernel)

    module, summaries = sassmith.load(compile_case("waste", "sm_90")), []
    options = {"passes": [dawdles], "report": summaries.append}
    with ThreadPoolExecutor(1) as executor:
        options["executor"] = executor if in_thread else None
        assert sassmith.optimize(module, kernel="spills", time_limit=0.1, **options) is module
        assert sassmith.optimize(module, kernel="round_trip", **options) is not module
    assert "not done in 0.1 s" in summaries[0].reason


class Nap(NamedTuple):
    seconds: float
    key: None = None

    def __call__(self):
        time.sleep(self.seconds)
        return self.seconds


def test_a_late_task_does_not_hide_the_results_after_it():
    with Workers(2) as workers:
        assert list(workers.results([Nap(0), Nap(0)], 2)) == [0, 0]
        assert list(workers.results_within(0.5, [Nap(60), Nap(0), Nap(0)], 3)) == [None, 0, 0]
