"""Optimise the corpus: `python -m tools.optimize_corpus [--each-part N] [--parts PART...]`.

It counts crashes, the kernels that can be lifted and rebuilt with a proof, and why the others cannot.
"""

from __future__ import annotations

import argparse
import re
import sys
import traceback
from collections import Counter
from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from random import Random

import sassmith
from sassmith.api.launch_bounds import Bounds, plan_launch
from sassmith.api.module import about
from sassmith.api.rebuilding import Plan, Rebuilder, prove, refuse_unknown
from sassmith.isa.operation import Operation
from sassmith.isa.table import TARGETS
from sassmith.machine.model import load_machine
from sassmith.program.kernel import Kernel
from sassmith.report.optimization import KernelSummary
from tools import corpus
from tools.equivalence.trial import uses_wgmma_or_tma

_FROM_A_CUBIN = 3
_COLUMNS = ("kernels", "instructions", "lifted", "changed", "crashed")


def is_hopper(kernel: Kernel) -> bool:
    sets_limit = any(
        isinstance(each.operation, Operation) and each.operation.mnemonic == "USETMAXREG"
        for each in kernel.instructions
    )
    return sets_limit or uses_wgmma_or_tma(kernel)


def sample(
    part: str, count: int | None, random: Random, *, hopper: bool
) -> Iterator[tuple[Path, sassmith.Module, Kernel]]:
    """All of a part's kernels, or `count` of them: a few from each of its cubins, taken at random."""
    paths = [
        path
        for path in corpus.cubins(parts=[part])
        if path.parent.name in (("sm_90", "sm_90a") if hopper else TARGETS)
    ]
    each = max(-(-count // max(len(paths), 1)), _FROM_A_CUBIN) if count else sys.maxsize
    left = count or sys.maxsize
    for path in random.sample(paths, len(paths)):
        if not left:
            return
        if hopper and part == "torch" and path.parent.name != "sm_90a":
            continue
        module = sassmith.load(path)
        kernels = [kernel for kernel in module.kernels if kernel.entry and (not hopper or is_hopper(kernel))]
        for kernel in random.sample(kernels, min(len(kernels), each, left)):
            left -= 1
            yield path, module, kernel


def examine(module: sassmith.Module, kernel: Kernel) -> tuple[bool, str]:
    """Whether `optimize` changes it, and why it cannot be lifted, if it cannot."""
    summaries: list[KernelSummary] = []
    result = sassmith.optimize(module, kernel=[kernel.name], report=summaries.append)
    if not summaries[0].reason:
        alone = result.select(kernel.name)
        again = sassmith.load(alone.to_cubin())
        # The proof is made again, from the bytes that were written.
        verdict = sassmith.equiv(sassmith.load(module.select(kernel.name).to_cubin(check=False)), again)
        if not verdict:
            raise AssertionError(verdict.differences[0].message)
        return True, ""
    machine = load_machine(module.target)
    try:
        refuse_unknown(kernel, machine, module.program)
        launch = plan_launch(kernel, machine, Bounds())
        prove(kernel, Rebuilder(kernel, machine, launch).build(Plan(tidies=False)), machine)
    except sassmith.SassmithError as error:
        return False, error.diagnostics[0].message
    return False, ""


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m tools.optimize_corpus", description=__doc__)
    parser.add_argument("--parts", nargs="*", default=(*corpus.SEED_PARTS, *corpus.HELD_OUT_PARTS))
    parser.add_argument(
        "--each-part", type=int, metavar="N", help="take a sample of N kernels from each part"
    )
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--hopper", action="store_true", help="only kernels with wgmma, TMA or setmaxnreg")
    options = parser.parse_args()
    by_part: dict[str, Counter[str]] = {part: Counter() for part in options.parts}
    reasons: Counter[str] = Counter()
    samples = (
        sample(part, options.each_part, Random(options.seed), hopper=options.hopper) for part in options.parts
    )
    for path, module, kernel in chain.from_iterable(samples):
        place = f"{path.relative_to(corpus.ROOT)} {kernel.name}"
        counts = by_part[path.parent.parent.name]
        counts.update(kernels=1, instructions=len(kernel.instructions))
        try:
            with about(""):
                changed, reason = examine(module, kernel)
        except Exception:
            counts["crashed"] += 1
            print(f"{place}: {traceback.format_exc()}", flush=True)
            continue
        counts.update(changed=changed, lifted=not reason)
        if reason:
            reasons[re.sub(r"0x\w+|\d+|`.*?`|\n.*", "_", reason.replace(kernel.name, "_"))[:100]] += 1
            print(f"{place}: {reason}", flush=True)
    for reason, count in reasons.most_common():
        print(f"{count:>6}  {reason}")
    total = sum(by_part.values(), Counter[str]())
    for part, counts in (*by_part.items(), ("all", total)):
        print(f"{part:<14}", ", ".join(f"{name}: {counts[name]:,}" for name in _COLUMNS))
    return int(bool(total["crashed"]))


if __name__ == "__main__":
    sys.exit(main())
