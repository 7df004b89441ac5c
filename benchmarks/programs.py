"""`opt` and `tune` on programs that are already built: `python -m benchmarks.programs './app ARGS' ...`.

`@FILE` gives one command a line. A program's main kernel is the one that takes the most time. The four
builds are run in turn after the tuning, so no row is from the runs that chose its variant.
"""

from __future__ import annotations

import argparse
import os
import re
import shlex
import statistics
import subprocess
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

from sassmith import gpu
from sassmith.optimizer.settings import BUDGET
from sassmith.tuning.command import Command, CommandTrace, find_program
from sassmith.tuning.search import spread_of
from sassmith.tuning.table import short_name

_VERDICT = re.compile(rb"\b(pass(?:ed)?|success\w*|fail\w*|mismatch\w*)\b", re.IGNORECASE)
_LIMIT = 600
_STEADY = 0.01
"""Runs that spread more than this are repeated, up to twice the rounds."""


class Row(NamedTuple):
    program: str
    kernel: str
    microseconds: float
    optimized: float | None
    """None where the file was left as it was."""
    tuned: float | None
    fixed: float | None
    """With `--fixed-launch`."""
    seconds: float
    check: str

    @property
    def gains(self) -> tuple[float | None, ...]:
        return self.optimized, self.tuned, self.fixed

    def __str__(self) -> str:
        gains = ("" if each is None else f"{each:.3f}" for each in self.gains)
        cells = self.program, f"`{self.kernel}`", f"{self.microseconds:,.0f}", *gains, f"{self.seconds:.0f}"
        return f"| {' | '.join(cells)} | {self.check} |"


def sassmith(scratch: str, *words: object) -> float:
    """The seconds that the command takes, with an empty cache."""
    environment = os.environ | {"SASSMITH_CACHE_DIR": tempfile.mkdtemp(dir=scratch)}
    start = time.monotonic()
    command = [sys.executable, "-m", "sassmith", *map(str, words)]
    subprocess.run(command, env=environment, stdin=subprocess.DEVNULL, stdout=sys.stderr, check=True)
    return time.monotonic() - start


def by_kernel(trace: CommandTrace) -> Counter[str]:
    seconds: Counter[str] = Counter()
    for shape, launches in trace.launches.items():
        seconds[shape.name] += launches.seconds
    return seconds


def optimize(line: str, scratch: str) -> Path:
    output = Path(tempfile.mkdtemp(dir=scratch), "optimized")
    sassmith(scratch, "opt", find_program(shlex.split(line)[0]), "-o", output)
    return output


def measure(line: str, optimized: Path, budget: float, rounds: int) -> Row:
    word, *arguments = shlex.split(line)
    program = find_program(word)
    with tempfile.TemporaryDirectory() as scratch:
        tuned, fixed = Path(scratch, "tuned"), Path(scratch, "fixed")
        command = "--budget", budget, "--", program, *arguments
        seconds = sassmith(scratch, "tune", "-o", tuned, *command)
        sassmith(scratch, "tune", "-o", fixed, "--fixed-launch", *command)
        changed = [each for each in (optimized, tuned, fixed) if each.read_bytes() != program.read_bytes()]
        traces: dict[Path, list[CommandTrace]] = {each: [] for each in (program, *changed)}
        for done in range(1, 2 * rounds + 1):
            for path, some in traces.items():
                some.append(Command([path, *arguments]).run(_LIMIT))
            ((name, _),) = by_kernel(traces[program][0]).most_common(1)
            samples = {path: [by_kernel(each)[name] for each in some] for path, some in traces.items()}
            if not changed or (done >= rounds and max(map(spread_of, samples.values())) < _STEADY):
                break
    times = {path: statistics.median(each) for path, each in samples.items()}
    gains = (times[program] / times[each] if each in times else None for each in (optimized, tuned, fixed))
    verdicts = {tuple(_VERDICT.findall(each.output)) for some in traces.values() for each in some}
    check = "DIFFERS" if len(verdicts) > 1 else " ".join(sorted({each.decode() for each in verdicts.pop()}))
    label = program.parent.name.removesuffix("-cuda") if program.name == "main" else program.name
    return Row(label, short_name(name), 1e6 * times[program], *gains, seconds, check.lower() or "none")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, fromfile_prefix_chars="@")
    parser.add_argument("commands", nargs="+", help="each one in quotes")
    parser.add_argument("--budget", type=float, default=BUDGET, help="the seconds of each search")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    print(gpu.run_isolated(gpu.current_device, timeout=_LIMIT).name)
    print("| program | main kernel | ptxas, µs | `opt` | `tune` | fixed launch | tuning, s | its own check |")
    print("| --- " * 8 + "|")
    rows, lines = [], list(filter(str.strip, options.commands))
    with tempfile.TemporaryDirectory() as scratch, ThreadPoolExecutor(os.cpu_count()) as pool:
        builds = list(pool.map(optimize, lines, [scratch] * len(lines)))
        for line, optimized in zip(lines, builds, strict=True):
            rows.append(measure(line, optimized, options.budget, options.rounds))
            print(rows[-1], flush=True)
    columns = [[each or 1 for each in column] for column in zip(*(row.gains for row in rows), strict=True)]
    for what, reduce in (("geometric mean", statistics.geometric_mean), ("worst", min)):
        print(f"| {what} | | |", *(f"{reduce(each):.3f} |" for each in columns), "| |")
    print(f"| median | | | | | | {statistics.median(each.seconds for each in rows):.0f} | |")


if __name__ == "__main__":
    main()
