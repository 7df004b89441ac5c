"""Whether a workload is fit to judge other builds by."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from benchmarks.suite.model import Arrays, Tag, Workload
from sassmith import gpu

_TOLERANCE = 0.005
"""Of the largest value: room for half, TF32 and FP8 arithmetic, and none for a wrong index."""
_REPEATS = 2


@dataclass(frozen=True, slots=True)
class Verdict:
    timing: gpu.Timing
    faults: tuple[str, ...]


def examine(workload: Workload, rounds: int = 25) -> Verdict:
    first, *repeats = workload.compare(*[workload.cubin] * _REPEATS, rounds=rounds)
    faults = [*_dull_results(workload, first.arrays), *_disagreements(workload, first.arrays)]
    if any(repeat.differences for repeat in repeats):
        faults.append("the bits change from run to run")
    assert first.timing is not None
    return Verdict(first.timing, tuple(faults))


def _dull_results(workload: Workload, results: Arrays) -> list[str]:
    """Results that have overflowed or settled on one value would hide a wrong instruction."""
    before = [getattr(argument, "array", argument) for argument in workload.arguments]
    written = [array for position, array in results.items() if not np.array_equal(array, before[position])]
    if not written:
        return ["it writes nothing"]
    # The kernels of tests/cases are there for their code, and some give NaNs.
    if Tag.CASE in workload.tags:
        return []
    if not all(np.isfinite(array).all() for array in written):
        return ["some results are not finite"]
    if max(len(np.unique(array.ravel()[:: 1 + array.size // 50_021])) for array in written) < 32:
        return ["the results have few distinct values"]
    return []


def _disagreements(workload: Workload, results: Arrays) -> list[str]:
    expected = workload.reference(*workload.arguments) if workload.reference else {}
    faults = []
    for position, wanted in expected.items():
        actual = results[position]
        allowed = _TOLERANCE * np.abs(wanted).max() if actual.dtype.kind == "f" else 0
        error = np.abs(actual.astype(np.float64) - wanted).max()
        if not error <= allowed:
            faults.append(f"argument {position + 1} is {error:g} away from NumPy's result")
    return faults
