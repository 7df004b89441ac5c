"""Checks that disassembling and assembling gives back every byte of the corpus's cubins.

python -m tools.roundtrip [--part torch] [--target sm_90] [--sample 20] [--resume] [CUBIN ...]
"""

from __future__ import annotations

import gc
import re
import sys
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import sassmith
from sassmith.program.instruction import Raw
from tools.corpus.sweep import Outcome, parse_options, print_summary, sweep

_COLUMNS = ("cubins", "identical", "kernels", "pinned", "instructions", "raw")


def round_trip(path: Path) -> Outcome:
    cubin = path.read_bytes()
    counts = Counter(cubins=1)
    pinned: Counter[str] = Counter()
    try:
        module = sassmith.load(cubin)
        for kernel in module.kernels:
            raw = sum(type(instruction.operation) is Raw for instruction in kernel.instructions)
            counts.update(
                kernels=1, pinned=int(bool(kernel.pinned)), instructions=len(kernel.instructions), raw=raw
            )
            if kernel.pinned:
                pinned["pinned because " + re.sub(r" at 0x\w+", "", kernel.pinned)] += 1
        text = module.to_text()
        del module
        again = sassmith.parse(text).to_cubin(check=False)
    except sassmith.SassmithError as error:
        return Outcome(str(path), counts, [str(error.diagnostics[0])], pinned)
    if again != cubin:
        first = next(
            (n for n, pair in enumerate(zip(cubin, again, strict=False)) if pair[0] != pair[1]), len(again)
        )
        return Outcome(str(path), counts, [f"differs from byte {first:#x}"], pinned)
    counts["identical"] = 1
    return Outcome(str(path), counts, [], pinned)


def main(arguments: Sequence[str] | None = None) -> int:
    total = print_summary(sweep("roundtrip", parse_options(__doc__, arguments), round_trip), _COLUMNS)
    return int(total["identical"] != total["cubins"])


if __name__ == "__main__":
    gc.set_threshold(10_000_000)  # millions of decoded words stay alive, and hardly any are in cycles
    sys.exit(main())
