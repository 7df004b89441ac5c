"""Which of the corpus's kernels a model is mined from."""

from __future__ import annotations

from collections.abc import Iterator

import sassmith
from sassmith.program.kernel import Kernel
from tools import corpus

_TORCH_STRIDE = 3
_TORCH_LARGEST_BYTES = 1_500_000
_TORCH_KERNELS_A_CUBIN = 6
_FURTHER_BYTES = 120_000_000


def sample_kernels(target: str, share: float = 1) -> list[Kernel]:
    """All of the small seed parts, and a spread of torch's kernels: many sources, few copies of each."""
    kernels: list[Kernel] = []
    for cubin in corpus.cubins(target, [part for part in corpus.SEED_PARTS if part != "torch"]):
        kernels += sassmith.load(cubin).kernels
    torch = corpus.cubins(target, ["torch"])
    small = [cubin for cubin in torch if cubin.stat().st_size < _TORCH_LARGEST_BYTES]
    for cubin in small[:: round(_TORCH_STRIDE / share)] if len(torch) > 10 else torch:
        some = sassmith.load(cubin).kernels
        kernels += some[:: len(some) // _TORCH_KERNELS_A_CUBIN + 1]
    return kernels


def further_kernels(target: str, share: float = 1) -> Iterator[Kernel]:
    """Every kernel of many more of torch's cubins, the small ones first: they have the most variety."""
    budget = share * _FURTHER_BYTES
    for cubin in sorted(corpus.cubins(target, ["torch"]), key=lambda path: (path.stat().st_size, path)):
        budget -= cubin.stat().st_size
        if budget < 0:
            return
        yield from sassmith.load(cubin).kernels
