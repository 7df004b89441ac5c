"""Checks that disassembling and assembling gives back every byte of the corpus's cubins.

python -m tools.roundtrip [--part torch] [--target sm_90] [--sample 20] [--jobs 4] [CUBIN ...]
"""

from __future__ import annotations

import argparse
import random
import re
import sys
from collections import Counter, defaultdict
from dataclasses import dataclass
from multiprocessing import Pool
from pathlib import Path

import sassmith
from sassmith.isa.table import TARGETS
from sassmith.program.instruction import Raw
from tools import corpus

_COLUMNS = ("cubins", "identical", "kernels", "pinned", "instructions", "raw")


@dataclass(frozen=True, slots=True)
class Outcome:
    path: Path
    counts: Counter[str]
    pinned: Counter[str]
    """How many kernels cannot move, by the reason."""
    problem: str = ""


def round_trip(path: Path) -> Outcome:
    cubin = path.read_bytes()
    counts = Counter(cubins=1)
    pinned: Counter[str] = Counter()
    try:
        module = sassmith.load(cubin)
        for kernel in module.kernels:
            raw = sum(isinstance(instruction.operation, Raw) for instruction in kernel.instructions)
            counts.update(
                kernels=1, pinned=int(bool(kernel.pinned)), instructions=len(kernel.instructions), raw=raw
            )
            if kernel.pinned:
                pinned[re.sub(r" at 0x\w+", "", kernel.pinned)] += 1
        text = module.to_text()
        del module
        again = sassmith.parse(text).to_cubin(check=False)
    except sassmith.SassmithError as error:
        return Outcome(path, counts, pinned, str(error.diagnostics[0]))
    if again != cubin:
        first = next(
            (n for n, pair in enumerate(zip(cubin, again, strict=False)) if pair[0] != pair[1]), len(again)
        )
        return Outcome(path, counts, pinned, f"differs from byte {first:#x}")
    counts["identical"] = 1
    return Outcome(path, counts, pinned)


def find_cubins(parts: list[str], targets: list[str], sample: int | None, seed: int) -> list[Path]:
    paths = []
    for folder in sorted(corpus.ROOT.glob("*/sm_*")):
        if folder.name in (targets or TARGETS) and (not parts or folder.parent.name in parts):
            cubins = sorted(folder.glob("*.cubin"))
            paths += random.Random(seed).sample(cubins, sample) if sample and sample < len(cubins) else cubins
    return paths


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("cubins", nargs="*", type=Path, help="these files, in place of the corpus")
    parser.add_argument("--part", action="append", default=[], help="a part of the corpus; all by default")
    parser.add_argument("--target", action="append", default=[], choices=TARGETS, help="all by default")
    parser.add_argument("--sample", type=int, help="at most this many cubins of each part and target")
    parser.add_argument("--seed", type=int, default=0, help="of the sample")
    parser.add_argument("--jobs", type=int, default=1, help="processes to use")
    options = parser.parse_args()
    paths = options.cubins or find_cubins(options.part, options.target, options.sample, options.seed)
    if not paths:
        parser.error("no cubins found; build the corpus with `python -m tools.corpus`")

    rows: dict[str, Counter[str]] = defaultdict(Counter)
    pinned: Counter[str] = Counter()
    with Pool(options.jobs, maxtasksperchild=20) as pool:  # decoded words are kept for good
        for outcome in pool.imap(round_trip, paths):
            rows["/".join(outcome.path.parts[-3:-1])].update(outcome.counts)
            pinned.update(outcome.pinned)
            if outcome.problem:
                print(f"{outcome.path}: {outcome.problem}", file=sys.stderr, flush=True)
    total = sum(rows.values(), Counter[str]())
    print(f"{'':<24}" + "".join(f"{column:>14}" for column in _COLUMNS))
    for name, counts in (*rows.items(), ("total", total)):
        print(f"{name:<24}" + "".join(f"{counts[column]:>14,}" for column in _COLUMNS))
    for reason, count in pinned.most_common():
        print(f"{count:,} pinned because {reason}")
    return int(total["identical"] != total["cubins"])


if __name__ == "__main__":
    sys.exit(main())
