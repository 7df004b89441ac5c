"""`python -m tools.fuzz`: fails if a corrupt file gives a traceback, hangs or takes too much memory."""

from __future__ import annotations

import argparse
import multiprocessing
import resource
import signal
import sys
import time
import traceback
from collections import Counter
from pathlib import Path
from typing import NamedTuple, NoReturn

from tools.fuzz.samples import Sample, make_samples
from tools.fuzz.trial import Outcome, attempt, corruption, is_thorough

_SECONDS = 5
_MEMORY = 1 << 30
_BATCH = 5000


class _Tally(NamedTuple):
    outcomes: Counter[Outcome]
    faults: Counter[str]
    slowest: float


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=100_000)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument(
        "--keep", type=Path, default=Path("build/fuzz"), help="where to save an input of each fault"
    )
    parser.add_argument(
        "--thorough", type=float, default=0.1, help="the share that is also analysed and optimised"
    )
    arguments = parser.parse_args()
    samples = make_samples()
    for sample in samples:
        if attempt(sample, sample.data, thorough=True) is not Outcome.ACCEPTED:
            sys.exit(f"{sample.name} is refused even before it is corrupted")
    starts = range(0, arguments.count, _BATCH)
    batches = [(samples, arguments, range(start, min(start + _BATCH, arguments.count))) for start in starts]
    # Each batch has a process of its own, so that what earlier inputs left in the caches stays small.
    with multiprocessing.get_context("fork").Pool(maxtasksperchild=1) as pool:
        tallies = pool.starmap(_run_batch, batches, chunksize=1)
    outcomes = sum((each.outcomes for each in tallies), Counter[Outcome]())
    faults = sum((each.faults for each in tallies), Counter[str]())
    for fault, count in faults.most_common():
        print(f"{count:,} times: {fault}")
    counts = ", ".join(f"{outcomes[outcome]:,} {outcome.value}" for outcome in Outcome)
    slowest, usage = (
        max((each.slowest for each in tallies), default=0),
        resource.getrusage(resource.RUSAGE_CHILDREN),
    )
    print(f"{arguments.count:,} corruptions of {len(samples)} files: {counts}, {faults.total():,} failed")
    seconds, peak = usage.ru_utime + usage.ru_stime, usage.ru_maxrss >> 10
    print(f"slowest: {slowest:.2f} s, all: {seconds:.0f} s, peak memory: {peak} MiB")
    return bool(faults)


def _run_batch(samples: list[Sample], arguments: argparse.Namespace, numbers: range) -> _Tally:
    resource.setrlimit(resource.RLIMIT_AS, (_MEMORY, _MEMORY))
    signal.signal(signal.SIGPROF, _interrupt)
    outcomes: Counter[Outcome] = Counter()
    faults: Counter[str] = Counter()
    slowest = 0.0
    for number in numbers:
        sample, data = corruption(samples, arguments.seed, number)
        thorough = is_thorough(arguments.seed, number, arguments.thorough)
        start = time.process_time()
        signal.setitimer(signal.ITIMER_PROF, _SECONDS)
        try:
            outcomes[attempt(sample, data, thorough=thorough)] += 1
        except Exception as error:
            frame = traceback.extract_tb(error.__traceback__)[-1]
            fault = f"{type(error).__name__} at {frame.filename}:{frame.lineno}"
            if not faults[fault]:
                arguments.keep.mkdir(parents=True, exist_ok=True)
                path = arguments.keep / f"{arguments.seed}.{number}.{sample.name}"
                path.write_bytes(data)
                print(f"{path}:", *traceback.format_exception(error, limit=-3), sep="\n", flush=True)
            faults[fault] += 1
        signal.setitimer(signal.ITIMER_PROF, 0)
        slowest = max(slowest, time.process_time() - start)
    return _Tally(outcomes, faults, slowest)


def _interrupt(*_: object) -> NoReturn:
    raise TimeoutError(f"no answer within {_SECONDS} s")


if __name__ == "__main__":
    sys.exit(main())
