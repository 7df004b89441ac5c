"""Puts kernels through the shuffler, the mutator and the checker, and counts what happens."""

from __future__ import annotations

import time
from collections import Counter
from dataclasses import replace
from itertools import pairwise
from random import Random

from sassmith.checks.equivalence import find_difference
from sassmith.isa.operation import Operation
from sassmith.program.kernel import Kernel
from tools.equivalence.lines import operation_of, registers_of
from tools.equivalence.mutator import KINDS, mutants
from tools.equivalence.shuffler import shuffle

WANTED_SHARE = 0.95


def uses_wgmma_or_tma(kernel: Kernel) -> bool:
    mnemonics = {
        each.operation.mnemonic for each in kernel.instructions if isinstance(each.operation, Operation)
    }
    return any(name.endswith("GMMA") or name.startswith(("UTMA", "UBLK")) for name in mnemonics)


class Tally:
    def __init__(self) -> None:
        self.tried: Counter[str] = Counter()
        self.proved: Counter[str] = Counter()
        self.mutants: Counter[str] = Counter()
        self.rejected: Counter[str] = Counter()
        self.changes: Counter[str] = Counter()
        self.seconds = 0.0

    def add(self, kernel: Kernel, target: str, random: Random, *, group: str, mutate: bool) -> list[str]:
        """What went wrong. A kernel that cannot be shuffled counts as not proved."""
        groups = ["all", group, target, *["wgmma or TMA"] * uses_wgmma_or_tma(kernel)]
        self.tried.update(groups)
        if kernel.pinned or not all(isinstance(each.operation, Operation) for each in kernel.instructions):
            return [f"{kernel.name}: {kernel.pinned or 'it has .raw words'}"]
        numbered = (replace(each, ptx_line=number) for number, each in enumerate(kernel.instructions, 1))
        copy = shuffle(replace(kernel, instructions=tuple(numbered)), target, random)
        self._count_changes(kernel, copy)
        start = time.process_time()
        difference = find_difference(kernel, copy, target)
        self.seconds += time.process_time() - start
        if difference:
            return [difference.diagnose(kernel, copy).message]
        self.proved.update(groups)
        complaints = []
        for kind, mutant, position in mutants(copy, target, random) if mutate else ():
            self.mutants[kind] += 1
            if find_difference(kernel, mutant, target):
                self.rejected[kind] += 1
            else:
                old, new = (each.instructions[position].operation for each in (copy, mutant))
                complaints.append(
                    f"{kernel.name}: a mutant ({kind}) was proved equal: `{old}` became `{new}`"
                )
        return complaints

    def _count_changes(self, kernel: Kernel, copy: Kernel) -> None:
        """Each instruction of the copy has its old position, counted from 1, for its PTX line."""
        kept = [each for each in copy.instructions if each.ptx_line]
        self.changes["instructions"] += len(kept)
        self.changes["copies"] += len(copy.instructions) - len(kept)
        self.changes["moved"] += sum(b.ptx_line != a.ptx_line + 1 for a, b in pairwise(kept))
        for instruction in kept:
            old, new = (
                [
                    register.name
                    for operand in operation_of(each).operands
                    for register in registers_of(operand)
                ]
                for each in (kernel.instructions[instruction.ptx_line - 1], instruction)
            )
            self.changes["operands"] += len(old)
            self.changes["renamed"] += sum(a != b for a, b in zip(old, new, strict=True))

    def passes(self) -> bool:
        return self.proved["all"] >= WANTED_SHARE * self.tried["all"] and self.rejected == self.mutants

    def report(self) -> str:
        changes = self.changes
        count = max(changes["instructions"], 1)
        return "\n".join(
            [
                *(
                    f"proved, {group}: {self.proved[group]} of {tried}"
                    for group, tried in sorted(self.tried.items())
                ),
                *(f"rejected, {kind}: {self.rejected[kind]} of {self.mutants[kind]}" for kind in KINDS),
                f"rejected, all: {self.rejected.total()} of {self.mutants.total()}",
                f"{count} instructions: {changes['moved'] / count:.0%} follow another than before, "
                f"{changes['renamed'] / max(changes['operands'], 1):.0%} of register operands renamed, "
                f"{changes['copies']} copies added",
                f"{self.seconds / count * 5000:.2f} s of checking for each 5,000 instructions",
            ]
        )
