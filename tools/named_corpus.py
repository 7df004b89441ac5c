"""Counts the kernels of the corpus that `dis --named` names, and that `asm` then makes provably equal.

python -m tools.named_corpus [--sample 2] [--kernels 10] [CUBIN ...]
"""

from __future__ import annotations

import argparse
import re
import sys
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from random import Random

import sassmith
from tools.corpus.sweep import Outcome, parse_options, print_summary, sweep

_COLUMNS = ("kernels", "instructions", "named", "with no pin", "proved", "tags")


@dataclass(frozen=True, slots=True)
class Namer:
    most: int | None
    seed: int

    def __call__(self, path: Path) -> Outcome:
        module = sassmith.load(path)
        names = [each.name for each in module.kernels if each.entry]
        Random(f"{self.seed} {path.parent.name} {path.name}").shuffle(names)
        counts, reasons, problems = Counter[str](), Counter[str](), []
        for name in names[: self.most]:
            original = module.select(name)
            text = original.named().to_text()
            written = sassmith.parse(text)
            (kernel,) = (each for each in written.kernels if each.name == name)
            counts.update(kernels=1, instructions=len(kernel.instructions), tags=text.count(" .tag("))
            if any(each.control for each in kernel.instructions):
                reason = re.findall(rf"// Note: {re.escape(name)} keeps [^:]*: (.*)", text)[0]
                reasons[re.sub(r"0x\w+|\d+|`.*?`", "_", reason)[:100]] += 1
                continue
            counts.update({"named": 1, "with no pin": all(each.pinned is None for each in kernel.variables)})
            if verdict := sassmith.equiv(original, sassmith.load(written.to_cubin())):
                counts["proved"] += 1
            else:
                problems.append(f"{name}: {verdict.differences[0].message}")
        return Outcome(str(path), counts, problems, reasons)


def main(arguments: Sequence[str] | None = None) -> int:
    own = argparse.ArgumentParser(add_help=False)
    own.add_argument("--kernels", type=int, help="at most this many of each cubin")
    options = parse_options(__doc__, arguments, own)
    outcomes = sweep(f"named-{options.kernels}-{options.seed}", options, Namer(options.kernels, options.seed))
    total = print_summary(outcomes, _COLUMNS)
    return int(total["proved"] < total["named"])


if __name__ == "__main__":
    sys.exit(main())
