"""One corruption, put through all that a user could ask of it."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterator, Sequence
from enum import Enum
from random import Random

import sassmith
from sassmith.api.places import OUT_OF_MEMORY
from tools.fuzz.corruptions import corrupt
from tools.fuzz.samples import Sample

_GROWTH = Random(0).randbytes(512)


class Outcome(Enum):
    ACCEPTED = "gave a result"
    REFUSED = "gave a clear error"


def corruption(samples: Sequence[Sample], seed: int, number: int) -> tuple[Sample, bytes]:
    sample = samples[number % len(samples)]
    return sample, corrupt(sample.data, Random(f"{seed}:{number}"), is_text=sample.is_text)


def is_thorough(seed: int, number: int, share: float) -> bool:
    """It draws from a generator of its own, so that the corruptions are the same whatever the share."""
    return Random(f"{seed}:{number}:thorough").random() < share


def attempt(sample: Sample, data: bytes, *, thorough: bool = False) -> Outcome:
    """Any exception that comes out of here is a fault of sassmith's.

    A `thorough` attempt also analyses and optimises, which takes many times as long.
    """
    outcome = Outcome.ACCEPTED
    for use in _uses(sample, data, thorough=thorough):
        try:
            use()
        except sassmith.SassmithError as error:
            if OUT_OF_MEMORY in str(error):
                raise MemoryError from error
            if not str(error).partition("error: ")[2].strip():
                raise ValueError("the error says nothing") from error
            outcome = Outcome.REFUSED
    return outcome


def _uses(sample: Sample, data: bytes, *, thorough: bool) -> Iterator[Callable[[], object]]:
    yield lambda: _read(data)
    if not sample.is_text:
        yield lambda: [kernel.demangled for cubin in sassmith.cubins(data) for kernel in cubin.kernels()]
    if sample.cubin:
        yield lambda: sassmith.rewrite(data, lambda cubin: cubin + _GROWTH)
        yield lambda: sassmith.patch(data, sample.cubin)
    if thorough:
        yield lambda: _analyze(data)
        yield lambda: _optimize(data)


def _analyze(data: bytes) -> None:
    analysis = sassmith.analyze(sassmith.load(data))
    analysis.to_text(listing=True).encode()
    json.dumps(analysis.to_json(), allow_nan=False)
    analysis.to_html().encode()


def _optimize(data: bytes) -> None:
    # With a pass, even one that does nothing, a kernel is rebuilt and proved although no gain is predicted.
    module = sassmith.optimize(sassmith.load(data), passes=[lambda kernel: kernel])
    if not module.from_listing:
        module.to_cubin(check=False)


def _read(data: bytes) -> None:
    module = sassmith.load(data)
    module.to_text().encode()
    for finding in sassmith.check(module):
        str(finding)
    if module.kernels and not module.from_listing:
        module.select(module.kernels[0].name).to_cubin(check=False)
