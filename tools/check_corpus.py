"""Runs `check` on the corpus. A compiler made every kernel in it, so an error is a fault of the checker.

python -m tools.check_corpus [--part torch] [--target sm_90] [--sample 20] [--resume] [CUBIN ...]
python -m tools.check_corpus --instructions 2000000 [--seed 0]
"""

from __future__ import annotations

import argparse
import gc
import hashlib
import random
import sys
import time
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

import sassmith
from sassmith.binary.elf import INSTRUCTIONS, read_elf
from sassmith.checks.hazards import contexts_of, find_hazards
from sassmith.diagnostics import Severity
from sassmith.machine.model import load_machine
from tools.corpus.sweep import Outcome, parse_options, print_summary, sweep

_COLUMNS = ("cubins", "kernels", "repeated", "instructions", "errors", "true errors", "warnings")
_MOST_SHOWN = 5
_FEWEST_CUBINS = 200
"""A cubin gives no further kernel to a sample by instructions once it has given one part in this many."""
_TRUE_ERRORS = {
    # The snippets add arbitrary numbers to the addresses of parameters and constants.
    ("ptx", "memory"): ("constant-out-of-range", "misaligned-constant"),
    # They also name barrier 53, which ptxas 11.8 passes on before sm_70.
    ("ptx", "sync"): ("undeclared-barrier",),
    # Before sm_90, ptxas 13.0 reads the wrong bank for an unsigned szext whose width is a parameter.
    ("ptx", "integer"): ("absent-bank",),
}
"""By part and source, the rules that generated kernels, which are never run, really break."""


class Checker:
    """Skips a kernel whose code and register count are those of one that it has checked for that target."""

    def __init__(self, seed: int = 0, most_per_cubin: int | None = None) -> None:
        self._seen: set[object] = set()
        self._seed = seed
        self._most_per_cubin = most_per_cubin
        self.checked: Counter[Path] = Counter()
        """The instructions checked so far in each folder of cubins."""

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
        contexts = contexts_of(module.program)
        codes = (section.data for section in read_elf(cubin).sections if section.flags & INSTRUCTIONS)
        kernels = list(zip(module.kernels, codes, strict=True))
        random.Random(self._seed).shuffle(kernels)
        true_errors = _TRUE_ERRORS.get((path.parent.parent.name, path.name.partition(".")[0]), ())
        for kernel, code in kernels:
            if self._most_per_cubin and counts["instructions"] >= self._most_per_cubin:
                break
            identity = module.target, kernel.registers, kernel.entry, hashlib.sha256(code).digest()
            counts.update(kernels=1, repeated=int(identity in self._seen))
            if identity in self._seen:
                continue
            self._seen.add(identity)
            counts["instructions"] += len(kernel.instructions)
            for finding in find_hazards(kernel, load_machine(module.target), contexts[kernel.name]):
                is_true = finding.severity is Severity.ERROR and finding.rule in true_errors
                kind = "true error" if is_true else str(finding.severity)
                counts[f"{kind}s"] += 1
                rules[f"{kind} {finding.rule}"] += 1
                if kind == Severity.ERROR:
                    errors.append(str(finding).partition("\n")[0])
        self.checked[path.parent] += counts["instructions"]
        counts["microseconds"] = round((time.process_time() - start) * 1e6)
        return Outcome(str(path), counts, errors[:_MOST_SHOWN], rules)


def _until(instructions: int, cubins: Sequence[Path], checker: Checker) -> Iterator[Path]:
    """The cubins in order, each from the part and target that has had the least checked, up to a total."""
    waiting: dict[Path, list[Path]] = defaultdict(list)
    for path in cubins:
        waiting[path.parent].append(path)
    while checker.checked.total() < instructions and any(waiting.values()):
        yield waiting[min(filter(waiting.get, waiting), key=checker.checked.__getitem__)].pop(0)


def main(arguments: Sequence[str] | None = None) -> int:
    own = argparse.ArgumentParser(add_help=False)
    own.add_argument(
        "--instructions", type=int, help="a seeded sample of this many, spread evenly over parts and targets"
    )
    options = parse_options(__doc__, arguments, own)
    wanted = options.instructions
    if wanted is not None and (wanted < 1 or options.resume):
        own.error("--instructions takes a positive number, and cannot be resumed")
    checker = Checker(options.seed, wanted and -(-wanted // _FEWEST_CUBINS))
    if wanted:
        options.cubins = _until(wanted, options.cubins, checker)
    outcomes = sweep("check", options, checker)
    total = print_summary(outcomes, _COLUMNS)
    if wanted and total["instructions"] < wanted:
        print(
            f"these cubins give only {total['instructions']:,} instructions; add parts or targets",
            file=sys.stderr,
        )
        return 2
    rate = total["instructions"] / max(total["microseconds"], 1) * 1e6
    print(f"{rate:,.0f} instructions a second of CPU time, reading the cubins included")
    return int(any(outcome.problems for outcome in outcomes))


if __name__ == "__main__":
    gc.set_threshold(10_000_000)  # millions of decoded words stay alive, and hardly any are in cycles
    sys.exit(main())
