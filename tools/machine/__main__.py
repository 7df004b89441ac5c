"""Regenerate mined machine models: `python -m tools.machine [TARGET...]`, after `python -m tools.corpus`."""

from __future__ import annotations

import argparse
import gc
import json
import re
from collections.abc import Iterator

import sassmith
from sassmith.machine.model import DATA, MODEL_OF
from sassmith.program.kernel import Kernel
from tools import corpus
from tools.machine.mining import add_rare_pairs, mine

_TORCH_STRIDE = 3
_TORCH_LARGEST_BYTES = 1_500_000
_TORCH_KERNELS_A_CUBIN = 6
_FURTHER_BYTES = 120_000_000


def sample_kernels(target: str) -> list[Kernel]:
    """All of the small seed parts, and a spread of torch's kernels: many sources, few copies of each."""
    kernels: list[Kernel] = []
    for cubin in corpus.cubins(target, [part for part in corpus.SEED_PARTS if part != "torch"]):
        kernels += sassmith.load(cubin).kernels
    torch = corpus.cubins(target, ["torch"])
    small = [cubin for cubin in torch if cubin.stat().st_size < _TORCH_LARGEST_BYTES]
    for cubin in small[::_TORCH_STRIDE] if len(torch) > 10 else torch:
        some = sassmith.load(cubin).kernels
        kernels += some[:: len(some) // _TORCH_KERNELS_A_CUBIN + 1]
    return kernels


def further_kernels(target: str) -> Iterator[Kernel]:
    """Every kernel of many more of torch's cubins, the small ones first: they have the most variety."""
    budget = _FURTHER_BYTES
    for cubin in sorted(corpus.cubins(target, ["torch"]), key=lambda path: (path.stat().st_size, path)):
        budget -= cubin.stat().st_size
        if budget < 0:
            return
        yield from sassmith.load(cubin).kernels


def main() -> None:
    models = sorted(set(MODEL_OF.values()))
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("targets", nargs="*", metavar="TARGET", help=f"default: {' '.join(models)}")
    gc.disable()
    for target in parser.parse_args().targets or models:
        samples = {each: sample_kernels(each) for each, model in MODEL_OF.items() if model == target}
        count = sum(len(kernel.instructions) for kernels in samples.values() for kernel in kernels)
        mined = mine(samples)
        searched = sum(add_rare_pairs(mined, each, further_kernels(each)) for each in samples)
        origin = (
            f"Mined by `python -m tools.machine {target}` from {count} instructions that ptxas compiled, "
            f"and {searched} more that were searched for rare pairs. "
            "A figure is [least cycles, distinct cases at that least, samples]."
        )
        text = json.dumps({"origin": origin, **mined}, indent=1)
        text = re.sub(r"\[\s+(\d+),\s+(\d+),\s+(\d+)\s+\]", r"[\1, \2, \3]", text)
        (DATA / f"{target}.mined.json").write_text(text + "\n", encoding="utf-8")


if __name__ == "__main__":
    main()
