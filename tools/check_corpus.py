"""Runs `check` on the corpus. A compiler made every kernel in it, so an error is a fault of the checker.

python -m tools.check_corpus [--part torch] [--target sm_90] [--sample 20] [--resume] [CUBIN ...]
"""

from __future__ import annotations

import gc
import hashlib
import sys
import time
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import sassmith
from sassmith.binary.elf import INSTRUCTIONS, read_elf
from sassmith.checks.hazards import find_hazards
from sassmith.diagnostics import Severity
from sassmith.machine.model import load_machine
from tools.corpus.sweep import Outcome, parse_options, print_summary, sweep

_COLUMNS = ("cubins", "kernels", "repeated", "instructions", "errors", "warnings")
_MOST_SHOWN = 5


class Checker:
    """Skips a kernel whose code and register count are those of one that it has checked for that target."""

    def __init__(self) -> None:
        self._seen: set[object] = set()

    def __call__(self, path: Path) -> Outcome:
        start = time.process_time()
        cubin = path.read_bytes()
        try:
            module = sassmith.load(cubin)
        except sassmith.SassmithError as error:
            return Outcome(str(path), {"cubins": 1}, [str(error.diagnostics[0])])
        counts = Counter(cubins=1)
        rules: Counter[str] = Counter()
        errors = []
        codes = (section.data for section in read_elf(cubin).sections if section.flags & INSTRUCTIONS)
        for kernel, code in zip(module.kernels, codes, strict=True):
            identity = module.target, kernel.registers, kernel.entry, hashlib.sha256(code).digest()
            counts.update(kernels=1, repeated=int(identity in self._seen))
            if identity in self._seen:
                continue
            self._seen.add(identity)
            counts["instructions"] += len(kernel.instructions)
            for finding in find_hazards(kernel, load_machine(module.target)):
                counts[f"{finding.severity}s"] += 1
                rules[f"{finding.severity} {finding.rule}"] += 1
                if finding.severity is Severity.ERROR:
                    errors.append(str(finding).partition("\n")[0])
        counts["microseconds"] = round((time.process_time() - start) * 1e6)
        return Outcome(str(path), counts, errors[:_MOST_SHOWN], rules)


def main(arguments: Sequence[str] | None = None) -> int:
    outcomes = sweep("check", parse_options(__doc__, arguments), Checker())
    total = print_summary(outcomes, _COLUMNS)
    rate = total["instructions"] / max(total["microseconds"], 1) * 1e6
    print(f"{rate:,.0f} instructions a second of CPU time, reading the cubins included")
    return int(any(outcome.problems for outcome in outcomes))


if __name__ == "__main__":
    gc.set_threshold(10_000_000)  # millions of decoded words stay alive, and hardly any are in cycles
    sys.exit(main())
