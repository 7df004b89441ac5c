"""`sassmith.integrations.triton.tune`."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from sassmith import gpu
from sassmith.api.loading import load
from sassmith.binary.digests import kernel_digest
from sassmith.binary.elf import read_elf
from sassmith.binary.summary import CubinSummary
from sassmith.integrations.hook import PathName
from sassmith.integrations.triton.launches import observe
from sassmith.optimizer.settings import BUDGET
from sassmith.optimizer.winners import Winner, check_winners_file, save_winners
from sassmith.optimizer.workers import Workers
from sassmith.tuning.kernel import Tuning, build_entrants, race
from sassmith.tuning.search import Deadline


def tune(
    kernel: Any,
    /,
    *arguments: object,
    grid: Sequence[int] | Callable[[dict[str, Any]], Sequence[int]],
    save: PathName | None = None,
    cold: bool = False,
    tolerance: float | None = None,
    rounds: int = 15,
    **keywords: object,
) -> Tuning:
    """Time proved variants of a kernel on the launch `kernel[grid](*arguments, **keywords)`.

    The tensors are left as they were. The winner is added to the file `save`, which `install(tuned=...)`
    applies. `cold`, `tolerance` and `rounds` are as in `sassmith.bench.tune`.
    """
    if save is not None:
        check_winners_file(Path(save))
    launch = observe(kernel, grid, arguments, keywords)
    compiled, geometry = launch.compiled, launch.geometry
    module = load(compiled.kernel)
    original = gpu.load(compiled.kernel).kernel(compiled.name)
    deadline, multiprocessors = Deadline.after(BUDGET), original.device.multiprocessors
    with Workers(None) as workers:
        entrants = build_entrants(module, original.name, geometry, multiprocessors, workers, deadline)
    contest = launch.contest(original, cold=cold, tolerance=tolerance)
    tuning = race(module, contest, original, entrants, rounds, deadline)
    if save is not None:
        digest = kernel_digest(CubinSummary(read_elf(compiled.kernel)), original.name)
        winner = Winner(original.name, module.target, tuning.winner, round(tuning.speedup, 4))
        save_winners(Path(save), {digest: winner})
    return tuning
