"""Runs tasks in this process, in a pool or on the user's executor, and each distinct task only once."""

from __future__ import annotations

import os
import sys
import threading
import time
from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import BrokenExecutor, Executor, Future, wait
from functools import partial
from itertools import takewhile
from typing import Any, Protocol, Self, TypeVar, cast

from sassmith.diagnostics import SassmithError
from sassmith.optimizer import cache

Result_co = TypeVar("Result_co", covariant=True)
Result = TypeVar("Result")

_AHEAD = 8
"""Tasks in flight for each worker. Results come in order, and one slow task should not idle the others."""
_WORKERS_OF_AN_EXECUTOR = 64
"""An executor does not say how many it has."""


class WorkerTask(Protocol[Result_co]):
    @property
    def key(self) -> str | None:
        """Its name in the cache, or None if its result must not be stored."""

    def __call__(self) -> Result_co: ...


class Workers:
    """A context manager. Its own processes start with the first task that is not in the cache."""

    def __init__(self, jobs: int | None = 1, executor: Executor | None = None) -> None:
        """With no `jobs` there is a process for each core. With an executor, `jobs` is its size if known."""
        if not (jobs is None or (isinstance(jobs, int) and jobs >= 1)):
            raise SassmithError(f"jobs is a number of processes, from 1, not {jobs!r}")
        if executor and jobs in (None, 1):
            jobs = _WORKERS_OF_AN_EXECUTOR
        self.count = jobs or (
            len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
        )
        self._given = executor
        self._pool: Any = None
        self._running: dict[object, Future[Any]] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        """Abandons the tasks in flight."""
        if self._pool:
            for process in list(self._pool._processes.values()):  # `terminate_workers`, from Python 3.14 on
                process.terminate()
            self._pool.shutdown(cancel_futures=True)
        for future in self._running.values() if self._given else ():
            future.cancel()
        self._pool, self._running = None, {}

    def results(self, tasks: Iterable[WorkerTask[Result]], count: int) -> Iterator[Result]:
        """The results of `count` tasks, in order."""
        return cast(Iterator[Result], self.results_within(None, tasks, count))

    def results_within(
        self, seconds: float | None, tasks: Iterable[WorkerTask[Result]], count: int
    ) -> Iterator[Result | None]:
        """The same, with None for a task that is not done in time. It ends early if some never start."""
        end = None if seconds is None else time.monotonic() + seconds
        tasks = takewhile(lambda _: end is None or time.monotonic() < end, tasks)
        if not self._given and min(self.count, count) == 1:
            yield from (cache.cached(key, task) if (key := task.key) else task() for task in tasks)
            return
        waiting: deque[tuple[object, Future[Result]]] = deque()
        try:
            for task in tasks:
                waiting.append(self._start(task))
                while waiting and (waiting[0][1].done() or len(waiting) >= _AHEAD * self.count):
                    yield self._finish(*waiting.popleft(), end)
            while waiting:
                yield self._finish(*waiting.popleft(), end)
        except BrokenExecutor:
            raise SassmithError(
                "a worker process was killed, perhaps for lack of memory; "
                "run it again with fewer jobs, and the work that is done will not be repeated"
            ) from None

    def _start(self, task: WorkerTask[Result]) -> tuple[object, Future[Result]]:
        key = task.key
        if key in self._running:
            return key, self._running[key]
        future: Future[Result] = Future()
        if key and (found := cache.find(key)) is not None:
            future.set_result(found)
            return key, future
        import cloudpickle  # a pass may be any function

        future = (self._given or self._own_pool()).submit(_run, cloudpickle.dumps(task))
        if key:
            # Results that finish out of turn survive an interruption too.
            future.add_done_callback(partial(_store, key))
        self._running[name := key or object()] = future
        return name, future

    def _finish(self, name: object, future: Future[Result], end: float | None) -> Result | None:
        if end is not None and not wait([future], max(end - time.monotonic(), 0)).done:
            return None
        result = future.result()
        self._running.pop(name, None)
        return result

    def _own_pool(self) -> Executor:
        import multiprocessing
        from concurrent.futures import ProcessPoolExecutor

        # A forked worker starts at once, and needs no guard in the user's script. Only Linux forks safely.
        context = multiprocessing.get_context("fork" if sys.platform == "linux" else "spawn")
        pool: Executor = self._pool or ProcessPoolExecutor(self.count, context, _follow_parent)
        self._pool = pool
        return pool


def _store(key: str, future: Future[Any]) -> None:
    if not future.cancelled() and not future.exception():
        cache.store(key, future.result())


def _run(task: bytes) -> Any:
    import pickle

    return pickle.loads(task)()


def _follow_parent() -> None:
    """Makes a worker leave Ctrl-C to its parent, and end when that does."""
    import multiprocessing
    import signal

    def watch() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)  # a forked one has its parent's handler
    threading.Thread(target=watch, daemon=True).start()
