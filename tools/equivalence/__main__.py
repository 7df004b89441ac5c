"""`python -m tools.equivalence`: shuffles and mutates a seeded sample of the corpus."""

from __future__ import annotations

import argparse
import gc
import sys
from collections.abc import Iterator
from pathlib import Path
from random import Random

import sassmith
from sassmith.program.kernel import Kernel
from tools import corpus
from tools.equivalence.trial import Tally, uses_wgmma_or_tma

_KERNELS_A_CUBIN = 8
_LARGEST_CUBIN = 2 << 20
"""Bytes. Reading a cubin costs more than the few kernels that are taken from it."""


def sample(count: int, random: Random, *, hopper: bool) -> Iterator[tuple[Path, str, Kernel]]:
    """The parts take turns, so that the biggest does not crowd out the rest."""
    taken: set[tuple[Path, str]] = set()
    queues = []
    for part in corpus.SEED_PARTS + corpus.HELD_OUT_PARTS:
        paths = [path for path in corpus.cubins(parts=[part]) if path.stat().st_size <= _LARGEST_CUBIN]
        queues.append(random.sample(paths, len(paths)))
    while len(taken) < count and any(queues):
        for path in (queue.pop() for queue in queues if queue):
            module = sassmith.load(path)
            for kernel in random.sample(module.kernels, min(_KERNELS_A_CUBIN, len(module.kernels))):
                taken.add((path, kernel.name))
                yield path, module.target, kernel
    for path in corpus.cubins("sm_90a") if hopper else ():
        for kernel in sassmith.load(path).kernels:
            if uses_wgmma_or_tma(kernel) and (path, kernel.name) not in taken:
                yield path, "sm_90a", kernel


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m tools.equivalence", description=__doc__)
    parser.add_argument("--kernels", type=int, default=1500, help="how many to sample")
    parser.add_argument(
        "--no-hopper", action="store_true", help="do not add every sm_90a wgmma and TMA kernel"
    )
    parser.add_argument("--mutate-up-to", type=int, default=400, metavar="N", help="instructions a kernel")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    if not corpus.cubins():
        print("there is no corpus; `python -m tools.corpus` builds it", file=sys.stderr)
        return 2
    gc.set_threshold(100_000)
    tally = Tally()
    for path, target, kernel in sample(options.kernels, Random(options.seed), hopper=not options.no_hopper):
        random = Random(f"{options.seed} {path.name} {kernel.name}")
        mutate = len(kernel.instructions) <= options.mutate_up_to
        for complaint in tally.add(kernel, target, random, group=path.parts[-3], mutate=mutate):
            print(f"{path.relative_to(corpus.ROOT)}: {complaint}", flush=True)
    print(tally.report())
    return 0 if tally.passes() else 1


if __name__ == "__main__":
    sys.exit(main())
