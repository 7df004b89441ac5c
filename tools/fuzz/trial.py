"""One corruption, put through all that a user could ask of it."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from enum import Enum
from random import Random

import sassmith
from sassmith.api.containers import cubins, rewrite
from sassmith.api.patching import patch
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


def attempt(sample: Sample, data: bytes) -> Outcome:
    """Any exception that comes out of here is a fault of sassmith's."""
    outcome = Outcome.ACCEPTED
    for use in _uses(sample, data):
        try:
            use()
        except sassmith.SassmithError as error:
            if OUT_OF_MEMORY in str(error):
                raise MemoryError from error
            if not str(error).partition("error: ")[2].strip():
                raise ValueError("the error says nothing") from error
            outcome = Outcome.REFUSED
    return outcome


def _uses(sample: Sample, data: bytes) -> Iterator[Callable[[], object]]:
    yield lambda: _read(data)
    if not sample.is_text:
        yield lambda: [kernel.demangled for cubin in cubins(data) for kernel in cubin.kernels()]
    if sample.cubin:
        yield lambda: rewrite(data, lambda cubin: cubin + _GROWTH)
        yield lambda: patch(data, sample.cubin)


def _read(data: bytes) -> None:
    module = sassmith.load(data)
    module.to_text().encode()
    for finding in sassmith.check(module):
        str(finding)
    if module.kernels and not module.from_listing:
        module.select(module.kernels[0].name).to_cubin(check=False)
