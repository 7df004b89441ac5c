"""What `optimize` did to each kernel, and the table of it that `opt` prints as it goes."""

from __future__ import annotations

import sys
from contextlib import ExitStack
from dataclasses import dataclass
from typing import TYPE_CHECKING, Self, TextIO

from sassmith.analysis.sources import printable
from sassmith.machine.costs import MEASURED_TARGET
from sassmith.machine.model import MODEL_OF

if TYPE_CHECKING:
    from rich.status import Status


@dataclass(frozen=True, slots=True)
class KernelSummary:
    """Each pair is before and after. Cycles are predicted for a warp, as if each loop ran 32 times."""

    name: str
    target: str
    registers: tuple[int, int] | None
    cycles: tuple[float, float] | None = None
    reason: str = ""
    """Why the kernel was left byte for byte as it was; empty if it changed."""


class Summary:
    def __init__(self, stream: TextIO) -> None:
        self._stream = stream
        self._kernels: list[KernelSummary] = []
        self._cleanup = ExitStack()
        self._status: Status | None = None

    def __enter__(self) -> Self:
        if sys.stderr.isatty():
            from rich.console import Console

            self._status = self._cleanup.enter_context(Console(stderr=True).status("optimising"))
        return self

    def add(self, kernel: KernelSummary) -> None:
        stream = sys.stdout if self._stream is sys.__stdout__ else self._stream  # the spinner wraps it
        if not self._kernels:
            print(f"{'target':<8}{'registers':>11}{'predicted cycles':>25}{'gain':>7}  kernel", file=stream)
        self._kernels.append(kernel)
        registers, cycles = (_change(pair, bool(kernel.reason)) for pair in (kernel.registers, kernel.cycles))
        gain = f"{kernel.cycles[0] / kernel.cycles[1]:.2f}" if kernel.cycles and not kernel.reason else ""
        why = f": unchanged, {' '.join(kernel.reason.split())}" if kernel.reason else ""
        print(
            f"{kernel.target:<8}{registers:>11}{cycles:>25}{gain:>7}  {printable(kernel.name + why)}",
            file=stream,
            flush=True,
        )
        if self._status:
            self._status.update(f"optimising: {len(self._kernels)} kernels done")

    def __exit__(self, failure: type[BaseException] | None, *_: object) -> None:
        self._cleanup.close()
        if failure:
            return
        print(
            f"{sum(not each.reason for each in self._kernels)} of {len(self._kernels)} kernels changed",
            file=self._stream,
        )
        targets = sorted({each.target for each in self._kernels} & MODEL_OF.keys())
        if untried := [target for target in targets if MODEL_OF[target] != MEASURED_TARGET]:
            print(
                f"note: the model of {', '.join(untried)} never ran on hardware; "
                "`sassmith selftest` tries it on your card",
                file=sys.stderr,
            )


def _change(pair: tuple[float, float] | None, is_same: bool) -> str:
    return "" if pair is None else " -> ".join(f"{each:,.0f}" for each in pair[: 2 - is_same])
